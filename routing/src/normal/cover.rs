//! Covering and overlap. Where an answer would be costly, both give the one that is safe.

use std::mem::discriminant;

use super::Test::{AtLeast, AtMost, Contains, Greater, In, Less, Prefix};
use super::expand::MAX_CONJUNCTIONS;
use super::{Form, Predicate};

impl<A: Eq> Form<A> {
    pub fn covers(&self, other: &Self) -> bool {
        if other.conjunctions.is_empty() {
            return true;
        }
        if other.sees_reserved && !self.sees_reserved {
            return false;
        }
        if self.residual.is_some() || self.has_too_many_pairs_with(other) {
            return self == other;
        }
        other.conjunctions.iter().all(|narrow| {
            let follows = |wide: &Predicate<A>| narrow.iter().any(|given| given.implies(wide));
            self.conjunctions.iter().any(|wide| wide.iter().all(follows))
        })
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.has_too_many_pairs_with(other)
            || other.conjunctions.iter().any(|theirs| {
                let clashes = |ours: &Predicate<A>| theirs.iter().any(|it| it.excludes(ours));
                self.conjunctions.iter().any(|ours| !ours.iter().any(clashes))
            })
    }

    fn has_too_many_pairs_with(&self, other: &Self) -> bool {
        self.conjunctions.len() * other.conjunctions.len() > MAX_CONJUNCTIONS
    }
}

impl<A: Eq> Predicate<A> {
    pub(super) fn implies(&self, other: &Self) -> bool {
        self.attribute == other.attribute
            && match (self.negated, other.negated) {
                (false, false) => is_subset(self, other),
                (false, true) => are_disjoint(self, other),
                (true, true) => is_subset(other, self),
                (true, false) => false,
            }
    }

    fn excludes(&self, other: &Self) -> bool {
        self.attribute == other.attribute
            && match (self.negated, other.negated) {
                (false, false) => are_disjoint(self, other),
                (false, true) => is_subset(self, other),
                (true, false) => is_subset(other, self),
                (true, true) => false,
            }
    }
}

// The functions below compare the sets of values that two tests admit, negation aside. A bound or
// a prefix admits one unbroken run of the sorted scalars, which starts or ends at its constant, so
// a long list is only ever searched, and never walked, on their account.

fn is_subset<A>(inner: &Predicate<A>, outer: &Predicate<A>) -> bool {
    let list = &inner.constants;
    match (inner.test, outer.test) {
        (In, In) => list.iter().all(|item| outer.admits(item.scalar())),
        (In, _) => list.first().into_iter().chain(list.last()).all(|it| outer.admits(it.scalar())),
        (Greater, Greater) | (Less, Less) | (Contains, Contains) if *list == outer.constants => {
            true
        }
        (AtLeast | Greater | Prefix, AtLeast | Greater)
        | (AtMost | Less, AtMost | Less)
        | (Prefix, Prefix) => outer.admits(inner.constant()),
        _ => false,
    }
}

fn are_disjoint<A>(a: &Predicate<A>, b: &Predicate<A>) -> bool {
    match (a.test, b.test) {
        (Contains, _) | (_, Contains) => false,
        (In, In) if a.constants.len() <= b.constants.len() => {
            !a.constants.iter().any(|item| b.admits(item.scalar()))
        }
        (_, In) => are_disjoint(b, a),
        (In, _) => {
            let at = a.constants.partition_point(|item| item.scalar() < b.constant());
            let mut nearest = a.constants.iter().skip(at.saturating_sub(1)).take(3);
            !nearest.any(|item| b.admits(item.scalar()))
        }
        _ if discriminant(&a.constant()) != discriminant(&b.constant()) => true,
        (AtLeast | Greater, AtMost | Less) | (AtMost | Less, AtLeast | Greater) => {
            !(a.admits(b.constant()) && b.admits(a.constant()))
        }
        (Prefix, Prefix) => !a.admits(b.constant()) && !b.admits(a.constant()),
        _ => false,
    }
}
