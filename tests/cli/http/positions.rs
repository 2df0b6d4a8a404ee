//! The position after each event on `/v1/ws`.

use serde_json::json;

use super::sockets::Socket;
use super::{HTTP, start};
use crate::network::Broker;

#[test]
fn each_event_has_a_position_that_resumes_elsewhere() {
    let [a, b] = Broker::chain(["a", "b"], &HTTP);
    let mut socket = Socket::greeted(&a);
    socket.ok(json!({ "op": "subscribe", "id": 1, "filter": "TRUE", "with_position": true }));
    let events = [0, 1, 2, 3].map(|n| json!({ "n": n }));
    socket.ok(json!({ "op": "publish", "id": 2, "events": events }));
    let positions = socket.column(1, "positions", 4);

    let mut socket = Socket::greeted(&b);
    for (id, position) in (1..).zip(&positions[..3]) {
        socket.ok(json!({ "op": "subscribe", "id": id, "filter": "TRUE", "resume": position }));
        let rest = &events[id as usize..];
        assert_eq!(socket.column(id, "events", rest.len()), rest);
    }
}

#[test]
fn a_quiet_subscription_moves_past_what_does_not_match() {
    let broker = start(&[]);
    let mut socket = Socket::greeted(&broker);
    socket.ok(json!({ "op": "subscribe", "id": 1, "filter": "n > 1", "with_position": true }));
    socket.ok(json!({ "op": "publish", "id": 2, "events": [{ "n": 1 }] }));
    let position = &socket.next("op", "position")["position"];

    socket.ok(json!({ "op": "publish", "id": 3, "events": [{ "n": 2 }] }));
    socket.ok(json!({ "op": "subscribe", "id": 4, "filter": "TRUE", "resume": position }));
    assert_eq!(socket.column(4, "events", 1), [json!({ "n": 2 })]);
}
