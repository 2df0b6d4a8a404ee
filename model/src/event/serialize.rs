//! Rust values to events, and events to any serde format. Enums take the form they have in JSON.

use std::fmt::Display;

use serde::ser::{self, Serialize, Serializer};

use super::{Array, Event, EventError, Object, Value, Writer};
use crate::Number;

impl Event {
    /// Encodes a struct or a map: its fields become the attributes.
    ///
    /// ```
    /// # use bfsiena_model::Event;
    /// #[derive(serde::Serialize)]
    /// struct Quote {
    ///     symbol: &'static str,
    ///     price: f64,
    /// }
    ///
    /// let event = Event::from_serialize(&Quote { symbol: "ACME", price: 12.5 })?;
    /// assert_eq!(event.to_string(), r#"{"symbol":"ACME","price":12.5}"#);
    /// # Ok::<(), bfsiena_model::EventError>(())
    /// ```
    pub fn from_serialize<T: Serialize + ?Sized>(value: &T) -> Result<Self, EventError> {
        Writer::build(|writer| writer.serialize(value))
    }
}

impl Writer {
    /// Writes the fields of a struct or map into the open object. An error abandons the event.
    #[inline]
    pub fn serialize<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), EventError> {
        value.serialize(Encoder { writer: self, place: Place::Event }).inspect_err(|_| self.clear())
    }
}

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use ser::SerializeMap;
        let mut map = serializer.serialize_map(Some(self.raw_names().count()))?;
        self.iter().try_for_each(|(name, value)| map.serialize_entry(name, &value))?;
        map.end()
    }
}

impl Serialize for Array<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use ser::SerializeSeq;
        let mut seq = serializer.serialize_seq(Some(self.raw_values().count()))?;
        self.iter().try_for_each(|value| seq.serialize_element(&value))?;
        seq.end()
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => serializer.serialize_bool(value),
            Self::Number(Number::Int(value)) => serializer.serialize_i64(value),
            Self::Number(Number::UInt(value)) => serializer.serialize_u64(value),
            Self::Number(Number::Float(value)) => serializer.serialize_f64(value),
            Self::String(value) => serializer.serialize_str(value),
            Self::Bytes(value) => serializer.serialize_bytes(value),
            Self::Array(value) => value.serialize(serializer),
            Self::Object(value) => value.serialize(serializer),
        }
    }
}

impl ser::Error for EventError {
    fn custom<T: Display>(message: T) -> Self {
        Self::Serialize(message.to_string())
    }
}

type Written<T = ()> = Result<T, EventError>;

/// What the value being encoded is to the event.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Event,
    Name,
    Value,
}

struct Encoder<'w> {
    writer: &'w mut Writer,
    place: Place,
}

impl<'w> Encoder<'w> {
    /// The writer, if something of this `kind` can stand here.
    #[inline]
    fn value(self, kind: &'static str) -> Written<&'w mut Writer> {
        match self.place {
            Place::Value => Ok(self.writer),
            Place::Event => Err(EventError::NotAnObject(kind)),
            Place::Name => Err(EventError::Serialize(format!("{kind} cannot be a name"))),
        }
    }

    #[inline]
    fn text(self, utf8: &[u8]) -> Written {
        match self.place {
            Place::Name => self.writer.utf8_name(utf8),
            _ => self.value("a string")?.utf8(utf8),
        }
    }

    #[inline]
    fn object(self) -> Written<Compound<'w>> {
        if self.place == Place::Event {
            return Ok(Compound { writer: self.writer, levels: 0 });
        }
        let writer = self.value("an object")?;
        writer.begin_object()?;
        Ok(Compound { writer, levels: 1 })
    }

    /// Opens `{variant: ` and then its contents.
    fn variant(self, name: &str, begin: fn(&mut Writer) -> Written) -> Written<Compound<'w>> {
        let Compound { writer, levels } = self.object()?;
        writer.name(name);
        begin(writer)?;
        Ok(Compound { writer, levels: levels + 1 })
    }
}

macro_rules! serialize_integers {
    ($($method:ident($type:ty) => $write:expr;)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Written {
            if self.place == Place::Name {
                return self.collect_str(&value);
            }
            $write(self.value("a number")?, value)
        }
    )*};
}

#[inline]
fn write_int(writer: &mut Writer, value: impl Into<i128>) -> Written {
    writer.wide_int(value.into())
}

fn write_u128(writer: &mut Writer, value: u128) -> Written {
    let out_of_range = |_| EventError::integer_out_of_range(&value.to_string());
    writer.wide_int(value.try_into().map_err(out_of_range)?)
}

impl<'w> Serializer for Encoder<'w> {
    type Ok = ();
    type Error = EventError;
    type SerializeSeq = Compound<'w>;
    type SerializeTuple = Compound<'w>;
    type SerializeTupleStruct = Compound<'w>;
    type SerializeTupleVariant = Compound<'w>;
    type SerializeMap = Compound<'w>;
    type SerializeStruct = Compound<'w>;
    type SerializeStructVariant = Compound<'w>;

    serialize_integers! {
        serialize_i8(i8) => write_int;
        serialize_i16(i16) => write_int;
        serialize_i32(i32) => write_int;
        serialize_i64(i64) => write_int;
        serialize_i128(i128) => write_int;
        serialize_u8(u8) => write_int;
        serialize_u16(u16) => write_int;
        serialize_u32(u32) => write_int;
        serialize_u64(u64) => write_int;
        serialize_u128(u128) => write_u128;
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Written {
        self.value("a boolean").map(|writer| writer.bool(value))
    }

    /// Widens through the decimal form, so that `0.1_f32` matches `x = 0.1`.
    fn serialize_f32(self, value: f32) -> Written {
        self.serialize_f64(zmij::Buffer::new().format(value).parse().unwrap_or(f64::NAN))
    }

    #[inline]
    fn serialize_f64(self, value: f64) -> Written {
        self.value("a float")?.float(value)
    }

    fn serialize_char(self, value: char) -> Written {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Written {
        self.text(value.as_bytes())
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Written {
        let Self { writer, place } = self;
        let mut text = writer.take_scratch();
        let result = match std::fmt::write(&mut Utf8Sink(&mut text), format_args!("{value}")) {
            Ok(()) => Encoder { writer, place }.text(&text),
            Err(error) => Err(ser::Error::custom(error)),
        };
        writer.keep_scratch(text);
        result
    }

    fn serialize_bytes(self, value: &[u8]) -> Written {
        self.value("binary data")?.bytes(value)
    }

    #[inline]
    fn serialize_none(self) -> Written {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        value.serialize(self)
    }

    #[inline]
    fn serialize_unit(self) -> Written {
        self.value("null").map(Writer::null)
    }

    fn serialize_unit_struct(self, _: &str) -> Written {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Written {
        self.serialize_str(variant)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Written {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T>(self, _: &str, _: u32, variant: &str, value: &T) -> Written
    where
        T: Serialize + ?Sized,
    {
        let mut object = self.object()?;
        object.field(variant, value)?;
        object.close()
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Written<Compound<'w>> {
        let writer = self.value("an array")?;
        writer.begin_array()?;
        Ok(Compound { writer, levels: 1 })
    }

    fn serialize_tuple(self, _: usize) -> Written<Compound<'w>> {
        self.serialize_seq(None)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Written<Compound<'w>> {
        self.serialize_seq(None)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        name: &str,
        _: usize,
    ) -> Written<Compound<'w>> {
        self.variant(name, Writer::begin_array)
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Written<Compound<'w>> {
        self.object()
    }

    #[inline]
    fn serialize_struct(self, _: &str, _: usize) -> Written<Compound<'w>> {
        self.object()
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        name: &str,
        _: usize,
    ) -> Written<Compound<'w>> {
        self.variant(name, Writer::begin_object)
    }
}

/// Formats into bytes. Unlike `io::Write::write_fmt` it does not panic if a `Display` fails.
struct Utf8Sink<'a>(&'a mut Vec<u8>);

impl std::fmt::Write for Utf8Sink<'_> {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.extend_from_slice(text.as_bytes());
        Ok(())
    }
}

/// An array or object in progress.
struct Compound<'w> {
    writer: &'w mut Writer,
    /// How many levels it opened: none for the event itself, one more for an enum's variant.
    levels: u8,
}

impl Compound<'_> {
    #[inline]
    fn element<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        value.serialize(Encoder { writer: self.writer, place: Place::Value })?;
        self.writer.check_size(0)
    }

    #[inline]
    fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Written {
        self.writer.name(name);
        self.element(value)
    }

    #[inline]
    fn close(self) -> Written {
        (0..self.levels).try_for_each(|_| self.writer.end())
    }
}

macro_rules! compound {
    ($($trait:ident::$method:ident($($name:ident)?) => $write:ident;)*) => {$(
        impl ser::$trait for Compound<'_> {
            type Ok = ();
            type Error = EventError;

            #[inline]
            fn $method<T>(&mut self, $($name: &'static str,)? value: &T) -> Written
            where
                T: Serialize + ?Sized,
            {
                self.$write($($name,)? value)
            }

            #[inline]
            fn end(self) -> Written {
                self.close()
            }
        }
    )*};
}

compound! {
    SerializeSeq::serialize_element() => element;
    SerializeTuple::serialize_element() => element;
    SerializeTupleStruct::serialize_field() => element;
    SerializeTupleVariant::serialize_field() => element;
    SerializeStruct::serialize_field(name) => field;
    SerializeStructVariant::serialize_field(name) => field;
}

impl ser::SerializeMap for Compound<'_> {
    type Ok = ();
    type Error = EventError;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, name: &T) -> Written {
        name.serialize(Encoder { writer: self.writer, place: Place::Name })
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        self.element(value)
    }

    #[inline]
    fn end(self) -> Written {
        self.close()
    }
}
