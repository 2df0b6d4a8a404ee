//! The two attributes that end every measured event.
//!
//! ```text
//! record = ...  tag:u8  number:u40  sequence:u24  tag:u8  due_ns:u64
//! ```
//!
//! They lie at a fixed distance from the end, so no system pays for encoding or decoding them.

use bfsiena_model::Writer;

/// Set in both values, since only an integer beyond `i64` is sure to be encoded in eight bytes.
const WIDE: u64 = 1 << 63;
const TAIL_BYTES: usize = 17;
const NUMBER_BITS: u32 = 40;

/// What a subscriber checks and times an event by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Probe {
    /// Order holds only for one publisher, so each numbers its events apart: in one sequence for
    /// each part of the [traffic](super::Traffic). It is below 2^23.
    pub sequence: u32,
    /// Counts, from 1, the sequence's events that should arrive. One that should not has 0.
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

    /// Fills in the attributes that were reserved.
    #[inline]
    pub fn write(self, record: &mut [u8]) {
        if let Some(tail) = record.last_chunk_mut::<TAIL_BYTES>() {
            let place = u64::from(self.sequence) << NUMBER_BITS | self.number;
            tail[..8].copy_from_slice(&(place | WIDE).to_le_bytes());
            tail[9..].copy_from_slice(&(self.due_ns | WIDE).to_le_bytes());
        }
    }

    /// `None` if the record is too short to have one.
    #[inline]
    pub fn read(record: &[u8]) -> Option<Self> {
        let tail = record.last_chunk::<TAIL_BYTES>()?;
        let value = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes) & !WIDE;
        let place = value(tail.first_chunk()?);
        Some(Self {
            sequence: (place >> NUMBER_BITS) as u32,
            number: place & ((1 << NUMBER_BITS) - 1),
            due_ns: value(tail.last_chunk()?),
        })
    }
}
