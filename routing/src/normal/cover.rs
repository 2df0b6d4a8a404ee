//! Covering and overlap. Where an answer would be costly, both give the one that is safe.

use std::mem::discriminant;

use bfsiena_model::ast::{NeedleKind, Place};

use super::Test::{AtLeast, AtMost, Greater, In, Less, Needle, Prefix};
use super::{Form, Predicate, Sense};

/// The most pairs of conjunctions that are compared, and of texts that are searched in each other.
const MAX_PAIRS: usize = 1024;

impl<A: Eq> Form<A> {
    pub fn covers(&self, other: &Self) -> bool {
        if other.conjunctions.is_empty() {
            return true;
        }
        if other.sees_reserved && !self.sees_reserved {
            return false;
        }
        if self.has_too_many_pairs_with(other) {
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
        self.conjunctions.len() * other.conjunctions.len() > MAX_PAIRS
    }
}

impl<A: Eq> Predicate<A> {
    pub(super) fn implies(&self, other: &Self) -> bool {
        self.attribute == other.attribute
            && match (self.sense == Sense::Not, other.sense == Sense::Not) {
                (false, false) => is_subset(self, other),
                (false, true) => !self.admits_null() && are_disjoint(self, other),
                (true, true) => is_subset(other, self),
                (true, false) => false,
            }
    }

    pub(super) fn excludes(&self, other: &Self) -> bool {
        let is_null = |it: &Self| it.admits_null() && it.constants.len() == 1;
        self.attribute == other.attribute
            && match (self.sense, other.sense) {
                (Sense::Some, _) | (Sense::Not, Sense::Not) => false,
                (_, Sense::Not) => is_null(self) || is_subset(self, other),
                (Sense::Not, _) => is_null(other) || is_subset(other, self),
                _ => are_disjoint(self, other),
            }
    }
}

// The functions below compare the sets of values that two tests admit, negation aside. A bound or
// a prefix admits one unbroken run of the sorted scalars, which starts or ends at its constant, so
// a long list is only ever searched, and never walked, on their account.

fn is_subset<A>(inner: &Predicate<A>, outer: &Predicate<A>) -> bool {
    let list = &inner.constants;
    match (inner.test, outer.test) {
        (Needle(a), Needle(b)) if a == b && list.iter().all(|it| outer.lists(it.scalar())) => true,
        (_, Needle(_)) if list.len() * outer.constants.len() > MAX_PAIRS => false,
        (In, In | Needle(_)) => list.iter().all(|item| outer.admits(item.scalar())),
        (Prefix, Needle(kind)) => {
            let prefix = NeedleKind { place: Place::Start, is_folded: false };
            carries_over(prefix, kind) && outer.admits(inner.constant())
        }
        (Needle(own), Needle(kind)) => {
            carries_over(own, kind) && list.iter().all(|item| outer.admits(item.scalar()))
        }
        (In, _) => list.first().into_iter().chain(list.last()).all(|it| outer.admits(it.scalar())),
        (Greater, Greater) | (Less, Less) if *list == outer.constants => true,
        (AtLeast | Greater | Prefix, AtLeast | Greater)
        | (AtMost | Less, AtMost | Less)
        | (Prefix, Prefix) => outer.admits(inner.constant()),
        _ => false,
    }
}

/// Whether a needle of the kind `outer` that is in one of the kind `inner` is wherever that is.
fn carries_over(inner: NeedleKind, outer: NeedleKind) -> bool {
    (outer.is_folded || !inner.is_folded)
        && match outer.place {
            Place::Anywhere => true,
            Place::Start | Place::End => inner.place == outer.place || inner.place == Place::Whole,
            Place::Whole => inner.place == Place::Whole,
        }
}

fn are_disjoint<A>(a: &Predicate<A>, b: &Predicate<A>) -> bool {
    match (a.test, b.test) {
        (In, In) if a.constants.len() <= b.constants.len() => {
            !a.constants.iter().any(|item| b.admits(item.scalar()))
        }
        (_, In) => are_disjoint(b, a),
        (In, Needle(_)) => {
            a.constants.len() * b.constants.len() <= MAX_PAIRS
                && !a.constants.iter().any(|item| b.admits(item.scalar()))
        }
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
