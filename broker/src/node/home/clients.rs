//! The clients of a home, and the positions that it sends them so that they can resume anywhere.

use std::collections::BTreeMap;
use std::ops::Bound;

use bfsiena_wire::{ClientHello, SubscriptionId, ToClient, Update};

use super::feeds::Feeds;
use super::subscriptions::{Key, Subscriptions};
use crate::node::net::{ConnectionId, Net};

/// Each tick this many clients are told of their progress, or a tenth of them if that is more.
const PROGRESS_PER_TICK: usize = 64;

#[derive(Default)]
pub struct Clients {
    by_connection: BTreeMap<ConnectionId, Client>,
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

    pub fn insert(&mut self, id: ConnectionId, hello: ClientHello) {
        let (subscriptions, advertisements) = Default::default();
        self.by_connection.insert(id, Client { hello, subscriptions, advertisements, told: 0 });
    }

    pub fn remove(&mut self, id: ConnectionId) -> Option<Client> {
        self.by_connection.remove(&id)
    }

    pub fn get(&self, id: ConnectionId) -> Option<&Client> {
        self.by_connection.get(&id)
    }

    pub fn get_mut(&mut self, id: ConnectionId) -> Option<&mut Client> {
        self.by_connection.get_mut(&id)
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
        let (mut except, mut has_sent) = (Vec::new(), false);
        for (&number, &key) in &self.subscriptions {
            let subscription = &mut subscriptions.slab[key];
            if has_progressed && (subscription.outlet.has_backlog() || feeds.is_behind(key)) {
                except.push(number);
                subscription.has_moved = true;
            }
            // A position must not pass events that are still kept here.
            if subscription.has_moved && !subscription.outlet.has_backlog() {
                (subscription.has_moved, has_sent) = (false, true);
                let position = feeds.position_of(key, subscription);
                subscription.outlet.tell(net, Update::Moved(position));
            }
        }
        if has_progressed && except.len() < self.subscriptions.len() {
            let cursors = feeds.iter().filter_map(|f| Some((f.journal, f.shared_cursor()?)));
            net.tell(id, &ToClient::Progress { cursors: cursors.collect(), except });
            has_sent = true;
        }
        has_sent
    }
}
