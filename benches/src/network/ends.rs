//! Publishers and subscribers, with one face for every system.

use std::str::FromStr;
use std::time::Duration;

use bfsiena_client::{Address, AddressError, Client, Notice, Received, Subscription, Tls};
use bfsiena_model::{EventRef, Records};

use super::nats::Nats;
use super::socket::Socket;
use super::tally::Checker;
use super::{Error, Traffic};

/// Long enough for millions of filters to cross a network.
const SUBSCRIBE_DEADLINE: Duration = Duration::from_secs(120);
/// The tally hears from a subscriber at least this often, even if its events never pause.
const MOST_BATCH_EVENTS: usize = 1024;

/// A place to publish or subscribe.
#[derive(Clone, Debug)]
pub enum Endpoint {
    /// One of our brokers.
    Bfsiena(Address),
    /// A NATS server's `HOST:PORT`.
    Nats(String),
    /// A [relay](super::relay)'s `HOST:PORT`.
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
}

impl Route {
    /// A route by streams, with the default certificates.
    pub fn new(from: Endpoint, to: Endpoint) -> Self {
        Self { from, to, tls: Tls::default(), datagrams: false }
    }

    /// A client that gives up with its broker, as a measurement is void by then.
    pub(super) async fn client(&self, broker: &Endpoint) -> Result<Client, Error> {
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

pub enum Publisher {
    Bfsiena(Client),
    Nats(Nats),
    Relay(Socket),
}

impl Publisher {
    /// When this returns, what is sent reaches the subscribers that the route has by now.
    pub async fn connect(route: &Route, subject: &str) -> Result<Self, Error> {
        Ok(match &route.from {
            Endpoint::Bfsiena(_) => Self::Bfsiena(route.client(&route.from).await?),
            Endpoint::Nats(from) => {
                if let Endpoint::Nats(to) = &route.to {
                    Nats::await_interest(from, to, subject).await?;
                }
                Self::Nats(Nats::connect(from, subject).await?)
            }
            Endpoint::Relay(address) => Self::Relay(Socket::connect(address).await?),
        })
    }

    pub fn has_filters(&self) -> bool {
        matches!(self, Self::Bfsiena(_))
    }

    /// Adds an event to a batch, which leaves when it is full or pushed.
    #[inline]
    pub async fn send(&mut self, record: &[u8]) -> Result<(), Error> {
        let socket = match self {
            Self::Bfsiena(client) => {
                return Ok(client.publish(&EventRef::new(record, None)).await?);
            }
            Self::Nats(nats) => {
                nats.queue(record);
                &mut nats.socket
            }
            Self::Relay(socket) => {
                socket.output.extend_from_slice(record);
                socket
            }
        };
        if socket.has_batch() { socket.write().await } else { Ok(()) }
    }

    /// Gets what has been sent to the kernel, before the thread sleeps.
    pub async fn push(&mut self) -> Result<(), Error> {
        match self {
            Self::Bfsiena(_) => tokio::task::yield_now().await,
            Self::Nats(Nats { socket, .. }) | Self::Relay(socket) => socket.write().await?,
        }
        Ok(())
    }

    /// Waits until the first broker has everything, if the system can tell.
    pub async fn confirm(&mut self) -> Result<(), Error> {
        match self {
            Self::Bfsiena(client) => Ok(client.flush().await?),
            Self::Nats(nats) => nats.ping().await,
            Self::Relay(socket) => socket.write().await,
        }
    }
}

pub enum Subscriber {
    Bfsiena(Box<Subscription>),
    Nats(Nats),
    Relay(Socket),
}

impl Subscriber {
    /// Only our brokers get the filters. The others pass everything on.
    pub async fn connect(route: &Route, filters: &[String], subject: &str) -> Result<Self, Error> {
        Ok(match &route.to {
            Endpoint::Bfsiena(_) => {
                let client = route.client(&route.to).await?;
                Self::Bfsiena(Box::new(subscribe(&client, filters, route.datagrams).await?))
            }
            Endpoint::Nats(address) => Self::Nats(Nats::subscribe(address, subject).await?),
            Endpoint::Relay(address) => Self::Relay(Socket::connect(address).await?),
        })
    }

    /// Waits for events, and checks those that have come.
    pub async fn receive(&mut self, checker: &mut Checker) -> Result<(), Error> {
        match self {
            Self::Bfsiena(subscription) => {
                let ended = || Error::Delivery("the subscription ended".into());
                check(subscription.next().await.ok_or_else(ended)?, checker)?;
                for _ in 1..MOST_BATCH_EVENTS {
                    let Some(received) = subscription.try_next() else { break };
                    check(received, checker)?;
                }
            }
            Self::Nats(nats) => nats.receive(|payload| checker.take(payload)).await?,
            Self::Relay(socket) => {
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

/// The NATS subject of this traffic: as short as can be, unless it has to be private.
pub fn subject(traffic: &Traffic) -> String {
    traffic.topic.as_ref().map_or("b".into(), |topic| topic.replace('$', "_"))
}

/// Subscribes to a set, and insists that every broker has all of it.
pub async fn subscribe(
    client: &Client,
    filters: &[String],
    datagrams: bool,
) -> Result<Subscription, Error> {
    let set = client.subscribe_set((0..).zip(filters)).deadline(SUBSCRIBE_DEADLINE);
    let subscription = if datagrams { set.datagrams() } else { set }.await?;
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
