//! `LIKE` patterns, matched in one pass over the text.
//!
//! A pattern is a list of parts with `%` between them. The first part must start the text and the
//! last must end it. Each of the others is taken at its leftmost place, which leaves the most room
//! for the rest, so nothing is ever tried twice.

use std::mem;

use memchr::memmem;
use smol_str::SmolStr;

use super::needle::{Need, Needs, Place};
use super::{fold, fold_char};
use crate::filter::limits::MAX_LIKE_PART_CHARS;

/// A compiled `LIKE` or `ILIKE` pattern.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LikePattern {
    pub(crate) source: SmolStr,
    pub(crate) escape: Option<char>,
    pub(crate) ignore_case: bool,
    first: Anchored,
    middle: Box<[Floating]>,
    /// `None` if the pattern has no `%`.
    last: Option<Anchored>,
}

/// Why some text is not a pattern.
#[derive(Debug, thiserror::Error)]
pub enum LikeError {
    #[error("the pattern ends with its escape character")]
    DanglingEscape,
    #[error(
        "a part of the pattern between two `%` has a `_` and is longer than the limit of \
         {MAX_LIKE_PART_CHARS} characters"
    )]
    PartTooLong,
}

impl LikePattern {
    /// Compiles a pattern. The escape character makes whatever follows it literal.
    pub fn new(source: &str, escape: Option<char>, ignore_case: bool) -> Result<Self, LikeError> {
        let parts = parts(source, escape, ignore_case)?;
        let middle = parts.get(1..parts.len() - 1).unwrap_or_default();
        let middle = middle.iter().filter(|part| !part.is_empty()).map(|part| Floating::new(part));
        Ok(Self {
            source: source.into(),
            escape,
            ignore_case,
            first: Anchored::new(&parts[0]),
            middle: middle.collect::<Result<_, _>>()?,
            last: parts[1..].last().map(|part| Anchored::new(part)),
        })
    }

    /// What a text must have to match.
    pub fn needs(&self) -> Needs {
        let parts = parts(&self.source, self.escape, self.ignore_case).unwrap_or_default();
        let mut needles = Vec::new();
        for (at, part) in parts.iter().enumerate() {
            let last_run = part.iter().filter(|symbol| symbol.is_none()).count();
            for (run_at, run) in part.split(Option::is_none).enumerate() {
                let is_last = at + 1 == parts.len() && run_at == last_run;
                let place = Place::anchored(at == 0 && run_at == 0, is_last);
                if !run.is_empty() || place == Place::Whole {
                    let text: SmolStr = run.iter().flatten().copied().collect();
                    needles.push(Need::needle(text, place, self.ignore_case));
                }
            }
        }
        let is_enough = needles.len() <= 1 && parts.iter().flatten().all(Option::is_some);
        if needles.is_empty() {
            needles.push(Need::needle("", Place::Start, false));
        }
        Needs { need: Need::all(needles), is_enough }
    }

    /// Whether the whole of `text` matches.
    pub fn matches(&self, text: &str) -> bool {
        if self.ignore_case { self.matches_folded(&fold(text)) } else { self.matches_folded(text) }
    }

    /// Whether every match starts with `c`, which has no case.
    pub(crate) fn starts_with(&self, c: char) -> bool {
        self.first.start.starts_with(c)
    }

    fn matches_folded(&self, text: &str) -> bool {
        let Some(text) = self.first.strip_start(text) else { return false };
        let Some(last) = &self.last else { return text.is_empty() };
        let Some(text) = last.strip_end(text) else { return false };
        self.middle.iter().try_fold(text, |text, part| part.skip_past(text)).is_some()
    }
}

/// A character of a part; `None` is `_`.
type Symbol = Option<char>;

/// What lies before, between and after the `%`: at least one part.
fn parts(
    source: &str,
    escape: Option<char>,
    ignore_case: bool,
) -> Result<Vec<Vec<Symbol>>, LikeError> {
    let literal = |c| Some(if ignore_case { fold_char(c) } else { c });
    let (mut parts, mut part, mut chars) = (Vec::new(), Vec::new(), source.chars());
    while let Some(c) = chars.next() {
        match c {
            _ if Some(c) == escape => {
                part.push(literal(chars.next().ok_or(LikeError::DanglingEscape)?));
            }
            '%' => parts.push(mem::take(&mut part)),
            '_' => part.push(None),
            _ => part.push(literal(c)),
        }
    }
    parts.push(part);
    Ok(parts)
}

/// A part at one end of the text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Anchored {
    /// All before the first `_`.
    start: SmolStr,
    rest: Box<[Symbol]>,
}

impl Anchored {
    fn new(part: &[Symbol]) -> Self {
        let (start, rest) = part.split_at(part.iter().take_while(|c| c.is_some()).count());
        Self { start: start.iter().flatten().copied().collect(), rest: rest.into() }
    }

    fn strip_start<'a>(&self, text: &'a str) -> Option<&'a str> {
        let mut chars = text.strip_prefix(self.start.as_str())?.chars();
        self.rest.iter().all(|&symbol| accepts(symbol, chars.next())).then_some(chars.as_str())
    }

    fn strip_end<'a>(&self, text: &'a str) -> Option<&'a str> {
        let mut chars = text.chars();
        let ends_so = self.rest.iter().rev().all(|&symbol| accepts(symbol, chars.next_back()));
        chars.as_str().strip_suffix(self.start.as_str()).filter(|_| ends_so)
    }
}

fn accepts(symbol: Symbol, c: Option<char>) -> bool {
    c.is_some() && (symbol.is_none() || symbol == c)
}

/// A part that may lie anywhere.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Floating {
    Text(SmolStr),
    /// Searched by shift-and. Bit `i` of a mask says that the part accepts a character at `i`.
    Masks {
        by_char: Box<[(char, Mask)]>,
        any_char: Mask,
        len: usize,
    },
}

type Mask = u128;
const _: () = assert!(MAX_LIKE_PART_CHARS <= Mask::BITS as usize);

impl Floating {
    fn new(part: &[Symbol]) -> Result<Self, LikeError> {
        if let Some(text) = part.iter().copied().collect() {
            return Ok(Self::Text(text));
        }
        if part.len() > MAX_LIKE_PART_CHARS {
            return Err(LikeError::PartTooLong);
        }
        // `None` stands for a character that the part does not name.
        let mask = |c: Option<char>| {
            let accepted = part.iter().rev().map(|&symbol| symbol.is_none() || symbol == c);
            accepted.fold(0, |mask, bit| mask << 1 | Mask::from(bit))
        };
        let mut chars: Vec<char> = part.iter().flatten().copied().collect();
        chars.sort_unstable();
        chars.dedup();
        let by_char = chars.into_iter().map(|c| (c, mask(Some(c)))).collect();
        Ok(Self::Masks { by_char, any_char: mask(None), len: part.len() })
    }

    /// What follows the leftmost occurrence.
    fn skip_past<'a>(&self, text: &'a str) -> Option<&'a str> {
        match self {
            Self::Text(part) => {
                text.get(memmem::find(text.as_bytes(), part.as_bytes())? + part.len()..)
            }
            Self::Masks { by_char, any_char, len } => {
                let mut matched: Mask = 0;
                let mut chars = text.chars();
                while matched >> (len - 1) == 0 {
                    let c = chars.next()?;
                    let found = by_char.binary_search_by_key(&c, |&(c, _)| c);
                    matched = (matched << 1 | 1) & found.map_or(*any_char, |at| by_char[at].1);
                }
                Some(chars.as_str())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_what_it_needs() {
        let check = |source, needles: &[(&str, Place)], is_enough| {
            let needles = needles.iter().map(|&(text, place)| Need::needle(text, place, false));
            let expected = Needs { need: Need::all(needles.collect()), is_enough };
            assert_eq!(LikePattern::new(source, Some('!'), false).unwrap().needs(), expected);
        };
        check("d!%b", &[("d%b", Place::Whole)], true);
        check("db%%", &[("db", Place::Start)], true);
        check("%", &[("", Place::Start)], true);
        check("%db%", &[("db", Place::Anywhere)], true);
        check("%db", &[("db", Place::End)], true);
        check("db_%", &[("db", Place::Start)], false);
        check(
            "_a%b_c",
            &[("a", Place::Anywhere), ("b", Place::Anywhere), ("c", Place::End)],
            false,
        );
    }

    #[test]
    fn agrees_with_backtracking() {
        fn reference(pattern: &[char], text: &[char]) -> bool {
            match pattern {
                [] => text.is_empty(),
                ['%', rest @ ..] => (0..=text.len()).any(|at| reference(rest, &text[at..])),
                [c, rest @ ..] => {
                    text.first().is_some_and(|t| c == t || *c == '_') && reference(rest, &text[1..])
                }
            }
        }
        for seed in 0..20_000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut draw = |from: &[char]| -> Vec<char> {
                (0..rng.usize(..9)).map(|_| from[rng.usize(..from.len())]).collect()
            };
            let (pattern, text) = (draw(&['a', 'é', '_', '%']), draw(&['a', 'é', 'z']));
            let compiled = LikePattern::new(&String::from_iter(&pattern), None, false).unwrap();
            let found = compiled.matches(&String::from_iter(&text));
            assert_eq!(found, reference(&pattern, &text), "seed {seed}");
        }
    }
}
