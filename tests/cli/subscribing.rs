//! `bfsiena sub`.

use std::fs;

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::network::{Broker, numbered_events};
use crate::process::{bfsiena, run};
use crate::running::Running;

const ONE: &str = r#"{"n":1}"#;
const TWO: &str = r#"{"n":2}"#;

/// Of 1 KB each: more than a subscription's buffer and a pipe hold.
const FLOOD: usize = 20_000;

#[test]
fn it_ends_on_a_count_on_silence_or_on_a_signal() {
    let broker = Broker::start("a", &[]);
    broker.subscribe(&["TRUE", "--count", "0"]).ended().check(0, &[], &["ready"]);
    broker.subscribe(&["TRUE", "--until-idle", "50ms"]).ended().check(0, &[], &["ready"]);

    let counting = broker.subscribe(&["TRUE", "--count", "1"]);
    let signalled = [Signal::INT, Signal::TERM].map(|signal| (signal, broker.subscribe(&["TRUE"])));
    broker.publish(&[], "n\n1\n2\n").check(0, &[], &[]);
    counting.ended().check(0, &[ONE], &["ready"]);
    for (signal, subscriber) in signalled {
        subscriber.signal(signal);
        subscriber.ended().check(0, &[ONE, TWO], &["ready"]);
    }
}

#[test]
fn each_event_puts_off_until_idle() {
    let broker = Broker::start("a", &[]);
    let subscriber = broker.subscribe(&["TRUE", "--until-idle", "3s"]);
    let events = numbered_events(40, 0);
    broker.publish(&["--rate", "10"], &events).check(0, &[], &[]);
    subscriber.ended().check(0, &events.lines().collect::<Vec<_>>(), &["ready"]);
}

#[test]
fn a_closed_stdout_ends_it_quietly() {
    let broker = Broker::start("a", &[]);
    let mut subscriber = broker.subscribe_unread(&["TRUE"]);
    subscriber.close_stdout();
    // A process that another test is just starting may hold the pipe open for a moment.
    let _publisher = broker.publisher(&["--rate", "20", "examples/weather.csv"]);
    let ended = subscriber.ended();
    assert_eq!((ended.status, &*ended.stderr), (0, "ready\n"));
}

#[test]
fn bad_options_are_refused() {
    let broker = Broker::start("a", &[]);
    let sub = |args: &[&str]| run(".", &[&["sub", "-b", &broker.url], args].concat(), "");
    sub(&[]).check(2, &[], &["<FILTER>"]);
    sub(&["n = NULL"]).check(2, &[], &["^^^", "IS NULL"]);
    sub(&["TRUE", "--filters", "f"]).check(2, &[], &["cannot be used with"]);
    sub(&["--filters", "absent.txt"]).check(2, &[], &["cannot read absent.txt"]);
    sub(&["TRUE", "--until-idle", "5"]).check(2, &[], &["with a unit"]);
    sub(&["TRUE", "--select", "a b"]).check(2, &[], &["\"odd name\""]);
    sub(&["TRUE", "--select", "a,a"]).check(2, &[], &["twice"]);
    sub(&["TRUE", "--on-slow", "latest"]).check(2, &[], &["--key"]);
    sub(&["TRUE", "--key", "n"]).check(2, &[], &["--on-slow latest"]);
}

#[test]
fn a_file_of_filters_labels_matches_by_line() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("filters");
    fs::write(&file, "n > 0\r\n\r\nn = 2\r\nn < 0\r\n").unwrap();
    let broker = Broker::start("a", &[]);
    let subscriber =
        broker.subscribe(&["--filters", file.to_str().unwrap(), "--count", "2", "--select", "n"]);
    broker.publish(&[], "n,s\n0,a\n1,b\n2,c\n").check(0, &[], &[]);
    let matches = [
        r#"{"filter":1,"event":{"n":1}}"#,
        r#"{"filter":1,"event":{"n":2}}"#,
        r#"{"filter":3,"event":{"n":2}}"#,
    ];
    subscriber.ended().check(0, &matches, &["ready"]);
}

#[test]
fn many_filters_that_no_index_takes_get_a_warning_and_their_events() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("filters");
    let costly = (1..=40).map(|n| format!("a = b * {n}\n"));
    fs::write(&file, "a < 0\n".to_owned() + &costly.collect::<String>()).unwrap();
    let broker = Broker::start("a", &[]);
    let subscriber = broker.subscribe(&["--filters", file.to_str().unwrap(), "--count", "1"]);
    broker.publish(&[], "a,b\n1,2\n6,2\n").check(0, &[], &[]);
    let said = ["no index takes the filter on line 2 and 39 more", "ready"];
    subscriber.ended().check(0, &[r#"{"filter":4,"event":{"a":6,"b":2}}"#], &said);
}

#[test]
fn a_hangup_reads_the_file_of_filters_again_unless_it_has_a_mistake() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("filters");
    fs::write(&file, "n = 1\nn = 2\nn = 3\n").unwrap();
    let broker = Broker::start("a", &[]);
    let subscriber = broker.subscribe(&["--filters", file.to_str().unwrap(), "--count", "6"]);
    for (filters, said) in [
        ("n = 1\nn = NULL\n", "has 1 bad line"),
        ("\nn = 2\nn = 4\nn = 5\n", "reloaded: 2 new or changed, 1 removed; ready"),
    ] {
        fs::write(&file, filters).unwrap();
        subscriber.signal(Signal::HUP);
        subscriber.said(said);
        broker.publish(&[], "n\n1\n2\n3\n4\n5\n").check(0, &[], &[]);
    }
    let matches = [(1, 1), (2, 2), (3, 3), (2, 2), (3, 4), (4, 5)]
        .map(|(line, n)| format!(r#"{{"filter":{line},"event":{{"n":{n}}}}}"#));
    let matches = matches.each_ref().map(String::as_str);
    subscriber.ended().check(0, &matches, &["line 2", "reload failed"]);
}

#[test]
fn select_takes_the_topic_of_events_that_have_one() {
    let broker = Broker::start("a", &[]);
    let subscriber = broker.subscribe(&["TRUE", "--count", "2", "--select", "$topic,n"]);
    broker.publish(&["--topic", "lab"], r#"{"n":1}"#).check(0, &[], &[]);
    broker.publish(&[], r#"{"n":2,"$topic":"forged"}"#).check(0, &[], &[]);
    subscriber.ended().check(0, &[r#"{"$topic":"lab","n":1}"#, r#"{"n":2}"#], &["ready"]);
}

#[test]
fn select_and_envelope_shape_the_output() {
    let broker = Broker::start("a", &[]);
    let selecting = broker.subscribe(&["TRUE", "--count", "1", "--select", r#"b.c[1], "x,y",z,a"#]);
    let enveloped = broker.subscribe(&["TRUE", "--count", "1", "--envelope"]);
    let event = r#"{"a":1,"b":{"c":[2,3]},"x,y":null,"$user":"root"}"#;
    broker.publish(&["-e", event, "--topic", "lab"], "").check(0, &[], &[]);

    selecting.ended().check(0, &[r#"{"b.c[1]":3,"x,y":null,"a":1}"#], &["ready"]);
    let event: Value = serde_json::from_str(&enveloped.ended().stdout).unwrap();
    let names: Vec<_> = event.as_object().unwrap().keys().collect();
    assert_eq!(names, ["a", "b", "x,y", "$time", "$publisher", "$topic"]);
    assert_eq!(event["$topic"], "lab");
    event["$time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
}

#[test]
fn ready_partial_names_a_silent_broker() {
    let [a, b] = Broker::chain(["a", "b"], &[]);
    b.process.signal(Signal::STOP);
    let subscriber = Running::start(&mut a.client("sub", &["TRUE", "--deadline", "200ms"]));
    assert_eq!(subscriber.said("ready"), "ready partial: no answer from b");
}

#[test]
fn wait_loses_nothing_while_the_journal_lasts() {
    let [a, b] = Broker::chain(["a", "b"], &[]);
    let mut subscriber = b.subscribe_unread(&["TRUE", "--count", &FLOOD.to_string()]);
    let events = numbered_events(FLOOD, 1000);
    a.publish(&[], &events).check(0, &[], &[]);
    subscriber.read_stdout();
    let ended = subscriber.ended();
    assert_eq!((ended.status, &*ended.stderr), (0, "ready\n"));
    assert!(ended.stdout == events);
}

#[test]
fn drop_accounts_for_every_event_that_it_skips() {
    let broker = Broker::start("a", &[]);
    let args = ["TRUE", "--on-slow", "drop", "--notices", "--select", "n"];
    let mut subscriber = broker.subscribe_unread(&args);
    // Only `n` is printed, so it takes many events to fill the pipe.
    let count = 2 * FLOOD;
    broker.publish(&[], &numbered_events(count, 1000)).check(0, &[], &[]);
    subscriber.read_stdout();
    subscriber.said("gap: ");
    let ended = subscriber.stop();
    assert_eq!(ended.status, 3);

    let mut next = 0;
    for item in ended.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        if item["$notice"] == "gap" {
            assert_eq!(item["cause"], "slow");
            next += item["missed"].as_u64().unwrap();
        } else {
            assert_eq!(item["n"], next);
            next += 1;
        }
    }
    assert_eq!(next, count as u64);
}

#[test]
fn latest_keeps_the_newest_event_without_a_gap() {
    let broker = Broker::start("a", &[]);
    let mut subscriber = broker.subscribe_unread(&["TRUE", "--on-slow", "latest", "--key", "pad"]);
    let events = numbered_events(FLOOD, 1000);
    broker.publish(&[], &events).check(0, &[], &[]);
    subscriber.read_stdout();
    let ended = subscriber.stop();
    assert_eq!((ended.status, &*ended.stderr), (0, "ready\n"));
    assert!(ended.stdout.lines().count() < FLOOD);
    assert_eq!(ended.stdout.lines().last(), events.lines().last());
}

#[test]
fn it_moves_to_the_next_broker_and_says_so() {
    let [a, b] = Broker::chain(["a", "b"], &[]);
    let both = format!("{},{}", b.url, a.url);
    let subscriber = Running::start(&mut bfsiena(&["sub", "-b", &both, "TRUE", "--count", "2"]));
    subscriber.said("ready");
    a.publish(&["-e", ONE], "").check(0, &[], &[]);
    subscriber.printed(1);
    b.process.stop();
    subscriber.said("reconnected to a");
    a.publish(&["-e", TWO], "").check(0, &[], &[]);
    subscriber.ended().check(0, &[ONE, TWO], &["ready"]);
}

#[test]
fn until_idle_waits_for_filters_to_be_put_back() {
    let folder = TempDir::new().unwrap();
    let rules = folder.path().join("rules.txt");
    let unmet = (1..150_000).map(|n| format!("t REGEXP 'rule{n}.*end'\n"));
    std::fs::write(&rules, unmet.collect::<String>() + "TRUE\n").unwrap();
    let [a, b] = Broker::chain(["a", "b"], &[]);
    let both = format!("{},{}", b.url, a.url);
    let args = ["sub", "-b", &both, "--filters", rules.to_str().unwrap(), "--until-idle", "2s"];
    let subscriber = Running::start(&mut bfsiena(&args));
    subscriber.said("ready");
    b.process.stop();
    a.publish(&["-e", ONE], "").check(0, &[], &[]);
    let ended = subscriber.ended();
    assert_eq!((ended.status, ended.stdout.lines().count()), (0, 1), "{}", ended.stderr);
}

#[test]
fn silence_without_a_broker_is_a_failure() {
    let folder = TempDir::new().unwrap();
    let broker = Broker::start_at(&format!("unix://{}/a.sock", folder.path().display()), "a", &[]);
    let subscriber = broker.subscribe(&["TRUE", "--until-idle", "3s"]);
    drop(broker);
    subscriber.ended().check(1, &[], &["connection lost", "without a broker"]);
}

#[test]
fn a_signal_ends_it_even_if_stdout_is_blocked() {
    let broker = Broker::start("a", &[]);
    let subscriber = broker.subscribe_unread(&["TRUE"]);
    broker.publish(&[], &numbered_events(2000, 1000)).check(0, &[], &[]);
    assert_eq!(subscriber.stop().status, 1);
}

#[test]
#[ignore = "takes 35 s"]
fn a_blocked_stdout_does_not_cost_the_connection() {
    let broker = Broker::start("a", &[]);
    let mut subscriber = broker.subscribe_unread(&["TRUE", "--count", "3500"]);
    // Longer than the 30 s for which a broker bears a silent client.
    broker.publish(&["--rate", "100"], &numbered_events(3500, 1000)).check(0, &[], &[]);
    subscriber.read_stdout();
    let ended = subscriber.ended();
    assert_eq!((ended.status, &*ended.stderr), (0, "ready\n"));
}
