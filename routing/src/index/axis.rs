//! Values as the index sees them: a key where they are compared for equality, and a rank where
//! they are compared with bounds.

use xxhash_rust::xxh3::xxh3_64;

use super::attributes::{AttributeId, EVENT};
use crate::normal::{Scalar, Test};

pub(super) type Predicate = crate::normal::Predicate<AttributeId>;

/// An attribute and a way to look at it. Axes sort by attribute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Axis(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Aspect {
    /// The key of the value.
    Value,
    /// The keys of the text's prefixes.
    Prefix,
    /// The keys of the array's elements.
    Element,
    /// A rank that rises with the value, for lower bounds.
    Rising,
    /// A rank that falls as the value rises, so that an upper bound too is a least rank.
    Falling,
}

impl Axis {
    /// Tells nothing apart: every event has [`NO_RANK`] on it.
    pub const BLANK: Self = Self::new(EVENT, Aspect::Rising);

    const fn new(attribute: AttributeId, aspect: Aspect) -> Self {
        Self(attribute << 3 | aspect as u32)
    }

    /// `None` for a negated predicate, which admits too much to be worth indexing.
    #[inline]
    pub fn of(predicate: &Predicate) -> Option<Self> {
        let aspect = match predicate.test {
            Test::In => Aspect::Value,
            Test::Prefix => Aspect::Prefix,
            Test::Contains => Aspect::Element,
            Test::AtLeast | Test::Greater => Aspect::Rising,
            Test::AtMost | Test::Less => Aspect::Falling,
        };
        (!predicate.negated).then(|| Self::new(predicate.attribute, aspect))
    }

    #[inline]
    pub fn attribute(self) -> AttributeId {
        self.0 >> 3
    }

    #[inline]
    pub fn aspect(self) -> Aspect {
        match self.0 & 7 {
            0 => Aspect::Value,
            1 => Aspect::Prefix,
            2 => Aspect::Element,
            3 => Aspect::Rising,
            _ => Aspect::Falling,
        }
    }

    #[inline]
    pub fn is_ranked(self) -> bool {
        matches!(self.aspect(), Aspect::Rising | Aspect::Falling)
    }

    /// The ranked axis that runs the other way.
    #[inline]
    pub fn opposite(self) -> Self {
        Self(self.0 ^ Aspect::Rising as u32 ^ Aspect::Falling as u32)
    }

    /// The rank of a value, given its rank on the rising axis.
    #[inline]
    pub fn orient(self, rising: Rank) -> Rank {
        if self.aspect() == Aspect::Falling { mirror(rising) } else { rising }
    }
}

/// A place on a ranked axis. In either direction texts lie below all numbers, and other values
/// below them, so a bound on a number needs no test of the type.
pub(super) type Rank = i64;

/// The rank of what is absent or unordered, and the bound that admits everything.
pub(super) const NO_RANK: Rank = Rank::MIN;

/// Texts are ranked by their first six bytes, in room that no finite float takes.
const TEXT_RANKS: std::ops::RangeInclusive<Rank> = NO_RANK + 1..=NO_RANK + (1 << 48);

/// The rank on the rising axis.
#[inline]
pub(super) fn rank(value: Scalar<'_>) -> Rank {
    match value {
        Scalar::Number(number) => {
            let bits = number.as_f64().to_bits() as i64;
            if bits < 0 { -(bits & i64::MAX) } else { bits }
        }
        Scalar::Text(text) => {
            let bytes = text.iter().zip([40, 32, 24, 16, 8, 0]);
            TEXT_RANKS.start() + bytes.map(|(&byte, at)| Rank::from(byte) << at).sum::<Rank>()
        }
        Scalar::Bool(_) | Scalar::Other => NO_RANK,
    }
}

/// The same place on the opposite axis.
#[inline]
pub(super) fn mirror(rank: Rank) -> Rank {
    if TEXT_RANKS.contains(&rank) {
        TEXT_RANKS.end() - (rank - TEXT_RANKS.start())
    } else {
        rank.wrapping_neg()
    }
}

/// A one-sided range: whatever satisfies it has at least the rank `floor`.
#[derive(Clone, Copy)]
pub(super) struct Bound {
    pub axis: Axis,
    pub floor: Rank,
    /// Whether the converse holds too.
    pub exact: bool,
}

impl Bound {
    pub fn of(predicate: &Predicate) -> Option<Self> {
        let axis = Axis::of(predicate).filter(|axis| axis.is_ranked())?;
        let limit = predicate.constant();
        // From 2^53 on, several integers round to one float and so share a rank.
        let exact = matches!(limit, Scalar::Number(n) if n.as_f64().abs() < (1u64 << 53) as f64);
        let strict = matches!(predicate.test, Test::Greater | Test::Less);
        Some(Self { axis, floor: axis.orient(rank(limit)) + Rank::from(exact && strict), exact })
    }
}

/// A value in two words. Equal values have equal keys, and only long texts ever share one.
/// The top byte of the second word is the length of a short text, or else names a type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key(u64, u64);

impl Key {
    const LONG_TEXT: u64 = 16;
    const BOOL: u64 = 17;
    const INTEGER: u64 = 18;
    const FLOAT: u64 = 19;
    const OTHER: u64 = 20;

    #[inline]
    pub fn of(value: Scalar<'_>) -> Self {
        match value {
            Scalar::Text(text) => Self::of_text(text),
            Scalar::Number(number) => match number.as_integer() {
                Some(integer) => Self::new(Self::INTEGER, integer as u64, (integer < 0).into()),
                None => Self::new(Self::FLOAT, number.as_f64().to_bits(), 0),
            },
            Scalar::Bool(truth) => Self::new(Self::BOOL, truth.into(), 0),
            Scalar::Other => Self::new(Self::OTHER, 0, 0),
        }
    }

    /// Reads from both ends, with overlap, which is cheaper than a copy of unknown length.
    #[inline]
    pub fn of_text(text: &[u8]) -> Self {
        let len = text.len() as u64;
        if len >= Self::LONG_TEXT {
            Self::new(Self::LONG_TEXT, xxh3_64(text), len)
        } else if let (Some(&head), Some(&tail)) = (text.first_chunk(), text.last_chunk()) {
            Self::new(len, u64::from_le_bytes(head), u64::from_le_bytes(tail) >> 8)
        } else if let (Some(&head), Some(&tail)) = (text.first_chunk(), text.last_chunk()) {
            Self::new(len, u32::from_le_bytes(head).into(), u32::from_le_bytes(tail).into())
        } else {
            Self::new(len, text.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)), 0)
        }
    }

    /// Whether no other value has this key.
    pub fn is_exact(self) -> bool {
        self.1 >> 56 != Self::LONG_TEXT
    }

    /// The length of the text whose key this is.
    pub fn text_len(self) -> usize {
        (if self.is_exact() { self.1 >> 56 } else { self.1 << 8 >> 8 }) as usize
    }

    /// The bits that stand for `attribute = value` in a sieve: a Bloom filter of one word.
    #[inline]
    pub fn sieve_bits(self, attribute: AttributeId) -> u64 {
        let left = self.0 ^ 0x243f_6a88_85a3_08d3;
        let right = self.1 ^ u64::from(attribute + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let product = u128::from(left) * u128::from(right);
        let hash = (product as u64 ^ (product >> 64) as u64).wrapping_mul(0xa409_3822_299f_31d1);
        1 << (hash >> 58) | 1 << (hash >> 52 & 63) | 1 << (hash >> 46 & 63)
    }

    #[inline]
    fn new(kind: u64, first: u64, second: u64) -> Self {
        Self(first, kind << 56 | second)
    }
}

/// What is looked up in the poset: an event, or a conjunction for which a cover is sought.
pub(super) trait Subject {
    /// The attributes that it has, each once.
    fn attributes(&self) -> &[AttributeId];

    fn value(&self, attribute: AttributeId) -> Option<Scalar<'_>>;

    fn elements(&self, attribute: AttributeId) -> impl Iterator<Item = Scalar<'_>>;

    fn rank(&self, axis: Axis) -> Rank;

    /// The sieve bits of all its values.
    fn sieve(&self) -> u64;
}
