//! Knows the messages that come again after a lost connection, so that they do not count twice.
//!
//! A message need have no id, so it is known by its body. Of several with equal bodies it does
//! not matter which are left out, as long as their number is right.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};

pub type Digest = u64;

/// For each body: how many messages the pipeline has had that the server will give again.
#[derive(Default)]
pub struct Repeats(HashMap<Digest, usize>);

impl Repeats {
    pub fn expect(&mut self, digests: impl IntoIterator<Item = Digest>) {
        for digest in digests {
            *self.0.entry(digest).or_default() += 1;
        }
    }

    /// Whether the pipeline has had this message.
    pub fn take(&mut self, digest: Digest, is_redelivered: bool) -> bool {
        // Returned messages come before new ones, so the rest have gone to another consumer.
        if !is_redelivered {
            self.0.clear();
        }
        self.0.get_mut(&digest).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    }
}

/// It is not stored, since the standard hasher may change.
pub fn digest(body: &[u8]) -> Digest {
    let mut hasher = DefaultHasher::new();
    hasher.write(body);
    hasher.finish()
}
