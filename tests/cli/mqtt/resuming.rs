//! Persistent sessions that come back, with MQTT 3.1.1 written by hand.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::{Site, port};
use crate::network::Broker;
use crate::running::PATIENCE;

/// The bodies of CONNACK.
const NEW: [u8; 2] = [0, 0];
const PRESENT: [u8; 2] = [1, 0];
const UNAVAILABLE: [u8; 2] = [0, 3];

const PUBLISH: u8 = 0x30;
const AT_LEAST_ONCE: u8 = 0x02;
const RETAIN: u8 = 0x01;

/// Its packets are all under 128 bytes.
struct Device(TcpStream);

impl Device {
    /// Sends CONNECT, and does not wait for the answer.
    fn dial(broker: &Broker, id: &str, is_clean: bool) -> Self {
        let stream = TcpStream::connect(format!("127.0.0.1:{}", port(broker, "mqtt"))).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut device = Self(stream);
        device.send(0x10, &[&text("MQTT"), &[4, u8::from(is_clean) << 1, 0, 0], &text(id)]);
        device
    }

    #[track_caller]
    fn connect(broker: &Broker, id: &str, is_clean: bool, expected: [u8; 2]) -> Self {
        let mut device = Self::dial(broker, id, is_clean);
        assert_eq!(device.next(), (0x20, expected.into()));
        device
    }

    fn subscribe(&mut self, topic: &str) {
        self.send(0x82, &[&[0, 1], &text(topic), &[1]]);
    }

    /// Publishes at QoS 1, and waits for the acknowledgement.
    fn publish(&mut self, flags: u8, topic: &str, payload: &str) {
        self.send(PUBLISH | AT_LEAST_ONCE | flags, &[&text(topic), &[0, 1], payload.as_bytes()]);
        assert_eq!(self.next().0, 0x40);
    }

    fn leave(mut self) {
        self.send(0xe0, &[]);
        self.0.read_to_end(&mut Vec::new()).unwrap();
    }

    fn send(&mut self, first: u8, parts: &[&[u8]]) {
        let body = parts.concat();
        self.0.write_all(&[&[first, body.len() as u8], &body[..]].concat()).unwrap();
    }

    fn next(&mut self) -> (u8, Vec<u8>) {
        let mut head = [0; 2];
        self.0.read_exact(&mut head).unwrap();
        let mut body = vec![0; head[1].into()];
        self.0.read_exact(&mut body).unwrap();
        (head[0], body)
    }
}

fn text(text: &str) -> Vec<u8> {
    [&[0, text.len() as u8], text.as_bytes()].concat()
}

#[test]
fn sessions_that_return_at_once_after_a_restart_all_go_on() {
    let site = Site::new();
    let broker = site.broker("a", &[]);
    // With these, one read of the table takes several pages.
    let mut publisher = Device::connect(&broker, "publisher", true, NEW);
    for number in 0..20_000 {
        publisher.send(PUBLISH | RETAIN, &[&text(&format!("state/{number}")), b"on"]);
    }
    publisher.publish(0, "end", "");
    let connect_all = |broker: &Broker, expected: [u8; 2]| {
        let dial = |number| Device::dial(broker, &format!("device-{number}"), false);
        let mut devices: Vec<_> = (0..500).map(dial).collect();
        devices.iter_mut().for_each(|device| assert_eq!(device.next().1, expected));
    };
    connect_all(&broker, NEW);
    assert_eq!(broker.process.stop().status, 0);
    connect_all(&site.broker("a", &[]), PRESENT);
}

#[test]
fn a_session_that_cannot_be_read_is_refused_for_now_and_not_replaced() {
    let site = Site::new();
    let [a, b] = site.pair();
    let mut meter = Device::connect(&b, "meter", false, NEW);
    meter.subscribe("t");
    assert_eq!(meter.next().0, 0x90);
    meter.leave();
    Device::connect(&a, "local", false, NEW).leave();
    assert_eq!(b.process.stop().status, 0);
    a.wait_for_brokers(1);

    Device::connect(&a, "meter", false, UNAVAILABLE);
    a.process.said("may be stored at `b`");
    Device::connect(&a, "local", false, PRESENT);
    Device::connect(&a, "publisher", true, NEW).publish(0, "t", "waited");

    let _b = site.broker("b", &["--peer", &a.url]);
    a.wait_for_brokers(2);
    assert!(Device::connect(&a, "meter", false, PRESENT).next().1.ends_with(b"waited"));
}

#[test]
fn subscribing_again_does_not_cost_a_session_its_backlog() {
    let site = Site::new();
    let broker = site.broker("a", &[]);
    let mut meter = Device::connect(&broker, "meter", false, NEW);
    meter.subscribe("t");
    assert_eq!(meter.next().0, 0x90);
    meter.leave();
    // This is more than may be in flight, so some still wait when SUBSCRIBE is taken.
    let mut backlog: Vec<_> = (0..1_500).map(|number| number.to_string()).collect();
    let mut publisher = Device::connect(&broker, "publisher", true, NEW);
    backlog.iter().for_each(|payload| publisher.publish(0, "t", payload));
    publisher.publish(RETAIN, "t", "kept");
    publisher.publish(0, "t", "end");
    backlog.push("kept".into());

    let mut meter = Device::connect(&broker, "meter", false, PRESENT);
    meter.subscribe("t");
    let (mut live, mut retained) = (Vec::new(), Vec::new());
    loop {
        let (first, body) = meter.next();
        if first & 0xf0 != PUBLISH {
            continue;
        }
        let (id, payload) = body[text("t").len()..].split_at(2);
        meter.send(0x40, &[id]);
        match String::from_utf8(payload.into()).unwrap() {
            payload if payload == "end" => break,
            payload if first & RETAIN != 0 => retained.push(payload),
            payload => live.push(payload),
        }
    }
    assert_eq!(retained, ["kept"]);
    assert!(live == backlog, "{} of {} came", live.len(), backlog.len());
}
