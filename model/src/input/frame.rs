//! Finds where a JSON value ends by its brackets and quotes alone, so that a value which is broken,
//! unwanted or too long to hold can be passed.

use super::error::Result;
use super::text::Text;

/// Begins each value of a JSON text sequence, as `jq --seq` writes it (RFC 7464).
pub(super) const RECORD_SEPARATOR: u8 = 0x1e;

/// Whether the byte may stand between JSON documents. A log that was truncated while it was being
/// written has NULs there.
#[inline]
pub fn is_filler(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == RECORD_SEPARATOR || byte == 0
}

/// The length of the value that `json` starts with, if it ends before `json` does or with a bracket
/// or quote. The value is not checked.
pub fn json_value_len(json: &[u8]) -> Option<usize> {
    Frame::default().end_in(json)
}

/// Moves the cursor past the value that starts at it.
pub(super) fn pass_value(text: &mut Text<'_>) -> Result {
    Frame::default().pass(text)
}

/// Moves the cursor past the end of the object that it is in. It must be between two tokens.
pub(super) fn pass_rest_of_object(text: &mut Text<'_>) -> Result {
    Frame { depth: 1, ..Frame::default() }.pass(text)
}

#[derive(Default)]
struct Frame {
    depth: usize,
    in_string: bool,
    escaped: bool,
    at_line_start: bool,
    /// The last byte outside a string that was not white space.
    last_token: Option<u8>,
}

impl Frame {
    fn pass(mut self, text: &mut Text<'_>) -> Result {
        while text.has_more()? {
            let rest = text.rest();
            let end = self.end_in(rest);
            text.advance(end.unwrap_or(rest.len()));
            if end.is_some() {
                break;
            }
        }
        Ok(())
    }

    fn end_in(&mut self, bytes: &[u8]) -> Option<usize> {
        bytes.iter().enumerate().find_map(|(at, &byte)| Some(at + self.step(byte)?))
    }

    /// If the value ends here, says whether `byte` is its last (1) or comes after it (0).
    #[inline]
    fn step(&mut self, byte: u8) -> Option<usize> {
        let is_line_end = matches!(byte, b'\n' | b'\r');
        let at_line_start = std::mem::replace(&mut self.at_line_start, is_line_end);
        if self.in_string {
            // No string spans lines, so a lost quote spoils only its own.
            let is_escaped = self.escaped;
            self.escaped = byte == b'\\' && !is_escaped;
            self.in_string = !is_line_end && (byte != b'"' || is_escaped);
            return (!self.in_string && self.depth == 0).then_some(1);
        }
        let is_first = self.last_token.is_none();
        match byte {
            b',' | b']' | b'}' | b'\n' | b'\r' if self.depth == 0 => return Some(is_first.into()),
            RECORD_SEPARATOR => return Some(is_first.into()),
            // No value can stand here: this is the next row, and the last one was cut short.
            b'{' if at_line_start && !matches!(self.last_token, Some(b'[' | b',' | b':')) => {
                return Some(0);
            }
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' if self.depth == 1 => return Some(1),
            b'}' | b']' => self.depth -= 1,
            b'"' => self.in_string = true,
            _ if byte.is_ascii_whitespace() => return None,
            _ => {}
        }
        self.last_token = Some(byte);
        None
    }
}
