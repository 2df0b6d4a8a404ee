//! Data on stdout, as JSON Lines.

use std::io::{self, IsTerminal, Write};

use bfsiena_model::{Object, Value};

use crate::exit::Stopped;
use crate::stderr;

const BUFFER_BYTES: usize = 64 << 10;

/// Gathers whole lines. Call [`flush`](Self::flush) whenever no event is waiting, and at the end.
pub struct Output {
    buffer: Vec<u8>,
    is_terminal: bool,
}

impl Output {
    pub fn stdout() -> Self {
        Self { buffer: Vec::new(), is_terminal: io::stdout().is_terminal() }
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
        if self.buffer.len() < BUFFER_BYTES { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> Result<(), Stopped> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        let write = || {
            let mut stdout = io::stdout().lock();
            stdout.write_all(&self.buffer).and_then(|()| stdout.flush())
        };
        let written = if self.is_terminal { stderr::above_progress(write) } else { write() };
        self.buffer.clear();
        written.map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => Stopped::StdoutClosed,
            _ => Stopped::failed(format_args!("cannot write to stdout: {error}")),
        })
    }
}
