//! Three workers form a group, and take turns at answering requests.
//!
//! Run it with `cargo run --example workers`.

use std::time::Duration;

use bfsiena_broker::{Broker, Config};
use bfsiena_client::{Client, Error, Received, Subscription, Value};
use serde_json::json;

const DEADLINE: Duration = Duration::from_secs(10);

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let broker = Broker::start(Config::default()).await?;

    // Each worker could be a process of its own, at any broker of the network.
    for name in ["ada", "bo", "cy"] {
        let client = Client::connect(broker.in_process()).name(name).await?;
        // With `.key("customer")` too, one worker would get all of a customer's requests.
        let jobs = client.subscribe("op = 'shout'").group("shouters").await?;
        tokio::spawn(work(name, client, jobs));
    }

    let client = Client::connect(broker.in_process()).await?;
    for text in ["one", "two", "three", "four"] {
        let reply = client.request(&json!({ "op": "shout", "text": text }), DEADLINE).await?;
        println!("{reply}");
        assert_eq!(reply.get("text").and_then(Value::as_str), Some(&*text.to_uppercase()));
    }

    // A request that matches nobody fails without waiting for its deadline.
    let unmatched = client.request(&json!({ "op": "whisper" }), DEADLINE).await;
    assert!(matches!(unmatched, Err(Error::NoResponders)));
    Ok(())
}

async fn work(name: &str, client: Client, mut jobs: Subscription) -> Result<(), Error> {
    while let Some(item) = jobs.next().await {
        match item {
            Received::Event(job) if job.is_request() => {
                let text = job.get("text").and_then(Value::as_str).unwrap_or_default();
                client.reply(&job, &json!({ "text": text.to_uppercase(), "by": name }))?;
            }
            Received::Notice(notice) => eprintln!("{name}: {notice}"),
            _ => {}
        }
    }
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
