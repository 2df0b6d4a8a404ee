//! Listing a network's subscriptions, and explaining what would become of an event.

use bfsiena_broker::Broker;
use bfsiena_client::inspect::{self, Diagnosis};
use bfsiena_client::{Client, Event, OnSlow};

use crate::brokers::{chain, client};
use crate::events::{expect_only, publish_kib, subscribe};
use crate::waiting::soon;

#[tokio::test]
async fn subscriptions_are_listed_from_every_broker() {
    let [a, b, c] = chain().await;
    let _plain = subscribe(&named(&a, "plain").await, "n > 1").await;
    let set = named(&b, "set").await.subscribe_set([(1, "n = 1"), (2, "n = 2")]);
    let _set = soon(set.on_slow(OnSlow::Drop)).await.unwrap();
    let _first = soon(named(&c, "first").await.subscribe("TRUE").group("g")).await.unwrap();
    let _second = soon(named(&a, "second").await.subscribe("TRUE").group("g")).await.unwrap();

    let listing = soon(inspect::subscriptions(&client(&a).await)).await.unwrap();
    assert_eq!(listing.unanswered, [""; 0]);
    let rows = listing.list.iter().map(|s| {
        let (group, filter) = (s.group.as_deref(), s.filter.as_deref());
        (&*s.broker, s.clients.join(" "), group, filter, s.filters, &*s.on_slow)
    });
    assert_eq!(
        Vec::from_iter(rows),
        [
            ("a", "plain".into(), None, Some("n > 1"), 1, "wait"),
            ("b", "set".into(), None, None, 2, "drop"),
            ("c", "first second".into(), Some("g"), Some("TRUE"), 1, "wait"),
        ]
    );
}

#[tokio::test]
async fn a_full_buffer_shows_as_a_backlog_and_as_an_obstacle() {
    let [a, b] = chain().await;
    let subscriber = named(&b, "tortoise").await;
    let _full = soon(subscriber.subscribe("TRUE").buffer_bytes(1 << 10)).await.unwrap();
    let (publisher, witness) = (client(&a).await, subscribe(&client(&b).await, "n = 99").await);
    publish_kib(&publisher, 0..10).await;
    publish_kib(&publisher, 10..100).await;
    expect_only(witness, [99]).await;

    let list = soon(inspect::subscriptions(&publisher)).await.unwrap().list;
    assert!(matches!(&list[..], [s] if s.backlog == 100 && s.unread_bytes >= 1 << 10), "{list:?}");
    let obstacle = explain(&a, "tortoise", 1).await.obstacle.unwrap();
    assert!(obstacle.contains("buffer is full") && obstacle.contains("100 waiting"), "{obstacle}");
}

#[tokio::test]
async fn explain_follows_a_matching_event_and_publishes_nothing() {
    let [a, _b, c] = chain().await;
    let subscriber = named(&c, "reader").await;
    let _other = subscribe(&subscriber, "n < 0").await;
    let subscription = subscribe(&subscriber, "n > 5").await;
    let Diagnosis { steps, obstacle } = explain(&a, "reader", 6).await;
    assert_eq!(obstacle, None);
    assert!(steps.iter().any(|step| step.ends_with("a > b > c")), "{steps:?}");
    expect_only(subscription, []).await;
}

#[tokio::test]
async fn explain_names_the_predicate_that_fails() {
    let [a, b] = chain().await;
    let _subscription = subscribe(&named(&b, "reader").await, "n > 5").await;
    let obstacle = explain(&a, "reader", 5).await.obstacle.unwrap();
    assert!(obstacle.contains("does not match") && obstacle.contains("n > 5"), "{obstacle}");
}

#[tokio::test]
async fn explain_finds_a_group_by_its_name_or_a_members() {
    let [a, b] = chain().await;
    let _member = soon(named(&b, "worker").await.subscribe("TRUE").group("g")).await.unwrap();
    for name in ["g", "worker"] {
        let Diagnosis { steps, obstacle } = explain(&a, name, 1).await;
        assert_eq!(obstacle, None);
        assert!(steps.last().unwrap().contains("one member of the group `g`"), "{steps:?}");
    }
}

#[tokio::test]
async fn explain_says_where_it_looked_for_an_unknown_subscriber() {
    let [a, _b] = chain().await;
    let obstacle = explain(&a, "nobody", 1).await.obstacle.unwrap();
    assert_eq!(obstacle, "no client or group named `nobody` has a subscription at a, b");
}

async fn named(home: &Broker, name: &str) -> Client {
    soon(Client::connect(home.in_process()).name(name)).await.unwrap()
}

async fn explain(edge: &Broker, subscriber: &str, n: u64) -> Diagnosis {
    let event = Event::from_json(&format!(r#"{{"n":{n}}}"#)).unwrap();
    soon(inspect::explain(&client(edge).await, subscriber, &event)).await.unwrap()
}
