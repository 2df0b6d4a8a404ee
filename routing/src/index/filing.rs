//! The way of a row down the poset, and the splitting of the bucket where it comes to rest.
//!
//! Keys come first: a row enters a slab only when it has no equality, prefix or element left to be
//! filed by. A split moves the rows of one bucket and no others, which bounds the pause.

use std::{iter, mem};

use super::arena::NONE;
use super::axis::{Axis, NO_RANK};
use super::bucket::MAX_ROWS;
use super::clause::{Clause, Keyed};
use super::poset::{Children, Label, ORDINARY, Poset, RESERVED, RegionId, Row};
use super::split::{best, best_keyed_axis, best_ranked_axis, slab_floors};
use super::{FilterId, Filters};

/// Once a partition has this many slabs, they are divided within rather than cut in two.
const SLABS_PER_PARTITION: usize = 16;

/// The most slabs that a region lies within.
const MAX_SLAB_DEPTH: usize = 16;

/// A longer list never waits in a bucket, where a split would have to copy it with many others.
const MAX_RESTING_LIST: usize = 8;

/// A row that the columns cannot reject is verified for each event, so few are let gather.
const MAX_UNSIEVED_ROWS: usize = 8;

/// Files the conjunctions of a stored filter, and returns the first of its rows.
pub(super) fn file(poset: &mut Poset, filters: &Filters, id: FilterId) -> u32 {
    let form = &filters[id.0].form;
    let top = if form.sees_reserved { RESERVED } else { ORDINARY };
    let mut filing = Filing { poset, filters };
    (0..form.conjunctions.len()).fold(NONE, |next, conjunction| {
        let row = filing.poset.rows.insert(Row::new(id, conjunction, next));
        filing.place(top, filing.clause(row));
        row
    })
}

struct Filing<'a> {
    poset: &'a mut Poset,
    filters: &'a Filters,
}

impl<'a> Filing<'a> {
    /// Sends a row down the most selective partition that takes it, or else lets it rest here.
    fn place(&mut self, id: RegionId, clause: Clause<'a>) {
        let region = &self.poset.regions[id];
        let Some(longest) = clause.keyed().max_by_key(|keyed| keyed.keys().len()) else {
            let shares_below = clause.bounds().filter_map(|bound| {
                let Children::Slabs(slabs) = region.partition(bound.axis)? else { return None };
                let below = slabs.partition_point(|slab| slab.floor <= bound.floor);
                Some((bound.axis, below as f64 / (slabs.len() + 1) as f64))
            });
            return match best(shares_below) {
                Some(axis) => self.place_in_slab(id, axis, clause),
                None => self.rest(id, clause),
            };
        };
        let spreads = clause.keyed().filter_map(|keyed| {
            Some((keyed, region.partition(keyed.axis)?.len() as f64 / keyed.keys().len() as f64))
        });
        if let Some(keyed) = best(spreads) {
            self.place_by_keys(id, keyed, clause);
        } else if longest.keys().len() > MAX_RESTING_LIST
            || (region.bucket.len() >= MAX_UNSIEVED_ROWS && clause.entry().sieve == 0)
        {
            self.divide(id, longest.axis);
            self.place_by_keys(id, longest, clause);
        } else {
            self.rest(id, clause);
        }
    }

    fn place_by_keys(&mut self, parent: RegionId, keyed: Keyed<'a>, clause: Clause<'a>) {
        let filed = clause.row.filed | keyed.bit;
        let copies = clause.row.copies * keyed.keys().len() as u32;
        for (at, key) in keyed.keys().enumerate() {
            let rows = &mut self.poset.rows;
            let (hashed, next) = (clause.row.hashed || !key.is_exact(), rows[clause.id].next);
            let row = Row { filed, copies, hashed, next, ..clause.row };
            let id = if at == 0 {
                rows[clause.id] = row;
                clause.id
            } else {
                rows[clause.id].next = rows.insert(row);
                rows[clause.id].next
            };
            let child = self.poset.keyed_child(Label { parent, axis: keyed.axis, key });
            self.place(child, self.clause(id));
        }
    }

    fn place_in_slab(&mut self, parent: RegionId, axis: Axis, clause: Clause<'a>) {
        let floor = clause.floor(axis);
        let slabs = self.poset.regions[parent].slabs(axis);
        let at = slabs.partition_point(|slab| slab.floor <= floor).saturating_sub(1);
        let slab = &mut slabs[at];
        slab.floor = slab.floor.min(floor);
        slab.opposite_floor = slab.opposite_floor.min(clause.floor(axis.opposite()));
        let child = slab.region;
        self.place(child, clause);
    }

    fn rest(&mut self, id: RegionId, clause: Clause<'a>) {
        self.poset.rows[clause.id].region = id;
        let bucket = &mut self.poset.regions[id].bucket;
        bucket.push(&clause.entry());
        if bucket.len() == MAX_ROWS {
            self.split(id);
        }
    }

    fn split(&mut self, id: RegionId) {
        let clauses = self.clauses(id);
        if let Some(axis) = best_keyed_axis(&clauses) {
            return self.divide(id, axis);
        }
        if self.cut_slab(id, &clauses) {
            return;
        }
        let above: Vec<Axis> = self.axes_above(id).filter(|axis| axis.is_ranked()).collect();
        match best_ranked_axis(&clauses, &above).filter(|_| above.len() < MAX_SLAB_DEPTH) {
            Some(axis) => {
                for floor in slab_floors(&clauses, axis) {
                    self.poset.add_slab(id, axis, floor);
                }
                self.divide(id, axis);
            }
            None => self.set_aside(id, &clauses),
        }
    }

    /// Moves down `axis` the rows of a bucket that have a predicate on it.
    fn divide(&mut self, id: RegionId, axis: Axis) {
        let clauses = self.clauses(id);
        // The rows that stay are laid out afresh, which drops the columns that they do not need.
        mem::take(&mut self.poset.regions[id].bucket);
        for clause in clauses {
            match clause.keyed_on(axis) {
                Some(keyed) => self.place_by_keys(id, keyed, clause),
                None if clause.floor(axis) != NO_RANK => self.place_in_slab(id, axis, clause),
                None => self.rest(id, clause),
            }
        }
    }

    /// Cuts a region in two, if it is a slab without children and its partition has room.
    /// There is always room at the ends, or bounds that arrive in order would nest without end.
    fn cut_slab(&mut self, id: RegionId, clauses: &[Clause<'a>]) -> bool {
        let region = &self.poset.regions[id];
        let Label { parent, axis, .. } = region.label;
        if !axis.is_ranked() || !region.partitions.is_empty() {
            return false;
        }
        let [lowest, median] = slab_floors(clauses, axis)[..] else { return false };
        let slabs = self.poset.regions[parent].slabs(axis);
        let at = slabs.partition_point(|slab| slab.floor <= lowest) - 1;
        if slabs.len() >= SLABS_PER_PARTITION && at != 0 && at != slabs.len() - 1 {
            return false;
        }
        (slabs[at].floor, slabs[at].opposite_floor) = (lowest, i64::MAX);
        self.poset.add_slab(parent, axis, median);
        mem::take(&mut self.poset.regions[id].bucket);
        clauses.iter().for_each(|&clause| self.place_in_slab(parent, axis, clause));
        true
    }

    /// Moves rows that no axis tells apart to a child that every event enters.
    fn set_aside(&mut self, id: RegionId, clauses: &[Clause<'a>]) {
        let slab = self.poset.add_slab(id, Axis::BLANK, NO_RANK);
        slab.opposite_floor = NO_RANK;
        let child = slab.region;
        self.poset.regions[child].bucket = mem::take(&mut self.poset.regions[id].bucket);
        clauses.iter().for_each(|clause| self.poset.rows[clause.id].region = child);
    }

    fn axes_above(&self, mut id: RegionId) -> impl Iterator<Item = Axis> {
        iter::from_fn(move || {
            let label = (id > RESERVED).then(|| self.poset.regions[id].label)?;
            id = label.parent;
            Some(label.axis)
        })
    }

    fn clauses(&self, id: RegionId) -> Vec<Clause<'a>> {
        self.poset.regions[id].bucket.rows().map(|row| self.clause(row)).collect()
    }

    fn clause(&self, row: u32) -> Clause<'a> {
        Clause::new(row, self.poset.rows[row], self.filters)
    }
}
