//! Finds the one home that owns a group, joins members at other brokers to it, and keeps the
//! durable ones in the log.
//!
//! A home claims a group in its table, and the oldest claim within reach wins.

mod dead_letters;
mod durables;
mod homes;
mod tunnels;

use std::collections::BTreeMap;
use std::time::Duration;

use bfsiena_wire::{BrokerId, Entry, GroupId, Join, TablePart, Text, ToBroker};

pub use self::durables::Durables;
use self::homes::Course;
use self::tunnels::{Tunnels, rejoin};
use crate::node::egress::{ConnectionId, Role};
use crate::node::home::{Home, Wait, Waiter, refuse};
use crate::node::log::Log;
use crate::node::matcher::Indexes;
use crate::node::overlay::{Net, Tables};
use crate::store::Opened;

/// How long a claim that is known everywhere waits for the tables of its possible rivals.
const PATIENCE: Duration = Duration::from_secs(3);
/// The most groups that one broker owns, and the most tunnels of one connection.
const MAX_CLAIMS: usize = 2_000;
const MAX_TUNNELS: usize = 1_000;

/// The parts beneath this one.
pub struct Context<'a> {
    pub net: &'a mut Net,
    pub tables: &'a mut Tables,
    pub log: &'a mut Log,
    pub home: &'a mut Home,
}

#[derive(Default)]
pub struct Claims {
    claims: BTreeMap<GroupId, Claim>,
    /// For each broker, the version of its table when it last acknowledged this one's.
    rivals: BTreeMap<BrokerId, u64>,
    /// Something has happened that may decide a claim.
    is_review_due: bool,
    pub tunnels: Tunnels,
    pub durables: Durables,
}

struct Claim {
    entry: u64,
    born: u64,
    /// When the network had acknowledged it.
    known_at: Option<Duration>,
    /// The network knew a durable subscription of this name when the claim was made.
    is_missed: bool,
    /// Members that wait to learn whether it holds.
    waiting: Vec<(ConnectionId, Box<Join>)>,
}

/// Why a member gets to no group.
#[derive(Debug, thiserror::Error)]
enum JoinError {
    #[error("a connection joins at most {MAX_TUNNELS} groups of other brokers")]
    TooManyTunnels,
    #[error("a broker owns at most {MAX_CLAIMS} groups")]
    TooManyClaims,
    #[error("{0} has been deleted, or `{1}` has lost its disk")]
    Gone(GroupId, Text),
    #[error("{0} is at `{1}`, which is out of reach; wait for it, or delete the name")]
    HomeAway(GroupId, Text),
    #[error("`{1}` has no data folder to keep {0} in; start it with --data")]
    NoDataFolder(GroupId, Text),
}

impl Context<'_> {
    fn announce(&mut self, indexes: &mut Indexes, wait: Option<Wait>) {
        self.home.announce(self.net, self.tables, indexes, wait);
    }
}

impl Claims {
    /// Brings back the durable subscriptions of an earlier run, and the claims that held then.
    pub fn restore(&mut self, cx: &mut Context<'_>, indexes: &mut Indexes, data: &Opened) {
        for (group, born) in self.durables.restore(cx, &mut indexes.own, data) {
            let entry = indexes.own.declare(Entry::Claim { group: group.clone(), born });
            let known_at = Some(Duration::ZERO);
            self.claims.insert(
                group,
                Claim { entry, born, known_at, is_missed: false, waiting: Vec::new() },
            );
        }
        cx.announce(indexes, None);
        self.claims.keys().for_each(|id| cx.home.resume(cx.net, id));
    }

    /// The memberships of a client that are not at its home, or not yet.
    pub fn load(&self, client: ConnectionId) -> usize {
        let waiting = self.claims.values().flat_map(|claim| &claim.waiting);
        self.tunnels.count(client) + waiting.filter(|(id, _)| *id == client).count()
    }

    pub fn note_rival(&mut self, broker: BrokerId, version: u64) {
        if self.claims.values().any(|claim| claim.known_at.is_none()) {
            self.rivals.insert(broker, version);
        }
    }

    /// The network has acknowledged a claim.
    pub fn note_known(&mut self, name: &GroupId, born: u64, uptime: Duration) {
        if let Some(claim) = self.claims.get_mut(name).filter(|claim| claim.born == born) {
            claim.known_at = Some(uptime);
            self.is_review_due = true;
        }
    }

    /// A part of a table has come, which may hold a rival's claim or show that it has none.
    pub fn note_part(&mut self, part: &TablePart) {
        let has_claim =
            || part.entries().iter().any(|(_, entry)| matches!(entry, Entry::Claim { .. }));
        self.is_review_due |= !self.rivals.is_empty() || has_claim();
    }

    pub fn ask_for_review(&mut self) {
        self.is_review_due = true;
    }

    pub fn needs_review(&self) -> bool {
        self.is_review_due
    }

    /// Keeps the promises whose saves have ended, and begins the saves that are due.
    pub fn save_durables(&mut self, cx: &mut Context<'_>) {
        self.is_review_due |= self.durables.save(cx, |id| Some(self.claims.get(id)?.born));
    }

    /// Passes on a client's message if it concerns a group that is owned elsewhere, or one whose
    /// owner is not known yet. Otherwise it is given back.
    pub fn divert(
        &mut self,
        net: &mut Net,
        client: ConnectionId,
        message: ToBroker,
    ) -> Option<ToBroker> {
        let subscription = match &message {
            ToBroker::Read { subscription, .. }
            | ToBroker::Drain(subscription)
            | ToBroker::Unsubscribe(subscription) => *subscription,
            ToBroker::Join(join) => join.settings.subscription,
            ToBroker::Acknowledge(message) => message.subscription,
            ToBroker::Work(work) => work.subscription,
            ToBroker::Amend(amendment) => amendment.change.subscription,
            _ => return Some(message),
        };
        if matches!(message, ToBroker::Unsubscribe(_) | ToBroker::Join(_)) {
            self.stop_waiting(|id, join| {
                id == client && join.settings.subscription == subscription
            });
        }
        self.tunnels.pass_on(net, (client, subscription), message)
    }

    /// Forgets what a client that has gone had to do with groups.
    pub fn disconnect(&mut self, net: &mut Net, client: ConnectionId) {
        self.stop_waiting(|id, _| id == client);
        self.tunnels.disconnect(net, client);
    }

    pub fn join(
        &mut self,
        cx: &mut Context<'_>,
        indexes: &mut Indexes,
        client: ConnectionId,
        join: Box<Join>,
    ) {
        let is_tunnelled = cx.net.egress.role(client) == Role::Tunnel;
        let number = join.settings.subscription;
        let mut owner = owners(cx, Some(&join.group)).into_values().next();
        match self.durables.course(cx, &join, owner.is_some()) {
            Ok(Course::ByClaims) => {}
            Ok(Course::To(home)) => owner = Some(home),
            Ok(Course::Later) => return rejoin(cx.net, (client, number)),
            Err(_) if is_tunnelled && join.home.is_none() => {}
            Err(reason) => return refuse(cx.net, client, number, &reason),
        }
        tracing::debug!(group = %join.group, ?owner, "looking for a member's group");
        match owner {
            Some(owner) if owner == cx.net.me && cx.home.has_group(&join.group) => {
                self.admit(cx, indexes, client, &join)
            }
            Some(owner) if owner == cx.net.me => {
                let claim = self.claims.entry(join.group.clone());
                claim.and_modify(|claim| claim.waiting.push((client, join)));
                self.is_review_due = true;
            }
            _ if is_tunnelled => rejoin(cx.net, (client, number)),
            Some(_) if self.tunnels.count(client) >= MAX_TUNNELS => {
                refuse(cx.net, client, number, &JoinError::TooManyTunnels)
            }
            None if self.claims.len() >= MAX_CLAIMS => {
                refuse(cx.net, client, number, &JoinError::TooManyClaims)
            }
            Some(owner) => self.tunnels.open(cx, owner, client, join),
            None => self.claim(cx, indexes, client, join),
        }
    }

    /// Takes up the claims that have held, and gives up those that have lost or are of no use.
    pub fn review(&mut self, cx: &mut Context<'_>, indexes: &mut Indexes) {
        // Whoever claimed the same group before it heard of ours has said so by this version.
        let has_heard_rivals = self.rivals.iter().all(|(&broker, &version)| {
            !cx.net.tree.contains(broker) || cx.tables.slot_at(broker, version).is_some()
        });
        self.is_review_due = false;
        self.durables.homes.review(cx, &mut indexes.own);
        let owners = if self.claims.is_empty() { BTreeMap::new() } else { owners(cx, None) };
        for name in self.claims.keys().cloned().collect::<Vec<_>>() {
            let has_lost = owners.get(&name) != Some(&cx.net.me);
            let Some(claim) = self.claims.get_mut(&name) else { continue };
            let is_decided = claim
                .known_at
                .is_some_and(|at| has_heard_rivals || cx.net.now.since(at) >= PATIENCE);
            if !has_lost && !is_decided {
                continue;
            }
            let mut waiting = std::mem::take(&mut claim.waiting);
            // Two durable subscriptions that were made in a partition both keep their positions.
            if has_lost && !name.is_durable {
                cx.home.disband(cx.net, &name);
            } else if !has_lost {
                waiting.drain(..).for_each(|(client, join)| self.admit(cx, indexes, client, &join));
            }
            if !cx.home.has_group(&name)
                && let Some(claim) = self.claims.remove(&name)
            {
                tracing::debug!(group = %name, has_lost, "giving up a claim");
                indexes.own.withdraw(claim.entry);
                cx.announce(indexes, None);
            }
            waiting.into_iter().for_each(|(client, join)| self.join(cx, indexes, client, join));
        }
        if self.claims.values().all(|claim| claim.waiting.is_empty()) {
            self.rivals.clear();
        }
    }

    fn claim(
        &mut self,
        cx: &mut Context<'_>,
        indexes: &mut Indexes,
        client: ConnectionId,
        join: Box<Join>,
    ) {
        let group = join.group.clone();
        let born = cx.net.topology.next_birth(cx.net.now);
        let patience = Duration::from_millis(join.round.deadline_ms.into());
        let entry = indexes.own.declare(Entry::Claim { group: group.clone(), born });
        let is_missed = self.durables.homes.misses(cx, &group);
        let claim = Claim { entry, born, known_at: None, is_missed, waiting: vec![(client, join)] };
        let earlier = self.claims.insert(group.clone(), claim);
        assert!(earlier.is_none(), "a group that has a claim has an owner");
        cx.announce(indexes, Some(Wait { waiter: Waiter::Claim { group, born }, patience }));
    }

    fn admit(
        &mut self,
        cx: &mut Context<'_>,
        indexes: &mut Indexes,
        client: ConnectionId,
        join: &Join,
    ) {
        let wait = cx.home.join(cx.net, &mut indexes.own, client, join);
        let is_missed = self.claims.get(&join.group).is_some_and(|claim| claim.is_missed);
        self.durables.note_attachment(cx, &join.group, is_missed);
        cx.announce(indexes, wait);
    }

    fn stop_waiting(&mut self, is_it: impl Fn(ConnectionId, &Join) -> bool) {
        for claim in self.claims.values_mut() {
            claim.waiting.retain(|(id, join)| !is_it(*id, join));
        }
    }
}

/// Who has the oldest claim within reach to each group, or to the `only` one.
fn owners(cx: &Context<'_>, only: Option<&GroupId>) -> BTreeMap<GroupId, BrokerId> {
    let mut oldest = BTreeMap::new();
    for (home, entry, _) in cx.tables.declarations(cx.net) {
        if let &Entry::Claim { ref group, born } = entry
            && only.is_none_or(|only| only == group)
        {
            let known = oldest.entry(group).or_insert((born, home));
            *known = (born, home).min(*known);
        }
    }
    oldest.into_iter().map(|(group, (_, home))| (group.clone(), home)).collect()
}
