//! Events to Rust values, which may borrow their strings and bytes from the event.

use std::fmt;

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer, SeqDeserializer};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, Visitor};

use super::{Event, Value};
use crate::Number;

impl Event {
    /// Reads the attributes into a type of yours, which may borrow from the event.
    ///
    /// ```
    /// # use bfsiena_model::Event;
    /// #[derive(Debug, serde::Deserialize)]
    /// struct Quote<'a> {
    ///     symbol: &'a str,
    ///     price: f64,
    /// }
    ///
    /// let event = Event::from_json(r#"{"symbol": "ACME", "price": 12.5, "venue": "XLON"}"#)?;
    /// assert_eq!(event.deserialize::<Quote>()?.symbol, "ACME");
    ///
    /// let event = Event::from_json(r#"{"symbol": "ACME", "price": "high"}"#)?;
    /// assert_eq!(event.deserialize::<Quote>().unwrap_err().path(), "price");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn deserialize<'a, T: Deserialize<'a>>(&'a self) -> Result<T, DeserializeError> {
        T::deserialize(Decoder(Value::Object(self.attributes())))
    }
}

/// Why an event does not fit a type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeserializeError {
    /// Each name in it, the first too, follows a dot.
    path: String,
    message: String,
}

impl DeserializeError {
    /// The attribute at fault, such as `items[2].sku`; empty if it is the event as a whole.
    pub fn path(&self) -> &str {
        self.path.strip_prefix('.').unwrap_or(&self.path)
    }

    #[cold]
    fn inside(mut self, step: fmt::Arguments<'_>) -> Self {
        self.path = format!("{step}{}", self.path);
        self
    }
}

impl fmt::Display for DeserializeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path() {
            "" => f.write_str(&self.message),
            path => write!(f, "attribute `{path}`: {}", self.message),
        }
    }
}

impl std::error::Error for DeserializeError {}

impl de::Error for DeserializeError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { path: String::new(), message: message.to_string() }
    }
}

type Read<T> = Result<T, DeserializeError>;

/// Defines serde's method for each integer type as a call of `self.integer`.
macro_rules! deserialize_integers {
    () => {
        deserialize_integers! {
            deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
            deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        }
    };
    ($($method:ident)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
            self.integer(visitor)
        }
    )+};
}

struct Decoder<'de>(Value<'de>);

impl<'de> Decoder<'de> {
    /// Numbers go by value, as in filters, so `12.0` is an integer.
    fn integer<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match (self.0.as_i64(), self.0.as_u64()) {
            (Some(value), _) => visitor.visit_i64(value),
            (_, Some(value)) => visitor.visit_u64(value),
            _ => self.deserialize_any(visitor),
        }
    }
}

impl<'de> Deserializer<'de> for Decoder<'de> {
    type Error = DeserializeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(value),
            Value::Number(Number::Int(value)) => visitor.visit_i64(value),
            Value::Number(Number::UInt(value)) => visitor.visit_u64(value),
            Value::Number(Number::Float(value)) => visitor.visit_f64(value),
            Value::String(value) => visitor.visit_borrowed_str(value),
            Value::Bytes(value) => visitor.visit_borrowed_bytes(value),
            Value::Object(object) => visitor.visit_map(Entries::new(object.iter())),
            Value::Array(array) => {
                let mut elements = Elements(array.iter().enumerate());
                let value = visitor.visit_seq(&mut elements)?;
                match elements.0.next() {
                    None => Ok(value),
                    Some((len, _)) => Err(de::Error::custom(format!("more than {len} elements"))),
                }
            }
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match self.0 {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match self.0 {
            Value::Bytes(bytes) => {
                SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Read<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Read<V::Value> {
        match self.0 {
            Value::String(variant) => visitor.visit_enum(BorrowedStrDeserializer::new(variant)),
            Value::Object(object) if object.raw_names().count() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(Entries::new(object.iter())))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_unit()
    }

    deserialize_integers!();
    serde::forward_to_deserialize_any! {
        bool f32 f64 char str string bytes byte_buf unit unit_struct tuple tuple_struct map struct
        identifier
    }
}

struct Elements<I>(I);

impl<'de, I: Iterator<Item = (usize, Value<'de>)>> de::SeqAccess<'de> for Elements<I> {
    type Error = DeserializeError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        let Some((index, value)) = self.0.next() else { return Ok(None) };
        let element = seed.deserialize(Decoder(value));
        element.map(Some).map_err(|error| error.inside(format_args!("[{index}]")))
    }
}

struct Entries<'de, I> {
    rest: I,
    current: (&'de str, Value<'de>),
}

impl<I> Entries<'_, I> {
    fn new(rest: I) -> Self {
        Self { rest, current: ("", Value::Null) }
    }
}

impl<'de, I: Iterator<Item = (&'de str, Value<'de>)>> de::MapAccess<'de> for Entries<'de, I> {
    type Error = DeserializeError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        let Some(entry) = self.rest.next() else { return Ok(None) };
        self.current = entry;
        seed.deserialize(Name(entry.0)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<S::Value> {
        let (name, value) = self.current;
        seed.deserialize(Decoder(value)).map_err(|error| error.inside(format_args!(".{name}")))
    }
}

/// An attribute's name. A map with integer keys finds them spelled out here.
struct Name<'de>(&'de str);

impl<'de> Name<'de> {
    fn integer<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match (self.0.parse(), self.0.parse()) {
            (Ok(value), _) => visitor.visit_i64(value),
            (_, Ok(value)) => visitor.visit_u64(value),
            _ => self.deserialize_any(visitor),
        }
    }
}

impl<'de> Deserializer<'de> for Name<'de> {
    type Error = DeserializeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_borrowed_str(self.0)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Read<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Read<V::Value> {
        visitor.visit_enum(BorrowedStrDeserializer::new(self.0))
    }

    deserialize_integers!();
    serde::forward_to_deserialize_any! {
        bool f32 f64 char str string bytes byte_buf option unit unit_struct seq tuple tuple_struct
        map struct identifier ignored_any
    }
}
