//! Subscribes with a filter, publishes a few events, and prints those that match.
//!
//! Run it with `cargo run --example publish_subscribe`.

use bfsiena_broker::{Broker, Config};
use bfsiena_client::{Client, Received};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // The example brings its own broker. For one that is running, connect to "127.0.0.1:4050".
    let broker = Broker::start(Config::default()).await?;
    let client = Client::connect(broker.in_process()).await?;

    // Once this returns, every broker has the filter.
    let mut warm = client.subscribe("city IN ('Lund', 'Oslo') AND temp > 21").await?;

    for (city, temp) in [("Lund", 19.0), ("Lund", 23.5), ("Siena", 30.0), ("Oslo", 22.0)] {
        client.publish(&json!({ "city": city, "temp": temp })).await?;
    }
    client.flush().await?;

    // The stream would go on for ever. This ends it after what has been published so far.
    warm.drain();
    let mut count = 0;
    while let Some(item) = warm.next().await {
        match item {
            Received::Event(event) => {
                println!("{event}");
                count += 1;
            }
            // Whatever cannot be delivered is a gap notice, in its place among the events.
            Received::Notice(notice) => eprintln!("{notice}"),
            _ => {}
        }
    }
    assert_eq!(count, 2);
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
