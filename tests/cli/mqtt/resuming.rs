//! Persistent sessions that come back.

use super::Site;
use super::device::{Device, NEW, PRESENT, PUBLISH, RETAIN, UNAVAILABLE, text};
use crate::network::Broker;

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
