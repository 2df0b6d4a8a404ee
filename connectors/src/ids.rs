//! Ids for outgoing messages, by which a receiver can tell a retry from a new message.

use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// An id has a series, a count and a digest of the body. A checkpoint keeps the first two, so that a
/// replay issues the same ids again. The count sets equal events apart, and the digest keeps a
/// replay that goes another way from giving a used id to a different result.
#[derive(Serialize, Deserialize)]
pub struct Ids {
    series: [u64; 2],
    count: u64,
}

impl Ids {
    pub fn new() -> Self {
        // The standard hasher has its keys from the operating system's source of randomness.
        let random = RandomState::new();
        Self { series: [0, 1].map(|part: u8| random.hash_one(part)), count: 0 }
    }

    pub fn issue(&mut self, body: &[u8]) -> String {
        self.count += 1;
        let [high, low] = self.series;
        format!("msg_{high:016x}{low:016x}_{}_{:016x}", self.count, xxh3_64(body))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replay_repeats_an_id_only_for_the_same_body_in_the_same_place() {
        let mut ids = Ids::new();
        let saved = serde_json::to_vec(&ids).unwrap();
        let restored = || serde_json::from_slice::<Ids>(&saved).unwrap();
        let first = ids.issue(b"a");
        assert_eq!(restored().issue(b"a"), first);
        assert_ne!(restored().issue(b"b"), first);
        assert_ne!(ids.issue(b"a"), first);
        assert_ne!(Ids::new().issue(b"a"), first);
    }
}
