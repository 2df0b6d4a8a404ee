//! Sends each control message to the part that it concerns, when its turn has come.

use std::task::{Poll, Waker};

use bfsiena_model::Event;
use bfsiena_routing::Normal;
use bfsiena_routing::table::Table;
use bfsiena_wire::{
    Amendment, Answer, Blob, BrokerId, Declared, Letter, LinkMessage, Post, Purpose, ReplyAddress,
    Routed, ToBroker, Tunnelled, Watermark,
};

use super::{Core, context};
use crate::node::egress::{ConnectionId, Role};
use crate::node::home::{SubscribeError, Wait, Waiter};
use crate::node::overlay::PeerError;

/// The most changes of all clients that may wait for their acknowledgements.
const MAX_OPEN_ROUNDS: usize = 1_000_000;

/// A control message, with the normal forms of the filters that it brings.
pub enum Control {
    Client(ToBroker, Vec<Result<Normal, SubscribeError>>),
    /// Replies that a client has sent in a row.
    Replies(Vec<(ReplyAddress, Blob)>),
    Peer(BrokerId, LinkMessage, Vec<Option<Normal>>),
    /// The broker's own changes of the indexes.
    Upkeep,
}

impl Core {
    /// Serves a message now, or has it [wait](Self::is_waiting) for its turn.
    pub fn control(&mut self, id: ConnectionId, control: Control) {
        if follows_events(&control) && self.edge.publishers.is_matching(id) {
            self.turns.await_events(id, control);
        } else if self.is_change(&control) {
            self.turns.await_change(id, control);
        } else {
            self.serve(id, control);
        }
    }

    /// Whether a connection's last message waits, so that its next must too.
    pub fn is_waiting(&self, id: ConnectionId) -> bool {
        self.turns.is_waiting(id)
    }

    pub fn poll_turn(&mut self, id: ConnectionId, waker: &Waker) -> Poll<()> {
        self.turns.poll(id, waker)
    }

    pub(super) fn serve(&mut self, id: ConnectionId, control: Control) {
        match (control, self.net.egress.role(id)) {
            (Control::Upkeep, _) => self.keep_up(),
            (Control::Client(mut message, mut parsed), Role::Client) => {
                if self.fit(id, &mut message, &mut parsed) {
                    self.serve_client(id, message, parsed);
                }
            }
            (Control::Replies(replies), Role::Client) => {
                replies.into_iter().for_each(|(to, event)| self.answer(to, Answer::Event(event)));
            }
            (Control::Peer(peer, message, normals), Role::Link(_)) => {
                if let Err(error) = self.serve_peer((peer, id), message, normals) {
                    self.net.egress.refuse(id, error);
                }
            }
            _ => tracing::trace!(?id, "ignoring a message of a connection that has ended"),
        }
    }

    /// Whether serving it may change the indexes.
    fn is_change(&self, control: &Control) -> bool {
        match control {
            Control::Client(message, _) => changes_table(message),
            Control::Replies(_) => false,
            Control::Peer(_, LinkMessage::Credit { .. } | LinkMessage::Want(_), _) => false,
            Control::Peer(_, LinkMessage::Routed { message, .. }, _)
                if !self.net.is_tree_outdated =>
            {
                match message {
                    Routed::Replay(request) => request.purpose == Purpose::Repair,
                    Routed::Post(Post::Letter { letter: Letter::Tunnel(_, content), .. }) => {
                        matches!(content, Tunnelled::Open(..))
                            || matches!(content, Tunnelled::Request(message) if changes_table(message))
                    }
                    _ => false,
                }
            }
            Control::Peer(..) | Control::Upkeep => true,
        }
    }

    pub(super) fn serve_client(
        &mut self,
        client: ConnectionId,
        message: ToBroker,
        parsed: Vec<Result<Normal, SubscribeError>>,
    ) {
        let Some(message) = self.claims.divert(&mut self.net, client, message) else { return };
        let Self { net, home, matcher, .. } = self;
        match message {
            ToBroker::Subscribe(request) => {
                home.subscribe(net, &mut matcher.change().own, client, &request);
                self.conclude_change(client, None);
            }
            ToBroker::Change(change) => {
                let own = &mut matcher.change().own;
                let wait = home.change(net, own, client, &change, parsed);
                // So that a filter and its replacement change places in one version.
                own.sweep();
                self.conclude_change(client, wait);
            }
            ToBroker::Advertise { call, filter, .. } => {
                let wait = home.advertise(&mut matcher.change().own, client, call, filter);
                self.conclude_change(client, Some(wait));
            }
            ToBroker::Drain(subscription) => {
                self.conclude_change(client, Some(Waiter::Drain { client, subscription }.into()));
            }
            ToBroker::Join(join) => {
                self.claims.join(context!(self), self.matcher.change(), client, join)
            }
            ToBroker::Unsubscribe(subscription) => {
                home.unsubscribe(net, client, subscription, false)
            }
            ToBroker::Read { subscription, weight } => {
                home.credit(net, client, subscription, weight)
            }
            ToBroker::Flush => self.edge.publishers.flush(client),
            ToBroker::Acknowledge(message) => home.take_acknowledgement(net, client, &message),
            ToBroker::Work(work) => home.take_work(net, client, &work),
            ToBroker::Amend(amendment) => match home.postpone(net, client, &amendment) {
                None => self.amend(client, &amendment),
                wait => self.conclude_change(client, wait),
            },
            ToBroker::Call(call) => self.call(client, call),
            // The port makes replies a control message of their own.
            ToBroker::Reply { .. } | ToBroker::Heartbeat => {}
        }
    }

    pub(super) fn amend(&mut self, client: ConnectionId, amendment: &Amendment) {
        let own = &mut self.matcher.change().own;
        let wait = self.home.amend(&mut self.net, own, client, amendment, self.log.spool.failure());
        own.sweep();
        self.conclude_change(client, wait);
    }

    fn conclude_change(&mut self, client: ConnectionId, mut wait: Option<Wait>) {
        if wait.take_if(|_| self.home.open_rounds() >= MAX_OPEN_ROUNDS).is_some() {
            self.net.egress.refuse(client, "too many changes wait for silent brokers");
        }
        if wait.is_some() || self.matcher.indexes().own.is_urgent() {
            self.home.announce(&mut self.net, &mut self.tables, self.matcher.change(), wait);
        }
    }

    fn serve_peer(
        &mut self,
        (peer, connection): (BrokerId, ConnectionId),
        message: LinkMessage,
        normals: Vec<Option<Normal>>,
    ) -> Result<(), PeerError> {
        let Self { net, tables, .. } = self;
        let Some(link) = net.links.get_mut(&peer) else { return Ok(()) };
        match message {
            LinkMessage::Credit { batch_bytes, table_weight } => {
                link.take_credit(&mut net.egress, batch_bytes, table_weight);
                tables.pump(net, connection);
                self.may_go_on |= !self.edge.replays.is_idle();
            }
            LinkMessage::Records(records) => {
                if let Some(just_opened) = net.learn(peer, &records) {
                    self.home.discover(net, &just_opened);
                }
                // Batches of the new tree may be right behind.
                self.span_if_allowed();
            }
            LinkMessage::Want(wants) => tables.serve(net, (peer, connection), wants),
            LinkMessage::Table { home, request, part } => {
                link.count_table(&mut net.egress, &part);
                let router = &mut self.matcher.change().router;
                tables.receive(net, router, (home, (connection, request)), &part, normals)?;
                router.sweep();
                self.claims.note_part(&part);
                self.may_go_on |= !self.edge.replays.is_idle();
            }
            LinkMessage::Routed { from, to, hops, message } => self.route(from, to, hops, message),
        }
        Ok(())
    }

    fn route(&mut self, from: BrokerId, to: BrokerId, hops: u32, message: Routed) {
        // The records that the sender acted on came ahead of this.
        self.span();
        if let Routed::Replay(request) = &message {
            if request.tree != self.net.tree.id() {
                return tracing::debug!(?from, "dropping a request that was made in another tree");
            } else if request.purpose == Purpose::Repair {
                let router = &mut self.matcher.change().router;
                self.tables.require(&self.net, router, from, request.version);
            }
        }
        if to == self.net.me {
            self.take(from, message)
        } else {
            self.net.relay(from, to, hops, message)
        }
    }

    /// Handles a message that is for this broker.
    pub(super) fn take(&mut self, from: BrokerId, message: Routed) {
        let Self { net, edge, log, .. } = self;
        match message {
            Routed::Ack { version, head, own_version, watermarks } => {
                self.claims.note_rival(from, own_version);
                self.tables.note_version(from, own_version);
                self.home.acknowledge(net, from, version, head, &watermarks);
            }
            Routed::RemindAck if from == net.me => self.acknowledge(from),
            Routed::RemindAck => self.tables.owe_acknowledgement(from),
            Routed::Replay(request) => {
                edge.take_request(net, log.journal(), from, request);
                self.may_go_on = true;
            }
            Routed::Report(report) => {
                edge.watch(&self.tables, from);
                edge.take_report(net, log.journal(), from, &report);
                self.may_go_on |= report.repair.is_some() || edge.publishers.held().len() > 0;
            }
            Routed::Post(post) => {
                if let Some(letter) = net.take_post(from, post) {
                    self.take_letter(from, letter);
                }
            }
        }
    }

    /// Tells a home which version of its table is here, and from where in the journal it applies.
    pub(super) fn acknowledge(&mut self, home: BrokerId) {
        let Some(version) = self.tables.get(home).map(Table::version) else { return };
        self.edge.watch(&self.tables, home);
        let own_version = self.tables.get(self.net.me).map_or(0, Table::version);
        let head = self.edge.head(self.log.journal());
        let watermarks = self.watermarks_for(home);
        self.net.send(home, Routed::Ack { version, head, own_version, watermarks });
    }

    /// The watermarks in force, if a home wants watermarks.
    fn watermarks_for(&self, home: BrokerId) -> Vec<Declared> {
        let in_force = self.edge.publishers.watermarks();
        let router = &self.matcher.indexes().router;
        let is_wanted = |sample: Event| router.homes_wanting(sample.view()).contains(&home);
        let is_sent = in_force.len() > 0
            && (home == self.net.me || Watermark::default().to_event().is_ok_and(is_wanted));
        if is_sent { in_force.cloned().collect() } else { Vec::new() }
    }
}

/// Whether a message may make a new version of the home's table.
fn changes_table(message: &ToBroker) -> bool {
    use ToBroker::{Advertise, Amend, Change, Drain, Join, Subscribe};
    matches!(message, Subscribe(_) | Change(_) | Amend(_) | Advertise { .. } | Drain(_) | Join(_))
}

/// Whether a client may expect its earlier events to have been delivered when this is served.
/// What only keeps a flow going does not wait.
fn follows_events(control: &Control) -> bool {
    use ToBroker::{Acknowledge, Flush, Heartbeat, Read, Work};
    match control {
        Control::Client(Flush | Read { .. } | Acknowledge(_) | Work(_) | Heartbeat, _) => false,
        Control::Client(..) | Control::Replies(_) => true,
        Control::Peer(..) | Control::Upkeep => false,
    }
}
