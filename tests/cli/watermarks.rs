//! `bfsiena pub --time`, and what `sub` shows of pipelines.

use bfsiena_client::Client;
use bfsiena_model::Writer;
use serde_json::Value;

use crate::network::Broker;
use crate::running::Running;

#[test]
fn what_is_late_does_not_depend_on_batching() {
    let broker = Broker::start("a", &[]);
    let check = |options: &[&str], times: &str, expected: &str, said: &[&str]| {
        let subscriber = watch(&broker);
        let input: String = times.split(' ').map(|time| format!("{{\"t\":{time}}}\n")).collect();
        let events = input.lines().flat_map(|event| ["-e", event]);
        let format = if times.contains('"') { "%FT%R" } else { "s" };
        let clock = ["--time", "t", "--time-format", format];
        let args: Vec<_> = clock.iter().chain(options).copied().chain(events).collect();
        broker.publish(&args, "").check(0, &[], said);
        assert_eq!(story(&subscriber, expected.split(' ').count()), expected);
    };
    check(&[], "1 2 3 3", "<1> 1 2 3 3 <3> <end>", &[]);
    check(&[], "1 5 4 3 6", "<1> 1 5 <5> 4 3 6 <6> <end>", &[]);
    check(&["--lateness", "2s"], "1 9 7 6", "<-1> 1 9 7 <7> 6 <end>", &[]);
    check(&["--rate", "5"], "1 2 3", "<1> 1 2 <2> 3 <3> <end>", &[]);
    check(
        &["--time-zone", "+01:00"],
        r#""1970-01-01T01:01""#,
        r#"<60> "1970-01-01T01:01" <end>"#,
        &[],
    );
    check(&[], "1 null 2", "<1> 1 null 2 <2> <end>", &["-e: line 2: the time is missing"]);
    check(&[], "1 99999999999", "<1> 1 99999999999 <end>", &["line 2", "in the future"]);
}

#[test]
fn an_interrupted_publisher_withdraws_and_counts_only_events() {
    let broker = Broker::start("a", &[]);
    let (subscriber, counting) = (watch(&broker), broker.subscribe(&["TRUE", "--count", "2"]));
    let mut publisher = broker.publisher(&["--time", "t", "--advertise", "t > 0"]);
    publisher.write_line(r#"{"t":1}"#);
    publisher.write_line(r#"{"t":2}"#);
    subscriber.printed(4);
    publisher.stop().check(1, &[], &["interrupted; 2 confirmed"]);
    assert_eq!(story(&subscriber, 5), "<1> 1 2 <2> <end>");
    counting.ended().check(0, &[r#"{"t":1}"#, r#"{"t":2}"#], &["ready"]);
}

#[test]
fn lateness_needs_a_time() {
    let broker = Broker::start("a", &[]);
    broker.publish(&["--lateness", "1s"], "").check(2, &[], &["--time"]);
}

#[tokio::test]
async fn the_envelope_shows_what_pipelines_set() {
    let broker = Broker::start("a", &[]);
    let subscriber = broker.subscribe(&["TRUE", "--envelope"]);
    let mut writer = Writer::default();
    for (name, json) in [("via", r#"["p"]"#), ("partial", "true")] {
        writer.name(name);
        writer.json_value(json.as_bytes()).unwrap();
    }
    writer.end_envelope().unwrap();
    let event = writer.finish().unwrap();
    assert!(event.is_partial());
    let client = Client::connect(broker.url.as_str()).await.unwrap();
    client.publish(&event).await.unwrap();
    client.flush().await.unwrap();
    assert!(subscriber.printed(1)[0].ends_with(r#","$via":["p"],"$partial":true}"#));
}

/// A filter that names their topic gets watermarks as events.
fn watch(broker: &Broker) -> Running {
    broker.subscribe(&["$topic IS NULL OR $topic = '$watermark'"])
}

/// The times of the first items, with watermarks as `<seconds>`.
fn story(subscriber: &Running, count: usize) -> String {
    let tell = |line: &String| {
        let event: Value = serde_json::from_str(line).unwrap();
        match event.get("time_us").map(Value::as_i64) {
            Some(Some(time_us)) => format!("<{}>", time_us / 1_000_000),
            Some(None) => "<end>".into(),
            None => event["t"].to_string(),
        }
    };
    subscriber.printed(count).iter().map(tell).collect::<Vec<_>>().join(" ")
}
