//! What a source has read, before its clock has seen it.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use bfsiena_client::{Filter, Position, PublisherId};
use bfsiena_model::time::DOUBTFUL_BEFORE_US;
use parking_lot::Mutex;

use super::outages::Outages;
use crate::engine::{Arrival, Engine, Epoch, Meta};
use crate::{BoxError, ReportKind, Row, Time};

/// The most values that a source gathers for one bundle.
pub const BUNDLE_VALUES: usize = 4096;

/// A batch that is yet to be made. Making it is the workers' job, so that all cores parse.
pub type Parcel<T> = Box<dyn FnOnce(&mut Epoch) -> Result<Batch<T>, BoxError> + Send>;

pub struct Batch<T> {
    pub records: Vec<(Meta, T)>,
    /// Each with the number of records before it.
    pub marks: Vec<(usize, Mark)>,
    /// For a file: its name, and each record's line.
    pub place: Option<(Arc<str>, Vec<u64>)>,
    /// For a subscription that is checkpointed: its position after these records.
    pub position: Option<(Position, Outages)>,
    /// Whether the source has applied its filter itself.
    pub is_filtered: bool,
    pub is_last: bool,
    /// Why the source cannot go on after these records.
    pub failure: Option<BoxError>,
}

/// What bears on time, between two records.
#[derive(Clone, Copy)]
pub enum Mark {
    /// The records that follow are from this publisher, through this journal.
    From { publisher: PublisherId, journal: u64 },
    /// Their broker took the records that follow at this time.
    TakenAt(Time),
    /// An event of this time did not match the filter.
    Passed(Time),
    /// A publisher's watermark, or its withdrawal.
    Declared { publisher: PublisherId, time: Option<Time>, is_pipeline: bool },
    /// Events are missing here, or have gone to another copy of the pipeline.
    Gap,
    /// Whether a journal's events are held up.
    Delayed { journal: u64, is_delayed: bool },
    /// Whether the client has a broker.
    Connected(bool),
    /// Whether a broker is out of reach, and no longer waited for.
    HeldUp(bool),
    /// A subscription has never had events from before `first`, and this run may lack those before
    /// `again`. It is the first of all marks.
    Began { first: Time, again: Time },
    /// A subscription has had what was waiting for it at its start.
    CaughtUp,
}

/// A source thread's way into its pipeline.
pub struct Feed<T> {
    pub engine: Arc<Engine>,
    source: usize,
    values: PhantomData<fn(T)>,
}

pub struct Timing<T> {
    pub read: Box<ReadTime<T>>,
    /// Completes "no readable time".
    pub of: String,
    /// Asked about the first value whose time is suspiciously early, and gives a warning.
    pub doubt: Mutex<Option<Box<Doubt<T>>>>,
}

type Doubt<T> = dyn Fn(&T) -> Option<String> + Send;
type ReadTime<T> = dyn Fn(&T) -> Option<Time> + Send + Sync;

/// Which values a source keeps, and their times.
pub struct Selection<T> {
    pub filter: Option<Filter>,
    pub timing: Option<Timing<T>>,
    /// Whether events that do not match move the clock.
    pub follows_all: bool,
}

impl<T> Batch<T> {
    pub fn of(values: impl IntoIterator<Item = T>) -> Self {
        let records = values.into_iter().map(|value| (Meta::UNTIMED, value)).collect();
        Self { records, ..Self::default() }
    }

    pub fn mark(&mut self, mark: Mark) {
        self.marks.push((self.records.len(), mark));
    }
}

impl<T> Default for Batch<T> {
    fn default() -> Self {
        let (records, marks, place, position) = Default::default();
        Self { records, marks, place, position, is_filtered: false, is_last: false, failure: None }
    }
}

impl<T: 'static> Feed<T> {
    pub fn new(engine: Arc<Engine>, source: usize) -> Self {
        Self { engine, source, values: PhantomData }
    }

    /// Waits for room. False means that the pipeline wants no more.
    pub fn send(
        &self,
        make: impl FnOnce(&mut Epoch) -> Result<Batch<T>, BoxError> + Send + 'static,
    ) -> bool {
        let parcel: Parcel<T> = Box::new(make);
        self.engine.feed(self.source, Arrival::Parcel(Box::new(parcel)))
    }

    pub fn catch_up(&self) {
        self.engine.feed(self.source, Arrival::CaughtUp);
    }

    pub fn end(self) {
        self.engine.feed(self.source, Arrival::End);
    }
}

impl<T: 'static> Selection<T> {
    pub fn apply(&self, mut batch: Batch<T>, epoch: &mut Epoch) -> Batch<T> {
        let filter = self.filter.as_ref().filter(|_| !batch.is_filtered);
        if filter.is_none() && self.timing.is_none() {
            return batch;
        }
        let Batch { records, marks, place, .. } = &mut batch;
        let mut old_marks = std::mem::take(marks).into_iter().peekable();
        let (mut seen, mut kept) = (0, 0);
        let mut may_doubt = true;
        records.retain_mut(|(meta, value)| {
            while let Some((_, mark)) = old_marks.next_if(|&(at, _)| at <= seen) {
                marks.push((kept, mark));
            }
            seen += 1;
            let row = (&*value as &dyn Any).downcast_ref::<Row>();
            if filter.zip(row).is_some_and(|(filter, row)| !filter.matches(row)) {
                let timing = self.timing.as_ref().filter(|_| self.follows_all);
                marks.extend(timing.and_then(|t| (t.read)(value)).map(|t| (kept, Mark::Passed(t))));
                return false;
            }
            if let Some(Timing { read, of, doubt }) = &self.timing {
                let Some(time) = read(value) else {
                    let place = place.as_ref().map(|(file, lines)| (&**file, lines[seen - 1]));
                    epoch.tally(ReportKind::Rejected, 1, || untimed(place, of, row));
                    return false;
                };
                meta.time = time;
                if may_doubt && time.as_micros() < DOUBTFUL_BEFORE_US {
                    may_doubt = false;
                    if let Some(warning) = doubt.lock().take().and_then(|doubt| doubt(value)) {
                        epoch.report(ReportKind::Warning, format!("the time{of}: {warning}"));
                    }
                }
            }
            kept += 1;
            true
        });
        marks.extend(old_marks.map(|(_, mark)| (kept, mark)));
        batch
    }
}

#[cold]
fn untimed(place: Option<(&str, u64)>, of: &str, row: Option<&Row>) -> String {
    let place = place.map_or_else(String::new, |(file, line)| format!("{file}: line {line}: "));
    let row = row.map_or_else(String::new, |row| format!(": {}", row.brief()));
    let hint = if of.is_empty() { "" } else { "; see --time-format" };
    format!("{place}no readable time{of}{row}{hint}")
}
