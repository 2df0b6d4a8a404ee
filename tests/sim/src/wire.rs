//! A made-up connection: ordered and reliable until it is broken, with delay and a speed limit.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::{Bytes, BytesMut};

/// What a socket takes before its writer has to wait.
const SOCKET_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Party {
    Host(usize),
    App(usize),
}

#[derive(Clone, Copy)]
pub struct Quality {
    pub delay: Duration,
    pub bytes_per_second: u64,
}

pub struct Wire {
    pub ends: [End; 2],
    pub quality: Quality,
    pub made_at: Duration,
    /// Nothing arrives before this.
    pub stalled_until: Duration,
    /// Nothing will arrive any more, and neither end is told.
    pub is_dead: bool,
}

pub struct End {
    pub party: Party,
    pub is_open: bool,
    /// On its way to this end, with the time of arrival. `None` is the end of the stream.
    coming: VecDeque<(Duration, Option<Bytes>)>,
    coming_bytes: usize,
    /// When the last byte toward this end has left its sender.
    busy_until: Duration,
    pub input: BytesMut,
}

impl Wire {
    pub fn new(parties: [Party; 2], quality: Quality, now: Duration) -> Self {
        let ends = parties.map(|party| End {
            party,
            is_open: true,
            coming: VecDeque::new(),
            coming_bytes: 0,
            busy_until: now,
            input: BytesMut::new(),
        });
        Self { ends, quality, made_at: now, stalled_until: now, is_dead: false }
    }

    pub fn is_sound(&self, now: Duration) -> bool {
        !self.is_dead && self.stalled_until <= now && self.ends.iter().all(|end| end.is_open)
    }

    pub fn takes_writes(&self, from: usize) -> bool {
        self.ends[1 - from].coming_bytes < SOCKET_BYTES
    }

    /// Returns when it will arrive.
    pub fn send(&mut self, from: usize, bytes: Option<Bytes>, now: Duration) -> Duration {
        let (to, len) = (&mut self.ends[1 - from], bytes.as_ref().map_or(0, Bytes::len));
        let sending =
            Duration::from_nanos(len as u64 * 1_000_000_000 / self.quality.bytes_per_second);
        to.busy_until = to.busy_until.max(now) + sending;
        to.coming_bytes += len;
        to.coming.push_back((to.busy_until + self.quality.delay, bytes));
        to.busy_until + self.quality.delay
    }

    /// Moves what has arrived into an end's input. `Some(false)` is the end of the stream.
    pub fn arrive(&mut self, side: usize, now: Duration) -> Option<bool> {
        let end = &mut self.ends[side];
        let (_, bytes) = end.coming.pop_front_if(|(due, _)| *due <= now && !self.is_dead)?;
        let Some(bytes) = bytes else { return Some(false) };
        end.coming_bytes -= bytes.len();
        end.input.extend_from_slice(&bytes);
        Some(true)
    }
}
