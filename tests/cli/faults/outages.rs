//! The way between a publisher's broker and a subscriber's breaks while events flow.

use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;

use super::feed::{Feed, RATE, check_run, event, wait_for_flow};
use super::proxy::Proxy;
use crate::network::{Broker, link};

#[test]
fn killing_the_middle_of_a_chain_loses_nothing() {
    let [a, c] = ["a", "c"].map(|name| Broker::start(name, &[]));
    let b = link_up("b", &a, &c);
    let subscriber = c.subscribe(&["TRUE"]);
    let feed = Feed::start(&a.url);
    wait_for_flow(&subscriber);

    drop(b);
    sleep(Duration::from_secs(1));
    let _b = link_up("b", &a, &c);
    wait_for_flow(&subscriber);
    feed.check_delivered_to(subscriber);
}

#[test]
fn killing_the_active_path_of_a_ring_loses_nothing() {
    let [a, c] = ["a", "c"].map(|name| Broker::start(name, &[]));
    let mut middles = Vec::from(["b", "d"].map(|name| (name, link_up(name, &a, &c))));
    c.status_when(|status| ["b", "d"].iter().all(|peer| link(status, peer)["state"].is_string()));
    let subscriber = c.subscribe(&["TRUE"]);
    let feed = Feed::start(&a.url);
    wait_for_flow(&subscriber);

    let carried = |peer| link(&c.status(), peer)["events_in"].as_u64().unwrap();
    middles.sort_by_key(|(name, _)| carried(name));
    drop(middles.pop());
    wait_for_flow(&subscriber);
    feed.check_delivered_to(subscriber);
    assert!(carried(middles[0].0) > 0);
}

#[test]
fn a_link_that_is_silent_for_ten_seconds_loses_nothing() {
    let a = Broker::start("a", &[]);
    let proxy = Proxy::to(&a.url);
    let b = Broker::start("b", &["--peer", &proxy.url]);
    b.wait_for_brokers(2);
    let subscriber = b.subscribe(&["TRUE"]);
    let feed = Feed::start(&a.url);
    wait_for_flow(&subscriber);

    proxy.silence();
    sleep(Duration::from_secs(10));
    subscriber.said("unreachable: events from a");
    proxy.restore();
    subscriber.said("reachable: a is back");
    wait_for_flow(&subscriber);
    feed.check_delivered_to(subscriber);
}

#[test]
fn an_outage_that_outlasts_the_journal_gives_a_gap_and_then_the_rest() {
    let (a, c) = (Broker::start("a", &["--journal-size", "2MiB"]), Broker::start("c", &[]));
    let b = link_up("b", &a, &c);
    let subscriber = c.subscribe(&["TRUE", "--notices"]);
    let feed = Feed::start(&a.url);
    wait_for_flow(&subscriber);

    drop(b);
    let published = |status: &Value| status["events_published"].as_u64().unwrap();
    let before = published(&a.status());
    a.status_when(|status| {
        let oldest_kept = published(status) - status["journal"]["events"].as_u64().unwrap();
        oldest_kept > before + RATE as u64 / 10
    });
    let _b = link_up("b", &a, &c);
    subscriber.said("gap: ");
    wait_for_flow(&subscriber);
    let count = feed.finish();
    subscriber.printed_last(&event(count - 1));

    let ended = subscriber.stop();
    assert_eq!(ended.status, 3);
    let lines: Vec<_> = ended.stdout.lines().filter(|line| !line.contains("reachable")).collect();
    let runs: Vec<_> = lines.split(|line| line.contains(r#""cause":"evicted""#)).collect();
    let [before, after] = runs[..] else { panic!("not one gap:\n{}", ended.stderr) };
    check_run(before.iter().copied(), 0..before.len());
    check_run(after.iter().copied(), count - after.len()..count);
    assert!(before.len() + after.len() < count);
}

/// Starts a broker between two others. It dials both, so it can come back on any free port.
fn link_up(name: &str, left: &Broker, right: &Broker) -> Broker {
    let middle = Broker::start(name, &["--peer", &left.url, "--peer", &right.url]);
    for end in [left, right] {
        end.status_when(|status| {
            let brokers = status["brokers"].as_array().unwrap();
            brokers.len() >= 3 && brokers.contains(&name.into())
        });
    }
    middle
}
