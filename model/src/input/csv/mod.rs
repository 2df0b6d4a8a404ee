//! Tables: CSV and TSV.
//!
//! The leading lines are studied first, without moving the cursor, for the delimiter, the header
//! and the types. Then all rows are read in one pass.

mod column;
mod header;
mod layout;
mod notation;
mod row;

use std::time::{Duration, Instant};

use self::column::Column;
use self::layout::Layout;
use self::row::{Row, Splitter};
use super::error::{HOLDS_NUL, Result, too_long};
use super::output::Output;
use super::text::{Ahead, Text};
use super::{ErrorKind, Format, InputError, Options};
use crate::Writer;

const SAMPLE_LINES: usize = 1000;
const SAMPLE_BYTES: usize = 1 << 20;

/// How long a live source gets to fill the sample: enough for `cat`, little for a person.
const SAMPLE_WAIT: Duration = Duration::from_millis(200);

/// What a spreadsheet calls the row that sums the others up.
const TOTALS: [&str; 6] = ["total", "totals", "grand total", "sum", "summe", "gesamt"];

pub(super) fn read(text: &mut Text<'_>, output: &Output, options: &Options, live: bool) -> Result {
    let delimiter = preamble(text, options)?;
    let Some(layout) = study(text, delimiter, options, live)? else { return Ok(()) };
    let header = layout.header();
    skip_to_line(text, header.line)?;
    if !options.no_header {
        let mut splitter = Splitter::new(layout.delimiter, Splitter::MAX_CELLS);
        if let Some((line, Err(problem))) = splitter.next(text)? {
            let problem = format_args!("cannot read the header: {problem}");
            return Err(InputError::failed(line, problem));
        }
    }
    let first = layout.data().first().filter(|_| options.no_header).unwrap_or(header);
    if first.cells.iter().any(|cell| cell.contains('\0')) {
        return Err(InputError::failed(header.line, HOLDS_NUL));
    }
    let mut table = Table {
        columns: header::columns(&layout, options, output)?,
        header: header.cells[..header.extent()].to_vec(),
        writer: Writer::default(),
        scratch: String::new(),
        has_doubted_quote: false,
        totals_line: None,
    };
    let mut splitter = Splitter::new(layout.delimiter, table.columns.len());
    splitter.widths = table.header.len()..=table.columns.len();
    drop(layout);
    for _ in 0..options.skip_rows {
        if splitter.next(text)?.is_none() {
            break;
        }
    }
    while let Some((line, row)) = splitter.next(text)? {
        if let Err(reason) = row.and_then(|row| table.row(&row, line, output)) {
            table.writer.clear();
            output.reject(line, reason);
        }
    }
    table.columns.iter().for_each(|column| column.finish(output));
    if let Some(line) = table.totals_line {
        let doubt = "the last row looks like totals, but is read as data, so a sum counts it too; \
                     delete it, or leave it out with a condition";
        output.warn(line, doubt);
    }
    Ok(())
}

struct Table {
    columns: Vec<Column>,
    /// The header as written, up to its last name.
    header: Vec<String>,
    writer: Writer,
    scratch: String,
    has_doubted_quote: bool,
    /// The line of the latest row, if it begins with a word for totals.
    totals_line: Option<u64>,
}

impl Table {
    #[inline]
    fn row(&mut self, row: &Row<'_>, line: u64, output: &Output) -> Result<(), String> {
        if row.is_blank() {
            return Ok(());
        }
        if !(self.header.len()..=self.columns.len()).contains(&row.len()) {
            let cells = if row.len() == 1 { "cell" } else { "cells" };
            return Err(format!(
                "the row has {} {cells}, the header {}",
                row.len(),
                self.header.len()
            ));
        }
        let mut names = self.header.iter().enumerate();
        if names.len() > 1 && names.all(|(at, name)| row.cell(at, &mut self.scratch) == name) {
            return Err("the row repeats the header".to_owned());
        }
        let label = row.cell(0, &mut self.scratch);
        self.totals_line =
            TOTALS.iter().any(|word| label.eq_ignore_ascii_case(word)).then_some(line);
        if row.may_be_several && !std::mem::replace(&mut self.has_doubted_quote, true) {
            let doubt = "a quoted cell spans lines that would also pass as rows; they are read as \
                         one row, so if the quote is plain text, put the cell in quotes and double it";
            output.warn(line, doubt);
        }
        for (at, column) in self.columns.iter_mut().enumerate() {
            let cell = row.cell(at, &mut self.scratch);
            if column.is_named || !cell.is_empty() {
                column.write(cell, line, &mut self.writer, output)?;
            }
        }
        output.event(line, &mut self.writer);
        Ok(())
    }
}

/// Passes a spreadsheet's `sep=;` line, and what lies above a header whose line is told.
/// Returns the delimiter, if anything names it.
fn preamble(text: &mut Text<'_>, options: &Options) -> Result<Option<u8>> {
    if options.delimiter.is_some_and(|given| !given.is_ascii() || b"\"\r\n".contains(&given)) {
        let problem = "--delimiter must be an ASCII character other than a quote or a line end";
        return Err(InputError::new(ErrorKind::BadOption, 1, problem));
    }
    let mut declared = None;
    if let Ahead::Line(len) = text.look_ahead(0, None)?
        && let [b's', b'e', b'p', b'=', delimiter @ (b',' | b';' | b'\t' | b'|'), b'\r' | b'\n'] =
            text.rest()[..len]
    {
        declared = Some(delimiter);
        text.next_line()?;
    }
    if let Some(line) = options.header_line {
        skip_to_line(text, line)?;
        if !text.has_more()? && line > 1 {
            let problem = "the input ends above the line that --header-line names";
            return Err(InputError::new(ErrorKind::BadOption, text.position().line, problem));
        }
    }
    Ok(options.delimiter.or((options.format == Some(Format::Tsv)).then_some(b'\t')).or(declared))
}

/// Waits for the sample, and finds the layout in it. `None` if the input is blank.
fn study(
    text: &mut Text<'_>,
    delimiter: Option<u8>,
    options: &Options,
    live: bool,
) -> Result<Option<Layout>> {
    let find = |text: &Text<'_>, len| Layout::find(text, len, delimiter, options);
    let patience = live.then(|| Instant::now() + SAMPLE_WAIT);
    let (mut len, mut lines, mut deadline) = (0, 0, patience);
    while lines < 2 || (lines < SAMPLE_LINES && len < SAMPLE_BYTES) {
        match text.look_ahead(len, deadline)? {
            Ahead::Line(end) => {
                if text.rest()[len..end].iter().any(|byte| !b" \t\r\n,;".contains(byte)) {
                    (lines, deadline) = (lines + 1, patience);
                } else if lines == 0 {
                    // Blank lines at the top take no room in the sample, however many they are.
                    text.advance(end);
                    text.release();
                    continue;
                } else if end > super::MAX_ROW_BYTES {
                    break;
                }
                len = end;
            }
            Ahead::Idle => match find(text, len)? {
                Some(layout) if layout.is_settled => return Ok(Some(layout)),
                _ => deadline = None,
            },
            Ahead::Nothing if lines == 0 && !text.rest().is_empty() => {
                return Err(InputError::failed(text.position().line, too_long()));
            }
            Ahead::Nothing => break,
        }
    }
    find(text, len)
}

fn skip_to_line(text: &mut Text<'_>, line: u64) -> Result {
    while text.position().line < line && text.next_line()?.is_some() {
        text.release();
    }
    Ok(())
}
