//! Care for what is reached by its path and not through a [`Disk`](crate::Disk): the folders
//! themselves, and files that a user has named.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

/// The folder may be one that others can enter, so each file guards itself.
pub(crate) const PRIVATE_FILE: u32 = 0o600;
pub(crate) const PRIVATE_FOLDER: u32 = 0o700;

/// Makes a folder and any that are missing above it, so that they survive a loss of power.
pub fn create_folder(path: &Path) -> io::Result<()> {
    create_folder_with_mode(path, 0o777)
}

/// Ends a last line that a crash has cut short, so that it does not spoil the next one too.
pub fn end_last_line(file: &mut File) -> io::Result<()> {
    let mut last = *b"\n";
    if file.metadata()?.len() > 0 {
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut last)?;
    }
    if last == *b"\n" { Ok(()) } else { file.write_all(b"\n") }
}

/// Makes a missing file for its owner alone, since what is stored holds the values of events.
pub fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.create(true).mode(PRIVATE_FILE);
    options
}

/// Syncs the folder in which a name has been made or removed.
pub fn sync_entry(path: &Path) -> io::Result<()> {
    std::path::absolute(path)?.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}

pub(crate) fn create_folder_with_mode(path: &Path, mode: u32) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing: Vec<_> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    DirBuilder::new().recursive(true).mode(mode).create(&path)?;
    missing.into_iter().try_for_each(sync_entry)
}
