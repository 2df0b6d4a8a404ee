//! What clients ask of their home.

use std::fmt::Display;
use std::time::Duration;

use bfsiena_routing::Normal;
use bfsiena_wire::{
    Change, Entry, GapCause, Position, Round, Subscribe, SubscriptionId, Text, ToClient, Update,
};

use super::feed::Context;
use super::receivers::{Receivers, To};
use super::subscriptions::Subscription;
use super::{Home, SubscribeError, Waiter, context};
use crate::node::egress::ConnectionId;
use crate::node::matcher::{Filters, Key};
use crate::node::outlet::Outlet;
use crate::node::overlay::Net;

/// How long a round waits for silent brokers when the client has not said.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);

/// A request for a round.
pub struct Wait {
    pub waiter: Waiter,
    pub patience: Duration,
}

impl Wait {
    pub(super) fn for_round(
        client: ConnectionId,
        subscription: SubscriptionId,
        round: Round,
    ) -> Self {
        let waiter = Waiter::Change { client, subscription, round: round.number };
        Self { waiter, patience: Duration::from_millis(round.deadline_ms.into()) }
    }
}

impl From<Waiter> for Wait {
    fn from(waiter: Waiter) -> Self {
        // A drain that went on without a broker within reach would lose its events without a word.
        let is_drain = matches!(waiter, Waiter::Drain { .. });
        Self { waiter, patience: if is_drain { Duration::MAX } else { PATIENCE } }
    }
}

/// Tells a client why it does not get a subscription.
pub fn refuse(net: &mut Net, client: ConnectionId, number: SubscriptionId, reason: &impl Display) {
    tracing::debug!(?client, %reason, "refusing a subscription");
    let closed = Update::Closed(Some(reason.to_string().into()));
    net.tell(client, &ToClient::Subscription(number, closed));
}

impl Home {
    pub fn subscribe(
        &mut self,
        net: &mut Net,
        own: &mut Filters,
        client: ConnectionId,
        request: &Subscribe,
    ) {
        if let Err(reason) = self.open(net, own, client, request) {
            refuse(net, client, request.subscription, &reason);
        }
    }

    /// Applies a change, given the parsed form of each filter that it adds.
    pub fn change(
        &mut self,
        net: &mut Net,
        own: &mut Filters,
        client: ConnectionId,
        change: &Change,
        parsed: Vec<Result<Normal, SubscribeError>>,
    ) -> Option<Wait> {
        let key = self.clients.key(client, change.subscription)?;
        let subscription = &self.subscriptions.slab[key];
        if subscription.receivers.group().is_some() {
            return None;
        }
        let had_only_filter = subscription.only_filter.is_some();
        let was_costly = subscription.is_costly();

        let mut parsed = parsed.into_iter();
        for (label, text) in &change.filters {
            let user = (key, *label);
            let Some((text, normal)) = text.as_ref().and_then(|t| Some((t, parsed.next()?))) else {
                self.subscriptions.remove_filter(own, user);
                continue;
            };
            if let Err(reason) =
                normal.and_then(|n| self.subscriptions.add_filter(own, user, text, n))
            {
                let refused = Update::Refused { filter: *label, reason: reason.to_string().into() };
                self.subscriptions.slab[key].receivers.tell_now(net, &refused);
            }
        }
        self.filters_changed(net, key, had_only_filter, was_costly);
        change.round.map(|round| Wait::for_round(client, change.subscription, round))
    }

    pub fn advertise(
        &mut self,
        own: &mut Filters,
        client: ConnectionId,
        call: u64,
        filter: Text,
    ) -> Wait {
        if let Some(client) = self.clients.get_mut(client) {
            client.advertisements.push(own.declare(Entry::Advertisement(filter)));
        }
        Waiter::Advertisement { client, call }.into()
    }

    /// A client has read this far in a subscription.
    pub fn credit(
        &mut self,
        net: &mut Net,
        client: ConnectionId,
        number: SubscriptionId,
        weight: u64,
    ) {
        let Some(key) = self.clients.key(client, number) else { return };
        let outlets = self.subscriptions.slab[key].receivers.outlets_mut();
        outlets
            .filter(|outlet| outlet.window.is(client, number))
            .for_each(|outlet| outlet.credit(net, weight));
        self.feed_on(net, key);
    }

    /// Ends a subscription, or a membership. One that is `cut_off` did not ask for it.
    pub fn unsubscribe(
        &mut self,
        net: &mut Net,
        client: ConnectionId,
        number: SubscriptionId,
        cut_off: bool,
    ) {
        let Some(key) = self.clients.forget(client, number) else { return };
        let receivers = &mut self.subscriptions.slab[key].receivers;
        receivers
            .queue_mut()
            .into_iter()
            .for_each(|queue| queue.saving.forget_amender((client, number)));
        let group = receivers.group_mut();
        if group.is_none_or(|group| group.leave(net, client, number, cut_off)) {
            self.discard(key);
        } else {
            self.touch(net, key);
        }
    }

    pub fn disconnect(&mut self, net: &mut Net, own: &mut Filters, client: ConnectionId) {
        while let Some((&number, _)) =
            self.clients.get(client).and_then(|c| c.subscriptions.first_key_value())
        {
            self.unsubscribe(net, client, number, true);
        }
        let advertisements = self.clients.remove(client).into_iter().flat_map(|c| c.advertisements);
        advertisements.for_each(|entry| own.withdraw(entry));
    }

    /// Gives a subscription its place in every journal.
    pub(super) fn insert(
        &mut self,
        net: &mut Net,
        own: &mut Filters,
        subscription: Subscription,
        resume: Option<&Position>,
    ) -> Result<Key, SubscribeError> {
        if self.subscriptions.is_empty() {
            self.feeds.discover(context!(self, net), &[]);
        }
        let (resume, beyond) = resume.map(|position| self.feeds.eras.position(position)).unzip();
        if let Some(position) = &resume {
            self.feeds.expect_all(context!(self, net), position)?;
        }
        let key = self.subscriptions.insert(own, subscription);
        for cursor in beyond.into_iter().flatten() {
            self.subscriptions.slab[key].tell_gap(net, GapCause::BrokerLost, &cursor.edge);
        }
        for feed in self.feeds.iter_mut() {
            let cursor = resume.as_ref().and_then(|position| position.cursors.get(&feed.journal));
            feed.add(context!(self, net), key, cursor);
            feed.settle_if_gone(context!(self, net));
        }
        Ok(key)
    }

    /// Voids what is under way for a subscription by the filters that it had.
    pub(super) fn filters_changed(
        &mut self,
        net: &mut Net,
        key: Key,
        had_only_filter: bool,
        was_costly: bool,
    ) {
        let has_become_costly = !was_costly && self.subscriptions.slab[key].is_costly();
        for feed in self.feeds.iter_mut() {
            feed.filters_changed(context!(self, net), key, had_only_filter);
            if has_become_costly {
                feed.regroup(context!(self, net));
            }
        }
    }

    pub(super) fn discard(&mut self, key: Key) {
        if let Some(group) = self.subscriptions.slab[key].receivers.group() {
            self.groups.remove(&group.id);
        }
        self.subscriptions.close(key);
        self.feeds.iter_mut().for_each(|feed| feed.remove(key));
        if self.subscriptions.is_empty() {
            self.feeds.clear();
        }
    }

    fn open(
        &mut self,
        net: &mut Net,
        own: &mut Filters,
        client: ConnectionId,
        request: &Subscribe,
    ) -> Result<(), SubscribeError> {
        let name = self.clients.check_room(client, request.subscription)?.name.clone();
        let to = To::One(Outlet::new(net, client, request)?);
        let receivers = Receivers::new(to, || self.subscriptions.backlogs.stock.line(&net.config));
        let subscription = Subscription::new(receivers, name, request, net.now.unix_us);
        let key = self.insert(net, own, subscription, request.resume.as_ref())?;
        self.clients.remember(client, request.subscription, key);
        Ok(())
    }
}
