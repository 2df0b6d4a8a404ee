//! `LIKE` patterns, matched in one pass over the text.
//!
//! A pattern is a list of parts with `%` between them. The first part must start the text and the
//! last must end it. Each of the others is taken at its leftmost place, which leaves the most room
//! for the rest, so nothing is ever tried twice.

use std::mem;

use smol_str::SmolStr;

use super::limits::MAX_LIKE_PART_CHARS;

/// A compiled `LIKE` or `ILIKE` pattern.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LikePattern {
    pub(super) source: SmolStr,
    pub(super) escape: Option<char>,
    pub(super) ignore_case: bool,
    first: Anchored,
    middle: Box<[Floating]>,
    /// `None` if the pattern has no `%`.
    last: Option<Anchored>,
}

/// How much [`LikePattern::prefix`] says about the texts that match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LikeShape {
    /// Only the prefix itself matches.
    Exact,
    /// Every text that starts with the prefix matches.
    Prefix,
    /// Starting with the prefix is needed, but not enough.
    General,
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
        let literal = |c| Some(if ignore_case { fold_case(c) } else { c });
        let (mut first, mut middle, mut part) = (None, Vec::new(), Vec::new());
        let mut chars = source.chars();
        while let Some(c) = chars.next() {
            match c {
                _ if Some(c) == escape => {
                    part.push(literal(chars.next().ok_or(LikeError::DanglingEscape)?));
                }
                '%' if first.is_none() => first = Some(Anchored::new(&mem::take(&mut part))),
                '%' if part.is_empty() => {}
                '%' => middle.push(Floating::new(&mem::take(&mut part))?),
                '_' => part.push(None),
                _ => part.push(literal(c)),
            }
        }
        let (first, last) = match first {
            Some(first) => (first, Some(Anchored::new(&part))),
            None => (Anchored::new(&part), None),
        };
        Ok(Self { source: source.into(), escape, ignore_case, first, middle: middle.into(), last })
    }

    /// The text that every match starts with. It may be empty, and for `ILIKE` always is.
    pub fn prefix(&self) -> &str {
        if self.ignore_case { "" } else { &self.first.start }
    }

    /// Whether the prefix is all there is to the pattern.
    pub fn shape(&self) -> LikeShape {
        if self.ignore_case || !self.first.rest.is_empty() || !self.middle.is_empty() {
            return LikeShape::General;
        }
        match &self.last {
            None => LikeShape::Exact,
            Some(last) if last.start.is_empty() && last.rest.is_empty() => LikeShape::Prefix,
            Some(_) => LikeShape::General,
        }
    }

    /// Whether the whole of `text` matches.
    pub fn matches(&self, text: &str) -> bool {
        if !self.ignore_case {
            return self.matches_folded(text);
        }
        let mut buffer = [0; 256];
        if let Some(folded) = buffer.get_mut(..text.len()).filter(|_| text.is_ascii()) {
            folded.copy_from_slice(text.as_bytes());
            folded.make_ascii_lowercase();
            return str::from_utf8(folded).is_ok_and(|text| self.matches_folded(text));
        }
        self.matches_folded(&text.chars().map(fold_case).collect::<String>())
    }

    /// Whether every match starts with `c`, which has no case.
    pub(super) fn starts_with(&self, c: char) -> bool {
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
            Self::Text(part) => text.split_once(part.as_str()).map(|(_, rest)| rest),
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

/// Maps one character to one, so that `_` counts the same in either case. Going through upper case
/// unites letters that have two lower cases, such as σ and ς.
fn fold_case(c: char) -> char {
    fn single(mut chars: impl ExactSizeIterator<Item = char>) -> Option<char> {
        if chars.len() == 1 { chars.next() } else { None }
    }
    let upper = single(c.to_uppercase()).unwrap_or(c);
    single(upper.to_lowercase()).unwrap_or(upper)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_its_prefix() {
        let check = |source, prefix, shape| {
            let pattern = LikePattern::new(source, Some('!'), false).unwrap();
            assert_eq!((pattern.prefix(), pattern.shape()), (prefix, shape), "{source}");
        };
        check("db", "db", LikeShape::Exact);
        check("d!%b", "d%b", LikeShape::Exact);
        check("db%%", "db", LikeShape::Prefix);
        check("%", "", LikeShape::Prefix);
        check("db_%", "db", LikeShape::General);
        check("db%_", "db", LikeShape::General);
        check("db%x%", "db", LikeShape::General);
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
