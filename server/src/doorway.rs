//! The way from a gateway to its broker. A gateway decides nothing about access: it passes on what
//! its visitor has presented.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bfsiena_broker::{Address, Broker, Config};
use bfsiena_client::{Client, Connect};
use bfsiena_transport::Stream;
use bfsiena_wire::{Blob, Login, Mandate};
use bytes::Bytes;
use parking_lot::Mutex;

/// A broker in the same process that stays away for this long has stopped.
const GIVE_UP_AFTER: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Doorway {
    broker: Address,
    name: Arc<str>,
    counters: Counters,
    /// Whether access rules have told events apart at any time since the start.
    pub has_rules: Arc<AtomicBool>,
    /// The broker's settings, as of the last reload.
    pub settings: Arc<Mutex<Config>>,
}

/// How a visitor has come. The broker judges it again at each reload, when the listener no longer
/// stands between them.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Arrival {
    /// It has been verified.
    certificate: Option<Bytes>,
    is_by_loopback: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Door {
    Http,
    WebSocket,
    Mqtt,
}

/// What goes on at each [`Door`].
#[derive(Clone, Default)]
pub struct Counters(Arc<[Counts; Door::ALL.len()]>);

#[derive(Default)]
struct Counts {
    open: AtomicU64,
    gaps: AtomicU64,
}

/// Counts as an open connection until it is dropped.
pub struct Opened(Counters, Door);

impl Doorway {
    pub fn new(broker: &Broker) -> Self {
        Self {
            broker: broker.in_process(),
            name: broker.name().into(),
            counters: Counters::default(),
            has_rules: Arc::default(),
            settings: Arc::default(),
        }
    }

    /// A client for a visitor.
    pub fn connect(&self, login: Option<Login>, arrival: Arrival) -> Connect {
        let mandate = match arrival.certificate {
            None if !arrival.is_by_loopback => Mandate::Outsider,
            certificate => Mandate::Visitor(certificate.map(Blob)),
        };
        self.own().acting_for(login, mandate)
    }

    /// A client with every right. It must never serve a visitor.
    pub fn own(&self) -> Connect {
        Client::connect(self.broker.clone()).reconnect_for(GIVE_UP_AFTER)
    }

    /// Whether the broker limits how many connections or subscriptions this user has in all.
    pub fn limits_holdings_of(&self, user: Option<&str>) -> bool {
        let access = &self.settings.lock().access;
        let listed = access.users.iter().find(|listed| Some(listed.name.as_str()) == user);
        let rights = listed.map(|listed| &listed.rights).or(access.anonymous.as_ref());
        rights.is_some_and(|it| it.limits.connections.or(it.limits.subscriptions).is_some())
    }

    pub fn max_clients(&self) -> usize {
        self.settings.lock().max_connections
    }

    pub fn broker_name(&self) -> &str {
        &self.name
    }

    pub fn counters(&self) -> &Counters {
        &self.counters
    }
}

impl Arrival {
    pub fn new(listener: &Address, stream: &Stream) -> Self {
        Self { certificate: stream.certificate(), is_by_loopback: listener.is_loopback() }
    }
}

impl Door {
    pub const ALL: [Self; 3] = [Self::Http, Self::WebSocket, Self::Mqtt];
}

impl Counters {
    pub fn opened(&self, door: Door) -> Opened {
        self.0[door as usize].open.fetch_add(1, Relaxed);
        Opened(self.clone(), door)
    }

    pub fn gap(&self, door: Door) {
        self.0[door as usize].gaps.fetch_add(1, Relaxed);
    }

    pub fn open(&self, door: Door) -> u64 {
        self.0[door as usize].open.load(Relaxed)
    }

    pub fn gaps(&self, door: Door) -> u64 {
        self.0[door as usize].gaps.load(Relaxed)
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        self.0.0[self.1 as usize].open.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use bfsiena_client::Error;

    use super::*;

    /// A reload that removes the last user leaves such visitors with their connections.
    #[tokio::test]
    async fn a_broker_without_users_admits_a_visitor_only_by_loopback() {
        let broker = Broker::start(Config::default()).await.unwrap();
        let doorway = Doorway::new(&broker);
        for login in [None, Some(Login::Token("revoked".into()))] {
            let connect = |is_by_loopback| {
                doorway.connect(login.clone(), Arrival { certificate: None, is_by_loopback })
            };
            assert!(connect(true).await.is_ok());
            assert!(matches!(connect(false).await, Err(Error::Denied { .. })));
        }
    }
}
