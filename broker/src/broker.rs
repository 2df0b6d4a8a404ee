//! The handle of a running broker.

use std::{fmt, io};

use bfsiena_transport::{Address, Listener};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::runtime::Runtime;
use crate::{Config, ConfigError};

/// A broker that runs on the current tokio runtime.
///
/// Dropping it begins the same shutdown as [`shut_down`](Self::shut_down), without waiting.
pub struct Broker {
    name: String,
    addresses: Vec<Address>,
    in_process: Address,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

/// Why a broker did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// A setting is wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// An address cannot be listened on.
    #[error(transparent)]
    Listen(#[from] io::Error),
}

impl Broker {
    /// Starts a broker. It is listening when this returns, and dials its peers from then on.
    pub async fn start(config: Config) -> Result<Self, StartError> {
        let credentials = config.load()?;
        let mut listeners = Vec::new();
        for address in &config.listen {
            listeners.push(Listener::bind_with(address, &credentials).await?);
        }
        let addresses: Vec<_> = listeners.iter().map(|l| l.local_address().clone()).collect();
        let name = config.name.clone().unwrap_or_else(|| default_name(&addresses));
        let in_process = listeners.push_mut(Listener::in_process()).local_address().clone();
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(Runtime::new(&name, config, credentials).run(listeners, stopped));
        Ok(Self { name, addresses, in_process, stop, task })
    }

    /// The broker's name in its network.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where it listens, in the order of [`Config::listen`], with any port 0 filled in.
    pub fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    /// An address by which clients and peers in this process reach it without a socket.
    pub fn in_process(&self) -> Address {
        self.in_process.clone()
    }

    /// Takes no more events, gives subscribers up to five seconds to get those that were
    /// confirmed, and closes every connection. If they do get them, none sees a gap.
    pub async fn shut_down(self) {
        drop(self.stop);
        if let Err(error) = self.task.await
            && let Ok(panic) = error.try_into_panic()
        {
            std::panic::resume_unwind(panic);
        }
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, addresses, .. } = self;
        f.debug_struct("Broker").field("name", name).field("addresses", addresses).finish()
    }
}

fn default_name(addresses: &[Address]) -> String {
    let host = gethostname::gethostname();
    match addresses.iter().find_map(Address::port) {
        Some(port) => format!("{}:{port}", host.display()),
        None => format!("{}:{:08x}", host.display(), bfsiena_wire::random_id() as u32),
    }
}
