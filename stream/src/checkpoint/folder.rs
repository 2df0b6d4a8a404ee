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

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use xxhash_rust::xxh3::xxh3_64;

use super::disk;
use crate::BoxError;

const VERSION: u8 = 1;
const CHECKPOINT: &str = "checkpoint";
/// Empty until the first checkpoint, so that a lost one is not taken for a fresh start.
const LOCK: &str = "lock";

/// A checkpoint. A reader skips the fields that it does not know.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Body {
    /// The pipeline that it belongs to, as a pipeline file.
    pub shape: String,
    /// The names behind the bits of [`Via`](crate::engine::Via).
    pub trails: Vec<String>,
    /// One for each step that keeps anything, in their order.
    pub parts: Vec<ByteBuf>,
}

/// It is locked until this is dropped.
pub struct Folder {
    path: PathBuf,
    lock: File,
    is_used: bool,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self, BoxError> {
        disk::create_folder(path)?;
        let lock = disk::private_file().append(true).open(path.join(LOCK))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => "another pipeline is using it".into(),
            TryLockError::Error(error) => BoxError::from(error),
        })?;
        Ok(Self { path: path.into(), is_used: lock.metadata()?.len() > 0, lock })
    }

    /// `None` means that there has never been one.
    pub fn read(&self) -> Result<Option<Body>, BoxError> {
        match fs::read(self.path.join(CHECKPOINT)) {
            Ok(bytes) => decode(&bytes).map(Some),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            Err(_) if self.is_used => Err(damaged("its file is missing")),
            Err(_) => Ok(None),
        }
    }

    pub fn write(&mut self, body: &Body) -> Result<(), BoxError> {
        let body = rmp_serde::to_vec_named(body)?;
        let pieces = [&[VERSION][..], &xxh3_64(&body).to_le_bytes(), &body];
        disk::replace(&self.path.join(CHECKPOINT), &pieces)?;
        if !std::mem::replace(&mut self.is_used, true) {
            self.lock.write_all(b"used\n")?;
            self.lock.sync_all()?;
        }
        Ok(())
    }
}

fn decode(bytes: &[u8]) -> Result<Body, BoxError> {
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
