//! `GET /v1/events`.

use serde_json::json;

use super::curl::{ask, follow, follow_unread, post};
use super::{HTTP, start};
use crate::network::{Broker, numbered_events};

const SERVER_SENT: [&str; 2] = ["-H", "Accept: */*, text/event-stream"];

/// The type, data and last id of each event that the HTML standard has a browser dispatch.
fn dispatched(lines: &[String]) -> Vec<[String; 3]> {
    let (mut events, [mut kind, mut data, mut id]) = (Vec::new(), <[String; 3]>::default());
    for line in lines.iter().flat_map(|line| line.split('\r')) {
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "event" => kind = value.into(),
            "data" => data += &format!("{value}\n"),
            "id" => id = value.into(),
            _ if line.is_empty() => {
                let (kind, mut data) = (std::mem::take(&mut kind), std::mem::take(&mut data));
                events.extend(data.pop().map(|_| [kind, data, id.clone()]));
            }
            _ => {}
        }
    }
    events
}

#[test]
#[ignore = "needs curl"]
fn server_sent_events_resume_after_any_of_them_at_any_broker() {
    let [a, b] = Broker::chain(["a", "b"], &HTTP);
    let first = follow(&a, "filter=n+%3E=+0", &SERVER_SENT);
    let sent: Vec<_> =
        (0..25).map(|n| json!({ "n": n, "s": "x\r\n\ndata: y" }).to_string()).collect();
    // More publishers than an id names, and then a batch.
    sent[..20].iter().for_each(|event| a.publish(&[], event).check(0, &[], &[]));
    post(&a, "", &[], sent[20..].join("\n")).ok();
    let seen = dispatched(&first.printed(4 + 3 * sent.len()));
    assert_eq!(seen[0][..2], ["notice", r#"{"$notice":"ready","unanswered":[]}"#]);
    assert!(seen[1..].iter().map(|[_, data, _]| data).eq(&sent));
    assert!(seen.iter().all(|[_, _, id]| (1..400).contains(&id.len())));

    for read in [0, 1, 19, 21, 23] {
        let header = format!("Last-Event-ID: {}", seen[read][2]);
        let again = follow(&b, "filter=n+%3E=+0", &[&SERVER_SENT[..], &["-H", &header]].concat());
        let rest = dispatched(&again.printed(4 + 3 * (sent.len() - read)));
        assert!(rest[1..].iter().map(|[_, data, _]| data).eq(&sent[read..]), "{read}: {rest:?}");
    }
    let lines = follow(&b, &format!("filter=TRUE&resume={}", seen[24][2]), &[]);
    assert_eq!(lines.printed(1), sent[24..]);
}

#[test]
#[ignore = "needs curl"]
fn lines_have_notices_that_no_event_can_pass_for() {
    let broker = start(&["--snapshot-key", "id"]);
    post(&broker, "", &[], r#"{"id":1,"$notice":"gap","$user":"root"}"#).ok();
    let snapshot = follow(&broker, "filter=TRUE&snapshot=true", &[]);
    let expected = [r#"{"id":1,"$user":"root"}"#, r#"{"$notice":"snapshot","events":1}"#];
    assert_eq!(snapshot.printed(2), expected);
    let line = follow(&broker, "filter=TRUE&since=1h&envelope=true", &[]).printed(1).remove(0);
    assert!(line.starts_with(r#"{"id":1,"$time":"#) && !line.contains("root"), "{line}");

    assert_eq!(broker.process.stop().status, 0);
    snapshot.printed_last(r#"{"$notice":"failed","reason":"the broker is shutting down"}"#);
    assert_eq!(snapshot.ended().status, 0);
}

#[test]
#[ignore = "needs curl"]
fn bad_subscriptions_are_refused() {
    let broker = start(&[]);
    let get = |query: &str| ask(&broker, &format!("/v1/events?{query}"), &[]);
    let error = get("filter=zone+=+NULL").error(400, "bad-filter");
    assert_eq!(error["span"], json!({ "start": 5, "end": 11 }));
    for bad in ["snapshot=1", "resume=x", "since=x", "key=k", "durable=d", "token=t", "group=%FF"] {
        get(&format!("filter=TRUE&{bad}")).error(400, "bad-request");
    }
    get("").error(400, "bad-request");
    let _member = follow(&broker, "filter=TRUE&group=g", &[]);
    get("filter=a&group=g").error(409, "conflict");
    ask(&broker, "/v1/events?filter=a", &["-H", "Accept: text/html"]).error(406, "not-acceptable");
}

#[test]
#[ignore = "needs curl"]
#[cfg(target_os = "linux")]
fn a_stalled_reader_costs_bounded_memory_and_gets_a_gap() {
    let broker = start(&["--journal-size", "4MiB"]);
    let mut stalled = follow_unread(&broker, "filter=TRUE&no_hold=true", &[]);
    let (before, megabyte) = (broker.process.peak_memory_bytes(), numbered_events(100, 10_000));
    (0..300).for_each(|_| drop(post(&broker, "", &[], &megabyte).ok()));
    post(&broker, "", &[], r#"{"last":true}"#).ok();
    let grown = broker.process.peak_memory_bytes() - before;
    // Its backlog takes 64 MiB of this.
    assert!(grown < 160 << 20, "{grown} bytes more");
    stalled.read_stdout();
    stalled.printed_last(r#"{"last":true}"#);
    let lines = stalled.printed(stalled.lines_printed());
    assert!(lines.iter().any(|line| line.starts_with(r#"{"$notice":"gap","cause":"evicted""#)));
}
