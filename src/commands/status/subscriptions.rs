//! The network's subscriptions, as a table.

use std::array;

use bfsiena_client::inspect::{SubscriptionStatus, Subscriptions};
use bytesize::ByteSize;
use indicatif::HumanCount;

use crate::plain::plain;

const HEADER: [&str; 7] = ["broker", "subscriber", "on slow", "lag", "unread", "gaps", "filter"];

/// A longer cell, such as that of a large group, pushes only its own row aside.
const MAX_WIDTH: usize = 48;

type Row = [String; HEADER.len()];

/// Starts with a blank line, which sets it apart from the broker's own report.
pub fn lines(Subscriptions { list, unanswered }: &Subscriptions) -> Vec<String> {
    let mut lines = vec![String::new()];
    if list.is_empty() {
        lines.push("no subscriptions".into());
    } else {
        let rows = std::iter::once(HEADER.map(String::from)).chain(list.iter().map(row));
        lines.extend(table(&rows.collect::<Vec<_>>()));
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
        Some(group) => format!("group {group} ({clients})"),
        None => clients,
    };
    let set = || format!("a set of {}", HumanCount(subscription.filters));
    let row = [
        broker.clone(),
        subscriber,
        if subscription.reading { on_slow.clone() } else { format!("{on_slow}, not reading") },
        HumanCount(subscription.lag_events).to_string(),
        ByteSize(subscription.unread_bytes).to_string(),
        HumanCount(subscription.gaps).to_string(),
        filter.clone().unwrap_or_else(set),
    ];
    // Now, so that the columns are measured as they will be shown.
    row.map(|cell| plain(&cell))
}

fn table(rows: &[Row]) -> impl Iterator<Item = String> {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let [w0, w1, w2, w3, w4, w5] =
        array::from_fn(|column| width(column).unwrap_or(0).min(MAX_WIDTH));
    rows.iter().map(move |[broker, who, policy, lag, unread, gaps, filter]| {
        format!("{broker:w0$}  {who:w1$}  {policy:w2$}  {lag:>w3$}  {unread:>w4$}  {gaps:>w5$}  {filter}")
    })
}
