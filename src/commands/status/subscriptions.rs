//! The network's subscriptions, as a table.

use bfsiena_client::inspect::{SubscriptionStatus, Subscriptions};
use bytesize::ByteSize;
use indicatif::HumanCount;

use crate::table;

const HEADER: [&str; 7] = ["broker", "subscriber", "on slow", "lag", "unread", "gaps", "filter"];

type Row = [String; HEADER.len()];

/// Starts with a blank line, which sets it apart from the broker's own report.
pub fn lines(Subscriptions { list, unanswered }: &Subscriptions) -> Vec<String> {
    let mut lines = vec![String::new()];
    if list.is_empty() {
        lines.push("no subscriptions".into());
    } else {
        lines.extend(table::lines(HEADER, 3..6, list.iter().map(row)));
    }
    if !unanswered.is_empty() {
        lines.push(format!("incomplete: no answer from {}", unanswered.join(", ")));
    }
    lines
}

fn row(subscription: &SubscriptionStatus) -> Row {
    let SubscriptionStatus { broker, clients, group, filter, on_slow, .. } = subscription;
    let clients = clients.join(", ");
    let subscriber = match group {
        Some(name) if subscription.durable => format!("durable {name} ({clients})"),
        Some(group) => format!("group {group} ({clients})"),
        None => clients,
    };
    let set = || format!("a set of {}", HumanCount(subscription.filters));
    let filter = filter.clone().unwrap_or_else(set);
    [
        broker.clone(),
        subscriber,
        if subscription.reading { on_slow.clone() } else { format!("{on_slow}, not reading") },
        HumanCount(subscription.lag_events).to_string(),
        ByteSize(subscription.unread_bytes).to_string(),
        HumanCount(subscription.gaps).to_string(),
        match subscription.costly_filters {
            0 => filter,
            costly => format!("{filter} ({} too costly to share)", HumanCount(costly)),
        },
    ]
}
