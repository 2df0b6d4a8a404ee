//! The way of a row down the poset, and the splitting of the bucket where it comes to rest.
//!
//! Keys come first: a row enters a slab only when it has no key left but weak ones. A split moves
//! the rows of one bucket and no others, which bounds the pause.

use std::{iter, mem};

use super::arena::NONE;
use super::attributes::Attributes;
use super::axis::{Aspect, Axis, NO_RANK};
use super::bucket::{Bucket, Target};
use super::poset::{Children, Label, Poset, RegionId, Row, TOPS};
use super::split::{best, best_keyed_axis, best_ranked_axis, is_common, slab_floors};
use super::terms::{Keyed, Predicate, Terms};
use super::{FilterId, Filters, Stored, kernel};
use crate::normal::{Scalar, Sense, Test};

/// Filing by several lists multiplies rows. A conjunction may have this many for each constant.
const MAX_ROWS_PER_CONSTANT: usize = 4;

/// A longer list never waits in a bucket, where a split would have to copy it with many others.
const MAX_RESTING_LIST: usize = 8;

/// Once a partition has this many slabs, they are divided within rather than cut in two.
const SLABS_PER_PARTITION: usize = 16;

/// From this depth the first and last slabs are always cut, or bounds that arrive in order would
/// nest without end.
const OPEN_ENDED_DEPTH: usize = 3;

/// From this depth every slab is cut, and none is divided within.
const MAX_SLAB_DEPTH: usize = 16;

/// A program with this many nodes takes about as long as one plain verification.
const NODES_PER_VERIFICATION: usize = 16;

/// Files the conjunctions of a stored filter, and returns the first of its rows.
pub(super) fn file(
    poset: &mut Poset,
    filters: &Filters,
    attributes: &Attributes,
    id: FilterId,
) -> u32 {
    let Stored { form, tier, .. } = &filters[id.0];
    let top = tier.top(form.sees_reserved);
    let mut filing = Filing { poset, filters, attributes };
    let may_repeat = form.conjunctions.len() > 1;
    (0..form.conjunctions.len()).fold(NONE, |next, conjunction| {
        let row = filing.poset.rows.insert(Row::new(id, conjunction, may_repeat, next));
        filing.place(top, &filing.lift(row));
        row
    })
}

/// What a predicate takes to verify beyond a plain one.
fn weight(predicate: &Predicate, attributes: &Attributes) -> usize {
    let needles = if let Test::Needle(_) = predicate.test { predicate.constants.len() } else { 0 };
    let nodes =
        attributes.derived(predicate.attribute).map_or(0, |it| it.derivation.program.size());
    (needles + nodes) / NODES_PER_VERIFICATION
}

struct Filing<'a> {
    poset: &'a mut Poset,
    filters: &'a Filters,
    attributes: &'a Attributes,
}

/// A row that is on its way.
struct Moving<'a> {
    id: u32,
    terms: Terms<'a>,
}

impl<'a> Filing<'a> {
    /// Sends a row down the most selective partition that takes it, or else lets it rest here.
    fn place(&mut self, id: RegionId, row: &Moving<'a>) {
        let (region, terms) = (&self.poset.regions[id], &row.terms);
        let spreads = |is_weak: bool| {
            terms.keyed.iter().filter(move |it| it.is_weak == is_weak).filter_map(|&keyed| {
                let children = region.partition(keyed.axis)?.len();
                Some((keyed, children as f64 / keyed.keys().len() as f64))
            })
        };
        if let Some(keyed) = best(spreads(false)) {
            return self.place_by_keys(id, keyed, row);
        }
        if terms.keyed.iter().all(|keyed| keyed.is_weak) {
            let shares_beside = terms.bounds.iter().filter_map(|bound| {
                let Children::Slabs { slabs, .. } = region.partition(bound.axis)? else {
                    return None;
                };
                let below = slabs.partition_point(|slab| slab.floor <= bound.floor);
                let ceiling = terms.floor(bound.axis.opposite()).saturating_neg();
                let above = slabs.len() - slabs.partition_point(|slab| slab.floor <= ceiling);
                Some((bound.axis, (below + above) as f64 / (slabs.len() + 1) as f64))
            });
            return match (best(shares_beside), best(spreads(true))) {
                (Some(axis), _) => self.place_in_slab(id, axis, row),
                (None, Some(keyed)) => self.place_by_keys(id, keyed, row),
                (None, None) => self.rest(id, row),
            };
        }
        // A key that no column tests would be verified for each event that comes here.
        let is_urgent = |keyed: &&Keyed| {
            let (axis, keys) = (keyed.axis, keyed.keys().len());
            let has_column =
                axis.aspect() != Aspect::Values && (keys == 1 || !axis.has_many_keys());
            !keyed.is_weak && axis.chunk().is_none() && (keys > MAX_RESTING_LIST || !has_column)
        };
        let urgent = terms.keyed.iter().filter(is_urgent).max_by_key(|keyed| keyed.keys().len());
        let Some(&keyed) = urgent else { return self.rest(id, row) };
        self.divide(id, keyed.axis, &self.lift_all(id));
        self.place_by_keys(id, keyed, row);
    }

    fn place_by_keys(&mut self, parent: RegionId, keyed: Keyed<'a>, moving: &Moving<'a>) {
        let original = self.poset.rows[moving.id];
        let filed = original.filed | keyed.bit;
        let copies = original.copies * keyed.keys().len() as u32;
        let may_repeat =
            original.may_repeat || keyed.keys().len() > 1 && keyed.axis.has_many_keys();
        for (at, key) in keyed.keys().enumerate() {
            let rows = &mut self.poset.rows;
            let (hashed, next) = (original.hashed || !key.is_exact(), rows[moving.id].next);
            let row = Row { filed, copies, may_repeat, hashed, next, ..original };
            let id = if at == 0 {
                rows[moving.id] = row;
                moving.id
            } else {
                rows[moving.id].next = rows.insert(row);
                rows[moving.id].next
            };
            let child = self.poset.keyed_child(Label { parent, axis: keyed.axis, key });
            self.place(child, &self.lift(id));
        }
    }

    fn place_in_slab(&mut self, parent: RegionId, axis: Axis, row: &Moving<'a>) {
        let floors = [axis, axis.opposite()].map(|axis| row.terms.floor(axis));
        let child = self.poset.regions[parent].stretch_slab(axis, floors);
        self.place(child, row);
    }

    fn rest(&mut self, id: RegionId, moving: &Moving<'a>) {
        let row = &mut self.poset.rows[moving.id];
        row.region = id;
        let bucket = &mut self.poset.regions[id].bucket;
        let target = Target::new(FilterId(row.filter), moving.id, row.may_repeat);
        row.undecided = bucket.push(&moving.terms, target);
        let conjunction = &self.filters[row.filter].form.conjunctions[usize::from(row.conjunction)];
        let last = conjunction.get(row.undecided.checked_ilog2().unwrap_or(0) as usize);
        row.last_attribute = last.map_or(0, |predicate| predicate.attribute);
        row.only_confirms = row.undecided.is_power_of_two()
            && last.is_some_and(|it| {
                it.sense == Sense::Confirms && it.constant() == Scalar::Bool(true)
            });
        let undecided = kernel::ones(row.undecided.into()).map(|at| &conjunction[at]);
        let weight: usize = undecided.map(|predicate| weight(predicate, self.attributes)).sum();
        row.weight = (1 + weight).try_into().unwrap_or(u16::MAX);
        if bucket.is_full() {
            self.split(id);
        }
    }

    fn split(&mut self, id: RegionId) {
        let rows = self.lift_all(id);
        let terms: Vec<&Terms> = rows.iter().map(|row| &row.terms).collect();
        if let Some(axis) = best_keyed_axis(&terms, false) {
            return self.divide(id, axis, &rows);
        }
        let above: Vec<Axis> = self.axes_above(id).filter(|axis| axis.is_ranked()).collect();
        let best = best_ranked_axis(&terms, &above).filter(|_| above.len() < MAX_SLAB_DEPTH);
        // Rows that bound different attributes are sorted by those before any slab is cut finer.
        let alike = best.is_none_or(|axis| is_common(&terms, axis));
        if self.may_cut(id, above.len(), alike) && self.cut(id, &rows, &terms) {
            return;
        }
        let Some(axis) = best else {
            return match best_keyed_axis(&terms, true) {
                Some(axis) => self.divide(id, axis, &rows),
                None => self.set_aside(id, &rows),
            };
        };
        for &floor in slab_floors(&terms, axis).iter().take(if alike { 2 } else { 1 }) {
            self.poset.add_slab(id, axis, floor);
        }
        self.divide(id, axis, &rows);
    }

    /// Moves down `axis` those of a bucket's rows that have a term on it.
    fn divide(&mut self, id: RegionId, axis: Axis, rows: &[Moving<'a>]) {
        // The rows that stay are laid out afresh, which drops the columns that they do not need.
        self.poset.regions[id].bucket = Bucket::default();
        for row in rows {
            match row.terms.keyed.iter().find(|keyed| keyed.axis == axis) {
                Some(&keyed) => self.place_by_keys(id, keyed, row),
                None if row.terms.floor(axis) != NO_RANK => self.place_in_slab(id, axis, row),
                None => self.place(id, row),
            }
        }
    }

    /// Whether a region is a slab without children, for which its partition has room to become two.
    fn may_cut(&self, id: RegionId, depth: usize, alike: bool) -> bool {
        let region = &self.poset.regions[id];
        let siblings = self.poset.regions[region.label.parent].partition(region.label.axis);
        let Some(Children::Slabs { slabs, .. }) = siblings else { return false };
        let at_an_end = slabs.first().into_iter().chain(slabs.last()).any(|it| it.region == id);
        region.partitions.is_empty()
            && ((alike && slabs.len() < SLABS_PER_PARTITION)
                || depth >= if at_an_end { OPEN_ENDED_DEPTH } else { MAX_SLAB_DEPTH })
    }

    /// Cuts a slab in two, unless its rows all have one floor.
    fn cut(&mut self, id: RegionId, rows: &[Moving<'a>], terms: &[&Terms]) -> bool {
        let Label { parent, axis, .. } = self.poset.regions[id].label;
        let [lowest, median] = slab_floors(terms, axis)[..] else { return false };
        self.poset.regions[id].bucket = Bucket::default();
        self.poset.regions[parent].reset_slab(axis, lowest);
        self.poset.add_slab(parent, axis, median);
        rows.iter().for_each(|row| self.place_in_slab(parent, axis, row));
        true
    }

    /// Moves rows that no axis tells apart to a child that every event enters.
    fn set_aside(&mut self, id: RegionId, rows: &[Moving<'a>]) {
        self.poset.add_slab(id, Axis::BLANK, NO_RANK);
        let child = self.poset.regions[id].stretch_slab(Axis::BLANK, [NO_RANK; 2]);
        self.poset.regions[child].bucket = mem::take(&mut self.poset.regions[id].bucket);
        rows.iter().for_each(|row| self.poset.rows[row.id].region = child);
    }

    fn axes_above(&self, mut id: RegionId) -> impl Iterator<Item = Axis> {
        iter::from_fn(move || {
            let label = (id >= TOPS).then(|| self.poset.regions[id].label)?;
            id = label.parent;
            Some(label.axis)
        })
    }

    fn lift_all(&self, id: RegionId) -> Vec<Moving<'a>> {
        self.poset.regions[id].bucket.rows().map(|row| self.lift(row)).collect()
    }

    fn lift(&self, id: u32) -> Moving<'a> {
        let row = self.poset.rows[id];
        let conjunction = &self.filters[row.filter].form.conjunctions[row.conjunction as usize];
        let constants: usize = conjunction.iter().map(|it| it.constants.len()).sum();
        let longest_list = constants * MAX_ROWS_PER_CONSTANT / row.copies as usize;
        let mut terms = Terms::new(conjunction, row.filed(), self.attributes);
        terms.keyed.retain(|keyed| keyed.keys().len() <= longest_list);
        Moving { id, terms }
    }
}
