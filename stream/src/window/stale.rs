//! The results of closed windows that are to be given again.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Grid;
use crate::Key;

#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "K: Key")]
pub struct Stale<K> {
    /// For each slice that late events have changed, the keys.
    pub changes: BTreeMap<i64, BTreeSet<K>>,
    /// From this window on, results were partial for want of events that have now come.
    pub first_healed: Option<i64>,
    /// No earlier window is left to do.
    pub next_window: i64,
}

impl<K> Default for Stale<K> {
    fn default() -> Self {
        Self { changes: BTreeMap::new(), first_healed: None, next_window: i64::MAX }
    }
}

impl<K: Key> Stale<K> {
    pub fn is_empty(&self) -> bool {
        self.next_window == i64::MAX
    }

    pub fn change(&mut self, grid: &Grid, slice: i64, keys: impl Iterator<Item = K>) {
        self.changes.entry(slice).or_default().extend(keys);
        self.next_window = self.next_window.min(grid.windows_at(slice).start);
    }

    pub fn heal(&mut self, first: i64) {
        self.first_healed = Some(self.first_healed.map_or(first, |other| other.min(first)));
        self.next_window = self.next_window.min(first);
    }

    /// No window from this one on is stale.
    pub fn end(&self, grid: &Grid) -> i64 {
        let last = self.changes.last_key_value().filter(|_| self.first_healed.is_none());
        last.map_or(i64::MAX, |(&slice, _)| grid.windows_at(slice).end)
    }
}
