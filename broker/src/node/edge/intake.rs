//! Checks what one publisher sends. It needs no lock, so each connection does its own.

use std::mem::take;
use std::num::NonZeroU64;

use bfsiena_model::{
    EventError, EventRef, Filter, FilterError, MAX_FILTER_BYTES, Origin, Records, Validator,
};
use bfsiena_wire::{
    MAX_PUBLISH_EVENTS, Now, Publish, PublisherId, ReplyAddress, Run, SYSTEM_TOPICS, Selection,
    Source, Watermark,
};
use bytes::Bytes;
use smallvec::SmallVec;

use super::ids::{Digest, OfferedIds};
use crate::access::{Limits, Pass, payload};

/// The most advertisements of one client.
const MAX_ADVERTISEMENTS: usize = 1_000;

/// A publisher does not follow the protocol.
#[derive(Debug, thiserror::Error)]
pub enum IntakeError {
    #[error("event {0}: {1}")]
    Event(u64, EventError),
    #[error("a reply: {0}")]
    Reply(EventError),
    #[error("a batch of events is cut short or too long")]
    Batch,
}

#[derive(Debug, thiserror::Error)]
pub enum AdvertiseError {
    #[error("a client may have at most {MAX_ADVERTISEMENTS} advertisements")]
    TooMany,
    #[error("a client's advertisements may together be only as long as one filter")]
    TooLong,
    #[error(transparent)]
    Filter(#[from] FilterError),
}

pub struct Intake {
    publisher: PublisherId,
    pass: Pass,
    /// Whether the broker's own process has made its events.
    is_gateway: bool,
    /// An offer ends at this many events or bytes, so that a rate is kept in small steps.
    step: (u32, usize),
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
    pub ids: OfferedIds,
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

    /// How many of its first events fit so many bytes.
    pub fn count_within(&self, bytes: u64) -> usize {
        match self.records.get(..bytes.try_into().unwrap_or(usize::MAX)) {
            Some(part) => Records(part).count(),
            None => self.run.count as usize,
        }
    }

    /// Takes the first `count` events off as an offer of their own.
    pub fn split_to(&mut self, count: usize) -> Self {
        let bytes = Records(&self.records).take(count).map(<[u8]>::len).sum();
        let source = self.source.clone();
        let records = self.records.split_to(bytes);
        let requests =
            self.requests.extract_if(.., |(number, _)| *number <= count as u64).collect();
        self.requests.iter_mut().for_each(|(number, _)| *number -= count as u64);
        self.source.offset += count as u64;
        self.run.count -= count as u32;
        let id_count = self.ids.partition_point(|&(number, _)| number <= self.source.offset);
        let ids = self.ids.drain(..id_count).collect();
        self.run.bytes = 0..self.records.len();
        let run = Run { first: 1, count: count as u32, bytes: 0..bytes, label: 0..0 };
        Self { source, run, records, rejected: None, requests, ids }
    }
}

impl Intake {
    /// `limits` are those of each connection.
    pub fn new(publisher: PublisherId, pass: Pass, is_gateway: bool, limits: Limits) -> Self {
        let limits = [limits, pass.rights().limits];
        let tenth = |rates: [Option<NonZeroU64>; 2], least| {
            let lowest = rates.into_iter().flatten().min().map_or(u64::MAX, u64::from);
            (lowest / 10).clamp(least, u32::MAX.into()) as u32
        };
        let step =
            (tenth(limits.map(|l| l.rate), 16), tenth(limits.map(|l| l.byte_rate), 1024) as usize);
        Self { publisher, pass, is_gateway, step, validator: None, advertisements: Vec::new() }
    }

    pub fn pass(&self) -> &Pass {
        &self.pass
    }

    pub fn advertise(&mut self, filter: &str, from: u64) -> Result<(), AdvertiseError> {
        if self.advertisements.len() == MAX_ADVERTISEMENTS {
            return Err(AdvertiseError::TooMany);
        }
        let bytes: usize = self.advertisements.iter().map(|(_, filter)| filter.text().len()).sum();
        if bytes + filter.len() > MAX_FILTER_BYTES {
            return Err(AdvertiseError::TooLong);
        }
        self.advertisements.push((from, Filter::parse(filter)?));
        Ok(())
    }

    /// Says whether the client may send it.
    pub fn check_reply(&mut self, record: &[u8], now: Now) -> Result<bool, IntakeError> {
        let validator = self.validator.get_or_insert_default();
        validator.check(record).map_err(IntakeError::Reply)?;
        Ok(is_allowed(&self.pass, self.is_gateway, EventRef::new(record, Some(&self.origin(now)))))
    }

    fn origin(&self, now: Now) -> Origin {
        let user = self.pass.user.as_deref().map(str::to_owned);
        Origin { publisher: self.publisher, time_us: now.unix_us, user }
    }

    /// Validates a batch, and cuts it at each event that must be rejected and around each
    /// watermark.
    pub fn check(
        &mut self,
        publish: Publish,
        now: Now,
    ) -> Result<SmallVec<[Offer; 1]>, IntakeError> {
        let Publish { first, resent, handovers, records } = publish;
        let origin = self.origin(now);
        let source = Source { origin, offset: first - 1, resent, is_companion: false, handovers };
        let mut cutter = Cutter::new(source, &records);
        let is_unbound = self.advertisements.is_empty() && self.pass.publish_rule().is_none();
        let validator = self.validator.get_or_insert_default();
        for (number, record) in (first..).zip(Records(&records).take(MAX_PUBLISH_EVENTS)) {
            validator.check(record).map_err(|error| IntakeError::Event(number, error))?;
            let event = EventRef::new(record, Some(&cutter.source.origin));
            // Most events have no envelope, and most publishers nothing that binds them.
            let is_plain = is_unbound && event.envelope().shape().is_empty();
            if is_plain {
                cutter.take(record, None);
            } else if Watermark::of(event).is_some() {
                cutter.cut(None);
                cutter.take(record, None);
                cutter.cut(None);
            } else if is_offered(&self.advertisements, number, event)
                && is_allowed(&self.pass, self.is_gateway, event)
            {
                let reply_to = ReplyAddress::of(event).filter(|to| to.client == self.publisher);
                cutter.ids.extend(Digest::of(event).map(|digest| (number, digest)));
                cutter.take(record, reply_to.map(|to| to.call));
            } else {
                cutter.cut(Some(record));
            }
            if cutter.count >= self.step.0 || cutter.bytes >= self.step.1 {
                cutter.cut(None);
            }
        }
        cutter.cut(None);
        if !cutter.rest.is_empty() || records.len() > 2 * bfsiena_model::MAX_EVENT_BYTES {
            return Err(IntakeError::Batch);
        }
        Ok(cutter.offers)
    }
}

/// Divides the records of a batch into offers.
struct Cutter<'a> {
    /// That of the next offer.
    source: Source,
    /// The records that are in no offer yet, and how many of them the next one has so far.
    rest: &'a [u8],
    count: u32,
    bytes: usize,
    requests: Vec<(u64, u64)>,
    ids: OfferedIds,
    offers: SmallVec<[Offer; 1]>,
}

impl<'a> Cutter<'a> {
    fn new(source: Source, rest: &'a [u8]) -> Self {
        Self {
            source,
            rest,
            count: 0,
            bytes: 0,
            requests: Vec::new(),
            ids: OfferedIds::new(),
            offers: SmallVec::new(),
        }
    }

    /// Adds the next record to the next offer, with the number of its call if it is a request.
    #[inline]
    fn take(&mut self, record: &[u8], call: Option<u64>) {
        self.count += 1;
        self.bytes += record.len();
        if let Some(call) = call {
            self.requests.push((self.count.into(), call));
        }
    }

    /// Ends the offer, and passes over the next record if that is `rejected`.
    fn cut(&mut self, rejected: Option<&[u8]>) {
        if self.count == 0 && rejected.is_none() {
            return;
        }
        let count = take(&mut self.count);
        let bytes = take(&mut self.bytes);
        let offer = Offer {
            source: self.source.clone(),
            run: Run { first: 1, count, bytes: 0..bytes, label: 0..0 },
            // A copy, so that the journal keeps alive no more of the read buffer than it counts.
            records: Bytes::copy_from_slice(&self.rest[..bytes]),
            rejected: rejected.map(|_| self.source.number(u64::from(count) + 1)),
            requests: take(&mut self.requests),
            ids: take(&mut self.ids),
        };
        self.source.offset = offer.last_number();
        self.offers.push(offer);
        self.rest = &self.rest[bytes + rejected.map_or(0, <[u8]>::len)..];
    }
}

#[inline]
fn is_allowed(pass: &Pass, is_gateway: bool, event: EventRef<'_>) -> bool {
    let is_as_it_seems = || is_gateway || payload::agrees_with_attributes(event);
    pass.publish_rule().is_none_or(|rule| rule.matches_ref(event) && is_as_it_seems())
        && (event.topic().is_none_or(|topic| !topic.starts_with(SYSTEM_TOPICS)) || pass.is_own())
}

/// A publisher that has declared nothing may publish anything.
#[inline]
fn is_offered(advertisements: &[(u64, Filter)], number: u64, event: EventRef<'_>) -> bool {
    let mut binding = advertisements.iter().filter(|&&(from, _)| from <= number).peekable();
    binding.peek().is_none() || binding.any(|(_, filter)| filter.matches_ref(event))
}
