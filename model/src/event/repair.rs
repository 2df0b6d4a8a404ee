//! What a reader of JSON may change, so that one odd value does not cost the whole event.

use std::fmt;

/// A way in which an event differs from the text that it was read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repair {
    /// NaN or an infinity became null.
    NotFinite,
    /// An integer beyond 64 bits became text.
    WideInteger,
    /// A name that an object has twice kept its last value.
    RepeatedName,
    /// A string held something that is no character.
    BrokenText,
    /// A name did.
    BrokenName,
    /// The text is not JSON, but what a small device prints in its place.
    Notation,
}

impl Repair {
    pub(crate) const fn bit(self) -> u8 {
        1 << self as u8
    }
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotFinite => "NaN or an infinite number is read as null",
            Self::WideInteger => "an integer beyond 64 bits is read as text",
            Self::RepeatedName => "a name that appears twice in an object keeps its last value",
            Self::BrokenText => "half of a surrogate pair is read as U+FFFD",
            Self::BrokenName => "half of a surrogate pair in a name is read as U+FFFD",
            Self::Notation => "text that is nearly JSON is read as JSON",
        })
    }
}

/// A set of [`Repair`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Repairs(u8);

impl Repairs {
    /// Whatever no event can hold is refused.
    pub const NONE: Self = Self(0);
    /// For senders that can be told of bad syntax or a wrong encoding, and put it right.
    pub const VALUES: Self = Self(!Repair::Notation.bit());
    /// For senders that cannot be told.
    pub const ALL: Self = Self(!0);

    /// Whether it has none.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether it has this one.
    pub fn contains(self, repair: Repair) -> bool {
        self.0 & repair.bit() != 0
    }

    /// Whether another parser could find a value under a name where this one found a different
    /// value, or none.
    #[inline]
    pub fn leave_names_in_doubt(self) -> bool {
        self.contains(Repair::RepeatedName) || self.contains(Repair::BrokenName)
    }

    /// Adds `others`, and returns those of them that are new.
    pub fn add(&mut self, others: Self) -> impl Iterator<Item = Repair> + use<> {
        use Repair::*;
        let new = Self(others.0 & !self.0);
        self.0 |= others.0;
        [NotFinite, WideInteger, RepeatedName, BrokenText, BrokenName, Notation]
            .into_iter()
            .filter(move |&repair| new.contains(repair))
    }

    pub(super) fn insert(&mut self, repair: Repair) {
        self.0 |= repair.bit();
    }
}
