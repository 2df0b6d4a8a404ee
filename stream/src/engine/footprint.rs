//! Estimates the memory that a value holds, with no help from its type but `Serialize`.
//!
//! The serialized size would not do: a counter under a small key takes 20 times as much in memory.
//! So this walks the value as a serializer, and adds up fields, allocations and the slack of maps.

use serde::Serialize;
use serde::ser::{self, Serializer};

use crate::BoxError;

/// What an allocator adds to each allocation, on average.
const ALLOCATION: u64 = 16;
/// The part of a string or a collection that is not on the heap.
const HANDLE: u64 = 24;
/// A B-tree has room for so many entries from its first one on.
const FEWEST_SLOTS: u64 = 11;
/// An enum is as large as its largest variant, which a serializer never sees.
const SMALLEST_ENUM: u64 = 32;

pub fn footprint(value: &impl Serialize) -> Result<u64, BoxError> {
    let size = value.serialize(Walk).map_err(|e| format!("its state cannot be serialized: {e}"))?;
    Ok(size.in_place + size.on_heap)
}

#[derive(Clone, Copy, Default)]
struct Size {
    in_place: u64,
    on_heap: u64,
}

struct Walk;

/// The elements or fields of one value.
#[derive(Default)]
struct Parts {
    size: Size,
    count: u64,
}

type Error = serde::de::value::Error;
type Walked = Result<Size, Error>;

impl Size {
    fn flat(bytes: usize) -> Walked {
        Ok(Self { in_place: bytes as u64, on_heap: 0 })
    }

    /// Of a collection whose buffer has this size.
    fn holding(buffer: u64, on_heap: u64) -> Walked {
        let allocation = if buffer == 0 { 0 } else { ALLOCATION };
        Ok(Self { in_place: HANDLE, on_heap: on_heap + buffer + allocation })
    }

    fn of_field<T: Serialize + ?Sized>(field: &T) -> Walked {
        let (size, in_place) = (field.serialize(Walk)?, size_of_val(field) as u64);
        // What does not fit its field is behind a pointer.
        let boxed = if size.in_place > in_place + HANDLE { size.in_place + ALLOCATION } else { 0 };
        Ok(Self { in_place, on_heap: size.on_heap + boxed })
    }

    fn in_enum(self) -> Self {
        Self { in_place: SMALLEST_ENUM.max(self.in_place + 8), ..self }
    }
}

impl Parts {
    fn add(&mut self, part: Walked) -> Result<(), Error> {
        let Size { in_place, on_heap } = part?;
        self.size.in_place += in_place;
        self.size.on_heap += on_heap;
        self.count += 1;
        Ok(())
    }
}

macro_rules! flat {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(self, _: $type) -> Walked {
            Size::flat(size_of::<$type>())
        }
    )*};
}

macro_rules! compound {
    ($($method:ident($($argument:ty),*)),*) => {$(
        fn $method(self, $(_: $argument),*) -> Result<Parts, Error> {
            Ok(Parts::default())
        }
    )*};
}

type Name = &'static str;

impl Serializer for Walk {
    type Ok = Size;
    type Error = Error;
    type SerializeSeq = Parts;
    type SerializeTuple = Parts;
    type SerializeTupleStruct = Parts;
    type SerializeTupleVariant = Parts;
    type SerializeMap = Parts;
    type SerializeStruct = Parts;
    type SerializeStructVariant = Parts;

    flat!(serialize_bool: bool, serialize_char: char, serialize_f32: f32, serialize_f64: f64);
    flat!(serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64);
    flat!(serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64);
    flat!(serialize_i128: i128, serialize_u128: u128);
    compound!(serialize_seq(Option<usize>), serialize_map(Option<usize>), serialize_tuple(usize));
    compound!(serialize_struct(Name, usize), serialize_tuple_struct(Name, usize));
    compound!(serialize_struct_variant(Name, u32, Name, usize));
    compound!(serialize_tuple_variant(Name, u32, Name, usize));

    fn is_human_readable(&self) -> bool {
        false
    }

    fn serialize_str(self, text: &str) -> Walked {
        self.serialize_bytes(text.as_bytes())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Walked {
        Size::holding(bytes.len() as u64, 0)
    }

    fn serialize_none(self) -> Walked {
        Size::flat(size_of::<usize>())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Walked {
        Size::of_field(value)
    }

    fn serialize_unit(self) -> Walked {
        Size::flat(0)
    }

    fn serialize_unit_struct(self, _: Name) -> Walked {
        Size::flat(0)
    }

    fn serialize_unit_variant(self, _: Name, _: u32, _: Name) -> Walked {
        Size::flat(size_of::<usize>())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Walked {
        Size::of_field(value)
    }

    fn serialize_newtype_variant<T>(self, _: Name, _: u32, _: Name, value: &T) -> Walked
    where
        T: Serialize + ?Sized,
    {
        Size::of_field(value).map(Size::in_enum)
    }
}

impl ser::SerializeSeq for Parts {
    type Ok = Size;
    type Error = Error;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, element: &T) -> Result<(), Error> {
        self.add(element.serialize(Walk))
    }

    /// A buffer that doubles is two thirds full on average.
    fn end(self) -> Walked {
        Size::holding(self.size.in_place * 3 / 2, self.size.on_heap)
    }
}

impl ser::SerializeMap for Parts {
    type Ok = Size;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        self.add(key.serialize(Walk))
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        self.add(value.serialize(Walk))
    }

    fn end(self) -> Walked {
        let entries = self.count / 2;
        let slot = self.size.in_place.checked_div(entries).unwrap_or(0);
        Size::holding(slot * FEWEST_SLOTS.max(entries * 3 / 2), self.size.on_heap)
    }
}

macro_rules! fields {
    ($($trait:ident::$method:ident($($name:ty)?), $finish:expr;)*) => {$(
        impl ser::$trait for Parts {
            type Ok = Size;
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? field: &T) -> Result<(), Error> {
                self.add(Size::of_field(field))
            }

            fn end(self) -> Walked {
                Ok(self.size).map($finish)
            }
        }
    )*};
}

fields! {
    SerializeTuple::serialize_element(), std::convert::identity;
    SerializeTupleStruct::serialize_field(), std::convert::identity;
    SerializeStruct::serialize_field(Name), std::convert::identity;
    SerializeTupleVariant::serialize_field(), Size::in_enum;
    SerializeStructVariant::serialize_field(Name), Size::in_enum;
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, HashMap};

    use super::*;

    #[track_caller]
    fn check(value: impl Serialize, bytes: usize) {
        let found = footprint(&value).unwrap() as usize;
        assert!(found > bytes * 2 / 3 && found < 2 * bytes, "{found} for {bytes}");
    }

    #[test]
    fn small_numbers_count_as_what_they_take() {
        check(vec![0_u64; 1000], 8000);
        check(vec![(Box::new([0_u64; 16]),); 1000], 1000 * (8 + 128));
        let map: HashMap<u64, u64> = (0..1000).map(|key| (key, 0)).collect();
        check(&map, map.capacity() * 16);
        // Each tree has a node with room for eleven.
        check(vec![BTreeMap::from([(0_u64, 0_u64)]); 1000], 1000 * (24 + 11 * 16));
    }
}
