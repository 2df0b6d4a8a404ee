//! A file of what could not be read or delivered, as JSON Lines.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bfsiena_disk::paths;

#[derive(Debug)]
pub struct DeadLetters {
    path: PathBuf,
    file: File,
}

impl DeadLetters {
    /// What the file has stays.
    pub fn open(path: &Path) -> Result<Self, String> {
        let file = open(path).map_err(|error| unwritable(path, &error))?;
        Ok(Self { path: path.into(), file })
    }

    /// They are on disk when this returns.
    pub fn keep(&mut self, lines: &[String]) -> Result<(), String> {
        let text: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
        let kept = self.file.write_all(text.as_bytes()).and_then(|()| self.file.sync_data());
        kept.map_err(|error| unwritable(&self.path, &error))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

fn open(path: &Path) -> io::Result<File> {
    let mut file = paths::private_file().read(true).append(true).open(path)?;
    paths::sync_entry(path)?;
    paths::end_last_line(&mut file)?;
    Ok(file)
}

fn unwritable(path: &Path, error: &io::Error) -> String {
    format!("cannot keep dead letters in {}: {error}", path.display())
}
