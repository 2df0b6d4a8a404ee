//! Publishes and receives a struct, with filters that need no quoting by hand.
//!
//! Run it with `cargo run --example typed_events`.

use bfsiena_broker::{Broker, Config};
use bfsiena_client::{Client, Filter, Received, Subscription, attr, params};
use serde::{Deserialize, Serialize};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    customer: String,
    total: f64,
    tags: Vec<String>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let broker = Broker::start(Config::default()).await?;
    let client = Client::connect(broker.in_process()).await?;

    // A parameter is always a value, whatever quotes are in it.
    let filter = Filter::with_params("customer = $1 AND total >= $2", params!["O'Neil", 100])?;
    let mut large = client.subscribe(filter).await?;
    // The builder suits filters that are put together at run time.
    let mut urgent = client.subscribe(attr("tags").has("urgent").and(attr("total").lt(50))).await?;

    let orders = [
        Order { customer: "O'Neil".into(), total: 20.0, tags: vec!["urgent".into()] },
        Order { customer: "O'Neil".into(), total: 250.0, tags: vec![] },
        Order { customer: "Berg".into(), total: 30.0, tags: vec![] },
    ];
    for order in &orders {
        client.publish(order).await?;
    }
    assert_eq!(next_order(&mut large).await?, orders[1]);
    assert_eq!(next_order(&mut urgent).await?, orders[0]);

    // A running subscription can change its filter.
    large.filters().replace(attr("customer").eq("Berg")).await?;
    client.publish(&orders[2]).await?;
    assert_eq!(next_order(&mut large).await?, orders[2]);
    Ok(())
}

async fn next_order(subscription: &mut Subscription) -> Result<Order> {
    let Some(Received::Event(event)) = subscription.next().await else {
        return Err("expected an event".into());
    };
    let order = event.deserialize()?;
    println!("{order:?}");
    Ok(order)
}

#[test]
fn runs() {
    main().unwrap();
}
