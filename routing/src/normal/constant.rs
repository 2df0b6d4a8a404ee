//! The values that predicates compare.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use bfsiena_model::ast::{Literal, SmolStr, Timestamp};
use bfsiena_model::{Datum, Number};

/// A value, borrowed from an event or a [`Constant`].
///
/// The order across types serves only for sorting. Bytes order text as code points do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Scalar<'a> {
    /// Null or absent.
    Null,
    Bool(bool),
    Number(Number),
    Text(&'a [u8]),
    Time(Timestamp),
    /// An array, an object or bytes, which equals no constant.
    Other,
}

impl<'a> Scalar<'a> {
    #[inline]
    pub fn of(value: &'a Datum<'_>) -> Self {
        match *value {
            Datum::Null => Self::Null,
            Datum::Bool(truth) => Self::Bool(truth),
            Datum::Number(number) => Self::Number(number),
            Datum::String(ref text) => Self::Text(text.as_bytes()),
            Datum::Time(time) => Self::Time(time),
            Datum::Bytes(_) | Datum::Array(_) | Datum::Object(_) => Self::Other,
        }
    }

    #[inline]
    pub fn text(self) -> Option<&'a [u8]> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn number(self) -> Option<Number> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    /// The order that filters see: only between two numbers, two texts or two times.
    #[inline]
    pub fn order(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Number(left), Self::Number(right)) => Some(left.cmp(&right)),
            (Self::Text(left), Self::Text(right)) => Some(left.cmp(right)),
            (Self::Time(left), Self::Time(right)) => Some(left.cmp(&right)),
            _ => None,
        }
    }
}

/// An owned [`Scalar`] in 16 bytes: constants are much of what an index stores.
#[derive(Clone, Debug)]
pub(crate) enum Constant {
    Null,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Float(f64),
    ShortText {
        len: u8,
        bytes: [u8; SHORT_TEXT_BYTES],
    },
    LongText(Box<SmolStr>),
    /// Text that an index has numbered as a needle.
    Needle {
        id: u32,
        text: Box<SmolStr>,
    },
    Time {
        second: i64,
        nanosecond: i32,
    },
}

const SHORT_TEXT_BYTES: usize = 14;
const _: () = assert!(size_of::<Constant>() == 16);

impl Constant {
    /// `None` for null, which nothing equals.
    pub fn of(literal: &Literal) -> Option<Self> {
        Some(match *literal {
            Literal::Null => return None,
            Literal::Bool(truth) => Self::Bool(truth),
            Literal::Number(number) => Self::number(number),
            Literal::String(ref text) => Self::text(text),
            Literal::Time(time) => {
                Self::Time { second: time.as_second(), nanosecond: time.subsec_nanosecond() }
            }
        })
    }

    pub fn number(number: Number) -> Self {
        match number {
            Number::Int(number) => Self::Int(number),
            Number::UInt(number) => Self::UInt(number),
            _ => Self::Float(number.as_f64()),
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
            Self::Null => Scalar::Null,
            Self::Bool(truth) => Scalar::Bool(*truth),
            Self::Int(number) => Scalar::Number(Number::Int(*number)),
            Self::UInt(number) => Scalar::Number(Number::UInt(*number)),
            Self::Float(number) => Scalar::Number(Number::Float(*number)),
            Self::ShortText { len, bytes } => Scalar::Text(&bytes[..usize::from(*len)]),
            Self::LongText(text) | Self::Needle { text, .. } => Scalar::Text(text.as_bytes()),
            &Self::Time { second, nanosecond } => {
                Timestamp::new(second, nanosecond).map_or(Scalar::Other, Scalar::Time)
            }
        }
    }

    /// Empty unless it is text.
    pub fn to_text(&self) -> SmolStr {
        match self {
            Self::LongText(text) | Self::Needle { text, .. } => SmolStr::clone(text),
            _ => String::from_utf8_lossy(self.scalar().text().unwrap_or_default()).into(),
        }
    }

    #[inline]
    pub fn needle_id(&self) -> Option<u32> {
        if let Self::Needle { id, .. } = *self { Some(id) } else { None }
    }

    /// About what a copy costs, and the same on every machine.
    pub fn size_bytes(&self) -> usize {
        16 + if let Self::LongText(text) = self { text.len() } else { 0 }
    }

    /// The sizes of the blocks that it owns.
    pub fn blocks(&self) -> [usize; 2] {
        let (Self::LongText(text) | Self::Needle { text, .. }) = self else { return [0; 2] };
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
