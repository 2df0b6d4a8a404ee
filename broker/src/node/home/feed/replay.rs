//! A feed's two kinds of replay: the repair of the whole home, and the catch-up of subscriptions
//! that are behind it. Both end in step with the live batches, which follow them on the same path.

use std::ops::Bound;
use std::time::Duration;

use bfsiena_wire::{
    BatchHeader, BrokerId, Live, Purpose, ReplayFrom, ReplayRequest, Replayed, Routed, Text, Way,
};

use super::costly::Deferred;
use super::{Audience, Context, Feed, Key, Place, State};
use crate::node::home::deliver::Admission;
use crate::node::overlay::Net;

/// The most catch-ups in flight for one journal. Further subscriptions wait their turn. As many again
/// may be matched apart, since those can take minutes.
const MAX_CATCH_UPS: usize = 4;
/// A request is repeated when its replay has been silent for this long.
const PROBE_AFTER: Duration = Duration::from_secs(1);

/// A replay that has been asked for.
pub struct Asked {
    request: ReplayRequest,
    heard_at: Duration,
    received_bytes: u64,
}

pub struct CatchUp {
    asked: Asked,
    /// Where its subscriptions stand; `None` until the edge has turned their time into a number.
    pub cursor: Option<u64>,
    pub(super) deferred: Deferred,
}

impl Asked {
    fn send(&mut self, net: &mut Net, edge: Option<BrokerId>) {
        self.heard_at = net.now.uptime;
        self.request.tree = net.tree.id();
        if let ReplayFrom::Time { unix_us, age_us } = &mut self.request.from {
            *age_us = net.now.unix_us.saturating_sub(*unix_us);
        }
        if let Some(edge) = edge {
            net.send(edge, Routed::Replay(self.request.clone()));
        }
    }

    /// Raises the budget to a window beyond what has come, and returns it with the replay's id.
    pub fn grant(&mut self, window: &Window) -> (u64, u64) {
        self.request.budget_bytes =
            self.request.budget_bytes.max(self.received_bytes + window.bytes);
        (self.request.replay, self.request.budget_bytes)
    }

    fn needs_grant(&self, window: &Window) -> bool {
        self.request.budget_bytes.saturating_sub(self.received_bytes) <= window.bytes / 4 * 3
    }
}

/// How much a replay may have in flight. A hole in a replay means that a queue on the way has
/// overflowed, and asking for as much again would keep it overflowing.
pub struct Window {
    bytes: u64,
    limit_bytes: u64,
}

impl Window {
    pub fn new(net: &Net) -> Self {
        Self { bytes: net.config.link_window_bytes, limit_bytes: net.config.link_window_bytes }
    }

    fn shrink(&mut self) {
        self.bytes = (self.bytes / 4).max(1);
    }

    fn grow(&mut self, received_bytes: u64) {
        self.bytes = self.limit_bytes.min(self.bytes + received_bytes / 8);
    }
}

/// Receiving.
impl Feed {
    /// Decides whom a batch is for, if anyone. A batch that shows a hole starts a replay.
    pub fn accept(&mut self, cx: &mut Context<'_>, header: &BatchHeader) -> Option<Audience> {
        self.heard = self.heard.max(header.through);
        match (&header.way, &self.state) {
            (Way::Live(_), State::Live) if header.through <= self.cursor => None,
            (Way::Live(Live { except, .. }), State::Live) => {
                let is_for_us = !except.contains(&cx.net.me);
                self.accept_for_home(cx, is_for_us && header.after <= self.cursor)
            }
            (Way::Live(_), _) => None,
            (Way::Replay(way), State::Repairing(asked)) if asked.request.replay == way.replay => {
                if header.after > self.cursor {
                    self.window.shrink();
                }
                self.accept_for_home(cx, header.after <= self.cursor)
            }
            (Way::Replay(way), _) => self.accept_for_catch_up(cx, header, way),
        }
    }

    /// Moves the cursors of a batch's audience over its range, once its events are delivered.
    pub fn pass(
        &mut self,
        cx: &mut Context<'_>,
        audience: Audience,
        header: &BatchHeader,
        cost: u64,
    ) {
        let (last, lost) = match header.way {
            Way::Replay(way) => (way.last, way.lost),
            Way::Live(_) => (false, None),
        };
        self.window.grow(cost);
        if let Some(cause) = lost {
            let misses = |key| matches!(self.admit(audience, key), Admission::After(c) if c < header.through);
            for (_, subscription) in cx.subscriptions.open().filter(|&(key, _)| misses(key)) {
                subscription.tell_gap(cx.net, cause, &self.name);
            }
        }
        match audience {
            Audience::Home => {
                self.advance(self.cursor.max(header.through));
                let State::Repairing(asked) = &mut self.state else { return };
                asked.heard_at = cx.net.now.uptime;
                asked.received_bytes += cost;
                if last {
                    self.state = State::Live;
                } else if asked.needs_grant(&self.window) {
                    self.report(cx, true);
                }
            }
            Audience::CatchUp { replay, cursor } => {
                let cursor = cursor.max(header.through);
                if let Some(catch_up) = self.catch_ups.iter_mut().find(|c| c.is(replay)) {
                    catch_up.cursor = Some(cursor);
                    catch_up.asked.heard_at = cx.net.now.uptime;
                }
                if last && matches!(self.state, State::Idle) {
                    self.cursor = cursor;
                    self.repair(cx);
                }
                if last {
                    self.end_catch_up(cx, replay);
                    self.report(cx, false);
                }
            }
        }
    }

    fn accept_for_home(&mut self, cx: &mut Context<'_>, follows_on: bool) -> Option<Audience> {
        if !follows_on {
            self.repair(cx);
        }
        follows_on.then_some(Audience::Home)
    }

    fn accept_for_catch_up(
        &mut self,
        cx: &mut Context<'_>,
        header: &BatchHeader,
        way: &Replayed,
    ) -> Option<Audience> {
        let catch_up = self.catch_up(way.replay)?;
        let cursor = match (catch_up.cursor, catch_up.asked.request.from) {
            // The edge moves a start only if a client made up a number beyond the head.
            (_, ReplayFrom::After(asked)) if way.first && header.after < asked => {
                Some(header.after)
            }
            (None, _) => way.first.then_some(header.after),
            (cursor, _) => cursor.filter(|&cursor| header.after <= cursor),
        };
        if cursor.is_none() {
            self.window.shrink();
            self.end_catch_up(cx, way.replay);
        }
        Some(Audience::CatchUp { replay: way.replay, cursor: cursor? })
    }
}

/// Asking.
impl Feed {
    /// Asks for everything after the shared cursor, and ignores live batches until it has come.
    pub(super) fn repair(&mut self, cx: &mut Context<'_>) {
        tracing::debug!(edge = %self.name, self.cursor, "asking for a repair");
        let from = ReplayFrom::After(self.cursor);
        let budget_bytes = self.window.bytes;
        self.state = State::Repairing(self.ask(cx, from, Purpose::Repair, budget_bytes));
    }

    /// Starts catch-ups for subscriptions that are behind and have room. Those that stand at the
    /// same place share one, unless only some of them are costly.
    pub fn schedule(&mut self, cx: &mut Context<'_>) {
        while self.may_schedule && self.is_reachable() {
            let has_room = |is_costly: bool| {
                let alike = self.catch_ups.iter().filter(|c| c.deferred.is_used == is_costly);
                alike.count() < MAX_CATCH_UPS
            };
            let [for_ordinary, for_costly] = [false, true].map(has_room);
            if !(for_ordinary || for_costly && cx.subscriptions.costly().next().is_some()) {
                return;
            }
            let hungry = |(&key, place): (&Key, &Place)| {
                let Place::Behind { cursor, floor, awaits: None } = *place else { return None };
                let subscription = &cx.subscriptions.slab[key];
                (if subscription.is_costly() { for_costly } else { for_ordinary }).then_some(())?;
                let by_time = ReplayFrom::Time { unix_us: subscription.since_us, age_us: 0 };
                let from = cursor.map_or(by_time, ReplayFrom::After);
                Some((key, from, floor, subscription.receivers.appetite()?))
            };
            let later = self.places.range((Bound::Excluded(self.turn), Bound::Unbounded));
            let mut members: Vec<_> =
                later.chain(self.places.range(..=self.turn)).filter_map(hungry).collect();
            let Some(&(leader, from, ..)) = members.first() else {
                self.may_schedule = false;
                return;
            };
            let is_costly = |key: Key| cx.subscriptions.slab[key].is_costly();
            members.retain(|member| member.1 == from && is_costly(member.0) == is_costly(leader));
            let mut deferred = Deferred::default();
            deferred.is_used = is_costly(leader);
            tracing::debug!(edge = %self.name, ?from, members = members.len(), "asking for a catch-up");

            let filter_of = |key: Key| cx.subscriptions.slab[key].only_filter.as_ref();
            let is_shared = |filter: &&Text| members.iter().all(|m| filter_of(m.0) == Some(filter));
            let filter = filter_of(leader).filter(is_shared).cloned();
            let watermarks = members.iter().any(|m| cx.subscriptions.slab[m.0].has_watermarks);
            let purpose = Purpose::CatchUp { filter, watermarks };
            let appetites = members.iter().map(|member| member.3);
            let budget_bytes = appetites.fold(self.window.bytes, u64::min).max(1);
            let asked = self.ask(cx, from, purpose, budget_bytes);
            for (key, _, floor, _) in members {
                self.places.insert(key, Place::Fetching { replay: asked.request.replay, floor });
            }
            let cursor = if let ReplayFrom::After(cursor) = from { Some(cursor) } else { None };
            self.catch_ups.push(CatchUp { asked, cursor, deferred });
            self.turn = leader;
        }
    }

    /// Looks again for subscriptions that could catch up.
    pub fn reschedule(&mut self, cx: &mut Context<'_>) {
        self.may_schedule = true;
        self.schedule(cx);
    }

    /// Repeats the requests that have had no answer of late.
    pub fn probe(&mut self, net: &mut Net) {
        let repair = if let State::Repairing(asked) = &mut self.state { Some(asked) } else { None };
        let waiting = self.catch_ups.iter_mut().filter(|catch_up| catch_up.deferred.is_empty());
        for asked in waiting.map(|catch_up| &mut catch_up.asked).chain(repair) {
            if net.now.since(asked.heard_at) >= PROBE_AFTER {
                asked.send(net, self.edge);
            }
        }
    }

    /// A catch-up that selects by a subscription's only filter is of no use once that has changed.
    /// Nor is what has been matched for it and not delivered.
    pub fn filters_changed(&mut self, cx: &mut Context<'_>, key: Key, had_only_filter: bool) {
        let Some(&Place::Fetching { replay, .. }) = self.places.get(&key) else { return };
        if had_only_filter {
            self.end_catch_up(cx, replay);
        } else if let Some(deferred) = self.deferred(replay) {
            deferred.revision += 1;
            deferred.inquiry = None;
        }
    }

    pub(super) fn catch_up(&self, replay: u64) -> Option<&CatchUp> {
        self.catch_ups.iter().find(|catch_up| catch_up.is(replay))
    }

    pub(super) fn end_catch_ups(&mut self, cx: &mut Context<'_>) {
        for catch_up in std::mem::take(&mut self.catch_ups) {
            self.release(cx, &catch_up);
        }
        self.reschedule(cx);
    }

    fn end_catch_up(&mut self, cx: &mut Context<'_>, replay: u64) {
        if let Some(at) = self.catch_ups.iter().position(|catch_up| catch_up.is(replay)) {
            let catch_up = self.catch_ups.swap_remove(at);
            self.release(cx, &catch_up);
        }
        self.reschedule(cx);
    }

    fn release(&mut self, cx: &mut Context<'_>, catch_up: &CatchUp) {
        let members = self.places.iter().filter_map(|(&key, place)| match *place {
            Place::Fetching { replay, floor } if catch_up.is(replay) => Some((key, floor)),
            _ => None,
        });
        for (key, floor) in members.collect::<Vec<_>>() {
            self.place(cx, key, catch_up.cursor, floor);
        }
    }

    fn ask(
        &self,
        cx: &mut Context<'_>,
        from: ReplayFrom,
        purpose: Purpose,
        budget_bytes: u64,
    ) -> Asked {
        let request = ReplayRequest {
            journal: self.journal,
            replay: cx.net.next_serial(),
            tree: cx.net.tree.id(),
            version: cx.version,
            from,
            purpose,
            budget_bytes,
        };
        let mut asked = Asked { request, heard_at: Duration::ZERO, received_bytes: 0 };
        asked.send(cx.net, self.edge.filter(|_| self.is_reachable()));
        asked
    }
}

impl CatchUp {
    pub(super) fn is(&self, replay: u64) -> bool {
        self.asked.request.replay == replay
    }
}
