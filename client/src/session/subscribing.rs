//! What the application does with a session's subscriptions.

use std::task::{Poll, Waker};
use std::time::Duration;

use bfsiena_wire::{EventId, Position, Subscribe, SubscriptionId, Text};

use super::subscriber::Subscriber;
use super::{Item, Membership, Reader, Session, outbox};
use crate::position::Bookmark;
use crate::{Error, Ready};

impl Session {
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

    /// Has a new subscription tell its [`Reader`] where each delivery lies, and drop what had been
    /// read at `resumed`.
    pub(crate) fn keep_places(&mut self, id: SubscriptionId, resumed: Option<&Bookmark>) {
        self.subscribers.entry(id).and_modify(|subscriber| subscriber.inbox.keep_places(resumed));
    }

    /// The position before the first item of a subscription that has just become ready.
    pub(crate) fn start_of(&self, id: SubscriptionId) -> Position {
        self.subscribers.get(&id).map(Subscriber::start).unwrap_or_default()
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

    /// Whether a subscription has been opened again, and is not ready yet.
    pub fn is_resuming(&self, id: SubscriptionId) -> bool {
        self.subscribers.get(&id).is_some_and(|subscriber| subscriber.is_resuming)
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
        let item = subscriber.pop().map(Some).or(subscriber.is_at_end().then_some(None));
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
        match self.subscribers.values_mut().find(|subscriber| !subscriber.is_over()) {
            Some(open) => open.waiters.until(None, waker),
            None => Poll::Ready(()),
        }
    }

    /// Ends a subscription at once, and drops what has not been read.
    pub fn unsubscribe(&mut self, id: SubscriptionId) {
        let Some(mut subscriber) = self.subscribers.remove(&id) else { return };
        subscriber.waiters.release(&mut self.due);
        if let Some(outbox) = outbox(&mut self.connection).filter(|_| !subscriber.is_closed) {
            let read = subscriber.inbox.read();
            subscriber.leave(outbox, read);
        }
    }

    /// Says that an event of a durable subscription is done with, or that it should come again.
    pub fn acknowledge(&mut self, id: SubscriptionId, event: EventId, is_done: bool) {
        let Some(receipts) = self.subscribers.get_mut(&id).and_then(Subscriber::receipts) else {
            return;
        };
        if is_done {
            receipts.acknowledge(event)
        } else {
            receipts.reject(event)
        }
        self.with_receipts.insert(id);
    }

    /// What [`poll_saved`](Self::poll_saved) must reach to cover the acknowledgements so far.
    pub fn sync_goal(&mut self, id: SubscriptionId) -> u64 {
        let Some(subscriber) = self.subscribers.get_mut(&id) else { return 0 };
        subscriber.inbox.acknowledge_gaps();
        self.with_receipts.insert(id);
        subscriber.receipts().map_or(0, |receipts| receipts.goal())
    }

    /// Waits until the home has saved acknowledgements.
    pub fn poll_saved(
        &mut self,
        id: SubscriptionId,
        goal: u64,
        waker: &Waker,
    ) -> Poll<Result<(), Error>> {
        let Some(subscriber) = self.subscribers.get_mut(&id) else {
            return Poll::Ready(Err(Error::Closed));
        };
        let outcome = match subscriber.receipts().map_or(Some(Ok(())), |r| r.outcome(goal)) {
            Some(saved) => {
                Some(saved.map_err(|reason| Error::Refused { reason: reason.to_string() }))
            }
            None => subscriber.is_closed.then(|| Err(self.ended.clone().unwrap_or(Error::Closed))),
        };
        subscriber.waiters.until(outcome, waker)
    }
}
