//! Small files that are replaced as a whole. Each holds its contents twice, so that damage to one
//! copy costs nothing.

use std::io;

use bfsiena_disk::WHOLE;
use xxhash_rust::xxh3::xxh3_64;

use super::remains::read_remains;
use super::{Disk, frame};

/// The ending of a document's file.
pub const SUFFIX: &str = ".state";

/// A document as it was found.
pub struct Document {
    /// `None` if both copies are damaged.
    pub contents: Option<Vec<u8>>,
    pub is_intact: bool,
}

pub fn save(disk: &dyn Disk, name: &str, contents: Option<&[u8]>) -> io::Result<()> {
    let file = format!("{name}{SUFFIX}");
    let Some(contents) = contents else { return disk.remove(&file).and_then(|()| disk.sync()) };
    let mut bytes = Vec::with_capacity(2 * (frame::HEADER_BYTES + contents.len()));
    frame::put(&mut bytes, salt(name), |out| out.extend_from_slice(contents));
    bytes.extend_from_within(..);
    disk.replace(&file, &bytes)
}

pub fn load(disk: &dyn Disk, name: &str) -> io::Result<Document> {
    let bytes = read_remains(disk, &format!("{name}{SUFFIX}"), WHOLE)?;
    let mut copies = frame::payloads(&bytes, salt(name));
    let contents = copies.next().map(|payload| bytes[payload].to_vec());
    Ok(Document { contents, is_intact: copies.next().is_some() })
}

fn salt(name: &str) -> u64 {
    xxh3_64(name.as_bytes())
}
