//! Cuts JSON text into values without decoding them, so that events reach the model's parser as
//! they were written: it keeps every digit, and repairs odd values as it does in files.

use bfsiena_model::input::{is_filler, json_value_len};
use bfsiena_model::{Event, EventError, Repairs, Writer};

use super::{Code, Failure};

/// A place in JSON text.
pub struct Scanner<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, rest: text.trim_ascii_start() }
    }

    pub fn is_at_end(&self) -> bool {
        self.rest.is_empty()
    }

    /// Skips what may stand between two documents.
    pub fn skip_filler(&mut self) {
        self.rest = self.rest.trim_start_matches(|c: char| u8::try_from(c).is_ok_and(is_filler));
    }

    /// Where the next token starts, in bytes.
    pub fn offset(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    /// Skips `token`, if it comes next.
    pub fn eat(&mut self, token: char) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest.trim_ascii_start()).is_some()
    }

    pub fn expect(&mut self, token: char) -> Result<(), Failure> {
        if self.eat(token) { Ok(()) } else { Err(self.fault(0, &format!("expected `{token}`"))) }
    }

    /// The text of the next value, which is left to its reader to check.
    pub fn value(&mut self) -> Result<&'a str, Failure> {
        let split =
            json_value_len(self.rest.as_bytes()).and_then(|len| self.rest.split_at_checked(len));
        let (value, rest) = split.ok_or_else(|| self.fault(0, "the value does not end"))?;
        self.rest = rest.trim_ascii_start();
        Ok(value.trim_ascii_end())
    }

    /// Reads the next value, which is the event at `index` among those of the text.
    pub fn event(&mut self, writer: &mut Writer, index: usize) -> Result<Event, Failure> {
        let read = writer.json_prefix(self.rest.as_bytes());
        match read.and_then(|len| Ok((len, writer.finish()?))) {
            Ok((len, event)) => {
                self.rest = self.rest[len..].trim_ascii_start();
                Ok(event)
            }
            // What is cut short is named by its start, since its end is only that of the text.
            Err(EventError::Json { offset, .. }) if offset == self.rest.len() => {
                Err(self.fault(0, "the value does not end"))
            }
            Err(EventError::Json { problem, offset, .. }) => Err(self.fault(offset, problem)),
            Err(error) => {
                Err(Failure::from(error).on_line(line_at(self.text, self.offset())).of_event(index))
            }
        }
    }

    /// Has `item` read each item of an array or object that has been opened, and skips `close`.
    pub fn items(
        &mut self,
        close: char,
        mut item: impl FnMut(&mut Self) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        if self.eat(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            if !self.eat(',') {
                return self.expect(close);
            }
        }
    }

    fn fault(&self, bytes_on: usize, problem: &str) -> Failure {
        Failure::new(Code::BadEvent, format!("invalid JSON: {problem}"))
            .on_line(line_at(self.text, self.offset() + bytes_on))
    }
}

/// Reads text that is one event, as publishing would.
pub fn read_event(json: &str) -> Result<Event, EventError> {
    let mut writer = Writer::tolerating(Repairs::VALUES);
    writer.json(json.as_bytes())?;
    writer.finish()
}

/// The line of a byte, counted from 1.
pub fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}
