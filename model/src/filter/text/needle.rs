//! Needles: pieces of text that a pattern cannot match without. An index finds the needles of all
//! its filters in one pass over a text.

use std::ops::Range;

use memchr::memmem;
use smol_str::SmolStr;

/// A piece of text, and how it must occur in another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Needle {
    /// How it must occur.
    pub kind: NeedleKind,
    /// Already folded if the kind says so.
    pub text: SmolStr,
}

/// How a needle must occur.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NeedleKind {
    /// Where.
    pub place: Place,
    /// Whether it is sought in the case-folded text.
    pub is_folded: bool,
}

/// Where a needle must occur.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    /// Anywhere in the text.
    Anywhere,
    /// At its start.
    Start,
    /// At its end.
    End,
    /// As all of it.
    Whole,
}

/// A condition that is made of needles.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    /// This one occurs.
    Needle(Needle),
    /// All of these hold. With none, nothing is needed.
    All(Vec<Need>),
    /// One of these holds.
    Any(Vec<Need>),
}

/// What every text has that a pattern matches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Needs {
    /// The condition.
    pub need: Need,
    /// Whether every text that has it matches, too.
    pub is_enough: bool,
}

impl Need {
    /// What every text satisfies.
    pub const NOTHING: Self = Self::All(Vec::new());

    pub(crate) fn needle(text: impl Into<SmolStr>, place: Place, is_folded: bool) -> Self {
        let text = text.into();
        let is_folded = is_folded && !text.is_empty();
        Self::Needle(Needle { kind: NeedleKind { place, is_folded }, text })
    }

    pub(crate) fn all(mut needs: Vec<Self>) -> Self {
        needs.retain(|need| *need != Self::NOTHING);
        <[Self; 1]>::try_from(needs).map_or_else(Self::All, |[only]| only)
    }

    pub(crate) fn any(needs: Vec<Self>) -> Self {
        if needs.contains(&Self::NOTHING) {
            return Self::NOTHING;
        }
        <[Self; 1]>::try_from(needs).map_or_else(Self::Any, |[only]| only)
    }
}

impl Place {
    pub(crate) fn anchored(at_start: bool, at_end: bool) -> Self {
        match (at_start, at_end) {
            (true, true) => Self::Whole,
            (true, false) => Self::Start,
            (false, true) => Self::End,
            (false, false) => Self::Anywhere,
        }
    }

    /// Whether `needle` occurs at such a place in `text`.
    pub fn finds(self, needle: &[u8], text: &[u8]) -> bool {
        match self {
            Self::Anywhere => memmem::find(text, needle).is_some(),
            Self::Start => text.starts_with(needle),
            Self::End => text.ends_with(needle),
            Self::Whole => text == needle,
        }
    }

    /// Whether an occurrence at `span` is at such a place in `text`.
    #[inline]
    pub fn admits(self, text: &[u8], span: Range<usize>) -> bool {
        match self {
            Self::Anywhere => true,
            Self::Start => span.start == 0,
            Self::End => span.end == text.len(),
            Self::Whole => span.len() == text.len(),
        }
    }
}
