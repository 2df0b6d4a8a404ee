//! The input options, and reading events from files or stdin.

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use bfsiena_model::EventRef;
use bfsiena_model::input::{ColumnType, DecimalMark, Encoding, ErrorKind, Format, Options, Reader};
use indicatif::ProgressBar;

use crate::exit::{Finished, Outcome, Stopped};
use crate::stderr;

/// A smaller file is read before anyone would miss a progress bar.
const PROGRESS_FROM_BYTES: u64 = 1 << 20;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Input options (all are detected or have defaults)")]
pub struct InputArgs {
    /// json, jsonl, geojson, csv, tsv, or lines for plain text
    #[arg(long)]
    format: Option<Format>,

    /// Where the array of events lies in a JSON document, such as data.items
    #[arg(long, value_name = "PATH")]
    records: Option<String>,

    /// Read a column or attribute as string, int, float, bool or time; may be repeated
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = parse_type)]
    types: Vec<(String, ColumnType)>,

    /// The encoding of text that is not UTF-8, such as windows-1252
    #[arg(long)]
    encoding: Option<Encoding>,

    /// The character between CSV cells, or tab
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    delimiter: Option<u8>,

    /// The line that holds the CSV header
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    header_line: Option<u64>,

    /// point (1,234.5) or comma (1.234,5); also admits thousands separators
    #[arg(long, value_name = "MARK")]
    decimal_mark: Option<DecimalMark>,
}

/// What [`InputArgs::read`] hands to a command.
pub enum Item<'a> {
    Event(EventRef<'a>, Place<'a>),
    /// No event is waiting, or none is left: time to flush.
    Idle,
}

/// Where an event was read.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub input: &'a str,
    pub line: u64,
}

impl Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: line {}", self.input, self.line)
    }
}

impl InputArgs {
    /// Reads the files in order, or stdin if there are none, and reports what it rejects. Blocks.
    pub fn read(
        &self,
        files: &[PathBuf],
        mut each: impl FnMut(Item<'_>) -> Result<(), Stopped>,
    ) -> Outcome {
        check_files(files)?;
        let stdin = [PathBuf::from("-")];
        let options = self.options();
        let mut rejected = 0;
        for path in if files.is_empty() { &stdin } else { files } {
            let name = if is_stdin(path) { "stdin".into() } else { path.to_string_lossy() };
            let (reader, progress) =
                open(path, &options).map_err(|error| cannot_read(path, error))?;
            let result = read_one(&name, reader, &mut each);
            progress.finish_and_clear();
            each(Item::Idle)?;
            rejected += result?;
        }
        if rejected == 0 {
            return Ok(Finished::Complete);
        }
        stderr::line(format_args!(
            "{rejected} row{} rejected",
            if rejected == 1 { "" } else { "s" }
        ));
        Ok(Finished::WithLoss)
    }

    fn options(&self) -> Options {
        let mut options = Options::default();
        options.format = self.format;
        options.records.clone_from(&self.records);
        options.types.clone_from(&self.types);
        options.encoding = self.encoding;
        options.delimiter = self.delimiter;
        options.header_line = self.header_line;
        options.decimal_mark = self.decimal_mark;
        options
    }
}

/// Finds a mistyped name before any event has been acted on.
pub fn check_files(files: &[PathBuf]) -> Result<(), Stopped> {
    for path in files.iter().filter(|path| !is_stdin(path)) {
        if fs::metadata(path).map_err(|error| cannot_read(path, error))?.is_dir() {
            return Err(cannot_read(path, "it is a directory"));
        }
    }
    Ok(())
}

/// Returns the number of rejected rows.
fn read_one(
    input: &str,
    mut reader: Reader,
    each: &mut impl FnMut(Item<'_>) -> Result<(), Stopped>,
) -> Result<u64, Stopped> {
    let mut rejected = 0;
    loop {
        if !reader.is_ready() {
            each(Item::Idle)?;
        }
        match reader.next() {
            None => return Ok(rejected),
            Some(Ok(row)) => each(Item::Event(row.event, Place { input, line: row.line }))?,
            Some(Err(error)) => {
                let message = format!("{input}: {error}");
                match error.kind() {
                    ErrorKind::Warning => stderr::warning(message),
                    ErrorKind::Rejected => {
                        rejected += 1;
                        stderr::line(format_args!("rejected: {message}"));
                    }
                    ErrorKind::BadOption => return Err(Stopped::Usage(message)),
                    _ => return Err(Stopped::Failed(message)),
                }
            }
        }
    }
}

fn open(path: &Path, options: &Options) -> io::Result<(Reader, ProgressBar)> {
    if is_stdin(path) {
        if io::stdin().is_terminal() {
            stderr::line("reading events from the terminal; end with Ctrl-D");
        }
        return Ok((Reader::live(io::stdin(), options)?, ProgressBar::hidden()));
    }
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    let progress = match metadata.len() {
        PROGRESS_FROM_BYTES.. => stderr::progress(&path.to_string_lossy(), metadata.len()),
        _ => ProgressBar::hidden(),
    };
    let start = if metadata.is_file() { Reader::new } else { Reader::live };
    Ok((start(progress.wrap_read(file), options)?, progress))
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn cannot_read(path: &Path, reason: impl Display) -> Stopped {
    Stopped::failed(format_args!("cannot read {}: {reason}", path.display()))
}

fn parse_type(arg: &str) -> Result<(String, ColumnType), String> {
    let (column, name) = arg.rsplit_once('=').ok_or("expected COLUMN=TYPE, such as zip=string")?;
    Ok((column.to_owned(), name.parse::<ColumnType>().map_err(|error| error.to_string())?))
}

fn parse_delimiter(arg: &str) -> Result<u8, &'static str> {
    match arg.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] => Ok(byte),
        _ => Err("expected one ASCII character, or tab"),
    }
}
