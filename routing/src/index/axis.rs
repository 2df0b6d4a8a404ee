//! Values as the index sees them: a key where they are compared for equality, and a rank where
//! they are compared with bounds.

use xxhash_rust::xxh3::xxh3_64;

use super::attributes::{AttributeId, EVENT};
use crate::normal::Scalar;

/// Text is ranked in chunks of so many bytes, each on axes of its own. A prefix is then an equality
/// on each chunk that it fills, and a range on the one in which it ends.
pub(super) const CHUNK_BYTES: usize = 7;

/// Text beyond so many chunks is left to verification.
pub(super) const MAX_CHUNKS: usize = 31;

/// An attribute, or one chunk of its text, and a way to look at it. Axes sort by attribute.
///
/// ```text
/// attribute:25  chunk:5  aspect:2         the chunk is counted from 1; 0 is the whole value
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Axis(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Aspect {
    /// The key of the value.
    Value = 0,
    /// The keys of the array's elements.
    Element = 1,
    /// A rank that rises with the number or chunk, for lower bounds.
    Rising = 2,
    /// Its negative, so that an upper bound too is a least rank.
    Falling = 3,
}

impl Axis {
    /// Attributes with this number or a higher one have no axes.
    pub const ATTRIBUTE_END: AttributeId = 1 << 25;

    /// Tells nothing apart: every event has [`NO_RANK`] on it.
    pub const BLANK: Self = Self::new(EVENT, Aspect::Rising);

    pub const fn new(attribute: AttributeId, aspect: Aspect) -> Self {
        Self(attribute << 7 | aspect as u32)
    }

    pub fn of_chunk(attribute: AttributeId, chunk: usize, aspect: Aspect) -> Self {
        Self(Self::new(attribute, aspect).0 | (chunk as u32 + 1) << 2)
    }

    #[inline]
    pub fn attribute(self) -> AttributeId {
        self.0 >> 7
    }

    /// Counted from 0.
    #[inline]
    pub fn chunk(self) -> Option<usize> {
        (self.0 as usize >> 2 & MAX_CHUNKS).checked_sub(1)
    }

    #[inline]
    pub fn aspect(self) -> Aspect {
        [Aspect::Value, Aspect::Element, Aspect::Rising, Aspect::Falling][self.0 as usize & 3]
    }

    #[inline]
    pub fn is_ranked(self) -> bool {
        self.0 & 2 != 0
    }

    /// The ranked axis that runs the other way.
    #[inline]
    pub fn opposite(self) -> Self {
        Self(self.0 ^ 1)
    }

    /// The rank of a value on this axis.
    #[inline]
    pub fn rank(self, value: Scalar<'_>) -> Rank {
        self.orient(match (self.chunk(), value) {
            (None, Scalar::Number(number)) => number_rank(number.as_f64()),
            (Some(chunk), Scalar::Text(text)) => chunk_rank(text, chunk),
            _ => NO_RANK,
        })
    }

    /// The key of a value on this axis.
    #[inline]
    pub fn key(self, value: Scalar<'_>) -> Key {
        if self.chunk().is_some() { Key(self.rank(value) as u64, 0) } else { Key::of(value) }
    }

    /// From a rank on the rising axis to the same place on this one.
    #[inline]
    pub fn orient(self, rising: Rank) -> Rank {
        if self.0 & 1 == 0 { rising } else { rising.wrapping_neg() }
    }
}

/// A place on a ranked axis.
pub(super) type Rank = i64;

/// The rank of what is absent or of another type, and the floor that admits everything.
/// It is its own wrapping negative.
pub(super) const NO_RANK: Rank = Rank::MIN;

/// Neighbouring floats have neighbouring ranks, and both zeros have one.
#[inline]
pub(super) fn number_rank(number: f64) -> Rank {
    let bits = number.to_bits() as i64;
    if bits < 0 { -(bits & i64::MAX) } else { bits }
}

/// The chunk's bytes, padded with zeros, and then their number in three bits.
#[inline]
pub(super) fn chunk_rank(text: &[u8], chunk: usize) -> Rank {
    let rest = text.get(chunk * CHUNK_BYTES..).unwrap_or_default();
    ((first_word(rest).swap_bytes() >> 8 << 3) | rest.len().min(CHUNK_BYTES) as u64) as Rank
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
        let key = |kind: u64, first, second: u64| Self(first, kind << 56 | second);
        match value {
            Scalar::Text(text) => match text.len() as u64 {
                Self::LONG_TEXT.. => key(Self::LONG_TEXT, xxh3_64(text), 0),
                len => key(len, first_word(text), text.get(8..).map_or(0, first_word)),
            },
            Scalar::Number(number) => match number.as_integer() {
                Some(integer) => key(Self::INTEGER, integer as u64, (integer < 0).into()),
                None => key(Self::FLOAT, number.as_f64().to_bits(), 0),
            },
            Scalar::Bool(truth) => key(Self::BOOL, truth.into(), 0),
            Scalar::Other => key(Self::OTHER, 0, 0),
        }
    }

    /// Whether no other value has this key.
    pub fn is_exact(self) -> bool {
        self.1 >> 56 != Self::LONG_TEXT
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
}

/// Up to eight bytes, little-endian. Reads that overlap are cheaper than a copy of unknown length.
#[inline]
fn first_word(bytes: &[u8]) -> u64 {
    if let Some(&word) = bytes.first_chunk() {
        u64::from_le_bytes(word)
    } else if let (Some(&head), Some(&tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let [head, tail] = [head, tail].map(|half| u64::from(u32::from_le_bytes(half)));
        head | tail << (8 * (bytes.len() - 4))
    } else if let Some(last) = bytes.len().checked_sub(1) {
        let byte = |at: usize| u64::from(bytes[at]) << (8 * at);
        byte(0) | byte(last / 2) | byte(last)
    } else {
        0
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
