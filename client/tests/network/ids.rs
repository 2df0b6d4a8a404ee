//! Publishing with an id.

use std::fs;
use std::time::{Duration, UNIX_EPOCH};

use bfsiena_broker::{Broker, SnapshotRule, User};
use bfsiena_client::{Client, Event};
use tempfile::tempdir;

use crate::brokers::{Mortal, chain, client, start, start_with, status};
use crate::events::{expect_only, flush, next_event, number, publish_kib, subscribe};
use crate::storage::{start_on, stored};
use crate::waiting::{soon, status_when};

fn event(n: u64) -> Event {
    Event::from_json(&format!(r#"{{"n":{n},"key":{}}}"#, n % 2)).unwrap()
}

/// Publishes each number with itself as its id.
async fn publish(client: &Client, numbers: impl IntoIterator<Item = u64>) {
    for n in numbers {
        soon(client.publish(&event(n).with_id(&n.to_string()).unwrap())).await.unwrap();
    }
    flush(client).await;
}

#[tokio::test]
async fn repeats_are_dropped_wherever_they_are_in_a_batch() {
    for snapshots in [vec![], vec![SnapshotRule::new("TRUE", "key")]] {
        let broker = start_with("a", &[], |config| config.snapshots = snapshots).await;
        let (first, second) = (client(&broker).await, client(&broker).await);
        let subscription = subscribe(&first, "TRUE").await;
        publish(&first, [0, 0, 1, 2, 1, 0, 3, 3]).await;
        publish(&second, [3, 2]).await;
        // Events without an id are never repeats.
        for _ in 0..2 {
            second.publish(&event(0)).await.unwrap();
        }
        publish(&second, [1, 4]).await;
        expect_only(subscription, [0, 1, 2, 3, 0, 0, 4]).await;
        let status = status(&broker).await;
        assert_eq!((status.events_published, status.ids.repeats, status.ids.remembered), (7, 7, 5));
    }
}

#[tokio::test]
async fn each_user_has_its_own_ids() {
    let users = ["a", "ab"].map(|name| {
        let mut user = User::default();
        (user.name, user.token) = (name.into(), Some(name.into()));
        user
    });
    let broker = start_with("a", &[], |config| {
        config.listen.push("127.0.0.1:0".parse().unwrap());
        config.access.users = users.to_vec();
    })
    .await;
    let subscription = subscribe(&client(&broker).await, "TRUE").await;
    for (n, (user, id)) in (0..).zip([("a", "b1"), ("ab", "b1"), ("ab", "1"), ("a", "b1")]) {
        let client = soon(Client::connect(&broker.addresses()[0]).token(user)).await.unwrap();
        client.publish(&event(n).with_id(id).unwrap()).await.unwrap();
        flush(&client).await;
    }
    expect_only(subscription, 0..3).await;
}

#[tokio::test]
async fn a_repeat_at_another_broker_is_published_and_shows_its_id() {
    let [a, b] = chain().await;
    let mut subscription = subscribe(&client(&b).await, "TRUE").await;
    for broker in [&a, &b] {
        publish(&client(broker).await, [7]).await;
        assert_eq!(next_event(&mut subscription).await.id(), Some("7"));
    }
}

#[tokio::test]
async fn an_id_is_free_again_after_its_time() {
    let broker = start_with("a", &[], |config| config.id_age = Duration::from_secs(1)).await;
    let client = client(&broker).await;
    let subscription = subscribe(&client, "TRUE").await;
    publish(&client, [0]).await;
    status_when(&client, |status| status.ids.remembered == 0).await;
    publish(&client, [0]).await;
    expect_only(subscription, [0, 0]).await;
    assert_eq!(status(&broker).await.ids.evicted, 0);
}

#[tokio::test]
async fn beyond_the_limit_the_oldest_ids_are_forgotten_and_counted() {
    let broker = start_with("a", &[], |config| config.max_ids = 3).await;
    let client = client(&broker).await;
    let subscription = subscribe(&client, "TRUE").await;
    publish(&client, 0..5).await;
    publish(&client, [2, 3, 4, 1]).await;
    expect_only(subscription, [0, 1, 2, 3, 4, 1]).await;
    let ids = status(&broker).await.ids;
    assert_eq!((ids.remembered, ids.capacity, ids.repeats, ids.evicted), (3, 3, 3, 3));
}

#[tokio::test]
async fn an_event_that_is_passed_on_or_dies_is_no_repeat_of_itself() {
    let folder = tempdir().unwrap();
    let broker = start_on("a", &[], &folder).await;
    let client = client(&broker).await;
    let mut dead = subscribe(&client, "$topic = '$dead/jobs'").await;
    let mut worker = soon(client.subscribe("TRUE").durable("jobs").max_failures(1)).await.unwrap();
    publish(&client, [5]).await;
    let job = next_event(&mut worker).await;
    worker.reject(&job);
    let letter = next_event(&mut dead).await;
    assert_eq!((number(&letter), letter.id()), (5, None));

    let subscription = subscribe(&client, "TRUE").await;
    client.publish(&*job).await.unwrap();
    client.publish(&job.with_topic("done").unwrap()).await.unwrap();
    client.publish(&job.with_id("5").unwrap()).await.unwrap();
    flush(&client).await;
    expect_only(subscription, [5, 5]).await;
}

#[tokio::test]
async fn ids_outlive_crashes_and_stops() {
    let folder = tempdir().unwrap();
    for round in 1..=3 {
        let mortal = Mortal::start(stored("a", &[], &folder)).await;
        publish(&client(&mortal.broker).await, 0..round * 10).await;
        mortal.crash().await;
    }
    start_on("a", &[], &folder).await.shut_down().await;
    let broker = start_on("a", &[], &folder).await;
    let client = client(&broker).await;
    publish(&client, 0..40).await;
    expect_only(soon(client.subscribe("TRUE").since(UNIX_EPOCH)).await.unwrap(), 0..40).await;
}

#[tokio::test]
async fn ids_outlive_their_events_in_the_journal() {
    const COUNT: u64 = 40_000;
    let folder = tempdir().unwrap();
    let mut config = stored("a", &[], &folder);
    config.journal_bytes = Some(4 << 20);
    let broker = Broker::start(config.clone()).await.unwrap();
    let publisher = client(&broker).await;
    publish(&publisher, 0..COUNT).await;
    // A quarter of the journal makes a save due, and all of it evicts the events that had ids.
    publish_kib(&publisher, 0..1_100).await;
    // The documents are complete when they hold two copies of each id's 32 bytes.
    let size = |name| fs::metadata(folder.path().join(name)).map_or(0, |file| file.len());
    let saved_bytes = || size("ids-0.state") + size("ids-1.state") + size("ids.state");
    status_when(&publisher, |_| saved_bytes() >= 2 * 32 * COUNT && size("ids-1.state") > 0).await;
    publish_kib(&publisher, 0..5_000).await;
    assert!(status(&broker).await.journal.events <= 5_000);
    broker.shut_down().await;

    let broker = Broker::start(config).await.unwrap();
    publish(&client(&broker).await, 0..COUNT + 1).await;
    let status = status(&broker).await;
    assert_eq!((status.ids.repeats, status.events_published), (COUNT, 1));
}

#[tokio::test]
async fn a_stream_of_nothing_but_repeats_is_confirmed() {
    let broker = start("a", &[]).await;
    let client = client(&broker).await;
    let large = Event::from_json(&format!(r#"{{"pad":"{}"}}"#, "-".repeat(10_000))).unwrap();
    let large = large.with_id("same").unwrap();
    // Together they are several times what a publisher may have unconfirmed.
    for _ in 0..2_000 {
        soon(client.publish(&large)).await.unwrap();
    }
    flush(&client).await;
    let status = status(&broker).await;
    assert_eq!((status.ids.repeats, status.journal.events), (1_999, 1));
}
