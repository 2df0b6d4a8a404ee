//! What a source or sink can tell its pipeline, and ask of it, at any time. An epoch will not do
//! for that, since the sink that has news is often the one that keeps the epochs waiting.

use std::fmt;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use parking_lot::Mutex;

use super::reporter::Note;
use super::{Engine, Epoch, Ordered, Reporter};
use crate::source::Mark;
use crate::{BoxError, ReportKind, Time};

/// A [`Source`](crate::Source)'s or [`Sink`](crate::Sink)'s view of the pipeline that runs it.
#[derive(Clone)]
pub struct Monitor {
    desk: Weak<Desk>,
    node: usize,
    /// For the source's next bundle.
    marks: Arc<Mutex<Vec<(usize, Mark)>>>,
}

/// The pipeline's side of all its monitors.
pub struct Desk {
    reporter: Mutex<Reporter>,
    engine: OnceLock<Weak<Engine>>,
}

impl Monitor {
    /// Makes a [`Report`](crate::Report). A warning goes out at once, and other kinds are gathered
    /// for about a second.
    pub fn report(&self, kind: ReportKind, message: impl Into<String>) {
        let (node, message, is_tally) = (self.node, message.into(), kind != ReportKind::Warning);
        if let Some(desk) = self.desk.upgrade() {
            let note = Note { node, kind, count: 1, message, is_tally };
            desk.reporter.lock().take([note], Instant::now());
        }
    }

    /// Whether the pipeline has been stopped, or has failed. Whoever waits for another system
    /// should then give up.
    pub fn is_stopping(&self) -> bool {
        let Some(desk) = self.desk.upgrade() else { return true };
        let engine = desk.engine.get().map(Weak::upgrade);
        engine.is_some_and(|engine| engine.is_none_or(|engine| engine.is_closing()))
    }

    /// Says whether a source can reach its system. While it cannot, it is not taken for
    /// [idle](crate::Input::idle), so what gathers there does not become late.
    pub fn set_connected(&self, is_connected: bool) {
        let mut marks = self.marks.lock();
        // It holds for the bundle as a whole, so only the latest counts.
        marks.retain(|(_, mark)| !matches!(mark, Mark::Connected(_)));
        marks.insert(0, (0, Mark::Connected(is_connected)));
    }

    /// Says that the values of the present read, from index `at` on, are from one partition.
    #[doc(hidden)]
    pub fn enter_partition(&self, at: usize, partition: u64) {
        let publisher = bfsiena_client::PublisherId(partition);
        self.marks.lock().push((at, Mark::From { publisher, journal: partition }));
    }

    /// Says whether the source reads a partition, which then has a watermark of its own. A new one
    /// is [behind](Self::set_behind).
    #[doc(hidden)]
    pub fn set_assigned(&self, at: usize, partition: u64, is_assigned: bool) {
        let publisher = bfsiena_client::PublisherId(partition);
        let time = is_assigned.then_some(Time::START);
        self.marks.lock().push((at, Mark::Declared { publisher, time, is_pipeline: false }));
        self.set_behind(at, partition, is_assigned);
    }

    /// Says whether a partition has a backlog, which the watermark must then wait for.
    #[doc(hidden)]
    pub fn set_behind(&self, at: usize, partition: u64, is_behind: bool) {
        self.marks.lock().push((at, Mark::Delayed { journal: partition, is_delayed: is_behind }));
    }

    /// Reports that values are missing before index `at` of the present read. The windows that
    /// they may belong to become partial.
    #[doc(hidden)]
    pub fn report_gap(&self, at: usize, message: String) {
        self.report(ReportKind::Gap, message);
        self.cast_doubt(at);
    }

    /// The same for values that are not lost, but have gone to another reader.
    #[doc(hidden)]
    pub fn cast_doubt(&self, at: usize) {
        self.marks.lock().push((at, Mark::Gap));
    }

    pub(crate) fn take_marks(&self) -> Vec<(usize, Mark)> {
        std::mem::take(&mut self.marks.lock())
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor").finish_non_exhaustive()
    }
}

impl Desk {
    pub fn new(reporter: Reporter) -> Arc<Self> {
        Arc::new(Self { reporter: Mutex::new(reporter), engine: OnceLock::new() })
    }

    pub fn monitor(self: &Arc<Self>, node: usize) -> Monitor {
        Monitor { desk: Arc::downgrade(self), node, marks: Arc::default() }
    }

    pub fn attach(&self, engine: &Arc<Engine>) {
        self.engine.get_or_init(|| Arc::downgrade(engine));
    }
}

impl Ordered for Arc<Desk> {
    fn run(&mut self, epoch: &mut Epoch) -> Result<(), BoxError> {
        self.reporter.lock().run(epoch)
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        self.reporter.lock().finish()
    }
}
