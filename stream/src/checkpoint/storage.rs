//! A pipeline's one checkpoint, on whatever [`Disk`] it is given.
//!
//! ```text
//! +---------+--------------------------+----------------------------+
//! | version | XXH3-64 of the body (LE) | body: MessagePack, by name |
//! +---------+--------------------------+----------------------------+
//!      1                 8
//! ```

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use bfsiena_disk::{Disk, Folder, WHOLE, paths};
use xxhash_rust::xxh3::xxh3_64;

use super::Legacy;
use crate::{BoxError, Error};

const VERSION: u8 = 1;
const HEADER_BYTES: usize = 9;
const CHECKPOINT: &str = "checkpoint";
/// Empty until the first checkpoint, so that a lost one is not taken for a fresh start.
const LOCK: &str = "lock";

/// Where a pipeline's checkpoint is kept.
pub struct Storage {
    disk: Box<dyn Disk>,
    /// What errors call the disk.
    name: PathBuf,
    is_used: bool,
}

impl Storage {
    /// Takes a disk that nothing else keeps checkpoints on.
    pub fn new(disk: Box<dyn Disk>, name: &Path) -> Result<Self, Error> {
        // The last run may have died before it synced the checkpoint that this one will act on.
        let is_used = disk.sync().and_then(|()| is_used(&*disk));
        let is_used = is_used.map_err(|error| blame(name, error.into()))?;
        Ok(Self { disk, name: name.into(), is_used })
    }

    /// Takes a folder as the disk, which is locked until this is dropped.
    pub fn in_folder(path: &Path) -> Result<Self, Error> {
        match paths::create_folder(path).and_then(|()| Folder::locked_by(path, LOCK)) {
            Ok(folder) => Self::new(Box::new(folder), path),
            Err(error) if error.kind() == ErrorKind::ResourceBusy => {
                Err(blame(path, "another pipeline is using it".into()))
            }
            Err(error) => Err(blame(path, error.into())),
        }
    }

    /// `None` means that there has never been one.
    pub fn read(&self) -> Result<Option<Legacy>, Error> {
        let legacy = match self.disk.read(CHECKPOINT, WHOLE) {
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
        blame(&self.name, cause)
    }

    fn replace(&mut self, legacy: &Legacy) -> Result<(), BoxError> {
        self.disk.replace(CHECKPOINT, &encode(legacy)?)?;
        if !self.is_used {
            // It is written in place, since a new file would not be the one that is locked.
            let mut lock = self.disk.open(LOCK)?;
            lock.write(0, b"used\n")?;
            lock.sync()?;
            self.disk.sync()?;
            self.is_used = true;
        }
        Ok(())
    }
}

fn is_used(disk: &dyn Disk) -> io::Result<bool> {
    match disk.read(LOCK, 0..1) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        read => Ok(!read?.is_empty()),
    }
}

fn blame(folder: &Path, cause: BoxError) -> Error {
    Error::Checkpoint { folder: folder.into(), cause: cause.into() }
}

fn encode(legacy: &Legacy) -> Result<Vec<u8>, BoxError> {
    let mut bytes = vec![VERSION; HEADER_BYTES];
    rmp_serde::encode::write_named(&mut bytes, legacy)?;
    let (header, body) = bytes.split_at_mut(HEADER_BYTES);
    header[1..].copy_from_slice(&xxh3_64(body).to_le_bytes());
    Ok(bytes)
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
