//! Numbered events of one size, which cost next to nothing to make.

use bfsiena_load::network::{Error, Probe};
use bfsiena_model::{EventError, Writer};

const SIZE_BYTES: usize = 100;
/// How many neighbouring queues have the same `tens`.
pub const TEN: usize = 10;

/// An event that lacks only its number.
#[derive(Clone)]
pub struct Template(Vec<u8>);

impl Template {
    /// It has the attributes `kind`, `queue`, and `tens`, which is a tenth of `queue`.
    pub fn new(kind: &str, queue: usize) -> Result<Self, EventError> {
        let encode = |note_bytes| {
            let (mut writer, mut record) = (Writer::default(), Vec::new());
            writer.name("kind");
            writer.string(kind)?;
            writer.name("queue");
            writer.uint(queue as u64);
            writer.name("tens");
            writer.uint((queue / TEN) as u64);
            writer.name("note");
            writer.string(&"x".repeat(note_bytes))?;
            Probe::reserve(&mut writer, ["seq", "at"]);
            writer.finish_into(&mut record).map(|()| record)
        };
        encode(SIZE_BYTES - encode(0)?.len()).map(Self)
    }

    /// Events that should arrive count from 1. Any other has 0.
    pub fn numbered(&self, number: usize) -> Vec<u8> {
        let mut record = self.0.clone();
        Probe { number: number as u64, ..Probe::default() }.write(&mut record);
        record
    }
}

/// Matches the events of a kind.
pub fn filter(kind: &str) -> String {
    format!("kind = '{kind}'")
}

/// The number of an event that should have arrived.
pub fn number_of(record: &[u8]) -> Result<usize, Error> {
    let probe = Probe::read(record).filter(|probe| probe.number > 0 && record.len() == SIZE_BYTES);
    let unasked = || Error::Delivery("an event arrived that no filter asks for".into());
    probe.map(|probe| probe.number as usize).ok_or_else(unasked)
}
