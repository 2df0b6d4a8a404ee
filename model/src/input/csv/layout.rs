//! Finds a table's delimiter and header in its leading lines.

use std::collections::BTreeMap;

use super::row::Splitter;
use crate::Number;
use crate::input::cell::Numeral;
use crate::input::error::Result;
use crate::input::text::Text;

/// How the leading lines read as a table.
pub(super) struct Layout {
    /// `None` for a table of one column.
    pub(super) delimiter: Option<u8>,
    /// The rows that are not blank.
    rows: Vec<SampleRow>,
    header: usize,
    /// Whether the header was told, or is borne out by a row beneath it.
    pub(super) is_settled: bool,
}

/// A row of the sample. One that could not be split has no cells.
pub(super) struct SampleRow {
    pub(super) line: u64,
    pub(super) cells: Vec<String>,
}

impl Layout {
    /// Studies the next `len` bytes. `None` if they are blank.
    pub(super) fn find(
        text: &Text<'_>,
        len: usize,
        delimiter: Option<u8>,
        header_is_first: bool,
    ) -> Result<Option<Self>> {
        // The last of equals wins. Commas come first because they occur in numbers and prose too.
        let candidates = delimiter.map_or(vec![b',', b';', b'\t'], |given| vec![given]);
        let mut best: Option<(usize, Self)> = None;
        for candidate in candidates {
            let rows = split(text.fork(len), Some(candidate))?;
            let (width, agreement) = match rows.first() {
                None => return Ok(None),
                Some(first) if header_is_first => (first.cells.len(), first.cells.len()),
                Some(_) => usual_width(&rows),
            };
            let (header, is_settled) = if header_is_first { (0, true) } else { find_header(&rows) };
            let score = if width > 1 && rows[header].cells.len() > 1 { agreement } else { 0 };
            let is_delimited = delimiter.is_some() || rows[header].cells.len() > 1;
            let layout =
                Self { delimiter: is_delimited.then_some(candidate), rows, header, is_settled };
            let score = 2 * score + usize::from(is_delimited);
            best = Some(match best {
                Some((top, kept)) if top > score => (top, kept),
                Some((0, kept)) if score == 0 => {
                    (0, Self { is_settled: kept.is_settled && is_settled, ..layout })
                }
                _ => (score, layout),
            });
        }
        let Some((_, mut layout)) = best else { return Ok(None) };
        if layout.delimiter.is_none() {
            (layout.rows, layout.header) = (split(text.fork(len), None)?, 0);
        }
        Ok(Some(layout).filter(|layout| !layout.rows.is_empty()))
    }

    pub(super) fn titles(&self) -> &[SampleRow] {
        &self.rows[..self.header]
    }

    pub(super) fn header(&self) -> &SampleRow {
        &self.rows[self.header]
    }

    pub(super) fn data(&self) -> &[SampleRow] {
        &self.rows[self.header + 1..]
    }
}

impl SampleRow {
    /// The cells that are numbers, and so unlikely names. Years do not count.
    pub(super) fn numbers(&self) -> impl Iterator<Item = &str> {
        let years = Number::Int(1800)..Number::Int(2200);
        self.cells.iter().map(String::as_str).filter(move |cell| {
            Numeral::parse(cell, None)
                .is_some_and(|n| n.mark.is_some() || !years.contains(&n.value))
        })
    }

    /// The number of cells up to the last that is not empty.
    pub(super) fn extent(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    /// The number of cells with text. The first always counts: data frames leave it unnamed.
    fn filled(&self) -> usize {
        self.cells.iter().enumerate().filter(|(at, cell)| *at == 0 || !cell.is_empty()).count()
    }
}

fn split(mut text: Text<'_>, delimiter: Option<u8>) -> Result<Vec<SampleRow>> {
    /// Enough for any table, and a bound on how far a stray quote is followed.
    const MAX_CELLS: usize = 4096;
    let mut splitter = Splitter::new(delimiter, MAX_CELLS);
    let mut scratch = String::new();
    let mut rows = Vec::new();
    while let Some((line, row)) = splitter.next(&mut text)? {
        let cells = match row {
            Ok(row) if row.is_blank() => continue,
            Ok(row) => (0..row.len()).map(|at| row.cell(at, &mut scratch).trim().into()).collect(),
            Err(_) => Vec::new(),
        };
        rows.push(SampleRow { line, cells });
    }
    Ok(rows)
}

/// The most common number of cells, and how many rows have it.
fn usual_width(rows: &[SampleRow]) -> (usize, usize) {
    most_common(rows.iter().map(|row| row.cells.len()))
}

/// Rows of one cell may be titles, so they count half. The widest wins a tie.
fn most_common(widths: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut votes = BTreeMap::new();
    for width in widths {
        *votes.entry(width).or_default() += width.min(2);
    }
    votes.into_iter().max_by_key(|&(_, votes)| votes).unwrap_or_default()
}

/// The header is the first row that fills the table's width. Also says if data bears that out.
fn find_header(rows: &[SampleRow]) -> (usize, bool) {
    let (width, _) = usual_width(rows);
    let (extent, _) = most_common(rows.iter().map(SampleRow::extent));
    let spans_table = |row: &SampleRow| row.extent() >= extent && 2 * row.filled() > extent;
    // A header that cannot be split must be reported, not skipped as a title.
    let is_candidate = |row: &SampleRow| row.cells.is_empty() || spans_table(row);
    let found = rows.iter().position(is_candidate).unwrap_or(0);
    let has_data = rows[found + 1..].iter().any(|row| row.cells.len() >= width.min(2));
    if found == 0 || !has_data {
        return (0, has_data);
    }
    // Numbers right beneath a narrower row are data that outgrew its header.
    let (above, row) = (&rows[found - 1], &rows[found]);
    let numbers = row.numbers().count();
    let is_data = numbers == row.extent() || (numbers > 0 && above.filled() > 1);
    (found - usize::from(is_data && above.line + 1 == row.line), true)
}
