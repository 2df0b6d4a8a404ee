//! Tells the events that a durable subscription has had from those that are new to it.
//!
//! A publisher sends some events twice when it fails over, and a restart replays the journals from
//! cursors that are saved only now and then. The publishers' numbers show both.

use std::collections::{BTreeMap, BTreeSet};

use bfsiena_wire::{EventId, MAX_UNACKNOWLEDGED, PublisherId, RecentPublishers, Run, Selection};

#[derive(Default)]
pub struct Intake {
    /// The last number taken from each publisher.
    pub(super) publishers: RecentPublishers,
    /// Those of them whose number is on no saved page.
    pub(super) unpaged: BTreeMap<PublisherId, u64>,
    /// What was acknowledged before it was taken, which takes a run whose last events were not saved.
    pub(super) early: BTreeSet<EventId>,
    /// From data format 1: the events that were taken and not done, with their failures, and the time
    /// up to which others may have been given out.
    pub(super) owed: BTreeMap<EventId, u32>,
    pub(super) doubt_until_us: u64,
    /// The failures of owed events that a replay has brought back.
    failures: BTreeMap<EventId, u32>,
    is_doubtful: bool,
}

impl Intake {
    /// The runs of the events that are new.
    pub fn sift(&mut self, events: Selection<'_>) -> Vec<Run> {
        let source = events.source;
        let publisher = source.origin.publisher;
        let last = events.runs.last().map_or(0, |run| source.number(run.last()));
        let seen = self.note(publisher, last);
        // A copy bears the time at which it was sent again, whenever the first was given out.
        self.is_doubtful = source.origin.time_us <= self.doubt_until_us
            || source.resent && (seen.is_none() || self.doubt_until_us > 0);
        if events.runs.first().is_none_or(|run| Some(source.number(run.first)) > seen) {
            return events.runs.to_vec();
        }
        let mut runs = Vec::new();
        for (run, _) in events.events() {
            let id = (publisher, source.number(run.first));
            let owed = self.owed.remove(&id);
            self.is_doubtful |= owed.is_some();
            self.failures
                .extend(owed.filter(|&failures| failures > 0).map(|failures| (id, failures)));
            if owed.is_some() || Some(id.1) > seen {
                run.append_to(&mut runs);
            }
        }
        runs
    }

    /// Whether the last events that it has sifted may have been given out before.
    pub(super) fn is_doubtful(&self) -> bool {
        self.is_doubtful
    }

    /// Notes that a publisher has reached a number, and returns how far it had come before.
    pub(super) fn note(&mut self, publisher: PublisherId, number: u64) -> Option<u64> {
        let seen = self.publishers.advance(publisher, number);
        if Some(number) > seen {
            self.unpaged.insert(publisher, number);
        }
        seen
    }

    /// The failures that a job starts with, unless it is done already.
    pub(super) fn admit(&mut self, id: EventId) -> Option<u32> {
        let failures = self.failures.remove(&id).unwrap_or(0);
        // Those of lower numbers were for jobs that had been done.
        let early = self.early.extract_if((id.0, 0)..=id, |_| true).last();
        (early != Some(id)).then_some(failures)
    }

    /// An event that is in no ledger has been acknowledged. It `may_be_queued` if the last run gave
    /// out more than it had saved.
    pub fn acknowledge(&mut self, id: EventId, may_be_queued: bool) {
        let is_to_come = may_be_queued || self.publishers.last(id.0) < Some(id.1);
        if self.owed.remove(&id).is_none() && is_to_come && self.early.len() < MAX_UNACKNOWLEDGED {
            self.early.insert(id);
        }
    }

    /// Every known journal has been read to its head, and all that they had has been admitted. An
    /// early acknowledgement may be for a journal that this run has yet to meet.
    pub fn caught_up(&mut self) {
        self.owed.clear();
        self.doubt_until_us = 0;
        self.early.retain(|&(publisher, number)| self.publishers.last(publisher) < Some(number));
    }
}
