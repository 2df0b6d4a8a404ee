//! The journal: the events of this broker's publishers, numbered. The newest are in a ring in
//! memory, and with a data folder all that are kept are also on disk.

use std::collections::VecDeque;
use std::sync::Arc;

use bfsiena_wire::{Era, JournalId};

use crate::store::{Entry, Start, Store};

/// The size of the ring when there is a disk behind it.
const MAX_CACHE_BYTES: u64 = 64 << 20;

pub struct Journal {
    pub id: JournalId,
    store: Option<Arc<Store>>,
    /// Each with the weight of all before it.
    ring: VecDeque<(u64, Arc<Entry>)>,
    ring_bytes: u64,
    capacity_bytes: u64,
    /// The last event before the ring, and its time.
    floor: (u64, u64),
    head: u64,
    end_offset: u64,
}

impl Journal {
    pub(super) fn new(id: JournalId, capacity_bytes: u64, store: Option<Arc<Store>>) -> Self {
        let on_disk = store.as_ref().map(|store| store.catalog(|disk| (disk.head, disk.head_us)));
        let floor = on_disk.unwrap_or_default();
        Self {
            id,
            ring: VecDeque::new(),
            ring_bytes: capacity_bytes.min(on_disk.map_or(u64::MAX, |_| MAX_CACHE_BYTES)),
            capacity_bytes,
            store,
            floor,
            head: floor.0,
            end_offset: 0,
        }
    }

    /// What an entry with these records counts for: its bookkeeping too.
    pub fn weight(records: &[u8]) -> u64 {
        (size_of::<(u64, Entry)>() + records.len()) as u64
    }

    /// The ids that it had before, oldest first.
    pub fn earlier(&self) -> &[Era] {
        self.store.as_ref().map_or(&[], |store| &store.earlier)
    }

    /// Whether it may outlive this run of its broker.
    pub fn is_stored(&self) -> bool {
        self.store.is_some()
    }

    pub fn store(&self) -> Option<&Arc<Store>> {
        self.store.as_ref()
    }

    /// Adds the entry that was numbered next, and drops from the ring what no longer fits.
    pub(super) fn append(&mut self, entry: Entry) {
        assert_eq!(entry.run.first, self.head + 1, "the journal has no hole");
        let offset = self.end_offset;
        self.end_offset += Self::weight(&entry.records);
        while let Some(oldest) =
            self.ring.pop_front_if(|oldest| self.end_offset - oldest.0 > self.ring_bytes)
        {
            self.floor = (oldest.1.run.last(), oldest.1.time_us);
        }
        self.head = entry.run.last();
        self.ring.push_back((offset, Arc::new(entry)));
    }

    pub fn newest(&self) -> Option<&Entry> {
        self.ring.back().map(|newest| &*newest.1)
    }

    /// The number of the newest event.
    pub fn head(&self) -> u64 {
        self.head
    }

    /// The number of the last event that is not in memory.
    pub fn floor(&self) -> u64 {
        self.floor.0
    }

    /// The number of the last event that is gone, and a time that no event that is kept precedes.
    pub fn evicted(&self) -> (u64, Option<u64>) {
        let on_disk = self.store.as_ref().map(|store| store.catalog(|disk| disk.oldest()));
        let in_ring = (self.floor.0, self.ring.front().map(|oldest| oldest.1.time_us));
        on_disk.filter(|&(evicted, _)| evicted < in_ring.0).unwrap_or(in_ring)
    }

    pub fn capacity_bytes(&self) -> u64 {
        self.capacity_bytes
    }

    pub fn latest_us(&self) -> u64 {
        self.newest().map_or(self.floor.1, |entry| entry.time_us)
    }

    /// The entries in memory with events beyond `position`.
    pub fn after(&self, position: u64) -> impl DoubleEndedIterator<Item = &Arc<Entry>> {
        self.ring.range(self.index_after(position)..).map(|kept| &kept.1)
    }

    /// About the room that the events beyond `position` take.
    pub fn bytes_after(&self, position: u64) -> u64 {
        match self.store.as_ref().filter(|_| position < self.floor.0) {
            Some(store) => store.catalog(|disk| disk.bytes_after(position)),
            None => self.ring.get(self.index_after(position)).map_or(0, |e| self.end_offset - e.0),
        }
    }

    /// The weight of everything appended in this run.
    pub fn end_offset(&self) -> u64 {
        self.end_offset
    }

    /// Where the events taken at `time_us` or later start: at 0 if the first is gone, and still at
    /// that time if only the disk can tell.
    pub fn start_at(&self, time_us: u64) -> Start {
        if self.floor.1 >= time_us {
            let is_on_disk = self.store.is_some() && self.floor.0 > 0;
            return if is_on_disk { Start::Time(time_us) } else { Start::After(0) };
        }
        let first = self.ring.partition_point(|kept| kept.1.time_us < time_us);
        Start::After(self.ring.get(first).map_or(self.head, |kept| kept.1.run.first - 1))
    }

    fn index_after(&self, position: u64) -> usize {
        self.ring.partition_point(|kept| kept.1.run.last() <= position)
    }
}
