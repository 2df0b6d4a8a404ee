//! Events, the filter language and file readers of bfsiena.
//!
//! Applications reach these types through `bfsiena-client`, which re-exports the ones meant for
//! them. Items hidden from the documentation serve the other bfsiena crates and may change.

mod event;
mod number;
#[doc(hidden)]
pub mod varint;

pub use event::{
    Array, DeserializeError, Event, EventError, MAX_EVENT_BYTES, MAX_EVENT_DEPTH, Object,
    PublisherId, Value,
};
#[doc(hidden)]
pub use event::{EventRef, Origin, RawValue, Records, Validator, Writer};
pub use number::Number;
