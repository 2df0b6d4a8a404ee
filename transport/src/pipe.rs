//! One direction of an in-process connection: a queue of chunks, bounded in bytes.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use bytes::{Bytes, BytesMut};
use parking_lot::Mutex;
use tokio::task::coop;

use crate::capacity::Capacity;

/// A writer waits while this much is queued. Chunks are never cut, so the last may overshoot.
pub(crate) const PIPE_BYTES: usize = 256 * 1024;
/// Smaller chunks are cheaper to copy together than to return from a read each.
const MIN_HANDOVER_BYTES: usize = 4 * 1024;

pub(crate) fn pipe() -> (Sender, Receiver) {
    let shared = Arc::new(Mutex::new(Shared::default()));
    (Sender(shared.clone()), Receiver { shared, taken: VecDeque::new() })
}

#[derive(Debug)]
pub(crate) struct Sender(Arc<Mutex<Shared>>);

impl Sender {
    /// Moves chunks into the pipe until none is left.
    pub(crate) fn poll_write(
        &self,
        cx: &mut Context<'_>,
        chunks: &mut VecDeque<Bytes>,
    ) -> Poll<io::Result<()>> {
        // As with a socket, a pipe that is always ready must not starve the other tasks.
        let budget = ready!(coop::poll_proceed(cx));
        let mut shared = self.0.lock();
        if shared.closed {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        while let Some(chunk) = chunks.pop_front_if(|_| shared.queued_bytes < PIPE_BYTES) {
            if !chunk.is_empty() {
                shared.queued_bytes += chunk.len();
                shared.chunks.push_back(chunk);
            }
        }
        if !chunks.is_empty() {
            shared.sender = Some(cx.waker().clone());
        }
        let receiver = shared.receiver.take();
        drop(shared);
        wake(receiver);
        budget.made_progress();
        if chunks.is_empty() { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    pub(crate) fn close(&self) {
        let mut shared = self.0.lock();
        shared.closed = true;
        let receiver = shared.receiver.take();
        drop(shared);
        wake(receiver);
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.close();
    }
}

#[derive(Debug)]
pub(crate) struct Receiver {
    shared: Arc<Mutex<Shared>>,
    /// Empty between reads. Chunks pass through here so that they are copied outside the lock.
    taken: VecDeque<Bytes>,
}

impl Receiver {
    pub(crate) fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut BytesMut,
        capacity: &mut Capacity,
    ) -> Poll<usize> {
        let budget = ready!(coop::poll_proceed(cx));
        let mut shared = self.shared.lock();
        let received = match shared.chunks.front() {
            None if shared.closed => return Poll::Ready(0),
            None => {
                shared.receiver = Some(cx.waker().clone());
                return Poll::Pending;
            }
            Some(first)
                if buffer.is_empty() && first.len() >= MIN_HANDOVER_BYTES && first.is_unique() =>
            {
                let len = first.len();
                self.taken.extend(shared.chunks.pop_front());
                len
            }
            Some(_) => {
                mem::swap(&mut self.taken, &mut shared.chunks);
                shared.queued_bytes
            }
        };
        shared.queued_bytes -= received;
        let sender = shared.sender.take();
        drop(shared);
        wake(sender);
        budget.made_progress();

        if let Some(chunk) = self
            .taken
            .pop_back_if(|last| buffer.is_empty() && last.len() == received && last.is_unique())
        {
            capacity.adopt(buffer, chunk.into());
        } else {
            capacity.reserve(buffer, received);
            self.taken.drain(..).for_each(|chunk| buffer.extend_from_slice(&chunk));
        }
        Poll::Ready(received)
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        let closed = Shared { closed: true, ..Shared::default() };
        let unread = mem::replace(&mut *self.shared.lock(), closed);
        wake(unread.sender);
    }
}

#[derive(Debug, Default)]
struct Shared {
    /// None of them is empty: a read of no bytes means the end.
    chunks: VecDeque<Bytes>,
    queued_bytes: usize,
    closed: bool,
    sender: Option<Waker>,
    receiver: Option<Waker>,
}

fn wake(waiting: Option<Waker>) {
    if let Some(waker) = waiting {
        waker.wake();
    }
}
