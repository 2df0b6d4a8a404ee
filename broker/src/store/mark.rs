//! How far the journal has been confirmed. It tells a tail that was never synced, which is cut,
//! from one that has been lost since, which is a gap.
//!
//! ```text
//! mark   = serial:u64  head:u64  time_us:u64  first:u64  salt:u64  size:u64  oldest
//! oldest = first:u64  after_us:u64  salt:u64
//! ```
//!
//! Two slots are written in turn, so a torn write leaves the mark before.

use std::io;

use bfsiena_disk::WHOLE;

use super::catalog::{NUMBERS_END, Segment};
use super::remains::read_remains;
use super::{Disk, File, frame};

pub const NAME: &str = "mark";
/// Far enough apart that no device writes both at once.
const SLOT_BYTES: usize = 4096;

#[derive(Clone, Copy, Default)]
pub struct Mark {
    pub serial: u64,
    /// The last number, and when it was given.
    pub head: u64,
    pub time_us: u64,
    /// The newest segment, by its first number and its salt, and its size.
    pub segment: (u64, u64),
    pub size: u64,
    /// The oldest segment, which tells the loss of one from its retention.
    pub oldest: Segment,
}

impl Mark {
    /// The marks in the slots that are intact, the newest last.
    pub fn load(disk: &dyn Disk) -> io::Result<Vec<Self>> {
        let bytes = read_remains(disk, NAME, WHOLE)?;
        let numbers =
            frame::payloads(&bytes, 0).filter_map(|at| Some(frame::numbers(&bytes[at])?.0));
        let mark = |numbers: [u64; 9]| {
            let [serial, head, time_us, first, salt, size, oldest @ ..] = numbers;
            let (segment, [first, after_us, salt]) = ((first, salt), oldest);
            let oldest = Segment { first, after_us, salt, limit: u64::MAX, ..Segment::default() };
            Self { serial, head, time_us, segment, size, oldest }
        };
        let is_possible = |mark: &Self| mark.serial.max(mark.head) < NUMBERS_END;
        let mut marks: Vec<_> = numbers.map(mark).filter(is_possible).collect();
        marks.sort_by_key(|mark| mark.serial);
        Ok(marks)
    }

    /// Makes a new file with this mark in both slots.
    pub fn create(self, disk: &dyn Disk) -> io::Result<Box<dyn File>> {
        let mut bytes = self.frame();
        bytes.resize(SLOT_BYTES, 0);
        bytes.extend(self.frame());
        disk.replace(NAME, &bytes)?;
        disk.open(NAME)
    }

    pub fn write(self, file: &mut dyn File) -> io::Result<()> {
        file.write(self.serial % 2 * SLOT_BYTES as u64, &self.frame())?;
        file.sync()
    }

    fn frame(self) -> Vec<u8> {
        let Self { serial, head, time_us, segment: (first, salt), size, oldest } = self;
        let mut bytes = Vec::new();
        frame::put(&mut bytes, 0, |out| {
            frame::put_numbers(out, [serial, head, time_us, first, salt, size]);
            frame::put_numbers(out, [oldest.first, oldest.after_us, oldest.salt]);
        });
        bytes
    }
}
