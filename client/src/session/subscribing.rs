//! What the application does with a session's subscriptions.

use std::task::{Poll, Waker};
use std::time::Duration;

use bfsiena_wire::{EventId, Position, Rejection, Subscribe, SubscriptionId, Text};

use super::jobs::Jobs;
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
        subscriber.require(self.version());
        if let Some(error) = &self.ended {
            subscriber.close(Some(error.clone()));
        } else if let Some(outbox) = outbox(&mut self.connection).filter(|_| !subscriber.is_closed)
        {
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
            return Err(self.ended.clone().or(subscriber.failure.clone()).unwrap_or(Error::Closed));
        }
        subscriber.change(changes, outbox(&mut self.connection))
    }

    /// A subscription's filters, or else the name of the durable set whose home has them.
    pub fn filters(&self, id: SubscriptionId) -> Result<Vec<(u64, String)>, Text> {
        let Some(subscriber) = self.subscribers.get(&id) else { return Ok(Vec::new()) };
        let filters = subscriber.changes.filters.iter().map(|(&id, text)| (id, text.to_string()));
        subscriber.durable_set().cloned().map_or_else(|| Ok(filters.collect()), Err)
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
        let outcome = subscriber.changes.take_outcome(round);
        subscriber.waiters.until(outcome, waker)
    }

    /// Nobody waits for a round any longer.
    pub fn forget_round(&mut self, id: SubscriptionId, round: u64) {
        self.subscribers.entry(id).and_modify(|subscriber| subscriber.changes.abandon(round));
    }

    /// The next item for a subscription's [`Reader`], or `None` at its end.
    pub fn poll_item(&mut self, id: SubscriptionId, waker: Option<&Waker>) -> Poll<Option<Item>> {
        let Some(subscriber) = self.subscribers.get_mut(&id) else { return Poll::Ready(None) };
        if let Some(outbox) = outbox(&mut self.connection) {
            subscriber.report(outbox, false);
        }
        let item = subscriber.pop().map(Some).or(subscriber.is_at_end().then_some(None));
        if subscriber.has_work() {
            self.with_work.insert(id);
        }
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
        for (&id, subscriber) in &mut self.subscribers {
            subscriber.drain(outbox(&mut self.connection));
            subscriber.jobs().into_iter().for_each(Jobs::ask_for_all);
            self.with_work.extend(subscriber.has_work().then_some(id));
        }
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

    /// Says that a job of a durable subscription is done.
    pub fn acknowledge(&mut self, id: SubscriptionId, job: EventId) {
        self.work(id, |subscriber| subscriber.jobs().map(|jobs| jobs.acknowledge(job)));
    }

    /// Says that it should come again.
    pub fn reject(&mut self, id: SubscriptionId, rejection: Rejection) {
        self.work(id, |subscriber| subscriber.reject(rejection));
    }

    /// Starts its deadline again, and says whether the member still holds it.
    pub fn extend(&mut self, id: SubscriptionId, job: EventId) -> bool {
        self.work(id, |subscriber| subscriber.jobs().is_some_and(|jobs| jobs.extend(job)))
            == Some(true)
    }

    /// Gives back the jobs that have not been begun.
    pub fn give_back(&mut self, id: SubscriptionId) {
        self.work(id, Subscriber::give_back);
    }

    /// From now on, a job that is read is not begun until [`begin_offer`](Self::begin_offer).
    pub(crate) fn make_offers(&mut self, id: SubscriptionId) {
        self.work(id, |subscriber| subscriber.inbox.makes_offers = true);
    }

    pub(crate) fn begin_offer(&mut self, id: SubscriptionId, job: EventId) {
        self.work(id, |subscriber| subscriber.jobs().map(|jobs| jobs.begin(job)));
    }

    /// Asks for a job, unless an offer is already on its way to the application.
    pub(crate) fn pull(&mut self, id: SubscriptionId) {
        self.work(id, |s| s.jobs().filter(|jobs| !jobs.has_queued()).map(Jobs::starve));
    }

    pub(crate) fn poll_recall(&mut self, id: SubscriptionId, waker: &Waker) -> Poll<()> {
        let Some(subscriber) = self.subscribers.get_mut(&id) else { return Poll::Pending };
        let is_recalled = std::mem::take(&mut subscriber.inbox.is_recalled);
        subscriber.reader.until(is_recalled.then_some(()), waker)
    }

    fn work<T>(&mut self, id: SubscriptionId, act: impl FnOnce(&mut Subscriber) -> T) -> Option<T> {
        let subscriber = self.subscribers.get_mut(&id)?;
        let outcome = act(subscriber);
        if subscriber.has_work() {
            self.with_work.insert(id);
        }
        Some(outcome)
    }

    /// What [`poll_saved`](Self::poll_saved) must reach to cover the acknowledgements so far.
    pub fn sync_goal(&mut self, id: SubscriptionId) -> u64 {
        let Some(subscriber) = self.subscribers.get_mut(&id) else { return 0 };
        subscriber.inbox.acknowledge_gaps();
        self.with_work.insert(id);
        subscriber.jobs().map_or(0, Jobs::goal)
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
        let outcome = match subscriber.jobs().map_or(Some(Ok(())), |jobs| jobs.outcome(goal)) {
            Some(saved) => {
                Some(saved.map_err(|reason| Error::Refused { reason: reason.to_string() }))
            }
            None => subscriber.is_closed.then(|| Err(self.ended.clone().unwrap_or(Error::Closed))),
        };
        subscriber.waiters.until(outcome, waker)
    }
}
