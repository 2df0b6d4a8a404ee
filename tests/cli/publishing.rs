//! `bfsiena pub`.

use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::network::{Broker, numbered_events};

const ONE: &str = r#"{"n":1}"#;
const TWO: &str = r#"{"n":2}"#;

#[test]
fn events_come_from_the_command_line_then_files_and_stdin() {
    let broker = Broker::start("a", &[]);
    let subscriber = broker.subscribe(&["n > 0", "--count", "4"]);
    broker.publish(&["-e", ONE], "stdin is not read").check(0, &[], &[]);
    broker.publish(&["-", "examples/weather.csv", "-e", TWO], "n\n1\n").check(0, &[], &[]);
    broker.publish(&["--type", "n=int"], r#"{"n": "2"}"#).check(0, &[], &[]);
    subscriber.ended().check(0, &[ONE, TWO, ONE, TWO], &["ready"]);
    assert_eq!(broker.status()["events_published"], 4 + 192);
}

#[test]
fn set_and_topic_amend_every_event() {
    let broker = Broker::start("a", &[]);
    let subscriber = broker.subscribe(&["$topic = 'lab'", "--count", "1"]);
    let settings = ["a=0", "zip=007", "a=[1]", "s=\"2\"", "t=1 2", "u=x=y", "v="];
    let mut args: Vec<_> = settings.into_iter().flat_map(|setting| ["--set", setting]).collect();
    args.extend(["--topic", "lab"]);
    broker.publish(&args, r#"{"a": null, "b": 2}"#).check(0, &[], &[]);
    let amended = r#"{"a":[1],"b":2,"zip":"007","s":"2","t":"1 2","u":"x=y","v":""}"#;
    subscriber.ended().check(0, &[amended], &["ready"]);
}

#[test]
fn rejected_rows_are_named_and_the_rest_goes_on() {
    let broker = Broker::start("a", &[]);
    let subscriber = broker.subscribe(&["TRUE", "--count", "4"]);
    let unreadable = broker.publish(&[], &format!("{ONE}\n{{oops\n{TWO}\n"));
    unreadable.check(3, &[], &["rejected: stdin: line 2: "]);
    let unadvertised = broker.publish(&["--advertise", "n < 5"], "n\n1\n7\n2\n");
    unadvertised.check(3, &[], &["rejected: stdin: line 3: ", "--advertise"]);
    subscriber.ended().check(0, &[ONE, TWO, ONE, TWO], &["ready"]);
}

#[test]
fn nothing_is_published_if_an_option_is_bad() {
    let broker = Broker::start("a", &[]);
    let publish = |args: &[&str]| broker.publish(&[&["-e", ONE], args].concat(), "");
    publish(&["-e", "[1]"]).check(2, &[], &["must be an object"]);
    publish(&["--advertise", "n = NULL"]).check(2, &[], &["IS NULL"]);
    publish(&["--set", "site"]).check(2, &[], &["ATTR=VALUE"]);
    publish(&["--rate", "0"]).check(2, &[], &["events a second"]);
    publish(&["--rate", "NaN"]).check(2, &[], &["events a second"]);
    publish(&["absent.csv"]).check(1, &[], &["cannot read absent.csv"]);
    publish(&[r#"{"n":1}"#]).check(1, &[], &["takes an event after -e"]);
    assert_eq!(broker.status()["events_published"], 0);
}

#[test]
fn what_came_before_a_fatal_error_is_confirmed() {
    let broker = Broker::start("a", &[]);
    broker.publish(&[], &format!("[{ONE}, {TWO},")).check(1, &[], &["cut short"]);
    assert_eq!(broker.status()["events_published"], 2);
}

#[test]
fn rate_spaces_the_events() {
    let broker = Broker::start("a", &[]);
    let start = Instant::now();
    broker.publish(&["--rate", "200"], &numbered_events(101, 0)).check(0, &[], &[]);
    assert!(start.elapsed() >= Duration::from_millis(500));
}

#[test]
fn a_live_pipe_is_not_held_up_and_a_signal_ends_it() {
    let broker = Broker::start("a", &[]);
    let (subscriber, mut publisher) = (broker.subscribe(&["TRUE"]), broker.publisher(&[]));
    publisher.write_line(ONE);
    assert_eq!(subscriber.printed(1), [ONE]);
    publisher.write_line(TWO);
    assert_eq!(subscriber.printed(2), [ONE, TWO]);
    publisher.stop().check(1, &[], &["interrupted; 2 confirmed"]);
}

#[test]
fn it_waits_for_a_broker_that_comes_back() {
    let folder = TempDir::new().unwrap();
    let url = format!("unix://{}/a.sock", folder.path().display());
    let broker = Broker::start_at(&url, "a", &[]);
    let mut publisher = broker.publisher(&[]);
    publisher.write_line(TWO);
    broker.status_when(|status| status["events_published"] == 1);
    broker.process.stop();
    publisher.said("connection lost");
    publisher.write_line(ONE);
    publisher.close_stdin();

    let broker = Broker::start_at(&url, "a", &[]);
    assert_eq!(publisher.ended().status, 0);
    assert_eq!(broker.status()["events_published"], 1);
}

#[test]
fn no_wait_leaves_a_slow_subscriber_with_a_gap() {
    let broker = Broker::start("a", &["--journal-size", "1MiB", "--backlog-memory", "1MiB"]);
    let mut subscriber = broker.subscribe_unread(&["TRUE"]);
    broker.publish(&["--no-wait"], &numbered_events(20_000, 1000)).check(0, &[], &[]);
    subscriber.read_stdout();
    subscriber.said("gap: ");
    assert_eq!(subscriber.stop().status, 3);
}

#[test]
#[ignore = "takes 30 s"]
fn it_gives_up_on_a_broker_that_stays_away() {
    let folder = TempDir::new().unwrap();
    let broker = Broker::start_at(&format!("unix://{}/a.sock", folder.path().display()), "a", &[]);
    let mut publisher = broker.publisher(&[]);
    publisher.write_line(ONE);
    broker.status_when(|status| status["events_published"] == 1);
    broker.process.stop();
    publisher.said("connection lost");
    publisher.write_line(ONE);
    publisher.write_line(TWO);
    publisher.ended().check(1, &[], &["gave up after 30s", "unconfirmed events: 2"]);
}
