//! What each node expects of the rows that reach it, so that a mistaken name or type can be told.

use bfsiena_model::ast::{Call, Expr, abridge};
use bfsiena_model::survey::Expectations;

use super::graph::Graph;
use super::{Node, Op, Plan};

impl Op {
    /// Its conditions. That of a join is about pairs, and all others are about its input.
    pub fn conditions(&self) -> Vec<&String> {
        match self {
            Self::Subscribe { filter, .. }
            | Self::Read { filter, .. }
            | Self::Consume { filter, .. } => filter.iter().collect(),
            Self::Filter { condition } => vec![condition],
            Self::Branch { cases } => cases.iter().map(|(_, text)| text).collect(),
            Self::Join(join) => join.condition.iter().collect(),
            _ => Vec::new(),
        }
    }

    /// What it expects of its input of this index. For a source, that is what it reads.
    pub(crate) fn expects(&self, input: usize) -> Expectations {
        let mut all = Gathered::default();
        all.conditions(self.conditions()).values(self.clock().iter().flat_map(|it| &it.time));
        match self {
            Self::Map { columns, .. } => all.values(columns.iter().map(|(_, text)| text)),
            Self::FlatMap { value, .. } => all.values([value]),
            Self::Distinct { key, .. } | Self::Shed { key, .. } => all.values(key),
            Self::Changes { key, value } => all.values(key).values([value]),
            Self::Reduce { key, aggregates } => all.values(key).calls(aggregates),
            Self::Window { key, aggregates, .. } => {
                all.values(key.iter().map(|(_, text)| text)).calls(aggregates)
            }
            Self::Sort { by, .. } => all.ranked(by.iter().map(|order| &order.value)),
            Self::Lookup { key, table_key, .. } => {
                all.values(if input == 0 { key } else { table_key })
            }
            Self::Join(join) => {
                let side = &join.sides[input];
                all.0 = all.0.beneath(&side.name);
                all.values(&side.key).values(&side.time)
            }
            _ => &mut all,
        };
        all.0
    }
}

impl Plan {
    /// The columns that `node` or a later one computes, each with a hint for someone who has used
    /// it at `node`.
    pub(crate) fn later_columns(&self, node: &Node) -> Vec<(String, String)> {
        let graph = Graph::new(self);
        let Some(start) = graph.find(&node.name) else { return Vec::new() };
        let mut later = graph.downstream(start, |_| true);
        later.insert(start);
        let (mut hints, mut is_aggregated) = (Vec::new(), false);
        for index in graph.order().into_iter().filter(|index| later.contains(index)) {
            let (values, aggregates) = match &self.nodes[index].op {
                Op::Map { columns, .. } => (&columns[..], &[][..]),
                Op::Window { key, aggregates, .. } => (&key[..], &aggregates[..]),
                Op::Reduce { aggregates, .. } => (&[][..], &aggregates[..]),
                _ => continue,
            };
            let values = values.iter().map(|column| (column, is_aggregated));
            for ((name, text), is_aggregate) in values.chain(aggregates.iter().map(|it| (it, true)))
            {
                let cure = match is_aggregate {
                    true => "test it in HAVING, or in a later filter".into(),
                    false => format!("write `{}` in its place", abridge(text)),
                };
                if !reads(text, name) {
                    let hint = format!("that is an alias, which is computed only later, so {cure}");
                    hints.push((name.clone(), hint));
                }
            }
            is_aggregated |= !aggregates.is_empty();
        }
        hints
    }
}

/// Whether an expression or an aggregate reads the attribute `name`.
fn reads(text: &str, name: &str) -> bool {
    let values = Expr::parse(text).map(|value| vec![value]);
    let values = values.or_else(|_| Call::parse(text).map(|call| call.arguments));
    let is_it = |node: &Expr| matches!(node, Expr::Path(path) if path.name == name);
    values.is_ok_and(|values| values.iter().any(|value| value.contains(is_it)))
}

/// A checked plan has no text that does not parse.
#[derive(Default)]
struct Gathered(Expectations);

impl Gathered {
    fn conditions<'a>(&mut self, texts: impl IntoIterator<Item = &'a String>) -> &mut Self {
        let conditions = texts.into_iter().filter_map(|text| Expr::parse(text).ok());
        conditions.for_each(|condition| self.0.add_condition(&condition));
        self
    }

    fn values<'a>(&mut self, texts: impl IntoIterator<Item = &'a String>) -> &mut Self {
        let values = texts.into_iter().filter_map(|text| Expr::parse(text).ok());
        values.for_each(|value| self.0.add_value(&value));
        self
    }

    fn ranked<'a>(&mut self, texts: impl IntoIterator<Item = &'a String>) -> &mut Self {
        let values = texts.into_iter().filter_map(|text| Expr::parse(text).ok());
        values.for_each(|value| self.0.add_ranked(&value));
        self
    }

    /// An aggregate reports values of the wrong type itself.
    fn calls(&mut self, aggregates: &[(String, String)]) -> &mut Self {
        for call in aggregates.iter().filter_map(|(_, text)| Call::parse(text).ok()) {
            let add = match call.name.as_str() {
                "min" | "max" => Expectations::add_ranked,
                _ => Expectations::add_value,
            };
            call.arguments.iter().for_each(|argument| add(&mut self.0, argument));
        }
        self
    }
}
