//! The stream of a subscription.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use bfsiena_wire::SubscriptionId;
use futures_core::Stream;

use crate::session::Reader;
use crate::shared::Handle;
use crate::{Filters, Ready, Received};

/// The events that match, and notices in their place among them. Dropping it unsubscribes.
///
/// One publisher's events come once and in order. Read it with [`next`](Self::next), or as a
/// [`Stream`].
pub struct Subscription {
    filters: Filters,
    reader: Reader,
    pub(crate) ready: Ready,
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

    /// A handle for changing the filters.
    pub fn filters(&self) -> Filters {
        self.filters.clone()
    }

    /// Makes the stream end once it has yielded every event that any reachable broker has
    /// confirmed by now. Keep reading until then.
    pub fn drain(&self) {
        self.filters.handle.shared.with(|session| session.drain(self.filters.id));
    }

    pub(crate) fn new(handle: Arc<Handle>, id: SubscriptionId, reader: Reader) -> Self {
        Self { filters: Filters { handle, id }, reader, ready: Ready::default() }
    }

    #[inline]
    fn poll(&mut self, waker: Option<&Waker>) -> Poll<Option<Received>> {
        let Filters { handle, id } = &self.filters;
        loop {
            if let Some(message) = self.reader.next_message() {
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
