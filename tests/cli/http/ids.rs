//! `Idempotency-Key`, and the ids of CloudEvents.

use super::curl::{ask, post};
use super::start;

#[test]
#[ignore = "needs curl"]
fn a_request_that_is_sent_again_publishes_only_what_the_first_did_not() {
    let broker = start(&[]);
    let subscriber = broker.subscribe(&["TRUE"]);
    let events = [r#"{"n":0}"#, r#"{"n":1}"#, r#"{"n":2}"#];
    for (key, count) in [("k", 2), ("\"k\"", 3), ("k", 3), ("other", 1)] {
        let header = format!("Idempotency-Key: {key}");
        let answer = post(&broker, "?topic=t", &["-H", &header], events[..count].join("\n"));
        assert_eq!(answer.ok()["published"], count);
    }
    assert_eq!(subscriber.printed(4), [events[0], events[1], events[2], events[0]]);
    assert!(ask(&broker, "/metrics", &[]).body.contains("bfsiena_ids_repeats_total 5\n"));
}

#[test]
#[ignore = "needs curl"]
fn a_key_that_is_empty_long_or_doubled_publishes_nothing() {
    let broker = start(&[]);
    let long = format!("Idempotency-Key: {}", "k".repeat(256));
    let doubled = ["-H", "Idempotency-Key: a", "-H", "Idempotency-Key: b"];
    for headers in [&["-H", "Idempotency-Key;"][..], &["-H", &long], &doubled] {
        post(&broker, "", headers, "{}").error(400, "bad-request");
    }
    assert_eq!(broker.status()["events_published"], 0);
}

#[test]
#[ignore = "needs curl"]
fn a_cloud_event_is_known_by_its_source_and_id_in_every_mode() {
    let broker = start(&[]);
    let subscriber = broker.subscribe(&["TRUE"]);
    let event = |source: &str, id: &str| {
        format!(r#"{{"specversion":"1.0","id":"{id}","source":"{source}","type":"t"}}"#)
    };
    let events = [event("/a", "11"), event("/a1", "1"), event("/a", "1")];
    post(&broker, "", &["-H", "Content-Type: application/cloudevents+json"], &events[0])
        .no_content();
    let binary = ["ce-specversion: 1.0", "ce-id: 11", "ce-source: /a", "ce-type: t"];
    post(&broker, "", &binary.map(|line| ["-H", line]).concat(), "").no_content();
    let batch = ["-H", "Content-Type: application/cloudevents-batch+json"];
    post(&broker, "", &batch, format!("[{}]", events.join(","))).no_content();
    // Plain JSON has no id, whatever its attributes are called.
    post(&broker, "", &[], &events[0]).ok();
    assert_eq!(subscriber.printed(4), [&*events[0], &events[1], &events[2], &events[0]]);
}
