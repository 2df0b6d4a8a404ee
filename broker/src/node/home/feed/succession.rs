//! A journal on disk goes on under a new id when its broker starts again. Its numbers go on too,
//! so a cursor carries over, as far as the run that it was in is known to have reached.

use bfsiena_wire::{GapCause, Handover, JournalId};

use super::{Context, Feed, Key, Place, State};
use crate::node::home::subscriptions::Subscription;
use crate::node::overlay::Net;

impl Feed {
    /// The feed that goes on from `earlier` ones: the newest first, each with its run's end. If
    /// one `is_cut_short`, those that had not come so far have lost events too.
    pub fn succeeding(
        cx: &mut Context<'_>,
        journal: JournalId,
        earlier: &[(Self, u64)],
        is_cut_short: bool,
    ) -> Self {
        tracing::debug!(?journal, is_cut_short, "a journal goes on under a new id");
        let mut feed = Self::without_places(cx, journal);
        feed.loss.carry_over(earlier.iter().map(|(feed, _)| &feed.loss));
        let heads = earlier.iter().map(|(old, end)| old.acknowledged_head.min(*end));
        feed.acknowledged_head = heads.max().unwrap_or(0);
        if let Some((old, end)) = earlier.iter().find(|(old, _)| !matches!(old.state, State::Idle))
        {
            feed.cursor = old.cursor.min(*end);
            feed.repair(cx);
        }
        for key in cx.subscriptions.open().map(|(key, _)| key).collect::<Vec<_>>() {
            let found =
                earlier.iter().find_map(|(old, end)| Some((old, old.cursor_of(key)?, *end)));
            // A backup has been restored. What came after it is gone, and more may have come then.
            if is_cut_short || found.is_some_and(|(_, cursor, end)| cursor > end) {
                let name =
                    earlier.iter().map(|(old, _)| old.name.clone()).max().unwrap_or_default();
                cx.subscriptions.slab[key].tell_gap(cx.net, GapCause::BrokerLost, &name);
            }
            let has_started = found.is_some_and(|(old, ..)| old.has_started(key));
            feed.seat(cx, key, found.map(|(_, cursor, end)| cursor.min(end)), has_started);
        }
        feed
    }

    /// The highest number that the edge is known to have given.
    pub fn reach(&self, net: &Net) -> u64 {
        self.cursor.max(self.acknowledged_head).max(self.end(net).unwrap_or(0))
    }

    /// Whether this journal began with a history in which a subscription may yet find events that
    /// were `left` in a lost one. It says no if `waiter`, by waiting for it, might wait for itself.
    pub fn may_inherit(
        &self,
        (key, subscription): (Key, &Subscription),
        left: &Handover,
        waiter: JournalId,
    ) -> bool {
        let is_held_up = match self.places.get(&key) {
            Some(Place::Behind { awaits: Some(other), .. }) => {
                other.time_us >= left.time_us || other.journal == waiter
            }
            _ => false,
        };
        self.opened_us == Some(0)
            && self.journal != waiter
            && self.is_delayed(key, subscription)
            && self.cursor_of(key) < Some(left.through)
            && !is_held_up
    }

    fn has_started(&self, key: Key) -> bool {
        !matches!(self.places.get(&key), Some(Place::Starting { .. }))
    }
}
