//! Writes the journal: group commit, new segments, and retention.

use std::ops::Range;
use std::{io, thread};

use parking_lot::Mutex;

use super::catalog::{EVENTS, INDEX, Segment};
use super::index::{self, Indexer};
use super::manifest::Manifest;
use super::mark::{self, Mark};
use super::remains::read_remains;
use super::{Catalog, Disk, Entry, File};

/// Entries are framed and written in pieces of about this size, which stay in the processor's cache.
const WRITE_BYTES: usize = 256 << 10;
/// From this size on, a commit's summaries take several times as long as starting a thread.
const THREAD_FROM_BYTES: u64 = 128 << 10;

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
    /// It is empty between commits.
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
            done.indexer.finish(index::salt_of(&done.segment), &mut done.buffer);
            done.write_index(catalog);
        }
        let mut open = open.map_or_else(|| self.begin_segment(disk, catalog), Ok)?;
        if !entries.is_empty() {
            self.append(&mut open, catalog, entries)?;
        }
        self.open = Some(open);
        if let Err(error) = retired.and_then(|()| self.retire(disk, catalog, now_us)) {
            tracing::error!(%error, "cannot remove an old segment");
        }
        Ok(())
    }

    /// Makes entries durable, and then lets readers find them.
    fn append(
        &mut self,
        open: &mut Open,
        catalog: &Mutex<Catalog>,
        entries: &[Entry],
    ) -> io::Result<()> {
        let (mark, places) = open.write(self.mark, entries)?;
        let Open { segment, events, marks, indexer, buffer, .. } = open;
        let salt = index::salt_of(segment);
        let summarize = || {
            for (place, entry) in places.iter().zip(entries) {
                indexer.add(place.clone(), entry, salt, buffer);
            }
        };
        let sync = || {
            events.sync()?;
            mark.write(&mut **marks).inspect_err(|_| self.has_stray_mark = true)
        };
        while_waiting(sync, summarize, mark.size - segment.size >= THREAD_FROM_BYTES)?;
        self.mark = mark;
        segment.size = mark.size;
        open.write_index(catalog);
        let mut catalog = catalog.lock();
        catalog.head = mark.head;
        catalog.head_us = mark.time_us;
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
    /// Writes entries without a sync. Returns the mark that follows them, and their places.
    fn write(&mut self, mark: Mark, entries: &[Entry]) -> io::Result<(Mark, Vec<Range<u64>>)> {
        let Self { segment, buffer, .. } = self;
        let mut mark = Mark { serial: mark.serial + 1, ..mark };
        let mut places = Vec::with_capacity(entries.len());
        let mut written = segment.size;
        for entry in entries {
            entry.put(buffer, segment.salt);
            let end = written + buffer.len() as u64;
            places.push(mark.size..end);
            mark = Mark { head: entry.run.last(), time_us: entry.time_us, size: end, ..mark };
            self.first_us.get_or_insert(entry.time_us);
            if buffer.len() >= WRITE_BYTES || places.len() == entries.len() {
                self.events.write(written, buffer)?;
                buffer.clear();
                written = end;
            }
        }
        Ok((mark, places))
    }

    /// Appends the buffer. A failure costs no event, and the next block is written over it.
    fn write_index(&mut self, catalog: &Mutex<Catalog>) {
        let Self { segment, index, buffer, .. } = self;
        if !buffer.is_empty() && index.write(segment.index_size, buffer).is_ok() {
            segment.index_size += buffer.len() as u64;
        }
        buffer.clear();
        catalog.lock().segments.back_mut().into_iter().for_each(|newest| *newest = *segment);
    }
}

/// Does `work` on a thread of its own while `wait` blocks this one, or else after it. The thread is
/// not from the pool that replays use, since a commit must never queue behind them.
fn while_waiting(
    wait: impl FnOnce() -> io::Result<()>,
    mut work: impl FnMut() + Send,
    is_worth_a_thread: bool,
) -> io::Result<()> {
    let is_done = thread::scope(|scope| {
        let builder = || thread::Builder::new().name("summaries".into());
        let is_started = is_worth_a_thread && builder().spawn_scoped(scope, &mut work).is_ok();
        wait().map(|()| is_started)
    })?;
    if !is_done {
        work();
    }
    Ok(())
}

fn remove(disk: &dyn Disk, segment: &Segment) -> io::Result<()> {
    [INDEX, EVENTS].iter().try_for_each(|ending| disk.remove(&segment.name(ending)))
}
