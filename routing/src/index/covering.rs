//! The search for a filter that covers another.
//!
//! A cover admits every event that the other filter does, so it lies on the way of any one of them.
//! The search therefore goes down the poset as an event would.

use smallvec::SmallVec;

use super::attributes::AttributeId;
use super::axis::{Axis, Key, NO_RANK, Rank, Subject};
use super::terms::{Predicate, Terms};
use super::{FilterId, Index};
use crate::normal::{Scalar, Test};

/// The most regions that one search enters.
const MAX_REGIONS: usize = 24;

/// The most filters that one search compares in full.
const MAX_COMPARISONS: usize = 12;

impl Index {
    /// Some other stored filter that covers `id` and that `accept` allows. The search gives up
    /// after a fixed amount of work. `accept` is also asked about filters that prove not to cover.
    #[doc(hidden)]
    pub fn find_cover(
        &self,
        id: FilterId,
        mut accept: impl FnMut(FilterId) -> bool,
    ) -> Option<FilterId> {
        let form = &self.stored(id)?.form;
        let covers = |cover: FilterId| self.filters[cover.0].form.covers(form);
        let mut eligible = |cover: FilterId| cover != id && accept(cover);
        if let Some(cover) = self.everything.filter(|&it| covers(it) && eligible(it)) {
            return Some(cover);
        }

        let witness = Witness::new(form.conjunctions.first()?);
        let mut visits = Vec::with_capacity(2 * MAX_REGIONS);
        self.poset.start(0, form.sees_reserved, &mut visits);
        let mut comparisons = 0;
        for _ in 0..MAX_REGIONS {
            let mut visit = visits.pop()?;
            let Some(region) = self.poset.enter(&mut visit) else { continue };
            for cover in region.bucket.scan(&witness).map(|target| target.filter()) {
                if comparisons < MAX_COMPARISONS && eligible(cover) {
                    comparisons += 1;
                    if covers(cover) {
                        return Some(cover);
                    }
                }
            }
            // Depth first, and from the lowest slab, where the widest ranges are.
            let first = visits.len();
            self.poset.descend(&visit, region, &witness, &mut visits);
            visits[first..].reverse();
        }
        None
    }
}

/// A conjunction that stands in for an event. Where it has a range, it is at both ends at once.
struct Witness<'a> {
    predicates: &'a [Predicate],
    terms: Terms<'a>,
    attributes: SmallVec<[AttributeId; 8]>,
}

impl<'a> Witness<'a> {
    fn new(predicates: &'a [Predicate]) -> Self {
        let positive = predicates.iter().filter(|predicate| !predicate.negated);
        let mut attributes: SmallVec<_> = positive.map(|predicate| predicate.attribute).collect();
        attributes.dedup();
        Self { predicates, terms: Terms::new(predicates, 0), attributes }
    }

    fn on(&self, attribute: AttributeId) -> impl Iterator<Item = &Predicate> {
        self.predicates.iter().filter(move |it| it.attribute == attribute && !it.negated)
    }
}

impl Subject for Witness<'_> {
    fn attributes(&self) -> &[AttributeId] {
        &self.attributes
    }

    fn value(&self, attribute: AttributeId) -> Option<Scalar<'_>> {
        let naming = self.on(attribute).find(|it| matches!(it.test, Test::In | Test::Prefix));
        naming.map(Predicate::constant)
    }

    fn elements(&self, attribute: AttributeId) -> impl Iterator<Item = Scalar<'_>> {
        self.on(attribute).filter(|it| it.test == Test::Contains).map(Predicate::constant)
    }

    fn rank(&self, axis: Axis) -> Rank {
        match self.terms.floor(axis) {
            NO_RANK => self.value(axis.attribute()).map_or(NO_RANK, |value| axis.rank(value)),
            floor => floor,
        }
    }

    fn sieve(&self) -> u64 {
        let bits = |&id: &AttributeId| Some(Key::of(self.value(id)?).sieve_bits(id));
        self.attributes.iter().filter_map(bits).fold(0, |all, bits| all | bits)
    }
}
