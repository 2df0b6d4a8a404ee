//! Where values come from, and where they get their time.
//!
//! ```text
//! source's thread          any worker                    in order
//! read ----- parcel -----> parse, filter, read times --> clock: watermarks, late events --> stream
//! ```

mod batch;
mod bookmark;
mod clock;
mod deadlines;
mod event_time;
mod files;
mod gathering;
mod local;
mod network;
mod outages;
mod own;
mod partitions;
mod publishers;
mod rows;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bfsiena_client::Filter;
use parking_lot::Mutex;

pub use self::batch::Mark;
use self::batch::{Batch, Feed, Parcel, Selection, Timing};
use self::bookmark::{Bookmark, Place};
use self::clock::{Clock, Timekeeping};
pub use self::deadlines::{Corrections, Deadline, Deadlines};
use self::event_time::Rules;
pub use self::own::Source;
use self::partitions::Partitions;
use crate::engine::{Arrival, Flow, Meta, Pace};
use crate::error::catching;
use crate::graph::{Inlet, Port, Pump};
use crate::stream::Site;
use crate::trail::Trails;
use crate::{BoxError, Pipeline, Stream, Time};

const LIVE_LATENESS: Duration = Duration::from_secs(5);
const LIVE_CORRECT_FOR: Duration = Duration::from_mins(10);
const DEFAULT_IDLE: Duration = Duration::from_secs(10);
const DEFAULT_SKEW: Duration = Duration::from_mins(5);

/// A source and its settings. [`stream`](Self::stream) adds it to the pipeline.
///
/// Without [`time`](Self::time), a value's time is that of its arrival, and none is late.
#[must_use = "a source is not read until `stream` is called"]
pub struct Input<T> {
    site: Site,
    is_live: bool,
    is_subscription: bool,
    redelivers: bool,
    /// Whether its rows have a `$time` from another system.
    has_times: bool,
    /// Whether `timing` reads that `$time` although nobody has asked for it.
    is_timed_by_default: bool,
    open: Open<T>,
    request: Request,
    timing: Option<Timing<T>>,
    lateness: Option<Duration>,
    idle: Duration,
    skew: Duration,
    correct_for: Option<Duration>,
    /// Whether the time is `$time`, which never goes back within a journal.
    is_timed_by_brokers: bool,
    inspect: Option<Inspect<T>>,
}

/// Sees each batch as it was read, before the filter.
type Inspect<T> = Box<dyn Fn(&[(Meta, T)]) + Send + Sync>;

/// What a source is asked for. It may save itself work by all of it, and must heed none.
pub(crate) struct Request {
    trails: Arc<Trails>,
    filter: Option<Filter>,
    /// The attributes that are read, if not all.
    needs: Option<Vec<String>>,
    group: Option<(String, Option<String>)>,
    since: Option<SystemTime>,
    until: Option<SystemTime>,
    deadlines: Arc<Deadlines>,
    place: Arc<Mutex<Place>>,
    is_timed: bool,
    /// Whether it must not hold publishers back.
    is_onlooker: bool,
}

/// Gets a source ready, and gives the body of its thread.
type Open<T> = Box<dyn FnOnce(Request) -> Pin<Box<dyn Future<Output = Opened<T>> + Send>> + Send>;
type Opened<T> = Result<Reading<T>, BoxError>;
type Reading<T> = Box<dyn FnOnce(&Feed<T>) -> Result<(), BoxError> + Send>;

impl Pipeline {
    fn input<T, F>(
        &self,
        kind: &str,
        is_live: bool,
        open: impl FnOnce(Request) -> F + Send + 'static,
    ) -> Input<T>
    where
        F: Future<Output = Opened<T>> + Send + 'static,
    {
        let mut graph = self.graph.lock();
        let port = Port { node: graph.enter(kind, Vec::new()), name: None, flow: Arc::default() };
        let trails = graph.trails.clone();
        Input {
            site: Site::of_source(self.graph.clone(), port),
            is_live,
            is_subscription: kind == "subscribe",
            redelivers: false,
            has_times: false,
            is_timed_by_default: false,
            open: Box::new(|request| Box::pin(open(request))),
            request: Request {
                trails,
                filter: None,
                needs: None,
                group: None,
                since: None,
                until: None,
                deadlines: Arc::default(),
                place: Arc::default(),
                is_timed: false,
                is_onlooker: false,
            },
            timing: None,
            lateness: None,
            idle: DEFAULT_IDLE,
            skew: DEFAULT_SKEW,
            correct_for: None,
            is_timed_by_brokers: false,
            inspect: None,
        }
    }
}

impl<T: Send + 'static> Input<T> {
    /// Gives each value its event time. One for which that is `None` is reported and left out.
    pub fn time<R: Into<Option<Time>>>(
        mut self,
        time: impl Fn(&T) -> R + Send + Sync + 'static,
    ) -> Self {
        let (read, of) = (Box::new(move |value: &T| time(value).into()), String::new());
        self.timing = Some(Timing { read, of, doubt: Mutex::default() });
        self
    }

    /// Sets how far a value may be behind the newest before its window can close without it.
    ///
    /// By default that is 5 s for a live source. Any other is then taken to be in no order at all:
    /// no value is late, and windows close at its end.
    pub fn lateness(mut self, lateness: Duration) -> Self {
        self.lateness = Some(lateness);
        self
    }

    /// Sets how long a live source, or one of its publishers, holds the watermark back while it is
    /// silent: 10 s by default, and for ever with `Duration::MAX`. When all are silent, the open
    /// windows close as the wall clock, less the lateness, passes their ends.
    pub fn idle(mut self, idle: Duration) -> Self {
        self.idle = idle;
        self
    }

    /// Sets how far beyond the wall clock a time may lie: 5 minutes by default. A value beyond
    /// that is set aside with the late ones, since its window would stay open for too long.
    pub fn skew(mut self, skew: Duration) -> Self {
        self.skew = skew;
        self
    }

    /// Sets for how long after its end a window in time still takes values, and gives its result
    /// again as a [correction](crate::Windowed::is_correction). By default that is 10 minutes for a
    /// live source, and no time at all once a [`lateness`](Self::lateness) is set.
    ///
    /// It takes an aggregate that combines, with nothing behind it that has a state but a
    /// [`rank`](Stream::rank). Otherwise such values are late.
    pub fn correct_for(mut self, time: Duration) -> Self {
        self.correct_for = Some(time);
        self
    }

    /// Its values. Late ones are reported, and dropped.
    pub fn stream(self) -> Stream<T> {
        self.stream_and_late().0
    }

    /// Its values, and apart from them those that came too late for a window, a join or another
    /// operator that waits for the watermark. The event time of those is the watermark that they
    /// found.
    pub fn stream_and_late(self) -> (Stream<T>, Stream<T>) {
        let Request { since, until, .. } = self.request;
        let is_over = until.is_some_and(|until| until <= since.unwrap_or_else(SystemTime::now));
        let timekeeping = self.timekeeping();
        let Self { mut site, is_live, open, mut request, timing, .. } = self;
        let (node, source) = (site.port.node, site.graph.lock().inlets.len());
        let deadlines = request.deadlines.clone();
        request.is_timed = timing.is_some();
        (site.is_timed, site.is_in_time_order) = (timing.is_some(), timing.is_none());
        site.has_chosen_time = timing.is_some() && !self.is_timed_by_default;
        site.sources.insert(source);
        let (mut late, late_outlet) = site.outlet();
        (late.site.is_late, late.site.port.name) = (true, Some("late".into()));
        site.deadlines.insert(source, deadlines.clone());
        site.corrections.extend(self.is_subscription.then(|| deadlines.corrections.clone()));
        let (stream, outlet) = site.outlet();

        let (filter, read) = (request.filter.clone(), Arc::<Flow>::default());
        let follows_all = matches!(timekeeping, Timekeeping::Events(_));
        let selection = Selection { filter, timing, follows_all };
        let mut graph = site.graph.lock();
        graph.vertices[node].outside = Some(read.clone());
        let slot = graph.slot();
        let inspect = self.inspect;
        let partitions = match timekeeping {
            Timekeeping::Events(Rules { lateness, skew, .. }) if self.has_times => {
                Some(Partitions { lateness, skew })
            }
            _ => None,
        };
        graph.parallel(node, move |epoch| {
            let batch = match epoch.arrival.take_if(|(from, _)| *from == source) {
                Some((_, Arrival::Parcel(parcel))) => {
                    let parcel = parcel.downcast::<Parcel<T>>().or(Err("a parcel went astray"))?;
                    let batch = parcel(epoch)?;
                    read.record(batch.records.len(), Time::START);
                    epoch.trace.pass(&read, batch.records.len());
                    inspect.iter().for_each(|inspect| inspect(&batch.records));
                    let mut batch = selection.apply(batch, epoch);
                    partitions.inspect(|partitions| partitions.declare(&mut batch, epoch.now));
                    batch
                }
                Some((_, Arrival::End)) => Batch { is_last: true, ..Batch::default() },
                _ => Batch::default(),
            };
            epoch.put(slot, batch);
            Ok(())
        });
        if self.is_subscription {
            graph.ordered(node, Bookmark { slot, place: request.place.clone() });
        }
        graph
            .ordered(node, Clock::new(slot, [outlet, late_outlet], timekeeping, deadlines.clone()));
        let is_endless = is_live && request.until.is_none();
        let opened = open(request);
        graph.inlets.push(Inlet {
            node,
            pace: if is_live { Pace::Live } else { Pace::InTurn },
            is_resumable: self.redelivers || self.is_subscription,
            redelivers: self.redelivers,
            subscription: self.is_subscription.then_some(deadlines),
            is_endless,
            is_over,
            open: Box::pin(async move { Ok(pump(source, opened.await?)) }),
        });
        (stream, late)
    }

    fn timekeeping(&self) -> Timekeeping {
        // History alone is like a file.
        let is_live = self.is_live && self.request.until.is_none();
        let is_ordered = is_live || self.is_timed_by_brokers;
        let by_default = (is_live && self.lateness.is_none()).then_some(LIVE_CORRECT_FOR);
        match self.lateness.or(is_ordered.then_some(LIVE_LATENESS)) {
            _ if self.timing.is_none() => Timekeeping::Arrival,
            None => Timekeeping::Unordered,
            Some(lateness) => Timekeeping::Events(Rules {
                lateness,
                idle: if is_live { self.idle } else { Duration::MAX },
                skew: self.skew,
                correct_for: self.correct_for.or(by_default).unwrap_or_default(),
                is_live: self.is_live,
                has_history: self.request.since.is_some()
                    && self.lateness.is_none()
                    && !self.is_timed_by_brokers,
            }),
        }
    }
}

impl<T> fmt::Debug for Input<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Input").field("filter", &self.request.filter).finish_non_exhaustive()
    }
}

/// A failure travels like a parcel, so that what was read before it is seen through.
fn pump<T: 'static>(source: usize, reading: Reading<T>) -> Pump {
    Box::new(move |engine| {
        let feed = Feed::new(engine, source);
        if let Err(error) = catching(|| reading(&feed)) {
            feed.send(|_| Err(error));
        }
        feed.end();
    })
}
