//! The seam between bfsiena and what it stores on. A broker's journal and a pipeline's checkpoints
//! take a [`Disk`] as a value, so a test can give them one that loses power.
//!
//! This crate is internal: it serves the other bfsiena crates, and any release may change it.

mod folder;
pub mod paths;

use std::io;
use std::ops::Range;

pub use folder::Folder;

/// All of a file.
pub const WHOLE: Range<u64> = 0..u64::MAX;

/// What [`Disk::replace`] adds to a name while it writes. A crash may leave such a file.
pub const UNFINISHED: &str = ".new";

/// A flat folder. No change to it is sure to survive a loss of power until it has been synced.
pub trait Disk: Send + Sync {
    /// The names and sizes of its files.
    fn list(&self) -> io::Result<Vec<(String, u64)>>;
    /// Part of a file, or as much of that part as there is.
    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Vec<u8>>;
    /// Opens a file for writing, and makes it if need be.
    fn open(&self, name: &str) -> io::Result<Box<dyn File>>;
    /// Gives a file the name `to` in one step, in place of any that has it.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Removes a file, if it is there.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Syncs which files there are.
    fn sync(&self) -> io::Result<()>;
    /// Keeps a file from the other users of the machine, as new ones are.
    fn make_private(&self, _name: &str) -> io::Result<()> {
        Ok(())
    }
    /// Gives up any lock on it.
    fn unlock(&self) {}

    /// Gives a file these contents for good. After an error or a crash it has its old bytes or its
    /// new ones.
    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        // A file whose sync has failed is never used again.
        let unfinished = format!("{name}{UNFINISHED}");
        self.remove(&unfinished)?;
        let mut file = self.open(&unfinished)?;
        file.write(0, bytes)?;
        file.sync()?;
        self.rename(&unfinished, name)?;
        self.sync()
    }
}

/// A file that is open for writing.
pub trait File: Send {
    /// Writes all the bytes.
    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Sets its size.
    fn truncate(&mut self, size: u64) -> io::Result<()>;
    /// Syncs its contents and size. After an error, what was written may be lost whatever a later
    /// call says.
    fn sync(&mut self) -> io::Result<()>;
}
