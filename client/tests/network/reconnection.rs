//! Clients that lose their broker, and brokers that lose each other.

use std::time::Duration;

use bfsiena_client::{Client, ConnectionState, Error, GapCause, Notice};
use serde_json::json;

use crate::brokers::{Mortal, chain, client, config, start, start_with, status, until_joined};
use crate::events::{
    expect, expect_only, flush, next_event, next_notice, number, publish, send, subscribe,
};
use crate::proxy::Proxy;
use crate::waiting::{soon, status_when, until_reconnecting};

#[tokio::test]
async fn a_subscriber_resumes_where_it_was_with_the_filters_that_it_has_now() {
    let [a, b] = chain().await;
    let proxy = Proxy::to(&b).await;
    let subscriber = soon(Client::connect(proxy.address())).await.unwrap();
    let mut subscription = soon(subscriber.subscribe_set([(1, "n % 2 = 1")])).await.unwrap();
    soon(subscription.filters().add([(2, "n % 2 = 0")])).await.unwrap();
    soon(subscription.filters().remove([1])).await.unwrap();
    let publisher = client(&a).await;
    publish(&publisher, 0..100).await;
    expect(&mut subscription, (0..50).step_by(2)).await;

    proxy.stall_replies();
    publish(&publisher, 100..200).await;
    proxy.cut();
    publish(&publisher, 200..300).await;
    proxy.open(&b);
    for n in (50..300).step_by(2) {
        let event = next_event(&mut subscription).await;
        assert_eq!((number(&event), event.filters()), (n, &[2][..]));
    }
    expect_only(subscription, []).await;
}

#[tokio::test]
async fn a_subscriber_fails_over_when_its_home_crashes() {
    let a = start("a", &[]).await;
    let b = Mortal::start(config("b", &[a.in_process()])).await;
    let c = start("c", &[a.in_process()]).await;
    until_joined([&a, &b.broker, &c]).await;
    let subscriber = Client::connect(vec![b.broker.in_process(), c.in_process()]);
    let subscriber = soon(subscriber).await.unwrap();
    let mut subscription = subscribe(&subscriber, "TRUE").await;
    let publisher = client(&a).await;
    let crash = async {
        expect(&mut subscription, 0..1_000).await;
        b.crash().await;
    };
    tokio::join!(publish(&publisher, 0..50_000), crash);
    publish(&publisher, 50_000..51_000).await;
    expect_only(subscription, 1_000..51_000).await;
    assert_eq!(broker_of(&subscriber.state()), Some("c"));
}

#[tokio::test]
async fn an_edge_drops_what_a_publisher_sends_it_again() {
    let [a] = chain().await;
    let proxy = Proxy::to(&a).await;
    let publisher = soon(Client::connect(proxy.address())).await.unwrap();
    let mut subscription = subscribe(&client(&a).await, "TRUE").await;
    proxy.stall_replies();
    send(&publisher, 0..100, 0).await;
    expect(&mut subscription, 0..100).await;
    proxy.cut();
    send(&publisher, 100..200, 0).await;
    proxy.open(&a);
    flush(&publisher).await;
    expect_only(subscription, 100..200).await;
    assert_eq!(status(&a).await.events_published, 200);
}

#[tokio::test]
async fn a_subscriber_drops_what_a_publisher_sends_again_to_another_edge() {
    let [a, b, c] = chain().await;
    let proxy = Proxy::to(&a).await;
    let publisher = soon(Client::connect(vec![proxy.address(), c.in_process()])).await.unwrap();
    let mut subscription = subscribe(&client(&b).await, "TRUE").await;
    publish(&publisher, 0..100).await;
    proxy.stall_replies();
    send(&publisher, 100..200, 0).await;
    expect(&mut subscription, 0..200).await;
    proxy.cut();
    publish(&publisher, 200..300).await;
    expect_only(subscription, 200..300).await;
    assert_eq!(status(&c).await.events_published, 200);
}

#[tokio::test]
async fn events_at_a_new_edge_wait_for_those_left_at_the_old_one() {
    let b = start("b", &[]).await;
    let link = Proxy::to(&b).await;
    let a = start("a", &[link.address()]).await;
    until_joined([&a, &b]).await;
    let door = Proxy::to(&a).await;
    let publisher = soon(Client::connect(vec![door.address(), b.in_process()])).await.unwrap();
    let subscription = subscribe(&client(&b).await, "TRUE").await;
    publish(&publisher, 0..10).await;

    link.cut();
    publish(&publisher, 10..20).await;
    door.cut();
    publish(&publisher, 20..30).await;
    link.open(&b);
    expect_only(subscription, 0..30).await;
}

#[tokio::test]
async fn the_state_follows_the_connection() {
    let [a, b] = chain().await;
    let proxy = Proxy::to(&a).await;
    let client = soon(Client::connect(proxy.address())).await.unwrap();
    let mut changes = client.state_changes();
    assert_eq!(broker_of(&client.state()), Some("a"));

    proxy.cut();
    assert!(matches!(soon(changes.next()).await, Some(ConnectionState::Reconnecting { .. })));
    proxy.open(&b);
    assert_eq!(broker_of(&soon(changes.next()).await.unwrap()), Some("b"));
    soon(client.drain()).await.unwrap();
    assert_eq!(soon(changes.next()).await, Some(ConnectionState::Closed));
    assert_eq!(soon(changes.next()).await, None);
}

#[tokio::test]
async fn a_client_that_gives_up_says_what_was_not_confirmed() {
    let [a] = chain().await;
    let proxy = Proxy::to(&a).await;
    let client = Client::connect(proxy.address()).reconnect_for(Duration::from_millis(500));
    let client = soon(client).await.unwrap();
    let mut subscription = subscribe(&client, "TRUE").await;
    proxy.cut();
    send(&client, 0..3, 0).await;

    let outcome = soon(client.flush()).await;
    assert!(matches!(outcome, Err(Error::Disconnected { unconfirmed: 3, .. })), "{outcome:?}");
    assert!(matches!(next_notice(&mut subscription).await, Notice::Failed { .. }));
    assert!(soon(subscription.next()).await.is_none());
    assert!(client.publish(&json!({})).await.is_err());
}

#[tokio::test]
async fn subscribing_without_a_broker_fails_at_the_deadline() {
    let [a] = chain().await;
    let proxy = Proxy::to(&a).await;
    let client = soon(Client::connect(proxy.address())).await.unwrap();
    proxy.cut();
    until_reconnecting(&client).await;
    let outcome = soon(client.subscribe("TRUE").deadline(Duration::from_millis(100))).await;
    assert!(matches!(outcome, Err(Error::Disconnected { .. })), "{outcome:?}");
}

#[tokio::test]
async fn subscribe_names_a_silent_broker_whose_events_come_when_it_answers() {
    let a = start("a", &[]).await;
    let link = Proxy::to(&a).await;
    let b = start("b", &[link.address()]).await;
    until_joined([&a, &b]).await;
    let publisher = client(&a).await;
    publisher.publish(&json!({ "opens": "the journal" })).await.unwrap();
    flush(&publisher).await;

    link.stall();
    let subscription = client(&b).await.subscribe("n >= 0").deadline(Duration::from_millis(100));
    let subscription = soon(subscription).await.unwrap();
    assert_eq!(subscription.ready().unanswered, ["a"]);
    publish(&publisher, 0..100).await;
    link.open(&a);
    expect_only(subscription, 0..100).await;
}

#[tokio::test]
async fn a_silent_link_times_out_and_its_events_come_late() {
    let a = start("a", &[]).await;
    let link = Proxy::to(&a).await;
    let b = start_with("b", &[link.address()], |c| c.link_timeout = Duration::from_secs(1)).await;
    until_joined([&a, &b]).await;
    let (publisher, mut subscription) =
        (client(&a).await, subscribe(&client(&b).await, "TRUE").await);
    publish(&publisher, 0..10).await;
    expect(&mut subscription, 0..10).await;

    link.stall();
    publish(&publisher, 10..20).await;
    assert_eq!(
        next_notice(&mut subscription).await.to_string(),
        "unreachable: events from a are delayed"
    );
    link.open(&a);
    expect_only(subscription, 10..20).await;
}

#[tokio::test]
async fn the_death_of_an_edge_is_a_gap_and_that_of_an_idle_broker_is_not() {
    let home = start_with("home", &[], |c| c.give_up_after = Duration::from_millis(500)).await;
    let edge = Mortal::start(config("edge", &[home.in_process()])).await;
    let idle = Mortal::start(config("idle", &[home.in_process()])).await;
    until_joined([&home, &edge.broker, &idle.broker]).await;
    let subscriber = client(&home).await;
    let mut subscription = subscribe(&subscriber, "TRUE").await;
    publish(&client(&edge.broker).await, 0..10).await;
    expect(&mut subscription, 0..10).await;

    idle.crash().await;
    status_when(&subscriber, |status| status.brokers.len() == 2).await;
    edge.crash().await;
    let notice = next_notice(&mut subscription).await;
    assert!(matches!(&notice, Notice::Unreachable { broker, .. } if broker == "edge"), "{notice}");
    let Notice::Gap(gap) = next_notice(&mut subscription).await else { panic!("no gap") };
    assert_eq!((gap.cause, gap.broker.as_deref()), (GapCause::BrokerLost, Some("edge")));
    expect_only(subscription, []).await;
}

fn broker_of(state: &ConnectionState) -> Option<&str> {
    if let ConnectionState::Connected { broker, .. } = state { Some(broker) } else { None }
}
