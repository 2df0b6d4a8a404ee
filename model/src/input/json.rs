//! JSON: a sequence of objects and of arrays of objects.
//!
//! An array is read one element at a time. Input that turns out to have one object on each line
//! is read by lines from then on, so that a broken row cannot swallow the next.

use super::error::{Result, encoding_fault, excerpt, too_long};
use super::frame::{RECORD_SEPARATOR, is_filler, pass_rest_of_object, pass_value};
use super::json_lines::{is_row, write_rows};
use super::lines::is_code_fence;
use super::output::Output;
use super::retype::Retyper;
use super::text::{Position, Taken, Text};
use super::{ErrorKind, Format, InputError, Options};
use crate::{Event, EventError, Repairs, Value, Writer};

pub(super) fn read(text: &mut Text<'_>, output: &Output, options: &Options) -> Result {
    let is_sequence = text.byte_ahead(0)? == Some(RECORD_SEPARATOR);
    let retyper = Retyper::new(output, options);
    let mut parser = Parser { text, output, retyper, writer: Writer::tolerating(Repairs::VALUES) };
    match (&options.records, options.format) {
        (Some(path), _) => parser.documents_with_records(path)?,
        (None, Some(Format::JsonLines)) => parser.lines()?,
        // Its separators end a broken row, so it is never read by lines.
        (None, None) if is_sequence => parser.documents(Some(Format::GeoJson))?,
        (None, format) => parser.documents(format)?,
    }
    parser.retyper.warn_of_unused();
    Ok(())
}

struct Parser<'a, 't> {
    text: &'a mut Text<'t>,
    output: &'a Output,
    retyper: Retyper<'a>,
    writer: Writer,
}

impl Parser<'_, '_> {
    fn lines(&mut self) -> Result {
        while let Some(lines) = self.text.take_lines()? {
            let lines = match lines {
                Taken::Lines(lines) => lines,
                Taken::TooLong { line } => {
                    self.output.reject(line, too_long());
                    continue;
                }
            };
            let mut rows = lines.iter().filter(|(_, text)| is_row(text));
            if self.retyper.has_types() {
                for (line, text) in rows {
                    write_rows(line, text, &mut self.writer, |row| match row {
                        Ok(writer) => self.retyper.event(line, writer),
                        Err(error) => self.output.report(error),
                    });
                }
            } else if rows.next().is_some() {
                drop(rows);
                self.output.json_lines(lines)?;
            }
        }
        Ok(())
    }

    fn documents(&mut self, format: Option<Format>) -> Result {
        let mut objects = 0_u64;
        let mut hint = None;
        while let Some(first) = self.next_document()? {
            let start = self.text.position();
            if first == b'[' {
                self.array()?;
            } else if first != b'{' {
                self.stray_line()?;
            } else if objects > 0 || format == Some(Format::Json) || !self.features()? {
                objects += 1;
                let is_first = objects == 1 && format.is_none();
                if is_first && self.starts_json_lines()? {
                    return self.lines();
                }
                self.event()?;
                hint = is_first.then(|| self.records_hint(start)).flatten();
                if format.is_none() && self.is_alone_on_line(start)? {
                    if self.next_document()?.is_none() {
                        break;
                    }
                    return self.lines();
                }
            }
        }
        if let Some((line, hint)) = hint {
            self.output.warn(line, hint);
        }
        Ok(())
    }

    fn documents_with_records(&mut self, path: &str) -> Result {
        let mut any_found = false;
        while self.next_document()?.is_some() {
            let line = self.text.position().line;
            if self.descend(path)? {
                any_found = true;
                continue;
            }
            let problem = format!("there is no array at --records {path}");
            if !any_found {
                return Err(InputError::new(ErrorKind::BadOption, line, problem));
            }
            self.output.reject(line, problem);
        }
        Ok(())
    }

    fn next_document(&mut self) -> Result<Option<u8>> {
        // Rows cut out of an array keep their commas.
        self.text.skip_while(|byte| byte == b',' || is_filler(byte))?;
        self.text.release();
        self.text.peek_token()
    }

    fn stray_line(&mut self) -> Result {
        if let Some(line) = self.text.next_line()?
            && !self.text.through(line.start, line).is_some_and(is_code_fence)
        {
            self.output.reject(line.start.line, "invalid JSON: expected an object or an array");
        }
        Ok(())
    }

    /// Passes a value, and reads the array at `path` in it. False if there is none.
    fn descend(&mut self, path: &str) -> Result<bool> {
        match self.text.peek_token()? {
            Some(b'[') if path.is_empty() => return self.array().map(|()| true),
            Some(b'{') if !path.is_empty() => self.text.advance(1),
            _ => return pass_value(self.text).map(|()| false),
        }
        let mut found = false;
        while let Some(name) = self.member_name()? {
            match path.strip_prefix(name.as_str()) {
                Some("") => found |= self.descend("")?,
                Some(rest) if rest.starts_with('.') => found |= self.descend(&rest[1..])?,
                _ => pass_value(self.text)?,
            }
            self.text.release();
        }
        self.expect(b'}', "a name or `}`")?;
        Ok(found)
    }

    /// Reads the object at the cursor as a GeoJSON feature collection, if it is one.
    /// Also true if it was too long to come back to, and has been rejected.
    fn features(&mut self) -> Result<bool> {
        let start = self.text.position();
        if self.find_features()? {
            self.array()?;
            while self.member_name()?.is_some() {
                pass_value(self.text)?;
            }
            self.expect(b'}', "a name or `}`")?;
            return Ok(true);
        }
        if self.text.rewind(start) {
            return Ok(false);
        }
        pass_rest_of_object(self.text)?;
        self.reject_too_long(start);
        Ok(true)
    }

    /// Enters an object and stops at the array of its features, if it has any.
    fn find_features(&mut self) -> Result<bool> {
        self.text.advance(1);
        let mut is_collection = false;
        while let Some(name) = self.member_name()? {
            let value = self.text.position();
            if name == "features" && self.text.eat_token(b'[')? {
                // The collection's `type` may come after its features.
                is_collection = is_collection || self.pass_feature()?;
                if !self.text.rewind(value) {
                    return pass_rest_of_object(self.text).map(|()| false);
                }
                if is_collection {
                    return Ok(true);
                }
            }
            pass_value(self.text)?;
            is_collection |=
                name == "type" && self.text.since(value) == Some(b"\"FeatureCollection\"");
        }
        Ok(false)
    }

    /// Passes a value, if it is an object, and says whether it is a GeoJSON feature.
    fn pass_feature(&mut self) -> Result<bool> {
        if self.text.peek_token()? != Some(b'{') {
            return Ok(false);
        }
        let start = self.text.position();
        pass_value(self.text)?;
        let feature = self.parse_since(start);
        Ok(feature.is_some_and(|feature| feature.get("type") == Some(Value::String("Feature"))))
    }

    /// Passes `, "name":` and the space after it. `None` at anything else, such as a `}`.
    fn member_name(&mut self) -> Result<Option<String>> {
        self.text.eat_token(b',')?;
        if self.text.peek_token()? != Some(b'"') {
            return Ok(None);
        }
        let start = self.text.position();
        pass_value(self.text)?;
        let name = self.text.since(start).and_then(|name| serde_json::from_slice(name).ok());
        let has_value = self.text.eat_token(b':')? && self.text.peek_token()?.is_some();
        Ok(name.filter(|_| has_value))
    }

    fn array(&mut self) -> Result {
        self.text.advance(1);
        while self.text.peek_token()?.is_some_and(|next| next != b']') {
            self.event()?;
            // Past a bracket too many, parts of a row would be taken for rows.
            if !self.text.eat_token(b',')? && self.text.peek_token()? != Some(b'{') {
                break;
            }
        }
        self.expect(b']', "`,` or `]`")
    }

    /// Reads the value at the cursor as an event.
    #[inline]
    fn event(&mut self) -> Result {
        self.text.release();
        let start = self.text.position();
        if let Ok(len) = self.writer.json_prefix(self.text.rest()) {
            self.text.advance(len);
            self.retyper.event(start.line, &mut self.writer);
            return Ok(());
        }
        // It is broken, or has not arrived in full.
        pass_value(self.text)?;
        match self.text.since(start) {
            None => self.reject_too_long(start),
            Some(json) => match self.writer.json(json) {
                Ok(()) => self.retyper.event(start.line, &mut self.writer),
                Err(error) => self.output.report(rejection(start.line, json, &error)),
            },
        }
        Ok(())
    }

    /// Whether the object at the cursor is a broken line with another object on the next.
    fn starts_json_lines(&mut self) -> Result<bool> {
        let start = self.text.position();
        pass_value(self.text)?;
        let is_broken = self.text.position().line > start.line && self.parse_since(start).is_none();
        let mut next_is_object = false;
        if is_broken && self.text.rewind(start) {
            self.text.next_line()?;
            if let Some(next) = self.text.next_line()? {
                let next = self.text.through(next.start, next);
                next_is_object = next.is_some_and(|next| next.starts_with(b"{"));
            }
        }
        if !self.text.rewind(start) {
            return Err(InputError::failed(start.line, too_long()));
        }
        Ok(next_is_object)
    }

    /// Whether the value just read lay on one line, which ends after it.
    fn is_alone_on_line(&mut self, start: Position) -> Result<bool> {
        let is_one_line = self.text.position().line == start.line;
        self.text.skip_while(|byte| matches!(byte, b' ' | b'\t'))?;
        Ok(is_one_line && matches!(self.text.rest().first(), Some(b'\n' | b'\r')))
    }

    /// What to say if the object just read is the only one, and may be a wrapper around the events.
    fn records_hint(&mut self, start: Position) -> Option<(u64, String)> {
        let path = excerpt(&path_to_objects(Value::Object(self.parse_since(start)?.attributes()))?);
        let hint =
            format!("the input is read as one event; for the objects in it, pass --records {path}");
        Some((start.line, hint))
    }

    fn parse_since(&mut self, start: Position) -> Option<Event> {
        self.writer.json(self.text.since(start)?).ok()?;
        self.writer.finish().ok()
    }

    fn reject_too_long(&self, start: Position) {
        self.output.reject(start.line, format_args!("{}{RECORDS_HINT}", too_long()));
    }

    fn expect(&mut self, token: u8, expected: &str) -> Result {
        let problem = match self.text.peek_token()? {
            Some(next) if next == token => return self.text.eat_token(token).map(drop),
            Some(_) => {
                format!("invalid JSON: expected {expected}; for plain text, pass --format lines")
            }
            None => "the JSON is cut short: a bracket is never closed".to_owned(),
        };
        Err(InputError::failed(self.text.position().line, problem))
    }
}

const RECORDS_HINT: &str = "; if the events are an array inside it, pass --records PATH";

#[cold]
pub(super) fn rejection(first_line: u64, json: &[u8], error: &EventError) -> InputError {
    match *error {
        EventError::Json { problem, offset } => {
            let (before, after) = json.split_at(offset.min(json.len()));
            let line_ends = |end| memchr::memchr_iter(end, before).count() as u64;
            let line = first_line + line_ends(b'\n').max(line_ends(b'\r'));
            if let Some(fault) = encoding_fault(json) {
                return InputError::rejected(line, fault);
            }
            match String::from_utf8_lossy(after).lines().next() {
                None => InputError::rejected(line, "invalid JSON: it ends too soon"),
                Some("") => InputError::rejected(line, format_args!("invalid JSON: {problem}")),
                Some(after) => InputError::rejected(
                    line,
                    format_args!("invalid JSON at {}: {problem}", excerpt(after)),
                ),
            }
        }
        EventError::TooLarge => {
            InputError::rejected(first_line, format_args!("{error}{RECORDS_HINT}"))
        }
        _ => InputError::rejected(first_line, error),
    }
}

/// The path to the first array of objects that only objects lead to.
fn path_to_objects(value: Value<'_>) -> Option<String> {
    let Value::Object(object) = value else { return None };
    object.iter().find_map(|(name, value)| match value {
        Value::Array(array) => matches!(array.get(0)?, Value::Object(_)).then(|| name.to_owned()),
        _ => Some(format!("{name}.{}", path_to_objects(value)?)),
    })
}
