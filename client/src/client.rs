//! The handle that an application publishes and subscribes with.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use bfsiena_model::{Event, EventRef, Filter, ToEvent};
use bfsiena_wire::status::{self, Status};
use bfsiena_wire::{Answer, Blob, Now, ReplyAddress};
use serde::de::DeserializeOwned;

use crate::session::Session;
use crate::shared::Handle;
use crate::{Brokers, Connect, ConnectionState, Error, Message, StateChanges, Subscribe};

/// A connection to a network. Clones are cheap, share the connection and count as one publisher.
///
/// If the connection is lost, the client tries each broker on its list until one answers, resumes
/// its subscriptions where they were, and sends again what was not confirmed.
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
                shared.with(|session| match session.may_publish(record, unix_us) {
                    true => session.poll_publish(record, cx.waker()),
                    false => Poll::Ready(Err(Error::NotAdvertised)),
                })
            })?
        });
        if has_filled_batch.await? {
            // A loop that only publishes must let the connection's task have the thread.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Waits until the broker has confirmed every event published so far. From then on each
    /// reaches every subscriber that it matches, or that subscriber is told of a gap.
    pub async fn flush(&self) -> Result<(), Error> {
        let count = self.handle.shared.with(|session| session.published());
        self.handle.shared.until(|session, waker| session.poll_confirmed(count, waker)).await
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
        event.with_record(|record| self.handle.shared.with(|session| session.reply(to, record)))?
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

    /// What the broker says of itself and its network.
    pub async fn status(&self) -> Result<Status, Error> {
        self.ask(|session| session.call(None, status::STATUS, "null")).await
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

    /// Makes a call, and reads its JSON answer.
    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        begin: impl FnOnce(&mut Session) -> u64,
    ) -> Result<T, Error> {
        let shared = &self.handle.shared;
        let call = shared.with(begin);
        let _tidy = shared.afterwards(|session| session.forget_call(call));
        let reason = match shared.until(|session, waker| session.poll_answer(call, waker)).await? {
            Answer::Json(json) => match serde_json::from_str(&json) {
                Ok(answer) => return Ok(answer),
                Err(error) => format!("the broker's answer is unreadable: {error}"),
            },
            Answer::Refused(reason) => reason.to_string(),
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
