//! The values that expressions compute, and how they compare.

use std::borrow::Cow;
use std::cmp::Ordering;

use jiff::Timestamp;

use super::ast::{Comparison, Literal};
use super::types::Type;
use crate::{Array, Number, Object, Value};

/// What an event can hold, and also times and text made on the way. Null stands for absent and
/// unknown too.
#[derive(Clone, Debug, Default, PartialEq)]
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
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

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
