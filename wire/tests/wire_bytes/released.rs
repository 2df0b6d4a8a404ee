//! Holds today's messages to those of the versions that have been released.
//!
//! `version-N.txt` is `api/wire.txt` as of that release. Its bytes are never edited; the name and
//! the value above them follow when a type or a field is renamed.

use std::collections::BTreeSet;

use bfsiena_wire::VERSION;

const RELEASED: [(u8, &str); 1] = [(1, include_str!("version-1.txt"))];

/// How the names start of the entries that only brokers exchange.
const BETWEEN_BROKERS: [&str; 17] = [
    "Entry::",
    "Frame::Batch",
    "Frame::Greeting",
    "Frame::Link",
    "Greeting::Broker",
    "Greeting::Challenge",
    "Greeting::Knock",
    "Letter::",
    "LinkMessage::",
    "Post::",
    "Purpose::",
    "ReplayFrom::",
    "Routed::",
    "Stamps::",
    "TablePart::",
    "Tunnelled::",
    "Way::",
];

/// Only a gateway sends this, to the broker in its own process.
const WITHIN_A_PROCESS: &str = "Mandate::Outsider";

/// Making the listing encodes each sample, and decodes each frame again.
#[test]
fn what_a_released_client_sends_and_receives_keeps_its_bytes_and_its_meaning() {
    let today = crate::listing().text;
    let today = entries(&today);
    let may_change = |entry: &str| {
        entry.starts_with("preamble") || BETWEEN_BROKERS.iter().any(|name| entry.starts_with(name))
    };
    for (version, text) in RELEASED {
        for entry in entries(text).into_iter().filter(|entry| !may_change(entry)) {
            assert!(
                today.contains(entry),
                "clients of version {version} rely on this; add a variant at the end instead:\n{entry}"
            );
        }
    }
}

#[test]
fn any_other_message_than_those_of_a_release_takes_a_higher_version() {
    let today = crate::listing().text;
    let mut today = entries(&today);
    today.retain(|entry| !entry.starts_with(WITHIN_A_PROCESS));
    for (version, text) in RELEASED {
        let released = entries(text);
        let changes = Vec::from_iter(today.symmetric_difference(&released));
        assert!(VERSION > version || changes.is_empty(), "raise VERSION for {changes:#?}");
    }
}

fn entries(listing: &str) -> BTreeSet<&str> {
    listing.trim_end().split("\n\n").collect()
}
