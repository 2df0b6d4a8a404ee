//! A pipeline while it is being put together: its operators, and the steps that they come to.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use parking_lot::Mutex;

use crate::engine::{Engine, Epoch, Flow, Meter, Ordered, Pace, Slot, Stateful, Step, Work};
use crate::plan::{Node, Op, PlanError};
use crate::source::Deadlines;
use crate::trail::Trails;
use crate::{BoxError, EdgeStats, Latency, OperatorStats, State, Stats, Time};

pub type Shared = Arc<Mutex<Graph>>;

/// The brokers that had not acknowledged a subscription when it was taken for ready.
pub type Unanswered = Arc<Mutex<BTreeSet<String>>>;

pub struct Graph {
    pub trails: Arc<Trails>,
    pub zone: TimeZone,
    pub vertices: Vec<Vertex>,
    pub steps: Vec<Step>,
    /// Those that go behind all sinks.
    pub last_steps: Vec<Step>,
    pub slots: usize,
    pub inlets: Vec<Inlet>,
    /// Each operator that holds values back, with a source of those.
    pub holders: BTreeSet<(usize, usize)>,
    pub unanswered: Unanswered,
    /// Whether there is a sink for anything but late events.
    pub has_results: Arc<AtomicBool>,
    pub has_sink: bool,
    /// The first mistake. Building goes on, so that it needs no `?` at every call.
    pub mistake: Option<PlanError>,
    /// While a plan is compiled: the operator that all new steps belong to.
    pub within: Option<usize>,
}

/// One operator.
#[derive(Clone)]
pub struct Vertex {
    pub name: String,
    pub op: Op,
    pub inputs: Vec<Port>,
    /// What a source has read, or a sink has written.
    pub outside: Option<Arc<Flow>>,
    pub outputs: Vec<Arc<Flow>>,
    pub meter: Arc<Meter>,
}

/// One output of an operator.
#[derive(Clone)]
pub struct Port {
    pub node: usize,
    pub name: Option<String>,
    pub flow: Arc<Flow>,
}

/// A source that has not been opened.
pub struct Inlet {
    pub node: usize,
    pub pace: Pace,
    /// Whether it can go on from a checkpoint.
    pub is_resumable: bool,
    /// Whether it must be told which of its values are safe.
    pub redelivers: bool,
    /// If it is a subscription: what its readers ask of it.
    pub subscription: Option<Arc<Deadlines>>,
    /// Whether its events go on for ever, and a later run will not have those of this one.
    pub is_endless: bool,
    /// Whether it is to end before it begins, which makes sense only after a checkpoint.
    pub is_over: bool,
    pub open: Pin<Box<dyn Future<Output = Result<Pump, BoxError>> + Send>>,
}

/// The body of a source's thread.
pub type Pump = Box<dyn FnOnce(Arc<Engine>) + Send>;

impl Graph {
    pub fn new(name: &str) -> Self {
        Self {
            trails: Arc::new(Trails::new(name)),
            zone: TimeZone::UTC,
            vertices: Vec::new(),
            steps: Vec::new(),
            last_steps: Vec::new(),
            slots: 0,
            inlets: Vec::new(),
            holders: BTreeSet::new(),
            unanswered: Arc::default(),
            has_results: Arc::default(),
            has_sink: false,
            mistake: None,
            within: None,
        }
    }

    /// Begins an operator of the Rust API.
    pub fn enter(&mut self, kind: &str, inputs: Vec<Port>) -> usize {
        let name = format!("{kind}-{}", self.vertices.len() + 1);
        let op = Op::Code { kind: kind.into(), code: None, at: None };
        self.within.unwrap_or_else(|| self.add(name, op, inputs))
    }

    pub fn add(&mut self, mut name: String, op: Op, inputs: Vec<Port>) -> usize {
        if self.vertices.iter().any(|vertex| vertex.name == name) {
            name = format!("{name}-{}", self.vertices.len() + 1);
        }
        let (outside, outputs, meter) = Default::default();
        self.vertices.push(Vertex { name, op, inputs, outside, outputs, meter });
        self.vertices.len() - 1
    }

    pub fn refuse(&mut self, node: Option<usize>, mistake: impl std::fmt::Display) {
        let name = node.map(|node| self.vertices[node].name.as_str());
        self.mistake.get_or_insert_with(|| PlanError::at(name, mistake));
    }

    pub fn slot<V>(&mut self) -> Slot<V> {
        self.slots += 1;
        Slot::new(self.slots - 1)
    }

    pub fn parallel(
        &mut self,
        node: usize,
        run: impl Fn(&mut Epoch) -> Result<(), BoxError> + Send + Sync + 'static,
    ) {
        self.steps.push(Step { node, work: Work::Parallel(Box::new(run)) });
    }

    pub fn ordered(&mut self, node: usize, step: impl Ordered + 'static) {
        self.steps.push(Step { node, work: Work::Ordered(Mutex::new(Box::new(step))) });
    }

    /// Adds a step that follows all sinks, and so keeps no result waiting.
    pub fn behind_sinks(&mut self, node: usize, step: impl Ordered + 'static) {
        self.last_steps.push(Step { node, work: Work::Ordered(Mutex::new(Box::new(step))) });
    }

    /// See [`Stateful`].
    pub fn stateful<S: State>(
        &mut self,
        node: usize,
        state: S,
        run: impl FnMut(&mut S, &mut Epoch) -> Result<usize, BoxError> + Send + 'static,
    ) {
        self.ordered(node, Stateful::new(self.vertices[node].meter.clone(), state, run));
    }

    /// Adds the step that turns each epoch's trace into latencies. It follows all operators.
    pub fn account_latencies(&mut self) {
        let watch = |vertex: &Vertex| {
            let ports = vertex.inputs.iter().map(|port| (Some(port.node), port.flow.clone()));
            let read = vertex.outside.iter().filter(|_| vertex.inputs.is_empty());
            let inputs: Vec<_> = ports.chain(read.map(|flow| (None, flow.clone()))).collect();
            (inputs, vertex.meter.clone())
        };
        let watched: Vec<_> = self.vertices.iter().map(watch).collect();
        self.parallel(watched.len() - 1, move |epoch| {
            let trace = std::mem::take(&mut epoch.trace);
            if !trace.is_empty() {
                for (node, (inputs, meter)) in watched.iter().enumerate() {
                    trace.account(node, inputs, meter);
                }
            }
            Ok(())
        });
    }

    pub fn nodes(&self) -> Vec<Node> {
        let from = |Port { node, name, .. }: &Port| match (&self.vertices[*node].name, name) {
            (node, Some(port)) => format!("{node}.{port}"),
            (node, None) => node.clone(),
        };
        let node = |Vertex { name, op, inputs, .. }: &Vertex| Node {
            name: name.clone(),
            from: inputs.iter().map(from).collect(),
            op: op.clone(),
        };
        self.vertices.iter().map(node).collect()
    }
}

impl Vertex {
    pub fn stats(vertices: &[Self]) -> Stats {
        let (mut stats, now) = (Stats::default(), Instant::now());
        for vertex in vertices {
            // A copy, so that the workers do not wait while it is summed up.
            let latencies = vertex.meter.latencies.lock().clone();
            stats.operators.push(vertex.own_stats(latencies.work.summary(now)));
            for from in vertex.inputs.iter().map(|port| port.node).collect::<BTreeSet<_>>() {
                let ports = || vertex.inputs.iter().filter(|port| port.node == from);
                let under_way = ports().map(|port| port.flow.under_way()).sum();
                stats.edges.push(EdgeStats {
                    from: vertices[from].name.clone(),
                    to: vertex.name.clone(),
                    events: ports().map(|port| port.flow.events()).sum(),
                    under_way,
                    latency: latencies.waits.get(&from).and_then(|waits| waits.summary(now)),
                });
            }
        }
        stats
    }

    fn own_stats(&self, latency: Option<Latency>) -> OperatorStats {
        let inputs: Vec<_> = self.inputs.iter().map(|port| port.flow.clone()).collect();
        let [inputs, outputs] = [&inputs, &self.outputs]
            .map(|flows| if flows.is_empty() { self.outside.as_slice() } else { flows });
        let events = |flows: &[Arc<Flow>]| flows.iter().map(|flow| flow.events()).sum();
        let watermark = outputs.iter().map(|flow| flow.watermark()).min();
        let watermark = watermark.filter(|time| ![Time::START, Time::END].contains(time));
        let lag_us = |time: Time| Time::now().as_micros().saturating_sub(time.as_micros()).max(0);
        OperatorStats {
            name: self.name.clone(),
            kind: self.op.kind().into(),
            events_in: events(inputs),
            events_out: events(outputs),
            busy: Duration::from_nanos(self.meter.busy_ns.load(Relaxed)),
            state_bytes: self.meter.state_bytes.load(Relaxed),
            watermark,
            watermark_lag: watermark.map(|time| Duration::from_micros(lag_us(time) as u64)),
            reports: self.meter.reports.lock().clone(),
            latency,
        }
    }
}
