//! Our own Rust API. Kinds and names are those that `Pipeline::plan` gives.

use super::{Gives, Step, add, call_foreign, follow, output, rename, set_up};
use crate::import::graph::{Graph, JobId, Port, Standing};

/// A crate may pass the type on, so only the import from an unrelated crate rules it out.
pub fn is_module(path: &str) -> bool {
    ["bfsiena", "crate.", "super."].iter().any(|start| path.starts_with(start))
}

pub fn call_pipeline(graph: &mut Graph, job: JobId, step: &Step) -> Gives {
    match step.name {
        "subscribe" | "read" | "iter" | "channel" | "source" => {
            output(add(graph, job, step.name, Standing::Known, step))
        }
        "threads" | "state_limit" | "time_zone" | "checkpoint" | "on_report" => Gives::Job(job),
        "run" | "start" | "plan" | "uses_network" => Gives::Unknown,
        _ => call_foreign(graph, Some(job), step),
    }
}

pub fn call_stream(graph: &mut Graph, stream: &[Port], step: &Step) -> Option<Gives> {
    Some(match step.name {
        "named" => rename(graph, stream, step),
        "time" | "time_from" | "lateness" | "idle" | "skew" | "matching" | "group" | "since"
        | "until" | "correct_for" => set_up(graph, stream, step),
        "stream" | "boxed" | "tee" => Gives::Stream(stream.into()),
        "stream_and_late" => {
            let late = |port: &Port| Port { name: Some("late".into()), ..*port };
            Gives::Pair([stream.into(), stream.iter().map(late).collect()])
        }
        "union" | "join" | "lookup" => follow(graph, stream, step.name, 1, step),
        "left_join" => follow(graph, stream, "join", 1, step),
        "aggregate" | "fold" => follow(graph, stream, "window", 0, step),
        "rank" => follow(graph, stream, "sort", 0, step),
        "filter" | "map" | "flat_map" | "peek" | "parse" | "branch" | "limit" | "key_by"
        | "shuffle" | "broadcast" | "reduce" | "running" | "distinct" | "changes" | "shed"
        | "process" | "sort" | "sql" => follow(graph, stream, step.name, 0, step),
        "publish" | "write" | "send" | "for_each" | "collect" | "sink" => {
            follow(graph, stream, step.name, 0, step);
            Gives::Unknown
        }
        _ => return None,
    })
}
