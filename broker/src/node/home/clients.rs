//! The clients of a home, and the positions that it sends them so that they can resume anywhere.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use bfsiena_wire::{ClientHello, Position, PublisherId, SubscriptionId, ToClient, Update};

use super::SubscribeError;
use super::following::Feeds;
use super::subscriptions::{Subscription, Subscriptions};
use crate::node::egress::{ConnectionId, Role};
use crate::node::matcher::Key;
use crate::node::overlay::Net;

/// The most subscriptions of one connection.
const MAX_SUBSCRIPTIONS: usize = 100_000;
/// Each tick this many clients are told of their progress, or a tenth of them if that is more.
const PROGRESS_PER_TICK: usize = 64;

#[derive(Default)]
pub struct Clients {
    by_connection: BTreeMap<ConnectionId, Client>,
    /// The connections of the clients that are not at another broker. One that a client has given
    /// up may be greeted after its next.
    by_publisher: BTreeSet<(PublisherId, ConnectionId)>,
    /// The last one told of its progress.
    turn: Option<ConnectionId>,
}

pub struct Client {
    pub hello: ClientHello,
    pub subscriptions: BTreeMap<SubscriptionId, Key>,
    /// The ids of its entries in the table.
    pub advertisements: Vec<u64>,
    /// [`Feeds::progress`] when it was last told.
    told: u64,
}

impl Clients {
    pub fn len(&self) -> usize {
        self.by_connection.len()
    }

    pub fn insert(&mut self, id: ConnectionId, role: Role, hello: ClientHello) {
        if role == Role::Client {
            self.by_publisher.insert((hello.publisher(), id));
        }
        let (subscriptions, advertisements) = Default::default();
        self.by_connection.insert(id, Client { hello, subscriptions, advertisements, told: 0 });
    }

    pub fn remove(&mut self, id: ConnectionId) -> Option<Client> {
        let client = self.by_connection.remove(&id)?;
        self.by_publisher.remove(&(client.hello.publisher(), id));
        Some(client)
    }

    pub fn iter(&self) -> impl Iterator<Item = (ConnectionId, &Client)> {
        self.by_connection.iter().map(|(&id, client)| (id, client))
    }

    pub fn get(&self, id: ConnectionId) -> Option<&Client> {
        self.by_connection.get(&id)
    }

    pub fn get_mut(&mut self, id: ConnectionId) -> Option<&mut Client> {
        self.by_connection.get_mut(&id)
    }

    /// The client, if it may open a subscription of this number.
    pub fn check_room(
        &self,
        id: ConnectionId,
        number: SubscriptionId,
    ) -> Result<&ClientHello, SubscribeError> {
        let client = self.get(id).ok_or(SubscribeError::ClientGone)?;
        if client.subscriptions.len() >= MAX_SUBSCRIPTIONS {
            Err(SubscribeError::ConnectionFull(MAX_SUBSCRIPTIONS))
        } else if client.subscriptions.contains_key(&number) {
            Err(SubscribeError::NumberInUse)
        } else {
            Ok(&client.hello)
        }
    }

    pub fn remember(&mut self, id: ConnectionId, number: SubscriptionId, key: Key) {
        if let Some(client) = self.get_mut(id) {
            client.subscriptions.insert(number, key);
        }
    }

    pub fn forget(&mut self, id: ConnectionId, number: SubscriptionId) -> Option<Key> {
        self.get_mut(id)?.subscriptions.remove(&number)
    }

    /// Where replies for a client go: to its newest connection.
    pub fn connection_of(&self, client: PublisherId) -> Option<ConnectionId> {
        let newest = self.by_publisher.range(..=(client, ConnectionId::MAX)).next_back();
        newest.filter(|&&(publisher, _)| publisher == client).map(|&(_, id)| id)
    }

    pub fn key(&self, id: ConnectionId, subscription: SubscriptionId) -> Option<Key> {
        self.get(id)?.subscriptions.get(&subscription).copied()
    }

    /// Tells the next few clients how far their subscriptions have come.
    pub fn tell_some(&mut self, net: &mut Net, subscriptions: &mut Subscriptions, feeds: &Feeds) {
        let mut quota = PROGRESS_PER_TICK.max(self.len() / 10);
        let start = self.turn.take().map_or(Bound::Unbounded, Bound::Excluded);
        for (&id, client) in self.by_connection.range_mut((start, Bound::Unbounded)) {
            quota -= usize::from(client.tell(net, id, subscriptions, feeds));
            if quota == 0 {
                self.turn = Some(id);
                return;
            }
        }
    }

    pub fn tell_all(&mut self, net: &mut Net, subscriptions: &mut Subscriptions, feeds: &Feeds) {
        for (&id, client) in &mut self.by_connection {
            client.tell(net, id, subscriptions, feeds);
        }
    }
}

impl Client {
    /// Subscriptions that are live share one message. Says whether anything was sent.
    fn tell(
        &mut self,
        net: &mut Net,
        id: ConnectionId,
        subscriptions: &mut Subscriptions,
        feeds: &Feeds,
    ) -> bool {
        let has_progressed = std::mem::replace(&mut self.told, feeds.progress) != feeds.progress;
        let mut except = Vec::new();
        let mut has_sent = false;
        for (&number, &key) in &self.subscriptions {
            let subscription = &mut subscriptions.slab[key];
            let is_apart = || subscription.receivers.is_apart() || feeds.is_behind(key);
            // A member has no position, and its frames may be mixed into another connection's.
            if has_progressed && (subscription.receivers.group().is_some() || is_apart()) {
                except.push(number);
                subscription.has_moved = true;
            }
            has_sent |= subscription.has_moved && subscription.tell_position(net, feeds, key);
        }
        if has_progressed && except.len() < self.subscriptions.len() {
            let cursors = feeds.iter().filter_map(|f| Some((f.journal, f.shared_cursor()?)));
            net.tell(id, &ToClient::Progress { cursors: cursors.collect(), except });
            has_sent = true;
        }
        has_sent
    }
}

impl Subscription {
    /// A client must have some position before it is told that it is ready, if only its start.
    pub fn tell_first_position(&mut self, net: &mut Net, feeds: &Feeds, key: Key) {
        if (self.receivers.has_line() || !self.tell_position(net, feeds, key))
            && !self.is_resumed
            && self.receivers.group().is_none()
        {
            let start = Position { since_us: self.since_us, ..Position::default() };
            self.receivers.tell_now(net, &Update::Moved(start));
            self.has_moved = true;
        }
    }

    /// Sends its client its whole position, unless that would pass events that are still kept here.
    pub fn tell_position(&mut self, net: &mut Net, feeds: &Feeds, key: Key) -> bool {
        let may_tell = self.receivers.group().is_none() && !self.receivers.has_overflow();
        if may_tell {
            self.has_moved = false;
            self.receivers.tell(net, &Update::Moved(feeds.position_of(key, self)));
        }
        may_tell
    }
}
