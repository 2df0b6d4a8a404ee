//! A hash table that never stops to rehash.

use std::hash::{BuildHasher, Hash};
use std::{iter, mem};

use foldhash::fast::RandomState;

use super::arena::{Chunked, NONE};

/// Finds the items of an arena by a key that they hold themselves.
///
/// It grows by linear hashing: an insert splits a chain or two, and touches no other. The seed is
/// random, since subscribers choose the keys; it decides nothing but the order within a chain.
pub(super) struct Directory {
    heads: Chunked<u32>,
    /// By item.
    links: Chunked<Link>,
    len: u32,
    hasher: RandomState,
}

/// Most chains are then empty or of one item, so that the branch at their end is predictable.
const CHAINS_PER_ITEM: u32 = 2;

#[derive(Clone, Copy, Default)]
struct Link {
    hash: u32,
    next: u32,
}

impl Default for Directory {
    fn default() -> Self {
        let mut heads = Chunked::default();
        heads.push(NONE);
        Self { heads, links: Chunked::default(), len: 0, hasher: RandomState::default() }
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
        let mut next = self.heads[self.chain_of(hash)];
        iter::from_fn(move || {
            loop {
                let link = self.links.get(next)?;
                let id = mem::replace(&mut next, link.next);
                if link.hash == hash {
                    return Some(id);
                }
            }
        })
    }

    pub fn insert(&mut self, hash: u32, id: u32) {
        while self.links.len() <= id {
            self.links.push(Link::default());
        }
        self.link(hash, id);
        self.len += 1;
        while self.heads.len() < CHAINS_PER_ITEM * self.len {
            self.split_chain();
        }
    }

    pub fn remove(&mut self, id: u32) {
        let Link { hash, next } = self.links[id];
        let chain = self.chain_of(hash);
        let mut at = self.heads[chain];
        if at == id {
            self.heads[chain] = next;
        } else {
            while self.links[at].next != id {
                at = self.links[at].next;
            }
            self.links[at].next = next;
        }
        self.len -= 1;
    }

    /// The sizes of its blocks.
    pub fn blocks(&self) -> impl Iterator<Item = usize> {
        self.heads.blocks().chain(self.links.blocks())
    }

    /// A chain that is yet to be made is still part of the one that it will be split from.
    #[inline]
    fn chain_of(&self, hash: u32) -> u32 {
        let mask = u32::MAX >> self.heads.len().leading_zeros();
        let chain = hash & mask;
        std::hint::select_unpredictable(chain < self.heads.len(), chain, chain & mask >> 1)
    }

    fn link(&mut self, hash: u32, id: u32) {
        let chain = self.chain_of(hash);
        self.links[id] = Link { hash, next: mem::replace(&mut self.heads[chain], id) };
    }

    fn split_chain(&mut self) {
        let source = self.chain_of(self.heads.len());
        let mut id = mem::replace(&mut self.heads[source], NONE);
        self.heads.push(NONE);
        while let Some(&Link { hash, next }) = self.links.get(id) {
            self.link(hash, id);
            id = next;
        }
    }
}
