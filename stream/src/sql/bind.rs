//! Gives a query's plan its source and its sinks.

use std::path::PathBuf;
use std::time::Duration;

use super::{EVENTS, unused};
use crate::plan::{Format, Input, Node, Op, Plan, Problem, Since, Window};

/// What a query leaves open: where its events come from, and where its rows go.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Binding {
    /// Read in place of a subscription, if there are any.
    pub files: Vec<PathBuf>,
    pub input: Input,
    pub group: Option<String>,
    pub key: Option<String>,
    pub since: Option<Since>,
    pub until: Option<Since>,
    pub lateness: Option<Duration>,
    pub idle: Option<Duration>,
    pub skew: Option<Duration>,
    pub correct_for: Option<Duration>,
    pub time_zone: Option<String>,
    /// The sink of the results.
    pub results: Op,
    /// The file for late events.
    pub late: Option<PathBuf>,
}

impl Binding {
    /// Completes and checks a plan from [`Plan::from_sql`]. An error is in the words of a query,
    /// whose author has seen no nodes.
    pub fn bind(self, mut plan: Plan) -> Result<Plan, String> {
        let Self {
            files,
            input,
            group,
            key,
            since,
            until,
            lateness,
            idle,
            skew,
            correct_for,
            time_zone,
            results,
            late,
        } = self;
        let Some(Op::Subscribe { filter, clock, .. }) = plan.nodes.first().map(|node| &node.op)
        else {
            return Err("this is not the plan of a query".into());
        };
        let (filter, mut clock) = (filter.clone(), clock.clone());
        (clock.lateness, clock.idle, clock.skew) = (lateness, idle, skew);
        clock.correct_for = correct_for;
        plan.nodes[0].op = match files.is_empty() {
            true => Op::Subscribe { filter, group, key, since, until, clock },
            false => Op::Read { files, filter, input, clock },
        };
        plan.time_zone = time_zone;
        let last = plan.nodes[plan.nodes.len() - 1].name.clone();
        append(&mut plan, "results", last, results);
        if let Some(file) = late {
            let write = Op::Write { file, format: Format::JsonLines };
            append(&mut plan, "late", format!("{EVENTS}.late"), write);
        }
        let Err(error) = plan.check() else { return Ok(plan) };
        // Later problems of a chain follow from the first.
        Err(reword(&plan, &error.problems()[0]))
    }
}

fn append(plan: &mut Plan, name: &str, from: String, op: Op) {
    let name = unused(name, |name| plan.nodes.iter().any(|node| node.name == name));
    plan.nodes.push(Node { name, from: vec![from], op });
}

fn reword(plan: &Plan, problem: &Problem) -> String {
    const WINDOW: &str = "hint: add a window to GROUP BY, such as TUMBLE('10s') or \
                          TUMBLE(time, '1h'), name a file to read, or read history \
                          alone with --since and --until";
    let node = plan.nodes.iter().find(|node| Some(&node.name) == problem.node.as_ref());
    let keyed = problem.message.strip_prefix('`').and_then(|rest| rest.split_once("`: "));
    let (key, cause) = keyed.unwrap_or(("", &problem.message));
    match (node.map(|node| &node.op), key) {
        (Some(Op::Window { window: Window::Whole, .. }), "window") => format!(
            "an aggregate without a window waits for the end of its input, and a broker's events \
             have none\n{WINDOW}"
        ),
        (Some(Op::Sort { .. }), "window") => format!(
            "ORDER BY without a window waits for the end of its input, and a broker's events have \
             none\n{WINDOW}"
        ),
        (Some(Op::Read { .. }), "time") => format!("{cause}, as in TUMBLE(date, '1h')"),
        (Some(Op::Write { file, .. }), "file") if cause.starts_with("this would overwrite") => {
            format!("--late would overwrite {}, which the query reads", file.display())
        }
        (Some(Op::Write { .. }), "file") => format!("--late: {cause}"),
        (Some(Op::Subscribe { .. }), "group" | "key" | "until") => format!("--{key}: {cause}"),
        _ => cause.into(),
    }
}
