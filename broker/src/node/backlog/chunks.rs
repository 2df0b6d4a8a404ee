//! The backlog of a durable subscription, as far as no member has come to it. Only a few words
//! about each chunk are in memory, and the events of the first few.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bfsiena_wire::{Excerpt, JournalId, PublisherId};

use super::{Gauge, Label, Level, MAX_CACHED_BYTES, MAX_UNSTORED_BYTES, Parcel, Share};
use crate::store::spool::Key;

/// New events stay in memory while a backlog with members is shorter than this.
const MAX_FRESH_BYTES: u64 = 16 << 20;
/// So much is read ahead of the members, half of it at a time.
const READ_AHEAD_BYTES: u64 = 4 << 20;

pub struct Chunks {
    pub level: Level,
    chunks: VecDeque<Chunk>,
    events: u64,
    /// How many at the front are in memory or have been asked for, and their weight.
    near: (usize, u64),
    cached: Gauge,
    unstored: Gauge,
}

/// One subscription's share of a parcel.
pub struct Chunk {
    pub label: Label,
    pub time_us: u64,
    pub(super) parcel: Arc<Parcel>,
    pub contents: Contents,
}

pub enum Contents {
    OnDisk,
    Loaded(Arc<Loaded>),
    Damaged,
}

/// The events of a chunk. They keep their parcel on disk.
pub struct Loaded {
    pub journal: JournalId,
    pub events: Excerpt,
    pub(super) _parcel: Arc<Parcel>,
    pub(super) _share: Share,
}

impl Chunk {
    pub fn new(label: Label, time_us: u64, parcel: Arc<Parcel>) -> Self {
        Self { label, time_us, parcel, contents: Contents::OnDisk }
    }

    pub fn key(&self) -> Key {
        self.parcel.key()
    }

    /// `None` means that its parcel is damaged.
    pub fn load(&mut self, loaded: Option<Arc<Loaded>>) {
        self.contents = loaded.map_or(Contents::Damaged, Contents::Loaded);
    }

    /// Its events, unless they are on disk or damaged.
    pub fn loaded(&self) -> Option<&Arc<Loaded>> {
        if let Contents::Loaded(loaded) = &self.contents { Some(loaded) } else { None }
    }

    fn is_on_disk(&self) -> bool {
        matches!(self.contents, Contents::OnDisk)
    }
}

impl Chunks {
    pub(super) fn new(level: Level, cached: Gauge, unstored: Gauge) -> Self {
        Self { level, chunks: VecDeque::new(), events: 0, near: (0, 0), cached, unstored }
    }

    pub fn events(&self) -> u64 {
        self.events
    }

    pub fn front(&self) -> Option<&Chunk> {
        self.chunks.front()
    }

    /// The number after the fewest chunks that have so many jobs, or so many bytes.
    pub fn reach(&self, mut jobs: u64, mut bytes: u64) -> Option<u64> {
        let needed = self.chunks.iter().take_while(|chunk| {
            let is_needed = jobs > 0 && bytes > 0;
            jobs = jobs.saturating_sub(chunk.label.count.into());
            bytes = bytes.saturating_sub(chunk.label.weight);
            is_needed
        });
        needed.last().map(|chunk| chunk.label.first + u64::from(chunk.label.count))
    }

    /// Whether the disk keeps up.
    pub fn can_store(&self) -> bool {
        self.unstored.bytes() < MAX_UNSTORED_BYTES
    }

    /// Whether the events of a new chunk are worth keeping in memory.
    pub fn is_short(&self) -> bool {
        self.level.bytes() < MAX_FRESH_BYTES && self.cached.bytes() < MAX_CACHED_BYTES
    }

    pub fn push(
        &mut self,
        chunk: Chunk,
        payer: Option<(JournalId, PublisherId)>,
        uptime: Duration,
    ) {
        self.level.add(chunk.label.weight, payer, uptime);
        self.events += u64::from(chunk.label.count);
        self.chunks.push_back(chunk);
    }

    /// Takes the first chunk, unless it has yet to be read.
    pub fn pop(&mut self) -> Option<Chunk> {
        let chunk = self.chunks.pop_front_if(|chunk| !chunk.is_on_disk())?;
        self.level.remove(chunk.label.weight);
        self.events -= u64::from(chunk.label.count);
        if self.near.0 > 0 {
            self.near = (self.near.0 - 1, self.near.1 - chunk.label.weight);
        }
        Some(chunk)
    }

    /// Whether it is time to [read ahead](Self::read_ahead).
    pub fn is_running_low(&self) -> bool {
        let ahead = self.read_ahead_bytes() / 2;
        self.near.0 < self.chunks.len() && self.near.1 <= ahead
    }

    /// The next chunks to be read, each by its first number and its parcel's key.
    pub fn read_ahead(&mut self, stored_through: u64) -> Vec<(u64, Key)> {
        let mut wanted = Vec::new();
        while self.near.1 <= self.read_ahead_bytes()
            && let Some(chunk) = self.chunks.get(self.near.0)
            && (!chunk.is_on_disk() || chunk.parcel.number <= stored_through)
        {
            wanted.extend(chunk.is_on_disk().then(|| (chunk.label.first, chunk.key())));
            self.near = (self.near.0 + 1, self.near.1 + chunk.label.weight);
        }
        wanted
    }

    /// The chunk that starts with this number.
    pub fn get_mut(&mut self, first: u64) -> Option<&mut Chunk> {
        let at = self.chunks.binary_search_by_key(&first, |chunk| chunk.label.first).ok()?;
        self.chunks.get_mut(at)
    }

    /// What was asked for will not come, and must be asked for again.
    pub fn forget_reads(&mut self) {
        self.near = (0, 0);
    }

    fn read_ahead_bytes(&self) -> u64 {
        if self.cached.bytes() < MAX_CACHED_BYTES { READ_AHEAD_BYTES } else { 0 }
    }
}
