//! Where each live record lies, and how much of each segment is live.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Change, Key};

#[derive(Default)]
pub struct Directory {
    places: BTreeMap<Key, Place>,
    segments: BTreeMap<u64, Contents>,
}

#[derive(Clone, Copy)]
pub struct Segment {
    pub number: u64,
    pub salt: u64,
    /// Where its last commit ends.
    pub size: u64,
}

/// Where a frame lies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub segment: u64,
    pub start: u64,
    pub size: u32,
}

struct Contents {
    segment: Segment,
    live_bytes: u64,
    /// Of all the records that were put there.
    keys: Vec<Key>,
}

impl Segment {
    /// The place of a frame among the bytes that are appended next.
    pub fn place(self, frame: Range<usize>) -> Place {
        let start = self.size + frame.start as u64;
        Place { segment: self.number, start, size: frame.len() as u32 }
    }
}

impl Place {
    pub fn end(self) -> u64 {
        self.start + u64::from(self.size)
    }
}

impl Directory {
    pub fn segments(&self) -> impl DoubleEndedIterator<Item = Segment> {
        self.segments.values().map(|contents| contents.segment)
    }

    pub fn first(&self) -> Option<Segment> {
        self.segments().next()
    }

    pub fn last(&self) -> Option<Segment> {
        self.segments().next_back()
    }

    pub fn segment(&self, number: u64) -> Segment {
        self.segments[&number].segment
    }

    pub fn place(&self, key: &Key) -> Option<Place> {
        self.places.get(key).copied()
    }

    pub fn bytes(&self) -> u64 {
        self.segments().map(|segment| segment.size).sum()
    }

    pub fn live_bytes(&self) -> u64 {
        self.segments.values().map(|contents| contents.live_bytes).sum()
    }

    /// The keys of a segment's live records, unless it has some and they may not be moved.
    pub fn live_keys(&self, number: u64, may_move: bool) -> Option<Vec<Key>> {
        let Contents { live_bytes, keys, .. } = &self.segments[&number];
        if *live_bytes == 0 || !may_move {
            return (*live_bytes == 0).then(Vec::new);
        }
        let is_live = |key: &Key| self.place(key).is_some_and(|place| place.segment == number);
        let mut keys: Vec<Key> = keys.iter().copied().filter(is_live).collect();
        keys.sort_unstable();
        keys.dedup();
        Some(keys)
    }

    /// Adds a segment, or notes that it has grown.
    pub fn extend(&mut self, segment: Segment) {
        let new = Contents { segment, live_bytes: 0, keys: Vec::new() };
        self.segments.entry(segment.number).or_insert(new).segment = segment;
    }

    pub fn apply(&mut self, change: &Change, place: Place) {
        match *change {
            Change::Put(key, _) => self.put(key, place),
            Change::Remove(key) => self.remove(key),
            Change::Clear(owner) => self.clear(owner),
        }
    }

    pub fn put(&mut self, key: Key, place: Place) {
        let contents = self.contents(place);
        contents.live_bytes += u64::from(place.size);
        contents.keys.push(key);
        self.places.insert(key, place).into_iter().for_each(|old| self.free(old));
    }

    pub fn remove(&mut self, key: Key) {
        self.places.remove(&key).into_iter().for_each(|old| self.free(old));
    }

    pub fn clear(&mut self, owner: u64) {
        let old: Vec<_> = self.places.extract_if(Key::all_of(owner), |_, _| true).collect();
        old.into_iter().for_each(|(_, old)| self.free(old));
    }

    /// Takes out the segments before `oldest`.
    pub fn retire(&mut self, oldest: u64) -> impl Iterator<Item = Segment> {
        self.segments.extract_if(..oldest, |_, _| true).map(|(_, contents)| {
            assert_eq!(contents.live_bytes, 0, "a segment goes only when its records have");
            contents.segment
        })
    }

    fn free(&mut self, place: Place) {
        self.contents(place).live_bytes -= u64::from(place.size);
    }

    fn contents(&mut self, place: Place) -> &mut Contents {
        self.segments.get_mut(&place.segment).expect("a live record's segment is listed")
    }
}
