//! Reads times as people and programs write them. The order of day and month is never guessed.

use jiff::civil::DateTime;
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use crate::Number;

/// Reads a time from text. One that names no zone of its own is in `zone`.
pub fn from_text(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    const LONGEST_BYTES: usize = 80;
    let text = Some(text.trim()).filter(|text| text.len() <= LONGEST_BYTES)?;
    year_first(text, zone)
        .or_else(|| epoch_digits(text))
        .or_else(|| text.parse().ok())
        .or_else(|| named_month(text, zone))
}

/// Reads a count since 1970 whose size gives its unit: seconds below 10^11 (the year 5138), then
/// milliseconds, microseconds and nanoseconds, each for the next three powers of ten.
pub fn from_epoch(count: Number) -> Option<Timestamp> {
    let unit_ns: i128 = match count.as_f64().abs() {
        ..1e11 => 1_000_000_000,
        ..1e14 => 1_000_000,
        ..1e17 => 1_000,
        _ => 1,
    };
    let time_ns = match count.as_integer() {
        Some(count) => count * unit_ns,
        // A float resolves present times to about a microsecond; further digits are noise.
        None => ((count.as_f64() * (unit_ns as f64 / 1e3)).round() as i128).checked_mul(1_000)?,
    };
    let seconds = i64::try_from(time_ns / 1_000_000_000).ok()?;
    Timestamp::from_duration(SignedDuration::new(seconds, (time_ns % 1_000_000_000) as i32)).ok()
}

/// `2001-01-31` or `2001/1/31`, then perhaps `00:47[:09[.25]]`, then perhaps a zone.
fn year_first(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    let mut rest = Cursor(text);
    let year = rest.number(4, 4)?;
    let separator = rest.one_of("-/.")?;
    let month = rest.number(1, 2)?;
    rest.one_of("-/.").filter(|&again| again == separator)?;
    let day = rest.number(1, 2)?;
    let (hour, minute, second, nanosecond) = match rest.one_of("Tt ") {
        Some(_) => rest.time_of_day()?,
        None if rest.0.is_empty() => (0, 0, 0, 0),
        None => return None,
    };
    let civil =
        DateTime::new(year as i16, month as i8, day as i8, hour, minute, second, nanosecond)
            .ok()?;
    match rest.0.trim_start() {
        "" => zone.to_timestamp(civil).ok(),
        "Z" | "z" | "UTC" | "GMT" => Offset::UTC.to_timestamp(civil).ok(),
        offset => Cursor(offset).offset()?.to_timestamp(civil).ok(),
    }
}

/// Shorter runs of digits, such as `2026` or `20260131`, are more likely dates than times in 1970.
fn epoch_digits(text: &str) -> Option<Timestamp> {
    if text.bytes().take_while(u8::is_ascii_digit).count() < 9 {
        return None;
    }
    match text.parse::<u64>() {
        // Twelve or fourteen digits that start with a recent year may be `YYYYMMDDhhmm[ss]`.
        Ok(_) if matches!(text.len(), 12 | 14) && matches!(&text[..2], "19" | "20") => None,
        Ok(count) => from_epoch(count.into()),
        Err(_) => from_epoch(Number::Float(text.parse().ok()?)),
    }
}

/// The spellings of mail, HTTP, web server logs and prose.
fn named_month(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    const FORMATS: [&str; 8] = [
        "%d/%b/%Y:%H:%M:%S %z",
        "%b %d %Y",
        "%b %d, %Y",
        "%B %d, %Y",
        "%d %b %Y",
        "%d %B %Y",
        "%d-%b-%Y",
        "%b %d %Y %H:%M:%S",
    ];
    if let Ok(time) = rfc2822::DateTimeParser::new().parse_timestamp(text) {
        return Some(time);
    }
    let fields = FORMATS.iter().find_map(|format| strtime::parse(format, text).ok())?;
    // `%Y` would take the 26 of `31-Jan-26` for a year of the first century.
    let civil = fields.to_datetime().ok().filter(|civil| civil.year() >= 1000)?;
    match fields.offset() {
        Some(offset) => offset.to_timestamp(civil).ok(),
        None => zone.to_timestamp(civil).ok(),
    }
}

/// The text not yet read.
struct Cursor<'a>(&'a str);

impl Cursor<'_> {
    fn time_of_day(&mut self) -> Option<(i8, i8, i8, i32)> {
        let hour = self.number(1, 2)? as i8;
        self.one_of(":")?;
        let minute = self.number(2, 2)? as i8;
        if self.one_of(":").is_none() {
            return Some((hour, minute, 0, 0));
        }
        let second = self.number(2, 2)? as i8;
        if self.one_of(".,").is_none() {
            return Some((hour, minute, second, 0));
        }
        let before = self.0.len();
        let fraction = self.number(1, 9)?;
        let digits = (before - self.0.len()) as u32;
        self.0 = self.0.trim_start_matches(|c: char| c.is_ascii_digit());
        Some((hour, minute, second, fraction * 10_i32.pow(9 - digits)))
    }

    /// `+01`, `+0100` or `+01:00`, and nothing after it.
    fn offset(mut self) -> Option<Offset> {
        let sign = if self.one_of("+-")? == '-' { -1 } else { 1 };
        let hours = self.number(2, 2)?;
        let has_minutes = self.one_of(":").is_some() || !self.0.is_empty();
        let minutes = if has_minutes { self.number(2, 2)? } else { 0 };
        let offset = Offset::from_seconds(sign * (hours * 60 + minutes) * 60).ok();
        offset.filter(|_| minutes < 60 && self.0.is_empty())
    }

    fn number(&mut self, min_digits: usize, max_digits: usize) -> Option<i32> {
        let len = self.0.bytes().take(max_digits).take_while(u8::is_ascii_digit).count();
        let digits;
        (digits, self.0) = self.0.split_at(len);
        digits.parse().ok().filter(|_| len >= min_digits)
    }

    fn one_of(&mut self, choices: &str) -> Option<char> {
        let c = self.0.chars().next().filter(|&c| choices.contains(c))?;
        self.0 = &self.0[c.len_utf8()..];
        Some(c)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_text() {
        let check = |text, expected: &str| {
            let time = from_text(text, &TimeZone::fixed(Offset::constant(1)));
            assert_eq!(time.map(|time| time.to_string()).unwrap_or_default(), expected, "{text}");
        };
        check("2001-01-31T00:47:09.25Z", "2001-01-31T00:47:09.25Z");
        check("2001-01-31 00:47:09,1234567891 UTC", "2001-01-31T00:47:09.123456789Z");
        check("2001-01-31T00:47:09-05:30", "2001-01-31T06:17:09Z");
        check("2001-01-31 00:47:09 +0200", "2001-01-30T22:47:09Z");
        check("2016-12-31T23:59:60Z", "2016-12-31T23:59:59Z");
        check("20010131T004709Z", "2001-01-31T00:47:09Z");
        check("2001/1/31 1:47", "2001-01-31T00:47:00Z");
        check(" 2001-01-31 ", "2001-01-30T23:00:00Z");
        check("Wed, 31 Jan 2001 00:47:09 GMT", "2001-01-31T00:47:09Z");
        check("31/Jan/2001:00:47:09 -0100", "2001-01-31T01:47:09Z");
        check("January 31, 2001", "2001-01-30T23:00:00Z");
        check("1700000000123", "2023-11-14T22:13:20.123Z");
        for refused in [
            "",
            "01/02/2001",
            "31-Jan-26",
            "2001-02-30",
            "2001-01/31",
            "2001-01-31 1:47 PM",
            "2026",
            "20260131",
            "20260131120000",
            "100000000e999",
        ] {
            check(refused, "");
        }
    }

    #[test]
    fn reads_epoch_counts() {
        let check = |count, expected: &str| {
            let time = from_epoch(count).map(|time| time.to_string());
            assert_eq!(time.unwrap_or_default(), expected, "{count:?}");
        };
        check(Number::Int(12), "1970-01-01T00:00:12Z");
        check(Number::Float(-0.5), "1969-12-31T23:59:59.5Z");
        check(Number::Float(1_700_000_000.1), "2023-11-14T22:13:20.1Z");
        check(Number::Int(1_700_000_000_001), "2023-11-14T22:13:20.001Z");
        check(Number::Int(1_700_000_000_000_001), "2023-11-14T22:13:20.000001Z");
        check(Number::Int(1_700_000_000_000_000_001), "2023-11-14T22:13:20.000000001Z");
        check(Number::Float(1e25), "");
        check(Number::Float(1e300), "");
    }
}
