//! The subscriptions of this home, and which of them each filter belongs to.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bfsiena_model::Filter;
use bfsiena_routing::{FilterId, Normal};
use bfsiena_wire::{
    Entry, Gap, GapCause, GroupId, Handover, Policy, Sight, Subscribe, Text, Watermark,
};
use slab::Slab;

use super::SubscribeError;
use super::backlogs::Backlogs;
use super::receivers::Receivers;
use crate::node::matcher::{Filters, Key, User};
use crate::node::overlay::Net;
use crate::node::queue::Queue;

/// The most filters of all subscriptions together.
const MAX_FILTERS: usize = 4_000_000;
/// The most text of all distinct filters together. Every broker keeps a copy.
const MAX_TEXT_BYTES: usize = 1 << 30;
/// The most filters of one subscription. The ids that one event matches must fit a frame.
const MAX_FILTERS_IN_SET: usize = 2_000_000;

#[derive(Default)]
pub struct Subscriptions {
    pub slab: Slab<Subscription>,
    pub backlogs: Backlogs,
    /// The subscriptions with filters that have been set apart.
    costly: BTreeSet<Key>,
    /// The open subscriptions that asked for watermarks.
    pub with_watermarks: BTreeSet<Key>,
    /// The one filter that brings watermarks here for all of them. None of them is its user.
    watermark_filter: Option<FilterId>,
    /// Closed subscriptions whose filters are still being removed.
    closing: Vec<Key>,
    filter_count: usize,
    /// The open subscriptions that make publishers wait, and the table entry that says so.
    waiting: (usize, Option<u64>),
}

pub struct Subscription {
    pub receivers: Receivers,
    pub client: Text,
    pub is_labelled: bool,
    pub has_watermarks: bool,
    pub has_companions: bool,
    /// What its clients may receive. Its filters are confined to that already.
    pub sight: Sight,
    /// With companions, the rule in that.
    pub censor: Option<Filter>,
    pub is_resumed: bool,
    pub is_closed: bool,
    /// Where it starts in a journal for which it has no number.
    pub since_us: u64,
    /// Journals that it has left behind for good ended before this time.
    pub forgotten_us: u64,
    pub start: Start,
    /// Its filter, if it has just one. A replay can then select for it alone.
    pub only_filter: Option<Text>,
    /// Since when it has been holding events back for earlier ones of their publisher.
    pub awaiting_since: Option<Duration>,
    /// The last handovers that it has stopped waiting for, with a gap.
    pub waived: Vec<Handover>,
    /// Its position has changed in a way that the shared progress message cannot tell.
    pub has_moved: bool,
    /// How many of its filters have been set apart for their cost.
    pub costly_filters: usize,
    /// By the client's id: the filter, and this subscription's place among its users.
    filters: BTreeMap<u64, (FilterId, usize)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    /// Its first filters are still coming.
    Filling,
    /// They are in this version of the table, which the network is being given.
    Announcing(u64),
    Started,
}

impl Subscription {
    pub fn new(mut receivers: Receivers, client: Text, settings: &Subscribe, now_us: u64) -> Self {
        let resume = settings.resume.as_ref();
        // One that only reconnects has received something before.
        let is_history = resume.is_some() && settings.received == 0;
        receivers.level_mut().into_iter().for_each(|level| level.is_history = is_history);
        Self {
            receivers,
            client,
            is_labelled: settings.labelled,
            has_watermarks: settings.watermarks,
            has_companions: settings.snapshot,
            sight: settings.sight.clone(),
            censor: match &settings.sight {
                Sight::Only(rule) if settings.snapshot => Filter::parse(rule).ok(),
                _ => None,
            },
            is_resumed: resume.is_some(),
            forgotten_us: resume.map_or(0, |position| position.forgotten_us),
            awaiting_since: None,
            waived: Vec::new(),
            is_closed: false,
            since_us: resume.map_or(now_us, |position| position.since_us),
            start: Start::Filling,
            only_filter: None,
            has_moved: true,
            costly_filters: 0,
            filters: BTreeMap::new(),
        }
    }

    /// Whether it has to do without live batches, since they are not matched against all its filters.
    pub fn is_costly(&self) -> bool {
        self.costly_filters > 0
    }

    pub fn waits(&self) -> bool {
        self.receivers.policy() == Policy::Wait
    }

    /// Reports that events published at `edge` are missing.
    pub fn tell_gap(&mut self, net: &mut Net, cause: GapCause, edge: &Text) {
        let edge = Some(edge.clone()).filter(|name| !name.is_empty());
        self.has_moved = true;
        self.receivers.tell_gap(net, Gap { cause, edge, missed: None });
    }

    /// Its backlog has had no room for a batch.
    pub fn note_full(&mut self) {
        if let Some(level) =
            self.receivers.level_mut().filter(|level| !level.is_full && !level.is_history)
        {
            level.is_full = true;
            tracing::warn!(
                subscriber = %self.client,
                "its backlog is full; further events wait in the journals, until those drop them"
            );
        }
    }

    /// Whether it began after a publisher had left its events in a journal.
    pub fn is_beyond(&self, handover: &Handover) -> bool {
        self.since_us > handover.time_us
    }

    pub fn has_filter(&self, label: u64) -> bool {
        self.filters.contains_key(&label)
    }

    pub fn filter_count(&self) -> usize {
        self.filters.len()
    }
}

impl Subscriptions {
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn len(&self) -> usize {
        self.slab.len() - self.closing.len()
    }

    /// A durable one that is open, if its records have this owner.
    pub fn owned_queue(&mut self, (key, owner): (Key, u64)) -> Option<(&GroupId, &mut Queue)> {
        let group = self.slab.get_mut(key).filter(|it| !it.is_closed)?.receivers.group_mut()?;
        Some((&group.id, group.queue.as_mut().filter(|queue| queue.owner == owner)?))
    }

    /// How many of the home's filters belong to no subscription.
    pub fn hidden_filters(&self, own: &Filters) -> usize {
        self.watermark_filter.iter().filter(|id| own.users(id.index()).is_empty()).count()
    }

    pub fn costly(&self) -> impl Iterator<Item = Key> {
        self.costly.iter().copied().filter(|&key| !self.slab[key].is_closed)
    }

    /// Notes that a filter of a subscription is one that has been set apart.
    pub fn count_costly(&mut self, key: Key) {
        let subscription = &mut self.slab[key];
        subscription.costly_filters += 1;
        if self.costly.insert(key) {
            tracing::info!(
                subscriber = %subscription.client,
                "its filters cost too much, so they are matched apart from others"
            );
        }
    }

    pub fn open(&mut self) -> impl Iterator<Item = (Key, &mut Subscription)> {
        self.slab.iter_mut().filter(|(_, subscription)| !subscription.is_closed)
    }

    pub fn insert(&mut self, own: &mut Filters, subscription: Subscription) -> Key {
        if subscription.waits() {
            self.waiting.0 += 1;
            self.waiting.1.get_or_insert_with(|| own.declare(Entry::Holds));
        }
        let has_watermarks = subscription.has_watermarks;
        let key = self.slab.insert(subscription);
        if has_watermarks {
            self.with_watermarks.insert(key);
            if self.watermark_filter.is_none() {
                let filter = Filter::parse(Watermark::FILTER).expect("the text is a constant");
                let text = Watermark::FILTER.into();
                let normal = Normal::new(&filter);
                self.watermark_filter = Some(own.add(&text, normal, None).0);
            }
        }
        key
    }

    /// Adds a filter, in place of any with the same label.
    pub fn add_filter(
        &mut self,
        own: &mut Filters,
        (key, label): (Key, u64),
        text: &Text,
        normal: Normal,
    ) -> Result<(), SubscribeError> {
        let filters = &self.slab[key].filters;
        if own.text_bytes() + text.len() > MAX_TEXT_BYTES {
            return Err(SubscribeError::TooMuchText(MAX_TEXT_BYTES));
        } else if !filters.contains_key(&label) {
            if self.filter_count >= MAX_FILTERS {
                return Err(SubscribeError::TooManyFilters(MAX_FILTERS));
            } else if filters.len() >= MAX_FILTERS_IN_SET {
                return Err(SubscribeError::SetFull(MAX_FILTERS_IN_SET));
            }
        }
        self.remove_filter(own, (key, label));
        let subscription = &mut self.slab[key];
        let user = User::new(key, label, subscription.is_labelled);
        let (id, place) = own.add(text, normal, Some(user));
        subscription.filters.insert(label, (id, place));
        subscription.only_filter = (subscription.filters.len() == 1).then(|| text.clone());
        self.filter_count += 1;
        if own.index().is_apart(id) {
            self.count_costly(key);
        }
        Ok(())
    }

    pub fn remove_filter(&mut self, own: &mut Filters, (key, label): (Key, u64)) {
        let subscription = &mut self.slab[key];
        let Some((id, place)) = subscription.filters.remove(&label) else { return };
        subscription.only_filter = None;
        subscription.costly_filters -= usize::from(own.index().is_apart(id));
        if !subscription.is_costly() {
            self.costly.remove(&key);
        }
        if let Some(moved) = own.remove(id, Some(place)) {
            self.slab[moved.key()].filters.insert(moved.label, (id, place));
        }
        self.filter_count -= 1;
    }

    /// Stops deliveries at once. The filters go in [`sweep`](Self::sweep).
    pub fn close(&mut self, key: Key) {
        assert!(!self.slab[key].is_closed, "a subscription is closed once");
        self.slab[key].is_closed = true;
        self.waiting.0 -= usize::from(self.slab[key].waits());
        self.with_watermarks.remove(&key);
        self.backlogs.remove(key);
        self.closing.push(key);
    }

    pub fn needs_sweep(&self) -> bool {
        !self.closing.is_empty()
    }

    /// Removes a slice of the filters of closed subscriptions.
    pub fn sweep(&mut self, own: &mut Filters) {
        if self.waiting.0 == 0
            && let Some(entry) = self.waiting.1.take()
        {
            own.withdraw(entry);
        }
        if let Some(id) = self.watermark_filter.take_if(|_| self.with_watermarks.is_empty()) {
            own.remove(id, None);
        }
        for _ in 0..256 {
            let Some(&key) = self.closing.last() else { return };
            if let Some((&label, _)) = self.slab[key].filters.last_key_value() {
                self.remove_filter(own, (key, label));
            } else {
                self.slab.remove(key);
                self.closing.pop();
            }
        }
    }
}
