//! Splits text into rows of cells.
//!
//! Libraries for this accept any quoting, so one stray quote joins rows without a word. Here it
//! costs one line, and that line is reported.

use std::ops::Range;

use crate::MAX_EVENT_BYTES;
use crate::input::error::{NOT_UTF8, Result, too_long};
use crate::input::lines::is_code_fence;
use crate::input::text::Text;

/// Reads rows. Without a delimiter each has one cell.
pub(super) struct Splitter {
    delimiter: Option<u8>,
    /// A row of several lines that has more cells than this is taken for a stray quote.
    max_cells: usize,
    cells: Vec<Cell>,
    /// Where the contents of an open quote start, and how far they have been searched.
    open_quote: Option<(usize, usize)>,
}

/// A row that was split.
pub(super) struct Row<'a> {
    text: &'a str,
    cells: &'a [Cell],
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

const STRAY_QUOTE: &str = "a quoted cell is not closed, or holds a quote that is not doubled";

impl Splitter {
    /// More cells than this would not fit one event.
    pub(super) const MAX_CELLS: usize = 1 << 20;

    pub(super) fn new(delimiter: Option<u8>, max_cells: usize) -> Self {
        Self { delimiter, max_cells, cells: Vec::new(), open_quote: None }
    }

    #[inline]
    pub(super) fn next<'a>(&'a mut self, text: &'a mut Text<'_>) -> Result<Option<Split<'a>>> {
        text.release();
        self.cells.clear();
        self.open_quote = None;
        let Some(mut line) = text.next_line()? else { return Ok(None) };
        let (start, second_line) = (line.start, text.position());
        let problem = loop {
            let Some(raw) = text.through(start, line) else { break too_long() };
            match self.resume(raw) {
                Progress::Complete => {
                    let row = text.through(start, line).and_then(|raw| str::from_utf8(raw).ok());
                    let row = row.map(|text| Row { text, cells: &self.cells });
                    return Ok(Some((start.line, row.ok_or_else(|| NOT_UTF8.to_owned()))));
                }
                Progress::InQuote
                    if raw.len() < MAX_EVENT_BYTES && self.cells.len() < self.max_cells => {}
                Progress::InQuote => break STRAY_QUOTE.to_owned(),
                Progress::Broken(problem) => break problem.to_owned(),
            }
            let Some(next) = text.next_line()? else { break STRAY_QUOTE.to_owned() };
            line = next;
        };
        // The lines that a stray quote took in are rows of their own.
        let problem = if text.rewind(second_line) { problem } else { too_long() };
        Ok(Some((start.line, Err(problem))))
    }

    /// Splits `raw`, which is the last call's text and one more line.
    #[inline]
    fn resume(&mut self, raw: &[u8]) -> Progress {
        let mut at = 0;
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
                let Some(end) = closing_quote(raw, searched) else {
                    self.open_quote = Some((start, raw.len()));
                    return Progress::InQuote;
                };
                self.open_quote = None;
                at = self.skip_spaces(raw, end + 1);
                if at == raw.len() || Some(raw[at]) == self.delimiter {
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
