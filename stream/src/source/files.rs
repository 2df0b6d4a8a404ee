//! Files and stdin as a source.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bfsiena_model::Event;
use bfsiena_model::input::{
    Block, ErrorKind, InputError, Options, Parsed, Projection, Reader, Warned,
};
use bytes::Bytes;

use super::batch::{Batch, Feed};
use super::{Input, Reading, Request};
use crate::engine::{Epoch, Meta};
use crate::{BoxError, Pipeline, ReportKind, Row};

/// The rest of a file cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{file}: {source}")]
struct Unreadable {
    file: Arc<str>,
    source: InputError,
}

impl Pipeline {
    /// Reads files one after another: JSON, JSON Lines, GeoJSON, CSV or TSV, perhaps compressed. `-`
    /// is stdin, which like any pipe is a live source. A bad row is reported, and the rest goes on.
    pub fn read(&self, files: impl IntoIterator<Item: Into<PathBuf>>) -> Input<Row> {
        let mut options = Options::default();
        options.times.zone = Some(self.graph.lock().zone.clone());
        self.read_with(files.into_iter().map(Into::into).collect(), options)
    }

    pub(crate) fn read_with(&self, files: Vec<PathBuf>, options: Options) -> Input<Row> {
        let is_live = files.iter().any(|path| is_live(path));
        self.input("read", is_live, async move |request: Request| {
            // A mistyped name is found before any event has been acted on.
            for path in files.iter().filter(|path| !is_stdin(path)) {
                if fs::metadata(path).map_err(|error| cannot_read(path, error))?.is_dir() {
                    return Err(cannot_read(path, "it is a directory"));
                }
            }
            let keep = request.needs.map(|names| Arc::new(Projection::new(names)));
            let reading: Reading<Row> = Box::new(move |feed| {
                files.iter().try_for_each(|path| read(path, &options, &keep, feed))
            });
            Ok(reading)
        })
    }
}

pub fn is_live(path: &Path) -> bool {
    is_stdin(path) || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file())
}

fn read(
    path: &Path,
    options: &Options,
    keep: &Option<Arc<Projection>>,
    feed: &Feed<Row>,
) -> Result<(), BoxError> {
    if feed.engine.is_closing() {
        return Ok(());
    }
    let mut reader = open(path, options).map_err(|error| cannot_read(path, error))?;
    let name: Arc<str> =
        if is_stdin(path) { "stdin".into() } else { path.to_string_lossy().into() };
    let warned = Arc::<Warned>::default();
    while let Some(block) = reader.next_block() {
        let (name, keep, warned) = (name.clone(), keep.clone(), warned.clone());
        if !feed.send(move |epoch| parse(block, name, keep.as_deref(), &warned, epoch)) {
            break;
        }
    }
    Ok(())
}

fn open(path: &Path, options: &Options) -> io::Result<Reader> {
    match (is_stdin(path), is_live(path)) {
        (true, _) => Reader::live(io::stdin(), options),
        (_, true) => Reader::live(File::open(path)?, options),
        _ => Reader::new(File::open(path)?, options),
    }
}

fn parse(
    block: Block,
    file: Arc<str>,
    keep: Option<&Projection>,
    warned: &Warned,
    epoch: &mut Epoch,
) -> Result<Batch<Row>, BoxError> {
    let Parsed { records: bytes, items } = block.parse(keep);
    let (mut bytes, mut start) = (Bytes::from(bytes), 0);
    let (mut records, mut lines) =
        (Vec::with_capacity(items.len()), Vec::with_capacity(items.len()));
    let mut failure = None;
    for item in items {
        match item {
            Ok((line, end)) => {
                let record = bytes.split_to(end - std::mem::replace(&mut start, end));
                records.push((Meta::UNTIMED, Event::from_record(record, None).into()));
                lines.push(line);
            }
            Err(error) if warned.is_repeat(&error) => {}
            Err(error) => match error.kind() {
                ErrorKind::Warning => epoch.report(ReportKind::Warning, format!("{file}: {error}")),
                ErrorKind::Rejected => {
                    epoch.report(ReportKind::Rejected, format!("{file}: {error}"));
                }
                _ => failure = Some(Unreadable { file: file.clone(), source: *error }.into()),
            },
        }
    }
    Ok(Batch { records, place: Some((file, lines)), failure, ..Batch::default() })
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn cannot_read(path: &Path, reason: impl std::fmt::Display) -> BoxError {
    format!("cannot read {}: {reason}", path.display()).into()
}
