//! Reads events from JSON, JSON Lines, GeoJSON, CSV, TSV and plain text, each also compressed.
//!
//! ```text
//! source thread              parser thread                      caller
//! read, unpack, decode  -->  detect, parse, encode events  -->  Reader::next
//!                     chunks                            blocks
//! ```
//!
//! Both queues are short, and the parser hands over what it has before it waits for more text.
//! So memory is bounded, a live pipe is not held up, and the parsers are plain blocking code.
//!
//! JSON Lines need no context, so [`Reader::next_block`] can leave them to be parsed on all cores.

mod block;
mod cell;
mod csv;
mod detect;
mod error;
mod frame;
mod json;
mod json_lines;
mod lines;
mod options;
mod output;
mod packing;
mod retype;
mod source;
#[cfg(test)]
mod tests;
mod text;
mod whole_lines;

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::{thread, vec};

pub use block::{Block, Parsed, Projection};
pub use error::{ErrorKind, InputError, Warned};
pub use frame::{is_filler, json_value_len};
pub use options::{
    ColumnType, DecimalMark, Encoding, Format, Options, UnknownName, parse_delimiter,
};
pub use packing::Compression;

use self::output::Output;
use self::source::{Pace, Source};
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
    /// `None` once the end has come.
    blocks: Option<Receiver<Option<Block>>>,
    /// A block that [`is_ready`](Self::is_ready) has received.
    waiting: Option<Block>,
    /// Tells the parser thread that the caller takes single events, and so would parse alone.
    parse_ahead: Arc<AtomicBool>,
    /// What [`next`](Self::next) is working through.
    records: Vec<u8>,
    items: vec::IntoIter<Result<(u64, usize), Box<InputError>>>,
    /// Where the next event starts in `records`.
    at: usize,
    /// The line of the last event that `next` returned.
    line: u64,
    warned: Warned,
}

impl Reader {
    /// Reads a file, or anything else that does not keep its reader waiting for long.
    ///
    /// Starts two threads. After a drop they end as soon as `bytes` returns from a read.
    pub fn new(bytes: impl Read + Send + 'static, options: &Options) -> io::Result<Self> {
        Self::start(bytes, options, Pace::FILE)
    }

    /// Reads a pipe or a terminal. If it falls silent, CSV types are inferred from the rows so far.
    pub fn live(bytes: impl Read + Send + 'static, options: &Options) -> io::Result<Self> {
        Self::start(bytes, options, Pace::LIVE)
    }

    /// The next event or report, in input order. After a fatal error comes the end.
    #[expect(clippy::should_implement_trait, reason = "an `Iterator` cannot lend its items")]
    #[inline]
    pub fn next(&mut self) -> Option<Result<Row<'_>, InputError>> {
        loop {
            match self.items.next() {
                Some(Ok((line, end))) => {
                    self.line = line;
                    let start = std::mem::replace(&mut self.at, end);
                    let event = EventRef::new(&self.records[start..end], None);
                    return Some(Ok(Row { line, event }));
                }
                Some(Err(report)) if self.warned.is_repeat(&report) => {}
                Some(Err(report)) => return Some(Err(*report)),
                None => {
                    self.parse_ahead.store(true, Ordering::Relaxed);
                    let Parsed { records, items } = self.next_block()?.parse(None);
                    (self.records, self.items, self.at) = (records, items.into_iter(), 0);
                }
            }
        }
    }

    /// Waits for the next rows, which hold at least one event or report. After a block with a
    /// fatal error comes the end.
    ///
    /// JSON Lines come unparsed, unless the options name types. The blocks of a reader made by
    /// [`new`](Self::new) depend on its bytes alone, never on timing.
    pub fn next_block(&mut self) -> Option<Block> {
        if self.items.len() > 0 {
            let items =
                self.items.by_ref().map(|item| item.map(|(line, end)| (line, end - self.at)));
            return Some(
                Parsed { items: items.collect(), records: self.records.split_off(self.at) }.into(),
            );
        }
        if self.waiting.is_none() {
            let received = self.blocks.as_ref()?.recv();
            self.receive(received.ok());
        }
        self.waiting.take()
    }

    /// Whether [`next`](Self::next) or [`next_block`](Self::next_block) would return without
    /// waiting for input. If not, it is time to flush.
    #[inline]
    pub fn is_ready(&mut self) -> bool {
        if self.items.len() == 0
            && self.waiting.is_none()
            && let Some(blocks) = &self.blocks
        {
            match blocks.try_recv() {
                Err(TryRecvError::Empty) => return false,
                received => self.receive(received.ok()),
            }
        }
        true
    }

    fn start(bytes: impl Read + Send + 'static, options: &Options, pace: Pace) -> io::Result<Self> {
        let source = Source::start(bytes, options.encoding, pace)?;
        let (sender, blocks) = mpsc::sync_channel(2);
        let parse_ahead = Arc::<AtomicBool>::default();
        let output = Output::new(sender, parse_ahead.clone());
        let options = options.clone();
        thread::Builder::new().name("input-parser".into()).spawn(move || {
            let mut text = Text::new(|deadline| {
                output.flush()?;
                source.next(deadline)
            });
            let result = detect::read(&mut text, &output, &options, pace.live);
            output.finish(result);
        })?;
        Ok(Self {
            blocks: Some(blocks),
            waiting: None,
            parse_ahead,
            records: Vec::new(),
            items: vec::IntoIter::default(),
            at: 0,
            line: 0,
            warned: Warned::default(),
        })
    }

    fn receive(&mut self, received: Option<Option<Block>>) {
        if !matches!(received, Some(Some(_))) {
            self.blocks = None;
        }
        // A parser that vanished must not pass for the end of the input.
        self.waiting = received.unwrap_or_else(|| {
            let error = InputError::failed(self.line, "the parser stopped unexpectedly");
            Some(Parsed { records: Vec::new(), items: vec![Err(error.into())] }.into())
        });
    }
}
