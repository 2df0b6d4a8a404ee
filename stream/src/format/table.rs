//! Aligned columns, for people.

use std::iter::repeat_n;

use bfsiena_model::{Marks, Object, Value};
use unicode_width::UnicodeWidthStr;

use super::header::Header;
use super::write_bare;

/// The most rows that are held back to measure their columns.
pub(super) const MAX_HELD_ROWS: usize = 1000;
/// The same in bytes.
const MAX_HELD_BYTES: usize = 1 << 20;
/// A wider cell overhangs, so that one long text does not spread out every other row.
const MAX_WIDTH: usize = 60;
const GUTTER: &[u8] = b"  ";

#[derive(Default)]
pub(super) struct Table {
    header: Option<Header>,
    /// Known once the header is written.
    columns: Option<Vec<Column>>,
    held: Vec<Line>,
    held_bytes: usize,
}

struct Column {
    width: usize,
    has_numbers: bool,
}

struct Line {
    cells: Vec<Cell>,
    marks: Marks,
}

#[derive(Default)]
struct Cell {
    text: String,
    align: Align,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Align {
    Left,
    Right,
    #[default]
    AsColumn,
}

impl Table {
    pub(super) fn row(&mut self, row: Object<'_>, marks: Marks, out: &mut Vec<u8>) {
        let Ok(values) = self.header.get_or_insert_with(|| Header::of(row)).arrange(row) else {
            self.flush(out);
            out.push(b'\n');
            *self = Self::default();
            return self.row(row, marks, out);
        };
        let cells = values.into_iter().map(|value| value.map(Cell::of).unwrap_or_default());
        let line = Line { cells: cells.collect(), marks };
        self.held_bytes += line.cells.iter().map(Cell::size_bytes).sum::<usize>();
        self.held.push(line);
        if self.held.len() >= MAX_HELD_ROWS || self.held_bytes >= MAX_HELD_BYTES {
            self.flush(out);
        }
    }

    pub(super) fn flush(&mut self, out: &mut Vec<u8>) {
        let Some(header) = &self.header else { return };
        let columns = self.columns.get_or_insert_with(|| write_heading(header, &self.held, out));
        for line in self.held.drain(..) {
            line.write(columns, out);
        }
        self.held_bytes = 0;
    }
}

/// Fits the columns to their names and to `lines`, and writes the names above a rule.
fn write_heading(header: &Header, lines: &[Line], out: &mut Vec<u8>) -> Vec<Column> {
    let heading = |text| Cell { text, align: Align::AsColumn };
    let names: Vec<Cell> = header.names().iter().map(|name| heading(escape(name))).collect();
    let fit = |(place, name): (usize, &Cell)| {
        let mut cells = lines.iter().map(|line| &line.cells[place]);
        let widths = cells.clone().chain([name]).map(|cell| cell.text.width());
        let width = widths.max().unwrap_or(0).min(MAX_WIDTH);
        Column { width, has_numbers: cells.any(|cell| cell.align == Align::Right) }
    };
    let columns: Vec<Column> = names.iter().enumerate().map(fit).collect();
    let rule = columns.iter().map(|column| heading("-".repeat(column.width))).collect();
    for cells in [names, rule] {
        Line { cells, marks: Marks::default() }.write(&columns, out);
    }
    columns
}

impl Line {
    fn write(&self, columns: &[Column], out: &mut Vec<u8>) {
        let mut text_end = out.len();
        for (cell, column) in self.cells.iter().zip(columns) {
            let padding = column.width.saturating_sub(cell.text.width());
            let before = match cell.align {
                Align::Right => padding,
                Align::AsColumn if column.has_numbers => padding,
                _ => 0,
            };
            out.extend(repeat_n(b' ', before));
            if !cell.text.is_empty() {
                out.extend_from_slice(cell.text.as_bytes());
                text_end = out.len();
            }
            out.extend(repeat_n(b' ', padding - before));
            out.extend_from_slice(GUTTER);
        }
        if self.marks.is_empty() {
            out.truncate(text_end);
        } else {
            let names: Vec<_> = self.marks.names().map(|name| &name[1..]).collect();
            out.extend(format!("({})", names.join(", ")).bytes());
        }
        out.push(b'\n');
    }
}

impl Cell {
    fn of(value: Value<'_>) -> Self {
        let mut bytes = Vec::new();
        write_bare(value, &mut bytes);
        let align = match value {
            Value::Number(_) => Align::Right,
            Value::Null => Align::AsColumn,
            _ => Align::Left,
        };
        Self { text: escape(&String::from_utf8_lossy(&bytes)), align }
    }

    fn size_bytes(&self) -> usize {
        size_of::<Self>() + self.text.len()
    }
}

/// Spells out what would move a terminal's cursor, or turn the rest of the line around.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}
