//! Reads events from JSON, JSON Lines, GeoJSON, CSV, TSV and plain text, each also gzipped.
//!
//! ```text
//! source thread              parser thread                      caller
//! read, gunzip, decode  -->  detect, parse, encode events  -->  Reader::next
//!                     chunks                            batches
//! ```
//!
//! Both queues are short, and the parser hands over what it has before it waits for more text.
//! So memory is bounded, a live pipe is not held up, and the parsers are plain blocking code.

mod cell;
mod csv;
mod detect;
mod error;
mod frame;
mod json;
mod lines;
mod options;
mod output;
mod retype;
mod source;
#[cfg(test)]
mod tests;
mod text;

use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;

pub use error::{ErrorKind, InputError};
pub use options::{ColumnType, DecimalMark, Encoding, Format, Options, UnknownName};

use self::output::{Batch, Output};
use self::source::Source;
use self::text::Text;
use crate::EventRef;

/// The most text that one row may take. Text can be longer than the event that it encodes.
pub const MAX_ROW_BYTES: usize = 32 << 20;

/// An event, borrowed from its reader.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Row<'a> {
    /// The line on which it begins, counted from 1.
    pub line: u64,
    /// The event.
    pub event: EventRef<'a>,
}

/// A stream of events, and of reports about the rows that could not become events.
///
/// ```
/// use bfsiena_model::input::{Options, Reader};
///
/// let csv = "city;temp\r\nOslo;-3,5\r\nRome\r\n";
/// let mut reader = Reader::new(csv.as_bytes(), &Options::default())?;
///
/// let event = reader.next().unwrap()?.event.to_event();
/// assert_eq!(event.to_string(), r#"{"city":"Oslo","temp":-3.5}"#);
///
/// let rejected = reader.next().unwrap().unwrap_err();
/// assert_eq!((rejected.line(), rejected.is_fatal()), (3, false));
/// assert!(reader.next().is_none());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Reader {
    batches: Receiver<Batch>,
    batch: Batch,
    /// Where the next event starts in the batch's records.
    at: usize,
    /// The line of the last event.
    line: u64,
}

impl Reader {
    /// Reads a file, or anything else that does not keep its reader waiting for long.
    ///
    /// Starts two threads. After a drop they end as soon as `bytes` returns from a read.
    pub fn new(bytes: impl Read + Send + 'static, options: &Options) -> io::Result<Self> {
        Self::start(bytes, options, false)
    }

    /// Reads a pipe or a terminal. If it falls silent, CSV types are inferred from the rows so far.
    pub fn live(bytes: impl Read + Send + 'static, options: &Options) -> io::Result<Self> {
        Self::start(bytes, options, true)
    }

    /// The next event or report, in input order. After a fatal error comes the end.
    #[expect(clippy::should_implement_trait, reason = "an `Iterator` cannot lend its items")]
    #[inline]
    pub fn next(&mut self) -> Option<Result<Row<'_>, InputError>> {
        while self.needs_batch() {
            self.start_batch(self.batches.recv().ok());
        }
        Some(self.batch.items.pop_front()?.map_err(|error| *error).map(|(line, end)| {
            self.line = line;
            let start = std::mem::replace(&mut self.at, end);
            Row { line, event: EventRef::new(&self.batch.records[start..end], None) }
        }))
    }

    /// Whether [`next`](Self::next) would return at once. If not, it is time to flush.
    #[inline]
    pub fn is_ready(&mut self) -> bool {
        if self.needs_batch() {
            match self.batches.try_recv() {
                Err(TryRecvError::Empty) => return false,
                batch => self.start_batch(batch.ok()),
            }
        }
        true
    }

    fn start(bytes: impl Read + Send + 'static, options: &Options, live: bool) -> io::Result<Self> {
        let source = Source::start(bytes, options.encoding)?;
        let (sender, batches) = mpsc::sync_channel(4);
        let options = options.clone();
        thread::Builder::new().name("input-parser".into()).spawn(move || {
            let output = Output::new(sender);
            let mut text = Text::new(|deadline| {
                output.flush()?;
                source.next(deadline)
            });
            let result = detect::read(&mut text, &output, &options, live);
            output.finish(result);
        })?;
        Ok(Self { batches, batch: Batch::default(), at: 0, line: 0 })
    }

    #[inline]
    fn needs_batch(&self) -> bool {
        self.batch.items.is_empty() && !self.batch.is_last
    }

    fn start_batch(&mut self, batch: Option<Batch>) {
        // A parser that vanished must not pass for the end of the input.
        self.batch = batch.unwrap_or_else(|| {
            let error = InputError::failed(self.line, "the parser stopped unexpectedly");
            Batch { records: Vec::new(), items: [Err(error.into())].into(), is_last: true }
        });
        self.at = 0;
    }
}
