//! All the journals that a home follows, and the rules that span more than one.

use std::collections::{BTreeMap, VecDeque};

use bfsiena_wire::{
    BatchHeader, BrokerId, Declared, Delivery, Excerpt, GapCause, Handover, JournalId,
    JournalRecord, MAX_HANDOVERS, MAX_WATERMARKS, Position, Selection, Text, Update, Way, is_name,
};

use super::SubscribeError;
use super::deliver::{Admission, Deliverer};
use super::eras::Eras;
use super::feed::{Audience, Context, Feed};
use super::subscriptions::Subscription;
use crate::node::matcher::{Hits, Inquiry, Key};
use crate::node::overlay::Net;

/// The most journals followed at once, dead ones included.
const MAX_FEEDS: usize = 20_000;
/// The most journals unknown here that one position may name.
const MAX_UNKNOWN: usize = 2_000;

type Known<'a> = (&'a BTreeMap<JournalId, Feed>, &'a Eras);

/// Whose batch an [`Inquiry`] is for.
pub struct Inquirer {
    journal: JournalId,
    replay: u64,
    revision: u64,
}

#[derive(Default)]
pub struct Feeds {
    by_journal: BTreeMap<JournalId, Feed>,
    pub eras: Eras,
    pub events_delivered: u64,
    /// The catch-ups that have batches to be matched apart, the next to be served first.
    deferring: VecDeque<(JournalId, u64)>,
    /// Grows whenever a cursor moves.
    pub progress: u64,
}

impl Feeds {
    pub fn iter(&self) -> impl Iterator<Item = &Feed> + Clone {
        self.by_journal.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Feed> {
        self.by_journal.values_mut()
    }

    pub fn get(&self, journal: JournalId) -> Option<&Feed> {
        self.by_journal.get(&journal)
    }

    pub fn get_mut(&mut self, journal: JournalId) -> Option<&mut Feed> {
        self.by_journal.get_mut(&journal)
    }

    /// A home without subscriptions follows nothing.
    pub fn clear(&mut self) {
        self.by_journal.clear();
        self.eras = Eras::default();
    }

    /// Follows every announced journal that is not followed yet. The brokers in `just_opened`
    /// were seen without one a moment ago.
    pub fn discover(&mut self, cx: &mut Context<'_>, just_opened: &[BrokerId]) {
        let is_unknown = |journal| self.get(journal).is_none_or(|feed| feed.edge.is_none());
        let found = cx.net.topology.iter().map(|known| &known.record);
        let found =
            found.filter(|record| record.journal.as_ref().is_some_and(|j| is_unknown(j.id)));
        for record in found.cloned().collect::<Vec<_>>() {
            let Some(journal) = record.journal.as_ref().filter(|j| !self.eras.is_earlier(j.id))
            else {
                continue;
            };
            // A run that is older than any that the newest announces would seem to be lost. Its
            // events are in the journal that has succeeded it, and no cursor here is in it.
            if self.get(journal.id).is_none() && has_successor(cx.net, &record.name, journal.id) {
                continue;
            }
            self.eras.learn(journal);
            self.carry_over(cx, journal);
            let is_new = just_opened.contains(&record.id);
            let feed = self.by_journal.entry(journal.id);
            let feed = feed.or_insert_with(|| Feed::new(cx, journal.id, is_new));
            feed.identify(cx, &record);
            feed.follow(cx);
        }
        self.compare_ends(cx);
    }

    /// Tells of a gap if a run has ended later than its successor says.
    fn compare_ends(&mut self, cx: &mut Context<'_>) {
        let records = cx.net.topology.iter().map(|known| &known.record);
        let cut_short = records.filter(|record| {
            let end = record.journal.as_ref().and_then(|journal| Some((journal.id, journal.end?)));
            end.is_some_and(|(journal, end)| self.eras.shows_loss(journal, end))
        });
        for name in cut_short.map(|record| record.name.clone()).collect::<Vec<_>>() {
            for (_, subscription) in cx.subscriptions.open() {
                subscription.tell_gap(cx.net, GapCause::BrokerLost, &name);
            }
        }
    }

    /// Makes one feed of those that follow a journal under any of its ids.
    fn carry_over(&mut self, cx: &mut Context<'_>, journal: &JournalRecord) {
        let ends = journal.earlier.iter().map(|era| (era.id, era.end));
        if ends.clone().any(|(id, _)| self.by_journal.contains_key(&id)) {
            let ends = ends.chain([(journal.id, u64::MAX)]).rev();
            let earlier: Vec<_> =
                ends.filter_map(|(id, end)| Some((self.by_journal.remove(&id)?, end))).collect();
            let losses = earlier
                .iter()
                .filter(|(old, _)| self.eras.shows_loss(old.journal, old.reach(cx.net)));
            let is_cut_short = losses.count() > 0;
            let feed = Feed::succeeding(cx, journal.id, &earlier, is_cut_short);
            self.by_journal.insert(journal.id, feed);
            self.progress += 1;
        }
    }

    /// Follows the journals that a resuming client names, in the hope that their brokers turn up.
    pub fn expect_all(
        &mut self,
        cx: &mut Context<'_>,
        position: &Position,
    ) -> Result<(), SubscribeError> {
        let unknown =
            position.cursors.iter().filter(|(journal, _)| !self.by_journal.contains_key(journal));
        let unknown: Vec<_> = unknown.collect();
        if unknown.len() > MAX_UNKNOWN.min(MAX_FEEDS.saturating_sub(self.by_journal.len())) {
            return Err(SubscribeError::UnknownJournals);
        }
        for (&journal, cursor) in unknown {
            let name = Some(cursor.edge.clone()).filter(|name| is_name(name));
            if let Some(feed) = self.expect(cx, journal, &name.unwrap_or_default()) {
                feed.is_stored = cursor.is_stored;
            }
        }
        Ok(())
    }

    fn expect(
        &mut self,
        cx: &mut Context<'_>,
        journal: JournalId,
        name: &Text,
    ) -> Option<&mut Feed> {
        if self.by_journal.len() < MAX_FEEDS && !self.by_journal.contains_key(&journal) {
            self.by_journal.entry(journal).or_insert(Feed::new(cx, journal, false)).name =
                name.clone();
        }
        self.get_mut(journal)
    }

    /// Takes a live or replayed batch.
    pub fn receive(
        &mut self,
        cx: &mut Context<'_>,
        header: &BatchHeader,
        events: Option<Selection<'_>>,
        hits: &Hits,
    ) {
        let Some(feed) = self.by_journal.get_mut(&header.journal) else { return };
        match feed.defer(header, events, hits) {
            Some(replay) => self.await_turn(header.journal, replay),
            None => self.deliver(cx, header, events, hits),
        }
    }

    pub fn has_deferred(&self) -> bool {
        !self.deferring.is_empty()
    }

    /// The next step of matching a deferred batch. `begin` makes an inquiry if none is under way.
    pub fn next_inquiry(
        &mut self,
        begin: impl FnOnce(Excerpt) -> Inquiry,
    ) -> Option<(Inquirer, Inquiry)> {
        let (journal, replay) = self.deferring.pop_front()?;
        let deferred = self.by_journal.get_mut(&journal)?.deferred(replay)?;
        let inquiry = deferred.inquiry.take().or_else(|| deferred.events().cloned().map(begin))?;
        Some((Inquirer { journal, replay, revision: deferred.revision }, inquiry))
    }

    /// Takes an inquiry back after a step, with its hits and where they stop if it has ended.
    pub fn take_inquiry(
        &mut self,
        cx: &mut Context<'_>,
        Inquirer { journal, replay, revision }: Inquirer,
        inquiry: Inquiry,
        mut outcome: Option<(Hits, Option<u64>)>,
    ) {
        let Some(deferred) = self.get_mut(journal).and_then(|f| f.deferred(replay)) else { return };
        if deferred.revision != revision {
            outcome = None;
        } else if outcome.is_none() {
            deferred.inquiry = Some(inquiry);
        }
        // Batches without events may be right behind, and need no matching.
        while let Some((hits, stopped_at)) = outcome.take()
            && let Some((header, events)) =
                self.get_mut(journal).and_then(|feed| feed.deferred(replay)?.take(stopped_at))
        {
            self.deliver(cx, &header, events.as_ref().map(Excerpt::select), &hits);
            let deferred = self.get_mut(journal).and_then(|feed| feed.deferred(replay));
            outcome = deferred.filter(|d| d.events().is_none()).map(|_| Default::default());
        }
        self.await_turn(journal, replay);
    }

    fn await_turn(&mut self, journal: JournalId, replay: u64) {
        let deferred = self.get_mut(journal).and_then(|feed| feed.deferred(replay));
        if deferred.is_some_and(|deferred| !deferred.is_empty())
            && !self.deferring.contains(&(journal, replay))
        {
            self.deferring.push_back((journal, replay));
        }
    }

    /// Delivers a batch to whoever can use it, and moves their cursors.
    fn deliver(
        &mut self,
        cx: &mut Context<'_>,
        header: &BatchHeader,
        events: Option<Selection<'_>>,
        hits: &Hits,
    ) {
        let journal = header.journal;
        let Some(feed) = self.by_journal.get_mut(&journal) else { return };
        let audience = feed.accept(cx, header);
        let stalls_costly =
            hits.lacks_apart && feed.has_costly_live && matches!(audience, Some(Audience::Home));
        let mut stalls = Vec::new();
        if let (Some(audience), Some(events)) = (audience, events) {
            self.tell_delays(cx);
            let feed = &self.by_journal[&journal];
            let known = (&self.by_journal, &self.eras);
            let admit = |key, subscription: &Subscription| match feed.admit(audience, key) {
                _ if subscription.is_closed => Admission::No,
                Admission::After(cursor) => (events.source.handovers.iter())
                    .find(|&&left| !may_follow(known, (key, subscription), journal, left))
                    .map_or(Admission::After(cursor), |&left| Admission::Awaits(cursor, left)),
                other => other,
            };
            let mut deliverer =
                Deliverer { net: cx.net, header, events, admit, stalls, delivered: 0 };
            if stalls_costly {
                deliverer.leave_behind(cx.subscriptions, cx.subscriptions.costly());
            }
            deliverer.deliver(cx.subscriptions, hits);
            self.events_delivered += deliverer.delivered;
            stalls = deliverer.stalls;
        }
        let Some(feed) = self.by_journal.get_mut(&journal) else { return };
        stalls.into_iter().for_each(|stall| feed.stall(stall));
        if let Some(audience) = audience {
            feed.pass(cx, audience, header, events.map_or(0, Delivery::weight));
            self.progress += 1;
        }
        if stalls_costly {
            let is_live = |key| !matches!(feed.admit(Audience::Home, key), Admission::No);
            feed.has_costly_live = cx.subscriptions.costly().any(is_live);
        }
        // Unlike those that are full, they have nothing to wait for.
        if stalls_costly || !hits.doubtful.is_empty() {
            feed.reschedule(cx);
        }
        if matches!(&header.way, Way::Live(live) if live.report) {
            feed.report(cx, true);
        }
    }

    /// Tells the subscriptions with watermarks of any change in which journals are held up. It
    /// comes before each delivery, since that may overtake what is held up.
    pub fn tell_delays(&self, cx: &mut Context<'_>) {
        for &key in &cx.subscriptions.with_watermarks {
            let subscription = &mut cx.subscriptions.slab[key];
            let delayed = self.iter().filter(|feed| feed.is_delayed(key, subscription));
            let delayed = delayed.map(|feed| feed.journal).collect();
            subscription.receivers.tell_delays(cx.net, delayed);
        }
    }

    /// Gives a subscription the watermarks in force where it starts in one journal.
    pub fn tell_watermarks(&self, cx: &mut Context<'_>, key: Key, in_force: &[Declared]) {
        let subscription = &mut cx.subscriptions.slab[key];
        let is_passed =
            |&left| fate((&self.by_journal, &self.eras), key, subscription, left) != Fate::Awaited;
        let latest: Vec<_> = (in_force.iter().take(MAX_WATERMARKS))
            .filter(|declared| {
                subscription.has_watermarks && declared.handovers.iter().all(is_passed)
            })
            .map(|declared| (declared.publisher, declared.watermark.clone()))
            .collect();
        if !latest.is_empty() {
            subscription.receivers.tell(cx.net, &Update::Watermarks(latest));
        }
    }

    /// Everything that happens with time: losses, handovers, retries and reports.
    pub fn tick(&mut self, cx: &mut Context<'_>, is_heartbeat: bool) {
        let awaiting =
            self.iter().flat_map(|feed| feed.awaiting().map(|wait| (feed.journal, wait)));
        for (journal, (key, handover)) in awaiting.collect::<Vec<_>>() {
            if self.review_handover(cx, journal, key, handover) {
                self.by_journal.entry(journal).and_modify(|feed| feed.stop_awaiting(key));
            }
        }
        for feed in self.by_journal.values_mut() {
            feed.review(cx);
            feed.probe(cx.net);
            feed.reschedule(cx);
            if is_heartbeat {
                feed.report(cx, false);
            }
        }
        let count = self.by_journal.len();
        self.by_journal.retain(|_, feed| {
            let is_forgotten = feed.is_forgotten(cx.net) && !feed.is_awaited(cx);
            if is_forgotten {
                feed.forget(cx);
            }
            !is_forgotten
        });
        if self.by_journal.len() < count {
            self.eras.retain(|journal| self.by_journal.contains_key(&journal));
        }
    }

    /// Says whether a subscription may stop waiting for a publisher's earlier events.
    fn review_handover(
        &mut self,
        cx: &mut Context<'_>,
        journal: JournalId,
        key: Key,
        handover: Handover,
    ) -> bool {
        let subscription = &mut cx.subscriptions.slab[key];
        let handover = self.eras.handover(handover);
        let known = (&self.by_journal, &self.eras);
        if fate(known, key, subscription, handover) != Fate::Awaited {
            subscription.awaiting_since = None;
            return may_follow(known, (key, subscription), journal, handover);
        }
        // Only a publisher that makes a handover up keeps a live subscription waiting this long.
        if self.get(handover.journal).is_some_and(|feed| !feed.is_live() || feed.is_behind(key)) {
            subscription.awaiting_since = None;
        }
        let since = *subscription.awaiting_since.get_or_insert(cx.net.now.uptime);
        if cx.net.now.since(since) >= cx.net.config.give_up_after {
            tracing::debug!(key, ?handover, "no longer waiting for a publisher's earlier events");
            subscription.tell_gap(cx.net, GapCause::BrokerLost, &Text::default());
            subscription.waived.insert(0, handover);
            subscription.waived.truncate(4 * MAX_HANDOVERS);
        } else if let Some(feed) = self.expect(cx, handover.journal, &Text::default()) {
            feed.give_up_handover(cx, key);
        }
        false
    }

    pub fn position_of(&self, key: Key, subscription: &Subscription) -> Position {
        let cursors = self.iter().filter_map(|feed| Some((feed.journal, feed.position_of(key)?)));
        Position {
            since_us: subscription.since_us,
            forgotten_us: subscription.forgotten_us,
            cursors: cursors.collect(),
        }
    }

    pub fn is_behind(&self, key: Key) -> bool {
        self.iter().any(|feed| feed.is_behind(key))
    }
}

/// What has become, for a subscription, of the events that a publisher left in an earlier journal.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Had,
    /// It has been told of a gap instead.
    Lost,
    Awaited,
}

fn fate((feeds, eras): Known<'_>, key: Key, subscription: &Subscription, left: Handover) -> Fate {
    let left = eras.handover(left);
    let feed = feeds.get(&left.journal);
    let cursor = feed.and_then(|feed| feed.cursor_of(key));
    let is_forgotten = subscription.forgotten_us > left.time_us
        && cursor.is_none()
        && feed.is_none_or(|feed| feed.edge.is_none());
    if cursor.map_or(subscription.is_beyond(&left), |cursor| cursor >= left.through) {
        Fate::Had
    } else if is_forgotten
        || subscription.waived.contains(&left)
        || feed.is_some_and(|feed| feed.is_lost_to(key))
    {
        Fate::Lost
    } else {
        Fate::Awaited
    }
}

/// Whether a publisher's events in `journal` may go to a subscription, as far as one handover goes.
///
/// What is left of a lost journal may come under another id, from a restored backup or a folder
/// without its manifest. Were it overtaken, the client would drop it as repeats, far from the gap.
fn may_follow(
    known: Known<'_>,
    (key, subscription): (Key, &Subscription),
    journal: JournalId,
    left: Handover,
) -> bool {
    match fate(known, key, subscription, left) {
        Fate::Had => true,
        Fate::Lost => {
            !known.0.values().any(|feed| feed.may_inherit((key, subscription), &left, journal))
        }
        Fate::Awaited => false,
    }
}

/// Whether a later run of the broker of this name has gone on from a journal.
fn has_successor(net: &Net, name: &Text, journal: JournalId) -> bool {
    let runs = net.topology.iter().filter(|known| known.record.name == *name);
    let later = runs.filter_map(|known| known.record.journal.as_ref());
    later.filter(|run| run.id != journal).flat_map(|run| &run.earlier).any(|era| era.id == journal)
}
