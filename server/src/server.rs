//! Everything that one process serves.

use bfsiena_broker::{Address, Broker, StartError};

use crate::{Config, Signals};

/// A running broker that has the process to itself.
#[derive(Debug)]
pub struct Server {
    broker: Broker,
}

/// A second signal came before the shutdown was complete.
#[derive(Debug, thiserror::Error)]
#[error("a second signal cut the shutdown short; subscribers may see a gap")]
pub struct CutShort;

impl Server {
    /// Starts on the current tokio runtime. It is listening when this returns.
    pub async fn start(config: Config) -> Result<Self, StartError> {
        // The usual soft limit of 1,024 suits programs that call `select`, not a broker.
        match rlimit::increase_nofile_limit(u64::MAX) {
            Ok(limit) => tracing::debug!(limit, "open files"),
            Err(error) => tracing::warn!(%error, "cannot raise the limit of open files"),
        }
        Ok(Self { broker: Broker::start(config.broker).await? })
    }

    /// The broker's name in its network.
    pub fn name(&self) -> &str {
        self.broker.name()
    }

    /// Where it listens, with any port 0 filled in.
    pub fn addresses(&self) -> &[Address] {
        self.broker.addresses()
    }

    /// An address by which clients in this process reach it without a socket.
    pub fn in_process(&self) -> Address {
        self.broker.in_process()
    }

    /// Serves until a signal, and then shuts down unless another comes.
    pub async fn run(self, mut signals: Signals) -> Result<(), CutShort> {
        signals.next().await;
        signals.interruptible(self.shut_down()).await.ok_or(CutShort)
    }

    /// Hands over what has been confirmed, and closes every connection.
    pub async fn shut_down(self) {
        self.broker.shut_down().await;
    }
}
