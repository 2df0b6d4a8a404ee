//! Faults that users of similar systems have reported. `a`, `b` and `c` form a chain.

use std::time::{Duration, Instant};

use bfsiena_broker::{Broker, Config};
use bfsiena_client::status::{LinkState, Status};
use bfsiena_client::{Client, GapCause, Received};
use serde_json::json;
use tokio::task::JoinSet;

use crate::brokers::{
    Mortal, chain, chain_with, client, config, link, shrink, start, start_with, status,
    until_joined,
};
use crate::events::{
    account_for, expect, expect_only, flush, is_event, number, publish, publish_kib, remaining,
    send, subscribe,
};
use crate::proxy::Proxy;
use crate::waiting::{soon, status_when};

#[tokio::test]
async fn an_event_published_right_after_ready_arrives() {
    let [a, _b, c] = chain().await;
    let (publisher, subscriber) = (client(&a).await, client(&c).await);
    for n in 0..1_000 {
        let mut subscription = subscribe(&subscriber, &format!("n = {n}")).await;
        send(&publisher, n..n + 1, 0).await;
        expect(&mut subscription, [n]).await;
    }
}

#[tokio::test]
async fn a_filter_opened_while_its_twin_closes_is_served() {
    let [a, _b, c] = chain().await;
    let (publisher, subscribers) = (client(&a).await, [client(&c).await, client(&c).await]);
    let mut old = subscribe(&subscribers[1], "x = 1").await;
    for n in 0..300 {
        let close = async {
            // Moves the close across the steps of the open.
            for _ in 0..n % 15 {
                tokio::task::yield_now().await;
            }
            drop(old);
        };
        let (mut new, ()) = tokio::join!(subscribe(&subscribers[n as usize % 2], "x = 1"), close);
        publisher.publish(&json!({ "x": 1, "n": n })).await.unwrap();
        expect(&mut new, [n]).await;
        old = new;
    }
}

#[tokio::test]
async fn a_restarted_broker_learns_the_subscriptions_again() {
    let [a, b] = chain().await;
    let c = Mortal::start(config("c", &[b.in_process()])).await;
    until_joined([&a, &b, &c.broker]).await;
    let subscription = subscribe(&client(&a).await, "n >= 5").await;
    c.crash().await;

    let c = start("c", &[b.in_process()]).await;
    // Without waiting for its link: what comes before the tables must be replayed.
    publish(&client(&c).await, 0..10).await;
    expect_only(subscription, 5..10).await;
}

#[tokio::test]
async fn one_link_of_a_triangle_stands_by_in_whatever_order_they_come_up() {
    let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    let triangles = orders.map(Some).into_iter().chain([None]).map(close_triangle);
    JoinSet::from_iter(triangles).join_all().await;
}

/// Link `i` is dialled by broker `i`. Without an order, all come up at once.
async fn close_triangle(order: Option<[usize; 3]>) {
    let (mut proxies, mut brokers, mut clients) = (Vec::new(), Vec::new(), Vec::new());
    for name in ["a", "b", "c"] {
        let address = proxies.push_mut(Proxy::closed().await).address();
        clients.push(client(brokers.push_mut(start(name, &[address]).await)).await);
    }
    for i in order.unwrap_or([0, 1, 2]) {
        let peer = &brokers[(i + 1) % 3];
        proxies[i].open(peer);
        if order.is_some() {
            status_when(&clients[i], |status| is_up(status, peer)).await;
        }
    }
    let count_standby = async {
        loop {
            let mut ends = Vec::new();
            for client in &clients {
                let is_whole = |s: &Status| brokers.iter().filter(|b| is_up(s, b)).count() == 2;
                ends.extend(status_when(client, is_whole).await.links);
            }
            if ends.iter().filter(|end| end.state == LinkState::Standby).count() == 2 {
                break;
            }
        }
    };
    soon(count_standby).await;

    for publisher in &clients {
        let mut subscriptions = Vec::new();
        for subscriber in &clients {
            subscriptions.push(subscribe(subscriber, "TRUE").await);
        }
        publish(publisher, 0..10).await;
        for subscription in subscriptions {
            expect_only(subscription, 0..10).await;
        }
    }
}

fn is_up(status: &Status, peer: &Broker) -> bool {
    status.links.iter().any(|link| link.peer == peer.name() && link.state != LinkState::Down)
}

#[tokio::test]
async fn a_redialled_link_replaces_the_half_dead_one_at_once() {
    // Longer than the test waits, so that no timeout can do the replacing.
    let patient = |config: &mut Config| config.link_timeout = Duration::from_secs(3_600);
    let a = start_with("a", &[], patient).await;
    let proxy = Proxy::to(&a).await;
    let b = start_with("b", &[proxy.address()], patient).await;
    until_joined([&a, &b]).await;
    let (publisher, mut subscription) =
        (client(&a).await, subscribe(&client(&b).await, "TRUE").await);
    publish(&publisher, 0..10).await;
    expect(&mut subscription, 0..10).await;

    proxy.cut_dialers_side();
    publish(&publisher, 10..20).await;
    expect_only(subscription, 10..20).await;
    let links = status(&a).await.links;
    assert_eq!(links.iter().map(|link| link.state).collect::<Vec<_>>(), [LinkState::Active]);
}

#[tokio::test]
async fn losing_the_active_uplink_in_mid_flow_loses_and_repeats_nothing() {
    let [a, b] = chain().await;
    let uplinks = [Proxy::to(&a).await, Proxy::closed().await];
    let c = start("c", &uplinks.each_ref().map(Proxy::address)).await;
    until_joined([&a, &b, &c]).await;
    uplinks[1].open(&b);
    let subscriber = client(&c).await;
    status_when(&subscriber, |s| s.links.iter().any(|link| link.state == LinkState::Standby)).await;

    let (publisher, mut subscription) = (client(&a).await, subscribe(&subscriber, "TRUE").await);
    publish(&publisher, 0..10_000).await;
    expect(&mut subscription, 0..1).await;
    uplinks[0].stall();
    publish(&publisher, 10_000..20_000).await;
    uplinks[0].cut();
    publish(&publisher, 20_000..50_000).await;
    expect_only(subscription, 1..50_000).await;
    assert_eq!(link(&status(&c).await, "b").state, LinkState::Active);
}

#[tokio::test]
async fn a_subscriber_that_stops_reading_harms_only_itself() {
    const EVENTS: u64 = 8_000;
    let [a, _b, c] = chain_with(|at, config| {
        shrink(at, config);
        config.backlog_memory_bytes = 4 << 20;
    })
    .await;
    let stalled = soon(client(&c).await.subscribe("TRUE").buffer_bytes(64 << 10)).await.unwrap();
    let (publisher, reading) = (client(&a).await, subscribe(&client(&c).await, "TRUE").await);
    tokio::join!(publish_kib(&publisher, 0..EVENTS), expect_only(reading, 0..EVENTS));
    assert!(status(&a).await.journal.bytes <= 1 << 20);
    assert!(status(&c).await.backlog.memory_bytes <= 3 << 20);

    let items = remaining(stalled).await;
    let gaps = account_for(&items, 0..EVENTS);
    let gaps: Vec<_> = gaps.iter().map(|gap| (gap.cause, gap.broker.as_deref())).collect();
    assert_eq!(gaps, [(GapCause::Evicted, Some("a"))]);
    assert!(items.last().is_some_and(is_event));
}

#[tokio::test]
async fn replacing_a_filter_in_mid_flow_leaves_no_gap_and_no_duplicate() {
    let [a, _b, c] = chain().await;
    let (publisher, subscription) =
        (client(&a).await, subscribe(&client(&c).await, "x > 10").await);
    let (filters, mut published) = (subscription.filters(), 0);
    let flow = async {
        loop {
            publisher.publish(&json!({ "x": 20, "n": published })).await.unwrap();
            published += 1;
            tokio::task::yield_now().await;
        }
    };
    let replace = async {
        status_when(&publisher, |status| status.events_published > 0).await;
        for filter in ["x > 5", "x > 10", "x = 20"].repeat(30) {
            filters.replace(filter).await.unwrap();
        }
    };
    tokio::select! {
        () = soon(replace) => {}
        _ = flow => {}
    }
    flush(&publisher).await;
    assert!(published > 90);
    expect_only(subscription, 0..published).await;
}

#[tokio::test]
async fn an_event_crosses_each_link_once_and_an_unwanted_one_never_leaves() {
    let [a, b, c] = chain().await;
    let wide = subscribe(&client(&c).await, "n > 1").await;
    let narrow = subscribe(&client(&c).await, "n > 2").await;
    let publisher = client(&a).await;
    publish(&publisher, 3..4).await;
    publish(&publisher, 0..1).await;
    expect_only(wide, [3]).await;
    expect_only(narrow, [3]).await;
    assert_eq!(link(&status(&a).await, "b").events_out, 1);
    assert_eq!(link(&status(&b).await, "c").events_out, 1);
}

#[tokio::test]
async fn after_an_outage_that_outlasts_the_journal_the_rest_follows_a_gap() {
    let a = start_with("a", &[], |config| config.journal_bytes = Some(1 << 20)).await;
    let proxy = Proxy::to(&a).await;
    let b = start("b", &[proxy.address()]).await;
    until_joined([&a, &b]).await;
    let (publisher, mut subscription) =
        (client(&a).await, subscribe(&client(&b).await, "TRUE").await);
    publish(&publisher, 0..10).await;
    expect(&mut subscription, 0..10).await;

    proxy.cut();
    publish_kib(&publisher, 10..4_000).await;
    let kept = status(&a).await.journal.events;
    proxy.open(&a);
    until_joined([&a, &b]).await;
    let items = remaining(subscription).await;
    let gaps = account_for(&items, 10..4_000);
    assert_eq!(gaps.iter().map(|gap| gap.cause).collect::<Vec<_>>(), [GapCause::Evicted]);
    assert_eq!(items.iter().filter(|item| is_event(item)).count() as u64, kept);
}

#[tokio::test]
async fn a_replay_of_a_million_events_finds_its_match_while_live_events_flow() {
    let [a, b] = chain().await;
    let proxy = Proxy::to(&b).await;
    let absent = soon(Client::connect(proxy.address())).await.unwrap();
    let mut needle = subscribe(&absent, "n = 999999").await;
    let (publisher, mut live) = (client(&a).await, subscribe(&client(&b).await, "live").await);
    proxy.cut();
    status_when(&publisher, |status| status.remote_filters == 1).await;
    publish(&publisher, 0..1_000_000).await;

    proxy.open(&b);
    let (mut rounds, mut slowest) = (0, Duration::ZERO);
    let search = async {
        loop {
            let start = Instant::now();
            publisher.publish(&json!({ "live": true, "n": rounds })).await.unwrap();
            expect(&mut live, [rounds]).await;
            (rounds, slowest) = (rounds + 1, slowest.max(start.elapsed()));
            if let Some(item) = needle.try_next() {
                return item;
            }
        }
    };
    let found = soon(search).await;
    assert!(matches!(&found, Received::Event(event) if number(event) == 999_999), "{found:?}");
    assert!(slowest < Duration::from_secs(2), "a live event took {slowest:?}");
    assert_eq!(link(&status(&a).await, "b").events_out, rounds + 1);
    expect_only(needle, []).await;
}
