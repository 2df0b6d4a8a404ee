//! Everything that one process serves.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bfsiena_broker::{Address, Broker, ConfigError, StartError};
use bfsiena_transport::Listener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::doorway::Doorway;
use crate::host::Host;
use crate::{Config, Signals};

/// Until its socket is full, a visitor that has stalled costs as much as one that reads.
const MAX_UNSENT_BYTES: u32 = 64 << 10;

/// A running broker that has the process to itself.
#[derive(Debug)]
pub struct Server {
    broker: Broker,
    has_rules: Arc<AtomicBool>,
    settings: Arc<parking_lot::Mutex<bfsiena_broker::Config>>,
    pipelines: Host,
    gateways: JoinSet<()>,
    stop: CancellationToken,
    /// As it was started, with any port 0 filled in.
    config: Config,
}

/// A second signal came before the shutdown was complete.
#[derive(Debug, thiserror::Error)]
#[error("a second signal cut the shutdown short; subscribers may see a gap")]
pub struct CutShort;

/// SIGHUP, which asks for the configuration to be read again.
#[derive(Debug)]
pub struct Hangups(Signal);

impl Hangups {
    /// From now on it no longer ends the process.
    pub fn catch() -> io::Result<Self> {
        signal(SignalKind::hangup()).map(Self)
    }
}

impl Server {
    /// Starts on the current tokio runtime. It is listening when this returns.
    pub async fn start(mut config: Config) -> Result<Self, StartError> {
        // The usual soft limit of 1,024 suits programs that call `select`, not a broker.
        match rlimit::increase_nofile_limit(u64::MAX) {
            Ok(limit) => tracing::debug!(limit, "open files"),
            Err(error) => tracing::warn!(%error, "cannot raise the limit of open files"),
        }
        config.check()?;
        let broker = Broker::start(config.for_broker()).await?;
        let http = bind(&broker, &mut config.http).await.map_err(StartError::Listen)?;
        let mqtt = bind(&broker, &mut config.mqtt).await.map_err(StartError::Listen)?;
        let (doorway, stop) = (Doorway::new(&broker), CancellationToken::new());
        doorway.has_rules.store(config.broker.access.judges_events(), Relaxed);
        *doorway.settings.lock() = config.broker.clone();
        let pipelines = Host::start(&broker, &config);
        let mut gateways = JoinSet::new();
        gateways.spawn(crate::http::serve(http, doorway.clone(), config.clone(), stop.clone()));
        gateways.spawn(crate::mqtt::serve(mqtt, doorway.clone(), stop.clone()));
        let Doorway { has_rules, settings, .. } = doorway;
        Ok(Self { broker, has_rules, settings, pipelines, gateways, stop, config })
    }

    /// The broker's name in its network.
    pub fn name(&self) -> &str {
        self.broker.name()
    }

    /// Where it listens, with any port 0 filled in.
    pub fn addresses(&self) -> &[Address] {
        self.broker.addresses()
    }

    /// The protocol and the URL of each of its gateways' listeners.
    pub fn gateways(&self) -> impl Iterator<Item = (&'static str, String)> {
        let kinds = [("http", &self.config.http), ("mqtt", &self.config.mqtt)];
        kinds.into_iter().flat_map(|(kind, addresses)| {
            addresses.iter().map(move |address| {
                let url = address.to_string().replacen("tcp:", &format!("{kind}:"), 1);
                (kind, url.replacen("tls:", &format!("{kind}s:"), 1))
            })
        })
    }

    /// An address by which clients in this process reach it without a socket.
    pub fn in_process(&self) -> Address {
        self.broker.in_process()
    }

    /// Serves until a signal, and then shuts down unless another comes. At each hangup it takes the
    /// users, limits and certificates that `read` gives.
    pub async fn run(
        mut self,
        (mut signals, mut hangups): (Signals, Hangups),
        read: impl Fn() -> Result<Config, String>,
    ) -> Result<(), CutShort> {
        while tokio::select! {
            hangup = signals.interruptible(hangups.0.recv()) => hangup.is_some(),
            never = self.broker.watch() => match never {},
        } {
            match read().and_then(|config| self.reload(config).map_err(|error| error.to_string())) {
                Ok(()) => tracing::info!("reloaded the users, limits and certificates"),
                Err(reason) => tracing::error!("not reloaded, so the old settings stay: {reason}"),
            }
        }
        signals.interruptible(self.shut_down()).await.ok_or(CutShort)
    }

    /// Stops the gateways and pipelines, hands over what has been confirmed, and closes every
    /// connection.
    pub async fn shut_down(self) {
        self.stop.cancel();
        tokio::join!(self.gateways.join_all(), self.pipelines.shut_down());
        self.broker.shut_down().await;
    }

    fn reload(&self, new: Config) -> Result<(), ConfigError> {
        // The listeners stay, so it is they that the new settings must guard.
        let mut config = self.config.clone();
        (config.broker.access, config.broker.tls) = (new.broker.access, new.broker.tls);
        config.check()?;
        config.warnings().for_each(|warning| tracing::warn!("{warning}"));
        self.has_rules.fetch_or(config.broker.access.judges_events(), Relaxed);
        self.broker.reload(&config.broker)?;
        *self.settings.lock() = config.broker;
        Ok(())
    }
}

async fn bind(broker: &Broker, addresses: &mut [Address]) -> io::Result<Vec<Listener>> {
    let mut listeners = Vec::new();
    for address in addresses {
        let listener = Listener::bind_with(address, broker.credentials()).await?;
        listener.limit_unsent(MAX_UNSENT_BYTES)?;
        address.clone_from(listeners.push_mut(listener).local_address());
    }
    Ok(listeners)
}
