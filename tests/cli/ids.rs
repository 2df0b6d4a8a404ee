//! `pub --id`, and the broker's settings for ids.

use rustix::process::Signal;
use tempfile::TempDir;

use crate::network::{Broker, numbered_events};
use crate::process::run;

#[test]
fn a_file_that_is_published_again_after_a_kill_adds_only_what_is_new() {
    let folder = TempDir::new().unwrap();
    let options = ["--data", folder.path().to_str().unwrap()];
    let broker = Broker::start("a", &options);
    broker.publish(&["--id", "n"], &numbered_events(1_000, 10)).check(0, &[], &[]);
    broker.process.signal(Signal::KILL);
    broker.process.killed();

    let broker = Broker::start("a", &options);
    let events = numbered_events(1_500, 10);
    broker.publish(&["--id", "n"], &events).check(0, &[], &[]);
    let history = broker.run("sub", &["TRUE", "--since", "1h", "--count", "1500"]);
    history.check(0, &events.lines().collect::<Vec<_>>(), &["ready"]);
    let report = broker.run("status", &[]).stdout;
    assert!(report.contains("1,500 of 1,000,000: 1,000 repeats dropped"), "{report}");
}

#[test]
fn a_row_without_a_usable_id_is_named_and_the_others_go_on() {
    let broker = Broker::start("a", &[]);
    let subscriber = broker.subscribe(&["TRUE"]);
    let rows = [
        r#"{"o":{"id":12}}"#,
        r#"{"o":{}}"#,
        r#"{"o":{"id":""}}"#,
        r#"{"o":{"id":1.5}}"#,
        r#"{"o":{"id":"12"}}"#,
        r#"{"o":{"id":"x"}}"#,
    ];
    let said = ["2: it has no `o.id`", "3: it has no `o.id`", "4: its `o.id` is neither text nor"];
    broker.publish(&["--id", "o.id", "--topic", "t"], &rows.join("\n")).check(3, &[], &said);
    assert_eq!(subscriber.printed(2), [rows[0], rows[5]]);
}

#[test]
fn the_id_is_read_after_set() {
    let broker = Broker::start("a", &[]);
    broker.publish(&["--id", "n", "--set", "n=once"], &numbered_events(3, 0)).check(0, &[], &[]);
    assert_eq!(broker.status()["ids"]["repeats"], 2);
}

#[test]
fn a_broker_says_when_it_forgets_ids_early() {
    let broker = Broker::start("a", &["--max-ids", "10", "--id-age", "1h"]);
    broker.publish(&["--id", "n"], &numbered_events(15, 0)).check(0, &[], &[]);
    broker.process.said("raise max-ids");
    assert_eq!(broker.status()["ids"]["evicted"], 5);
}

#[test]
fn settings_that_would_remember_nothing_are_refused() {
    run(".", &["broker", "--check", "--id-age", "0s"], "").check(2, &[], &["at least 1 s"]);
    run(".", &["broker", "--check", "--max-ids", "0"], "").check(2, &[], &["limit on ids"]);
}
