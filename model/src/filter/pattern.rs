//! The tests of a text against a constant: `LIKE`, `ILIKE`, `REGEXP`, `has_words`, `has_phrase` and
//! `in_cidr`. Each is false for a value that is not text.

use super::ast::{Expr, Function, Literal};
use super::memory::{Memory, memory};
use super::network::Network;
use super::regexp::Regexp;
use super::text::{LikePattern, Words};

/// A constant that has been read.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the names of the variants say it all")]
pub enum Pattern {
    Like(Box<LikePattern>),
    Regexp(Regexp),
    Words(Words),
    Network(Network),
}

impl Pattern {
    /// If `expr` is such a test, what it tests and against what.
    pub fn of(expr: &Expr) -> Option<(&Expr, Self)> {
        match expr {
            Expr::Like(value, like) => Some((value, Self::Like(like.clone()))),
            Expr::Regexp(value, regexp) => Some((value, Self::Regexp((**regexp).clone()))),
            Expr::Call(function, arguments) => {
                let [value, Expr::Literal(Literal::String(text))] = &**arguments else {
                    return None;
                };
                Some((value, Self::read(*function, text)?))
            }
            _ => None,
        }
    }

    /// The second argument of a function, if that is such a test and `text` is valid there.
    pub(super) fn read(function: Function, text: &str) -> Option<Self> {
        match function {
            Function::HasWords => Words::new(text, false).ok().map(Self::Words),
            Function::HasPhrase => Words::new(text, true).ok().map(Self::Words),
            Function::InCidr => Network::parse(text).map(Self::Network),
            _ => None,
        }
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        match self {
            Self::Like(like) => like.matches(text),
            Self::Regexp(regexp) => regexp.matches(text),
            Self::Words(words) => words.matches(text),
            Self::Network(network) => network.contains(text),
        }
    }

    /// The memory that a match reads next.
    pub(super) fn memory(&self) -> Option<Memory> {
        match self {
            Self::Like(like) => Some(memory(std::slice::from_ref(&**like))),
            Self::Regexp(regexp) => Some(regexp.memory()),
            Self::Words(_) | Self::Network(_) => None,
        }
    }

    /// The steps of a quantifier that a match takes at worst, beyond reading the text.
    pub(super) fn steps(&self, text: &str) -> usize {
        match self {
            Self::Like(_) | Self::Network(_) => 0,
            // A search may visit much of the automaton for each byte.
            Self::Regexp(regexp) => text.len().saturating_mul(regexp.compiled_bytes() >> 12),
            Self::Words(words) => words.len().saturating_mul(1 + text.len() / 8),
        }
    }
}
