//! The handle of a running broker.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use bfsiena_transport::{Address, Credentials, Listener};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::runtime::Runtime;
use crate::store::{Folder, OpenError, Recovered};
use crate::{Calls, Config, ConfigError};

/// A broker that runs on the current tokio runtime.
///
/// Dropping it begins the same shutdown as [`shut_down`](Self::shut_down), without waiting.
pub struct Broker {
    name: String,
    addresses: Vec<Address>,
    in_process: Address,
    runtime: Runtime,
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
    Listen(io::Error),
    /// The data folder cannot be used.
    #[error("cannot use the data folder {}: {reason}", path.display())]
    #[non_exhaustive]
    Data {
        /// The folder.
        path: PathBuf,
        /// Why.
        reason: String,
    },
}

impl Broker {
    /// Starts a broker. It is listening when this returns, and dials its peers from then on.
    pub async fn start(config: Config) -> Result<Self, StartError> {
        let (credentials, gate) = config.load()?;
        let data = config.data.clone();
        let unusable = |error: OpenError| {
            let path = data.clone().unwrap_or_default();
            let reason = error.to_string();
            StartError::Data { path, reason }
        };
        let recover = |path| Recovered::read(Arc::new(Folder::create(path)?));
        let folder = data.as_deref().map(recover).transpose().map_err(unusable)?;
        let mut listeners = Vec::new();
        for address in &config.listen {
            listeners.push(
                Listener::bind_with(address, &credentials).await.map_err(StartError::Listen)?,
            );
        }
        let addresses: Vec<_> = listeners.iter().map(|l| l.local_address().clone()).collect();
        let name = config.name.as_deref().or(folder.as_ref().and_then(Recovered::broker));
        let name = name.map_or_else(|| default_name(&addresses), str::to_owned);
        let open = |folder: Recovered| {
            folder.open(&name, bfsiena_wire::random_id(), config.retention(true))
        };
        let folder = folder.map(open).transpose().map_err(|error| unusable(error.into()))?;
        let in_process = listeners.push_mut(Listener::in_process()).local_address().clone();
        let (stop, stopped) = oneshot::channel();
        let runtime = Runtime::new(&name, config, credentials, folder);
        runtime.reload(gate);
        let task = tokio::spawn(runtime.clone().run(listeners, stopped));
        Ok(Self { name, addresses, in_process, runtime, stop, task })
    }

    /// The broker's name in its network.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where it listens, in the order of [`Config::listen`], with any port 0 filled in.
    pub fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    /// An address by which clients and peers in this process reach it without a socket. A client
    /// that gives no token or password there has every right.
    pub fn in_process(&self) -> Address {
        self.in_process.clone()
    }

    /// Takes the [`access`](Config::access) and [`tls`](Config::tls) of these settings, and reads the
    /// files anew. A client whose rights have changed is cut off, and connects again if it may. After
    /// an error nothing has changed.
    pub fn reload(&self, config: &Config) -> Result<(), ConfigError> {
        let (credentials, gate) =
            Config { listen: self.addresses.clone(), ..config.clone() }.load()?;
        self.runtime.reload(gate);
        self.credentials().replace(&credentials);
        Ok(())
    }

    /// Its certificates, which follow a reload.
    #[doc(hidden)]
    pub fn credentials(&self) -> &Credentials {
        self.runtime.credentials()
    }

    /// Takes the calls whose method the broker does not know, in place of any earlier taker.
    #[doc(hidden)]
    pub fn calls(&self) -> Calls {
        Calls::new(self.runtime.clone())
    }

    /// Waits for as long as the broker serves, and passes the panic on if one of its invariants fails.
    #[doc(hidden)]
    pub async fn watch(&mut self) -> Infallible {
        if let Err(error) = (&mut self.task).await
            && let Ok(panic) = error.try_into_panic()
        {
            std::panic::resume_unwind(panic);
        }
        unreachable!("a broker stops only when it is told to, or with its runtime")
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
