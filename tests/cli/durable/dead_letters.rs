//! `--retry-after`, and `durable dead`, `resend` and `discard`.

use serde_json::{Value, json};

use super::{Home, member, parse_lines};

/// Has a member find its stdout closed when it prints this job.
fn fail(home: &Home, job: &str, terms: &[&str]) {
    let mut failing = home.broker.subscribe_unread(&member(terms));
    failing.close_stdout();
    home.broker.publish(&["-e", job, "--topic", "work"], "").check(0, &[], &[]);
    failing.ended().check(0, &[], &["ready"]);
}

#[test]
fn a_job_that_stdout_did_not_take_waits_out_a_pause_only_if_one_is_named() {
    let home = Home::start("");
    fail(&home, r#"{"n":1}"#, &["--retry-after", "1h"]);
    fail(&home, r#"{"n":2}"#, &[]);
    let again = parse_lines(&home.work(&["--count", "1", "--envelope"]).stdout);
    assert_eq!([&again[0]["n"], &again[0]["$attempt"]], [2, 2]);
    let listed = home.listed_when(|jobs| jobs["backlog"] == 1);
    assert_eq!(listed["retrying"], 1);
    home.work(&["--until-idle", "100ms"]).check(0, &[], &["ready"]);
}

#[test]
fn a_rejected_job_comes_again_after_its_pause() {
    let home = Home::start("");
    fail(&home, r#"{"n":1}"#, &["--retry-after", "500ms"]);
    home.work(&["--count", "1"]).check(0, &[r#"{"n":1}"#], &["ready"]);
}

#[test]
fn dead_letters_say_why_and_are_sent_again_or_discarded() {
    let home = Home::start("");
    let watcher = home.broker.subscribe(&["$topic = '$dead/jobs'", "--envelope"]);
    let bury = |job| {
        fail(&home, job, &["--retry-after", "1s", "--max-failures", "1"]);
        home.listed_when(|jobs| jobs["dead_letters"] == 1);
    };
    bury(r#"{"n":1,"$reason":"forged"}"#);
    let published: Value = watcher.printed(1)[0].parse().unwrap();
    assert_eq!(published["$reason"], "stdout was closed");
    assert_eq!(published["$attempts"], 1);
    let letter = json!({
        "reason": "stdout was closed", "attempts": 1, "topic": "work", "filters": [],
        "event": { "n": 1, "$reason": "forged" },
    });
    assert_eq!(parse_lines(&home.durable(&["dead", "jobs"]).stdout), [letter]);

    home.durable(&["resend", "jobs"]).check(0, &[], &["sent again: 1"]);
    home.work(&["--count", "1", "--select", "n"]).check(0, &[r#"{"n":1}"#], &["ready"]);
    bury(r#"{"n":2}"#);
    home.durable(&["discard", "jobs"]).check(0, &[], &["discarded: 1"]);
    home.durable(&["dead", "jobs"]).check(0, &[], &[]);
    home.work(&["--until-idle", "100ms"]).check(0, &[], &["ready"]);
    for action in ["dead", "resend", "discard", "filters"] {
        home.durable(&[action, "absent"]).check(1, &[], &["no broker within reach has"]);
    }
}
