//! Warns of the names that no row has, of the types that never agree, and of text that is
//! compared as such though it holds numbers or times.
//!
//! A lookout stands before each operator that reads attributes, and looks at rows until all that
//! the operator expects has been seen. It speaks at the end, or on a live source after a while.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use bfsiena_model::survey::{Expectations, LIVE_PATIENCE, Names, Survey, Wording};
use bfsiena_model::time::Reading;
use parking_lot::Mutex;

use crate::engine::{Epoch, Meta, Monitor, Ordered, Pace};
use crate::plan::{Node, Op};
use crate::stream::Site;
use crate::{BoxError, Input, Plan, ReportKind, Row, Stream};

/// How many of a source's first rows lend their names to the hints of later operators.
const NAMING_ROWS: usize = 1 << 16;

/// What the lookouts of one pipeline share.
pub struct Lookouts {
    plan: Plan,
    /// The names that the sources have read.
    names: Mutex<Names>,
    /// The paths that have been warned of, since several operators may read the same.
    told: Mutex<HashSet<String>>,
}

struct Lookout {
    survey: Mutex<Survey>,
    is_done: AtomicBool,
    first_row: OnceLock<Instant>,
}

/// The step that gives a lookout's warnings.
struct Herald {
    lookout: Arc<Lookout>,
    shared: Arc<Lookouts>,
    node: Node,
    is_live: bool,
    /// It is taken away to speak, which is done once.
    monitor: Option<Monitor>,
}

impl Lookouts {
    pub fn new(plan: &Plan) -> Arc<Self> {
        Arc::new(Self { plan: plan.clone(), names: Mutex::default(), told: Mutex::default() })
    }

    /// Watches what a source reads, before it applies its filter.
    pub fn at_source(
        self: &Arc<Self>,
        node: &Node,
        input: Input<Row>,
        times: &Reading,
    ) -> Input<Row> {
        let expectations = node.op.expects(0).reading_times(times.clone());
        let lookout = self.post(node, &expectations, input.site(), input.is_live());
        let (shared, named_rows) = (self.clone(), AtomicUsize::new(0));
        input.inspecting(Box::new(move |rows| {
            if named_rows.load(Relaxed) < NAMING_ROWS {
                named_rows.fetch_add(rows.len(), Relaxed);
                let mut names = shared.names.lock();
                rows.iter().for_each(|(_, row)| names.learn(row.attributes()));
            }
            lookout.iter().for_each(|lookout| lookout.observe(rows));
        }))
    }

    /// Watches the inputs of an operator.
    pub fn before(self: &Arc<Self>, node: &Node, inputs: &[Stream<Row>], times: &Reading) {
        for (index, Stream { site, tap }) in inputs.iter().enumerate() {
            let graph = site.graph.lock();
            let is_live = site.sources.iter().any(|&at| graph.inlets[at].pace == Pace::Live);
            drop(graph);
            let expectations = node.op.expects(index).reading_times(times.clone());
            let Some(lookout) = self.post(node, &expectations, site, is_live) else {
                continue;
            };
            let slot = tap.slot;
            site.graph.lock().parallel(site.port.node, move |epoch| {
                if !lookout.is_done.load(Relaxed) {
                    let bundle = epoch.take(slot);
                    lookout.observe(&bundle.records);
                    epoch.put(slot, bundle);
                }
                Ok(())
            });
        }
    }

    fn post(
        self: &Arc<Self>,
        node: &Node,
        expectations: &Expectations,
        site: &Site,
        is_live: bool,
    ) -> Option<Arc<Lookout>> {
        if expectations.is_empty() {
            return None;
        }
        let lookout = Arc::new(Lookout {
            survey: Mutex::new(Survey::new(expectations)),
            is_done: AtomicBool::new(false),
            first_row: OnceLock::new(),
        });
        let herald = Herald {
            lookout: lookout.clone(),
            shared: self.clone(),
            node: node.clone(),
            is_live,
            monitor: None,
        };
        site.graph.lock().behind_sinks(site.port.node, herald);
        Some(lookout)
    }
}

impl Lookout {
    fn observe(&self, rows: &[(Meta, Row)]) {
        if rows.is_empty() || self.is_done.load(Relaxed) {
            return;
        }
        self.first_row.get_or_init(Instant::now);
        let mut survey = self.survey.lock();
        rows.iter().for_each(|(_, row)| survey.observe(row.view()));
        self.is_done.fetch_or(survey.is_settled(), Relaxed);
    }
}

impl Herald {
    fn speak(&mut self, when: &str) {
        let has_rows = self.lookout.first_row.get().is_some();
        let Some(monitor) = self.monitor.take_if(|_| has_rows) else { return };
        self.lookout.is_done.store(true, Relaxed);
        let is_source = self.node.op.is_source();
        // A subscription gets only the events that match, so it cannot speak of all.
        let is_file = matches!(self.node.op, Op::Read { .. });
        let events = if is_file { "event that was read" } else { "row that came here" };
        let names = self.shared.names.lock();
        let doubts = self.lookout.survey.lock().doubts(Wording {
            events: &format!("{events}{when}"),
            upstream: (!is_source).then_some(&names),
            aliases: &self.shared.plan.later_columns(&self.node),
        });
        drop(names);
        for doubt in doubts {
            if self.shared.told.lock().insert(doubt.path.clone()) {
                monitor.report(ReportKind::Warning, doubt.to_string());
            }
        }
    }
}

impl Ordered for Herald {
    fn open(&mut self, monitor: Monitor) -> Result<(), BoxError> {
        self.monitor = Some(monitor);
        Ok(())
    }

    fn run(&mut self, epoch: &mut Epoch) -> Result<(), BoxError> {
        let first_row = self.lookout.first_row.get().filter(|_| self.is_live);
        if first_row.is_some_and(|&first| epoch.opened >= first + LIVE_PATIENCE) {
            self.speak(" so far");
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        self.speak("");
        Ok(())
    }
}
