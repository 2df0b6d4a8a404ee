//! The broker as a home: it holds its clients' subscriptions, follows every journal for them, and
//! matches exactly before it delivers.

mod backlogs;
mod censor;
mod clients;
mod deliver;
mod durable;
mod eras;
mod error;
mod feed;
mod following;
mod inspect;
mod members;
mod postponed;
mod receivers;
mod requests;
mod rules;
mod spooling;
mod subscriptions;

use std::collections::BTreeMap;

use bfsiena_model::Filter;
use bfsiena_routing::rounds::{Round, Rounds};
use bfsiena_routing::{FilterId, Normal};
use bfsiena_wire::{
    Answer, BatchHeader, BrokerId, Declared, Excerpt, GroupId, JournalId, MAX_BUFFER_BYTES, Routed,
    Selection, SubscriptionId, Text, ToClient, Update,
};

use self::clients::Clients;
pub use self::durable::Member;
pub use self::error::SubscribeError;
use self::feed::Context;
use self::following::Feeds;
pub use self::following::Inquirer;
use self::postponed::Postponed;
pub use self::requests::{Wait, refuse};
use self::spooling::Errands;
use self::subscriptions::{Start, Subscription, Subscriptions};
use crate::node::backlog::Line;
use crate::node::egress::ConnectionId;
use crate::node::matcher::{Filters, Hits, Indexes, Inquiry, Key};
use crate::node::overlay::Net;
use crate::node::overlay::Tables;
use crate::node::queue::Queue;

#[derive(Default)]
pub struct Home {
    pub clients: Clients,
    subscriptions: Subscriptions,
    feeds: Feeds,
    rounds: Rounds<Waiter>,
    /// The newest version of this home's table.
    version: u64,
    /// The groups that this home owns.
    groups: BTreeMap<GroupId, Key>,
    errands: Errands,
    postponed: Postponed,
    /// The subscriptions that end once they have come this far, and the progress when last checked.
    draining: BTreeMap<Member, Goal>,
    drains_checked_at: u64,
}

/// How far a subscription has to come before it has drained.
enum Goal {
    Heads(Vec<(JournalId, u64)>),
    /// Its cursors are there, and its backlog ended here then.
    Backlog(u64),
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
    /// A change of a durable set that is postponed.
    Heads(Member),
    Advertisement {
        client: ConnectionId,
        call: u64,
    },
    /// This broker's own journal. Its record went ahead of the version on every link.
    Journal,
    Claim {
        group: GroupId,
        born: u64,
    },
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
    /// Takes a live or replayed batch, or a mark.
    pub fn receive(
        &mut self,
        net: &mut Net,
        header: &BatchHeader,
        events: Option<Selection<'_>>,
        hits: &Hits,
    ) {
        self.feeds.receive(context!(self, net), header, events, hits);
    }

    /// Whether any batch waits to be matched apart from the others.
    pub fn has_inquiry(&self) -> bool {
        self.feeds.has_deferred()
    }

    /// The next step of that. `begin` makes an inquiry if none is under way.
    pub fn next_inquiry(
        &mut self,
        begin: impl FnOnce(Excerpt) -> Inquiry,
    ) -> Option<(Inquirer, Inquiry)> {
        self.feeds.next_inquiry(begin)
    }

    pub fn take_inquiry(
        &mut self,
        net: &mut Net,
        inquirer: Inquirer,
        inquiry: Inquiry,
        outcome: Option<(Hits, Option<u64>)>,
    ) {
        self.feeds.take_inquiry(context!(self, net), inquirer, inquiry, outcome);
    }

    /// Some filters have been set apart for their cost.
    pub fn note_costly(&mut self, net: &mut Net, own: &Filters, filters: &[FilterId]) {
        for user in filters.iter().flat_map(|filter| own.users(filter.index())) {
            self.subscriptions.count_costly(user.key());
        }
        if !filters.is_empty() {
            self.feeds.iter_mut().for_each(|feed| feed.regroup(context!(self, net)));
        }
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
        self.subscriptions.forget_idle_publishers(net);
        self.feeds.tick(context!(self, net), is_heartbeat);
        self.flush_overflows(net);
        self.flush_backlogs(net);
        self.feeds.tell_delays(context!(self, net));
        self.end_drains(net, true);
        self.review_absences(net);
        self.clients.tell_some(net, &mut self.subscriptions, &self.feeds);
    }

    /// Tells the edges of any change in which publishers should wait.
    pub fn report_paces(&mut self, net: &mut Net) {
        if self.subscriptions.backlogs.take_news() {
            self.feeds.iter_mut().for_each(|feed| feed.report(context!(self, net), false));
        }
    }

    /// Whether a client that is reading has yet to be sent events that only this run has.
    pub fn owes_readers(&self, net: &Net) -> bool {
        let open =
            self.subscriptions.slab.iter().filter(|(_, subscription)| !subscription.is_closed);
        open.map(|(_, it)| &it.receivers)
            .any(|it| it.has_line() && it.is_reading(net) && it.group().is_none())
    }

    /// Before a shutdown: a journal in memory is complete, and clients get their last position.
    pub fn take_leave(&mut self, net: &mut Net, own: JournalId) {
        if let Some(feed) = self.feeds.get_mut(own).filter(|feed| !feed.is_stored) {
            feed.give_up(context!(self, net));
        }
        self.clients.tell_all(net, &mut self.subscriptions, &self.feeds);
        self.hand_over_groups(net);
    }

    /// How many filters a subscription has, and whether one of them has a label.
    pub fn labels(
        &self,
        client: ConnectionId,
        number: SubscriptionId,
    ) -> Option<(usize, impl Fn(u64) -> bool)> {
        let subscription = &self.subscriptions.slab[self.clients.key(client, number)?];
        Some((subscription.filter_count(), |label| subscription.has_filter(label)))
    }

    /// A client's subscriptions, with each filter of a set as one. A durable set has a limit of its own.
    pub fn load(&self, client: ConnectionId) -> usize {
        let keys = self.clients.get(client).into_iter().flat_map(|c| c.subscriptions.values());
        let load =
            |it: &Subscription| if it.receivers.group().is_some() { 1 } else { it.filter_count() };
        keys.map(|&key| load(&self.subscriptions.slab[key]).max(1)).sum()
    }

    /// How many of a user's durable subscriptions have no member.
    pub fn detached(&self, user: &Text) -> usize {
        let groups =
            self.groups.values().filter_map(|&key| self.subscriptions.slab[key].receivers.group());
        groups.filter(|group| group.is_detached() && group.id.scope == *user).count()
    }

    /// Sends the backlogs for which a connection has room again, and notes who has caught up.
    fn flush_backlogs(&mut self, net: &mut Net) {
        let mut waiting = Vec::new();
        for (key, subscription) in self.subscriptions.open() {
            let is_started = subscription.start == Start::Started;
            let receivers = &mut subscription.receivers;
            waiting.extend((receivers.has_line() || receivers.queue().is_some()).then_some(key));
            if let Some(level) =
                receivers.level_mut().filter(|level| level.is_history || level.is_full)
                && is_started
                && !self.feeds.is_behind(key)
            {
                level.is_history = false;
                level.is_full = false;
            }
        }
        waiting.into_iter().for_each(|key| self.subscriptions.flush(net, key));
    }

    /// Sends what outlets keep if their connection has room again, and closes those that keep too
    /// much. Marks the last datagrams on the way.
    fn flush_overflows(&mut self, net: &mut Net) {
        let mut kept_bytes = BTreeMap::new();
        let outlets = self.subscriptions.open().flat_map(|(_, s)| s.receivers.outlets_mut());
        for outlet in outlets {
            if outlet.has_overflow() {
                outlet.flush(net);
                *kept_bytes.entry(outlet.window.connection).or_insert(0) += outlet.kept_bytes();
            }
            outlet.window.mark(net);
        }
        for (client, _) in kept_bytes.into_iter().filter(|&(_, bytes)| bytes > MAX_BUFFER_BYTES) {
            net.egress.refuse(client, "its subscriptions together keep over 1 GiB unread");
        }
    }

    /// Counts a client as reading: it may be unable to, because its publishing is held back. That is
    /// no excuse for a subscription that is itself the cause.
    pub fn excuse(&mut self, net: &Net, id: ConnectionId) {
        let Some(client) = self.clients.get(id) else { return };
        for &key in client.subscriptions.values() {
            let receivers = &mut self.subscriptions.slab[key].receivers;
            if receivers
                .level()
                .is_none_or(|level| !level.pacer.is_pacing(client.hello.publisher()))
            {
                let outlets =
                    receivers.outlets_mut().filter(|outlet| outlet.window.connection == id);
                outlets.for_each(|outlet| outlet.excuse(net));
            }
        }
    }
}

/// Rounds.
impl Home {
    /// Makes a version of the changes to this home's table, if there are any or someone waits.
    pub fn announce(
        &mut self,
        net: &mut Net,
        tables: &mut Tables,
        indexes: &mut Indexes,
        wait: Option<Wait>,
    ) {
        let Some(delta) = indexes.own.cut(wait.is_some()) else { return };
        let version = delta.version;
        assert_eq!(version, self.version + 1, "no version is skipped");
        tracing::trace!(
            version,
            added = delta.added.len(),
            removed = delta.removed.len(),
            "announcing"
        );
        tables.announce(net, &mut indexes.router, delta);
        self.version = version;
        let Some(Wait { waiter, patience }) = wait else { return };
        if let Waiter::Change { client, subscription, .. } = waiter
            && let Some(key) = self.clients.key(client, subscription)
            && self.subscriptions.slab[key].start == Start::Filling
        {
            self.subscriptions.slab[key].start = Start::Announcing(version);
            self.feeds.iter_mut().for_each(|feed| feed.await_acknowledgement(key, version));
        }
        self.rounds.open(waiter, version, net.now.uptime.saturating_add(patience));
        // This broker is an edge like any other.
        net.send(net.me, Routed::RemindAck);
    }

    pub fn acknowledge(
        &mut self,
        net: &mut Net,
        from: BrokerId,
        version: u64,
        head: Option<(JournalId, u64)>,
        watermarks: &[Declared],
    ) {
        self.rounds.acknowledge(from, version);
        if let Some((journal, head)) = head
            && let Some(feed) = self.feeds.get_mut(journal)
        {
            let started = feed.acknowledge(context!(self, net), version, head);
            feed.schedule(context!(self, net));
            for key in started {
                // Or a client that resumed now would start by time, behind its first watermarks.
                let subscription = &mut self.subscriptions.slab[key];
                if subscription.has_watermarks && !watermarks.is_empty() {
                    subscription.tell_position(net, &self.feeds, key);
                }
                self.feeds.tell_watermarks(context!(self, net), key, watermarks);
            }
        }
    }

    pub fn open_rounds(&self) -> usize {
        self.rounds.count()
    }

    /// Asks again for the acknowledgements that are missing: they may have been lost on the way.
    pub fn remind(&self, net: &mut Net) {
        self.rounds.awaited().into_iter().for_each(|broker| net.send(broker, Routed::RemindAck));
    }

    /// Ends the rounds that are complete, or also those that are out of time. Returns the waiters
    /// that are not clients.
    pub fn end_rounds(&mut self, net: &mut Net, tables: &Tables, expire: bool) -> Vec<Waiter> {
        let mut rounds = self.rounds.take_complete();
        let expired = if expire { self.rounds.take_expired(net.now.uptime) } else { Vec::new() };
        if !expired.is_empty() {
            tracing::debug!(rounds = expired.len(), "not every broker has acknowledged in time");
            // A broker that did not answer may go on routing by an older version.
            self.feeds.iter_mut().for_each(|feed| feed.revalidate(context!(self, net)));
        }
        rounds.extend(expired);
        rounds.into_iter().filter_map(|round| self.end_round(net, tables, round)).collect()
    }

    fn end_round(
        &mut self,
        net: &mut Net,
        tables: &Tables,
        round: Round<Waiter>,
    ) -> Option<Waiter> {
        match round.waiter {
            Waiter::Change { client, subscription: number, round: its_number } => {
                let key = self.clients.key(client, number)?;
                let is_new = self.start(net, key);
                let subscription = &self.subscriptions.slab[key];
                let offers = tables.declarations(net).filter_map(|(.., normal)| normal);
                let filter = subscription.only_filter.as_ref();
                if is_unoffered(filter.filter(|_| !(is_new && subscription.is_resumed)), offers) {
                    net.tell(client, &ToClient::Subscription(number, Update::Unoffered));
                }
                let mut unanswered: Vec<Text> =
                    round.unanswered.iter().map(|&broker| net.topology.name(broker)).collect();
                unanswered.extend(self.postponed.take_overtaken((client, number)));
                unanswered.sort_unstable();
                unanswered.dedup();
                // A reader of history learns from this whether there is any to wait for.
                self.feeds.tell_delays(context!(self, net));
                let ready = Update::Ready { round: its_number, unanswered };
                self.tell_ready(net, key, (client, number), ready);
            }
            Waiter::Drain { client, subscription } => {
                let heads = self.feeds.iter().map(|feed| (feed.journal, feed.acknowledged_head));
                self.drain_to(net, (client, subscription), Goal::Heads(heads.collect()));
            }
            Waiter::Heads(member) => self.note_heads(member),
            Waiter::Advertisement { client, call } => {
                net.tell(client, &ToClient::Answer { call, answer: Answer::Json("null".into()) });
            }
            other => return Some(other),
        }
        None
    }

    /// Starts a subscription, unless an earlier round has, and says which.
    fn start(&mut self, net: &mut Net, key: Key) -> bool {
        let start = std::mem::replace(&mut self.subscriptions.slab[key].start, Start::Started);
        if start != Start::Started {
            for feed in self.feeds.iter_mut() {
                feed.start(context!(self, net), key);
                feed.schedule(context!(self, net));
            }
            self.subscriptions.slab[key].tell_first_position(net, &self.feeds, key);
        }
        start != Start::Started
    }

    /// Closes the subscriptions that have drained, if any cursor has moved or `always`.
    pub fn end_drains(&mut self, net: &mut Net, always: bool) {
        if std::mem::replace(&mut self.drains_checked_at, self.feeds.progress)
            != self.feeds.progress
            || always
        {
            for (subscription, goal) in std::mem::take(&mut self.draining) {
                self.drain_to(net, subscription, goal);
            }
        }
    }

    /// Closes a subscription if it has come this far, and otherwise notes that it should.
    fn drain_to(&mut self, net: &mut Net, (client, number): Member, mut goal: Goal) {
        let Some(key) = self.clients.key(client, number) else { return };
        let is_reached = |&(journal, head): &(JournalId, u64)| {
            self.feeds.get(self.feeds.eras.current(journal, head)).is_none_or(|feed| {
                feed.cursor_of(key).map_or(!feed.is_reachable(), |c| c >= head)
                    || feed.is_settled(key)
                    || feed.is_long_lost(net)
            })
        };
        let receivers = &mut self.subscriptions.slab[key].receivers;
        if matches!(&goal, Goal::Heads(heads) if heads.iter().all(is_reached)) {
            let end = receivers.line().map(Line::end).or(receivers.queue().map(Queue::end));
            goal = Goal::Backlog(end.unwrap_or(0));
        }
        let is_served = |end| {
            receivers.line().is_none_or(|line| line.has_passed(end))
                && receivers.group().is_none_or(|group| group.has_served(client, number, end))
                && !receivers.outlets().any(|o| o.window.is(client, number) && o.has_overflow())
        };
        if !matches!(goal, Goal::Backlog(end) if is_served(end)) {
            self.draining.insert((client, number), goal);
            return;
        }
        receivers.outlets_mut().for_each(|outlet| outlet.window.mark(net));
        match receivers.group_mut() {
            Some(group) => group.retire(net, client, number),
            None => self.unsubscribe(net, client, number, false),
        }
        net.tell(client, &ToClient::Subscription(number, Update::Closed(None)));
    }

    pub fn needs_sweep(&self) -> bool {
        self.subscriptions.needs_sweep()
    }

    pub fn sweep(&mut self, own: &mut Filters) {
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
