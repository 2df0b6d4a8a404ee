//! Publishers and subscribers, with one face for every system.

use std::str::FromStr;
use std::time::Duration;

use bfsiena_client::{Address, AddressError, Client, Notice, Received, Subscription, Tls};
use bfsiena_model::{EventRef, Records};

use super::Error;
use super::nats::{self, Nats};
use super::socket::Socket;
use super::tally::Checker;

/// Long enough for millions of filters to cross a network.
pub const SUBSCRIBE_DEADLINE: Duration = Duration::from_secs(120);
/// The tally hears from a subscriber at least this often, even if its events never pause.
const MOST_BATCH_EVENTS: usize = 1024;

/// A place to publish or subscribe.
#[derive(Clone, Debug)]
pub enum Endpoint {
    /// One of our brokers.
    Bfsiena(Address),
    /// A NATS server's `HOST:PORT`.
    Nats(String),
    /// The `HOST:PORT` of a relay, which only copies bytes.
    Relay(String),
}

/// The two ends of a measurement.
#[derive(Clone, Debug)]
pub struct Route {
    /// Where events are published.
    pub from: Endpoint,
    /// Where they are subscribed to.
    pub to: Endpoint,
    /// For `tls://` and `quic://`.
    pub tls: Tls,
    /// Whether the last hop is by QUIC's datagrams, which may be lost.
    pub datagrams: bool,
    /// What events are published on, if the ends are of NATS.
    pub subject: String,
}

impl Route {
    /// A route by streams, with the default certificates and a private subject.
    pub fn new(from: Endpoint, to: Endpoint) -> Self {
        Self { from, to, tls: Tls::default(), datagrams: false, subject: nats::private_subject() }
    }

    /// A client that gives up with its broker, as a measurement is void by then.
    pub async fn client(&self, broker: &Endpoint) -> Result<Client, Error> {
        let Endpoint::Bfsiena(address) = broker else {
            return Err(Error::Unsuitable(format!("{} has no filters", broker.system())));
        };
        let connect = Client::connect(address).name("bench").tls(self.tls.clone());
        Ok(connect.reconnect_for(Duration::from_secs(1)).await?)
    }
}

impl Endpoint {
    /// The name of the system.
    pub fn system(&self) -> &'static str {
        match self {
            Self::Bfsiena(_) => "bfsiena",
            Self::Nats(_) => "NATS",
            Self::Relay(_) => "relay",
        }
    }
}

impl FromStr for Endpoint {
    type Err = AddressError;

    fn from_str(url: &str) -> Result<Self, AddressError> {
        match url.strip_prefix("nats://") {
            Some(address) => address.parse::<Address>().map(|_| Self::Nats(address.into())),
            None => url.parse().map(Self::Bfsiena),
        }
    }
}

/// The connections that publish, all of one system.
pub(super) enum Publishers {
    Bfsiena(Vec<Client>),
    Nats(Vec<Nats>),
    Relay(Socket),
}

impl Publishers {
    /// When this returns, what is sent reaches the subscribers that the route has by now.
    pub async fn connect(route: &Route, count: usize, parts: usize) -> Result<Self, Error> {
        match &route.from {
            Endpoint::Bfsiena(_) => {
                let mut clients = Vec::new();
                for _ in 0..count {
                    clients.push(route.client(&route.from).await?);
                }
                Ok(Self::Bfsiena(clients))
            }
            Endpoint::Nats(from) => {
                if let Endpoint::Nats(to) = &route.to {
                    Nats::await_interest(from, to, &route.subject).await?;
                }
                let subjects = nats::subjects(&route.subject, parts);
                let mut connections = Vec::new();
                for _ in 0..count {
                    connections.push(Nats::connect(from, &subjects).await?);
                }
                Ok(Self::Nats(connections))
            }
            Endpoint::Relay(address) if count == 1 => {
                Ok(Self::Relay(Socket::connect(address).await?))
            }
            Endpoint::Relay(_) => Err(Error::Unsuitable("a relay takes one publisher".into())),
        }
    }

    pub fn has_filters(&self) -> bool {
        matches!(self, Self::Bfsiena(_))
    }

    /// The version that a NATS server gave.
    pub fn version(&self) -> Option<&str> {
        let Self::Nats(connections) = self else { return None };
        connections.first()?.version()
    }

    /// Adds an event for this part of the traffic to a publisher's batch, which leaves when it is
    /// full or pushed.
    #[inline]
    pub async fn send(
        &mut self,
        publisher: usize,
        part: usize,
        record: &[u8],
    ) -> Result<(), Error> {
        match self {
            Self::Bfsiena(clients) => {
                clients[publisher].publish(&EventRef::new(record, None)).await?;
            }
            Self::Nats(connections) => {
                let nats = &mut connections[publisher];
                nats.queue_on(part, record);
                if nats.has_batch() {
                    nats.write().await?;
                }
            }
            Self::Relay(socket) => {
                socket.output.extend_from_slice(record);
                if socket.has_batch() {
                    socket.write().await?;
                }
            }
        }
        Ok(())
    }

    /// Gets what has been sent to the kernel.
    pub async fn push(&mut self) -> Result<(), Error> {
        match self {
            Self::Bfsiena(_) => tokio::task::yield_now().await,
            Self::Nats(connections) => {
                for nats in connections {
                    nats.write().await?;
                }
            }
            Self::Relay(socket) => socket.write().await?,
        }
        Ok(())
    }

    /// Waits until the first broker has everything, if the system can tell.
    pub async fn confirm(&mut self) -> Result<(), Error> {
        self.push().await?;
        match self {
            Self::Bfsiena(clients) => {
                for client in clients {
                    client.flush().await?;
                }
            }
            Self::Nats(connections) => {
                for nats in connections {
                    nats.ping().await?;
                }
            }
            Self::Relay(_) => {}
        }
        Ok(())
    }
}

/// One connection that receives.
pub struct Subscriber(Receiver);

enum Receiver {
    Bfsiena(Box<Subscription>),
    Nats(Nats),
    Relay(Socket),
}

impl Subscriber {
    /// Only our brokers get the filters. NATS gets the subject, and a relay passes everything on.
    pub async fn connect(route: &Route, filters: &[String], subject: &str) -> Result<Self, Error> {
        Ok(Self(match &route.to {
            Endpoint::Bfsiena(_) => {
                let client = route.client(&route.to).await?;
                Receiver::Bfsiena(Box::new(subscribe(&client, filters, route.datagrams).await?))
            }
            Endpoint::Nats(address) => Receiver::Nats(Nats::subscribe(address, subject).await?),
            Endpoint::Relay(address) => Receiver::Relay(Socket::connect(address).await?),
        }))
    }

    /// Checks its events for as long as it lives. The first fault fails the checker's tally.
    pub async fn keep_receiving(mut self, mut checker: Checker) {
        loop {
            if let Err(error) = self.receive(&mut checker).await {
                return checker.fail(error);
            }
            // Our subscriptions never yield while they have events, and the others need their turn.
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Waits for events, and checks those that have come.
    pub async fn receive(&mut self, checker: &mut Checker) -> Result<(), Error> {
        match &mut self.0 {
            Receiver::Bfsiena(subscription) => {
                let ended = || Error::Delivery("the subscription ended".into());
                check(subscription.next().await.ok_or_else(ended)?, checker)?;
                for _ in 1..MOST_BATCH_EVENTS {
                    let Some(received) = subscription.try_next() else { break };
                    check(received, checker)?;
                }
            }
            Receiver::Nats(nats) => nats.receive(|payload| checker.take(payload)).await?,
            Receiver::Relay(socket) => {
                socket.read().await?;
                let mut records = Records(&socket.input);
                records.try_for_each(|record| checker.take(record))?;
                let parsed = socket.input.len() - records.0.len();
                socket.input.drain(..parsed);
            }
        }
        checker.end_batch();
        Ok(())
    }
}

/// Subscribes to a set, and insists that every broker has all of it.
pub async fn subscribe(
    client: &Client,
    filters: &[String],
    datagrams: bool,
) -> Result<Subscription, Error> {
    let set = client.subscribe_set((0..).zip(filters)).deadline(SUBSCRIBE_DEADLINE);
    whole(if datagrams { set.datagrams() } else { set }.await?)
}

/// Fails if a filter of the subscription was rejected, or a broker did not acknowledge them.
pub fn whole(subscription: Subscription) -> Result<Subscription, Error> {
    if let Some((_, error)) = subscription.ready().rejected.first() {
        return Err(error.clone().into());
    }
    match subscription.ready().unanswered.first() {
        Some(broker) => Err(Error::Setup(format!("{broker} did not acknowledge the filters"))),
        None => Ok(subscription),
    }
}

#[inline]
fn check(received: Received, checker: &mut Checker) -> Result<(), Error> {
    match received {
        Received::Event(event) => checker.take(event.view().record()),
        Received::Notice(Notice::Gap(_)) if checker.may_lose() => Ok(()),
        Received::Notice(notice @ (Notice::Gap(_) | Notice::Failed { .. })) => {
            Err(Error::Delivery(notice.to_string()))
        }
        _ => Ok(()),
    }
}
