//! A hash table that never stops to rehash.

use std::hash::{BuildHasher, Hash};
use std::{iter, mem};

use foldhash::fast::RandomState;
use smallvec::SmallVec;

use super::arena::{Arena, Chunked, NONE};
use super::kernel::{self, mask};

/// Finds the items of an arena by a key that they hold themselves.
///
/// Items are listed in chains of cache lines, nearly all of which have one line. It grows by linear
/// hashing: an insert may split one chain, and touches no other. The seed is random, since
/// subscribers choose the keys; it decides nothing but the order within a chain.
pub(super) struct Directory {
    heads: Chunked<Line>,
    further: Arena<Line>,
    /// By item.
    hashes: Chunked<u32>,
    len: u32,
    hasher: RandomState,
}

/// A chain that is yet to be split has twice as many, and should still fit its first line.
const ITEMS_PER_CHAIN: u32 = 3;

const ITEMS_PER_LINE: usize = 7;

/// Only the first line of a chain may have room.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line {
    hashes: [u32; ITEMS_PER_LINE],
    len: u32,
    ids: [u32; ITEMS_PER_LINE],
    next: u32,
}

impl Default for Line {
    fn default() -> Self {
        Self { hashes: [0; ITEMS_PER_LINE], len: 0, ids: [NONE; ITEMS_PER_LINE], next: NONE }
    }
}

impl Line {
    /// A bit for each item with this hash.
    #[inline(always)]
    fn having(&self, hash: u32) -> u64 {
        mask(&self.hashes, |&other| other == hash) & ((1 << self.len) - 1)
    }

    fn items(&self) -> impl Iterator<Item = (u32, u32)> {
        self.hashes.into_iter().zip(self.ids).take(self.len as usize)
    }
}

impl Default for Directory {
    fn default() -> Self {
        let mut heads = Chunked::default();
        heads.push(Line::default());
        let (further, hashes, hasher) = Default::default();
        Self { heads, further, hashes, len: 0, hasher }
    }
}

impl Directory {
    #[inline]
    pub fn hash(&self, key: impl Hash) -> u32 {
        (self.hasher.hash_one(key) >> 32) as u32
    }

    /// The items with this hash. The caller compares their keys.
    #[inline]
    pub fn candidates(&self, hash: u32) -> impl Iterator<Item = u32> {
        let mut line = &self.heads[self.chain_of(hash)];
        let mut left = line.having(hash);
        iter::from_fn(move || {
            while left == 0 {
                line = (line.next != NONE).then(|| &self.further[line.next])?;
                left = line.having(hash);
            }
            let at = left.trailing_zeros() as usize;
            left &= left - 1;
            line.ids.get(at).copied()
        })
    }

    /// Starts to load what [`candidates`](Self::candidates) reads first.
    #[inline]
    pub fn prefetch(&self, hash: u32) {
        kernel::prefetch_item(&self.heads[self.chain_of(hash)]);
    }

    pub fn insert(&mut self, hash: u32, id: u32) {
        while self.hashes.len() <= id {
            self.hashes.push(0);
        }
        self.hashes[id] = hash;
        self.list(hash, id);
        self.len += 1;
        if self.len > ITEMS_PER_CHAIN * self.heads.len() {
            self.split_chain();
        }
    }

    /// The chain's newest item takes its place.
    pub fn remove(&mut self, id: u32) {
        let chain = self.chain_of(self.hashes[id]);
        let head = &mut self.heads[chain];
        head.len -= 1;
        let newest = (head.hashes[head.len as usize], head.ids[head.len as usize]);
        if head.len == 0 && head.next != NONE {
            *head = self.further.remove(head.next);
        }
        self.len -= 1;
        if newest.1 == id {
            return;
        }
        let mut line = head;
        loop {
            if let Some(at) = line.ids[..line.len as usize].iter().position(|&other| other == id) {
                (line.hashes[at], line.ids[at]) = newest;
                return;
            }
            let next = line.next;
            line = &mut self.further[next];
        }
    }

    /// The sizes of its blocks.
    pub fn blocks(&self) -> impl Iterator<Item = usize> {
        self.heads.blocks().chain(self.further.blocks()).chain(self.hashes.blocks())
    }

    /// A chain that is yet to be made is still part of the one that it will be split from.
    #[inline]
    fn chain_of(&self, hash: u32) -> u32 {
        let mask = u32::MAX >> self.heads.len().leading_zeros();
        let chain = hash & mask;
        std::hint::select_unpredictable(chain < self.heads.len(), chain, chain & mask >> 1)
    }

    fn list(&mut self, hash: u32, id: u32) {
        let chain = self.chain_of(hash);
        let head = &mut self.heads[chain];
        if head.len as usize == ITEMS_PER_LINE {
            *head = Line { next: self.further.insert(*head), ..Line::default() };
        }
        head.hashes[head.len as usize] = hash;
        head.ids[head.len as usize] = id;
        head.len += 1;
    }

    fn split_chain(&mut self) {
        let source = self.chain_of(self.heads.len());
        let mut line = mem::take(&mut self.heads[source]);
        let mut items: SmallVec<[_; 2 * ITEMS_PER_LINE]> = line.items().collect();
        while line.next != NONE {
            line = self.further.remove(line.next);
            items.extend(line.items());
        }
        self.heads.push(Line::default());
        items.into_iter().for_each(|(hash, id)| self.list(hash, id));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_just_what_was_inserted_and_not_removed() {
        let (mut rng, mut directory) = (fastrand::Rng::with_seed(1), Directory::default());
        // So few hashes make long chains.
        let mut hashes = [None; 400];
        for _ in 0..20_000 {
            let (id, hash) = (rng.usize(..hashes.len()), rng.u32(..40));
            match hashes[id].take() {
                Some(_) => directory.remove(id as u32),
                None => directory.insert(*hashes[id].insert(hash), id as u32),
            }
            let mut found = Vec::from_iter(directory.candidates(hash));
            found.sort_unstable();
            assert!(found.into_iter().eq((0..400).filter(|&id| hashes[id as usize] == Some(hash))));
        }
    }
}
