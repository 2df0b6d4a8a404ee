//! Finds a job's number from the id of its event, which is all that members know.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use bfsiena_wire::{EventId, PublisherId};
use foldhash::fast::FixedState;

/// So many of a publisher's events in a row share an entry, and with it a cache miss.
const BLOCK: u64 = 8;
const NONE: u64 = u64::MAX;

#[derive(Default)]
pub struct Numbers {
    blocks: HashMap<(PublisherId, u64), [u64; BLOCK as usize], FixedState>,
}

impl Numbers {
    pub fn get(&self, id: EventId) -> Option<u64> {
        let (key, at) = place(id);
        Some(self.blocks.get(&key)?[at]).filter(|&number| number != NONE)
    }

    /// Says whether the id is new. One that is not keeps its number.
    pub fn add(&mut self, id: EventId, number: u64) -> bool {
        let (key, at) = place(id);
        let slot = &mut self.blocks.entry(key).or_insert([NONE; _])[at];
        let is_new = *slot == NONE;
        if is_new {
            *slot = number;
        }
        is_new
    }

    pub fn remove(&mut self, id: EventId) {
        let (key, at) = place(id);
        if let Entry::Occupied(mut block) = self.blocks.entry(key) {
            block.get_mut()[at] = NONE;
            if *block.get() == [NONE; _] {
                block.remove();
            }
        }
    }
}

fn place((publisher, number): EventId) -> ((PublisherId, u64), usize) {
    ((publisher, number / BLOCK), (number % BLOCK) as usize)
}
