//! A broker's settings.

use std::time::Duration;

use bfsiena_routing::router::Strategy;
use bfsiena_transport::{Address, Credentials, Tls};
use bfsiena_wire::is_name;

const MIN_JOURNAL_BYTES: u64 = 64 << 10;

/// The settings of a [`Broker`](crate::Broker). Start from [`Config::default`] and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Unique in the network. By default, the host's name and the first port listened on.
    pub name: Option<String>,
    /// Links to brokers of another network are refused. By default, `default`.
    pub network: String,
    /// Where clients and peers connect. With none, only in-process clients can.
    pub listen: Vec<Address>,
    /// The brokers to dial. One side naming the other is enough, and any mesh will do.
    pub peers: Vec<Peer>,
    /// The certificates for `tls://` and `quic://`, both to listen and to dial.
    pub tls: Tls,
    /// What this broker stamps on its publishers' events.
    pub routing: Strategy,
    /// How much of its publishers' events it keeps for repair and for slow subscribers: 64 MiB.
    pub journal_bytes: u64,
    /// A link that is silent for this long is closed: 5 s.
    pub link_timeout: Duration,
    /// Subscribers get a gap once a broker with publishers has been out of reach this long: 30 s.
    pub give_up_after: Duration,
    /// Clients beyond this many are refused: 65,536.
    pub max_connections: usize,
    /// Treats subscriptions that ask to wait as if they asked to drop, so that no subscriber of
    /// this broker can slow a publisher.
    pub force_drop: bool,
    /// The bytes of batches in flight on a link.
    #[doc(hidden)]
    pub link_window_bytes: u64,
    /// The bytes of batches that may queue for a link. The default is a little more than a lease
    /// lets a publisher run ahead, so that a link that is merely slow loses nothing.
    #[doc(hidden)]
    pub link_queue_bytes: usize,
    /// When a broker that is out of reach is forgotten, counted from giving up on it.
    #[doc(hidden)]
    pub forget_after: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            name: None,
            network: "default".into(),
            listen: Vec::new(),
            peers: Vec::new(),
            tls: Tls::default(),
            routing: Strategy::default(),
            journal_bytes: 64 << 20,
            link_timeout: Duration::from_secs(5),
            give_up_after: Duration::from_secs(30),
            max_connections: 65_536,
            force_drop: false,
            link_window_bytes: 4 << 20,
            link_queue_bytes: 40 << 20,
            forget_after: Duration::from_secs(600),
        }
    }
}

impl Config {
    /// Checks the settings without starting anything. It reads the files that they name.
    pub fn check(&self) -> Result<(), ConfigError> {
        self.load().map(drop)
    }

    pub(crate) fn load(&self) -> Result<Credentials, ConfigError> {
        let refuse = |setting, rule: &str| Err(ConfigError { setting, rule: rule.into() });
        for (setting, name) in [("name", self.name.as_ref()), ("network", Some(&self.network))] {
            if name.is_some_and(|name| !is_name(name)) {
                return refuse(setting, "must be 1 to 255 bytes, without control characters");
            }
        }
        if self.journal_bytes < MIN_JOURNAL_BYTES {
            return refuse("journal size", "must be at least 64 KiB");
        }
        if self.link_timeout < Duration::from_secs(1) {
            return refuse("link timeout", "must be at least 1 s, the time of two heartbeats");
        }
        if self.max_connections == 0 {
            return refuse("connection limit", "must be at least 1");
        }
        let encrypted = self.listen.iter().find(|address| address.is_encrypted());
        if let Some(address) = encrypted.filter(|_| self.tls.cert.is_none()) {
            let rule =
                format!("{address} needs a certificate and its key; `bfsiena cert` makes them");
            return refuse("listener", &rule);
        }
        Credentials::load(&self.tls).or_else(|error| refuse("TLS file", &error.to_string()))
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
