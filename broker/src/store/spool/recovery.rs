//! Reads the whole spool, and tells what a crash has torn from what has been damaged.
//!
//! Only the last commit can be torn, since each is synced before the next begins. A hole before
//! the last intact end of an earlier commit, or before the mark, is damage.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use bfsiena_disk::WHOLE;

use super::directory::{Directory, Segment};
use super::format::{MARK, Mark, Step};
use super::{Change, Disk, Key, Spool, frame, read_remains};

/// The head of each live record.
pub type Heads = BTreeMap<Key, Box<[u8]>>;

/// Enough of a segment to hold its first frame.
const BEGIN_BYTES: u64 = 64;

/// What the spool's files hold. Looking changes nothing.
#[derive(Default)]
pub struct Found {
    pub heads: Heads,
    /// What is wrong, in words. With any, records may be missing, and removed ones may be back.
    pub damage: Vec<String>,
    directory: Directory,
    mark: Option<Mark>,
    leftovers: Vec<String>,
}

/// The intact frames of a segment.
struct Scan<'a> {
    steps: Vec<(Range<usize>, Step<'a>)>,
}

impl Found {
    pub fn read(disk: &dyn Disk, files: &BTreeMap<String, u64>) -> io::Result<Self> {
        let mut this =
            Self { mark: Mark::read(&read_remains(disk, MARK, WHOLE)?), ..Self::default() };
        let segments = files.iter().filter_map(|(name, &size)| Segment::of_file(name, size));
        let mut segments: Vec<_> = segments.collect();
        let oldest = this.find_end(disk, &mut segments)?;
        let old = segments.extract_if(.., |segment| Some(segment.number) < oldest);
        this.leftovers.extend(old.map(|segment| segment.name()));

        let mut next = oldest;
        for (at, &segment) in segments.iter().enumerate() {
            if next.is_some_and(|next| segment.number < next) {
                this.damage.push(format!("{}: another segment has its number", segment.name()));
                this.leftovers.push(segment.name());
                continue;
            } else if next.is_some_and(|next| segment.number > next) {
                this.damage.push(format!("{}: the segment before it is missing", segment.name()));
            }
            next = Some(segment.number + 1);
            let follower = segments.get(at + 1).filter(|later| Some(later.number) == next);
            let size = follower.map(|later| previous_size(disk, later)).transpose()?.flatten();
            this.fold(disk, Segment { size: size.unwrap_or(segment.size), ..segment })?;
        }
        if this.end() < this.mark {
            this.damage.push(format!("{MARK}: the spool ends before it"));
        }
        if this.heads.remove(&Key::DAMAGE).is_some() {
            this.damage.push(format!("{MARK}: the last run has found damaged records"));
        }
        Ok(this)
    }

    /// Begins a run of the spool. Its first commit must begin with the changes that this returns.
    pub fn open(&mut self, salt: u64, segment_bytes: u64) -> (Spool, Vec<Change>) {
        let (end, mark) = (self.end(), self.mark);
        let is_damaged = !self.damage.is_empty();
        let marked =
            |end: Mark| mark.filter(|mark| mark.segment == end.segment).map_or(0, |m| m.size);
        let spool = Spool {
            directory: std::mem::take(&mut self.directory),
            salt,
            segment_bytes,
            unsure_from: end.filter(|_| end > mark).map(marked),
            damaged_through: end
                .into_iter()
                .chain(mark)
                .map(|m| m.segment)
                .max()
                .filter(|_| is_damaged),
            leftovers: std::mem::take(&mut self.leftovers),
            open: None,
        };
        (spool, Vec::from_iter(is_damaged.then_some(Change::Remove(Key::DAMAGE))))
    }

    fn end(&self) -> Option<Mark> {
        self.directory.last().map(|last| Mark { segment: last.number, size: last.size })
    }

    /// Cuts `segments` back to the last commit, and returns the oldest segment that it needs.
    fn find_end(
        &mut self,
        disk: &dyn Disk,
        segments: &mut Vec<Segment>,
    ) -> io::Result<Option<u64>> {
        while let Some(last) = segments.last_mut() {
            let bytes = read_remains(disk, &last.name(), WHOLE)?;
            let marked = self.mark.filter(|mark| mark.segment == last.number).map_or(0, |m| m.size);
            if let Some((size, oldest)) = Scan::new(&bytes, last.salt).last_commit(marked) {
                last.size = size;
                return Ok(Some(oldest.min(last.number)));
            }
            self.leftovers.push(last.name());
            segments.pop();
        }
        Ok(None)
    }

    fn fold(&mut self, disk: &dyn Disk, segment: Segment) -> io::Result<()> {
        let bytes = read_remains(disk, &segment.name(), 0..segment.size)?;
        let Scan { steps } = Scan::new(&bytes, segment.salt);
        if steps.iter().map(|(frame, _)| frame.len() as u64).sum::<u64>() != segment.size {
            self.damage.push(format!("{}: part of it is damaged or missing", segment.name()));
        }
        self.directory.extend(segment);
        for (frame, step) in steps {
            match step {
                Step::Put(key, head, _) => {
                    self.directory.put(key, Segment { size: 0, ..segment }.place(frame));
                    self.heads.insert(key, head.into());
                }
                Step::Remove(key) => {
                    self.directory.remove(key);
                    self.heads.remove(&key);
                }
                Step::Clear(owner) => {
                    self.directory.clear(owner);
                    self.heads.extract_if(Key::all_of(owner), |_, _| true).for_each(drop);
                }
                Step::Begin { .. } | Step::Commit { .. } => {}
            }
        }
        Ok(())
    }
}

impl<'a> Scan<'a> {
    fn new(bytes: &'a [u8], salt: u64) -> Self {
        let steps = frame::payloads(bytes, salt).filter_map(|payload| {
            Some((payload.start - frame::HEADER_BYTES..payload.end, Step::read(&bytes[payload])?))
        });
        Self { steps: steps.collect() }
    }

    /// Where the last commit ends that is not torn, and the oldest segment that it needs. Those
    /// within the first `marked` bytes are known to have been synced.
    fn last_commit(&self, marked: u64) -> Option<(u64, u64)> {
        let mut last = None;
        let mut end = 0;
        let mut has_hole = false;
        for (at, (frame, step)) in self.steps.iter().enumerate() {
            has_hole |= std::mem::replace(&mut end, frame.end) != frame.start;
            if let &Step::Commit { oldest } = step {
                let was_synced = end as u64 <= marked || at + 1 < self.steps.len();
                if !std::mem::take(&mut has_hole) || was_synced {
                    last = Some((end as u64, oldest));
                }
            }
        }
        last
    }
}

/// Where a segment says that the one before it ends.
fn previous_size(disk: &dyn Disk, segment: &Segment) -> io::Result<Option<u64>> {
    let bytes = read_remains(disk, &segment.name(), 0..BEGIN_BYTES)?;
    Ok(match Scan::new(&bytes, segment.salt).steps.first() {
        Some(&(_, Step::Begin { previous_size })) => Some(previous_size),
        _ => None,
    })
}
