package bfsiena.flink;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.time.DateTimeException;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalTime;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Reads the spellings of time that bfsiena reads, and gives null for any other. */
final class Times {
    private static final int LONGEST_CHARS = 80;
    private static final Instant FIRST = Instant.parse("-9999-01-03T00:00:00Z");
    private static final Instant LAST = Instant.parse("9999-12-30T22:00:00Z");
    private static final BigInteger SECOND_NS = BigInteger.valueOf(1_000_000_000);

    private static final String FRACTION = "(?:[.,](?<fraction>\\d{1,9})\\d*)?";
    private static final String OFFSET = "(?<offset>[Zz]|UTC|GMT|[+-]\\d\\d(?::?\\d\\d)?)";
    /** {@code 2001-01-31} or {@code 2001/1/31}, then perhaps a time of day and a zone. */
    private static final Pattern YEAR_FIRST =
            Pattern.compile(
                    "(?<year>\\d{4})(?<mark>[-/.])(?<month>\\d\\d?)\\k<mark>(?<day>\\d\\d?)"
                            + "(?:[Tt ](?<hour>\\d\\d?):(?<minute>\\d\\d)"
                            + ("(?::(?<second>\\d\\d)" + FRACTION + ")?")
                            + ("\\s*(?:" + OFFSET + "(?:\\[[^]]+])*)?)?"));
    /** {@code 20010131T004709Z}. */
    private static final Pattern COMPACT =
            Pattern.compile(
                    "(?<year>\\d{4})(?<month>\\d\\d)(?<day>\\d\\d)[Tt ](?<hour>\\d\\d)"
                            + ("(?<minute>\\d\\d)(?:(?<second>\\d\\d)" + FRACTION + ")?" + OFFSET));
    /** Fewer digits are more likely something else than a time in 1970. */
    private static final Pattern COUNT = Pattern.compile("\\d{9,}(\\.\\d*)?|(?:19|20)\\d{6}");
    /** {@code YYYYMMDD[hhmm[ss[mmm]]]}, from 1900 to 2099. */
    private static final Pattern DATE_DIGITS =
            Pattern.compile(
                    "(?<year>(?:19|20)\\d\\d)(?<month>\\d\\d)(?<day>\\d\\d)"
                            + "(?:(?<hour>\\d\\d)(?<minute>\\d\\d)"
                            + "(?:(?<second>\\d\\d)(?<fraction>\\d{3})?)?)?");

    private Times() {}

    /** A time that names no zone of its own is in {@code zone}. */
    static Instant fromText(String padded, ZoneId zone) {
        String text = padded.strip();
        if (text.length() > LONGEST_CHARS) {
            return null;
        }
        Matcher parts = YEAR_FIRST.matcher(text);
        if (parts.matches() || parts.usePattern(COMPACT).matches()) {
            return fromFields(parts, parts.group("offset"), zone);
        }
        if (parts.usePattern(COUNT).matches()) {
            return parts.group(1) == null
                    ? fromCount(new BigInteger(text), zone)
                    : fromCount(Double.parseDouble(text), zone);
        }
        return TimeWords.read(text, zone);
    }

    /** Digits that spell a date, or else a count since 1970, whose size gives its unit. */
    static Instant fromCount(BigInteger count, ZoneId zone) {
        Matcher parts = DATE_DIGITS.matcher(count.toString());
        if (parts.matches()) {
            return fromFields(parts, null, zone);
        }
        return fromNanos(count.multiply(BigInteger.valueOf(unitNs(count.doubleValue()))));
    }

    static Instant fromCount(double count, ZoneId zone) {
        if (count == Math.rint(count)) {
            return Double.isFinite(count)
                    ? fromCount(new BigDecimal(count).toBigInteger(), zone)
                    : null;
        }
        // A float resolves present times to about a microsecond; further digits are noise.
        double micros = count * (unitNs(count) / 1e3);
        long rounded = (long) Math.signum(micros) * Math.round(Math.abs(micros));
        return fromNanos(BigInteger.valueOf(rounded).multiply(BigInteger.valueOf(1_000)));
    }

    private static long unitNs(double count) {
        double size = Math.abs(count);
        return size < 1e11 ? 1_000_000_000 : size < 1e14 ? 1_000_000 : size < 1e17 ? 1_000 : 1;
    }

    private static Instant fromNanos(BigInteger nanos) {
        BigInteger[] parts = nanos.divideAndRemainder(SECOND_NS);
        double seconds = parts[0].doubleValue();
        if (seconds < FIRST.getEpochSecond() || seconds > LAST.getEpochSecond()) {
            return null;
        }
        return Instant.ofEpochSecond(parts[0].longValue(), parts[1].longValue());
    }

    private static Instant fromFields(Matcher parts, String offset, ZoneId zone) {
        String fraction = Objects.toString(parts.group("fraction"), "") + "000000000";
        int nanos = Integer.parseInt(fraction, 0, 9, 10);
        int second = field(parts, "second");
        // A leap second counts as the one before it.
        second = second == 60 && offset != null ? 59 : second;
        try {
            int year = field(parts, "year");
            var date = LocalDate.of(year, field(parts, "month"), field(parts, "day"));
            var time = LocalTime.of(field(parts, "hour"), field(parts, "minute"), second, nanos);
            if (offset != null) {
                zone = ZoneOffset.of(Character.isLetter(offset.charAt(0)) ? "Z" : offset);
            }
            return date.atTime(time).atZone(zone).toInstant();
        } catch (DateTimeException outOfRange) {
            return null;
        }
    }

    private static int field(Matcher parts, String name) {
        String digits = parts.group(name);
        return digits == null ? 0 : Integer.parseInt(digits);
    }
}
