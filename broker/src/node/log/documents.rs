//! What the broker keeps on disk beside its journal, as named documents that are replaced whole.

use std::collections::VecDeque;
use std::sync::Arc;

use bfsiena_wire::Text;

/// Names a save. They are completed in the order of their tickets.
pub type Ticket = u64;

#[derive(Default)]
pub struct Documents {
    queue: VecDeque<Save>,
    last_ticket: Ticket,
    is_saving: bool,
    /// Why the first in the queue has failed. It is tried again, from the start, at each heartbeat.
    failure: Option<Text>,
    is_pausing: bool,
}

#[derive(Clone)]
pub struct Save {
    ticket: Ticket,
    pub name: String,
    /// `None` removes the document.
    pub contents: Option<Arc<[u8]>>,
}

impl Documents {
    /// A caller keeps the queue short by having one save under way for each document.
    pub fn save(&mut self, name: String, contents: Option<Vec<u8>>) -> Ticket {
        self.last_ticket += 1;
        let ticket = self.last_ticket;
        let contents = contents.map(Into::into);
        self.queue.push_back(Save { ticket, name, contents });
        ticket
    }

    pub fn last_ticket(&self) -> Ticket {
        self.last_ticket
    }

    pub fn is_saved(&self, ticket: Ticket) -> bool {
        self.queue.front().is_none_or(|first| first.ticket > ticket)
    }

    /// A save that has failed, or waits behind one that has, is still tried again.
    pub fn outcome(&self, ticket: Ticket) -> Option<Result<(), Text>> {
        if self.is_saved(ticket) { Some(Ok(())) } else { self.failure.clone().map(Err) }
    }

    pub fn failure(&self) -> Option<&Text> {
        self.failure.as_ref()
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn is_due(&self) -> bool {
        !self.is_saving && !self.is_pausing && !self.is_empty()
    }

    pub fn begin(&mut self) -> Option<Save> {
        let save = self.queue.front().filter(|_| self.is_due())?.clone();
        tracing::trace!(name = save.name, "saving a document");
        self.is_saving = true;
        Some(save)
    }

    pub(super) fn finish(&mut self, saved: Result<(), Text>) {
        assert!(self.is_saving, "only a save that has begun can end");
        self.is_saving = false;
        self.is_pausing = saved.is_err();
        match &saved {
            Ok(()) => drop(self.queue.pop_front()),
            Err(reason) if self.failure.is_none() => tracing::error!("{reason}"),
            Err(_) => {}
        }
        self.failure = saved.err();
    }

    pub(super) fn resume(&mut self) {
        self.is_pausing = false;
    }
}
