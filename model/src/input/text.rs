//! A window onto the input's text, with a cursor that counts lines and can go back a little.

use std::io;
use std::ops::Range;
use std::time::Instant;

use memchr::{memchr2, memchr2_iter};

use super::error::Result;
use super::whole_lines::{Lines, count_line_ends, whole_lines_len};
use super::{InputError, MAX_ROW_BYTES};

/// Text since the last [`release`](Self::release) stays in memory, up to about
/// [`MAX_ROW_BYTES`]. Lines end with LF, CRLF or CR.
pub(super) struct Text<'a> {
    next_chunk: Box<dyn FnMut(Option<Instant>) -> io::Result<Chunk> + 'a>,
    window: Vec<u8>,
    /// The offset of the window in the input.
    base: u64,
    released: u64,
    cursor: Position,
    ended: bool,
}

/// What a wait for more text brings.
pub(super) enum Chunk {
    Text(Vec<u8>),
    /// The deadline passed.
    Idle,
    End,
}

/// A place in the input.
#[derive(Clone, Copy)]
pub(super) struct Position {
    offset: u64,
    pub(super) line: u64,
    /// An LF here completes a line end that has been counted.
    after_cr: bool,
}

/// A line that the cursor has passed.
#[derive(Clone, Copy)]
pub(super) struct Line {
    pub(super) start: Position,
    /// The offset of its line end.
    end: u64,
}

/// What [`Text::take_lines`] finds.
pub(super) enum Taken {
    Lines(Lines),
    /// A line that was passed, because it is too long to hold.
    TooLong {
        line: u64,
    },
}

/// What lies ahead of the cursor.
pub(super) enum Ahead {
    /// A whole line, which ends this far from the cursor.
    Line(usize),
    /// No whole line came before the deadline.
    Idle,
    /// The input has ended, or the window is full.
    Nothing,
}

impl<'a> Text<'a> {
    /// Draws text from `next_chunk`, which waits no longer than the deadline that it is given.
    pub(super) fn new(next_chunk: impl FnMut(Option<Instant>) -> io::Result<Chunk> + 'a) -> Self {
        Self {
            next_chunk: Box::new(next_chunk),
            window: Vec::new(),
            base: 0,
            released: 0,
            cursor: Position { offset: 0, line: 1, after_cr: false },
            ended: false,
        }
    }

    /// A copy of the next `len` bytes, as an input of its own with the same line numbers.
    pub(super) fn fork(&self, len: usize) -> Text<'static> {
        Text {
            window: self.rest()[..len].to_vec(),
            cursor: Position { offset: 0, ..self.cursor },
            ..Text::new(|_| Ok(Chunk::End))
        }
    }

    #[inline]
    pub(super) fn position(&self) -> Position {
        self.cursor
    }

    /// What has arrived after the cursor.
    #[inline]
    pub(super) fn rest(&self) -> &[u8] {
        &self.window[(self.cursor.offset - self.base) as usize..]
    }

    /// The text from `start` to the cursor, unless it is too long for a row.
    pub(super) fn since(&self, start: Position) -> Option<&[u8]> {
        self.slice(start.offset..self.cursor.offset)
    }

    /// The text from `start` to the end of `line`, unless it is too long for a row.
    #[inline]
    pub(super) fn through(&self, start: Position, line: Line) -> Option<&[u8]> {
        self.slice(start.offset..line.end)
    }

    /// Moves the cursor over `len` bytes that have arrived.
    #[inline]
    pub(super) fn advance(&mut self, len: usize) {
        let passed = &self.rest()[..len];
        let Some(&last) = passed.last() else { return };
        let after_cr =
            |at: usize| if at == 0 { self.cursor.after_cr } else { passed[at - 1] == b'\r' };
        let line_ends =
            memchr2_iter(b'\n', b'\r', passed).filter(|&at| passed[at] == b'\r' || !after_cr(at));
        self.cursor = Position {
            offset: self.cursor.offset + len as u64,
            line: self.cursor.line + line_ends.count() as u64,
            after_cr: last == b'\r',
        };
    }

    /// Promises not to look before the cursor again.
    #[inline]
    pub(super) fn release(&mut self) {
        self.released = self.cursor.offset;
    }

    /// Moves the cursor back, unless that text is gone.
    #[must_use]
    pub(super) fn rewind(&mut self, to: Position) -> bool {
        let is_held = to.offset >= self.base;
        if is_held {
            self.cursor = to;
        }
        is_held
    }

    /// Waits until there is text after the cursor. False at the end of the input.
    #[inline]
    pub(super) fn has_more(&mut self) -> Result<bool> {
        while self.rest().is_empty() && !self.ended {
            self.fill(None)?;
        }
        Ok(!self.rest().is_empty())
    }

    /// Waits for the byte that lies `distance` after the cursor, unless the input ends before it.
    pub(super) fn byte_ahead(&mut self, distance: usize) -> Result<Option<u8>> {
        while self.rest().len() <= distance && !self.ended {
            self.fill(None)?;
        }
        Ok(self.rest().get(distance).copied())
    }

    /// Passes the bytes for which `is_passed` holds.
    pub(super) fn skip_while(&mut self, is_passed: impl Fn(u8) -> bool) -> Result {
        while self.has_more()? && is_passed(self.rest()[0]) {
            self.advance(self.rest().iter().take_while(|&&byte| is_passed(byte)).count());
        }
        Ok(())
    }

    /// Passes white space, and returns the byte after it.
    #[inline]
    pub(super) fn peek_token(&mut self) -> Result<Option<u8>> {
        while self.has_more()? {
            let token = self.rest().trim_ascii_start();
            let first = token.first().copied();
            self.advance(self.rest().len() - token.len());
            if first.is_some() {
                return Ok(first);
            }
        }
        Ok(None)
    }

    /// Passes `byte`, if it is the next after white space.
    #[inline]
    pub(super) fn eat_token(&mut self, byte: u8) -> Result<bool> {
        let found = self.peek_token()? == Some(byte);
        self.advance(found.into());
        Ok(found)
    }

    /// Passes the rest of the line and its line end.
    #[inline]
    pub(super) fn next_line(&mut self) -> Result<Option<Line>> {
        self.finish_line_end()?;
        let start = self.cursor;
        while self.has_more()? {
            let rest = self.rest();
            if let Some(at) = memchr2(b'\n', b'\r', rest) {
                let end = self.cursor.offset + at as u64;
                self.cursor =
                    Position { offset: end + 1, line: start.line + 1, after_cr: rest[at] == b'\r' };
                return Ok(Some(Line { start, end }));
            }
            self.cursor.offset += rest.len() as u64;
        }
        let end = self.cursor.offset;
        Ok((end > start.offset).then_some(Line { start, end }))
    }

    /// Waits for a line, then passes and gives away the whole lines that have arrived.
    pub(super) fn take_lines(&mut self) -> Result<Option<Taken>> {
        self.release();
        self.finish_line_end()?;
        let Ahead::Line(first_len) = self.look_ahead(0, None)? else {
            return Ok(self.next_line()?.map(|line| Taken::TooLong { line: line.start.line }));
        };
        let rest = self.rest();
        let mut len = whole_lines_len(rest).unwrap_or(first_len);
        let mut count = count_line_ends(&rest[..len]);
        if count > Lines::MAX {
            len = memchr2_iter(b'\n', b'\r', rest).nth(Lines::MAX - 1).map_or(len, |at| at + 1);
            count = count_line_ends(&rest[..len]);
        }
        let Position { offset, line: first, .. } = self.cursor;
        let after_cr = rest[len - 1] == b'\r';
        self.cursor =
            Position { offset: offset + len as u64, line: first + count as u64, after_cr };

        // The window itself is given away, so only what follows the lines is copied.
        let start = (offset - self.base) as usize;
        let after = self.window.split_off(start + len);
        let buffer = std::mem::replace(&mut self.window, after);
        self.release();
        self.base = self.released;
        Ok(Some(Taken::Lines(Lines::new(buffer, start, first, count))))
    }

    /// Waits for the line that starts `from` bytes after the cursor, and leaves the cursor alone.
    pub(super) fn look_ahead(&mut self, from: usize, deadline: Option<Instant>) -> Result<Ahead> {
        let mut searched = from;
        loop {
            if let Some(at) = memchr2(b'\n', b'\r', &self.rest()[searched..]) {
                return Ok(Ahead::Line(searched + at + 1));
            }
            searched = self.rest().len();
            if self.ended && searched > from {
                return Ok(Ahead::Line(searched));
            }
            if self.ended || searched > MAX_ROW_BYTES {
                return Ok(Ahead::Nothing);
            }
            if !self.fill(deadline)? {
                return Ok(Ahead::Idle);
            }
        }
    }

    /// Takes the LF of a CRLF. Waiting for it along with the CR could hold up a live pipe.
    #[inline]
    fn finish_line_end(&mut self) -> Result {
        if self.cursor.after_cr && self.has_more()? {
            self.cursor.offset += u64::from(self.rest()[0] == b'\n');
            self.cursor.after_cr = false;
        }
        Ok(())
    }

    #[inline]
    fn slice(&self, Range { start, end }: Range<u64>) -> Option<&[u8]> {
        let start = start.checked_sub(self.base)? as usize;
        self.window
            .get(start..(end - self.base) as usize)
            .filter(|text| text.len() <= MAX_ROW_BYTES)
    }

    /// Takes in the next chunk. False if the deadline passed first.
    fn fill(&mut self, deadline: Option<Instant>) -> Result<bool> {
        let chunk = (self.next_chunk)(deadline).map_err(|error| {
            InputError::failed(self.cursor.line, format_args!("cannot read on: {error}"))
        })?;
        match chunk {
            Chunk::Idle => return Ok(false),
            Chunk::End => self.ended = true,
            Chunk::Text(text) => {
                if self.cursor.offset - self.released > MAX_ROW_BYTES as u64 {
                    self.release();
                }
                self.window.drain(..(self.released - self.base) as usize);
                self.base = self.released;
                if self.window.is_empty() {
                    self.window = text;
                } else {
                    self.window.extend_from_slice(&text);
                }
            }
        }
        Ok(true)
    }
}
