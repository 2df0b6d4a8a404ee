//! The one reading of a time, for filters, windows and `--type`. The order of day and month is never
//! guessed, and neither is a zone.

mod count;
mod duration;
mod format;
mod look;
#[cfg(test)]
mod tests;
mod words;
mod year_first;
mod zone;

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

pub use self::count::{DATE_DIGITS, DOUBTFUL_BEFORE_US, doubt, from_number, micros_from_number};
pub use self::duration::{DurationError, duration};
pub use self::format::{Format, FormatError};
pub(crate) use self::look::Look;
use self::year_first::YearFirst;
pub use self::zone::{zone, zone_name};
use crate::Number;

const LONGEST_BYTES: usize = 80;

/// What a user has said of times that do not say it themselves.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// The zone of times that name none, if it is not UTC.
    pub zone: Option<TimeZone>,
    /// How they are spelt, if not in one of the usual ways.
    pub format: Option<Format>,
}

impl Reading {
    /// Reads a time from text.
    pub fn text(&self, text: &str) -> Option<Timestamp> {
        let Some(format) = &self.format else { return from_text(text, self.zone()) };
        // Times that bfsiena has written pass through the same places as those of the format.
        let own = || YearFirst::parse(text).filter(YearFirst::has_offset)?.timestamp(self.zone());
        format.read_text(text.trim(), self.zone()).or_else(own)
    }

    /// Reads a time from a number.
    pub fn number(&self, number: Number) -> Option<Timestamp> {
        match &self.format {
            Some(format) => format.read_number(number, self.zone()),
            None => from_number(number, self.zone()),
        }
    }

    /// The time by which `min`, `max` and sorting rank text. Digits alone are none, unless the
    /// format's pattern says so, and other text is refused at a glance.
    #[inline]
    pub fn ranked(&self, text: &str) -> Option<Timestamp> {
        let named = || look::may_name_month(text).then(|| from_text(text, self.zone()))?;
        self.by_pattern(text).or_else(|| from_year_first(text, self.zone())).or_else(named)
    }

    /// Reads text only if the format is a pattern, and the text follows it.
    #[inline]
    pub(crate) fn by_pattern(&self, text: &str) -> Option<Timestamp> {
        self.format.as_ref().filter(|it| it.is_pattern())?.read_text(text.trim(), self.zone())
    }

    pub(crate) fn zone(&self) -> &TimeZone {
        static UTC: TimeZone = TimeZone::UTC;
        self.zone.as_ref().unwrap_or(&UTC)
    }
}

impl std::hash::Hash for Reading {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.zone.as_ref().map(zone_name), &self.format).hash(state);
    }
}

/// Reads a time from text. One that names no zone of its own is in `zone`.
pub fn from_text(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    let text = Some(text.trim()).filter(|text| text.len() <= LONGEST_BYTES)?;
    from_year_first(text, zone)
        .or_else(|| count::from_digits(text, zone))
        .or_else(|| text.parse().ok())
        .or_else(|| words::read(text, zone))
}

/// [`from_text`] for the spellings that start with the year. It refuses other text at a glance.
#[inline]
pub fn from_year_first(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    YearFirst::parse(text)?.timestamp(zone)
}

/// [`from_text`] in microseconds since 1970, rounded down. It is faster for the usual spellings.
pub fn micros_from_text(text: &str, zone: &TimeZone) -> Option<i64> {
    let fields = if text.len() <= LONGEST_BYTES { YearFirst::parse(text) } else { None };
    fields
        .and_then(|fields| fields.plain_micros(zone))
        .or_else(|| from_text(text, zone).map(micros))
}

/// The time that text spells, if that is the same in every zone.
pub fn from_zoned_text(text: &str) -> Option<Timestamp> {
    let elsewhere = TimeZone::fixed(jiff::tz::offset(1));
    from_text(text, &TimeZone::UTC).filter(|&time| from_text(text, &elsewhere) == Some(time))
}

/// The offset that a time with the year first names, if any. `None` for all other text.
pub(crate) fn year_first_offset(text: &str) -> Option<Option<Offset>> {
    YearFirst::parse(text).map(|fields| fields.offset)
}

/// Whether text spells a date with a time of day.
pub fn has_time_of_day(text: &str) -> bool {
    let has_clock = text.contains(':') || text.as_bytes().get(8) == Some(&b'T');
    has_clock && from_text(text, &TimeZone::UTC).is_some()
}

/// Microseconds since 1970, rounded down.
#[inline]
pub fn micros(time: Timestamp) -> i64 {
    time.as_second() * 1_000_000 + i64::from(time.subsec_nanosecond().div_euclid(1_000))
}
