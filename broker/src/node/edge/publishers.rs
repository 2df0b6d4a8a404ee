//! The connections that publish: what is held back for each, and what each is yet to be told.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use bfsiena_wire::{
    Declared, Handover, MAX_WATERMARKS, PUBLISH_WINDOW_BYTES, PublisherId, Source, ToClient,
    Watermark,
};

use super::{Journal, Offer};
use crate::node::net::{ConnectionId, Net};

/// A publisher that follows the protocol has at most its window and one batch waiting.
const MAX_WAITING_BYTES: u64 = 16 * PUBLISH_WINDOW_BYTES as u64;

#[derive(Default)]
pub struct Publishers {
    by_connection: BTreeMap<ConnectionId, Publisher>,
    /// Those with offers waiting, the next to be served first.
    held: VecDeque<ConnectionId>,
    unconfirmed: BTreeSet<ConnectionId>,
    /// The watermarks in force at the head of the journal, and the connection that each came by.
    watermarks: BTreeMap<PublisherId, (ConnectionId, Declared)>,
}

#[derive(Default)]
struct Publisher {
    waiting: VecDeque<Offer>,
    waiting_bytes: u64,
    /// When one of its offers was last taken, or the first began to wait.
    moved_at: Duration,
    /// Its number for the last event dealt with.
    reached: u64,
    unconfirmed_bytes: usize,
    is_flushing: bool,
}

impl Publishers {
    /// The connections that are being held back.
    pub fn held(&self) -> impl ExactSizeIterator<Item = ConnectionId> {
        self.held.iter().copied()
    }

    /// Since when a connection has been waiting without progress.
    pub fn held_since(&self, id: ConnectionId) -> Option<Duration> {
        self.by_connection.get(&id).filter(|p| !p.waiting.is_empty()).map(|p| p.moved_at)
    }

    /// Keeps an offer for later. The connection is still read, for the sake of its other frames.
    pub fn hold(&mut self, net: &mut Net, id: ConnectionId, offer: Offer) {
        let publisher = self.by_connection.entry(id).or_default();
        if publisher.waiting.is_empty() {
            publisher.moved_at = net.now.uptime;
            self.held.push_back(id);
        }
        publisher.waiting_bytes += Journal::weight(&offer.records);
        publisher.waiting.push_back(offer);
        if publisher.waiting_bytes > MAX_WAITING_BYTES {
            net.connections.refuse(id, "it published far beyond its window".into());
        }
    }

    /// The first held connection whose next offer may pass, as an argument for `release`.
    pub fn next_held(&self, may_pass: impl Fn(ConnectionId, &Offer) -> bool) -> Option<usize> {
        let first_of = |id| self.by_connection.get(id)?.waiting.front();
        self.held.iter().position(|id| first_of(id).is_some_and(|offer| may_pass(*id, offer)))
    }

    /// Takes the next offer of a held connection, which then goes to the back.
    pub fn release(&mut self, at: usize, uptime: Duration) -> Option<(ConnectionId, Offer)> {
        let id = self.held.remove(at)?;
        let publisher = self.by_connection.get_mut(&id)?;
        let offer = publisher.waiting.pop_front()?;
        publisher.waiting_bytes -= Journal::weight(&offer.records);
        publisher.moved_at = uptime;
        self.held.extend((!publisher.waiting.is_empty()).then_some(id));
        Some((id, offer))
    }

    /// Notes that an offer has been dealt with. Confirmations are gathered, since each costs both
    /// sides a system call: they go when the window needs it, on request, or at the next tick.
    pub fn taken(
        &mut self,
        net: &mut Net,
        journal: &Journal,
        id: ConnectionId,
        number: u64,
        bytes: usize,
    ) {
        let publisher = self.by_connection.entry(id).or_default();
        publisher.reached = number;
        publisher.unconfirmed_bytes += bytes;
        if publisher.is_flushing || publisher.unconfirmed_bytes >= PUBLISH_WINDOW_BYTES / 8 {
            self.confirm(net, journal, id);
        } else if publisher.unconfirmed_bytes == bytes {
            self.unconfirmed.insert(id);
        }
    }

    /// Sends a refusal, after the confirmation of what came before it.
    pub fn refuse(
        &mut self,
        net: &mut Net,
        journal: &Journal,
        id: ConnectionId,
        refusal: &ToClient,
    ) {
        if self.unconfirmed.contains(&id) {
            self.confirm(net, journal, id);
        }
        net.tell(id, refusal);
    }

    /// Notes a watermark that has been taken.
    pub fn declare(&mut self, id: ConnectionId, source: &Source, watermark: Watermark) {
        let publisher = source.origin.publisher;
        // What comes late on a connection that the publisher has left must not replace what it has
        // declared on a newer one, or the watermark would go when the old connection does.
        if self.watermarks.get(&publisher).is_some_and(|&(connection, _)| connection > id) {
            return;
        }
        self.watermarks.remove(&publisher);
        if watermark.time_us.is_some() && self.watermarks.len() < MAX_WATERMARKS {
            let declared = Declared { publisher, watermark, handovers: source.handovers.clone() };
            self.watermarks.insert(publisher, (id, declared));
        }
    }

    pub fn watermarks(&self) -> impl ExactSizeIterator<Item = &Declared> {
        self.watermarks.values().map(|(_, declared)| declared)
    }

    /// Confirms what has been taken, and from now on what is still waiting.
    pub fn flush(&mut self, net: &mut Net, journal: &Journal, id: ConnectionId) {
        if let Some(publisher) = self.by_connection.get_mut(&id) {
            publisher.is_flushing = true;
            self.confirm(net, journal, id);
        }
    }

    pub fn confirm_all(&mut self, net: &mut Net, journal: &Journal) {
        for id in std::mem::take(&mut self.unconfirmed) {
            self.confirm(net, journal, id);
        }
    }

    /// What it left waiting was never confirmed, so the publisher will send it again.
    pub fn disconnect(&mut self, id: ConnectionId) {
        if self.by_connection.remove(&id).is_some() {
            self.held.retain(|&held| held != id);
            self.watermarks.retain(|_, (connection, _)| *connection != id);
        }
    }

    fn confirm(&mut self, net: &mut Net, journal: &Journal, id: ConnectionId) {
        self.unconfirmed.remove(&id);
        let Some(publisher) = self.by_connection.get_mut(&id) else { return };
        publisher.is_flushing &= !publisher.waiting.is_empty();
        publisher.unconfirmed_bytes = 0;
        let (through, time_us) = (journal.head(), journal.latest_us());
        let reached = Handover { journal: journal.id, through, time_us };
        net.tell(id, &ToClient::Confirm { number: publisher.reached, reached });
    }
}
