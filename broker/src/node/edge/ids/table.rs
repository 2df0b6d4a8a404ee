//! The ids in memory, in the order of the journal.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;

use super::Digest;

/// Bounds the time under the lock. An id that waits for its turn to go matches nothing meanwhile.
const MAX_EXPIRIES_PER_TICK: usize = 16_384;

/// An id, with the place and the time at which the journal took its event.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub digest: Digest,
    pub position: u64,
    pub time_us: u64,
}

pub struct Table {
    age_us: u64,
    pub capacity: usize,
    sightings: VecDeque<Sighting>,
    /// How many have left the front of `sightings`.
    removed: u64,
    /// For each id, the index of its latest sighting plus `removed`.
    latest: HashMap<Digest, u64>,
    /// How many ids have had to make room before their time was over.
    pub evicted: u64,
}

impl Table {
    pub fn new(age: Duration, capacity: usize) -> Self {
        Self {
            age_us: age.as_micros().try_into().unwrap_or(u64::MAX),
            capacity,
            sightings: VecDeque::new(),
            removed: 0,
            latest: HashMap::default(),
            evicted: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.sightings.len()
    }

    /// The time of the oldest events whose ids still count.
    pub fn horizon_us(&self, now_us: u64) -> u64 {
        now_us.saturating_sub(self.age_us)
    }

    pub fn contains(&self, digest: Digest, now_us: u64) -> bool {
        self.latest.get(&digest).is_some_and(|serial| {
            self.sightings[(serial - self.removed) as usize].time_us >= self.horizon_us(now_us)
        })
    }

    /// Adds the journal's next id. In a full table, the oldest makes room.
    pub fn insert(&mut self, sighting: Sighting, now_us: u64) {
        let last = self.sightings.back().map_or(0, |last| last.position);
        assert!(sighting.position > last, "ids come in the order of the journal");
        if self.len() >= self.capacity {
            self.evicted += u64::from(!self.is_oldest_expired(now_us));
            self.remove_oldest();
        }
        self.latest.insert(sighting.digest, self.removed + self.len() as u64);
        self.sightings.push_back(sighting);
    }

    pub fn retract(&mut self, position: u64) {
        while let Some(refused) = self.sightings.pop_back_if(|last| last.position > position) {
            self.latest.remove(&refused.digest);
        }
    }

    pub fn expire(&mut self, now_us: u64) {
        for _ in 0..MAX_EXPIRIES_PER_TICK {
            if !self.is_oldest_expired(now_us) {
                break;
            }
            self.remove_oldest();
        }
        if self.sightings.is_empty() {
            self.sightings.shrink_to_fit();
            self.latest.shrink_to_fit();
        }
    }

    /// The ids of the events in `(after, through]`.
    pub fn between(&self, after: u64, through: u64) -> impl ExactSizeIterator<Item = &Sighting> {
        let index = |position| self.sightings.partition_point(|it| it.position <= position);
        self.sightings.range(index(after)..index(through))
    }

    fn is_oldest_expired(&self, now_us: u64) -> bool {
        self.sightings.front().is_some_and(|oldest| oldest.time_us < self.horizon_us(now_us))
    }

    fn remove_oldest(&mut self) {
        let Some(Sighting { digest, .. }) = self.sightings.pop_front() else { return };
        // The id may have expired and been published anew.
        if self.latest.get(&digest) == Some(&self.removed) {
            self.latest.remove(&digest);
        }
        self.removed += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A table for 3 ids of 10 µs, which is given each id at its time.
    fn table(ids: &[(u8, u64)]) -> Table {
        let mut table = Table::new(Duration::from_micros(10), 3);
        for (position, &(id, time_us)) in (1..).zip(ids) {
            table.insert(Sighting { digest: Digest([id; 16]), position, time_us }, time_us);
        }
        table
    }

    fn known(table: &Table, now_us: u64) -> Vec<u8> {
        (0..10).filter(|&id| table.contains(Digest([id; 16]), now_us)).collect()
    }

    #[test]
    fn an_id_counts_for_its_time_whether_or_not_it_has_been_removed() {
        let table = table(&[(1, 100), (2, 105)]);
        assert_eq!(known(&table, 110), [1, 2]);
        assert_eq!(known(&table, 111), [2]);
    }

    #[test]
    fn an_id_that_is_published_anew_outlives_its_first_sighting() {
        let mut table = table(&[(1, 100), (1, 120)]);
        table.expire(121);
        assert_eq!((table.len(), known(&table, 121)), (1, vec![1]));
    }

    #[test]
    fn only_an_id_that_still_counts_is_evicted() {
        let table = table(&[(1, 100), (2, 120), (3, 120), (4, 120), (5, 120)]);
        assert_eq!((table.evicted, known(&table, 120)), (1, vec![3, 4, 5]));
    }

    #[test]
    fn a_retraction_keeps_what_was_committed() {
        let mut table = table(&[(1, 100), (2, 100), (3, 100)]);
        table.retract(1);
        assert_eq!(known(&table, 100), [1]);
    }
}
