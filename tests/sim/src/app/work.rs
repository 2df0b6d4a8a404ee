//! What a member of a durable subscription does with its events.

use std::task::{Poll, Waker};
use std::time::Duration;

use bfsiena_wire::{EventId, Rejection};

use super::App;

#[derive(Default)]
pub struct Work {
    /// The publisher and the number of each event that it has read and not settled.
    pub held: Vec<(usize, usize)>,
    pub receipts: Vec<Receipt>,
    /// The goal of the `sync` under way, and how many receipts it covers.
    sync: Option<(u64, usize)>,
}

pub struct Receipt {
    pub event: (usize, usize),
    /// Whether it is an acknowledgement, and not a rejection.
    pub is_done: bool,
    pub at: Duration,
    /// When a `sync` that came after it succeeded.
    pub saved_at: Option<Duration>,
}

impl Work {
    pub fn is_saved(&self) -> bool {
        self.held.is_empty() && self.receipts.last().is_none_or(|last| last.saved_at.is_some())
    }
}

impl App {
    /// Acknowledges or rejects the event at `place` among those that a subscription holds.
    pub fn settle(&mut self, subscription: usize, place: usize, id: EventId, is_done: bool) {
        let this = &mut self.subscriptions[subscription];
        let event = this.work.held.swap_remove(place);
        this.work.receipts.push(Receipt { event, is_done, at: self.now, saved_at: None });
        match is_done {
            true => self.session.acknowledge(this.id, id),
            false => self.session.reject(
                this.id,
                Rejection { event: id, pause_ms: Some(id.1 % 3 * 40), reason: None },
            ),
        }
    }

    /// Begins a `sync` if there is anything to save, or goes on with the one under way.
    pub fn sync(&mut self, subscription: usize, now: Duration) {
        let this = &mut self.subscriptions[subscription];
        let Work { receipts, sync, .. } = &mut this.work;
        if receipts.last().is_none_or(|last| last.saved_at.is_some()) {
            return;
        }
        let (goal, count) =
            *sync.get_or_insert_with(|| (self.session.sync_goal(this.id), receipts.len()));
        let Poll::Ready(outcome) = self.session.poll_saved(this.id, goal, Waker::noop()) else {
            return;
        };
        *sync = None;
        if outcome.is_ok() {
            let unsaved = receipts[..count].iter_mut().rev().take_while(|r| r.saved_at.is_none());
            unsaved.for_each(|receipt| receipt.saved_at = Some(now));
        }
    }
}
