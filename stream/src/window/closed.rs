//! The slices of windows that have given their results, kept so that late events can correct those.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Grid;
use super::open::{Open, Sums, add_to};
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

/// The results that are to be given again: for each slice that has changed, the keys.
pub type Changes<K> = BTreeMap<i64, BTreeSet<K>>;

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

    /// The keys that each slice has, from a position on.
    pub fn keys_from(&self, position: i64) -> impl Iterator<Item = (i64, BTreeSet<K>)> {
        let slices = self.slices.range(position..);
        slices.map(|(&start, (sums, _))| (start, sums.keys().cloned().collect()))
    }

    /// A copy of all that the windows which cover the changes have, for the keys that changed or
    /// for all. Sliding windows get the later slices too, since their rings are made anew.
    pub fn reopen(&self, grid: &Grid, changes: &Changes<K>, has_all_keys: bool) -> Open<K, S> {
        let pick = |sums: &Sums<K, S>, keys: &BTreeSet<K>| match has_all_keys {
            true => sums.clone(),
            false => {
                let found =
                    keys.iter().filter_map(|key| Some((key.clone(), sums.get(key)?.clone())));
                HashMap::from_iter(found)
            }
        };
        let slices = match changes.first_key_value() {
            Some((&first, _)) if grid.overlaps() => {
                let keys = changes.values().flatten().cloned().collect();
                let from = grid.positions(grid.windows_at(first).start).start;
                let later = self.slices.range(from..);
                later.map(|(&start, (sums, _))| (start, pick(sums, &keys))).collect()
            }
            _ => (changes.iter())
                .filter_map(|(start, keys)| Some((*start, pick(&self.slices.get(start)?.0, keys))))
                .collect(),
        };
        Open { slices, rings: BTreeMap::new(), next_window: i64::MIN }
    }
}
