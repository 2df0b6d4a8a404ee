//! What a home can tell about its subscriptions.

use std::time::Duration;

use bfsiena_model::{Event, Filter};
use bfsiena_routing::Scratch;
use bfsiena_wire::Caller;
use bfsiena_wire::status::{MemberStatus, Prospect, Status, SubscriptionStatus};

use super::Home;
use super::subscriptions::{Start, Subscription};
use crate::node::egress::ConnectionId;
use crate::node::groups::Group;
use crate::node::matcher::{Filters, Key};
use crate::node::overlay::Net;

/// The most subscriptions in one answer, and the most characters of each filter.
const MAX_LISTED: usize = 10_000;
const MAX_FILTER_CHARS: usize = 500;
/// The most subscriptions of one subscriber that an event is explained for.
const MAX_EXPLAINED: usize = 100;

impl Home {
    /// Fills in a broker's counts of clients, subscriptions, deliveries and backlogs.
    pub fn count(&self, net: &Net, own: &Filters, status: &mut Status) {
        status.clients = self.clients.len() as u64;
        status.subscriptions = self.subscriptions.len() as u64;
        status.filters = (own.index().len() - self.subscriptions.hidden_filters(own)) as u64;
        status.events_delivered = self.feeds.events_delivered;
        self.subscriptions.backlogs.stock.describe(&net.config, &mut status.backlog);
        for (_, subscription) in self.subscriptions.slab.iter().filter(|(_, it)| !it.is_closed) {
            let (events, _, age_seconds) = backlog(net, subscription);
            status.backlog.events += events;
            status.backlog.full += u64::from(is_full(subscription));
            status.backlog.age_seconds = status.backlog.age_seconds.max(age_seconds);
        }
    }

    /// A caller without the right to look gets only its own durable subscriptions.
    pub fn list(&self, net: &Net, caller: &Caller, only_durable: bool) -> Vec<SubscriptionStatus> {
        let is_own = |group: &Group| group.id.is_durable && group.id.scope == caller.user;
        let open =
            self.subscriptions.slab.iter().filter(|(_, subscription)| !subscription.is_closed);
        open.filter(|(_, s)| caller.status || s.receivers.group().is_some_and(is_own))
            .filter(|(_, subscription)| !only_durable || subscription.receivers.queue().is_some())
            .take(MAX_LISTED)
            .map(|(key, subscription)| self.describe(net, key, subscription))
            .collect()
    }

    /// Whether the filter of any open subscription matches an event.
    pub fn wants(&self, own: &Filters, event: &Event) -> bool {
        let mut scratch = Scratch::default();
        let matched = own.index().match_event(event.view(), &mut scratch);
        let mut users = matched.iter().flat_map(|filter| own.users(filter.index()));
        users.any(|user| self.subscriptions.slab.get(user.key()).is_some_and(|it| !it.is_closed))
    }

    /// What would become of an event at each subscription of the clients or the group of a name.
    pub fn prospects(&self, net: &Net, own: &Filters, name: &str, event: &Event) -> Vec<Prospect> {
        let mut scratch = Scratch::default();
        let matched = own.index().match_event(event.view(), &mut scratch);
        let named = self.subscriptions.slab.iter().filter(|(_, subscription)| {
            let is_group =
                subscription.receivers.group().is_some_and(|group| &*group.id.name == name);
            !subscription.is_closed
                && (is_group || self.client_names(subscription).any(|n| n == name))
        });
        let prospect = |(key, subscription): (Key, &Subscription)| {
            let mut users = matched.iter().flat_map(|filter| own.users(filter.index()));
            let only =
                subscription.only_filter.as_ref().filter(|_| subscription.filter_count() == 1);
            let filter = only.and_then(|text| Filter::parse(text).ok());
            Prospect {
                subscription: self.describe(net, key, subscription),
                is_ready: subscription.start == Start::Started,
                matches: users.any(|user| user.key() == key),
                explanation: filter.map(|filter| filter.explain(event).to_string()),
                is_full: subscription.receivers.queue().is_none()
                    && subscription.receivers.outlets().all(|outlet| outlet.window.room(net) == 0),
            }
        };
        named.take(MAX_EXPLAINED).map(prospect).collect()
    }

    fn describe(&self, net: &Net, key: Key, subscription: &Subscription) -> SubscriptionStatus {
        let receivers = &subscription.receivers;
        let mut status = SubscriptionStatus::default();
        status.broker = net.name.to_string();
        status.clients = self.client_names(subscription).map(str::to_owned).collect();
        status.group = receivers.group().map(|group| group.id.name.to_string());
        status.durable = receivers.queue().is_some();
        let scope = receivers.group().filter(|_| status.durable).map(|group| &group.id.scope);
        status.user = scope.filter(|user| !user.is_empty()).map(|user| user.to_string());
        if let Some((group, queue)) = receivers.group().zip(receivers.queue()) {
            status.members = group.loads().map(|load| self.describe_member(net, load)).collect();
            status.unacknowledged = status.members.iter().map(|member| member.holds).sum();
            status.retrying = queue.ledger.paused() as u64;
            status.dead_letters = queue.dead.len() as u64;
        }
        (status.backlog, status.backlog_bytes, status.backlog_age_seconds) =
            backlog(net, subscription);
        status.is_backlog_full = is_full(subscription);
        status.is_pacing =
            receivers.level().is_some_and(|l| l.pacer.is_on()) && receivers.holds(net);
        status.filter = subscription
            .only_filter
            .as_ref()
            .filter(|_| !(status.durable && subscription.is_labelled))
            .map(|text| text.chars().take(MAX_FILTER_CHARS).collect());
        status.filters = subscription.filter_count() as u64;
        status.costly_filters = subscription.costly_filters as u64;
        status.on_slow = receivers.policy().to_string();
        status.reading = receivers.is_reading(net);
        status.lag_events =
            self.feeds.iter().map(|feed| feed.lag(key)).fold(0, u64::saturating_add);
        status.unread_bytes =
            receivers.outlets().map(|o| o.window.unread()).fold(0, u64::saturating_add);
        status.gaps = receivers.outlets().map(|outlet| outlet.gaps).max().unwrap_or(0);
        status.gaps = status.gaps.max(receivers.queue().map_or(0, |queue| queue.gaps.len() as u64));
        status
    }

    fn describe_member(
        &self,
        net: &Net,
        (client, holds, since): (ConnectionId, usize, Option<Duration>),
    ) -> MemberStatus {
        let mut status = MemberStatus::default();
        status.client =
            self.clients.get(client).map(|c| c.hello.name.to_string()).unwrap_or_default();
        status.holds = holds as u64;
        status.held_seconds = since.map_or(0.0, |since| seconds(net.now.since(since)));
        status
    }

    fn client_names(&self, subscription: &Subscription) -> impl Iterator<Item = &str> {
        let clients =
            subscription.receivers.outlets().filter_map(|o| self.clients.get(o.window.connection));
        clients.map(|client| &*client.hello.name)
    }
}

/// The events that a subscription has yet to read or acknowledge, their size, and the oldest's age.
fn backlog(net: &Net, Subscription { receivers, .. }: &Subscription) -> (u64, u64, f64) {
    let (events, bytes, oldest_us) = match receivers.queue() {
        Some(queue) => (queue.len(), queue.bytes(), queue.oldest_us()),
        None => {
            let line = receivers.line();
            let kept = line.map(|line| (line.events(), line.level.bytes(), line.oldest_us()));
            let windows = receivers.outlets().map(|outlet| &outlet.window);
            windows.fold(kept.unwrap_or_default(), |(events, bytes, oldest_us), window| {
                let oldest_us = oldest_us.into_iter().chain(window.underway.oldest_us()).min();
                (
                    events + window.underway.events(),
                    bytes.saturating_add(window.unread()),
                    oldest_us,
                )
            })
        }
    };
    let age_us = oldest_us.map_or(0, |oldest_us| net.now.unix_us.saturating_sub(oldest_us));
    (events, bytes, seconds(Duration::from_micros(age_us)))
}

fn is_full(subscription: &Subscription) -> bool {
    subscription.receivers.level().is_some_and(|level| level.is_full)
}

fn seconds(duration: Duration) -> f64 {
    duration.as_millis() as f64 / 1000.0
}
