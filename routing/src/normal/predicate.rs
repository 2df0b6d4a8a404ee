//! A test of one attribute against constants.

use std::cmp::Ordering;

use bfsiena_model::ast::{NeedleKind, fold};
use smallvec::SmallVec;

use super::constant::{Constant, Scalar};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Predicate<A> {
    /// It comes first, so that a conjunction is sorted as it is best verified.
    pub sense: Sense,
    pub attribute: A,
    pub test: Test,
    /// For a [list](Test::takes_list), sorted and distinct, and empty only with [`Sense::Not`].
    /// Otherwise exactly one.
    pub constants: SmallVec<[Constant; 1]>,
}

/// What a predicate says of its test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Sense {
    /// The value passes it.
    Is,
    /// The attribute has many values, and one of them passes it.
    Some,
    /// The value is not null, and fails it. This is no other test, because `NOT (x > 5)` admits
    /// text and `x <= 5` does not.
    Not,
    /// As `Is`, for the condition that the predicates beside it only approximate. It is costly and
    /// tells little apart that they do not, so it is verified and never indexed.
    Confirms,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Test {
    /// Equal to one of the constants. No other test admits null, and this only if it lists null.
    In,
    AtLeast,
    Greater,
    AtMost,
    Less,
    /// Text that starts with the constant.
    Prefix,
    /// Text in which one of the constants occurs. None of them is empty.
    Needle(NeedleKind),
}

impl Test {
    pub fn takes_list(self) -> bool {
        matches!(self, Self::In | Self::Needle(_))
    }
}

impl<A> Predicate<A> {
    /// The first constant.
    #[inline]
    pub fn constant(&self) -> Scalar<'_> {
        self.constants.first().map_or(Scalar::Other, Constant::scalar)
    }

    /// Whether it holds of an attribute with this one value.
    #[inline]
    pub fn holds(&self, value: Scalar<'_>) -> bool {
        match self.sense {
            Sense::Not => value != Scalar::Null && !self.admits(value),
            Sense::Is | Sense::Some | Sense::Confirms => self.admits(value),
        }
    }

    /// Whether `value` passes the test, whatever the sense.
    #[inline]
    pub fn admits(&self, value: Scalar<'_>) -> bool {
        let order = || value.order(self.constant());
        match self.test {
            Test::In if self.constants.len() <= 4 => {
                self.constants.iter().any(|constant| constant.scalar() == value)
            }
            Test::In => self.lists(value),
            Test::AtLeast => order().is_some_and(Ordering::is_ge),
            Test::Greater => order().is_some_and(Ordering::is_gt),
            Test::AtMost => order().is_some_and(Ordering::is_le),
            Test::Less => order().is_some_and(Ordering::is_lt),
            Test::Prefix => matches!(
                (value, self.constant()),
                (Scalar::Text(text), Scalar::Text(prefix)) if text.starts_with(prefix)
            ),
            Test::Needle(kind) => value.text().is_some_and(|text| self.occurs_in(kind, text)),
        }
    }

    /// Whether `value` is among the constants.
    pub fn lists(&self, value: Scalar<'_>) -> bool {
        self.constants.binary_search_by(|item| item.scalar().cmp(&value)).is_ok()
    }

    /// Whether it holds of an attribute that is null or absent.
    pub fn admits_null(&self) -> bool {
        self.constant() == Scalar::Null
    }

    /// The sizes of the blocks that its constants own.
    pub fn blocks(&self) -> impl Iterator<Item = usize> {
        let list = if self.constants.spilled() { self.constants.capacity() } else { 0 };
        self.constants.iter().flat_map(Constant::blocks).chain([list * size_of::<Constant>()])
    }

    #[inline(never)]
    fn occurs_in(&self, kind: NeedleKind, text: &[u8]) -> bool {
        let Ok(text) = str::from_utf8(text) else { return false };
        let text = if kind.is_folded { fold(text) } else { text.into() };
        let mut needles = self.constants.iter().filter_map(|constant| constant.scalar().text());
        needles.any(|needle| kind.place.finds(needle, text.as_bytes()))
    }
}
