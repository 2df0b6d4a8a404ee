//! Sets of filters on `/v1/ws`.

use std::ops::Range;

use serde_json::{Value, json};

use super::sockets::Socket;
use super::{start, start_with};

fn rules(ids: Range<u64>) -> Value {
    ids.map(|id| (id.to_string(), format!("n = {id}"))).collect()
}

fn publish(socket: &mut Socket, numbers: &[i64]) {
    let events: Vec<_> = numbers.iter().map(|n| json!({ "n": n })).collect();
    socket.ok(json!({ "op": "publish", "id": 99, "events": events }));
}

/// The ids that the next `count` events of subscription 1 match.
fn matched(socket: &mut Socket, count: usize) -> Value {
    socket.column(1, "filters", count).into()
}

#[test]
fn the_filters_change_in_order_while_it_runs() {
    let broker = start(&[]);
    let mut socket = Socket::greeted(&broker);
    let filters = json!({ "1": "n > 1", "2": "n > 2", "3": "n > 100" });
    socket.ok(json!({ "op": "subscribe", "id": 1, "filters": filters }));
    let filters = json!({ "3": "n > 3", "4": "TRUE", u64::MAX.to_string(): "n > 4" });
    socket.send(json!({ "op": "add", "subscription": 1, "filters": filters }));
    socket.ok(json!({ "op": "remove", "id": 2, "subscription": 1, "filters": [1, 4, 77] }));
    publish(&mut socket, &[2, 9, 3]);
    assert_eq!(matched(&mut socket, 2), json!([[2, 3, u64::MAX], [2]]));

    socket.ok(json!({ "op": "replace", "id": 3, "subscription": 1, "filter": "n < 0" }));
    publish(&mut socket, &[9, -1]);
    assert_eq!(matched(&mut socket, 1), json!([[0]]));
}

#[test]
fn a_staged_set_is_whole_before_its_history_starts() {
    let broker = start(&[]);
    let mut socket = Socket::greeted(&broker);
    publish(&mut socket, &[0, 10_000, 20_000]);
    socket.send(json!({ "op": "stage", "filters": rules(0..10_000) }));
    socket.ok(json!({ "op": "stage", "id": 2, "filters": rules(10_000..20_000) }));
    let last = rules(20_000..20_001);
    socket.ok(json!({ "op": "subscribe", "id": 1, "filters": last, "stages": 2, "since": "1h" }));
    assert_eq!(matched(&mut socket, 3), json!([[0], [10_000], [20_000]]));
}

#[test]
fn a_stage_that_has_failed_fails_its_set() {
    let broker = start(&[]);
    let mut socket = Socket::greeted(&broker);
    for filters in [rules(0..1), json!({ "ann": "TRUE" }), rules(2..3)] {
        socket.send(json!({ "op": "stage", "filters": filters }));
    }
    let answer = socket.ask(json!({ "op": "subscribe", "id": 1, "filters": {}, "stages": 3 }));
    assert_eq!(answer["error"]["code"], "bad-request");
    socket.ok(json!({ "op": "subscribe", "id": 1, "filters": rules(3..4) }));
    publish(&mut socket, &[0, 2, 3]);
    assert_eq!(matched(&mut socket, 1), json!([[3]]));
}

#[test]
fn a_set_over_the_limit_is_an_error_unless_a_part_will_do() {
    let (broker, _file) = start_with("[limits]\nsubscriptions = 1000");
    let mut socket = Socket::greeted(&broker);
    let mut subscribe = json!({ "op": "subscribe", "id": 1, "filters": rules(0..20_000) });
    let error = &socket.ask(subscribe.clone())["error"];
    assert_eq!(error["code"], "over-limit");
    assert_eq!(error["rejected"][0]["filters"], Value::from_iter(1000..20_000));

    subscribe["partial"] = true.into();
    assert_eq!(socket.ok(subscribe)["rejected"], error["rejected"]);
    let filters = json!({ "0": "n = -1", "5000": "n = -1" });
    let answer = socket.ask(json!({ "op": "add", "id": 2, "subscription": 1, "filters": filters }));
    assert_eq!(answer["error"]["rejected"][0]["filters"], json!([5000]));
    publish(&mut socket, &[-1]);
    assert_eq!(matched(&mut socket, 1), json!([[0]]));
}

#[test]
fn a_filter_that_does_not_parse_stops_the_others_unless_a_part_will_do() {
    let broker = start(&[]);
    let mut socket = Socket::greeted(&broker);
    socket.ok(json!({ "op": "subscribe", "id": 1, "filters": {} }));
    let filters = json!({ "1": "n = 1", "2": "n > > 2" });
    let mut add = json!({ "op": "add", "id": 2, "subscription": 1, "filters": filters });
    let error = &socket.ask(add.clone())["error"];
    assert_eq!(error["code"], "bad-filter");
    assert_eq!(error["span"], json!({ "start": 4, "end": 5 }));

    add["filters"] = json!({ "3": "n = 1", "2": "n > > 2" });
    add["partial"] = true.into();
    assert_eq!(socket.ok(add)["rejected"][0]["filters"], json!([2]));
    publish(&mut socket, &[1]);
    assert_eq!(matched(&mut socket, 1), json!([[3]]));
}

#[test]
fn a_mistake_is_named() {
    let broker = start(&[]);
    let mut socket = Socket::greeted(&broker);
    socket.ok(json!({ "op": "subscribe", "id": 9, "filter": "TRUE" }));
    let cases = [
        (r#"{"op":"subscribe","id":1}"#, "either `filter` or `filters`"),
        (r#"{"op":"subscribe","id":1,"filter":"a","filters":{}}"#, "either `filter` or `filters`"),
        (r#"{"op":"subscribe","id":1,"filters":["a"]}"#, "an object of filters"),
        (r#"{"op":"subscribe","id":1,"filters":{"-1":"a"}}"#, "whole numbers from 0"),
        (r#"{"op":"subscribe","id":1,"filter":"a","partial":true}"#, "need `filters`"),
        (r#"{"op":"subscribe","id":1,"filters":{},"snapshot":true}"#, "a set of filters"),
        (r#"{"op":"add","subscription":9,"filters":{}}"#, "has one filter"),
        (r#"{"op":"add","subscription":7,"filters":{}}"#, "no subscription 7"),
        (r#"{"op":"remove","subscription":9,"filters":{}}"#, "an array of ids"),
        (r#"{"op":"replace","subscription":9,"filter":"a ="}"#, "column"),
    ];
    for (order, words) in cases {
        socket.send(order);
        let answer = socket.next("op", "error");
        assert!(answer["error"]["message"].as_str().unwrap().contains(words), "{order}: {answer}");
    }
}
