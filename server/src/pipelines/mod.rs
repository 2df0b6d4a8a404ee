//! Deployed pipelines, which run in the broker's process as its clients.

mod calls;
mod entry;
mod registry;
mod run;
mod shelf;
mod strain;

use bfsiena_stream::Plan;
use bfsiena_stream::plan::Op;

pub(crate) use self::calls::{DEPLOY, LIST, STOP, deploy_at, list_at, stop_at};
pub use self::calls::{Deployed, Listed, deploy, list, stop};
pub(crate) use self::registry::{MAX_PIPELINES, Registry};

/// Refuses what no broker would run.
pub fn check_deployable(plan: &Plan) -> Result<(), String> {
    let placed = |(node, fault): (Option<&str>, String)| match node {
        Some(name) => format!("node `{}`: {fault}", name.escape_debug()),
        None => fault,
    };
    let faults: Vec<_> = obstacles(plan).map(placed).collect();
    if faults.is_empty() { Ok(()) } else { Err(faults.join("\n")) }
}

/// Why a plan cannot be deployed, each with its node. It must not reach the files of the host.
pub(crate) fn obstacles(plan: &Plan) -> impl Iterator<Item = (Option<&str>, String)> {
    let files = plan.nodes.iter().filter_map(|node| {
        let instead = match node.op {
            Op::Read { .. } => "subscribe",
            Op::Write { .. } => "publish",
            _ => return None,
        };
        let kind = node.op.kind();
        let fault =
            format!("a deployed pipeline has no files, so it cannot `{kind}`; use `{instead}`");
        Some((Some(node.name.as_str()), fault))
    });
    files.chain(plan.name().is_empty().then(|| (None, "a deployed pipeline needs a `name`".into())))
}
