//! Matching, a batch at a time.
//!
//! In a large index nearly every step is a cache miss. So the events of a batch go through each
//! stage together, and a stage asks for the memory that the next will need.

use std::mem;
use std::ops::Range;

use bfsiena_model::{Event, EventRef, Origin, Program, Records};
use smallvec::SmallVec;

use super::bucket::Target;
use super::poset::{RegionId, Row, Tier, Way};
use super::reading::{Plans, Reading};
use super::subject::{Memo, ReadEvent};
use super::terms::Predicate;
use super::{FilterId, Index, kernel};
use crate::normal::Scalar;

const MAX_BATCH: usize = Search::MAX_EVENTS;

/// Batches shrink so that their readings together have no more slots than this.
const MAX_BATCH_SLOTS: usize = 1 << 14;

/// So many rows are verified together. The memory asked for then stays in the cache until it is read.
const VERIFIED_AT_ONCE: usize = 64;

/// Events that each come to more buckets than this are likely to share most, and then take each
/// bucket together.
const MANY_BUCKETS: usize = 24;

/// Of a long program or polygon, so much is asked for ahead of time.
const MAX_PREFETCHED_BYTES: usize = 256;

/// An event of this size takes one plain verification's time more to verify than an empty one.
const BYTES_PER_VERIFICATION: usize = 256;

/// To come upon so many rows takes about as long as to verify one.
const SPARED_PER_VERIFICATION: usize = 2;

/// How far a search goes.
#[derive(Clone, Copy)]
pub struct Search {
    /// An event that has so many matches is spared the search of its texts and further verifying.
    pub enough: usize,
    /// Whether the filters that have been [set apart](Index::set_apart) count.
    pub with_apart: bool,
    /// The most verifying that one event gets, in plain verifications. Each takes some 60 ns.
    pub fuel: u64,
}

impl Search {
    /// The most events that are searched together.
    pub const MAX_EVENTS: usize = 16;

    /// It finds every match, whatever that takes.
    pub const WHOLE: Self = Self { enough: usize::MAX, with_apart: true, fuel: u64::MAX };

    /// How many plain verifications it is worth to verify a simple filter on a record.
    #[inline]
    pub fn weight(record: &[u8]) -> u64 {
        1 + (record.len() / BYTES_PER_VERIFICATION) as u64
    }
}

/// The outcome of a search. It names events by their place among those that were searched.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    index: &'a Index,
    scratch: &'a Scratch,
}

impl<'a> Found<'a> {
    /// The filters that an event is known to match.
    #[inline]
    pub fn matches(self, event: usize) -> &'a [FilterId] {
        &self.scratch.matches[event]
    }

    /// The other filters that an event may match, for all that its fuel could tell. They ascend.
    #[inline]
    pub fn doubts(self) -> &'a [(u32, FilterId)] {
        &self.scratch.doubts
    }

    /// The fuel that has been used, and what it has taken to come upon the rows that got none.
    #[inline]
    pub fn effort(self) -> u64 {
        self.scratch.effort
    }

    /// Each filter that was to be verified, once for each event, and the weight of that.
    pub fn candidates(self) -> impl Iterator<Item = (FilterId, u64)> {
        let weight = move |target: Target| self.index.poset.rows[target.row()].weight.into();
        let Scratch { candidates, spared, .. } = self.scratch;
        candidates.iter().chain(spared).map(move |&(_, target)| (target.filter(), weight(target)))
    }
}

/// The working memory of matching. Keep one for each thread, for use with any index: once it has
/// grown to fit, matching allocates only to derive text from an event.
#[derive(Default)]
pub struct Scratch {
    plans: Plans,
    readings: [Reading; MAX_BATCH],
    memos: [Memo; MAX_BATCH],
    matches: [Vec<FilterId>; MAX_BATCH],
    way: Way,
    /// How many of its visits have been made.
    visited: usize,
    /// The buckets to scan, each with its event's place in the batch.
    buckets: Vec<(u32, RegionId)>,
    /// The rows of large buckets that admit an event, likewise.
    admitted: Vec<(u32, RegionId, usize)>,
    /// The rows to verify, likewise.
    candidates: Vec<(u32, Target)>,
    /// Those that are not verified after all, since their event has enough matches.
    spared: Vec<(u32, Target)>,
    /// The matches that may have been found more than once.
    verified: Vec<(u32, FilterId)>,
    doubts: Vec<(u32, FilterId)>,
    effort: u64,
}

impl Scratch {
    /// A filter with several rows may be in doubt by more than one, or have matched by another.
    #[cold]
    fn settle_doubts(&mut self) {
        let Self { doubts, matches, .. } = self;
        doubts.sort_unstable();
        doubts.dedup();
        for of_event in doubts.chunk_by(|a, b| a.0 == b.0) {
            matches[of_event[0].0 as usize].sort_unstable();
        }
        doubts.retain(|(at, filter)| matches[*at as usize].binary_search(filter).is_err());
    }

    #[cfg(test)]
    /// The regions that the last batch entered, and the rows that it verified.
    pub(super) fn work(&self) -> (usize, usize) {
        (self.way.visits.len(), self.candidates.len())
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
        self.match_batch(&[event], Search::WHOLE, scratch);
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
        let batch_len = self.batch_len();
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
            self.match_batch(&batch[..len], Search::WHOLE, scratch);
            for (at, matches) in scratch.matches[..len].iter().enumerate() {
                each(done + at, matches);
            }
            done += len;
        }
    }

    /// How many events are best searched together.
    #[doc(hidden)]
    pub fn batch_len(&self) -> usize {
        (MAX_BATCH_SLOTS / self.attributes.paths.end()).clamp(1, MAX_BATCH)
    }

    /// Matches up to [`Search::MAX_EVENTS`] events, within bounds.
    #[doc(hidden)]
    #[inline]
    pub fn search<'a>(
        &'a self,
        events: &[EventRef],
        search: Search,
        scratch: &'a mut Scratch,
    ) -> Found<'a> {
        assert!(events.len() <= MAX_BATCH);
        self.match_batch(events, search, scratch);
        Found { index: self, scratch }
    }

    fn match_batch(&self, events: &[EventRef], search: Search, scratch: &mut Scratch) {
        scratch.doubts.clear();
        scratch.effort = 0;
        scratch.way.visits.clear();
        scratch.visited = 0;
        scratch.candidates.clear();
        scratch.spared.clear();
        for (at, (&event, reading)) in events.iter().zip(&mut scratch.readings).enumerate() {
            let reserved = reading.read(event, &self.attributes.paths, &mut scratch.plans);
            scratch.matches[at].clear();
            let memo = &mut scratch.memos[at];
            memo.clear();
            let mut event = ReadEvent { event, reading, memo, attributes: &self.attributes };
            self.poset.start(Tier::Shared, at as u32, reserved, &mut event, &mut scratch.way);
            if search.with_apart && self.has_apart() {
                self.poset.start(Tier::Apart, at as u32, reserved, &mut event, &mut scratch.way);
            }
        }
        loop {
            self.find_buckets(events, scratch);
            self.scan_buckets(events, scratch);
            if scratch.way.searches.is_empty() {
                break;
            }
            self.search_texts(events, search.enough, scratch);
        }
        if !scratch.candidates.is_empty() {
            self.verify_candidates(events, search, scratch);
        }
        if !scratch.verified.is_empty() {
            let Scratch { matches, verified, .. } = scratch;
            verified.sort_unstable();
            verified.dedup();
            verified.drain(..).for_each(|(at, id)| matches[at as usize].push(id));
        }
        if !scratch.doubts.is_empty() {
            scratch.settle_doubts();
        }
    }

    /// Breadth first, which puts the most work between asking for a region and reading it.
    fn find_buckets(&self, events: &[EventRef], scratch: &mut Scratch) {
        let Scratch { readings, memos, way, visited, buckets, .. } = scratch;
        buckets.clear();
        loop {
            self.poset.resolve(way, *visited);
            if *visited == way.visits.len() {
                return;
            }
            for at in mem::replace(visited, way.visits.len())..way.visits.len() {
                let mut visit = way.visits[at];
                let Some(region) = self.poset.enter(&mut visit) else { continue };
                let mut event = self.read_event(events, readings, memos, visit.subject);
                if !region.bucket.is_empty() {
                    region.bucket.prefetch(&mut event);
                    buckets.push((visit.subject, visit.region));
                }
                if !region.partitions.is_empty() {
                    self.poset.descend(&visit, region, &mut event, way);
                }
            }
        }
    }

    #[inline(never)]
    fn search_texts(&self, events: &[EventRef], enough: usize, scratch: &mut Scratch) {
        let Scratch { readings, memos, matches, way, .. } = scratch;
        let mut forks = mem::take(&mut way.searches);
        forks.retain(|fork| matches[fork.subject as usize].len() < enough);
        for fork in &forks {
            self.read_event(events, readings, memos, fork.subject)
                .start_search(fork.axis.attribute());
        }
        for fork in &forks {
            self.read_event(events, readings, memos, fork.subject)
                .continue_search(fork.axis.attribute());
        }
        for fork in forks.drain(..) {
            self.poset.probe_all(
                fork,
                &mut self.read_event(events, readings, memos, fork.subject),
                way,
            );
        }
        way.searches = forks;
    }

    fn scan_buckets(&self, events: &[EventRef], scratch: &mut Scratch) {
        let Scratch { readings, memos, matches, buckets, admitted, candidates, verified, .. } =
            scratch;
        let mut report = |at: u32, target: Target| {
            if target.is_final() {
                matches[at as usize].push(target.filter());
            } else if target.is_decided() {
                verified.push((at, target.filter()));
            } else {
                candidates.push((at, target));
            }
        };
        if buckets.len() > MANY_BUCKETS * events.len() {
            buckets.sort_unstable_by_key(|&(at, region)| (region, at));
        }
        let bucket = |region: RegionId| &self.poset.regions[region].bucket;
        for &(at, region) in &*buckets {
            let (mut event, bucket) =
                (self.read_event(events, readings, memos, at), bucket(region));
            match bucket.is_large() {
                true => bucket.scan(&mut event, |row| admitted.push((at, region, row))),
                false => bucket.scan(&mut event, |row| report(at, bucket.target(row))),
            }
        }
        admitted.iter().for_each(|&(_, region, row)| bucket(region).prefetch_target(row));
        admitted.drain(..).for_each(|(at, region, row)| report(at, bucket(region).target(row)));
    }

    fn verify_candidates(&self, events: &[EventRef], search: Search, scratch: &mut Scratch) {
        let Scratch {
            readings, memos, matches, candidates, spared, verified, doubts, effort, ..
        } = scratch;
        let enough = search.enough;
        if enough != Search::WHOLE.enough {
            spared.extend(candidates.extract_if(.., |c| matches[c.0 as usize].len() >= enough));
        }
        let mut spent = [0_u64; MAX_BATCH];
        let mut last_row = None;
        for candidates in candidates.chunks(VERIFIED_AT_ONCE) {
            // Rows that nothing turns away come again for the next event, and are in the cache.
            let row = candidates[candidates.len() - 1].1.row();
            if last_row.replace(row) != Some(row) {
                self.prefetch_candidates(candidates);
            }
            for &(at, target) in candidates {
                if matches[at as usize].len() >= enough {
                    continue;
                }
                let (row, spent) = (&self.poset.rows[target.row()], &mut spent[at as usize]);
                let cost = u64::from(row.weight) * Search::weight(events[at as usize].record());
                if *spent + cost > search.fuel {
                    doubts.push((at, target.filter()));
                    continue;
                }
                *spent += cost;
                if !self.verify(row, &mut self.read_event(events, readings, memos, at)) {
                    continue;
                } else if target.may_repeat() {
                    verified.push((at, target.filter()));
                } else {
                    matches[at as usize].push(target.filter());
                }
            }
        }
        *effort = spent.iter().sum::<u64>()
            + (doubts.len() + spared.len() / SPARED_PER_VERIFICATION) as u64;
    }

    /// Follows the pointers from all the rows a step at a time.
    fn prefetch_candidates(&self, candidates: &[(u32, Target)]) {
        let rows = candidates.iter().map(|(_, target)| &self.poset.rows[target.row()]);
        rows.clone().for_each(kernel::prefetch_item);
        let mut programs = SmallVec::<[&Program; VERIFIED_AT_ONCE]>::new();
        for row in rows.clone() {
            if !row.only_confirms {
                kernel::prefetch_item(&self.filters[row.filter]);
            }
            if let Some(derived) = self.attributes.derived(row.last_attribute) {
                kernel::prefetch_item(derived);
                programs.push(&derived.derivation.program);
            }
        }
        rows.filter(|row| !row.only_confirms)
            .for_each(|row| kernel::prefetch(self.conjunction(row)));
        for depth in 0..Program::MEMORY_DEPTH {
            programs.retain(|program| {
                program.memory(depth, |Range { start, end }| {
                    kernel::prefetch_memory(
                        start..end.min(start.wrapping_add(MAX_PREFETCHED_BYTES)),
                    );
                })
            });
        }
    }

    #[inline]
    fn verify(&self, row: &Row, event: &mut ReadEvent<'_>) -> bool {
        match self.attributes.derived(row.last_attribute).filter(|_| row.only_confirms) {
            Some(derived) => event
                .test_derived(row.last_attribute, derived, |it| matches!(it, Scalar::Bool(true))),
            None => {
                let conjunction = self.conjunction(row);
                kernel::ones(row.undecided.into()).all(|at| event.satisfies(&conjunction[at]))
            }
        }
    }

    #[inline]
    fn conjunction(&self, row: &Row) -> &[Predicate] {
        &self.filters[row.filter].form.conjunctions[usize::from(row.conjunction)]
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
