//! Owned values: the keys of groups, and what aggregates keep and give.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use bfsiena_model::time::Reading;
use bfsiena_model::{Datum, EventError, Number, Value, Writer};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

/// An owned [`Datum`], equal to another just when `=` says so, except that null equals null.
///
/// The order is total: first by type, as the variants are listed, and then by value.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Scalar {
    Bool(bool),
    Number(#[serde(with = "stored_number")] Number),
    String(SmolStr),
    Time(#[serde(with = "stored_time")] Timestamp),
    Bytes(#[serde(with = "serde_bytes")] Box<[u8]>),
    Array(Box<[Scalar]>),
    /// In their published order, which comparisons ignore.
    Object(Box<[(SmolStr, Scalar)]>),
    #[default]
    Null,
}

impl Scalar {
    /// The one spelling of all values that equal this one, so that a group's key does not depend
    /// on which event came first: whole floats become integers, and names are sorted.
    #[inline]
    pub fn key(datum: Datum<'_>) -> Self {
        let key = |value: Value<'_>| Self::key(value.into());
        match datum {
            Datum::String(text) => Self::String(SmolStr::new(text)),
            Datum::Number(number) => Self::Number(NumberKey::new(number).0),
            Datum::Array(array) => Self::Array(array.iter().map(key).collect()),
            Datum::Object(object) => {
                let mut entries: Box<[(SmolStr, Self)]> =
                    object.iter().map(|(name, value)| (name.into(), key(value))).collect();
                entries.sort_unstable();
                Self::Object(entries)
            }
            other => other.into(),
        }
    }

    /// The value as `min`, `max` and sorting rank it. Events hold times as text, whose own order is
    /// wrong once offsets or fractions of a second differ, or the year comes last.
    #[inline]
    pub fn ranked(datum: Datum<'_>, times: &Reading) -> Self {
        let Datum::String(text) = &datum else { return datum.into() };
        times.ranked(text).map_or_else(|| datum.into(), Self::Time)
    }

    /// The order of two values, each [`ranked`](Self::ranked).
    #[inline]
    pub fn cmp_ranked(&self, other: &Self, times: &Reading) -> Ordering {
        let time = |value: &Self| match value {
            Self::String(text) => times.ranked(text).map(Self::Time),
            _ => None,
        };
        time(self).as_ref().unwrap_or(self).cmp(time(other).as_ref().unwrap_or(other))
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Writes the value. A time becomes RFC 3339 text in UTC.
    pub fn write(&self, writer: &mut Writer) -> Result<(), EventError> {
        match self {
            Self::Null => writer.value(Value::Null),
            Self::Bool(truth) => writer.value(Value::Bool(*truth)),
            Self::Number(number) => writer.value(Value::Number(*number)),
            Self::String(text) => writer.string(text),
            Self::Time(time) => writer.datum(&Datum::Time(*time)),
            Self::Bytes(bytes) => writer.bytes(bytes),
            Self::Array(elements) => {
                writer.begin_array()?;
                elements.iter().try_for_each(|element| element.write(writer))?;
                writer.end()
            }
            Self::Object(entries) => {
                writer.begin_object()?;
                for (name, value) in entries {
                    writer.name(name);
                    value.write(writer)?;
                }
                writer.end()
            }
        }
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Bool(_) => 0,
            Self::Number(_) => 1,
            Self::String(_) => 2,
            Self::Time(_) => 3,
            Self::Bytes(_) => 4,
            Self::Array(_) => 5,
            Self::Object(_) => 6,
            Self::Null => 7,
        }
    }

    /// Apart from [`Ord::cmp`], whose common cases are then small enough to inline.
    fn cmp_uncommon(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Time(a), Self::Time(b)) => a.cmp(b),
            (Self::Bytes(a), Self::Bytes(b)) => a.cmp(b),
            (Self::Array(a), Self::Array(b)) => a.cmp(b),
            (Self::Object(a), Self::Object(b)) => by_name(a).cmp(&by_name(b)),
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

/// The key of a value that is known to be a number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct NumberKey(#[serde(with = "stored_number")] pub Number);

impl NumberKey {
    #[inline]
    pub fn new(number: Number) -> Self {
        match number {
            Number::Float(_) => Self(number.as_integer().and_then(narrow).unwrap_or(number)),
            _ => Self(number),
        }
    }
}

/// The integer as a number, if it is in the `i64` or `u64` range.
#[inline]
pub(crate) fn narrow(integer: i128) -> Option<Number> {
    i64::try_from(integer).map(Number::Int).or(u64::try_from(integer).map(Number::UInt)).ok()
}

fn by_name(entries: &[(SmolStr, Scalar)]) -> Vec<&(SmolStr, Scalar)> {
    let mut sorted: Vec<_> = entries.iter().collect();
    sorted.sort_unstable_by_key(|(name, _)| name);
    sorted
}

impl From<Datum<'_>> for Scalar {
    #[inline]
    fn from(datum: Datum<'_>) -> Self {
        let owned = |value: Value<'_>| Self::from(Datum::from(value));
        match datum {
            Datum::Null => Self::Null,
            Datum::Bool(truth) => Self::Bool(truth),
            Datum::Number(number) => Self::Number(number),
            Datum::String(text) => Self::String(SmolStr::new(text)),
            Datum::Time(time) => Self::Time(time),
            Datum::Bytes(bytes) => Self::Bytes(bytes.into()),
            Datum::Array(array) => Self::Array(array.iter().map(owned).collect()),
            Datum::Object(object) => Self::Object(
                object.iter().map(|(name, value)| (name.into(), owned(value))).collect(),
            ),
        }
    }
}

impl PartialEq for Scalar {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::String(a), Self::String(b)) => a == b,
            _ => self.cmp(other).is_eq(),
        }
    }
}

impl Eq for Scalar {}

impl Ord for Scalar {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Number(Number::Int(a)), Self::Number(Number::Int(b))) => a.cmp(b),
            (Self::Number(a), Self::Number(b)) => a.cmp(b),
            (Self::String(a), Self::String(b)) => a.cmp(b),
            _ => self.cmp_uncommon(other),
        }
    }
}

impl PartialOrd for Scalar {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Scalar {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        // No tag for the type: a key rarely has more than one, and hashing it is the hot path.
        match self {
            Self::Bool(truth) => truth.hash(state),
            Self::Number(number) => number.hash(state),
            Self::String(text) => text.hash(state),
            Self::Time(time) => time.hash(state),
            Self::Bytes(bytes) => bytes.hash(state),
            Self::Array(elements) => elements.hash(state),
            Self::Object(entries) => by_name(entries).hash(state),
            Self::Null => state.write_u8(0),
        }
    }
}

/// A number is stored as the integer or float that it is.
mod stored_number {
    use bfsiena_model::Number;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(number: &Number, serializer: S) -> Result<S::Ok, S::Error> {
        match *number {
            Number::Int(n) => serializer.serialize_i64(n),
            Number::UInt(n) => serializer.serialize_u64(n),
            _ => serializer.serialize_f64(number.as_f64()),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Number, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Stored {
            Int(i64),
            UInt(u64),
            Float(f64),
        }
        Ok(match Stored::deserialize(deserializer)? {
            Stored::Int(n) => Number::Int(n),
            Stored::UInt(n) => Number::UInt(n),
            Stored::Float(n) => Number::Float(n),
        })
    }
}

mod stored_time {
    use jiff::Timestamp;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
        (time.as_second(), time.subsec_nanosecond()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
        let (second, nanosecond) = Deserialize::deserialize(deserializer)?;
        Timestamp::new(second, nanosecond).map_err(Error::custom)
    }
}

const _: () = assert!(size_of::<Scalar>() <= 24);
