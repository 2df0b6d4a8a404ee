//! The identities that travel between processes.

use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};

/// A number that no other process will draw, from the operating system's randomness.
pub fn random_id() -> u64 {
    RandomState::new().hash_one(())
}

/// One run of a broker. A restart draws a new one, so nothing stale is mistaken for current.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BrokerId(pub u64);

/// One numbering of events, from 1. A position in it is the number of the last event passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JournalId(pub u64);

/// A digest of the spanning tree: brokers with equal ones agree on every path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TreeId(pub u64);

/// A client's number for one of its subscriptions, never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SubscriptionId(pub u64);

/// Whether text may be the name of a broker, a network, a client or a group.
pub fn is_name(name: &str) -> bool {
    (1..=255).contains(&name.len()) && !name.contains(char::is_control)
}
