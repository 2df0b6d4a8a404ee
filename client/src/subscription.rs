//! The stream of a subscription.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use bfsiena_wire::{EventId, SubscriptionId};
use futures_core::Stream;

use crate::position::Bookmark;
use crate::session::{Reader, Session, Terms};
use crate::shared::Handle;
use crate::snapshot::View;
use crate::{Error, Filters, Message, Position, Ready, Received, Rejection};

/// A broker gives up on a silent client after three times this.
const MAX_ABSENCE: Duration = Duration::from_secs(10);

/// The events that match, and notices in their place among them. Dropping it unsubscribes.
///
/// One publisher's events come once and in order. Read it with [`next`](Self::next), or as a
/// [`Stream`].
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let broker = bfsiena_broker::Broker::start(Default::default()).await?;
/// # let client = bfsiena_client::Client::connect(broker.in_process()).await?;
/// use bfsiena_client::Received;
///
/// let mut orders = client.subscribe("amount > 0").await?;
/// for amount in [5, -1, 7] {
///     client.publish(&serde_json::json!({ "amount": amount })).await?;
/// }
/// client.flush().await?;
///
/// orders.drain();
/// let mut total = 0;
/// while let Some(received) = orders.next().await {
///     match received {
///         Received::Event(order) => total += order.get("amount").and_then(|n| n.as_i64()).unwrap(),
///         other => eprintln!("{other:?}"),
///     }
/// }
/// assert_eq!(total, 12);
/// # Ok(()) }
/// ```
pub struct Subscription {
    filters: Filters,
    reader: Reader,
    pub(crate) view: Option<Box<View>>,
    pub(crate) ready: Ready,
    /// If durable: after how long an absence it may have lost jobs without having heard, as it does
    /// when its process or its runtime's only thread stands still. And since when it has been away.
    absence: Option<(Duration, Option<Instant>)>,
}

impl Subscription {
    /// Waits for the next item. `None` means that the subscription has been drained, its client
    /// closed, or that the last item was [`Notice::Failed`](crate::Notice::Failed). Cancel-safe.
    pub async fn next(&mut self) -> Option<Received> {
        poll_fn(|cx| self.poll(Some(cx.waker()))).await
    }

    /// The next item, if one has already arrived.
    #[inline]
    pub fn try_next(&mut self) -> Option<Received> {
        if let Poll::Ready(item) = self.poll(None) { item } else { None }
    }

    /// How subscribing went.
    pub fn ready(&self) -> &Ready {
        &self.ready
    }

    /// The place after the last item read, if it was opened
    /// [`with_position`](crate::Subscribe::with_position). Asking for the next item also moves it
    /// past events that do not match, even if none comes.
    pub fn position(&self) -> Option<Position> {
        self.reader.position()
    }

    /// In a [durable](crate::Subscribe::durable) subscription: the job is done, and should not come
    /// again. That is certain after [`sync`](Self::sync). In others, it does nothing.
    ///
    /// Jobs may be acknowledged in any order. No more come while 65,536 or 64 MiB are not.
    pub fn acknowledge(&self, message: &Message) {
        self.settle(message, |session, id, job| session.acknowledge(id, job));
    }

    /// In a durable subscription: the job has failed. It comes again [after a
    /// pause](crate::Subscribe::retry_after), to any member, or becomes a [dead
    /// letter](crate::Subscribe::max_failures). Later jobs of its key wait for it.
    pub fn reject(&self, message: &Message) {
        self.reject_with(message, Rejection::new());
    }

    /// The same with a pause or a reason of its own.
    pub fn reject_with(&self, message: &Message, rejection: Rejection) {
        self.settle(message, |session, id, job| session.reject(id, rejection.of(job)));
    }

    /// In a durable subscription: starts the job's [deadline](crate::Subscribe::ack_deadline) again.
    /// False means that this member is known to have lost it, so that another may be doing it.
    pub fn extend(&self, message: &Message) -> bool {
        self.settle(message, Session::extend) == Some(true)
    }

    /// Waits until the acknowledgements so far are on the disk of the subscription's broker. While
    /// that is out of reach, it goes on waiting.
    pub async fn sync(&self) -> Result<(), Error> {
        self.sync_apart().await
    }

    /// As [`sync`](Self::sync), while the subscription goes on being read.
    #[doc(hidden)]
    pub fn sync_apart(&self) -> impl Future<Output = Result<(), Error>> + use<> {
        let Filters { handle, id } = self.filters();
        let goal = handle.shared.with(|session| session.sync_goal(id));
        async move { handle.shared.until(|session, waker| session.poll_saved(id, goal, waker)).await }
    }

    /// A handle for changing the filters.
    pub fn filters(&self) -> Filters {
        self.filters.clone()
    }

    /// Whether its filters are still being put in place on a new connection, which takes seconds
    /// if they are very many. Events wait meanwhile, so silence is no sign that there are none.
    pub fn is_resuming(&self) -> bool {
        self.filters.handle.shared.with(|session| session.is_resuming(self.filters.id))
    }

    /// Makes the stream end once it has yielded every event that any reachable broker has
    /// confirmed by now. Keep reading until then. A durable one does not wait for jobs that pause
    /// after a failure, or for the later ones of their keys.
    pub fn drain(&self) {
        self.filters.handle.shared.with(|session| session.drain(self.filters.id));
    }

    pub(crate) fn new(
        handle: Arc<Handle>,
        id: SubscriptionId,
        reader: Reader,
        terms: Option<Terms>,
    ) -> Self {
        let absence = terms.map(|terms| ((terms.deadline / 2).min(MAX_ABSENCE), None));
        Self {
            filters: Filters { handle, id },
            reader,
            view: None,
            ready: Ready::default(),
            absence,
        }
    }

    /// Begins at `resumed`, or else where the broker has started it.
    pub(crate) fn keep_position(&mut self, resumed: Option<Bookmark>) {
        let Filters { handle, id } = &self.filters;
        let fresh = || Bookmark::at(handle.shared.with(|session| session.start_of(*id)));
        self.reader.bookmark = Some(Box::new(resumed.unwrap_or_else(fresh)));
    }

    fn settle<T>(
        &self,
        message: &Message,
        act: impl FnOnce(&mut Session, SubscriptionId, EventId) -> T,
    ) -> Option<T> {
        let Filters { handle, id } = &self.filters;
        message.id().map(|job| handle.shared.with(|session| act(session, *id, job)))
    }

    #[inline]
    fn poll(&mut self, waker: Option<&Waker>) -> Poll<Option<Received>> {
        let Some((limit, since)) = self.absence else { return self.poll_item(waker) };
        let now = Instant::now();
        if since.is_some_and(|since| now - since >= limit) {
            self.filters.handle.shared.with(|session| session.give_back(self.filters.id));
        }
        let item = self.poll_item(waker);
        self.absence = Some((limit, (item.is_ready() || waker.is_none()).then_some(now)));
        item
    }

    #[inline]
    fn poll_item(&mut self, waker: Option<&Waker>) -> Poll<Option<Received>> {
        let Filters { handle, id } = &self.filters;
        if let Some(item) = self.view.as_mut().and_then(|view| view.opening.pop_front()) {
            return Poll::Ready(Some(item));
        }
        loop {
            if let Some(message) = self.reader.next_message() {
                if let Some(view) = &mut self.view {
                    match view.take(message, self.reader.provenance()) {
                        None => continue,
                        item => return Poll::Ready(item),
                    }
                }
                return Poll::Ready(Some(Received::Event(message)));
            }
            let Some(item) = ready!(handle.shared.with(|session| session.poll_item(*id, waker)))
            else {
                return Poll::Ready(None);
            };
            if let Some(notice) = self.reader.begin(item) {
                return Poll::Ready(Some(Received::Notice(notice)));
            }
        }
    }
}

impl Stream for Subscription {
    type Item = Received;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Received>> {
        self.get_mut().poll(Some(cx.waker()))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.filters.handle.shared.with(|session| session.unsubscribe(self.filters.id));
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("id", &self.filters.id.0).finish_non_exhaustive()
    }
}
