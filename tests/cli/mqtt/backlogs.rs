//! What a broker keeps for sessions that are absent or slow.

use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::Value;

use super::Site;
use super::device::{Device, NEW, PRESENT, PUBLISH, text};
use crate::network::{Broker, numbered_events};
use crate::running::PATIENCE;

const MQTT: [&str; 2] = ["--mqtt", "127.0.0.1:0"];
const SMALL_JOURNAL: [&str; 2] = ["--journal-size", "1MiB"];
const REPEAT: u8 = 0x08;

/// A message at QoS 1 or 2.
#[derive(Debug, PartialEq)]
struct Message {
    first: u8,
    id: Vec<u8>,
    topic: String,
    payload: String,
}

impl Device {
    fn listen(mut self, topics: &[&str], qos: u8) -> Self {
        for topic in topics {
            self.send(0x82, &[&[0, 1], &text(topic), &[qos]]);
            assert_eq!(self.next(), (0x90, vec![0, 1, qos]));
        }
        self
    }

    /// The next message, which is not acknowledged. Releases before it are completed.
    fn message(&mut self) -> Message {
        loop {
            let (first, body) = self.next();
            if first == 0x62 {
                self.send(0x70, &[&body]);
                continue;
            }
            assert_eq!(first & 0xf0, PUBLISH);
            let (topic, rest) = body[2..].split_at(body[1].into());
            let [topic, payload] = [topic, &rest[2..]].map(|it| String::from_utf8_lossy(it).into());
            return Message { first, id: rest[..2].into(), topic, payload };
        }
    }

    fn acknowledge(&mut self, message: &Message) {
        self.send(if message.first & 0x04 == 0 { 0x40 } else { 0x50 }, &[&message.id]);
    }

    fn take(&mut self) -> Message {
        let message = self.message();
        self.acknowledge(&message);
        message
    }
}

/// Makes a new session for the topic `alarm` and its notices, and leaves it.
fn leave_session(broker: &Broker, id: &str) {
    Device::connect(broker, id, false, NEW).listen(&["alarm", "$SYS/notices"], 1).leave();
}

fn alarm(broker: &Broker, payload: &str) {
    Device::connect(broker, "sensor", true, NEW).publish(0, "alarm", payload);
}

fn publish(broker: &Broker, topic: &str, lines: &str) {
    let ended = broker.publish(&["--topic", topic], lines);
    assert_eq!(ended.status, 0, "{}", ended.stderr);
}

fn other_traffic(broker: &Broker, megabytes: usize) {
    publish(broker, "other", &numbered_events(100 * megabytes, 10_000));
}

/// Asks until the subscriptions of the broker's MQTT clients, by client id, satisfy `holds`.
#[track_caller]
fn wait_until(broker: &Broker, holds: impl Fn(&BTreeMap<&str, &Value>) -> bool) {
    let start = Instant::now();
    loop {
        let ended = broker.run("status", &["--json", "--subscriptions"]);
        let status: Value = serde_json::from_str(&ended.stdout).expect(&ended.stderr);
        let all = status["subscription_list"].as_array().unwrap().iter();
        let here = all.filter(|it| it["broker"] == status["name"]);
        let named =
            here.filter_map(|it| Some((it["clients"][0].as_str()?.strip_prefix("mqtt ")?, it)));
        let sessions = named.filter(|&(id, _)| id != "sessions").collect();
        if holds(&sessions) {
            return;
        }
        assert!(start.elapsed() < PATIENCE, "the subscriptions stayed at {sessions:#?}");
    }
}

/// Waits until just these sessions have subscriptions at the broker.
#[track_caller]
fn wait_for_open(broker: &Broker, expected: &[&str]) {
    wait_until(broker, |sessions| sessions.keys().eq(expected));
}

#[test]
fn an_alarm_for_an_absent_session_outlasts_other_traffic() {
    let site = Site::new();
    // The default journal of a data folder would hold all of this traffic.
    for broker in [Broker::start("a", &MQTT), site.broker("b", &SMALL_JOURNAL)] {
        leave_session(&broker, "pager");
        alarm(&broker, "fire");
        other_traffic(&broker, 72);
        alarm(&broker, "over");
        let mut pager = Device::connect(&broker, "pager", false, PRESENT);
        assert_eq!([pager.take().payload, pager.take().payload], ["fire", "over"]);
        assert_eq!(broker.process.times_said("gap"), 0);
    }
}

#[test]
fn a_backlog_comes_once_and_in_order_across_returns_and_takeovers() {
    const COUNT: usize = 3_000;
    let broker = Broker::start("a", &[MQTT, SMALL_JOURNAL].concat());
    let lines = numbered_events(COUNT, 1_000);
    for qos in [1, 2] {
        let id = format!("meter-{qos}");
        Device::connect(&broker, &id, false, NEW).listen(&[&id, "$SYS/notices"], qos).leave();
        publish(&broker, &id, &lines);
        other_traffic(&broker, 4);

        let mut expected = lines.lines();
        let mut meter = Device::connect(&broker, &id, false, PRESENT);
        for is_takeover in [false, true, false, true] {
            for line in expected.by_ref().take(COUNT / 5) {
                assert!(meter.take().payload == line, "{line:.12} is out of place");
            }
            let open = meter.message();
            // The answer to a ping shows that the acknowledgements before it have been read.
            meter.send(0xc0, &[]);
            while meter.next().0 != 0xd0 {}
            let _earlier = is_takeover.then_some(meter);
            meter = Device::connect(&broker, &id, false, PRESENT);
            assert_eq!(Some(open.payload.as_str()), expected.next());
            assert_eq!(meter.take(), Message { first: open.first | REPEAT, ..open });
        }
        assert!(expected.all(|line| meter.take().payload == line));
        publish(&broker, &id, "{}\n");
        assert_eq!(meter.take().payload, "{}");
    }
}

#[test]
fn a_session_that_moves_leaves_nothing_behind_and_repeats_nothing_when_it_is_back() {
    let site = Site::new();
    let [a, b] = site.pair();
    leave_session(&a, "pager");
    wait_for_open(&a, &["pager"]);
    for (from, to) in [(&a, &b), (&b, &a), (&a, &b)] {
        alarm(from, &from.url);
        let mut pager = Device::connect(to, "pager", false, PRESENT);
        assert_eq!(pager.take().payload, from.url);
        wait_for_open(from, &[]);
        pager.leave();
        wait_for_open(to, &["pager"]);
    }
    let _connected = Device::connect(&b, "pager", false, PRESENT);
    let mut pager = Device::connect(&a, "pager", false, PRESENT);
    wait_for_open(&b, &[]);
    alarm(&b, "last");
    assert_eq!(pager.take().payload, "last");
}

#[test]
fn expiry_and_a_clean_start_end_what_was_kept() {
    let broker = Broker::start("a", &MQTT);
    leave_session(&broker, "cleaned");
    leave_session(&broker, "lasting");
    let for_a_second = [5, 0, 0, 0, 5, 0x11, 0, 0, 0, 1];
    let mut brief = Device::dial_with(&broker, &[&for_a_second, &text("brief")]);
    assert_eq!(brief.next().1[..2], NEW);
    brief.send(0x82, &[&[0, 1, 0], &text("alarm"), &[1]]);
    assert_eq!(brief.next().0, 0x90);
    wait_for_open(&broker, &["brief", "cleaned", "lasting"]);
    brief.leave();
    Device::connect(&broker, "cleaned", true, NEW).leave();
    wait_for_open(&broker, &["lasting"]);
}

#[test]
fn an_absent_session_leaves_its_groups_and_joins_them_again() {
    let broker = Broker::start("a", &MQTT);
    let device = Device::connect(&broker, "worker", false, NEW);
    device.listen(&["alarm", "$share/all/jobs"], 1).leave();
    let mut other = Device::connect(&broker, "other", true, NEW).listen(&["$share/all/jobs"], 1);
    let lines = numbered_events(10, 0);
    publish(&broker, "jobs", &lines);
    assert!(lines.lines().all(|line| other.take().payload == line));
    other.listen(&["alarm"], 1).leave();

    let mut worker = Device::connect(&broker, "worker", false, PRESENT);
    publish(&broker, "jobs", "{}\n");
    assert_eq!(worker.take().payload, "{}");
}

/// Gives anonymous clients these further rights, in place of any before.
fn set_rights(site: &Site, rights: &str) {
    let settings = format!("[anonymous]\npublish = 'TRUE'\nstatus = true\n{rights}");
    fs::write(site.0.path().join("broker.toml"), settings).unwrap();
}

#[test]
fn what_was_kept_under_earlier_rights_is_not_delivered() {
    let site = Site::new();
    set_rights(&site, "receive = 'TRUE'");
    let broker = site.broker("a", &[]);
    leave_session(&broker, "pager");
    alarm(&broker, "secret");
    alarm(&broker, "public");
    set_rights(&site, "receive = \"value = 'public'\"");
    broker.process.signal(Signal::HUP);
    broker.process.said("reloaded");
    wait_for_open(&broker, &[]);
    assert_eq!(Device::connect(&broker, "pager", false, PRESENT).take().payload, "public");
}

#[test]
fn absent_sessions_use_up_none_of_their_users_limits() {
    for limit in ["connections = 3", "subscriptions = 3"] {
        let site = Site::new();
        set_rights(&site, &format!("receive = 'TRUE'\nlimits = {{ {limit} }}"));
        let broker = site.broker("a", &[]);
        for id in ["one", "two", "three", "four"] {
            leave_session(&broker, id);
            wait_for_open(&broker, &[]);
        }
        alarm(&broker, "fire");
        assert_eq!(Device::connect(&broker, "one", false, PRESENT).take().payload, "fire");
    }
}

#[test]
fn beyond_the_bound_the_longest_absent_of_the_largest_user_is_left_to_the_journals() {
    let site = Site::new();
    let path = site.0.path().join("broker.toml");
    let settings = fs::read_to_string(&path).unwrap();
    fs::write(path, format!("max-connections = 24\n{settings}receive = 'TRUE'\n")).unwrap();
    let broker = site.broker("a", &[]);
    let login = [text("anns"), text("ann"), text("right")].concat();
    let mut anns = Device::dial_with(&broker, &[&[4, 0xc0, 0, 0], &login]);
    assert_eq!(anns.next().1, NEW);
    anns.listen(&["alarm"], 1).leave();
    ["one", "two", "three"].iter().for_each(|id| leave_session(&broker, id));
    assert!(broker.process.said("the limit is 3 with a backlog").contains("one"));
    wait_for_open(&broker, &["anns", "three", "two"]);
    alarm(&broker, "fire");
    assert_eq!(Device::connect(&broker, "one", false, PRESENT).take().payload, "fire");
}

#[test]
fn an_absent_session_whose_backlog_is_full_stops_no_publisher_and_is_told_of_its_gap() {
    let broker = Broker::start("a", &[MQTT, SMALL_JOURNAL].concat());
    leave_session(&broker, "pager");
    publish(&broker, "alarm", &numbered_events(15_000, 10_000));
    wait_until(&broker, |sessions| {
        sessions["pager"]["is_backlog_full"] == true && sessions["pager"]["is_pacing"] == false
    });
    let mut pager = Device::connect(&broker, "pager", false, PRESENT);
    let mut count = 0;
    let notice = loop {
        let message = pager.take();
        if message.topic != "alarm" {
            break message.payload;
        }
        assert!(message.payload.starts_with(&format!("{{\"n\":{count},")));
        count += 1;
    };
    assert!(notice.contains("\"gap\"") && count > 5_000, "{notice} after {count}");
}

#[test]
fn a_slow_device_holds_back_no_publisher_that_it_does_not_match() {
    const BYTES_PER_SECOND: f64 = 300_000.0;
    let broker = Broker::start("a", &MQTT);
    let mut device = Device::connect(&broker, "slow", false, NEW).listen(&["bulk"], 1);
    let mut flooder = broker.publisher(&["--topic", "bulk"]);
    let mut input = flooder.take_stdin();
    // The write ends with an error when the publisher is killed.
    thread::spawn(move || {
        std::io::Write::write_all(&mut input, numbered_events(100_000, 1_000).as_bytes())
    });
    let (is_done, start) = (AtomicBool::new(false), Instant::now());
    let wait_for_pacing = || wait_until(&broker, |sessions| sessions["slow"]["is_pacing"] == true);
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut count = 0;
            while !is_done.load(Relaxed) && start.elapsed() < PATIENCE {
                let payload = device.take().payload;
                assert!(payload.starts_with(&format!("{{\"n\":{count},")), "{payload:.12}");
                count += 1;
                // This pause is the device's speed, and waits for nothing.
                thread::sleep(Duration::from_secs_f64(payload.len() as f64 / BYTES_PER_SECOND));
            }
        });
        wait_for_pacing();
        // At the device's speed, this would take four minutes.
        other_traffic(&broker, 72);
        wait_for_pacing();
        is_done.store(true, Relaxed);
    });
    assert!(start.elapsed() < PATIENCE);
}
