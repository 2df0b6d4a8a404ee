//! Plans to export, and what the engine makes of them.

use std::fs;
use std::path::{Path, PathBuf};

use bfsiena_model::Event;
use bfsiena_stream::plan::{Input, Op};
use bfsiena_stream::{Binding, Format, Pipeline, Plan};
use bfsiena_translate::export::Options;
use serde_json::Value;

/// What ends or escapes a string, a name or a comment in SQL, Java, Rust, TOML or DOT.
pub const AWKWARD: &str =
    "a'b\"c`d\\e\\u0022\\u000a*/ /* -- // ;\n\n\r\t\"# &lt; \\N é😀\u{202e}\\";

/// A query that reads `in.jsonl`, and writes `out`.
pub fn query(sql: &str) -> Plan {
    bind(sql, vec!["in.jsonl".into()])
}

/// The same from a subscription.
pub fn live(sql: &str) -> Plan {
    bind(sql, Vec::new())
}

/// The nodes of a pipeline file, which follow one called `in` that reads `in.jsonl`.
pub fn pipeline(source_keys: &str, nodes: &str) -> Plan {
    let source = format!("{{ name = 'in', op = 'read', file = 'in.jsonl'{source_keys} }}");
    Plan::from_toml(&format!("version = 1\nnode = [{source},\n{nodes}]")).unwrap()
}

pub fn in_zone(zone: &str, plan: Plan) -> Plan {
    Plan { time_zone: Some(zone.into()), ..plan }
}

pub fn sampled(events: &str) -> Options {
    let mut options = Options::default();
    for line in events.lines() {
        options.sample.add(Event::from_json(line).unwrap().attributes());
    }
    options
}

/// Text in the filter language.
pub fn quoted(text: &str, quote: char) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &format!("{quote}{quote}")))
}

/// The plan with its input in `folder`, and its outputs in a folder of that.
pub fn placed(plan: &Plan, folder: &Path, outputs: &str) -> Plan {
    let mut plan = plan.clone();
    for node in &mut plan.nodes {
        match &mut node.op {
            Op::Read { files, .. } => files.iter_mut().for_each(|file| *file = folder.join(&file)),
            Op::Write { file, .. } => *file = folder.join(outputs).join(&file),
            _ => {}
        }
    }
    plan
}

pub fn outputs(plan: &Plan) -> impl Iterator<Item = &PathBuf> {
    plan.nodes.iter().filter_map(|node| match &node.op {
        Op::Write { file, .. } => Some(file),
        _ => None,
    })
}

/// The rows that the engine writes to each output, with the file in place of any subscription.
pub fn run(plan: &Plan, folder: &Path) -> Vec<Vec<Value>> {
    let mut plan = plan.clone();
    for node in &mut plan.nodes {
        if let Op::Subscribe { filter, clock, .. } = node.op.clone() {
            let (files, input) = (vec!["in.jsonl".into()], Input::default());
            node.op = Op::Read { files, filter, input, clock };
        }
    }
    let plan = placed(&plan, folder, "engine");
    fs::create_dir_all(folder.join("engine")).unwrap();
    Pipeline::from_plan(&plan, None).unwrap().run().unwrap();
    outputs(&plan).map(|file| rows(file)).collect()
}

pub fn rows(file: &Path) -> Vec<Value> {
    fs::read_to_string(file).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

fn bind(sql: &str, files: Vec<PathBuf>) -> Plan {
    let binding = Binding {
        until: None,
        correct_for: None,
        files,
        input: Input::default(),
        group: None,
        key: None,
        since: None,
        lateness: None,
        idle: None,
        skew: None,
        time_zone: None,
        results: Op::Write { file: "out".into(), format: Format::JsonLines },
        late: None,
    };
    Plan { name: "test".into(), ..binding.bind(Plan::from_sql(sql).unwrap()).unwrap() }
}
