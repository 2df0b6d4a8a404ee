//! The values that expressions compute, and how they compare.

use std::borrow::Cow;
use std::cmp::Ordering;

use jiff::Timestamp;

use super::ast::{Comparison, Literal};
use super::types::Type;
use crate::{Array, EventError, Number, Object, RawValue, Value, Writer};

/// What an event can hold, and also times and text made on the way. Null stands for absent and
/// unknown too.
#[derive(Clone, Debug, Default, PartialEq)]
#[expect(missing_docs, reason = "the names of the variants say it all")]
pub enum Datum<'a> {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    String(Cow<'a, str>),
    Time(Timestamp),
    Bytes(&'a [u8]),
    Array(Array<'a>),
    Object(Object<'a>),
}

impl Datum<'_> {
    /// Whether it is null, absent or unknown.
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Its type.
    pub fn type_of(&self) -> Type {
        match self {
            Self::Null => Type::Null,
            Self::Bool(_) => Type::Bool,
            Self::Number(_) => Type::Number,
            Self::String(_) => Type::String,
            Self::Time(_) => Type::Time,
            Self::Bytes(_) => Type::Bytes,
            Self::Array(_) => Type::Array,
            Self::Object(_) => Type::Object,
        }
    }

    /// The number, if it is one.
    pub fn as_number(&self) -> Option<Number> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    /// `None` is unknown.
    #[inline]
    pub fn compare(&self, comparison: Comparison, other: &Self) -> Option<bool> {
        let order = match (self, other) {
            (Self::Number(a), Self::Number(b)) => a.cmp(b),
            (Self::String(a), Self::String(b)) => a.cmp(b),
            (Self::Time(a), Self::Time(b)) => a.cmp(b),
            (Self::Null, _) | (_, Self::Null) => return None,
            _ if comparison == Comparison::Eq => return Some(self == other),
            _ => return Some(comparison == Comparison::Ne && self != other),
        };
        Some(comparison.holds(order))
    }

    /// Searches sorted literals.
    pub fn is_in(&self, set: &[Literal]) -> bool {
        let literal = match *self {
            // Text is compared in place, since making a literal of it may allocate.
            Self::String(ref text) => {
                let order = |item: &Literal| match item {
                    Literal::String(item) => item.as_str().cmp(text),
                    Literal::Null | Literal::Bool(_) | Literal::Number(_) => Ordering::Less,
                    Literal::Time(_) => Ordering::Greater,
                };
                return set.binary_search_by(order).is_ok();
            }
            Self::Bool(truth) => Literal::Bool(truth),
            Self::Number(number) => Literal::Number(number),
            Self::Time(time) => Literal::Time(time),
            Self::Null | Self::Bytes(_) | Self::Array(_) | Self::Object(_) => return false,
        };
        set.binary_search(&literal).is_ok()
    }
}

impl<'a> Datum<'a> {
    #[inline(always)]
    pub(super) fn from_utf8(text: &'a [u8]) -> Self {
        str::from_utf8(text).map_or(Self::Null, |text| Self::String(text.into()))
    }

    #[inline(always)]
    pub(super) fn from_raw(value: RawValue<'a>) -> Self {
        match (value.text(), value.number()) {
            (Some(text), _) => Self::from_utf8(text),
            (_, Some(number)) => Self::Number(number),
            _ => value.decode().into(),
        }
    }
}

impl Writer {
    /// Writes a computed value. A time becomes RFC 3339 text in UTC.
    #[inline]
    pub fn datum(&mut self, datum: &Datum<'_>) -> Result<(), EventError> {
        match *datum {
            Datum::Null => self.value(Value::Null),
            Datum::Bool(truth) => self.value(Value::Bool(truth)),
            Datum::Number(number) => self.value(Value::Number(number)),
            Datum::String(ref text) => self.string(text),
            Datum::Time(time) => self.string(&time.to_string()),
            Datum::Bytes(bytes) => self.bytes(bytes),
            Datum::Array(array) => self.value(Value::Array(array)),
            Datum::Object(object) => self.value(Value::Object(object)),
        }
    }
}

impl<'a> From<Value<'a>> for Datum<'a> {
    #[inline]
    fn from(value: Value<'a>) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(truth) => Self::Bool(truth),
            Value::Number(number) => Self::Number(number),
            Value::String(text) => Self::String(text.into()),
            Value::Bytes(bytes) => Self::Bytes(bytes),
            Value::Array(array) => Self::Array(array),
            Value::Object(object) => Self::Object(object),
        }
    }
}

impl<'a> From<&'a Literal> for Datum<'a> {
    #[inline]
    fn from(literal: &'a Literal) -> Self {
        match literal {
            Literal::Null => Self::Null,
            Literal::Bool(truth) => Self::Bool(*truth),
            Literal::Number(number) => Self::Number(*number),
            Literal::String(text) => Self::String(text.as_str().into()),
            Literal::Time(time) => Self::Time(*time),
        }
    }
}
