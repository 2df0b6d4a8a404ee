//! Small numbers for the values of one attribute, by which a sieve tests them.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::axis::Key;
use crate::normal::{Constant, Scalar};

/// Every code is below this, so that a set of them is one word.
pub(super) const CODE_END: usize = 64;

/// Null, false and true come before the values that are given a code.
const FIRST_GIVEN: u8 = 3;

/// The codes from here on are hashes, each shared by many values.
const FIRST_SHARED: u8 = 48;

/// Stands for a value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Code(pub u8);

/// The first constants that filters compare an attribute with get a code of their own. A value keeps
/// its code for as long as any filter has it.
#[derive(Default)]
pub(super) struct Codes {
    by_key: HashMap<Key, u8>,
    /// From [`FIRST_GIVEN`] on: the value, and the number of its uses. With none the code is free.
    given: Vec<(Constant, u32)>,
    /// The uses of constants with a shared code. While there are any, no code is given, because one
    /// of those constants might get it.
    shared_uses: usize,
}

impl Code {
    pub const NULL: Self = Self(0);

    /// Whether no other value has it.
    pub fn is_exact(self) -> bool {
        self.0 < FIRST_SHARED
    }

    pub fn bit(self) -> u64 {
        1 << self.0
    }

    /// The code of a value that needs none given.
    #[inline]
    pub fn fixed(value: Scalar<'_>) -> Option<Self> {
        match value {
            Scalar::Null => Some(Self::NULL),
            Scalar::Bool(truth) => Some(Self(1 + u8::from(truth))),
            _ => None,
        }
    }

    /// The code of a value that has not been given one.
    #[inline]
    pub fn shared(key: Key) -> Self {
        Self(FIRST_SHARED + key.spread() % (CODE_END as u8 - FIRST_SHARED))
    }
}

impl Codes {
    /// The code that has been given to `value`, whose key is `key`.
    #[inline]
    pub fn given(&self, value: Scalar<'_>, key: Key) -> Option<Code> {
        let at = *self.by_key.get(&key)?;
        let is_same = key.is_exact() || self.given[usize::from(at)].0.scalar() == value;
        is_same.then_some(Code(FIRST_GIVEN + at))
    }

    /// Whether there are so few constants that each has a code of its own.
    pub fn are_few(&self) -> bool {
        self.shared_uses == 0
    }

    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty() && self.shared_uses == 0
    }

    /// Counts a use of a constant that has no fixed code.
    pub fn acquire(&mut self, constant: &Constant) {
        let key = Key::of(constant.scalar());
        if let Some(Code(code)) = self.given(constant.scalar(), key) {
            self.given[usize::from(code - FIRST_GIVEN)].1 += 1;
        } else if self.shared_uses == 0
            && self.by_key.len() < usize::from(FIRST_SHARED - FIRST_GIVEN)
            && let Entry::Vacant(entry) = self.by_key.entry(key)
        {
            let at = self.given.iter().position(|&(_, uses)| uses == 0).unwrap_or(self.given.len());
            self.given.resize(self.given.len().max(at + 1), (Constant::Null, 0));
            self.given[at] = (constant.clone(), 1);
            entry.insert(at as u8);
        } else {
            self.shared_uses += 1;
        }
    }

    pub fn release(&mut self, constant: &Constant) {
        let key = Key::of(constant.scalar());
        let Some(Code(code)) = self.given(constant.scalar(), key) else {
            self.shared_uses -= 1;
            return;
        };
        let (_, uses) = &mut self.given[usize::from(code - FIRST_GIVEN)];
        *uses -= 1;
        if *uses == 0 {
            self.by_key.remove(&key);
        }
    }
}
