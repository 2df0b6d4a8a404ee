//! Matching, a batch at a time.
//!
//! In a large index nearly every step is a cache miss. So the events of a batch go through each
//! stage together, and a stage asks for the memory that the next will need.

use bfsiena_model::{Event, EventRef, Origin, Records};

use super::bucket::Target;
use super::poset::{RegionId, Visit};
use super::reading::{Plans, ReadEvent, Reading};
use super::{FilterId, Index, kernel};

const MAX_BATCH: usize = 16;

/// Batches shrink so that their readings together have no more slots than this.
const MAX_BATCH_SLOTS: usize = 1 << 14;

/// The working memory of matching. Keep one for each thread, for use with any index: once it has
/// grown to fit, matching allocates nothing.
#[derive(Default)]
pub struct Scratch {
    plans: Plans,
    readings: [Reading; MAX_BATCH],
    matches: [Vec<FilterId>; MAX_BATCH],
    visits: Vec<Visit>,
    /// The buckets to scan, each with its event's place in the batch.
    buckets: Vec<(u32, RegionId)>,
    /// The rows to verify, likewise, and then the filters of those that passed.
    candidates: Vec<(u32, Target)>,
    verified: Vec<(u32, FilterId)>,
}

impl Index {
    /// The filters that `event` matches, each once, in no particular order.
    pub fn matches<'s>(&self, event: &Event, scratch: &'s mut Scratch) -> &'s [FilterId] {
        self.match_event(event.view(), scratch)
    }

    /// The same for a borrowed event.
    #[doc(hidden)]
    pub fn match_event<'s>(&self, event: EventRef, scratch: &'s mut Scratch) -> &'s [FilterId] {
        self.match_batch(&[event], scratch);
        &scratch.matches[0]
    }

    /// Calls `each` with the number and the matches of every record, in order. This is faster than
    /// matching them one by one.
    #[doc(hidden)]
    pub fn match_records(
        &self,
        records: &[u8],
        origin: Option<&Origin>,
        scratch: &mut Scratch,
        mut each: impl FnMut(usize, &[FilterId]),
    ) {
        let batch_len = (MAX_BATCH_SLOTS / self.attributes.end()).clamp(1, MAX_BATCH);
        let mut batch = [EventRef::new(&[], origin); MAX_BATCH];
        let (mut records, mut done) = (Records(records), 0);
        loop {
            let mut len = 0;
            for record in records.by_ref().take(batch_len) {
                batch[len] = EventRef::new(record, origin);
                len += 1;
            }
            if len == 0 {
                return;
            }
            self.match_batch(&batch[..len], scratch);
            for (at, matches) in scratch.matches[..len].iter().enumerate() {
                each(done + at, matches);
            }
            done += len;
        }
    }

    fn match_batch(&self, events: &[EventRef], scratch: &mut Scratch) {
        scratch.visits.clear();
        for (at, (&event, reading)) in events.iter().zip(&mut scratch.readings).enumerate() {
            let reserved = reading.read(event, &self.attributes, &mut scratch.plans);
            self.poset.start(at as u32, reserved, &mut scratch.visits);
            scratch.matches[at].clear();
        }
        self.find_buckets(events, scratch);
        self.scan_buckets(events, scratch);
        if !scratch.candidates.is_empty() {
            self.verify_candidates(events, scratch);
        }
    }

    /// Breadth first, which puts the most work between asking for a region and reading it.
    fn find_buckets(&self, events: &[EventRef], scratch: &mut Scratch) {
        let Scratch { readings, visits, buckets, .. } = scratch;
        buckets.clear();
        let mut next = 0;
        while let Some(mut visit) = visits.get(next).copied() {
            next += 1;
            let Some(region) = self.poset.enter(&mut visit) else { continue };
            if !region.bucket.is_empty() {
                region.bucket.prefetch();
                buckets.push((visit.subject, visit.region));
            }
            if !region.partitions.is_empty() {
                let event = self.read_event(events, readings, visit.subject);
                self.poset.descend(&visit, region, &event, visits);
            }
        }
    }

    fn scan_buckets(&self, events: &[EventRef], scratch: &mut Scratch) {
        let Scratch { readings, matches, buckets, candidates, .. } = scratch;
        candidates.clear();
        for &(at, region) in &*buckets {
            let event = self.read_event(events, readings, at);
            let matches = &mut matches[at as usize];
            for target in self.poset.regions[region].bucket.scan(&event) {
                if target.is_certain() {
                    matches.push(target.filter());
                } else {
                    kernel::prefetch_item(&self.filters[target.filter().0]);
                    candidates.push((at, target));
                }
            }
        }
    }

    fn verify_candidates(&self, events: &[EventRef], scratch: &mut Scratch) {
        let Scratch { readings, matches, candidates, verified, .. } = scratch;
        let conjunction = |target: Target| match &*self.filters[target.filter().0].form.conjunctions
        {
            [only] => only,
            several => &several[usize::from(self.poset.rows[target.row()].conjunction)],
        };
        candidates.iter().for_each(|&(_, target)| kernel::prefetch(conjunction(target)));

        verified.clear();
        for &(at, target) in &*candidates {
            let event = self.read_event(events, readings, at);
            if conjunction(target).iter().all(|predicate| event.satisfies(predicate)) {
                verified.push((at, target.filter()));
            }
        }
        // An event may satisfy several conjunctions of one filter.
        verified.sort_unstable();
        verified.dedup();
        for &(at, id) in &*verified {
            let residual = self.filters[id.0].form.residual.as_ref();
            if residual.is_none_or(|residual| residual.0.matches_ref(events[at as usize])) {
                matches[at as usize].push(id);
            }
        }
    }

    #[inline]
    fn read_event<'a>(
        &'a self,
        events: &[EventRef<'a>],
        readings: &'a [Reading],
        at: u32,
    ) -> ReadEvent<'a> {
        let at = at as usize;
        ReadEvent { event: events[at], reading: &readings[at], attributes: &self.attributes }
    }
}
