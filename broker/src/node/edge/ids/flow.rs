//! Where ids meet the way of an event: an offer is cut around its repeats.
//!
//! A repeat is not journalled, but it waits in the queue like any offer. So it is confirmed only
//! after the first event of its id is safe, and is refused if that one is.

use bfsiena_wire::Text;
use bytes::Bytes;
use foldhash::HashSet;

use crate::node::edge::{Edge, Offer};
use crate::node::egress::ConnectionId;
use crate::node::log::Log;
use crate::node::overlay::Net;

impl Edge {
    /// Does what comes with time, and takes the offer that has waited for the first save.
    pub fn tick_ids(&mut self, net: &Net, log: &mut Log) {
        let has_outcome = log.documents.outcome(self.ids.ticket).is_some();
        if let Some((client, offer)) = self.ids.first.take_if(|_| has_outcome) {
            self.accept_identified(net, log, client, offer);
        }
        self.ids.tick(net, log);
    }

    /// Takes an offer in which some events have ids.
    pub(in crate::node::edge) fn accept_identified(
        &mut self,
        net: &Net,
        log: &mut Log,
        client: ConnectionId,
        mut offer: Offer,
    ) {
        let ids = &mut self.ids;
        if log.journal().is_stored() && !ids.saver.is_in_use {
            tracing::debug!(?client, "noting in the data folder that its journal will have ids");
            let (name, contents) = ids.saver.begin(&ids.table, net, log.journal());
            ids.ticket = log.documents.save(name, contents);
            ids.first_ticket = ids.ticket;
        }
        match log.documents.outcome(ids.first_ticket) {
            None => return ids.first = Some((client, offer)),
            Some(Err(reason)) => return self.refuse(net, log, client, offer, reason),
            Some(Ok(())) => {}
        }
        let repeats = self.find_repeats(&offer, net.now.unix_us);
        if repeats.is_empty() {
            return self.accept_new(net, log, client, offer);
        }
        tracing::trace!(?client, count = repeats.len(), "dropping events whose ids are known");
        for stretch in repeats.chunk_by(|number, next| number + 1 == *next) {
            let new_count = (stretch[0] - offer.source.number(1)) as usize;
            if new_count > 0 {
                self.accept_new(net, log, client, detached(offer.split_to(new_count)));
            }
            self.accept_repeats(net, log, client, offer.split_to(stretch.len()));
        }
        if offer.run.count > 0 || offer.rejected.is_some() {
            self.accept_new(net, log, client, detached(offer));
        }
    }

    /// A start would not look for their ids in the journal, so they must not get there.
    fn refuse(
        &mut self,
        net: &Net,
        log: &mut Log,
        client: ConnectionId,
        offer: Offer,
        reason: Text,
    ) {
        let earlier = self.queue.veto.replace(reason);
        let taken = self.take(net, log, client, offer);
        self.queue.veto = earlier;
        self.queue.push(taken);
    }

    /// The publisher's numbers for the events to drop, in order.
    fn find_repeats(&self, offer: &Offer, now_us: u64) -> Vec<u64> {
        // What a client sends again after a reconnection is known by its numbers, and is no repeat.
        if self.recent.last(offer.source.origin.publisher) >= Some(offer.last_number()) {
            return Vec::new();
        }
        let mut in_offer = HashSet::default();
        let repeats = offer.ids.iter().filter(|&&(_, digest)| {
            self.ids.table.contains(digest, now_us) || !in_offer.insert(digest)
        });
        repeats.map(|&(number, _)| number).collect()
    }

    /// Queues them as an offer without events, which only moves its publisher's number on.
    fn accept_repeats(&mut self, net: &Net, log: &mut Log, client: ConnectionId, mut offer: Offer) {
        let count = std::mem::take(&mut offer.run.count);
        offer.source.offset += u64::from(count);
        let mut taken = self.take(net, log, client, offer);
        taken.repeats = count;
        self.queue.push(taken);
    }
}

/// Copies a part's records, or the journal would keep alive the repeats that it does not count.
fn detached(part: Offer) -> Offer {
    Offer { records: Bytes::copy_from_slice(&part.records), ..part }
}
