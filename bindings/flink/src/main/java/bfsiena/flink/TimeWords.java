package bfsiena.flink;

import java.time.DateTimeException;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalTime;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.time.format.DateTimeFormatterBuilder;
import java.time.format.ResolverStyle;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The spellings of time in mail, logs, spreadsheets and prose, as bfsiena reads them. */
final class TimeWords {
    /** Hours east of Greenwich. */
    private static final Map<String, Integer> ZONES =
            Stream.of(
                            ("Z:0 UT:0 UTC:0 GMT:0 WET:0 WEST:1 CET:1 CEST:2 EET:2 EEST:3 HKT:8"
                                            + " AWST:8 JST:9 KST:9 AEST:10 AEDT:11 NZST:12 NZDT:13"
                                            + " EST:-5 EDT:-4 MST:-7 MDT:-6 PST:-8 PDT:-7 AKST:-9"
                                            + " AKDT:-8 CST:-6 CDT:-5")
                                    .split(" "))
                    .map(zone -> zone.split(":"))
                    .collect(Collectors.toMap(zone -> zone[0], zone -> Integer.valueOf(zone[1])));
    /** Only in mail do {@code CST} and {@code CDT} stand for one zone. */
    private static final Pattern MAIL =
            Pattern.compile("(?:\\w{3}, )?\\d\\d? \\w{3} \\d{4} [\\d:]+ C[SD]T");

    /** The time of day and its zone, wherever they stand among the words of the date. */
    private static final Pattern CLOCK =
            Pattern.compile(
                    "(?:^| |(?<=/\\d{4}):)(?<hour>\\d\\d?):(?<minute>\\d\\d)"
                            + "(?::(?<second>\\d\\d)(?:[.,](?<fraction>\\d{1,9})\\d*)?)?"
                            + "(?: ?(?<half>(?i:[AP]M)))?"
                            + "(?: ?(?:(?:GMT|UTC)(?=[+-]\\d\\d:?\\d\\d))?"
                            + "(?<offset>[+-]\\d\\d(?::?\\d\\d)?)"
                            + "(?: [A-Z]+| [+-]\\d\\d(?:\\d\\d)?)?(?: \\(.*| m=.*)?"
                            + ("| ?(?<name>(?i:" + String.join("|", ZONES.keySet()) + "))")
                            + "(?: \\(.*)?)?(?=[ ,]|$)");

    private static final List<DateTimeFormatter> DATES =
            Stream.of(
                            "uuuu-M-d",
                            "uuuu/M/d",
                            "uuuu.M.d",
                            "MMM d uuuu",
                            "MMMM d uuuu",
                            "d MMM uuuu",
                            "d MMMM uuuu",
                            "d-MMM-uuuu",
                            "d/MMM/uuuu")
                    .map(TimeWords::format)
                    .toList();

    private TimeWords() {}

    /** Null if it is no time. One that names no zone of its own is in {@code zone}. */
    static Instant read(String spaced, ZoneId zone) {
        String text = spaced.replaceAll("\\s+", " ");
        Matcher clock = CLOCK.matcher(text);
        boolean hasClock = clock.find();
        String rest =
                hasClock ? text.substring(0, clock.start()) + text.substring(clock.end()) : text;
        LocalDate date = date(rest);
        if (date == null || !hasClock) {
            return date == null ? null : date.atStartOfDay(zone).toInstant();
        }
        try {
            String name = Objects.toString(clock.group("name"), "").toUpperCase(Locale.ROOT);
            if (name.matches("C[SD]T") && !MAIL.matcher(text).matches()) {
                return null;
            } else if (clock.group("offset") != null) {
                zone = ZoneOffset.of(clock.group("offset"));
            } else if (!name.isEmpty()) {
                zone = ZoneOffset.ofHours(ZONES.get(name));
            }
            return date.atTime(timeOfDay(clock)).atZone(zone).toInstant();
        } catch (DateTimeException outOfRange) {
            return null;
        }
    }

    private static LocalTime timeOfDay(Matcher clock) {
        int hour = Integer.parseInt(clock.group("hour"));
        String half = clock.group("half");
        if (half != null) {
            if (hour < 1 || hour > 12) {
                throw new DateTimeException("half a day has no such hour");
            }
            hour = hour % 12 + (half.equalsIgnoreCase("PM") ? 12 : 0);
        }
        String fraction = Objects.toString(clock.group("fraction"), "") + "000000000";
        return LocalTime.of(
                hour,
                Integer.parseInt(clock.group("minute")),
                Integer.parseInt(Objects.toString(clock.group("second"), "0")),
                Integer.parseInt(fraction, 0, 9, 10));
    }

    private static LocalDate date(String words) {
        String text = words.replaceAll(",( |$)", "$1").strip();
        for (DateTimeFormatter format : DATES) {
            try {
                return LocalDate.parse(text, format);
            } catch (DateTimeException otherFormat) {
                continue;
            }
        }
        return null;
    }

    private static DateTimeFormatter format(String pattern) {
        return new DateTimeFormatterBuilder()
                .parseCaseInsensitive()
                .appendPattern("[EEEE ][EEE ]" + pattern)
                .toFormatter(Locale.ENGLISH)
                .withResolverStyle(ResolverStyle.STRICT);
    }
}
