//! Hands the events of one batch to the subscriptions whose filters they match.

use bfsiena_wire::{BatchHeader, Excerpt, Handover, Run, Selection};

use super::censor::censor;
use super::subscriptions::{Subscription, Subscriptions};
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
}

impl<F: Fn(Key, &Subscription) -> Admission> Deliverer<'_, F> {
    /// Gives each subscription its pick, and returns the number of events that were taken.
    pub fn deliver(&mut self, subscriptions: &mut Subscriptions, hits: &Hits) -> u64 {
        let is_watermark = self.events.watermark().is_some();
        self.leave_behind(subscriptions, hits.doubtful.iter().copied());
        let mut delivered = 0;
        for pick in hits.picks.iter() {
            // An inquiry may outlast those of its picks that are not for its own catch-up.
            let Some(subscription) = subscriptions.slab.get_mut(pick.key) else { continue };
            let is_exact = hits.doubtful.binary_search(&pick.key).is_err()
                && !(hits.lacks_apart && subscription.is_costly());
            if is_exact && let Some(after) = self.start(pick.key, subscription, is_watermark) {
                delivered += self.send(subscription, pick, after);
            }
        }
        if is_watermark {
            self.deliver_watermark(subscriptions);
        }
        delivered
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

    /// Offers a subscription the events of its pick beyond a number, and counts those that it takes.
    fn send(&mut self, subscription: &mut Subscription, pick: Pick<'_>, mut after: u64) -> u64 {
        let later: Vec<Run>;
        let mut runs = pick.runs;
        if runs.first().is_some_and(|run| run.first <= after) {
            later = runs.iter().filter_map(|run| run.after(after, self.events.records)).collect();
            runs = &later;
        }
        let mut delivered = 0;
        while let Some(first) = runs.first() {
            let count =
                runs.partition_point(|run| run.label.start < first.label.start + MAX_LABEL_BYTES);
            let (part, rest) = runs.split_at(count);
            let through =
                if rest.is_empty() { self.header.through } else { part[count - 1].last() };

            let events = self.events.with(part, pick.labels);
            let rule = subscription.censor.as_ref().filter(|_| events.source.is_companion);
            let censored = rule.map(|rule| censor(events, rule));
            let events = censored.as_ref().map_or(events, Excerpt::select);
            let cursor = (self.header.journal, through);
            if !events.runs.is_empty() && !subscription.receivers.offer(self.net, cursor, events) {
                self.stalls.push(Stall { key: pick.key, cursor: after, awaits: None });
                break;
            }
            delivered += if events.source.is_companion { 0 } else { events.count() };
            after = through;
            runs = rest;
        }
        delivered
    }

    /// Gives a watermark to the subscriptions that asked for watermarks, whatever their filters.
    fn deliver_watermark(&mut self, subscriptions: &mut Subscriptions) {
        let unstamped = [Run { label: 0..0, ..self.events.runs[0].clone() }];
        let events = self.events.with(&unstamped, &[]);
        let cursor = (self.header.journal, self.header.through);
        let before = unstamped[0].first - 1;
        for &key in &subscriptions.with_watermarks {
            let subscription = &mut subscriptions.slab[key];
            let awaits = match (self.admit)(key, subscription) {
                Admission::After(after) if after <= before => {
                    if subscription.receivers.offer(self.net, cursor, events) {
                        continue;
                    }
                    None
                }
                Admission::Awaits(after, handover) if after <= before => Some(handover),
                _ => continue,
            };
            self.stalls.push(Stall { key, cursor: before, awaits });
        }
    }
}
