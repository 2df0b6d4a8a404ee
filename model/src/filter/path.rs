//! Paths to values inside an event.

use std::str::FromStr;

use smol_str::SmolStr;

use super::{FilterError, parser};
use crate::{EventRef, RawValue, Value};

/// The place of a value among an event's attributes, such as `geometry.coordinates[2]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttributePath {
    /// The top-level attribute.
    pub name: SmolStr,
    /// The way down from there.
    pub steps: Box<[Step]>,
}

/// One step down a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    /// `.name`, into an object.
    Name(SmolStr),
    /// `[index]`, into an array, counted from 0.
    Index(usize),
}

impl AttributePath {
    /// Reads a path as a filter spells it, such as `a.b[0]` or `"odd name".c`.
    pub fn parse(text: &str) -> Result<Self, FilterError> {
        parser::parse_path(text)
    }

    /// The value at this path, or `None` if it is absent.
    #[inline]
    pub fn get<'a>(&self, event: EventRef<'a>) -> Option<Value<'a>> {
        self.get_raw(event).map(RawValue::decode)
    }

    /// The same, not yet decoded.
    #[inline]
    pub fn get_raw<'a>(&self, event: EventRef<'a>) -> Option<RawValue<'a>> {
        let top = event.attributes().get_raw(&self.name)?;
        self.steps.iter().try_fold(top, |value, step| step.get_raw(value))
    }
}

impl FromStr for AttributePath {
    type Err = FilterError;

    fn from_str(text: &str) -> Result<Self, FilterError> {
        Self::parse(text)
    }
}

impl Step {
    /// What this step reaches from `parent`.
    #[inline]
    pub fn get_raw<'a>(&self, parent: RawValue<'a>) -> Option<RawValue<'a>> {
        match self {
            Self::Name(name) => parent.as_object()?.get_raw(name),
            Self::Index(index) => parent.as_array()?.raw_values().nth(*index),
        }
    }
}
