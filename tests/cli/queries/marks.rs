//! What sinks make of live results: their marks, their topic, and the file of an earlier run.

use std::fs;

use serde_json::json;

use super::deployed::deploy;
use super::{COUNT, at, counted, folder_with, ready};
use crate::network::Broker;

#[test]
fn a_correction_is_marked_in_every_layout_and_for_subscribers() {
    let broker = Broker::start("a", &[]);
    let sql = "SELECT window_end, count(*) AS n FROM events WHERE t > 0 GROUP BY TUMBLE(t, '10s')";
    let [jsonl, csv, table] =
        ["jsonl", "csv", "table"].map(|layout| ready(&broker, &["query", sql, "--output", layout]));
    deploy(&broker, "p", sql, &[]).check(0, &[], &["ready"]);
    let subscriber = broker.subscribe(&["$topic = 'p'"]);
    let total = "SELECT sum(n) AS n FROM events WHERE $topic = 'p' GROUP BY TUMBLE(events.window_end, '1m')";
    let downstream = ready(&broker, &["query", total]);

    broker.publish(&[], &at(&[1, 16])).check(0, &[], &[]);
    for (reader, lines) in [(&jsonl, 1), (&csv, 2), (&table, 3), (&subscriber, 1)] {
        reader.printed(lines);
    }
    broker.publish(&[], &at(&[2])).check(0, &[], &[]);
    let rows = [counted(10, 1), counted(10, 2).replace('}', r#","$correction":true}"#)];
    assert_eq!(jsonl.printed(2), rows);
    assert_eq!(subscriber.printed(2), rows);
    let end = "1970-01-01T00:00:10Z";
    let header = "window_end,n,$partial,$correction".to_owned();
    assert_eq!(
        csv.printed(3),
        [header, format!("{end},1,false,false"), format!("{end},2,false,true")]
    );
    assert_eq!(table.printed(4)[3], format!("{end}  2  (correction)"));
    downstream.said("another pipeline has corrected a result");
    assert_eq!(jsonl.stop().status, 0);
}

#[test]
fn a_window_that_began_before_its_subscription_is_partial() {
    let broker = Broker::start("a", &[]);
    let sql = "SELECT count(*) AS n FROM events GROUP BY HOP(t, '4s', '2s')";
    let query = ready(&broker, &["query", sql, "--lateness", "0s", "--idle", "100ms"]);
    let began_ms = jiff::Timestamp::now().as_millisecond() as u64;
    broker.publish(&[], &at(&[began_ms, began_ms + 6000])).check(0, &[], &[]);
    let rows = query.printed(4);
    assert_eq!([&rows[0], &rows[3]], [r#"{"n":1,"$partial":true}"#, r#"{"n":1}"#]);
    assert_eq!(query.stop().status, 0);
}

#[test]
fn a_backlog_from_before_the_subscription_gives_partial_rows() {
    let broker = Broker::start("a", &[]);
    let query = ready(&broker, &["query", COUNT]);
    let now_ms = jiff::Timestamp::now().as_millisecond() as u64;
    broker.publish(&[], &at(&[now_ms + 1000, now_ms - 60_000])).check(0, &[], &[]);
    let row = &query.printed(1)[0];
    assert!(row.contains(r#""n":1,"$partial":true"#), "{row}");
}

#[test]
fn results_do_not_appear_under_the_topic_of_their_event() {
    let broker = Broker::start("a", &[]);
    let sql = "SELECT temp * 2 AS temp FROM events WHERE $topic LIKE 'car/%'";
    deploy(&broker, "double", sql, &[]).check(0, &[], &["ready"]);
    let subscriber = broker.subscribe(&["temp > 0", "--select", "$topic,temp"]);
    broker.publish(&["--topic", "car/7", "-e", r#"{"temp":4}"#], "").check(0, &[], &[]);
    let expected = [("car/7", 4), ("double", 8)];
    let expected =
        expected.map(|(topic, temp)| json!({ "$topic": topic, "temp": temp }).to_string());
    assert_eq!(subscriber.printed(2), expected);
}

#[test]
fn an_archive_of_live_events_grows_with_each_run() {
    let (broker, folder) = (Broker::start("a", &[]), folder_with(&[("t.jsonl", "{\"t\":0}")]));
    let [jsonl, csv, plan, kept] =
        ["t.jsonl", "t.csv", "plan.toml", "kept"].map(|name| folder.path().join(name));
    let text = format!(
        "version = 1\nnode = [{{ name = 'in', op = 'subscribe' }},
        {{ name = 'a', op = 'write', from = 'in', file = {jsonl:?} }},
        {{ name = 'b', op = 'write', from = 'in', file = {csv:?} }},
        {{ name = 'c', op = 'write', from = 'in' }}]"
    );
    fs::write(&plan, text).unwrap();
    let checkpoint = ["--checkpoint", kept.to_str().unwrap()];
    for (time, options) in [(1, &[][..]), (2, &[]), (3, &checkpoint), (4, &checkpoint)] {
        let archiver =
            ready(&broker, &[&["pipeline", "run", plan.to_str().unwrap()], options].concat());
        broker.publish(&[], &at(&[time])).check(0, &[], &[]);
        archiver.printed(1);
        assert_eq!(archiver.stop().status, 0);
    }
    assert_eq!(fs::read_to_string(jsonl).unwrap(), at(&[0, 1, 2, 3, 4]));
    assert_eq!(fs::read_to_string(csv).unwrap(), "t\n1\n2\n3\n4\n");
}

#[test]
fn lateness_turns_corrections_off_unless_they_are_asked_for() {
    let broker = Broker::start("a", &[]);
    let strict = ready(&broker, &["query", COUNT, "--lateness", "0s"]);
    let lenient = ready(&broker, &["query", COUNT, "--lateness", "0s", "--correct-for", "1m"]);
    broker.publish(&[], &at(&[1, 10])).check(0, &[], &[]);
    lenient.printed(1);
    broker.publish(&[], &at(&[2])).check(0, &[], &[]);
    assert!(lenient.printed(2)[1].contains("$correction"));
    strict.said("late: ");
    assert_eq!([strict.stop().status, lenient.stop().status], [3, 0]);
}
