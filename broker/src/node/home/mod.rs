//! The broker as a home: it holds its clients' subscriptions, follows every journal for them, and
//! matches exactly before it delivers.

mod clients;
mod deliver;
mod feed;
mod feeds;
mod key;
mod latest;
mod outlet;
mod requests;
mod subscriptions;

use bfsiena_model::Filter;
use bfsiena_routing::Normal;
use bfsiena_routing::announcer::Announcer;
use bfsiena_routing::rounds::{Round, Rounds};
use bfsiena_wire::{BrokerId, JournalId, Routed, SubscriptionId, Text, ToClient, Update};

pub use deliver::Arrival;
pub use requests::Wait;

use self::clients::Clients;
use self::feed::Context;
use self::feeds::Feeds;
use self::subscriptions::{Key, Start, Subscriptions};
use super::matching::Hits;
use super::net::{ConnectionId, Net};
use super::tables::Tables;

#[derive(Default)]
pub struct Home {
    pub clients: Clients,
    pub subscriptions: Subscriptions,
    pub feeds: Feeds,
    rounds: Rounds<Waiter>,
    /// The newest version of this home's table.
    version: u64,
    /// The subscriptions that have a `drain_to`.
    draining: Vec<(ConnectionId, SubscriptionId)>,
}

/// Who waits for the network to acknowledge a version of the table.
pub enum Waiter {
    Change {
        client: ConnectionId,
        subscription: SubscriptionId,
        round: u64,
    },
    Drain {
        client: ConnectionId,
        subscription: SubscriptionId,
    },
    Advertisement {
        client: ConnectionId,
        call: u64,
    },
    /// This broker's own journal. Its record went ahead of the version on every link.
    Journal,
}

/// Borrows what feeds work with, beside the feeds themselves.
macro_rules! context {
    ($home:expr, $net:expr) => {
        &mut Context { net: $net, subscriptions: &mut $home.subscriptions, version: $home.version }
    };
}
use context;

/// Events and the network.
impl Home {
    pub fn receive(&mut self, net: &mut Net, batch: Arrival<'_>, hits: Option<Hits>) {
        self.feeds.receive(context!(self, net), batch, hits);
    }

    /// Follows the journals that records have announced.
    pub fn discover(&mut self, net: &mut Net, just_opened: &[BrokerId]) {
        if !self.subscriptions.is_empty() {
            self.feeds.discover(context!(self, net), just_opened);
        }
        // A client must know of a journal before its death can cost the client anything.
        if !just_opened.is_empty() {
            self.clients.tell_all(net, &mut self.subscriptions, &self.feeds);
        }
    }

    /// Adapts to a new tree.
    pub fn follow(&mut self, net: &mut Net) {
        self.rounds.follow(&net.tree);
        self.remind(net);
        for feed in self.feeds.iter_mut() {
            feed.follow(context!(self, net));
            feed.settle_if_gone(context!(self, net));
        }
    }

    pub fn tick(&mut self, net: &mut Net, is_heartbeat: bool) {
        self.feeds.tick(context!(self, net), is_heartbeat);
        self.subscriptions.open().for_each(|(_, subscription)| subscription.outlet.flush(net));
        self.clients.tell_some(net, &mut self.subscriptions, &self.feeds);
    }

    /// Before a shutdown: this broker's journal is complete, and clients get their last position.
    pub fn take_leave(&mut self, net: &mut Net, own: JournalId) {
        if let Some(feed) = self.feeds.get_mut(own) {
            feed.give_up(context!(self, net));
        }
        self.clients.tell_all(net, &mut self.subscriptions, &self.feeds);
    }

    /// Whether any subscription of a client has fallen behind.
    pub fn is_behind(&self, client: ConnectionId) -> bool {
        let mut keys = self.clients.get(client).into_iter().flat_map(|c| c.subscriptions.values());
        keys.any(|&key| self.feeds.is_behind(key))
    }

    /// Counts a client as reading: it may be unable to, because its publishing is held back.
    pub fn excuse(&mut self, net: &Net, client: ConnectionId) {
        for &key in self.clients.get(client).into_iter().flat_map(|c| c.subscriptions.values()) {
            self.subscriptions.slab[key].outlet.excuse(net);
        }
    }
}

/// Rounds.
impl Home {
    /// Notes a new version of the table, and who waits for it.
    pub fn announced(&mut self, net: &Net, version: u64, wait: Option<Wait>) {
        self.version = version;
        let Some(Wait { waiter, patience }) = wait else { return };
        if let Waiter::Change { client, subscription, .. } = waiter
            && let Some(key) = self.clients.key(client, subscription)
            && self.subscriptions.slab[key].start == Start::Filling
        {
            self.subscriptions.slab[key].start = Start::Announcing(version);
            self.feeds.iter_mut().for_each(|feed| feed.await_acknowledgement(key, version));
        }
        self.rounds.open(waiter, version, net.now.uptime + patience);
    }

    pub fn acknowledge(
        &mut self,
        net: &mut Net,
        from: BrokerId,
        version: u64,
        head: Option<(JournalId, u64)>,
    ) {
        self.rounds.acknowledge(from, version);
        if let Some((journal, head)) = head
            && let Some(feed) = self.feeds.get_mut(journal)
        {
            feed.acknowledge(context!(self, net), version, head);
            feed.schedule(context!(self, net));
        }
    }

    /// Asks again for the acknowledgements that are missing: they may have been lost on the way.
    pub fn remind(&self, net: &mut Net) {
        self.rounds.awaited().into_iter().for_each(|broker| net.send(broker, Routed::RemindAck));
    }

    /// Ends the rounds that are complete, or also those that are out of time. Says whether the
    /// journal's was among them.
    pub fn end_rounds(&mut self, net: &mut Net, tables: &Tables, expire: bool) -> bool {
        let mut rounds = self.rounds.take_complete();
        let expired = if expire { self.rounds.take_expired(net.now.uptime) } else { Vec::new() };
        if !expired.is_empty() {
            // A broker that did not answer may go on routing by an older version.
            self.feeds.iter_mut().for_each(|feed| feed.revalidate(context!(self, net)));
        }
        rounds.extend(expired);
        let has_journal = rounds.iter().any(|round| matches!(round.waiter, Waiter::Journal));
        rounds.into_iter().for_each(|round| self.end_round(net, tables, round));
        has_journal
    }

    fn end_round(&mut self, net: &mut Net, tables: &Tables, round: Round<Waiter>) {
        match round.waiter {
            Waiter::Change { client, subscription, round: number } => {
                let Some(key) = self.clients.key(client, subscription) else { return };
                self.start(net, key);
                let mut unanswered: Vec<Text> =
                    round.unanswered.iter().map(|&broker| net.topology.name(broker)).collect();
                unanswered.sort_unstable();
                unanswered.dedup();
                let subscription = &self.subscriptions.slab[key];
                if is_unoffered(subscription.sole_filter.as_ref(), tables.advertisements(net)) {
                    subscription.outlet.tell(net, Update::Unoffered);
                }
                subscription.outlet.tell(net, Update::Ready { round: number, unanswered });
            }
            Waiter::Drain { client, subscription } => {
                let Some(key) = self.clients.key(client, subscription) else { return };
                let heads = self.feeds.iter().map(|feed| (feed.journal, feed.acknowledged_head));
                self.subscriptions.slab[key].drain_to = Some(heads.collect());
                self.draining.push((client, subscription));
            }
            Waiter::Advertisement { client, call } => {
                net.tell(client, &ToClient::Answer { call, result: Ok("null".into()) });
            }
            Waiter::Journal => {}
        }
    }

    fn start(&mut self, net: &mut Net, key: Key) {
        let start = std::mem::replace(&mut self.subscriptions.slab[key].start, Start::Started);
        if start != Start::Started {
            for feed in self.feeds.iter_mut() {
                feed.start(context!(self, net), key);
                feed.schedule(context!(self, net));
            }
            self.tell_position(net, key);
        }
    }

    fn tell_position(&mut self, net: &mut Net, key: Key) {
        let subscription = &mut self.subscriptions.slab[key];
        if !subscription.outlet.has_backlog() {
            subscription.has_moved = false;
            subscription.outlet.tell(net, Update::Moved(self.feeds.position_of(key, subscription)));
        }
    }

    /// Closes the subscriptions that have drained.
    pub fn end_drains(&mut self, net: &mut Net) {
        for (client, number) in std::mem::take(&mut self.draining) {
            let Some(key) = self.clients.key(client, number) else { continue };
            let subscription = &self.subscriptions.slab[key];
            let is_reached = |&(journal, head): &(JournalId, u64)| {
                self.feeds.get(journal).is_none_or(|feed| {
                    let is_there = feed.cursor_of(key).map_or(!feed.is_reachable(), |c| c >= head);
                    is_there || feed.is_settled(key)
                })
            };
            if subscription.drain_to.iter().flatten().all(is_reached)
                && !subscription.outlet.has_backlog()
            {
                self.close(net, client, number, None);
            } else {
                self.draining.push((client, number));
            }
        }
    }

    pub fn needs_sweep(&self) -> bool {
        self.subscriptions.needs_sweep()
    }

    pub fn sweep(&mut self, own: &mut Announcer) {
        self.subscriptions.sweep(own);
    }
}

/// Whether there are advertisements, and none of them can match the filter.
fn is_unoffered<'a>(filter: Option<&Text>, offers: impl Iterator<Item = &'a Normal>) -> bool {
    let mut offers = offers.peekable();
    let filter = offers.peek().and_then(|_| Filter::parse(filter?).ok());
    filter
        .map(|filter| Normal::new(&filter))
        .is_some_and(|wanted| !offers.any(|o| o.overlaps(&wanted)))
}
