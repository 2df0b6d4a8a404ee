//! Durable subscriptions.

use std::fs;
use std::ops::Range;
use std::time::UNIX_EPOCH;

use bfsiena_broker::{Broker, SnapshotRule};
use bfsiena_client::inspect::{self, SubscriptionStatus};
use bfsiena_client::{Client, GapCause, Message, Notice, Subscribe, Subscription};
use tempfile::tempdir;

use crate::brokers::{Mortal, client, start, start_with, until_joined};
use crate::events::{
    account_for, next_event, next_notice, number, publish, publish_kib, remaining,
    remaining_events, subscribe,
};
use crate::proxy::Proxy;
use crate::storage::{start_on, stored};
use crate::waiting::{soon, status_when, until_reconnecting};

pub async fn joining(broker: &Broker) -> Subscribe {
    client(broker).await.subscribe("n >= 0").durable("audit")
}

pub async fn attach(broker: &Broker) -> Subscription {
    soon(joining(broker).await).await.unwrap()
}

async fn refusal(subscribe: Subscribe) -> String {
    soon(subscribe).await.unwrap_err().to_string()
}

pub async fn take(subscription: &mut Subscription, numbers: Range<u64>) -> Vec<Message> {
    let mut events = Vec::new();
    for n in numbers {
        assert_eq!(number(events.push_mut(next_event(subscription).await)), n);
    }
    events
}

pub async fn settle<'a>(
    subscription: &Subscription,
    events: impl IntoIterator<Item = &'a Message>,
) {
    events.into_iter().for_each(|event| subscription.acknowledge(event));
    soon(subscription.sync()).await.unwrap();
}

/// Each number that is left, and whether it is marked.
async fn left_over(subscription: Subscription) -> Vec<(u64, bool)> {
    let events = remaining_events(subscription).await;
    events.iter().map(|event| (number(event), event.is_redelivered())).collect()
}

pub async fn listed_when(client: &Client, is_met: impl Fn(&SubscriptionStatus) -> bool) {
    any_listed_when(client, |found| found.durable && is_met(found)).await;
}

pub async fn any_listed_when(client: &Client, is_it: impl Fn(&SubscriptionStatus) -> bool) {
    soon(async { while !inspect::subscriptions(client).await.unwrap().list.iter().any(&is_it) {} })
        .await;
}

#[tokio::test]
async fn what_was_not_acknowledged_comes_again_marked_also_after_a_crash() {
    let folder = tempdir().unwrap();
    let home = Mortal::start(stored("a", &[], &folder)).await;
    let mut first = attach(&home.broker).await;
    publish(&client(&home.broker).await, 0..6).await;
    let events = take(&mut first, 0..6).await;
    assert!(!events.iter().any(Message::is_redelivered));
    settle(&first, [0, 2, 5].map(|n| &events[n])).await;
    drop(first);
    let mut second = attach(&home.broker).await;
    let again = next_event(&mut second).await;
    assert_eq!((number(&again), again.is_redelivered()), (1, true));
    settle(&second, [&again]).await;
    publish(&client(&home.broker).await, 6..7).await;
    home.crash().await;

    let home = start_on("a", &[], &folder).await;
    publish(&client(&home).await, 7..8).await;
    assert_eq!(left_over(attach(&home).await).await, [(3, true), (4, true), (6, true), (7, false)]);
}

#[tokio::test]
async fn a_member_that_outlives_its_home_gets_nothing_twice_and_can_still_acknowledge() {
    let (folder, edge) = (tempdir().unwrap(), start("edge", &[]).await);
    let home = Mortal::start(stored("home", &[edge.in_process()], &folder)).await;
    until_joined([&edge, &home.broker]).await;
    let proxy = Proxy::to(&home.broker).await;
    let (member, publisher) =
        (Client::connect(proxy.address()).await.unwrap(), client(&edge).await);
    let mut subscription = soon(member.subscribe("n >= 0").durable("audit")).await.unwrap();
    publish(&publisher, 0..10).await;
    let events = take(&mut subscription, 0..10).await;
    proxy.cut();
    until_reconnecting(&member).await;
    home.crash().await;
    events[..5].iter().for_each(|event| subscription.acknowledge(event));
    publish(&publisher, 10..12).await;

    let home = start_on("home", &[edge.in_process()], &folder).await;
    proxy.open(&home);
    take(&mut subscription, 10..12).await;
    settle(&subscription, &events[5..9]).await;
    drop(subscription);
    assert_eq!(left_over(attach(&home).await).await, [(9, true), (10, true), (11, true)]);
}

#[tokio::test]
async fn it_is_joined_through_any_broker_and_never_started_afresh() {
    let (folders, plain) = ([(); 2].map(|()| tempdir().unwrap()), start("plain", &[]).await);
    let peers = [plain.in_process()];
    assert!(refusal(joining(&plain).await).await.contains("start it with --data"));
    let home = start_on("home", &peers, &folders[0]).await;
    let other = start_on("other", &peers, &folders[1]).await;
    until_joined([&plain, &home, &other]).await;
    drop(attach(&home).await);
    let publisher = client(&other).await;
    publish(&publisher, 0..4).await;
    let mut far = attach(&plain).await;
    let events = take(&mut far, 0..4).await;
    settle(&far, &events[..2]).await;

    home.shut_down().await;
    other.shut_down().await;
    let other = start_on("other", &peers, &folders[1]).await;
    assert!(refusal(joining(&other).await).await.contains("is at `home`, which is out of reach"));
    until_joined([&plain, &other]).await;
    publish(&client(&other).await, 4..6).await;
    let _home = start_on("home", &peers, &folders[0]).await;
    take(&mut far, 4..6).await;
}

#[tokio::test]
async fn a_home_that_starts_during_an_outage_still_says_whose_events_are_missing() {
    let (folder, edge) = (tempdir().unwrap(), start("edge", &[]).await);
    let line = Proxy::to(&edge).await;
    let mut config = stored("home", &[line.address()], &folder);
    config.snapshots.push(SnapshotRule::new("TRUE", "n"));
    let home = Broker::start(config.clone()).await.unwrap();
    until_joined([&edge, &home]).await;
    let (mut audit, publisher) = (attach(&home).await, client(&edge).await);
    publish(&publisher, 0..1).await;
    let events = take(&mut audit, 0..1).await;
    settle(&audit, &events).await;
    drop(audit);
    line.cut();
    publish(&publisher, 1..2).await;
    home.shut_down().await;

    let home = Broker::start(config).await.unwrap();
    let (mut audit, subscriber) = (attach(&home).await, client(&home).await);
    let mut history = subscriber.subscribe("n >= 0").since(UNIX_EPOCH).await.unwrap();
    for subscription in [&mut audit, &mut history] {
        let notice = next_notice(subscription).await;
        assert!(matches!(notice, Notice::Unreachable { broker, .. } if broker == "edge"));
    }
    let mut latest = subscriber.subscribe("n >= 0").snapshot().await.unwrap();
    let notice = next_notice(&mut latest).await;
    assert!(matches!(notice, Notice::Gap(gap) if gap.cause == GapCause::Unanswered));

    line.open(&edge);
    for (subscription, numbers) in [(&mut audit, 1..2), (&mut history, 0..2)] {
        assert!(matches!(next_notice(subscription).await, Notice::Reachable { .. }));
        take(subscription, numbers).await;
    }
}

#[tokio::test]
async fn members_share_the_work_and_take_over_from_one_that_dies() {
    let folder = tempdir().unwrap();
    let home = start_on("a", &[], &folder).await;
    let (proxy, mut survivor) = (Proxy::to(&home).await, attach(&home).await);
    let doomed = Client::connect(proxy.address()).await.unwrap();
    let mut doomed = soon(doomed.subscribe("n >= 0").durable("audit")).await.unwrap();
    publish(&client(&home).await, 0..100).await;
    let mut seen = Vec::new();
    for _ in 0..50 {
        assert!(!next_event(&mut doomed).await.is_redelivered());
        seen.push(next_event(&mut survivor).await);
    }
    proxy.cut();
    for _ in 0..50 {
        assert!(seen.push_mut(next_event(&mut survivor).await).is_redelivered());
    }
    seen.sort_by_key(number);
    assert!(seen.iter().map(number).eq(0..100));
}

#[tokio::test]
async fn an_event_that_keeps_failing_is_a_dead_letter() {
    let folder = tempdir().unwrap();
    let home = start_on("a", &[], &folder).await;
    let observer = client(&home).await;
    let mut dead = subscribe(&observer, "$topic = '$dead/audit'").await;
    let mut worker = soon(joining(&home).await.max_failures(3)).await.unwrap();
    publish(&observer, 0..3).await;
    let mut tries = Vec::new();
    for _ in 0..5 {
        let event = next_event(&mut worker).await;
        if *tries.push_mut(number(&event)) == 1 {
            worker.reject(&event);
        } else {
            worker.acknowledge(&event);
        }
    }
    assert_eq!(tries, [0, 1, 2, 1, 1]);
    assert_eq!(number(&next_event(&mut dead).await), 1);
    listed_when(&observer, |durable| durable.unacknowledged == 0).await;
    assert_eq!(left_over(worker).await, []);
}

#[tokio::test]
async fn only_the_event_that_crashes_its_members_is_a_dead_letter() {
    let folder = tempdir().unwrap();
    let home = start_on("a", &[], &folder).await;
    let (observer, proxy) = (client(&home).await, Proxy::closed().await);
    let mut dead = subscribe(&observer, "$topic = '$dead/audit'").await;
    drop(soon(joining(&home).await.max_failures(2)).await.unwrap());
    publish(&observer, 0..4).await;
    for _ in 0..2 {
        proxy.open(&home);
        let member = Client::connect(proxy.address()).await.unwrap();
        let joining = member.subscribe("n >= 0").durable("audit");
        let mut worker = soon(joining).await.unwrap();
        take(&mut worker, 0..1).await;
        proxy.cut();
        listed_when(&observer, |durable| durable.clients.is_empty()).await;
    }
    assert_eq!(number(&next_event(&mut dead).await), 0);
    let mut worker = soon(joining(&home).await.max_failures(2)).await.unwrap();
    for n in 1..4 {
        let events = take(&mut worker, n..n + 1).await;
        settle(&worker, &events).await;
    }
    assert!(remaining(dead).await.is_empty());
}

#[tokio::test]
async fn a_gap_waits_for_a_member_through_a_restart_and_is_told_until_it_is_read() {
    let folder = tempdir().unwrap();
    let edge = start_with("edge", &[], |config| config.journal_bytes = Some(64 << 10)).await;
    let peers = [edge.in_process()];
    let home = start_on("home", &peers, &folder).await;
    until_joined([&edge, &home]).await;
    drop(attach(&home).await);
    home.shut_down().await;
    let publisher = client(&edge).await;
    for n in 0..20 {
        publish_kib(&publisher, n * 10..n * 10 + 10).await;
    }
    let home = start_on("home", &peers, &folder).await;
    let mut unread = attach(&home).await;
    listed_when(&publisher, |durable| durable.gaps > 0 && durable.lag_events == 0).await;
    // A join takes a save, and after a save members have been told of the gap.
    drop(attach(&home).await);
    home.shut_down().await;
    assert!(matches!(next_notice(&mut unread).await, Notice::Gap(_)));
    drop(unread);

    let home = start_on("home", &peers, &folder).await;
    until_joined([&edge, &home]).await;
    let gaps = account_for(&remaining(attach(&home).await).await, 0..200);
    assert_eq!(gaps[0].cause, GapCause::Evicted);
    assert!(remaining(attach(&home).await).await.iter().all(crate::events::is_event));
}

#[tokio::test]
async fn a_damaged_cursor_is_a_gap() {
    let folder = tempdir().unwrap();
    let home = start_on("a", &[], &folder).await;
    drop(attach(&home).await);
    home.shut_down().await;
    for file in fs::read_dir(&folder).unwrap().map(Result::unwrap) {
        if file.file_name().to_string_lossy().starts_with("durable-") {
            fs::write(file.path(), "noise").unwrap();
        }
    }
    let home = start_on("a", &[], &folder).await;
    let Notice::Gap(gap) = next_notice(&mut attach(&home).await).await else { panic!("no gap") };
    assert_eq!(gap.cause, GapCause::Damaged);
}

#[tokio::test]
async fn it_is_listed_with_its_backlog_keeps_its_filter_and_can_be_deleted() {
    let folder = tempdir().unwrap();
    let home = start_on("a", &[], &folder).await;
    drop(attach(&home).await);
    publish(&client(&home).await, 0..7).await;
    home.shut_down().await;

    let home = start_on("a", &[], &folder).await;
    let admin = client(&home).await;
    listed_when(&admin, |durable| durable.backlog == 7).await;
    take(&mut attach(&home).await, 0..7).await;
    let other = || admin.subscribe("n > 4").durable("audit");
    assert!(refusal(other()).await.contains("has the filter `n >= 0`"));
    let mut replaced = soon(other().replace()).await.unwrap();
    take(&mut replaced, 5..7).await;

    assert!(soon(admin.delete_durable("audit")).await.unwrap());
    assert!(next_notice(&mut replaced).await.to_string().ends_with("has been deleted"));
    assert!(!soon(admin.delete_durable("audit")).await.unwrap());
    status_when(&admin, |status| status.filters == 0).await;
    home.shut_down().await;
    assert_eq!(left_over(attach(&start_on("a", &[], &folder).await).await).await, []);
}

#[tokio::test]
async fn a_member_that_never_acknowledges_gets_a_bounded_share_and_holds_nobody_back() {
    let folder = tempdir().unwrap();
    let mut config = stored("a", &[], &folder);
    config.journal_bytes = Some(8 << 20);
    let home = Broker::start(config).await.unwrap();
    let (mut hoarder, publisher) = (attach(&home).await, client(&home).await);
    let reading = tokio::spawn(async move { while hoarder.next().await.is_some() {} });
    publish_kib(&publisher, 0..90_000).await;
    listed_when(&publisher, |durable| (60_000..70_000).contains(&durable.unacknowledged)).await;
    reading.abort();
}
