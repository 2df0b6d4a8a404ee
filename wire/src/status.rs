//! What a broker says about itself. It travels as JSON, so a release may add fields.

use bfsiena_model::survey::Expectations;
use serde::{Deserialize, Serialize};

/// The method of the call that returns a [`Status`].
pub const STATUS: &str = "status";
/// The same with only `name`, `brokers` and `unreachable`, which takes no right.
pub const BROKERS: &str = "brokers";
/// The method that returns for how many milliseconds the caller is over its rate.
pub const THROTTLE: &str = "throttle";
/// The method that returns a broker's own subscriptions, as a list of [`SubscriptionStatus`].
pub const SUBSCRIPTIONS: &str = "subscriptions";
/// The argument with which that returns only the durable ones.
pub const ONLY_DURABLE: &str = r#""durable""#;
/// The method that answers a [`Question`] with an [`Outlook`].
pub const EXPLAIN: &str = "explain";
/// The method that answers a [`SampleRequest`] with [`Findings`](bfsiena_model::survey::Findings).
/// It takes no right, since it heeds the caller's `receive` rule.
pub const SAMPLE: &str = "sample";
/// The method that deletes a durable subscription, and returns whether it was known. Like those
/// below it takes a [`DurableRequest`], and it also takes a bare name.
pub const DELETE_DURABLE: &str = "durable.delete";
/// The method that returns a page of a durable subscription's filters, each with its id. Like those
/// below it returns null at any broker but the home.
pub const DURABLE_FILTERS: &str = "durable.filters";
/// The method that returns a page of its [`DeadLetter`]s, each with its number.
pub const DEAD_LETTERS: &str = "durable.dead";
/// The method that puts its dead letters back into its backlog, and returns how many.
pub const RESEND: &str = "durable.resend";
/// The method that forgets its dead letters, and returns how many.
pub const DISCARD: &str = "durable.discard";
/// The method that returns null: everything sent before it has been dealt with.
pub const PING: &str = "ping";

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
    /// The brokers that it has lost within the last ten minutes, and that have not come back.
    pub unreachable: Vec<String>,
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
    /// Events that it has rejected, by an advertisement or an access rule.
    pub events_rejected: u64,
    /// Gap notices that it has sent.
    pub gaps: u64,
    /// Clients that it has turned away for their credentials.
    pub logins_denied: u64,
    /// Its open subscriptions; a group is one.
    pub subscriptions: u64,
    /// How long it has been running.
    pub uptime_seconds: u64,
    /// Whether it has tried each of its peers, and holds the filters of all brokers within reach.
    pub in_step: bool,
    /// Its journal.
    pub journal: JournalStatus,
    /// What it keeps for its subscriptions.
    pub backlog: BacklogStatus,
    /// The ids that its publishers have given their events.
    pub ids: IdStatus,
}

/// What a broker keeps for subscribers that are slow or away.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct BacklogStatus {
    /// The sum of its subscriptions' [`backlog`](SubscriptionStatus::backlog).
    pub events: u64,
    /// The age of the oldest of those.
    pub age_seconds: f64,
    /// What those of durable subscriptions take. An event counts once, however many want it.
    pub disk_bytes: u64,
    /// The most that they may take.
    pub disk_capacity_bytes: u64,
    /// What those of other subscriptions take.
    pub memory_bytes: u64,
    /// The most that they may take.
    pub memory_capacity_bytes: u64,
    /// How many of its subscriptions' backlogs are [full](SubscriptionStatus::is_backlog_full).
    pub full: u64,
    /// Why the disk does not take them.
    pub failure: Option<String>,
}

/// The ids by which a broker drops repeats.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct IdStatus {
    /// How many it remembers.
    pub remembered: u64,
    /// The number beyond which it forgets the oldest early.
    pub capacity: u64,
    /// Events that it has confirmed and dropped for their ids.
    pub repeats: u64,
    /// Ids that it has forgotten early, for lack of room.
    pub evicted: u64,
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
    pub age_seconds: f64,
    /// The publishers that are being held back.
    pub held: Vec<String>,
    /// Who holds them back: `CLIENT at BROKER`, or a broker's name if its link is the slow part.
    pub held_by: Vec<String>,
    /// Whether it is on disk.
    pub is_stored: bool,
    /// Why publishers are being refused.
    pub failure: Option<String>,
}

/// One subscription, as its home sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SubscriptionStatus {
    /// Its home.
    pub broker: String,
    /// The name of its client, or those of a group's members.
    pub clients: Vec<String>,
    /// The group's name, if it is one.
    pub group: Option<String>,
    /// Whether that group is a durable subscription.
    pub durable: bool,
    /// If so, the user whose it is.
    pub user: Option<String>,
    /// If so, the jobs that its members hold.
    pub unacknowledged: u64,
    /// If so, what each member holds.
    pub members: Vec<MemberStatus>,
    /// If so, the jobs that wait out a pause after a failure.
    pub retrying: u64,
    /// If so, the dead letters that it keeps.
    pub dead_letters: u64,
    /// The matching events that it has not read, or if it is durable, has not acknowledged.
    pub backlog: u64,
    /// Their size, bookkeeping included.
    pub backlog_bytes: u64,
    /// The age of the oldest of them.
    pub backlog_age_seconds: f64,
    /// Whether the backlog is at its bound, so that further events wait in the journals.
    pub is_backlog_full: bool,
    /// Whether it slows the publishers that fill its backlog.
    pub is_pacing: bool,
    /// The start of its filter, unless it is a set.
    pub filter: Option<String>,
    /// How many filters it has.
    pub filters: u64,
    /// How many of them cost so much that they are matched apart from other subscriptions'.
    pub costly_filters: u64,
    /// Its policy: `wait`, `drop` or `latest`.
    pub on_slow: String,
    /// False if it has events to read and has read none for a second.
    pub reading: bool,
    /// The journalled events, matching or not, that it has yet to look at. That is 0 unless it reads
    /// history, its backlog is full or its filters are costly.
    pub lag_events: u64,
    /// What it has been sent and has not read.
    pub unread_bytes: u64,
    /// The gaps that it has been told of since it came to this home.
    pub gaps: u64,
}

/// One member of a durable subscription.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MemberStatus {
    /// The name of its client.
    pub client: String,
    /// The jobs that it has been sent and has not settled.
    pub holds: u64,
    /// For how long it has held the oldest of them.
    pub held_seconds: f64,
}

/// Names a durable subscription in a call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DurableRequest {
    /// Its name.
    pub name: String,
    /// Whose it is, if not the caller's. That takes the rights `status` and `deploy`.
    pub user: Option<String>,
    /// A page starts with this id or number. An empty page is the last.
    pub from: u64,
}

/// A job that has failed too often.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The event's attributes, as JSON text.
    pub event: String,
    /// Its topic.
    pub topic: Option<String>,
    /// The ids of the filters that it matched, if the subscription is a set.
    pub filters: Vec<u64>,
    /// Why its last attempt failed.
    pub reason: String,
    /// How many attempts it had.
    pub attempts: u32,
}

/// The argument of [`SAMPLE`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SampleRequest {
    /// What the newest events are compared with.
    pub expectations: Expectations,
    /// The greatest age of an event that counts. An age needs no agreement between clocks.
    pub within_us: u64,
}

impl SampleRequest {
    /// Further expectations are ignored.
    pub const MAX_EXPECTATIONS: usize = 32;
}

/// The argument of [`EXPLAIN`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    /// The name of a client or a group.
    pub subscriber: String,
    /// The event's attributes, as JSON text.
    pub event: String,
    /// Its topic.
    pub topic: Option<String>,
}

/// The answer to [`EXPLAIN`]: what one broker would do with an event.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outlook {
    /// The other homes whose tables, as this broker holds them, want the event.
    pub wanted_by: Vec<String>,
    /// The subscriber's subscriptions here.
    pub prospects: Vec<Prospect>,
}

/// What would become of an event at one subscription.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Prospect {
    /// The subscription.
    pub subscription: SubscriptionStatus,
    /// Whether its first round has ended.
    pub is_ready: bool,
    /// Whether any of its filters matches.
    pub matches: bool,
    /// Why or why not, if it has one filter.
    pub explanation: Option<String>,
    /// Whether its buffer is full.
    pub is_full: bool,
}
