//! Subscriptions that share their events. The broker of the first member owns the group.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use bfsiena_broker::Broker;
use bfsiena_client::{
    Client, Error, GapCause, Notice, OnSlow, Received, Subscribe, Subscription, inspect,
};
use serde_json::json;
use tokio::task::JoinSet;

use crate::brokers::{Mortal, chain, chain_with, client, config, shrink, start, until_joined};
use crate::events::{
    expect, expect_only, flush, next_event, next_notice, number, publish, publish_kib, remaining,
    remaining_events, subscribe,
};
use crate::proxy::Proxy;
use crate::waiting::{soon, status_when};

#[tokio::test]
async fn members_at_different_brokers_take_turns() {
    let [a, b, c] = chain().await;
    let members = [join(&b).await, join(&a).await, join(&c).await];
    let bystander = subscribe(&client(&c).await, "TRUE").await;
    publish(&client(&a).await, 0..3_000).await;
    let shares = shares(members).await;
    assert!(shares.iter().all(|share| share.len() == 1_000));
    assert_once_in_order(&shares, 0..3_000);
    expect_only(bystander, 0..3_000).await;
}

#[tokio::test]
async fn each_group_gets_every_event() {
    let [a, b] = chain().await;
    let subscriber = client(&b).await;
    let odd = soon(subscriber.subscribe("n % 2 = 1").group("odd")).await.unwrap();
    let all = soon(subscriber.subscribe("TRUE").group("all")).await.unwrap();
    publish(&client(&a).await, 0..100).await;
    expect_only(odd, (1..100).step_by(2)).await;
    expect_only(all, 0..100).await;
}

#[tokio::test]
async fn a_key_stays_with_one_member_however_its_number_is_written() {
    let [a, b, c] = chain().await;
    let members = [join_by(&b, "k").await, join_by(&a, "k").await, join_by(&c, "k").await];
    let publisher = client(&a).await;
    for n in 0..2_000_u64 {
        let key = if n / 100 % 2 == 0 { json!(n % 100) } else { json!((n % 100) as f64) };
        publisher.publish(&json!({ "n": n, "k": key })).await.unwrap();
    }
    flush(&publisher).await;

    let shares = shares(members).await;
    assert_once_in_order(&shares, 0..2_000);
    let mut holders = BTreeMap::new();
    for (member, share) in shares.iter().enumerate() {
        assert!(!share.is_empty());
        for n in share {
            assert_eq!(*holders.entry(n % 100).or_insert(member), member, "event {n}");
        }
    }
}

#[tokio::test]
async fn events_without_the_key_go_to_one_member() {
    let [a, b] = chain().await;
    let members = [join_by(&a, "absent").await, join_by(&b, "absent").await];
    publish(&client(&a).await, 0..100).await;
    let shares = shares(members).await;
    assert!(shares.iter().any(Vec::is_empty));
    assert_once_in_order(&shares, 0..100);
}

#[tokio::test]
async fn members_are_told_when_slots_move() {
    let [a, b] = chain().await;
    let all = Vec::from_iter(0..256);
    let mut first = join_by(&a, "n").await;
    assert_eq!(next_slots(&mut first).await, all);

    let mut second = join_by(&b, "n").await;
    let halves = [next_slots(&mut first).await, next_slots(&mut second).await];
    assert!(halves.iter().all(|half| half.len() > 64), "{halves:?}");
    let mut together = halves.concat();
    together.sort_unstable();
    assert_eq!(together, all);

    drop(second);
    assert_eq!(next_slots(&mut first).await, all);
    first.drain();
    assert_eq!(next_slots(&mut first).await, [0; 0]);
    expect_only(first, []).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn members_that_join_at_the_same_moment_find_one_owner() {
    let [a, b, c] = chain().await;
    let clients = [client(&a).await, client(&b).await, client(&c).await];
    for round in 0..20 {
        let name = format!("group-{round}");
        let joining = clients.iter().map(|c| soon(c.subscribe("TRUE").group(&name)));
        let members = JoinSet::from_iter(joining).join_all().await;
        let listed = soon(inspect::subscriptions(&clients[0])).await.unwrap().list;
        assert_eq!(listed.iter().filter(|s| s.group.as_ref() == Some(&name)).count(), 1);
        publish(&clients[round % 3], 0..30).await;
        assert_once_in_order(&shares(members.into_iter().map(Result::unwrap)).await, 0..30);
    }
}

#[tokio::test]
async fn a_different_filter_key_or_policy_is_refused() {
    let [a, b] = chain().await;
    let member = join(&a).await;
    for home in [&a, &b] {
        let client = client(home).await;
        let cases = [
            (client.subscribe("n > 5").group("g"), "has the filter `TRUE`"),
            (membership(&client).key("n"), "has no key"),
            (membership(&client).on_slow(OnSlow::Drop), "has the policy `wait`"),
            (membership(&client).on_slow(OnSlow::Drop).replace(), "has the policy `wait`"),
            (membership(&client).key("a +").replace(), "bad key"),
            (client.subscribe_set([(0, "TRUE")]).group("g"), "one filter"),
            (client.subscribe("TRUE").group(""), "name"),
        ];
        for (request, expected) in cases {
            let error = soon(request).await.unwrap_err();
            assert!(matches!(error, Error::Refused { .. }), "{error:?}");
            assert!(error.to_string().contains(expected), "{error}");
        }
    }
    assert!(matches!(soon(member.filters().replace("n > 5")).await, Err(Error::Refused { .. })));
    publish(&client(&b).await, 0..10).await;
    expect_only(member, 0..10).await;
}

#[tokio::test]
async fn a_member_can_replace_the_filter_for_all() {
    let [a, b] = chain().await;
    let mut first = join(&a).await;
    let second = soon(client(&b).await.subscribe("n >= 50").group("g").replace()).await.unwrap();
    let notice = next_notice(&mut first).await;
    assert!(matches!(&notice, Notice::Replaced { filter, .. } if filter == "n >= 50"), "{notice}");
    publish(&client(&b).await, 0..100).await;
    assert_once_in_order(&shares([first, second]).await, 50..100);
}

#[tokio::test]
async fn a_group_ends_with_its_last_member() {
    let [a, b] = chain().await;
    let (publisher, member) = (client(&a).await, join(&a).await);
    expect_only(member, []).await;
    status_when(&publisher, |status| status.filters == 0).await;
    publish(&publisher, 0..10).await;
    let member = soon(client(&b).await.subscribe("n < 15").group("g")).await.unwrap();
    publish(&publisher, 10..20).await;
    expect_only(member, 10..15).await;
}

#[tokio::test]
async fn a_member_that_drains_causes_no_gap() {
    let [a, b] = chain().await;
    let (leaver, stayer) = (join(&a).await, join(&b).await);
    let publisher = client(&b).await;
    let leaving = async { remaining_events(leaver).await.iter().map(number).collect() };
    publish(&publisher, 0..100).await;
    let (left, ()) = tokio::join!(leaving, publish(&publisher, 100..20_000));
    publish(&publisher, 20_000..20_100).await;
    assert_once_in_order(&[left, shares([stayer]).await.concat()], 0..20_100);
}

#[tokio::test]
async fn a_member_that_leaves_having_read_everything_causes_no_gap() {
    let [a, b] = chain().await;
    let (stayer, mut leaver) = (join(&a).await, join(&b).await);
    let publisher = client(&a).await;
    publish(&publisher, 0..2).await;
    let taken = number(&next_event(&mut leaver).await);
    drop(leaver);
    until_members(&publisher, 1).await;
    publish(&publisher, 2..10).await;
    expect_only(stayer, (0..10).filter(|&n| n != taken)).await;
}

#[tokio::test]
async fn a_member_that_leaves_with_unread_events_is_a_gap_to_the_rest() {
    let [a, b] = chain().await;
    let (mut stayer, mut leaver) = (join(&a).await, join(&b).await);
    let publisher = client(&a).await;
    publish(&publisher, 0..10).await;
    // It leaves in the middle of a delivery.
    let taken = number(&next_event(&mut leaver).await);
    drop(leaver);
    expect(&mut stayer, (1 - taken..10).step_by(2)).await;
    assert_eq!(next_gap(&mut stayer).await, GapCause::MemberLost);
    publish(&publisher, 10..20).await;
    expect_only(stayer, 10..20).await;
}

#[tokio::test]
async fn an_only_member_that_reconnects_misses_nothing() {
    let [a, b] = chain().await;
    let proxy = Proxy::to(&a).await;
    let worker = soon(Client::connect(vec![proxy.address(), b.in_process()])).await.unwrap();
    let (publisher, mut member) = (client(&a).await, soon(membership(&worker)).await.unwrap());
    publish(&publisher, 0..10).await;
    expect(&mut member, 0..10).await;
    proxy.cut();
    status_when(&worker, |status| status.name == "b").await;
    publish(&publisher, 10..20).await;
    expect_only(member, 10..20).await;
}

#[tokio::test]
async fn the_successor_of_a_lost_only_member_is_told_of_the_gap() {
    let [a] = chain().await;
    let proxy = Proxy::to(&a).await;
    let worker = soon(Client::connect(proxy.address())).await.unwrap();
    let (publisher, mut lost) = (client(&a).await, soon(membership(&worker)).await.unwrap());
    publish(&publisher, 0..10).await;
    expect(&mut lost, 0..1).await;
    proxy.cut();
    until_members(&publisher, 0).await;
    publish(&publisher, 10..20).await;

    let mut successor = join(&a).await;
    assert_eq!(next_gap(&mut successor).await, GapCause::MemberLost);
    expect_only(successor, 10..20).await;
}

#[tokio::test]
async fn losing_the_owner_is_a_gap_and_the_group_goes_on() {
    let [a, b] = chain().await;
    let owner = Mortal::start(config("owner", &[a.in_process()])).await;
    until_joined([&a, &b, &owner.broker]).await;
    let _founder = join(&owner.broker).await;
    let mut members = [join(&a).await, join(&b).await];
    owner.crash().await;
    for member in &mut members {
        assert_eq!(next_gap(member).await, GapCause::GroupInterrupted);
    }
    publish(&client(&a).await, 0..100).await;
    let shares = shares(members).await;
    assert!(shares.iter().all(|share| share.len() == 50), "{shares:?}");
    assert_once_in_order(&shares, 0..100);
}

#[tokio::test]
async fn a_brief_cut_between_a_member_and_the_owner_loses_nothing() {
    let a = start("a", &[]).await;
    let link = Proxy::to(&a).await;
    let b = start("b", &[link.address()]).await;
    until_joined([&a, &b]).await;
    let members = [join(&a).await, join(&b).await];
    let publisher = client(&a).await;
    publish(&publisher, 0..100).await;
    link.stall();
    publish(&publisher, 100..200).await;
    link.cut();
    status_when(&publisher, |status| status.brokers == ["a"]).await;
    publish(&publisher, 200..300).await;
    link.open(&a);
    until_joined([&a, &b]).await;
    assert_once_in_order(&shares(members).await, 0..300);
}

#[tokio::test]
async fn in_turn_a_member_that_does_not_read_is_passed_over() {
    let [a, b] = chain().await;
    let fast = join(&a).await;
    let idle = soon(membership(&client(&b).await).buffer_bytes(16 << 10)).await.unwrap();
    publish_kib(&client(&a).await, 0..2_000).await;
    let shares = [shares([fast]).await.concat(), shares([idle]).await.concat()];
    assert!(shares[1].len() < 200, "the idle member got {}", shares[1].len());
    assert_once_in_order(&shares, 0..2_000);
}

#[tokio::test]
async fn by_key_a_slow_member_holds_the_publisher_back_and_loses_nothing() {
    // Of 1 KiB: several times what the journal and the slow member's buffer hold.
    const EVENTS: u64 = 4_000;
    let [a, b, c] = chain_with(shrink).await;
    let fast = join_by(&b, "n").await;
    let slow = membership(&client(&c).await).key("n").buffer_bytes(64 << 10);
    let mut members = [fast, soon(slow).await.unwrap()];
    let (publisher, observer) = (client(&a).await, client(&a).await);
    let (mut shares, mut was_held) = ([Vec::new(), Vec::new()], false);
    let reading = status_when(&observer, |status| {
        was_held |= status.journal.held_by == ["group g at b"];
        let paces = [usize::MAX, if was_held { usize::MAX } else { 2 }];
        for ((member, share), pace) in members.iter_mut().zip(&mut shares).zip(paces) {
            share.extend(std::iter::from_fn(|| member.try_next()).take(pace).filter_map(numbered));
        }
        shares.iter().map(Vec::len).sum::<usize>() >= EVENTS as usize
    });
    tokio::join!(publish_kib(&publisher, 0..EVENTS), reading);
    assert!(was_held);
    assert_once_in_order(&shares, 0..EVENTS);
}

#[tokio::test]
async fn joining_names_a_silent_broker_at_the_deadline() {
    let a = start("a", &[]).await;
    let link = Proxy::to(&a).await;
    let b = start("b", &[link.address()]).await;
    until_joined([&a, &b]).await;
    link.stall();
    let joining = membership(&client(&b).await).deadline(Duration::from_millis(100));
    // Had it waited for the link to time out, there would be nobody to name.
    assert_eq!(soon(joining).await.unwrap().ready().unanswered, ["a"]);
}

fn membership(client: &Client) -> Subscribe {
    client.subscribe("TRUE").group("g")
}

async fn join(home: &Broker) -> Subscription {
    soon(membership(&client(home).await)).await.unwrap()
}

async fn join_by(home: &Broker, key: &str) -> Subscription {
    soon(membership(&client(home).await).key(key)).await.unwrap()
}

/// Waits until the network's only group has this many members.
async fn until_members(client: &Client, count: usize) {
    soon(async {
        while inspect::subscriptions(client).await.unwrap().list[0].clients.len() != count {}
    })
    .await;
}

/// Drains the members side by side, and returns the numbers that each got.
async fn shares(members: impl IntoIterator<Item = Subscription>) -> Vec<Vec<u64>> {
    let draining = members.into_iter().map(remaining);
    let items = JoinSet::from_iter(draining).join_all().await;
    items.into_iter().map(|items| items.into_iter().filter_map(numbered).collect()).collect()
}

/// Slots may move without costing an event. Any other notice fails the test.
fn numbered(item: Received) -> Option<u64> {
    match item {
        Received::Event(event) => Some(number(&event)),
        Received::Notice(Notice::Assigned { .. }) => None,
        other => panic!("unexpected {other:?}"),
    }
}

#[track_caller]
fn assert_once_in_order(shares: &[Vec<u64>], numbers: Range<u64>) {
    assert!(shares.iter().all(|share| share.is_sorted()), "out of order");
    let (all, expected) = (shares.concat(), BTreeSet::from_iter(numbers));
    let distinct = BTreeSet::from_iter(all.iter().copied());
    assert_eq!(distinct.symmetric_difference(&expected).next(), None, "missing or unwanted");
    assert_eq!(all.len(), distinct.len(), "some came twice");
}

async fn next_slots(member: &mut Subscription) -> Vec<u16> {
    match next_notice(member).await {
        Notice::Assigned { slots, .. } => slots,
        other => panic!("expected slots, not {other}"),
    }
}

async fn next_gap(member: &mut Subscription) -> GapCause {
    match next_notice(member).await {
        Notice::Gap(gap) => gap.cause,
        other => panic!("expected a gap, not {other}"),
    }
}
