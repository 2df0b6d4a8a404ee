//! Answers to the calls with which clients ask about the broker.

use std::error::Error;

use bfsiena_model::{Event, EventRef, Origin};
use bfsiena_wire::status::{self, JournalStatus, LinkState, LinkStatus, Outlook, Question, Status};
use bfsiena_wire::{Answer, Call, MAX_FRAME_BYTES, PublisherId};

use super::edge::Lead;
use super::matching::Indexes;
use super::net::EventCounts;
use super::state::State;

impl State {
    pub fn answer(&self, indexes: &Indexes, call: &Call) -> Answer {
        let json = match &*call.method {
            status::STATUS => serde_json::to_string(&self.status(indexes)),
            status::SUBSCRIPTIONS => serde_json::to_string(&self.home.list(&self.net)),
            status::EXPLAIN => match self.outlook(indexes, &call.argument) {
                Ok(outlook) => serde_json::to_string(&outlook),
                Err(error) => return Answer::Refused(error.to_string().into()),
            },
            status::PING => serde_json::to_string(&()),
            _ => return Answer::Refused("the broker does not know this call".into()),
        };
        match json {
            Ok(json) if json.len() < MAX_FRAME_BYTES / 2 => Answer::Json(json.into()),
            _ => Answer::Refused("the answer is too large to send".into()),
        }
    }

    /// What this broker would do with an event, as an edge and as a home.
    fn outlook(&self, indexes: &Indexes, question: &str) -> Result<Outlook, Box<dyn Error>> {
        let Question { subscriber, event, topic } = serde_json::from_str(question)?;
        let event = Event::from_json(&event)?;
        let event = topic.map_or(Ok(event.clone()), |topic| event.with_topic(&topic))?;
        let origin =
            Origin { publisher: PublisherId(0), time_us: self.net.now.unix_us, user: None };
        let event = EventRef::new(event.view().record(), Some(&origin)).to_event();
        let homes = indexes.router.homes_wanting(event.view());
        Ok(Outlook {
            wanted_by: homes
                .into_iter()
                .map(|home| self.net.topology.name(home).to_string())
                .collect(),
            prospects: self.home.prospects(&self.net, &indexes.own, &subscriber, &event),
        })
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
        let known = net.topology.iter().map(|known| known.record.name.to_string());
        status.unreachable =
            known.filter(|name| status.brokers.binary_search(name).is_err()).collect();
        status.unreachable.sort_unstable();
        status.unreachable.dedup();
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
