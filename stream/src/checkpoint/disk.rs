//! Changes to files and folders that survive a power cut, whole or not at all.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

/// Makes a folder and any that are missing above it.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing: Vec<_> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    fs::create_dir_all(&path)?;
    missing.into_iter().try_for_each(sync_entry)
}

/// Gives a file these contents, one piece after another.
pub fn replace(path: &Path, pieces: &[&[u8]]) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut file = private_file().write(true).truncate(true).open(&draft)?;
    pieces.iter().try_for_each(|piece| file.write_all(piece))?;
    file.sync_all()?;
    fs::rename(&draft, path)?;
    sync_entry(path)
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

/// Makes a missing file for its owner alone, since state holds the values of events.
pub fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.create(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Syncs the folder in which a name has been made or removed.
pub fn sync_entry(path: &Path) -> io::Result<()> {
    match std::path::absolute(path)?.parent() {
        // Other systems cannot open a folder.
        Some(folder) if cfg!(unix) => File::open(folder)?.sync_all(),
        _ => Ok(()),
    }
}
