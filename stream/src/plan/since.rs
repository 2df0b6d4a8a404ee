//! Where in history a subscription starts or ends.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use bfsiena_model::time;
use jiff::tz::TimeZone;

use crate::Time;
use crate::units::{format_duration, parse_duration};

/// A time, as `--since` and `--until` spell it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Since {
    /// This long before the start.
    Ago(Duration),
    At(Time),
    /// A time that names no zone, read as if in UTC.
    Local(Time),
}

impl Since {
    /// The time for a subscription that starts now.
    pub fn time(self) -> SystemTime {
        match self {
            Self::Ago(duration) => (Time::now() - duration).into(),
            Self::At(time) | Self::Local(time) => time.into(),
        }
    }

    /// The same for a pipeline with this zone.
    pub(super) fn in_zone(self, zone: Option<&TimeZone>) -> Self {
        let (Self::Local(time), Some(zone)) = (self, zone) else { return self };
        let clock = TimeZone::UTC.to_datetime(time.timestamp());
        Self::At(zone.to_timestamp(clock).map_or(time, Time::of))
    }
}

impl FromStr for Since {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        (parse_duration(text).ok().or((text == "now").then_some(Duration::ZERO)).map(Self::Ago))
            .or_else(|| time::from_zoned_text(text).map(Time::of).map(Self::At))
            .or_else(|| Time::parse(text).map(Self::Local))
            .ok_or("expected a duration such as 10m, or a time such as 2026-03-01T12:00:00Z")
    }
}

impl fmt::Display for Since {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ago(duration) => f.write_str(&format_duration(*duration)),
            Self::At(time) => time.fmt(f),
            Self::Local(time) => TimeZone::UTC.to_datetime(time.timestamp()).fmt(f),
        }
    }
}
