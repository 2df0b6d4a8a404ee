//! A broker's data folder: the journal's segments, the spool, and small documents beside them.
//! `docs/storage.md` has the formats.
//!
//! Everything here blocks, and none of it runs under the node's locks. All goes through [`Disk`],
//! so that the simulator can cut the power.

mod appender;
mod bloom;
mod catalog;
mod check;
mod document;
mod entry;
mod frame;
mod index;
mod manifest;
mod mark;
mod reader;
mod recovery;
mod remains;
pub mod spool;
mod summary;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;
use std::time::Duration;

pub use bfsiena_disk::{Disk, File, Folder};
use bfsiena_wire::{Era, JournalId};
use parking_lot::Mutex;

use self::appender::Appender;
use self::catalog::Catalog;
pub use self::check::{Findings, check};
pub use self::entry::Entry;
use self::reader::Reader;
pub use self::reader::{Fetch, Fetched, Piece, Start, Wanted};
pub use self::recovery::{OpenError, Opened, Recovered};
use self::spool::Spool;

/// An open data folder.
pub struct Store {
    disk: Arc<dyn Disk>,
    /// Held only briefly, and never across I/O.
    catalog: Mutex<Catalog>,
    appender: Mutex<Appender>,
    reader: Mutex<Reader>,
    spool: Mutex<Spool>,
    /// The journal's id in this run, and those before, oldest first.
    pub id: JournalId,
    pub earlier: Vec<Era>,
}

/// How much of the journal is kept.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// The size of its files.
    pub bytes: u64,
    /// The age of its events.
    pub age: Duration,
}

impl Store {
    /// Appends entries that follow on from the head. When this returns `Ok` they survive a loss of
    /// power. After an error they are not in the journal, and the next call cuts them off and starts a
    /// new segment; a crash before that may keep them.
    /// Segments that are past their retention go, also if there are no entries.
    pub fn commit(&self, entries: &[Entry], now_us: u64) -> io::Result<()> {
        self.appender.lock().commit(&*self.disk, &self.catalog, entries, now_us)
    }

    /// Reads on from a place in the journal. An error is one that may pass.
    pub fn fetch(&self, fetch: &Fetch) -> io::Result<Fetched> {
        self.reader.lock().fetch(&*self.disk, &self.catalog, fetch)
    }

    /// Replaces or removes a document, for good and in one step.
    pub fn save(&self, name: &str, contents: Option<&[u8]>) -> io::Result<()> {
        document::save(&*self.disk, name, contents)
    }

    /// [Commits](Spool::commit) changes to the spool, and says whether it has more to clean.
    pub fn spool(&self, changes: &[spool::Change]) -> io::Result<bool> {
        let mut spool = self.spool.lock();
        spool.commit(&*self.disk, changes).map(|()| spool.needs_cleaning())
    }

    /// [Reads](Spool::read) records of the spool.
    pub fn unspool(&self, keys: &[spool::Key]) -> io::Result<Vec<Option<spool::Record>>> {
        self.spool.lock().read(&*self.disk, keys)
    }

    pub fn catalog<T>(&self, look: impl FnOnce(&Catalog) -> T) -> T {
        look(&self.catalog.lock())
    }

    /// Lets another process have the folder.
    pub fn close(&self) {
        self.disk.unlock();
    }
}
