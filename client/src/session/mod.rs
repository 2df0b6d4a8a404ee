//! A client without sockets, tasks or a clock. It outlives its connections: each new one is given
//! the subscriptions with their positions, and the events that were not confirmed.
//!
//! This file has the life of a connection, and `receiving` what comes on it. The application's side
//! is in `publishing`, `subscribing` and `calls`.

mod calls;
mod changes;
mod inbox;
mod jobs;
mod membership;
mod merge;
mod publisher;
mod publishing;
mod receiving;
mod subscriber;
mod subscribing;
mod waiters;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::task::{Poll, Waker};
use std::time::Duration;

use bfsiena_model::Filter;
use bfsiena_wire::{
    BrokerId, ClientHello, Decoder, Grant, Greeting, Outbox, SubscriptionId, Text, ToBroker,
};
use bytes::Bytes;

use self::calls::Pending;
pub use self::inbox::{Item, Reader};
pub use self::jobs::Terms;
pub use self::membership::Membership;
use self::merge::Merge;
use self::publisher::Publisher;
use self::subscriber::Subscriber;
pub use self::waiters::Waiters;
use crate::Error;

/// How often [`Session::tick`] must be called. Timeouts count ticks, so that a process that was
/// suspended does not blame its broker.
pub const TICK: Duration = Duration::from_millis(250);

const HEARTBEAT: Duration = Duration::from_secs(2);
const BROKER_TIMEOUT: Duration = Duration::from_secs(6);
/// How long a call waits for a connection.
const CALL_DEADLINE: Duration = Duration::from_secs(5);

/// One client.
pub struct Session {
    hello: ClientHello,
    connection: Option<Connection>,
    /// How long it has been without a connection, and why.
    offline: (Duration, String),
    /// Set once nothing more will be sent or received.
    ended: Option<Error>,
    /// What the last broker allowed, with its rule for publishing parsed, or why it turned it away.
    grant: (Grant, Option<Filter>),
    denial: Option<Text>,
    publisher: Publisher,
    subscribers: BTreeMap<SubscriptionId, Subscriber>,
    /// Those that have something to say about their jobs, which is gathered until the socket is free.
    with_work: BTreeSet<SubscriptionId>,
    calls: BTreeMap<u64, Pending>,
    last_id: u64,
    transmitter: Waiters,
    publishers: Waiters,
    due: Waiters,
}

struct Connection {
    outbox: Outbox,
    decoder: Decoder,
    /// The broker, once it has sent its welcome.
    broker: Option<(BrokerId, Text)>,
    unheard: Duration,
    unspoken: Duration,
}

impl Session {
    /// A client that is not connected yet.
    pub fn new(hello: ClientHello) -> Self {
        Self {
            hello,
            connection: None,
            offline: Default::default(),
            ended: None,
            grant: Default::default(),
            denial: None,
            publisher: Publisher::default(),
            subscribers: BTreeMap::new(),
            with_work: BTreeSet::new(),
            calls: BTreeMap::new(),
            last_id: 0,
            transmitter: Waiters::default(),
            publishers: Waiters::default(),
            due: Waiters::default(),
        }
    }

    /// A connection has been made.
    pub fn connected(&mut self) {
        let mut outbox = Outbox::with_preamble();
        outbox.push(&Greeting::Client(self.hello.clone()));
        let (decoder, broker, unheard, unspoken) = Default::default();
        self.connection = Some(Connection { outbox, decoder, broker, unheard, unspoken });
    }

    /// The connection, or an attempt at one, has failed.
    pub fn disconnected(&mut self, reason: String) {
        (self.connection, self.offline.1) = (None, reason);
        self.each_merge(Merge::stop_waiting);
        self.subscribers.values_mut().for_each(Subscriber::give_back);
    }

    /// The name of the broker that has admitted this client.
    pub fn broker(&self) -> Option<&Text> {
        self.connection.as_ref()?.broker.as_ref().map(|(_, name)| name)
    }

    /// The protocol version that was agreed on the present connection. The next may have another.
    pub fn version(&self) -> Option<u8> {
        self.connection.as_ref()?.decoder.version()
    }

    /// What the last broker to admit this client allows it.
    pub fn grant(&self) -> &Grant {
        &self.grant.0
    }

    /// Why the last broker turned it away, if that was for its credentials.
    pub fn take_denial(&mut self) -> Option<Text> {
        self.denial.take()
    }

    /// How long no broker has admitted it.
    pub fn offline_for(&self) -> Duration {
        self.offline.0
    }

    /// Moves what should be written into `chunks`.
    pub fn poll_transmit(&mut self, waker: &Waker, chunks: &mut VecDeque<Bytes>) -> Poll<()> {
        let Some(connection) = &mut self.connection else { return Poll::Pending };
        if connection.broker.is_some() {
            self.publisher.transmit(&mut connection.outbox);
            while let Some(id) = self.with_work.pop_first() {
                self.subscribers
                    .entry(id)
                    .and_modify(|s| s.send_work(&mut connection.outbox, false));
            }
        }
        let has_output = !connection.outbox.is_empty();
        if has_output {
            connection.unspoken = Duration::ZERO;
            connection.outbox.drain_into(chunks);
        }
        self.transmitter.until(has_output.then_some(()), waker)
    }

    /// Lets a [`TICK`] pass. An error ends the connection.
    pub fn tick(&mut self) -> Result<(), String> {
        if self.broker().is_none() {
            self.offline.0 += TICK;
            self.expire();
        }
        self.each_merge(Merge::tick);
        let Some(connection) = &mut self.connection else { return Ok(()) };
        connection.unheard += TICK;
        connection.unspoken += TICK;
        if connection.unheard > BROKER_TIMEOUT {
            return Err(format!("the broker was silent for {BROKER_TIMEOUT:?}"));
        }
        if connection.broker.is_some() {
            for subscriber in self.subscribers.values_mut() {
                subscriber.tick(&mut connection.outbox);
                if subscriber.inbox.is_recalled {
                    subscriber.reader.release(&mut self.due);
                }
            }
            if connection.unspoken >= HEARTBEAT {
                connection.outbox.push(&ToBroker::Heartbeat);
            }
        }
        Ok(())
    }

    /// Ends the client. Whatever is waiting gets `error`; subscriptions are told of any but
    /// [`Error::Closed`].
    pub fn end(&mut self, error: Error) {
        for subscriber in self.subscribers.values_mut() {
            subscriber.close(Some(error.clone()).filter(|error| !matches!(error, Error::Closed)));
            subscriber.reader.release(&mut self.due);
            subscriber.waiters.release(&mut self.due);
        }
        self.calls.values_mut().for_each(|call| call.end(Err(error.clone()), &mut self.due));
        self.publishers.release(&mut self.due);
        self.connection = None;
        self.ended.get_or_insert(error);
    }

    /// Why the client has ended, if it has.
    pub fn failure(&self) -> Result<(), Error> {
        self.ended.clone().map_or(Ok(()), Err)
    }

    /// The error for giving up on reconnecting.
    pub fn unreachable(&self) -> Error {
        Error::Disconnected {
            reason: self.offline.1.clone(),
            unconfirmed: self.publisher.unconfirmed_events(),
        }
    }

    /// The tasks that should be woken, which is best done without holding the session's lock.
    #[inline]
    pub fn take_due(&mut self) -> Option<Waiters> {
        if !self.transmitter.is_empty() && self.has_output() {
            self.transmitter.release(&mut self.due);
        }
        (!self.due.is_empty()).then(|| std::mem::take(&mut self.due))
    }

    fn has_output(&self) -> bool {
        self.connection.as_ref().is_some_and(|connection| {
            !connection.outbox.is_empty()
                || connection.broker.is_some()
                    && (self.publisher.has_output() || !self.with_work.is_empty())
        })
    }

    /// Fails what has waited too long for a connection.
    fn expire(&mut self) {
        let (error, waited) = (self.unreachable(), self.offline.0);
        for subscriber in self.subscribers.values_mut().filter(|s| waited > s.deadline) {
            if subscriber.changes.fail(&error) {
                subscriber.waiters.release(&mut self.due);
            }
        }
        for call in self.calls.values_mut().filter(|_| waited > CALL_DEADLINE) {
            call.end(Err(error.clone()), &mut self.due);
        }
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

/// Where to put messages. Without a broker there is no need: the next one gets the whole state.
fn outbox(connection: &mut Option<Connection>) -> Option<&mut Outbox> {
    connection.as_mut().filter(|c| c.broker.is_some()).map(|connection| &mut connection.outbox)
}
