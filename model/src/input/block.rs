//! Parts of an input that can be parsed apart from each other.

use super::InputError;
use super::json_lines;
use super::whole_lines::Lines;
use crate::{Repairs, Writer};

/// Consecutive rows of an input.
pub struct Block(pub(super) Contents);

pub(super) enum Contents {
    Parsed(Parsed),
    JsonLines(Lines),
}

impl Block {
    /// Makes its events and reports. Blocks may be parsed on any thread, in any order, so each
    /// warns of its own repairs; [`Warned`](super::Warned) tells which warnings are repeats.
    pub fn parse(self, keep: Option<&Projection>) -> Parsed {
        match self.0 {
            Contents::Parsed(parsed) => parsed,
            Contents::JsonLines(lines) => json_lines::parse(&lines, keep),
        }
    }
}

impl From<Parsed> for Block {
    fn from(parsed: Parsed) -> Self {
        Self(Contents::Parsed(parsed))
    }
}

/// The events and reports of a [`Block`].
#[derive(Debug, Default)]
pub struct Parsed {
    /// The events, end to end.
    pub records: Vec<u8>,
    /// In input order: for an event, its line and where it ends in `records`.
    pub items: Vec<Result<(u64, usize), Box<InputError>>>,
}

impl Parsed {
    /// Adds the writer's event, or rejects its row. Before it come warnings of those of its repairs
    /// that are not yet among the `warned`.
    #[inline]
    pub(super) fn finish_event(&mut self, line: u64, writer: &mut Writer, warned: &mut Repairs) {
        if let Err(error) = writer.finish_into(&mut self.records) {
            return self.items.push(Err(InputError::rejected(line, error).into()));
        }
        if !writer.repairs().is_empty() {
            let repairs = warned.add(writer.repairs());
            self.items.extend(repairs.map(|repair| Err(InputError::repaired(line, repair).into())));
        }
        self.items.push(Ok((line, self.records.len())));
    }
}

/// The top-level attributes that are needed. It is a hint: events may have others too, and the
/// same rows are rejected as without it.
#[derive(Clone, Debug)]
pub struct Projection(Vec<String>);

impl Projection {
    /// Keeps the attributes of these names.
    pub fn new(names: impl IntoIterator<Item = String>) -> Self {
        Self(names.into_iter().collect())
    }

    /// Whether the attribute is needed.
    pub(super) fn keeps(&self, name: &str) -> bool {
        self.0.iter().any(|kept| kept == name)
    }
}
