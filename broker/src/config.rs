//! A broker's settings.

use std::path::PathBuf;
use std::time::Duration;

use bfsiena_routing::router::Strategy;
use bfsiena_transport::{Address, Credentials, Tls, TlsError};
use bfsiena_wire::{Rule, is_name};

use crate::access::{Access, Gate};
use crate::store::Retention;

const MIN_JOURNAL_BYTES: u64 = 64 << 10;
const MIN_BACKLOG_BYTES: u64 = 16 << 10;
/// The table is saved as one document.
const MAX_SNAPSHOT_BYTES: u64 = 2 << 30;
/// The table of ids grows under the node's lock, which must not be held for a heartbeat's time.
const MAX_IDS: usize = 20_000_000;

/// The settings of a [`Broker`](crate::Broker). Start from [`Config::default`] and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Unique in the network. By default it is the name that the data folder was last used under,
    /// or else the host's name and the first port listened on.
    pub name: Option<String>,
    /// Links to brokers of another network are refused. By default, `default`.
    pub network: String,
    /// Where clients and peers connect. With none, only in-process clients can.
    pub listen: Vec<Address>,
    /// The brokers to dial. One side naming the other is enough, and any mesh will do.
    pub peers: Vec<Peer>,
    /// The certificates for `tls://` and `quic://`, both to listen and to dial.
    pub tls: Tls,
    /// Who may connect, and what each may do.
    pub access: Access,
    /// What this broker stamps on its publishers' events.
    pub routing: Strategy,
    /// A folder for its journal and durable subscriptions, made if need be. With one, an event is
    /// confirmed only once it has been synced to disk.
    pub data: Option<PathBuf>,
    /// How much of its publishers' events it keeps, for repair and history. By
    /// default that is 64 MiB in memory, or 4 GiB in a data folder.
    pub journal_bytes: Option<u64>,
    /// How long events are kept in a data folder: 7 days.
    pub journal_age: Duration,
    /// How much of the data folder the backlogs of its durable subscriptions may take: 4 GiB.
    pub backlog_disk_bytes: u64,
    /// How much memory the backlogs of its other subscriptions may take: 256 MiB.
    pub backlog_memory_bytes: u64,
    /// The most that one subscription's backlog may hold. By default that is a quarter of the above.
    pub backlog_bytes: Option<u64>,
    /// Which of its publishers' events it keeps for snapshots. The first rule that applies counts.
    pub snapshots: Vec<SnapshotRule>,
    /// How much memory those may take: 256 MiB. Once a key has not fitted, snapshots have a gap.
    pub snapshot_bytes: u64,
    /// An event is confirmed and dropped if its user has published its id here within this time:
    /// 10 minutes.
    pub id_age: Duration,
    /// How many ids it remembers: 1,000,000. Beyond that the oldest are forgotten early, which it
    /// counts and logs.
    pub max_ids: usize,
    /// A link that is silent for this long is closed: 5 s.
    pub link_timeout: Duration,
    /// Subscribers get a gap once a broker with publishers and no data folder has been out of reach
    /// this long: 30 s.
    pub give_up_after: Duration,
    /// Clients beyond this many are refused: 65,536.
    pub max_connections: usize,
    /// Treats subscriptions that ask to wait as if they asked to drop, so that no subscriber of
    /// this broker can slow a publisher.
    pub force_drop: bool,
    /// The bytes of batches in flight on a link.
    #[doc(hidden)]
    pub link_window_bytes: u64,
    /// The bytes of batches that may queue for a link. The default is more than publishers may have
    /// on the way to a home, so that a link that is merely slow loses nothing.
    #[doc(hidden)]
    pub link_queue_bytes: usize,
    /// When a broker that is out of reach is forgotten, counted from giving up on it.
    #[doc(hidden)]
    pub forget_after: Duration,
    /// What matching may take.
    #[doc(hidden)]
    pub allowance: Allowance,
}

/// What the matching that everyone waits for may take. The unit is a step, which is about what it
/// takes to report one match: some 8 ns. To verify a plain filter on a small event takes eight.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// The most for verifying one event. The rest of its filters then stay in doubt.
    pub max_event_steps: u64,
    /// A job ends after so many, and leaves the rest of its events to the next.
    pub max_job_steps: u64,
    /// What each small event may take, however many there are.
    pub steps_per_event: u64,
    /// What events may take beyond that.
    pub steps_per_microsecond: u64,
    /// How much of that they may take at once.
    pub burst_steps: u64,
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            max_event_steps: 256 << 10,
            max_job_steps: 512 << 10,
            steps_per_event: 256,
            steps_per_microsecond: 8,
            burst_steps: 2_000_000,
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            name: None,
            network: "default".into(),
            listen: Vec::new(),
            peers: Vec::new(),
            tls: Tls::default(),
            access: Access::default(),
            routing: Strategy::default(),
            data: None,
            journal_bytes: None,
            journal_age: Duration::from_hours(7 * 24),
            backlog_disk_bytes: 4 << 30,
            backlog_memory_bytes: 256 << 20,
            backlog_bytes: None,
            snapshots: Vec::new(),
            snapshot_bytes: 256 << 20,
            id_age: Duration::from_mins(10),
            max_ids: 1_000_000,
            link_timeout: Duration::from_secs(5),
            give_up_after: Duration::from_secs(30),
            max_connections: 65_536,
            force_drop: false,
            link_window_bytes: 4 << 20,
            link_queue_bytes: 40 << 20,
            forget_after: Duration::from_secs(600),
            allowance: Allowance::default(),
        }
    }
}

impl Config {
    /// Checks the settings without starting anything. It reads the files that they name.
    pub fn check(&self) -> Result<(), ConfigError> {
        self.load().map(drop)
    }

    #[doc(hidden)]
    pub fn retention(&self, is_stored: bool) -> Retention {
        let bytes = self.journal_bytes.unwrap_or(if is_stored { 4 << 30 } else { 64 << 20 });
        Retention { bytes, age: self.journal_age }
    }

    pub(crate) fn load(&self) -> Result<(Credentials, Gate), ConfigError> {
        let refuse = |setting, rule: &str| Err(ConfigError { setting, rule: rule.into() });
        for (setting, name) in [("name", self.name.as_ref()), ("network", Some(&self.network))] {
            if name.is_some_and(|name| !is_name(name)) {
                return refuse(setting, "must be 1 to 255 bytes, without control characters");
            }
        }
        if self.journal_bytes.is_some_and(|bytes| bytes < MIN_JOURNAL_BYTES) {
            return refuse("journal size", "must be at least 64 KiB");
        }
        let backlogs = [self.backlog_disk_bytes, self.backlog_memory_bytes];
        if backlogs.into_iter().chain(self.backlog_bytes).any(|bytes| bytes < MIN_BACKLOG_BYTES) {
            return refuse("size of a backlog", "must be at least 16 KiB");
        }
        if self.journal_age < Duration::from_secs(1) {
            return refuse("journal age", "must be at least 1 s");
        }
        if self.link_timeout < Duration::from_secs(1) {
            return refuse("link timeout", "must be at least 1 s, the time of two heartbeats");
        }
        for rule in &self.snapshots {
            if let Err(problem) = rule.parse() {
                return refuse(
                    "snapshot rule",
                    &format!("for `{}` is refused: {problem}", rule.key),
                );
            }
        }
        if !(1..=MAX_SNAPSHOT_BYTES).contains(&self.snapshot_bytes) {
            return refuse("snapshot size", "must be above zero and at most 2 GiB");
        }
        if self.id_age < Duration::from_secs(1) {
            return refuse("id age", "must be at least 1 s");
        }
        if !(1..=MAX_IDS).contains(&self.max_ids) {
            return refuse("limit on ids", "must be from 1 to 20,000,000");
        }
        if self.max_connections == 0 {
            return refuse("connection limit", "must be at least 1");
        }
        for address in &self.listen {
            self.check_listener(address, self.access.peer_token.is_some())?;
        }
        let gate =
            Gate::new(&self.access).map_err(|rule| ConfigError { setting: "access", rule })?;
        let unusable =
            |error: TlsError| ConfigError { setting: "TLS file", rule: error.to_string() };
        let credentials = Credentials::load(&self.tls).map_err(unusable)?;
        if self.access.has_logins() || self.access.allow_anonymous {
            credentials.make_certificate_optional();
        }
        Ok((credentials, gate))
    }

    /// Refuses an address that lacks its certificate, or that is open to other machines without
    /// secret credentials. One that `serves_peers` with a token needs none for clients, and admits none.
    #[doc(hidden)]
    pub fn check_listener(&self, address: &Address, serves_peers: bool) -> Result<(), ConfigError> {
        let has_credentials =
            self.access.has_logins() || address.is_encrypted() && self.tls.ca.is_some();
        let problem = if address.is_encrypted() && self.tls.cert.is_none() {
            "needs a certificate and its key; `bfsiena cert` makes them"
        } else if address.is_loopback() {
            return Ok(());
        } else if let Some(token) = self.access.published_token() {
            &format!(
                "is open to other machines, and {token} is from an example that anyone can read; \
                 `openssl rand -hex 32` makes a secret one"
            )
        } else if has_credentials || serves_peers || self.access.allow_anonymous {
            return Ok(());
        } else {
            "is open to other machines, and there are no credentials; give a token, users or a CA \
             for tls://, or let anyone in with --allow-anonymous"
        };
        Err(ConfigError { setting: "listener", rule: format!("{address} {problem}") })
    }
}

/// Keeps the latest event for each value of a key, among those that match a filter.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SnapshotRule {
    /// Which events.
    pub filter: String,
    /// An attribute, written as in a filter, or `$topic`. An event that lacks it is not kept.
    pub key: String,
}

impl SnapshotRule {
    /// A rule. It is checked with the rest of its [`Config`].
    pub fn new(filter: impl Into<String>, key: impl Into<String>) -> Self {
        Self { filter: filter.into(), key: key.into() }
    }

    pub(crate) fn parse(&self) -> Result<Rule, String> {
        Rule::parse(&self.filter, &self.key)
    }
}

/// A broker to dial.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Peer {
    /// Where it listens.
    pub address: Address,
    /// The spanning tree prefers cheap links; the others stand by. By default, 1.
    pub cost: u32,
}

impl From<Address> for Peer {
    fn from(address: Address) -> Self {
        Self { address, cost: 1 }
    }
}

/// A setting that a broker cannot run with.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the {setting} {rule}")]
pub struct ConfigError {
    setting: &'static str,
    rule: String,
}
