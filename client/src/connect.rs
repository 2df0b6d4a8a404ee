//! Opening a client.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bfsiena_transport::{Address, AddressError, Credentials, Tls};
use bfsiena_wire::{ClientHello, random_id};
use tokio::sync::watch;

use crate::connection::Connection;
use crate::session::Session;
use crate::shared::{Handle, Shared};
use crate::{Client, ConnectionState, Error};

/// The options of a new client. Await it to connect; see [`Client::connect`].
#[derive(Debug)]
#[must_use = "nothing connects until this is awaited"]
pub struct Connect {
    addresses: Result<Vec<Address>, AddressError>,
    name: Option<String>,
    may_be_held: bool,
    reconnect_for: Option<Duration>,
    tls: Tls,
}

/// One or more brokers: an [`Address`], a list of them, or text such as `"a:4050,b:4050"`.
#[derive(Clone, Debug)]
pub struct Brokers(Result<Vec<Address>, AddressError>);

impl Connect {
    /// Names the client in the brokers' logs and status. By default, the program and its pid.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Never lets a slow subscriber hold this client's events back. The subscriber gets a gap.
    pub fn no_wait(mut self) -> Self {
        self.may_be_held = false;
        self
    }

    /// Gives up when no broker has answered for this long. By default it tries for ever.
    pub fn reconnect_for(mut self, limit: Duration) -> Self {
        self.reconnect_for = Some(limit);
        self
    }

    /// Sets the certificates for `tls://` and `quic://`. By default, the system's roots are
    /// trusted and nothing is presented.
    pub fn tls(mut self, tls: Tls) -> Self {
        self.tls = tls;
        self
    }

    pub(crate) fn new(Brokers(addresses): Brokers) -> Self {
        Self { addresses, name: None, may_be_held: true, reconnect_for: None, tls: Tls::default() }
    }

    async fn open(self) -> Result<Client, Error> {
        let Self { addresses, name, may_be_held, reconnect_for, tls } = self;
        let name = name.unwrap_or_else(default_name).into();
        let secret = (u128::from(random_id()) << 64 | u128::from(random_id())).to_le_bytes();
        let hello = ClientHello { name, secret, may_be_held };
        let shared = Shared::new(Session::new(hello));
        let (sender, mut state) = watch::channel(ConnectionState::Closed);
        let (stop, stopped) = watch::channel(false);
        let connection = Connection {
            shared: shared.clone(),
            addresses: addresses?,
            credentials: Credentials::load(&tls)?,
            reconnect_for,
            state: sender,
        };
        let is_quic =
            connection.addresses.iter().all(|address| matches!(address, Address::Quic(_)));
        tokio::spawn(connection.run(stopped));
        let _ = state.changed().await;
        shared.with(|session| session.failure())?;
        Ok(Client::new(Arc::new(Handle { shared, state, stop, is_quic })))
    }
}

impl IntoFuture for Connect {
    type Output = Result<Client, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.open())
    }
}

fn default_name() -> String {
    let program = std::env::current_exe().unwrap_or_default();
    format!("{}-{}", program.file_stem().unwrap_or_default().display(), std::process::id())
}

impl From<&str> for Brokers {
    fn from(list: &str) -> Self {
        Self(list.split(',').map(|address| address.trim().parse()).collect())
    }
}

impl From<&String> for Brokers {
    fn from(list: &String) -> Self {
        list.as_str().into()
    }
}

impl From<String> for Brokers {
    fn from(list: String) -> Self {
        list.as_str().into()
    }
}

impl From<Vec<Address>> for Brokers {
    fn from(addresses: Vec<Address>) -> Self {
        Self(Ok(addresses))
    }
}

impl From<Address> for Brokers {
    fn from(address: Address) -> Self {
        vec![address].into()
    }
}

impl From<&Address> for Brokers {
    fn from(address: &Address) -> Self {
        address.clone().into()
    }
}
