//! What subscribers are told when a journal's broker is out of reach, or gone for good.

use std::collections::BTreeSet;
use std::time::Duration;

use bfsiena_wire::{Cursor, GapCause, ToClient, Update};

use super::{Context, Feed, Key, Place};
use crate::node::home::Member;
use crate::node::home::subscriptions::Subscription;
use crate::node::overlay::Net;

/// How long a publisher's later events wait for earlier ones in a journal that is out of reach.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(5);
/// How long a record may take to reach every broker over links that work.
const FLOOD_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Loss {
    /// Subscribers have been told that the broker is out of reach.
    is_told: bool,
    is_given_up: bool,
    /// The subscriptions that have been told all that there is to tell.
    settled: BTreeSet<Key>,
}

impl Loss {
    pub fn remove(&mut self, key: Key) {
        self.settled.remove(&key);
    }

    /// Subscribers that were told of an outage must be told of its end, under whatever id.
    pub fn carry_over<'a>(&mut self, mut earlier: impl Iterator<Item = &'a Self>) {
        self.is_told = earlier.any(|loss| loss.is_told);
    }

    /// More is known of the journal now, so it must be judged again.
    pub fn reopen(&mut self) {
        self.is_given_up = false;
    }
}

impl Feed {
    /// Tells subscribers what has become of the journal's broker.
    pub fn review(&mut self, cx: &mut Context<'_>) {
        if self.is_reachable() {
            for key in std::mem::take(&mut self.loss.settled) {
                cx.subscriptions.slab[key].has_moved = true;
            }
            self.loss.is_given_up = false;
            return self.tell_reach(cx, true);
        }
        self.settle_if_gone(cx);
        if self.loss.is_given_up && !self.loss.is_told {
            return;
        }
        if self.is_replaced(cx.net) {
            self.tell_reach(cx, true);
        } else if self.lost_for(cx.net) >= self.patience(cx.net) {
            self.give_up(cx);
        } else if !self.loss.is_given_up {
            if self.edge.is_some() {
                self.tell_reach(cx, false);
            }
            // Those that sum events up cannot wait for as long.
            if self.is_long_lost(cx.net) {
                cx.subscriptions
                    .with_watermarks
                    .clone()
                    .into_iter()
                    .for_each(|key| self.settle(cx, key));
            }
        }
    }

    /// Whether it has been out of reach for longer than anything should hang on it.
    pub fn is_long_lost(&self, net: &Net) -> bool {
        !self.is_reachable() && self.lost_for(net) >= net.config.give_up_after
    }

    /// A journal on disk loses nothing by being away, so it is waited for until it is forgotten.
    fn patience(&self, net: &Net) -> Duration {
        if self.is_stored { net.memory() } else { net.config.give_up_after }
    }

    /// Gives up at once on a broker that has shut down, or whose name another now has.
    pub fn settle_if_gone(&mut self, cx: &mut Context<'_>) {
        if self.is_reachable() || self.loss.is_given_up {
            return;
        }
        // What a journal on disk has not delivered, it may when its broker is started again.
        let is_over = self.end(cx.net).is_some_and(|end| {
            !self.is_stored
                || cx.subscriptions.open().all(|(key, _)| self.cursor_of(key) >= Some(end))
        });
        if is_over || self.is_replaced(cx.net) {
            self.give_up(cx);
        }
    }

    /// Expects nothing more of the journal.
    pub fn give_up(&mut self, cx: &mut Context<'_>) {
        if !std::mem::replace(&mut self.loss.is_given_up, true) {
            tracing::debug!(edge = %self.name, "giving up on a journal");
            for key in cx.subscriptions.open().map(|(key, _)| key).collect::<Vec<_>>() {
                self.settle(cx, key);
            }
        }
    }

    /// Gives up early for a subscription that is holding other events back for this journal.
    pub fn give_up_handover(&mut self, cx: &mut Context<'_>, key: Key) {
        if !self.is_reachable() && self.lost_for(cx.net) >= HANDOVER_PATIENCE {
            cx.subscriptions.slab[key].tell_gap(cx.net, GapCause::BrokerLost, &self.name);
            self.loss.settled.insert(key);
        }
    }

    /// A journal that is back is waited for again, also before the next review says so.
    pub fn is_lost_to(&self, key: Key) -> bool {
        self.is_settled(key) && !self.is_reachable()
    }

    /// Whether events for a subscription may be held up, and it has not been told of a gap instead.
    pub fn is_delayed(&self, key: Key, subscription: &Subscription) -> bool {
        match self.places.get(&key) {
            _ if !self.is_reachable() => !self.loss.is_given_up && !self.is_settled(key),
            // It will start at the head, so nothing is waiting for it.
            Some(Place::Starting { .. }) if !subscription.is_resumed => false,
            _ => !self.is_live() || self.is_behind(key),
        }
    }

    pub fn is_settled(&self, key: Key) -> bool {
        self.loss.settled.contains(&key)
    }

    /// The journal's entry in a subscription's position, if it has one.
    pub fn position_of(&self, key: Key) -> Option<Cursor> {
        let through = self.cursor_of(key);
        let settled = self.is_settled(key);
        let cursor =
            || Cursor { edge: self.name.clone(), through, settled, is_stored: self.is_stored };
        (through.is_some() || settled).then(cursor)
    }

    /// A durable subscription has got a member, which is told what it would have been told before.
    pub fn attach(&mut self, cx: &mut Context<'_>, key: Key, (client, id): Member) {
        if self.loss.is_given_up && !self.is_reachable() {
            self.settle(cx, key);
        } else if self.loss.is_told {
            cx.net
                .tell(client, &ToClient::Subscription(id, Update::Unreachable(self.name.clone())));
        }
    }

    /// Whether a durable subscription has a place here that it may yet go on from.
    pub fn is_awaited(&self, cx: &Context<'_>) -> bool {
        let may_return = self.is_stored && !self.is_replaced(cx.net);
        cx.subscriptions.slab.iter().any(|(key, subscription)| {
            !subscription.is_closed
                && subscription.receivers.queue().is_some()
                && self.cursor_of(key).is_some()
                && (may_return || !self.is_settled(key))
        })
    }

    pub fn is_forgotten(&self, net: &Net) -> bool {
        match self.edge {
            Some(edge) => net.topology.get(edge).is_none(),
            None => {
                let is_named = !self.loss.settled.is_empty()
                    || self.places.keys().any(|&key| self.cursor_of(key).is_some());
                self.lost_for(net) >= if is_named { net.memory() } else { 2 * HANDOVER_PATIENCE }
            }
        }
    }

    /// Drops the journal from every position. Should it ever return, it is met like a new one, and
    /// clients drop what they have had by the publishers' numbers. Moving the subscriptions' start
    /// instead would silently skip the events of other journals that they have not met yet.
    pub fn forget(&self, cx: &mut Context<'_>) {
        let forget_us = cx.net.config.forget_after.as_micros() as u64;
        let given_up_us = cx.net.now.unix_us.saturating_sub(forget_us);
        for (_, subscription) in cx.subscriptions.open().filter(|&(key, _)| self.is_settled(key)) {
            subscription.forgotten_us = subscription.forgotten_us.max(given_up_us);
            subscription.has_moved = true;
        }
    }

    pub(super) fn include_in_loss(&mut self, cx: &mut Context<'_>, key: Key, is_settled: bool) {
        // Those that were here may have had everything, while this one has not.
        if !is_settled && self.may_yet_deliver(cx, key) {
            self.loss.reopen();
        }
        if is_settled {
            self.loss.settled.insert(key);
        } else if self.loss.is_given_up {
            self.settle(cx, key);
        } else if self.loss.is_told {
            cx.subscriptions.slab[key]
                .receivers
                .tell(cx.net, &Update::Unreachable(self.name.clone()));
        }
    }

    /// Whether a subscription lacks events of a journal on disk whose broker has just shut down.
    fn may_yet_deliver(&self, cx: &Context<'_>, key: Key) -> bool {
        self.is_stored
            && self.end(cx.net).is_some_and(|end| self.cursor_of(key).unwrap_or(0) < end)
            && self.concerns(cx, key)
            && self.lost_for(cx.net) < self.patience(cx.net)
            && !self.is_replaced(cx.net)
    }

    /// Whether a subscription began before the journal was lost.
    fn concerns(&self, cx: &Context<'_>, key: Key) -> bool {
        let lost = self.edge.and_then(|edge| cx.net.topology.get(edge)?.lost);
        let since_us = cx.subscriptions.slab[key].since_us;
        self.cursor_of(key).is_some() || lost.is_some_and(|lost| since_us < lost.unix_us())
    }

    /// Tells a subscription of its gap, unless it had everything or began after the loss.
    fn settle(&mut self, cx: &mut Context<'_>, key: Key) {
        let cursor = self.cursor_of(key);
        let end = self.end(cx.net);
        let is_concerned = self.concerns(cx, key);
        // One that sums events up must know of a broker that may be taking some just now.
        let is_newly_cut_off = !is_concerned
            && cx.subscriptions.slab[key].has_watermarks
            && self.edge.is_some()
            && end.is_none()
            && !self.is_replaced(cx.net);
        let subscription = &mut cx.subscriptions.slab[key];
        // By the time that it has a member, the journal may be back.
        let can_wait = self.is_stored
            && subscription.receivers.group().is_some_and(|group| group.is_detached());
        if (is_concerned || is_newly_cut_off) && !can_wait && self.loss.settled.insert(key) {
            subscription.has_moved = true;
            if is_newly_cut_off && (self.loss.is_given_up || !self.loss.is_told) {
                subscription.receivers.tell(cx.net, &Update::Unreachable(self.name.clone()));
            }
            if end.is_none_or(|end| cursor.unwrap_or(0) < end) {
                subscription.tell_gap(cx.net, GapCause::BrokerLost, &self.name);
            }
        }
    }

    pub(super) fn tell_reach(&mut self, cx: &mut Context<'_>, is_reachable: bool) {
        if std::mem::replace(&mut self.loss.is_told, !is_reachable) == is_reachable {
            let update = if is_reachable { Update::Reachable } else { Update::Unreachable };
            for (_, subscription) in cx.subscriptions.open() {
                subscription.receivers.tell(cx.net, &update(self.name.clone()));
            }
        }
    }

    fn is_replaced(&self, net: &Net) -> bool {
        // A client may name a journal before its record has come. Until a silent link is given up,
        // the broker that seems to have the name may be an earlier run.
        let patience = net.config.link_timeout.saturating_add(FLOOD_TIME);
        let is_known =
            self.edge.is_some() || self.name == net.name || self.lost_for(net) >= patience;
        is_known && net.topology.is_replaced(&self.name, self.edge)
    }

    /// The journal's last number, if its broker has shut down cleanly.
    pub(super) fn end(&self, net: &Net) -> Option<u64> {
        net.topology.get(self.edge?)?.record.journal.as_ref()?.end
    }

    fn lost_for(&self, net: &Net) -> Duration {
        match self.edge.map(|edge| net.topology.get(edge)) {
            Some(Some(known)) => known.lost.map_or(Duration::ZERO, |lost| lost.duration(net.now)),
            // Its broker is forgotten. However new the feed, it must be given up before it goes too.
            Some(None) => Duration::MAX,
            None => net.now.since(self.created_at),
        }
    }
}
