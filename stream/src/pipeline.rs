//! Building, starting, stopping and awaiting a pipeline.

use std::fmt;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bfsiena_model::time;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::checkpoint::{Legacy, Storage};
use crate::engine::{Descent, Desk, Engine, OnReport, Reporter, Setup};
use crate::graph::{Graph, Inlet, Shared, Unanswered, Vertex};
use crate::plan::PlanError;
use crate::{Error, Plan, Report, ReportKind, Stats};

/// What one operator may hold, unless it is told otherwise.
pub const DEFAULT_STATE_LIMIT: u64 = 4 << 30;
const MAX_THREADS: usize = 1024;
const NEEDS_CHECKPOINTS: &str = "a restart would lose what it holds of a queue's messages, so none \
    could be acknowledged; give the pipeline a checkpoint folder, or its broker a data folder";

/// A graph of sources, operators and sinks. Add a source, call operators on its
/// [`Stream`](crate::Stream), end each stream in a sink, and then [`run`](Self::run) or
/// [`start`](Self::start) it. Any number of pipelines may run in one process.
pub struct Pipeline {
    pub(crate) graph: Shared,
    threads: usize,
    time_zone: Option<String>,
    state_limit: Option<u64>,
    checkpoint: Option<PathBuf>,
    /// Set if it is one of a line of pipelines that replace each other.
    predecessor: Option<Option<Legacy>>,
    on_report: OnReport,
}

/// A pipeline that has been started. Dropping it stops the pipeline, without waiting.
pub struct Running {
    engine: Arc<Engine>,
    vertices: Vec<Vertex>,
    unanswered: Unanswered,
    dropped: Vec<String>,
}

impl Pipeline {
    /// An empty pipeline. What it publishes carries its name, and it takes no event that does, so
    /// only copies of one pipeline should share a name.
    pub fn new(name: &str) -> Self {
        let pipeline = name.to_owned();
        let log = move |report: Report| match report.kind {
            ReportKind::Peek => tracing::info!(pipeline, "{report}"),
            _ => tracing::warn!(pipeline, "{report}"),
        };
        Self {
            graph: Arc::new(Mutex::new(Graph::new(name))),
            threads: std::thread::available_parallelism().map_or(1, NonZero::get),
            time_zone: None,
            state_limit: None,
            checkpoint: None,
            predecessor: None,
            on_report: Box::new(log),
        }
    }

    /// Sets the number of threads that run operators: by default, one for each core. Results do
    /// not depend on it. Each source has a thread of its own besides.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads.clamp(1, MAX_THREADS);
        self
    }

    /// Sets how much memory one operator may hold, by an estimate: 4 GiB by default. The pipeline
    /// fails soon after one passes it.
    pub fn state_limit(mut self, bytes: u64) -> Self {
        self.state_limit = Some(bytes);
        self
    }

    /// Sets the zone of times that name none, and of the midnight to which windows align, for the
    /// operators that are added from now on: an IANA name, or an offset such as `+01:00`.
    pub fn time_zone(mut self, name: &str) -> Self {
        let mut graph = self.graph.lock();
        match time::zone(name) {
            Ok(zone) => graph.zone = zone,
            Err(mistake) => graph.refuse(None, mistake),
        }
        drop(graph);
        self.time_zone = Some(name.into());
        self
    }

    /// Keeps checkpoints in a folder of its own, and goes on from the one that is there. After a
    /// stop or a crash, windows are as if there had been none, and what it
    /// [publishes](crate::Stream::publish) or [writes](crate::Stream::write) to a file appears
    /// once. Stdout and other sinks get each result at least once.
    ///
    /// Every source must be a subscription, or one that [redelivers](crate::Source::redelivers),
    /// whose values may then count twice after a crash. A checkpoint of other operators is refused,
    /// but a change inside one, such as to a closure or a window's size, goes unnoticed.
    pub fn checkpoint(mut self, folder: impl Into<PathBuf>) -> Self {
        self.checkpoint = Some(folder.into());
        self
    }

    /// Goes on from another pipeline, whose plan may differ, with what still fits of its state. That
    /// is in the checkpoint folder, or else in `legacy`. It leaves [one](Running::legacy) in its turn.
    #[doc(hidden)]
    pub fn succeeding(mut self, legacy: Option<Legacy>) -> Self {
        self.predecessor = Some(legacy);
        self
    }

    /// Takes the pipeline's reports, which otherwise go to `tracing`.
    pub fn on_report(mut self, take: impl FnMut(Report) + Send + 'static) -> Self {
        self.on_report = Box::new(take);
        self
    }

    /// The graph so far. Closures are opaque nodes in it.
    pub fn plan(&self) -> Plan {
        let graph = self.graph.lock();
        Plan {
            name: graph.trails.own.clone(),
            time_zone: self.time_zone.clone(),
            state_limit: self.state_limit,
            nodes: graph.nodes(),
        }
    }

    /// Runs it to the end of its input, and blocks meanwhile. In async code, and so with a client,
    /// use [`start`](Self::start).
    pub fn run(self) -> Result<Stats, Error> {
        pollster::block_on(async { self.start().await?.wait().await })
    }

    /// Starts it on threads of its own. When this returns its subscriptions are ready, so it gets
    /// whatever is published from then on, and any first checkpoint is on disk.
    pub async fn start(mut self) -> Result<Running, Error> {
        let (shared, plan) = (self.graph.clone(), self.plan());
        let trails = shared.lock().trails.clone();
        self.check()?;
        let (folder, predecessor) = (self.checkpoint.take(), self.predecessor.take());
        let (setup, vertices, inlets, desk) = self.assemble();
        let for_steps = desk.clone();
        let (setup, dropped) = off_thread(setup, move |setup| {
            let mut dropped = Vec::new();
            if folder.is_some() || predecessor.is_some() {
                let storage = folder.as_deref().map(Storage::in_folder).transpose()?;
                let (may_differ, legacy) = (predecessor.is_some(), predecessor.flatten());
                dropped = setup.restore(Descent { plan, trails, storage, legacy, may_differ })?;
            }
            setup.open(&for_steps).map(|()| dropped)
        })
        .await?;
        let mut pumps = Vec::new();
        for inlet in inlets {
            let blame = |cause| Error::operator(&vertices[inlet.node].name, cause);
            pumps.push(inlet.open.await.map_err(blame)?);
        }
        let (setup, ()) = off_thread(setup, |setup| setup.checkpoint_at_rest(false)).await?;
        let engine = Engine::start(setup)?;
        desk.attach(&engine);
        pumps.into_iter().try_for_each(|pump| engine.spawn("pipeline-source", pump))?;
        let unanswered = shared.lock().unanswered.clone();
        Ok(Running { engine, vertices, unanswered, dropped })
    }

    fn check(&self) -> Result<(), PlanError> {
        let mut graph = self.graph.lock();
        let unfit = graph.inlets.iter().find(|inlet| !inlet.is_resumable).map(|inlet| inlet.node);
        let over = graph.inlets.iter().find(|inlet| inlet.is_over).map(|inlet| inlet.node);
        let is_owed = |source: usize| graph.inlets.get(source).is_some_and(|it| it.redelivers);
        let holder = graph.holders.iter().find(|(_, source)| is_owed(*source)).map(|it| it.0);
        if unfit.is_some() && self.checkpoint.is_some() {
            graph.refuse(unfit, "only a subscription or a queue can go on from a checkpoint");
        } else if holder.is_some() && self.checkpoint.is_none() {
            graph.refuse(holder, NEEDS_CHECKPOINTS);
        } else if over.is_some() && self.checkpoint.is_none() {
            graph.refuse(over, "`until` is not after the start, which is `since`, or else now");
        } else if !graph.has_sink {
            graph.refuse(None, "the pipeline has no sink");
        }
        graph.mistake.take().map_or(Ok(()), Err)
    }

    fn assemble(self) -> (Setup, Vec<Vertex>, Vec<Inlet>, Arc<Desk>) {
        let mut graph = self.graph.lock();
        let nodes: Vec<_> =
            graph.vertices.iter().map(|v| (v.name.clone(), v.meter.clone())).collect();
        graph.account_latencies();
        let last_steps = std::mem::take(&mut graph.last_steps);
        graph.steps.extend(last_steps);
        let desk = Desk::new(Reporter::new(nodes.clone(), self.on_report));
        graph.ordered(nodes.len() - 1, desk.clone());
        let inlets = std::mem::take(&mut graph.inlets);
        let setup = Setup {
            nodes,
            steps: std::mem::take(&mut graph.steps),
            slots: graph.slots,
            sources: inlets.iter().map(|inlet| inlet.pace).collect(),
            threads: self.threads,
            state_limit: self.state_limit.unwrap_or(DEFAULT_STATE_LIMIT),
            keeping: Mutex::default(),
        };
        (setup, graph.vertices.clone(), inlets, desk)
    }
}

/// Does what waits for a disk or a broker, which the caller's thread may be needed to serve.
async fn off_thread<T: Send + 'static>(
    mut setup: Setup,
    work: impl FnOnce(&mut Setup) -> Result<T, Error> + Send + 'static,
) -> Result<(Setup, T), Error> {
    let (done, outcome) = oneshot::channel();
    let run = move || drop(done.send(work(&mut setup).map(|made| (setup, made))));
    let failed = |error| Error::Thread(Arc::new(error));
    std::thread::Builder::new().name("pipeline".into()).spawn(run).map_err(failed)?;
    outcome.await.map_err(|error| failed(std::io::Error::other(error)))?
}

impl Running {
    /// Waits until its input has ended and all results are out, or it has stopped or failed.
    /// Cancel-safe, and it may be called again.
    pub async fn wait(&self) -> Result<Stats, Error> {
        self.engine.outcome().await.map(|()| self.stats())
    }

    /// Takes no more input. Results that are due still reach the sinks, but open windows give
    /// none: they would be incomplete. A [checkpoint](Pipeline::checkpoint) keeps them.
    pub fn stop(&self) {
        self.engine.stop();
    }

    /// The brokers that did not acknowledge its subscriptions before it started.
    #[doc(hidden)]
    pub fn unanswered(&self) -> Vec<String> {
        self.unanswered.lock().iter().cloned().collect()
    }

    /// Whether it has come to its end, and was not only stopped.
    #[doc(hidden)]
    pub fn has_finished(&self) -> bool {
        self.engine.has_finished()
    }

    /// The operators of its predecessor whose state did not fit it.
    #[doc(hidden)]
    pub fn dropped(&self) -> &[String] {
        &self.dropped
    }

    /// Takes what it has left for [a successor](Pipeline::succeeding), once it has stopped.
    #[doc(hidden)]
    pub fn legacy(&self) -> Option<Legacy> {
        self.engine.legacy.lock().take()
    }

    /// The memory that its operators hold, unless they are about to give it back.
    #[doc(hidden)]
    pub fn state_bytes(&self) -> u64 {
        if self.engine.is_closing() {
            return 0;
        }
        self.vertices.iter().map(|vertex| vertex.meter.state_bytes.load(Relaxed)).sum()
    }

    /// Its counters just now.
    pub fn stats(&self) -> Stats {
        Vertex::stats(&self.vertices)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop();
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pipeline").field(&self.plan()).finish()
    }
}

impl fmt::Debug for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Running").field(&self.stats()).finish()
    }
}
