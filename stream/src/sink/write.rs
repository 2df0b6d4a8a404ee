//! Files and stdout as a sink.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use bfsiena_disk::paths;
use serde::Serialize;

use super::Drain;
use crate::checkpoint::{self, Kept, Role};
use crate::engine::{Bundle, Epoch};
use crate::format::Formatter;
use crate::{BoxError, Chain, Format, Monitor, ReportKind, Row, Stream};

#[derive(Debug, thiserror::Error)]
#[error("cannot write to {name}: {source}")]
struct Unwritable {
    name: String,
    source: io::Error,
}

struct Writing {
    path: PathBuf,
    format: Format,
    appends: bool,
    /// One that is replaced is made by the first epoch, so that a pipeline that does not start
    /// overwrites nothing.
    file: Option<File>,
    /// The length of the file at the last checkpoint.
    kept_bytes: u64,
    formatter: Formatter,
    text: Vec<u8>,
}

impl<T: Serialize + Send + 'static, C: Chain<T>> Stream<T, C> {
    /// Writes [`Row`]s, maps or structs to a file. `-` is stdout. What comes from a live source is
    /// appended, since no later run could write it again; otherwise the file is replaced.
    pub fn write(self, file: impl AsRef<Path>, format: Format) {
        let (stream, mut formatter) = (self.enter("write"), Formatter::new(format));
        let site = &stream.site;
        let appends = site.has_source(|source| source.is_endless);
        if site.is_summary && site.has_source(|source| source.is_resumable) {
            formatter.expect_marks();
        }
        let (path, text) = (file.as_ref().into(), Vec::new());
        stream.end_in(Writing {
            path,
            format,
            appends,
            file: None,
            kept_bytes: 0,
            formatter,
            text,
        });
    }
}

impl<T: Serialize + 'static> Drain<T> for Writing {
    fn open(&mut self, _: Monitor) -> Result<(), BoxError> {
        if self.appends && self.file.is_none() && self.path.is_file() && !self.is_stdout() {
            self.file = Some(self.open_at_end().map_err(|error| self.unwritable(error))?);
        }
        Ok(())
    }

    fn take(&mut self, bundle: Bundle<T>, epoch: &mut Epoch) -> Result<(), BoxError> {
        let Self { formatter, text, .. } = self;
        let formatted = bundle.records.iter().try_for_each(|(meta, value)| {
            Row::encode(value, |event| formatter.row(event.attributes(), meta.marks(), text))??;
            if !meta.marks().is_empty() && !formatter.shows_marks() {
                let message = "a row is partial or a correction, and the CSV header has no column \
                               to say so; write jsonl, or to a new file";
                epoch.tally(ReportKind::Partial, 1, || message.into());
            }
            Ok(())
        });
        self.flush().and(formatted)
    }

    fn confirm(&mut self) -> Result<(), BoxError> {
        self.sync().map_err(|error| self.unwritable(error))
    }

    fn kept(&mut self) -> Option<&mut dyn Kept> {
        Some(self)
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        // Closing the file here lets whoever waits for the pipeline read all of it.
        self.file = None;
        Ok(())
    }
}

impl Kept for Writing {
    fn role(&self) -> Role {
        Role::Delivery
    }

    fn restore(&mut self, saved: Option<&[u8]>) -> Result<(), BoxError> {
        let Some(saved) = saved else { return Ok(()) };
        let (kept_bytes, columns): (u64, Option<Vec<String>>) = checkpoint::decode(saved)?;
        // All that a file has got since it was empty will be written again.
        self.appends = false;
        if kept_bytes > 0 {
            self.kept_bytes = kept_bytes;
            columns.into_iter().for_each(|columns| self.formatter.continue_under(columns));
            self.file = Some(self.reopen().map_err(|error| self.unwritable(error))?);
        }
        Ok(())
    }

    fn save(&mut self) -> Result<Vec<u8>, BoxError> {
        self.sync().map_err(|error| self.unwritable(error))?;
        checkpoint::encode(&(self.kept_bytes, self.formatter.columns()))
    }
}

impl Writing {
    fn flush(&mut self) -> Result<(), BoxError> {
        self.formatter.flush(&mut self.text);
        let written = self.write_text();
        self.text.clear();
        written.map_err(|error| self.unwritable(error))
    }

    fn write_text(&mut self) -> io::Result<()> {
        if self.is_stdout() {
            let mut stdout = io::stdout().lock();
            return stdout.write_all(&self.text).and_then(|()| stdout.flush());
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(File::create(&self.path)?),
        };
        file.write_all(&self.text)
    }

    /// Goes on below what an earlier run has written, and under its header.
    fn open_at_end(&mut self) -> io::Result<File> {
        let mut file = File::options().read(true).append(true).open(&self.path)?;
        if self.format == Format::Csv && file.metadata()?.len() > 0 {
            let columns =
                csv::Reader::from_reader(&file).headers()?.iter().map(Into::into).collect();
            self.formatter.continue_under(columns);
        }
        paths::end_last_line(&mut file)?;
        Ok(file)
    }

    /// Cuts off what was written after the checkpoint, since it will be written again.
    fn reopen(&self) -> io::Result<File> {
        let (mut file, kept) = (File::options().write(true).open(&self.path)?, self.kept_bytes);
        if file.metadata()?.len() < kept {
            return Err(io::Error::other(format!("it had {kept} bytes at the checkpoint")));
        }
        file.set_len(kept)?;
        file.seek(SeekFrom::End(0))?;
        Ok(file)
    }

    fn sync(&mut self) -> io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let metadata = file.metadata()?;
        // A pipe or a device has no length to go back to.
        if metadata.is_file() && metadata.len() != self.kept_bytes {
            file.sync_data()?;
            if std::mem::replace(&mut self.kept_bytes, metadata.len()) == 0 {
                paths::sync_entry(&self.path)?;
            }
        }
        Ok(())
    }

    fn is_stdout(&self) -> bool {
        self.path.as_os_str() == "-"
    }

    fn unwritable(&self, source: io::Error) -> BoxError {
        let name = if self.is_stdout() { "stdout".into() } else { self.path.display().to_string() };
        Unwritable { name, source }.into()
    }
}
