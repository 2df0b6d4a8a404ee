//! What each policy does when a subscription's buffer is full.

use bfsiena_broker::Broker;
use bfsiena_client::{Client, Error, GapCause, Message, OnSlow, Received, Subscription};
use serde_json::json;

use crate::brokers::{chain, chain_with, client, shrink};
use crate::events::{
    account_for, expect_only, flush, is_event, number, publish_kib, remaining, remaining_events,
    subscribe,
};
use crate::waiting::{soon, status_when};

/// Events of 1 KiB: several times what the journal and the buffer hold.
const EVENTS: u64 = 4_000;

#[tokio::test]
async fn wait_holds_the_publisher_back_and_loses_nothing() {
    let [a, b] = small_journals().await;
    let mut subscription = slow(&b, OnSlow::Wait).await;
    let publisher = soon(Client::connect(a.in_process()).name("hare")).await.unwrap();
    let (observer, mut items) = (client(&a).await, Vec::new());
    let reading = async {
        let status = status_when(&observer, |status| {
            items.extend(subscription.try_next());
            status.journal.held_by == ["tortoise at b"]
        });
        let status = status.await;
        assert_eq!(status.journal.held, ["hare"]);
        assert!(status.events_published < EVENTS);
        while items.len() < EVENTS as usize {
            items.push(soon(subscription.next()).await.unwrap());
            assert!(items.last().is_some_and(is_event), "{:?}", items.last());
        }
    };
    tokio::join!(publish_kib(&publisher, 0..EVENTS), reading);
    items.extend(remaining(subscription).await);
    assert_eq!(account_for(&items, 0..EVENTS), []);
}

#[tokio::test]
async fn a_publisher_that_will_not_wait_leaves_a_reading_subscriber_a_gap() {
    // More than half of the room for all backlogs.
    const EVENTS: u64 = 16_000;
    let [a, b] = small_journals().await;
    let mut subscription = slow(&b, OnSlow::Wait).await;
    let publisher = soon(Client::connect(a.in_process()).no_wait()).await.unwrap();
    let (observer, mut items) = (client(&a).await, Vec::new());
    let reading = status_when(&observer, |status| {
        items.extend(subscription.try_next());
        status.events_published == EVENTS
    });
    tokio::join!(publish_kib(&publisher, 0..EVENTS), reading);
    items.extend(remaining(subscription).await);
    let gaps = account_for(&items, 0..EVENTS);
    assert!(!gaps.is_empty() && gaps.iter().all(|gap| gap.cause == GapCause::Evicted), "{gaps:?}");
}

#[tokio::test]
async fn drop_skips_ahead_and_counts_what_it_missed() {
    let [a, b] = small_journals().await;
    expect_counted_gaps(&a, slow(&b, OnSlow::Drop).await).await;
}

#[tokio::test]
async fn a_broker_can_force_drop() {
    let [a, b] = chain_with(|_, config| config.force_drop = true).await;
    expect_counted_gaps(&a, slow(&b, OnSlow::Wait).await).await;
}

#[tokio::test]
async fn latest_keeps_the_newest_event_of_each_key_without_a_gap() {
    let [a, b] = chain().await;
    let subscriber = client(&b).await;
    let subscription = subscriber.subscribe("TRUE").on_slow(OnSlow::Latest).key("sensor.id");
    let subscription = soon(subscription).await.unwrap();
    let (publisher, witness) = (client(&a).await, subscribe(&subscriber, "n = 49999").await);
    for n in 0..50_000 {
        publisher.publish(&json!({ "n": n, "sensor": { "id": n % 10 } })).await.unwrap();
    }
    flush(&publisher).await;
    // The home has now been through all of them, while the subscription read none.
    expect_only(witness, [49_999]).await;

    let events: Vec<Message> = remaining_events(subscription).await;
    let numbers: Vec<_> = events.iter().map(number).collect();
    assert!(numbers.len() < 25_000, "{} events were not replaced", numbers.len());
    assert!(numbers.is_sorted_by(|a, b| a < b));
    assert!(numbers.ends_with(&Vec::from_iter(49_990..50_000)));
}

#[tokio::test]
async fn latest_reports_a_gap_when_the_keys_outgrow_the_buffer() {
    let [a, b] = chain().await;
    let subscription = client(&b).await.subscribe("TRUE").on_slow(OnSlow::Latest).key("n");
    expect_counted_gaps(&a, soon(subscription.buffer_bytes(64 << 10)).await.unwrap()).await;
}

#[tokio::test]
async fn latest_needs_a_key() {
    let [a] = chain().await;
    let latest = async || client(&a).await.subscribe("TRUE").on_slow(OnSlow::Latest);
    for request in [latest().await, latest().await.key("a +")] {
        let error = soon(request).await.unwrap_err();
        assert!(matches!(error, Error::Refused { .. }) && error.to_string().contains("key"));
    }
}

async fn small_journals() -> [Broker; 2] {
    chain_with(shrink).await
}

async fn slow(home: &Broker, on_slow: OnSlow) -> Subscription {
    let client = soon(Client::connect(home.in_process()).name("tortoise")).await.unwrap();
    soon(client.subscribe("TRUE").on_slow(on_slow).buffer_bytes(64 << 10)).await.unwrap()
}

/// Reads only after everything is published. Each event must then be delivered or counted.
async fn expect_counted_gaps(edge: &Broker, subscription: Subscription) {
    publish_kib(&client(edge).await, 0..EVENTS).await;
    let items: Vec<Received> = remaining(subscription).await;
    let gaps = account_for(&items, 0..EVENTS);
    assert!(!gaps.is_empty() && gaps.iter().all(|gap| gap.cause == GapCause::Slow), "{gaps:?}");
    let missed: u64 = gaps.iter().map(|gap| gap.missed.unwrap()).sum();
    assert_eq!(items.iter().filter(|item| is_event(item)).count() as u64 + missed, EVENTS);
}
