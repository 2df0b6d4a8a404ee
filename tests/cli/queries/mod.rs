//! `bfsiena query` and `bfsiena pipeline`.

pub mod deployed;
pub mod duckdb;
mod flights;
mod history;
mod marks;
mod recording;
mod restarts;
mod survival;
mod times;
mod usage;
mod windows;

use std::fs;

use tempfile::TempDir;

use crate::network::Broker;
use crate::running::Running;

const COUNT: &str = "SELECT window_end, count(*) AS n FROM events GROUP BY TUMBLE(t, '10s')";
/// Confirms that small numbers are times in 1970, which would otherwise draw a warning.
const SECONDS: &str = "--time-format=s";

/// Starts a command that subscribes, and waits until it is ready.
#[track_caller]
fn ready(broker: &Broker, command: &[&str]) -> Running {
    let running = Running::start(crate::process::bfsiena(command).args(["-b", &broker.url]));
    assert_eq!(running.said("ready"), "ready");
    running
}

fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    folder
}

/// An event `{"t": TIME}` on each line.
fn at(times: &[u64]) -> String {
    times.iter().map(|time| format!("{{\"t\":{time}}}\n")).collect()
}

/// A row of [`COUNT`] in the first minute of 1970.
fn counted(end_s: u8, count: u64) -> String {
    format!(r#"{{"window_end":"1970-01-01T00:00:{end_s:02}Z","n":{count}}}"#)
}
