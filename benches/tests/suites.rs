//! The suites, for their output and not their figures. They measure the binary that `BFSIENA_BIN`
//! names, or else the one that `cargo test --workspace` has built.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tempfile::TempDir;

#[test]
#[cfg(feature = "paper")]
fn the_papers_evaluation_runs() {
    check_suite("paper", &["latency-datagrams", "overlap-events", "strategies", "stamps-test"]);
}

#[test]
#[ignore = "needs nats-server"]
fn the_comparison_with_peers_runs() {
    let against_nats = ["throughput-3-740", "publishers", "connections", "requests-100", "idle"];
    let others =
        ["latency-3", "data", "costly-near", "costly-far", "costly-between", "transit-10k", "pub"];
    let table = check_suite("peers", &[&against_nats[..], &others].concat());
    assert!(table.contains("bfsiena / NATS 2."), "{table}");
}

#[test]
#[ignore = "needs nats-server"]
fn every_kind_of_filter_is_measured() {
    let charts = ["match-20-words", "growth-polygon", "substrings-200", "mixed", "shared-rule"];
    check_suite("filters match-short growth substrings mixed shared subscribe", &charts);
}

#[test]
#[ignore = "needs DuckDB"]
#[cfg(feature = "streams")]
fn the_stream_engine_is_measured() {
    // The row against Flink starts three JVMs, so it is left to `.ci/release`.
    let charts = ["file", "file-memory", "maps", "sliding", "threads", "disorder"];
    check_suite("streams file maps sliding threads disorder", &charts);
}

#[test]
#[ignore = "needs nats-server"]
fn the_data_folder_is_measured() {
    let charts = ["synced", "replay", "restart", "restart-memory"];
    check_suite("storage synced replay restart", &charts);
}

#[test]
fn backlogs_are_measured() {
    let neighbours = ["neighbours-rate", "neighbours-p99", "neighbours-memory-p99"];
    let others = ["drain", "drain-restarted", "durables", "rules"];
    check_suite("backlog neighbours drain durables rules", &[&neighbours[..], &others].concat());
}

#[test]
#[ignore = "needs nats-server"]
fn a_work_queue_is_compared_with_jetstream() {
    let table = check_suite("backlog jobs", &["jobs"]);
    assert!(table.contains("bfsiena, synced / JetStream of NATS 2."), "{table}");
}

#[test]
#[ignore = "needs RabbitMQ"]
fn replay_is_compared_with_rabbitmq_or_its_absence_is_explained() {
    if std::env::var_os("BFSIENA_RABBITMQ").is_some() {
        check_suite("storage rabbitmq", &["rabbitmq-equality", "rabbitmq-range"]);
        return;
    }
    let ended = run(&mut suite("storage rabbitmq restart --brief"));
    assert_eq!(ended.status, Some(1), "{ended:?}");
    assert!(ended.stderr.contains("micromamba create"), "{ended:?}");
    assert!(ended.stdout.contains("from start to ready"), "{ended:?}");
}

#[test]
#[ignore = "needs mosquitto"]
#[cfg(feature = "gateways")]
fn the_gateways_are_measured() {
    check_suite("gateways", &["mqtt-qos0", "mqtt-qos1", "stalled", "stalled-flood"]);
}

#[test]
#[cfg(feature = "gateways")]
fn the_cost_of_a_console_is_measured() {
    check_suite("gateways console", &["console"]);
}

#[test]
fn an_unknown_row_or_a_missing_binary_is_refused() {
    for (options, status, said) in [
        ("peers latenzy", 2, "latency-3"),
        ("peers --bfsiena ./absent", 1, "cannot start ./absent"),
    ] {
        let ended = run(&mut suite(options));
        assert_eq!((ended.status, &ended.stdout[..]), (Some(status), ""), "{ended:?}");
        assert!(ended.stderr.contains(said), "{ended:?}");
    }
}

#[test]
fn a_server_in_the_path_wins_over_debians() {
    let folder = TempDir::new().unwrap();
    let server = folder.path().join("nats-server");
    fs::write(&server, "#!/bin/sh\necho 'the one in the path' >&2\n").unwrap();
    fs::set_permissions(&server, fs::Permissions::from_mode(0o700)).unwrap();
    let ended = run(suite("peers idle --brief").env("PATH", folder.path()));
    assert!(ended.stderr.contains("the one in the path"), "{ended:?}");
}

#[derive(Debug)]
struct Ended {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

fn suite(options: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bfsiena-benches"));
    command.args(options.split(' '));
    command
}

fn run(command: &mut Command) -> Ended {
    let output = command.output().unwrap();
    Ended {
        status: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

/// Runs the rows briefly, checks their files, and returns their table.
fn check_suite(suite_and_rows: &str, charts: &[&str]) -> String {
    let folder = TempDir::new().unwrap();
    let ended = run(suite(suite_and_rows).args(["--brief", "--out"]).arg(folder.path()));
    assert_eq!(ended.status, Some(0), "{ended:?}");
    let name = suite_and_rows.split(' ').next().unwrap();
    let read = |file: String| fs::read_to_string(folder.path().join(file)).unwrap();
    assert_eq!(read(format!("{name}.md")), ended.stdout);
    assert!(read(format!("{name}.json")).contains("\"median\""));
    for chart in charts {
        assert!(read(format!("{chart}.svg")).starts_with("<svg"), "{chart}");
    }
    ended.stdout
}
