//! A client without sockets, tasks or a clock. It outlives its connections: each new one is given
//! the subscriptions with their positions, and the events that were not confirmed.

mod inbox;
mod merge;
mod publisher;
mod subscriber;
mod waiters;

use std::collections::{BTreeMap, VecDeque};
use std::task::{Poll, Waker};
use std::time::Duration;

use bfsiena_model::{Filter, Origin};
use bfsiena_wire::{
    Answer, Blob, BrokerId, Call, ClientHello, Datagram, Decoder, Frame, Greeting, Outbox,
    ReplyAddress, Subscribe, SubscriptionId, Text, ToBroker, ToClient,
};
use bytes::{Bytes, BytesMut};

pub use self::inbox::{Item, Reader};
use self::merge::{Merge, Step};
use self::publisher::Publisher;
pub use self::subscriber::Membership;
use self::subscriber::Subscriber;
pub use self::waiters::Waiters;
use crate::{Error, Ready};

/// How often [`Session::tick`] must be called. Timeouts count ticks, so that a process that was
/// suspended does not blame its broker.
pub const TICK: Duration = Duration::from_millis(250);

const HEARTBEAT: Duration = Duration::from_secs(2);
const BROKER_TIMEOUT: Duration = Duration::from_secs(6);
/// How long a call waits for a connection.
const CALL_DEADLINE: Duration = Duration::from_secs(5);
/// Replies are refused while this much waits for the socket.
const MAX_REPLY_BYTES: usize = 64 << 20;

/// One client.
pub struct Session {
    hello: ClientHello,
    connection: Option<Connection>,
    /// How long it has been without a connection, and why.
    offline: (Duration, String),
    /// Set once nothing more will be sent or received.
    ended: Option<Error>,
    publisher: Publisher,
    subscribers: BTreeMap<SubscriptionId, Subscriber>,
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

struct Pending {
    /// What to send again on a new connection.
    message: Option<ToBroker>,
    is_request: bool,
    outcome: Option<Result<Answer, Error>>,
    waiters: Waiters,
}

/// The connection's side.
impl Session {
    /// A client that is not connected yet.
    pub fn new(hello: ClientHello) -> Self {
        Self {
            hello,
            connection: None,
            offline: Default::default(),
            ended: None,
            publisher: Publisher::default(),
            subscribers: BTreeMap::new(),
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
    }

    /// The name of the broker that has admitted this client.
    pub fn broker(&self) -> Option<&Text> {
        self.connection.as_ref()?.broker.as_ref().map(|(_, name)| name)
    }

    /// How long no broker has.
    pub fn offline_for(&self) -> Duration {
        self.offline.0
    }

    /// Takes the whole frames off the front of `input`. An error ends the connection.
    pub fn receive(&mut self, input: &mut BytesMut) -> Result<(), String> {
        while let Some(connection) = &mut self.connection {
            connection.unheard = Duration::ZERO;
            let is_admitted = connection.broker.is_some();
            match connection.decoder.next(input).map_err(|error| error.to_string())? {
                None => break,
                Some(Frame::Greeting(Greeting::Close { reason })) => return Err(reason.to_string()),
                Some(Frame::Greeting(Greeting::Welcome { id, name })) if !is_admitted => {
                    self.admitted(id, name)
                }
                Some(Frame::ToClient(message)) => self.take(message),
                Some(Frame::Delivery(delivery)) => {
                    if let Some(subscriber) =
                        self.subscribers.get_mut(&delivery.subscription).filter(|s| !s.is_closed)
                    {
                        if let Some(merge) = &mut subscriber.merge {
                            // The mark that follows it will hand it on.
                            merge.push_stream(Step::Delivery(delivery));
                        } else {
                            subscriber.deliver(delivery);
                            subscriber.reader.release(&mut self.due);
                        }
                    }
                }
                Some(_) => return Err("the broker sent a frame that is out of place".into()),
            }
        }
        Ok(())
    }

    /// Takes one datagram. An error ends the connection.
    pub fn receive_datagram(&mut self, bytes: &Bytes) -> Result<(), String> {
        let datagram = Datagram::decode(bytes).map_err(|error| error.to_string())?;
        let id = datagram.delivery.subscription;
        self.connection.iter_mut().for_each(|connection| connection.unheard = Duration::ZERO);
        let open = self.subscribers.get_mut(&id).filter(|s| !s.is_closed);
        if let Some(merge) = open.and_then(|subscriber| subscriber.merge.as_mut()) {
            merge.push_datagram(datagram);
            self.advance(id, None);
        }
        Ok(())
    }

    /// Moves what should be written into `chunks`.
    pub fn poll_transmit(&mut self, waker: &Waker, chunks: &mut VecDeque<Bytes>) -> Poll<()> {
        let Some(connection) = &mut self.connection else { return Poll::Pending };
        if connection.broker.is_some() {
            self.publisher.transmit(&mut connection.outbox);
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
            self.subscribers.values_mut().for_each(|s| s.tick(&mut connection.outbox));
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
            unconfirmed: self.publisher.unconfirmed(),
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
                || connection.broker.is_some() && self.publisher.has_output()
        })
    }

    fn admitted(&mut self, id: BrokerId, name: Text) {
        let Some(Connection { outbox, broker, .. }) = &mut self.connection else { return };
        (*broker, self.offline.0) = (Some((id, name)), Duration::ZERO);
        self.publishers.release(&mut self.due);
        self.subscribers.values_mut().filter(|s| !s.is_closed).for_each(|s| s.open(outbox));
        self.publisher.restart(outbox);
        let open = self.calls.values().filter(|call| call.outcome.is_none());
        open.filter_map(|call| call.message.as_ref()).for_each(|message| outbox.push(message));
    }

    fn take(&mut self, message: ToClient) {
        match message {
            ToClient::Heartbeat => {}
            ToClient::Confirm { number, reached } => {
                self.publisher.confirm(number, reached);
                self.publishers.release(&mut self.due);
            }
            ToClient::Rejected { number, reason } => self.publisher.reject(number, reason),
            ToClient::Answer { call, answer } => {
                if let Answer::Refused(_) = answer {
                    self.publisher.withdraw(call);
                }
                // Any subscriber can send a reply, but only to what is a request.
                let is_reply = matches!(answer, Answer::Event(_));
                if let Some(call) = self.calls.get_mut(&call).filter(|c| c.is_request || !is_reply)
                {
                    call.end(Ok(answer), &mut self.due);
                }
            }
            ToClient::Subscription(id, update) => {
                let Some(subscriber) = self.subscribers.get_mut(&id).filter(|s| !s.is_closed)
                else {
                    return;
                };
                match &mut subscriber.merge {
                    Some(merge) => merge.push_stream(Step::Update(update)),
                    None => return self.advance(id, Some(Step::Update(update))),
                }
                self.advance(id, None);
            }
            ToClient::Progress { cursors, except } => {
                let shared =
                    self.subscribers.iter_mut().filter(|(id, _)| except.binary_search(id).is_err());
                shared.for_each(|(_, subscriber)| subscriber.progress(&cursors));
            }
        }
    }

    /// Gives a subscription `first`, and then whatever its merge has in order.
    fn advance(&mut self, id: SubscriptionId, mut first: Option<Step>) {
        let Some(subscriber) = self.subscribers.get_mut(&id) else { return };
        while !subscriber.is_closed
            && let Some(step) = first.take().or_else(|| subscriber.merge.as_mut()?.pop())
        {
            let is_news = subscriber.step(step);
            match outbox(&mut self.connection) {
                // What has arrived is the application's now, whether it reads it or not.
                Some(outbox) if subscriber.is_closed => {
                    subscriber.leave(outbox, subscriber.inbox.received)
                }
                Some(outbox) => subscriber.ask_to_drain(outbox),
                None => {}
            }
            if is_news {
                subscriber.reader.release(&mut self.due);
                subscriber.waiters.release(&mut self.due);
            }
        }
    }

    fn each_merge(&mut self, act: fn(&mut Merge)) {
        let mut merging = Vec::new();
        for (&id, subscriber) in &mut self.subscribers {
            if let Some(merge) = &mut subscriber.merge {
                act(merge);
                merging.push(id);
            }
        }
        merging.into_iter().for_each(|id| self.advance(id, None));
    }

    /// Fails what has waited too long for a connection.
    fn expire(&mut self) {
        let (error, waited) = (self.unreachable(), self.offline.0);
        for subscriber in self.subscribers.values_mut().filter(|s| waited > s.deadline) {
            if subscriber.end_rounds(u64::MAX, || Err(error.clone())) {
                subscriber.waiters.release(&mut self.due);
            }
        }
        for call in self.calls.values_mut().filter(|_| waited > CALL_DEADLINE) {
            call.end(Err(error.clone()), &mut self.due);
        }
    }
}

/// The application's side.
impl Session {
    /// Takes one encoded event if the window has room, and says whether it filled a batch.
    #[inline]
    pub fn poll_publish(&mut self, record: &[u8], waker: &Waker) -> Poll<Result<bool, Error>> {
        if let Some(error) = &self.ended {
            return Poll::Ready(Err(error.clone()));
        }
        let filled = self.publisher.has_room().then(|| Ok(self.publisher.push(record)));
        self.publishers.until(filled, waker)
    }

    /// Whether the client's advertisements, if it has any, allow an event published now.
    #[inline]
    pub fn may_publish(&self, record: &[u8], unix_us: impl FnOnce() -> u64) -> bool {
        let origin =
            || Origin { publisher: self.hello.publisher(), time_us: unix_us(), user: None };
        !self.publisher.has_advertisements() || self.publisher.is_advertised(record, &origin())
    }

    /// The number of events published so far.
    pub fn published(&self) -> u64 {
        self.publisher.published()
    }

    /// How many of them a broker has confirmed.
    pub fn confirmed(&self) -> u64 {
        self.publisher.published() - self.publisher.unconfirmed()
    }

    /// Waits until the first `count` events are confirmed.
    pub fn poll_confirmed(&mut self, count: u64, waker: &Waker) -> Poll<Result<(), Error>> {
        let outcome = self.publisher.check(count).or_else(|| self.ended.clone().map(Err));
        self.publishers.until(outcome, waker)
    }

    /// Declares a filter that later events satisfy, and returns the number of the call.
    pub fn advertise(&mut self, filter: Filter) -> u64 {
        let call = self.next_id();
        let message = self.publisher.advertise(call, filter);
        self.begin_call(call, Some(&message), None)
    }

    /// Asks something of a broker, by default its own, and returns the number of the call.
    pub fn call(&mut self, at: Option<&str>, method: &str, argument: &str) -> u64 {
        let (number, at) = (self.next_id(), at.map(Text::from));
        let message =
            ToBroker::Call(Call { number, at, method: method.into(), argument: argument.into() });
        self.begin_call(number, Some(&message), Some(message.clone()))
    }

    /// Waits for a broker, and returns the address for the reply to a new request.
    pub fn poll_request(&mut self, waker: &Waker) -> Poll<Result<ReplyAddress, Error>> {
        self.failure()?;
        let home = self.connection.as_ref().and_then(|c| c.broker.as_ref()).map(|&(id, _)| id);
        let address = home.map(|home| {
            let call = self.next_id();
            Ok(ReplyAddress {
                home,
                client: self.hello.publisher(),
                call: self.begin_call(call, None, None),
            })
        });
        self.publishers.until(address, waker)
    }

    /// Sends a reply. It is not kept for another connection: its requester has a deadline.
    pub fn reply(&mut self, to: ReplyAddress, record: &[u8]) -> Result<(), Error> {
        self.failure()?;
        let Some(outbox) = outbox(&mut self.connection) else { return Err(self.unreachable()) };
        if outbox.len() > MAX_REPLY_BYTES {
            return Err(Error::Refused {
                reason: "the broker is not taking replies as fast as they come".into(),
            });
        }
        outbox.push(&ToBroker::Reply { to, event: Blob(Bytes::copy_from_slice(record)) });
        Ok(())
    }

    /// Waits for the answer to a call.
    pub fn poll_answer(&mut self, call: u64, waker: &Waker) -> Poll<Result<Answer, Error>> {
        let Some(call) = self.calls.get_mut(&call) else { return Poll::Ready(Err(Error::Closed)) };
        call.waiters.until(call.outcome.clone(), waker)
    }

    /// Nobody waits for a call any longer.
    pub fn forget_call(&mut self, call: u64) {
        self.calls.remove(&call);
    }

    /// Opens a subscription, which starts with its first [`change`](Self::change).
    pub fn subscribe(
        &mut self,
        settings: Subscribe,
        group: Option<Membership>,
        deadline: Duration,
    ) -> (SubscriptionId, Reader) {
        let id = SubscriptionId(self.next_id());
        let mut subscriber =
            Subscriber::new(Subscribe { subscription: id, ..settings }, group, deadline);
        if let Some(error) = &self.ended {
            subscriber.close(Some(error.clone()));
        } else if let Some(outbox) = outbox(&mut self.connection) {
            subscriber.open(outbox);
        }
        let reader = subscriber.inbox.reader();
        self.subscribers.insert(id, subscriber);
        (id, reader)
    }

    /// Sets and removes filters, and returns the number of the round that will confirm it.
    pub fn change(
        &mut self,
        id: SubscriptionId,
        changes: Vec<(u64, Option<Text>)>,
    ) -> Result<u64, Error> {
        let subscriber = self.subscribers.get_mut(&id).ok_or(Error::Closed)?;
        if subscriber.is_closed {
            return Err(self.ended.clone().unwrap_or(Error::Closed));
        }
        subscriber.change(changes, outbox(&mut self.connection))
    }

    /// The ids of a subscription's filters.
    pub fn filter_ids(&self, id: SubscriptionId) -> Vec<u64> {
        self.subscribers.get(&id).into_iter().flat_map(Subscriber::ids).collect()
    }

    /// The weight that has arrived for a subscription and has not been read.
    pub fn unread(&self, id: SubscriptionId) -> u64 {
        self.subscribers.get(&id).map_or(0, |s| s.inbox.received - s.inbox.read())
    }

    /// Waits for the end of a round.
    pub fn poll_ready(
        &mut self,
        id: SubscriptionId,
        round: u64,
        waker: &Waker,
    ) -> Poll<Result<Ready, Error>> {
        let Some(subscriber) = self.subscribers.get_mut(&id) else {
            return Poll::Ready(Err(Error::Closed));
        };
        let outcome = subscriber.take_outcome(round);
        subscriber.waiters.until(outcome, waker)
    }

    /// Nobody waits for a round any longer.
    pub fn forget_round(&mut self, id: SubscriptionId, round: u64) {
        self.subscribers.entry(id).and_modify(|subscriber| subscriber.abandon(round));
    }

    /// The next item for a subscription's [`Reader`], or `None` at its end.
    pub fn poll_item(&mut self, id: SubscriptionId, waker: Option<&Waker>) -> Poll<Option<Item>> {
        let Some(subscriber) = self.subscribers.get_mut(&id) else { return Poll::Ready(None) };
        if let Some(outbox) = outbox(&mut self.connection) {
            subscriber.report(outbox, false);
        }
        let item = subscriber.inbox.pop().map(Some).or(subscriber.is_closed.then_some(None));
        match waker {
            Some(waker) => subscriber.reader.until(item, waker),
            None => item.map_or(Poll::Pending, Poll::Ready),
        }
    }

    /// Ends a subscription once it has been sent everything published so far.
    pub fn drain(&mut self, id: SubscriptionId) {
        self.subscribers.entry(id).and_modify(|s| s.drain(outbox(&mut self.connection)));
    }

    /// Drains every subscription, and waits until they have ended.
    pub fn poll_drained(&mut self, waker: &Waker) -> Poll<()> {
        self.subscribers.values_mut().for_each(|s| s.drain(outbox(&mut self.connection)));
        match self.subscribers.values_mut().find(|subscriber| !subscriber.is_closed) {
            Some(open) => open.waiters.until(None, waker),
            None => Poll::Ready(()),
        }
    }

    /// Ends a subscription at once, and drops what has not been read.
    pub fn unsubscribe(&mut self, id: SubscriptionId) {
        let Some(mut subscriber) = self.subscribers.remove(&id) else { return };
        subscriber.waiters.release(&mut self.due);
        if let Some(outbox) = outbox(&mut self.connection).filter(|_| !subscriber.is_closed) {
            subscriber.leave(outbox, subscriber.inbox.read());
        }
    }

    fn begin_call(
        &mut self,
        number: u64,
        message: Option<&ToBroker>,
        again: Option<ToBroker>,
    ) -> u64 {
        if let Some((outbox, message)) = outbox(&mut self.connection).zip(message) {
            outbox.push(message);
        }
        let outcome = self.ended.clone().map(Err);
        self.calls.insert(
            number,
            Pending {
                message: again,
                is_request: message.is_none(),
                outcome,
                waiters: Waiters::default(),
            },
        );
        number
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

impl Pending {
    fn end(&mut self, outcome: Result<Answer, Error>, due: &mut Waiters) {
        self.outcome.get_or_insert(outcome);
        self.waiters.release(due);
    }
}

/// Where to put messages. Without a broker there is no need: the next one gets the whole state.
fn outbox(connection: &mut Option<Connection>) -> Option<&mut Outbox> {
    connection.as_mut().filter(|c| c.broker.is_some()).map(|connection| &mut connection.outbox)
}
