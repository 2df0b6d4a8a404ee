//! Answers to the calls with which clients ask about the broker.

use std::error::Error;

use bfsiena_model::{Event, EventRef, Origin};
use bfsiena_wire::status::{self, JournalStatus, LinkState, LinkStatus, Outlook, Question, Status};
use bfsiena_wire::{Call, PublisherId};
use serde_json::{Value, json};

use super::edge::Phase;
use super::matching::Indexes;
use super::net::EventCounts;
use super::state::State;
use crate::methods;

const MAX_LISTED_CLIENTS: usize = 1000;

impl State {
    /// The answer as JSON or a refusal, if the method is one of the broker's own.
    pub fn look_up(&self, indexes: &Indexes, call: &Call) -> Option<Result<String, String>> {
        let json = match &*call.method {
            status::STATUS => serde_json::to_string(&self.status(indexes)),
            status::SUBSCRIPTIONS => {
                serde_json::to_string(&self.home.list(&self.net, &call.caller))
            }
            status::BROKERS => serde_json::to_string(&self.brokers()),
            status::EXPLAIN => match self.outlook(indexes, &call.argument) {
                Ok(outlook) => serde_json::to_string(&outlook),
                Err(error) => return Some(Err(error.to_string())),
            },
            methods::WANTED_BY => match self.read_question(&call.argument) {
                Ok((_, event)) => serde_json::to_string(&self.wanted_by(indexes, &event)),
                Err(error) => return Some(Err(error.to_string())),
            },
            status::SAMPLE => match self.sample(call) {
                Ok(findings) => serde_json::to_string(&findings),
                Err(error) => return Some(Err(error.to_string())),
            },
            methods::CLIENTS => serde_json::to_string(&self.clients()),
            status::PING => serde_json::to_string(&()),
            _ => return None,
        };
        Some(json.map_err(|error| error.to_string()))
    }

    /// What this broker would do with an event, as an edge and as a home.
    fn outlook(&self, indexes: &Indexes, question: &str) -> Result<Outlook, Box<dyn Error>> {
        let (subscriber, event) = self.read_question(question)?;
        Ok(Outlook {
            wanted_by: self.others_wanting(indexes, &event),
            prospects: self.home.prospects(&self.net, &indexes.own, &subscriber, &event),
        })
    }

    /// The subscriber, and the event as if it had been published here.
    fn read_question(&self, question: &str) -> Result<(String, Event), Box<dyn Error>> {
        let Question { subscriber, event, topic } = serde_json::from_str(question)?;
        let event = Event::from_json(&event)?;
        let event = topic.map_or(Ok(event.clone()), |topic| event.with_topic(&topic))?;
        let origin =
            Origin { publisher: PublisherId(0), time_us: self.net.now.unix_us, user: None };
        Ok((subscriber, EventRef::new(event.view().record(), Some(&origin)).to_event()))
    }

    fn others_wanting(&self, indexes: &Indexes, event: &Event) -> Vec<String> {
        let homes = indexes.router.homes_wanting(event.view());
        homes.into_iter().map(|home| self.net.topology.name(home).to_string()).collect()
    }

    fn wanted_by(&self, indexes: &Indexes, event: &Event) -> Vec<String> {
        let mut homes = self.others_wanting(indexes, event);
        homes.extend(self.home.wants(&indexes.own, event).then(|| self.net.name.to_string()));
        homes.sort_unstable();
        homes
    }

    fn clients(&self) -> Value {
        let listed = self.home.clients.iter().take(MAX_LISTED_CLIENTS).map(|(id, client)| {
            let user = self.accounts.pass(id).and_then(|pass| pass.user.as_deref());
            let subscriptions = client.subscriptions.len();
            json!({ "name": &*client.hello.name, "user": user, "subscriptions": subscriptions })
        });
        json!({ "clients": listed.collect::<Value>(), "total": self.home.clients.len() })
    }

    /// The part of the status that anyone may have.
    fn brokers(&self) -> Status {
        let net = &self.net;
        let name = |id| net.topology.name(id).to_string();
        let routes = net.tree.routes().iter();
        let mut status = Status::default();
        status.name = net.name.to_string();
        status.brokers = routes.map(|&(id, _)| id).chain([net.me]).map(name).collect();
        status.brokers.sort_unstable();
        let known = net.topology.iter().map(|known| known.record.name.to_string());
        status.unreachable =
            known.filter(|name| status.brokers.binary_search(name).is_err()).collect();
        status.unreachable.sort_unstable();
        status.unreachable.dedup();
        status
    }

    pub fn status(&self, indexes: &Indexes) -> Status {
        let (net, mut status) = (&self.net, self.brokers());
        let (name, routes) = (|id| net.topology.name(id).to_string(), net.tree.routes().iter());
        status.network.clone_from(&net.config.network);
        status.version = env!("CARGO_PKG_VERSION").into();
        status.routing = net.config.routing.to_string();
        status.uptime_seconds = net.now.uptime.as_secs();
        status.in_step = self.is_running() && self.tables.is_in_step(net);
        status.subscriptions = self.home.subscriptions.len() as u64;
        (status.gaps, status.logins_denied) = (net.tally.gaps, net.tally.logins_denied);
        status.events_rejected = net.tally.events_rejected;
        status.tree = routes.map(|&(id, route)| (name(route.parent), name(id))).collect();
        status.tree.sort_unstable();
        status.links = self.link_statuses();
        status.clients = self.home.clients.len() as u64;
        status.filters =
            (indexes.own.index().len() - self.home.subscriptions.hidden_filters()) as u64;
        status.remote_filters = indexes.router.filter_count() as u64;
        status.events_published = self.edge.events_published;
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
        let (evicted, oldest_us) = journal.evicted();
        status.events = journal.head() - evicted;
        status.bytes = journal.bytes_after(0);
        status.is_stored = journal.store.is_some();
        status.failure = edge.commits.failure().map(|reason| reason.to_string());
        status.capacity_bytes = journal.capacity_bytes();
        let age_us = oldest_us.map_or(0, |oldest| net.now.unix_us.saturating_sub(oldest));
        status.age_seconds = (age_us / 1000) as f64 / 1000.0;
        let held =
            edge.publishers.held().filter(|&id| self.accounts.debt(id, net.now.uptime).is_zero());
        let held = held.filter_map(|client| self.home.clients.get(client));
        status.held = held.map(|client| client.hello.name.to_string()).collect();
        if !status.held.is_empty() && edge.phase == Phase::Open && !edge.commits.is_full() {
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
