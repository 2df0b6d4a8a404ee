//! Who is let in, and what each may publish, receive and use.

use std::time::{Duration, Instant, UNIX_EPOCH};

use bfsiena_broker::access::hash_password;
use bfsiena_broker::{Broker, Config, Rights, SnapshotRule, User};
use bfsiena_client::inspect;
use bfsiena_client::{Client, Connect, Error, Event, Notice, Received};
use bfsiena_wire::Mandate;
use serde_json::json;
use tempfile::tempdir;

use crate::brokers::{client, config, link, start, until_joined};
use crate::events::{
    account_for, expect, expect_only, flush, next_event, next_notice, publish, publish_kib,
    remaining, subscribe,
};
use crate::waiting::{soon, status_when};

const OF_A: &str = "tenant = 'a'";

/// Its token is its name.
fn user(name: &str, set: impl FnOnce(&mut Rights)) -> User {
    let mut user = User::default();
    (user.name, user.token) = (name.into(), Some(name.into()));
    set(&mut user.rights);
    user
}

fn tenant(name: &str, rule: &str) -> User {
    user(name, |rights| (rights.publish, rights.receive) = (Some(rule.into()), Some(rule.into())))
}

fn guarded(name: &str, users: &[User]) -> Config {
    let mut config = config(name, &[]);
    config.listen.push("127.0.0.1:0".parse().unwrap());
    config.access.users = users.to_vec();
    config
}

fn dial(broker: &Broker) -> Connect {
    Client::connect(&broker.addresses()[0])
}

async fn log_in(broker: &Broker, name: &str) -> Client {
    soon(dial(broker).token(name)).await.unwrap()
}

/// Even numbers are of the tenant `a`, and odd ones of `b`.
async fn publish_both(client: &Client, numbers: std::ops::Range<u64>) {
    for n in numbers {
        let tenant = ["a", "b"][n as usize % 2];
        client.publish(&json!({ "n": n, "tenant": tenant })).await.unwrap();
    }
    flush(client).await;
}

#[tokio::test]
async fn only_right_credentials_are_admitted_and_name_the_user() {
    let mut carol = user("carol", |_| {});
    carol.password_hash = Some(hash_password("sesame").unwrap().as_str().into());
    let broker = Broker::start(guarded("a", &[carol, user("dan", |_| {})])).await.unwrap();
    let posing = dial(&broker).acting_for(None, Mandate::Deputy("carol".into()));
    let wrong = [
        dial(&broker),
        dial(&broker).token("guess"),
        dial(&broker).password("carol", "guess"),
        dial(&broker).password("dan", "sesame"),
        dial(&broker).password("nobody", "sesame"),
        posing,
    ];
    for connect in wrong {
        assert!(!format!("{connect:?}").contains("guess"));
        assert!(matches!(soon(connect).await, Err(Error::Denied { .. })));
    }
    let mut watcher = subscribe(&client(&broker).await, "$user = 'carol'").await;
    // The second time, the password is known.
    for n in 0..2 {
        publish(&soon(dial(&broker).password("carol", "sesame")).await.unwrap(), n..n + 1).await;
        assert!(soon(dial(&broker).password("carol", "sesam")).await.is_err());
    }
    publish(&log_in(&broker, "dan").await, 2..3).await;
    expect(&mut watcher, 0..2).await;
    expect_only(watcher, []).await;
}

#[tokio::test]
async fn a_rule_confines_every_kind_of_subscription_and_filters_at_the_source() {
    let (folder, edge) = (tempdir().unwrap(), start("edge", &[]).await);
    let mut config = guarded("home", &[tenant("a", OF_A), tenant("b", "tenant = 'b'")]);
    (config.data, config.peers) = (Some(folder.path().into()), vec![edge.in_process().into()]);
    let home = Broker::start(config).await.unwrap();
    until_joined([&edge, &home]).await;
    let (a, publisher) = (log_in(&home, "a").await, client(&edge).await);
    let mut subscriptions = Vec::new();
    for subscribe in [
        a.subscribe("TRUE OR $topic LIKE '$%' -- )"),
        a.subscribe_set([(1, "tenant = 'b'"), (2, "n >= 0")]),
        a.subscribe("TRUE").group("g"),
        a.subscribe("TRUE").durable("d"),
    ] {
        subscriptions.push(soon(subscribe).await.unwrap());
    }
    publish_both(&publisher, 0..4).await;
    status_when(&publisher, |status| link(status, "home").events_out == 2).await;

    // The same names are another user's own.
    let b = log_in(&home, "b").await;
    let others = [b.subscribe("TRUE").group("g"), b.subscribe("n < 9").durable("d")];
    let [group, durable] = others.map(|subscribe| soon(subscribe));
    let others = [group.await.unwrap(), durable.await.unwrap()];
    publish_both(&publisher, 4..8).await;
    subscriptions.push(soon(a.subscribe("TRUE").since(UNIX_EPOCH)).await.unwrap());
    for subscription in subscriptions {
        expect_only(subscription, [0, 2, 4, 6]).await;
    }
    for subscription in others {
        expect_only(subscription, [5, 7]).await;
    }
    assert!(soon(b.delete_durable("d")).await.unwrap());
    let listed = soon(inspect::subscriptions(&a)).await.unwrap().list;
    assert_eq!(Vec::from_iter(listed.iter().map(|s| s.user.as_deref())), [Some("a")]);
    assert!(soon(inspect::subscriptions(&b)).await.unwrap().list.is_empty());
    assert!(matches!(soon(a.status()).await, Err(Error::Forbidden { .. })));
}

#[tokio::test]
async fn a_key_that_leaves_for_another_tenant_takes_its_update_with_it() {
    let mut config = guarded("a", &[tenant("a", OF_A), tenant("mine", "$user IS NULL")]);
    config.snapshots.push(SnapshotRule::new("TRUE", "n"));
    let broker = Broker::start(config).await.unwrap();
    let (a, publisher) = (log_in(&broker, "a").await, client(&broker).await);
    publish_both(&publisher, 0..4).await;
    let mut view = soon(a.subscribe("px IS NULL").snapshot()).await.unwrap();
    expect(&mut view, [0, 2]).await;
    assert_eq!(next_notice(&mut view).await.to_string(), "snapshot: 2 events, now live");
    for (n, tenant, is_shown) in [(0, "b", false), (2, "a", true)] {
        publisher.publish(&json!({ "n": n, "tenant": tenant, "px": 1 })).await.unwrap();
        let Notice::Left { update, .. } = next_notice(&mut view).await else { panic!("not left") };
        assert_eq!(update.is_some(), is_shown);
    }
    let refusal = soon(log_in(&broker, "mine").await.subscribe("TRUE").snapshot()).await;
    assert!(refusal.unwrap_err().to_string().contains("can have no snapshot"));
}

#[tokio::test]
async fn a_reply_must_pass_the_rules_of_both_sides() {
    let broker = Broker::start(guarded("a", &[tenant("a", OF_A)])).await.unwrap();
    let (a, server) = (log_in(&broker, "a").await, client(&broker).await);
    let mut requests = subscribe(&server, "TRUE").await;
    let question = json!({ "tenant": "a" });
    let (answer, ()) = tokio::join!(a.request(&question, Duration::from_secs(30)), async {
        let request = next_event(&mut requests).await;
        assert!(matches!(a.reply(&request, &json!({})), Err(Error::Forbidden { .. })));
        server.reply(&request, &json!({ "tenant": "b" })).unwrap();
        server.reply(&request, &question).unwrap();
    });
    assert_eq!(answer.unwrap().to_string(), r#"{"tenant":"a"}"#);
}

#[tokio::test]
async fn the_broker_rejects_what_a_client_has_not_checked() {
    let mut config = guarded("a", &[user("a", |_| {})]);
    let broker = Broker::start(config.clone()).await.unwrap();
    let everything = subscribe(&client(&broker).await, "TRUE OR $topic LIKE '$%'").await;
    let a = log_in(&broker, "a").await;
    let system = Event::from_json(r#"{"n":9}"#).unwrap().with_topic("$sys/x").unwrap();
    a.publish(&system).await.unwrap();
    assert!(matches!(soon(a.flush()).await, Err(Error::Rejected { count: 1, .. })));

    // These are under way before the client has heard of its new rule.
    config.access.users = vec![tenant("a", OF_A)];
    broker.reload(&config).unwrap();
    for (n, tenant) in [(1, "b"), (2, "a")] {
        a.publish(&json!({ "n": n, "tenant": tenant })).await.unwrap();
    }
    assert!(matches!(soon(a.flush()).await, Err(Error::Rejected { count: 1, .. })));
    assert!(matches!(a.publish(&json!({ "tenant": "b" })).await, Err(Error::Forbidden { .. })));
    expect_only(everything, [2]).await;
}

#[tokio::test]
async fn a_reload_narrows_what_is_waiting_and_cuts_off_the_revoked() {
    let folder = tempdir().unwrap();
    let mut config = guarded("a", &[user("a", |_| {}), user("gone", |_| {})]);
    config.data = Some(folder.path().into());
    let broker = Broker::start(config.clone()).await.unwrap();
    let (a, publisher) = (log_in(&broker, "a").await, client(&broker).await);
    let mut durable = soon(a.subscribe("TRUE").durable("d")).await.unwrap();
    let (mut live, mut revoked) =
        (subscribe(&a, "TRUE").await, subscribe(&log_in(&broker, "gone").await, "FALSE").await);
    publish_both(&publisher, 0..2).await;
    expect(&mut durable, 0..2).await;
    expect(&mut live, 0..2).await;
    drop(durable);

    config.access.users = vec![tenant("a", "tenant =")];
    assert!(broker.reload(&config).unwrap_err().to_string().contains("bad `publish` rule"));
    log_in(&broker, "gone").await;
    config.access.users = vec![tenant("a", OF_A)];
    broker.reload(&config).unwrap();
    publish_both(&publisher, 2..6).await;
    assert!(next_notice(&mut revoked).await.to_string().starts_with("failed: access denied"));
    expect_only(live, [2, 4]).await;
    expect_only(soon(a.subscribe("TRUE").durable("d")).await.unwrap(), [0, 2, 4]).await;
}

#[tokio::test]
async fn only_those_with_the_peer_token_link() {
    let start = async |name, token: Option<&str>, peer: Option<&Broker>| {
        let mut config = guarded(name, &[user("client", |_| {})]);
        config.access.peer_token = token.map(Into::into);
        config.peers.extend(peer.map(|peer| peer.addresses()[0].clone().into()));
        Broker::start(config).await.unwrap()
    };
    let (a, tokenless) = (start("a", Some("right"), None).await, start("t", None, None).await);
    for (token, peer, reason) in [
        (Some("wrong"), &a, "the peer tokens differ"),
        (None, &a, "takes only peers that have its peer token"),
        (Some("right"), &tokenless, "has no peer token"),
        (None, &tokenless, "needs the peer token or a broker's certificate"),
    ] {
        let intruder = start("x", token, Some(peer)).await;
        let is_refused = |status: &bfsiena_client::status::Status| {
            status.links[0].reason.as_ref().is_some_and(|told| told.contains(reason))
        };
        assert_eq!(status_when(&client(&intruder).await, is_refused).await.brokers, ["x"]);
    }
    let b = start("b", Some("right"), Some(&a)).await;
    until_joined([&a, &b]).await;
    status_when(&client(&b).await, |status| status.in_step).await;
}

#[tokio::test]
async fn the_one_token_has_every_right() {
    let mut config = guarded("a", &[]);
    config.access.token = Some("t".into());
    let broker = Broker::start(config).await.unwrap();
    let grant = log_in(&broker, "t").await.grant();
    assert!(grant.hold && grant.status && grant.deploy && grant.publish.is_none());
}

#[tokio::test]
async fn without_the_right_a_slow_reader_holds_nobody_back() {
    let mut config = guarded("a", &[user("laptop", |_| {})]);
    config.journal_bytes = Some(256 << 10);
    config.backlog_memory_bytes = 1 << 20;
    let broker = Broker::start(config).await.unwrap();
    let (laptop, publisher) = (log_in(&broker, "laptop").await, client(&broker).await);
    let mut slow = soon(laptop.subscribe("TRUE").buffer_bytes(4096)).await.unwrap();
    let mut items: Vec<Received> = Vec::new();
    let reading = async {
        let mut pace = tokio::time::interval(Duration::from_millis(100));
        loop {
            pace.tick().await;
            items.extend(slow.next().await);
        }
    };
    tokio::select! {
        () = reading => {}
        () = publish_kib(&publisher, 0..5_000) => {}
    }
    items.extend(remaining(slow).await);
    assert!(!account_for(&items, 0..5_000).is_empty());
}

#[tokio::test]
async fn limits_are_shared_by_a_users_connections() {
    let limited = user("u", |rights| {
        (rights.limits.connections, rights.limits.subscriptions) = (Some(2), Some(3));
        rights.limits.rate = 1_000.try_into().ok();
    });
    let mut config = guarded("a", &[limited]);
    config.access.limits.subscriptions = Some(2);
    let broker = Broker::start(config).await.unwrap();
    let (first, second) = (log_in(&broker, "u").await, log_in(&broker, "u").await);
    let third = soon(dial(&broker).token("u")).await;
    assert!(third.unwrap_err().to_string().ends_with("its limit of 2 connections"));

    let set = soon(first.subscribe_set([(1, "x = 1"), (2, "x = 2"), (3, "x = 3")])).await.unwrap();
    assert!(matches!(set.ready().rejected[..], [(3, _)]));
    assert!(soon(set.filters().add([(2, "x = 4")])).await.unwrap().rejected.is_empty());
    let all = subscribe(&second, "n >= 0").await;
    let fourth = soon(second.subscribe("TRUE").group("g")).await;
    assert!(fourth.unwrap_err().to_string().ends_with("its limit of 3 subscriptions"));

    // A second's worth may go at once, and the last step on credit.
    let start = Instant::now();
    publish(&first, 0..900).await;
    publish(&second, 900..1_800).await;
    assert!(start.elapsed() >= Duration::from_millis(600));
    expect_only(all, 0..1_800).await;
}

#[tokio::test]
async fn the_bytes_for_mqtt_subscribers_are_bound_by_the_rule_too() {
    let broker = Broker::start(guarded("a", &[tenant("alice", OF_A)])).await.unwrap();
    let alice = dial(&broker).token("alice").await.unwrap();
    let check = async |payload: Option<&str>, attributes: &str, is_allowed: bool| {
        let mut writer = bfsiena_model::Writer::default();
        writer.name("qos");
        writer.int(0);
        if let Some(payload) = payload {
            writer.name("payload");
            writer.bytes(payload.as_bytes()).unwrap();
        }
        writer.end_envelope().unwrap();
        writer.json(attributes.as_bytes()).unwrap();
        alice.publish(&writer.finish().unwrap()).await.unwrap();
        assert_eq!(soon(alice.flush()).await.is_ok(), is_allowed, "{payload:?}, {attributes}");
    };
    let own = r#"{"tenant":"a"}"#;
    check(Some(r#"{ "tenant": "a" }"#), own, true).await;
    check(Some(r#"{"tenant":"b"}"#), own, false).await;
    check(Some(r#"{"tenant":"b","tenant":"a"}"#), own, false).await;
    check(Some("open"), own, false).await;
    check(None, r#"{"tenant":"a","value":"open"}"#, false).await;
}
