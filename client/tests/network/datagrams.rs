//! Subscriptions whose last hop is by QUIC datagram.

use bfsiena_broker::Broker;
use bfsiena_client::{Client, Error, GapCause, Notice, Received, Subscription};
use bfsiena_transport::authority::issue_for_loopback;

use crate::brokers::{client, start_with};
use crate::events::{account_for, expect, flush, is_event, next_notice, number, remaining, send};
use crate::lossy::Lossy;
use crate::waiting::soon;

struct Scene {
    _broker: Broker,
    publisher: Client,
    subscriber: Client,
    path: Lossy,
}

impl Scene {
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (host, user) = issue_for_loopback(folder.path()).unwrap();
        let listen = vec!["quic://127.0.0.1:0".parse().unwrap()];
        let broker = start_with("a", &[], |c| (c.listen, c.tls) = (listen, host)).await;
        let path = Lossy::before(&broker.addresses()[0]).await;
        let subscriber = soon(Client::connect(&path.address).tls(user)).await.unwrap();
        Self { publisher: client(&broker).await, _broker: broker, subscriber, path }
    }

    async fn subscribe(&self, buffer_bytes: u64) -> Subscription {
        let subscribe = self.subscriber.subscribe("TRUE").datagrams().buffer_bytes(buffer_bytes);
        soon(subscribe).await.unwrap()
    }

    /// Publishes 100 events of each size in turn. Those of the last do not fit a datagram.
    async fn publish(&self, count: u64) {
        for (first, size) in (0..count).step_by(100).zip([0, 300, 700, 2000].iter().cycle()) {
            send(&self.publisher, first..first + 100, *size).await;
            flush(&self.publisher).await;
        }
    }
}

#[tokio::test]
async fn each_loss_is_counted_in_its_place_and_frees_the_buffer() {
    let scene = Scene::new().await;
    let subscription = scene.subscribe(32 << 10).await;
    scene.path.spoil(10);
    scene.publish(1200).await;
    let (items, mut next) = (remaining(subscription).await, 0);
    let gaps = account_for(&items, 0..1200);
    assert!(!gaps.is_empty() && gaps.iter().all(|gap| gap.cause == GapCause::DatagramLost));
    assert!(items.iter().filter(|item| is_event(item)).count() > 600);
    for item in &items {
        match item {
            Received::Event(event) => {
                assert_eq!(number(event), next);
                next += 1;
            }
            Received::Notice(Notice::Gap(gap)) => next += gap.missed.unwrap(),
            _ => {}
        }
    }
    assert_eq!(next, 1200);
}

#[tokio::test]
async fn the_loss_of_the_last_datagram_is_a_gap() {
    let scene = Scene::new().await;
    let mut subscription = scene.subscribe(1 << 20).await;
    send(&scene.publisher, 0..1, 700).await;
    expect(&mut subscription, [0]).await;
    scene.path.spoil(100);
    send(&scene.publisher, 1..2, 700).await;
    let Notice::Gap(gap) = next_notice(&mut subscription).await else { panic!("no gap") };
    assert_eq!(gap.to_string(), "gap: 1 event missed: a datagram was lost");
    scene.path.spoil(0);
    send(&scene.publisher, 2..3, 700).await;
    expect(&mut subscription, [2]).await;
}

#[tokio::test]
async fn a_stream_on_the_same_lossy_path_loses_nothing() {
    let scene = Scene::new().await;
    let mut subscription = soon(scene.subscriber.subscribe("TRUE")).await.unwrap();
    scene.path.spoil(10);
    scene.publish(400).await;
    expect(&mut subscription, 0..400).await;
}

#[tokio::test]
async fn other_transports_and_groups_are_refused() {
    let Scene { publisher, subscriber, .. } = &Scene::new().await;
    for (subscribe, why) in [
        (publisher.subscribe("TRUE"), "quic://"),
        (subscriber.subscribe("TRUE").group("workers"), "group"),
    ] {
        let error = soon(subscribe.datagrams()).await.unwrap_err();
        assert!(matches!(&error, Error::Refused { reason, .. } if reason.contains(why)), "{error}");
    }
}
