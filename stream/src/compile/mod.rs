//! Makes a pipeline of a plan, by calling the Rust API with rows for values.

mod join;
mod lookout;
mod preview;
mod rows;
mod silence;
mod window;

use std::collections::HashMap;
use std::sync::Arc;

use bfsiena_client::{Client, FilterError};
use bfsiena_model::Program;
use bfsiena_model::time::{self, Reading};
use smallvec::SmallVec;

use self::lookout::Lookouts;
use self::preview::Preview;
pub use self::preview::{OnRows, Supply};
use crate::graph::Shared;
use crate::plan::{Clock, Node, Op, PlanError};
use crate::scalar::Scalar;
use crate::{BoxError, Chain, Connectors, Input, Keyed, Pipeline, Plan, Publish, Row, Stream};

/// The values of a row's key expressions.
type RowKey = SmallVec<[Scalar; 1]>;

impl Pipeline {
    /// The pipeline that a plan describes. It needs a client if it subscribes or publishes.
    ///
    /// ```
    /// # use bfsiena_stream::{Pipeline, Plan};
    /// # let folder = tempfile::tempdir()?;
    /// # std::env::set_current_dir(&folder)?;
    /// std::fs::write("in.csv", "city,temp\nLund,23\nOslo,9\n")?;
    /// let plan = Plan::from_toml(r#"
    ///     version = 1
    ///     name = "warm"
    ///     node = [
    ///         { name = "readings", op = "read", file = "in.csv", where = "temp > 21" },
    ///         { name = "out", op = "write", from = "readings", file = "out.jsonl" },
    ///     ]"#)?;
    /// Pipeline::from_plan(&plan, None)?.run()?;
    /// assert_eq!(std::fs::read_to_string("out.jsonl")?, "{\"city\":\"Lund\",\"temp\":23}\n");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_plan(plan: &Plan, client: Option<&Client>) -> Result<Self, PlanError> {
        Self::from_plan_with(plan, client, &Connectors::default())
    }

    /// The same for a plan that may `consume` and `produce` through these connectors.
    pub fn from_plan_with(
        plan: &Plan,
        client: Option<&Client>,
        connectors: &Connectors,
    ) -> Result<Self, PlanError> {
        plan.check()?;
        Compiler::compile(plan, client, connectors.clone(), None)
    }
}

impl Plan {
    /// Whether it subscribes or publishes, and so needs a client.
    pub fn uses_network(&self) -> bool {
        self.nodes.iter().any(|node| matches!(node.op, Op::Subscribe { .. } | Op::Publish { .. }))
    }
}

impl Input<Row> {
    /// The results of an SQL query, in which this source is `events`.
    pub fn sql(self, query: &str) -> Result<Stream<Row>, FilterError> {
        let site = self.site().clone();
        let time_zone = Some(time::zone_name(&site.graph.lock().zone));
        let plan = Plan { time_zone, ..Plan::from_sql(query)? }.with_times_spelt_out();
        let mut compiler = Compiler::new(&plan, site.graph.clone(), None);
        let (source, last) = (&plan.nodes[0], &plan.nodes[plan.nodes.len() - 1]);
        compiler.readers.insert(&last.name, 1);
        compiler.start(self, source);
        for node in &plan.nodes[1..] {
            let inputs = compiler.enter(node);
            compiler.operator(node, inputs).expect("a query that has been parsed is a sound plan");
        }
        let results = compiler.take(&last.name);
        compiler.finish().into_iter().for_each(|mistake| site.refuse(mistake));
        Ok(results)
    }
}

struct Compiler<'a> {
    plan: &'a Plan,
    graph: Shared,
    client: Option<&'a Client>,
    connectors: Connectors,
    /// It stands in for the sources and the sinks.
    preview: Option<&'a Preview<'a>>,
    lookouts: Arc<Lookouts>,
    /// How each node reads times, by its name.
    times: HashMap<String, Reading>,
    /// How many nodes read each port.
    readers: HashMap<&'a str, usize>,
    /// For each port, a stream for each reader that has not taken its own.
    streams: HashMap<String, Vec<Stream<Row>>>,
}

impl<'a> Compiler<'a> {
    fn new(plan: &'a Plan, graph: Shared, client: Option<&'a Client>) -> Self {
        let mut readers = HashMap::new();
        for port in plan.nodes.iter().flat_map(|node| &node.from) {
            *readers.entry(port.as_str()).or_default() += 1;
        }
        let (connectors, streams) = Default::default();
        let lookouts = Lookouts::new(plan);
        let times = plan.readings();
        Self { plan, graph, client, connectors, preview: None, lookouts, times, readers, streams }
    }

    /// The plan must have been checked.
    fn compile(
        plan: &Plan,
        client: Option<&Client>,
        connectors: Connectors,
        preview: Option<&Preview<'_>>,
    ) -> Result<Pipeline, PlanError> {
        let (plan, mut pipeline) = (plan.optimized(), Pipeline::new(&plan.name));
        pipeline = plan.time_zone.iter().fold(pipeline, |pipeline, zone| pipeline.time_zone(zone));
        pipeline = plan.state_limit.into_iter().fold(pipeline, Pipeline::state_limit);
        let mut compiler = Compiler {
            connectors,
            preview,
            ..Compiler::new(&plan, pipeline.graph.clone(), client)
        };
        for node in plan.order().into_iter().map(|at| &plan.nodes[at]) {
            let inputs = compiler.enter(node);
            let added = match &node.op {
                op if op.is_source() => compiler.source(&pipeline, node),
                _ => compiler.operator(node, inputs),
            };
            added.map_err(|mistake| PlanError::at(Some(&node.name), mistake))?;
        }
        let mistake = compiler.finish();
        mistake.map_or(Ok(pipeline), Err)
    }

    /// Makes a node the operator that all new steps belong to, and returns its inputs.
    fn enter(&mut self, node: &Node) -> Vec<Stream<Row>> {
        let mut inputs: Vec<_> = node.from.iter().map(|port| self.take(port)).collect();
        let ports = inputs.iter().map(|input| input.site.port.clone()).collect();
        let mut graph = self.graph.lock();
        graph.within = Some(graph.add(node.name.clone(), node.op.clone(), ports));
        drop(graph);
        inputs.iter_mut().for_each(|input| input.site.enter(node.op.kind()));
        self.lookouts.before(node, &inputs, &self.times[&node.name]);
        inputs
    }

    fn finish(self) -> Option<PlanError> {
        let mut graph = self.graph.lock();
        graph.within = None;
        graph.mistake.take()
    }

    fn take(&mut self, port: &str) -> Stream<Row> {
        let stream = self.streams.get_mut(port).and_then(Vec::pop);
        stream.expect("in a checked plan, a port comes before its readers")
    }

    fn offer(&mut self, port: String, stream: Stream<Row>) {
        if let Some(&readers) = self.readers.get(port.as_str()) {
            self.streams.insert(port, stream.copies(readers));
        }
    }

    fn client(&self) -> Result<&'a Client, BoxError> {
        Ok(self.client.ok_or("it needs a connection to a broker")?)
    }

    fn source(&mut self, pipeline: &Pipeline, node: &Node) -> Result<(), BoxError> {
        if let Some(preview) = self.preview {
            self.start(preview.source(pipeline, &node.op)?, node);
            return Ok(());
        }
        let input = match &node.op {
            Op::Subscribe { group: Some(group), key, .. } => {
                pipeline.subscribe(self.client()?).group(group, key.as_deref())
            }
            Op::Read { files, input, clock, .. } => {
                let zone = Some(self.graph.lock().zone.clone());
                let options = input.options(Reading { zone, format: clock.format.clone() })?;
                pipeline.read_with(files.clone(), options).needing(self.plan.needs(node))
            }
            Op::Consume { endpoint, clock, .. } => {
                let input = pipeline.source(self.connectors.source(endpoint)?);
                // This is not written into the plan, which must still fit its checkpoints.
                let lacks_time = clock.time.is_empty() && self.plan.needs_time_of(node);
                if lacks_time { input.timed_by_default() } else { input }
            }
            _ => pipeline.subscribe(self.client()?),
        };
        self.start(input, node);
        Ok(())
    }

    fn start(&mut self, mut input: Input<Row>, node: &Node) {
        if let Op::Subscribe { filter, clock, .. }
        | Op::Read { filter, clock, .. }
        | Op::Consume { filter, clock, .. } = &node.op
        {
            let Clock { time, lateness, idle, skew, correct_for, .. } = clock;
            input = filter.iter().fold(input, Input::matching).earliest_time_from(time);
            input = lateness.iter().copied().fold(input, Input::lateness);
            input = idle.iter().copied().fold(input, Input::idle);
            input = skew.iter().copied().fold(input, Input::skew);
            input = correct_for.iter().copied().fold(input, Input::correct_for);
        }
        // A sample stands in for the history too.
        if let Op::Subscribe { since, until, .. } = node.op
            && input.is_subscription()
        {
            input = since.iter().fold(input, |input, since| input.since(since.time()));
            input = until.iter().fold(input, |input, until| input.until(until.time()));
        }
        let site = input.site().clone();
        let times = &self.times[&node.name];
        let (events, late) = self.lookouts.at_source(node, input, times).stream_and_late();
        if let Some(client) = self.client.or(self.preview.and_then(Preview::client)) {
            silence::watch(self.plan, node, client, &site);
        }
        self.offer(node.name.clone(), events);
        self.offer(format!("{}.late", node.name), late);
    }

    fn operator(&mut self, node: &Node, inputs: Vec<Stream<Row>>) -> Result<(), BoxError> {
        let mut inputs = inputs.into_iter();
        let mut next = || inputs.next().ok_or("it lacks an input");
        let input = next()?;
        if let Some(preview) = self.preview.filter(|_| node.op.is_sink()) {
            preview.sink(node, input);
            return Ok(());
        }
        let times = &self.times[&node.name];
        let output = match &node.op {
            Op::Filter { condition } => rows::filter(input, Program::parse(condition)?),
            Op::Map { columns, keep } => rows::map(input, columns, *keep)?,
            Op::FlatMap { value, split, into } => rows::flat_map(
                input,
                Program::parse(value)?,
                split.clone(),
                into,
                self.plan.needs_after(node),
            ),
            Op::Peek => rows::peek(input),
            Op::Limit { count } => input.limit(*count),
            Op::Union => input.merge(inputs.collect()),
            Op::Branch { cases } => {
                for (port, stream) in rows::branch(input, cases)? {
                    self.offer(format!("{}.{port}", node.name), stream);
                }
                return Ok(());
            }
            Op::Distinct { key, within } if key.is_empty() => {
                input.key_by(|row| Scalar::key(rows::whole(row))).distinct(*within)
            }
            Op::Distinct { key, within } => by_key(input, key)?.distinct(*within),
            Op::Changes { key, value } => {
                let value = Program::parse(value)?;
                by_key(input, key)?.changes(move |row| Scalar::from(value.value(row.view())))
            }
            Op::Shed { key, rate, per } => by_key(input, key)?.shed(*rate, *per),
            Op::Reduce { key, aggregates } => {
                window::reduce(by_key(input, key)?, aggregates, times)?
            }
            Op::Window { key, window, aggregates } => {
                window::window(input, key, *window, aggregates, times)?
            }
            Op::Sort { by, limit, window } => {
                window::sort(input, by, *limit, *window, times.clone())?
            }
            Op::Join(join) => join::interval([input, next()?], join)?,
            Op::Lookup { key, table_key, into, left } => {
                join::lookup(by_key(input, key)?, by_key(next()?, table_key)?, into, *left)
            }
            Op::Publish { topic, set } => {
                let to = Publish::to(self.client()?).set(set.clone());
                input.publish(topic.iter().fold(to, |to, topic| to.topic(topic)));
                return Ok(());
            }
            Op::Write { file, format } => {
                input.write(file, *format);
                return Ok(());
            }
            Op::Produce { endpoint } => {
                input.sink(self.connectors.sink(endpoint)?);
                return Ok(());
            }
            Op::Subscribe { .. } | Op::Read { .. } | Op::Consume { .. } | Op::Code { .. } => {
                return Err("it is not an operator that a plan can run".into());
            }
        };
        self.offer(node.name.clone(), output);
        Ok(())
    }
}

fn parse_all<'a>(texts: impl IntoIterator<Item = &'a String>) -> Result<Vec<Program>, FilterError> {
    texts.into_iter().map(|text| Program::parse(text)).collect()
}

type ByKey<C> = Keyed<RowKey, Row, C>;

fn by_key(
    input: Stream<Row>,
    key: &[String],
) -> Result<ByKey<impl Chain<(RowKey, Row)> + use<>>, FilterError> {
    let key = parse_all(key)?;
    Ok(input.key_by(move |row| match &key[..] {
        // This is the usual case, and a loop makes it measurably slower.
        [only] => RowKey::from_buf([Scalar::key(only.value(row.view()))]),
        parts => parts.iter().map(|part| Scalar::key(part.value(row.view()))).collect(),
    }))
}
