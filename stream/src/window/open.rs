//! The slices of the windows in time that have not closed, and how results are made of them.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::Grid;
use super::ring::Ring;
use crate::{Combine, Key, Time};

/// About as many slices as a core's cache holds.
const MAX_WARM_SLICES: usize = 1 << 12;

/// The state of each key in one slice.
pub type Sums<K, S> = HashMap<K, S>;

#[derive(Clone)]
pub struct Open<K, S> {
    /// The slices that no closed window has covered, by their start.
    pub slices: BTreeMap<i64, Sums<K, S>>,
    /// For sliding windows: those that one has, and the next will.
    pub rings: BTreeMap<K, Ring<S>>,
    pub next_window: i64,
}

#[inline]
pub fn add_to<K: Key, T, S>(
    sums: &mut Sums<K, S>,
    aggregate: &impl Combine<T, State = S>,
    key: K,
    sum: S,
) {
    match sums.entry(key) {
        Entry::Occupied(earlier) => aggregate.combine(earlier.into_mut(), &sum),
        Entry::Vacant(place) => drop(place.insert(sum)),
    }
}

impl<K: Key, S: Clone> Open<K, S> {
    /// A long window's oldest slices have left the cache. To read those that are due, key by key,
    /// is much faster than to miss it for every result.
    pub fn warm_rings(&self, grid: &Grid, watermark: Time) {
        let Some(most) = MAX_WARM_SLICES.checked_div(self.rings.len()) else { return };
        let due = grid.first_open(watermark).saturating_sub(self.next_window);
        if let count @ 1.. = due.min(most as i64) {
            self.rings.values().for_each(|ring| ring.warm(count as usize));
        }
    }

    /// The first window that has a value.
    pub fn first(&self, grid: &Grid) -> Option<i64> {
        if !self.rings.is_empty() {
            return Some(self.next_window);
        }
        let (&slice, _) = self.slices.first_key_value()?;
        Some(grid.windows_at(slice).start.max(self.next_window))
    }

    /// The slices that a window is the first to cover.
    pub fn new_in(&self, grid: &Grid, window: i64) -> impl Iterator<Item = (&i64, &Sums<K, S>)> {
        self.slices.range(..grid.positions(window).end)
    }

    /// Closes the first window, and gives the results of the keys that are wanted, in their order.
    pub fn close<T, A: Combine<T, State = S>>(
        &mut self,
        grid: &Grid,
        aggregate: &A,
        window: i64,
        is_wanted: impl Fn(&K) -> bool,
        mut emit: impl FnMut(K, A::Output),
    ) {
        self.next_window = window + 1;
        let covered = self.slices.extract_if(..grid.positions(window).end, |_, _| true);
        if !grid.overlaps() {
            let mut sums: Vec<_> = covered.flat_map(|(_, sums)| sums).collect();
            sums.retain(|(key, _)| is_wanted(key));
            sums.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
            return sums.into_iter().for_each(|(key, sum)| emit(key, aggregate.finish(&sum)));
        }
        for (start, sums) in covered {
            for (key, sum) in sums {
                self.rings.entry(key).or_default().push(aggregate, start, sum);
            }
        }
        let next_start = grid.positions(window + 1).start;
        self.rings.retain(|key, ring| {
            if is_wanted(key)
                && let Some(result) = ring.result(aggregate)
            {
                emit(key.clone(), result);
            }
            ring.drop_before(aggregate, next_start);
            !ring.is_empty()
        });
    }
}
