//! The way of an offer through the edge: into the log, and once it is matched, out to the links.

use bfsiena_model::Origin;
use bfsiena_routing::router::Router;
use bfsiena_wire::{Answer, BatchHeader, Declared, Era, Run, Source, Stamps, ToClient};
use bytes::Bytes;

use super::queue::{Fate, Taken, is_connected};
use super::{Edge, Offer};
use crate::node::egress::ConnectionId;
use crate::node::log::{Journal, Log};
use crate::node::matcher::Verdict;
use crate::node::overlay::{Net, Routing};

const REJECTED: &str =
    "it matches none of its publisher's advertisements, or its user may not publish it";

impl Edge {
    /// Events of the broker's own, to be offered as [`ConnectionId::OWN`].
    pub fn own_offer(&mut self, net: &Net, record: Bytes, user: Option<String>) -> Offer {
        let (publisher, offset) = self.own;
        self.own.1 += 1;
        let origin = Origin { publisher, time_us: net.now.unix_us, user };
        let source =
            Source { origin, offset, resent: false, is_companion: false, handovers: Vec::new() };
        let run = Run { first: 1, count: 1, bytes: 0..record.len(), label: 0..0 };
        Offer {
            source,
            run,
            records: record,
            rejected: None,
            requests: Vec::new(),
            ids: Default::default(),
        }
    }

    /// Takes an offer for which there is [room](Self::has_room).
    pub fn accept(&mut self, net: &Net, log: &mut Log, client: ConnectionId, offer: Offer) {
        let publisher = offer.source.origin.publisher;
        let weight = Journal::weight(&offer.records);
        match offer.ids.is_empty() {
            true => self.accept_new(net, log, client, offer),
            false => self.accept_identified(net, log, client, offer),
        }
        self.pacing.spend(publisher, weight, log.submitted());
    }

    /// Takes an offer in which no id is a repeat.
    pub(super) fn accept_new(
        &mut self,
        net: &Net,
        log: &mut Log,
        client: ConnectionId,
        offer: Offer,
    ) {
        match self.snapshots {
            Some(_) => self.accept_keyed(net, log, client, offer),
            None => {
                let taken = self.take(net, log, client, offer);
                self.queue.push(taken);
            }
        }
    }

    /// The next offer that the log is done with. Have it matched, [forwarded](Self::forward) and
    /// [concluded](Self::conclude), in the order in which they come from here.
    pub fn next_completed(&mut self, log: &Log) -> Option<Taken> {
        self.queue.pop(log).inspect(|taken| self.publishers.begin_matching(taken.client))
    }

    /// Follows the log when a commit has failed.
    pub fn retract(&mut self, net: &Net, log: &Log) {
        let Some(reason) = log.failure() else { return };
        self.queue.refuse_all(net, reason);
        self.pacing.retract(log.submitted());
        // Or an event that was refused, and is sent again, would be confirmed as known.
        self.recent = Default::default();
        self.ids.retract(log.submitted());
        self.snapshots.iter_mut().for_each(|snapshots| snapshots.retract(log.submitted()));
    }

    /// Makes new events the head of the journal, and sends each link its share. Returns the header
    /// with which they go to this broker's own subscriptions.
    pub fn forward(
        &mut self,
        net: &mut Net,
        log: &mut Log,
        router: &Router,
        taken: &mut Taken,
        verdict: &Verdict,
    ) -> Option<BatchHeader> {
        // Also one that is sent again, since it went with its first connection.
        let is_in_force = matches!(taken.fate, Fate::Journalled(_) | Fate::Known);
        if let Some(declared) = taken.watermark.take_if(|_| is_in_force)
            && is_connected(net, taken.client)
        {
            self.publishers.declare(taken.client, *declared);
        }
        let entry = taken.fate.take_entry()?;
        for &(number, call) in &taken.requests {
            if !verdict.is_wanted(number.wrapping_sub(entry.source.offset)) {
                tracing::debug!(call, "nobody takes a request");
                net.tell(taken.client, &ToClient::Answer { call, answer: Answer::NoResponders });
            }
        }
        let after = log.journal().head();
        self.events_published += entry.events().count_events();
        self.unmarked_bytes += Journal::weight(&entry.records);
        self.pacing.sent(entry.source.origin.publisher, entry.run.last(), &verdict.homes);
        log.release(entry);

        let Verdict { homes, .. } = verdict;
        let stamps = if homes.labels.is_empty() { Stamps::None } else { router.stamps() };
        let header = self.header(net, log.journal(), after, stamps, false);
        let events = log.journal().newest()?.events();
        let events = events.with(events.runs, &homes.labels);
        net.forward(router, net.me, &header, Some(Routing { events, homes, by_content: false }));
        Some(header)
    }

    /// Tells the publisher what has become of its offer.
    pub fn conclude(&mut self, net: &mut Net, log: &Log, taken: Taken) {
        self.queue.conclude(&taken);
        let Taken { client, reached, .. } = taken;
        if taken.weight > 0 {
            self.publishers.end_matching(client);
        }
        match taken.fate {
            Fate::Refused(reason) => {
                let refusal = ToClient::NotStored { number: reached, reason };
                return self.publishers.refuse(net, log.journal(), client, &refusal);
            }
            Fate::Deferred => {
                let reason = "the data folder takes events again, from a new connection";
                return net.egress.close(client, reason);
            }
            Fate::Journalled(_) | Fate::Known => self.ids.repeats += u64::from(taken.repeats),
        }
        if let Some(number) = taken.rejected {
            tracing::debug!(?client, number, "rejecting an event");
            net.tally.events_rejected += 1;
            net.tell(client, &ToClient::Rejected { number, reason: REJECTED.into() });
        }
        if is_connected(net, client) {
            self.publishers.taken(client, reached, taken.bytes);
        }
        self.snapshots.iter_mut().for_each(|snapshots| snapshots.advance(net, log.journal()));
    }

    /// Decides what becomes of an offer, and numbers its events if they are new.
    pub(super) fn take(
        &mut self,
        net: &Net,
        log: &mut Log,
        client: ConnectionId,
        mut offer: Offer,
    ) -> Taken {
        let journal = log.journal();
        // What the publisher left in this journal is ahead of these events as it is.
        offer.source.handovers.retain(|left| {
            let is_kept = |era: &Era| era.id == left.journal && era.end >= left.through;
            left.journal != journal.id && !journal.earlier().iter().any(is_kept)
        });
        let reached = offer.last_number();
        let watermark = offer.events().watermark();
        let Offer { source, run, records, rejected, mut requests, ids } = offer;
        let publisher = source.origin.publisher;
        let declared =
            |watermark| Declared { publisher, watermark, handovers: source.handovers.clone() };
        let watermark = watermark.map(declared).map(Box::new);
        // A request that is sent again may have been taken the first time.
        requests.retain(|_| !source.resent);
        requests.iter_mut().for_each(|(number, _)| *number = source.number(*number));

        let bytes = records.len();
        let weight = Journal::weight(&records);
        let is_companion = source.is_companion;
        let last = source.number(run.count.into());
        let fate = if let Some(fate) = self.queue.objection(net, log, client) {
            fate
        } else if self.recent.advance(publisher, last) >= Some(last) || run.count == 0 {
            tracing::trace!(?publisher, last, "the journal has these events already");
            Fate::Known
        } else {
            let entry = log.submit(source, run.count, records, net.now.unix_us);
            self.ids.note(&entry, ids, net.now.unix_us);
            Fate::Journalled(entry)
        };
        Taken {
            client,
            fate,
            reached,
            bytes,
            weight,
            rejected,
            requests,
            watermark,
            is_companion,
            repeats: 0,
        }
    }
}
