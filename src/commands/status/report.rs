//! A status, laid out for people.

use std::collections::BTreeMap;

use bfsiena_client::status::{
    BacklogStatus, IdStatus, JournalStatus, LinkState, LinkStatus, Status,
};
use bytesize::ByteSize;
use indicatif::HumanCount;

use crate::cells;

pub fn lines(status: &Status) -> Vec<String> {
    let Status { name, network, routing, version, .. } = status;
    let broker = format!("{name} (network {network}, routing {routing}, version {version})");
    let filters = format!(
        "{} here, {} announced by other brokers",
        HumanCount(status.filters),
        HumanCount(status.remote_filters)
    );
    let events = format!(
        "{} published, {} matched by content, {} delivered",
        HumanCount(status.events_published),
        HumanCount(status.events_matched),
        HumanCount(status.events_delivered)
    );
    let sections = [
        ("broker", vec![broker]),
        ("clients", vec![format!("{}, this one included", HumanCount(status.clients))]),
        ("filters", vec![filters]),
        ("events", vec![events]),
        ("journal", vec![journal(&status.journal)]),
        ("backlog", backlog(&status.backlog, status.journal.is_stored)),
        ("ids", ids(&status.ids).into_iter().collect()),
        ("refusing", status.journal.failure.iter().cloned().collect()),
        ("held", held(&status.journal).into_iter().collect()),
        ("tree", tree(name, &status.tree)),
        ("lost", unreachable(&status.unreachable).into_iter().collect()),
        ("links", links(&status.links)),
    ];
    let labelled = sections.into_iter().flat_map(|(label, lines)| {
        let labels = std::iter::once(label).chain(std::iter::repeat(""));
        labels.zip(lines).map(|(label, line)| format!("{label:9}{line}"))
    });
    labelled.collect()
}

fn journal(journal: &JournalStatus) -> String {
    format!(
        "{} of {}{}: {} events, reaching back {:.1} s",
        ByteSize(journal.bytes),
        ByteSize(journal.capacity_bytes),
        if journal.is_stored { " on disk" } else { "" },
        HumanCount(journal.events),
        journal.age_seconds
    )
}

fn backlog(backlog: &BacklogStatus, is_stored: bool) -> Vec<String> {
    let share = |bytes, capacity| format!("{} of {}", ByteSize(bytes), ByteSize(capacity));
    let mut sizes = share(backlog.memory_bytes, backlog.memory_capacity_bytes) + " in memory";
    if is_stored {
        sizes += &format!(", {} on disk", share(backlog.disk_bytes, backlog.disk_capacity_bytes));
    }
    let oldest = match backlog.events {
        0 => String::new(),
        _ => format!(", the oldest for {}", cells::age(backlog.age_seconds)),
    };
    let mut lines = vec![format!("{sizes}: {} events{oldest}", HumanCount(backlog.events))];
    if backlog.full > 0 {
        let full = HumanCount(backlog.full);
        lines.push(format!(
            "{full} full, so further events wait in the journals; see --subscriptions"
        ));
    }
    lines.extend(backlog.failure.iter().map(|failure| format!("failing: {failure}")));
    lines
}

/// Nothing is said of ids at a broker whose publishers use none.
fn ids(&IdStatus { remembered, capacity, repeats, evicted, .. }: &IdStatus) -> Option<String> {
    (remembered > 0 || repeats > 0 || evicted > 0).then(|| {
        let [remembered, capacity, repeats, evicted] =
            [remembered, capacity, repeats, evicted].map(HumanCount);
        format!("{remembered} of {capacity}: {repeats} repeats dropped, {evicted} forgotten early")
    })
}

fn held(JournalStatus { held, held_by, .. }: &JournalStatus) -> Option<String> {
    match (held.as_slice(), held_by.as_slice()) {
        ([], _) => None,
        (_, []) => Some(held.join(", ")),
        _ => Some(format!("{}, by {}", held.join(", "), held_by.join(", "))),
    }
}

fn unreachable(names: &[String]) -> Option<String> {
    (!names.is_empty()).then(|| format!("{} (unreachable)", names.join(", ")))
}

fn tree(root: &str, edges: &[(String, String)]) -> Vec<String> {
    let mut children = BTreeMap::<&str, Vec<&str>>::new();
    for (parent, child) in edges {
        children.entry(parent).or_default().push(child);
    }
    let mut lines = Vec::new();
    // Each broker with what goes before its own line, and before those of its descendants.
    let mut stack = vec![(root, String::new(), String::new())];
    while let Some((name, branch, indent)) = stack.pop() {
        lines.push(format!("{branch}{name}"));
        let last_first = children.remove(name).unwrap_or_default().into_iter().rev();
        stack.extend(last_first.enumerate().map(|(index, child)| match index {
            0 => (child, format!("{indent}└─ "), format!("{indent}   ")),
            _ => (child, format!("{indent}├─ "), format!("{indent}│  ")),
        }));
    }
    lines
}

fn links(links: &[LinkStatus]) -> Vec<String> {
    let Some(width) = links.iter().map(|link| link.peer.chars().count()).max() else {
        return vec!["none".into()];
    };
    let row = |peer: &str, state: &str, received: &str, sent: &str, reason: &str| {
        let width = width.max("peer".len());
        format!("{peer:width$}  {state:7}  {received:>13}  {sent:>13}  {reason}").trim_end().into()
    };
    let rows = links.iter().map(|link| {
        let state = match link.state {
            LinkState::Active => "active",
            LinkState::Standby => "standby",
            _ => "down",
        };
        let [received, sent] = [link.events_in, link.events_out].map(|n| HumanCount(n).to_string());
        row(&link.peer, state, &received, &sent, link.reason.as_deref().unwrap_or_default())
    });
    std::iter::once(row("peer", "state", "events in", "events out", "")).chain(rows).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tree_is_drawn_from_its_root() {
        let edges = [("a", "b"), ("a", "e"), ("b", "c"), ("b", "d"), ("e", "f")];
        let edges = edges.map(|(parent, child)| (parent.into(), child.into()));
        assert_eq!(tree("a", &edges), ["a", "├─ b", "│  ├─ c", "│  └─ d", "└─ e", "   └─ f"]);
    }

    #[test]
    fn a_disk_that_does_not_take_backlogs_shows() {
        let mut status = Status::default();
        status.backlog.failure = Some("no space left".into());
        assert!(lines(&status).contains(&"         failing: no space left".into()));
    }

    #[test]
    fn it_says_who_holds_back_whom() {
        let mut status = Status::default();
        assert!(!lines(&status).iter().any(|line| line.starts_with("held")));
        status.journal.held = vec!["feed".into(), "import".into()];
        status.journal.held_by = vec!["laptop at c".into()];
        assert!(lines(&status).contains(&"held     feed, import, by laptop at c".into()));
    }
}
