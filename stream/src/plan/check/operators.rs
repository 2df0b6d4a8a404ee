//! Each operator's own settings, and the schema of what it gives.

use std::time::Duration;

use bfsiena_model::ast::abridge;
use bfsiena_model::input::ColumnType;
use bfsiena_model::{AttributePath, Type};
use foldhash::HashSet;

use super::Report;
use super::expression::Checker;
use super::schema::{Column, Schema};
use crate::plan::graph::{ELSE, Graph};
use crate::plan::{Clock, Columns, Input, Join, Op, Window};

type Named<'a> = Vec<(&'a str, Column)>;

pub(super) fn check(graph: &Graph, report: &mut Report) {
    let mut schemas = vec![Schema::default(); graph.nodes.len()];
    for node in graph.order() {
        // An input that is missing has been reported, and might have held anything.
        let mut inputs = vec![Schema::default(); graph.nodes[node].from.len()];
        graph.inputs(node).for_each(|edge| inputs[edge.input] = schemas[edge.from].clone());
        schemas[node] = Checker { report, node }.op(&graph.nodes[node].op, inputs);
    }
}

impl Checker<'_, '_> {
    fn op(&mut self, op: &Op, inputs: Vec<Schema>) -> Schema {
        let [input, second] = [0, 1].map(|index| inputs.get(index).cloned().unwrap_or_default());
        match op {
            Op::Subscribe { filter, group, key, clock, .. } => {
                self.group(group.as_deref(), key.as_deref());
                self.source(filter.as_deref(), clock, Schema::default())
            }
            Op::Read { filter, input, clock, .. } => {
                let schema = self.input(input);
                self.source(filter.as_deref(), clock, schema)
            }
            Op::Consume { filter, clock, .. } => {
                self.source(filter.as_deref(), clock, Schema::default())
            }
            Op::Map { columns, keep: true } => {
                let columns = self.named("set", columns, &input, Self::value);
                input.with(columns)
            }
            Op::Map { columns, keep: false } => {
                Schema::closed().with(self.named("select", columns, &input, Self::value))
            }
            Op::FlatMap { value, split, into } => {
                let element = self.flat_map(value, split.as_deref(), &input);
                input.with([(into.as_str(), element)])
            }
            Op::Union => inputs.into_iter().reduce(Schema::union).unwrap_or_default(),
            Op::Reduce { key, aggregates } => {
                self.values("key", key, &input);
                let columns = self.named("aggregates", aggregates, &input, Self::aggregate);
                input.with(columns)
            }
            Op::Window { key, window, aggregates } => self.rows(key, *window, aggregates, &input),
            Op::Join(join) => self.join(join, [input, second]),
            Op::Lookup { key, table_key, into, .. } => {
                self.keys([("key", key, &input), ("table_key", table_key, &second)]);
                input.with([(into.as_str(), Column::Event(second))])
            }
            Op::Code { .. } => {
                self.refuse(
                    "op",
                    "this stands for source code, which only its own program can run",
                );
                Schema::default()
            }
            _ => {
                self.passing_op(op, &input);
                input
            }
        }
    }

    /// The operators that leave events as they are.
    fn passing_op(&mut self, op: &Op, input: &Schema) {
        match op {
            Op::Filter { condition } => self.condition("where", condition, input),
            Op::Branch { cases } => self.branch(cases, input),
            Op::Distinct { key, within } => {
                self.values("key", key, input);
                self.above_zero("within", within.is_none_or(is_positive));
            }
            Op::Changes { key, value } => {
                self.values("key", key, input);
                self.value("value", value, input);
            }
            Op::Sort { by, limit, window } => {
                if by.is_empty() && limit.is_none() {
                    self.refuse("by", "expected at least one expression");
                }
                for order in by {
                    self.value("by", &order.value, input);
                }
                window.iter().for_each(|&window| self.window(window));
            }
            Op::Shed { key, rate, per } => {
                self.values("key", key, input);
                self.above_zero("rate", *rate > 0);
                self.above_zero("per", is_positive(*per));
            }
            Op::Publish { set, .. } => self.unique("set", set.iter().map(|(name, _)| &**name)),
            _ => {}
        }
    }

    fn group(&mut self, group: Option<&str>, key: Option<&str>) {
        if group == Some("") {
            self.refuse("group", "expected a name");
        }
        if let Some(key) = key {
            self.parsed("key", AttributePath::parse(key));
            if group.is_none() {
                self.refuse("key", "this divides events within a `group`, and there is none");
            }
        }
    }

    fn input(&mut self, input: &Input) -> Schema {
        self.unique("types", input.types.iter().map(|(name, _)| &**name));
        let options = input.parse().map_err(|(key, fault)| self.refuse(&key, fault));
        let column = |told| match told {
            ColumnType::Int | ColumnType::Float => Column::Of(Type::Number),
            ColumnType::String | ColumnType::Time => Column::Of(Type::String),
            ColumnType::Bool => Column::Of(Type::Bool),
            _ => Column::Unknown,
        };
        let types = options.unwrap_or_default().types;
        Schema::default().with(types.iter().map(|(name, told)| (&**name, column(*told))))
    }

    fn source(&mut self, filter: Option<&str>, clock: &Clock, schema: Schema) -> Schema {
        filter.iter().for_each(|filter| self.condition("where", filter, &schema));
        clock.time.iter().for_each(|time| self.time("time", time, &schema));
        self.above_zero("idle", clock.idle.is_none_or(is_positive));
        schema
    }

    fn time(&mut self, key: &str, text: &str, schema: &Schema) {
        let found = self.value(key, text, schema).known_type();
        if let Some(found) = found.filter(|found| !matches!(found, Type::String | Type::Number)) {
            self.refuse(key, format!("this is {found}, which cannot be read as a time"));
        }
    }

    fn flat_map(&mut self, value: &str, split: Option<&str>, input: &Schema) -> Column {
        if split == Some("") {
            self.refuse("split", "expected the text between two pieces");
        }
        match (self.value("value", value, input).known_type(), split) {
            (None, _) | (Some(Type::Array), None) | (Some(Type::String), Some(_)) => {}
            (Some(found), _) => self.refuse(
                "value",
                format!("this is {found}; expected an array, or text and a `split`"),
            ),
        }
        Column::of(split.map(|_| Type::String))
    }

    fn branch(&mut self, cases: &Columns, input: &Schema) {
        if cases.is_empty() {
            self.refuse("cases", "expected at least one case");
        }
        self.unique("cases", cases.iter().map(|(port, _)| &**port));
        for (port, condition) in cases {
            let key = format!("cases.{port}");
            self.report.check_name(self.node, &key, port);
            if port == ELSE {
                self.refuse(&key, "this port exists already, for the events that no case takes");
            }
            self.condition(&key, condition, input);
        }
    }

    fn rows(&mut self, key: &Columns, window: Window, calls: &Columns, input: &Schema) -> Schema {
        self.window(window);
        let mut columns = self.named("key", key, input, Self::value);
        if window != Window::Whole {
            let is_time = matches!(window, Window::Time { .. } | Window::Session { .. });
            let bound = Column::of(is_time.then_some(Type::Time));
            columns.extend([("window_start", bound.clone()), ("window_end", bound)]);
        }
        columns.extend(self.named("aggregates", calls, input, Self::aggregate));
        self.unique("", columns.iter().map(|(name, _)| *name));
        Schema::closed().with(columns)
    }

    fn window(&mut self, window: Window) {
        match window {
            Window::Time { size, advance } => {
                self.above_zero("window.size", is_positive(size));
                self.above_zero("window.advance", is_positive(advance) || advance == size);
            }
            Window::Session { gap } => self.above_zero("window.gap", is_positive(gap)),
            Window::Rows { size, advance } => {
                self.above_zero("window.rows", size > 0);
                self.above_zero("window.advance", advance > 0 || advance == size);
            }
            Window::RowSession { gap } => self.above_zero("window.gap_rows", gap > 0),
            Window::Whole => {}
        }
    }

    fn join(&mut self, join: &Join, [left_input, right_input]: [Schema; 2]) -> Schema {
        let [left, right] = &join.sides;
        let keys = if left.key == right.key { ["key"; 2] } else { ["left_key", "right_key"] };
        self.keys([(keys[0], &left.key, &left_input), (keys[1], &right.key, &right_input)]);
        left.time.iter().for_each(|time| self.time("left_time", time, &left_input));
        right.time.iter().for_each(|time| self.time("right_time", time, &right_input));
        if join.within_us[0] > join.within_us[1] {
            self.refuse("within", "the interval is empty: its first bound is above its second");
        }
        if left.name == right.name {
            self.refuse("as", r#"the two sides need different names, such as ["a", "b"]"#);
        }
        let sides = [(&*left.name, left_input), (&*right.name, right_input)];
        let pair = Schema::closed().with(sides.map(|(name, side)| (name, Column::Event(side))));
        join.condition.iter().for_each(|condition| self.condition("where", condition, &pair));
        pair
    }

    /// Two keys that are to be equal.
    fn keys(&mut self, sides: [(&str, &Vec<String>, &Schema); 2]) {
        let [left, right] = sides.map(|(key, texts, schema)| self.values(key, texts, schema));
        let [(_, left_texts, _), (key, right_texts, _)] = sides;
        if left.len() != right.len() {
            let (left, right) = (left.len(), right.len());
            return self.refuse(key, format!("the keys have {left} and {right} parts"));
        }
        for (part, (left, right)) in left.iter().zip(&right).enumerate() {
            if let Some((a, b)) = left.known_type().zip(right.known_type()).filter(|(a, b)| a != b)
            {
                let (left, right) = (abridge(&left_texts[part]), abridge(&right_texts[part]));
                self.refuse(key, format!("`{left}` is {a} and `{right}` is {b}, so never equal"));
            }
        }
    }

    /// Columns under the key `table`, each of which `check` gives its type.
    fn named<'a>(
        &mut self,
        table: &str,
        columns: &'a Columns,
        input: &Schema,
        check: fn(&mut Self, &str, &str, &Schema) -> Column,
    ) -> Named<'a> {
        self.unique(table, columns.iter().map(|(name, _)| &**name));
        let column = |(name, text): &'a (String, String)| {
            (name.as_str(), check(self, &format!("{table}.{name}"), text, input))
        };
        columns.iter().map(column).collect()
    }

    fn unique<'a>(&mut self, key: &str, mut names: impl Iterator<Item = &'a str>) {
        let mut seen = HashSet::default();
        if let Some(name) = names.find(|&name| !seen.insert(name)) {
            self.refuse(key, format!("the name `{}` is used twice", abridge(name)));
        }
    }

    fn above_zero(&mut self, key: &str, is_above: bool) {
        if !is_above {
            self.refuse(key, "must be above zero");
        }
    }
}

/// Event time counts microseconds.
fn is_positive(duration: Duration) -> bool {
    duration.as_micros() > 0
}
