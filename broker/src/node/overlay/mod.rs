//! The broker's place in the network, and the ways to send to a client or another broker.

mod challenge;
mod dials;
mod error;
mod link;
mod memory;
mod peering;
mod post;
mod tables;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bfsiena_routing::matches::Matches;
use bfsiena_routing::router::Router;
use bfsiena_routing::topology::{MAX_BROKERS, Topology};
use bfsiena_routing::tree::Tree;
use bfsiena_wire::{
    BatchHeader, BrokerId, Excerpt, LinkMessage, Now, Routed, Run, Selection, Text, ToClient, Way,
};

pub use self::error::PeerError;
pub use self::link::{EventCounts, Link};
pub use self::memory::Memory;
pub use self::tables::Tables;
use crate::Config;
use crate::access::{Gate, Nonce};
use crate::node::egress::{ConnectionId, Egress};

pub struct Net {
    pub me: BrokerId,
    pub name: Text,
    pub config: Config,
    /// The time of the input that is being handled.
    pub now: Now,
    pub rng: fastrand::Rng,
    pub gate: Arc<Gate>,
    /// What the proof of each broker that is being met must answer.
    challenges: BTreeMap<ConnectionId, Nonce>,
    pub tally: Tally,
    pub egress: Egress,
    pub links: BTreeMap<BrokerId, Link>,
    pub former_links: BTreeMap<Text, FormerLink>,
    pub dials: Vec<dials::Dial>,
    pub mail: post::Mail,
    pub topology: Topology,
    pub tree: Tree,
    /// Records have changed since `tree` was computed.
    pub is_tree_outdated: bool,
    /// What this broker has sent to itself: it is its own edge and home like any other.
    pub loopback: VecDeque<Loopback>,
    /// For each tree link, the runs of the batch at hand that it gets.
    shares: Vec<Vec<Run>>,
    last_serial: u64,
}

/// Counts since the start.
#[derive(Default)]
pub struct Tally {
    pub gaps: u64,
    pub events_rejected: u64,
    pub logins_denied: u64,
}

/// A link that is down.
pub struct FormerLink {
    pub events: EventCounts,
    pub reason: String,
    pub since: Duration,
}

pub enum Loopback {
    Routed(Routed),
    Replayed(BatchHeader, Option<Excerpt>),
}

/// The events of a live batch, and the homes that want them.
#[derive(Clone, Copy)]
pub struct Routing<'a> {
    pub events: Selection<'a>,
    pub homes: &'a Matches,
    /// The homes were found in this broker's copy of their tables, and not by the edge.
    pub by_content: bool,
}

impl Net {
    pub fn new(name: Text, config: Config, mut rng: fastrand::Rng, now: Now) -> Self {
        let me = BrokerId(rng.u64(..));
        let mut topology = Topology::new(me, name.clone());
        Self {
            me,
            name,
            now,
            rng,
            egress: Egress::default(),
            links: BTreeMap::new(),
            former_links: BTreeMap::new(),
            dials: config.peers.iter().cloned().map(dials::Dial::new).collect(),
            config,
            tree: topology.span(now),
            topology,
            mail: post::Mail::default(),
            is_tree_outdated: false,
            loopback: VecDeque::new(),
            shares: Vec::new(),
            last_serial: 0,
            gate: Arc::default(),
            challenges: BTreeMap::new(),
            tally: Tally::default(),
        }
    }

    /// How long a broker that is out of reach is remembered.
    pub fn memory(&self) -> Duration {
        self.config.give_up_after.saturating_add(self.config.forget_after)
    }

    /// Brings the tree up to date, and says whether it changed.
    pub fn span(&mut self) -> bool {
        self.is_tree_outdated = false;
        let tree = self.topology.span(self.now);
        self.reintroduce(&tree);
        let has_changed = tree.id() != self.tree.id();
        if has_changed {
            tracing::debug!(brokers = tree.routes().len() + 1, "the tree has changed");
            self.tree = tree;
            self.links.values_mut().for_each(Link::forget_ranges);
        }
        has_changed
    }

    /// A digest of the way to a broker, if there is one.
    pub fn path(&self, to: BrokerId) -> Option<u64> {
        if to == self.me { Some(0) } else { Some(self.tree.route(to)?.path) }
    }

    /// The other broker of this name, if it is within reach.
    pub fn find(&self, name: &Text) -> Option<BrokerId> {
        self.tree.routes().iter().map(|&(id, _)| id).find(|&id| self.topology.name(id) == *name)
    }

    /// A number that this broker has not used before.
    pub fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    pub fn tell(&mut self, client: ConnectionId, message: &ToClient) {
        self.egress.outbox(client).push(message);
    }

    /// Sends a message to any broker, this one included. It is lost if there is no way there.
    pub fn send(&mut self, to: BrokerId, message: Routed) {
        if to == self.me {
            self.loopback.push_back(Loopback::Routed(message));
        } else {
            self.relay(self.me, to, 0, message);
        }
    }

    /// Sends a message one link further.
    pub fn relay(&mut self, from: BrokerId, to: BrokerId, hops: u32, message: Routed) {
        if let Some(link) = self.link_toward(to).filter(|_| self.may_go_on(hops)) {
            let message = LinkMessage::Routed { from, to, hops: hops + 1, message };
            self.egress.outbox(link.connection).push(&message);
        } else {
            tracing::trace!(?to, hops, "dropping a message that has no way on");
        }
    }

    /// Sends a replayed batch one link further, or to this broker's own subscriptions.
    pub fn send_replayed(&mut self, mut header: BatchHeader, events: Option<Selection<'_>>) {
        let Way::Replay(replayed) = &mut header.way else { return };
        if replayed.home == self.me {
            let excerpt = events.map(Selection::share);
            return self.loopback.push_back(Loopback::Replayed(header, excerpt));
        }
        let next_hop = self.tree.next_hop(replayed.home).filter(|_| self.may_go_on(replayed.hops));
        if let Some(link) = next_hop.and_then(|peer| self.links.get_mut(&peer)) {
            replayed.hops += 1;
            link.send(&mut self.egress, &header, events);
        }
    }

    pub fn has_room_for_replay(&self, home: BrokerId) -> bool {
        home == self.me || self.link_toward(home).is_some_and(Link::has_room_for_replay)
    }

    /// Passes a live batch or mark to every tree link but the one to `from`, each with the events
    /// that homes beyond it want.
    pub fn forward(
        &mut self,
        router: &Router,
        from: BrokerId,
        header: &BatchHeader,
        routing: Option<Routing<'_>>,
    ) {
        let Way::Live(live) = &header.way else { return };
        self.shares.resize_with(self.tree.neighbours().len(), Vec::new);
        self.shares.iter_mut().for_each(Vec::clear);
        if let Some(Routing { events, homes, by_content }) = routing {
            for (run, homes) in homes.iter() {
                for link in homes.iter().filter_map(|&home| router.neighbour(home, &live.except)) {
                    let share = &mut self.shares[link];
                    if share.last().is_none_or(|last| last.last() < run.first) {
                        run.append_to(share);
                    }
                }
            }
            let stale = router.stale().filter(|_| by_content);
            for link in stale.filter_map(|home| router.neighbour(home, &live.except)) {
                events.runs.clone_into(&mut self.shares[link]);
            }
        }
        for (peer, share) in self.tree.neighbours().iter().zip(&self.shares) {
            if let Some(link) = self.links.get_mut(peer).filter(|_| *peer != from) {
                let events = routing.map(|all| all.events.with(share, all.events.labels));
                link.send_live(&mut self.egress, header, events);
            }
        }
    }

    pub fn link_toward(&self, broker: BrokerId) -> Option<&Link> {
        self.links.get(&self.tree.next_hop(broker)?)
    }

    fn may_go_on(&self, hops: u32) -> bool {
        (hops as usize) < MAX_BROKERS.min(2 * self.tree.routes().len() + 8)
    }
}
