//! How far a subscription has come, in a form that any broker can resume from.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::{JournalId, PublisherId, Text};

/// A subscription's place in every journal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// Where it starts in a journal for which it has no number: a time, in Unix microseconds.
    pub since_us: u64,
    /// Journals that it has left behind for good ended before this time.
    pub forgotten_us: u64,
    /// The journals that it has met.
    pub cursors: BTreeMap<JournalId, Cursor>,
}

impl Position {
    /// The epoch of a group that goes on from here.
    pub fn epoch(&self) -> u64 {
        let mut bytes = Vec::new();
        crate::control::encode(self, &mut bytes);
        xxhash_rust::xxh3::xxh3_64(&bytes)
    }
}

/// A subscription's place in one journal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    /// The name of the journal's broker. Another journal under that name means that this one died.
    pub edge: Text,
    /// Every matching event through this number has been delivered, or reported as a gap.
    pub through: Option<u64>,
    /// The journal is gone, and the subscriber has been told whatever that cost it.
    pub settled: bool,
    /// The journal is on disk, and may come back under another id.
    pub is_stored: bool,
}

/// The last number seen from each recent publisher: what tells a resent event from a new one.
#[derive(Default)]
pub struct RecentPublishers {
    newer: HashMap<PublisherId, u64>,
    older: HashMap<PublisherId, u64>,
    forgot: bool,
}

impl RecentPublishers {
    /// At least this many of the most recent publishers are remembered, and at most twice as many.
    pub const REMEMBERED: usize = 16_384;

    /// Notes that `publisher` has reached `number`, and returns how far it had come before: 0 if
    /// it is new, `None` if it may have been forgotten.
    pub fn advance(&mut self, publisher: PublisherId, number: u64) -> Option<u64> {
        if let Some(last) = self.newer.get_mut(&publisher) {
            return Some(std::mem::replace(last, number.max(*last)));
        }
        let before = self.older.remove(&publisher).or((!self.forgot).then_some(0));
        if self.newer.len() == Self::REMEMBERED {
            self.forgot |= !self.older.is_empty();
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(publisher, number.max(before.unwrap_or(0)));
        before
    }

    /// How far a publisher has come, if it is remembered.
    pub fn last(&self, publisher: PublisherId) -> Option<u64> {
        self.newer.get(&publisher).or(self.older.get(&publisher)).copied()
    }

    /// All that are remembered, in a fixed order: those to be forgotten next come first.
    pub fn by_age(&self) -> impl Iterator<Item = (PublisherId, u64)> {
        let sorted = |map: &HashMap<_, _>| BTreeMap::from_iter(map.clone());
        sorted(&self.older).into_iter().chain(sorted(&self.newer))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn remembers_the_recent_and_admits_to_forgetting() {
        let mut recent = RecentPublishers::default();
        assert_eq!(recent.advance(PublisherId(0), 5), Some(0));
        assert_eq!(recent.advance(PublisherId(0), 3), Some(5));
        let count = 2 * RecentPublishers::REMEMBERED as u64 + 1;
        for id in 1..count {
            assert_eq!(recent.advance(PublisherId(id), 9), Some(0));
        }
        assert_eq!(recent.advance(PublisherId(count / 2), 10), Some(9));
        assert_eq!(recent.advance(PublisherId(0), 6), None);
    }
}
