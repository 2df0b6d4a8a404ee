//! What a broker says about itself. It travels as JSON, so a release may add fields.

use serde::{Deserialize, Serialize};

/// The method of the call that returns a [`Status`].
pub const STATUS: &str = "status";

/// One broker's view of itself and its network.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Status {
    /// The broker's name.
    pub name: String,
    /// Its network's name.
    pub network: String,
    /// Its release.
    pub version: String,
    /// Its routing strategy.
    pub routing: String,
    /// The names of all brokers that it can reach, itself included, sorted.
    pub brokers: Vec<String>,
    /// The links of the spanning tree, each as a parent and its child, with this broker as root.
    pub tree: Vec<(String, String)>,
    /// Its own links, working or not.
    pub links: Vec<LinkStatus>,
    /// Connected clients.
    pub clients: u64,
    /// Distinct filters of its own subscriptions.
    pub filters: u64,
    /// Distinct filters that other brokers have announced.
    pub remote_filters: u64,
    /// Events that its publishers have given it.
    pub events_published: u64,
    /// Events that it has matched by content, not by their stamp.
    pub events_matched: u64,
    /// Events that it has sent to its subscribers.
    pub events_delivered: u64,
    /// Its journal.
    pub journal: JournalStatus,
}

/// A link of one broker.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LinkStatus {
    /// The name of the broker at the other end, or its address if it has never answered.
    pub peer: String,
    /// Whether it carries events.
    pub state: LinkState,
    /// Why it is down.
    pub reason: Option<String>,
    /// Events received from that peer since this broker started.
    pub events_in: u64,
    /// Events sent to that peer since this broker started.
    pub events_out: u64,
}

/// Whether a link carries events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LinkState {
    /// It is in the spanning tree.
    Active,
    /// It works, and would close a cycle.
    Standby,
    /// It does not work.
    #[default]
    Down,
}

/// What a broker's journal holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct JournalStatus {
    /// Events.
    pub events: u64,
    /// Bytes, bookkeeping included.
    pub bytes: u64,
    /// The bytes beyond which the oldest events are dropped.
    pub capacity_bytes: u64,
    /// The age of the oldest event: in a full journal, the longest outage that it can repair.
    pub seconds: f64,
    /// The publishers that are being held back.
    pub held: Vec<String>,
    /// Who holds them back: `CLIENT at BROKER`, or a broker's name if its link is the slow part.
    pub held_by: Vec<String>,
}
