//! However events are routed, subscribers get what plain evaluation selects.

use bfsiena_broker::Strategy::{self, Content, Edge, EdgePredicates};
use bfsiena_client::{Event, Filter};
use fastrand::Rng;
use serde_json::json;

use crate::brokers::{chain_with, client, link, status};
use crate::events::{expect_only, flush, number, publish, remaining_events, subscribe};

#[tokio::test]
async fn each_strategy_delivers_what_evaluation_selects() {
    for strategy in [Edge, EdgePredicates, Content] {
        for seed in 0..3 {
            compare([strategy; 3], seed).await;
        }
    }
}

#[tokio::test]
async fn brokers_with_different_strategies_share_a_network() {
    let mut strategies = [Edge, EdgePredicates, Content];
    for seed in 3..6 {
        compare(strategies, seed).await;
        strategies.rotate_left(1);
    }
}

#[tokio::test]
async fn only_matches_leave_the_edge_and_transit_matches_by_content_only_if_told_to() {
    for (strategy, matched_in_transit) in [(Edge, 0), (EdgePredicates, 0), (Content, 100)] {
        let [a, b, c] = chain_with(|_, config| config.routing = strategy).await;
        let subscription = subscribe(&client(&c).await, "n >= 900").await;
        publish(&client(&a).await, 0..1_000).await;
        expect_only(subscription, 900..1_000).await;
        assert_eq!(link(&status(&a).await, "b").events_out, 100, "{strategy}");
        assert_eq!(status(&b).await.events_matched, matched_in_transit, "{strategy}");
    }
}

/// Every broker is an edge and a home. Publishers take turns by number.
async fn compare(strategies: [Strategy; 3], seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let brokers: [_; 3] = chain_with(|index, config| config.routing = strategies[index]).await;
    let (mut clients, mut subscriptions) = (Vec::new(), Vec::new());
    for broker in &brokers {
        let client = clients.push_mut(client(broker).await);
        for _ in 0..12 {
            let filter = Filter::parse(&filter(&mut rng)).unwrap();
            subscriptions.push((subscribe(client, filter.text()).await, filter));
        }
    }
    // Some leave again, which uncovers the filters that theirs hid.
    subscriptions.retain(|_| rng.u8(..4) > 0);

    let events: Vec<_> = (0..1_500).map(|n| event(&mut rng, n)).collect();
    for (event, client) in events.iter().zip(clients.iter().cycle()) {
        client.publish(event).await.unwrap();
    }
    for client in &clients {
        flush(client).await;
    }
    for (subscription, filter) in subscriptions {
        let mut got: Vec<_> = remaining_events(subscription).await.iter().map(number).collect();
        let mut expected: Vec<_> =
            (0..).zip(&events).filter(|(_, e)| filter.matches(e)).map(|(n, _)| n).collect();
        // The sort is stable, so it keeps each publisher's order and forgives only the rest.
        got.sort_by_key(|n| n % 3);
        expected.sort_by_key(|n| n % 3);
        assert_eq!(got, expected, "{filter} under {strategies:?} with seed {seed}");
    }
}

const CITIES: [&str; 5] = ["Lund", "Luleå", "Oslo", "Siena", "Sion"];

fn filter(rng: &mut Rng) -> String {
    let (p, q, r) = (predicate(rng), predicate(rng), predicate(rng));
    match rng.u8(..8) {
        0 => format!("({p} OR {q}) AND {r}"),
        1 => format!("{p} AND {q} AND NOT ({r})"),
        _ => format!("{p} AND {q} AND {r}"),
    }
}

fn predicate(rng: &mut Rng) -> String {
    let (x, city) = (rng.u8(..20), rng.choice(CITIES).unwrap());
    match rng.u8(..9) {
        0 => format!("x > {x}"),
        1 => format!("x BETWEEN {x} AND {}", x + 5),
        2 => format!("x IN ({x}, {}, 7)", x / 2),
        3 => format!("at.y <= {x}.5"),
        4 => format!("city = '{city}'"),
        5 => format!("city <> '{city}'"),
        6 => format!("city LIKE '{}%'", &city[..2]),
        7 => format!("x + at.y > {x}"),
        _ => "at.y IS NULL".into(),
    }
}

fn event(rng: &mut Rng, n: u64) -> Event {
    let y = (rng.u8(..5) > 0).then(|| rng.f64() * 20.0);
    let x = if rng.u8(..10) > 0 { json!(rng.u8(..20)) } else { json!("7") };
    let event = json!({ "n": n, "x": x, "at": { "y": y }, "city": rng.choice(CITIES) });
    Event::from_json(&event.to_string()).unwrap()
}
