//! How full one backlog is, and what follows from that.

use std::time::Duration;

use bfsiena_wire::{JournalId, PublisherId};

use super::{Gauge, Pacer};
use crate::Config;

/// A backlog holds at most this many times the room that is left in its pool. So large ones stop
/// growing before the pool is full, and a small one always has room.
const SHARE_OF_FREE: u64 = 2;
/// A catch-up is not worth asking for with less room than this, unless the bound is small. With
/// more, each that a slow reader causes would keep a core from live events for milliseconds.
const MIN_APPETITE_BYTES: u64 = 128 << 10;

/// The room that backlogs of one kind have together.
pub struct Pool {
    used: Gauge,
    capacity_bytes: u64,
    /// The most for one of them.
    limit_bytes: u64,
}

pub struct Level {
    pool: Pool,
    bytes: u64,
    pub pacer: Pacer,
    /// Its subscription began in the past and has yet to catch up. That paces nobody.
    pub is_history: bool,
    /// It has turned events away, and its subscription has not caught up since.
    pub is_full: bool,
}

impl Pool {
    pub fn new(used: Gauge, capacity_bytes: u64, config: &Config) -> Self {
        let limit_bytes = config.backlog_bytes.unwrap_or(capacity_bytes / 4);
        Self { used, capacity_bytes, limit_bytes }
    }

    fn free_bytes(&self) -> u64 {
        self.capacity_bytes.saturating_sub(self.used.bytes())
    }
}

impl Level {
    pub fn new(pool: Pool) -> Self {
        Self { pool, bytes: 0, pacer: Pacer::default(), is_history: false, is_full: false }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn limit_bytes(&self) -> u64 {
        self.pool.limit_bytes
    }

    /// One that paces its publishers may pass its bound, by what they had sent before they heard.
    pub fn has_room(&self, is_pacing: bool) -> bool {
        let slack = if is_pacing { self.pool.capacity_bytes / 2 } else { 0 };
        self.pool.free_bytes() > 0 && self.bytes < self.bound().max(slack)
    }

    /// The bytes to ask of a replay, if it is time for one. History stops short of pacing, and
    /// anything else goes on to where pacing lets it catch up with the publishers.
    pub fn appetite(&self, max_history_bytes: u64) -> Option<u64> {
        let limit = match self.is_history && !self.pacer.is_on() {
            true => (self.bound() / 4).min(max_history_bytes),
            false => self.bound() / 4 * 3,
        };
        let room = limit.saturating_sub(self.bytes);
        (room > 0 && room >= (limit / 4).min(MIN_APPETITE_BYTES)).then_some(room)
    }

    /// `payer` is the publisher to be paced for it, if any.
    pub fn add(&mut self, bytes: u64, payer: Option<(JournalId, PublisherId)>, uptime: Duration) {
        self.bytes += bytes;
        if let Some(payer) = payer {
            self.pacer.charge(payer, bytes, self.fill(), uptime);
        }
    }

    pub fn remove(&mut self, bytes: u64) {
        self.bytes -= bytes;
        self.pacer.earn(bytes);
    }

    /// Credits the publishers with what has been removed.
    pub fn settle(&mut self) {
        if self.pacer.is_on() {
            self.pacer.settle(self.fill());
        }
    }

    fn bound(&self) -> u64 {
        self.pool.limit_bytes.min(SHARE_OF_FREE.saturating_mul(self.pool.free_bytes()))
    }

    fn fill(&self) -> f64 {
        self.bytes as f64 / self.bound().max(1) as f64
    }
}
