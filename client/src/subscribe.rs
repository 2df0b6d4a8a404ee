//! Opening a subscription.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bfsiena_model::Filter;
use bfsiena_wire::{self as wire, Policy};

use crate::filters::Changes;
use crate::session::Membership;
use crate::shared::Handle;
use crate::{Error, Subscription};

/// The options of a new subscription. Await it to subscribe.
#[must_use = "nothing is subscribed to until this is awaited"]
pub struct Subscribe {
    handle: Arc<Handle>,
    filters: Changes,
    settings: wire::Subscribe,
    group: Option<String>,
    replace: bool,
    deadline: Duration,
}

/// What happens when a subscriber reads more slowly than its events come, and its buffer fills.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnSlow {
    /// It falls behind and reads from the journals. While it keeps reading, publishers are held
    /// back before they evict what it needs. After a second without reading it holds back nobody,
    /// and what is evicted is a gap.
    #[default]
    Wait,
    /// It skips ahead, with a gap that says how many events it missed. It never slows anyone.
    Drop,
    /// It gets the newest event for each value of the [`key`](Subscribe::key). A replaced event
    /// is no gap.
    Latest,
}

impl Subscribe {
    /// Sets what happens when the buffer is full.
    pub fn on_slow(mut self, on_slow: OnSlow) -> Self {
        self.settings.policy = match on_slow {
            OnSlow::Wait => Policy::Wait,
            OnSlow::Drop => Policy::Drop,
            OnSlow::Latest => Policy::Latest,
        };
        self
    }

    /// Names the attribute by which [`OnSlow::Latest`] keeps events and a
    /// [`group`](Self::group) divides them, written as in a filter.
    pub fn key(mut self, attribute: &str) -> Self {
        self.settings.key = Some(attribute.into());
        self
    }

    /// Shares the events with the other subscriptions of this name, at any broker. Each event goes
    /// to one member: in turn, or by [`key`](Self::key). All must have the same filter, key and
    /// policy, and the filter cannot be a set.
    pub fn group(mut self, name: &str) -> Self {
        self.group = Some(name.into());
        self
    }

    /// Gives the group this filter and key, where it would refuse to be joined with others.
    pub fn replace(mut self) -> Self {
        self.replace = true;
        self
    }

    /// Takes the last hop by unreliable QUIC datagrams, so that a lost packet holds up no later
    /// event. What is lost or overtaken is a gap, in its place and with its count. Events of over
    /// about 950 bytes still come on the stream, in order with the others.
    ///
    /// Every address of the client must be `quic://`, and a [`group`](Self::group) cannot have it.
    pub fn datagrams(mut self) -> Self {
        self.settings.datagrams = true;
        self
    }

    /// Sets how much may have arrived and not been read: 8 MiB by default, 1 GiB at most.
    pub fn buffer_bytes(mut self, bytes: u64) -> Self {
        self.settings.buffer_bytes = bytes;
        self
    }

    /// Sets how long this, and each later change of filters, waits for a broker that is silent:
    /// 5 s by default. Such brokers are then named in [`Ready`](crate::Ready).
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    pub(crate) fn one(
        handle: Arc<Handle>,
        filter: impl TryInto<Filter, Error: Into<Error>>,
    ) -> Self {
        Self::new(handle, Changes::adding([(0, filter)]), false)
    }

    pub(crate) fn set<F>(handle: Arc<Handle>, filters: impl IntoIterator<Item = (u64, F)>) -> Self
    where
        F: TryInto<Filter, Error: Into<Error>>,
    {
        Self::new(handle, Changes::adding(filters), true)
    }

    fn new(handle: Arc<Handle>, filters: Changes, labelled: bool) -> Self {
        let settings = wire::Subscribe { labelled, ..wire::Subscribe::default() };
        Self {
            handle,
            filters,
            settings,
            group: None,
            replace: false,
            deadline: Duration::from_secs(5),
        }
    }

    async fn open(self) -> Result<Subscription, Error> {
        let Self { handle, mut filters, settings, group, replace, deadline } = self;
        if group.as_ref().is_some_and(|name| !wire::is_name(name)) {
            let reason = "a group's name must be 1 to 255 bytes, without control characters".into();
            return Err(Error::Refused { reason });
        }
        if settings.datagrams && group.is_some() {
            return Err(Error::Refused { reason: "a group's member cannot take datagrams".into() });
        } else if settings.datagrams && !handle.is_quic {
            let reason = "datagrams need quic:// in the address of every broker".into();
            return Err(Error::Refused { reason });
        }
        let group = group.map(|name| Membership::new(&name, replace));
        let is_set = settings.labelled;
        if !is_set {
            filters.require_all()?;
        }
        let (id, reader) =
            handle.shared.with(|session| session.subscribe(settings, group, deadline));
        let mut subscription = Subscription::new(handle, id, reader);
        subscription.ready = subscription.filters().apply(filters, !is_set).await?;
        Ok(subscription)
    }
}

impl IntoFuture for Subscribe {
    type Output = Result<Subscription, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.open())
    }
}

impl fmt::Debug for Subscribe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscribe").field("settings", &self.settings).finish_non_exhaustive()
    }
}
