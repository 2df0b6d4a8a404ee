//! One journal as a home follows it: the home's cursor, and the subscriptions that are elsewhere.
//!
//! A cursor moves only over a range that some batch claimed to be complete and that starts at or
//! before it. Everything else here is about getting such batches when the live ones will not do.

mod costly;
mod loss;
mod replay;
mod succession;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bfsiena_wire::{BrokerId, Cursor, Handover, JournalId, Pace, Record, Report, Routed, Text};

use self::replay::{Asked, CatchUp, Window};
use super::deliver::{Admission, Stall};
use super::subscriptions::{Start, Subscriptions};
use crate::node::matcher::Key;
use crate::node::overlay::Net;

/// What a feed works with.
pub struct Context<'a> {
    pub net: &'a mut Net,
    pub subscriptions: &'a mut Subscriptions,
    /// The newest version of this home's table.
    pub version: u64,
}

pub struct Feed {
    pub journal: JournalId,
    /// Unknown while only a resuming client has named the journal.
    pub edge: Option<BrokerId>,
    pub name: Text,
    /// Whether the journal is on disk, as far as is known.
    pub is_stored: bool,
    opened_us: Option<u64>,
    created_at: Duration,
    /// A digest of the way to the edge, while there is one.
    path: Option<u64>,
    state: State,
    /// Where all subscriptions stand that have no entry in `places`.
    cursor: u64,
    /// The journal's head, as of the edge's last acknowledgement.
    pub acknowledged_head: u64,
    /// The highest number that any batch has named, whether it could be used or not.
    heard: u64,
    places: BTreeMap<Key, Place>,
    ahead: BTreeSet<Key>,
    /// Those that wait for the edge to acknowledge a version, in order of version.
    starting: BTreeSet<(u64, Key)>,
    catch_ups: Vec<CatchUp>,
    window: Window,
    /// Whether a catch-up may be due. It spares a look at every place.
    may_schedule: bool,
    /// Whether a costly subscription may be among those that live batches are for. It spares each
    /// batch a look at all of them.
    pub has_costly_live: bool,
    /// The subscription that last led a catch-up.
    turn: Key,
    loss: loss::Loss,
    /// The position and the paces in the last report.
    reported: (u64, Vec<Pace>),
}

enum State {
    /// No subscription has a known place near the head yet, and `cursor` means nothing.
    Idle,
    /// Live batches move the cursor.
    Live,
    /// Only this replay does.
    Repairing(Asked),
}

/// Where a subscription stands if not at the feed's cursor. A `cursor` of `None` means that it has
/// no number yet. It may not go live below `floor`: until there, the edge lacked its filters.
#[derive(Clone, Copy)]
enum Place {
    Starting { cursor: Option<u64>, version: u64 },
    Behind { cursor: Option<u64>, floor: u64, awaits: Option<Handover> },
    Fetching { replay: u64, floor: u64 },
    Ahead(u64),
}

/// Whom a batch is for.
#[derive(Clone, Copy)]
pub enum Audience {
    /// The subscriptions at the feed's cursor or ahead of it.
    Home,
    /// Those in one catch-up, which has come to `cursor`.
    CatchUp { replay: u64, cursor: u64 },
}

impl Feed {
    /// A feed with a place for every open subscription. If the journal is known to be new,
    /// they all start at its beginning, whatever the clocks say.
    pub fn new(cx: &mut Context<'_>, journal: JournalId, is_new: bool) -> Self {
        let mut feed = Self::without_places(cx, journal);
        for key in cx.subscriptions.open().map(|(key, _)| key).collect::<Vec<_>>() {
            feed.seat(cx, key, is_new.then_some(0), false);
        }
        feed
    }

    fn without_places(cx: &Context<'_>, journal: JournalId) -> Self {
        Self {
            journal,
            edge: None,
            name: Text::default(),
            is_stored: false,
            opened_us: None,
            created_at: cx.net.now.uptime,
            path: None,
            state: State::Idle,
            cursor: 0,
            acknowledged_head: 0,
            heard: 0,
            places: BTreeMap::new(),
            ahead: BTreeSet::new(),
            starting: BTreeSet::new(),
            may_schedule: false,
            has_costly_live: false,
            catch_ups: Vec::new(),
            window: Window::new(cx.net),
            turn: 0,
            loss: loss::Loss::default(),
            reported: (0, Vec::new()),
        }
    }

    /// Gives an open subscription its first place. One that `has_started` here needs no round.
    fn seat(&mut self, cx: &mut Context<'_>, key: Key, cursor: Option<u64>, has_started: bool) {
        let subscription = &mut cx.subscriptions.slab[key];
        subscription.has_moved = true;
        let start = subscription.start;
        if has_started || start == Start::Started {
            return self.place(cx, key, cursor, 0);
        }
        self.places.insert(key, Place::Starting { cursor, version: 0 });
        if let Start::Announcing(version) = start {
            self.await_acknowledgement(key, version);
        }
    }

    /// Learns whose journal this is.
    pub fn identify(&mut self, cx: &mut Context<'_>, record: &Record) {
        self.edge = Some(record.id);
        self.name = record.name.clone();
        self.opened_us = record.journal.as_ref().map(|journal| journal.opened_us);
        self.is_stored = record.journal.as_ref().is_some_and(|journal| journal.is_stored);
        self.loss.reopen();
        for (key, place) in self.places.clone() {
            if let Place::Behind { cursor: None, floor, .. } = place {
                self.place(cx, key, None, floor);
            }
        }
    }

    /// Takes in a new subscription, with what its client knows if it is resuming.
    pub fn add(&mut self, cx: &mut Context<'_>, key: Key, resumed: Option<&Cursor>) {
        self.places
            .insert(key, Place::Starting { cursor: resumed.and_then(|c| c.through), version: 0 });
        self.include_in_loss(cx, key, resumed.is_some_and(|cursor| cursor.settled));
    }

    pub fn remove(&mut self, key: Key) {
        if let Some(Place::Starting { version, .. }) = self.places.remove(&key) {
            self.starting.remove(&(version, key));
        }
        self.ahead.remove(&key);
        self.loss.remove(key);
    }

    /// A subscription starts once the edge has this version of the table.
    pub fn await_acknowledgement(&mut self, key: Key, version: u64) {
        if let Some(Place::Starting { version: awaited, .. }) = self.places.get_mut(&key) {
            *awaited = version;
            self.starting.insert((version, key));
        }
    }

    /// The edge has a version of the table, and matches everything beyond `head` against it.
    /// Returns the new subscriptions that start there.
    pub fn acknowledge(&mut self, cx: &mut Context<'_>, version: u64, head: u64) -> Vec<Key> {
        let mut started = Vec::new();
        self.acknowledged_head = self.acknowledged_head.max(head);
        while let Some(&(awaited, key)) = self.starting.first().filter(|first| first.0 <= version) {
            self.starting.remove(&(awaited, key));
            if matches!(self.state, State::Idle) {
                // A subscription that has already started may rely on more than this vouches for.
                let is_first = self.places.values().all(|p| matches!(p, Place::Starting { .. }));
                self.cursor = head;
                self.state = State::Live;
                if !is_first {
                    self.repair(cx);
                }
            }
            if let Some(&Place::Starting { cursor, .. }) = self.places.get(&key) {
                let is_resumed = cx.subscriptions.slab[key].is_resumed;
                self.place(cx, key, if is_resumed { cursor } else { Some(head) }, head);
                started.extend((!is_resumed).then_some(key));
            }
        }
        started
    }

    /// Starts a subscription whose round is over, if the edge has not done so.
    pub fn start(&mut self, cx: &mut Context<'_>, key: Key) {
        if let Some(&Place::Starting { cursor, version }) = self.places.get(&key) {
            self.starting.remove(&(version, key));
            self.place(cx, key, cursor, 0);
        }
    }

    /// Adapts to the present tree. Replays in flight may have been dropped, and over a new path
    /// nothing is known to be complete.
    pub fn follow(&mut self, cx: &mut Context<'_>) {
        let path = self.edge.and_then(|edge| cx.net.path(edge));
        let is_new_path = std::mem::replace(&mut self.path, path) != path;
        // The end of an outage is told before the events that it held up.
        if self.is_reachable() {
            self.tell_reach(cx, true);
        }
        if is_new_path || matches!(self.state, State::Repairing(_)) {
            self.revalidate(cx);
        } else {
            self.end_catch_ups(cx);
        }
    }

    /// Stops trusting what is under way, and asks the edge again.
    pub fn revalidate(&mut self, cx: &mut Context<'_>) {
        if !matches!(self.state, State::Idle) {
            self.repair(cx);
        }
        self.end_catch_ups(cx);
    }

    pub fn is_reachable(&self) -> bool {
        self.path.is_some()
    }

    pub fn is_live(&self) -> bool {
        self.is_reachable() && matches!(self.state, State::Live)
    }

    /// The cursor that most subscriptions share, if there is one.
    pub fn shared_cursor(&self) -> Option<u64> {
        (self.is_reachable() && !matches!(self.state, State::Idle)).then_some(self.cursor)
    }

    /// A subscription's number in this journal, if it has one.
    pub fn cursor_of(&self, key: Key) -> Option<u64> {
        match self.places.get(&key) {
            None => Some(self.cursor),
            Some(&Place::Ahead(cursor)) => Some(cursor),
            Some(&(Place::Starting { cursor, .. } | Place::Behind { cursor, .. })) => cursor,
            Some(&Place::Fetching { replay, .. }) => self.catch_up(replay)?.cursor,
        }
    }

    /// Whether a subscription has a number here that is not the shared one or beyond it.
    pub fn is_behind(&self, key: Key) -> bool {
        self.is_reachable()
            && self.places.get(&key).is_some_and(|place| !matches!(place, Place::Ahead(_)))
    }

    /// How many of the journal's events, matching or not, a subscription is behind its home.
    pub fn lag(&self, key: Key) -> u64 {
        let head = if matches!(self.state, State::Idle) { self.heard } else { self.cursor };
        head.saturating_sub(self.cursor_of(key).unwrap_or(head))
    }

    pub fn admit(&self, audience: Audience, key: Key) -> Admission {
        match (audience, self.places.get(&key)) {
            (Audience::Home, None) => Admission::After(self.cursor),
            (Audience::Home, Some(&Place::Ahead(cursor))) => Admission::After(cursor),
            (Audience::CatchUp { replay, cursor }, Some(&Place::Fetching { replay: its, .. }))
                if replay == its =>
            {
                Admission::After(cursor)
            }
            _ => Admission::No,
        }
    }

    pub fn stall(&mut self, Stall { key, cursor, awaits }: Stall) {
        tracing::trace!(key, cursor, ?awaits, edge = %self.name, "a subscription falls behind");
        self.ahead.remove(&key);
        let floor = match self.places.get(&key) {
            Some(&Place::Fetching { floor, .. }) => floor,
            _ => 0,
        };
        self.places.insert(key, Place::Behind { cursor: Some(cursor), floor, awaits });
    }

    /// The subscriptions that wait for events in another journal.
    pub fn awaiting(&self) -> impl Iterator<Item = (Key, Handover)> {
        self.places.iter().filter_map(|(&key, place)| match *place {
            Place::Behind { awaits, .. } => Some((key, awaits?)),
            _ => None,
        })
    }

    pub fn stop_awaiting(&mut self, key: Key) {
        if let Some(Place::Behind { awaits, .. }) = self.places.get_mut(&key) {
            *awaits = None;
        }
    }

    /// Tells the edge how far this home has come, if that is news or `always`.
    pub fn report(&mut self, cx: &mut Context<'_>, always: bool) {
        let Some(edge) = self.edge.filter(|_| self.is_reachable()) else { return };
        let news = (self.through(cx), cx.subscriptions.paces(cx.net, self.journal));
        if news != self.reported || always {
            self.reported = news.clone();
            let repair = match &mut self.state {
                State::Repairing(asked) => Some(asked.grant(&self.window)),
                _ => None,
            };
            let report = Report { journal: self.journal, through: news.0, paces: news.1, repair };
            cx.net.send(edge, Routed::Report(report));
        }
    }

    /// How far this home has come. An edge that shuts down waits also for the subscriptions that are
    /// behind and catching up.
    fn through(&self, cx: &Context<'_>) -> u64 {
        let is_catching_up = |key: &Key| {
            let subscription = &cx.subscriptions.slab[*key];
            let receivers = &subscription.receivers;
            let is_storing = receivers.queue().is_some() && receivers.appetite().is_some();
            subscription.is_costly() || is_storing || receivers.holds(cx.net)
        };
        let apart = self.end(cx.net).into_iter().flat_map(|_| self.places.keys().copied());
        let cursors = apart.filter(is_catching_up).filter_map(|key| self.cursor_of(key));
        cursors.fold(self.cursor, u64::min)
    }

    /// Moves the shared cursor, and takes along those that were ahead of it.
    fn advance(&mut self, through: u64) {
        assert!(through >= self.cursor, "a cursor never goes back");
        self.cursor = through;
        let is_reached = |key: &Key| matches!(self.places[key], Place::Ahead(c) if c <= through);
        for key in self.ahead.extract_if(.., is_reached).collect::<Vec<_>>() {
            self.places.remove(&key);
        }
    }

    /// Puts a subscription at `cursor`: live if it can be, and behind if not.
    fn place(&mut self, cx: &mut Context<'_>, key: Key, cursor: Option<u64>, floor: u64) {
        let subscription = &mut cx.subscriptions.slab[key];
        let is_older = self.opened_us.is_some_and(|opened_us| subscription.since_us <= opened_us);
        let cursor = cursor.or(is_older.then_some(0));
        subscription.has_moved = true;
        self.has_costly_live |= subscription.is_costly();
        if cursor == Some(0) && matches!(self.state, State::Idle) {
            self.repair(cx);
        }
        match cursor.filter(|&c| c >= floor.max(self.cursor) && !matches!(self.state, State::Idle))
        {
            Some(cursor) if cursor == self.cursor => drop(self.places.remove(&key)),
            Some(cursor) => {
                self.places.insert(key, Place::Ahead(cursor));
                self.ahead.insert(key);
            }
            None => {
                self.places.insert(key, Place::Behind { cursor, floor, awaits: None });
                self.may_schedule = true;
            }
        }
    }
}
