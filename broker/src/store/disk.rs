//! The seam between the store and the file system.

use std::fs::{self, OpenOptions, TryLockError};
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// The folder may be one that others can enter, so each file guards itself.
const PRIVATE: u32 = 0o600;

/// A flat folder. No change to it is sure to survive a loss of power until it has been synced.
pub trait Disk: Send + Sync {
    /// The names and sizes of its files.
    fn list(&self) -> io::Result<Vec<(String, u64)>>;
    /// Part of a file, or as much of that part as there is.
    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Vec<u8>>;
    /// Opens a file for writing, and makes it if need be.
    fn open(&self, name: &str) -> io::Result<Box<dyn File>>;
    /// Replaces `to` in one step.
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

/// A real folder, locked against other processes.
pub struct Folder {
    path: PathBuf,
    handle: fs::File,
}

impl Folder {
    /// Opens a folder, and makes it and those above it if need be.
    pub fn create(path: &Path) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        for parent in path.ancestors().skip(1).take(missing) {
            fs::File::open(parent)?.sync_all()?;
        }
        Self::open(&path)
    }

    /// Opens a folder that is there.
    pub fn open(path: &Path) -> io::Result<Self> {
        let handle = fs::File::open(path)?;
        match handle.try_lock() {
            Ok(()) => Ok(Self { path: path.into(), handle }),
            Err(TryLockError::WouldBlock) => {
                Err(io::Error::new(io::ErrorKind::ResourceBusy, "another process is using it"))
            }
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Disk for Folder {
    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            let size = Some(entry.metadata()?).filter(fs::Metadata::is_file).map(|file| file.len());
            files.extend(entry.file_name().into_string().ok().zip(size));
        }
        Ok(files)
    }

    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut file = fs::File::open(self.path.join(name))?;
        let size = range.end.min(file.metadata()?.len()).saturating_sub(range.start);
        let mut bytes = Vec::with_capacity(size as usize);
        file.seek(io::SeekFrom::Start(range.start))?;
        file.take(size).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(false).mode(PRIVATE);
        Ok(Box::new(options.open(self.path.join(name))?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        match fs::remove_file(self.path.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    fn make_private(&self, name: &str) -> io::Result<()> {
        let path = self.path.join(name);
        let mode = fs::metadata(&path)?.permissions().mode();
        if mode & 0o077 == 0 {
            return Ok(());
        }
        fs::set_permissions(path, fs::Permissions::from_mode(mode & PRIVATE))
    }

    fn unlock(&self) {
        let _ = self.handle.unlock();
    }
}

impl File for fs::File {
    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn truncate(&mut self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.sync_data()
    }
}

/// Reads what a file still has of a range. A file that is gone or that the device cannot read has
/// nothing; other errors, such as a lack of file descriptors, may pass.
pub fn read_remains(disk: &dyn Disk, name: &str, range: Range<u64>) -> io::Result<Vec<u8>> {
    const EIO: i32 = 5;
    match disk.read(name, range) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) if error.raw_os_error() == Some(EIO) => Ok(Vec::new()),
        read => read,
    }
}

/// All of a file.
pub const WHOLE: Range<u64> = 0..u64::MAX;
