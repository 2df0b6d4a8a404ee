//! The outcome of matching a batch.

use std::ops::{ControlFlow, Range};

use bfsiena_model::EventRef;
use bfsiena_wire::{Run, Selection};

use crate::Search;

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

    /// Drops what lies beyond a number.
    pub fn truncate(&mut self, number: u64, records: &[u8]) {
        self.runs.retain(|(run, _)| run.first <= number);
        if let Some((last, _)) = self.runs.last_mut() {
            last.split_off(number, records);
        }
    }

    /// Empties it, and keeps its memory.
    pub fn clear(&mut self) {
        self.runs.clear();
        self.targets.clear();
        self.labels.clear();
    }
}

/// Calls `each` with up to `len` events at a time, and a run for each of them. If that breaks
/// before the last event, this returns the number of the last one that it was given.
#[inline]
pub fn in_pieces(
    selection: Selection<'_>,
    len: usize,
    mut each: impl FnMut(&[Run], &[EventRef<'_>]) -> ControlFlow<()>,
) -> Option<u64> {
    const NO_RUN: Run = Run { first: 0, count: 0, bytes: 0..0, label: 0..0 };
    let origin = Some(&selection.source.origin);
    let mut runs = [NO_RUN; Search::MAX_EVENTS];
    let mut events = [EventRef::new(&[], origin); Search::MAX_EVENTS];
    let mut filled = 0;
    for run in selection.runs {
        for single in run.singles(selection.records) {
            if filled == len {
                if each(&runs[..len], &events[..len]).is_break() {
                    return Some(runs[len - 1].first);
                }
                filled = 0;
            }
            events[filled] = EventRef::new(&selection.records[single.bytes.clone()], origin);
            runs[filled] = single;
            filled += 1;
        }
    }
    if filled > 0 {
        let _ = each(&runs[..filled], &events[..filled]);
    }
    None
}
