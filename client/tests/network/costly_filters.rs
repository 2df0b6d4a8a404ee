//! Filters that cost too much slow their own subscription, and nobody else.

use bfsiena_broker::Broker;
use bfsiena_client::{Client, OnSlow, Subscription, inspect};
use serde_json::json;

use crate::brokers::{chain, client};
use crate::events::{next_event, number, remaining_events, subscribe};
use crate::waiting::soon;

const FILTERS: u64 = 3_000;

/// No index takes these. Each matches the events whose `n` is its id.
async fn subscribe_costly(broker: &Broker, prefix: &str) -> (Client, Subscription) {
    let client = client(broker).await;
    let filter = |id| (id, format!("{prefix} n * {} = m + {}", id + 2, id * (id + 2)));
    let subscription = soon(client.subscribe_set((0..FILTERS).map(filter))).await.unwrap();
    (client, subscription)
}

async fn costly_filters(client: &Client) -> Vec<u64> {
    let subscriptions = soon(inspect::subscriptions(client)).await.unwrap().list;
    subscriptions.iter().map(|it| it.costly_filters).filter(|&count| count > 0).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_costly_set_is_matched_apart_and_exactly() {
    for (home, prefix) in [(0, ""), (2, ""), (2, "tenant = 'a' AND")] {
        let brokers = chain::<3>().await;
        let (costly_client, mut costly) = subscribe_costly(&brokers[home], prefix).await;
        let neighbour = client(&brokers[home]).await;
        let mut unindexed = subscribe(&neighbour, "n > m * 2").await;

        let publisher = client(&brokers[0]).await;
        for n in 1..1_000 {
            soon(publisher.publish(&json!({ "n": n, "m": 0, "tenant": "a" }))).await.unwrap();
        }
        for n in 1..1_000 {
            assert_eq!(number(&next_event(&mut unindexed).await), n);
            let event = next_event(&mut costly).await;
            assert_eq!((number(&event), event.filters()), (n, &[n][..]));
        }
        let blamed = costly_filters(&costly_client).await;
        assert!(matches!(blamed[..], [count] if count > FILTERS / 2), "{blamed:?}");

        // Without those filters it is like any other again.
        soon(costly.filters().remove(0..FILTERS)).await.unwrap();
        soon(costly.filters().add([(7, "n = 5000")])).await.unwrap();
        assert_eq!(costly_filters(&costly_client).await, [0_u64; 0]);
        soon(publisher.publish(&json!({ "n": 5000, "m": 0 }))).await.unwrap();
        assert_eq!(next_event(&mut costly).await.filters(), [7]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_clean_shutdown_waits_for_a_costly_subscription_that_drops() {
    let [a, b] = chain().await;
    let filter = |id| (id, format!("n * {} = m + {}", id + 2, id * (id + 2)));
    let set = client(&b).await.subscribe_set((0..FILTERS).map(filter)).on_slow(OnSlow::Drop);
    let mut costly = soon(set).await.unwrap();
    let publisher = client(&a).await;
    for n in 1..300 {
        soon(publisher.publish(&json!({ "n": n, "m": 0 }))).await.unwrap();
    }
    soon(publisher.flush()).await.unwrap();
    soon(a.shut_down()).await;
    for n in 1..300 {
        assert_eq!(number(&next_event(&mut costly).await), n);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_edge_still_filters_by_the_part_that_it_can_index() {
    let [a, b] = chain().await;
    let (_client, mut costly) = subscribe_costly(&b, "tenant = 'a' AND").await;
    let publisher = client(&a).await;
    for n in 1..1_000 {
        soon(publisher.publish(&json!({ "n": n, "m": 0, "tenant": "a" }))).await.unwrap();
    }
    for _ in 1..1_000 {
        next_event(&mut costly).await;
    }
    let sent = async || soon(publisher.status()).await.unwrap().links[0].events_out;
    let before = sent().await;
    for n in 1..1_000 {
        soon(publisher.publish(&json!({ "n": n, "m": 0, "tenant": "b" }))).await.unwrap();
    }
    soon(publisher.flush()).await.unwrap();
    assert!(remaining_events(costly).await.is_empty());
    assert_eq!(sent().await, before);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_event_too_large_to_verify_at_once_reaches_just_its_filters() {
    let [a, b] = chain().await;
    let subscriber = client(&b).await;
    let filter = |id| (id, format!("length(text) * 0 + n = {id} * 2 - n"));
    let mut costly = soon(subscriber.subscribe_set((0..100).map(filter))).await.unwrap();
    let mut plain = subscribe(&subscriber, "TRUE").await;

    let publisher = client(&a).await;
    for (n, size) in [(1, 10), (60, 1 << 20), (3, 10)] {
        soon(publisher.publish(&json!({ "n": n, "text": "x".repeat(size) }))).await.unwrap();
    }
    for n in [1, 60, 3] {
        assert_eq!(number(&next_event(&mut plain).await), n);
        let event = next_event(&mut costly).await;
        assert_eq!((number(&event), event.filters()), (n, &[n][..]));
    }
    assert_eq!(costly_filters(&subscriber).await, [0_u64; 0], "one event blames nobody for good");
}
