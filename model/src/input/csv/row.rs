//! Splits text into rows of cells.
//!
//! Libraries for this accept any quoting, so one stray quote joins rows without a word. Here it
//! costs one line, and that line is reported.

use std::ops::{Range, RangeInclusive};

use crate::MAX_EVENT_BYTES;
use crate::input::error::{NOT_UTF8, Result, encoding_fault, too_long};
use crate::input::lines::is_code_fence;
use crate::input::text::{Line, Position, Text};

/// Reads rows. Without a delimiter each has one cell.
pub(super) struct Splitter {
    delimiter: Option<u8>,
    /// A row of several lines that has more cells than this is taken for a stray quote.
    max_cells: usize,
    /// How many cells a row is expected to have. It shows when a quote has joined rows.
    pub(super) widths: RangeInclusive<usize>,
    cells: Vec<Cell>,
    /// Where the contents of an open quote start, and how far they have been searched.
    open_quote: Option<(usize, usize)>,
}

/// A row that was split.
pub(super) struct Row<'a> {
    text: &'a str,
    cells: &'a [Cell],
    /// Whether a quoted cell spans lines that would also pass as rows.
    pub(super) may_be_several: bool,
}

/// A row, or the reason to reject it, and the line on which it starts.
pub(super) type Split<'a> = (u64, Result<Row<'a>, String>);

struct Cell {
    contents: Range<usize>,
    is_quoted: bool,
}

enum Progress {
    Complete,
    InQuote,
    Broken(&'static str),
}

/// Which lines of a row would have the expected number of cells, if quotes were plain text.
#[derive(Clone, Copy, PartialEq)]
enum Fit {
    All,
    FirstAndLast,
    Fewer,
}

const STRAY_QUOTE: &str = "a quoted cell is not closed, or holds a quote that is not doubled";

impl Splitter {
    /// More cells than this would not fit one event.
    pub(super) const MAX_CELLS: usize = 1 << 20;

    pub(super) fn new(delimiter: Option<u8>, max_cells: usize) -> Self {
        Self { delimiter, max_cells, widths: 0..=0, cells: Vec::new(), open_quote: None }
    }

    #[inline]
    pub(super) fn next<'a>(&'a mut self, text: &'a mut Text<'_>) -> Result<Option<Split<'a>>> {
        text.release();
        self.cells.clear();
        self.open_quote = None;
        let Some(first) = text.next_line()? else { return Ok(None) };
        let start = first.start;
        let (last, may_be_several) =
            match text.through(start, first).map(|raw| self.resume(raw, true)) {
                Some(Progress::Complete) => (first, false),
                progress => match self.finish(text, first, progress)? {
                    Ok(end) => end,
                    Err(problem) => return Ok(Some((start.line, Err(problem)))),
                },
            };
        let row = text.through(start, last).and_then(|raw| str::from_utf8(raw).ok());
        let row = row.map(|text| Row { text, cells: &self.cells, may_be_several });
        Ok(Some((start.line, row.ok_or_else(|| NOT_UTF8.to_owned()))))
    }

    /// Splits a row that its first line does not complete. Gives its last line and whether it may
    /// be several rows, or the reason to reject its first line.
    fn finish(
        &mut self,
        text: &mut Text<'_>,
        first: Line,
        progress: Option<Progress>,
    ) -> Result<Result<(Line, bool), String>> {
        let second_line = text.position();
        let is_tsv = self.delimiter == Some(b'\t');
        let end = self.follow_quote(text, first, progress)?;
        let fit = self.fit(text, first.start, *end.as_ref().unwrap_or(&first));
        let problem = match end {
            Ok(last) if fit != Fit::All => {
                return Ok(Ok((last, is_tsv && fit == Fit::FirstAndLast)));
            }
            // CSV has rules for quotes, and by them this is one row.
            Ok(last) if !is_tsv && self.widths.contains(&self.cells.len()) => {
                return Ok(Ok((last, true)));
            }
            Ok(_) => STRAY_QUOTE.to_owned(),
            Err(problem) => problem,
        };
        // The lines that a stray quote took in are rows of their own.
        let is_held = text.rewind(second_line);
        let Some(raw) = text.through(first.start, first).filter(|_| is_held) else {
            return Ok(Err(too_long()));
        };
        if is_tsv && fit == Fit::All {
            self.cells.clear();
            self.open_quote = None;
            if let Progress::Complete = self.resume(raw, false) {
                return Ok(Ok((first, false)));
            }
        }
        Ok(Err(encoding_fault(raw).map_or(problem, str::to_owned)))
    }

    /// Takes in lines while a quote is open, and gives the last.
    fn follow_quote(
        &mut self,
        text: &mut Text<'_>,
        first: Line,
        mut progress: Option<Progress>,
    ) -> Result<Result<Line, String>> {
        let mut last = first;
        loop {
            let has_room = self.cells.len() < self.max_cells
                && text.through(first.start, last).is_some_and(|raw| raw.len() < MAX_EVENT_BYTES);
            match progress {
                None => return Ok(Err(too_long())),
                Some(Progress::Complete) => return Ok(Ok(last)),
                Some(Progress::Broken(problem)) => return Ok(Err(problem.to_owned())),
                Some(Progress::InQuote) => {}
            }
            let next = if has_room { text.next_line()? } else { None };
            let Some(next) = next else { return Ok(Err(STRAY_QUOTE.to_owned())) };
            last = next;
            progress = text.through(first.start, last).map(|raw| self.resume(raw, true));
        }
    }

    fn fit(&self, text: &Text<'_>, start: Position, last: Line) -> Fit {
        let (Some(delimiter), Some(raw)) = (self.delimiter, text.through(start, last)) else {
            return Fit::Fewer;
        };
        let lines = raw.split(|byte| matches!(byte, b'\n' | b'\r')).filter(|line| !line.is_empty());
        let mut fits = lines.map(|line| {
            let cells = memchr::memchr_iter(delimiter, line).count() + 1;
            cells > 1 && self.widths.contains(&cells)
        });
        if fits.next() != Some(true) {
            Fit::Fewer
        } else if fits.clone().all(|fits| fits) {
            Fit::All
        } else if fits.next_back() == Some(true) {
            Fit::FirstAndLast
        } else {
            Fit::Fewer
        }
    }

    /// Splits `raw`, which is the last call's text and one more line. Unless the row `may_go_on`,
    /// a quote that is not closed is plain text.
    #[inline]
    fn resume(&mut self, raw: &[u8], may_go_on: bool) -> Progress {
        // A crash can leave NULs before a row.
        let mut at = raw.iter().take_while(|&&byte| byte == 0).count();
        loop {
            if self.open_quote.is_none() {
                let start = self.skip_spaces(raw, at);
                if raw.get(start) == Some(&b'"') {
                    self.open_quote = Some((start + 1, start + 1));
                } else {
                    at = self.unquoted(raw, start);
                }
            }
            if let Some((start, searched)) = self.open_quote {
                let end = closing_quote(raw, searched);
                if end.is_none() && may_go_on {
                    self.open_quote = Some((start, raw.len()));
                    return Progress::InQuote;
                }
                self.open_quote = None;
                at = end.map_or(start, |end| self.skip_spaces(raw, end + 1));
                if let Some(end) = end
                    && (at == raw.len() || Some(raw[at]) == self.delimiter)
                {
                    self.cells.push(Cell { contents: start..end, is_quoted: true });
                } else if self.delimiter == Some(b'\t') && searched == start {
                    // Much TSV knows no quoting, so a cell may just begin with a quotation.
                    at = self.unquoted(raw, start - 1);
                } else {
                    return Progress::Broken(STRAY_QUOTE);
                }
            }
            if at == raw.len() {
                return Progress::Complete;
            }
            if self.cells.len() >= Self::MAX_CELLS {
                return Progress::Broken("the row has more cells than an event can hold");
            }
            at += 1;
        }
    }

    /// Takes the cell that starts at `start`, and returns where it ends.
    #[inline]
    fn unquoted(&mut self, raw: &[u8], start: usize) -> usize {
        let rest = &raw[start..];
        let len = rest.iter().position(|&byte| Some(byte) == self.delimiter).unwrap_or(rest.len());
        let contents = start..start + rest[..len].trim_ascii_end().len();
        self.cells.push(Cell { contents, is_quoted: false });
        start + len
    }

    #[inline]
    fn skip_spaces(&self, raw: &[u8], at: usize) -> usize {
        let is_space = |&&byte: &&u8| matches!(byte, b' ' | b'\t') && Some(byte) != self.delimiter;
        at + raw[at..].iter().take_while(is_space).count()
    }
}

impl Row<'_> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.cells.len()
    }

    #[inline]
    pub(super) fn is_blank(&self) -> bool {
        self.cells.iter().all(|cell| cell.contents.is_empty())
            || is_code_fence(self.text.as_bytes())
    }

    /// The text of a cell, which is empty beyond the last. Doubled quotes are undone in `scratch`.
    #[inline]
    pub(super) fn cell<'a>(&'a self, index: usize, scratch: &'a mut String) -> &'a str {
        let Some(Cell { contents, is_quoted }) = self.cells.get(index) else { return "" };
        let text = self.text.get(contents.clone()).unwrap_or_default();
        if !is_quoted || !text.contains('"') {
            return text;
        }
        scratch.clear();
        // Quotes come in pairs here, so every other piece is the second of a pair.
        scratch.extend(text.split_inclusive('"').step_by(2));
        scratch
    }
}

fn closing_quote(raw: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr(b'"', &raw[at..])?;
        if raw.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}
