//! The spool: records under keys, for what changes too often to be a document. It holds the backlogs
//! of durable subscriptions, their progress, and the filters of durable sets.
//!
//! Changes are appended to numbered segments, and a commit takes one sync. When over half of the
//! bytes are dead, the live records of the oldest segment are appended again and it is removed.
//! So a commit costs in proportion to its changes, and one old record pins no others.

mod directory;
mod format;
mod recovery;

use std::io;

use bytes::Bytes;

use self::directory::{Directory, Place, Segment};
pub use self::format::is_file;
use self::format::{MARK, Mark, Step};
pub use self::recovery::{Found, Heads};
use super::remains::read_remains;
use super::{Disk, File, frame};

/// Records that lie at most this far apart are read together.
const MAX_SKIP_BYTES: u64 = 4 << 10;

/// Names a record. Those of one owner can be cleared at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub owner: u64,
    pub kind: u8,
    pub number: u64,
}

/// A start hands over the head of every record. A body is read when it is needed.
#[derive(Clone, Default)]
pub struct Record {
    pub head: Bytes,
    pub body: Bytes,
}

#[derive(Clone)]
pub enum Change {
    Put(Key, Record),
    Remove(Key),
    /// Removes all records of an owner.
    Clear(u64),
}

/// The last segment, and the mark.
type Files = (Box<dyn File>, Box<dyn File>);

pub struct Spool {
    directory: Directory,
    salt: u64,
    segment_bytes: u64,
    /// Where the commits start in the last segment that an earlier run may not have synced.
    unsure_from: Option<u64>,
    /// The segments up to this one are to be cleaned, or each start would find their damage again.
    damaged_through: Option<u64>,
    /// Files that are of no use, and may still be there.
    leftovers: Vec<String>,
    /// `None` at first and after an error, when they are in doubt.
    open: Option<Files>,
}

impl Key {
    /// Its record tells the next start that others were found damaged while they were moved.
    const DAMAGE: Self = Self { owner: u64::MAX, kind: u8::MAX, number: 0 };
}

impl Change {
    /// About the room that it takes.
    fn weight(&self) -> usize {
        let Self::Put(_, Record { head, body }) = self else { return size_of::<Self>() };
        size_of::<Self>() + head.len() + body.len()
    }
}

impl Spool {
    /// Makes changes, all or none. After an error they may still turn up at the next start, so the
    /// next commit must begin with them again.
    pub fn commit(&mut self, disk: &dyn Disk, changes: &[Change]) -> io::Result<()> {
        let last = self.directory.last();
        let is_full =
            last.is_none_or(|last| last.size >= self.segment_bytes || self.is_damaged(last));
        let open = self.open.take().filter(|_| !is_full);
        let mut bytes = Vec::with_capacity(changes.iter().map(Change::weight).sum());
        let (mut segment, (mut file, mut marks)) = match open.zip(last) {
            Some((files, last)) => (last, files),
            None => self.begin_segment(disk, &mut bytes)?,
        };
        // The moved records come first, so that a change to one of them wins.
        let (oldest, moved) = self.clean(disk, segment.number)?;
        let mut places = Vec::with_capacity(moved.len() + changes.len());
        for change in moved.iter().chain(changes) {
            let start = bytes.len();
            format::put_change(&mut bytes, segment.salt, change);
            places.push(segment.place(start..bytes.len()));
        }
        format::put_commit(&mut bytes, segment.salt, oldest);
        file.write(segment.size, &bytes)?;
        file.sync()?;

        segment.size += bytes.len() as u64;
        self.directory.extend(segment);
        for (change, place) in moved.iter().chain(changes).zip(places) {
            self.directory.apply(change, place);
        }
        self.leftovers.extend(self.directory.retire(oldest).map(|old| old.name()));
        self.leftovers.retain(|name| disk.remove(name).is_err());
        // Whenever the mark reaches the disk, it claims only what is there. So it needs no sync.
        let mark = Mark { segment: segment.number, size: segment.size };
        if let Err(error) = marks.write(0, &mark.to_bytes()) {
            tracing::debug!(%error, "cannot write the spool's mark");
        }
        self.open = Some((file, marks));
        Ok(())
    }

    /// Whether a commit would free some room, even without changes.
    pub fn needs_cleaning(&self) -> bool {
        self.directory.first().is_some_and(|oldest| self.is_damaged(oldest))
            || self.directory.bytes() > 2 * (self.directory.live_bytes() + self.segment_bytes)
    }

    /// Reads records. `None` stands for one that is damaged or missing. An error may pass.
    pub fn read(&self, disk: &dyn Disk, keys: &[Key]) -> io::Result<Vec<Option<Record>>> {
        let places = keys.iter().enumerate();
        let mut places: Vec<(Place, usize)> =
            places.filter_map(|(at, key)| Some((self.directory.place(key)?, at))).collect();
        places.sort_unstable();
        let mut records = vec![None; keys.len()];
        let are_near = |(a, _): &(Place, usize), (b, _): &(Place, usize)| {
            a.segment == b.segment && b.start <= a.end() + MAX_SKIP_BYTES
        };
        for near in places.chunk_by(are_near) {
            let segment = self.directory.segment(near[0].0.segment);
            let range = near[0].0.start..near[near.len() - 1].0.end();
            let bytes = read_remains(disk, &segment.name(), range.clone())?;
            for &(place, at) in near {
                let start = (place.start - range.start) as usize;
                let framed = bytes.get(start..start + place.size as usize).unwrap_or_default();
                let payload = frame::payloads(framed, segment.salt).next();
                if let Some(Step::Put(key, head, body)) =
                    payload.and_then(|p| Step::read(&framed[p]))
                {
                    // A copy, so that one record keeps no others in memory.
                    let [head, body] = [head, body].map(Bytes::copy_from_slice);
                    records[at] = (key == keys[at]).then_some(Record { head, body });
                }
            }
        }
        Ok(records)
    }

    fn is_damaged(&self, segment: Segment) -> bool {
        Some(segment.number) <= self.damaged_through
    }

    /// The oldest segment that stays, and the changes that move the live records of those before.
    fn clean(&self, disk: &dyn Disk, current: u64) -> io::Result<(u64, Vec<Change>)> {
        let mut moved = Vec::new();
        for segment in self.directory.segments().filter(|segment| segment.number < current) {
            let keys =
                self.directory.live_keys(segment.number, self.needs_cleaning() && moved.is_empty());
            let Some(keys) = keys else { return Ok((segment.number, moved)) };
            for (&key, record) in keys.iter().zip(self.read(disk, &keys)?) {
                if record.is_none() {
                    tracing::error!("in the data folder: {}: a record is damaged", segment.name());
                    moved.push(Change::Put(Key::DAMAGE, Record::default()));
                }
                moved.push(record.map_or(Change::Remove(key), |record| Change::Put(key, record)));
            }
        }
        Ok((current, moved))
    }

    /// Nothing that was written before an error is relied on: the new segment says where the last
    /// one ends.
    fn begin_segment(
        &mut self,
        disk: &dyn Disk,
        bytes: &mut Vec<u8>,
    ) -> io::Result<(Segment, Files)> {
        let last = self.directory.last();
        if let Some((last, from)) = last.zip(self.unsure_from) {
            // If their sync failed, they are only in the cache, and no sync would write them.
            let mut file = disk.open(&last.name())?;
            file.write(from, &read_remains(disk, &last.name(), from..last.size)?)?;
            file.sync()?;
        }
        self.unsure_from = None;
        let number = last.map(|last| last.number).max(self.damaged_through).map_or(0, |n| n + 1);
        let segment = Segment { number, salt: self.salt, size: 0 };
        self.leftovers.iter().chain([&segment.name()]).try_for_each(|name| disk.remove(name))?;
        self.leftovers.clear();
        let files = (disk.open(&segment.name())?, disk.open(MARK)?);
        disk.sync()?;
        format::put_begin(bytes, segment.salt, last.map_or(0, |last| last.size));
        Ok((segment, files))
    }
}
