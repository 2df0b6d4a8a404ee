//! A plain group through clean restarts and lost connections.

use std::time::Duration;

use bfsiena_broker::Broker;
use bfsiena_client::{Client, Notice, Received};
use tempfile::tempdir;
use tokio::sync::{mpsc, watch};

use crate::brokers::{client, start, until_joined};
use crate::events::{flush, number, send};
use crate::proxy::Proxy;
use crate::storage::start_on;
use crate::waiting::soon;

#[tokio::test]
async fn it_loses_and_repeats_nothing_while_each_broker_restarts_and_each_member_is_cut_off() {
    const NAMES: [&str; 2] = ["a", "b"];
    let folder = tempdir().unwrap();
    let edge = start_on("edge", &[], &folder).await;
    let mut homes: Vec<Broker> = Vec::new();
    let mut doors = Vec::new();
    let (report, mut items) = mpsc::unbounded_channel();
    for name in NAMES {
        homes.push(start(name, &[edge.in_process()]).await);
        until_joined(homes.iter().chain([&edge])).await;
        let door = doors.push_mut(Proxy::to(homes.last().unwrap()).await);
        let member = Client::connect(door.address()).await.unwrap();
        let mut member = soon(member.subscribe("n >= 0").group("g")).await.unwrap();
        let report = report.clone();
        tokio::spawn(async move {
            while let Some(item) = member.next().await {
                _ = report.send((name, item));
            }
        });
    }
    let publisher = client(&edge).await;
    let (stop, stopped) = watch::channel(false);
    let publishing = tokio::spawn(async move {
        let mut pace = tokio::time::interval(Duration::from_millis(2));
        let mut count = 0;
        while !*stopped.borrow() {
            pace.tick().await;
            send(&publisher, count..count + 4, 0).await;
            count += 4;
        }
        flush(&publisher).await;
        count
    });

    let mut numbers = Vec::new();
    let mut next = async |numbers: &mut Vec<u64>| match soon(items.recv()).await.unwrap() {
        (name, Received::Event(event)) => Some((name, *numbers.push_mut(number(&event)))),
        (_, Received::Notice(Notice::Gap(gap))) => panic!("{gap}"),
        _ => None,
    };
    for (at, is_restart) in [(1, true), (0, true), (1, true), (0, false), (1, false)] {
        if is_restart {
            homes.remove(at).shut_down().await;
            homes.insert(at, start(NAMES[at], &[edge.in_process()]).await);
        } else {
            doors[at].cut();
        }
        doors[at].open(&homes[at]);
        let published = crate::brokers::status(&edge).await.events_published;
        for name in NAMES {
            while !next(&mut numbers).await.is_some_and(|(by, n)| by == name && n > published + 200)
            {
            }
        }
    }
    stop.send_replace(true);
    let count = soon(publishing).await.unwrap();
    while numbers.len() < count as usize {
        next(&mut numbers).await;
    }
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..count));
}
