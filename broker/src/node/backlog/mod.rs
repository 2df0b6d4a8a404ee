//! What a home keeps for subscriptions that are slow or away, so that it can always read its edges
//! at the network's speed.
//!
//! The events of a batch that anyone has to wait for are [packed](pack) into parcels, each once
//! however many want it. A subscription queues its share of each: a plain one in a [`Line`] in
//! memory, and a durable one in [`Chunks`] whose parcels are in the spool.

mod chunks;
mod gauge;
mod level;
mod line;
mod pacer;
mod parcel;

use std::collections::BTreeMap;
use std::sync::Arc;

use bfsiena_wire::status::BacklogStatus;
use bfsiena_wire::{Excerpt, JournalId};
use parking_lot::Mutex;

pub use self::chunks::{Chunk, Chunks, Loaded};
use self::gauge::Gauge;
pub use self::gauge::Share;
pub use self::level::Level;
use self::level::Pool;
pub use self::line::{Item, Line};
pub use self::pacer::Pacer;
pub use self::parcel::{Label, Packed, Portion, Taker, pack, unpack};
use crate::Config;
use crate::node::log::Spooling;
use crate::node::overlay::Net;
use crate::store::spool::{Change, Heads, Key};

/// Durable subscriptions take no more while this much has yet to reach the disk. Publishers are
/// paced from half of it.
const MAX_UNSTORED_BYTES: u64 = 64 << 20;
/// The events of durable subscriptions that stay in memory, to spare reading them back.
const MAX_CACHED_BYTES: u64 = 128 << 20;

/// All backlogs of one home, taken together.
#[derive(Default)]
pub struct Stock {
    memory: Gauge,
    disk: Gauge,
    cached: Gauge,
    unstored: Gauge,
    /// The numbers of the last parcel, and of the last that is on disk.
    last_parcel: u64,
    stored_through: u64,
    /// The parcels that the log has yet to get.
    unsent: Vec<(Change, Share)>,
    /// The last one that it has got, and the size of those that it has not completed.
    sent: (u64, Vec<Share>),
    freed: Arc<Mutex<Vec<u64>>>,
    /// It slows publishers to the speed of the disk.
    pub pacer: Pacer,
    /// The disk takes nothing, which is no reason to stop publishers elsewhere.
    pub is_failing: bool,
}

/// A parcel in the spool. It is removed from there when the last subscription lets go of it.
pub struct Parcel {
    number: u64,
    _share: Share,
    freed: Arc<Mutex<Vec<u64>>>,
}

impl Drop for Parcel {
    fn drop(&mut self) {
        self.freed.lock().push(self.number);
    }
}

impl Parcel {
    /// Parcels belong to no one subscription.
    const OWNER: u64 = 0;

    pub fn key(&self) -> Key {
        Self::key_of(self.number)
    }

    fn key_of(number: u64) -> Key {
        Key { owner: Self::OWNER, kind: 0, number }
    }
}

impl Stock {
    pub fn line(&self, config: &Config) -> Line {
        let pool = Pool::new(self.memory.clone(), config.backlog_memory_bytes, config);
        Line::new(Level::new(pool))
    }

    pub fn chunks(&self, config: &Config) -> Chunks {
        let pool = Pool::new(self.disk.clone(), config.backlog_disk_bytes, config);
        Chunks::new(Level::new(pool), self.cached.clone(), self.unstored.clone())
    }

    /// Counts a parcel that stays in memory.
    pub fn keep(&self, packed: &Packed) -> Arc<Share> {
        Arc::new(self.memory.share(packed.weight()))
    }

    /// Counts something else that a durable subscription keeps on disk.
    pub fn disk_share(&self, bytes: u64) -> Share {
        self.disk.share(bytes)
    }

    /// Has a parcel written to the spool, with a label for each of its shares.
    pub fn store(&mut self, net: &Net, packed: &Packed, labels: &[Label]) -> Arc<Parcel> {
        self.last_parcel += 1;
        let weight = packed.weight();
        let change = Change::Put(Parcel::key_of(self.last_parcel), packed.to_record(labels));
        self.unsent.push((change, self.unstored.share(weight)));
        let publisher = (packed.journal, packed.source.origin.publisher);
        self.pacer.charge(publisher, weight, self.unstored_fill(), net.now.uptime);
        self.parcel(self.last_parcel, weight)
    }

    /// Finds the parcels of an earlier run, and returns the chunks of each subscription in their
    /// order. A parcel is removed once nobody has a chunk of it.
    pub fn restore(&mut self, heads: &Heads) -> BTreeMap<u64, Vec<Chunk>> {
        let mut by_owner: BTreeMap<u64, Vec<Chunk>> = BTreeMap::new();
        for (key, head) in heads.range(Key::all_of(Parcel::OWNER)) {
            self.last_parcel = key.number;
            let (weight, time_us, labels) = parcel::read_head(head).unwrap_or_default();
            let parcel = self.parcel(key.number, weight);
            for label in labels {
                let chunk = Chunk::new(label, time_us, parcel.clone());
                by_owner.entry(label.owner).or_default().push(chunk);
            }
        }
        self.stored_through = self.last_parcel;
        self.sent.0 = self.last_parcel;
        by_owner
    }

    /// Events that have been read back, or need not be.
    pub fn loaded(&self, chunk: &Chunk, journal: JournalId, events: Excerpt) -> Arc<Loaded> {
        let share = self.cached.share(chunk.label.weight);
        Arc::new(Loaded { journal, events, _parcel: chunk.parcel.clone(), _share: share })
    }

    pub fn stored_through(&self) -> u64 {
        self.stored_through
    }

    pub fn has_changes(&self) -> bool {
        !self.unsent.is_empty() || !self.freed.lock().is_empty()
    }

    /// Gives the log the parcels that have come and gone. The progress of the subscriptions that
    /// have let go of them belongs in the same commit.
    pub fn submit(&mut self, spool: &mut Spooling) {
        self.sent.0 = self.last_parcel;
        for (change, share) in self.unsent.drain(..) {
            spool.submit(change);
            self.sent.1.push(share);
        }
        let freed = std::mem::take(&mut *self.freed.lock());
        freed.into_iter().for_each(|number| spool.submit(Change::Remove(Parcel::key_of(number))));
    }

    /// The log has completed all that it has got.
    pub fn complete(&mut self) {
        self.stored_through = self.sent.0;
        self.pacer.earn(self.sent.1.drain(..).map(|share| share.bytes()).sum());
        self.pacer.settle(self.unstored_fill());
    }

    pub fn describe(&self, config: &Config, status: &mut BacklogStatus) {
        status.disk_bytes = self.disk.bytes();
        status.disk_capacity_bytes = config.backlog_disk_bytes;
        status.memory_bytes = self.memory.bytes();
        status.memory_capacity_bytes = config.backlog_memory_bytes;
    }

    fn parcel(&self, number: u64, weight: u64) -> Arc<Parcel> {
        Arc::new(Parcel { number, _share: self.disk.share(weight), freed: self.freed.clone() })
    }

    fn unstored_fill(&self) -> f64 {
        self.unstored.bytes() as f64 / MAX_UNSTORED_BYTES as f64
    }
}
