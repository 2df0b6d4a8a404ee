//! Work queues, durable sets and ids on a WebSocket.

use std::time::Instant;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::sockets::Socket;
use super::start;
use crate::network::Broker;
use crate::running::PATIENCE;

fn stored() -> (Broker, TempDir) {
    let data = tempfile::tempdir().unwrap();
    (start(&["--data", data.path().to_str().unwrap()]), data)
}

/// Joins the durable subscription `d` as subscription 1.
fn member(broker: &Broker, mut options: Value) -> Socket {
    let mut socket = Socket::greeted(broker);
    options["op"] = json!("subscribe");
    options["id"] = json!(1);
    options["durable"] = json!("d");
    socket.ok(options);
    socket
}

fn publish(socket: &mut Socket, events: Value) {
    socket.ok(json!({ "op": "publish", "id": 2, "events": events }));
}

fn say(socket: &mut Socket, op: &str, number: u64) -> Value {
    socket.ok(json!({ "op": op, "id": 3, "subscription": 1, "numbers": [number] }))
}

fn errand(socket: &mut Socket, action: &str) -> Value {
    socket.ok(json!({ "op": "durable", "id": 4, "name": "d", "action": action }))["count"].clone()
}

/// Each try is a round trip, which paces the loop.
#[track_caller]
fn until(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
    }
}

#[test]
fn a_job_that_keeps_failing_is_a_dead_letter_that_can_be_sent_again() {
    let (broker, _data) = stored();
    let mut watcher = Socket::greeted(&broker);
    watcher.ok(json!({ "op": "subscribe", "id": 1, "filter": "$topic = '$dead/d'" }));
    let options = json!({ "filter": "n > 0", "max_failures": 2, "retry_after": "1h" });
    let mut worker = member(&broker, options);
    publish(&mut worker, json!([{ "n": u64::MAX }]));
    for number in [0, 1] {
        assert_eq!(worker.next("op", "events")["attempts"], json!([number + 1]));
        worker.ok(json!({
            "op": "reject", "id": 3, "subscription": 1, "numbers": [number],
            "after": "1ms", "reason": "no paper",
        }));
    }
    assert_eq!(watcher.next("op", "events")["reasons"], json!(["no paper"]));
    until("the dead letter is kept", || errand(&mut watcher, "dead") == 1);
    let letter = json!({
        "event": { "n": u64::MAX }, "topic": null, "filters": [], "reason": "no paper", "attempts": 2,
    });
    assert_eq!(watcher.next("op", "page")["items"], json!([letter]));
    assert_eq!(errand(&mut watcher, "resend"), 1);
    assert_eq!(worker.next("op", "events")["attempts"], json!([1]));
    assert_eq!(errand(&mut watcher, "discard"), 0);
    assert_eq!(errand(&mut watcher, "delete"), 1);
    assert_eq!(errand(&mut watcher, "delete"), 0);
}

#[test]
fn a_missed_deadline_gives_the_job_to_another_member() {
    let (broker, _data) = stored();
    let mut slow = member(&broker, json!({ "filter": "TRUE", "credit": 1, "ack_deadline": "1s" }));
    publish(&mut slow, json!([{ "n": 1 }]));
    slow.next("op", "events");
    let mut other = member(&broker, json!({ "filter": "TRUE", "prefetch": 1 }));
    assert_eq!(other.next("op", "events")["attempts"], json!([2]));
    assert_eq!(say(&mut other, "extend", 0)["lost"], json!([]));
    until("the member hears of its loss", || say(&mut slow, "extend", 0)["lost"] == json!([0]));
}

#[test]
fn an_offer_that_is_not_begun_is_recalled_and_is_no_attempt() {
    let (broker, _data) = stored();
    let mut idle = member(&broker, json!({ "filter": "TRUE", "pull": true }));
    publish(&mut idle, json!([{ "n": 1 }]));
    idle.send(json!({ "op": "pull", "subscription": 1 }));
    idle.next("op", "events");
    assert_eq!(idle.next("op", "recall")["releases"], 0);
    let mut other = member(&broker, json!({ "filter": "TRUE" }));
    assert_eq!(other.next("op", "events")["attempts"], json!([1]));
    idle.send(json!({ "op": "release", "subscription": 1 }));
    idle.next("releases", 1);
}

#[test]
fn a_durable_set_is_changed_and_listed_by_any_member() {
    let (broker, _data) = stored();
    drop(member(&broker, json!({ "filters": { "1": "n = 1", "2": "n = 2" }, "credit": 0 })));
    let mut other = member(&broker, json!({ "filters": {} }));
    other.ok(json!({ "op": "add", "id": 5, "subscription": 1, "filters": { "3": "n > 0" } }));
    other.ok(json!({ "op": "remove", "id": 5, "subscription": 1, "filters": [2] }));
    assert_eq!(errand(&mut other, "filters"), 2);
    assert_eq!(other.next("op", "page")["items"], json!([[1, "n = 1"], [3, "n > 0"]]));
    publish(&mut other, json!([{ "n": 1 }]));
    assert_eq!(other.next("op", "events")["filters"], json!([[1, 3]]));
}

#[test]
fn an_event_whose_id_has_been_published_is_dropped() {
    let broker = start(&[]);
    let mut socket = Socket::greeted(&broker);
    socket.ok(json!({ "op": "subscribe", "id": 1, "filter": "TRUE" }));
    let order = |ids: Value| json!({ "op": "publish", "id": 2, "events": [{}, {}], "ids": ids });
    assert_eq!(socket.ask(order(json!(["x"])))["error"]["code"], "bad-request");
    assert_eq!(socket.ask(order(json!(["x", ""])))["error"]["index"], 1);
    socket.ok(order(json!(["a", "b"])));
    socket.ok(order(json!(["b", "c"])));
    assert_eq!(socket.column(1, "ids", 3), ["a", "b", "c"]);
}

#[test]
fn options_for_jobs_are_checked() {
    let (broker, _data) = stored();
    let mut socket = member(&broker, json!({ "filter": "TRUE" }));
    let cases = [
        (r#""op":"subscribe","filter":"TRUE","prefetch":1"#, "`prefetch` needs `durable`"),
        (r#""op":"subscribe","filter":"TRUE","durable":"e","retry_after":"soon""#, "retry_after:"),
        (r#""op":"subscribe","filter":"TRUE","durable":"e","pull":true,"credit":1"#, "`credit`"),
        (r#""op":"pull","subscription":1"#, "subscribe with `pull`"),
        (r#""op":"extend","subscription":1,"numbers":[0]"#, "no event 0 yet"),
        (r#""op":"durable","name":"none","action":"dead""#, "`none`"),
    ];
    for (fields, words) in cases {
        socket.send(format!(r#"{{"id":9,{fields}}}"#));
        let error = socket.next("id", 9)["error"].to_string();
        assert!(error.contains(words), "{fields}: {error}");
    }
}
