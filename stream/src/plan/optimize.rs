//! Hands a source what it can do for the operators behind it.

use bfsiena_model::Filter;
use bfsiena_model::ast::{Expr, Literal};

use super::graph::{ELSE, Graph};
use super::{Node, Op, Plan};

const TRUE: Expr = Expr::Literal(Literal::Bool(true));

impl Plan {
    /// The plan with its leading filters in its sources, so that unwanted events stay at their
    /// edge, and with `$time` as the time of subscriptions that need one. Every node stays, so
    /// that statistics keep their names.
    #[doc(hidden)]
    pub fn optimized(&self) -> Self {
        let spelt_out = self.with_times_spelt_out();
        let graph = Graph::new(&spelt_out);
        let mut plan = spelt_out.clone();
        for source in 0..self.nodes.len() {
            let node = &mut plan.nodes[source];
            if let Op::Subscribe { clock, .. } = &mut node.op
                && clock.time.is_empty()
                && self.is_timed_from(&graph, source)
            {
                clock.time = vec!["$time".into()];
            }
            if let Op::Subscribe { filter, .. }
            | Op::Read { filter, .. }
            | Op::Consume { filter, .. } = &mut node.op
            {
                for moved in push_down(&graph, source, filter) {
                    plan.nodes[moved].op = Op::Filter { condition: TRUE.to_string() };
                }
            }
        }
        plan
    }

    /// Whether an operator that follows this node needs the time of each event.
    pub(crate) fn needs_time_of(&self, node: &Node) -> bool {
        let source = self.nodes.iter().position(|other| other.name == node.name);
        source.is_some_and(|source| self.is_timed_from(&Graph::new(self), source))
    }

    fn is_timed_from(&self, graph: &Graph, source: usize) -> bool {
        graph.downstream(source, |_| true).iter().any(|&n| self.nodes[n].op.needs_time())
    }
}

/// Narrows a source's filter, and returns the filters that have nothing left to do.
fn push_down(graph: &Graph, source: usize, filter: &mut Option<String>) -> Vec<usize> {
    let (mut moved, mut last) = (Vec::new(), source);
    loop {
        // The `late` port does not count: it is for the late ones among the wanted events.
        let edges = graph.readers(last).iter().filter(|edge| edge.port.is_none());
        let readers: Vec<usize> = edges.map(|edge| edge.to).collect();
        if wanted_by(graph, &readers).and_then(|wanted| narrow(filter, wanted)).is_none() {
            return moved;
        }
        match readers[..] {
            [only] if matches!(graph.nodes[only].op, Op::Filter { .. }) => last = only,
            _ => return moved,
        }
        moved.push(last);
    }
}

/// What an event must satisfy for any of `readers` to pass it on, if that is known.
fn wanted_by(graph: &Graph, readers: &[usize]) -> Option<Expr> {
    let mut conditions = Vec::new();
    for &reader in readers {
        let node = &graph.nodes[reader];
        match &node.op {
            _ if node.from.len() != 1 => return None,
            Op::Filter { condition } => conditions.push(Expr::parse(condition).ok()?),
            Op::Branch { cases } if !graph.is_read(reader, ELSE) => {
                for (_, condition) in cases {
                    conditions.push(Expr::parse(condition).ok()?);
                }
            }
            _ => return None,
        }
    }
    if conditions.contains(&TRUE) {
        return Some(TRUE);
    }
    if conditions.len() > 1 { Some(Expr::Or(conditions.into())) } else { conditions.pop() }
}

/// Adds a condition, unless that takes the filter past its limits. Joining trees rather than
/// texts leaves comments behind, and puts parentheses where they are needed.
fn narrow(filter: &mut Option<String>, condition: Expr) -> Option<()> {
    if condition == TRUE {
        return Some(());
    }
    let mut all = match filter.as_deref().map_or(Ok(TRUE), Expr::parse).ok()? {
        Expr::And(all) => all.into_vec(),
        one if one == TRUE => Vec::new(),
        one => vec![one],
    };
    let both = if all.is_empty() {
        condition
    } else {
        all.push(condition);
        Expr::And(all.into())
    };
    *filter = Some(Filter::parse(&both.to_string()).ok()?.text().into());
    Some(())
}

#[cfg(test)]
mod tests {
    use bfsiena_model::{MAX_FILTER_BYTES, MAX_FILTER_DEPTH};

    use super::super::sketch;
    use super::*;

    /// The conditions of the source `s` and of the filters, after optimizing.
    #[track_caller]
    fn check(nodes: &[&str], expected: &[&str]) {
        let conditions =
            sketch::plan(nodes).optimized().nodes.into_iter().filter_map(|node| match node.op {
                Op::Subscribe { filter, .. } | Op::Read { filter, .. } => {
                    Some(filter.unwrap_or_default())
                }
                Op::Filter { condition } => Some(condition),
                _ => None,
            });
        assert_eq!(conditions.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_chain_of_filters_moves_into_its_source() {
        check(
            &[
                "s subscribe where='a OR b -- note', group='g'",
                "f<s filter where='c -- note'",
                "g<f filter where='d OR e'",
                "p<g peek",
                "h<p filter where='f'",
                "late<s.late write",
            ],
            &["(a OR b) AND c AND (d OR e)", "TRUE", "TRUE", "f"],
        );
        check(&["s read file='x'", "f<s filter where='a'"], &["a", "TRUE"]);
    }

    #[test]
    fn several_readers_give_the_union_of_their_wishes() {
        let mut nodes = vec![
            "s subscribe",
            "f<s filter where='a'",
            "g<f filter where='b AND c'",
            "b<f branch cases={ x='d', y='e' }",
            "x<b.x write",
        ];
        check(&nodes, &["a AND (b AND c OR d OR e)", "TRUE", "b AND c"]);
        nodes.push("rest<b.else write");
        check(&nodes, &["a", "TRUE", "b AND c"]);
        nodes.push("all<s write");
        check(&nodes, &["", "a", "b AND c"]);
    }

    #[test]
    fn a_filter_stays_rather_than_break_a_limit() {
        let deepest = (1..=MAX_FILTER_DEPTH).rev().map(|depth| "NOT ".repeat(depth) + "x");
        let deep = deepest.into_iter().find(|text| Filter::parse(text).is_ok()).unwrap();
        let long = "x".repeat(MAX_FILTER_BYTES - 2);
        for condition in [deep, long] {
            let filter = format!("f<s filter where='{condition}'");
            check(&["s subscribe where='a'", &filter], &["a", &condition]);
        }
    }

    #[test]
    fn subscriptions_get_a_time_where_one_is_needed() {
        let check = |source, reader, expected: &[&str]| {
            let plan = sketch::plan(&[source, "p<s peek", reader]).optimized();
            assert_eq!(plan.nodes[0].op.clock().unwrap().time, expected, "{source}, {reader}");
        };
        check("s subscribe", "w<p window window={ size='1s' }", &["$time"]);
        check("s subscribe", "j<p,s join within=['0s', '1s']", &["$time"]);
        check("s subscribe", "w<p window window={ rows=2 }", &[]);
        check("s subscribe time='t'", "w<p window window={ gap='1s' }", &["t"]);
        check("s read file='-'", "w<p window window={ gap='1s' }", &[]);
    }
}
