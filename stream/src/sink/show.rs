//! The sink of a preview.

use super::Drain;
use crate::compile::OnRows;
use crate::engine::{Bundle, Epoch};
use crate::format::Formatter;
use crate::{BoxError, Format, Row, Stream};

struct Showing {
    sink: String,
    on_rows: OnRows,
}

impl Stream<Row> {
    /// Hands the rows over as JSON, in the name of a sink.
    pub(crate) fn show(self, sink: &str, on_rows: OnRows) {
        self.end_in(Showing { sink: sink.into(), on_rows });
    }
}

impl Drain<Row> for Showing {
    fn take(&mut self, bundle: Bundle<Row>, _: &mut Epoch) -> Result<(), BoxError> {
        let (mut formatter, mut line) = (Formatter::new(Format::JsonLines), Vec::new());
        bundle.records.iter().try_for_each(|(meta, row)| {
            line.clear();
            formatter.row(row.attributes(), meta.marks(), &mut line)?;
            (self.on_rows)(&self.sink, str::from_utf8(&line)?.trim_end())
        })
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        Ok(())
    }
}
