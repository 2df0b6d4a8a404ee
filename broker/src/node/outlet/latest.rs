//! The newest event of each key, kept for a subscriber that cannot take them all.

use std::collections::{BTreeMap, HashMap};

use bfsiena_model::AttributePath;
use bfsiena_wire::{Delivery, Excerpt, JournalId, Selection};

use super::ByPublisher;
use super::key::Digest;

pub struct Latest {
    key: AttributePath,
    capacity_bytes: u64,
    bytes: u64,
    /// In order of arrival. A replacement goes to the back, which keeps each publisher's order.
    queue: BTreeMap<u64, Kept>,
    places: HashMap<Digest, u64>,
    arrivals: u64,
    /// Events that were pushed out by other keys, not replaced.
    missed: u64,
}

pub struct Kept {
    /// An event without the key is never replaced.
    key: Option<Digest>,
    is_watermark: bool,
    pub journal: JournalId,
    pub event: Excerpt,
}

impl Latest {
    pub fn new(key: AttributePath, capacity_bytes: u64) -> Self {
        let (queue, places) = Default::default();
        Self { key, capacity_bytes, bytes: 0, queue, places, arrivals: 0, missed: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// A watermark queues like an event, and is replaced by its publisher's next. One that is
    /// pushed out goes to `deferred`, since no gap would stand for it.
    pub fn keep(
        &mut self,
        journal: JournalId,
        events: Selection<'_>,
        is_watermark: bool,
        deferred: &mut ByPublisher<(JournalId, Excerpt)>,
    ) {
        for (run, event) in events.events() {
            self.arrivals += 1;
            let key = match is_watermark {
                true => Some(Digest::of_watermarks(events.source.origin.publisher)),
                false => Digest::of(&self.key, event),
            };
            let is_as_new = |kept: &Kept| {
                let Excerpt { source, runs, .. } = &kept.event;
                source.origin.publisher == events.source.origin.publisher
                    && source.number(runs[0].first) >= events.source.number(run.first)
            };
            // A publisher that has failed over sends some events twice.
            if key.and_then(|key| self.queue.get(self.places.get(&key)?)).is_some_and(is_as_new) {
                continue;
            }
            if let Some(replaced) = key.and_then(|key| self.places.insert(key, self.arrivals)) {
                self.bytes -= self.queue.remove(&replaced).map_or(0, |kept| kept.weight());
            }
            let kept = Kept { key, is_watermark, journal, event: events.copy(&run) };
            self.bytes += kept.weight();
            self.queue.insert(self.arrivals, kept);
            while self.bytes > self.capacity_bytes
                && self.queue.len() > 1
                && let Some(Kept { is_watermark, journal, event, .. }) = self.pop()
            {
                match is_watermark {
                    true => deferred.insert(event.source.origin.publisher, (journal, event)),
                    false => self.missed += event.select().count_events(),
                }
            }
        }
    }

    pub fn take_missed(&mut self) -> u64 {
        std::mem::take(&mut self.missed)
    }

    /// Takes the event that has waited longest.
    pub fn pop(&mut self) -> Option<Kept> {
        let (_, kept) = self.queue.pop_first()?;
        self.bytes -= kept.weight();
        if let Some(key) = &kept.key {
            self.places.remove(key);
        }
        Some(kept)
    }
}

impl Kept {
    fn weight(&self) -> u64 {
        Delivery::weight(self.event.select())
    }
}
