//! `/v1/ws`.

use std::collections::VecDeque;
use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::{Value, json};
use tungstenite::client::IntoClientRequest;
use tungstenite::{HandshakeError, Message, WebSocket};

use super::{ANN, AS_ANN, HTTP, USERS, start, start_with};
use crate::network::Broker;
use crate::running::PATIENCE;

pub struct Socket {
    socket: WebSocket<TcpStream>,
    /// What came while something else was awaited.
    passed: VecDeque<Value>,
}

impl Socket {
    /// Connects as a page of `origin`, or returns the status of the refusal.
    fn connect(broker: &Broker, origin: &str) -> Result<Self, u16> {
        let address = broker.gateway("http").replace("http://", "");
        let mut request = format!("ws://{address}/v1/ws").into_client_request().unwrap();
        request.headers_mut().insert("origin", origin.parse().unwrap());
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        match tungstenite::client(request, stream) {
            Ok((socket, _)) => Ok(Self { socket, passed: VecDeque::new() }),
            Err(HandshakeError::Failure(tungstenite::Error::Http(it))) => Err(it.status().into()),
            Err(error) => panic!("{error}"),
        }
    }

    pub fn open(broker: &Broker) -> Self {
        Self::connect(broker, &broker.gateway("http")).unwrap()
    }

    pub fn greeted(broker: &Broker) -> Self {
        let mut socket = Self::open(broker);
        socket.ok(json!({ "op": "hello", "id": 0 }));
        socket
    }

    pub fn send(&mut self, message: impl ToString) {
        self.socket.send(Message::text(message.to_string())).unwrap();
    }

    /// The next message that has this value in this field.
    pub fn next(&mut self, field: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        loop {
            if let Some(index) = self.passed.iter().position(|message| message[field] == value) {
                return self.passed.remove(index).unwrap();
            }
            match self.socket.read() {
                Ok(Message::Text(text)) => self.passed.push_back(text.parse().unwrap()),
                Ok(_) => {}
                Err(error) => panic!("{error}, after {:?}", self.passed),
            }
        }
    }

    /// A subscription's next `count` events, and the position after them. Timing decides how many
    /// messages they come in.
    fn events(&mut self, subscription: u64, count: usize) -> (Vec<Value>, Value) {
        let mut events = Vec::new();
        loop {
            let batch = self.next("subscription", subscription);
            events.extend_from_slice(batch["events"].as_array().unwrap());
            if events.len() >= count {
                return (events, batch["position"].clone());
            }
        }
    }

    /// The next `count` items of an array in a subscription's `events` messages.
    pub fn column(&mut self, subscription: u64, name: &str, count: usize) -> Vec<Value> {
        let mut items = Vec::new();
        while items.len() < count {
            let message = self.next("subscription", subscription);
            if message["op"] != "position" {
                items.extend_from_slice(message[name].as_array().unwrap());
            }
        }
        items
    }

    pub fn ask(&mut self, order: Value) -> Value {
        self.send(&order);
        self.next("id", order["id"].clone())
    }

    #[track_caller]
    pub fn ok(&mut self, order: Value) -> Value {
        let answer = self.ask(order);
        assert_eq!(answer["op"], "ok", "{answer}");
        answer
    }
}

#[test]
fn subscriptions_keep_to_their_credit_and_resume_elsewhere() {
    let [a, b] = Broker::chain(["a", "b"], &HTTP);
    let mut socket = Socket::greeted(&a);
    socket.ok(json!({ "op": "subscribe", "id": 1, "filter": "n > 0", "credit": 2 }));
    socket.ok(json!({ "op": "subscribe", "id": 2, "filter": "n > 3" }));
    let events = [1, 2, 3, u64::MAX].map(|n| json!({ "n": n }));
    assert_eq!(socket.ok(json!({ "op": "publish", "id": 3, "events": events }))["published"], 4);
    assert_eq!(socket.next("subscription", 2)["events"], json!(events[3..]));
    let (credited, position) = socket.events(1, 2);
    assert_eq!(credited, events[..2]);
    socket.send(json!({ "op": "credit", "subscription": 1, "count": 1 }));
    let more = socket.next("subscription", 1);
    assert_eq!((&more["first"], &more["events"]), (&json!(2), &json!(events[2..3])));
    socket.ok(json!({ "op": "unsubscribe", "id": 4, "subscription": 1 }));
    socket.ok(json!({ "op": "subscribe", "id": 1, "filter": "FALSE" }));

    let mut socket = Socket::greeted(&b);
    socket.ok(json!({ "op": "subscribe", "id": 1, "filter": "n > 0", "resume": position }));
    assert_eq!(socket.events(1, 2).0, events[2..]);
}

#[test]
fn a_request_gets_its_reply() {
    let broker = start(&[]);
    let [mut asker, mut server] = [(); 2].map(|()| Socket::greeted(&broker));
    let request = json!({ "op": "request", "id": 1, "event": { "q": 1 }, "deadline": "1m" });
    assert_eq!(asker.ask(request.clone())["error"]["code"], "no-responders");
    server.ok(json!({ "op": "subscribe", "id": 1, "filter": "q = 1" }));
    asker.send(request);
    assert_eq!(server.next("op", "events")["requests"], json!([0]));
    server
        .ok(json!({ "op": "reply", "id": 2, "subscription": 1, "number": 0, "event": { "a": 2 } }));
    assert_eq!(asker.next("id", 1)["event"], json!({ "a": 2 }));
}

#[test]
fn a_durable_subscription_repeats_what_is_not_acknowledged() {
    let data = tempfile::tempdir().unwrap();
    let broker = start(&["--data", data.path().to_str().unwrap()]);
    let subscribe = json!({ "op": "subscribe", "id": 1, "filter": "TRUE", "durable": "d" });
    let mut socket = Socket::greeted(&broker);
    socket.ok(subscribe.clone());
    socket.ok(json!({ "op": "publish", "id": 2, "events": [{ "n": 0 }, { "n": 1 }] }));
    assert_eq!(socket.events(1, 2).0, [json!({ "n": 0 }), json!({ "n": 1 })]);
    socket.ok(json!({ "op": "ack", "id": 3, "subscription": 1, "numbers": [0] }));
    socket.send(json!({ "op": "reject", "subscription": 1, "numbers": [1] }));
    assert_eq!(socket.next("op", "events")["events"], json!([{ "n": 1 }]));
    drop(socket);

    let mut socket = Socket::greeted(&broker);
    socket.ok(subscribe);
    assert_eq!(socket.next("op", "events")["events"], json!([{ "n": 1 }]));
}

#[test]
fn a_bad_order_is_answered_and_the_socket_goes_on() {
    let broker = start(&[]);
    let mut socket = Socket::greeted(&broker);
    socket.ok(json!({ "op": "subscribe", "id": 9, "filter": "TRUE" }));
    let cases = [
        ("[]", "bad-request"),
        (r#"{"op":"dance"}"#, "bad-request"),
        (r#"{"op":"publish"}"#, "bad-request"),
        (r#"{"op":"publish","events":[{}],"topik":"t"}"#, "bad-request"),
        (r#"{"op":"publish","events":[{},{"n":}]}"#, "bad-event"),
        (r#"{"op":"subscribe","id":1,"filter":"a ="}"#, "bad-filter"),
        (r#"{"op":"subscribe","id":9,"filter":"a"}"#, "conflict"),
        (r#"{"op":"ack","subscription":9,"numbers":[0]}"#, "bad-request"),
        (r#"{"op":"unsubscribe","subscription":7}"#, "not-found"),
    ];
    for (order, code) in cases {
        socket.send(order);
        assert_eq!(socket.next("op", "error")["error"]["code"], code, "{order}");
    }
    socket.send(r#"{"op":"publish","events":[{"last":true}]}"#);
    assert_eq!(socket.next("op", "events")["events"], json!([{ "last": true }]));
}

#[test]
fn a_socket_needs_a_known_origin_and_a_login_that_lasts() {
    let (broker, file) = start_with(&[USERS, ANN].concat());
    assert_eq!(Socket::connect(&broker, "https://other.test").err(), Some(403));
    let mut silent = Socket::open(&broker);
    for first in [json!({ "op": "hello" }), json!({ "op": "hello", "token": "x" }), json!({})] {
        let mut socket = Socket::open(&broker);
        socket.send(first);
        assert_eq!(socket.next("op", "bye")["error"]["code"], "unauthorized");
    }
    let mut ann = Socket::open(&broker);
    assert_eq!(
        ann.ok(json!({ "op": "hello", "id": 0, "token": AS_ANN[1] }))["grant"]["user"],
        "ann"
    );
    let refusal = ann.ask(json!({ "op": "publish", "id": 1, "events": [{ "tenant": "b" }] }));
    assert_eq!(refusal["error"]["code"], "forbidden");

    ann.next("op", "alive");

    std::fs::write(&file, USERS).unwrap();
    broker.process.signal(Signal::HUP);
    for socket in [&mut ann, &mut silent] {
        assert_eq!(socket.next("op", "bye")["error"]["code"], "unauthorized");
        while !socket.socket.read().unwrap().is_close() {}
    }
}
