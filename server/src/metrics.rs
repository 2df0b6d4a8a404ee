//! A broker's figures for Prometheus. `docs/operations.md` lists them.
//!
//! They are made from a status at each scrape, so no event pays for them. No label is the name of a
//! client or a filter, and only some durable subscriptions are named: whoever connects could
//! otherwise make series without end.

use std::cmp::Reverse;
use std::fmt;
use std::sync::atomic::AtomicU64;

use bfsiena_wire::status::{
    BacklogStatus, IdStatus, JournalStatus, LinkState, LinkStatus, Status, SubscriptionStatus,
};
use prometheus_client::encoding::{prometheus_text, text};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use crate::doorway::{Counters, Door};

/// So many durable subscriptions have series of their own.
const MAX_NAMED_DURABLES: usize = 100;

#[derive(Clone, Copy)]
pub enum Format {
    /// The older text format, which every scraper and `promtool` can read.
    Prometheus,
    OpenMetrics,
}

impl Format {
    /// The format for a media range of an `Accept` header.
    pub fn of_range(range: &str) -> Option<Self> {
        match range {
            "text/plain" | "text/*" | "*/*" => Some(Self::Prometheus),
            "application/openmetrics-text" | "application/*" => Some(Self::OpenMetrics),
            _ => None,
        }
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Prometheus => prometheus_text::CONTENT_TYPE,
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }
}

type Labels = Vec<(&'static str, String)>;
type CounterFamily = Family<Labels, Counter>;
type GaugeFamily = Family<Labels, Gauge<u64, AtomicU64>>;

pub fn render(
    status: &Status,
    durables: Vec<SubscriptionStatus>,
    counters: &Counters,
    format: Format,
) -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("bfsiena");
    add_broker(&mut registry, status);
    add_journal(registry.sub_registry_with_prefix("journal"), &status.journal);
    add_backlog(registry.sub_registry_with_prefix("backlog"), &status.backlog);
    add_durables(registry.sub_registry_with_prefix("durable"), durables);
    add_ids(registry.sub_registry_with_prefix("ids"), &status.ids);
    add_links(registry.sub_registry_with_prefix("link"), &status.links);
    add_gateways(registry.sub_registry_with_prefix("gateway"), counters);
    let mut page = String::new();
    match format {
        Format::Prometheus => prometheus_text::encode(&mut page, &registry)?,
        Format::OpenMetrics => text::encode(&mut page, &registry)?,
    }
    Ok(page)
}

fn add_broker(registry: &mut Registry, status: &Status) {
    let Status { name, network, version, .. } = status;
    let labels = [("name", name), ("network", network), ("version", version)];
    let info = Info::new(labels.map(|(label, value)| (label, value.clone())));
    registry.register("broker", "Which broker this is", info);
    for (name, help, value) in [
        ("uptime_seconds", "Time since the start", status.uptime_seconds),
        ("in_step", "1 if its tables are in step with the network", status.in_step.into()),
        ("brokers_reachable", "Brokers in reach, itself included", status.brokers.len() as u64),
        ("brokers_unreachable", "Brokers lost lately", status.unreachable.len() as u64),
        ("clients", "Connected clients", status.clients),
        ("subscriptions", "Subscriptions at this broker", status.subscriptions),
        ("filters", "Their distinct filters", status.filters),
        ("remote_filters", "Distinct filters of other brokers", status.remote_filters),
        ("publishers_held", "Publishers that are held back", status.journal.held.len() as u64),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    for (name, help, value) in [
        ("events_published", "Events taken from publishers", status.events_published),
        ("events_rejected", "Events refused", status.events_rejected),
        ("events_matched", "Events matched by content, not by stamp", status.events_matched),
        ("events_delivered", "Events sent to subscribers", status.events_delivered),
        ("gaps", "Gaps that subscribers were told of", status.gaps),
        ("logins_denied", "Connections refused for their credentials", status.logins_denied),
    ] {
        registry.register(name, help, ConstCounter::new(value));
    }
}

fn add_journal(registry: &mut Registry, journal: &JournalStatus) {
    for (name, help, value) in [
        ("events", "Events in the journal", journal.events),
        ("bytes", "Size of the journal", journal.bytes),
        ("capacity_bytes", "Size beyond which the oldest events go", journal.capacity_bytes),
        ("failing", "1 while publishers are refused", journal.failure.is_some().into()),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    registry.register(
        "age_seconds",
        "Age of the oldest event",
        ConstGauge::new(journal.age_seconds),
    );
}

fn add_backlog(registry: &mut Registry, backlog: &BacklogStatus) {
    for (name, help, value) in [
        ("events", "Events in all backlogs", backlog.events),
        ("disk_bytes", "Size of the durable subscriptions' backlogs", backlog.disk_bytes),
        ("disk_capacity_bytes", "The most that those may take", backlog.disk_capacity_bytes),
        ("memory_bytes", "Size of the other backlogs", backlog.memory_bytes),
        ("memory_capacity_bytes", "The most that those may take", backlog.memory_capacity_bytes),
        ("full", "Backlogs that are full", backlog.full),
        ("failing", "1 while the disk does not take backlogs", backlog.failure.is_some().into()),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    let age = ConstGauge::new(backlog.age_seconds);
    registry.register("age_seconds", "Age of the oldest event in any backlog", age);
}

fn add_durables(registry: &mut Registry, mut durables: Vec<SubscriptionStatus>) {
    type Reading = fn(&SubscriptionStatus) -> f64;
    const GAUGES: [(&str, &str, Reading); 8] = [
        ("backlog_events", "Matching events that are not acknowledged", |it| it.backlog as f64),
        ("backlog_bytes", "Their size", |it| it.backlog_bytes as f64),
        ("backlog_age_seconds", "Age of the oldest of them", |it| it.backlog_age_seconds),
        ("backlog_full", "1 while the backlog is full", |it| it.is_backlog_full.into()),
        ("members", "Connected members", |it| it.members.len() as f64),
        ("held_jobs", "Jobs that the members hold", |it| it.unacknowledged as f64),
        ("retrying_jobs", "Jobs that wait out a pause after a failure", |it| it.retrying as f64),
        ("dead_letters", "Dead letters that it keeps", |it| it.dead_letters as f64),
    ];
    let count = ConstGauge::new(durables.len() as u64);
    registry.register("subscriptions", "Durable subscriptions at this broker", count);
    // Those with the most undone are named. The names decide among equals, so that series last.
    durables.sort_by_cached_key(|it| {
        (Reverse(it.backlog + it.dead_letters), it.group.clone(), it.user.clone())
    });
    durables.truncate(MAX_NAMED_DURABLES);
    for (name, help, read) in GAUGES {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for durable in &durables {
            let labels = [("name", &durable.group), ("user", &durable.user)];
            let labels = labels.map(|(label, value)| (label, value.clone().unwrap_or_default()));
            family.get_or_create(&labels.into()).set(read(durable));
        }
        registry.register(name, help, family);
    }
}

fn add_ids(registry: &mut Registry, ids: &IdStatus) {
    registry.register("remembered", "Ids of recent events", ConstGauge::new(ids.remembered));
    registry.register("capacity", "Ids beyond which the oldest go", ConstGauge::new(ids.capacity));
    registry.register("repeats", "Events dropped for their ids", ConstCounter::new(ids.repeats));
    registry.register("evicted", "Ids forgotten early", ConstCounter::new(ids.evicted));
}

fn add_links(registry: &mut Registry, links: &[LinkStatus]) {
    const STATES: [(LinkState, &str); 3] =
        [(LinkState::Active, "active"), (LinkState::Standby, "standby"), (LinkState::Down, "down")];
    let (states, received, sent) =
        (GaugeFamily::default(), CounterFamily::default(), CounterFamily::default());
    for link in links {
        let peer = vec![("peer", link.peer.clone())];
        for (state, name) in STATES {
            let labels = [&peer[..], &[("state", name.into())]].concat();
            states.get_or_create(&labels).set((link.state == state).into());
        }
        received.get_or_create(&peer).inc_by(link.events_in);
        sent.get_or_create(&peer).inc_by(link.events_out);
    }
    registry.register("state", "1 for the state that a link is in", states);
    registry.register("events_in", "Events received from a peer", received);
    registry.register("events_out", "Events sent to a peer", sent);
}

fn add_gateways(registry: &mut Registry, counters: &Counters) {
    let (connections, gaps) = (GaugeFamily::default(), CounterFamily::default());
    for door in Door::ALL {
        let name = match door {
            Door::Http => "http",
            Door::WebSocket => "websocket",
            Door::Mqtt => "mqtt",
        };
        let labels = vec![("protocol", name.into())];
        connections.get_or_create(&labels).set(counters.open(door));
        gaps.get_or_create(&labels).inc_by(counters.gaps(door));
    }
    registry.register("connections", "Open connections", connections);
    registry.register("gaps", "Gaps in the subscriptions of a gateway's clients", gaps);
}
