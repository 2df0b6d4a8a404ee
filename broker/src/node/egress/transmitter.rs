//! What waits for one connection's socket. It has a lock of its own, so a writer never waits for
//! the node, nor the node for a writer.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};

use bfsiena_wire::Outbox;
use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};

/// Further datagrams are lost while this many wait for a connection's writer.
const MAX_DATAGRAMS: usize = 32_768;

/// The writing side of one connection.
#[derive(Clone, Default)]
pub struct Transmitter(Arc<Mutex<Outgoing>>);

#[derive(Default)]
pub(super) struct Outgoing {
    pub outbox: Outbox,
    /// `None` unless the connection can carry datagrams.
    pub datagrams: Option<Vec<Bytes>>,
    pub writer: Option<Waker>,
    pub is_closed: bool,
}

impl Transmitter {
    /// Moves what should be written into `chunks`. `Ready(false)` means that nothing will follow.
    pub fn poll(&self, waker: &Waker, chunks: &mut VecDeque<Bytes>) -> Poll<bool> {
        let mut outgoing = self.lock();
        let is_idle =
            outgoing.outbox.is_empty() && outgoing.datagrams.as_ref().is_none_or(Vec::is_empty);
        if is_idle && !outgoing.is_closed {
            outgoing.writer = Some(waker.clone());
            return Poll::Pending;
        }
        outgoing.outbox.drain_into(chunks);
        Poll::Ready(!outgoing.is_closed)
    }

    /// The connection can carry datagrams. Its driver must then [take](Self::take_datagrams) them
    /// whenever [`poll`](Self::poll) is ready, and send them first.
    pub fn allow_datagrams(&self) {
        self.lock().datagrams = Some(Vec::new());
    }

    /// The datagrams that should be sent.
    pub fn take_datagrams(&self) -> Vec<Bytes> {
        self.lock().datagrams.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub(super) fn new(outbox: Outbox) -> Self {
        Self(Arc::new(Mutex::new(Outgoing { outbox, ..Outgoing::default() })))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Outgoing> {
        self.0.lock()
    }

    pub(super) fn push_datagram(&self, datagram: Bytes) {
        if let Some(queue) = self.lock().datagrams.as_mut().filter(|q| q.len() < MAX_DATAGRAMS) {
            queue.push(datagram);
        }
    }
}
