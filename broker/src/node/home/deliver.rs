//! Hands the events of one batch to the subscriptions whose filters they match.

use bfsiena_wire::{BatchHeader, Handover, Run, Selection, Way};

use super::censor::censor;
use super::subscriptions::{Subscription, Subscriptions};
use crate::node::backlog::Taker;
use crate::node::matcher::{Hits, Key, Pick};
use crate::node::overlay::Net;

/// A delivery is cut when the ids of its matching filters take this much.
const MAX_LABEL_BYTES: usize = 1 << 20;

/// Whether, and from where, a subscription takes the events of the batch at hand.
pub enum Admission {
    /// The batch is not for it.
    No,
    /// It takes those beyond this number.
    After(u64),
    /// It would, but for earlier events of their publisher that it has not had yet.
    Awaits(u64, Handover),
}

/// A subscription that could not take events, and so has fallen behind.
pub struct Stall {
    pub key: Key,
    pub cursor: u64,
    pub awaits: Option<Handover>,
}

/// The delivery of one batch.
pub struct Deliverer<'a, F> {
    pub net: &'a mut Net,
    pub header: &'a BatchHeader,
    pub events: Selection<'a>,
    pub admit: F,
    pub stalls: Vec<Stall>,
    /// The number of events that have been sent or kept.
    pub delivered: u64,
}

impl<F: Fn(Key, &Subscription) -> Admission> Deliverer<'_, F> {
    /// Gives each subscription its pick, or keeps that in its backlog.
    pub fn deliver(&mut self, subscriptions: &mut Subscriptions, hits: &Hits) {
        let is_watermark = self.events.watermark().is_some();
        self.leave_behind(subscriptions, hits.doubtful.iter().copied());
        let mut takers = Vec::new();
        for pick in hits.picks.iter() {
            // An inquiry may outlast those of its picks that are not for its own catch-up.
            let Some(subscription) = subscriptions.slab.get(pick.key) else { continue };
            let is_exact = hits.doubtful.binary_search(&pick.key).is_err()
                && !(hits.lacks_apart && subscription.is_costly());
            if is_exact && let Some(after) = self.start(pick.key, subscription, is_watermark) {
                takers.extend(self.give(subscriptions, pick, after));
            }
        }
        if is_watermark {
            self.deliver_watermark(subscriptions, &mut takers);
        }
        if !takers.is_empty() {
            self.keep(subscriptions, self.events, &takers);
        }
    }

    /// Stalls subscriptions for which the batch has not been matched exactly. They catch up.
    pub fn leave_behind(&mut self, subscriptions: &Subscriptions, keys: impl Iterator<Item = Key>) {
        let is_watermark = self.events.watermark().is_some();
        for key in keys {
            let cursor = self.start(key, &subscriptions.slab[key], is_watermark);
            let cursor = cursor.filter(|&cursor| cursor < self.header.through);
            self.stalls.extend(cursor.map(|cursor| Stall { key, cursor, awaits: None }));
        }
    }

    /// The number after which a subscription takes the events that its filters match, if it does.
    fn start(&mut self, key: Key, subscription: &Subscription, is_watermark: bool) -> Option<u64> {
        if self.events.source.is_companion && !subscription.has_companions
            || is_watermark && subscription.has_watermarks
        {
            return None;
        }
        // Nothing for anyone lies before the first event, and a cursor there is safer from eviction.
        let floor = self.events.runs.first().map_or(0, |run| run.first - 1);
        match (self.admit)(key, subscription) {
            Admission::After(cursor) => return Some(cursor.max(floor)),
            Admission::Awaits(cursor, handover) if cursor < self.header.through => {
                self.stalls.push(Stall { key, cursor: cursor.max(floor), awaits: Some(handover) });
            }
            Admission::Awaits(..) | Admission::No => {}
        }
        None
    }

    /// Gives a subscription the events of its pick beyond a number, and returns those to be kept.
    #[inline]
    fn give<'p>(
        &mut self,
        subscriptions: &mut Subscriptions,
        pick: Pick<'p>,
        after: u64,
    ) -> Option<Taker<'p>> {
        let Pick { key, mut runs, labels } = pick;
        let later: Vec<Run>;
        if runs.first().is_some_and(|run| run.first <= after) {
            later = runs.iter().filter_map(|run| run.after(after, self.events.records)).collect();
            runs = &later;
        }
        let events = self.events.with(runs, labels);
        let subscription = &mut subscriptions.slab[key];
        let Some(rule) = subscription.censor.as_ref().filter(|_| events.source.is_companion) else {
            return self.send(key, subscription, events, after).map(|runs| Taker {
                key,
                runs,
                labels,
            });
        };
        let censored = censor(events, rule);
        let runs = self.send(key, subscription, censored.select(), after)?;
        self.keep(subscriptions, censored.select(), &[Taker { key, runs, labels: &[] }]);
        None
    }

    /// Sends what a subscription has room for, and returns the rest if its backlog can take that.
    #[inline]
    fn send(
        &mut self,
        key: Key,
        subscription: &mut Subscription,
        events: Selection<'_>,
        mut after: u64,
    ) -> Option<Vec<Run>> {
        let receivers = &mut subscription.receivers;
        let mut runs = events.runs;
        loop {
            let first = runs.first()?;
            let count =
                runs.partition_point(|run| run.label.start < first.label.start + MAX_LABEL_BYTES);
            let (part, rest) = runs.split_at(count);
            let through =
                if rest.is_empty() { self.header.through } else { part[count - 1].last() };
            let part = events.with(part, events.labels);
            if !receivers.offer(self.net, (self.header.journal, through), part) {
                break;
            }
            self.count(part);
            after = through;
            runs = rest;
        }
        if !receivers.may_keep(self.net) {
            if !receivers.is_sealed {
                subscription.note_full();
            }
            self.stalls.push(Stall { key, cursor: after, awaits: None });
            return None;
        }
        let rest = events.with(runs, events.labels);
        let kept =
            receivers.queue_mut().map_or_else(|| runs.to_vec(), |queue| queue.intake.sift(rest));
        self.count(events.with(&kept, events.labels));
        Some(kept)
    }

    /// Gives a watermark to the subscriptions that asked for watermarks, whatever their filters.
    fn deliver_watermark(
        &mut self,
        subscriptions: &mut Subscriptions,
        takers: &mut Vec<Taker<'_>>,
    ) {
        let unstamped = [Run { label: 0..0, ..self.events.runs[0].clone() }];
        let events = self.events.with(&unstamped, &[]);
        let before = unstamped[0].first - 1;
        let delivered = self.delivered;
        for &key in &subscriptions.with_watermarks {
            let subscription = &mut subscriptions.slab[key];
            match (self.admit)(key, subscription) {
                Admission::After(after) if after <= before => {
                    let kept = self.send(key, subscription, events, before);
                    takers.extend(kept.map(|runs| Taker { key, runs, labels: &[] }));
                }
                Admission::Awaits(after, handover) if after <= before => {
                    self.stalls.push(Stall { key, cursor: before, awaits: Some(handover) });
                }
                _ => {}
            }
        }
        // To these it is no event.
        self.delivered = delivered;
    }

    fn keep(
        &mut self,
        subscriptions: &mut Subscriptions,
        events: Selection<'_>,
        takers: &[Taker<'_>],
    ) {
        let is_live = matches!(self.header.way, Way::Live(_));
        subscriptions.keep(self.net, (self.header.journal, is_live), events, takers);
    }

    fn count(&mut self, events: Selection<'_>) {
        self.delivered += if events.source.is_companion { 0 } else { events.count() };
    }
}
