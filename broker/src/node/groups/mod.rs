//! The members that share one subscription, and which of them gets each event.

mod absence;
mod dispatch;
mod settling;
mod worker;

use std::time::Duration;

use bfsiena_model::{AttributePath, Filter};
use bfsiena_wire::{
    GROUP_SLOTS, Gap, GroupId, JournalId, Policy, Position, PublisherId, RecentPublishers, Run,
    Selection, SubscriptionId, Text, Update, Watermark,
};
use xxhash_rust::xxh3::xxh3_64;

use self::absence::{Absent, MEMBER_LOST};
use self::settling::Return;
use self::worker::{Standing, Worker};
use crate::node::egress::ConnectionId;
use crate::node::outlet::{ByPublisher, Digest, Outlet};
use crate::node::overlay::Net;
use crate::node::queue::{Identity, Lane, Queue};

/// The most members of one group.
pub const MAX_MEMBERS: usize = 1_000;
/// A durable subscription that has finished no job for this long holds back nobody.
const STUCK_AFTER: Duration = Duration::from_secs(10);

pub struct Group {
    pub id: GroupId,
    /// Only a durable group has one.
    pub queue: Option<Box<Queue>>,
    pub policy: Policy,
    /// As its members ask for it, before any access rule. A set has none.
    pub filter: Option<Filter>,
    key: Option<(Text, AttributePath)>,
    members: Vec<Member>,
    /// For each slot, the index of its member.
    slots: Vec<usize>,
    turn: usize,
    /// Whether any member has been given an event.
    has_delivered: bool,
    /// The group holds the position, so it is the one to drop what a publisher sends twice.
    publishers: RecentPublishers,
    /// The watermarks in force at its position, if it takes watermarks.
    watermarks: Option<ByPublisher<Watermark>>,
    /// Changes with every gap. A member that comes back to another value has missed one.
    epoch: u64,
    /// A gap that came while there was no member.
    untold: Option<Gap>,
    /// The members that were cut off and may come back, the earliest first.
    absent: Vec<Absent>,
}

struct Member {
    identity: Identity,
    outlet: Outlet,
    /// It has drained and gets no more, but has yet to say that it has everything.
    is_leaving: bool,
    slots: Vec<u16>,
    share: Vec<Run>,
    /// It counts only in a durable group.
    worker: Worker,
}

impl Group {
    pub fn new(net: &mut Net, id: GroupId, policy: Policy, has_watermarks: bool) -> Self {
        let (members, slots, publishers) = Default::default();
        let epoch = net.rng.u64(..);
        Self {
            queue: None,
            id,
            policy,
            filter: None,
            key: None,
            members,
            slots,
            turn: 0,
            has_delivered: false,
            publishers,
            watermarks: has_watermarks.then(ByPublisher::default),
            epoch,
            untold: None,
            absent: Vec::new(),
        }
    }

    pub fn key(&self) -> Option<&Text> {
        self.key.as_ref().map(|(text, _)| text)
    }

    pub fn set_key(&mut self, net: &mut Net, key: Option<(Text, AttributePath)>) {
        if self.queue.is_some() && self.key() != key.as_ref().map(|(text, _)| text) {
            let held = self.members.iter().flat_map(|member| member.worker.holds.iter().copied());
            held.collect::<Vec<_>>().into_iter().for_each(|number| self.revoke(net, number));
            self.queue_mut().ledger.set_key(key.as_ref().map(|(_, path)| path.clone()));
        }
        self.key = key;
        self.assign(net, false);
    }

    /// If durable, drops the jobs that a new filter or access rule does not let through.
    pub fn narrow(&mut self, net: &mut Net, filter: &Filter) {
        for number in
            self.queue.as_mut().map(|queue| queue.narrow(filter.clone())).unwrap_or_default()
        {
            self.revoke(net, number);
            self.queue_mut().ledger.remove(number);
        }
    }

    /// The members that may be given jobs before the next save, and how many they want.
    pub fn crew(&self) -> (Vec<Identity>, u64) {
        let is_closing = self.queue.as_ref().is_some_and(|queue| queue.is_closing);
        let crew = self
            .members
            .iter()
            .filter(|m| m.worker.is_active && !is_closing || !m.worker.holds.is_empty());
        let wanted =
            crew.clone().map(|member| member.worker.wanted.max(1)).fold(0, u64::saturating_add);
        (crew.map(|member| member.identity).collect(), if is_closing { 0 } else { wanted })
    }

    /// For each member: its connection, how many jobs it holds, and since when it has held the first.
    pub fn loads(&self) -> impl Iterator<Item = (ConnectionId, usize, Option<Duration>)> {
        self.members.iter().map(|Member { outlet, worker, .. }| {
            let since = worker.holds.first().map(|&number| self.hold_of(number).since);
            (outlet.window.connection, worker.holds.len(), since)
        })
    }

    /// Whether a member has been sent its share of the jobs before `end`.
    pub fn has_served(&self, connection: ConnectionId, id: SubscriptionId, end: u64) -> bool {
        !self.has_absences()
            && self.find(connection, id).is_none_or(|at| self.has_dispatched(at, end))
    }

    pub fn has_room_for(&self, identity: Identity) -> bool {
        self.members.len() < MAX_MEMBERS || self.members.iter().any(|m| m.identity == identity)
    }

    pub fn outlets(&self) -> impl Iterator<Item = &Outlet> {
        self.members.iter().map(|member| &member.outlet)
    }

    pub fn outlets_mut(&mut self) -> impl Iterator<Item = &mut Outlet> {
        self.members.iter_mut().map(|member| &mut member.outlet)
    }

    /// Adds a member. If it is already here on a connection that it has given up, that place is
    /// returned, for the caller to forget.
    pub fn join(
        &mut self,
        net: &mut Net,
        identity: Identity,
        mut outlet: Outlet,
    ) -> Option<ConnectionId> {
        let mut worker = Worker::new(net.egress.version(outlet.window.connection), net.now.uptime);
        let old = self.position(identity);
        if let Some(at) = old {
            // One that asks for its jobs will say which of these it has begun.
            match worker.standing {
                Standing::Unasking => self.take_all_back(net, at, Return::Lost),
                _ => std::mem::swap(&mut worker.holds, &mut self.members[at].worker.holds),
            }
            worker.is_exclusive = self.members[at].worker.is_exclusive;
            worker.is_active |= self.members[at].worker.is_active;
        }
        let old = old.map(|at| self.members.remove(at).outlet);
        let replaced = old.as_ref().map(|old| old.window.connection);
        let before = old.or_else(|| self.end_absence(identity));
        let is_back = before.is_some();
        if self.queue.is_none() {
            outlet.window.keep_unread();
            if before
                .is_some_and(|old| !outlet.window.follow(net, &old.window) || old.has_overflow())
            {
                self.tell_gap(net, &MEMBER_LOST);
            }
        }
        // Whoever takes over a deserted group should not have to wait for its gap.
        if self.members.is_empty() && !is_back {
            self.give_up(net, self.absent.len());
        }
        tracing::debug!(group = %self.id, is_back, "a member joins");
        outlet.tell(net, Update::Joined { epoch: self.epoch, home: net.name.clone() });
        for (epoch, gap) in self.queue.iter().flat_map(|queue| queue.gaps.told()) {
            outlet.tell_gap(net, gap.clone());
            outlet.tell(net, Update::Epoch(epoch));
        }
        // One that comes back finds out by the epoch.
        if let Some(gap) = self.untold.take().filter(|_| !is_back) {
            outlet.tell_gap(net, gap);
        }
        if let Some(in_force) = self.watermarks.as_ref().filter(|kept| !kept.is_empty()) {
            let latest =
                in_force.iter().map(|(publisher, watermark)| (publisher, watermark.clone()));
            outlet.tell(net, Update::Watermarks(latest.collect()));
        }
        assert!(self.members.len() < MAX_MEMBERS, "a member is let in only if there is room");
        self.members.push(Member {
            identity,
            outlet,
            is_leaving: false,
            slots: vec![],
            share: vec![],
            worker,
        });
        // One that comes back before it was missed finds its keys where it left them.
        self.assign(net, replaced.is_some() || is_back && self.members.len() == 1);
        replaced
    }

    /// Goes on from where a group of the same name stood when its owner shut down.
    pub fn continue_from(&mut self, position: &Position) {
        self.epoch = position.epoch();
    }

    /// Gives a member no more events.
    pub fn retire(&mut self, net: &mut Net, connection: ConnectionId, id: SubscriptionId) {
        if let Some(at) = self.find(connection, id) {
            self.members[at].is_leaving = true;
            self.assign(net, false);
        }
    }

    /// Removes a member, and says whether the group is at its end. It is not while one that was cut
    /// off may come back.
    pub fn leave(
        &mut self,
        net: &mut Net,
        connection: ConnectionId,
        id: SubscriptionId,
        is_cut_off: bool,
    ) -> bool {
        let Some(at) = self.find(connection, id) else { return false };
        self.take_all_back(net, at, if is_cut_off { Return::Lost } else { Return::Unused });
        let Member { identity, outlet, is_leaving, .. } = self.members.remove(at);
        tracing::debug!(group = %self.id, is_cut_off, "a member leaves");
        if self.queue.is_some() {
            self.assign(net, false);
            return false;
        }
        let may_return = is_cut_off && !is_leaving;
        if may_return {
            self.note_absence(net, identity, outlet);
        } else if outlet.window.unread() > 0 || outlet.has_overflow() {
            self.tell_gap(net, &MEMBER_LOST);
        }
        self.assign(net, false);
        self.members.is_empty() && self.absent.is_empty()
    }

    pub fn tell_gap(&mut self, net: &mut Net, gap: &Gap) {
        if let Some(queue) = &mut self.queue {
            return queue.note_gap(gap.clone());
        }
        self.epoch = self.epoch.wrapping_add(1);
        self.untold = self.members.is_empty().then(|| gap.clone());
        for member in &mut self.members {
            member.outlet.tell_gap(net, gap.clone());
            member.outlet.tell(net, Update::Epoch(self.epoch));
        }
    }

    /// Shares events out. False means that none was taken, because a member that must wait is full,
    /// or because they must be stored first.
    pub fn offer(&mut self, net: &mut Net, journal: JournalId, events: Selection<'_>) -> bool {
        let candidates = if self.queue.is_some() { Vec::new() } else { self.candidates(net) };
        if candidates.is_empty() {
            return false;
        }
        let publisher = events.source.origin.publisher;
        let seen = self.publishers.advance(publisher, 0).unwrap_or(0);
        let last = events.runs.last().map_or(0, |run| events.source.number(run.last()));
        if let Some(watermark) = self.watermarks.as_ref().and_then(|_| events.watermark()) {
            if last > seen {
                self.note(publisher, watermark);
                // A full member keeps it for later, so that it holds back nobody.
                let active = self.members.iter_mut().filter(|member| !member.is_leaving);
                active.for_each(|member| member.outlet.push(net, (journal, 0), events));
            }
            self.publishers.advance(publisher, last);
            return true;
        }
        self.members.iter_mut().for_each(|member| member.share.clear());
        for (run, event) in
            events.events().filter(|(run, _)| events.source.number(run.first) > seen)
        {
            let member = match &self.key {
                Some((_, path)) => self.slots[Digest::of(path, event).map_or(0, Digest::slot)],
                None => {
                    self.turn = self.turn.wrapping_add(1);
                    candidates[self.turn % candidates.len()]
                }
            };
            run.append_to(&mut self.members[member].share);
        }
        let is_full =
            |member: &Member| !member.share.is_empty() && member.outlet.window.room(net) == 0;
        if self.policy == Policy::Wait && self.members.iter().any(is_full) {
            return false;
        }
        for member in self.members.iter_mut().filter(|member| !member.share.is_empty()) {
            member.outlet.push(net, (journal, 0), events.with(&member.share, events.labels));
            self.has_delivered = true;
        }
        self.publishers.advance(publisher, last);
        true
    }

    /// Keeps a watermark for the members that join later. A withdrawal is kept too, since a member
    /// that comes back may have missed it.
    pub fn note(&mut self, publisher: PublisherId, watermark: Watermark) {
        if let Some(latest) = &mut self.watermarks {
            latest.insert(publisher, watermark);
        }
    }

    /// By key, the group is as slow as its slowest member; in turn, as fast as its fastest.
    pub fn is_reading(&self, net: &Net) -> bool {
        if let Some(queue) = &self.queue {
            let is_moving = queue.len() == 0 || net.now.since(queue.moved_at) < STUCK_AFTER;
            return is_moving && self.active().next().is_some();
        }
        let reading = self.active().map(|(_, member)| member.outlet.is_reading(net));
        (if self.key.is_some() { reading.min() } else { reading.max() }) == Some(true)
    }

    /// Whether it is durable, and has nobody to tell of anything.
    pub fn is_detached(&self) -> bool {
        self.id.is_durable && self.members.is_empty()
    }

    fn active(&self) -> impl Iterator<Item = (usize, &Member)> + Clone {
        let is_active = |m: &Member| !m.is_leaving && (self.queue.is_none() || m.worker.is_active);
        self.members.iter().enumerate().filter(move |(_, member)| is_active(member))
    }

    /// The members to take turns: those that have room and are reading, if there are any.
    fn candidates(&self, net: &Net) -> Vec<usize> {
        let rank =
            |Member { outlet, .. }: &Member| (outlet.window.room(net) > 0, outlet.is_reading(net));
        let best = self.active().map(|(_, member)| rank(member)).max();
        self.active().filter(|(_, member)| Some(rank(member)) == best).map(|(at, _)| at).collect()
    }

    /// Gives each slot to the member that hashes highest with it, so few move when members do.
    fn assign(&mut self, net: &mut Net, is_return: bool) {
        let is_handover = self.has_delivered && !is_return;
        let weight = |slot: u64, &Member { identity: (client, id), .. }: &Member| {
            xxh3_64([slot, client.0, id.0].map(u64::to_le_bytes).as_flattened())
        };
        let owner =
            |slot| self.active().max_by_key(|(_, member)| weight(slot, member)).map(|(at, _)| at);
        self.slots =
            (0..GROUP_SLOTS.into()).filter(|_| self.key.is_some()).filter_map(owner).collect();
        if let Some(queue) = &mut self.queue {
            let lanes = self.slots.iter().map(|&at| (at as Lane, self.members[at].identity));
            queue.ledger.set_lanes(lanes.collect());
        }
        for (at, member) in self.members.iter_mut().enumerate() {
            let slots: Vec<u16> =
                (0..).zip(&self.slots).filter(|&(_, &m)| m == at).map(|(s, _)| s).collect();
            if slots != member.slots {
                member.slots.clone_from(&slots);
                member.outlet.tell(net, Update::Assigned { slots, is_handover });
            }
        }
    }

    fn position(&self, identity: Identity) -> Option<usize> {
        self.members.iter().position(|member| member.identity == identity)
    }

    fn find(&self, connection: ConnectionId, id: SubscriptionId) -> Option<usize> {
        self.outlets().position(|outlet| outlet.window.is(connection, id))
    }
}
