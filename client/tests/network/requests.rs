//! Requests, and the replies that find their way back.

use std::time::Duration;

use bfsiena_client::{Client, Error, Subscription};
use serde_json::json;
use tokio::task::JoinSet;

use crate::brokers::{chain, client, start, until_joined};
use crate::events::{expect_only, next_event, number, publish, remaining_events, subscribe};
use crate::proxy::Proxy;
use crate::waiting::{soon, status_when};

/// Longer than any test may take.
const NEVER: Duration = Duration::from_secs(3_600);

#[tokio::test]
async fn a_reply_reaches_its_requester_and_nobody_else() {
    let [a, b, c] = chain().await;
    let responder = client(&c).await;
    let mut requests = subscribe(&responder, "n >= 0").await;
    for home in [&a, &c] {
        let requester = client(home).await;
        let watchers =
            [subscribe(&requester, "TRUE").await, subscribe(&client(&b).await, "TRUE").await];
        let (square, ()) = tokio::join!(ask(&requester, 7), answer(&responder, &mut requests));
        assert_eq!(square.unwrap(), 49);
        for watcher in watchers {
            expect_only(watcher, [7]).await;
        }
    }
}

#[tokio::test]
async fn a_request_to_a_group_goes_to_one_member() {
    let [a, b, c] = chain().await;
    let (requester, responders) = (client(&a).await, [client(&b).await, client(&c).await]);
    let mut first = soon(responders[0].subscribe("TRUE").group("g")).await.unwrap();
    let mut second = soon(responders[1].subscribe("TRUE").group("g")).await.unwrap();
    let (x, y, (), ()) = tokio::join!(
        ask(&requester, 2),
        ask(&requester, 3),
        answer(&responders[0], &mut first),
        answer(&responders[1], &mut second),
    );
    assert_eq!((x.unwrap(), y.unwrap()), (4, 9));
    expect_only(first, []).await;
    expect_only(second, []).await;
}

#[tokio::test]
async fn a_request_that_matches_nobody_fails_at_once() {
    let [a, b] = chain().await;
    let (requester, responder) = (client(&a).await, client(&b).await);
    assert!(matches!(ask(&requester, 1).await, Err(Error::NoResponders)));

    // In one batch with events and requests that do match.
    let mut requests = subscribe(&responder, "n = 2").await;
    requester.publish(&json!({ "n": 0 })).await.unwrap();
    let (before, matching, after, ()) = tokio::join!(
        ask(&requester, 1),
        ask(&requester, 2),
        ask(&requester, 3),
        answer(&responder, &mut requests),
    );
    assert_eq!(matching.unwrap(), 4);
    assert!(matches!((before, after), (Err(Error::NoResponders), Err(Error::NoResponders))));
}

#[tokio::test]
async fn a_request_waits_for_a_responder_that_is_out_of_reach() {
    let a = start("a", &[]).await;
    let link = Proxy::to(&a).await;
    let b = start("b", &[link.address()]).await;
    until_joined([&a, &b]).await;
    let (requester, responder) = (client(&a).await, client(&b).await);
    let mut requests = subscribe(&responder, "n = 2").await;
    link.cut();
    status_when(&requester, |status| status.brokers.len() == 1).await;

    let (square, ()) = tokio::join!(biased; ask(&requester, 2), async {
        assert!(matches!(ask(&requester, 1).await, Err(Error::NoResponders)));
        link.open(&a);
        answer(&responder, &mut requests).await;
    });
    assert_eq!(square.unwrap(), 4);
}

#[tokio::test]
async fn a_request_times_out_and_its_late_reply_answers_no_other() {
    let [a, b] = chain().await;
    let (requester, responder) = (client(&a).await, client(&b).await);
    let mut requests = subscribe(&responder, "TRUE").await;
    let outcome = soon(requester.request(&json!({ "n": 2 }), Duration::from_millis(50))).await;
    assert!(matches!(outcome, Err(Error::Timeout)), "{outcome:?}");

    let answering = async {
        answer(&responder, &mut requests).await;
        answer(&responder, &mut requests).await;
    };
    assert_eq!(tokio::join!(ask(&requester, 3), answering).0.unwrap(), 9);
}

#[tokio::test]
async fn concurrent_requests_each_get_their_own_reply() {
    const EACH: u64 = 1_000;
    let [a, b, c] = chain().await;
    let responder = client(&c).await;
    let requests = subscribe(&responder, "TRUE").await;
    let mut asking = JoinSet::new();
    // All three number their calls alike, so only the rest of the address tells them apart.
    for (first, requester) in
        [(0, client(&a).await), (EACH, client(&a).await), (2 * EACH, client(&b).await)]
    {
        for n in first..first + EACH {
            let requester = requester.clone();
            asking.spawn(async move { assert_eq!(ask(&requester, n).await.unwrap(), n * n) });
        }
    }
    let answering = async |mut requests| {
        for _ in 0..3 * EACH {
            answer(&responder, &mut requests).await;
        }
        expect_only(requests, []).await;
    };
    tokio::join!(asking.join_all(), answering(requests));
}

#[tokio::test]
async fn only_a_request_can_be_replied_to() {
    let [a] = chain().await;
    let client = client(&a).await;
    let subscription = subscribe(&client, "TRUE").await;
    publish(&client, 0..1).await;
    let event = &remaining_events(subscription).await[0];
    assert!(!event.is_request());
    assert!(matches!(client.reply(event, &json!({})), Err(Error::Refused { .. })));
}

/// Asks for the square of a number.
async fn ask(client: &Client, n: u64) -> Result<u64, Error> {
    let reply = soon(client.request(&json!({ "n": n }), NEVER)).await?;
    Ok(reply.get("square").and_then(|square| square.as_u64()).unwrap())
}

async fn answer(client: &Client, requests: &mut Subscription) {
    let request = next_event(requests).await;
    assert!(request.is_request());
    client.reply(&request, &json!({ "square": number(&request).pow(2) })).unwrap();
}
