//! Answers to the calls with which clients ask about the broker.

use bfsiena_wire::status::{self, JournalStatus, LinkState, LinkStatus, Status};

use super::edge::Lead;
use super::matching::Indexes;
use super::net::EventCounts;
use super::state::State;

impl State {
    /// The JSON answer to a call, or the reason why there is none.
    pub fn answer(
        &self,
        indexes: &Indexes,
        method: &str,
        _argument: &str,
    ) -> Result<String, String> {
        match method {
            status::STATUS => {
                serde_json::to_string(&self.status(indexes)).map_err(|e| e.to_string())
            }
            _ => Err(format!("this broker does not know the call {method:?}")),
        }
    }

    pub fn status(&self, indexes: &Indexes) -> Status {
        let net = &self.net;
        let name = |id| net.topology.name(id).to_string();
        let routes = net.tree.routes().iter();
        let mut status = Status::default();
        status.name = net.name.to_string();
        status.network.clone_from(&net.config.network);
        status.version = env!("CARGO_PKG_VERSION").into();
        status.routing = net.config.routing.to_string();
        status.brokers = routes.clone().map(|&(id, _)| id).chain([net.me]).map(name).collect();
        status.brokers.sort_unstable();
        status.tree = routes.map(|&(id, route)| (name(route.parent), name(id))).collect();
        status.tree.sort_unstable();
        status.links = self.link_statuses();
        status.clients = self.home.clients.len() as u64;
        status.filters = indexes.own.index().len() as u64;
        status.remote_filters = indexes.router.filter_count() as u64;
        status.events_published = self.edge.journal.head();
        status.events_matched = self.events_matched;
        status.events_delivered = self.home.feeds.deliverer.events_delivered;
        status.journal = self.journal_status();
        status
    }

    fn link_statuses(&self) -> Vec<LinkStatus> {
        let net = &self.net;
        let describe = |peer: &str, state, reason: Option<&String>, events: EventCounts| {
            let mut link = LinkStatus::default();
            (link.peer, link.state, link.reason) = (peer.into(), state, reason.cloned());
            (link.events_in, link.events_out) = (events.received, events.sent);
            link
        };
        let up = net.links.iter().map(|(peer, link)| {
            let is_active = net.tree.neighbours().contains(peer);
            let state = if is_active { LinkState::Active } else { LinkState::Standby };
            describe(&link.name, state, None, link.events)
        });
        let down = (net.former_links.iter()).map(|(name, former)| {
            describe(name, LinkState::Down, Some(&former.reason), former.events)
        });
        let mut links: Vec<_> = up.chain(down).collect();
        for dial in &net.dials {
            let peer = dial
                .answered
                .as_ref()
                .map_or(dial.peer.address.to_string(), |(_, name)| name.to_string());
            if links.iter().all(|link| link.peer != peer) {
                links.push(describe(
                    &peer,
                    LinkState::Down,
                    dial.failure.as_ref(),
                    EventCounts::default(),
                ));
            }
        }
        links.sort_by(|a, b| a.peer.cmp(&b.peer));
        links
    }

    fn journal_status(&self) -> JournalStatus {
        let (edge, net) = (&self.edge, &self.net);
        let journal = &edge.journal;
        let mut status = JournalStatus::default();
        status.events = journal.head() - journal.evicted();
        status.bytes = journal.bytes_after(0);
        status.capacity_bytes = journal.capacity_bytes();
        let age_us = journal.oldest_us().map_or(0, |oldest| net.now.unix_us.saturating_sub(oldest));
        status.seconds = (age_us / 1000) as f64 / 1000.0;
        let held = edge.publishers.held().filter_map(|client| self.home.clients.get(client));
        status.held = held.map(|client| client.hello.name.to_string()).collect();
        if !status.held.is_empty() && edge.room(Lead::Unlimited) > 0 {
            let lowest =
                edge.leases.iter().filter(|(_, l)| Some(l.position) == edge.leases.lowest());
            let holders =
                lowest.map(|(home, lease)| match (&lease.holder, net.topology.name(home)) {
                    (Some(client), home) => format!("{client} at {home}"),
                    (None, home) => home.to_string(),
                });
            status.held_by = holders.collect();
        }
        status
    }
}
