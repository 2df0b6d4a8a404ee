//! All the journals that a home follows, and the rules that span more than one.

use std::collections::BTreeMap;

use bfsiena_wire::{
    BrokerId, GapCause, Handover, JournalId, MAX_HANDOVERS, Position, Replayed, Text, Way, is_name,
};

use super::deliver::{Admission, Arrival, Deliverer};
use super::feed::{Context, Feed};
use super::subscriptions::{Key, Subscription};
use crate::node::matching::Hits;

/// The most journals followed at once, dead ones included.
const MAX_FEEDS: usize = 20_000;
/// The most journals unknown here that one position may name.
const MAX_UNKNOWN: usize = 2_000;

#[derive(Default)]
pub struct Feeds {
    by_journal: BTreeMap<JournalId, Feed>,
    pub deliverer: Deliverer,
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
    }

    /// Follows every announced journal that is not followed yet. The brokers in `just_opened`
    /// were seen without one a moment ago.
    pub fn discover(&mut self, cx: &mut Context<'_>, just_opened: &[BrokerId]) {
        let is_unknown = |journal| self.get(journal).is_none_or(|feed| feed.edge.is_none());
        let found = cx.net.topology.iter().filter_map(|known| {
            let journal = known.record.journal.filter(|journal| is_unknown(journal.id))?;
            Some((journal.id, known.record.clone()))
        });
        for (journal, record) in found.collect::<Vec<_>>() {
            let is_new = just_opened.contains(&record.id);
            let feed =
                self.by_journal.entry(journal).or_insert_with(|| Feed::new(cx, journal, is_new));
            feed.identify(cx, &record);
            feed.follow(cx);
        }
    }

    /// Follows the journals that a resuming client names, in the hope that their brokers turn up.
    pub fn expect_all(&mut self, cx: &mut Context<'_>, position: &Position) -> Result<(), String> {
        let unknown =
            position.cursors.iter().filter(|(journal, _)| !self.by_journal.contains_key(journal));
        let unknown: Vec<_> = unknown.collect();
        if unknown.len() > MAX_UNKNOWN.min(MAX_FEEDS.saturating_sub(self.by_journal.len())) {
            return Err("the position names too many journals that the broker does not know".into());
        }
        for (&journal, cursor) in unknown {
            let name = Some(cursor.edge.clone()).filter(|name| is_name(name));
            self.expect(cx, journal, &name.unwrap_or_default());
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

    /// Delivers a live or replayed batch to whoever can use it. `hits` is made here if not given.
    pub fn receive(&mut self, cx: &mut Context<'_>, batch: Arrival<'_>, hits: Option<Hits>) {
        let journal = batch.header.journal;
        let Some(feed) = self.by_journal.get_mut(&journal) else { return };
        let audience = feed.accept(cx, batch.header);
        let mut stalls = Vec::new();
        if let (Some(audience), Some(events)) = (audience, batch.events) {
            let (feeds, hits) =
                (&self.by_journal, hits.unwrap_or_else(|| batch.indexes.hits(events)));
            let admit =
                |key, subscription: &Subscription| match feeds[&journal].admit(audience, key) {
                    _ if subscription.is_closed => Admission::No,
                    Admission::After(cursor) => (events.source.handovers.iter())
                        .find(|handover| !has_passed(feeds, key, subscription, handover))
                        .map_or(Admission::After(cursor), |&handover| {
                            Admission::Awaits(cursor, handover)
                        }),
                    other => other,
                };
            stalls = self.deliverer.deliver(cx.net, cx.subscriptions, batch, events, hits, admit);
        }
        let Some(feed) = self.by_journal.get_mut(&journal) else { return };
        stalls.into_iter().for_each(|stall| feed.stall(stall));
        if let Some(audience) = audience {
            feed.pass(cx, audience, batch.header, batch.events.map_or(0, Replayed::cost));
            self.progress += 1;
        }
        if matches!(&batch.header.way, Way::Live(live) if live.report) {
            feed.report(cx, true);
        }
    }

    /// Everything that happens with time: losses, handovers, retries and reports.
    pub fn tick(&mut self, cx: &mut Context<'_>, is_heartbeat: bool) {
        let awaiting =
            self.iter().flat_map(|feed| feed.awaiting().map(|wait| (feed.journal, wait)));
        for (journal, (key, handover)) in awaiting.collect::<Vec<_>>() {
            if self.review_handover(cx, key, handover) {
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
        self.by_journal.retain(|_, feed| {
            let is_forgotten = feed.is_forgotten(cx.net);
            if is_forgotten {
                feed.forget(cx);
            }
            !is_forgotten
        });
    }

    /// Says whether a subscription may stop waiting for a publisher's earlier events.
    fn review_handover(&mut self, cx: &mut Context<'_>, key: Key, handover: Handover) -> bool {
        let subscription = &mut cx.subscriptions.slab[key];
        if has_passed(&self.by_journal, key, subscription, &handover) {
            subscription.awaiting_since = None;
            return true;
        }
        // Only a publisher that makes a handover up keeps a live subscription waiting this long.
        if self.get(handover.journal).is_some_and(|feed| !feed.is_live() || feed.is_behind(key)) {
            subscription.awaiting_since = None;
        }
        let since = *subscription.awaiting_since.get_or_insert(cx.net.now.uptime);
        if cx.net.now.since(since) >= cx.net.config.give_up_after {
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

/// Whether a subscription has had what a publisher left in an earlier journal.
fn has_passed(
    feeds: &BTreeMap<JournalId, Feed>,
    key: Key,
    subscription: &Subscription,
    handover: &Handover,
) -> bool {
    subscription.waived.contains(handover)
        || match feeds.get(&handover.journal) {
            Some(feed) => feed.has_passed(key, subscription, handover),
            None => subscription.is_beyond(handover),
        }
}
