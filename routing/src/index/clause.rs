//! What is left of a conjunction to file it by, at the place that one of its rows has reached.

use super::axis::{Aspect, Axis, Bound, Key, NO_RANK, Predicate, Rank};
use super::bucket::Entry;
use super::poset::Row;
use super::{FilterId, Filters};
use crate::normal::MAX_PREDICATES;

/// Filing by several lists multiplies rows. A conjunction may have this many for each constant.
const MAX_ROWS_PER_CONSTANT: usize = 4;

const _: () = assert!(MAX_PREDICATES <= u32::BITS as usize, "`Row::filed` has a bit for each");

#[derive(Clone, Copy)]
pub(super) struct Clause<'a> {
    pub id: u32,
    pub row: Row,
    predicates: &'a [Predicate],
    /// Whether the conjunction is the whole filter.
    whole: bool,
}

/// A predicate by which a row can go down a keyed partition.
#[derive(Clone, Copy)]
pub(super) struct Keyed<'a> {
    pub axis: Axis,
    /// Its bit in [`Row::filed`].
    pub bit: u32,
    predicate: &'a Predicate,
}

impl<'a> Clause<'a> {
    pub fn new(id: u32, row: Row, filters: &'a Filters) -> Self {
        let form = &filters[row.filter].form;
        let whole = form.conjunctions.len() == 1 && form.residual.is_none();
        Self { id, row, predicates: &form.conjunctions[usize::from(row.conjunction)], whole }
    }

    pub fn keyed(self) -> impl Iterator<Item = Keyed<'a>> {
        let constants: usize = self.predicates.iter().map(|it| it.constants.len()).sum();
        let longest_list = constants * MAX_ROWS_PER_CONSTANT / self.row.copies as usize;
        self.unfiled().filter_map(move |(bit, predicate)| {
            let axis = Axis::of(predicate).filter(|axis| !axis.is_ranked())?;
            (predicate.constants.len() <= longest_list).then_some(Keyed { axis, bit, predicate })
        })
    }

    pub fn keyed_on(self, axis: Axis) -> Option<Keyed<'a>> {
        self.keyed().find(|keyed| keyed.axis == axis)
    }

    pub fn bounds(self) -> impl Iterator<Item = Bound> {
        self.predicates.iter().filter_map(Bound::of)
    }

    /// [`NO_RANK`] if it has no bound on `axis`.
    pub fn floor(self, axis: Axis) -> Rank {
        let bounds = self.predicates.iter().filter(|it| Axis::of(it) == Some(axis));
        bounds.filter_map(Bound::of).map(|bound| bound.floor).max().unwrap_or(NO_RANK)
    }

    /// The row as it would rest here.
    pub fn entry(self) -> Entry {
        let mut entry = Entry {
            filter: FilterId(self.row.filter),
            row: self.id,
            sieve: 0,
            bounds: self.bounds().collect(),
            certain: self.whole && !self.row.hashed,
        };
        for (_, predicate) in self.unfiled() {
            let axis = Axis::of(predicate);
            entry.certain &= axis.is_some_and(Axis::is_ranked);
            if axis.is_some_and(|it| it.aspect() == Aspect::Value) && predicate.constants.len() == 1
            {
                entry.sieve |= Key::of(predicate.constant()).sieve_bits(predicate.attribute);
            }
        }
        entry
    }

    fn unfiled(self) -> impl Iterator<Item = (u32, &'a Predicate)> {
        let bits = self.predicates.iter().enumerate().map(|(at, predicate)| (1 << at, predicate));
        bits.filter(move |(bit, _)| self.row.filed & bit == 0)
    }
}

impl<'a> Keyed<'a> {
    pub fn keys(self) -> impl ExactSizeIterator<Item = Key> + 'a {
        self.predicate.constants.iter().map(|constant| Key::of(constant.scalar()))
    }
}
