//! Finds the mistakes in a plan that need no event to show.

mod edges;
mod expression;
mod files;
mod operators;
mod schema;
#[cfg(test)]
mod tests;
mod time;

use std::fmt::Display;
use std::path::Path;

use bfsiena_model::ast::abridge;

use super::error::{MAX_PROBLEMS, Place};
use super::graph::Graph;
use super::{Node, Plan, PlanError, Problem};

const MAX_NODES: usize = 1000;
const MAX_NAME_BYTES: usize = 128;

impl Plan {
    /// Finds the mistakes that need no event to show: in the graph, in expressions, and in the
    /// names and types of columns as far as those are known. It opens no file.
    pub fn check(&self) -> Result<(), PlanError> {
        self.check_with(files::identity)
    }

    /// The same for a plan that is meant for another machine, so no path is looked up.
    pub(crate) fn check_elsewhere(&self) -> Result<(), PlanError> {
        self.check_with(Path::to_path_buf)
    }

    fn check_with(&self, identity: files::Identify) -> Result<(), PlanError> {
        let mut report = Report { nodes: &self.nodes, problems: Vec::new() };
        self.check_settings(&mut report);
        if self.nodes.len() <= MAX_NODES {
            let spelt_out = self.with_times_spelt_out();
            let graph = Graph::new(&spelt_out);
            edges::check(&graph, &mut report);
            files::check(&graph, identity, &mut report);
            time::check(&graph, &mut report);
            operators::check(&graph, &mut report);
        }
        report.problems.sort_by_key(|problem| problem.place.node);
        PlanError::unless_empty(report.problems)
    }

    fn check_settings(&self, report: &mut Report) {
        if self.name.len() > MAX_NAME_BYTES || self.name.contains(char::is_control) {
            report.add(
                None,
                "name",
                format!("expected one line of at most {MAX_NAME_BYTES} bytes"),
            );
        }
        if let Some(Err(error)) = self.time_zone.as_deref().map(bfsiena_model::time::zone) {
            report.add(None, "time_zone", error);
        }
        if self.state_limit == Some(0) {
            report.add(None, "state_limit", "must be above zero");
        }
        if !(1..=MAX_NODES).contains(&self.nodes.len()) {
            let count = self.nodes.len();
            report.add(None, "", format!("a pipeline has 1 to {MAX_NODES} nodes, not {count}"));
        }
    }
}

struct Report<'a> {
    nodes: &'a [Node],
    problems: Vec<Problem>,
}

impl Report<'_> {
    /// `key` is empty for a problem of the whole node.
    fn add(&mut self, node: impl Into<Option<usize>>, key: &str, message: impl Display) {
        let node = node.into();
        let message = match key {
            "" => message.to_string(),
            key => format!("`{}`: {message}", abridge(key)),
        };
        let name = node.map(|node| self.nodes[node].name.as_str());
        let place = Place { node, key: key.into() };
        let problem = Problem { place, ..Problem::new(name, message) };
        if !self.is_full() && !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    fn is_full(&self) -> bool {
        self.problems.len() == MAX_PROBLEMS
    }

    /// Names of nodes and ports turn up in edges, metrics and the names of files.
    fn check_name(&mut self, node: usize, key: &str, name: &str) {
        let is_allowed = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !name.chars().all(is_allowed) {
            let rule = format!("a name is 1 to {MAX_NAME_BYTES} letters, digits, `_` and `-`");
            self.add(node, key, rule);
        }
    }
}
