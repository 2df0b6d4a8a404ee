//! One subscription with many filters, and one client with many subscriptions.

use bfsiena_client::{Error, Ready};
use serde_json::json;
use tokio::task::JoinSet;

use crate::brokers::{chain, client};
use crate::events::{expect_only, next_event, number, publish, remaining_events, subscribe};
use crate::waiting::{soon, status_when};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_set_of_200_000_filters_is_added_and_removed_in_batches() {
    const BATCH: u64 = 50_000;
    let is_bad = |id: &u64| id % 10_000 == 7;
    let ids = |batch| batch * BATCH..(batch + 1) * BATCH;
    let text = |id| if is_bad(&id) { "n =".into() } else { format!("n = {id}") };
    let filters = |batch| ids(batch).map(|id| (id, text(id)));
    let check = |ready: &Ready, batch| {
        assert!(ready.rejected.iter().map(|&(id, _)| id).eq(ids(batch).filter(is_bad)));
        assert!(ready.rejected.iter().all(|(_, error)| matches!(error, Error::Filter(_))));
    };

    let [a, b] = chain().await;
    let (publisher, subscriber) = (client(&a).await, client(&b).await);
    let mut subscription = soon(subscriber.subscribe_set(filters(0))).await.unwrap();
    check(subscription.ready(), 0);
    for batch in 1..4 {
        check(&soon(subscription.filters().add(filters(batch))).await.unwrap(), batch);
    }
    publish(&publisher, 0..5 * BATCH).await;
    for n in (0..4 * BATCH).filter(|n| !is_bad(n)) {
        let event = next_event(&mut subscription).await;
        assert_eq!((number(&event), event.filters()), (n, &[n][..]));
    }

    for batch in [0, 2, 3] {
        let ready = soon(subscription.filters().remove(ids(batch))).await.unwrap();
        assert!(ready.rejected.is_empty());
    }
    publish(&publisher, 0..4 * BATCH).await;
    expect_only(subscription, ids(1).filter(|n| !is_bad(n))).await;
    status_when(&subscriber, |status| status.filters == 0).await;
    status_when(&publisher, |status| status.remote_filters == 0).await;
}

#[tokio::test]
async fn an_event_that_matches_very_many_filters_comes_once_with_all_their_ids() {
    let [a, b] = chain().await;
    // Long ids, and enough matches that both the matching and the delivery of a batch are cut.
    let ids = u64::MAX - 20_000..u64::MAX;
    let filters = ids.clone().map(|id| (id, format!("n > -{}", u64::MAX - id)));
    let mut subscription = soon(client(&b).await.subscribe_set(filters)).await.unwrap();
    let (publisher, ids) = (client(&a).await, Vec::from_iter(ids));
    publish(&publisher, 0..200).await;
    for n in 0..200 {
        let event = next_event(&mut subscription).await;
        assert_eq!(number(&event), n);
        assert!(event.filters() == ids, "event {n} has {} ids", event.filters().len());
    }
    expect_only(subscription, []).await;
}

#[tokio::test]
async fn equal_filters_keep_their_own_ids_and_an_id_in_use_is_replaced() {
    let [a] = chain().await;
    let client = client(&a).await;
    let filters = [(1, "n = 1"), (2, "n = 1"), (3, "n = 1"), (4, "n = 1")];
    let subscription = soon(client.subscribe_set(filters)).await.unwrap();
    soon(subscription.filters().add([(2, "n = 2")])).await.unwrap();
    soon(subscription.filters().remove([3, 99])).await.unwrap();
    publish(&client, 0..4).await;
    let events = remaining_events(subscription).await;
    let got: Vec<_> = events.iter().map(|event| (number(event), event.filters())).collect();
    assert_eq!(got, [(1, &[1, 4][..]), (2, &[2])]);
}

#[tokio::test]
async fn a_set_may_start_empty() {
    let [a, b] = chain().await;
    let publisher = client(&a).await;
    let subscription = soon(client(&b).await.subscribe_set::<&str>([])).await.unwrap();
    publisher.publish(&json!({ "unwanted": true })).await.unwrap();
    soon(subscription.filters().add([(1, "n > 1")])).await.unwrap();
    publish(&publisher, 0..4).await;
    expect_only(subscription, 2..4).await;
}

#[tokio::test]
async fn thousands_of_subscriptions_open_at_once() {
    let [a, b] = chain().await;
    let (publisher, subscriber) = (client(&a).await, client(&b).await);
    publish(&publisher, 0..1).await;
    let opening = (0..3_000).map(|n| {
        let subscriber = subscriber.clone();
        async move { (n, subscribe(&subscriber, &format!("n = {n}")).await) }
    });
    let subscriptions = JoinSet::from_iter(opening).join_all().await;
    publish(&publisher, 0..3_000).await;
    let reading = subscriptions.into_iter().map(|(n, subscription)| expect_only(subscription, [n]));
    JoinSet::from_iter(reading).join_all().await;
}
