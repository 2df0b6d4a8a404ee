//! Values as the index sees them: a key where they are compared for equality, and a rank where
//! they are compared with bounds.

use xxhash_rust::xxh3::xxh3_64;

use super::attributes::{AttributeId, DERIVED};
use super::codes::Code;
use super::needles::NeedleId;
use super::paths::{EVENT, PathId};
use crate::normal::Scalar;

/// Text is ranked in chunks of so many bytes, each on axes of its own. A prefix is then an equality
/// on each chunk that it fills, and a range on the one in which it ends.
pub(super) const CHUNK_BYTES: usize = 7;

/// Text beyond so many chunks is left to verification.
pub(super) const MAX_CHUNKS: usize = 30;

/// An attribute, or one part of it, and a way to look at it. The axes of paths sort first, by path.
///
/// ```text
/// unlisted:1  derived:1  attribute:22  part:5  aspect:3
/// ```
///
/// The part is 0 for the whole value, then each chunk of text, and last the value as a time. On an
/// unlisted axis an event can have a key although it lacks the path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Axis(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Aspect {
    /// The key of the value, unless it is null.
    Value = 0,
    /// The keys of its many values.
    Values = 1,
    /// A rank that rises with the number, time or chunk, for lower bounds.
    Rising = 2,
    /// Its negative, so that an upper bound too is a least rank.
    Falling = 3,
    /// The key of the value, also if it is null.
    Nullable = 4,
    /// The needles in its text.
    Needle = 5,
}

impl Axis {
    /// Tells nothing apart: every event has [`NO_RANK`] on it.
    pub const BLANK: Self = Self::new(EVENT, Aspect::Rising);

    const UNLISTED: u32 = 1 << 31;
    const DERIVED: u32 = 1 << 30;
    const ATTRIBUTES: u32 = (1 << 22) - 1;
    const PARTS: u32 = 31 << 3;

    /// Attributes beyond the first four million of their kind have no axes.
    pub fn exists_for(attribute: AttributeId) -> bool {
        attribute & !DERIVED <= Self::ATTRIBUTES
    }

    pub const fn new(attribute: AttributeId, aspect: Aspect) -> Self {
        let flags = match aspect {
            _ if attribute & DERIVED != 0 => Self::UNLISTED | Self::DERIVED,
            Aspect::Nullable => Self::UNLISTED,
            _ => 0,
        };
        Self(flags | (attribute & Self::ATTRIBUTES) << 8 | aspect as u32)
    }

    pub fn of_chunk(attribute: AttributeId, chunk: usize, aspect: Aspect) -> Self {
        Self(Self::new(attribute, aspect).0 | (chunk as u32 + 1) << 3)
    }

    pub fn of_time(attribute: AttributeId, aspect: Aspect) -> Self {
        Self::of_chunk(attribute, MAX_CHUNKS, aspect)
    }

    #[inline]
    pub fn attribute(self) -> AttributeId {
        (self.0 & Self::DERIVED) << 1 | self.0 >> 8 & Self::ATTRIBUTES
    }

    /// The path, unless the axis is unlisted. Then it is above every path.
    #[inline]
    pub fn listed_path(self) -> PathId {
        self.0 >> 8
    }

    #[inline]
    pub fn is_unlisted(self) -> bool {
        self.0 & Self::UNLISTED != 0
    }

    #[inline]
    pub fn is_derived(self) -> bool {
        self.0 & Self::DERIVED != 0
    }

    /// For a ranked axis, the path whose number it ranks, if it is that simple.
    #[inline]
    pub fn as_stored_number(self) -> Option<PathId> {
        (self.0 & (Self::UNLISTED | Self::PARTS) == 0).then(|| self.listed_path())
    }

    /// Counted from 0. That after the last stands for times.
    #[inline]
    pub fn chunk(self) -> Option<usize> {
        ((self.0 & Self::PARTS) as usize >> 3).checked_sub(1)
    }

    #[inline]
    pub fn aspect(self) -> Aspect {
        use Aspect::{Falling, Needle, Nullable, Rising, Value, Values};
        [Value, Values, Rising, Falling, Nullable, Needle, Value, Value][self.0 as usize & 7]
    }

    /// Whether an event can have several keys on it.
    #[inline]
    pub fn has_many_keys(self) -> bool {
        matches!(self.aspect(), Aspect::Values | Aspect::Needle)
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
            (Some(chunk @ ..MAX_CHUNKS), Scalar::Text(text)) => chunk_rank(text, chunk),
            (Some(MAX_CHUNKS), Scalar::Time(time)) => {
                time.as_nanosecond().clamp((-Rank::MAX).into(), Rank::MAX.into()) as Rank
            }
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
    const TIME: u64 = 20;
    const NULL: u64 = 21;
    const NUMBERED: u64 = 22;
    const OTHER: u64 = 23;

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
            Scalar::Time(time) => {
                key(Self::TIME, time.as_second() as u64, (time.subsec_nanosecond() as u32).into())
            }
            Scalar::Null => key(Self::NULL, 0, 0),
            Scalar::Other => key(Self::OTHER, 0, 0),
        }
    }

    /// The key of a needle, or of a text that has a code.
    #[inline]
    pub fn numbered(number: u32) -> Self {
        Self(number.into(), Self::NUMBERED << 56)
    }

    /// Whether no other value has this key.
    #[inline]
    pub fn is_exact(self) -> bool {
        self.1 >> 56 != Self::LONG_TEXT
    }

    /// A hash of one byte.
    #[inline]
    pub fn spread(self) -> u8 {
        let mixed = self.0 ^ self.1.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((mixed ^ mixed >> 32).wrapping_mul(0xa409_3822_299f_31d1) >> 56) as u8
    }
}

/// Up to eight bytes, little-endian. Reads that overlap are cheaper than a copy of unknown length.
#[inline]
pub(super) fn first_word(bytes: &[u8]) -> u64 {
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
    /// The paths that it has, each once.
    fn paths(&self) -> &[PathId];

    fn key(&mut self, axis: Axis) -> Option<Key>;

    /// For an axis that [has many](Axis::has_many_keys). Only those of needles are all distinct.
    fn keys(&mut self, axis: Axis, each: impl FnMut(Key));

    /// Of many values, the highest.
    fn rank(&mut self, axis: Axis) -> Rank;

    /// `None` if it could be any.
    fn code(&mut self, attribute: AttributeId) -> Option<Code>;

    fn has_needle(&mut self, attribute: AttributeId, id: NeedleId) -> bool;
}
