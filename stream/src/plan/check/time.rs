//! Operators that wait for something that their sources never give: a time, or an end.

use bfsiena_model::ast::{EnvelopeName, Expr};

use super::Report;
use super::files::is_standard;
use crate::plan::graph::Graph;
use crate::plan::{Clock, Op, Window};

pub(super) fn check(graph: &Graph, report: &mut Report) {
    for (index, node) in graph.nodes.iter().enumerate() {
        match &node.op {
            Op::Subscribe { until: Some(_), group: Some(_), .. } => {
                report.add(
                    index,
                    "until",
                    "a group's members go on together, so none can end alone",
                );
            }
            Op::Subscribe { until: Some(_), .. } => {}
            Op::Subscribe { .. } => check_endless(graph, index, "subscription", report),
            Op::Consume { .. } => check_endless(graph, index, "source", report),
            Op::Read { files, clock, .. } if !files.iter().all(|file| is_standard(file)) => {
                check_file(graph, index, clock, report);
            }
            _ => {}
        }
    }
}

fn check_endless(graph: &Graph, source: usize, kind: &str, report: &mut Report) {
    let op = |node: usize| &graph.nodes[node].op;
    let unwindowed = graph.downstream(source, |edge| op(edge.from).window().is_none());
    for node in graph.downstream(source, |_| true) {
        let is_bare_sort = matches!(op(node), Op::Sort { window: None, .. });
        if op(node).window() == Some(Window::Whole) || is_bare_sort && unwindowed.contains(&node) {
            let message = format!(
                "this waits for the end of its input, and the {kind} `{}` has none; give it \
                 a window of time or rows",
                graph.nodes[source].name
            );
            report.add(node, "window", message);
        }
    }
}

fn check_file(graph: &Graph, source: usize, clock: &Clock, report: &mut Report) {
    let is_arrival = |node: &Expr| *node == Expr::Envelope(EnvelopeName::Time);
    if clock.time.iter().flat_map(|text| Expr::parse(text)).any(|time| time.contains(is_arrival)) {
        let message = "events in a file have no `$time`; name the attribute that holds their time";
        report.add(source, "time", message);
    }
    if !clock.time.is_empty() {
        return;
    }
    // What leaves a lookup has the time of its first input.
    for node in graph.downstream(source, |edge| !graph.is_table(edge)) {
        if graph.nodes[node].op.needs_time() {
            let message = format!(
                "this needs the time of each event, and `{}` reads a file without a `time`; name \
                 the attribute that holds it",
                graph.nodes[source].name
            );
            report.add(node, "", message);
        }
    }
}
