//! Quorum and stream queues, and what differs between those and classic ones.

use std::sync::atomic::Ordering::SeqCst;

use bfsiena_stream::{Pipeline, ReportKind};
use lapin::types::{AMQPValue, FieldTable};
use tempfile::TempDir;

use super::server::Server;
use super::{Peer, consume, fill, plain, refusing_beyond};
use crate::live::{Broken, Live, Seen, Untold, numbered, until, watch};

pub fn all_cases(server: &mut Server) {
    failures_do_not_use_up_a_delivery_limit(server);
    a_full_dead_letter_queue_returns_no_message(server);
    slow_checkpoints_do_not_hold_the_flow(server);
    what_a_stream_has_dropped_is_a_gap(server);
    a_lost_connection_and_a_new_run_repeat_nothing(server);
}

/// The limit is that which RabbitMQ 4 has by default.
fn quorum() -> FieldTable {
    let mut arguments = of_type("quorum");
    arguments.insert("x-delivery-limit".into(), AMQPValue::LongInt(20));
    arguments
}

fn of_type(name: &str) -> FieldTable {
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), AMQPValue::LongString(name.into()));
    arguments
}

fn add(server: &Server, queue: &str, values: Vec<serde_json::Value>) {
    let pipeline = Pipeline::new("fill");
    pipeline.iter(values).stream().sink(plain(server).queue_sink(queue));
    Live::start(pipeline).end().unwrap();
}

fn failures_do_not_use_up_a_delivery_limit(server: &Server) {
    let (peer, mq) = (Peer::of(server), plain(server));
    peer.declare("worn", quorum());
    fill(&mq, "worn", 300);
    for _ in 0..25 {
        let pipeline = Pipeline::new("p");
        pipeline.source(mq.source("worn")).stream().sink(Broken);
        assert!(Live::start(pipeline).end().unwrap_err().contains("broken"));
    }
    let (live, seen) = consume(&mq, "worn");
    seen.expect_once(0..300);
    live.stop().unwrap();
}

fn a_full_dead_letter_queue_returns_no_message(server: &Server) {
    let peer = Peer::of(server);
    let mut arguments = of_type("quorum");
    arguments.insert("x-delivery-limit".into(), AMQPValue::LongInt(0));
    peer.declare("frail", arguments);
    peer.declare("frail.dead", refusing_beyond(1));
    peer.publish("frail", &[b"first", b"second", br#"{"n":0}"#]);
    let (live, seen) = consume(&plain(server), "frail");
    live.reported("`frail.dead` does not take a dead letter");
    let mut dead = Vec::new();
    until(|| {
        dead.extend(peer.take_all("frail.dead"));
        dead.len() >= 2
    });
    assert_eq!(dead, [&b"first"[..], b"second"]);
    seen.expect_once(0..1);
    live.stop().unwrap();
}

fn slow_checkpoints_do_not_hold_the_flow(server: &Server) {
    let (peer, mq) = (Peer::of(server), plain(server));
    for kind in ["classic", "quorum"] {
        let (folder, seen) = (TempDir::new().unwrap(), Seen::default());
        peer.declare(kind, of_type(kind));
        fill(&mq, kind, 5000);
        let source = Untold::new(mq.source(kind));
        let is_told = source.is_told.clone();
        let live = watch(source, Some(&folder), &seen);
        seen.expect_once(0..5000);
        is_told.store(true, SeqCst);
        live.stop().unwrap();

        // All were acknowledged, whichever of the channel's consumers had them.
        add(server, kind, numbered(5000..5001));
        let (live, seen) = consume(&mq, kind);
        seen.expect_once(5000..5001);
        live.stop().unwrap();
    }
}

fn what_a_stream_has_dropped_is_a_gap(server: &Server) {
    let (peer, folder) = (Peer::of(server), TempDir::new().unwrap());
    let mut arguments = of_type("stream");
    arguments.insert("x-max-length-bytes".into(), AMQPValue::LongInt(30_000));
    arguments.insert("x-stream-max-segment-size-bytes".into(), AMQPValue::LongInt(10_000));
    peer.declare("short", arguments);
    let run = |last: u64| {
        let seen = Seen::default();
        let live = watch(plain(server).source("short"), Some(&folder), &seen);
        until(|| seen.all().last() == Some(&last));
        (seen.all()[0], live)
    };
    add(server, "short", numbered(0..5));
    assert!(run(4).1.stop().unwrap().reports().is_empty());
    for n in 5..35 {
        add(server, "short", vec![serde_json::json!({ "n": n, "pad": "-".repeat(3000) })]);
    }
    until(|| {
        let (live, seen) = consume(&plain(server), "short");
        until(|| !seen.all().is_empty());
        live.stop().unwrap();
        seen.all()[0] > 5
    });
    let (first, live) = run(34);
    assert!(first > 5);
    live.reported("`short` no longer has offsets 5 to");
    assert_eq!(live.stop().unwrap().reports()[&ReportKind::Gap], 1);

    peer.delete("short");
    peer.declare("short", of_type("stream"));
    add(server, "short", numbered(100..150));
    let (first, live) = run(149);
    assert_eq!(first, 100, "a stream that is made anew is read from its start");
    live.stop().unwrap();
}

fn a_lost_connection_and_a_new_run_repeat_nothing(server: &mut Server) {
    let (peer, mq, folder) = (Peer::of(server), plain(server), TempDir::new().unwrap());
    peer.declare("log", of_type("stream"));
    drop(peer);
    // These are from an earlier case.
    let queues = ["classic", "quorum"];
    let fill_all = |server: &Server, numbers: std::ops::Range<u64>| {
        queues
            .iter()
            .chain(&["log"])
            .for_each(|queue| add(server, queue, numbered(numbers.clone())));
    };
    fill_all(server, 0..100);
    let of_stream = Seen::default();
    let of_queues = queues.map(|_| Seen::default());
    let follower = watch(mq.source("log").prefetch(30), Some(&folder), &of_stream);
    let debtors = [0, 1].map(|at| watch(Untold::new(mq.source(queues[at])), None, &of_queues[at]));
    of_stream.expect_once(0..100);
    of_queues.iter().for_each(|seen| seen.expect_once(0..100));

    server.shut_down();
    server.restart();
    fill_all(server, 100..200);
    of_stream.expect_once(0..200);
    of_queues.iter().for_each(|seen| seen.expect_once(0..200));
    debtors.iter().for_each(|debtor| drop(debtor.stop().unwrap()));
    assert_eq!(follower.stop().unwrap().reports().get(&ReportKind::Gap), None);

    add(server, "log", numbered(200..300));
    let follower = watch(mq.source("log"), Some(&folder), &of_stream);
    of_stream.expect_once(0..300);
    follower.stop().unwrap();
    let (live, seen) = consume(&mq, "log");
    seen.expect_once(0..300);
    live.reported("each run reads from its start");
    live.stop().unwrap();
}
