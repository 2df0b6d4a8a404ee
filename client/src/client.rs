//! The handle that an application publishes and subscribes with.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use bfsiena_model::{Event, EventRef, Filter, ToEvent};
use bfsiena_wire::status::{self, Status};
use bfsiena_wire::{Answer, Blob, Call, Grant, MAX_WATERMARK_BYTES, Now, ReplyAddress, Watermark};
use serde::de::DeserializeOwned;

use crate::session::Session;
use crate::shared::Handle;
use crate::{
    Brokers, Connect, ConnectionState, Durable, Error, Gap, Message, Numbering, StateChanges,
    Subscribe, snapshot,
};

/// A connection to a network. Clones are cheap, share the connection and count as one publisher.
///
/// If the connection is lost, the client tries each broker on its list until one answers, resumes
/// its subscriptions where they were, and sends again what was not confirmed.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let broker = bfsiena_broker::Broker::start(Default::default()).await?;
/// # let brokers = broker.in_process();
/// use bfsiena_client::Client;
///
/// let client = Client::connect(brokers).name("thermometer").await?;
/// for temp in [19.0, 23.5] {
///     client.publish(&serde_json::json!({ "city": "Lund", "temp": temp })).await?;
/// }
/// client.flush().await?;
/// assert_eq!(client.status().await?.events_published, 2);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    handle: Arc<Handle>,
}

impl Client {
    /// Connects to the first of the brokers that answers, and fails if none does.
    ///
    /// The client runs as a task on the current tokio runtime.
    pub fn connect(brokers: impl Into<Brokers>) -> Connect {
        Connect::new(brokers.into())
    }

    /// Publishes an [`Event`], or anything that serializes as a map or a struct.
    ///
    /// The event is on its way when this returns; [`flush`](Self::flush) waits until it is safe.
    /// This waits only while 4 MiB of events are unconfirmed: the broker is away, or a slow
    /// subscriber is holding publishers back. If the future is dropped, the event may or may not
    /// have been published.
    pub async fn publish(&self, event: &(impl ToEvent + ?Sized)) -> Result<(), Error> {
        let shared = &self.handle.shared;
        let has_filled_batch = poll_fn(|cx| {
            event.with_record(|record| {
                shared.with(|session| {
                    session.check(record, unix_us)?;
                    session.poll_publish(record, cx.waker())
                })
            })?
        });
        if has_filled_batch.await? {
            // A loop that only publishes must let the connection's task have the thread.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Promises that the events published from now on are not older than `time`, by whichever
    /// attribute holds their time. Stream operators close their windows by it, and take an event
    /// that breaks the promise for late.
    ///
    /// It travels like an event, in order with them, to every subscription that
    /// [asks for watermarks](Subscribe::watermarks). Advertisements do not bind it.
    pub async fn declare_watermark(&self, time: SystemTime) -> Result<(), Error> {
        let time_ns = match time.duration_since(UNIX_EPOCH) {
            Ok(after) => after.as_nanos() as i128,
            Err(before) => -(before.duration().as_nanos() as i128),
        };
        let time_us = i64::try_from(time_ns.div_euclid(1_000)).map_err(|_| Error::Refused {
            reason: "a watermark must lie within 292,000 years of 1970".into(),
        })?;
        self.declare(Some(time_us), &[]).await
    }

    /// Tells subscribers to wait no longer for this client's watermarks.
    pub async fn withdraw_watermark(&self) -> Result<(), Error> {
        self.declare(None, &[]).await
    }

    /// Declares or withdraws a watermark that has come through these pipelines.
    #[doc(hidden)]
    pub async fn declare(&self, time_us: Option<i64>, via: &[String]) -> Result<(), Error> {
        let via = via.iter().map(|name| name.as_str().into()).collect();
        let event = Watermark { time_us, via }.to_event()?;
        if event.view().record().len() > MAX_WATERMARK_BYTES {
            let reason =
                format!("a watermark's pipelines have over {MAX_WATERMARK_BYTES} bytes of names");
            return Err(Error::Refused { reason });
        }
        self.handle.shared.until(|session, waker| session.poll_declare(&event, waker)).await
    }

    /// Waits until the broker has confirmed every event published so far. From then on each
    /// reaches every subscriber that it matches, or that subscriber is told of a gap.
    pub async fn flush(&self) -> Result<(), Error> {
        let count = self.handle.shared.with(|session| session.published());
        self.handle.shared.until(|session, waker| session.poll_confirmed(count, waker)).await
    }

    /// Opens another connection with this one's options, as the given publisher. It does not wait:
    /// a failure to connect shows in the new client's calls.
    #[doc(hidden)]
    pub fn continue_as(&self, numbering: &Numbering) -> Result<Self, Error> {
        let Handle { options, runtime, .. } = &*self.handle;
        Ok(Self::new(Arc::new(options.clone().spawn(runtime.clone(), Some(numbering))?)))
    }

    /// Its identity as a publisher, and how far its events are confirmed.
    #[doc(hidden)]
    pub fn numbering(&self) -> Numbering {
        self.handle.shared.with(|session| session.numbering())
    }

    /// Subscribes to the events that match a filter: text, a [`Filter`] or a
    /// [`Condition`](crate::Condition). Set options on the result, and await it.
    ///
    /// It is ready when every reachable broker has the filter, so whatever is published anywhere
    /// after that arrives.
    pub fn subscribe(&self, filter: impl TryInto<Filter, Error: Into<Error>>) -> Subscribe {
        Subscribe::one(self.handle.clone(), filter)
    }

    /// Subscribes to a set of filters, each under an id of the caller's. An event comes once, with
    /// the [ids that it matches](crate::Message::filters). A bad filter does not stop the others;
    /// it is listed in [`Subscription::ready`](crate::Subscription::ready).
    pub fn subscribe_set<F>(&self, filters: impl IntoIterator<Item = (u64, F)>) -> Subscribe
    where
        F: TryInto<Filter, Error: Into<Error>>,
    {
        Subscribe::set(self.handle.clone(), filters)
    }

    /// Publishes an event as a request, and returns the first [reply](Self::reply) to it.
    ///
    /// It goes to every subscription that it matches, and to one member of each group. If it
    /// matches none, this fails at once with [`Error::NoResponders`]. A reply is lost if either
    /// client loses its broker; the deadline then ends the wait.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let broker = bfsiena_broker::Broker::start(Default::default()).await?;
    /// # let client = bfsiena_client::Client::connect(broker.in_process()).await?;
    /// use std::time::Duration;
    /// use bfsiena_client::Received;
    /// use serde_json::json;
    ///
    /// let mut pings = client.subscribe("op = 'ping'").await?;
    /// let service = client.clone();
    /// tokio::spawn(async move {
    ///     while let Some(received) = pings.next().await {
    ///         if let Received::Event(request) = received {
    ///             service.reply(&request, &json!({ "op": "pong" })).unwrap();
    ///         }
    ///     }
    /// });
    ///
    /// let reply = client.request(&json!({ "op": "ping" }), Duration::from_secs(30)).await?;
    /// assert_eq!(reply.to_string(), r#"{"op":"pong"}"#);
    /// # Ok(()) }
    /// ```
    pub async fn request(
        &self,
        event: &(impl ToEvent + ?Sized),
        deadline: Duration,
    ) -> Result<Event, Error> {
        let shared = &self.handle.shared;
        let exchange = async {
            let address = shared.until(Session::poll_request).await?;
            let _tidy = shared.afterwards(|session| session.forget_call(address.call));
            let request =
                event.with_record(|record| address.attach(EventRef::new(record, None)))??;
            self.publish(&request).await?;
            match shared.until(|session, waker| session.poll_answer(address.call, waker)).await? {
                Answer::Event(Blob(record)) => Ok(Event::from_record(record, None)),
                _ => Err(Error::NoResponders),
            }
        };
        tokio::time::timeout(deadline, exchange).await.map_err(|_| Error::Timeout)?
    }

    /// Answers a [request](Message::is_request). The reply reaches its requester and nobody else.
    pub fn reply(&self, request: &Message, event: &(impl ToEvent + ?Sized)) -> Result<(), Error> {
        let no_request = || Error::Refused { reason: "the event is not a request".into() };
        let to = ReplyAddress::of(request.view()).ok_or_else(no_request)?;
        event.with_record(|record| {
            self.handle.shared.with(|session| {
                session.check_rights(record, unix_us)?;
                session.reply(to, record)
            })
        })?
    }

    /// Declares a filter that this client's events satisfy, for as long as it lives. From now on
    /// an event that matches none of its advertisements is refused, and subscribers can be told
    /// when nobody offers what they ask for. It binds also if this fails for lack of a connection.
    pub async fn advertise(
        &self,
        filter: impl TryInto<Filter, Error: Into<Error>>,
    ) -> Result<(), Error> {
        let filter = filter.try_into().map_err(Into::into)?;
        self.ask(|session| session.advertise(filter)).await
    }

    /// Deletes a [durable](Subscribe::durable) subscription and ends its members. False means that
    /// no broker within reach knew the name. If its own broker is out of reach the others forget
    /// it, so that the name can be used anew.
    pub async fn delete_durable(&self, name: &str) -> Result<bool, Error> {
        self.durable(name).delete().await
    }

    /// A handle for listing a durable subscription's filters and dead letters, and sending those again.
    pub fn durable(&self, name: &str) -> Durable {
        Durable::new(self.clone(), name)
    }

    /// Refuses an event that [`publish`](Self::publish) would refuse at once.
    #[doc(hidden)]
    pub fn check(&self, event: &(impl ToEvent + ?Sized)) -> Result<(), Error> {
        event.with_record(|record| {
            self.handle.shared.with(|session| session.check(record, unix_us))
        })?
    }

    /// What its broker allows it.
    #[doc(hidden)]
    pub fn grant(&self) -> Grant {
        self.handle.shared.with(|session| session.grant().clone())
    }

    /// For how long it is over its rate.
    #[doc(hidden)]
    pub async fn throttle(&self) -> Result<Duration, Error> {
        self.call(None, status::THROTTLE, "null").await.map(Duration::from_millis)
    }

    /// The snapshot rows of the whole network that match, without a subscription.
    #[doc(hidden)]
    pub async fn latest(
        &self,
        filter: impl TryInto<Filter, Error: Into<Error>>,
    ) -> Result<(Vec<Message>, Vec<Gap>), Error> {
        let filter = filter.try_into().map_err(Into::into)?;
        snapshot::latest(self, filter).await
    }

    /// The part of the status that names the brokers, which takes no right.
    #[doc(hidden)]
    pub async fn brokers(&self) -> Result<Status, Error> {
        self.call(None, status::BROKERS, "null").await
    }

    /// What the broker says of itself and its network. It takes the right `status`.
    pub async fn status(&self) -> Result<Status, Error> {
        self.ask(|session| session.call(None, status::STATUS, "null")).await
    }

    /// Asks something of the named broker, or of this client's. The argument and the answer are
    /// JSON. It has no deadline, and is asked again if the connection is lost before the answer.
    #[doc(hidden)]
    pub async fn call<T: DeserializeOwned>(
        &self,
        at: Option<&str>,
        method: &str,
        argument: &str,
    ) -> Result<T, Error> {
        let call = Call {
            at: at.map(Into::into),
            method: method.into(),
            argument: argument.into(),
            ..Call::default()
        };
        if !call.is_within_limits() {
            let reason = "a call takes names of 1 to 255 bytes, and an argument of up to 16 MiB";
            return Err(Error::Refused { reason: reason.into() });
        }
        self.ask(|session| session.call(at, method, argument)).await
    }

    /// Whether the client has a broker just now.
    pub fn state(&self) -> ConnectionState {
        self.handle.state.borrow().clone()
    }

    /// The changes of [`state`](Self::state) from now on.
    pub fn state_changes(&self) -> StateChanges {
        let mut changes = self.handle.state.clone();
        changes.mark_unchanged();
        StateChanges(changes)
    }

    /// Flushes, [drains](crate::Subscription::drain) every subscription, and closes the client and
    /// its clones. What the subscriptions have received can still be read; one with more to come
    /// than its buffer holds must be read meanwhile.
    pub async fn drain(&self) -> Result<(), Error> {
        let flushed = self.flush().await;
        self.handle.shared.until(Session::poll_drained).await;
        let flushed = flushed.and(self.flush().await);
        self.handle.shared.say_last_words().await;
        self.handle.stop.send_replace(true);
        self.handle.stop.closed().await;
        flushed
    }

    pub(crate) fn new(handle: Arc<Handle>) -> Self {
        Self { handle }
    }

    /// Makes a call.
    pub(crate) async fn answer(
        &self,
        begin: impl FnOnce(&mut Session) -> u64,
    ) -> Result<Answer, Error> {
        let shared = &self.handle.shared;
        let call = shared.with(begin);
        let _tidy = shared.afterwards(|session| session.forget_call(call));
        shared.until(|session, waker| session.poll_answer(call, waker)).await
    }

    /// Makes a call, and reads its JSON answer.
    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        begin: impl FnOnce(&mut Session) -> u64,
    ) -> Result<T, Error> {
        let reason = match self.answer(begin).await? {
            Answer::Json(json) => match serde_json::from_str(&json) {
                Ok(answer) => return Ok(answer),
                Err(error) => format!("the broker's answer is unreadable: {error}"),
            },
            Answer::Refused(reason) => reason.to_string(),
            Answer::Forbidden(reason) => {
                return Err(Error::Forbidden { reason: reason.to_string() });
            }
            _ => "the broker's answer is of the wrong kind".into(),
        };
        Err(Error::Refused { reason })
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("state", &self.state()).finish()
    }
}

fn unix_us() -> u64 {
    Now::read(Instant::now()).unix_us
}
