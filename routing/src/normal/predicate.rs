//! A test of one attribute against constants.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::constant::{Constant, Scalar};

/// Never satisfied by an attribute that is null or absent, negated or not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Predicate<A> {
    /// Kept as a flag, because `NOT (x > 5)` admits text and `x <= 5` does not. It comes first so
    /// that the predicates that can be indexed sort first.
    pub negated: bool,
    pub attribute: A,
    pub test: Test,
    /// For [`Test::In`], sorted and distinct, and empty only when negated. Otherwise exactly one.
    pub constants: SmallVec<[Constant; 1]>,
}

/// The numbers are part of predicate keys, and so of the wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Test {
    /// Equal to one of the constants.
    In = 0,
    AtLeast = 1,
    Greater = 2,
    AtMost = 3,
    Less = 4,
    /// Text that starts with the constant.
    Prefix = 5,
    /// An array with an element equal to the constant. Never negated.
    Contains = 6,
}

impl<A> Predicate<A> {
    /// The first constant.
    #[inline]
    pub fn constant(&self) -> Scalar<'_> {
        self.constants.first().map_or(Scalar::Other, Constant::scalar)
    }

    /// Whether `value` passes the test, before any negation. No scalar contains anything.
    #[inline]
    pub fn admits(&self, value: Scalar<'_>) -> bool {
        let order = || value.order(self.constant());
        match self.test {
            Test::In if self.constants.len() <= 4 => {
                self.constants.iter().any(|constant| constant.scalar() == value)
            }
            Test::In => self.constants.binary_search_by(|item| item.scalar().cmp(&value)).is_ok(),
            Test::AtLeast => order().is_some_and(Ordering::is_ge),
            Test::Greater => order().is_some_and(Ordering::is_gt),
            Test::AtMost => order().is_some_and(Ordering::is_le),
            Test::Less => order().is_some_and(Ordering::is_lt),
            Test::Prefix => matches!(
                (value, self.constant()),
                (Scalar::Text(text), Scalar::Text(prefix)) if text.starts_with(prefix)
            ),
            Test::Contains => false,
        }
    }

    /// The sizes of the blocks that its constants own.
    pub fn blocks(&self) -> impl Iterator<Item = usize> {
        let list = if self.constants.spilled() { self.constants.capacity() } else { 0 };
        self.constants.iter().flat_map(Constant::blocks).chain([list * size_of::<Constant>()])
    }
}
