//! A pipeline's folder, and the one checkpoint in it.
//!
//! ```text
//! +---------+--------------------------+----------------------------+
//! | version | XXH3-64 of the body (LE) | body: MessagePack, by name |
//! +---------+--------------------------+----------------------------+
//!      1                 8
//! ```

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::{Legacy, disk};
use crate::{BoxError, Error};

const VERSION: u8 = 1;
const CHECKPOINT: &str = "checkpoint";
/// Empty until the first checkpoint, so that a lost one is not taken for a fresh start.
const LOCK: &str = "lock";

/// It is locked until this is dropped.
pub struct Folder {
    path: PathBuf,
    lock: File,
    is_used: bool,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::lock(path).map_err(|cause| blame(path, cause))
    }

    /// `None` means that there has never been one.
    pub fn read(&self) -> Result<Option<Legacy>, Error> {
        let legacy = match fs::read(self.path.join(CHECKPOINT)) {
            Ok(bytes) => decode(&bytes).map(Some),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            Err(_) if self.is_used => Err(damaged("its file is missing")),
            Err(_) => Ok(None),
        };
        legacy.map_err(|cause| self.blame(cause))
    }

    pub fn write(&mut self, legacy: &Legacy) -> Result<(), Error> {
        self.replace(legacy).map_err(|cause| self.blame(cause))
    }

    pub fn blame(&self, cause: BoxError) -> Error {
        blame(&self.path, cause)
    }

    fn lock(path: &Path) -> Result<Self, BoxError> {
        disk::create_folder(path)?;
        let lock = disk::private_file().append(true).open(path.join(LOCK))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => "another pipeline is using it".into(),
            TryLockError::Error(error) => BoxError::from(error),
        })?;
        Ok(Self { path: path.into(), is_used: lock.metadata()?.len() > 0, lock })
    }

    fn replace(&mut self, legacy: &Legacy) -> Result<(), BoxError> {
        let body = rmp_serde::to_vec_named(legacy)?;
        let pieces = [&[VERSION][..], &xxh3_64(&body).to_le_bytes(), &body];
        disk::replace(&self.path.join(CHECKPOINT), &pieces)?;
        if !std::mem::replace(&mut self.is_used, true) {
            self.lock.write_all(b"used\n")?;
            self.lock.sync_all()?;
        }
        Ok(())
    }
}

fn blame(folder: &Path, cause: BoxError) -> Error {
    Error::Checkpoint { folder: folder.into(), cause: cause.into() }
}

fn decode(bytes: &[u8]) -> Result<Legacy, BoxError> {
    match bytes.split_first().map(|(&version, rest)| (version, rest.split_first_chunk())) {
        Some((VERSION, Some((sum, body)))) if xxh3_64(body).to_le_bytes() == *sum => {
            rmp_serde::from_slice(body).map_err(|error| damaged(&error.to_string()))
        }
        Some((version, _)) if version > VERSION => {
            Err(format!("its format is {version}, and this version reads only {VERSION}").into())
        }
        _ => Err(damaged("its checksum is wrong")),
    }
}

fn damaged(how: &str) -> BoxError {
    format!("it is damaged: {how}; remove the folder to start afresh").into()
}
