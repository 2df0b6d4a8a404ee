//! Where snapshots meet the way of an event: companions go into the journal right behind their cause.

use bfsiena_model::{Origin, PublisherId};
use bfsiena_wire::{Departure, Run, Source};

use super::Snapshots;
use super::table::Change;
use crate::node::edge::{Edge, Offer};
use crate::node::egress::ConnectionId;
use crate::node::log::{Documents, Journal, Log};
use crate::node::overlay::Net;

/// An entry of companions ends once it is this large.
const ENTRY_BYTES: usize = 256 << 10;
const MAX_EXPIRIES_PER_TICK: usize = 8192;

impl Edge {
    /// Does what comes with time: expiry, and saving. Once the broker `is_ending`, nothing expires.
    pub fn tick_snapshots(&mut self, net: &Net, log: &mut Log, is_ending: bool) {
        let may_journal = !is_ending && self.failure(log).is_none() && self.has_room();
        let Some(snapshots) = &mut self.snapshots else { return };
        snapshots.cuts.expire(net.now);
        snapshots.save_if_due(net, log.journal(), &log.documents, is_ending);
        if may_journal {
            snapshots.expire(net.now.unix_us, log.submitted() + 1);
            self.journal_companions(net, log);
        }
    }

    /// Whether the table is being encoded for a save.
    pub fn is_saving_snapshots(&self) -> bool {
        self.snapshots.as_ref().is_some_and(Snapshots::is_encoding)
    }

    /// Does a slice of that.
    pub fn save_snapshots(&mut self, documents: &mut Documents) {
        self.snapshots.iter_mut().for_each(|snapshots| snapshots.encode(documents));
    }

    /// Whether the last save, which may be on its way to the disk, is as of the head.
    pub fn has_saved_snapshots(&self, journal: &Journal) -> bool {
        self.snapshots.as_ref().is_none_or(|snapshots| snapshots.is_saved(journal))
    }

    /// Numbers an offer in parts within which no key repeats, so that a subscriber hears that a key
    /// has left before it sees it come back.
    pub(in crate::node::edge) fn accept_keyed(
        &mut self,
        net: &Net,
        log: &mut Log,
        client: ConnectionId,
        mut offer: Offer,
    ) {
        let keys = self.snapshots.as_ref().map_or_else(Vec::new, |s| s.keys(offer.events()));
        let mut rest = &keys[..];
        loop {
            let count = distinct_prefix(rest);
            if count == rest.len() {
                return self.accept_part(net, log, client, offer, rest);
            }
            self.accept_part(net, log, client, offer.split_to(count), &rest[..count]);
            rest = &rest[count..];
        }
    }

    pub(super) fn journal_companions(&mut self, net: &Net, log: &mut Log) {
        let offers = self.snapshots.as_mut().map(|snapshots| snapshots.take_owed(net));
        for offer in offers.into_iter().flatten() {
            let taken = self.take(net, log, ConnectionId::OWN, offer);
            self.queue.push(taken);
        }
    }

    fn accept_part(
        &mut self,
        net: &Net,
        log: &mut Log,
        client: ConnectionId,
        offer: Offer,
        keys: &[Option<u128>],
    ) {
        let taken = self.take(net, log, client, offer);
        let Some((entry, snapshots)) = taken.entry().zip(self.snapshots.as_mut()) else {
            return self.queue.push(taken);
        };
        snapshots.note(log.journal().id, entry.events(), keys);
        self.queue.push(taken);
        self.journal_companions(net, log);
    }
}

impl Snapshots {
    /// Removes the keys that are due, as of the position that their companions will have.
    fn expire(&mut self, now_us: u64, position: u64) {
        let due: Vec<_> = self.table.expired(now_us).take(MAX_EXPIRIES_PER_TICK).collect();
        for key in due {
            let Some(old) = self.table.latest(key).cloned() else { continue };
            self.depart(old, Departure::Expired, None);
            self.table.stage(Change { position, key, row: None });
        }
    }

    fn take_owed(&mut self, net: &Net) -> Vec<Offer> {
        let mut offers = Vec::new();
        let mut owed = std::mem::take(&mut self.owed).into_iter();
        while owed.len() > 0 {
            let mut records = Vec::new();
            let mut count = 0;
            while records.len() < ENTRY_BYTES
                && let Some((old, companion)) = owed.next()
            {
                // Only an event that was too large to keep is too large for a companion.
                count += u32::from(companion.write(old.view(), &mut records).is_ok());
            }
            // A publisher of their own, since they overtake the broker's other events.
            let publisher = PublisherId(!net.me.0);
            let origin = Origin { publisher, time_us: net.now.unix_us, user: None };
            let offset = self.companions;
            let handovers = Vec::new();
            self.companions += u64::from(count);
            offers.push(Offer {
                source: Source { origin, offset, resent: false, is_companion: true, handovers },
                run: Run { first: 1, count, bytes: 0..records.len(), label: 0..0 },
                records: records.into_boxed_slice().into(),
                rejected: None,
                requests: Vec::new(),
                ids: Default::default(),
            });
        }
        offers
    }
}

/// How many come before the first key that repeats.
fn distinct_prefix(keys: &[Option<u128>]) -> usize {
    let mut seen = foldhash::HashSet::default();
    keys.iter().position(|key| key.is_some_and(|key| !seen.insert(key))).unwrap_or(keys.len())
}
