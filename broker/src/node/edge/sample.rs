//! Tries a filter's expectations on the newest events of the journal, for a subscriber that has had
//! nothing. The events stay here, so that a silent subscription still costs the links no traffic.

use std::sync::Arc;

use bfsiena_model::survey::{Findings, Survey};
use bfsiena_model::{Filter, FilterError};
use bfsiena_wire::Call;
use bfsiena_wire::status::SampleRequest;

use crate::node::log::Journal;
use crate::store::Entry;

/// Other callers wait for their turn, so the work for each is kept small.
const MAX_EVENTS: usize = 1000;
const MAX_EVENT_BYTES: usize = 256 << 10;
/// How far it looks back for those, past the events that the caller may not receive.
const MAX_SEARCHED_EVENTS: usize = 50_000;
const MAX_SEARCHED_BYTES: usize = 16 << 20;
const MAX_REQUEST_BYTES: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
pub enum SampleError {
    #[error("the request for a sample is too large")]
    TooLarge,
    #[error(transparent)]
    Request(#[from] serde_json::Error),
    #[error(transparent)]
    Rule(#[from] FilterError),
}

/// A call for a sample, with all that it takes to answer it under no lock.
pub struct Sampler {
    call: Call,
    entries: Vec<Arc<Entry>>,
    now_us: u64,
}

impl Sampler {
    pub fn new(call: Call, journal: &Journal, now_us: u64) -> Self {
        let newest = journal.after(journal.head().saturating_sub(MAX_SEARCHED_EVENTS as u64));
        Self { call, entries: newest.cloned().collect(), now_us }
    }

    /// Only events that the caller could receive count, or lend their names.
    pub fn run(self) -> Result<Findings, SampleError> {
        let Self { call, entries, now_us } = self;
        if call.argument.len() > MAX_REQUEST_BYTES {
            return Err(SampleError::TooLarge);
        }
        let SampleRequest { mut expectations, within_us } = serde_json::from_str(&call.argument)?;
        expectations.truncate(SampleRequest::MAX_EXPECTATIONS);
        let visible = call.caller.sight.confine(Filter::parse("TRUE")?)?;
        let since_us = now_us.saturating_sub(within_us);

        let entries = entries.iter().rev();
        let entries =
            entries.filter(|entry| entry.time_us >= since_us && !entry.source.is_companion);
        let events = entries.flat_map(|entry| entry.events().events()).map(|(_, event)| event);
        let mut searched_bytes = 0;
        let searched = events.take(MAX_SEARCHED_EVENTS).take_while(|event| {
            searched_bytes += event.record().len();
            searched_bytes <= MAX_SEARCHED_BYTES
        });

        let mut survey = Survey::new(&expectations);
        let mut room_bytes = MAX_EVENT_BYTES;
        for event in searched.filter(|&event| visible.matches_ref(event)).take(MAX_EVENTS) {
            let Some(left) = room_bytes.checked_sub(event.record().len()) else { continue };
            room_bytes = left;
            survey.observe(event);
        }
        Ok(survey.into_findings())
    }
}
