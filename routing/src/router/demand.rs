//! Which homes want each filter of a router's index.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::{Slot, grown};
use crate::FilterId;

const SEVERAL: u16 = u16::MAX;

#[derive(Default)]
pub struct Demand {
    /// By [`FilterId`]: each home once, in ascending order.
    homes: Vec<SmallVec<[Slot; 2]>>,
    /// By [`FilterId`]: the home, if only one wants it, or else [`SEVERAL`]. Every match looks
    /// here, and at two bytes a filter it stays in the cache.
    sole_home: Vec<u16>,
    /// How many more times a home has asked for a filter, which may stand for thousands of its own.
    repeats: BTreeMap<(FilterId, Slot), usize>,
}

impl Demand {
    pub fn homes(&self, filter: FilterId) -> &[Slot] {
        &self.homes[filter.index()]
    }

    /// The homes that want any of the filters, in ascending order.
    #[inline]
    pub fn homes_of<'a>(&self, filters: &[FilterId], homes: &'a mut Vec<Slot>) -> &'a [Slot] {
        homes.clear();
        for &filter in filters {
            match self.sole_home[filter.index()] {
                SEVERAL => homes.extend(self.homes(filter)),
                home if homes.last() == Some(&home.into()) => {}
                home => homes.push(home.into()),
            }
        }
        if homes.len() > 1 {
            homes.sort_unstable();
            homes.dedup();
        }
        homes
    }

    /// Returns whether the home did not want the filter before.
    pub fn add(&mut self, slot: Slot, filter: FilterId) -> bool {
        let homes = grown(&mut self.homes, filter);
        let Err(at) = homes.binary_search(&slot) else {
            *self.repeats.entry((filter, slot)).or_default() += 1;
            return false;
        };
        homes.insert(at, slot);
        *grown(&mut self.sole_home, filter) = sole(homes);
        true
    }

    /// Undoes one [`add`](Self::add), and returns whether the home no longer wants the filter.
    pub fn remove(&mut self, slot: Slot, filter: FilterId) -> bool {
        if let Some(repeats) = self.repeats.remove(&(filter, slot)) {
            self.repeats.extend((repeats > 1).then(|| ((filter, slot), repeats - 1)));
            return false;
        }
        let homes = &mut self.homes[filter.index()];
        homes.remove(homes.binary_search(&slot).expect("only an installed filter is retired"));
        self.sole_home[filter.index()] = sole(homes);
        true
    }
}

fn sole(homes: &[Slot]) -> u16 {
    if let &[home] = homes { home.try_into().unwrap_or(SEVERAL) } else { SEVERAL }
}
