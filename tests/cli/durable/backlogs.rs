//! The size of a backlog, its bounds, and what `status`, `durable list` and `explain` say of them.

use std::io::Write;
use std::thread;

use serde_json::{Value, json};

use super::{Home, check_has, member, numbers};
use crate::network::{Broker, numbered_events};

#[test]
fn the_backlog_counts_only_the_events_that_match() {
    let home = Home::with_jobs(25, 0);
    home.broker.publish(&[], &"{\"other\":true}\n".repeat(12_000)).check(0, &[], &[]);
    let listed = home.listed_when(|jobs| jobs["backlog_age_seconds"].as_f64() > Some(0.0));
    assert_eq!([&listed["backlog"], &listed["lag_events"]], [25, 0]);
    assert_eq!(home.broker.status()["backlog"]["events"], 25);

    let table = home.durable(&["list"]).stdout;
    let rows: Vec<Vec<_>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows[0][..6], ["name", "user", "broker", "members", "backlog", "oldest"]);
    assert_eq!(rows[1][..5], ["jobs", "-", "home", "0", "25"]);
    let status = home.broker.run("status", &["--subscriptions"]).stdout;
    check_has(&status, "on disk: 25 events, the oldest for ");
    check_has(&status, "durable jobs  wait, no members       25");

    let explained = home.explain("jobs", r#"{"n":1}"#);
    check_has(&explained, "ok    it would join the backlog on disk: 25 waiting");
    check_has(&explained, "stop  it has no members");
}

#[test]
fn a_reader_that_is_behind_shows_all_that_it_has_not_printed() {
    let home = Home::with_jobs(12_000, 100);
    assert_eq!(home.work(&["--count", "1000"]).stdout.lines().count(), 1_000);
    home.listed_when(|jobs| jobs["backlog"] == 11_000);

    let mut reader = home.broker.subscribe_unread(&member(&[]));
    let blocked = home.listed_when(|jobs| jobs["backlog"] != 11_000);
    assert!(blocked["backlog"].as_u64() > Some(10_000), "a pipe takes few: {blocked}");
    reader.read_stdout();
    home.listed_when(|jobs| jobs["backlog"] == 0);
    check_has(&home.explain("jobs", r#"{"n":1}"#), "ok    it would be delivered to one member");
}

#[test]
fn a_full_backlog_shows_and_the_rest_comes_from_the_journal() {
    let home = Home::start("backlog-size = '64KiB'");
    home.work(&["--count", "0"]).check(0, &[], &["ready"]);
    home.broker.publish(&[], &numbered_events(2_000, 1_000)).check(0, &[], &[]);
    home.broker.status_when(|status| status["backlog"]["full"] == 1);
    check_has(&home.broker.run("status", &[]).stdout, "1 full, so further events wait");
    check_has(&home.durable(&["list"]).stdout, "no members, full");
    check_has(&home.explain("jobs", r#"{"n":1}"#), "stop  its backlog is full");

    let ended = home.work(&["--count", "2000"]);
    assert_eq!((ended.status, numbers(&ended.stdout)), (0, Vec::from_iter(0..2_000)));
    home.broker.status_when(|status| status["backlog"]["full"] == 0);
}

#[test]
fn flags_replace_the_keys_that_size_the_backlogs() {
    let sizes = |status: Value| {
        json!(["disk_capacity_bytes", "memory_capacity_bytes"].map(|key| &status["backlog"][key]))
    };
    let Home { broker, folder } = Home::start("backlog-disk = '3MiB'\nbacklog-memory = '2MiB'");
    assert_eq!(sizes(broker.status()), json!([3 << 20, 2 << 20]));
    drop(broker);
    let file = folder.path().join("broker.toml");
    let flags = ["--backlog-disk", "5MiB", "--backlog-memory", "4MiB"];
    let broker =
        Broker::start("home", &[&flags[..], &["--config", file.to_str().unwrap()]].concat());
    assert_eq!(sizes(broker.status()), json!([5 << 20, 4 << 20]));
}

#[test]
fn explain_tells_of_held_publishers_only_for_events_that_would_be_held() {
    let home = Home::start("backlog-size = '1MiB'");
    let _sluggard = home.broker.subscribe_unread(&member(&[]));
    let _bystander = home.broker.subscribe(&["is_news", "--name", "bystander"]);
    let mut publisher = home.broker.publisher(&[]);
    let mut stdin = publisher.take_stdin();
    thread::spawn(move || stdin.write_all(numbered_events(40_000, 1_000).as_bytes()));
    home.broker
        .status_when(|status| status["journal"]["held_by"] == json!(["durable jobs at home"]));

    let apart = home.explain("bystander", r#"{"is_news":true}"#);
    let shared = home.explain("bystander", r#"{"is_news":true,"n":1}"#);
    assert!(apart.ends_with("ok    it would be delivered\n"), "{apart}");
    check_has(&shared, "stop  publishers of such events at home are held back by durable jobs");
}
