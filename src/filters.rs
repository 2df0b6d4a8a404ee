//! Filters from the command line or from a file, with their errors and warnings shown in place.

use std::fmt::Display;
use std::fs::File;
use std::path::Path;

use bfsiena_model::input::{Format, Options, Reader, Row};
use bfsiena_model::{Filter, FilterError, Value};
use bfsiena_routing::Indexing;

use crate::exit::Stopped;
use crate::stderr;

/// After this many reports about a file, each further one takes a single line.
const FULL_REPORTS: usize = 10;

/// A broker takes so many filters that no index finds in its stride.
const MAX_QUIET_UNINDEXED: usize = 32;

/// A filter from a file.
pub struct NumberedFilter {
    /// Counted from 1, blank lines included.
    pub line: u64,
    pub filter: Filter,
}

/// Parses a filter, and prints its warnings.
pub fn parse(text: &str) -> Result<Filter, Stopped> {
    let filter = Filter::parse(text).map_err(refusal)?;
    filter.warnings().iter().for_each(|warning| stderr::line(warning.render()));
    Ok(filter)
}

/// Prints the warnings of a condition that stands at `place`. Its errors are for its owner to tell.
pub fn warn_in(place: &str, condition: &str) {
    for warning in Filter::parse(condition).iter().flat_map(Filter::warnings) {
        stderr::warning(format_args!("{place}: {}", unlabelled(&warning.render())));
    }
}

/// A mistake in a filter or a query, with its place marked.
pub fn refusal(error: FilterError) -> Stopped {
    Stopped::usage(unlabelled(&error.render()))
}

/// Reads one filter from each line that is not blank or a comment. Every bad line is named before
/// this fails.
pub fn read_file(path: &Path) -> Result<Vec<NumberedFilter>, Stopped> {
    let name = path.display();
    let cannot_read =
        |error: &dyn Display| Stopped::usage(format_args!("cannot read {name}: {error}"));
    let mut options = Options::default();
    options.format = Some(Format::Lines);
    let reader = File::open(path).and_then(|file| Reader::new(file, &options));
    let mut reader = reader.map_err(|error| cannot_read(&error))?;

    let (mut filters, mut bad_lines, mut warnings) = (Vec::new(), 0, 0);
    while let Some(row) = reader.next() {
        let Row { line, event, .. } = match row {
            Ok(row) => row,
            Err(error) if error.is_fatal() => return Err(cannot_read(&error)),
            Err(error) => {
                let line = error.line();
                stderr::error(format_args!("{name}: line {line}: not UTF-8, or far too long"));
                bad_lines += 1;
                continue;
            }
        };
        let text = event.attributes().get("line").and_then(Value::as_str).unwrap_or_default();
        if text.trim().is_empty() || text.trim_start().starts_with("--") {
            continue;
        }
        let report = |earlier: usize, brief: &dyn Display, full: String| match earlier {
            ..FULL_REPORTS => format!("{name}: line {line}: {}", unlabelled(&full)),
            _ => format!("{name}: line {line}: {brief}"),
        };
        match Filter::parse(text) {
            Ok(filter) => {
                for warning in filter.warnings() {
                    stderr::warning(report(warnings, warning, warning.render()));
                    warnings += 1;
                }
                filters.push(NumberedFilter { line, filter });
            }
            Err(error) => {
                stderr::error(report(bad_lines, &error, error.render()));
                bad_lines += 1;
            }
        }
    }
    match (bad_lines, filters.len()) {
        (0, 0) => Err(Stopped::usage(format_args!("{name} holds no filter"))),
        (0, _) => Ok(filters),
        (1, _) => Err(Stopped::usage(format_args!("{name} has 1 bad line"))),
        _ => Err(Stopped::usage(format_args!("{name} has {bad_lines} bad lines"))),
    }
}

/// Reads the filters of a subscription, and warns if many would be tried on every event.
pub fn read_set(path: &Path) -> Result<Vec<NumberedFilter>, Stopped> {
    let filters = read_file(path)?;
    let mut unindexed = filters.iter().filter(|it| !Indexing::of(&it.filter).is_indexed());
    if let Some(first) = unindexed.next()
        && let others @ MAX_QUIET_UNINDEXED.. = unindexed.count()
    {
        stderr::warning(format_args!(
            "{}: no index takes the filter on line {} and {others} more, so this subscription may \
             fall behind; the first is {}",
            path.display(),
            first.line,
            Indexing::of(&first.filter)
        ));
    }
    Ok(filters)
}

/// A rendered report without its `error: ` or `warning: `, so that a place can go in between.
fn unlabelled(report: &str) -> &str {
    report.split_once(": ").map_or(report, |(_, rest)| rest)
}
