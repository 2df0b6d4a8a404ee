//! Checks what one publisher sends. It needs no lock, so each connection does its own.

use bfsiena_model::{EventRef, Filter, MAX_FILTER_BYTES, Origin, Records, Validator};
use bfsiena_wire::{
    MAX_PUBLISH_EVENTS, Now, Publish, PublisherId, ReplyAddress, Run, Selection, Source,
};
use bytes::Bytes;
use smallvec::SmallVec;

/// The most advertisements of one client.
const MAX_ADVERTISEMENTS: usize = 1_000;

pub struct Intake {
    publisher: PublisherId,
    /// Made on first use: most connections never publish.
    validator: Option<Box<Validator>>,
    /// Each with the first of the publisher's numbers that it binds.
    advertisements: Vec<(u64, Filter)>,
}

/// Good events, numbered from 1, that are ready for the journal.
pub struct Offer {
    /// Its `offset` leads from those numbers to the publisher's.
    pub source: Source,
    pub run: Run,
    pub records: Bytes,
    /// The publisher's number for the event after them, if that one was rejected.
    pub rejected: Option<u64>,
    /// The publisher's own requests among them: the number of each, and of its call.
    pub requests: Vec<(u64, u64)>,
}

impl Offer {
    pub fn events(&self) -> Selection<'_> {
        let runs = if self.run.count == 0 { &[] } else { std::slice::from_ref(&self.run) };
        Selection { source: &self.source, runs, labels: &[], records: &self.records }
    }

    /// The publisher's number for the last event that this offer deals with.
    pub fn last_number(&self) -> u64 {
        self.rejected.unwrap_or(self.source.number(self.run.count.into()))
    }
}

impl Intake {
    pub fn new(publisher: PublisherId) -> Self {
        Self { publisher, validator: None, advertisements: Vec::new() }
    }

    pub fn advertise(&mut self, filter: &str, from: u64) -> Result<(), String> {
        if self.advertisements.len() == MAX_ADVERTISEMENTS {
            return Err(format!("a client may have at most {MAX_ADVERTISEMENTS} advertisements"));
        }
        let bytes: usize = self.advertisements.iter().map(|(_, filter)| filter.text().len()).sum();
        if bytes + filter.len() > MAX_FILTER_BYTES {
            return Err(
                "a client's advertisements may together be only as long as one filter".into()
            );
        }
        self.advertisements.push((from, Filter::parse(filter).map_err(|error| error.to_string())?));
        Ok(())
    }

    pub fn check_reply(&mut self, record: &[u8]) -> Result<(), String> {
        self.validator
            .get_or_insert_default()
            .check(record)
            .map_err(|error| format!("a reply: {error}"))
    }

    /// Validates a batch and cuts it at each event that must be rejected. An error means that the
    /// publisher does not follow the protocol.
    pub fn check(&mut self, publish: Publish, now: Now) -> Result<SmallVec<[Offer; 1]>, String> {
        let Publish { first, resent, handovers, records } = publish;
        let origin = Origin { publisher: self.publisher, time_us: now.unix_us, user: None };
        let source = Source { origin, offset: first - 1, resent, handovers };
        let offer = |mut source: Source,
                     numbers: std::ops::Range<u64>,
                     bytes: &[u8],
                     rejected,
                     requests| {
            source.offset = numbers.start - 1;
            let count = (numbers.end - numbers.start) as u32;
            let run = Run { first: 1, count, bytes: 0..bytes.len(), label: 0..0 };
            // A copy, so that the journal keeps alive no more of the read buffer than it counts.
            Offer { source, run, records: Bytes::copy_from_slice(bytes), rejected, requests }
        };

        let validator = self.validator.get_or_insert_default();
        let (mut offers, mut numbers, mut bytes) = (SmallVec::new(), first..first, 0..0);
        let mut requests = Vec::new();
        for record in Records(&records).take(MAX_PUBLISH_EVENTS) {
            let number = numbers.end;
            validator.check(record).map_err(|error| format!("event {number}: {error}"))?;
            let event = EventRef::new(record, Some(&source.origin));
            if is_offered(&self.advertisements, number, event) {
                (numbers.end, bytes.end) = (number + 1, bytes.end + record.len());
                if let Some(to) = ReplyAddress::of(event).filter(|to| to.client == self.publisher) {
                    requests.push((numbers.end - numbers.start, to.call));
                }
            } else {
                let next = bytes.end + record.len();
                offers.push(offer(
                    source.clone(),
                    numbers,
                    &records[bytes],
                    Some(number),
                    std::mem::take(&mut requests),
                ));
                (numbers, bytes) = (number + 1..number + 1, next..next);
            }
        }
        if bytes.end != records.len() || records.len() > 2 * bfsiena_model::MAX_EVENT_BYTES {
            return Err("a batch of events is cut short or too long".into());
        }
        if !numbers.is_empty() {
            offers.push(offer(source, numbers, &records[bytes], None, requests));
        }
        Ok(offers)
    }
}

/// A publisher that has declared nothing may publish anything.
#[inline]
fn is_offered(advertisements: &[(u64, Filter)], number: u64, event: EventRef<'_>) -> bool {
    let mut binding = advertisements.iter().filter(|&&(from, _)| from <= number).peekable();
    binding.peek().is_none() || binding.any(|(_, filter)| filter.matches_ref(event))
}
