//! Matching, a batch at a time.
//!
//! In a large index nearly every step is a cache miss. So the events of a batch go through each
//! stage together, and a stage asks for the memory that the next will need.

use bfsiena_model::{Event, EventRef, Origin, Records};

use super::bucket::Target;
use super::poset::{RegionId, Visit};
use super::reading::{Plans, Reading};
use super::subject::{Memo, ReadEvent};
use super::terms::Predicate;
use super::{FilterId, Index, kernel};

const MAX_BATCH: usize = 16;

/// Batches shrink so that their readings together have no more slots than this.
const MAX_BATCH_SLOTS: usize = 1 << 14;

/// So many rows are verified together. The memory asked for then stays in the cache until it is read.
const VERIFIED_AT_ONCE: usize = 64;

/// The working memory of matching. Keep one for each thread, for use with any index: once it has
/// grown to fit, matching allocates only to derive text from an event.
#[derive(Default)]
pub struct Scratch {
    plans: Plans,
    readings: [Reading; MAX_BATCH],
    memos: [Memo; MAX_BATCH],
    matches: [Vec<FilterId>; MAX_BATCH],
    visits: Vec<Visit>,
    /// The buckets to scan, each with its event's place in the batch.
    buckets: Vec<(u32, RegionId)>,
    /// The rows to verify, likewise.
    candidates: Vec<(u32, Target)>,
    /// The matches that may have been found more than once.
    verified: Vec<(u32, FilterId)>,
}

#[cfg(test)]
impl Scratch {
    /// The regions that the last batch entered, and the rows that it verified.
    pub(super) fn work(&self) -> (usize, usize) {
        (self.visits.len(), self.candidates.len())
    }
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
        let batch_len = (MAX_BATCH_SLOTS / self.attributes.paths.end()).clamp(1, MAX_BATCH);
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
            let reserved = reading.read(event, &self.attributes.paths, &mut scratch.plans);
            self.poset.start(at as u32, reserved, &mut scratch.visits);
            scratch.matches[at].clear();
            scratch.memos[at].clear();
        }
        self.find_buckets(events, scratch);
        self.scan_buckets(events, scratch);
        if !scratch.candidates.is_empty() {
            self.verify_candidates(events, scratch);
        }
        if !scratch.verified.is_empty() {
            let Scratch { matches, verified, .. } = scratch;
            verified.sort_unstable();
            verified.dedup();
            verified.drain(..).for_each(|(at, id)| matches[at as usize].push(id));
        }
    }

    /// Breadth first, which puts the most work between asking for a region and reading it.
    fn find_buckets(&self, events: &[EventRef], scratch: &mut Scratch) {
        let Scratch { readings, memos, visits, buckets, .. } = scratch;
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
                let mut event = self.read_event(events, readings, memos, visit.subject);
                self.poset.descend(&visit, region, &mut event, visits);
            }
        }
    }

    fn scan_buckets(&self, events: &[EventRef], scratch: &mut Scratch) {
        let Scratch { readings, memos, matches, buckets, candidates, verified, .. } = scratch;
        candidates.clear();
        for &(at, region) in &*buckets {
            let mut event = self.read_event(events, readings, memos, at);
            let matches = &mut matches[at as usize];
            self.poset.regions[region].bucket.scan(&mut event, |target| {
                if target.is_final() {
                    matches.push(target.filter());
                } else if target.is_decided() {
                    verified.push((at, target.filter()));
                } else {
                    candidates.push((at, target));
                }
            });
        }
    }

    fn verify_candidates(&self, events: &[EventRef], scratch: &mut Scratch) {
        let Scratch { readings, memos, matches, candidates, verified, .. } = scratch;
        for candidates in candidates.chunks(VERIFIED_AT_ONCE) {
            for &(_, target) in candidates {
                kernel::prefetch_item(&self.filters[target.filter().0]);
                kernel::prefetch_item(&self.poset.rows[target.row()]);
            }
            let mut open: [(&[Predicate], u32); VERIFIED_AT_ONCE] = [(&[], 0); VERIFIED_AT_ONCE];
            for (open, &(_, target)) in open.iter_mut().zip(candidates) {
                let row = &self.poset.rows[target.row()];
                let conjunctions = &self.filters[target.filter().0].form.conjunctions;
                *open = (&conjunctions[usize::from(row.conjunction)], row.undecided);
                kernel::prefetch(open.0);
            }
            let open = &open[..candidates.len()];
            // The last predicate is the one that confirms, if any does.
            let last_derived = |&(conjunction, undecided): &(&[Predicate], u32)| {
                self.attributes.derived(conjunction[undecided.ilog2() as usize].attribute)
            };
            open.iter().filter_map(last_derived).for_each(kernel::prefetch_item);
            for derived in open.iter().filter_map(last_derived) {
                derived
                    .derivation
                    .program
                    .nodes()
                    .last()
                    .into_iter()
                    .for_each(kernel::prefetch_item);
            }
            for (&(at, target), &(conjunction, undecided)) in candidates.iter().zip(open) {
                let mut event = self.read_event(events, readings, memos, at);
                if !kernel::ones(undecided.into()).all(|it| event.satisfies(&conjunction[it])) {
                    continue;
                } else if target.may_repeat() {
                    verified.push((at, target.filter()));
                } else {
                    matches[at as usize].push(target.filter());
                }
            }
        }
    }

    #[inline]
    fn read_event<'a>(
        &'a self,
        events: &[EventRef<'a>],
        readings: &'a [Reading],
        memos: &'a mut [Memo],
        at: u32,
    ) -> ReadEvent<'a> {
        let (at, attributes) = (at as usize, &self.attributes);
        ReadEvent { event: events[at], reading: &readings[at], memo: &mut memos[at], attributes }
    }
}
