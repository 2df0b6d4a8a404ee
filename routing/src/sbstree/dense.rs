//! The tree for dense stamps: one level of 128 branches, with a short list in each.
//!
//! A position's place depends on the size of the stamp, but its place modulo 128 does not. So the
//! tree is built for 128 bits, and larger stamps are folded to that size. Routing visits the
//! branches whose bit is set and rejects nearly all of their conjunctions with one mask test.

use smallvec::SmallVec;

use super::conjunction;
use crate::stamp::{DENSE_HASHES, Dense};

#[derive(Clone, Debug)]
pub(super) struct DenseTree {
    /// Conjunctions by their first position, folded; those without any are in [`UNCONDITIONAL`].
    branches: Box<[Vec<Leaf>; UNCONDITIONAL + 1]>,
    /// A bit for each conditional branch that is not empty.
    occupied: u128,
}

impl DenseTree {
    pub(super) fn new() -> Self {
        Self { branches: Box::new([const { Vec::new() }; _]), occupied: 0 }
    }

    pub(super) fn insert(&mut self, keys: &[u64], target: u32) {
        let positions = positions(keys);
        let leaves = &mut self.branches[branch(&positions)];
        if let Some(leaf) = leaves.iter_mut().find(|leaf| leaf.is(&positions, target)) {
            leaf.references += 1;
        } else {
            self.occupied |= fold(positions.first());
            leaves.push(Leaf { folded: fold(&positions), positions, target, references: 1 });
        }
    }

    pub(super) fn remove(&mut self, keys: &[u64], target: u32) {
        let positions = positions(keys);
        let leaves = &mut self.branches[branch(&positions)];
        let Some(index) = leaves.iter().position(|leaf| leaf.is(&positions, target)) else {
            return;
        };
        leaves[index].references -= 1;
        if leaves[index].references == 0 {
            leaves.swap_remove(index);
        }
        if leaves.is_empty() {
            self.occupied &= !fold(positions.first());
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.occupied == 0 && self.branches[UNCONDITIONAL].is_empty()
    }

    #[inline]
    pub(super) fn route(&self, stamp: Dense<'_>, each: &mut impl FnMut(u32)) {
        self.branches[UNCONDITIONAL].iter().for_each(|leaf| each(leaf.target));
        let folded = stamp.folded();
        let mut pending = folded & self.occupied;
        while pending != 0 {
            for leaf in &self.branches[pending.trailing_zeros() as usize] {
                if leaf.folded & !folded == 0
                    && leaf.positions.iter().all(|&position| stamp.contains(position))
                {
                    each(leaf.target);
                }
            }
            pending &= pending - 1;
        }
    }
}

const FOLDED_BITS: usize = u128::BITS as usize;
const UNCONDITIONAL: usize = FOLDED_BITS;

type Positions = SmallVec<[u16; DENSE_HASHES]>;

#[derive(Clone, Debug)]
struct Leaf {
    folded: u128,
    positions: Positions,
    target: u32,
    references: u32,
}

impl Leaf {
    fn is(&self, positions: &Positions, target: u32) -> bool {
        self.target == target && self.positions == *positions
    }
}

fn positions(keys: &[u64]) -> Positions {
    conjunction(keys.iter().flat_map(|&key| Dense::positions(key)))
}

fn branch(positions: &[u16]) -> usize {
    positions.first().map_or(UNCONDITIONAL, |&first| usize::from(first) % FOLDED_BITS)
}

fn fold<'a>(positions: impl IntoIterator<Item = &'a u16>) -> u128 {
    positions
        .into_iter()
        .fold(0, |bits, &position| bits | 1 << (usize::from(position) % FOLDED_BITS))
}
