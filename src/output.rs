//! Data on stdout, as JSON Lines.

use std::io::{self, IsTerminal, Write};

use bfsiena_model::{Object, Value};

use crate::exit::Stopped;
use crate::stderr;

const BUFFER_BYTES: usize = 64 << 10;

/// Gathers whole lines. Call [`flush`](Self::flush) whenever no event is waiting, and at the end.
pub struct Output {
    buffer: Vec<u8>,
    /// It flushes by itself at this size.
    limit_bytes: usize,
    is_terminal: bool,
}

impl Output {
    pub fn stdout() -> Self {
        Self {
            buffer: Vec::new(),
            limit_bytes: BUFFER_BYTES,
            is_terminal: io::stdout().is_terminal(),
        }
    }

    /// Writes only when it is told to, for a caller that must know when it may block.
    pub fn held_back(self) -> Self {
        Self { limit_bytes: usize::MAX, ..self }
    }

    /// What it has gathered and not written.
    pub fn pending_bytes(&self) -> usize {
        self.buffer.len()
    }

    /// Prints an event, inside `{"filter": LINE, "event": ...}` if a file's filter matched it.
    pub fn event(
        &mut self,
        attributes: Object<'_>,
        filter_line: Option<u64>,
    ) -> Result<(), Stopped> {
        let write = |json: &mut Vec<u8>| attributes.write_json(json);
        match filter_line {
            None => self.line(write),
            Some(line) => self.matched(line, write),
        }
    }

    /// Prints `{"filter": LINE, "event": ...}` around what `write_event` appends.
    pub fn matched(
        &mut self,
        filter_line: u64,
        write_event: impl FnOnce(&mut Vec<u8>),
    ) -> Result<(), Stopped> {
        self.line(|json| {
            json.extend_from_slice(br#"{"filter":"#);
            Value::Number(filter_line.into()).write_json(json);
            json.extend_from_slice(br#","event":"#);
            write_event(json);
            json.push(b'}');
        })
    }

    /// Prints a line that is already text.
    pub fn text(&mut self, text: &str) -> Result<(), Stopped> {
        self.line(|line| line.extend_from_slice(text.as_bytes()))
    }

    /// Prints what `write` appends, and a line end.
    pub fn line(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Result<(), Stopped> {
        write(&mut self.buffer);
        self.buffer.push(b'\n');
        if self.buffer.len() < self.limit_bytes { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> Result<(), Stopped> {
        self.flush_part(usize::MAX)
    }

    /// Writes at most so many bytes, even if that ends inside a line.
    pub fn flush_part(&mut self, max_bytes: usize) -> Result<(), Stopped> {
        let part = &self.buffer[..max_bytes.min(self.buffer.len())];
        if part.is_empty() {
            return Ok(());
        }
        let write = || {
            let mut stdout = io::stdout().lock();
            stdout.write_all(part).and_then(|()| stdout.flush())
        };
        let written = if self.is_terminal { stderr::above_progress(write) } else { write() };
        self.buffer.drain(..if written.is_ok() { part.len() } else { self.buffer.len() });
        written.map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => Stopped::StdoutClosed,
            _ => Stopped::failed(format_args!("cannot write to stdout: {error}")),
        })
    }
}
