//! Writes the journal: group commit, new segments, and retention.

use std::io;
use std::ops::Range;

use parking_lot::Mutex;

use super::catalog::{EVENTS, INDEX, Segment};
use super::index::{self, Indexer};
use super::manifest::Manifest;
use super::mark::{self, Mark};
use super::remains::read_remains;
use super::{Catalog, Disk, Entry, File};

pub struct Appender {
    /// Until it has been saved with the present run in it.
    manifest: Option<Manifest>,
    salt: u64,
    /// What is surely on disk.
    mark: Mark,
    /// A mark beyond it may have reached the disk, though its write or sync failed.
    has_stray_mark: bool,
    /// Where the entries start that the last run left in the last segment without a mark.
    unmarked_from: Option<u64>,
    /// A segment that is off the list, and whose files may still be there.
    retired: Option<Segment>,
    /// `None` at first and after an error, when the files are in doubt.
    open: Option<Open>,
}

/// The files that are being written.
pub struct Open {
    segment: Segment,
    events: Box<dyn File>,
    index: Box<dyn File>,
    marks: Box<dyn File>,
    indexer: Indexer,
    /// The time of the segment's first event.
    first_us: Option<u64>,
    buffer: Vec<u8>,
}

impl Appender {
    pub fn new(manifest: Manifest, salt: u64, mark: Mark, unmarked_from: Option<u64>) -> Self {
        let manifest = Some(manifest);
        Self {
            manifest,
            salt,
            mark,
            has_stray_mark: false,
            unmarked_from,
            retired: None,
            open: None,
        }
    }

    pub fn commit(
        &mut self,
        disk: &dyn Disk,
        catalog: &Mutex<Catalog>,
        entries: &[Entry],
        now_us: u64,
    ) -> io::Result<()> {
        // This comes first, since on a full disk it may be what makes room.
        let retired = self.retire(disk, catalog, now_us);
        let retention = catalog.lock().retention;
        let mut open = self.open.take();
        if let Some(mut done) = open.take_if(|open| {
            let age_us = open.first_us.map(|first_us| now_us.saturating_sub(first_us));
            open.segment.size >= retention.segment_bytes() || age_us > Some(retention.age_us() / 8)
        }) {
            done.buffer.clear();
            done.indexer.finish(index::salt_of(&done.segment), &mut done.buffer);
            done.write_index(catalog);
        }
        let mut open = open.map_or_else(|| self.begin_segment(disk, catalog), Ok)?;
        if !entries.is_empty() {
            let (mark, places) = open.append(self.mark, entries)?;
            mark.write(&mut *open.marks).inspect_err(|_| self.has_stray_mark = true)?;
            self.mark = mark;
            open.list(mark, places.into_iter().zip(entries), catalog);
        }
        self.open = Some(open);
        if let Err(error) = retired.and_then(|()| self.retire(disk, catalog, now_us)) {
            tracing::error!(%error, "cannot remove an old segment");
        }
        Ok(())
    }

    fn retire(&mut self, disk: &dyn Disk, catalog: &Mutex<Catalog>, now_us: u64) -> io::Result<()> {
        loop {
            // One at a time, or a crash could bring back a segment without the next, which looks
            // like damage.
            if let Some(retired) = &self.retired {
                remove(disk, retired).and_then(|()| disk.sync())?;
                self.retired = None;
            }
            // The mark may not be written while it covers entries that have not been synced.
            let expired = self.unmarked_from.is_none().then(|| catalog.lock().pop_expired(now_us));
            let Some(expired) = expired.flatten() else { return Ok(()) };
            let oldest = catalog.lock().segments[0];
            let mark = Mark { serial: self.mark.serial + 1, oldest, ..self.mark };
            // An earlier run may have died before it synced its last removal. The mark is written
            // in place, which needs no room.
            let marks = disk.sync().and_then(|()| disk.open(mark::NAME));
            if let Err(error) = marks.and_then(|mut file| mark.write(&mut *file)) {
                catalog.lock().segments.push_front(expired);
                self.open = None;
                return Err(error);
            }
            (self.mark, self.retired) = (mark, Some(expired));
        }
    }

    /// Cuts the last segment back to the mark. Nothing that was written before an error is relied
    /// on: no sync is tried twice.
    fn end_segment(&mut self, disk: &dyn Disk, catalog: &Mutex<Catalog>) -> io::Result<()> {
        if self.has_stray_mark {
            // Or after a crash the cut would look like a loss.
            self.mark.create(disk)?;
            self.has_stray_mark = false;
        }
        let last = catalog.lock().segments.back().copied();
        if let Some(last) = last.filter(|last| last.first > self.mark.head) {
            remove(disk, &last)?;
            catalog.lock().segments.pop_back();
        } else if let Some(last) = last {
            let mut file = disk.open(&last.name(EVENTS))?;
            file.truncate(last.size)?;
            if let Some(from) = self.unmarked_from {
                // If their sync failed, they are only in the cache, and no sync would write them.
                file.write(from, &read_remains(disk, &last.name(EVENTS), from..last.size)?)?;
            }
            file.sync()?;
        }
        self.unmarked_from = None;
        Ok(())
    }

    fn begin_segment(&mut self, disk: &dyn Disk, catalog: &Mutex<Catalog>) -> io::Result<Open> {
        self.end_segment(disk, catalog)?;
        let Mark { head, time_us, .. } = self.mark;
        if let Some(manifest) = &self.manifest {
            manifest.save(disk)?;
            self.manifest = None;
        }
        let (first, salt) = (head + 1, self.salt);
        let segment =
            Segment { first, after_us: time_us, salt, limit: u64::MAX, ..Segment::default() };
        remove(disk, &segment)?;
        let (events, index) = (disk.open(&segment.name(EVENTS))?, disk.open(&segment.name(INDEX))?);
        let oldest = catalog.lock().segments.front().copied().unwrap_or(segment);
        let serial = self.mark.serial + 1;
        let mark = Mark { serial, segment: (first, salt), size: 0, oldest, ..self.mark };
        // This syncs the folder, and so the names of the two new files. If it fails, its mark may
        // be in place all the same: the next must have a higher serial, and keep its slot.
        let marks = mark.create(disk).inspect_err(|_| self.mark.serial += 2)?;
        self.mark = mark;
        catalog.lock().segments.push_back(segment);
        let (indexer, buffer) = Default::default();
        Ok(Open { segment, events, index, marks, indexer, first_us: None, buffer })
    }
}

impl Open {
    /// Writes and syncs entries. Returns the mark that follows them, and their places.
    fn append(&mut self, mark: Mark, entries: &[Entry]) -> io::Result<(Mark, Vec<Range<u64>>)> {
        let Self { segment, buffer, .. } = self;
        buffer.clear();
        let mut mark = Mark { serial: mark.serial + 1, ..mark };
        let mut places = Vec::with_capacity(entries.len());
        for entry in entries {
            entry.put(buffer, segment.salt);
            let end = segment.size + buffer.len() as u64;
            places.push(mark.size..end);
            (mark.head, mark.time_us, mark.size) = (entry.run.last(), entry.time_us, end);
            self.first_us.get_or_insert(entry.time_us);
        }
        self.events.write(segment.size, buffer)?;
        self.events.sync()?;
        Ok((mark, places))
    }

    /// Lets readers find the entries that a mark has just covered.
    fn list<'a>(
        &mut self,
        mark: Mark,
        entries: impl Iterator<Item = (Range<u64>, &'a Entry)>,
        catalog: &Mutex<Catalog>,
    ) {
        let Self { segment, buffer, .. } = self;
        segment.size = mark.size;
        buffer.clear();
        for (place, entry) in entries {
            self.indexer.add(place, entry, index::salt_of(segment), buffer);
        }
        self.write_index(catalog);
        let mut catalog = catalog.lock();
        (catalog.head, catalog.head_us) = (mark.head, mark.time_us);
    }

    /// Appends the buffer. A failure costs no event, and the next block is written over it.
    fn write_index(&mut self, catalog: &Mutex<Catalog>) {
        let Self { segment, index, buffer, .. } = self;
        if !buffer.is_empty() && index.write(segment.index_size, buffer).is_ok() {
            segment.index_size += buffer.len() as u64;
        }
        catalog.lock().segments.back_mut().into_iter().for_each(|newest| *newest = *segment);
    }
}

fn remove(disk: &dyn Disk, segment: &Segment) -> io::Result<()> {
    [INDEX, EVENTS].iter().try_for_each(|ending| disk.remove(&segment.name(ending)))
}
