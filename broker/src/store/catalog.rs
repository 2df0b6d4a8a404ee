//! The list of segments. A folder's listing gives all of it, so a start reads none of them.

use std::collections::VecDeque;

use super::Retention;

pub const EVENTS: &str = "events";
pub const INDEX: &str = "index";
/// No journal counts this far. A stored number that does is damage, whatever its checksum says,
/// and the rest can be added to without overflow.
pub const NUMBERS_END: u64 = 1 << 63;

/// A file of consecutive entries, named `FIRST-AFTER_US-SALT.events`, and its index.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Segment {
    pub first: u64,
    /// The time of the event before its first.
    pub after_us: u64,
    pub salt: u64,
    /// The size of its entries, and of its index.
    pub size: u64,
    pub index_size: u64,
    /// It holds no number beyond this, since its run ended there.
    pub limit: u64,
}

/// What the journal has on disk.
pub struct Catalog {
    pub(super) segments: VecDeque<Segment>,
    /// The last number that has been committed.
    pub head: u64,
    /// When it was given.
    pub head_us: u64,
    /// How much is kept.
    pub retention: Retention,
}

impl Segment {
    pub fn name(&self, ending: &str) -> String {
        format!("{:020}-{:020}-{:016x}.{ending}", self.first, self.after_us, self.salt)
    }

    /// The segment that a file belongs to, and the file's ending.
    pub fn of_file(name: &str) -> Option<(Self, &str)> {
        let (stem, ending) = name.split_once('.')?;
        let mut parts = stem.split('-');
        let mut next = |radix| u64::from_str_radix(parts.next()?, radix).ok();
        let (first, after_us, salt) = (next(10)?, next(10)?, next(16)?);
        let segment = Self { first, after_us, salt, limit: u64::MAX, ..Self::default() };
        let is_valid = (1..NUMBERS_END).contains(&first) && segment.name(ending) == name;
        is_valid.then_some((segment, ending))
    }
}

impl Retention {
    /// Retention drops whole segments, so they are small beside it.
    pub fn segment_bytes(self) -> u64 {
        (self.bytes / 16).clamp(4 << 10, 32 << 20)
    }

    pub(super) fn age_us(self) -> u64 {
        self.age.as_micros().try_into().unwrap_or(u64::MAX)
    }
}

impl Catalog {
    /// The last event that is gone, and its time.
    pub fn evicted(&self) -> (u64, u64) {
        self.segments.front().map_or((self.head, self.head_us), |s| (s.first - 1, s.after_us))
    }

    /// The same, with the best time known for the oldest event that is kept, if there is one.
    pub fn oldest(&self) -> (u64, Option<u64>) {
        let (evicted, evicted_us) = self.evicted();
        let ends = self.segments.iter().map(|segment| segment.after_us).chain([self.head_us]);
        let first_known = ends.into_iter().find(|&time_us| time_us > 0).unwrap_or(evicted_us);
        (evicted, (evicted < self.head).then_some(first_known))
    }

    /// The size of the segments that have events beyond a position.
    pub fn bytes_after(&self, position: u64) -> u64 {
        let before = self.segments.partition_point(|segment| segment.first <= position + 1);
        let segments = self.segments.range(before.saturating_sub(1)..);
        segments.map(|segment| segment.size + segment.index_size).sum()
    }

    /// The segment that should hold a number, and the last number before the next segment.
    pub(super) fn segment_of(&self, number: u64) -> Option<(Segment, u64)> {
        let next = self.segments.partition_point(|segment| segment.first <= number);
        let last = self.segments.get(next).map_or(self.head, |next| next.first - 1);
        Some((self.segments[next.checked_sub(1)?], last))
    }

    /// The segments that start beyond a number.
    pub(super) fn segments_after(&self, number: u64) -> impl Iterator<Item = Segment> {
        let next = self.segments.partition_point(|segment| segment.first <= number);
        self.segments.range(next..).copied()
    }

    /// The position before the segment that has the first event at a time or later. It is 0 if
    /// that event is gone.
    pub(super) fn position_before(&self, time_us: u64) -> u64 {
        let earlier = self.segments.partition_point(|segment| segment.after_us < time_us);
        earlier.checked_sub(1).map_or(0, |last| self.segments[last].first - 1)
    }

    /// A position up to which every event was numbered before this time.
    pub fn position_older(&self, time_us: u64) -> u64 {
        if self.head_us < time_us { self.head } else { self.position_before(time_us) }
    }

    /// Takes the oldest segment off the list if it is past its retention. The newest stays.
    pub(super) fn pop_expired(&mut self, now_us: u64) -> Option<Segment> {
        let is_old =
            self.segments.get(1)?.after_us < now_us.saturating_sub(self.retention.age_us());
        let is_expired = is_old || self.bytes_after(0) > self.retention.bytes;
        self.segments.pop_front_if(|_| is_expired)
    }
}
