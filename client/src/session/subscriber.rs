//! One subscription as its client keeps it: enough to open it again at any broker.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bfsiena_wire::{
    Change, Delivery, GapCause, JournalId, Outbox, Position, Round, Subscribe, Text, ToBroker,
    Update,
};

use super::inbox::{Inbox, Item};
use super::membership::Membership;
use super::merge::{Merge, Step};
use super::receipts::Receipts;
use super::waiters::Waiters;
use crate::{Error, Gap, Notice, Ready, Watermark};

/// A change is sent in slices of about this many bytes, so that no broker pauses for long.
const SLICE_BYTES: usize = 16 << 10;
/// Reading is reported at least this often, in bytes, as well as at every tick.
const MAX_UNREPORTED_BYTES: u64 = 1 << 20;

pub struct Subscriber {
    /// What opens it; `resume` is its position.
    settings: Subscribe,
    group: Option<Membership>,
    pub deadline: Duration,
    filters: BTreeMap<u64, Text>,
    pub inbox: Inbox,
    /// The brokers that its reader has been told are out of reach.
    unreachable: BTreeSet<Text>,
    /// With datagrams, what has arrived on this connection and is not yet in order.
    pub merge: Option<Box<Merge>>,
    last_round: u64,
    /// The rounds that someone waits for, and their outcomes once they have ended.
    rounds: BTreeMap<u64, Option<Result<Ready, Error>>>,
    /// Refusals that the next round to end will carry.
    refused: Vec<(u64, Error)>,
    has_been_ready: bool,
    /// It has been opened again, and the broker has not said that it is ready.
    pub is_resuming: bool,
    is_draining: bool,
    has_asked_to_drain: bool,
    pub is_closed: bool,
    /// It is durable and its stream has ended, but it stays a member to acknowledge what it has.
    is_drained: bool,
    /// Whoever reads it, and whoever waits for a round or for its end.
    pub reader: Waiters,
    pub waiters: Waiters,
}

impl Subscriber {
    pub fn new(settings: Subscribe, group: Option<Membership>, deadline: Duration) -> Self {
        let mut inbox = Inbox::new(settings.watermarks);
        inbox.receipts = group.as_ref().filter(|group| group.is_durable()).map(|_| Box::default());
        Self {
            merge: None,
            inbox,
            unreachable: BTreeSet::new(),
            settings,
            group,
            is_resuming: false,
            has_been_ready: false,
            deadline,
            filters: BTreeMap::new(),
            last_round: 0,
            rounds: BTreeMap::new(),
            refused: Vec::new(),
            is_draining: false,
            has_asked_to_drain: false,
            is_closed: false,
            is_drained: false,
            reader: Waiters::default(),
            waiters: Waiters::default(),
        }
    }

    pub fn receipts(&mut self) -> Option<&mut Receipts> {
        self.inbox.receipts.as_deref_mut()
    }

    /// Whether its stream ends with what has arrived.
    pub fn is_at_end(&self) -> bool {
        self.is_closed || self.is_drained
    }

    /// Whether it is at its end, and has nothing more to tell its broker.
    pub fn is_over(&self) -> bool {
        let is_settled = self.inbox.receipts.as_ref().is_none_or(|receipts| receipts.is_settled());
        self.is_closed || self.is_drained && is_settled
    }

    /// Says what has become of its events, if it is a member just now.
    pub fn send_receipts(&mut self, out: &mut Outbox) {
        let (id, is_in) =
            (self.settings.subscription, self.group.as_ref().is_some_and(Membership::is_in));
        if let Some(receipts) = self.receipts().filter(|receipts| is_in && receipts.has_output()) {
            receipts.transmit(id, out);
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = u64> {
        self.filters.keys().copied()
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
        if self.last_round > 0 {
            self.send(self.filters.iter().map(|(&id, text)| (id, Some(text.clone()))), out);
        }
    }

    /// Sets and removes filters, and returns the number of the round that will confirm it.
    pub fn change(
        &mut self,
        changes: Vec<(u64, Option<Text>)>,
        out: Option<&mut Outbox>,
    ) -> Result<u64, Error> {
        if self.group.is_some() && (self.last_round > 0 || self.settings.labelled) {
            let reason = "a group has one filter, which changes only when a member joins to replace it, and so has a durable subscription";
            return Err(Error::Refused { reason: reason.into() });
        }
        if self.settings.snapshot && self.last_round > 0 {
            let reason = "a snapshot's filter cannot change; subscribe anew".into();
            return Err(Error::Refused { reason });
        }
        for (id, text) in &changes {
            match text {
                Some(text) => self.filters.insert(*id, text.clone()),
                None => self.filters.remove(id),
            };
        }
        self.last_round += 1;
        self.rounds.insert(self.last_round, None);
        if let Some(out) = out {
            self.send(changes.into_iter(), out);
        }
        Ok(self.last_round)
    }

    /// The outcome of a round, once.
    pub fn take_outcome(&mut self, round: u64) -> Option<Result<Ready, Error>> {
        let outcome = self.rounds.get_mut(&round)?.take()?;
        self.rounds.remove(&round);
        Some(outcome)
    }

    pub fn abandon(&mut self, round: u64) {
        self.rounds.remove(&round);
    }

    /// Ends the rounds through `last` that are still open, and says whether there were any.
    pub fn end_rounds(
        &mut self,
        last: u64,
        mut outcome: impl FnMut() -> Result<Ready, Error>,
    ) -> bool {
        let open = self.rounds.range_mut(..=last).filter(|(_, outcome)| outcome.is_none());
        open.map(|(_, open)| *open = Some(outcome())).count() > 0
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
                self.filters.remove(&filter);
                self.refused.push((filter, Error::Refused { reason: reason.to_string() }));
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
                let Some(group) = &mut self.group else { return };
                // History is for the group's founding, not for a new owner to send again.
                self.settings.resume = None;
                // What was reported while the group had no owner reached nobody.
                self.settings.read = 0;
                group.joined(epoch, home, &mut self.inbox);
            }
            Update::Epoch(epoch) => {
                self.inbox.epoch = Some(epoch);
                self.group.iter_mut().for_each(|group| group.epoch = Some(epoch))
            }
            Update::Rejoin => self.group.iter_mut().for_each(|group| group.lost(&mut self.inbox)),
            Update::Assigned { slots, is_handover } => {
                self.inbox.notify(Notice::Assigned { slots, is_handover });
            }
            Update::Redefined { filter, key } => {
                self.inbox.notify(Notice::Replaced { filter: filter.to_string() });
                (self.filters, self.settings.key) = ([(0, filter)].into(), key);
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
                if let Some(receipts) = self.receipts() {
                    receipts.saved(serial, failure);
                }
            }
            Update::Closed(None) if self.inbox.receipts.is_some() => self.is_drained = true,
            Update::Closed(reason) => {
                self.close(reason.map(|r| Error::Refused { reason: r.to_string() }))
            }
        }
    }

    /// Nothing more will arrive. What has arrived can still be read.
    pub fn close(&mut self, error: Option<Error>) {
        if std::mem::replace(&mut self.is_closed, true) {
            return;
        }
        self.end_rounds(u64::MAX, || Err(error.clone().unwrap_or(Error::Closed)));
        if let Some(error) = error {
            self.inbox.notify(Notice::Failed { reason: error.to_string() });
        }
    }

    /// A member rejoins here and not at once, so that the network has time to agree on an owner.
    pub fn tick(&mut self, out: &mut Outbox) {
        if !self.is_closed && self.group.as_ref().is_some_and(|group| group.must_rejoin()) {
            self.open(out);
        }
        self.report(out, true);
        self.send_receipts(out);
    }

    /// Tells the broker that it has ended, having read this much.
    pub fn leave(&mut self, out: &mut Outbox, weight: u64) {
        self.send_receipts(out);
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
        let mut refused = std::mem::take(&mut self.refused);
        let ready =
            || Ok(Ready { unanswered: unanswered.clone(), rejected: std::mem::take(&mut refused) });
        self.end_rounds(round, ready);
        self.has_been_ready = true;
        // Nobody has been told: the subscription was resumed at a broker that would not take them.
        if std::mem::take(&mut self.is_resuming)
            && let Some((id, error)) = refused.first()
        {
            let reason = format!("{} filters were lost, first {id}: {error}", refused.len());
            self.close(Some(Error::Refused { reason }));
        }
    }

    fn send(&self, changes: impl Iterator<Item = (u64, Option<Text>)>, out: &mut Outbox) {
        let deadline_ms = self.deadline.as_millis().try_into().unwrap_or(u32::MAX);
        if let Some((group, filter)) = self.group.as_ref().zip(self.filters.get(&0)) {
            let (settings, round) =
                (self.settings.clone(), Round { number: self.last_round, deadline_ms });
            let join = group.join(settings, filter.clone(), round);
            return out.push(&ToBroker::Join(Box::new(join)));
        }
        let mut changes = changes.peekable();
        loop {
            let (mut filters, mut bytes) = (Vec::new(), 0);
            while let Some(change) = changes.next_if(|_| bytes < SLICE_BYTES) {
                bytes += 32 + change.1.as_ref().map_or(0, |text| text.len());
                filters.push(change);
            }
            let round =
                changes.peek().is_none().then_some(Round { number: self.last_round, deadline_ms });
            out.push(&ToBroker::Change(Change {
                subscription: self.settings.subscription,
                filters,
                round,
            }));
            if round.is_some() {
                return;
            }
        }
    }
}
