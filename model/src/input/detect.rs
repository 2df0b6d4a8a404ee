//! Chooses the parser by the first lines. A file's name plays no part.

use super::error::{Result, too_long};
use super::frame::is_filler;
use super::output::Output;
use super::packing::refuse_unreadable;
use super::text::Text;
use super::{ErrorKind, Format, InputError, Options, csv, json, lines};

/// Reads the whole input in the format that it has, or is said to have.
pub(super) fn read(text: &mut Text<'_>, output: &Output, options: &Options, live: bool) -> Result {
    refuse_unreadable(text)?;
    // A log that was truncated while it was being written begins with any number of NULs.
    text.skip_while(|byte| byte == 0)?;
    text.release();
    let start = text.position();
    let is_json = match options.format {
        None => options.records.is_some() || looks_like_json(text)?,
        Some(format) => matches!(format, Format::Json | Format::JsonLines | Format::GeoJson),
    };
    if !text.rewind(start) {
        return Err(InputError::failed(start.line, too_long()));
    }
    if is_json {
        json::read(text, output, options)
    } else if options.records.is_some() {
        Err(InputError::new(ErrorKind::BadOption, start.line, "--records applies only to JSON"))
    } else if options.format == Some(Format::Lines) {
        lines::read(text, output, options)
    } else {
        csv::read(text, output, options, live)
    }
}

fn looks_like_json(text: &mut Text<'_>) -> Result<bool> {
    text.skip_while(is_filler)?;
    if text.eat_token(b'{')? {
        return Ok(true);
    }
    // `[id],[name]` is a header.
    if text.eat_token(b'[')? && !text.peek_token()?.is_some_and(|next| next.is_ascii_alphabetic()) {
        return Ok(true);
    }
    // Comments, a code fence or half a line may come first.
    text.next_line()?;
    while text.eat_token(b'/')? && text.has_more()? && text.rest()[0] == b'/' {
        text.next_line()?;
    }
    text.skip_while(is_filler)?;
    text.eat_token(b'[')?;
    Ok(text.eat_token(b'{')? && text.eat_token(b'"')?)
}
