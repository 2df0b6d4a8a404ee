//! How operators add their steps to the graph.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Chain, Plain, Stream};
use crate::checkpoint::Role;
use crate::engine::{Bundle, Epoch, Flow, Meta, Progress, Slot, Stateful};
use crate::graph::{Inlet, Port, Shared};
use crate::source::{Corrections, Deadline, Deadlines};
use crate::{BoxError, State};

/// A stream apart from its values: where it is in the graph, and what is known of its time.
#[derive(Clone)]
pub struct Site {
    pub graph: Shared,
    pub port: Port,
    /// Whether times are the events' own, and not those of their arrival.
    pub is_timed: bool,
    /// Whether those times were asked for, and are not a connector's default.
    pub has_chosen_time: bool,
    pub is_in_time_order: bool,
    /// Whether it carries nothing but late events.
    pub is_late: bool,
    /// How far before its event time a value may name a time, such as its window's start.
    pub lag_us: i64,
    pub sources: BTreeSet<usize>,
    /// Of the sources whose events get here without having passed a window or the like.
    pub deadlines: BTreeMap<usize, Arc<Deadlines>>,
    /// Of the windows and subscriptions whose corrections get here.
    pub corrections: Vec<Arc<Corrections>>,
    /// Whether its values sum events up, and so may be partial.
    pub is_summary: bool,
}

/// Where a step finds a stream's values.
pub struct Tap<T, C: Chain<T>> {
    pub slot: Slot<Bundle<C::In>>,
    pub chain: C,
}

/// Where a step leaves a stream's values.
pub struct Outlet<T> {
    slot: Slot<Bundle<T>>,
    flow: Arc<Flow>,
}

impl Site {
    pub fn of_source(graph: Shared, port: Port) -> Self {
        Self {
            graph,
            port,
            is_timed: false,
            has_chosen_time: false,
            is_in_time_order: true,
            is_late: false,
            lag_us: 0,
            sources: BTreeSet::new(),
            deadlines: BTreeMap::new(),
            corrections: Vec::new(),
            is_summary: false,
        }
    }

    /// The same as [`outlet`](Self::outlet), for results that may be marked.
    pub fn summary_outlet<T: Send + 'static>(&self) -> (Stream<T>, Outlet<T>) {
        Self { is_summary: true, ..self.clone() }.outlet()
    }

    /// A new stream that is now the output of the present operator.
    pub fn outlet<T: Send + 'static>(&self) -> (Stream<T>, Outlet<T>) {
        let slot = self.graph.lock().slot();
        let site = self.clone().with_new_flow();
        let outlet = Outlet { slot, flow: site.port.flow.clone() };
        (Stream { site, tap: Tap { slot, chain: Plain } }, outlet)
    }

    /// A stream for each port of the present operator.
    pub fn ports<T: Send + 'static>(
        &self,
        names: impl IntoIterator<Item = String>,
    ) -> (Vec<Stream<T>>, Vec<Outlet<T>>) {
        let port = |name| {
            let (mut stream, outlet) = self.outlet();
            stream.site.port.name = Some(name);
            (stream, outlet)
        };
        let (streams, outlets): (Vec<_>, Vec<_>) = names.into_iter().map(port).unzip();
        let flows = outlets.iter().map(|outlet: &Outlet<T>| outlet.flow.clone()).collect();
        self.graph.lock().vertices[self.port.node].outputs = flows;
        (streams, outlets)
    }

    pub fn with_new_flow(mut self) -> Self {
        self.port.flow = Arc::default();
        self.graph.lock().vertices[self.port.node].outputs = vec![self.port.flow.clone()];
        self
    }

    /// Begins an operator that reads this stream.
    pub fn enter(&mut self, kind: &str) {
        Self::enter_all(kind, &mut [self]);
    }

    /// Begins an operator that reads all these streams.
    pub fn enter_all(kind: &str, sites: &mut [&mut Self]) {
        let shared = sites[0].graph.clone();
        let is_own = |site: &Self| Arc::ptr_eq(&site.graph, &shared);
        let mut graph = shared.lock();
        let inputs = sites.iter().filter(|site| is_own(site)).map(|site| site.port.clone());
        let node = graph.enter(kind, inputs.collect());
        graph.vertices[node].outputs = vec![sites[0].port.flow.clone()];
        for site in sites {
            if !is_own(site) {
                graph.refuse(Some(node), "it reads a stream of another pipeline");
                (site.graph, site.sources) = (shared.clone(), BTreeSet::new());
            }
            (site.port.node, site.port.name) = (node, None);
        }
    }

    /// Tells the sources which events the present operator could no longer take.
    pub fn relies_on(&mut self, deadline: &Deadline) {
        std::mem::take(&mut self.deadlines).values().for_each(|deadlines| deadlines.add(deadline));
    }

    /// The present operator cannot take a value back, so nothing before it may correct one.
    pub fn refuses_corrections(&mut self) {
        self.corrections.drain(..).for_each(|corrections| corrections.refuse());
    }

    /// Whether any of its sources satisfies a test.
    pub fn has_source(&self, test: impl Fn(&Inlet) -> bool) -> bool {
        let graph = self.graph.lock();
        self.sources.iter().filter_map(|&source| graph.inlets.get(source)).any(test)
    }

    /// Notes that values may live on in the present operator's state alone.
    pub fn holds_back(&self) {
        let holders = self.sources.iter().map(|&source| (self.port.node, source));
        self.graph.lock().holders.extend(holders);
    }

    fn include(&mut self, other: Self) {
        self.is_timed |= other.is_timed;
        self.has_chosen_time |= other.has_chosen_time;
        // Times of arrival are read off one clock, so they stay in order.
        self.is_in_time_order &= other.is_in_time_order && !self.is_timed;
        self.is_late &= other.is_late;
        self.lag_us = self.lag_us.max(other.lag_us);
        self.sources.extend(other.sources);
        self.deadlines.extend(other.deadlines);
        self.is_summary |= other.is_summary;
        // Branches that meet again bring the same ones.
        self.corrections.extend(other.corrections);
        self.corrections.sort_by_key(Arc::as_ptr);
        self.corrections.dedup_by_key(|it| Arc::as_ptr(it));
    }

    pub fn refuse(&self, mistake: impl std::fmt::Display) {
        self.graph.lock().refuse(Some(self.port.node), mistake);
    }
}

impl<T: Send + 'static, C: Chain<T>> Tap<T, C> {
    /// The fused loop.
    #[inline]
    pub fn each(&self, input: Bundle<C::In>, mut take: impl FnMut(Meta, T)) -> Progress {
        let mut counts = C::Counts::default();
        for (meta, value) in input.records {
            self.chain.push(value, &mut counts, &mut |value| take(meta, value));
        }
        self.chain.record(counts, input.progress.watermark);
        input.progress
    }

    pub fn take(&self, epoch: &mut Epoch) -> Bundle<T> {
        let mut input = epoch.take(self.slot);
        if C::IS_EMPTY
            && let Some(same) = (&mut input as &mut dyn Any).downcast_mut::<Bundle<T>>()
        {
            return Bundle { records: std::mem::take(&mut same.records), ..*same };
        }
        let mut records = Vec::with_capacity(input.records.len());
        let progress = self.each(input, |meta, value| records.push((meta, value)));
        Bundle { records, progress }
    }
}

impl<T: Send + 'static> Outlet<T> {
    pub fn put(&self, epoch: &mut Epoch, bundle: Bundle<T>) {
        self.flow.record(bundle.records.len(), bundle.progress.watermark);
        epoch.trace.pass(&self.flow, bundle.records.len());
        epoch.put(self.slot, bundle);
    }
}

impl<T: Send + 'static, C: Chain<T>> Stream<T, C> {
    pub(crate) fn enter(mut self, kind: &str) -> Self {
        self.site.enter(kind);
        self
    }

    /// Adds a step that takes whole bundles, on any core and in any order.
    pub(crate) fn parallel<U: Send + 'static>(
        self,
        run: impl Fn(Bundle<T>, &mut Epoch) -> Result<Bundle<U>, BoxError> + Send + Sync + 'static,
    ) -> Stream<U> {
        let (Self { site, tap }, (stream, outlet)) = self.with_outlet();
        site.graph.lock().parallel(site.port.node, move |epoch| {
            let output = run(tap.take(epoch), epoch)?;
            outlet.put(epoch, output);
            Ok(())
        });
        stream
    }

    /// Adds a step that takes the bundles in order.
    pub(crate) fn ordered<S: State, U: Send + 'static>(
        self,
        role: Role,
        state: S,
        mut run: impl FnMut(&mut S, Bundle<T>, &mut Epoch) -> Result<Bundle<U>, BoxError>
        + Send
        + 'static,
    ) -> Stream<U> {
        // The chain is applied first, where it keeps no other epoch waiting.
        let (Stream { site, tap }, (stream, outlet)) = self.boxed().with_outlet();
        let (mut graph, node) = (site.graph.lock(), site.port.node);
        let meter = graph.vertices[node].meter.clone();
        let step = Stateful::new(meter, state, move |state: &mut S, epoch: &mut Epoch| {
            let input = tap.take(epoch);
            let taken = input.records.len();
            let output = run(state, input, epoch)?;
            let records = taken.max(output.records.len());
            outlet.put(epoch, output);
            Ok(records)
        });
        graph.ordered(node, step.in_role(role));
        stream
    }

    /// The union with other streams that the present operator has entered.
    pub(crate) fn merge(self, others: Vec<Self>) -> Stream<T> {
        let (mut site, mut taps) = (self.site, vec![self.tap]);
        for other in others {
            site.include(other.site);
            taps.push(other.tap);
        }
        let (stream, outlet) = site.outlet();
        site.graph.lock().parallel(site.port.node, move |epoch| {
            let mut all = Bundle { records: Vec::new(), progress: Progress::END };
            for tap in &taps {
                let Bundle { records, progress } = tap.take(epoch);
                all.records.extend(records);
                epoch.check_made(size_of_val(all.records.as_slice()))?;
                all.progress = all.progress.and(progress);
            }
            outlet.put(epoch, all);
            Ok(())
        });
        stream
    }

    fn with_outlet<U: Send + 'static>(self) -> (Self, (Stream<U>, Outlet<U>)) {
        let outlet = self.site.outlet();
        (self, outlet)
    }
}
