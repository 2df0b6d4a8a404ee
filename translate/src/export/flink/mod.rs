//! A plan as a Flink job.
//!
//! Each source and sink becomes a table, and each other node a view. A plan that reads only files
//! is a batch job, which has no watermarks and so is exact in any order of events.

mod aggregate;
mod expression;
mod java;
mod join;
mod operators;
mod refusal;
mod relation;
mod schema;
mod sink;
mod source;
mod syntax;
mod time;
mod value;
mod window;

use std::collections::HashMap;
use std::rc::Rc;

use bfsiena_stream::Plan;
use bfsiena_stream::plan::{Node, Op};

use self::expression::Scope;
use self::refusal::{Refusal, Result};
use self::relation::Relation;
use self::source::Demand;
use self::syntax::{identifier, string};
use self::time::Zone;
use super::{ExportError, Options};

const DEFAULT_URL: &str = "http://127.0.0.1:4051";
/// Every view lists its columns, so a long chain of wide ones multiplies.
const MAX_JOB_BYTES: usize = 16 << 20;

/// Settings and statements. The last statement starts the job.
pub struct Job {
    settings: Vec<(&'static str, &'static str)>,
    statements: Vec<String>,
}

/// A job in the making.
struct Translation<'a> {
    plan: &'a Plan,
    demand: Demand,
    options: &'a Options,
    zone: Zone,
    is_batch: bool,
    /// What each port gives.
    relations: HashMap<String, Rc<Relation>>,
    /// The size of all their columns.
    columns_bytes: usize,
    statements: Vec<String>,
    inserts: Vec<String>,
}

impl Job {
    pub fn of(plan: &Plan, options: &Options) -> std::result::Result<Self, ExportError> {
        let blame = |node: &str, Refusal(message)| ExportError { node: node.into(), message };
        let plan = &plan.optimized();
        let mut translation = Translation {
            plan,
            demand: Demand::of(plan),
            options,
            zone: Zone::named(plan.time_zone.as_deref()).map_err(|it| blame("time_zone", it))?,
            is_batch: !plan.nodes.iter().any(|node| matches!(node.op, Op::Subscribe { .. })),
            relations: HashMap::new(),
            columns_bytes: 0,
            statements: Vec::new(),
            inserts: Vec::new(),
        };
        for node in plan.order().into_iter().map(|index| &plan.nodes[index]) {
            translation.add(node).map_err(|refusal| blame(&node.name, refusal))?;
        }
        Ok(translation.finish())
    }

    /// For Flink's SQL client.
    pub fn script(&self) -> String {
        let set = |(key, value): &(&str, &str)| format!("SET {} = {}", string(key), string(value));
        let all: Vec<_> = self.settings.iter().map(set).chain(self.statements.clone()).collect();
        all.join(";\n\n") + ";\n"
    }
}

impl Translation<'_> {
    fn add(&mut self, node: &Node) -> Result<()> {
        let inputs = node.from.iter().map(|port| self.input(port)).collect::<Result<Vec<_>>>()?;
        let view = identifier(&node.name);
        let output = match (&node.op, &inputs[..]) {
            (Op::Subscribe { .. } | Op::Read { .. }, []) => Some(self.source(node)?),
            (Op::Filter { condition }, [input]) => Some(self.filter(&view, input, condition)?),
            (Op::Map { columns, keep }, [input]) => Some(self.map(&view, input, columns, *keep)?),
            (Op::FlatMap { value, split, into }, [input]) => {
                Some(self.flat_map(&view, input, value, split.as_deref(), into)?)
            }
            (Op::Union, inputs) => Some(self.union(&view, inputs)?),
            (Op::Distinct { key, within: None }, [input]) if key.is_empty() => {
                Some(self.distinct(&view, input)?)
            }
            (Op::Window { key, window, aggregates }, [input]) => {
                Some(self.window(&node.name, input, key, *window, aggregates)?)
            }
            (Op::Sort { by, limit, window }, [input]) => {
                Some(self.top(&view, input, by, *limit, *window)?)
            }
            (Op::Join(join), [left, right]) => Some(self.join(&node.name, [left, right], join)?),
            (Op::Branch { cases }, [input]) => {
                self.branch(&node.name, input, cases).map(|()| None)?
            }
            (Op::Publish { .. } | Op::Write { .. }, [input]) => {
                self.sink(node, input).map(|()| None)?
            }
            (op, _) => return Err(Refusal::of(op.kind(), lack(op))),
        };
        match output {
            Some(relation) => self.offer(node.name.clone(), relation),
            None => self.check_size(),
        }
    }

    fn offer(&mut self, port: String, relation: Relation) -> Result<()> {
        self.columns_bytes += relation.size();
        self.relations.insert(port, relation.into());
        self.check_size()
    }

    fn check_size(&self) -> Result<()> {
        let sql_bytes: usize = self.statements.iter().chain(&self.inserts).map(String::len).sum();
        check_job_size(sql_bytes + self.columns_bytes)
    }

    fn input(&self, port: &str) -> Result<Rc<Relation>> {
        let late = || Refusal::of(port, "Flink SQL drops late events, and has no output for them");
        self.relations.get(port).cloned().ok_or_else(late)
    }

    fn scope<'s>(&'s self, relation: &'s Relation) -> Scope<'s> {
        Scope::of(relation, &self.zone)
    }

    fn create_view(&mut self, view: &str, query: impl std::fmt::Display) {
        self.statements.push(format!("CREATE TEMPORARY VIEW {view} AS {query}"));
    }

    /// The options of every table on the network.
    fn gateway(&self) -> Vec<(&'static str, String)> {
        let url = self.options.url.as_deref().unwrap_or(DEFAULT_URL);
        let token = self.options.token.clone().map(|token| ("token", token));
        [("connector", "bfsiena".into()), ("url", url.into())].into_iter().chain(token).collect()
    }

    fn finish(self) -> Job {
        let Self { is_batch, mut statements, mut inserts, .. } = self;
        if inserts.len() > 1 {
            inserts = vec![format!("EXECUTE STATEMENT SET BEGIN\n{};\nEND", inserts.join(";\n"))];
        }
        statements.append(&mut inserts);
        let mode = if is_batch { "batch" } else { "streaming" };
        let mut settings = vec![("execution.runtime-mode", mode), ("table.local-time-zone", "UTC")];
        // A streaming job finishes its files, and can be resumed, only at checkpoints.
        settings.extend((!is_batch).then_some(("execution.checkpointing.interval", "10s")));
        Job { settings, statements }
    }
}

/// Why an operator has no translation.
fn lack(op: &Op) -> &'static str {
    match op {
        Op::Limit { .. }
        | Op::Distinct { .. }
        | Op::Changes { .. }
        | Op::Reduce { .. }
        | Op::Lookup { .. }
        | Op::Shed { .. } => {
            "it depends on the order in which events arrive, which Flink does not keep"
        }
        _ => "Flink SQL has no such operator",
    }
}

fn check_job_size(bytes: usize) -> Result<()> {
    if bytes <= MAX_JOB_BYTES {
        return Ok(());
    }
    Err(Refusal::new(format!(
        "the job and its columns would take over {} MiB",
        MAX_JOB_BYTES >> 20
    )))
}

/// Collects SQL for one node, and gives up before it outgrows a job.
fn bounded<T>(
    items: impl IntoIterator<Item = Result<T>>,
    bytes: impl Fn(&T) -> usize,
) -> Result<Vec<T>> {
    let mut total = 0;
    let counted = |item: Result<T>| {
        total += item.as_ref().map_or(0, &bytes);
        check_job_size(total).and(item)
    };
    items.into_iter().map(counted).collect()
}
