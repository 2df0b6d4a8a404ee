//! The rows that rest in one region, laid out for the scan.
//!
//! ```text
//! lanes = block*                                      four rows to a block
//! block = floor:lane*  needles:lane*  target:lane     a lane for each ranked axis, and for each
//! lane  = i64 i64 i64 i64                             attribute in which rows seek needles
//! ```
//!
//! Equalities and lists are in a [`Sieve`] beside the lanes.

use std::mem;

use smallvec::SmallVec;

use super::FilterId;
use super::arena::NONE;
use super::axis::{Aspect, Axis, NO_RANK, Subject};
use super::kernel::{self, Lane, Query, SCANNED_ROWS};
use super::sieve::{Sieve, Size};
use super::terms::{Cell, Predicates, Terms};

/// The most rows, where each has bounds to be scanned or may have to be verified.
const MAX_ROWS: usize = SCANNED_ROWS;

/// The most rows, where needles decide nearly all.
const MAX_NEEDLE_ROWS: usize = 128;

/// The most rows, where the sieve does. Visiting one more region takes as long as sifting a thousand.
const MAX_SIFTED_ROWS: usize = 2048;

/// Rows that bound many different attributes fill a bucket sooner.
const MAX_LANES: usize = 48;

/// A term that finds no column is left to verification.
const MAX_COLUMNS: usize = 20;

/// A cell for two needles, in which the row needs neither.
const NO_NEEDLES: i64 = -1;

#[derive(Default)]
pub(super) struct Bucket {
    lanes: Box<[Lane]>,
    sieve: Sieve,
    /// The ranked axes, then those of needles, and then those of the sieve.
    axes: SmallVec<[Axis; 4]>,
    ranked: u8,
    /// The axes that have a lane.
    laned: u8,
    len: u16,
    /// At least the number of rows that are costly for an event that comes this far.
    heavy: u16,
}

/// What a row stands for. It shares a cache line with the row's bounds, so that the usual match
/// is reported without another miss.
#[derive(Clone, Copy)]
pub(super) struct Target(i64);

impl Target {
    const UNDECIDED: i64 = 1 << 63;
    const MAY_REPEAT: i64 = 1 << 62;

    /// `may_repeat` is whether an event can reach other rows of the filter too.
    pub fn new(filter: FilterId, row: u32, may_repeat: bool) -> Self {
        assert!(row < 1 << 30, "an index has fewer than a billion rows");
        Self(
            (i64::from(may_repeat) * Self::MAY_REPEAT) | i64::from(row) << 32 | i64::from(filter.0),
        )
    }

    #[inline]
    pub fn filter(self) -> FilterId {
        FilterId(self.0 as u32)
    }

    #[inline]
    pub fn row(self) -> u32 {
        (self.0 >> 32) as u32 & u32::MAX >> 2
    }

    /// Whether an event that the scan admits is known to match.
    #[inline]
    pub fn is_decided(self) -> bool {
        self.0 & Self::UNDECIDED == 0
    }

    #[inline]
    pub fn may_repeat(self) -> bool {
        self.0 & Self::MAY_REPEAT != 0
    }

    /// Whether it is known to match, and by this row alone.
    #[inline]
    pub fn is_final(self) -> bool {
        self.0 & (Self::UNDECIDED | Self::MAY_REPEAT) == 0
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
        let most = match (self.ranked, self.laned) {
            (0, 0) => MAX_SIFTED_ROWS,
            (0, _) => MAX_NEEDLE_ROWS,
            _ if self.lanes.len() > MAX_LANES => return true,
            _ => MAX_ROWS,
        };
        self.len() >= most || usize::from(self.heavy) >= MAX_ROWS
    }

    /// Calls `each` with the places of the rows whose columns admit `subject`.
    #[inline]
    pub fn scan(&self, subject: &mut impl Subject, mut each: impl FnMut(usize)) {
        if self.axes.len() > self.ranked.into() || self.len() > SCANNED_ROWS {
            return self.scan_all_columns(subject, &mut each);
        }
        let mut ranks = [0; MAX_COLUMNS];
        let admitted = kernel::scan(&self.lanes, self.query(subject, &mut ranks));
        let occupied = (1 << self.len) - 1;
        kernel::ones(u64::from(admitted) & occupied).for_each(each);
    }

    /// Asks for the memory that a scan for `subject` will read.
    #[inline]
    pub fn prefetch(&self, subject: &mut impl Subject) {
        if !self.is_large() {
            kernel::prefetch(&self.lanes);
        }
        if self.axes.spilled() {
            kernel::prefetch(&self.axes);
        }
        if !self.sieve.is_empty() {
            self.prefetch_sieve(subject);
        }
    }

    /// Whether a scan reads so few of its lanes that they are not asked for ahead of time.
    #[inline]
    pub fn is_large(&self) -> bool {
        self.len() > MAX_ROWS
    }

    #[inline]
    pub fn prefetch_target(&self, row: usize) {
        kernel::prefetch_item(
            &self.lanes[row / 4 * self.block_len() + usize::from(self.laned)][row % 4],
        );
    }

    pub fn rows(&self) -> impl Iterator<Item = u32> {
        let targets = self.lanes.chunks_exact(self.block_len()).flat_map(<[Lane]>::last).flatten();
        targets.take(self.len()).map(|&target| Target(target).row())
    }

    /// Adds a row to a bucket that is not full, and returns what is left to verify of it.
    pub fn push(&mut self, terms: &Terms<'_>, target: Target) -> Predicates {
        let mut undecided = terms.undecided;
        let bounds = terms.bounds.iter().map(|bound| (bound.axis, bound.predicate));
        for (axis, predicate) in bounds.chain(terms.columns.iter().map(|it| (it.0, it.2))) {
            if !self.axes.contains(&axis) && !self.add_column(axis) {
                undecided |= predicate;
            }
        }
        let row = self.len();
        self.resize(row + 1);

        let cells = |axis: Axis| terms.columns.iter().filter(move |it| it.0 == axis);
        let (laned, sifted) = self.axes.split_at(self.laned.into());
        let block = row / 4 * self.block_len();
        for (lane, &axis) in self.lanes[block..].iter_mut().zip(laned) {
            lane[row % 4] = if axis.is_ranked() { terms.floor(axis) } else { NO_NEEDLES };
            for (at, &(_, cell, predicate)) in cells(axis).enumerate() {
                match cell {
                    Cell::Needle(id) if at < 2 => {
                        lane[row % 4] = lane[row % 4] << 32 | i64::from(id)
                    }
                    _ => undecided |= predicate,
                }
            }
        }
        let codes =
            |it: &(Axis, Cell, Predicates)| if let Cell::Codes(codes) = it.1 { codes } else { 0 };
        let admitted = sifted.iter().map(|&axis| cells(axis).map(codes).fold(!0, |a, b| a & b));
        self.sieve.set_last(self.sieve_size(), admitted);

        let flag = if undecided == 0 { 0 } else { Target::UNDECIDED };
        self.lanes[block + usize::from(self.laned)][row % 4] = target.0 | flag;
        self.heavy += u16::from(undecided != 0 || terms.awaits_needle);
        undecided
    }

    pub fn remove(&mut self, row: u32) {
        let Some(at) = self.rows().position(|candidate| candidate == row) else { return };
        let (last, block_len) = (self.len() - 1, self.block_len());
        for column in 0..block_len {
            self.lanes[at / 4 * block_len + column][at % 4] =
                self.lanes[last / 4 * block_len + column][last % 4];
        }
        self.sieve.swap_remove(self.sieve_size(), at);
        self.heavy = self.heavy.min(last as u16);
        if last == 0 { *self = Self::default() } else { self.resize(last) }
    }

    /// The sizes of its allocations.
    pub fn blocks(&self) -> [usize; 3] {
        let axes = if self.axes.spilled() { self.axes.capacity() } else { 0 };
        [size_of_val(&*self.lanes), self.sieve.size_bytes(), axes * size_of::<Axis>()]
    }

    #[inline(never)]
    fn prefetch_sieve(&self, subject: &mut impl Subject) {
        let (size, sifted) = (self.sieve_size(), &self.axes[self.laned.into()..]);
        for (column, axis) in sifted.iter().enumerate().filter(|(_, axis)| !axis.is_derived()) {
            if let Some(code) = subject.code(axis.attribute()) {
                self.sieve.prefetch(size, column, code);
            }
        }
    }

    /// The cheapest columns go first, and what no row is left for is never computed.
    #[inline(never)]
    fn scan_all_columns(&self, subject: &mut impl Subject, each: &mut impl FnMut(usize)) {
        let mut rows = [u64::MAX; MAX_SIFTED_ROWS / 64];
        let rows = &mut rows[..self.len().div_ceil(64)];
        if let Some(last) = rows.last_mut() {
            *last >>= self.len().wrapping_neg() % 64;
        }
        let ((laned, sifted), size) = (self.axes.split_at(self.laned.into()), self.sieve_size());
        for (column, axis) in sifted.iter().enumerate() {
            if axis.is_derived() && rows.iter().all(|&rows| rows == 0) {
                return;
            }
            if let Some(code) = subject.code(axis.attribute()) {
                self.sieve.sift(size, column, code, rows);
            }
        }
        if self.ranked > 0 && rows.iter().any(|&rows| rows != 0) {
            let mut ranks = [0; MAX_COLUMNS];
            let query = self.query(subject, &mut ranks);
            for (at, blocks) in self.lanes.chunks(SCANNED_ROWS / 4 * self.block_len()).enumerate() {
                rows[at / 2] &=
                    !(u64::from(!kernel::scan(blocks, query)) << (at % 2 * SCANNED_ROWS));
            }
        }
        for word in kernel::ones(kernel::mask(rows, |&rows| rows != 0)) {
            for row in kernel::ones(rows[word]).map(|bit| 64 * word + bit) {
                let mut columns = laned.iter().enumerate().skip(self.ranked.into());
                if columns.all(|(column, axis)| {
                    let cell = self.lanes[row / 4 * self.block_len() + column][row % 4];
                    let mut needles = [cell as u32, (cell >> 32) as u32].into_iter();
                    needles.all(|id| id == NONE || subject.has_needle(axis.attribute(), id))
                }) {
                    each(row);
                }
            }
        }
    }

    #[inline(always)]
    fn query<'a>(
        &self,
        subject: &mut impl Subject,
        ranks: &'a mut [i64; MAX_COLUMNS],
    ) -> Query<'a> {
        let ranks = &mut ranks[..self.ranked.into()];
        for (rank, &axis) in ranks.iter_mut().zip(&self.axes) {
            *rank = subject.rank(axis);
        }
        Query { ranks, block_len: self.block_len() }
    }

    #[inline(always)]
    pub fn target(&self, row: usize) -> Target {
        Target(self.lanes[row / 4 * self.block_len() + usize::from(self.laned)][row % 4])
    }

    #[inline]
    fn block_len(&self) -> usize {
        usize::from(self.laned) + 1
    }

    #[inline]
    fn sieve_size(&self) -> Size {
        Size { columns: self.axes.len() - usize::from(self.laned), rows: self.len() }
    }

    fn resize(&mut self, len: usize) {
        let lane_count = len.div_ceil(4) * self.block_len();
        let mut lanes = mem::take(&mut self.lanes).into_vec();
        lanes.reserve_exact(lane_count.saturating_sub(lanes.len()));
        lanes.resize(lane_count, Lane::default());
        self.lanes = lanes.into();
        self.sieve.resize(self.sieve_size(), Size { rows: len, ..self.sieve_size() });
        self.len = len as u16;
    }

    /// Returns whether there was room.
    fn add_column(&mut self, axis: Axis) -> bool {
        if self.axes.len() == MAX_COLUMNS {
            return false;
        } else if axis.aspect() == Aspect::Value {
            let before = self.sieve_size();
            self.axes.push(axis);
            self.sieve.resize(before, self.sieve_size());
            return true;
        }
        let (at, cell) = match axis.is_ranked() {
            true => (self.ranked.into(), NO_RANK),
            false => (self.laned.into(), NO_NEEDLES),
        };
        let mut lanes = Vec::with_capacity(self.lanes.len() + self.len().div_ceil(4));
        for block in self.lanes.chunks_exact(self.block_len()) {
            lanes.extend(block[..at].iter().chain([&[cell; 4]]).chain(&block[at..]));
        }
        self.lanes = lanes.into();
        self.axes.insert(at, axis);
        self.ranked += u8::from(axis.is_ranked());
        self.laned += 1;
        true
    }
}
