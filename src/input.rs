//! The input options, and reading events from files or stdin.

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use bfsiena_model::input::{
    ColumnType, DecimalMark, Encoding, ErrorKind, Format, Options, Reader, parse_delimiter,
};
use bfsiena_model::{AttributePath, EventRef, Filter, time};
use bfsiena_stream::plan;
use indicatif::ProgressBar;
use jiff::tz::TimeZone;

use crate::exit::{Finished, Outcome, Stopped};
use crate::{filters, rejected, stderr};

/// A smaller file is read before anyone would miss a progress bar.
const PROGRESS_FROM_BYTES: u64 = 1 << 20;

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Input options (all are detected or have defaults)")]
pub struct InputArgs {
    /// json, jsonl, geojson, csv, tsv, or lines for plain text
    #[arg(long, value_parser = spelt(Format::from_str))]
    format: Option<Spelt<Format>>,

    /// Where the array of events lies in a JSON document, such as data.items
    #[arg(long, value_name = "PATH")]
    records: Option<String>,

    /// Read a column or attribute as string, int, float, bool or time; may be repeated
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = parse_type)]
    types: Vec<(String, Spelt<ColumnType>)>,

    /// The encoding of text that is not UTF-8, such as windows-1252
    #[arg(long, value_parser = spelt(Encoding::from_str))]
    encoding: Option<Spelt<Encoding>>,

    /// The character between CSV cells, or tab
    #[arg(long, value_name = "CHAR", value_parser = spelt(parse_delimiter))]
    delimiter: Option<Spelt<u8>>,

    /// The line that holds the CSV header
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    header_line: Option<u64>,

    /// The table has no header; its columns are column_1, column_2 and so on
    #[arg(long)]
    no_header: bool,

    /// Leave out this many rows below the header, such as units
    #[arg(long, value_name = "N")]
    skip_rows: Option<u64>,

    /// point (1,234.5) or comma (1.234,5); also admits thousands separators
    #[arg(long, value_name = "MARK", value_parser = spelt(DecimalMark::from_str))]
    decimal_mark: Option<Spelt<DecimalMark>>,

    /// The zone of times that name none, such as Europe/Berlin or +01:00 [default: UTC]
    #[arg(long, value_name = "TZ", value_parser = spelt(time::zone), allow_hyphen_values = true)]
    time_zone: Option<Spelt<TimeZone>>,

    /// How times are spelt: a pattern such as '%d.%m.%Y %H:%M', or excel, days, s, ms, us or ns
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<time::Format>,
}

/// An option's value, and its text, which is what a plan holds.
#[derive(Clone)]
struct Spelt<T> {
    value: T,
    text: String,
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
        let mut has_rejected = false;
        for path in if files.is_empty() { &stdin } else { files } {
            let name = if is_stdin(path) { "stdin".into() } else { path.to_string_lossy() };
            let (reader, progress) =
                open(path, &options).map_err(|error| cannot_read(path, error))?;
            let result = read_one(&name, reader, &mut each);
            progress.finish_and_clear();
            each(Item::Idle)?;
            has_rejected |= result?;
        }
        Ok(if has_rejected { Finished::WithLoss } else { Finished::Complete })
    }

    /// How times are read.
    pub fn times(&self) -> time::Reading {
        time::Reading { zone: value(&self.time_zone), format: self.time_format.clone() }
    }

    /// The filter, reading its times as these options do.
    pub fn fit(&self, filter: &Filter) -> Result<Filter, Stopped> {
        let times = self.types.iter().filter(|(_, to)| to.value == ColumnType::Time);
        let times: Vec<_> = times.flat_map(|(name, _)| AttributePath::of_column(name)).collect();
        filter.reading_times(&self.times(), &times).map_err(filters::refusal)
    }

    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.format = value(&self.format);
        options.records.clone_from(&self.records);
        options.types = self.types.iter().map(|(name, to)| (name.clone(), to.value)).collect();
        options.encoding = value(&self.encoding);
        options.delimiter = value(&self.delimiter);
        options.header_line = self.header_line;
        options.no_header = self.no_header;
        options.skip_rows = self.skip_rows.unwrap_or(0);
        options.decimal_mark = value(&self.decimal_mark);
        options.times = self.times();
        options
    }

    /// The options and the time zone, for a plan.
    pub fn spelt(&self) -> (plan::Input, Option<String>) {
        let input = plan::Input {
            format: text(&self.format),
            records: self.records.clone(),
            types: self.types.iter().map(|(name, to)| (name.clone(), to.text.clone())).collect(),
            encoding: text(&self.encoding),
            delimiter: text(&self.delimiter),
            header_line: self.header_line,
            no_header: self.no_header,
            skip_rows: self.skip_rows,
            decimal_mark: text(&self.decimal_mark),
        };
        (input, text(&self.time_zone))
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

/// Whether some of the input comes from a pipe or a terminal, and so may never end.
pub fn is_live(files: &[PathBuf]) -> bool {
    files.is_empty() || files.iter().any(|path| is_stdin(path) || !path.is_file())
}

/// Returns whether it rejected a row.
fn read_one(
    input: &str,
    mut reader: Reader,
    each: &mut impl FnMut(Item<'_>) -> Result<(), Stopped>,
) -> Result<bool, Stopped> {
    let mut has_rejected = false;
    loop {
        if !reader.is_ready() {
            each(Item::Idle)?;
        }
        match reader.next() {
            None => return Ok(has_rejected),
            Some(Ok(row)) => each(Item::Event(row.event, Place { input, line: row.line }))?,
            Some(Err(error)) => {
                let message = format!("{input}: {error}");
                match error.kind() {
                    ErrorKind::Warning => stderr::warning(message),
                    ErrorKind::Rejected => {
                        has_rejected = true;
                        rejected::row(message);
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
    let is_event = path.to_string_lossy().starts_with('{');
    let hint =
        if is_event { "; this is taken for a file, and `pub` takes an event after -e" } else { "" };
    Stopped::failed(format_args!("cannot read {}: {reason}{hint}", path.display()))
}

fn spelt<T, E>(parse: fn(&str) -> Result<T, E>) -> impl Fn(&str) -> Result<Spelt<T>, E> + Clone {
    move |text| Ok(Spelt { value: parse(text)?, text: text.into() })
}

fn value<T: Clone>(option: &Option<Spelt<T>>) -> Option<T> {
    option.as_ref().map(|spelt| spelt.value.clone())
}

fn text<T>(option: &Option<Spelt<T>>) -> Option<String> {
    option.as_ref().map(|spelt| spelt.text.clone())
}

fn parse_type(arg: &str) -> Result<(String, Spelt<ColumnType>), String> {
    let (column, name) = arg.rsplit_once('=').ok_or("expected COLUMN=TYPE, such as zip=string")?;
    Ok((column.to_owned(), spelt(ColumnType::from_str)(name).map_err(|error| error.to_string())?))
}
