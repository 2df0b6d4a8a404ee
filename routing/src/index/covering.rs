//! The search for a filter that covers another.
//!
//! A cover admits every event that the other filter does, so it lies on the way of any one of them.
//! The search therefore goes down the poset as an event would.

use smallvec::SmallVec;

use super::attributes::{AttributeId, Attributes, DERIVED};
use super::axis::{Aspect, Axis, Key, NO_RANK, Rank, Subject};
use super::codes::Code;
use super::needles::{NeedleId, Search};
use super::paths::PathId;
use super::poset::{Tier, Way};
use super::terms::{Filed, Predicate, Terms};
use super::{FilterId, Index};
use crate::normal::{Scalar, Sense, Test};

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

        let mut witness = Witness::new(form.conjunctions.first()?, &self.attributes);
        let mut way = Way::default();
        self.poset.start(Tier::Shared, 0, form.sees_reserved, &mut witness, &mut way);
        let mut comparisons = 0;
        for _ in 0..MAX_REGIONS {
            let mut visit = way.visits.pop()?;
            let Some(region) = self.poset.enter(&mut visit) else { continue };
            let mut found = None;
            region.bucket.scan(&mut witness, |row| {
                let target = region.bucket.target(row);
                if found.is_none() && comparisons < MAX_COMPARISONS && eligible(target.filter()) {
                    comparisons += 1;
                    found = Some(target.filter()).filter(|&cover| covers(cover));
                }
            });
            if found.is_some() {
                return found;
            }
            // Depth first, and from the lowest slab, where the widest ranges are.
            let first = way.visits.len();
            self.poset.descend(&visit, region, &mut witness, &mut way);
            while let Some(fork) = way.searches.pop() {
                self.poset.probe_all(fork, &mut witness, &mut way);
            }
            self.poset.resolve(&mut way, first);
            way.visits[first..].reverse();
        }
        None
    }
}

/// A conjunction that stands in for an event. Where it has a range, it is at both ends at once.
struct Witness<'a> {
    predicates: &'a [Predicate],
    terms: Terms<'a>,
    paths: SmallVec<[PathId; 8]>,
    attributes: &'a Attributes,
    /// The attribute that was last searched, and the needles in its constants.
    needles: Option<(AttributeId, SmallVec<[NeedleId; 8]>)>,
}

impl<'a> Witness<'a> {
    fn new(predicates: &'a [Predicate], attributes: &'a Attributes) -> Self {
        let stored =
            predicates.iter().filter(|it| it.sense == Sense::Is && it.attribute & DERIVED == 0);
        let mut paths: SmallVec<_> = stored.map(|predicate| predicate.attribute).collect();
        paths.dedup();
        let terms = Terms::new(predicates, Filed::default(), attributes);
        Self { predicates, terms, paths, attributes, needles: None }
    }

    fn on(&self, attribute: AttributeId) -> impl Iterator<Item = &'a Predicate> + use<'a> {
        self.predicates.iter().filter(move |it| it.attribute == attribute && it.sense != Sense::Not)
    }

    fn values(&self, attribute: AttributeId) -> impl Iterator<Item = Scalar<'a>> + use<'a> {
        let naming = self.on(attribute).filter(|it| matches!(it.test, Test::In | Test::Prefix));
        naming.map(Predicate::constant)
    }

    fn needles(&mut self, attribute: AttributeId) -> &[NeedleId] {
        if self.needles.as_ref().is_none_or(|(searched, _)| *searched != attribute) {
            let mut found = SmallVec::new();
            let texts = self.on(attribute).filter_map(|predicate| predicate.constant().text());
            if let Some(needles) = self.attributes.needles(attribute) {
                texts.for_each(|text| {
                    needles.find(text, &mut Search::default(), &mut |id| found.push(id))
                });
            }
            found.sort_unstable();
            found.dedup();
            self.needles = Some((attribute, found));
        }
        self.needles.as_ref().map_or(&[], |(_, found)| found)
    }
}

impl Subject for Witness<'_> {
    fn paths(&self) -> &[PathId] {
        &self.paths
    }

    fn key(&mut self, axis: Axis) -> Option<Key> {
        self.values(axis.attribute()).next().map(|value| self.attributes.key(axis, value))
    }

    fn keys(&mut self, axis: Axis, each: impl FnMut(Key)) {
        if axis.aspect() == Aspect::Needle {
            self.needles(axis.attribute()).iter().copied().map(Key::numbered).for_each(each);
        } else {
            self.values(axis.attribute()).map(|it| self.attributes.key(axis, it)).for_each(each);
        }
    }

    fn rank(&mut self, axis: Axis) -> Rank {
        match self.terms.floor(axis) {
            NO_RANK => self.values(axis.attribute()).next().map_or(NO_RANK, |it| axis.rank(it)),
            floor => floor,
        }
    }

    fn code(&mut self, attribute: AttributeId) -> Option<Code> {
        let mut on = self.predicates.iter().filter(|predicate| predicate.attribute == attribute);
        let Some(first) = on.next() else { return Some(Code::NULL) };
        let is_named = first.test == Test::In && first.sense != Sense::Not;
        is_named.then(|| self.attributes.code(attribute, first.constant()))
    }

    fn has_needle(&mut self, attribute: AttributeId, id: NeedleId) -> bool {
        self.needles(attribute).binary_search(&id).is_ok()
    }
}
