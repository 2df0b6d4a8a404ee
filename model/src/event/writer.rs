//! Encodes events.

use std::collections::HashMap;

use super::validate::Shapes;
use super::value::RawValues;
use super::{
    Event, EventError, EventRef, MAX_EVENT_BYTES, MAX_EVENT_DEPTH, Object, Repair, Repairs, Value,
    split_record, tag,
};
use crate::{Number, varint};

/// Builds one event at a time from calls in document order. Keep one across events: after the
/// first few it allocates nothing.
///
/// The event's own object is always open. In an object, call [`name`](Self::name) before each
/// value. After an error, call [`clear`](Self::clear).
#[derive(Default)]
pub struct Writer {
    /// The encoded envelope of the event being built.
    envelope: Vec<u8>,
    values: Vec<u8>,
    /// The shapes of all open objects, outermost first.
    names: Vec<u8>,
    open: Vec<Open>,
    shapes: Shapes,
    /// Room for text that has to be put together before it is written.
    scratch: Vec<u8>,
    tolerated: Repairs,
    pub(super) repairs: Repairs,
}

/// An array or object that has begun.
struct Open {
    /// Where its contents start in `values`.
    values_at: usize,
    /// Where its shape starts in `names`.
    names_at: usize,
}

impl Writer {
    /// A writer that makes these repairs, where the default one refuses the event.
    pub fn tolerating(tolerated: Repairs) -> Self {
        Self { tolerated, ..Self::default() }
    }

    /// Changes which repairs it makes.
    #[inline]
    pub fn tolerate(&mut self, tolerated: Repairs) {
        self.tolerated = tolerated;
    }

    /// The repairs since it last began to read JSON. They are complete once the event is finished.
    #[inline]
    pub fn repairs(&self) -> Repairs {
        self.repairs
    }

    /// Names the next value.
    #[inline]
    pub fn name(&mut self, name: &str) {
        put_prefixed(&mut self.names, name.as_bytes());
    }

    /// Writes null.
    #[inline]
    pub fn null(&mut self) {
        self.values.push(tag::NULL);
    }

    /// Writes a boolean.
    #[inline]
    pub fn bool(&mut self, value: bool) {
        self.values.push(if value { tag::TRUE } else { tag::FALSE });
    }

    /// Writes an integer in the fewest bytes.
    #[inline]
    pub fn int(&mut self, value: i64) {
        if let Ok(value) = i8::try_from(value) {
            self.tagged(tag::I8, &value.to_le_bytes());
        } else if let Ok(value) = i16::try_from(value) {
            self.tagged(tag::I16, &value.to_le_bytes());
        } else if let Ok(value) = i32::try_from(value) {
            self.tagged(tag::I32, &value.to_le_bytes());
        } else {
            self.tagged(tag::I64, &value.to_le_bytes());
        }
    }

    /// Writes an unsigned integer in the fewest bytes.
    #[inline]
    pub fn uint(&mut self, value: u64) {
        match i64::try_from(value) {
            Ok(value) => self.int(value),
            Err(_) => self.tagged(tag::U64, &value.to_le_bytes()),
        }
    }

    /// Writes a float.
    #[inline]
    pub fn float(&mut self, value: f64) -> Result<(), EventError> {
        if !value.is_finite() {
            return Err(EventError::NotFinite);
        }
        self.tagged(tag::F64, &value.to_le_bytes());
        Ok(())
    }

    /// Writes a string.
    #[inline]
    pub fn string(&mut self, value: &str) -> Result<(), EventError> {
        self.utf8(value.as_bytes())
    }

    /// Writes binary data.
    pub fn bytes(&mut self, value: &[u8]) -> Result<(), EventError> {
        self.sized(tag::BYTES, value)
    }

    /// Opens an array; [`end`](Self::end) closes it.
    pub fn begin_array(&mut self) -> Result<(), EventError> {
        self.begin(tag::ARRAY)
    }

    /// Opens an object; [`end`](Self::end) closes it.
    pub fn begin_object(&mut self) -> Result<(), EventError> {
        self.begin(tag::OBJECT)
    }

    /// Closes the innermost open array or object.
    pub fn end(&mut self) -> Result<(), EventError> {
        let Open { values_at, names_at } = self.open.pop().ok_or(UNBALANCED)?;
        let shape_len = self.names.len() - names_at;
        if shape_len > 0 {
            self.check_names(names_at, values_at)?;
            let contents_end = self.values.len();
            put_prefixed(&mut self.values, &self.names[names_at..]);
            let header_len = self.values.len() - contents_end;
            self.values[values_at..].rotate_right(header_len);
            self.names.truncate(names_at);
        }
        self.check_size(0)?;
        let len = (self.values.len() - values_at) as u32;
        self.values[values_at - 4..values_at].copy_from_slice(&len.to_le_bytes());
        Ok(())
    }

    /// Copies a value from another event.
    pub fn value(&mut self, value: Value<'_>) -> Result<(), EventError> {
        match value {
            Value::Null => self.null(),
            Value::Bool(value) => self.bool(value),
            Value::Number(Number::Int(value)) => self.int(value),
            Value::Number(Number::UInt(value)) => self.uint(value),
            Value::Number(Number::Float(value)) => self.float(value)?,
            Value::String(value) => self.string(value)?,
            Value::Bytes(value) => self.bytes(value)?,
            Value::Array(array) => {
                self.begin_array()?;
                array.iter().try_for_each(|element| self.value(element))?;
                self.end()?;
            }
            Value::Object(object) => {
                self.begin_object()?;
                self.entries(object)?;
                self.end()?;
            }
        }
        Ok(())
    }

    /// Copies the names and values of `object` into the open object.
    pub fn entries(&mut self, object: Object<'_>) -> Result<(), EventError> {
        object.iter().try_for_each(|(name, value)| {
            self.name(name);
            self.value(value)
        })
    }

    /// Makes what has been written so far the envelope; the attributes follow.
    pub fn end_envelope(&mut self) -> Result<(), EventError> {
        self.shapes.check(&self.names)?;
        self.envelope.clear();
        if !self.names.is_empty() {
            put_prefixed(&mut self.envelope, &self.names);
            self.envelope.append(&mut self.values);
            self.names.clear();
        }
        Ok(())
    }

    /// Appends the event's record to `out` and starts the next. On an error `out` is unchanged.
    #[inline]
    pub fn finish_into(&mut self, out: &mut Vec<u8>) -> Result<(), EventError> {
        let result = self.append_record(out);
        self.clear();
        result
    }

    /// Returns the event and starts the next.
    pub fn finish(&mut self) -> Result<Event, EventError> {
        let mut record = Vec::new();
        self.finish_into(&mut record)?;
        Ok(Event::from_record(record.into(), None))
    }

    /// Makes what has been written the envelope of a copy of `event`, whose attributes are taken
    /// as they are. [Clear](Self::clear) the writer before its next event.
    #[doc(hidden)]
    pub fn finish_as_envelope(&mut self, event: EventRef<'_>) -> Result<Event, EventError> {
        self.end_envelope()?;
        let (_, attributes) = split_record(event.record()).unwrap_or_default();
        let body = prefixed_len(self.envelope.len()) + attributes.len();
        let size = prefixed_len(body);
        if size > MAX_EVENT_BYTES {
            return Err(EventError::TooLarge);
        }
        let mut record = Vec::with_capacity(size);
        varint::put(&mut record, body as u64);
        put_prefixed(&mut record, &self.envelope);
        record.extend_from_slice(attributes);
        Ok(Event::from_record(record.into(), None))
    }

    /// Abandons the event being built.
    #[inline]
    pub fn clear(&mut self) {
        self.envelope.clear();
        self.values.clear();
        self.names.clear();
        self.open.clear();
    }

    /// Fails if `more` bytes would take the event past its limit. Arrays and objects check this
    /// when they end; call it to give up sooner on one that may be endless.
    #[inline]
    pub fn check_size(&self, more: usize) -> Result<(), EventError> {
        if self.values.len() + self.names.len() + more > MAX_EVENT_BYTES {
            return Err(EventError::TooLarge);
        }
        Ok(())
    }

    /// Builds one event with a writer of its own.
    pub(super) fn build(
        write: impl FnOnce(&mut Self) -> Result<(), EventError>,
    ) -> Result<Event, EventError> {
        let mut writer = Self::default();
        write(&mut writer)?;
        writer.finish()
    }

    /// Writes a string that the caller knows to be UTF-8.
    #[inline]
    pub(super) fn utf8(&mut self, value: &[u8]) -> Result<(), EventError> {
        if value.len() >= usize::from(tag::SHORT_STRING) {
            return self.sized(tag::STRING, value);
        }
        self.tagged(tag::SHORT_STRING | value.len() as u8, value);
        Ok(())
    }

    /// Names the next value with what the caller knows to be UTF-8.
    #[inline]
    pub(super) fn utf8_name(&mut self, name: &[u8]) -> Result<(), EventError> {
        self.check_size(name.len())?;
        put_prefixed(&mut self.names, name);
        Ok(())
    }

    /// Writes an integer, if it is in the `i64` or `u64` range.
    #[inline]
    pub(super) fn wide_int(&mut self, value: i128) -> Result<(), EventError> {
        match (i64::try_from(value), u64::try_from(value)) {
            (Ok(value), _) => self.int(value),
            (_, Ok(value)) => self.uint(value),
            _ => return Err(EventError::integer_out_of_range(&value.to_string())),
        }
        Ok(())
    }

    /// Lends an empty buffer; [`keep_scratch`](Self::keep_scratch) takes it back.
    pub(super) fn take_scratch(&mut self) -> Vec<u8> {
        self.scratch.clear();
        std::mem::take(&mut self.scratch)
    }

    pub(super) fn keep_scratch(&mut self, scratch: Vec<u8>) {
        self.scratch = scratch;
    }

    /// Whether the repair is tolerated. If so, it counts as made.
    pub(super) fn allows(&mut self, repair: Repair) -> bool {
        let is_tolerated = self.tolerated.contains(repair);
        if is_tolerated {
            self.repairs.insert(repair);
        }
        is_tolerated
    }

    /// Sees to it that the names of the innermost object, which starts at these places, all differ.
    #[inline]
    fn check_names(&mut self, names_at: usize, values_at: usize) -> Result<(), EventError> {
        match self.shapes.check(&self.names[names_at..]) {
            Err(EventError::DuplicateName(_)) if self.allows(Repair::RepeatedName) => {
                self.keep_last_values(names_at, values_at);
                Ok(())
            }
            checked => checked.map(drop),
        }
    }

    /// Leaves each name in its first place with its last value, as JavaScript and Python do.
    #[cold]
    fn keep_last_values(&mut self, names_at: usize, values_at: usize) {
        let names = self.names.split_off(names_at);
        let values = self.values.split_off(values_at);
        let mut names = &names[..];
        let mut values = RawValues(&values);
        let mut members = Vec::new();
        let mut places = HashMap::new();
        while let Some(name) = varint::take_prefixed(&mut names) {
            let before = values.0;
            values.next();
            let member = (name, &before[..before.len() - values.0.len()]);
            let place = *places.entry(name).or_insert(members.len());
            match members.get_mut(place) {
                Some(earlier) => *earlier = member,
                None => members.push(member),
            }
        }
        for (name, value) in members {
            put_prefixed(&mut self.names, name);
            self.values.extend_from_slice(value);
        }
    }

    #[inline]
    fn append_record(&mut self, out: &mut Vec<u8>) -> Result<(), EventError> {
        if !self.open.is_empty() {
            return Err(UNBALANCED);
        }
        let parts_len = prefixed_len(self.envelope.len()) + prefixed_len(self.names.len());
        if prefixed_len(parts_len + self.values.len()) > MAX_EVENT_BYTES {
            return Err(EventError::TooLarge);
        }
        self.check_names(0, 0)?;
        put_record(out, &self.envelope, &self.names, &self.values);
        Ok(())
    }

    fn begin(&mut self, tag: u8) -> Result<(), EventError> {
        if self.open.len() + 1 >= MAX_EVENT_DEPTH {
            return Err(EventError::TooDeep);
        }
        self.tagged(tag, &[0; 4]);
        self.open.push(Open { values_at: self.values.len(), names_at: self.names.len() });
        Ok(())
    }

    fn sized(&mut self, tag: u8, payload: &[u8]) -> Result<(), EventError> {
        self.check_size(payload.len())?;
        self.tagged(tag, &(payload.len() as u32).to_le_bytes());
        self.values.extend_from_slice(payload);
        Ok(())
    }

    #[inline]
    fn tagged(&mut self, tag: u8, payload: &[u8]) {
        self.values.push(tag);
        self.values.extend_from_slice(payload);
    }
}

#[cfg(feature = "input")]
impl Writer {
    pub(super) fn values_len(&self) -> usize {
        self.values.len()
    }

    /// Takes back the values that were written since there were `len` bytes of them.
    pub(super) fn truncate_values(&mut self, len: usize) {
        self.values.truncate(len);
    }

    /// Appends a record of the values. The caller vouches for `shape` and for the size.
    #[inline]
    pub(super) fn append_with_shape(&self, shape: &[u8], out: &mut Vec<u8>) {
        put_record(out, &[], shape, &self.values);
    }
}

#[inline(always)]
fn put_record(out: &mut Vec<u8>, envelope: &[u8], shape: &[u8], values: &[u8]) {
    let len = prefixed_len(envelope.len()) + prefixed_len(shape.len()) + values.len();
    out.reserve(prefixed_len(len));
    put_len(out, len);
    put_prefixed(out, envelope);
    put_prefixed(out, shape);
    out.extend_from_slice(values);
}

#[inline]
fn prefixed_len(len: usize) -> usize {
    varint::len(len as u64) + len
}

const UNBALANCED: EventError = EventError::Malformed("arrays and objects do not balance");

/// [`varint::put_prefixed`] for a `Vec`, whose own methods inline where those of `BufMut` do not.
#[inline]
fn put_prefixed(out: &mut Vec<u8>, bytes: &[u8]) {
    put_len(out, bytes.len());
    out.extend_from_slice(bytes);
}

#[inline]
fn put_len(out: &mut Vec<u8>, len: usize) {
    if len < 0x80 { out.push(len as u8) } else { varint::put(out, len as u64) }
}
