//! Puts events into the backlogs of a home's subscriptions, and finds the publishers to be paced.

use std::collections::{BTreeMap, BTreeSet};

use bfsiena_wire::{JournalId, Pace, PublisherId, Selection, Text};

use super::subscriptions::Subscriptions;
use crate::node::backlog::{Chunk, Item, Packed, Portion, Stock, Taker, pack};
use crate::node::matcher::Key;
use crate::node::overlay::Net;

/// Whom a publisher waits for when it is not one subscriber.
const DISK: &str = "the disk";

#[derive(Default)]
pub struct Backlogs {
    pub stock: Stock,
    /// The durable subscriptions that may have something to save, or to read back.
    pub touched: BTreeSet<Key>,
    /// The subscriptions that are pacing publishers, or would if they were reading.
    pacing: BTreeSet<Key>,
    /// The edges should hear of a change at once.
    has_news: bool,
}

impl Backlogs {
    pub fn remove(&mut self, key: Key) {
        self.touched.remove(&key);
        self.has_news |= self.pacing.remove(&key);
    }

    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news) | self.stock.pacer.take_news()
    }
}

impl Subscriptions {
    /// Adds to the backlogs of those that take some events of a batch, which is live or replayed.
    pub fn keep(
        &mut self,
        net: &mut Net,
        (journal, is_live): (JournalId, bool),
        events: Selection<'_>,
        takers: &[Taker<'_>],
    ) {
        let (durable, plain): (Vec<_>, Vec<_>) =
            takers.iter().partition(|taker| self.slab[taker.key].receivers.queue().is_some());
        for packed in pack(journal, events, &plain) {
            let parcel = self.backlogs.stock.keep(&packed);
            for portion in &packed.portions {
                let payer = self.payer(&packed, portion, is_live);
                let item = Item::Events {
                    journal,
                    events: packed.excerpt(portion),
                    _parcel: parcel.clone(),
                };
                let line = self.slab[portion.key].receivers.line_mut();
                line.expect("only a backlog keeps events").push(item, payer, net.now.uptime);
            }
        }
        for packed in pack(journal, events, &durable) {
            self.store(net, &packed, is_live);
        }
        takers.iter().for_each(|taker| self.note_level(taker.key));
    }

    /// Sends what a subscription has room for.
    pub fn flush(&mut self, net: &mut Net, key: Key) {
        let receivers = &mut self.slab[key].receivers;
        receivers.flush(net);
        if receivers.queue().is_some_and(|queue| queue.needs_disk()) {
            self.backlogs.touched.insert(key);
        }
        self.note_level(key);
    }

    /// Lets go of the publishers that have stopped filling a backlog.
    pub fn forget_idle_publishers(&mut self, net: &Net) {
        self.backlogs.stock.pacer.forget_idle(net.now.uptime);
        for key in self.backlogs.pacing.clone() {
            let level = self.slab[key].receivers.level_mut();
            level.into_iter().for_each(|level| level.pacer.forget_idle(net.now.uptime));
            self.note_level(key);
        }
    }

    /// The publishers of a journal that are filling a backlog whose subscriber is reading.
    pub fn paces(&self, net: &Net, journal: JournalId) -> Vec<Pace> {
        let subscriptions = self.backlogs.pacing.iter().map(|&key| &self.slab[key]);
        let pacers = subscriptions
            .filter(|subscription| subscription.receivers.holds(net))
            .filter_map(|it| Some((&it.receivers.level()?.pacer, it.client.clone())));
        let disk =
            Some(&self.backlogs.stock).filter(|stock| stock.pacer.is_on() && !stock.is_failing);
        let mut paces: BTreeMap<_, Option<Text>> = BTreeMap::new();
        for (pacer, name) in pacers.chain(disk.map(|stock| (&stock.pacer, DISK.into()))) {
            for (publisher, must_wait) in pacer.paces(journal) {
                let held_by = paces.entry(publisher).or_default();
                *held_by = held_by.take().or_else(|| must_wait.then(|| name.clone()));
            }
        }
        paces.into_iter().map(|(publisher, held_by)| Pace { publisher, held_by }).collect()
    }

    fn store(&mut self, net: &Net, packed: &Packed, is_live: bool) {
        let label = |portion: &Portion| {
            let queue = self.slab[portion.key].receivers.queue_mut();
            queue.expect("it has been told from the plain ones").label(packed, portion)
        };
        let labels: Vec<_> = packed.portions.iter().map(label).collect();
        let parcel = self.backlogs.stock.store(net, packed, &labels);
        for (portion, label) in packed.portions.iter().zip(labels) {
            let payer = self.payer(packed, portion, is_live);
            let receivers = &mut self.slab[portion.key].receivers;
            let has_members = receivers.outlets().next().is_some();
            let Some(queue) = receivers.queue_mut() else { continue };
            let mut chunk = Chunk::new(label, packed.source.origin.time_us, parcel.clone());
            if has_members && queue.chunks.is_short() {
                chunk.load(Some(self.backlogs.stock.loaded(
                    &chunk,
                    packed.journal,
                    packed.excerpt(portion),
                )));
            }
            queue.push(chunk, payer, net.now.uptime);
            if has_members || queue.has_much_unpaged() {
                self.backlogs.touched.insert(portion.key);
            }
        }
    }

    fn payer(
        &self,
        packed: &Packed,
        portion: &Portion,
        is_live: bool,
    ) -> Option<(JournalId, PublisherId)> {
        let is_history = || self.slab[portion.key].receivers.level().is_some_and(|l| l.is_history);
        (is_live || !is_history()).then_some((packed.journal, packed.source.origin.publisher))
    }

    fn note_level(&mut self, key: Key) {
        let Some(level) = self.slab[key].receivers.level_mut() else { return };
        self.backlogs.has_news |= level.pacer.take_news();
        if level.pacer.is_on() {
            self.backlogs.pacing.insert(key);
        } else {
            self.backlogs.pacing.remove(&key);
        }
    }
}
