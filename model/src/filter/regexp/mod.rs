//! `REGEXP` patterns: checked when they are parsed, and compiled when a text first needs them.
//!
//! Many patterns of one application differ only in their literals, as `^\w+@corp7\.com$` does. So
//! a pattern is cut into its literals, which are found by plain search, and the pieces between
//! them, which all patterns share.

mod alphabet;
mod needs;
mod piece;
mod split;
#[cfg(test)]
mod tests;

use std::hash::{Hash, Hasher};

use memchr::memmem;
use smallvec::SmallVec;
use smol_str::SmolStr;

use self::piece::Piece;
use super::limits::{MAX_REGEXP_BYTES, MAX_REGEXP_COMPILED_BYTES};
use super::memory::{Memory, memory};
use super::text::{Need, Needs, Place};

/// After so many occurrences of its literals, one pass of the whole pattern is the cheaper way. It
/// also keeps the time linear in the length of the text.
const MAX_TRIES: usize = 48;

const SHORT_TEXT_BYTES: usize = 128;

/// A valid regular expression. Two are equal when their texts are.
#[derive(Clone, Debug)]
pub struct Regexp {
    pub(super) source: SmolStr,
    /// The alternatives, end to end. Each has parts with literals, and then one without.
    parts: Box<[Part]>,
    /// Whether the literals, which are then lower-case ASCII, ignore case.
    ignores_case: bool,
}

/// A gap, and then one of some literals.
#[derive(Clone, Debug)]
struct Part {
    gap: Gap,
    literals: SmallVec<[SmolStr; 1]>,
}

/// What lies between two literals, or between one and an end of the text.
#[derive(Clone, Debug)]
enum Gap {
    Anything,
    Nothing,
    /// `.*` between two literals, which is too common to take an automaton.
    WithinLine,
    /// It is matched together with the nearest character of each literal beside it, so that `\b`
    /// and the like see what they would in the whole text.
    Piece(Piece),
}

/// Why a pattern was refused.
#[derive(Debug, thiserror::Error)]
pub enum RegexpError {
    #[error("invalid regular expression: {0}")]
    Syntax(String),
    #[error(
        "the filter's regular expressions are longer than the limit of {} KiB",
        MAX_REGEXP_BYTES >> 10
    )]
    TooLong,
    #[error(
        "the filter's regular expressions compile to more than the limit of {} MiB",
        MAX_REGEXP_COMPILED_BYTES >> 20
    )]
    TooLarge,
}

/// Reads the patterns of one filter, which share its limits.
#[derive(Default)]
pub struct RegexpReader {
    source_bytes: usize,
    compiled_bytes: usize,
}

impl RegexpReader {
    /// Reads one more pattern.
    pub fn read(&mut self, source: &str) -> Result<Regexp, RegexpError> {
        self.source_bytes += source.len();
        if self.source_bytes > MAX_REGEXP_BYTES {
            return Err(RegexpError::TooLong);
        }
        let regexp = split::split(source)?;
        self.compiled_bytes = self.compiled_bytes.saturating_add(regexp.compiled_bytes());
        if self.compiled_bytes > MAX_REGEXP_COMPILED_BYTES {
            return Err(RegexpError::TooLarge);
        }
        Ok(regexp)
    }
}

impl Regexp {
    /// Whether some part of `text` matches.
    pub fn matches(&self, text: &str) -> bool {
        self.matches_by_parts(text).unwrap_or_else(|| {
            Piece::new(&self.source).expect("the parts were valid, so the whole is").matches(text)
        })
    }

    /// What a text must have to match.
    pub fn needs(&self) -> Needs {
        if self.pieces().any(Piece::has_choices)
            && let Ok(whole) = piece::translate(&self.source)
        {
            return Needs { need: needs::need(&whole), is_enough: false };
        }
        let is_enough = !self.ignores_case
            && self.alternatives().all(|parts| parts.len() == 2)
            && self.pieces().next().is_none();
        let alternatives = self.alternatives().map(|parts| {
            let literals = parts.array_windows().map(|[part, next]| {
                let at_start = std::ptr::eq(part, &parts[0]) && matches!(part.gap, Gap::Nothing);
                let at_end = next.literals.is_empty() && matches!(next.gap, Gap::Nothing);
                let place = Place::anchored(at_start, at_end);
                let needle = |text: &SmolStr| Need::needle(text.clone(), place, self.ignores_case);
                Need::any(part.literals.iter().map(needle).collect())
            });
            let pieces = parts.iter().filter_map(Part::piece).map(|piece| piece.need().clone());
            Need::all(literals.chain(pieces).collect())
        });
        Needs { need: Need::any(alternatives.collect()), is_enough }
    }

    /// About the memory that its automata would take for all of Unicode.
    /// This is reckoned from the pattern, so all brokers agree.
    pub fn compiled_bytes(&self) -> usize {
        self.pieces().map(Piece::compiled_bytes).fold(4096, usize::saturating_add)
    }

    /// The memory that a match reads next, for a caller that asks for it ahead of time.
    pub(super) fn memory(&self) -> Memory {
        memory(&self.parts)
    }

    /// `None` if the whole pattern has to decide.
    fn matches_by_parts(&self, text: &str) -> Option<bool> {
        let lowered = self.ignores_case.then(|| text.to_ascii_lowercase());
        // Two characters beyond ASCII are other cases of letters within it.
        let has = |c: &str| memmem::find(text.as_bytes(), c.as_bytes()).is_some();
        if self.ignores_case && !text.is_ascii() && (has("\u{212a}") || has("ſ")) {
            return None;
        }
        let haystack = lowered.as_deref().unwrap_or(text).as_bytes();
        let mut search = Search { text, haystack, tries_left: MAX_TRIES };
        for parts in self.alternatives() {
            if search.follows(parts, 0)? {
                return Some(true);
            }
        }
        Some(false)
    }

    fn alternatives(&self) -> impl Iterator<Item = &[Part]> {
        self.parts.split_inclusive(|part| part.literals.is_empty())
    }

    fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.parts.iter().filter_map(Part::piece)
    }
}

impl PartialEq for Regexp {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl Eq for Regexp {}

impl Hash for Regexp {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.source.hash(state);
    }
}

impl Part {
    fn piece(&self) -> Option<&Piece> {
        if let Gap::Piece(piece) = &self.gap { Some(piece) } else { None }
    }
}

fn find(literal: &[u8], haystack: &[u8]) -> Option<usize> {
    // Setting up a search takes longer than trying the few places of the first and last byte.
    let (&first, places) =
        (literal.first()?, haystack.get(..haystack.len().checked_sub(literal.len())? + 1)?);
    if places.len() > SHORT_TEXT_BYTES {
        return memmem::find(haystack, literal);
    }
    let last = literal.len() - 1;
    memchr::memchr_iter(first, places)
        .find(|&at| haystack[at + last] == literal[last] && haystack[at..].starts_with(literal))
}

struct Search<'a> {
    text: &'a str,
    /// Where the literals are sought: the text, perhaps in lower case.
    haystack: &'a [u8],
    tries_left: usize,
}

impl Search<'_> {
    /// Whether `parts` match the rest of the text, from the end of a literal or from its start.
    /// `None` if that took too many tries.
    fn follows(&mut self, parts: &[Part], from: usize) -> Option<bool> {
        let [Part { gap, literals }, rest @ ..] = parts else { return Some(true) };
        if literals.is_empty() {
            return Some(self.bridges(gap, from, self.text.len()));
        }
        for literal in literals.iter().map(|literal| literal.as_bytes()) {
            let (mut start, mut end) = (from, self.text.len());
            if let Gap::Nothing = gap {
                end = end.min(from + literal.len());
            } else if let [Part { gap: Gap::Nothing, .. }] = rest {
                start = from.max(end.saturating_sub(literal.len()));
            }
            while let Some(at) = find(literal, &self.haystack[start..end]).map(|at| start + at) {
                self.tries_left = self.tries_left.checked_sub(1)?;
                if self.bridges(gap, from, at) && self.follows(rest, at + literal.len())? {
                    return Some(true);
                }
                start = at + 1;
            }
        }
        Some(false)
    }

    /// No literal is empty, so at each end there is either one or the end of the text.
    fn bridges(&self, gap: &Gap, start: usize, end: usize) -> bool {
        match gap {
            Gap::Anything => true,
            Gap::Nothing => start == end,
            Gap::WithinLine => memchr::memchr(b'\n', &self.haystack[start..end]).is_none(),
            Gap::Piece(piece) => {
                let start = self.text.floor_char_boundary(start.saturating_sub(1));
                piece.matches(&self.text[start..self.text.ceil_char_boundary(end + 1)])
            }
        }
    }
}
