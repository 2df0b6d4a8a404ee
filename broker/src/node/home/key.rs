//! The value of a key attribute, reduced to a digest that is the same on every broker.

use bfsiena_model::{AttributePath, EventRef, Value};
use bfsiena_wire::GROUP_SLOTS;
use xxhash_rust::xxh3::xxh3_128_with_seed;

/// Equal for values that a filter finds equal, such as 12 and 12.0.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(pub u128);

impl Key {
    pub fn path(text: &str) -> Result<AttributePath, String> {
        AttributePath::parse(text).map_err(|error| format!("bad key: {error}"))
    }

    /// The slot through which a group finds its member.
    pub fn slot(self) -> usize {
        (self.0 % u128::from(GROUP_SLOTS)) as usize
    }

    /// `None` if the attribute is null or absent.
    pub fn of(path: &AttributePath, event: EventRef<'_>) -> Option<Self> {
        path.get(event).filter(|value| *value != Value::Null).map(digest).map(Self)
    }
}

fn digest(value: Value<'_>) -> u128 {
    let pair =
        |a: u128, b: u128| xxh3_128_with_seed([a, b].map(u128::to_le_bytes).as_flattened(), 0);
    match value {
        Value::Bool(truth) => xxh3_128_with_seed(&[truth.into()], 1),
        Value::Number(number) => match number.as_integer() {
            Some(whole) => xxh3_128_with_seed(&whole.to_le_bytes(), 2),
            None => xxh3_128_with_seed(&number.as_f64().to_le_bytes(), 3),
        },
        Value::String(text) => xxh3_128_with_seed(text.as_bytes(), 4),
        Value::Bytes(bytes) => xxh3_128_with_seed(bytes, 5),
        Value::Array(array) => array.iter().map(digest).fold(6, pair),
        Value::Object(object) => (object.iter())
            .map(|(name, value)| pair(digest(Value::String(name)), digest(value)))
            .fold(7, u128::wrapping_add),
        _ => 0,
    }
}
