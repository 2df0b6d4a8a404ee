//! Events that carry their number as `n`, so that a loss, a repeat or a swap shows.

use std::ops::Range;

use bfsiena_client::{Client, Gap, Message, Notice, Received, Subscription};
use serde::Serialize;

use crate::waiting::soon;

#[derive(Serialize)]
struct Numbered<'a> {
    n: u64,
    padding: &'a str,
}

/// Publishes without waiting for a confirmation.
pub async fn send(client: &Client, numbers: Range<u64>, padding_bytes: usize) {
    let padding = &".".repeat(padding_bytes);
    let send_all = async {
        for n in numbers {
            client.publish(&Numbered { n, padding }).await.unwrap();
        }
    };
    soon(send_all).await;
}

pub async fn publish(client: &Client, numbers: Range<u64>) {
    send(client, numbers, 0).await;
    flush(client).await;
}

/// Publishes events of about 1 KiB.
pub async fn publish_kib(client: &Client, numbers: Range<u64>) {
    send(client, numbers, 1000).await;
    flush(client).await;
}

pub async fn flush(client: &Client) {
    soon(client.flush()).await.unwrap();
}

pub async fn subscribe(client: &Client, filter: &str) -> Subscription {
    let subscription = soon(client.subscribe(filter)).await.unwrap();
    assert_eq!(subscription.ready().unanswered, [""; 0]);
    subscription
}

pub fn number(event: &Message) -> u64 {
    event.get("n").and_then(|n| n.as_u64()).unwrap()
}

pub async fn next_event(subscription: &mut Subscription) -> Message {
    loop {
        if let Some(event) = event(soon(subscription.next()).await.expect("the stream ended")) {
            return event;
        }
    }
}

pub async fn next_notice(subscription: &mut Subscription) -> Notice {
    match soon(subscription.next()).await {
        Some(Received::Notice(notice)) => notice,
        other => panic!("expected a notice, not {other:?}"),
    }
}

/// Reads these numbers next.
pub async fn expect(subscription: &mut Subscription, numbers: impl IntoIterator<Item = u64>) {
    for n in numbers {
        assert_eq!(number(&next_event(subscription).await), n);
    }
}

/// Reads these numbers, and shows that nothing else is on its way.
pub async fn expect_only(mut subscription: Subscription, numbers: impl IntoIterator<Item = u64>) {
    expect(&mut subscription, numbers).await;
    assert_eq!(remaining_events(subscription).await.iter().map(number).next(), None);
}

/// Everything up to what has been confirmed by now.
pub async fn remaining(mut subscription: Subscription) -> Vec<Received> {
    subscription.drain();
    let mut items = Vec::new();
    while let Some(item) = soon(subscription.next()).await {
        items.push(item);
    }
    items
}

pub async fn remaining_events(subscription: Subscription) -> Vec<Message> {
    remaining(subscription).await.into_iter().filter_map(event).collect()
}

/// Checks that `numbers` came in order, with a gap wherever some are missing. Returns the gaps.
pub fn account_for(items: &[Received], numbers: Range<u64>) -> Vec<Gap> {
    let (mut next, mut is_excused, mut gaps) = (numbers.start, false, Vec::new());
    for item in items {
        match item {
            Received::Event(event) => {
                let n = number(event);
                assert!(n == next || n > next && is_excused, "{n} came in place of {next}");
                (next, is_excused) = (n + 1, false);
            }
            Received::Notice(Notice::Gap(gap)) => {
                gaps.push(gap.clone());
                is_excused = true;
            }
            other => assert!(is_about_reach(other), "unexpected {other:?}"),
        }
    }
    assert!(next == numbers.end || next < numbers.end && is_excused, "it ended before {next}");
    gaps
}

pub fn is_event(item: &Received) -> bool {
    matches!(item, Received::Event(_))
}

/// A broker may come and go without costing an event. Any other notice fails the test.
fn event(item: Received) -> Option<Message> {
    if let Received::Event(event) = item {
        return Some(event);
    }
    assert!(is_about_reach(&item), "unexpected {item:?}");
    None
}

fn is_about_reach(item: &Received) -> bool {
    matches!(item, Received::Notice(Notice::Unreachable { .. } | Notice::Reachable { .. }))
}
