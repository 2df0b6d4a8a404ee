//! Catch-ups whose batches take too long for the matching that everyone waits for. Their batches
//! wait here, and are matched and delivered a part at a time. Only their own subscriptions wait.

use std::collections::VecDeque;

use bfsiena_wire::{BatchHeader, Excerpt, Selection, Way};

use super::{Context, Feed, Key, Place};
use crate::node::matcher::{Hits, Inquiry};

#[derive(Default)]
pub struct Deferred {
    /// Whether the catch-up's batches come here. Once one has, all later ones must.
    pub is_used: bool,
    batches: VecDeque<(BatchHeader, Option<Excerpt>)>,
    /// The matching of the first batch, between two of its steps.
    pub inquiry: Option<Inquiry>,
    /// Grows when a member's filters change, which voids the matching that is under way.
    pub revision: u64,
}

impl Deferred {
    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    /// The events of the first batch.
    pub fn events(&self) -> Option<&Excerpt> {
        self.batches.front()?.1.as_ref()
    }

    /// Takes the first batch, or the part of it up to an event.
    pub fn take(&mut self, up_to: Option<u64>) -> Option<(BatchHeader, Option<Excerpt>)> {
        let Some(number) = up_to else { return self.batches.pop_front() };
        let (header, events) = self.batches.front_mut()?;
        Some((header.split_to(number), events.as_mut().map(|events| events.split_to(number))))
    }
}

impl Feed {
    /// Keeps a catch-up's batch for later if it has to, and then returns the replay's id.
    pub fn defer(
        &mut self,
        header: &BatchHeader,
        events: Option<Selection<'_>>,
        hits: &Hits,
    ) -> Option<u64> {
        let Way::Replay(way) = header.way else { return None };
        let is_member = |key: &Key| matches!(self.places.get(key), Some(&Place::Fetching { replay, .. }) if replay == way.replay);
        let has_doubts = hits.doubtful.iter().any(is_member);
        let deferred = self.deferred(way.replay)?;
        deferred.is_used |= has_doubts;
        if !deferred.is_used || deferred.is_empty() && events.is_none() {
            return None;
        }
        deferred.batches.push_back((header.clone(), events.map(Selection::share)));
        Some(way.replay)
    }

    pub fn deferred(&mut self, replay: u64) -> Option<&mut Deferred> {
        self.catch_ups.iter_mut().find(|c| c.is(replay)).map(|catch_up| &mut catch_up.deferred)
    }

    /// Some subscriptions have become costly, so they may no longer share a batch with the others.
    pub fn regroup(&mut self, cx: &mut Context<'_>) {
        self.has_costly_live = true;
        self.end_catch_ups(cx);
    }
}
