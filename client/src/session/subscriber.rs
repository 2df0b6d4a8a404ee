//! One subscription as its client keeps it: enough to open it again at any broker.

use std::collections::BTreeSet;
use std::time::Duration;

use bfsiena_wire::{
    Delivery, GapCause, JournalId, MAX_UNACKNOWLEDGED, Outbox, Position, Rejection, Round,
    Subscribe, Text, ToBroker, Update, WORK_VERSION,
};

use super::changes::{Amendments, Changes, Edits, slices};
use super::inbox::{Inbox, Item};
use super::jobs::Jobs;
use super::membership::Membership;
use super::merge::{Merge, Step};
use super::waiters::Waiters;
use crate::{Error, Gap, Notice, Watermark};

/// Reading is reported at least this often, in bytes, as well as at every tick.
const MAX_UNREPORTED_BYTES: u64 = 1 << 20;

pub struct Subscriber {
    /// What opens it; `resume` is its position.
    settings: Subscribe,
    group: Option<Membership>,
    pub deadline: Duration,
    pub changes: Changes,
    /// Only a durable set has them.
    amendments: Option<Box<Amendments>>,
    pub inbox: Inbox,
    /// The brokers that its reader has been told are out of reach.
    unreachable: BTreeSet<Text>,
    /// With datagrams, what has arrived on this connection and is not yet in order.
    pub merge: Option<Box<Merge>>,
    has_been_ready: bool,
    /// It has been opened again, and the broker has not said that it is ready.
    pub is_resuming: bool,
    is_draining: bool,
    has_asked_to_drain: bool,
    pub is_closed: bool,
    /// Why, unless it has come to its end.
    pub failure: Option<Error>,
    /// It is durable and its stream has ended, but it stays a member to acknowledge what it has.
    is_drained: bool,
    /// Whoever reads it, and whoever waits for a round or for its end.
    pub reader: Waiters,
    pub waiters: Waiters,
}

impl Subscriber {
    pub fn new(settings: Subscribe, group: Option<Membership>, deadline: Duration) -> Self {
        let mut inbox = Inbox::new(settings.watermarks);
        inbox.jobs =
            group.as_ref().and_then(|group| group.terms).map(|terms| Box::new(Jobs::new(terms)));
        Self {
            amendments: (settings.labelled && inbox.jobs.is_some()).then(Box::default),
            merge: None,
            inbox,
            unreachable: BTreeSet::new(),
            settings,
            group,
            is_resuming: false,
            has_been_ready: false,
            deadline,
            changes: Changes::default(),
            is_draining: false,
            has_asked_to_drain: false,
            is_closed: false,
            failure: None,
            is_drained: false,
            reader: Waiters::default(),
            waiters: Waiters::default(),
        }
    }

    pub fn jobs(&mut self) -> Option<&mut Jobs> {
        self.inbox.jobs.as_deref_mut()
    }

    /// The name under which its filters are kept, if it is a durable set.
    pub fn durable_set(&self) -> Option<&Text> {
        self.amendments.as_ref().and(self.group.as_ref()).map(Membership::name)
    }

    /// Ends it if it is durable and its broker is too old for that.
    pub fn require(&mut self, version: Option<u8>) {
        if self.inbox.jobs.is_some() && version.is_some_and(|version| version < WORK_VERSION) {
            let reason =
                "the broker is older than this client's durable subscriptions; upgrade it".into();
            self.close(Some(Error::Refused { reason }));
        }
    }

    /// Whether its stream ends with what has arrived.
    pub fn is_at_end(&self) -> bool {
        self.is_closed || self.is_drained
    }

    /// Whether it is at its end, and has nothing more to tell its broker.
    pub fn is_over(&self) -> bool {
        let is_settled = self.inbox.jobs.as_ref().is_none_or(|jobs| jobs.is_settled());
        self.is_closed || self.is_drained && is_settled
    }

    pub fn has_work(&self) -> bool {
        self.is_in() && self.inbox.jobs.as_ref().is_some_and(|jobs| jobs.has_output(false))
    }

    /// Says what has become of its jobs and changes its set, if it is a member just now.
    pub fn send_work(&mut self, out: &mut Outbox, is_tick: bool) {
        let id = self.settings.subscription;
        if self.is_in() {
            self.jobs()
                .filter(|jobs| jobs.has_output(is_tick))
                .into_iter()
                .for_each(|j| j.transmit(id, out));
            self.amendments.iter_mut().for_each(|amendments| amendments.transmit(out));
        }
    }

    /// Gives up the jobs that it has not begun. If it had drained, it has to do so again.
    pub fn give_back(&mut self) {
        let Some(jobs) = self.inbox.jobs.as_mut().filter(|_| !self.is_closed) else { return };
        if self.is_drained && jobs.has_queued() {
            self.is_drained = false;
            self.group.iter_mut().for_each(Membership::leave);
        }
        jobs.stand();
        self.inbox.purge();
    }

    /// With a key, the later jobs of that key must wait behind this one.
    pub fn reject(&mut self, rejection: Rejection) {
        if self.jobs().is_some_and(|jobs| jobs.reject(rejection)) && self.settings.key.is_some() {
            self.give_back();
        }
    }

    /// Opens it on a new connection.
    pub fn open(&mut self, out: &mut Outbox) {
        (self.settings.received, self.settings.read) = (self.inbox.received, self.inbox.read());
        (self.is_resuming, self.has_asked_to_drain) = (self.has_been_ready, false);
        self.merge = self.settings.datagrams.then(Box::default);
        match &mut self.group {
            Some(group) => group.ask(),
            None => out.push(&ToBroker::Subscribe(self.settings.clone())),
        }
        self.changes.forget_refusals();
        if self.changes.last_round > 0 {
            let filters = self.changes.filters.iter().map(|(&id, text)| (id, Some(text.clone())));
            self.send(filters, out);
        }
    }

    /// Sets and removes filters, and returns the number of the round that will confirm it.
    pub fn change(&mut self, edits: Edits, out: Option<&mut Outbox>) -> Result<u64, Error> {
        let is_first = self.changes.last_round == 0;
        if self.group.is_some()
            && self.amendments.is_none()
            && (!is_first || self.settings.labelled)
        {
            let reason = "a group has one filter, which changes only when a member joins to replace it; \
                so has a durable subscription that was not opened as a set";
            return Err(Error::Refused { reason: reason.into() });
        }
        if self.settings.snapshot && !is_first {
            let reason = "a snapshot's filter cannot change; subscribe anew".into();
            return Err(Error::Refused { reason });
        }
        let number = self.changes.begin(&edits, self.amendments.is_none());
        let round = self.round();
        match (&mut self.amendments, out) {
            (Some(amendments), out) => {
                amendments.push(self.settings.subscription, edits, round);
                match out {
                    Some(out) if is_first => self.send([], out),
                    Some(out) => self.send_work(out, false),
                    None => {}
                }
            }
            (None, Some(out)) => self.send(edits, out),
            (None, None) => {}
        }
        Ok(number)
    }

    pub fn drain(&mut self, out: Option<&mut Outbox>) {
        self.is_draining = true;
        out.into_iter().for_each(|out| self.ask_to_drain(out));
    }

    /// Only a subscription that is ready can drain: a member may have no owner before that.
    pub fn ask_to_drain(&mut self, out: &mut Outbox) {
        let is_ready = self.has_been_ready && !self.is_resuming && !self.is_closed;
        if self.is_draining && is_ready && !std::mem::replace(&mut self.has_asked_to_drain, true) {
            out.push(&ToBroker::Drain(self.settings.subscription));
        }
    }

    pub fn deliver(&mut self, Delivery { journal, through, excerpt, .. }: Delivery) {
        if self.is_drained {
            return self.inbox.write_off(Delivery::weight(excerpt.select()));
        }
        self.inbox.queue_cursors(self.settings.resume.as_ref());
        // Before its first position it is not ready, and would start afresh on a new connection.
        let through = if self.group.is_some() { 0 } else { through };
        if through > 0 {
            self.note_reach(journal);
        }
        if let Some(position) = self.settings.resume.as_mut().filter(|_| through > 0) {
            let cursor = position.cursors.entry(journal).or_default();
            cursor.through = cursor.through.max(Some(through));
        }
        self.inbox.deliver(
            (journal, through),
            excerpt,
            self.settings.resume.as_ref().map_or(0, |p| p.forgotten_us),
        );
    }

    /// The next item for its reader.
    pub fn pop(&mut self) -> Option<Item> {
        self.inbox.pop().or_else(|| {
            self.inbox.queue_cursors(self.settings.resume.as_ref());
            self.inbox.pop()
        })
    }

    /// The position before its first item, as long as none has been read. Cursors that deliveries
    /// have already moved are of no use for that.
    pub fn start(&self) -> Position {
        let mut start = self.settings.resume.clone().unwrap_or_default();
        start.cursors.retain(|_, _| self.inbox.received == 0);
        start
    }

    /// Takes what is next in order, and says whether that is more than a change of position.
    pub fn step(&mut self, step: Step) -> bool {
        let is_news = !matches!(step, Step::Update(Update::Moved(_)));
        match step {
            Step::Delivery(delivery) => self.deliver(delivery),
            Step::Update(update) => self.update(update),
            Step::Lost { events, weight } => {
                self.inbox.write_off(weight);
                let gap = Gap { cause: GapCause::DatagramLost, broker: None, missed: Some(events) };
                self.inbox.notify(Notice::Gap(gap));
            }
        }
        is_news
    }

    /// Moves the cursors that it shares with its connection.
    pub fn progress(&mut self, cursors: &[(JournalId, u64)]) {
        let Some(Position { cursors: own, .. }) = &mut self.settings.resume else { return };
        self.inbox.have_cursors_moved = true;
        for (journal, shared) in cursors {
            if let Some(through) = own.get_mut(journal).and_then(|c| c.through.as_mut()) {
                *through = (*through).max(*shared);
            }
        }
    }

    /// Whether its reader waits to hear that some broker is back.
    pub fn misses_brokers(&self) -> bool {
        !self.unreachable.is_empty() && !self.is_closed
    }

    /// Its home can reach this journal. A home that is new, or has forgotten an outage, does not
    /// tell of that outage's end, so this does. Says whether it has.
    pub fn note_reach(&mut self, journal: JournalId) -> bool {
        let position = self.settings.resume.as_ref().filter(|_| self.misses_brokers());
        let cursor = position.and_then(|position| position.cursors.get(&journal));
        cursor.map(|cursor| cursor.edge.clone()).is_some_and(|edge| self.end_outage(&edge))
    }

    /// Tells the reader that a broker is back, if it misses that one, and says whether it did.
    fn end_outage(&mut self, broker: &Text) -> bool {
        let was_missed = self.unreachable.remove(broker);
        if was_missed {
            self.inbox.notify(Notice::Reachable { broker: broker.to_string() });
        }
        was_missed
    }

    fn update(&mut self, update: Update) {
        match update {
            Update::Ready { round, unanswered } => self.ready(round, &unanswered),
            Update::Refused { filter, reason } => {
                self.changes.refuse(filter, Error::Refused { reason: reason.to_string() });
            }
            Update::Moved(position) => {
                (self.settings.resume, self.inbox.have_cursors_moved) = (Some(position), true)
            }
            Update::Gap(gap) => self.inbox.notify(Notice::Gap(Gap::new(gap))),
            Update::Unreachable(name) => {
                self.inbox.notify(Notice::Unreachable { broker: name.to_string() });
                self.unreachable.insert(name);
            }
            Update::Reachable(name) => _ = self.end_outage(&name),
            Update::Joined { epoch, home } => {
                let round = self.round();
                let Some(group) = &mut self.group else { return };
                // History is for the group's founding, not for a new owner to send again.
                self.settings.resume = None;
                // What was reported while the group had no owner reached nobody.
                self.settings.read = 0;
                group.joined(epoch, home, &mut self.inbox);
                self.inbox.purge();
                self.amendments
                    .iter_mut()
                    .for_each(|a| a.repeat(self.settings.subscription, round));
            }
            Update::Epoch(epoch) => {
                self.inbox.epoch = Some(epoch);
                self.group.iter_mut().for_each(|group| group.epoch = Some(epoch))
            }
            Update::Rejoin => {
                self.group.iter_mut().for_each(|group| group.lost(&mut self.inbox));
                self.give_back();
            }
            Update::Assigned { slots, is_handover } => {
                self.inbox.notify(Notice::Assigned { slots, is_handover });
            }
            Update::Redefined { filter, key } => {
                self.inbox.notify(Notice::Replaced { filter: filter.to_string() });
                self.changes.filters.values_mut().for_each(|own| own.clone_from(&filter));
                self.settings.key = key;
            }
            Update::Unoffered => self.inbox.notify(Notice::Unoffered),
            Update::Mark(_) => {}
            Update::Watermarks(latest) => {
                for (publisher, watermark) in latest {
                    self.inbox.notify(Notice::Watermark(Watermark::new(publisher, &watermark)));
                }
            }
            Update::Delayed(journals) => self.inbox.set_delayed(journals.into_iter().collect()),
            Update::Saved { serial, failure } => {
                self.jobs().into_iter().for_each(|jobs| jobs.saved(serial, failure.clone()));
            }
            Update::Stood(number) => self.jobs().into_iter().for_each(|jobs| jobs.stood(number)),
            Update::Attempt(attempt) => self.inbox.attempt = Some(attempt),
            Update::Revoked(spans) => {
                let ids = spans.into_iter().flat_map(|span| span.events()).take(MAX_UNACKNOWLEDGED);
                if let Some(jobs) = self.jobs() {
                    ids.for_each(|id| jobs.revoke(id));
                }
                // Offers are recalled all together.
                if self.inbox.makes_offers { self.give_back() } else { self.inbox.purge() }
            }
            Update::HandedOver(position) => {
                self.group.iter_mut().for_each(|group| group.epoch = Some(position.epoch()));
                self.settings.resume = Some(position);
            }
            Update::Recalled => self.give_back(),
            Update::Amended => self.amendments.iter_mut().for_each(|a| a.answered()),
            Update::Closed(None) if self.inbox.jobs.is_some() => self.is_drained = true,
            Update::Closed(reason) => {
                self.give_back();
                self.close(reason.map(|r| Error::Refused { reason: r.to_string() }))
            }
        }
    }

    /// Nothing more will arrive. What has arrived can still be read.
    pub fn close(&mut self, error: Option<Error>) {
        if std::mem::replace(&mut self.is_closed, true) {
            return;
        }
        self.changes.fail(error.as_ref().unwrap_or(&Error::Closed));
        if let Some(error) = error {
            self.inbox.notify(Notice::Failed { reason: error.to_string() });
            self.failure = Some(error);
        }
    }

    /// A member rejoins here and not at once, so that the network has time to agree on an owner.
    pub fn tick(&mut self, out: &mut Outbox) {
        if !self.is_closed && self.group.as_ref().is_some_and(|group| group.must_rejoin()) {
            self.open(out);
        }
        self.report(out, true);
        if self.jobs().is_some_and(Jobs::tick) && !self.is_draining {
            self.give_back();
        }
        self.send_work(out, true);
    }

    /// Tells the broker that it has ended, having read this much.
    pub fn leave(&mut self, out: &mut Outbox, weight: u64) {
        self.send_work(out, true);
        let subscription = self.settings.subscription;
        if self.group.is_some() {
            out.push(&ToBroker::Read { subscription, weight });
        }
        out.push(&ToBroker::Unsubscribe(subscription));
    }

    /// Tells the broker how much has been read, if that is anything new or, unless `always`, much.
    pub fn report(&mut self, out: &mut Outbox, always: bool) {
        let Subscribe { subscription, read: reported, .. } = self.settings;
        let much = (self.settings.window_bytes() / 8).min(MAX_UNREPORTED_BYTES);
        let weight = self.inbox.read();
        if weight > reported && !self.is_closed && (always || weight - reported >= much) {
            self.settings.read = weight;
            out.push(&ToBroker::Read { subscription, weight });
        }
    }

    fn ready(&mut self, round: u64, unanswered: &[Text]) {
        let unanswered: Vec<String> = unanswered.iter().map(Text::to_string).collect();
        let refused = self.changes.end(round, &unanswered);
        self.amendments.iter_mut().for_each(|amendments| amendments.saved(round));
        self.has_been_ready = true;
        self.is_resuming = false;
        // Nobody has been told: the subscription was resumed at a broker that would not take them.
        if let Some((id, error)) = refused.first() {
            let reason = format!("{} filters were lost, first {id}: {error}", refused.len());
            self.close(Some(Error::Refused { reason }));
        }
    }

    fn is_in(&self) -> bool {
        self.group.as_ref().is_some_and(Membership::is_in)
    }

    fn round(&self) -> Round {
        let deadline_ms = self.deadline.as_millis().try_into().unwrap_or(u32::MAX);
        Round { number: self.changes.last_round, deadline_ms }
    }

    /// A member sends a request to join instead.
    fn send(&self, edits: impl IntoIterator<Item = (u64, Option<Text>)>, out: &mut Outbox) {
        if let Some(group) = &self.group {
            let filter = self.changes.filters.get(&0).cloned().unwrap_or_default();
            let join = group.join(self.settings.clone(), filter, self.round());
            return out.push(&ToBroker::Join(Box::new(join)));
        }
        for slice in slices(self.settings.subscription, edits, self.round()) {
            out.push(&ToBroker::Change(slice));
        }
    }
}
