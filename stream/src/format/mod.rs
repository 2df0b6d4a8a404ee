//! Lays rows out as JSON Lines, CSV or a table.

mod csv;
mod header;
mod table;
#[cfg(test)]
mod tests;

use bfsiena_model::{Marks, Object, Value};

use self::csv::Csv;
use self::header::Header;
use self::table::Table;
use crate::plan::Format;

/// Turns rows into bytes.
pub(crate) struct Formatter(Layout);

enum Layout {
    JsonLines,
    Csv(Box<Csv>),
    Table(Table),
}

impl Formatter {
    pub(crate) fn new(format: Format) -> Self {
        Self(match format {
            Format::JsonLines => Layout::JsonLines,
            Format::Csv => Layout::Csv(Box::new(Csv::new())),
            Format::Table => Layout::Table(Table::default()),
        })
    }

    /// Gives CSV a column for each mark. Its header is written before any row has one.
    pub(crate) fn expect_marks(&mut self) {
        if let Layout::Csv(csv) = &mut self.0 {
            csv.has_marks = true;
        }
    }

    /// Whether a row's marks have a place.
    pub(crate) fn shows_marks(&self) -> bool {
        !matches!(&self.0, Layout::Csv(csv) if !csv.has_marks)
    }

    /// Appends a row, or holds it back until [`flush`](Self::flush).
    pub(crate) fn row(
        &mut self,
        attributes: Object<'_>,
        marks: Marks,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        match &mut self.0 {
            Layout::JsonLines => {
                marks.write_json(attributes, out);
                out.push(b'\n');
            }
            Layout::Csv(csv) => csv.row(attributes, marks, out)?,
            Layout::Table(table) => table.row(attributes, marks, out),
        }
        Ok(())
    }

    /// The columns of a CSV header that has been written.
    pub(crate) fn columns(&self) -> Option<Vec<String>> {
        let Layout::Csv(csv) = &self.0 else { return None };
        let marks = Marks::NAMES.into_iter().filter(|_| csv.has_marks).map(Into::into);
        Some(csv.header.as_ref()?.names().iter().cloned().chain(marks).collect())
    }

    /// Goes on under a header that is already in the file.
    pub(crate) fn continue_under(&mut self, mut columns: Vec<String>) {
        if let Layout::Csv(csv) = &mut self.0 {
            csv.has_marks = columns.last_chunk::<2>().is_some_and(|last| *last == Marks::NAMES);
            columns.truncate(columns.len() - if csv.has_marks { Marks::NAMES.len() } else { 0 });
            csv.header = Some(Header::named(columns));
        }
    }

    /// Appends what is held back. To be called whenever no row is waiting, and at the end.
    pub(crate) fn flush(&mut self, out: &mut Vec<u8>) {
        if let Layout::Table(table) = &mut self.0 {
            table.flush(out);
        }
    }
}

impl Format {
    /// The name that [`Self::from_name`] reads.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::JsonLines => "jsonl",
            Self::Csv => "csv",
            Self::Table => "table",
        }
    }

    /// The format that the command line and pipeline files call `name`.
    #[doc(hidden)]
    pub fn from_name(name: &str) -> Result<Self, String> {
        [Self::JsonLines, Self::Csv, Self::Table]
            .into_iter()
            .find(|format| name.eq_ignore_ascii_case(format.name()))
            .ok_or_else(|| "expected jsonl, csv or table".into())
    }
}

/// Appends a value as JSON, but without quotes around the whole.
fn write_bare(value: Value<'_>, out: &mut Vec<u8>) {
    if let Value::String(text) = value {
        return out.extend_from_slice(text.as_bytes());
    }
    let start = out.len();
    value.write_json(out);
    // JSON has bytes as base64 text, which needs no escapes.
    if out[start] == b'"' {
        out.pop();
        out.remove(start);
    }
}
