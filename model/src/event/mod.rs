//! Events, encoded once by their publisher and read in place from then on.
//!
//! ```text
//! record   = len:varint  envelope_len:varint  envelope:object  attributes:object
//! object   = (nothing) | shape_len:varint  shape  value*
//! shape    = (name_len:varint  name)*
//! value    = tag:u8  payload                  see `tag`
//! ```
//!
//! An object keeps its names apart from its values. Events of one source repeat the same names, so
//! one comparison of the shape with the last one seen stands in for checking or looking up each.

mod decimal;
mod deserialize;
mod envelope;
mod from_json;
mod id;
mod marks;
mod repair;
mod serialize;
#[cfg(feature = "input")]
mod templates;
#[cfg(test)]
mod tests;
mod to_event;
mod to_json;
mod validate;
mod value;
mod writer;

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

pub use deserialize::DeserializeError;
pub use marks::Marks;
pub use repair::{Repair, Repairs};
#[cfg(feature = "input")]
pub(crate) use templates::Templates;
pub use to_event::ToEvent;
pub use validate::Validator;
pub use value::{Array, Object, RawValue, Value};
pub use writer::Writer;

use crate::varint;

/// The largest encoded event, envelope included.
pub const MAX_EVENT_BYTES: usize = 8 << 20;

/// The deepest nesting of arrays and objects; the event itself is level 1.
pub const MAX_EVENT_DEPTH: usize = 64;

/// A JSON-like object, with an envelope beside it. Clones share their bytes.
#[derive(Clone)]
pub struct Event {
    record: Bytes,
    origin: Option<Arc<Origin>>,
}

impl Event {
    /// The attribute of this name.
    pub fn get(&self, name: &str) -> Option<Value<'_>> {
        self.attributes().get(name)
    }

    /// All attributes, in their published order.
    pub fn attributes(&self) -> Object<'_> {
        self.view().attributes()
    }

    /// `$topic`, if the publisher set one.
    pub fn topic(&self) -> Option<&str> {
        self.view().topic()
    }

    /// `$user`: whom the first broker knew the publisher to be.
    pub fn user(&self) -> Option<&str> {
        self.origin.as_ref()?.user.as_deref()
    }

    /// `$publisher`, once the event has been through a broker.
    pub fn publisher(&self) -> Option<PublisherId> {
        self.origin.as_ref().map(|origin| origin.publisher)
    }

    /// `$time`: when the first broker took the event.
    pub fn time(&self) -> Option<std::time::SystemTime> {
        let since_epoch = std::time::Duration::from_micros(self.origin.as_ref()?.time_us);
        std::time::UNIX_EPOCH.checked_add(since_epoch)
    }

    /// Wraps one whole record. Reading a malformed one never panics, but may find nothing.
    #[doc(hidden)]
    #[inline]
    pub fn from_record(record: Bytes, origin: Option<Arc<Origin>>) -> Self {
        Self { record, origin }
    }

    #[doc(hidden)]
    pub fn with_origin(self, origin: Origin) -> Self {
        Self { origin: Some(Arc::new(origin)), ..self }
    }

    #[doc(hidden)]
    #[inline]
    pub fn shared_origin(&self) -> Option<Arc<Origin>> {
        self.origin.clone()
    }

    #[doc(hidden)]
    #[inline]
    pub fn view(&self) -> EventRef<'_> {
        EventRef::new(&self.record, self.origin.as_deref())
    }
}

/// Events are equal when their attributes are.
impl PartialEq for Event {
    fn eq(&self, other: &Self) -> bool {
        self.attributes() == other.attributes()
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.attributes().fmt(f)
    }
}

/// Why something cannot be an event.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EventError {
    /// The encoding passes [`MAX_EVENT_BYTES`].
    #[error("the event is larger than the limit of {} MiB", MAX_EVENT_BYTES >> 20)]
    TooLarge,
    /// The nesting passes [`MAX_EVENT_DEPTH`].
    #[error("the event nests deeper than the limit of {MAX_EVENT_DEPTH} levels")]
    TooDeep,
    /// One object has this name twice, so a filter and a reader could see different values.
    #[error("the attribute {0:?} appears twice in one object")]
    DuplicateName(String),
    /// A float is NaN or infinite.
    #[error("a number is not finite: an event holds no NaN or infinity")]
    NotFinite,
    /// The bytes are not an encoded event.
    #[error("malformed event: {0}")]
    Malformed(&'static str),
    /// An integer is beyond the `i64` and `u64` ranges. Its leading digits are given.
    #[error(
        "the integer {0} does not fit 64 bits; write it as a string, or as a float to round it"
    )]
    IntegerOutOfRange(String),
    /// The value is of another kind than an object, struct or map.
    #[error("an event must be an object, not {0}")]
    NotAnObject(&'static str),
    /// The text is not JSON.
    #[error("invalid JSON at byte {}: {problem}", offset + 1)]
    #[non_exhaustive]
    Json {
        /// What is wrong.
        problem: &'static str,
        /// The number of bytes before the fault.
        offset: usize,
    },
    /// A `Serialize` implementation failed, or a map's key cannot be a name.
    #[error("cannot serialize the event: {0}")]
    Serialize(String),
    /// An id is the empty text, which would make repeats of all events that lack a real one.
    #[error("an event's id cannot be empty")]
    EmptyId,
}

impl EventError {
    #[cold]
    fn integer_out_of_range(literal: &str) -> Self {
        let ellipsis = if literal.len() > 40 { "..." } else { "" };
        Self::IntegerOutOfRange(format!("{literal:.40}{ellipsis}"))
    }
}

/// The opaque identity of a publisher, which it keeps across reconnections.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct PublisherId(#[doc(hidden)] pub u64);

impl fmt::Display for PublisherId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// The part of the envelope that the edge sets, once for a batch. A publisher cannot forge it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Origin {
    /// `$publisher`.
    pub publisher: PublisherId,
    /// `$time`, in microseconds since the Unix epoch.
    pub time_us: u64,
    /// `$user`.
    pub user: Option<String>,
}

/// A borrowed event: what matching works on.
#[derive(Clone, Copy)]
pub struct EventRef<'a> {
    record: &'a [u8],
    origin: Option<&'a Origin>,
}

impl<'a> EventRef<'a> {
    /// Borrows one whole record, its length prefix included.
    #[inline]
    pub fn new(record: &'a [u8], origin: Option<&'a Origin>) -> Self {
        Self { record, origin }
    }

    /// The encoding.
    #[inline]
    pub fn record(self) -> &'a [u8] {
        self.record
    }

    /// What the edge added to the envelope.
    #[inline]
    pub fn origin(self) -> Option<&'a Origin> {
        self.origin
    }

    /// The attributes.
    #[inline]
    pub fn attributes(self) -> Object<'a> {
        Object::new(split_record(self.record).unwrap_or_default().1)
    }

    /// The publisher's part of the envelope. Its names lack the `$` that filters write.
    #[inline]
    pub fn envelope(self) -> Object<'a> {
        Object::new(split_record(self.record).unwrap_or_default().0)
    }

    /// `$topic`.
    #[inline]
    pub fn topic(self) -> Option<&'a str> {
        self.envelope().get("topic")?.as_str()
    }

    /// Whether the topic starts with `$`. Only a filter that names such a topic sees the event.
    #[inline]
    pub fn is_reserved(self) -> bool {
        self.topic().is_some_and(|topic| topic.starts_with('$'))
    }

    /// Copies the event.
    pub fn to_event(self) -> Event {
        Event::from_record(Bytes::copy_from_slice(self.record), self.origin.cloned().map(Arc::new))
    }
}

impl fmt::Debug for EventRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.attributes().fmt(f)
    }
}

/// Cuts records that lie end to end apart. It stops at one that is cut short.
#[derive(Clone)]
pub struct Records<'a>(pub &'a [u8]);

impl<'a> Iterator for Records<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let mut rest = self.0;
        varint::take_prefixed(&mut rest)?;
        self.0.split_off(..self.0.len() - rest.len())
    }
}

/// The envelope and the attributes of a record.
#[inline]
fn split_record(mut record: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut body = varint::take_prefixed(&mut record)?;
    Some((varint::take_prefixed(&mut body)?, body))
}

/// The first byte of a value. Numbers are little-endian.
mod tag {
    pub const NULL: u8 = 0;
    pub const FALSE: u8 = 1;
    pub const TRUE: u8 = 2;
    pub const I8: u8 = 3;
    pub const I16: u8 = 4;
    pub const I32: u8 = 5;
    pub const I64: u8 = 6;
    pub const U64: u8 = 7;
    pub const F64: u8 = 8;
    /// This tag and the next three are followed by a `u32` length in bytes.
    pub const STRING: u8 = 9;
    pub const BYTES: u8 = 10;
    pub const ARRAY: u8 = 11;
    pub const OBJECT: u8 = 12;
    /// A string whose length is in the low seven bits.
    pub const SHORT_STRING: u8 = 0x80;
}
