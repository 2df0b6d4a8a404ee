//! What clients ask of their home.

use std::time::Duration;

use bfsiena_routing::Normal;
use bfsiena_routing::announcer::Announcer;
use bfsiena_wire::{Change, Entry, Subscribe, SubscriptionId, Text, ToClient, Update};

use super::feed::Context;
use super::outlet::Outlet;
use super::subscriptions::{Start, Subscription, User};
use super::{Home, Waiter, context};
use crate::node::net::{ConnectionId, Net};

/// The most subscriptions of one connection.
const MAX_SUBSCRIPTIONS: usize = 100_000;
/// How long a round waits for silent brokers when the client has not said.
const PATIENCE: Duration = Duration::from_secs(5);

/// A request for a round.
pub struct Wait {
    pub waiter: Waiter,
    pub patience: Duration,
}

impl From<Waiter> for Wait {
    fn from(waiter: Waiter) -> Self {
        Self { waiter, patience: PATIENCE }
    }
}

impl Home {
    pub fn subscribe(
        &mut self,
        net: &mut Net,
        own: &mut Announcer,
        client: ConnectionId,
        request: &Subscribe,
    ) {
        if let Err(reason) = self.open(net, own, client, request) {
            let closed = Update::Closed(Some(reason.into()));
            net.tell(client, &ToClient::Subscription(request.subscription, closed));
        }
    }

    /// Applies a change, given the parsed form of each filter that it adds.
    pub fn change(
        &mut self,
        net: &mut Net,
        own: &mut Announcer,
        client: ConnectionId,
        change: &Change,
        parsed: Vec<Result<Normal, String>>,
    ) -> Option<Wait> {
        let key = self.clients.key(client, change.subscription)?;
        let subscription = &mut self.subscriptions.slab[key];
        let is_first = subscription.start == Start::Filling && subscription.filter_count() == 0;
        let sole_filter = match &change.filters[..] {
            [] => subscription.sole_filter.clone(),
            [(_, filter)] if is_first => filter.clone(),
            _ => None,
        };
        if std::mem::replace(&mut subscription.sole_filter, sole_filter).is_some() {
            self.feeds.iter_mut().for_each(|feed| feed.filter_changed(context!(self, net), key));
        }

        let mut parsed = parsed.into_iter();
        for (label, text) in &change.filters {
            let user = User { key, label: *label };
            let Some((text, normal)) = text.as_ref().and_then(|t| Some((t, parsed.next()?))) else {
                self.subscriptions.remove_filter(own, user);
                continue;
            };
            if let Err(reason) =
                normal.and_then(|n| self.subscriptions.add_filter(own, user, text, n))
            {
                let refused = Update::Refused { filter: *label, reason: reason.into() };
                self.subscriptions.slab[key].outlet.tell(net, refused);
            }
        }
        change.round.map(|round| Wait {
            waiter: Waiter::Change {
                client,
                subscription: change.subscription,
                round: round.number,
            },
            patience: Duration::from_millis(round.deadline_ms.into()),
        })
    }

    pub fn advertise(
        &mut self,
        own: &mut Announcer,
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
        self.subscriptions.slab[key].outlet.credit(net, weight);
        for feed in self.feeds.iter_mut().filter(|feed| feed.is_behind(key)) {
            feed.schedule(context!(self, net));
        }
    }

    /// Ends a subscription, and tells its client so.
    pub fn close(
        &mut self,
        net: &mut Net,
        client: ConnectionId,
        number: SubscriptionId,
        error: Option<Text>,
    ) {
        net.tell(client, &ToClient::Subscription(number, Update::Closed(error)));
        self.unsubscribe(client, number);
    }

    pub fn unsubscribe(&mut self, client: ConnectionId, number: SubscriptionId) {
        let Some(key) = self.clients.get_mut(client).and_then(|c| c.subscriptions.remove(&number))
        else {
            return;
        };
        self.subscriptions.close(key);
        self.feeds.iter_mut().for_each(|feed| feed.remove(key));
        if self.subscriptions.is_empty() {
            self.feeds.clear();
        }
    }

    pub fn disconnect(&mut self, own: &mut Announcer, client: ConnectionId) {
        while let Some((&number, _)) =
            self.clients.get(client).and_then(|c| c.subscriptions.first_key_value())
        {
            self.unsubscribe(client, number);
        }
        let advertisements = self.clients.remove(client).into_iter().flat_map(|c| c.advertisements);
        advertisements.for_each(|entry| own.withdraw(entry));
    }

    fn open(
        &mut self,
        net: &mut Net,
        own: &mut Announcer,
        id: ConnectionId,
        request: &Subscribe,
    ) -> Result<(), String> {
        let client = self.clients.get(id).ok_or("the client is gone")?;
        if client.subscriptions.len() >= MAX_SUBSCRIPTIONS {
            return Err(format!("a connection holds at most {MAX_SUBSCRIPTIONS} subscriptions"));
        } else if client.subscriptions.contains_key(&request.subscription) {
            return Err("the subscription's number is in use".into());
        }
        let resume = request.resume.as_ref();
        let since_us = resume.map_or(net.now.unix_us, |position| position.since_us);
        let (outlet, name) = (Outlet::new(net, id, request)?, client.hello.name.clone());
        let subscription =
            Subscription::new(outlet, name, request.labelled, since_us, resume.is_some());

        if self.subscriptions.is_empty() {
            self.feeds.discover(context!(self, net), &[]);
        }
        for (&journal, cursor) in resume.iter().flat_map(|position| &position.cursors) {
            self.feeds.expect(context!(self, net), journal, &cursor.edge)?;
        }
        let key = self.subscriptions.insert(own, subscription);
        if let Some(client) = self.clients.get_mut(id) {
            client.subscriptions.insert(request.subscription, key);
        }
        for feed in self.feeds.iter_mut() {
            let cursor = resume.and_then(|position| position.cursors.get(&feed.journal));
            feed.add(context!(self, net), key, cursor);
            feed.settle_if_gone(context!(self, net));
        }
        self.tell_position(net, key);
        Ok(())
    }
}
