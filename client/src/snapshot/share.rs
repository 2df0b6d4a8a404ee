//! One broker's part of a snapshot, put together from its pages.

use bfsiena_wire::{Answer, GapCause, JournalId, Page, PageRequest, Row, Rule};

use crate::Error;

/// What one broker has said.
#[derive(Default)]
pub struct Share {
    pub(super) rules: Vec<Rule>,
    pub(super) cut: Vec<(JournalId, u64)>,
    pub(super) rows: Vec<Row>,
    pub(super) loss: Option<GapCause>,
}

impl Share {
    /// Takes the answer to a request for a page, and returns the next request unless it is whole.
    pub fn take(&mut self, answer: Answer) -> Result<Option<PageRequest>, Error> {
        let Page { rules, cut, loss, rows, next } = match answer {
            Answer::Page(page) => *page,
            Answer::Refused(reason) => return Err(refusal(reason)),
            _ => return Err(refusal("the broker's answer is of the wrong kind")),
        };
        let mut bytes = &rows.0[..];
        while !bytes.is_empty() {
            self.rows.push(Row::take(&mut bytes).ok_or_else(|| refusal("a row is malformed"))?);
        }
        if next.is_none() {
            let rules = rules.iter().map(|(filter, key)| Rule::parse(filter, key).map_err(refusal));
            self.rules = rules.collect::<Result<_, _>>()?;
            self.cut = cut;
            self.loss = loss;
        }
        Ok(next.map(PageRequest::Next))
    }
}

pub(super) fn refusal(reason: impl ToString) -> Error {
    Error::Refused { reason: reason.to_string() }
}
