//! What goes in comes out: values, filters, envelopes and transports.

use std::time::{Duration, SystemTime};

use bfsiena_broker::Address;
use bfsiena_client::{Client, Error, Event, EventError, Filter, attr, params};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::brokers::{chain, client, start_with, until_joined};
use crate::events::{expect_only, flush, next_event, publish, publish_kib, subscribe};
use crate::waiting::soon;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Reading<'a> {
    station: &'a str,
    temp: f64,
    wind: Option<u8>,
    sky: Sky,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Sky {
    Clear,
    Cloudy { oktas: u8 },
}

#[tokio::test]
async fn an_event_crosses_three_brokers_unchanged() {
    let [a, _b, c] = chain().await;
    let mut subscription = subscribe(&client(&c).await, "id = 9007199254740993").await;
    let json = r#"{"z":null,"id":9007199254740993,"é":"\"\n","list":[1,-2.5,{"deep":[true]}]}"#;
    let publisher = client(&a).await;
    publisher.publish(&json!({ "id": 9_007_199_254_740_992_u64 })).await.unwrap();
    publisher.publish(&Event::from_json(json).unwrap()).await.unwrap();
    assert_eq!(next_event(&mut subscription).await.to_string(), json);
}

#[tokio::test]
async fn a_serialized_value_deserializes_into_its_type() {
    let [a, b] = chain().await;
    let mut subscription = subscribe(&client(&b).await, "temp < 0").await;
    let warm = Reading { station: "Rome", temp: 12.0, wind: Some(3), sky: Sky::Clear };
    let cold = Reading { station: "Oslo", temp: -3.5, wind: None, sky: Sky::Cloudy { oktas: 7 } };
    let publisher = client(&a).await;
    publisher.publish(&warm).await.unwrap();
    publisher.publish(&cold).await.unwrap();
    publisher.publish(&json!({ "station": 7, "temp": -1 })).await.unwrap();

    assert_eq!(next_event(&mut subscription).await.deserialize::<Reading>().unwrap(), cold);
    let misfit = next_event(&mut subscription).await;
    assert_eq!(misfit.deserialize::<Reading>().unwrap_err().path(), "station");
}

#[tokio::test]
async fn a_value_that_cannot_be_an_event_is_refused_alone() {
    let [a] = chain().await;
    let client = client(&a).await;
    let subscription = subscribe(&client, "TRUE").await;
    let not_a_number = Reading { station: "", temp: f64::NAN, wind: None, sky: Sky::Clear };
    assert!(matches!(
        client.publish(&not_a_number).await,
        Err(Error::Event(EventError::NotFinite))
    ));
    assert!(matches!(client.publish(&[1, 2]).await, Err(Error::Event(EventError::NotAnObject(_)))));
    publish(&client, 0..1).await;
    expect_only(subscription, 0..1).await;
}

#[tokio::test]
async fn a_bad_filter_is_refused_and_leaves_the_old_one_in_force() {
    let [a] = chain().await;
    let client = client(&a).await;
    assert!(matches!(soon(client.subscribe("x >")).await, Err(Error::Filter(_))));
    let subscription = subscribe(&client, "n = 1").await;
    assert!(matches!(soon(subscription.filters().replace("x >")).await, Err(Error::Filter(_))));
    publish(&client, 0..3).await;
    expect_only(subscription, [1]).await;
}

#[tokio::test]
async fn parameters_and_the_builder_quote_their_values() {
    let [a, b] = chain().await;
    let (publisher, subscriber) = (client(&a).await, client(&b).await);
    let bound = Filter::with_params("name = $1 AND n IN $2", params!["O'Neil", [0, 1, 3]]).unwrap();
    let built = attr("name").eq("O'Neil").and(attr("n").is_in([0, 1, 3]));
    let bound = soon(subscriber.subscribe(bound)).await.unwrap();
    let built = soon(subscriber.subscribe(built)).await.unwrap();
    for (n, name) in ["O'Neil", "O''Neil", "O'Neil", "O'Neil"].into_iter().enumerate() {
        publisher.publish(&json!({ "n": n, "name": name })).await.unwrap();
    }
    flush(&publisher).await;
    expect_only(bound, [0, 3]).await;
    expect_only(built, [0, 3]).await;
}

#[tokio::test]
async fn the_envelope_travels_beside_the_attributes() {
    let [a, b] = chain().await;
    let (first, second, subscriber) = (client(&a).await, client(&a).await, client(&b).await);
    let mut alarms = subscribe(&subscriber, "$topic = 'alarms'").await;
    let before = SystemTime::now() - Duration::from_micros(1);
    first.publish(&json!({ "n": 0, "$topic": "alarms" })).await.unwrap();
    first.publish(&on_topic("alarms", 1)).await.unwrap();

    let event = next_event(&mut alarms).await;
    assert_eq!(event.to_string(), r#"{"n":1}"#);
    assert_eq!((event.topic(), event.user()), (Some("alarms"), None));
    assert!((before..=SystemTime::now()).contains(&event.time().unwrap()));
    assert!(!event.is_redelivered());

    let from_first = format!("$publisher = '{}'", event.publisher().unwrap());
    let from_first = subscribe(&subscriber, &from_first).await;
    publish(&second, 2..3).await;
    publish(&first.clone(), 3..4).await;
    expect_only(from_first, [3]).await;
}

#[tokio::test]
async fn a_reserved_topic_reaches_only_filters_that_name_it() {
    let [a, b] = chain().await;
    let (publisher, subscriber) = (client(&a).await, client(&b).await);
    // The wide filter comes first, so that it would hide the other if it were taken to cover it.
    let everything = subscribe(&subscriber, "TRUE").await;
    let named = subscribe(&subscriber, "$topic = '$dead'").await;
    publisher.publish(&on_topic("$dead", 0)).await.unwrap();
    publisher.publish(&on_topic("dead", 1)).await.unwrap();
    flush(&publisher).await;
    expect_only(everything, [1]).await;
    expect_only(named, [0]).await;
}

#[tokio::test]
async fn a_subscription_gets_nothing_from_before_it() {
    let [a, b] = chain().await;
    let (publisher, subscriber) = (client(&a).await, client(&b).await);
    let early = subscribe(&subscriber, "TRUE").await;
    publish(&publisher, 0..100).await;
    let late = subscribe(&subscriber, "TRUE").await;
    publish(&publisher, 100..200).await;
    expect_only(early, 0..200).await;
    expect_only(late, 100..200).await;
}

#[tokio::test]
async fn clients_and_links_work_over_tcp() {
    cross_a_link(["127.0.0.1:0", "tcp://127.0.0.1:0"].map(|text| text.parse().unwrap())).await;
}

#[tokio::test]
async fn clients_and_links_work_over_unix_sockets() {
    let folder = tempfile::tempdir().unwrap();
    cross_a_link(["a", "b"].map(|name| Address::Unix(folder.path().join(name)))).await;
}

async fn cross_a_link([at_a, at_b]: [Address; 2]) {
    let a = start_with("a", &[], |config| config.listen.push(at_a)).await;
    let b = start_with("b", a.addresses(), |config| config.listen.push(at_b)).await;
    until_joined([&a, &b]).await;
    let publisher = soon(Client::connect(a.addresses()[0].to_string())).await.unwrap();
    let subscriber = soon(Client::connect(b.addresses()[0].to_string())).await.unwrap();
    let subscription = subscribe(&subscriber, "n % 3 = 0").await;
    publish_kib(&publisher, 0..6_000).await;
    expect_only(subscription, (0..6_000).step_by(3)).await;
}

fn on_topic(topic: &str, n: u64) -> Event {
    Event::from_json(&json!({ "n": n }).to_string()).unwrap().with_topic(topic).unwrap()
}
