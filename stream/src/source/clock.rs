//! A source's clock: it gives events without a time of their own one, moves the watermark, and
//! sets aside what no operator can take any more.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::batch::{Batch, Mark};
use super::deadlines::Deadlines;
use super::event_time::{EventTime, Rules};
use crate::checkpoint::{self, Kept};
use crate::engine::{Epoch, Meta, Ordered, Progress, Slot};
use crate::stream::Outlet;
use crate::{BoxError, ReportKind, Time};

/// How long a merged subscription's events wait for earlier ones of the other subscriptions.
const MERGE_PATIENCE: Duration = Duration::from_millis(50);

/// How a source's events get their times.
#[derive(Clone, Copy)]
pub enum Timekeeping {
    /// Each has that of its arrival.
    Arrival,
    /// They have their own, and anything may come until the end.
    Unordered,
    Events(Rules),
}

/// The step that follows each source.
pub struct Clock<T> {
    slot: Slot<Batch<T>>,
    /// For the events that are on time, and for those that are not.
    outlets: [Outlet<T>; 2],
    timekeeping: Timekeeping,
    deadlines: Arc<Deadlines>,
    state: State,
    is_restored: bool,
    merge: Merge,
    /// It fails the next epoch, so that the records before it are seen through.
    failure: Option<BoxError>,
}

#[derive(Serialize, Deserialize)]
struct State {
    kind: Kind,
    progress: Progress,
    /// Whether it has yet to hear where its subscription began.
    #[serde(default)]
    is_new: bool,
}

#[derive(Serialize, Deserialize)]
enum Kind {
    Arrival,
    Unordered,
    Events(Box<EventTime>),
}

/// Times the events of a subscription by when their brokers took them.
#[derive(Default)]
struct Merge {
    /// The journals whose events are held up, and how far each has come.
    delayed: BTreeMap<u64, Time>,
    has_caught_up: bool,
}

impl<T> Clock<T> {
    pub fn new(
        slot: Slot<Batch<T>>,
        outlets: [Outlet<T>; 2],
        timekeeping: Timekeeping,
        deadlines: Arc<Deadlines>,
    ) -> Self {
        let kind = match timekeeping {
            Timekeeping::Arrival => Kind::Arrival,
            Timekeeping::Unordered => Kind::Unordered,
            Timekeeping::Events(rules) => Kind::Events(Box::new(EventTime::new(rules))),
        };
        let state = State { kind, progress: Progress::START, is_new: true };
        let (is_restored, merge, failure) = Default::default();
        Self { slot, outlets, timekeeping, deadlines, state, is_restored, merge, failure }
    }

    /// Takes the late records out of the batch, and returns them.
    fn judge(&mut self, batch: &mut Batch<T>, epoch: &mut Epoch) -> Vec<(Meta, T)> {
        let State { kind, progress, .. } = &mut self.state;
        let (records, marks) = (&mut batch.records, &batch.marks);
        let has_gap =
            || marks.iter().any(|(_, mark)| matches!(mark, Mark::Gap | Mark::HeldUp(true)));
        match (kind, self.timekeeping) {
            (Kind::Events(clock), Timekeeping::Events(rules)) => {
                let aside = clock.pass(rules, progress, &self.deadlines, epoch).run(batch);
                // At its own time it would land in a closed window of whoever reads the late ones.
                aside.iter().for_each(|&(at, watermark)| batch.records[at].0.time = watermark);
                return extract(&mut batch.records, aside.into_iter().map(|(at, _)| at).collect());
            }
            (Kind::Arrival, _) => {
                if self.deadlines.is_merged.load(Relaxed) {
                    self.merge.take(records, marks, &mut progress.watermark, epoch.now);
                } else {
                    records.iter_mut().for_each(|(meta, _)| meta.time = epoch.now);
                    progress.watermark = epoch.now;
                }
                if has_gap() {
                    progress.doubt_until = epoch.now;
                }
            }
            _ if has_gap() => progress.doubt_until = Time::END,
            _ => {}
        }
        Vec::new()
    }

    fn note_beginning(&mut self, marks: &[(usize, Mark)]) {
        let Some(&(_, Mark::Began { first, again })) = marks.first() else { return };
        if !std::mem::take(&mut self.state.is_new) {
            return;
        }
        let lateness = match self.timekeeping {
            Timekeeping::Arrival => Duration::ZERO,
            Timekeeping::Unordered => super::LIVE_LATENESS,
            Timekeeping::Events(rules) => rules.lateness,
        };
        self.state.progress.unseen =
            [first - lateness, if self.is_restored { first } else { again }];
    }

    /// Another pipeline's correction would count beside the result that it replaces.
    fn refuse_corrections(
        &self,
        records: &mut Vec<(Meta, T)>,
        epoch: &mut Epoch,
    ) -> Vec<(Meta, T)> {
        if !self.deadlines.corrections.is_refused() {
            return Vec::new();
        }
        let mut refused: Vec<_> = records.extract_if(.., |(meta, _)| meta.is_correction).collect();
        for (meta, _) in &mut refused {
            meta.time = self.state.progress.watermark;
            let message = "another pipeline has corrected a result that this one has already used";
            epoch.tally(ReportKind::Late, 1, || message.into());
        }
        refused
    }
}

impl<T: Send + 'static> Ordered for Clock<T> {
    fn run(&mut self, epoch: &mut Epoch) -> Result<(), BoxError> {
        let mut batch = epoch.take(self.slot);
        std::mem::replace(&mut self.failure, batch.failure.take()).map_or(Ok(()), Err)?;
        self.note_beginning(&batch.marks);
        let mut late = Vec::new();
        if !self.state.progress.has_ended() {
            late = self.judge(&mut batch, epoch);
            late.extend(self.refuse_corrections(&mut batch.records, epoch));
        }
        let progress = &mut self.state.progress;
        for (meta, _) in batch.records.iter().filter(|(meta, _)| meta.is_partial) {
            progress.doubt_until = progress.doubt_until.max(meta.time);
        }
        if batch.is_last {
            progress.watermark = Time::END;
        }
        let [on_time, too_late] = &self.outlets;
        on_time.put(epoch, progress.after(batch.records));
        let of_late = Progress { settled_until: Time::END, is_held_up: false, ..*progress };
        too_late.put(epoch, of_late.after(late));
        Ok(())
    }

    fn kept(&mut self) -> Option<&mut dyn Kept> {
        Some(self)
    }
}

impl<T> Kept for Clock<T> {
    fn restore(&mut self, saved: Option<&[u8]>) -> Result<(), BoxError> {
        let Some(saved) = saved else { return Ok(()) };
        self.state = checkpoint::decode(saved)?;
        self.is_restored = true;
        if let (Kind::Events(clock), Timekeeping::Events(rules)) =
            (&mut self.state.kind, self.timekeeping)
        {
            clock.adopt(rules);
        }
        Ok(())
    }

    fn note_lost_state(&mut self) {
        let State { kind, progress, .. } = &mut self.state;
        let newest = match kind {
            Kind::Events(clock) => clock.settle(progress.watermark),
            _ => progress.watermark,
        };
        if newest > Time::START {
            progress.unseen = [progress.watermark, newest.shifted(1)];
        }
    }

    fn save(&mut self) -> Result<Vec<u8>, BoxError> {
        checkpoint::encode(&self.state)
    }
}

impl Merge {
    /// No event is late: one that is behind the watermark takes the watermark's time.
    fn take<T>(
        &mut self,
        records: &mut [(Meta, T)],
        marks: &[(usize, Mark)],
        watermark: &mut Time,
        now: Time,
    ) {
        let (mut marks, mut time, mut sender) = (marks.iter().peekable(), now, None);
        for at in 0..=records.len() {
            while let Some(&(_, mark)) = marks.next_if(|(before, _)| *before == at) {
                match mark {
                    Mark::From { journal, .. } => sender = Some(journal),
                    Mark::TakenAt(taken_at) => time = taken_at.min(now).max(*watermark),
                    Mark::Delayed { journal, is_delayed: true } => {
                        self.delayed.entry(journal).or_insert(*watermark);
                    }
                    Mark::Delayed { journal, .. } => drop(self.delayed.remove(&journal)),
                    Mark::CaughtUp => self.has_caught_up = true,
                    _ => {}
                }
            }
            if let Some((meta, _)) = records.get_mut(at) {
                meta.time = time;
                if let Some(reached) = sender.and_then(|journal| self.delayed.get_mut(&journal)) {
                    *reached = time;
                }
            }
        }
        let slowest = self.delayed.values().copied().min();
        if let Some(reached) = slowest.or(self.has_caught_up.then(|| now - MERGE_PATIENCE)) {
            *watermark = reached.max(*watermark);
        }
    }
}

/// Takes out the values at these ascending indexes.
fn extract<T>(values: &mut Vec<T>, indexes: Vec<usize>) -> Vec<T> {
    let Some(&first) = indexes.first() else { return Vec::new() };
    let (mut indexes, mut at) = (indexes.into_iter().peekable(), first..);
    values
        .extract_if(first.., |_| at.next().and_then(|at| indexes.next_if_eq(&at)).is_some())
        .collect()
}
