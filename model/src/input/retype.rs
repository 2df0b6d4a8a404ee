//! Applies `--type` to events whose values came with types of their own.

use super::cell::{misfit, write_as};
use super::error::excerpt;
use super::output::Output;
use super::{ColumnType, Options};
use crate::{EventRef, Object, Value, Writer, time};

/// Stands between a parser and its output.
pub(super) struct Retyper<'a> {
    output: &'a Output,
    options: &'a Options,
    /// For each of the options' types, whether an event had that attribute.
    used: Vec<bool>,
    record: Vec<u8>,
    path: String,
    literal: Vec<u8>,
    /// A warning about a time in the current event. Only the first is given.
    doubt: Option<String>,
    has_doubted: bool,
}

impl<'a> Retyper<'a> {
    pub(super) fn new(output: &'a Output, options: &'a Options) -> Self {
        let used = vec![false; options.types.len()];
        Self {
            output,
            options,
            used,
            record: Vec::new(),
            path: String::new(),
            literal: Vec::new(),
            doubt: None,
            has_doubted: false,
        }
    }

    pub(super) fn has_types(&self) -> bool {
        !self.used.is_empty()
    }

    /// Finishes the writer's event, or rejects its row.
    #[inline]
    pub(super) fn event(&mut self, line: u64, writer: &mut Writer) {
        if self.has_types()
            && let Err(reason) = self.rewrite(writer)
        {
            writer.clear();
            return self.output.reject(line, reason);
        }
        if let Some(doubt) = self.doubt.take() {
            self.output.warn(line, doubt);
        }
        self.output.event(line, writer);
    }

    pub(super) fn warn_of_unused(&self) {
        for ((name, _), _) in self.options.types.iter().zip(&self.used).filter(|(_, used)| !**used)
        {
            self.output
                .warn(1, format_args!("--type names {}, which was not found", excerpt(name)));
        }
    }

    fn rewrite(&mut self, writer: &mut Writer) -> Rewritten {
        let mut record = std::mem::take(&mut self.record);
        record.clear();
        writer.finish_into(&mut record)?;
        self.path.clear();
        self.object(EventRef::new(&record, None).attributes(), writer)?;
        self.record = record;
        Ok(())
    }

    fn object(&mut self, object: Object<'_>, writer: &mut Writer) -> Rewritten {
        let parent_len = self.path.len();
        for (name, value) in object.iter() {
            self.path.truncate(parent_len);
            self.path.push_str(name);
            writer.name(name);
            let types = &self.options.types;
            if let Some(index) = types.iter().rposition(|(path, _)| *path == self.path) {
                self.used[index] = true;
                self.convert(value, types[index].1, writer)?;
            } else if let Value::Object(object) = value {
                self.path.push('.');
                writer.begin_object()?;
                self.object(object, writer)?;
                writer.end()?;
            } else {
                writer.value(value)?;
            }
        }
        Ok(())
    }

    /// Reads a value as if its JSON stood in a CSV cell, but any number can be an epoch time.
    fn convert(&mut self, value: Value<'_>, to: ColumnType, writer: &mut Writer) -> Rewritten {
        let (cell, mark) = match value {
            Value::Null => return Ok(writer.value(value)?),
            Value::Number(count) if to == ColumnType::Time => {
                if !self.has_doubted && self.options.times.format.is_none() {
                    self.doubt =
                        time::doubt(count).map(|it| format!("{}: {it}", excerpt(&self.path)));
                    self.has_doubted = self.doubt.is_some();
                }
                let time = self.options.times.number(count);
                let time = time.ok_or_else(|| {
                    misfit(&self.path, &value.to_string(), to, &self.options.times)
                })?;
                return Ok(writer.string(&time.to_string())?);
            }
            Value::String(text) => (text, self.options.decimal_mark),
            _ => {
                self.literal.clear();
                value.write_json(&mut self.literal);
                (str::from_utf8(&self.literal)?, None)
            }
        };
        if !write_as(to, cell, mark, &self.options.times, writer)? {
            return Err(misfit(&self.path, cell, to, &self.options.times).into());
        }
        Ok(())
    }
}

type Rewritten = Result<(), Box<dyn std::error::Error>>;
