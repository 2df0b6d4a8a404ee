//! Members at another broker than their group's. A member's home passes its messages on in letters,
//! and the owner serves it as a client.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bfsiena_wire::{
    Blob, BrokerId, Join, Letter, SubscriptionId, ToBroker, ToClient, Tunnelled, Update,
};
use bytes::Bytes;

use super::Context;
use crate::node::egress::{ConnectionId, Role};
use crate::node::home::Member;
use crate::node::overlay::Net;

/// How long the other end of a tunnel may be out of reach. A repair is quicker than this.
const PATIENCE: Duration = Duration::from_secs(3);
/// The largest buffer of a member at another broker than the owner, where all of it may queue.
const MAX_REMOTE_BUFFER_BYTES: u64 = 8 << 20;

#[derive(Default)]
pub struct Tunnels {
    /// The tunnels of this broker's clients: to which owner, and under which number.
    outward: BTreeMap<Member, (BrokerId, u64)>,
    members: BTreeMap<u64, Member>,
    durable: BTreeSet<u64>,
    /// The tunnels of other brokers' clients, each with the connection that stands for it.
    inward: BTreeMap<(BrokerId, u64), ConnectionId>,
    ends: BTreeMap<ConnectionId, (BrokerId, u64)>,
}

/// Has a member look for its group again.
pub fn rejoin(net: &mut Net, (client, subscription): Member) {
    net.tell(client, &ToClient::Subscription(subscription, Update::Rejoin));
}

impl Tunnels {
    /// Takes a letter. If it brings a member's message, this returns that, to be served as any other.
    pub fn take(
        &mut self,
        cx: &mut Context<'_>,
        (from, tunnel): (BrokerId, u64),
        content: Tunnelled,
    ) -> Option<(ConnectionId, ToBroker)> {
        let net = &mut *cx.net;
        let inward = self.inward.get(&(from, tunnel)).copied();
        match (content, inward, self.members.get(&tunnel).copied()) {
            (Tunnelled::Open(hello, version, mut join), None, _) => {
                tracing::debug!(?from, tunnel, group = %join.group, "a tunnel has come");
                let id = net.egress.open_tunnel(net.topology.name(from).to_string(), version);
                self.inward.insert((from, tunnel), id);
                self.ends.insert(id, (from, tunnel));
                cx.home.clients.insert(id, Role::Tunnel, hello);
                join.settings.buffer_bytes =
                    join.settings.buffer_bytes.min(MAX_REMOTE_BUFFER_BYTES);
                return Some((id, ToBroker::Join(join)));
            }
            (
                Tunnelled::Request(
                    message @ (ToBroker::Read { .. }
                    | ToBroker::Drain(_)
                    | ToBroker::Acknowledge(_)
                    | ToBroker::Work(_)
                    | ToBroker::Amend(_)
                    | ToBroker::Unsubscribe(_)),
                ),
                Some(id),
                _,
            ) => return Some((id, message)),
            (Tunnelled::Close, Some(id), _) => {
                self.inward.remove(&(from, tunnel));
                net.egress.remove(id, "the member left");
            }
            (Tunnelled::Frames(Blob(frames)), _, Some((client, _))) => {
                net.egress.outbox(client).put_frames(&frames)
            }
            (Tunnelled::Closed, _, Some(member)) => {
                self.close(net, tunnel);
                rejoin(net, member);
            }
            // The other end may have missed the close, if this one forgot it in a long outage.
            (Tunnelled::Request(_), None, _) => {
                net.post(from, Letter::Tunnel(tunnel, Tunnelled::Closed))
            }
            (Tunnelled::Frames(_), _, None) => {
                net.post(from, Letter::Tunnel(tunnel, Tunnelled::Close))
            }
            _ => {}
        }
        None
    }

    /// Sends nothing through every tunnel, to find those that the other end no longer has.
    pub fn test(&self, net: &mut Net) {
        for &(owner, tunnel) in self.outward.values() {
            net.post_if_clear(
                owner,
                Letter::Tunnel(tunnel, Tunnelled::Request(ToBroker::Heartbeat)),
            );
        }
        for &(home, tunnel) in self.inward.keys() {
            net.post_if_clear(home, Letter::Tunnel(tunnel, Tunnelled::Frames(Blob(Bytes::new()))));
        }
    }

    /// Posts what has been written for members at other brokers.
    pub fn drain(&self, net: &mut Net) {
        while let Some((id, frames)) = net.egress.drain_tunnel() {
            if let Some(&(home, tunnel)) = self.ends.get(&id) {
                net.post(home, Letter::Tunnel(tunnel, Tunnelled::Frames(Blob(frames))));
            }
        }
    }

    /// Closes the tunnels whose other end has been out of reach for too long.
    pub fn review(&mut self, net: &mut Net) {
        self.close_some(net, false);
    }

    /// Closes them before a shutdown. The owner of a durable subscription is not told, so that it
    /// keeps a member's jobs for the time that the member takes to come back.
    pub fn take_leave(&mut self, net: &mut Net) {
        self.drain(net);
        self.outward.retain(|_, (_, tunnel)| !self.durable.contains(tunnel));
        self.close_some(net, true);
    }

    fn close_some(&mut self, net: &mut Net, close_all: bool) {
        let is_gone = |broker| {
            let lost = net.topology.get(broker).map(|known| known.lost);
            close_all || lost.is_none_or(|l| l.is_some_and(|l| l.duration(net.now) >= PATIENCE))
        };
        let inward: Vec<_> = self.inward.extract_if(.., |&(home, _), _| is_gone(home)).collect();
        // An owner that has started again waits only briefly for its members.
        let has_restarted =
            |owner| !net.tree.contains(owner) && net.find(&net.topology.name(owner)).is_some();
        let outward =
            self.outward.iter().filter(|&(_, &(owner, _))| is_gone(owner) || has_restarted(owner));
        for (member, tunnel) in outward.map(|(&m, &(_, t))| (m, t)).collect::<Vec<_>>() {
            self.close(net, tunnel);
            rejoin(net, member);
        }
        for ((home, tunnel), id) in inward {
            net.post(home, Letter::Tunnel(tunnel, Tunnelled::Closed));
            net.egress.remove(id, "the member's broker is out of reach");
        }
    }

    pub(super) fn count(&self, client: ConnectionId) -> usize {
        self.of(client).count()
    }

    pub(super) fn open(
        &mut self,
        cx: &mut Context<'_>,
        owner: BrokerId,
        client: ConnectionId,
        join: Box<Join>,
    ) {
        let Some(hello) = cx.home.clients.get(client).map(|client| client.hello.clone()) else {
            return;
        };
        let Some(version) = cx.net.egress.version(client) else { return };
        let member = (client, join.settings.subscription);
        let tunnel = cx.net.next_serial();
        self.outward.insert(member, (owner, tunnel));
        self.members.insert(tunnel, member);
        self.durable.extend(join.group.is_durable.then_some(tunnel));
        cx.net.post(owner, Letter::Tunnel(tunnel, Tunnelled::Open(hello, version, join)));
    }

    /// Sends a member's message through its tunnel, or gives it back if it has none. A request to
    /// join closes the tunnel, and is given back too.
    pub(super) fn pass_on(
        &mut self,
        net: &mut Net,
        member: Member,
        message: ToBroker,
    ) -> Option<ToBroker> {
        let Some(&(owner, tunnel)) = self.outward.get(&member) else { return Some(message) };
        if let ToBroker::Join(_) = message {
            self.close(net, tunnel);
            return Some(message);
        }
        let is_last = matches!(message, ToBroker::Unsubscribe(_));
        net.post(owner, Letter::Tunnel(tunnel, Tunnelled::Request(message)));
        if is_last {
            self.close(net, tunnel);
        }
        None
    }

    pub(super) fn disconnect(&mut self, net: &mut Net, client: ConnectionId) {
        self.ends.remove(&client);
        for tunnel in self.of(client).collect::<Vec<_>>() {
            self.close(net, tunnel);
        }
    }

    fn of(&self, client: ConnectionId) -> impl Iterator<Item = u64> {
        let own = (client, SubscriptionId(0))..=(client, SubscriptionId(u64::MAX));
        self.outward.range(own).map(|(_, &(_, tunnel))| tunnel)
    }

    fn close(&mut self, net: &mut Net, tunnel: u64) {
        self.durable.remove(&tunnel);
        let member = self.members.remove(&tunnel);
        if let Some((owner, _)) = member.and_then(|member| self.outward.remove(&member)) {
            tracing::debug!(?owner, tunnel, "closing a tunnel");
            net.post(owner, Letter::Tunnel(tunnel, Tunnelled::Close));
        }
    }
}
