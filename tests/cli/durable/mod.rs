//! Durable subscriptions from the command line: `sub --durable`, `durable`, and what shows of them.

mod backlogs;
mod dead_letters;
mod members;
mod owners;
mod restarts;
mod sets;

use std::fs;
use std::time::Instant;

use serde_json::Value;
use tempfile::TempDir;

use crate::network::{Broker, numbered_events};
use crate::process::{Ended, run};
use crate::running::PATIENCE;

/// Joins the durable subscription that most of these tests use.
const JOBS: [&str; 3] = ["n >= 0", "--durable", "jobs"];

/// A broker with a data folder.
struct Home {
    broker: Broker,
    folder: TempDir,
}

impl Home {
    fn start(config: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("broker.toml");
        fs::write(&file, format!("data = 'data'\n{config}")).unwrap();
        Self { broker: Broker::start("home", &["--config", file.to_str().unwrap()]), folder }
    }

    /// Starts one whose subscription [`JOBS`] has no member, and these events in its backlog.
    fn with_jobs(count: usize, pad_bytes: usize) -> Self {
        let home = Self::start("");
        home.work(&["--count", "0"]).check(0, &[], &["ready"]);
        home.broker.publish(&[], &numbered_events(count, pad_bytes)).check(0, &[], &[]);
        home.listed_when(|jobs| jobs["backlog"] == count);
        home
    }

    /// Runs a member of [`JOBS`] to its end.
    fn work(&self, args: &[&str]) -> Ended {
        self.broker.run("sub", &member(args))
    }

    fn durable(&self, args: &[&str]) -> Ended {
        run(".", &[&["durable"], args, &["-b", &self.broker.url]].concat(), "")
    }

    /// Lists its only durable subscription until that satisfies `holds`.
    #[track_caller]
    fn listed_when(&self, holds: impl Fn(&Value) -> bool) -> Value {
        let start = Instant::now();
        loop {
            let listed = self.durable(&["list", "--json"]).stdout.parse().unwrap();
            if holds(&listed) {
                return listed;
            }
            assert!(start.elapsed() < PATIENCE, "it stayed at {listed:#}");
        }
    }

    /// What `explain` says of an event.
    fn explain(&self, subscriber: &str, event: &str) -> String {
        self.broker.run("explain", &["--subscriber", subscriber, "-e", event]).stdout
    }
}

fn member<'a>(args: &[&'a str]) -> Vec<&'a str> {
    [&JOBS, args].concat()
}

fn parse_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| line.parse().unwrap()).collect()
}

/// The attribute `n` of each line.
fn numbers(text: &str) -> Vec<usize> {
    parse_lines(text).iter().map(|event| event["n"].as_u64().unwrap() as usize).collect()
}

#[track_caller]
fn check_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
