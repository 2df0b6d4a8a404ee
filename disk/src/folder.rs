//! The disk that is a folder of the file system.

use std::fs::{self, TryLockError};
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::paths::{self, PRIVATE_FILE, PRIVATE_FOLDER};
use crate::{Disk, File};

/// A real folder. If another holds the lock that it asks for, opening it fails with
/// [`io::ErrorKind::ResourceBusy`].
pub struct Folder {
    path: PathBuf,
    handle: fs::File,
    lock: Option<fs::File>,
}

impl Folder {
    /// Opens and locks a folder. If need be it makes it and those above it, for their owner alone.
    pub fn create(path: &Path) -> io::Result<Self> {
        paths::create_folder_with_mode(path, PRIVATE_FOLDER)?;
        Self::open(path)
    }

    /// Opens and locks a folder that is there.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::unlocked(path)?.locking(fs::File::open(path)?)
    }

    /// Opens a folder that is there, and locks one file in it, which it makes if need be.
    pub fn locked_by(path: &Path, name: &str) -> io::Result<Self> {
        Self::unlocked(path)?.locking(paths::private_file().write(true).open(path.join(name))?)
    }

    /// Opens a folder that is there, for files that the holder of its lock does not touch.
    pub fn unlocked(path: &Path) -> io::Result<Self> {
        Ok(Self { path: std::path::absolute(path)?, handle: fs::File::open(path)?, lock: None })
    }

    fn locking(self, file: fs::File) -> io::Result<Self> {
        match file.try_lock() {
            Ok(()) => Ok(Self { lock: Some(file), ..self }),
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
        Ok(Box::new(paths::private_file().write(true).open(self.path.join(name))?))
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
        fs::set_permissions(path, fs::Permissions::from_mode(mode & PRIVATE_FILE))
    }

    fn unlock(&self) {
        if let Some(lock) = &self.lock {
            let _ = lock.unlock();
        }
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
