//! How much memory stands behind a read buffer.
//!
//! Callers split frames off the buffer and may keep them for long, and each frame keeps its whole
//! allocation alive. So an allocation is made only when there is something to read, is sized by
//! what recent reads brought, and is traded for a tight one if it would stay mostly empty.

use bytes::BytesMut;

pub(crate) const MAX_READ_BYTES: usize = 256 * 1024;
const MIN_READ_BYTES: usize = 512;

#[derive(Debug)]
pub(crate) struct Capacity {
    /// The room to offer to the next read.
    read_bytes: usize,
    /// The size of the buffer's allocation, which it stops showing once frames are split off.
    allocated_bytes: usize,
}

impl Capacity {
    pub(crate) fn new() -> Self {
        Self { read_bytes: MIN_READ_BYTES, allocated_bytes: 0 }
    }

    /// Makes room for a read of unknown size, and returns how many bytes it may bring.
    pub(crate) fn before_read(&mut self, buffer: &mut BytesMut) -> usize {
        if spare(buffer) < self.read_bytes / 2 {
            self.reserve(buffer, self.read_bytes);
        }
        spare(buffer).min(MAX_READ_BYTES)
    }

    /// Learns from a read that brought `received` bytes when it was `offered` that many or more.
    pub(crate) fn after_read(&mut self, buffer: &mut BytesMut, offered: usize, received: usize) {
        let next = if received == offered {
            4 * self.read_bytes
        } else {
            // The source is drained, so this allocation is unlikely to get any fuller. A large
            // read is not worth copying for that.
            if spare(buffer) > buffer.len() && buffer.len() < MAX_READ_BYTES / 4 {
                self.reallocate(buffer, 0);
            }
            // With headroom, because a read that fills its room must be followed by another.
            (received + received / 2).max(self.read_bytes / 2)
        };
        self.read_bytes = next.clamp(MIN_READ_BYTES, MAX_READ_BYTES);
    }

    /// Makes room for `additional` bytes. A frame that keeps growing doubles its allocation, so it
    /// is copied a bounded number of times over.
    pub(crate) fn reserve(&mut self, buffer: &mut BytesMut, additional: usize) {
        if spare(buffer) < additional {
            self.reallocate(buffer, additional.max(buffer.len()));
        }
    }

    /// Makes `chunk` the buffer, which must be empty.
    pub(crate) fn adopt(&mut self, buffer: &mut BytesMut, chunk: BytesMut) {
        self.allocated_bytes = chunk.capacity();
        *buffer = chunk;
    }

    /// Before a wait of unknown length, lets go of all that an unfinished frame does not justify.
    pub(crate) fn before_wait(&mut self, buffer: &mut BytesMut) {
        if self.allocated_bytes.max(buffer.capacity()) > 4 * buffer.len() {
            self.reallocate(buffer, 0);
        }
    }

    fn reallocate(&mut self, buffer: &mut BytesMut, room: usize) {
        self.allocated_bytes = buffer.len() + room;
        let mut fresh = BytesMut::with_capacity(self.allocated_bytes);
        fresh.extend_from_slice(buffer);
        *buffer = fresh;
    }
}

fn spare(buffer: &BytesMut) -> usize {
    buffer.capacity() - buffer.len()
}

#[cfg(test)]
mod tests {
    use bytes::BufMut;

    use super::*;

    /// One read from a source that has `available` bytes. Returns the room that it was offered.
    fn read(capacity: &mut Capacity, buffer: &mut BytesMut, available: usize) -> usize {
        let offered = capacity.before_read(buffer);
        buffer.put_bytes(0, offered.min(available));
        capacity.after_read(buffer, offered, offered.min(available));
        offered
    }

    #[test]
    fn reads_grow_under_load_and_shrink_after_it() {
        let (mut capacity, mut buffer) = (Capacity::new(), BytesMut::new());
        for (available, expected) in [(usize::MAX, MAX_READ_BYTES), (100, 512), (740, 1_110)] {
            let mut offered = 0;
            for _ in 0..12 {
                offered = read(&mut capacity, &mut buffer, available);
                assert!(buffer.capacity() <= 2 * buffer.len(), "frames would pin unused memory");
                drop(buffer.split());
                capacity.before_wait(&mut buffer);
                assert_eq!(buffer.capacity(), 0);
            }
            assert_eq!(offered, expected);
        }
    }

    #[test]
    fn a_large_frame_grows_geometrically_however_it_arrives() {
        for available in [7, 1_400, 100_000, usize::MAX] {
            let (mut capacity, mut buffer) = (Capacity::new(), BytesMut::new());
            let mut copied = 0;
            while buffer.len() < 4 << 20 {
                let before = (buffer.as_ptr(), buffer.len());
                read(&mut capacity, &mut buffer, available);
                capacity.before_wait(&mut buffer);
                copied += if buffer.as_ptr() == before.0 { 0 } else { before.1 };
                assert!(buffer.capacity() <= 2 * buffer.len());
            }
            assert!(copied <= 3 * buffer.len(), "{copied} bytes copied at {available} a read");
        }
    }

    #[test]
    fn the_start_of_a_frame_does_not_pin_its_predecessors() {
        let (mut capacity, mut buffer) = (Capacity::new(), BytesMut::new());
        read(&mut capacity, &mut buffer, usize::MAX);
        let frames = buffer.split_to(buffer.len() - 3).freeze();
        capacity.before_wait(&mut buffer);
        assert!(frames.is_unique());
        assert_eq!(buffer.len(), 3);
    }
}
