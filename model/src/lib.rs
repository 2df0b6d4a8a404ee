//! Events, the filter language and file readers of bfsiena.
//!
//! Applications reach these types through `bfsiena-client`, which re-exports the ones meant for
//! them. Items hidden from the documentation serve the other bfsiena crates and may change.

mod event;
mod filter;
#[cfg(feature = "input")]
#[doc(hidden)]
pub mod input;
mod number;
#[doc(hidden)]
pub mod time;
#[doc(hidden)]
pub mod varint;

pub use event::{
    Array, DeserializeError, Event, EventError, MAX_EVENT_BYTES, MAX_EVENT_DEPTH, Object,
    PublisherId, ToEvent, Value,
};
#[doc(hidden)]
pub use event::{EventRef, Marks, Origin, RawValue, Records, Repair, Repairs, Validator, Writer};
#[doc(hidden)]
pub use filter::ast::{self, AttributePath};
pub use filter::{
    Attribute, Condition, Explanation, Filter, FilterError, FilterWarning, Location,
    MAX_FILTER_BYTES, MAX_FILTER_DEPTH, MAX_LIKE_PART_CHARS, MAX_POLYGON_VERTICES,
    MAX_QUANTIFIER_DEPTH, MAX_QUANTIFIER_STEPS, MAX_REGEXP_BYTES, MAX_REGEXP_COMPILED_BYTES,
    MAX_WORDS_BYTES, Param, REGEXP_BUDGET_BYTES, attr, location,
};
#[doc(hidden)]
pub use filter::{Datum, Input, Known, Memory, Program, Type, survey};
pub use number::Number;
