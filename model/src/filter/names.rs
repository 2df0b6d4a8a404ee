//! How functions, types and envelope fields are spelt, for the parser and the printer.

use std::ops::RangeInclusive;

use super::ast::{CastType, EnvelopeName, Function};

impl Function {
    pub(super) const ALL: [Self; 11] = [
        Self::Lower,
        Self::Upper,
        Self::Length,
        Self::Abs,
        Self::Round,
        Self::Coalesce,
        Self::InCidr,
        Self::HasWords,
        Self::HasPhrase,
        Self::Distance,
        Self::InPolygon,
    ];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Lower => "lower",
            Self::Upper => "upper",
            Self::Length => "length",
            Self::Abs => "abs",
            Self::Round => "round",
            Self::Coalesce => "coalesce",
            Self::InCidr => "in_cidr",
            Self::HasWords => "has_words",
            Self::HasPhrase => "has_phrase",
            Self::Distance => "distance",
            Self::InPolygon => "in_polygon",
        }
    }

    /// How many arguments it takes, and what they are.
    pub(super) fn signature(self) -> (RangeInclusive<usize>, &'static str) {
        match self {
            Self::Lower | Self::Upper => (1..=1, "text"),
            Self::Length => (1..=1, "value"),
            Self::Abs => (1..=1, "number"),
            Self::Round => (1..=2, "number [, digits]"),
            Self::Coalesce => (1..=usize::MAX, "value, ..."),
            Self::InCidr => (2..=2, "address, network"),
            Self::HasWords | Self::HasPhrase => (2..=2, "text, 'some words'"),
            Self::Distance => (4..=4, "lat, lon, lat2, lon2"),
            Self::InPolygon => (3..=3, "lat, lon, 'POLYGON((lon lat, ...))'"),
        }
    }
}

impl CastType {
    /// The type of this name or SQL spelling, in any case.
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::String, Self::Int, Self::Float, Self::Bool, Self::Time]
            .into_iter()
            .find(|to| to.spellings().iter().any(|spelling| name.eq_ignore_ascii_case(spelling)))
    }

    pub(super) fn name(self) -> &'static str {
        self.spellings()[0]
    }

    fn spellings(self) -> &'static [&'static str] {
        match self {
            Self::String => &["string", "text", "varchar", "char"],
            Self::Int => &["int", "integer", "bigint", "smallint"],
            Self::Float => &["float", "double", "real", "decimal", "numeric"],
            Self::Bool => &["bool", "boolean"],
            Self::Time => &["time", "timestamp", "datetime"],
        }
    }
}

impl EnvelopeName {
    /// Every one.
    pub const ALL: [Self; 4] = [Self::Time, Self::Publisher, Self::User, Self::Topic];

    /// Its spelling, with the `$`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Time => "$time",
            Self::Publisher => "$publisher",
            Self::User => "$user",
            Self::Topic => "$topic",
        }
    }
}
