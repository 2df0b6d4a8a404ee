//! Needles: pieces of text that a pattern cannot match without. An index finds the needles of all
//! its filters in one pass over a text.

use std::ops::Range;

use memchr::memmem;
use smol_str::SmolStr;
use unicode_segmentation::UnicodeSegmentation;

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
    /// Whether it is sought in the [folded](super::fold) text.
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
    /// As one of its words.
    Word,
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
            Self::Word => occurrences(needle, text).any(|span| is_word(text, span)),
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
            Self::Word => is_word(text, span),
        }
    }
}

/// Every occurrence, those that overlap too.
pub(crate) fn occurrences(needle: &[u8], text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let (finder, mut from) = (memmem::Finder::new(needle), 0);
    std::iter::from_fn(move || {
        let start = from + finder.find(text.get(from..)?)?;
        from = start + 1;
        Some(start..start + needle.len())
    })
}

/// The rules of UAX #29 look two characters each way, not counting combining marks.
const WORD_CONTEXT_BYTES: usize = 64;

/// Whether `span`, which alone would be one word, is one within `text`.
#[inline]
pub(super) fn is_word(text: &[u8], span: Range<usize>) -> bool {
    let (Some(first), Some(last)) = (text[span.clone()].first(), text[span.clone()].last()) else {
        return false;
    };
    if first.is_ascii_alphanumeric() && last.is_ascii_alphanumeric() {
        let before = text[..span.start].last().unwrap_or(&b' ');
        let after = text[span.end..].first().unwrap_or(&b' ');
        if before.is_ascii_alphanumeric() || after.is_ascii_alphanumeric() {
            return false;
        }
        // A full stop or the like joins two words only if one follows it directly.
        let ends_clause =
            b".,:;'".contains(after) && text.get(span.end + 1).is_none_or(u8::is_ascii_whitespace);
        let parts = |byte: &u8| byte.is_ascii() && !b".,:;'_".contains(byte);
        if parts(before) && (parts(after) || ends_clause) {
            return true;
        }
    }
    is_segment(text, span)
}

fn is_segment(text: &[u8], span: Range<usize>) -> bool {
    let is_boundary = |&at: &usize| text.get(at).is_none_or(|&byte| byte & 0xc0 != 0x80);
    let far_start = span.start.saturating_sub(WORD_CONTEXT_BYTES);
    let far_end = text.len().min(span.end + WORD_CONTEXT_BYTES);
    let start = memchr::memrchr(b' ', &text[far_start..span.start]).map(|at| far_start + at);
    let end = memchr::memchr(b' ', &text[span.end..far_end]).map(|at| span.end + at);
    let start = start.or_else(|| (far_start..=span.start).find(is_boundary));
    let end = end.or_else(|| (span.end..=far_end).rfind(is_boundary));
    let Some((start, end)) = start.zip(end) else { return false };
    str::from_utf8(&text[start..end]).is_ok_and(|context| {
        let mut segments =
            context.split_word_bound_indices().map(|(at, it)| (start + at, it.len()));
        segments.find(|&(at, _)| at >= span.start) == Some((span.start, span.len()))
    })
}
