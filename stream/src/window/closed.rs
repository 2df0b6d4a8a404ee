//! The slices of windows that have given their results, kept so that late events can correct those.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Grid;
use super::open::{Open, Sums, add_to};
use super::ring::Ring;
use super::stale::Stale;
use crate::engine::footprint;
use crate::{BoxError, Combine, Key, State, Time};

/// The size of a slice is estimated from this many keys, unless states may be large.
const SAMPLED_KEYS: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "K: Key, S: State")]
pub struct Closed<K, S> {
    /// By their start, each with about the memory that it holds.
    slices: BTreeMap<i64, (Sums<K, S>, u64)>,
    bytes: u64,
    /// What lay before this position is not on record.
    pub floor: i64,
}

impl<K: Key, S: State> Closed<K, S> {
    pub fn from(floor: i64) -> Self {
        Self { slices: BTreeMap::new(), bytes: 0, floor }
    }

    /// Adds sums to the slice that starts at `start`.
    pub fn add<T>(
        &mut self,
        aggregate: &impl Combine<T, State = S>,
        start: i64,
        sums: Sums<K, S>,
    ) -> Result<(), BoxError> {
        let count = if aggregate.is_large() { sums.len() } else { sums.len().min(SAMPLED_KEYS) };
        let sizes = sums.iter().take(count).map(|(key, sum)| Ok(footprint(key)? + footprint(sum)?));
        let bytes_per_key = sizes.sum::<Result<u64, BoxError>>()?.div_ceil(count.max(1) as u64);
        let (slice, bytes) = self.slices.entry(start).or_default();
        let (keys_before, keys_added) = (slice.len(), sums.len());
        if slice.is_empty() {
            *slice = sums;
        } else {
            sums.into_iter().for_each(|(key, sum)| add_to(slice, aggregate, key, sum));
        }
        let grown = if aggregate.is_large() { keys_added } else { slice.len() - keys_before };
        *bytes += grown as u64 * bytes_per_key;
        self.bytes += grown as u64 * bytes_per_key;
        Ok(())
    }

    /// Forgets the slices of settled windows, and then the oldest until the rest fit. Says whether
    /// any had to go for want of room.
    pub fn trim(&mut self, grid: &Grid, settled_until: Time, most_bytes: u64) -> bool {
        let mut is_full = false;
        while let Some(oldest) = self.slices.first_entry() {
            let is_needed = grid.last_end(*oldest.key()) > settled_until;
            if is_needed && self.bytes <= most_bytes {
                break;
            }
            is_full |= is_needed;
            let (start, (_, bytes)) = oldest.remove_entry();
            self.bytes -= bytes;
            self.floor = self.floor.max(start + 1);
        }
        is_full
    }

    /// A key's ring for the sliding window that starts at `position`, unless that would be empty.
    pub fn ring<T>(
        &self,
        aggregate: &impl Combine<T, State = S>,
        position: i64,
        key: &K,
    ) -> Option<Ring<S>> {
        let mut ring = Ring::default();
        for (&start, (sums, _)) in self.slices.range(position..) {
            sums.get(key).into_iter().for_each(|sum| ring.push(aggregate, start, sum.clone()));
        }
        (!ring.is_empty()).then_some(ring)
    }

    /// A copy of what the stale windows have, for the keys that have changed or for all.
    pub fn reopen(&self, grid: &Grid, stale: &Stale<K>, has_all_keys: bool) -> Open<K, S> {
        let is_healed = stale.first_healed.is_some();
        let all_changed: BTreeSet<_> = stale.changes.values().flatten().cloned().collect();
        let copy = |(&start, (sums, _)): (&i64, &(Sums<K, S>, u64))| {
            let is_shared = is_healed || grid.overlaps();
            let keys = if is_shared { &all_changed } else { stale.changes.get(&start)? };
            let found = keys.iter().filter_map(|key| Some((key.clone(), sums.get(key)?.clone())));
            Some((start, if has_all_keys || is_healed { sums.clone() } else { found.collect() }))
        };
        let later = self.slices.range(grid.positions(stale.next_window).start..);
        let slices = later.filter_map(copy).collect();
        Open { slices, rings: BTreeMap::new(), next_window: stale.next_window }
    }
}
