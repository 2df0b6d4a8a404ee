//! Comma-separated values that are safe to open in a spreadsheet.

use bfsiena_model::{Marks, Object, Value};

use super::header::Header;
use super::write_bare;

pub(super) struct Csv {
    pub(super) header: Option<Header>,
    /// Whether a column for each mark follows those of the header.
    pub(super) has_marks: bool,
    dialect: csv::WriterBuilder,
    cell: Vec<u8>,
}

impl Csv {
    pub(super) fn new() -> Self {
        let mut dialect = csv::WriterBuilder::new();
        // A writer lives for one row, and its output is a buffer already.
        dialect.buffer_capacity(256);
        Self { header: None, has_marks: false, dialect, cell: Vec::new() }
    }

    pub(super) fn row(
        &mut self,
        row: Object<'_>,
        marks: Marks,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        // The first row's marks are the only sign that those of another pipeline pass through.
        self.has_marks |= self.header.is_none() && !marks.is_empty();
        let count = if self.has_marks { Marks::NAMES.len() } else { 0 };
        if self.header.is_none() {
            let names =
                row.iter().map(|(name, _)| name).chain(Marks::NAMES.into_iter().take(count));
            self.record(names.map(Value::String), out)?;
        }
        let values = self.header.get_or_insert_with(|| Header::of(row)).arrange(row);
        let values = values.map_err(|name| {
            format!(
                "a row has the attribute {name:?}, but the CSV header, which comes from the first \
                 row, has no such column; name the columns in a `select`, or write jsonl"
            )
        })?;
        let values = values.into_iter().map(|value| value.unwrap_or(Value::Null));
        self.record(values.chain(marks.values().map(Value::Bool).into_iter().take(count)), out)
    }

    fn record<'a>(
        &mut self,
        values: impl Iterator<Item = Value<'a>>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let mut writer = self.dialect.from_writer(out);
        for value in values {
            self.cell.clear();
            if value.as_str().is_some_and(is_formula) {
                self.cell.push(b'\'');
            }
            if value != Value::Null {
                write_bare(value, &mut self.cell);
            }
            writer.write_field(&self.cell).map_err(|error| error.to_string())?;
        }
        writer.write_record(None::<&[u8]>).map_err(|error| error.to_string())?;
        writer.flush().map_err(|error| error.to_string())
    }
}

/// Whether a spreadsheet might run `text`. A sign with only digits after it is harmless.
fn is_formula(text: &str) -> bool {
    let text = text.trim_start();
    match text.strip_prefix(['+', '-']) {
        Some(rest) => !rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.'),
        None => text.starts_with(['=', '@']),
    }
}
