//! A segment's blocks: runs of entries of about 1 MiB, each with a [`Summary`].
//!
//! ```text
//! block = start:u64  end:u64  first:u64  last:u64  last_us:u64  summary
//! ```
//!
//! The index only saves work, so it is never synced. What it lacks is found by reading the segment.

use std::io;
use std::ops::Range;

use bfsiena_disk::WHOLE;

use super::catalog::{EVENTS, INDEX, NUMBERS_END, Segment};
use super::remains::read_remains;
use super::summary::{Keys, Probe, Summary};
use super::{Disk, Entry, frame};

const BLOCK_BYTES: u64 = 1 << 20;

pub struct Block {
    /// Its place in the segment.
    pub bytes: Range<u64>,
    /// The numbers of its first and last events, and the time of the last.
    pub first: u64,
    pub last: u64,
    pub last_us: u64,
    /// Whether its summary says that it lacks what the index was loaded for.
    pub is_ruled_out: bool,
}

/// Writes the index of the newest segment.
#[derive(Default)]
pub struct Indexer {
    block: Option<Block>,
    keys: Keys,
}

impl Block {
    fn of(bytes: Range<u64>, entry: &Entry) -> Self {
        let (first, last) = (entry.run.first, entry.run.last());
        Self { bytes, first, last, last_us: entry.time_us, is_ruled_out: false }
    }

    fn extend(&mut self, next: Self) {
        (self.bytes.end, self.last, self.last_us) = (next.bytes.end, next.last, next.last_us);
    }

    fn is_full(&self) -> bool {
        self.bytes.end - self.bytes.start >= BLOCK_BYTES
    }
}

impl Indexer {
    /// Takes an entry that lies at this place, and appends the block's frame if that filled it.
    pub fn add(&mut self, place: Range<u64>, entry: &Entry, salt: u64, out: &mut Vec<u8>) {
        self.keys.add(&entry.records);
        match &mut self.block {
            Some(block) => block.extend(Block::of(place, entry)),
            none => *none = Some(Block::of(place, entry)),
        }
        if self.block.as_ref().is_some_and(Block::is_full) {
            self.finish(salt, out);
        }
    }

    pub fn finish(&mut self, salt: u64, out: &mut Vec<u8>) {
        let Some(Block { bytes, first, last, last_us, .. }) = self.block.take() else { return };
        frame::put(out, salt, |out| {
            frame::put_numbers(out, [bytes.start, bytes.end, first, last, last_us]);
            self.keys.finish(out);
        });
    }
}

/// The seed of an index's checks. It differs for each segment, so that no index fits another.
pub fn salt_of(segment: &Segment) -> u64 {
    segment.salt ^ segment.first
}

/// The blocks in order, and whether the index was free of damage.
pub fn load(disk: &dyn Disk, segment: &Segment, probe: &Probe) -> io::Result<(Vec<Block>, bool)> {
    let bytes = read_remains(disk, &segment.name(INDEX), WHOLE)?;
    let (mut blocks, mut covered, mut intact_bytes) = (Vec::new(), 0, 0);
    for payload in frame::payloads(&bytes, salt_of(segment)) {
        let payload = &bytes[payload];
        if let Some(([start, end, first, last, last_us], rest)) = frame::numbers(payload)
            && start < end
            && (1..=last).contains(&first)
            && last < NUMBERS_END
        {
            intact_bytes += frame::HEADER_BYTES + payload.len();
            scan(disk, segment, covered..start, &mut blocks)?;
            let is_ruled_out = Summary::read(rest).is_some_and(|summary| !summary.admits(probe));
            blocks.push(Block { bytes: start..end, first, last, last_us, is_ruled_out });
            covered = end;
        }
    }
    scan(disk, segment, covered..segment.size, &mut blocks)?;
    Ok((blocks, intact_bytes == bytes.len()))
}

fn scan(
    disk: &dyn Disk,
    segment: &Segment,
    range: Range<u64>,
    blocks: &mut Vec<Block>,
) -> io::Result<()> {
    if range.is_empty() {
        return Ok(());
    }
    let bytes = read_remains(disk, &segment.name(EVENTS), range.clone())?.into();
    let known = blocks.len();
    for (place, entry) in Entry::all(&bytes, segment.salt) {
        let next = Block::of(range.start + place.start..range.start + place.end, &entry);
        match blocks[known..].last_mut().filter(|block| !block.is_full()) {
            Some(block) => block.extend(next),
            None => blocks.push(next),
        }
    }
    Ok(())
}
