//! Flushing, draining, dropping and shutting down.

use std::task::{Context, Waker};

use bfsiena_client::{Client, ConnectionState, Error};
use serde_json::json;

use crate::brokers::{chain, client, status};
use crate::events::{expect, expect_only, flush, publish, publish_kib, send, subscribe};
use crate::proxy::Proxy;
use crate::waiting::{soon, status_when};

#[tokio::test]
async fn flush_waits_for_the_broker_to_confirm() {
    let [a] = chain().await;
    let proxy = Proxy::to(&a).await;
    let publisher = soon(Client::connect(proxy.address())).await.unwrap();
    proxy.stall_replies();
    send(&publisher, 0..100, 0).await;
    let mut flushing = Box::pin(publisher.flush());
    status_when(&client(&a).await, |status| status.events_published == 100).await;
    assert!(flushing.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    proxy.open(&a);
    soon(flushing).await.unwrap();
}

#[tokio::test]
async fn draining_a_subscription_yields_more_than_its_buffer_holds() {
    let [a, _b, c] = chain().await;
    let subscriber = client(&c).await;
    let mut subscription = soon(subscriber.subscribe("TRUE").buffer_bytes(64 << 10)).await.unwrap();
    publish_kib(&client(&a).await, 0..2_000).await;
    subscription.drain();
    expect(&mut subscription, 0..2_000).await;
    assert!(soon(subscription.next()).await.is_none());
    assert!(matches!(soon(subscription.filters().replace("n = 1")).await, Err(Error::Closed)));
}

#[tokio::test]
async fn draining_a_client_flushes_it_and_closes_its_clones() {
    let [a, b] = chain().await;
    let (leaving, staying) = (client(&a).await, client(&b).await);
    let clone = leaving.clone();
    let (own, other) = (subscribe(&leaving, "TRUE").await, subscribe(&staying, "TRUE").await);
    send(&leaving, 0..1_000, 0).await;
    soon(leaving.drain()).await.unwrap();

    assert_eq!(clone.state(), ConnectionState::Closed);
    assert!(matches!(clone.publish(&json!({})).await, Err(Error::Closed)));
    assert!(matches!(soon(clone.subscribe("TRUE")).await, Err(Error::Closed)));
    assert!(matches!(soon(clone.status()).await, Err(Error::Closed)));
    expect_only(own, 0..1_000).await;
    expect_only(other, 0..1_000).await;
}

#[tokio::test]
async fn dropping_the_last_handle_sends_what_was_published_and_disconnects() {
    let [a] = chain().await;
    let (publisher, subscriber) = (client(&a).await, client(&a).await);
    let subscription = subscribe(&subscriber, "TRUE").await;
    send(&publisher, 0..1_000, 0).await;
    drop(publisher);
    expect_only(subscription, 0..1_000).await;
    status_when(&subscriber, |status| status.clients == 1).await;
}

#[tokio::test]
async fn a_subscription_outlives_its_client_and_unsubscribes_when_dropped() {
    let [a, b] = chain().await;
    let publisher = client(&a).await;
    let mut subscription = subscribe(&client(&b).await, "n > 0").await;
    publish(&publisher, 0..2).await;
    expect(&mut subscription, [1]).await;
    assert_eq!(status(&a).await.remote_filters, 1);
    drop(subscription);
    status_when(&publisher, |status| status.remote_filters == 0).await;
}

#[tokio::test]
async fn a_clean_shutdown_of_the_edge_causes_no_gap() {
    let [a, _b, c] = chain().await;
    let subscriber = client(&c).await;
    // The small buffer keeps most of the events in the journal when the shutdown begins.
    let mut subscription = soon(subscriber.subscribe("TRUE").buffer_bytes(64 << 10)).await.unwrap();
    let publisher = client(&a).await;
    let leave = async {
        send(&publisher, 0..3_000, 1000).await;
        flush(&publisher).await;
        soon(a.shut_down()).await;
    };
    tokio::join!(leave, expect(&mut subscription, 0..3_000));

    let status = status_when(&subscriber, |status| status.brokers.len() == 2).await;
    assert_eq!(status.brokers, ["b", "c"]);
    expect_only(subscription, []).await;
}

#[tokio::test]
async fn clients_of_a_broker_that_shuts_down_move_on_without_a_gap() {
    let [a, b] = chain().await;
    let both = || Client::connect(vec![a.in_process(), b.in_process()]);
    let (publisher, subscriber) = (soon(both()).await.unwrap(), soon(both()).await.unwrap());
    let moving = subscribe(&subscriber, "TRUE").await;
    let staying = subscribe(&client(&b).await, "TRUE").await;
    publish(&publisher, 0..1_000).await;
    send(&publisher, 1_000..2_000, 0).await;
    soon(a.shut_down()).await;
    publish(&publisher, 2_000..3_000).await;
    expect_only(moving, 0..3_000).await;
    expect_only(staying, 0..3_000).await;
}
