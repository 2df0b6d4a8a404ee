//! Plain text: each line becomes `{"line": ...}`.

use super::Options;
use super::error::{NOT_UTF8, Result, too_long};
use super::output::Output;
use super::retype::Retyper;
use super::text::Text;
use crate::Writer;

pub(super) fn read(text: &mut Text<'_>, output: &Output, options: &Options) -> Result {
    let mut writer = Writer::default();
    let mut retyper = Retyper::new(output, options);
    while let Some(line) = text.next_line()? {
        let number = line.start.line;
        match text.through(line.start, line).map(str::from_utf8) {
            None => output.reject(number, too_long()),
            Some(Err(_)) => output.reject(number, NOT_UTF8),
            Some(Ok(line)) => {
                writer.clear();
                writer.name("line");
                match writer.string(line) {
                    Ok(()) => retyper.event(number, &mut writer),
                    Err(error) => output.reject(number, error),
                }
            }
        }
        text.release();
    }
    retyper.warn_of_unused();
    Ok(())
}

/// Whether the line is the Markdown that comes along with data copied from a page.
pub(super) fn is_code_fence(line: &[u8]) -> bool {
    line.strip_prefix(b"```").is_some_and(|language| language.iter().all(u8::is_ascii_alphabetic))
}
