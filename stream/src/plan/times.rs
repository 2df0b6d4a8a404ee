//! Writes a plan's zone and its sources' formats into its expressions. Each then means the same
//! wherever it goes: to an operator, to a broker as part of a filter, or into an export.

use std::collections::HashMap;

use bfsiena_model::Type;
use bfsiena_model::ast::{AttributePath, Call, Expr, Step};
use bfsiena_model::input::ColumnType;
use bfsiena_model::time::{self, Format, Reading};
use jiff::tz::TimeZone;

use super::graph::Graph;
use super::{Clock, Columns, Op, Plan, Window};

/// The most attributes that are still known for times once a join or a lookup has nested them.
const MAX_NESTED: usize = 256;

/// What is known of the times in some events.
#[derive(Clone)]
struct Times {
    reading: Reading,
    /// The attributes that hold a time, as text.
    attributes: Vec<AttributePath>,
}

impl Plan {
    /// The plan with this format for the times of every source, if one is given.
    #[doc(hidden)]
    pub fn with_time_format(mut self, format: Option<Format>) -> Self {
        for node in &mut self.nodes {
            if let Op::Subscribe { clock, .. }
            | Op::Read { clock, .. }
            | Op::Consume { clock, .. } = &mut node.op
            {
                clock.format = format.clone().or(clock.format.take());
            }
        }
        self
    }

    /// The plan with all that it knows of times spelt out. Doing so again changes nothing.
    pub(crate) fn with_times_spelt_out(&self) -> Self {
        self.trace_times().0
    }

    /// How the times in each node's output are read, by the node's name.
    pub(crate) fn readings(&self) -> HashMap<String, Reading> {
        let (plan, outputs) = self.trace_times();
        plan.nodes.into_iter().zip(outputs).map(|(node, it)| (node.name, it.reading)).collect()
    }

    /// The plan with its times spelt out, and what is known of each node's output.
    fn trace_times(&self) -> (Self, Vec<Times>) {
        let zone = self.time_zone.as_deref().and_then(|name| time::zone(name).ok());
        let reading = Reading { zone: zone.filter(|it| *it != TimeZone::UTC), format: None };
        let unknown = Times { reading, attributes: Vec::new() };
        let graph = Graph::new(self);
        let mut plan = self.clone();
        let mut outputs = vec![unknown.clone(); self.nodes.len()];
        for node in graph.order() {
            let mut inputs = graph.inputs(node).map(|edge| outputs[edge.from].clone());
            let first = inputs.next().unwrap_or_else(|| unknown.clone());
            let others: Vec<_> = inputs.collect();
            outputs[node] = spell_out(&mut plan.nodes[node].op, first, &others);
        }
        (plan, outputs)
    }
}

/// Rewrites an operator, and returns what is known of its output.
fn spell_out(op: &mut Op, mut input: Times, others: &[Times]) -> Times {
    // Only a plan that its check will refuse lacks a second input where one is needed.
    let second = others.first().unwrap_or(&input).clone();
    match op {
        Op::Subscribe { filter, since, until, clock, .. } => {
            for time in [since, until].into_iter().flatten() {
                *time = time.in_zone(input.reading.zone.as_ref());
            }
            input.source(filter, clock);
        }
        Op::Read { filter, input: options, clock, .. } => {
            for (name, _) in
                options.types.iter().filter(|(_, to)| to.parse() == Ok(ColumnType::Time))
            {
                input.attributes.extend(AttributePath::of_column(name));
            }
            input.source(filter, clock);
        }
        Op::Consume { filter, clock, .. } => input.source(filter, clock),
        Op::Filter { condition } => input.rewrite([condition]),
        Op::Branch { cases } => input.rewrite(cases.iter_mut().map(|(_, text)| text)),
        Op::Distinct { key, .. } | Op::Shed { key, .. } => input.rewrite(key),
        Op::Changes { key, value } => input.rewrite(key.iter_mut().chain([value])),
        Op::Sort { by, .. } => input.rewrite(by.iter_mut().map(|order| &mut order.value)),
        Op::FlatMap { value, into, .. } => {
            input.rewrite([value]);
            input.attributes.retain(|path| path.name != *into);
        }
        Op::Map { columns, keep } => {
            let made = input.columns(columns);
            input.attributes.retain(|path| *keep && !has(columns, path));
            input.attributes.extend(made);
        }
        Op::Reduce { key, aggregates } => {
            input.rewrite(key);
            let made = input.aggregates(aggregates);
            input.attributes.retain(|path| !has(aggregates, path));
            input.attributes.extend(made);
        }
        Op::Window { key, window, aggregates } => {
            input.attributes = [input.columns(key), input.aggregates(aggregates)].concat();
            if let Window::Time { .. } | Window::Session { .. } = window {
                input.attributes.extend(["window_start", "window_end"].map(column));
            }
        }
        Op::Union => {
            for other in others {
                input.share_format(other);
                input.attributes.retain(|path| other.attributes.contains(path));
            }
        }
        Op::Lookup { key, table_key, into, .. } => {
            input.rewrite(key);
            second.rewrite(table_key);
            input.attributes.retain(|path| path.name != *into);
            input.attributes.extend(second.under(into));
        }
        Op::Join(join) => {
            let mut attributes = Vec::new();
            for (side, times) in join.sides.iter_mut().zip([&input, &second]) {
                times.rewrite(&mut side.key);
                side.time.iter_mut().for_each(|time| times.clock(time));
                attributes.extend(times.under(&side.name));
            }
            input.attributes = attributes;
            input.share_format(&second);
            input.rewrite(&mut join.condition);
        }
        Op::Peek
        | Op::Limit { .. }
        | Op::Publish { .. }
        | Op::Write { .. }
        | Op::Produce { .. }
        | Op::Code { .. } => {}
    }
    input
}

impl Times {
    fn source(&mut self, filter: &mut Option<String>, clock: &mut Clock) {
        self.reading.format.clone_from(&clock.format);
        self.rewrite(filter);
        clock.time.iter_mut().for_each(|time| self.clock(time));
    }

    /// An event's time is read in the pipeline's zone without a cast, but a format takes one.
    fn clock(&self, text: &mut String) {
        if self.reading.format.is_some()
            && let Ok(expr) = Expr::parse(text)
        {
            *text = expr.into_time().to_string();
        }
        self.rewrite([text]);
    }

    /// Text that does not parse is left for the plan's check to report.
    fn rewrite<'a>(&self, texts: impl IntoIterator<Item = &'a mut String>) {
        for text in texts {
            if let Some(expr) = Expr::parse(text).ok().and_then(|expr| self.rewritten(&expr)) {
                *text = expr.to_string();
            }
        }
    }

    fn rewritten(&self, expr: &Expr) -> Option<Expr> {
        expr.reading_times(&self.reading, &self.attributes)
    }

    /// Rewrites columns, and returns those that are times.
    fn columns(&self, columns: &mut Columns) -> Vec<AttributePath> {
        self.rewrite(columns.iter_mut().map(|(_, text)| text));
        let is_time = |text| Expr::parse(text).is_ok_and(|expr| self.is_time(&expr));
        columns.iter().filter(|(_, text)| is_time(text)).map(|(name, _)| column(name)).collect()
    }

    /// The same for aggregates.
    fn aggregates(&self, aggregates: &mut Columns) -> Vec<AttributePath> {
        let mut times = Vec::new();
        for (name, text) in aggregates {
            let Ok(mut call) = Call::parse(text) else { continue };
            for index in 0..call.arguments.len() {
                if let Some(argument) = self.rewritten(&call.arguments[index]) {
                    call.arguments[index] = argument;
                    *text = call.to_string();
                }
            }
            let picks = matches!(call.name.as_str(), "min" | "max" | "first" | "last");
            if picks && call.arguments.first().is_some_and(|value| self.is_time(value)) {
                times.push(column(name));
            }
        }
        times
    }

    fn is_time(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Path(path) => self.attributes.contains(path),
            _ => expr.known_type() == Some(Type::Time),
        }
    }

    /// Events that meet keep a format only if it is that of both.
    fn share_format(&mut self, other: &Self) {
        self.reading.format.take_if(|format| other.reading.format.as_ref() != Some(format));
    }

    /// The attributes, once their event is nested under `name`.
    fn under(&self, name: &str) -> Vec<AttributePath> {
        let nest = |path: &AttributePath| {
            let steps = [&[Step::Name(path.name.clone())], &*path.steps].concat();
            AttributePath { name: name.into(), steps: steps.into() }
        };
        // Joins of joins would double the list each time.
        self.attributes.iter().take(MAX_NESTED).map(nest).collect()
    }
}

fn column(name: &str) -> AttributePath {
    AttributePath { name: name.into(), steps: [].into() }
}

fn has(columns: &Columns, path: &AttributePath) -> bool {
    columns.iter().any(|(name, _)| path.name == *name)
}
