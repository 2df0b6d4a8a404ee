//! `bfsiena durable list`.

use bfsiena_client::Client;
use bfsiena_client::inspect::{self, SubscriptionStatus, Subscriptions};
use indicatif::HumanCount;
use serde_json::json;

use super::print_lines;
use crate::exit::Stopped;
use crate::plain::plain;
use crate::{cells, stderr, table};

const HEADER: [&str; 11] = [
    "name", "user", "broker", "members", "backlog", "oldest", "held", "retrying", "dead", "state",
    "filter",
];

pub async fn print(client: &Client, json: bool) -> Result<(), Stopped> {
    let Subscriptions { mut list, unanswered } = inspect::durables(client).await?;
    list.sort_by(|a, b| (&a.group, &a.user).cmp(&(&b.group, &b.user)));
    match json {
        true => print_lines(list.iter().map(|durable| json!(durable).to_string()))?,
        false => print_lines(table::lines(HEADER, 3..9, list.iter().map(row)))?,
    }
    for broker in client.brokers().await?.unreachable {
        stderr::warning(format_args!(
            "{} is out of reach, and any at it are not listed",
            plain(&broker)
        ));
    }
    match unanswered.join(", ").as_str() {
        "" => Ok(()),
        names => Err(Stopped::failed(format_args!("incomplete: no answer from {}", plain(names)))),
    }
}

fn row(durable: &SubscriptionStatus) -> [String; HEADER.len()] {
    let count = |number| HumanCount(number).to_string();
    let mut troubles: Vec<_> = cells::troubles(durable).map(String::from).collect();
    if durable.lag_events > 0 {
        // The backlog lacks whichever of those match.
        troubles.push(format!("lag {}", count(durable.lag_events)));
    }
    [
        durable.group.clone().unwrap_or_default(),
        durable.user.clone().unwrap_or("-".into()),
        durable.broker.clone(),
        durable.clients.len().to_string(),
        count(durable.backlog),
        cells::oldest(durable),
        count(durable.unacknowledged),
        count(durable.retrying),
        count(durable.dead_letters),
        if troubles.is_empty() { "ok".into() } else { troubles.join(", ") },
        cells::filter(durable),
    ]
}
