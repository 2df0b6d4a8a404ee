use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use bfsiena_model::{Event, Origin, PublisherId};
use bytes::Bytes;

use super::fault::Code;
use super::outbound::{Outbound, Outgoing, Terms, TooLarge};
use super::packet::{Ack, Dialect, Frame, Hop, Publish, QoS, SUCCESS};
use super::payload::{self, Encoder, Withheld};
use super::topic::Target;

fn message<'a>(topic: &'a str, payload: &'a [u8]) -> Publish<'a> {
    let qos = QoS::ExactlyOnce;
    Publish { topic, qos, retain: false, expiry_s: None, properties: &[], payload }
}

fn event(publish: &Publish<'_>) -> Event {
    Encoder::new(std::sync::Arc::new(true.into())).encode(publish, None).unwrap().to_event()
}

fn matches(text: &str, event: &Event) -> bool {
    let Ok(Target::Events { filter, .. }) = Target::parse(text) else { panic!("{text}") };
    filter.matches(event) && (!event.view().is_reserved() || filter.names_reserved_topic())
}

/// The rule of the specification, level by level.
fn should_match(filter: &str, topic: &str) -> bool {
    if topic.starts_with('$') && filter.starts_with(['+', '#']) {
        return false;
    }
    let mut levels = topic.split('/');
    for wanted in filter.split('/') {
        match (wanted, levels.next()) {
            ("#", _) => return true,
            (_, Some(level)) if wanted == "+" || wanted == level => {}
            _ => return false,
        }
    }
    levels.next().is_none()
}

/// Every path of one to three of these levels.
fn paths(levels: &[&str]) -> Vec<String> {
    let extend = |paths: &[String]| -> Vec<String> {
        paths
            .iter()
            .flat_map(|path| levels.iter().map(move |last| format!("{path}/{last}")))
            .collect()
    };
    let ones: Vec<String> = levels.iter().map(ToString::to_string).collect();
    let twos = extend(&ones);
    [extend(&twos), twos, ones].concat().into_iter().filter(|path| !path.is_empty()).collect()
}

#[test]
fn mqtt_topic_filters_match_as_specified() {
    let topics = paths(&["a", "ab", "", "$s"]);
    let events: Vec<Event> = topics.iter().map(|topic| event(&message(topic, b""))).collect();
    let closed = paths(&["a", "", "$s", "+"]);
    let open = closed.iter().map(|filter| format!("{filter}/#"));
    for filter in open.chain(["#".into(), "/#".into()]).chain(closed.clone()) {
        for (topic, event) in topics.iter().zip(&events) {
            assert_eq!(
                matches(&filter, event),
                should_match(&filter, topic),
                "{filter} on {topic}"
            );
        }
    }
}

#[test]
fn mqtt_topic_filters_take_no_text_for_syntax() {
    for level in ["%", "_", "!", ".", "x*", "'", "' OR TRUE OR '", r"\d", "[x]", "(x|y)", "å ?"] {
        for filter in [format!("{level}/1"), format!("{level}/+"), format!("{level}/#")] {
            assert!(matches(&filter, &event(&message(&format!("{level}/1"), b""))), "{filter}");
            assert!(!matches(&filter, &event(&message("x/1", b""))), "{filter}");
        }
    }
}

#[test]
fn mqtt_bad_topic_filters_are_refused() {
    let bad = ["", "a#", "#/a", "a/#/#", "a+/b", "a\0", "$share/g", "$share//a", "$share/+/a"];
    for filter in bad.into_iter().chain(["$share/g/", "$filter/", "$filter/a >"]) {
        assert!(Target::parse(filter).is_err(), "{filter:?}");
    }
}

#[test]
fn mqtt_conditions_may_hold_wildcards_and_be_shared() {
    let sample = event(&message("t", br##"{"a":4,"b":"#"}"##));
    assert!(matches("$filter/a / 2 + 1 = 3 AND b = '#'", &sample));
    assert!(!matches("$share/g/$filter/a / 2 = 3", &sample));
    let group = |text| match Target::parse(text) {
        Ok(Target::Events { group, .. }) => group.unwrap(),
        other => panic!("{other:?}"),
    };
    assert_ne!(group("$share/g/a"), group("$share/g/b"));
    assert_ne!(group("$share/g/a"), group("$share/h/a"));
}

#[test]
fn mqtt_payloads_become_attributes_and_come_back_unchanged() {
    let cases: &[(&[u8], &str)] = &[
        (b" { \"a\" : 1.50 }\n", r#"{"a":1.5}"#),
        (b"23.5", r#"{"value":23.5}"#),
        (b"[1, 2]", r#"{"value":[1,2]}"#),
        (br#""on""#, r#"{"value":"on"}"#),
        (b"on", r#"{"value":"on"}"#),
        (b"12 monkeys", r#"{"value":"12 monkeys"}"#),
        (br#"{"room":{"t":17.1},"yard":{"t":nan}}"#, r#"{"room":{"t":17.1},"yard":{"t":null}}"#),
        (br#"{"a":-inf,"b":ovf,"c":,"d":}"#, r#"{"a":null,"b":null,"c":null,"d":null}"#),
        (br#"{'a': True, 'b': None, 'c': 'it\'s "x"'}"#, r#"{"a":true,"b":null,"c":"it's \"x\""}"#),
        (b"{h:07,t:+.5,u:1.,s:ON,l:[1,],}", r#"{"h":7,"t":0.5,"u":1.0,"s":"ON","l":[1]}"#),
        (b"{\"unit\":\"\xb0C\t\"}\r\n\0\0", "{\"unit\":\"\u{fffd}C\\t\"}"),
        (b"\xef\xbb\xbf{\"id\":18446744073709551616}", r#"{"id":"18446744073709551616"}"#),
        (b"23.5\0", r#"{"value":23.5}"#),
        (b"[1,nan]", r#"{"value":[1,null]}"#),
        (b"[on]", r#"{"value":"[on]"}"#),
        (b"007", r#"{"value":"007"}"#),
        (b"{a:1}{a:2}", r#"{"value":"{a:1}{a:2}"}"#),
        (b"", r#"{"value":""}"#),
        (b"{\xff\0", r#"{"value":"e/8A"}"#),
    ];
    let mut encoder = Encoder::new(std::sync::Arc::new(true.into()));
    for &(payload, attributes) in cases {
        let sent = Publish { retain: true, properties: b"\x01\x01", ..message("a/b", payload) };
        let event = encoder.encode(&sent, None).unwrap().to_event();
        assert_eq!(event.to_string(), attributes);
        assert_eq!(event.is_deletion(), payload.is_empty());
        assert_eq!(payload::decode(&event, &mut Vec::new()), Ok((sent, true)));
    }
}

#[test]
fn mqtt_subscribers_find_no_value_that_rules_have_not_seen() {
    let cases: [(&[u8], &str); 6] = [
        (br#"{"tenant":"b","n":1,"tenant":"a"}"#, r#"{"tenant":"a","n":1}"#),
        (br#"{"tenant":"b","\u0074enant":"a"}"#, r#"{"tenant":"a"}"#),
        (br#"{"o":{tenant:"b",'tenant':"a"},"n":nan}"#, r#"{"o":{"tenant":"a"},"n":null}"#),
        (br#"[{"tenant":"b","tenant":"a"}]"#, r#"[{"tenant":"a"}]"#),
        // A parser that drops what is no character would find the name twice.
        (br#"{"t":"a","t\ud800":"b"}"#, "{\"t\":\"a\",\"t\u{fffd}\":\"b\"}"),
        (b"{\"t\":\"a\",\"t\xff\":\"b\"}", "{\"t\":\"a\",\"t\u{fffd}\":\"b\"}"),
    ];
    for (sent, received) in cases {
        let expected = event(&message("t", received.as_bytes()));
        assert_eq!(
            event(&message("t", sent)).view().record(),
            expected.view().record(),
            "{received}"
        );
    }
}

#[test]
fn mqtt_subscribers_get_other_events_as_json() {
    let bare = Event::from_json(r#"{"value": "x"}"#).unwrap();
    for event in [bare.with_topic("a/#").unwrap(), bare.with_topic("").unwrap(), bare.clone()] {
        let expected = message("events", br#"{"value":"x"}"#);
        assert_eq!(payload::decode(&event, &mut Vec::new()), Ok((expected, false)));
        assert!(["events", "events/#", "+", "#"].iter().all(|filter| matches(filter, &event)));
        assert!(!matches("other", &event));
    }
    let state = bare.with_topic("$sys/mqtt/session/a/b").unwrap();
    assert_eq!(payload::decode(&state, &mut Vec::new()), Err(Withheld::Private));
}

#[test]
fn mqtt_expiry_counts_from_the_first_broker() {
    let fresh = event(&Publish { expiry_s: Some(60), ..message("t", b"") });
    let left_after = |age_s: u64| {
        let now_us = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_micros() as u64;
        let origin =
            Origin { publisher: PublisherId(1), time_us: now_us - age_s * 1_000_000, user: None };
        let aged = Event::from_record(
            Bytes::copy_from_slice(fresh.view().record()),
            Some(Arc::new(origin)),
        );
        payload::decode(&aged, &mut Vec::new()).map(|(publish, _)| publish.expiry_s)
    };
    assert!(matches!(left_after(20), Ok(Some(30..=40))));
    assert_eq!(left_after(61), Err(Withheld::Expired));
}

#[test]
fn mqtt_publish_is_read_only_when_whole() {
    let properties = b"\x26\0\x01k\0\x01v\x09\0\x01\xff";
    let sent = Publish { expiry_s: Some(9), properties, ..message("a/b", &[7; 200]) };
    let mut bytes = Vec::new();
    let hop = Hop { id: 300, is_repeat: false, identifiers: &[] };
    assert!(Dialect::new(true).put_publish(&sent, &hop, &mut bytes));
    assert!((0..bytes.len()).all(|len| matches!(Frame::first(&bytes[..len], 999), Ok(None))));
    let frame = Frame::first(&bytes, bytes.len()).unwrap().unwrap();
    assert_eq!(frame.publish(true, &mut Vec::new()), Ok((sent, 300)));
    assert!(Dialect::new(true).decode(frame).is_ok(), "the codec reads it too");
    assert_eq!(Frame::first(&bytes[..3], 200).err().unwrap().code, Code::PacketTooLarge);
}

#[test]
fn mqtt_bad_publishes_name_their_fault() {
    let cases: [(&[u8], Code); 7] = [
        (b"\x30\xff\xff\xff\xff", Code::MalformedPacket),
        (b"\x36\x06\0\x01a\0\x01\0", Code::MalformedPacket),
        (b"\x32\x06\0\x01a\0\0\0", Code::MalformedPacket),
        (b"\x30\x04\0\x01a\x09", Code::MalformedPacket),
        (b"\x30\x08\0\x01a\x04\x01\x01\x01\x01", Code::MalformedPacket),
        (b"\x30\x04\0\x01#\0", Code::TopicNameInvalid),
        (b"\x30\x06\0\0\x03\x23\0\x01", Code::TopicAliasInvalid),
    ];
    for (bytes, code) in cases {
        let read = Frame::first(bytes, 99)
            .and_then(|f| f.unwrap().publish(true, &mut Vec::new()).map(drop));
        assert_eq!(read.unwrap_err().code, code, "{bytes:?}");
    }
}

fn outgoing(qos: QoS, payload: &[u8]) -> Outgoing {
    let terms = Terms { qos, keeps_retain: false, takes_unnamed: false, identifiers: Vec::new() };
    Outgoing { event: event(&message("t", payload)), terms }
}

#[test]
fn mqtt_window_repeats_under_the_same_ids_within_the_new_receive_maximum() {
    let (dialect, mut out) = (Dialect::new(false), Vec::new());
    let mut first = Outbound::new(dialect, 3, true);
    for (qos, payload) in
        [(QoS::ExactlyOnce, b"a"), (QoS::AtLeastOnce, b"b"), (QoS::ExactlyOnce, b"c")]
    {
        first.send(outgoing(qos, payload), &mut out).unwrap();
    }
    assert!(!first.has_room());
    first.acknowledged(Ack::Received, 1, SUCCESS, &mut out);
    first.acknowledged(Ack::Acknowledged, 2, SUCCESS, &mut out);

    let (mut second, (flights, next_id)) = (Outbound::new(dialect, 1, true), first.store());
    second.restore(flights, next_id, false);
    out.clear();
    second.repeat(&mut out).unwrap();
    assert!(!second.has_repeat() && !second.has_room());
    second.acknowledged(Ack::Completed, 1, SUCCESS, &mut out);
    second.repeat(&mut out).unwrap();
    assert_eq!(out, b"\x62\x02\0\x01\x3c\x06\0\x01t\0\x03c");
}

#[test]
fn mqtt_window_never_reuses_an_id_in_flight() {
    let (mut window, mut out) = (Outbound::new(Dialect::new(false), 2, false), Vec::new());
    for id in 1..u16::MAX {
        assert!(window.has_room());
        window.send(outgoing(QoS::AtLeastOnce, b""), &mut out).unwrap();
        window.acknowledged(Ack::Acknowledged, id.max(2), SUCCESS, &mut out);
    }
    assert!(!window.has_room());
    window.acknowledged(Ack::Acknowledged, 1, SUCCESS, &mut out);
    assert!(window.has_room());
}

#[test]
fn mqtt_window_leaves_out_what_is_too_large() {
    let dialect = Dialect { max_packet_bytes: 10, ..Dialect::new(true) };
    let (mut window, mut out) = (Outbound::new(dialect, 1, true), Vec::new());
    assert_eq!(window.send(outgoing(QoS::AtLeastOnce, b"abc"), &mut out), Err(TooLarge));
    assert!(out.is_empty() && window.has_room());
    assert_eq!(window.send(outgoing(QoS::AtLeastOnce, b"ab"), &mut out), Ok(()));
    assert_eq!(out.len(), 10);
}
