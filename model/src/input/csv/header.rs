//! Turns a table's header into named, typed columns, and says what is doubtful about it.

use std::collections::HashSet;

use jiff::tz::TimeZone;

use super::column::Column;
use super::layout::{Layout, SampleRow};
use super::notation::Notation;
use crate::input::error::{Result, excerpt};
use crate::input::output::Output;
use crate::input::{ErrorKind, InputError, Options};
use crate::time;

pub(super) fn columns(layout: &Layout, options: &Options, output: &Output) -> Result<Vec<Column>> {
    let header = layout.header();
    if options.header_line.is_none() && !options.no_header {
        check_choice(layout, options, output)?;
    }
    // A delimiter that ends every row but the header's adds an unnamed column.
    let spare = layout.data().iter().map(|row| row.cells.len()).min().unwrap_or(0);
    let is_spare_empty = layout.data().iter().all(|row| row.extent() <= header.cells.len());
    let width = header.cells.len().max(if is_spare_empty { spare } else { 0 });

    let notation = Notation::infer(layout, options);
    let mut columns: Vec<_> = (names(header, width, output).into_iter().enumerate())
        .map(|(at, name)| {
            let is_named = header.cells.get(at).is_some_and(|cell| !cell.is_empty());
            Column::new(name, is_named, notation, options)
        })
        .collect();
    check_types(&columns, options, header.line)?;

    let widths = header.extent()..=width;
    let is_data = |row: &&SampleRow| widths.contains(&row.cells.len()) && row.cells != header.cells;
    let rows: Vec<_> = layout.data().iter().filter(is_data).collect();
    for (index, column) in columns.iter_mut().enumerate() {
        column.infer(header, &rows, index, output);
    }
    Ok(columns)
}

/// Reports each sign that the row taken for the header is not one.
fn check_choice(layout: &Layout, options: &Options, output: &Output) -> Result {
    let header = layout.header();
    let line = header.line;
    if header.numbers().count() == header.cells.len() {
        let problem = format!(
            "the table has no header: its first row is all numbers; pass --no-header, or \
             --header-line {line} if these are the names"
        );
        return Err(InputError::failed(line, problem));
    }
    // A bare date may well name a column.
    let is_time =
        |cell: &&str| cell.contains(':') && time::from_text(cell, &TimeZone::UTC).is_some();
    let times = header.cells.iter().map(String::as_str).filter(is_time);
    if let Some(title) = layout.titles().first() {
        let doubt = format!(
            "skipped as a title, down to the header on line {line}; --header-line says where the \
             header is, and --no-header that there is none"
        );
        output.warn(title.line, doubt);
    } else if let Some(datum) = header.numbers().chain(times).next() {
        let doubt = format!(
            "taken as the header, though {} looks like data; pass --no-header if there is none, \
             or --header-line to say where it is",
            excerpt(datum)
        );
        output.warn(line, doubt);
    }
    if let ([name], None) = (&header.cells[..], options.format)
        && (name.contains('|') || name.split_whitespace().count() > 3)
    {
        let doubt = "taken as the header of one column; for plain text pass --format lines, and \
                     for another separator --delimiter";
        output.warn(line, doubt);
    }
    Ok(())
}

/// Distinct names. An empty or repeated one gets its column's number.
fn names(header: &SampleRow, width: usize, output: &Output) -> Vec<String> {
    let mut taken: HashSet<_> = header.cells.iter().cloned().collect();
    let mut seen = HashSet::new();
    let name = |at: usize| {
        let given = header.cells.get(at).map_or("", String::as_str);
        if !given.is_empty() && seen.insert(given) {
            return given.to_owned();
        }
        let mut name = format!("{}_{}", if given.is_empty() { "column" } else { given }, at + 1);
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        if !given.is_empty() {
            let (given, name) = (excerpt(given), excerpt(&name));
            output.warn(
                header.line,
                format_args!("{given} names two columns; the later one is {name}"),
            );
        }
        name
    };
    (0..width).map(name).collect()
}

fn check_types(columns: &[Column], options: &Options, line: u64) -> Result {
    let is_unknown = |name: &&String| columns.iter().all(|column| column.name != **name);
    let Some(unknown) = options.types.iter().map(|(name, _)| name).find(is_unknown) else {
        return Ok(());
    };
    let known: Vec<_> = columns.iter().take(30).map(|column| excerpt(&column.name)).collect();
    let more = if columns.len() > known.len() { ", ..." } else { "" };
    let problem = format!(
        "--type names {}, but the columns are {}{more}",
        excerpt(unknown),
        known.join(", ")
    );
    Err(InputError::new(ErrorKind::BadOption, line, problem))
}
