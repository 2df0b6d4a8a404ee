//! Event time.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bfsiena_model::{Datum, time};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// An instant, to the microsecond. It prints as RFC 3339, and its arithmetic saturates.
///
/// ```
/// # use bfsiena_stream::Time;
/// let time = Time::parse("2001/01/01 00:47").unwrap() + std::time::Duration::from_secs(60);
/// assert_eq!(time.to_string(), "2001-01-01T00:48:00Z");
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

impl Time {
    /// Before every event.
    pub(crate) const START: Self = Self(i64::MIN);
    /// After every event. As a watermark, it is the end of the stream.
    pub(crate) const END: Self = Self(i64::MAX);

    /// From microseconds since the Unix epoch.
    pub const fn from_micros(micros: i64) -> Self {
        Self(micros)
    }

    /// From seconds since the Unix epoch.
    pub const fn from_secs(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1_000_000))
    }

    /// Microseconds since the Unix epoch.
    pub const fn as_micros(self) -> i64 {
        self.0
    }

    /// Reads RFC 3339 and the usual other spellings. A time without a zone is in UTC.
    pub fn parse(text: &str) -> Option<Self> {
        time::from_text(text, &TimeZone::UTC).map(Self::of)
    }

    /// For fields that older checkpoints lack.
    pub(crate) const fn start() -> Self {
        Self::START
    }

    pub(crate) fn now() -> Self {
        SystemTime::now().into()
    }

    /// Reads text, an epoch number or a time.
    #[inline]
    pub(crate) fn read(value: &Datum<'_>, zone: &TimeZone) -> Option<Self> {
        match value {
            Datum::Number(count) => time::micros_from_number(*count, zone),
            Datum::String(text) => time::micros_from_text(text, zone),
            Datum::Time(time) => Some(time::micros(*time)),
            _ => None,
        }
        .map(Self)
    }

    #[inline]
    pub(crate) fn of(time: Timestamp) -> Self {
        Self(time::micros(time))
    }

    /// The nearest time that a calendar can show.
    pub(crate) fn timestamp(self) -> Timestamp {
        let nearest = if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX };
        Timestamp::from_microsecond(self.0).unwrap_or(nearest)
    }

    pub(crate) const fn shifted(self, micros: i64) -> Self {
        Self(self.0.saturating_add(micros))
    }
}

pub(crate) fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        self.shifted(micros(duration))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        self.shifted(-micros(duration))
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(UNIX_EPOCH).map_or_else(|early| -micros(early.duration()), micros))
    }
}

impl From<Time> for SystemTime {
    fn from(time: Time) -> Self {
        time.timestamp().into()
    }
}

/// In text formats and events it is RFC 3339.
impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.collect_str(self),
            false => serializer.serialize_i64(self.0),
        }
    }
}

/// From text formats and events it reads what [`parse`](Time::parse) does, and epoch numbers.
impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a time: text or an epoch number")]
        enum Spelling {
            Whole(i64),
            Fraction(f64),
            Text(String),
        }
        if !deserializer.is_human_readable() {
            return i64::deserialize(deserializer).map(Self);
        }
        let datum = match Spelling::deserialize(deserializer)? {
            Spelling::Whole(count) => Datum::Number(count.into()),
            Spelling::Fraction(count) => Datum::Number(bfsiena_model::Number::Float(count)),
            Spelling::Text(text) => Datum::String(text.into()),
        };
        Self::read(&datum, &TimeZone::UTC).ok_or_else(|| de::Error::custom("it is not a time"))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.timestamp().fmt(f)
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
