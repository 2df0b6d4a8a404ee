//! Keeps a copy of every home's table. Each comes from the neighbour on the way to its home.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use bfsiena_routing::Normal;
use bfsiena_routing::router::{HERE, Router, Slot};
use bfsiena_routing::table::{self, Follower, Table};
use bfsiena_routing::topology::MAX_BROKERS;
use bfsiena_wire::{BrokerId, Delta, Entry, LinkMessage, TablePart, Want};

use super::{Net, PeerError};
use crate::node::egress::ConnectionId;

pub struct Tables {
    /// This broker's own is among them.
    copies: BTreeMap<BrokerId, Copy>,
    followers: BTreeMap<ConnectionId, Followers>,
    /// Homes that wait to hear that their table is here. One answer covers many versions.
    unacknowledged: BTreeSet<BrokerId>,
    last_request: u64,
    /// From the start until it is first in step: the version that each broker has said it has.
    awaited: Option<BTreeMap<BrokerId, u64>>,
}

struct Copy {
    table: Table,
    slot: Slot,
    /// The link on which it was asked for, and the number of that request.
    source: Option<(ConnectionId, u64)>,
    /// The highest version that the home has been seen to rely on.
    needed: u64,
}

/// The tables that the peer on one link copies from here.
struct Followers {
    peer: BrokerId,
    by_home: BTreeMap<BrokerId, Follower>,
    /// Those that may have a part to send.
    due: BTreeSet<BrokerId>,
    /// The last one served, so that a large table does not starve the others.
    turn: BrokerId,
}

impl Tables {
    pub fn new(me: BrokerId) -> Self {
        Self {
            copies: [(me, Copy::new(HERE))].into(),
            followers: BTreeMap::new(),
            unacknowledged: BTreeSet::new(),
            last_request: 0,
            awaited: Some(BTreeMap::new()),
        }
    }

    pub fn get(&self, home: BrokerId) -> Option<&Table> {
        self.copies.get(&home).map(|copy| &copy.table)
    }

    /// The router's slot for a home, if its table is here in at least this version.
    pub fn slot_at(&self, home: BrokerId, version: u64) -> Option<Slot> {
        self.copies.get(&home).filter(|copy| copy.table.version() >= version).map(|copy| copy.slot)
    }

    pub fn is_in_step(&self, net: &Net) -> bool {
        let mut copies = net.tree.routes().iter().filter_map(|(home, _)| self.copies.get(home));
        self.awaited.is_none() && copies.all(|copy| copy.table.version() >= copy.needed)
    }

    pub fn note_version(&mut self, home: BrokerId, version: u64) {
        self.awaited.iter_mut().for_each(|awaited| _ = awaited.entry(home).or_insert(version));
    }

    /// A broker that has just started cannot tell an empty table from one that is still to come,
    /// so it asks each home for its version.
    pub fn get_in_step(&mut self, net: &mut Net) {
        let Some(awaited) = &self.awaited else { return };
        let homes: Vec<_> = net.tree.routes().iter().map(|&(home, _)| home).collect();
        let is_here = |home| awaited.get(home).is_some_and(|&v| self.slot_at(*home, v).is_some());
        if net.has_tried_peers() && homes.iter().all(is_here) {
            self.awaited = None;
            return;
        }
        for home in homes.into_iter().filter(|home| !awaited.contains_key(home)) {
            net.send(home, bfsiena_wire::Routed::RemindAck);
        }
    }

    /// Whether a home has subscribers for which publishers should wait.
    pub fn holds(&self, home: BrokerId) -> bool {
        self.get(home).is_some_and(|table| table.declarations().any(|(e, _)| *e == Entry::Holds))
    }

    /// The entries other than filters of all homes within reach, with their normal form if any.
    pub fn declarations(
        &self,
        net: &Net,
    ) -> impl Iterator<Item = (BrokerId, &Entry, Option<&Normal>)> {
        let within_reach = self.copies.iter().filter(|&(&home, _)| net.tree.contains(home));
        within_reach.flat_map(|(&home, copy)| {
            copy.table.declarations().map(move |(entry, normal)| (home, entry, normal.as_ref()))
        })
    }

    /// Asks for each table from where the new tree says that it comes.
    pub fn follow(&mut self, net: &mut Net, router: &mut Router) {
        for &(home, _) in net.tree.routes() {
            self.copies.entry(home).or_insert_with(|| Copy::new(router.add_home(home)));
        }
        let mut wants: BTreeMap<ConnectionId, Vec<_>> = BTreeMap::new();
        for (&home, copy) in &mut self.copies {
            copy.update(home, net, router);
            let upstream = net.link_toward(home).map(|link| link.connection);
            if upstream == copy.source.map(|(connection, _)| connection) {
                continue;
            }
            if let Some((old, _)) = copy.source {
                wants.entry(old).or_default().push((home, None));
            }
            tracing::debug!(?home, ?upstream, "a table has a new source");
            self.last_request += 1;
            copy.source = upstream.map(|connection| (connection, self.last_request));
            if let Some((new, request)) = copy.source {
                wants.entry(new).or_default().push((home, Some(copy.table.want(request))));
            }
        }
        for (connection, wants) in wants {
            net.egress.outbox(connection).push(&LinkMessage::Want(wants));
        }
    }

    /// A peer says which tables it wants from here.
    pub fn serve(
        &mut self,
        net: &mut Net,
        (peer, connection): (BrokerId, ConnectionId),
        wants: Vec<(BrokerId, Option<Want>)>,
    ) {
        let new = || Followers { peer, by_home: BTreeMap::new(), due: BTreeSet::new(), turn: peer };
        let followers = self.followers.entry(connection).or_insert_with(new);
        for (home, want) in wants {
            followers.by_home.remove(&home);
            if let Some(want) = want.filter(|_| followers.by_home.len() < MAX_BROKERS) {
                followers.by_home.insert(home, Follower::new(want));
                followers.due.insert(home);
            }
        }
        self.pump(net, connection);
    }

    /// Applies a part of another home's table, unless it answers a request that has been replaced.
    pub fn receive(
        &mut self,
        net: &mut Net,
        router: &mut Router,
        (home, source): (BrokerId, (ConnectionId, u64)),
        part: &TablePart,
        normals: Vec<Option<Normal>>,
    ) -> Result<(), PeerError> {
        if self.copies.get(&home).is_none_or(|copy| copy.source != Some(source)) {
            return Ok(());
        }
        if !self.apply(net, router, home, part, normals) {
            return Err(PeerError::TableOutOfStep(net.topology.name(home)));
        }
        let is_awaited = match part {
            TablePart::Delta(delta) => delta.acknowledge,
            TablePart::Snapshot { last, .. } => *last,
        };
        if is_awaited {
            self.owe_acknowledgement(home);
        }
        Ok(())
    }

    /// Makes a new version of this broker's own table. Its filters are matched elsewhere.
    pub fn announce(&mut self, net: &mut Net, router: &mut Router, delta: Delta) {
        let declared = |(_, entry): &(u64, Entry)| match entry {
            Entry::Filter(_) => None,
            _ => table::normalise(entry),
        };
        let normals = delta.added.iter().map(declared).collect();
        let fits = self.apply(net, router, net.me, &TablePart::Delta(delta.into()), normals);
        assert!(fits, "a home's own versions follow each other");
    }

    /// A home relies on this version, so an older copy must not keep events from it.
    pub fn require(&mut self, net: &Net, router: &mut Router, home: BrokerId, version: u64) {
        if let Some(copy) = self.copies.get_mut(&home) {
            copy.needed = copy.needed.max(version);
            copy.update(home, net, router);
        }
    }

    pub fn owe_acknowledgement(&mut self, home: BrokerId) {
        if self.copies.contains_key(&home) {
            self.unacknowledged.insert(home);
        }
    }

    pub fn owes_acknowledgements(&self) -> bool {
        !self.unacknowledged.is_empty()
    }

    pub fn take_unacknowledged(&mut self) -> BTreeSet<BrokerId> {
        std::mem::take(&mut self.unacknowledged)
    }

    /// Sends parts on a link for as long as it has credit.
    pub fn pump(&mut self, net: &mut Net, connection: ConnectionId) {
        if let Some(followers) = self.followers.get_mut(&connection) {
            followers.pump(net, connection, &self.copies);
        }
    }

    pub fn disconnect(&mut self, connection: ConnectionId) {
        self.followers.remove(&connection);
    }

    pub fn forget(&mut self, router: &mut Router, home: BrokerId) {
        if let Some(Copy { table, slot, .. }) = self.copies.remove(&home) {
            table.dissolve(&mut router.installer(slot));
            router.remove_home(slot);
        }
    }

    fn apply(
        &mut self,
        net: &mut Net,
        router: &mut Router,
        home: BrokerId,
        part: &TablePart,
        normals: Vec<Option<Normal>>,
    ) -> bool {
        let Some(copy) = self.copies.get_mut(&home) else { return false };
        let fits = copy.table.apply(part, normals, &mut router.installer(copy.slot));
        copy.update(home, net, router);
        for (&connection, followers) in &mut self.followers {
            if followers.by_home.contains_key(&home) {
                followers.due.insert(home);
                followers.pump(net, connection, &self.copies);
            }
        }
        fits
    }
}

impl Copy {
    fn new(slot: Slot) -> Self {
        Self { table: Table::default(), slot, source: None, needed: 0 }
    }

    fn update(&self, home: BrokerId, net: &Net, router: &mut Router) {
        let neighbour = net.tree.route(home).map(|r| r.neighbour);
        let version = self.table.version();
        router.update_home(self.slot, neighbour, version, version < self.needed);
    }
}

impl Followers {
    fn pump(&mut self, net: &mut Net, connection: ConnectionId, copies: &BTreeMap<BrokerId, Copy>) {
        let Some(link) = net.links.get_mut(&self.peer).filter(|l| l.connection == connection)
        else {
            return;
        };
        while link.has_room_for_tables() {
            let mut later = self.due.range((Bound::Excluded(self.turn), Bound::Unbounded));
            let Some(&home) = later.next().or(self.due.first()) else { return };
            self.turn = home;
            if let (Some(follower), Some(copy)) = (self.by_home.get_mut(&home), copies.get(&home))
                && let Some(part) = follower.next(&copy.table)
            {
                link.send_table(&mut net.egress, home, follower.request(), part);
            } else {
                self.due.remove(&home);
            }
        }
    }
}
