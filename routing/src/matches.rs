//! The outcome of matching a batch.

use std::ops::Range;

use bfsiena_model::Records;
use bfsiena_wire::{Run, Selection};

use crate::index::ALL;
use crate::{FilterId, Index, Scratch};

/// The events that matched anything, in runs of those that matched the same targets. A target is
/// a filter at a home, and a home everywhere else.
#[derive(Default)]
pub struct Matches {
    runs: Vec<(Run, Range<usize>)>,
    targets: Vec<u32>,
    /// What the labels of the runs point into, if they were made here.
    pub labels: Vec<u8>,
}

impl Matches {
    /// Each run, with its targets.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&Run, &[u32])> {
        self.runs.iter().map(|(run, targets)| (run, &self.targets[targets.clone()]))
    }

    /// The targets of one event.
    pub fn targets_of(&self, number: u64) -> &[u32] {
        let found = self.runs.get(self.runs.partition_point(|(run, _)| run.last() < number));
        found
            .filter(|(run, _)| run.first <= number)
            .map_or(&[], |(_, at)| &self.targets[at.clone()])
    }

    /// Each run, with the place of its targets in [`targets`](Self::targets).
    #[inline]
    pub fn runs(&self) -> &[(Run, Range<usize>)] {
        &self.runs
    }

    /// The targets of all runs.
    pub fn targets(&self) -> &[u32] {
        &self.targets
    }

    /// Adds a run. It joins the last one if nothing tells them apart.
    #[inline]
    pub fn push(&mut self, run: Run, targets: impl Iterator<Item = u32> + Clone) {
        if let Some((last, known)) = self.runs.last_mut()
            && self.targets[known.clone()].iter().copied().eq(targets.clone())
        {
            if last.adjoins(&run) && last.label == run.label {
                return last.absorb(&run);
            }
            let known = known.clone();
            return self.runs.push((run, known));
        }
        let start = self.targets.len();
        self.targets.extend(targets);
        if self.targets.len() > start {
            self.runs.push((run, start..self.targets.len()));
        }
    }

    /// The label of the last run, if it had these targets.
    #[inline]
    pub fn label_of(&self, targets: &[u32]) -> Option<Range<usize>> {
        let (last, known) = self.runs.last()?;
        self.targets[known.clone()].iter().eq(targets).then(|| last.label.clone())
    }

    /// Leaves the events unstamped if their stamps would take more than this on the wire.
    pub fn limit_labels(&mut self, limit_bytes: usize) {
        if self.runs.iter().map(|(run, _)| run.label.len()).sum::<usize>() > limit_bytes {
            self.runs.iter_mut().for_each(|(run, _)| run.label = 0..0);
            self.labels.clear();
        }
    }

    /// Adds to every event's number.
    pub fn renumber(&mut self, by: u64) {
        self.runs.iter_mut().for_each(|(run, _)| run.first += by);
    }

    /// Adds the matches of the events that follow.
    pub fn append(&mut self, later: &Self) {
        let shift = if later.labels.is_empty() { 0 } else { self.labels.len() };
        self.labels.extend_from_slice(&later.labels);
        for (run, targets) in later.iter() {
            let label = run.label.start + shift..run.label.end + shift;
            self.push(Run { label, ..run.clone() }, targets.iter().copied());
        }
    }
}

/// Calls `each` with every event that matches any filter, as a run of its own.
#[inline]
pub fn each_match(
    index: &Index,
    events: Selection<'_>,
    scratch: &mut Scratch,
    each: impl FnMut(Run, &[FilterId]),
) {
    each_match_until(ALL, index, events, scratch, each);
}

/// The same for a caller to whom `enough` of an event's matches tell all.
#[inline]
pub(crate) fn each_match_until(
    enough: usize,
    index: &Index,
    events: Selection<'_>,
    scratch: &mut Scratch,
    mut each: impl FnMut(Run, &[FilterId]),
) {
    // The index overlaps the cache misses of records that it is given together.
    for runs in events.runs.chunk_by(|run, next| run.bytes.end == next.bytes.start) {
        let (mut rest, mut at, mut left) = (runs, runs[0].bytes.start, runs[0].count);
        let records = &events.records[runs[0].bytes.start..runs[runs.len() - 1].bytes.end];
        let mut lengths = Records(records).map(<[u8]>::len);
        let origin = Some(&events.source.origin);
        index.match_records_until(enough, records, origin, scratch, |_, filters| {
            let (Some(run), Some(len)) = (rest.first(), lengths.next()) else { return };
            if !filters.is_empty() {
                let first = run.last() + 1 - u64::from(left);
                each(
                    Run { first, count: 1, bytes: at..at + len, label: run.label.clone() },
                    filters,
                );
            }
            (at, left) = (at + len, left - 1);
            if left == 0 {
                rest = &rest[1..];
                left = rest.first().map_or(0, |next| next.count);
            }
        });
    }
}
