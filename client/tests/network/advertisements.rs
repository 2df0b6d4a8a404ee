//! Publishers that declare what they offer.

use bfsiena_client::{Error, Notice};
use serde_json::json;

use crate::brokers::{chain, client};
use crate::events::{expect_only, next_notice, publish, send, subscribe};
use crate::waiting::{soon, status_when};

#[tokio::test]
async fn an_event_outside_the_advertisements_is_refused() {
    let [a] = chain().await;
    let client = client(&a).await;
    let subscription = subscribe(&client, "TRUE").await;
    // Still unsent when the advertisement is made, and not bound by it.
    send(&client, 50..51, 0).await;
    soon(client.advertise("n < 10")).await.unwrap();
    assert!(matches!(client.publish(&json!({ "n": 100 })).await, Err(Error::NotAdvertised)));
    publish(&client, 0..1).await;

    soon(client.advertise("n >= 100")).await.unwrap();
    publish(&client, 100..101).await;
    publish(&client, 1..2).await;
    expect_only(subscription, [50, 0, 100, 1]).await;
}

#[tokio::test]
async fn a_bad_advertisement_binds_nothing() {
    let [a] = chain().await;
    let client = client(&a).await;
    let subscription = subscribe(&client, "TRUE").await;
    assert!(matches!(soon(client.advertise("n <")).await, Err(Error::Filter(_))));
    publish(&client, 0..1).await;
    expect_only(subscription, 0..1).await;
}

#[tokio::test]
async fn a_subscriber_is_told_that_nobody_offers_its_events_and_is_served_all_the_same() {
    let [a, _b, c] = chain().await;
    let (advertiser, subscriber) = (client(&a).await, client(&c).await);
    soon(advertiser.advertise("n < 10")).await.unwrap();
    let offered = subscribe(&subscriber, "n = 5").await;
    let mut unoffered = subscribe(&subscriber, "n = 15").await;
    assert_eq!(next_notice(&mut unoffered).await, Notice::Unoffered);

    publish(&client(&a).await, 0..20).await;
    expect_only(offered, [5]).await;
    expect_only(unoffered, [15]).await;
}

#[tokio::test]
async fn an_advertisement_leaves_with_its_client() {
    let [a] = chain().await;
    let (advertiser, subscriber) = (client(&a).await, client(&a).await);
    soon(advertiser.advertise("n < 10")).await.unwrap();
    drop(advertiser);
    status_when(&subscriber, |status| status.clients == 1).await;
    expect_only(subscribe(&subscriber, "n = 15").await, []).await;
}

#[tokio::test]
async fn a_replaced_filter_is_checked_against_the_advertisements_again() {
    let [a, b] = chain().await;
    let advertiser = client(&a).await;
    soon(advertiser.advertise("n < 10")).await.unwrap();
    let mut subscription = subscribe(&client(&b).await, "n = 5").await;
    soon(subscription.filters().replace("n = 15")).await.unwrap();
    assert_eq!(next_notice(&mut subscription).await, Notice::Unoffered);
    soon(subscription.filters().replace("n = 6")).await.unwrap();
    expect_only(subscription, []).await;
}
