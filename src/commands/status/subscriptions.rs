//! The network's subscriptions, as a table.

use bfsiena_client::inspect::{SubscriptionStatus, Subscriptions};
use bytesize::ByteSize;
use indicatif::HumanCount;

use crate::{cells, table};

const HEADER: [&str; 9] =
    ["broker", "subscriber", "on slow", "backlog", "oldest", "lag", "unread", "gaps", "filter"];

type Row = [String; HEADER.len()];

/// Starts with a blank line, which sets it apart from the broker's own report.
pub fn lines(Subscriptions { list, unanswered }: &Subscriptions) -> Vec<String> {
    let mut lines = vec![String::new()];
    if list.is_empty() {
        lines.push("no subscriptions".into());
    } else {
        lines.extend(table::lines(HEADER, 3..8, list.iter().map(row)));
    }
    if !unanswered.is_empty() {
        lines.push(format!("incomplete: no answer from {}", unanswered.join(", ")));
    }
    lines
}

fn row(subscription: &SubscriptionStatus) -> Row {
    let SubscriptionStatus { broker, group, on_slow, .. } = subscription;
    let members = cells::members(subscription);
    let kind = if subscription.durable { "durable" } else { "group" };
    let subscriber = match group {
        Some(name) if members.is_empty() => format!("{kind} {name}"),
        Some(name) => format!("{kind} {name} ({members})"),
        None => members,
    };
    let troubles = cells::troubles(subscription);
    [
        broker.clone(),
        subscriber,
        troubles.fold(on_slow.clone(), |cell, trouble| format!("{cell}, {trouble}")),
        HumanCount(subscription.backlog).to_string(),
        cells::oldest(subscription),
        HumanCount(subscription.lag_events).to_string(),
        ByteSize(subscription.unread_bytes).to_string(),
        HumanCount(subscription.gaps).to_string(),
        cells::filter(subscription),
    ]
}
