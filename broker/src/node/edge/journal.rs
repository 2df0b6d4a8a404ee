//! The journal: the events of this broker's publishers, numbered, in a ring in memory.

use std::collections::VecDeque;

use bfsiena_wire::{JournalId, Run, Selection, Source};
use bytes::Bytes;

pub struct Journal {
    pub id: JournalId,
    /// Boxed, so that growing the ring is too quick to delay an event.
    entries: VecDeque<Box<Entry>>,
    capacity_bytes: u64,
    /// The last event dropped, and when it was taken.
    evicted: (u64, u64),
    head: u64,
    end_offset: u64,
}

/// One batch of one publisher.
pub struct Entry {
    pub source: Source,
    pub run: Run,
    pub records: Bytes,
    /// When it was appended. Unlike the wall clock this never goes back, so it can be searched.
    time_us: u64,
    offset: u64,
}

impl Entry {
    pub fn events(&self) -> Selection<'_> {
        let runs = std::slice::from_ref(&self.run);
        Selection { source: &self.source, runs, labels: &[], records: &self.records }
    }
}

impl Journal {
    pub fn new(id: JournalId, capacity_bytes: u64) -> Self {
        Self {
            id,
            entries: VecDeque::new(),
            capacity_bytes,
            evicted: (0, 0),
            head: 0,
            end_offset: 0,
        }
    }

    /// What an entry with these records counts for: its bookkeeping too.
    pub fn weight(records: &[u8]) -> u64 {
        (size_of::<Entry>() + records.len()) as u64
    }

    /// Numbers `count` events, and drops the oldest entries that no longer fit.
    pub fn append(&mut self, source: Source, count: u32, records: Bytes, now_us: u64) {
        let (offset, time_us) = (self.end_offset, now_us.max(self.latest_us()));
        self.end_offset += Self::weight(&records);
        while let Some(oldest) = self
            .entries
            .pop_front_if(|oldest| self.end_offset - oldest.offset > self.capacity_bytes)
        {
            self.evicted = (oldest.run.last(), oldest.time_us);
        }
        let run = Run { first: self.head + 1, count, bytes: 0..records.len(), label: 0..0 };
        self.head = run.last();
        self.entries.push_back(Box::new(Entry { source, run, records, time_us, offset }));
    }

    pub fn newest(&self) -> Option<&Entry> {
        self.entries.back().map(Box::as_ref)
    }

    /// The number of the newest event.
    pub fn head(&self) -> u64 {
        self.head
    }

    /// The number of the last event that has been dropped.
    pub fn evicted(&self) -> u64 {
        self.evicted.0
    }

    pub fn capacity_bytes(&self) -> u64 {
        self.capacity_bytes
    }

    pub fn latest_us(&self) -> u64 {
        self.entries.back().map_or(0, |entry| entry.time_us)
    }

    pub fn oldest_us(&self) -> Option<u64> {
        self.entries.front().map(|entry| entry.time_us)
    }

    /// The entries with events beyond `position`.
    pub fn after(&self, position: u64) -> impl Iterator<Item = &Entry> {
        self.entries
            .range(self.entries.partition_point(|entry| entry.run.last() <= position)..)
            .map(Box::as_ref)
    }

    /// The weight of the entries with events beyond `position`.
    pub fn bytes_after(&self, position: u64) -> u64 {
        self.after(position).next().map_or(0, |entry| self.end_offset - entry.offset)
    }

    /// The weight of everything ever appended.
    pub fn end_offset(&self) -> u64 {
        self.end_offset
    }

    /// The position before the first event taken at `time_us` or later; 0 if that one is gone.
    pub fn position_at(&self, time_us: u64) -> u64 {
        if self.evicted.1 >= time_us {
            return 0;
        }
        let first = self.entries.partition_point(|entry| entry.time_us < time_us);
        self.entries.get(first).map_or(self.head, |entry| entry.run.first - 1)
    }
}
