//! Encoded frames on their way to a connection.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;

use crate::frame::{LENGTH_BYTES, PREAMBLE};
use crate::{Message, control};

/// Events of at least this size are shared with the buffer that they lie in. Less is copied: that
/// is cheaper than another piece in a vectored write, and keeps no large buffer alive.
pub const SHARE_FROM_BYTES: usize = 16 << 10;

/// Whole frames, as chunks for a vectored write. An empty one holds no memory.
#[derive(Default)]
pub struct Outbox {
    sealed: Vec<Bytes>,
    sealed_bytes: usize,
    tail: Vec<u8>,
}

impl Outbox {
    /// An outbox for a new connection, with the bytes that must come first.
    pub fn with_preamble() -> Self {
        Self { tail: PREAMBLE.to_vec(), ..Self::default() }
    }

    /// Appends a control message.
    pub fn push<M: Message>(&mut self, message: &M) {
        let frame = self.begin_frame(M::KIND);
        control::encode(message, &mut self.tail);
        self.end_frame(frame, 0);
    }

    /// Appends whole frames that were encoded elsewhere.
    pub fn put_frames(&mut self, frames: &Bytes) {
        self.put(frames, 0..frames.len());
    }

    /// Appends the frames of another outbox.
    pub fn append(&mut self, mut other: Self) {
        self.seal();
        other.seal();
        self.sealed_bytes += other.sealed_bytes;
        self.sealed.append(&mut other.sealed);
    }

    /// The bytes held.
    pub fn len(&self) -> usize {
        self.sealed_bytes + self.tail.len()
    }

    /// Whether nothing is held.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Moves everything to the back of `chunks`.
    pub fn drain_into(&mut self, chunks: &mut VecDeque<Bytes>) {
        let Self { sealed, tail, .. } = std::mem::take(self);
        chunks.extend(sealed);
        if !tail.is_empty() {
            chunks.push_back(tail.into());
        }
    }

    /// Starts a frame in the tail, and returns its place for [`end_frame`](Self::end_frame).
    pub(crate) fn begin_frame(&mut self, kind: u8) -> usize {
        if self.tail.len() >= 4 * SHARE_FROM_BYTES {
            // Growing it further would copy it all again.
            self.seal();
        }
        let frame = self.tail.len();
        self.tail.reserve(256);
        self.tail.extend_from_slice(&[0, 0, 0, 0, kind]);
        frame
    }

    pub(crate) fn tail(&mut self) -> &mut Vec<u8> {
        &mut self.tail
    }

    /// Fills in the length of a frame of which `more` bytes are still to be [`put`](Self::put).
    pub(crate) fn end_frame(&mut self, frame: usize, more: usize) {
        let body = frame + LENGTH_BYTES;
        let len = (self.tail.len() - body + more) as u32;
        self.tail[frame..body].copy_from_slice(&len.to_le_bytes());
    }

    pub(crate) fn put(&mut self, buffer: &Bytes, range: Range<usize>) {
        if range.len() < SHARE_FROM_BYTES {
            return self.tail.extend_from_slice(&buffer[range]);
        }
        self.seal();
        self.sealed_bytes += range.len();
        self.sealed.push(buffer.slice(range));
    }

    fn seal(&mut self) {
        if !self.tail.is_empty() {
            self.sealed_bytes += self.tail.len();
            self.sealed.push(std::mem::take(&mut self.tail).into());
        }
    }
}
