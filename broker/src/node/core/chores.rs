//! What a broker does between inputs, and with time.

use std::time::Duration;

use super::{Control, Core, Life, context};
use crate::node::egress::{ConnectionId, Role};
use crate::node::home::Waiter;
use crate::node::overlay::Loopback;
use crate::node::ticks::ticks;

const HEARTBEAT: Duration = Duration::from_millis(500);
/// How long a shutdown waits for subscribers to get the journal's last events.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(5);
/// A client that is held back counts as reading for this long. The limit breaks cycles of
/// clients that each wait for the next.
const EXCUSE: Duration = Duration::from_secs(10);
/// The tree is computed at most this often in a tick, however many records come.
const SPANS_PER_TICK: u32 = 4;

/// What the driver must do after a tick.
#[derive(Default)]
pub struct Chores {
    /// Connect to these of the configured peers, and report with `dialed`.
    pub dial: Vec<usize>,
    /// Drop these connections, whatever is unwritten, and report with `disconnected`.
    pub abandon: Vec<ConnectionId>,
}

#[derive(Default)]
pub struct Clock {
    ticks: u32,
    spans: u32,
    /// A tick, or also a heartbeat, has passed since the last upkeep.
    has_ticked: bool,
    has_beaten: bool,
}

/// Between inputs.
impl Core {
    /// Deals with what an input left behind. It follows every input.
    pub fn settle(&mut self) {
        self.drain();
        // One at a time, so that nobody waits long for the lock. The others are work.
        if self.has_change_due()
            && let Some((id, control)) = self.turns.next_change()
        {
            self.serve(id, control);
            self.drain();
        }
    }

    pub fn has_work(&self) -> bool {
        self.may_go_on
            || self.has_change_due()
            || self.needs_upkeep() && !self.turns.is_waiting(ConnectionId::OWN)
            || self.tables.owes_acknowledgements()
            || self.edge.is_saving_snapshots()
    }

    /// Does a slice of the work that inputs have put off.
    pub fn work(&mut self) {
        if self.needs_upkeep() {
            self.ask_for_upkeep();
        }
        self.edge.save_snapshots(&mut self.log.documents);
        let homes = self.tables.take_unacknowledged();
        homes.iter().for_each(|&home| self.acknowledge(home));
        // A subscription that starts or drains at the head need not wait to hear of it.
        if !homes.is_empty()
            && let Some(mark) = self.edge.quiet_mark(&self.net, self.log.journal())
        {
            self.send_mark(&mark);
        }
        if std::mem::take(&mut self.may_go_on) {
            self.may_go_on |= self.go_on();
        }
    }

    fn has_change_due(&self) -> bool {
        self.turns.is_barred() && self.matcher.may_change()
    }

    fn drain(&mut self) {
        loop {
            while let Some(message) = self.net.loopback.pop_front() {
                match message {
                    Loopback::Routed(message) => self.take(self.net.me, message),
                    Loopback::Replayed(header, excerpt) => self.loop_back(header, excerpt),
                }
            }
            if self.advance() {
                continue;
            }
            self.end_rounds(false);
            self.claims.save_durables(context!(self));
            self.answer_durable_calls();
            self.home.report_paces(&mut self.net);
            self.home.end_drains(&mut self.net, false);
            if self.net.loopback.is_empty() {
                self.edge.publishers.confirm_urgent(&mut self.net, self.log.journal());
                return self.claims.tunnels.drain(&mut self.net);
            }
        }
    }

    fn end_rounds(&mut self, expire: bool) {
        for waiter in self.home.end_rounds(&mut self.net, &self.tables, expire) {
            match waiter {
                Waiter::Journal => {
                    self.edge.open();
                    self.may_go_on = true;
                }
                Waiter::Claim { group, born } => {
                    self.claims.note_known(&group, born, self.net.now.uptime)
                }
                _ => {}
            }
        }
    }
}

/// Upkeep: the broker's own changes of the indexes. They take turns with those of its connections.
impl Core {
    pub(super) fn keep_up(&mut self) {
        let has_ticked = std::mem::take(&mut self.clock.has_ticked);
        self.clear_ended();
        if has_ticked {
            self.span()
        } else {
            self.span_if_allowed()
        }
        if self.matcher.is_strained() {
            let set_apart = self.matcher.relieve();
            self.home.note_costly(&mut self.net, &self.matcher.indexes().own, &set_apart);
        }
        if self.claims.needs_review() {
            self.claims.review(context!(self), self.matcher.change());
        }
        for (client, amendment) in self.home.take_due_amendments(&self.net) {
            self.amend(client, &amendment);
        }

        let is_journal_wanted = self.is_journal_wanted();
        let Self { net, tables, home, .. } = self;
        let indexes = self.matcher.change();
        if std::mem::take(&mut self.clock.has_beaten) {
            for broker in net.topology.forget(net.memory(), net.now) {
                tracing::debug!(?broker, "forgetting a broker");
                tables.forget(&mut indexes.router, broker);
                net.mail.forget(broker);
            }
        }
        home.sweep(&mut indexes.own);
        indexes.own.sweep();
        indexes.router.sweep();
        if is_journal_wanted {
            self.edge.announce(net, self.log.journal());
            home.discover(net, &[net.me]);
            home.announce(net, tables, indexes, Some(Waiter::Journal.into()));
        } else if has_ticked || indexes.own.is_urgent() {
            home.announce(net, tables, indexes, None);
        }
    }

    pub(super) fn span_if_allowed(&mut self) {
        if self.net.is_tree_outdated && self.clock.spans < SPANS_PER_TICK {
            self.clock.spans += 1;
            self.span();
        }
    }

    /// Brings the tree up to date, and has every part follow it.
    pub(super) fn span(&mut self) {
        if self.net.is_tree_outdated && self.net.span() {
            let indexes = self.matcher.change();
            indexes.is_transit = self.net.tree.neighbours().len() > 1;
            self.tables.follow(&mut self.net, &mut indexes.router);
            self.home.follow(&mut self.net);
            self.mark();
            self.edge.doubt_mark();
            self.claims.tunnels.test(&mut self.net);
            self.net.query_post();
            self.claims.ask_for_review();
        }
    }

    fn needs_upkeep(&self) -> bool {
        let indexes = self.matcher.indexes();
        let is_due = self.net.egress.has_ended()
            || self.net.is_tree_outdated && self.clock.spans < SPANS_PER_TICK
            || self.is_journal_wanted()
            || self.claims.needs_review()
            || self.matcher.is_strained()
            || self.home.needs_sweep()
            || indexes.own.needs_sweep()
            || indexes.router.needs_sweep();
        is_due && !self.has_finished()
    }

    fn ask_for_upkeep(&mut self) {
        if !self.turns.is_waiting(ConnectionId::OWN) && !self.has_finished() {
            self.control(ConnectionId::OWN, Control::Upkeep);
        }
    }

    fn is_journal_wanted(&self) -> bool {
        self.edge.is_wanted() && self.is_running()
    }

    fn clear_ended(&mut self) {
        while let Some(ended) = self.net.egress.take_ended() {
            if matches!(ended.role, Role::Client | Role::Tunnel) {
                self.accounts.close(ended.id);
                self.claims.disconnect(&mut self.net, ended.id);
                self.edge.disconnect(ended.id);
                self.home.disconnect(&mut self.net, &mut self.matcher.change().own, ended.id);
            }
            tracing::debug!(remote = ended.remote, reason = ended.reason, "connection closed");
            self.turns.remove(ended.id);
            self.tables.disconnect(ended.id);
            self.net.part(&ended, self.life == Life::Running);
        }
    }
}

/// With time. None of this waits for matching.
impl Core {
    pub fn tick(&mut self) -> Chores {
        self.clock.ticks = self.clock.ticks.wrapping_add(1);
        let is_heartbeat = self.clock.ticks.is_multiple_of(ticks(HEARTBEAT));
        self.clock.spans = 0;
        self.clock.has_ticked = true;
        self.clock.has_beaten |= is_heartbeat;
        let abandon = self.net.egress.tick(self.net.config.link_timeout, is_heartbeat);
        self.ask_for_upkeep();
        self.settle();
        if is_heartbeat {
            self.beat();
        }

        let Self { net, tables, log, edge, home, .. } = self;
        for client in edge.publishers.held() {
            if edge.publishers.held_since(client).is_some_and(|at| net.now.since(at) < EXCUSE) {
                home.excuse(net, client);
            }
        }
        tables.get_in_step(net);
        home.tick(net, is_heartbeat);
        edge.pacing.expire(net.now.uptime, |home| tables.holds(home));
        edge.publishers.confirm_all(net, log.journal());
        self.may_go_on |= edge.publishers.held().len() > 0 || !edge.replays.is_idle();
        if edge.is_mark_due(net, log.journal()) {
            self.mark();
        }
        self.edge.tick_snapshots(&self.net, &mut self.log, self.life != Life::Running);
        self.edge.tick_ids(&self.net, &mut self.log);
        self.tick_durables();
        self.end_rounds(true);
        self.claims.tunnels.review(&mut self.net);
        self.stop_if_drained();
        let dial = if self.is_running() { self.net.start_dials() } else { Vec::new() };
        Chores { dial, abandon }
    }

    /// Takes no more events, and stops once subscribers have those that were confirmed.
    pub fn shut_down(&mut self) {
        if self.is_running() {
            self.life = Life::Draining { until: self.net.now.uptime + SHUTDOWN_PATIENCE };
            self.memory.save_if_changed(&self.net, &mut self.log);
            self.home.close_queues();
            self.tick_durables();
            self.stop_if_drained();
        }
    }

    fn beat(&mut self) {
        let Self { net, log, edge, .. } = self;
        net.beat();
        edge.replays.expire(net);
        edge.yield_to_copy(net, log.journal());
        self.home.remind(net);
        net.query_post();
        self.claims.ask_for_review();
        log.keep_up();
        self.memory.save_if_changed(net, log);
    }

    fn tick_durables(&mut self) {
        self.home.tick_queues(&mut self.net);
        for (record, user) in self.claims.durables.begin_burials(context!(self)) {
            let offer = self.edge.own_offer(&self.net, record, user);
            self.offer(ConnectionId::OWN, offer);
        }
    }

    fn stop_if_drained(&mut self) {
        let Life::Draining { until } = self.life else { return };
        if self.edge.is_idle() && !self.edge.has_ended() {
            self.edge.end(&mut self.net, self.log.journal());
            self.mark();
        }
        self.drain();
        let is_synced = self.edge.has_saved_snapshots(self.log.journal())
            && self.edge.is_idle()
            && self.claims.durables.is_idle()
            && self.log.documents.is_empty();
        let is_delivered = is_synced && self.edge.is_delivered(&self.net, &self.tables);
        let is_drained = is_delivered
            && self.home.seal_groups(&self.net)
            && !self.home.owes_readers(&self.net)
            && self.home.has_saved_last_places(&mut self.log.spool);
        if is_drained || self.net.now.uptime >= until {
            tracing::debug!(is_drained, "stopping");
            self.life = Life::Stopped;
            self.turns.clear();
            self.home.take_leave(&mut self.net, self.log.journal().id);
            self.claims.tunnels.take_leave(&mut self.net);
            for id in self.net.egress.ids() {
                self.net.egress.close(id, format!("`{}` is shutting down", self.net.name));
            }
        }
    }
}
