//! The connections that publish: what is held back for each, and what each is yet to be told.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use bfsiena_wire::{
    Declared, Handover, MAX_WATERMARKS, PUBLISH_WINDOW_BYTES, PublisherId, ToClient,
};

use super::Offer;
use crate::node::egress::ConnectionId;
use crate::node::log::Journal;
use crate::node::overlay::Net;

/// A publisher that follows the protocol has at most its window and one batch waiting.
const MAX_WAITING_BYTES: u64 = 16 * PUBLISH_WINDOW_BYTES as u64;

#[derive(Default)]
pub struct Publishers {
    by_connection: BTreeMap<ConnectionId, Publisher>,
    /// Those with offers waiting, the next to be served first.
    held: VecDeque<ConnectionId>,
    unconfirmed: BTreeSet<ConnectionId>,
    /// Those of them that should not wait for the next tick.
    urgent: Vec<ConnectionId>,
    /// The watermarks in force at the head of the journal, and the connection that each came by.
    watermarks: BTreeMap<PublisherId, (ConnectionId, Declared)>,
}

#[derive(Default)]
struct Publisher {
    waiting: VecDeque<Offer>,
    waiting_bytes: u64,
    /// When one of its offers was last taken, or the first began to wait.
    moved_at: Duration,
    /// Its numbers for the last event that it has offered, the last that it has asked to have
    /// confirmed at once, and the last that has been dealt with.
    offered: u64,
    awaited: u64,
    reached: u64,
    unconfirmed_bytes: usize,
    /// How many of its offers are being matched.
    matching: usize,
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

    /// Notes an offer that has come, before it is either held or accepted.
    pub fn note(&mut self, id: ConnectionId, offer: &Offer) {
        self.by_connection.entry(id).or_default().offered = offer.last_number();
    }

    pub fn is_matching(&self, id: ConnectionId) -> bool {
        self.by_connection.get(&id).is_some_and(|publisher| publisher.matching > 0)
    }

    pub(super) fn begin_matching(&mut self, id: ConnectionId) {
        self.connected(id).into_iter().for_each(|publisher| publisher.matching += 1);
    }

    pub(super) fn end_matching(&mut self, id: ConnectionId) {
        self.connected(id).into_iter().for_each(|publisher| publisher.matching -= 1);
    }

    /// Keeps an offer for later. The connection is still read, for the sake of its other frames.
    pub fn hold(&mut self, net: &mut Net, id: ConnectionId, offer: Offer) {
        let publisher = self.by_connection.entry(id).or_default();
        if publisher.waiting.is_empty() {
            tracing::debug!(client = ?id, "holding a publisher back");
            publisher.moved_at = net.now.uptime;
            self.held.push_back(id);
        }
        publisher.waiting_bytes += Journal::weight(&offer.records);
        publisher.waiting.push_back(offer);
        if publisher.waiting_bytes > MAX_WAITING_BYTES {
            net.egress.refuse(id, "it published far beyond its window");
        }
    }

    /// The first held connection that may go on, with its allowance, as an argument for `release`.
    pub fn next_held(
        &self,
        allowance: impl Fn(ConnectionId, &Offer) -> u64,
    ) -> Option<(usize, u64)> {
        self.held.iter().enumerate().find_map(|(at, &id)| {
            let bytes = allowance(id, self.by_connection.get(&id)?.waiting.front()?);
            (bytes > 0).then_some((at, bytes))
        })
    }

    /// Takes the next offer of a held connection, or as much of it as is allowed. The connection
    /// then goes to the back.
    pub fn release(
        &mut self,
        (at, allowance_bytes): (usize, u64),
        uptime: Duration,
    ) -> Option<(ConnectionId, Offer)> {
        let id = self.held.remove(at)?;
        let publisher = self.by_connection.get_mut(&id)?;
        let first = publisher.waiting.front_mut()?;
        let count = first.count_within(allowance_bytes).max(1);
        let offer = if count < first.run.count as usize {
            publisher.waiting_bytes += Journal::weight(&[]);
            first.split_to(count)
        } else {
            publisher.waiting.pop_front()?
        };
        publisher.waiting_bytes -= Journal::weight(&offer.records);
        publisher.moved_at = uptime;
        self.held.extend((!publisher.waiting.is_empty()).then_some(id));
        Some((id, offer))
    }

    /// Notes that an offer has been dealt with. Confirmations are gathered, since each costs both
    /// sides a system call: they go when the window needs it, on request, or at the next tick.
    pub(super) fn taken(&mut self, id: ConnectionId, number: u64, bytes: usize) {
        let Some(publisher) = self.by_connection.get_mut(&id) else { return };
        let is_awaited = std::mem::replace(&mut publisher.reached, number) < publisher.awaited;
        publisher.unconfirmed_bytes += bytes;
        self.unconfirmed.insert(id);
        if is_awaited || publisher.unconfirmed_bytes >= PUBLISH_WINDOW_BYTES / 8 {
            self.urgent.push(id);
        }
    }

    /// Sends a refusal, after the confirmation of what came before it.
    pub(super) fn refuse(
        &mut self,
        net: &mut Net,
        journal: &Journal,
        id: ConnectionId,
        refusal: &ToClient,
    ) {
        self.confirm(net, journal, id);
        net.tell(id, refusal);
    }

    /// Notes a watermark that has been taken.
    pub(super) fn declare(&mut self, id: ConnectionId, declared: Declared) {
        // What comes late on a connection that the publisher has left must not replace what it has
        // declared on a newer one, or the watermark would go when the old connection does.
        if self.watermarks.get(&declared.publisher).is_some_and(|&(other, _)| other > id) {
            return;
        }
        self.watermarks.remove(&declared.publisher);
        if declared.watermark.time_us.is_some() && self.watermarks.len() < MAX_WATERMARKS {
            self.watermarks.insert(declared.publisher, (id, declared));
        }
    }

    pub fn watermarks(&self) -> impl ExactSizeIterator<Item = &Declared> {
        self.watermarks.values().map(|(_, declared)| declared)
    }

    /// Has all that the publisher has offered so far confirmed as soon as it has been dealt with.
    pub fn flush(&mut self, id: ConnectionId) {
        if let Some(publisher) = self.by_connection.get_mut(&id) {
            publisher.awaited = publisher.offered;
            self.urgent.push(id);
        }
    }

    pub fn confirm_urgent(&mut self, net: &mut Net, journal: &Journal) {
        while let Some(id) = self.urgent.pop() {
            self.confirm(net, journal, id);
        }
    }

    pub fn confirm_all(&mut self, net: &mut Net, journal: &Journal) {
        self.urgent.extend(&self.unconfirmed);
        self.confirm_urgent(net, journal);
    }

    /// What it left waiting was never confirmed, so the publisher will send it again.
    pub(super) fn disconnect(&mut self, id: ConnectionId) {
        if self.by_connection.remove(&id).is_some() {
            self.held.retain(|&held| held != id);
            self.watermarks.retain(|_, (connection, _)| *connection != id);
        }
    }

    fn connected(&mut self, id: ConnectionId) -> Option<&mut Publisher> {
        self.by_connection.get_mut(&id).filter(|_| id != ConnectionId::OWN)
    }

    fn confirm(&mut self, net: &mut Net, journal: &Journal, id: ConnectionId) {
        let is_news = self.unconfirmed.remove(&id);
        let Some(publisher) = self.by_connection.get_mut(&id).filter(|_| is_news) else { return };
        publisher.unconfirmed_bytes = 0;
        let through = journal.head();
        let time_us = journal.latest_us();
        let reached = Handover { journal: journal.id, through, time_us };
        net.tell(id, &ToClient::Confirm { number: publisher.reached, reached });
    }
}
