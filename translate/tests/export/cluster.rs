//! One JVM with Flink, which all tests share, and the comparison of its rows with the engine's.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;
use std::{env, fs};

use bfsiena_model::{Event, Filter};
use bfsiena_stream::Plan;
use bfsiena_stream::plan::Op;
use bfsiena_translate::export::{Format, Options, export};
use serde_json::Value;
use tempfile::TempDir;

use crate::plans;

/// It ends with this process, which closes its stdin.
static RUNNER: LazyLock<Mutex<Child>> = LazyLock::new(|| {
    let flink = PathBuf::from(env::var_os("BFSIENA_FLINK").expect("BFSIENA_FLINK is not set"));
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Duser.timezone=America/Lima"]);
    // Each job brings code of its own, and together they fill the default cache.
    java.arg("-XX:ReservedCodeCacheSize=240m");
    // Each line on stdout answers a job, so the JVM's warnings must go elsewhere.
    java.args(["-XX:+DisplayVMOutputToStderr", "-Xlog:disable", "-Xlog:all=warning:stderr"]);
    java.arg("-cp").arg(flink.join("lib/*")).arg("tests/export/Runner.java");
    java.current_dir(env!("CARGO_MANIFEST_DIR")).stdin(Stdio::piped()).stdout(Stdio::piped());
    Mutex::new(java.spawn().unwrap())
});

/// A plan and its events, which are JSON Lines.
pub struct Case<'a> {
    pub plan: Plan,
    pub events: &'a str,
    pub options: Options,
    pub format: Format,
}

impl<'a> Case<'a> {
    pub fn new(plan: Plan, events: &'a str) -> Self {
        Self { plan, events, options: plans::sampled(events), format: Format::FlinkSql }
    }

    pub fn in_java(self) -> Self {
        Self { format: Format::FlinkJava, ..self }
    }

    /// Asserts that Flink and the engine give the same rows, and returns how many.
    #[track_caller]
    pub fn compare(mut self) -> usize {
        let folder = TempDir::new().unwrap();
        let (plan, text) = self.prepare(folder.path());
        if let Err(causes) = submit(folder.path(), self.format, &text) {
            panic!("{text}\n{causes}");
        }
        let expected = plans::run(&self.plan, folder.path());
        for (output, expected) in plans::outputs(&plan).zip(&expected) {
            let parts = fs::read_dir(output).into_iter().flatten().map(|it| it.unwrap().path());
            let found = parts.flat_map(|part| plans::rows(&part)).collect();
            assert_same(found, expected.clone(), &text);
        }
        expected.iter().map(Vec::len).sum()
    }

    /// Why the job fails.
    pub fn failure(mut self) -> String {
        let folder = TempDir::new().unwrap();
        let (_, text) = self.prepare(folder.path());
        submit(folder.path(), self.format, &text).unwrap_err()
    }

    fn prepare(&mut self, folder: &Path) -> (Plan, String) {
        fs::write(folder.join("in.jsonl"), self.events).unwrap();
        for node in &mut self.plan.nodes {
            // The events need not be in order.
            if let Op::Subscribe { clock, .. } = &mut node.op {
                clock.lateness = Some(Duration::from_hours(24 * 400));
            }
        }
        let plan = plans::placed(&self.plan, folder, "flink");
        let text = export(&plan, self.format, &self.options).unwrap();
        let text = self.with_file_for_broker(&text, folder);
        (plan, text)
    }

    /// Keeps a streaming job as it is, but has a file give what the broker would send.
    fn with_file_for_broker(&self, script: &str, folder: &Path) -> String {
        let Some((before, rest)) = script.split_once("'connector' = 'bfsiena'") else {
            return script.into();
        };
        let (options, after) = rest.split_once("\n);").unwrap();
        let filter = options.lines().find_map(|line| line.strip_prefix("  'filter' = '"));
        let filter = filter.map(|it| it.trim_end_matches(',').strip_suffix('\'').unwrap());
        let filter = Filter::parse(&filter.unwrap_or("TRUE").replace("''", "'")).unwrap();
        let matches = |line: &&str| filter.matches(&Event::from_json(line).unwrap());
        let sent = folder.join("sent.jsonl");
        fs::write(&sent, self.events.lines().filter(matches).collect::<Vec<_>>().join("\n"))
            .unwrap();
        format!(
            "{before}'connector' = 'filesystem', 'path' = '{}', 'format' = 'json', \
             'json.timestamp-format.standard' = 'ISO-8601');{after}",
            sent.display()
        )
    }
}

fn submit(folder: &Path, format: Format, text: &str) -> Result<(), String> {
    let file = match format {
        Format::FlinkJava => {
            let (_, rest) = text.split_once("public final class ").unwrap();
            folder.join(rest.split_once(' ').unwrap().0).with_extension("java")
        }
        _ => folder.join("job.sql"),
    };
    fs::write(&file, text).unwrap();
    let mut runner = RUNNER.lock().unwrap_or_else(PoisonError::into_inner);
    writeln!(runner.stdin.as_mut().unwrap(), "{}", file.display()).unwrap();
    let mut answer = String::new();
    BufReader::new(runner.stdout.as_mut().unwrap()).read_line(&mut answer).unwrap();
    if answer == "ok\n" { Ok(()) } else { Err(answer) }
}

#[track_caller]
fn assert_same(mut found: Vec<Value>, mut expected: Vec<Value>, job: &str) {
    for rows in [&mut found, &mut expected] {
        rows.iter_mut().for_each(normalize);
        rows.sort_by_cached_key(|row| outline(row).to_string());
    }
    let mut differences = Vec::new();
    for (found, expected) in found.iter().zip(&expected) {
        let names = [found, expected].into_iter().flat_map(|row| row.as_object().unwrap().keys());
        let mut names: Vec<_> = names.filter(|&it| !is_close(&found[it], &expected[it])).collect();
        names.sort();
        names.dedup();
        let describe = |name| format!("{name}: {} for {}", found[name], expected[name]);
        differences.extend(names.into_iter().map(describe));
    }
    differences.truncate(20);
    let counts = [found.len(), expected.len()];
    assert!(
        differences.is_empty() && counts[0] == counts[1],
        "{job}\n{counts:?}\n{differences:#?}"
    );
}

/// Flink writes null for what is absent, and has no one order of members.
fn normalize(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.sort_keys();
            members.values_mut().for_each(normalize);
        }
        Value::Array(elements) => elements.iter_mut().for_each(normalize),
        _ => {}
    }
}

/// For sorting: text first, and then numbers, whose last digits may differ.
fn outline(row: &Value) -> Value {
    fn gather(value: &Value, texts: &mut Vec<Value>, numbers: &mut Vec<Value>) {
        match value {
            Value::Object(members) => members.values().for_each(|it| gather(it, texts, numbers)),
            Value::Array(elements) => elements.iter().for_each(|it| gather(it, texts, numbers)),
            Value::Number(n) => numbers.push(format!("{:.8e}", n.as_f64().unwrap() + 0.0).into()),
            other => texts.push(other.clone()),
        }
    }
    let (mut texts, mut numbers) = (Vec::new(), Vec::new());
    gather(row, &mut texts, &mut numbers);
    [texts, numbers].concat().into()
}

/// Flink rounds a sum of floats at each step, and the engine once.
fn is_close(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            let [a, b] = [a, b].map(|number| number.as_f64().unwrap());
            (a - b).abs() <= 1e-13 * b.abs()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_close(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| is_close(a, b))
        }
        _ => a == b,
    }
}
