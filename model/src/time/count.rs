//! Times as numbers: counts since 1970, and digits that spell a date.

use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;

use super::micros;
use crate::Number;

/// The least counts since 1970 that are taken to be in each unit.
pub(super) const MILLIS_FROM: i64 = 100_000_000_000;
pub(super) const MICROS_FROM: i64 = MILLIS_FROM * 1_000;
pub(super) const NANOS_FROM: i64 = MICROS_FROM * 1_000;

/// `YYYYMMDD[hhmm[ss[mmm]]]` from 1900 to 2099. As counts these would lie in the 1970s or after 2570.
pub const DATE_DIGITS: [Range<i64>; 4] = [
    19_000_000..21_000_000,
    190_000_000_000..210_000_000_000,
    19_000_000_000_000..21_000_000_000_000,
    19_000_000_000_000_000..21_000_000_000_000_000,
];

/// The start of 1980. A number that gives an earlier time probably counts something else.
pub const DOUBTFUL_BEFORE_US: i64 = 315_532_800_000_000;

/// Reads digits that spell a date, which is in `zone`, or else a count since 1970 whose size gives
/// its unit: seconds below 10^11 (the year 5138), then milliseconds, microseconds and nanoseconds,
/// each for the next three powers of ten.
pub fn from_number(number: Number, zone: &TimeZone) -> Option<Timestamp> {
    let whole = number.as_integer();
    if let Some(digits) = whole.and_then(|it| it.try_into().ok()).filter(|&it| is_like_date(it)) {
        return from_date_digits(digits, zone);
    }
    let unit_ns = match whole.unwrap_or(number.as_f64() as i128).saturating_abs() {
        size if size < MILLIS_FROM.into() => 1_000_000_000,
        size if size < MICROS_FROM.into() => 1_000_000,
        size if size < NANOS_FROM.into() => 1_000,
        _ => 1,
    };
    from_count(number, unit_ns)
}

/// [`from_number`] in microseconds since 1970, rounded down. It is faster for integers since then.
#[inline]
pub fn micros_from_number(number: Number, zone: &TimeZone) -> Option<i64> {
    match number {
        Number::Int(count @ 0..) if !is_like_date(count) => Some(match count {
            ..MILLIS_FROM => count * 1_000_000,
            MILLIS_FROM..MICROS_FROM => count * 1_000,
            MICROS_FROM..NANOS_FROM => count,
            NANOS_FROM.. => count / 1_000,
        }),
        _ => from_number(number, zone).map(micros),
    }
}

/// A warning, if [`from_number`] takes the number for a count that ends before 1980.
pub fn doubt(number: Number) -> Option<String> {
    let is_date = number.as_integer().and_then(|it| it.try_into().ok()).is_some_and(is_like_date);
    let time = from_number(number, &TimeZone::UTC)?;
    (!is_date && micros(time) < DOUBTFUL_BEFORE_US).then(|| {
        format!(
            "{} is read as {time}; if it does not count from 1970, or to confirm that it does, \
             give --time-format: excel, days, s, ms, us or ns",
            number.as_f64()
        )
    })
}

/// A count of units since 1970.
pub(super) fn from_count(count: Number, unit_ns: i128) -> Option<Timestamp> {
    match count.as_integer() {
        Some(count) => Timestamp::from_nanosecond(count.checked_mul(unit_ns)?).ok(),
        // A float resolves present times to about a microsecond; further digits are noise.
        None => {
            let micros = (count.as_f64() * (unit_ns as f64 / 1e3)).round();
            Timestamp::from_microsecond(micros as i64).ok()
        }
    }
}

/// Short runs of digits, such as `2026`, are more likely something else than times in 1970.
pub(super) fn from_digits(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    let is_long = text.bytes().take_while(u8::is_ascii_digit).count() >= 9;
    let is_date = text.len() == 8 && text.parse().is_ok_and(is_like_date);
    from_number(parse((is_long || is_date).then_some(text)?)?, zone)
}

pub(super) fn parse(text: &str) -> Option<Number> {
    let whole = text.parse().map(Number::Int).or_else(|_| text.parse().map(Number::UInt));
    whole.ok().or_else(|| text.parse().ok().filter(|it: &f64| it.is_finite()).map(Number::Float))
}

#[inline]
fn is_like_date(digits: i64) -> bool {
    DATE_DIGITS.iter().any(|range| range.contains(&digits))
}

fn from_date_digits(digits: i64, zone: &TimeZone) -> Option<Timestamp> {
    let padded = digits * 10_i64.pow(16 - digits.ilog10());
    let pair = |place: u32| (padded / 10_i64.pow(place) % 100) as i8;
    let date = Date::new((padded / 10_i64.pow(13)) as i16, pair(11), pair(9)).ok()?;
    let time = Time::new(pair(7), pair(5), pair(3), (padded % 1_000) as i32 * 1_000_000).ok()?;
    zone.to_timestamp(date.to_datetime(time)).ok()
}
