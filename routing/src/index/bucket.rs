//! The rows that rest in one region, laid out for the scan.
//!
//! ```text
//! bucket = block*                                   four rows to a block
//! block  = sieve:lane?  floor:lane*  target:lane    a floor for each axis
//! lane   = i64 i64 i64 i64
//! ```

use std::mem;

use smallvec::SmallVec;

use super::FilterId;
use super::axis::{Axis, NO_RANK, Subject};
use super::kernel::{self, Lane, Query};
use super::terms::Terms;

const MAX_ROWS: usize = 32;

/// Rows that bound many different attributes fill a bucket sooner.
const MAX_LANES: usize = 48;

/// A bound that finds no column is left to verification.
const MAX_AXES: usize = 20;

#[derive(Default)]
pub(super) struct Bucket {
    lanes: Box<[Lane]>,
    axes: SmallVec<[Axis; 4]>,
    has_sieve: bool,
    len: u8,
}

/// What a row stands for. It shares a cache line with the row's bounds, so that the usual match
/// is reported without another miss.
#[derive(Clone, Copy)]
pub(super) struct Target(i64);

impl Target {
    /// `certain` is whether the row's terms are all that is left of its filter.
    pub fn new(filter: FilterId, row: u32, certain: bool) -> Self {
        Self(i64::from(certain) << 63 | i64::from(row) << 32 | i64::from(filter.0))
    }

    #[inline]
    pub fn filter(self) -> FilterId {
        FilterId(self.0 as u32)
    }

    #[inline]
    pub fn row(self) -> u32 {
        (self.0 >> 32) as u32 & u32::MAX >> 1
    }

    /// Whether an event that the scan admits is known to match, and by this row alone.
    #[inline]
    pub fn is_certain(self) -> bool {
        self.0 < 0
    }
}

impl Bucket {
    #[inline]
    pub fn len(&self) -> usize {
        self.len.into()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn is_full(&self) -> bool {
        self.len() == MAX_ROWS || self.lanes.len() > MAX_LANES
    }

    /// The rows whose columns admit `subject`.
    #[inline]
    pub fn scan(&self, subject: &impl Subject) -> impl Iterator<Item = Target> {
        let mut ranks = [0; MAX_AXES];
        let ranks = &mut ranks[..self.axes.len()];
        for (rank, &axis) in ranks.iter_mut().zip(&self.axes) {
            *rank = subject.rank(axis);
        }
        let query = Query { sieve: self.has_sieve.then(|| subject.sieve()), ranks };
        let occupied = ((1u64 << self.len) - 1) as u32;
        let admitted = kernel::scan(&self.lanes, query) & occupied;
        let (lanes, block_len) = (&*self.lanes, self.block_len());
        let target = move |at: usize| Target(lanes[at / 4 * block_len + block_len - 1][at % 4]);
        kernel::ones(admitted.into()).map(target)
    }

    #[inline]
    pub fn prefetch(&self) {
        kernel::prefetch(&self.lanes);
    }

    pub fn rows(&self) -> impl Iterator<Item = u32> {
        let targets = self.lanes.chunks_exact(self.block_len()).flat_map(<[Lane]>::last).flatten();
        targets.take(self.len()).map(|&target| Target(target).row())
    }

    /// The bucket must not be full.
    pub fn push(&mut self, terms: &Terms<'_>, mut target: Target) {
        let sieve = terms.sieve();
        if sieve != 0 && !self.has_sieve {
            self.insert_column(0, 0);
            self.has_sieve = true;
        }
        let mut decided = terms.bounds_suffice;
        for bound in &terms.bounds {
            match self.axes.len() {
                _ if self.axes.contains(&bound.axis) => {}
                MAX_AXES => decided = false,
                _ => {
                    self.insert_column(self.block_len() - 1, NO_RANK);
                    self.axes.push(bound.axis);
                }
            }
        }
        if !decided {
            target = Target::new(target.filter(), target.row(), false);
        }
        let at = self.len();
        self.resize(at + 1);

        let floors = self.axes.iter().map(|&axis| terms.floor(axis));
        let sieve = self.has_sieve.then_some(sieve as i64);
        let cells = sieve.into_iter().chain(floors).chain([target.0]);
        let block = at / 4 * self.block_len();
        for (lane, cell) in self.lanes[block..].iter_mut().zip(cells) {
            lane[at % 4] = cell;
        }
    }

    pub fn remove(&mut self, row: u32) {
        let Some(at) = self.rows().position(|candidate| candidate == row) else { return };
        let (last, block_len) = (self.len() - 1, self.block_len());
        for column in 0..block_len {
            self.lanes[at / 4 * block_len + column][at % 4] =
                self.lanes[last / 4 * block_len + column][last % 4];
        }
        if last == 0 { *self = Self::default() } else { self.resize(last) }
    }

    /// The sizes of its allocations.
    pub fn blocks(&self) -> [usize; 2] {
        let axes = if self.axes.spilled() { self.axes.capacity() } else { 0 };
        [size_of_val(&*self.lanes), axes * size_of::<Axis>()]
    }

    #[inline]
    fn block_len(&self) -> usize {
        usize::from(self.has_sieve) + self.axes.len() + 1
    }

    fn resize(&mut self, len: usize) {
        let lane_count = len.div_ceil(4) * self.block_len();
        let mut lanes = mem::take(&mut self.lanes).into_vec();
        lanes.reserve_exact(lane_count.saturating_sub(lanes.len()));
        lanes.resize(lane_count, Lane::default());
        (self.lanes, self.len) = (lanes.into(), len as u8);
    }

    fn insert_column(&mut self, at: usize, cell: i64) {
        let mut lanes = Vec::with_capacity(self.lanes.len() + self.len().div_ceil(4));
        for block in self.lanes.chunks_exact(self.block_len()) {
            lanes.extend(block[..at].iter().chain([&[cell; 4]]).chain(&block[at..]));
        }
        self.lanes = lanes.into();
    }
}
