//! Opening a subscription.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bfsiena_model::Filter;
use bfsiena_wire::{self as wire, Policy};

use crate::filters::Changes;
use crate::position::Bookmark;
use crate::session::{Membership, Terms};
use crate::shared::Handle;
use crate::{Client, Error, Position, Subscription, snapshot};

/// A broker looks at deadlines this often.
const MIN_ACK_DEADLINE: Duration = Duration::from_millis(100);

/// The options of a new subscription. Await it to subscribe.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let broker = bfsiena_broker::Broker::start(Default::default()).await?;
/// # let client = bfsiena_client::Client::connect(broker.in_process()).await?;
/// use std::time::{Duration, SystemTime};
/// use bfsiena_client::Received;
///
/// client.publish(&serde_json::json!({ "level": "error" })).await?;
/// client.flush().await?;
///
/// let a_minute_ago = SystemTime::now() - Duration::from_secs(60);
/// let mut errors = client.subscribe("level = 'error'").since(a_minute_ago).await?;
/// assert!(matches!(errors.next().await, Some(Received::Event(_))));
/// # Ok(()) }
/// ```
#[must_use = "nothing is subscribed to until this is awaited"]
pub struct Subscribe {
    handle: Arc<Handle>,
    filters: Changes,
    settings: wire::Subscribe,
    group: Option<String>,
    durable: Option<String>,
    max_failures: Option<u32>,
    terms: Terms,
    replace: bool,
    deadline: Duration,
    has_position: bool,
    resumed: Option<Bookmark>,
}

/// What happens when a subscriber reads more slowly than its events come, and its buffer fills.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnSlow {
    /// Its broker keeps a backlog for it. When that is half full, the publishers that fill it are
    /// slowed to its speed, while it keeps reading and its user has the right `hold`. Beyond the
    /// backlog's bound it reads from the journals, and what those have dropped is a gap.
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

    /// Under [`OnSlow::Wait`], never holds publishers back, though its user has the right to.
    pub fn no_hold(mut self) -> Self {
        self.settings.holds = false;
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

    /// Keeps the subscription at the broker, which must have a data folder, until it is
    /// [deleted](Client::delete_durable). Each event comes, also after a restart of either side,
    /// until it has been [acknowledged](Subscription::acknowledge).
    ///
    /// Subscriptions of the same name, at any broker, share the events as a [`group`](Self::group)
    /// does, and what one leaves unacknowledged goes to another. Jobs of one [`key`](Self::key) come
    /// in their order, and to one member at a time.
    ///
    /// With [`subscribe_set`](Client::subscribe_set) the broker keeps the filters too. Those given
    /// are added to the set, and any member can [change](crate::Filters) it.
    pub fn durable(mut self, name: &str) -> Self {
        self.durable = Some(name.into());
        self
    }

    /// In a durable subscription, limits the jobs that this member holds, begun or not. By default it
    /// has about as many ahead as it does in half a second, and gives them back if it slows down.
    pub fn prefetch(mut self, jobs: u32) -> Self {
        self.terms.prefetch = Some(jobs);
        self
    }

    /// In a durable subscription, sets how long this member has for a job, from when it gets it from
    /// the stream or [extends](Subscription::extend) it: 5 minutes by default. Then the job has failed,
    /// and goes to the next member that asks.
    pub fn ack_deadline(mut self, deadline: Duration) -> Self {
        self.terms.deadline = deadline;
        self
    }

    /// In a durable subscription, sets the pause after a job's first failure if this member
    /// [rejects](Subscription::reject) it: 1 s by default. It doubles with each failure, up to 5 minutes.
    pub fn retry_after(mut self, pause: Duration) -> Self {
        self.terms.retry_after = pause;
        self
    }

    /// In a durable subscription, makes a job a dead letter once it has been rejected, missed its
    /// deadline or lost its member this many times. It is published under the topic `$dead/NAME`, and
    /// kept to be [sent again](crate::Durable::resend). The subscription keeps the number until a
    /// member names another. At first it is 0, which means never.
    ///
    /// An event's last try comes alone: its member gets no other until it has settled that one.
    pub fn max_failures(mut self, failures: u32) -> Self {
        self.max_failures = Some(failures);
        self
    }

    /// Gives the group or durable subscription this filter and key, where it would refuse to be
    /// joined with others. A durable set loses the filters that are not given.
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

    /// Asks for every publisher's [watermarks](crate::Client::declare_watermark), whether its
    /// events match or not. They come as [`Notice::Watermark`](crate::Notice::Watermark), in order
    /// with its events, and the first is its latest from before the subscription.
    ///
    /// In a [`group`](Self::group) all members must ask or none, and each gets every watermark.
    pub fn watermarks(mut self) -> Self {
        self.settings.watermarks = true;
        self
    }

    /// Starts with the events that brokers have taken since `time`, and goes on into live ones with
    /// none missing or repeated. What a journal no longer has is a gap. A time in the future means
    /// now. For a [`group`](Self::group) it counts only if this member founds it.
    pub fn since(mut self, time: SystemTime) -> Self {
        let since_us = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        let since_us = since_us.try_into().unwrap_or(u64::MAX);
        self.settings.resume = Some(wire::Position { since_us, ..wire::Position::default() });
        self
    }

    /// Keeps track of what has been read, for [`Subscription::position`]. A member of a
    /// [`group`](Self::group) has no position of its own.
    pub fn with_position(mut self) -> Self {
        self.has_position = true;
        self
    }

    /// Starts with the first event that had not been read at `position`, whatever
    /// [`since`](Self::since) says. What a journal no longer has is a gap. It implies
    /// [`with_position`](Self::with_position).
    pub fn resume(mut self, position: Position) -> Self {
        self.resumed = Some(position.into());
        self.with_position()
    }

    /// Starts with the latest event for each key that matches, as brokers are configured to keep
    /// them. Then come [`Notice::SnapshotEnd`](crate::Notice::SnapshotEnd), live events with none
    /// missing or repeated, and [`Notice::Left`](crate::Notice::Left) for keys that leave the filter.
    ///
    /// Subscribing reads the whole snapshot into memory. It takes one filter, which cannot change.
    pub fn snapshot(mut self) -> Self {
        self.settings.snapshot = true;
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
            durable: None,
            max_failures: None,
            terms: Terms::default(),
            replace: false,
            deadline: Duration::from_secs(5),
            has_position: false,
            resumed: None,
        }
    }

    async fn open_with_snapshot(mut self) -> Result<Subscription, Error> {
        let settings = &self.settings;
        let conflicts = [
            (settings.labelled, "a set of filters"),
            (self.group.is_some(), "a group"),
            (self.durable.is_some(), "a durable name"),
            (settings.resume.is_some() || self.has_position, "history or a position"),
            (settings.policy == Policy::Latest, "the policy `latest`"),
            (settings.datagrams, "datagrams"),
        ];
        if let Some((_, what)) = conflicts.iter().find(|(is_asked, _)| *is_asked) {
            return Err(Error::Refused { reason: format!("a snapshot does not go with {what}") });
        }
        self.filters.require_all()?;
        let filter = Filter::parse(self.filters.first().unwrap_or_default())?;
        wire::Companion::check(&filter).map_err(|reason| Error::Refused { reason })?;
        let (client, deadline) = (Client::new(self.handle.clone()), self.deadline);
        let mut subscription = self.open().await?;
        subscription.view = Some(Box::new(snapshot::fetch(&client, filter, deadline).await?));
        Ok(subscription)
    }

    async fn open(mut self) -> Result<Subscription, Error> {
        if self.durable.is_some() && self.group.is_some() {
            let reason = "a durable subscription is shared by its own name, and has no group";
            return Err(Error::Refused { reason: reason.into() });
        }
        if self.terms.prefetch == Some(0) || self.terms.deadline < MIN_ACK_DEADLINE {
            let reason =
                "the prefetch must be at least 1, and the deadline for a job at least 100 ms";
            return Err(Error::Refused { reason: reason.into() });
        }
        let terms = self.durable.is_some().then_some(self.terms);
        let max_failures = self.max_failures;
        self.group = self.group.or(self.durable.take());
        if self.has_position && self.group.is_some() {
            return Err(Error::Refused { reason: "a group's member has no position".into() });
        }
        if let Some(bookmark) = &self.resumed {
            self.settings.resume = Some(bookmark.cursors.clone());
        }
        let (has_position, start) = (self.has_position, self.settings.resume.clone());
        let resumed = self.resumed.take().or(start.map(Bookmark::at));
        let Self { handle, mut filters, settings, group, replace, deadline, .. } = self;
        if group.as_ref().is_some_and(|name| !wire::is_name(name)) {
            let reason = "the name of a group or durable subscription must be 1 to 255 bytes, without control characters".into();
            return Err(Error::Refused { reason });
        }
        if settings.datagrams && group.is_some() {
            return Err(Error::Refused { reason: "a group's member cannot take datagrams".into() });
        } else if settings.datagrams && !handle.is_quic {
            let reason = "datagrams need quic:// in the address of every broker".into();
            return Err(Error::Refused { reason });
        }
        let group = group.map(|name| Membership::new(&name, replace));
        let group = group
            .map(|group| terms.into_iter().fold(group, |g, terms| g.durable(max_failures, terms)));
        let is_set = settings.labelled;
        if !is_set {
            filters.require_all()?;
        }
        let (id, reader) =
            handle.shared.with(|session| session.subscribe(settings, group, deadline));
        if has_position {
            handle.shared.with(|session| session.keep_places(id, resumed.as_ref()));
        }
        let mut subscription = Subscription::new(handle, id, reader, terms);
        let kept = (is_set && replace && terms.is_some()).then(|| filters.ids());
        subscription.ready = subscription.filters().apply(filters, !is_set).await?;
        if let Some(kept) = kept {
            let filters = subscription.filters();
            let ids = filters.list().await?.into_iter().map(|(id, _)| id);
            filters.remove(ids.filter(|id| !kept.contains(id))).await?;
        }
        if has_position {
            subscription.keep_position(resumed);
        }
        Ok(subscription)
    }
}

impl IntoFuture for Subscribe {
    type Output = Result<Subscription, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        if self.settings.snapshot {
            Box::pin(self.open_with_snapshot())
        } else {
            Box::pin(self.open())
        }
    }
}

impl fmt::Debug for Subscribe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscribe").field("settings", &self.settings).finish_non_exhaustive()
    }
}
