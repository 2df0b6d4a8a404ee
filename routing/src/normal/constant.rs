//! The values that predicates compare.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use bfsiena_model::ast::{Literal, SmolStr};
use bfsiena_model::{Number, RawValue, Value};

/// A value other than null, borrowed from an event or a [`Constant`].
///
/// The order across types serves only for sorting. Bytes order text as code points do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Scalar<'a> {
    Bool(bool),
    Number(Number),
    Text(&'a [u8]),
    /// An array, an object or bytes, which equals no constant.
    Other,
}

impl<'a> Scalar<'a> {
    /// `None` for null.
    #[inline]
    pub fn of(value: RawValue<'a>) -> Option<Self> {
        if let Some(text) = value.text() {
            return Some(Self::Text(text));
        }
        match value.decode() {
            Value::Null => None,
            Value::Bool(truth) => Some(Self::Bool(truth)),
            Value::Number(number) => Some(Self::Number(number)),
            _ => Some(Self::Other),
        }
    }

    /// The order that filters see: only between two numbers or two texts.
    #[inline]
    pub fn order(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Number(left), Self::Number(right)) => Some(left.cmp(&right)),
            (Self::Text(left), Self::Text(right)) => Some(left.cmp(right)),
            _ => None,
        }
    }
}

/// An owned [`Scalar`] in 16 bytes: constants are much of what an index stores.
#[derive(Clone, Debug)]
pub(crate) enum Constant {
    Bool(bool),
    Int(i64),
    UInt(u64),
    Float(f64),
    ShortText { len: u8, bytes: [u8; SHORT_TEXT_BYTES] },
    LongText(Box<SmolStr>),
}

const SHORT_TEXT_BYTES: usize = 14;
const _: () = assert!(size_of::<Constant>() == 16);

impl Constant {
    /// `None` for null and for times, which no attribute equals.
    pub fn of(literal: &Literal) -> Option<Self> {
        match literal {
            Literal::Bool(truth) => Some(Self::Bool(*truth)),
            Literal::Number(Number::Int(number)) => Some(Self::Int(*number)),
            Literal::Number(Number::UInt(number)) => Some(Self::UInt(*number)),
            Literal::Number(number) => Some(Self::Float(number.as_f64())),
            Literal::String(text) => Some(Self::text(text)),
            Literal::Null | Literal::Time(_) => None,
        }
    }

    pub fn text(text: &str) -> Self {
        let mut bytes = [0; SHORT_TEXT_BYTES];
        let Some(room) = bytes.get_mut(..text.len()) else {
            return Self::LongText(Box::new(text.into()));
        };
        room.copy_from_slice(text.as_bytes());
        Self::ShortText { len: text.len() as u8, bytes }
    }

    #[inline]
    pub fn scalar(&self) -> Scalar<'_> {
        match self {
            Self::Bool(truth) => Scalar::Bool(*truth),
            Self::Int(number) => Scalar::Number(Number::Int(*number)),
            Self::UInt(number) => Scalar::Number(Number::UInt(*number)),
            Self::Float(number) => Scalar::Number(Number::Float(*number)),
            Self::ShortText { len, bytes } => Scalar::Text(&bytes[..usize::from(*len)]),
            Self::LongText(text) => Scalar::Text(text.as_bytes()),
        }
    }

    /// About what a copy costs, and the same on every machine.
    pub fn size_bytes(&self) -> usize {
        16 + if let Self::LongText(text) = self { text.len() } else { 0 }
    }

    /// The sizes of the blocks that it owns.
    pub fn blocks(&self) -> [usize; 2] {
        let Self::LongText(text) = self else { return [0; 2] };
        let shared = 2 * size_of::<usize>() + text.len();
        [size_of::<SmolStr>(), if text.is_heap_allocated() { shared } else { 0 }]
    }
}

impl Ord for Constant {
    fn cmp(&self, other: &Self) -> Ordering {
        self.scalar().cmp(&other.scalar())
    }
}

impl PartialOrd for Constant {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        self.scalar() == other.scalar()
    }
}

impl Eq for Constant {}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.scalar().hash(state);
    }
}
