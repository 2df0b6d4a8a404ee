//! Views of encoded values. Nothing here allocates, and malformed bytes read as absent or null.

use std::fmt;

use super::tag;
use crate::{Number, varint};

/// The value of an attribute, borrowed from its event.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// Null.
    Null,
    /// True or false.
    Bool(bool),
    /// An integer or a float.
    Number(Number),
    /// Text.
    String(&'a str),
    /// Binary data.
    Bytes(&'a [u8]),
    /// A list of values.
    Array(Array<'a>),
    /// Named values.
    Object(Object<'a>),
}

impl<'a> Value<'a> {
    /// The text, if this is a string.
    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The truth value, if this is a boolean.
    pub fn as_bool(self) -> Option<bool> {
        if let Self::Bool(truth) = self { Some(truth) } else { None }
    }

    /// The nearest float, if this is a number.
    #[inline]
    pub fn as_f64(self) -> Option<f64> {
        if let Self::Number(number) = self { Some(number.as_f64()) } else { None }
    }

    /// The exact value, if this is a whole number that fits.
    #[inline]
    pub fn as_i64(self) -> Option<i64> {
        self.as_integer()?.try_into().ok()
    }

    /// The exact value, if this is a whole number that fits.
    #[inline]
    pub fn as_u64(self) -> Option<u64> {
        self.as_integer()?.try_into().ok()
    }

    #[inline]
    fn as_integer(self) -> Option<i128> {
        if let Self::Number(number) = self { number.as_integer() } else { None }
    }
}

/// A list of values, borrowed from its event.
#[derive(Clone, Copy)]
pub struct Array<'a>(&'a [u8]);

impl<'a> Array<'a> {
    /// The element at `index`, found by skipping those before it.
    pub fn get(self, index: usize) -> Option<Value<'a>> {
        self.raw_values().nth(index).map(RawValue::decode)
    }

    /// The elements in order.
    pub fn iter(self) -> impl Iterator<Item = Value<'a>> + Clone {
        self.raw_values().map(RawValue::decode)
    }

    #[doc(hidden)]
    #[inline]
    pub fn raw_values(self) -> impl Iterator<Item = RawValue<'a>> + Clone {
        RawValues(self.0)
    }
}

impl PartialEq for Array<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl fmt::Debug for Array<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// Named values in their published order, borrowed from their event.
#[derive(Clone, Copy, Default)]
pub struct Object<'a> {
    shape: &'a [u8],
    values: &'a [u8],
}

impl<'a> Object<'a> {
    /// The value of this name. No other value is decoded.
    #[inline]
    pub fn get(self, name: &str) -> Option<Value<'a>> {
        self.get_raw(name).map(RawValue::decode)
    }

    /// The names and values in order.
    pub fn iter(self) -> impl Iterator<Item = (&'a str, Value<'a>)> + Clone {
        let names = self.raw_names().map(|name| str::from_utf8(name).unwrap_or_default());
        names.zip(self.raw_values().map(RawValue::decode))
    }

    #[doc(hidden)]
    #[inline]
    pub fn get_raw(self, name: &str) -> Option<RawValue<'a>> {
        // Names are short, so a loop beats a call to `memcmp`.
        let is_named = |other: &[u8]| other.len() == name.len() && other.iter().eq(name.as_bytes());
        self.raw_values().nth(self.raw_names().position(is_named)?)
    }

    /// The encoded names. Objects with equal shapes have the same names at the same places.
    #[doc(hidden)]
    #[inline]
    pub fn shape(self) -> &'a [u8] {
        self.shape
    }

    #[doc(hidden)]
    #[inline]
    pub fn raw_names(self) -> impl Iterator<Item = &'a [u8]> + Clone {
        let mut shape = self.shape;
        std::iter::from_fn(move || varint::take_prefixed(&mut shape))
    }

    #[doc(hidden)]
    #[inline]
    pub fn raw_values(self) -> impl Iterator<Item = RawValue<'a>> + Clone {
        RawValues(self.values)
    }

    #[inline]
    pub(super) fn new(mut body: &'a [u8]) -> Self {
        varint::take_prefixed(&mut body)
            .map_or(Self::default(), |shape| Self { shape, values: body })
    }
}

/// Objects are equal when they have the same names and values, in any order.
impl PartialEq for Object<'_> {
    fn eq(&self, other: &Self) -> bool {
        if self.shape == other.shape {
            return Array(self.values) == Array(other.values);
        }
        fn sorted(object: Object<'_>) -> Vec<(&str, Value<'_>)> {
            let mut entries: Vec<_> = object.iter().collect();
            entries.sort_unstable_by_key(|&(name, _)| name);
            entries
        }
        self.shape.len() == other.shape.len() && sorted(*self) == sorted(*other)
    }
}

impl fmt::Debug for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// A value that has been located but not decoded.
#[derive(Clone, Copy, Debug)]
pub struct RawValue<'a> {
    pub(super) tag: u8,
    pub(super) payload: &'a [u8],
}

impl<'a> RawValue<'a> {
    /// Decodes the value.
    #[inline]
    pub fn decode(self) -> Value<'a> {
        match self.tag {
            tag::FALSE | tag::TRUE => Value::Bool(self.tag == tag::TRUE),
            tag::STRING => str::from_utf8(self.payload).map_or(Value::Null, Value::String),
            tag::BYTES => Value::Bytes(self.payload),
            tag::ARRAY => Value::Array(Array(self.payload)),
            tag::OBJECT => Value::Object(Object::new(self.payload)),
            _ => self.number().map_or(Value::Null, Value::Number),
        }
    }

    /// The bytes of a string, without the cost of checking them for UTF-8 again.
    #[inline]
    pub fn text(self) -> Option<&'a [u8]> {
        (self.tag == tag::STRING).then_some(self.payload)
    }

    /// The object, if this is one.
    #[inline]
    pub fn as_object(self) -> Option<Object<'a>> {
        (self.tag == tag::OBJECT).then(|| Object::new(self.payload))
    }

    /// The array, if this is one.
    #[inline]
    pub fn as_array(self) -> Option<Array<'a>> {
        (self.tag == tag::ARRAY).then_some(Array(self.payload))
    }

    /// The number, if this is one.
    #[inline]
    pub fn number(self) -> Option<Number> {
        let payload = self.payload;
        Some(match self.tag {
            tag::I8 => Number::Int(i8::from_le_bytes(*payload.first_chunk()?).into()),
            tag::I16 => Number::Int(i16::from_le_bytes(*payload.first_chunk()?).into()),
            tag::I32 => Number::Int(i32::from_le_bytes(*payload.first_chunk()?).into()),
            tag::I64 => Number::Int(i64::from_le_bytes(*payload.first_chunk()?)),
            tag::U64 => Number::from(u64::from_le_bytes(*payload.first_chunk()?)),
            tag::F64 => Number::Float(f64::from_le_bytes(*payload.first_chunk()?)),
            _ => return None,
        })
    }
}

/// Walks values that lie end to end. At a malformed one it stops, with that one left in place.
#[derive(Clone)]
pub(super) struct RawValues<'a>(pub(super) &'a [u8]);

impl<'a> Iterator for RawValues<'a> {
    type Item = RawValue<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<RawValue<'a>> {
        // A digit for each tag, from the right. Each value waits for the length of the one before,
        // and a shift is quicker than a table.
        const FIXED_BYTES: u64 = 0x8_8842_1000;
        let (&first, mut rest) = self.0.split_first()?;
        let (tag, len) = match first {
            tag::SHORT_STRING.. => (tag::STRING, usize::from(first - tag::SHORT_STRING)),
            ..=tag::F64 => (first, (FIXED_BYTES >> (4 * first) & 0xf) as usize),
            tag::STRING..=tag::OBJECT => {
                let len;
                (len, rest) = rest.split_first_chunk()?;
                (first, u32::from_le_bytes(*len) as usize)
            }
            _ => return None,
        };
        let payload;
        (payload, self.0) = rest.split_at_checked(len)?;
        Some(RawValue { tag, payload })
    }
}
