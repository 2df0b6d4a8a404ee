//! Answers to the calls with which clients ask about the broker.

use bfsiena_model::{Event, EventError, EventRef, Origin};
use bfsiena_wire::status::{self, JournalStatus, LinkState, LinkStatus, Outlook, Question, Status};
use bfsiena_wire::{Answer, Call, PublisherId};
use serde_json::{Value, json};

use super::Core;
use super::calls::{self, to_json};
use crate::methods;
use crate::node::accounts::Accounts;
use crate::node::edge::Edge;
use crate::node::home::Home;
use crate::node::log::Log;
use crate::node::matcher::Indexes;
use crate::node::overlay::{EventCounts, Net, Tables};

const MAX_LISTED_CLIENTS: usize = 1000;

/// The parts of a broker, to be looked at.
pub struct View<'a> {
    net: &'a Net,
    tables: &'a Tables,
    log: &'a Log,
    indexes: &'a Indexes,
    edge: &'a Edge,
    home: &'a Home,
    accounts: &'a Accounts,
    is_running: bool,
    events_matched: u64,
}

#[derive(Debug, thiserror::Error)]
enum QuestionError {
    #[error(transparent)]
    Request(#[from] serde_json::Error),
    #[error(transparent)]
    Event(#[from] EventError),
    #[error("the broker's filters would take too long on this event; try a smaller one")]
    TooCostly,
}

impl Core {
    pub fn view(&self) -> View<'_> {
        let &Self {
            ref net,
            ref tables,
            ref log,
            ref edge,
            ref home,
            ref accounts,
            events_matched,
            ..
        } = self;
        let indexes = self.matcher.indexes();
        let is_running = self.is_running();
        View { net, tables, log, indexes, edge, home, accounts, is_running, events_matched }
    }
}

impl View<'_> {
    /// The answer, if the method is one of these.
    pub(super) fn look_up(&self, call: &Call) -> Option<Answer> {
        let question = || self.read_question(&call.argument);
        Some(match &*call.method {
            status::STATUS => to_json(&self.status()),
            status::SUBSCRIPTIONS => {
                let only_durable = &*call.argument == status::ONLY_DURABLE;
                to_json(&self.home.list(self.net, &call.caller, only_durable))
            }
            status::BROKERS => to_json(&self.brokers()),
            status::EXPLAIN => {
                calls::json(question().map(|(name, event)| self.outlook(&name, &event)))
            }
            methods::WANTED_BY => calls::json(question().map(|(_, event)| self.wanted_by(&event))),
            methods::CLIENTS => to_json(&self.clients()),
            status::PING => to_json(&()),
            _ => return None,
        })
    }

    /// What this broker would do with an event, as an edge and as a home.
    fn outlook(&self, subscriber: &str, event: &Event) -> Outlook {
        Outlook {
            wanted_by: self.others_wanting(event),
            prospects: self.home.prospects(self.net, &self.indexes.own, subscriber, event),
        }
    }

    /// The subscriber, and the event as if it had been published here.
    fn read_question(&self, question: &str) -> Result<(String, Event), QuestionError> {
        let Question { subscriber, event, topic } = serde_json::from_str(question)?;
        let event = Event::from_json(&event)?;
        let event = topic.map_or(Ok(event.clone()), |topic| event.with_topic(&topic))?;
        let origin =
            Origin { publisher: PublisherId(0), time_us: self.net.now.unix_us, user: None };
        let event = EventRef::new(event.view().record(), Some(&origin));
        // It is matched under the node's lock.
        if !self.indexes.can_afford(event) {
            return Err(QuestionError::TooCostly);
        }
        Ok((subscriber, event.to_event()))
    }

    fn others_wanting(&self, event: &Event) -> Vec<String> {
        let homes = self.indexes.router.homes_wanting(event.view());
        homes.into_iter().map(|home| self.net.topology.name(home).to_string()).collect()
    }

    fn wanted_by(&self, event: &Event) -> Vec<String> {
        let mut homes = self.others_wanting(event);
        homes.extend(self.home.wants(&self.indexes.own, event).then(|| self.net.name.to_string()));
        homes.sort_unstable();
        homes
    }

    fn clients(&self) -> Value {
        let listed = self.home.clients.iter().take(MAX_LISTED_CLIENTS).map(|(id, client)| {
            let user = self.accounts.pass(id).and_then(|pass| pass.user.as_deref());
            let subscriptions = client.subscriptions.len();
            json!({
                "name": &*client.hello.name,
                "user": user,
                "subscriptions": subscriptions,
                "protocol": self.net.egress.version(id),
            })
        });
        json!({ "clients": listed.collect::<Value>(), "total": self.home.clients.len() })
    }

    /// The part of the status that anyone may have.
    fn brokers(&self) -> Status {
        let net = self.net;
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

    pub fn status(&self) -> Status {
        let net = self.net;
        let mut status = self.brokers();
        let name = |id| net.topology.name(id).to_string();
        let routes = net.tree.routes().iter();
        status.network.clone_from(&net.config.network);
        status.version = env!("CARGO_PKG_VERSION").into();
        status.routing = net.config.routing.to_string();
        status.uptime_seconds = net.now.uptime.as_secs();
        status.in_step = self.is_running && self.tables.is_in_step(net);
        status.gaps = net.tally.gaps;
        status.logins_denied = net.tally.logins_denied;
        status.events_rejected = net.tally.events_rejected;
        status.tree = routes.map(|&(id, route)| (name(route.parent), name(id))).collect();
        status.tree.sort_unstable();
        status.links = self.link_statuses();
        self.home.count(net, &self.indexes.own, &mut status);
        status.backlog.failure = self.log.spool.failure().map(|reason| reason.to_string());
        status.remote_filters = self.indexes.router.filter_count() as u64;
        status.events_published = self.edge.events_published();
        status.events_matched = self.events_matched;
        status.journal = self.journal_status();
        status.ids = self.edge.ids.status();
        status
    }

    fn link_statuses(&self) -> Vec<LinkStatus> {
        let net = self.net;
        let describe = |peer: &str, state, reason: Option<&String>, events: EventCounts| {
            let mut link = LinkStatus::default();
            link.peer = peer.into();
            link.state = state;
            link.reason = reason.cloned();
            link.events_in = events.received;
            link.events_out = events.sent;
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
        let Self { edge, net, .. } = self;
        let journal = self.log.journal();
        let mut status = JournalStatus::default();
        let (evicted, oldest_us) = journal.evicted();
        status.events = journal.head() - evicted;
        status.bytes = journal.bytes_after(0);
        status.is_stored = journal.is_stored();
        status.failure = edge.failure(self.log).map(|reason| reason.to_string());
        status.capacity_bytes = journal.capacity_bytes();
        let age_us = oldest_us.map_or(0, |oldest| net.now.unix_us.saturating_sub(oldest));
        status.age_seconds = (age_us / 1000) as f64 / 1000.0;
        let held =
            edge.publishers.held().filter(|&id| self.accounts.debt(id, net.now.uptime).is_zero());
        for client in held.filter_map(|client| self.home.clients.get(client)) {
            status.held.push(client.hello.name.to_string());
            let holders = edge.pacing.holders(journal, client.hello.publisher());
            status.held_by.extend(holders.map(|(home, holder)| {
                match (holder, net.topology.name(home)) {
                    (Some(client), home) => format!("{client} at {home}"),
                    (None, home) => home.to_string(),
                }
            }));
        }
        status.held_by.sort_unstable();
        status.held_by.dedup();
        status
    }
}
