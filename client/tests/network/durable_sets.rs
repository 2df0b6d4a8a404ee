//! Sets of filters that the broker keeps.

use std::time::{Duration, UNIX_EPOCH};

use bfsiena_broker::Broker;
use bfsiena_client::{Subscribe, Subscription};
use tempfile::tempdir;

use crate::brokers::{Mortal, client, start, until_joined};
use crate::durable::settle;
use crate::events::{next_event, number, publish, remaining_events};
use crate::proxy::Proxy;
use crate::storage::{start_on, stored};
use crate::waiting::{soon, status_when};

async fn joining(broker: &Broker, rules: &[(u64, &str)]) -> Subscribe {
    client(broker).await.subscribe_set(rules.iter().copied()).durable("rules")
}

async fn join(broker: &Broker, rules: &[(u64, &str)]) -> Subscription {
    soon(joining(broker, rules).await).await.unwrap()
}

async fn ids(member: &Subscription) -> Vec<u64> {
    soon(member.filters().list()).await.unwrap().into_iter().map(|(id, _)| id).collect()
}

async fn matches(member: Subscription) -> Vec<(u64, Vec<u64>)> {
    remaining_events(member).await.iter().map(|job| (number(job), job.filters().to_vec())).collect()
}

#[tokio::test]
async fn any_member_changes_it_and_a_change_that_has_returned_survives_a_crash() {
    let folder = tempdir().unwrap();
    let other = start("other", &[]).await;
    let config = stored("home", &[other.in_process()], &folder);
    let home = Mortal::start(config).await;
    until_joined([&other, &home.broker]).await;
    let near = join(&home.broker, &[(1, "n = 1"), (2, "n = 2")]).await;
    let far = join(&other, &[(3, "n >= 3")]).await;
    soon(near.filters().add([(1, "n = 4")])).await.unwrap();
    soon(far.filters().remove([2])).await.unwrap();
    home.crash().await;
    drop((near, far));

    let home = start_on("home", &[other.in_process()], &folder).await;
    publish(&client(&home).await, 0..5).await;
    let member = join(&home, &[]).await;
    let rules = soon(member.filters().list()).await.unwrap();
    assert_eq!(rules, [(1, "n = 4".into()), (3, "n >= 3".into())]);
    assert_eq!(matches(member).await, [(3, vec![3]), (4, vec![1, 3])]);
}

#[tokio::test]
async fn a_member_that_reconnects_does_not_bring_back_what_another_has_removed() {
    let folder = tempdir().unwrap();
    let home = start_on("a", &[], &folder).await;
    let proxy = Proxy::to(&home).await;
    let roaming = bfsiena_client::Client::connect(proxy.address()).await.unwrap();
    let roaming = roaming.subscribe_set([(1, "n = 1"), (2, "n = 2")]).durable("rules");
    let mut roaming = soon(roaming).await.unwrap();
    proxy.cut();
    soon(join(&home, &[]).await.filters().remove([1])).await.unwrap();
    proxy.open(&home);
    publish(&client(&home).await, 0..3).await;
    assert_eq!(number(&next_event(&mut roaming).await), 2);
    assert_eq!(ids(&roaming).await, [2]);
}

#[tokio::test]
async fn a_filter_that_goes_while_the_set_catches_up_has_matched_what_was_published_before() {
    let folder = tempdir().unwrap();
    let home = start_on("a", &[], &folder).await;
    let service = client(&home).await;
    publish(&service, 0..300_000).await;
    let joining = joining(&home, &[(1, "n = 299998"), (2, "n = 299999")]).await;
    let member = soon(joining.since(UNIX_EPOCH).deadline(Duration::from_secs(60))).await.unwrap();
    let filters = member.filters();
    let changes = soon(async { tokio::join!(filters.remove([1]), filters.add([(2, "n = 0")])) });
    let (removed, replaced) = changes.await;
    assert!(removed.unwrap().unanswered.is_empty() && replaced.unwrap().unanswered.is_empty());
    publish(&service, 0..1).await;
    publish(&service, 299_998..300_000).await;
    assert_eq!(matches(member).await, [(299_998, vec![1]), (299_999, vec![2]), (0, vec![2])]);
}

#[tokio::test]
async fn a_large_set_is_whole_before_its_history_starts_and_is_listed_in_pages() {
    const RULES: u64 = 50_000;
    let folder = tempdir().unwrap();
    let home = start_on("a", &[], &folder).await;
    let service = client(&home).await;
    publish(&service, RULES - 1..RULES + 1).await;
    let rules = (0..RULES).map(|id| (id, format!("n = {id}")));
    let member =
        soon(service.subscribe_set(rules).durable("rules").since(UNIX_EPOCH)).await.unwrap();
    assert!(ids(&member).await.into_iter().eq(0..RULES));
    assert_eq!(matches(member).await, [(RULES - 1, vec![RULES - 1])]);
}

#[tokio::test]
async fn a_job_keeps_the_ids_that_it_matched_and_replace_keeps_only_the_given_filters() {
    let folder = tempdir().unwrap();
    let home = start_on("a", &[], &folder).await;
    let service = client(&home).await;
    drop(join(&home, &[(1, "n = 1"), (2, "n = 2")]).await);
    publish(&service, 1..2).await;
    let mut member = soon(joining(&home, &[(3, "n = 3")]).await.replace()).await.unwrap();
    assert_eq!(ids(&member).await, [3]);
    let job = next_event(&mut member).await;
    assert_eq!(job.filters(), [1]);
    settle(&member, [&job]).await;

    let single = soon(service.subscribe("n = 3").durable("rules").replace()).await.unwrap_err();
    assert!(single.to_string().contains("is a set of filters"), "{single}");
    assert!(soon(service.delete_durable("rules")).await.unwrap());
    status_when(&service, |status| status.filters == 0).await;
    home.shut_down().await;
    assert_eq!(ids(&join(&start_on("a", &[], &folder).await, &[]).await).await, [0; 0]);
}
