//! Finds a table's delimiter and header in its leading lines.

use std::collections::BTreeMap;

use super::row::Splitter;
use crate::Number;
use crate::input::Options;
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
    /// Its place among the rows, blank ones included, counted from 1.
    pub(super) number: u64,
    pub(super) cells: Vec<String>,
}

impl Layout {
    /// Studies the next `len` bytes. `None` if they are blank.
    pub(super) fn find(
        text: &Text<'_>,
        len: usize,
        delimiter: Option<u8>,
        options: &Options,
    ) -> Result<Option<Self>> {
        let header_is_first = options.header_line.is_some();
        let candidates = delimiter.map_or(vec![b',', b';', b'\t'], |given| vec![given]);
        let mut readings = Vec::new();
        for candidate in candidates {
            readings.extend(Self::with(Some(candidate), text.fork(len), header_is_first, options)?);
        }
        if delimiter.is_some() {
            return Ok(readings.pop());
        }
        let all_settled = readings.iter().all(|reading| reading.is_settled);
        readings.retain(|reading| reading.header().cells.len() > 1);
        if readings.is_empty() {
            let one_column = Self::with(None, text.fork(len), true, options)?;
            return Ok(one_column.map(|layout| Self { is_settled: all_settled, ..layout }));
        }
        // The last of equals wins. Commas come first because they occur in numbers and prose too.
        Ok(readings.into_iter().max_by_key(Self::agreement))
    }

    fn with(
        delimiter: Option<u8>,
        text: Text<'_>,
        header_is_first: bool,
        options: &Options,
    ) -> Result<Option<Self>> {
        let mut rows = split(text, delimiter)?;
        let Some(&SampleRow { line, number, .. }) = rows.first() else { return Ok(None) };
        if options.no_header {
            let data = rows.iter().filter(|row| row.number - number >= options.skip_rows);
            let width = most_common(data.map(|row| row.cells.len())).max(1);
            let cells = (1..=width).map(|column| format!("column_{column}")).collect();
            rows.insert(0, SampleRow { line, number: number - 1, cells });
        }
        let (header, is_settled) =
            if header_is_first || options.no_header { (0, true) } else { find_header(&rows) };
        let above = rows[header].number;
        rows.retain(|row| row.number <= above || row.number - above > options.skip_rows);
        // The rows that are skipped cannot bear a layout out.
        let is_settled = is_settled && (options.skip_rows == 0 || rows.len() > header + 1);
        Ok(Some(Self { delimiter, rows, header, is_settled }))
    }

    /// The number of rows that fit the header, itself among them.
    fn agreement(&self) -> usize {
        let header = self.header();
        let fits = |row: &&SampleRow| (row.extent()..=row.cells.len()).contains(&header.extent());
        self.rows[self.header..].iter().filter(fits).count()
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
    for number in 1.. {
        let Some((line, row)) = splitter.next(&mut text)? else { break };
        let cells: Vec<String> = match row {
            Ok(row) if row.is_blank() => continue,
            Ok(row) => (0..row.len()).map(|at| row.cell(at, &mut scratch).trim().into()).collect(),
            Err(_) => Vec::new(),
        };
        // The header is not known yet, so each row is expected to be like the last.
        if !cells.is_empty() {
            splitter.widths = cells.len()..=cells.len();
        }
        rows.push(SampleRow { line, number, cells });
    }
    Ok(rows)
}

/// Rows of one cell may be titles, so their votes count half. The widest wins a tie.
fn most_common(widths: impl Iterator<Item = usize>) -> usize {
    let mut votes = BTreeMap::<usize, usize>::new();
    for width in widths {
        *votes.entry(width).or_default() += width.min(2);
    }
    votes.into_iter().max_by_key(|&(_, votes)| votes).map_or(0, |(width, _)| width)
}

/// The header is the first row that fills the table's width. Also says if data bears that out.
fn find_header(rows: &[SampleRow]) -> (usize, bool) {
    let width = most_common(rows.iter().map(|row| row.cells.len()));
    let extent = most_common(rows.iter().map(SampleRow::extent));
    let spans_table = |row: &SampleRow| row.extent() >= extent && 2 * row.filled() > extent;
    // A header that cannot be split must be reported, not skipped as a title.
    let is_candidate = |row: &SampleRow| row.cells.is_empty() || spans_table(row);
    let found = rows.iter().position(is_candidate).unwrap_or(0);
    let has_data = rows[found + 1..].iter().any(|row| row.cells.len() >= width.min(2));
    let (Some(above), row) = (rows[..found].last(), &rows[found]) else { return (0, has_data) };
    if above.line + 1 < row.line {
        return (found, has_data);
    }
    if !has_data {
        return (0, false);
    }
    // Numbers right beneath a narrower row are data that outgrew its header.
    let numbers = row.numbers().count();
    let is_data = numbers == row.extent() || (numbers > 0 && above.filled() > 1);
    (found - usize::from(is_data), true)
}
