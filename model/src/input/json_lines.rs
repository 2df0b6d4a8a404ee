//! JSON Lines: no object spans lines, so that a broken row cannot swallow the next.

use memchr::memchr2_iter;

use super::error::too_long;
use super::frame::{RECORD_SEPARATOR, is_filler};
use super::json::rejection;
use super::lines::is_code_fence;
use super::whole_lines::{Lines, after_line_end, take_line};
use super::{InputError, MAX_ROW_BYTES, Parsed, Projection};
use crate::event::Templates;
use crate::{EventError, Repairs, Writer};

pub(super) fn parse(lines: &Lines, keep: Option<&Projection>) -> Parsed {
    let mut rest = lines.text();
    let mut parsed = Parsed {
        records: Vec::with_capacity(if keep.is_some() { rest.len() / 2 } else { rest.len() }),
        items: Vec::with_capacity(lines.line_ends + 1),
    };
    let mut templates = Templates::default();
    let mut writer = Writer::tolerating(Repairs::VALUES);
    let mut warned = Repairs::NONE;
    for line in lines.first.. {
        if rest.is_empty() {
            break;
        }
        if let Some(line_end) = templates.read(rest, &mut parsed.records) {
            rest = after_line_end(line_end);
            parsed.items.push(Ok((line, parsed.records.len())));
            continue;
        }
        let text = take_line(&mut rest);
        if !is_row(text) {
            continue;
        }
        let items_before = parsed.items.len();
        write_rows(line, text, &mut writer, |row| match row {
            Ok(writer) => parsed.finish_event(line, writer, &mut warned),
            Err(error) => parsed.items.push(Err(error.into())),
        });
        let is_one_event = matches!(parsed.items[items_before..], [Ok(_)]);
        if is_one_event && writer.repairs().is_empty() && !rest.is_empty() {
            templates.learn(text, |name| keep.is_none_or(|keep| keep.keeps(name)));
        }
    }
    parsed
}

/// Whether the line makes an event or a report.
pub(super) fn is_row(text: &[u8]) -> bool {
    text.len() > MAX_ROW_BYTES || !(skip_filler(text).is_empty() || is_code_fence(text))
}

/// Hands `each` the writer with the attributes of each object on a line, or a rejection.
pub(super) fn write_rows(
    line: u64,
    text: &[u8],
    writer: &mut Writer,
    mut each: impl FnMut(Result<&mut Writer, InputError>),
) {
    if text.len() > MAX_ROW_BYTES {
        return each(Err(InputError::rejected(line, too_long())));
    }
    let mut rest = skip_filler(text);
    // Reading resumes once on a line, which bounds the reports that it can swell to.
    let mut may_resume = true;
    while !rest.is_empty() {
        match write_object(rest, writer) {
            Ok(after) => {
                each(Ok(writer));
                rest = after;
            }
            Err(error) => {
                let end = may_resume.then(|| next_row(rest)).flatten().unwrap_or(rest.len());
                each(Err(rejection(line, &rest[..end], &error)));
                rest = skip_filler(&rest[end..]);
                may_resume = false;
            }
        }
    }
}

/// Writes the object that `text` begins with, and returns the objects that follow it.
fn write_object<'a>(text: &'a [u8], writer: &mut Writer) -> Result<&'a [u8], EventError> {
    let after = skip_filler(&text[writer.json_prefix(text)?..]);
    // Rows cut out of an array keep their commas.
    let after = after.strip_prefix(b",").map_or(after, skip_filler);
    if let [] | [b'{', ..] = after {
        return Ok(after);
    }
    writer.clear();
    Err(EventError::Json { problem: "more follows the end", offset: text.len() - after.len() })
}

/// Where a row that was cut short ends, if filler and another row follow it. A crash leaves that.
fn next_row(text: &[u8]) -> Option<usize> {
    let last =
        memchr2_iter(0, RECORD_SEPARATOR, text).find(|at| text[at + 1..].starts_with(b"{\""))?;
    Some(text[..last].iter().rposition(|&byte| !is_filler(byte))? + 1)
}

/// Files that were joined also bring their byte order marks along.
fn skip_filler(text: &[u8]) -> &[u8] {
    let text = &text[text.iter().take_while(|&&byte| is_filler(byte)).count()..];
    text.strip_prefix("\u{feff}".as_bytes()).map_or(text, <[u8]>::trim_ascii_start)
}
