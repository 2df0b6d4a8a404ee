//! Deployed pipelines that are replaced, meet a full disk, or strain their broker.

use std::fs;
use std::process::{Command, Stdio};

use rustix::process::{Resource, Rlimit, prlimit};
use serde_json::json;
use tempfile::TempDir;

use super::deployed::{deploy, list_when};
use super::{at, folder_with};
use crate::network::Broker;
use crate::process::run;

const COUNT: &str = "SELECT count(*) AS n FROM events WHERE t > 0 GROUP BY TUMBLE(t, '10s')";

#[test]
fn a_replacement_keeps_what_fits_and_says_what_does_not() {
    let data = TempDir::new().unwrap();
    for options in [&[][..], &["--data", data.path().to_str().unwrap()]] {
        let broker = Broker::start("a", options);
        let rows = broker.subscribe(&["n > 0", "--select", "$topic,n"]);
        let publish = |times: &[u64]| broker.publish(&[], &at(times)).check(0, &[], &[]);
        deploy(&broker, "p", COUNT, &[]).check(0, &[], &["ready"]);
        publish(&[1, 2]);
        let replaced = deploy(&broker, "p", COUNT, &["--replace", "--topic", "q", "--idle", "1h"]);
        assert_eq!(replaced.stderr, "deployed p\nready\n");
        publish(&[3, 15]);
        assert_eq!(rows.printed(1), [r#"{"$topic":"q","n":3}"#]);

        let other = COUNT.replace("count(*)", "max(t)");
        deploy(&broker, "p", &other, &["--replace"]).check(0, &[], &["`window`", "is dropped"]);
        publish(&[16, 21, 35]);
        let expected = [r#"{"$topic":"p","n":16,"$partial":true}"#, r#"{"$topic":"p","n":21}"#];
        assert_eq!(rows.printed(3)[1..], expected);
    }
}

#[test]
fn a_replacement_without_an_end_does_not_wait_for_one() {
    let broker = Broker::start("a", &[]);
    let rows = broker.subscribe(&["n > 0"]);
    let until = ["--since", "1h", "--until", "2999-01-01T00:00:00Z"];
    deploy(&broker, "p", COUNT, &until).check(0, &[], &["ready"]);
    deploy(&broker, "p", COUNT, &["--replace"]).check(0, &[], &["is dropped"]);
    broker.publish(&[], &at(&[1, 15])).check(0, &[], &[]);
    assert_eq!(rows.printed(1), [r#"{"n":1}"#]);
}

#[test]
fn no_event_falls_between_a_pipeline_and_its_replacement() {
    let broker = Broker::start("a", &[]);
    let copy = |round: u8| format!("SELECT t AS n FROM events WHERE t > -{round}");
    deploy(&broker, "p", &copy(1), &[]).check(0, &[], &["ready"]);
    let rows = broker.subscribe(&["n >= 0"]);
    let mut publisher = broker.publisher(&["--rate", "2000"]);
    let times: Vec<_> = (0..3000).collect();
    publisher.write_line(at(&times).trim_end());
    rows.printed(1);
    (2..7).for_each(|round| {
        deploy(&broker, "p", &copy(round), &["--replace"]).check(0, &[], &["ready"])
    });
    let expected: Vec<_> = times.iter().map(|n| json!({ "n": n }).to_string()).collect();
    assert_eq!(rows.printed(times.len()), expected);
}

/// A limit on the size of files stands in for a full disk.
#[test]
fn a_pipeline_goes_on_when_the_disk_has_room_again() {
    let (folder, edge) = (TempDir::new().unwrap(), Broker::start("edge", &[]));
    let script = r#"trap '' XFSZ; exec "$0" broker --listen 127.0.0.1:0 --data . --peer "$1""#;
    let mut shell = Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_bfsiena"), &edge.url]).current_dir(&folder);
    let home = Broker::spawn(shell.stdout(Stdio::piped()).stderr(Stdio::piped()));
    let limit_files = |current| {
        prlimit(Some(home.process.pid()), Resource::Fsize, Rlimit { current, maximum: None })
            .unwrap()
    };
    home.wait_for_brokers(2);
    let rows = edge.subscribe(&["n > 0"]);
    deploy(&home, "p", COUNT, &[]).check(0, &[], &["ready"]);
    edge.publish(&[], &at(&[1, 2])).check(0, &[], &[]);
    limit_files(Some(0));
    edge.publish(&[], &at(&[3, 15])).check(0, &[], &[]);
    list_when(&home, |list| {
        list[0]["error"].as_str().is_some_and(|it| it.contains("goes on by itself"))
    });
    limit_files(None);
    edge.publish(&[], &at(&[25])).check(0, &[], &[]);
    assert_eq!(rows.printed(2), [r#"{"n":3}"#, r#"{"n":1}"#]);
}

#[test]
fn a_pipeline_that_its_broker_keeps_dying_of_waits_to_be_deployed_again() {
    let data = TempDir::new().unwrap();
    let start = || Broker::start("a", &["--data", data.path().to_str().unwrap()]);
    let broker = start();
    deploy(&broker, "p", COUNT, &[]).check(0, &[], &["ready"]);
    broker.publish(&[], &at(&[1])).check(0, &[], &[]);
    assert_eq!(broker.process.stop().status, 0);
    let shelf = fs::read_dir(data.path().join("pipelines")).unwrap().next().unwrap().unwrap();
    fs::write(shelf.path().join("deaths"), "2").unwrap();

    let broker = start();
    list_when(&broker, |list| {
        list[0]["error"].as_str().is_some_and(|it| it.contains("died 2 times"))
    });
    let rows = broker.subscribe(&["n > 0"]);
    broker.publish(&[], &at(&[2, 15])).check(0, &[], &[]);
    deploy(&broker, "p", COUNT, &["--replace"]).check(0, &[], &["ready"]);
    assert_eq!(rows.printed(1), [r#"{"n":2}"#]);
    assert!(!shelf.path().join("deaths").exists());
}

#[test]
fn the_largest_pipeline_fails_before_all_together_fill_the_broker() {
    let script = r#"ulimit -d 2000000; exec "$0" broker --listen 127.0.0.1:0"#;
    let mut shell = Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_bfsiena")]);
    let broker = Broker::spawn(shell.stdout(Stdio::piped()).stderr(Stdio::piped()));
    // Each stays below its own limit.
    let hoard = |condition: &str| {
        format!(
            "SELECT pad, n, count(*) FROM events WHERE {condition} GROUP BY pad, n, TUMBLE('1000d')"
        )
    };
    deploy(&broker, "large", &hoard("k >= 0"), &[]).check(0, &[], &["ready"]);
    deploy(&broker, "small", &hoard("k < 5"), &[]).check(0, &[], &["ready"]);
    broker.publish(&[], &crowd(3800, 100_000)).check(0, &[], &[]);
    let list = list_when(&broker, |list| list[0]["state"] == "failed");
    assert!(list[0]["error"].as_str().unwrap().contains("a quarter of its memory"), "{list}");
    assert_eq!(list[1]["state"], "running");
}

const SELF_JOIN: &str = "FROM events a JOIN events b ON a.k = b.k \
                         AND b.t BETWEEN a.t - INTERVAL 1 MINUTE AND a.t + INTERVAL 1 MINUTE";

/// Events of one second with ten keys, each of which pairs with all of its key.
fn crowd(count: usize, pad_bytes: usize) -> String {
    let pad = "x".repeat(pad_bytes);
    (0..count)
        .map(|n| format!("{}\n", json!({ "k": n % 10, "t": 1, "n": n, "pad": pad })))
        .collect()
}

#[test]
fn the_pairs_of_a_join_leave_in_bounded_bundles() {
    let broker = Broker::start("a", &[]);
    // The pairs are 400,000 of 8 kB, and all but a few are dropped once they have been made.
    let plan = "version = 1\nname = 'pairs'\nnode = [
        { name = 'in', op = 'subscribe', where = 'k >= 0', time = 't' },
        { name = 'pair', op = 'join', from = ['in', 'in'], key = 'k', within = ['-1m', '1m'], as = ['a', 'b'] },
        { name = 'last', op = 'filter', from = 'pair', where = 'a.n = 1999 AND b.n = 1999' },
        { name = 'small', op = 'map', from = 'last', select = { done = 'a.n' } },
        { name = 'out', op = 'publish', from = 'small' }]";
    let folder = folder_with(&[("pairs.toml", plan)]);
    run(&folder, &["pipeline", "deploy", "pairs.toml", "-b", &broker.url], "").check(
        0,
        &[],
        &["ready"],
    );
    broker.publish(&[], &crowd(2000, 4000)).check(0, &[], &[]);
    list_when(&broker, |list| list[0]["stats"]["operators"][1]["events_out"] == 400_000);
    let peak = broker.process.peak_memory_bytes();
    assert!(peak < 500 << 20, "{peak}");
}

#[test]
fn a_join_that_has_to_pause_gives_the_same_rows_with_any_threads() {
    let folder = folder_with(&[("crowd.jsonl", &crowd(1500, 1000))]);
    let sql = format!("SELECT a.n AS a, b.n AS b {SELF_JOIN}");
    let [one, four] = ["1", "4"]
        .map(|n| run(&folder, &["query", &sql, "crowd.jsonl", "--threads", n], "").stdout);
    assert!(one.lines().count() == 10 * 150 * 150 && one == four);
}
