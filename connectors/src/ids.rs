//! Ids for outgoing messages, by which a receiver can tell a retry from a new message.

use std::hash::{BuildHasher, RandomState};

/// An id is not made from the body, since two events may be equal and both count.
pub struct Ids {
    run: [u64; 2],
    count: u64,
}

impl Ids {
    pub fn new() -> Self {
        // The standard hasher has its keys from the operating system's source of randomness.
        let random = RandomState::new();
        Self { run: [0, 1].map(|part: u8| random.hash_one(part)), count: 0 }
    }

    pub fn issue(&mut self) -> String {
        self.count += 1;
        format!("msg_{:016x}{:016x}_{}", self.run[0], self.run[1], self.count)
    }
}
