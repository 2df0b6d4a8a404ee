//! What a home keeps for subscribers that are slow or away, and what happens at its bounds.

use std::fs;
use std::time::Duration;

use bfsiena_broker::Broker;
use bfsiena_client::{GapCause, Notice, Received};
use tempfile::{TempDir, tempdir};

use crate::brokers::{chain_with, client, start_with, status, until_joined};
use crate::durable::{any_listed_when, attach, listed_when, settle, take};
use crate::events::{
    account_for, expect, expect_only, next_notice, publish, publish_kib, remaining, subscribe,
};
use crate::proxy::Proxy;
use crate::storage::{start_on, stored};
use crate::waiting::{soon, status_when};

fn spool_files(folder: &TempDir) -> Vec<fs::DirEntry> {
    let files = fs::read_dir(folder).unwrap().map(Result::unwrap);
    files.filter(|file| file.file_name().to_string_lossy().ends_with(".spool")).collect()
}

fn spool_bytes(folder: &TempDir) -> u64 {
    spool_files(folder).iter().filter_map(|file| file.metadata().ok()).map(|it| it.len()).sum()
}

#[tokio::test]
async fn other_traffic_pushes_nothing_out_and_the_count_is_exact() {
    let folder = tempdir().unwrap();
    let mut config = stored("a", &[], &folder);
    config.journal_bytes = Some(64 << 10);
    let home = Broker::start(config.clone()).await.unwrap();
    let publisher = client(&home).await;
    drop(soon(publisher.subscribe("n < 25").durable("alarms")).await.unwrap());
    publish_kib(&publisher, 0..3_000).await;
    listed_when(&publisher, |it| (it.backlog, it.lag_events) == (25, 0)).await;
    home.shut_down().await;

    let home = Broker::start(config).await.unwrap();
    expect_only(
        soon(client(&home).await.subscribe("n < 25").durable("alarms")).await.unwrap(),
        0..25,
    )
    .await;
}

#[tokio::test]
async fn a_subscriber_that_has_stopped_finds_its_events_whatever_the_journal_has_dropped() {
    let [a, b] = chain_with(|_, config| config.journal_bytes = Some(256 << 10)).await;
    let stopped = soon(client(&b).await.subscribe("n < 500").buffer_bytes(4 << 10)).await.unwrap();
    publish_kib(&client(&a).await, 0..3_000).await;
    status_when(&client(&b).await, |status| status.backlog.events == 500).await;
    expect_only(stopped, 0..500).await;
    status_when(&client(&b).await, |status| status.backlog.memory_bytes == 0).await;
}

#[tokio::test]
async fn a_backlog_counts_what_waits_in_the_subscribers_own_buffer() {
    let home = start_with("a", &[], |_| {}).await;
    let service = client(&home).await;
    let mut reader = subscribe(&service, "n >= 0").await;
    publish(&service, 0..11_000).await;
    any_listed_when(&service, |it| it.backlog == 11_000 && it.backlog_age_seconds > 0.0).await;
    expect(&mut reader, 0..11_000).await;
    any_listed_when(&service, |it| (it.backlog, it.backlog_age_seconds) == (0, 0.0)).await;
}

#[tokio::test]
async fn an_event_is_kept_once_however_many_want_it_and_its_room_is_freed() {
    let folder = tempdir().unwrap();
    let mut config = stored("a", &[], &folder);
    config.journal_bytes = Some(1 << 20);
    let home = Broker::start(config).await.unwrap();
    let service = client(&home).await;
    let names: Vec<_> = (0..20).map(|n| format!("reader-{n}")).collect();
    for name in &names {
        drop(soon(service.subscribe("n >= 0").durable(name)).await.unwrap());
    }
    publish_kib(&service, 0..2_000).await;
    let status = status_when(&service, |status| status.backlog.events == 40_000).await;
    assert!((2 << 20..4 << 20).contains(&status.backlog.disk_bytes), "{:?}", status.backlog);

    for name in &names[1..] {
        assert!(soon(service.delete_durable(name)).await.unwrap());
    }
    assert!((2 << 20..3 << 20).contains(&spool_bytes(&folder)));
    let mut last = soon(service.subscribe("n >= 0").durable(&names[0])).await.unwrap();
    let jobs = take(&mut last, 0..2_000).await;
    settle(&last, &jobs[1..]).await;
    status_when(&service, |status| status.backlog.events == 1 && spool_bytes(&folder) < 512 << 10)
        .await;
}

#[tokio::test]
async fn a_full_backlog_keeps_its_oldest_says_so_and_goes_on_from_the_journal() {
    for (journal_bytes, has_gap) in [(64 << 20, false), (256 << 10, true)] {
        let folder = tempdir().unwrap();
        let mut config = stored("a", &[], &folder);
        config.backlog_bytes = Some(128 << 10);
        config.journal_bytes = Some(journal_bytes);
        let home = Broker::start(config).await.unwrap();
        let publisher = client(&home).await;
        drop(attach(&home).await);
        publish_kib(&publisher, 0..2_000).await;
        listed_when(&publisher, |it| {
            it.is_backlog_full && it.backlog < 300 && it.lag_events > 1_000
        })
        .await;

        let mut member = attach(&home).await;
        expect(&mut member, 0..100).await;
        let gaps = account_for(&remaining(member).await, 100..2_000);
        assert!(gaps.iter().all(|gap| gap.cause == GapCause::Evicted));
        assert_eq!(!gaps.is_empty(), has_gap);
    }
}

#[tokio::test]
async fn large_backlogs_leave_room_for_a_small_one() {
    let folder = tempdir().unwrap();
    let mut config = stored("a", &[], &folder);
    config.backlog_disk_bytes = 2 << 20;
    config.journal_bytes = Some(64 << 10);
    let home = Broker::start(config).await.unwrap();
    let service = client(&home).await;
    for (name, filter) in (0..8).map(|n| (format!("hog-{n}"), format!("n % 8 = {n}"))) {
        drop(soon(service.subscribe(filter).durable(&name)).await.unwrap());
    }
    drop(soon(service.subscribe("n = 5000").durable("alarm")).await.unwrap());
    publish_kib(&service, 0..6_000).await;
    assert!(status(&home).await.backlog.disk_bytes <= 2 << 20);
    expect_only(soon(service.subscribe("n = 5000").durable("alarm")).await.unwrap(), [5_000]).await;
}

#[tokio::test]
async fn a_damaged_backlog_is_a_gap_and_the_rest_is_served() {
    for is_running in [false, true] {
        let folder = tempdir().unwrap();
        let mut home = start_on("a", &[], &folder).await;
        drop(attach(&home).await);
        publish_kib(&client(&home).await, 0..200).await;
        home.shut_down().await;
        let spoil = || {
            let largest =
                spool_files(&folder).into_iter().max_by_key(|file| file.metadata().unwrap().len());
            let path = largest.unwrap().path();
            let mut bytes = fs::read(&path).unwrap();
            bytes[100_000] ^= 1;
            fs::write(path, bytes).unwrap();
        };
        if !is_running {
            spoil();
        }
        home = start_on("a", &[], &folder).await;
        if is_running {
            spoil();
        }
        let items = remaining(attach(&home).await).await;
        let gaps = items.iter().filter_map(|item| match item {
            Received::Notice(Notice::Gap(gap)) => Some(gap.cause),
            _ => None,
        });
        assert!(gaps.eq([GapCause::Damaged]));
        assert!((180..200).contains(&(items.len() - 1)), "{} items", items.len());
    }
}

#[tokio::test]
async fn a_name_whose_home_has_lost_its_folder_starts_anew_with_a_gap() {
    let folders = [(); 3].map(|()| tempdir().unwrap());
    let other = start_on("other", &[], &folders[0]).await;
    let peers = [other.in_process()];
    let home = start_on("home", &peers, &folders[1]).await;
    until_joined([&other, &home]).await;
    drop(attach(&home).await);
    publish(&client(&other).await, 0..100).await;
    home.shut_down().await;

    let home = start_on("home", &peers, &folders[2]).await;
    until_joined([&other, &home]).await;
    let notice = next_notice(&mut attach(&other).await).await;
    assert!(matches!(notice, Notice::Gap(gap) if gap.cause == GapCause::BrokerLost));

    assert!(soon(client(&home).await.delete_durable("audit")).await.unwrap());
    assert_eq!(remaining(attach(&home).await).await.len(), 0);
}

#[tokio::test]
async fn a_broker_with_a_folder_is_no_gap_for_being_away_for_long() {
    let folder = tempdir().unwrap();
    let edge = start_on("edge", &[], &folder).await;
    let line = Proxy::to(&edge).await;
    let home =
        start_with("home", &[line.address()], |config| config.give_up_after = Duration::ZERO).await;
    until_joined([&edge, &home]).await;
    let publisher = client(&edge).await;
    let subscriber = client(&home).await;
    let mut patient = subscribe(&subscriber, "n >= 0").await;
    let mut summing = soon(subscriber.subscribe("n >= 0").watermarks()).await.unwrap();
    publish(&publisher, 0..1).await;
    expect(&mut patient, 0..1).await;
    line.cut();
    publish(&publisher, 1..5).await;
    while !matches!(soon(summing.next()).await.unwrap(), Received::Notice(Notice::Gap(_))) {}

    line.open(&edge);
    assert!(matches!(next_notice(&mut patient).await, Notice::Unreachable { .. }));
    assert!(matches!(next_notice(&mut patient).await, Notice::Reachable { .. }));
    expect_only(patient, 1..5).await;
}
