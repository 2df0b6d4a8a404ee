//! The watermarks that a home keeps for later. Of each publisher only the latest matters.

use std::collections::BTreeMap;

use bfsiena_wire::{MAX_WATERMARKS, PublisherId};

/// Something about each publisher's latest watermark, for a bounded number of them.
pub struct ByPublisher<T> {
    /// Each with the number of its arrival.
    kept: BTreeMap<PublisherId, (u64, T)>,
    arrivals: u64,
}

impl<T> Default for ByPublisher<T> {
    fn default() -> Self {
        Self { kept: BTreeMap::new(), arrivals: 0 }
    }
}

impl<T> ByPublisher<T> {
    pub fn is_empty(&self) -> bool {
        self.kept.is_empty()
    }

    /// At the limit, the publisher that has been silent for longest is forgotten.
    pub fn insert(&mut self, publisher: PublisherId, latest: T) {
        self.arrivals += 1;
        self.kept.insert(publisher, (self.arrivals, latest));
        if self.kept.len() > MAX_WATERMARKS
            && let Some((&oldest, _)) = self.kept.iter().min_by_key(|(_, (arrival, _))| arrival)
        {
            self.kept.remove(&oldest);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (PublisherId, &T)> {
        self.kept.iter().map(|(&publisher, (_, latest))| (publisher, latest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forgets_the_publisher_that_has_been_silent_for_longest() {
        let mut latest = ByPublisher::default();
        let limit = MAX_WATERMARKS as u64;
        (0..limit).chain([0, limit]).for_each(|id| latest.insert(PublisherId(id), ()));
        let kept = latest.iter().map(|(publisher, ())| publisher.0);
        assert!(kept.eq([0].into_iter().chain(2..=limit)));
    }
}
