//! `--time-format`: how times are spelt, where that cannot be told from them.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::TimeZone;
use smol_str::SmolStr;

use super::{LONGEST_BYTES, count};
use crate::Number;

const DAY_MS: f64 = 86_400_000.0;
const UNITS_NS: [(&str, u32); 4] =
    [("s", 1_000_000_000), ("ms", 1_000_000), ("us", 1_000), ("ns", 1)];

/// A pattern of `strftime`, or the unit of a count.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    spelling: SmolStr,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Pattern,
    /// A count since 1970.
    Count {
        unit_ns: u32,
    },
    /// Days since 1970, by the local clock.
    Days,
    /// A spreadsheet's serial number: days since 1900, by the local clock.
    Excel,
}

/// Why some text is not a format of times.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum FormatError {
    #[error("expected a pattern such as '%d.%m.%Y %H:%M', or excel, days, s, ms, us or ns")]
    Unknown,
    #[error("a pattern has at most {LONGEST_BYTES} bytes")]
    TooLong,
    #[error("the pattern must give a year, a month and a day")]
    NoDate,
    #[error("the pattern must give the hour as %H, or as %I with %p")]
    HalfDay,
    #[error("the pattern is not usable: {0}")]
    Pattern(jiff::Error),
}

impl Format {
    pub(super) fn is_pattern(&self) -> bool {
        self.kind == Kind::Pattern
    }

    pub(super) fn read_text(&self, text: &str, zone: &TimeZone) -> Option<Timestamp> {
        match self.kind {
            Kind::Pattern => resolve(&strtime::parse(self.spelling.as_str(), text).ok()?, zone),
            _ => self.read_number(count::parse(text)?, zone),
        }
    }

    pub(super) fn read_number(&self, number: Number, zone: &TimeZone) -> Option<Timestamp> {
        match self.kind {
            Kind::Count { unit_ns } => count::from_count(number, unit_ns.into()),
            Kind::Days => from_days(number.as_f64(), zone),
            // Below 61 the numbers of different spreadsheets disagree, over a 29 February 1900.
            Kind::Excel => {
                from_days(Some(number.as_f64()).filter(|&it| it >= 61.0)? - 25_569.0, zone)
            }
            Kind::Pattern => {
                // A number has lost its leading zeros, and the fields must not shift to make up.
                let digits = number.as_integer()?.to_string();
                let fields = strtime::parse(self.spelling.as_str(), &digits).ok()?;
                let is_whole = fields.to_string(self.spelling.as_str()).ok()? == digits;
                resolve(&fields, zone).filter(|_| is_whole)
            }
        }
    }
}

impl FromStr for Format {
    type Err = FormatError;

    fn from_str(text: &str) -> Result<Self, FormatError> {
        let kind = match (text, UNITS_NS.iter().find(|(name, _)| *name == text)) {
            (_, Some(&(_, unit_ns))) => Kind::Count { unit_ns },
            ("days", _) => Kind::Days,
            ("excel", _) => Kind::Excel,
            _ => check_pattern(text).map(|()| Kind::Pattern)?,
        };
        Ok(Self { spelling: text.into(), kind })
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelling)
    }
}

/// A pattern is sound if it reads back what it writes.
fn check_pattern(pattern: &str) -> Result<(), FormatError> {
    if !pattern.contains('%') {
        return Err(FormatError::Unknown);
    } else if pattern.len() > LONGEST_BYTES {
        return Err(FormatError::TooLong);
    }
    // This is 2026-03-25T14:15:16Z.
    let sample = Timestamp::constant(1_774_448_116, 0).to_zoned(TimeZone::UTC);
    let text = strtime::format(pattern, &sample).map_err(FormatError::Pattern)?;
    let fields = strtime::parse(pattern, text).map_err(FormatError::Pattern)?;
    let time = resolve(&fields, &TimeZone::UTC).map(|time| TimeZone::UTC.to_datetime(time));
    match time.filter(|time| time.date() == sample.date()).map(|time| time.hour()) {
        None => Err(FormatError::NoDate),
        Some(0 | 14) => Ok(()),
        Some(_) => Err(FormatError::HalfDay),
    }
}

fn resolve(fields: &BrokenDownTime, zone: &TimeZone) -> Option<Timestamp> {
    if let Some(time) = fields.timestamp() {
        return Some(time);
    }
    // `%Y` would take the 26 of `25.03.26` for a year of the first century.
    let local = fields.to_datetime().ok().filter(|local| local.year() >= 1000)?;
    match (fields.offset(), fields.iana_time_zone()) {
        (Some(offset), _) => offset.to_timestamp(local).ok(),
        (_, Some(name)) => super::zone(name).ok()?.to_timestamp(local).ok(),
        _ => zone.to_timestamp(local).ok(),
    }
}

/// Days are kept to the millisecond, as in a spreadsheet, so that 0.4166666667 is ten o'clock.
fn from_days(days: f64, zone: &TimeZone) -> Option<Timestamp> {
    let millis = (days * DAY_MS).round();
    let local = TimeZone::UTC.to_datetime(Timestamp::from_millisecond(millis as i64).ok()?);
    zone.to_timestamp(local).ok()
}
