//! The two attributes that end every measured event.
//!
//! ```text
//! record = ...  tag:u8  number:u64  tag:u8  due_ns:u64
//! ```
//!
//! They lie at a fixed distance from the end, so no system pays for encoding or decoding them.

use bfsiena_model::Writer;

/// Set in both values, since only an integer beyond `i64` is sure to be encoded in eight bytes.
const WIDE: u64 = 1 << 63;
const TAIL_BYTES: usize = 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    /// Counts, from 1, the events that should arrive. One that should not has 0.
    pub number: u64,
    /// When the event was due to be sent, or 0 if it is not timed.
    pub due_ns: u64,
}

impl Probe {
    /// Writes an event's last two attributes.
    pub fn reserve(writer: &mut Writer, names: [&str; 2]) {
        for name in names {
            writer.name(name);
            writer.uint(WIDE);
        }
    }

    #[inline]
    pub fn write(self, record: &mut [u8]) {
        if let Some(tail) = record.last_chunk_mut::<TAIL_BYTES>() {
            tail[..8].copy_from_slice(&(self.number | WIDE).to_le_bytes());
            tail[9..].copy_from_slice(&(self.due_ns | WIDE).to_le_bytes());
        }
    }

    #[inline]
    pub fn read(record: &[u8]) -> Option<Self> {
        let tail = record.last_chunk::<TAIL_BYTES>()?;
        let value = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes) & !WIDE;
        Some(Self { number: value(tail.first_chunk()?), due_ns: value(tail.last_chunk()?) })
    }
}
