//! The equalities and lists that are left to the rows of a bucket.
//!
//! ```text
//! sieve  = column*  padding         a column for each attribute
//! column = rows{64}                 for each code, the rows that admit it
//! rows   = a bit for each row       in 1, 2, 4, ... bytes, as the bucket grows
//! ```
//!
//! An event reads one set of rows from each column, so a hundred rows cost little more than one.

use super::codes::{CODE_END, Code};
use super::kernel::{self, ones};

/// Sets of rows are read as whole words, and the last may be shorter.
const PADDING_BYTES: usize = 7;

#[derive(Default)]
pub(super) struct Sieve(Box<[u8]>);

/// The bucket keeps these, beside its other counts.
#[derive(Clone, Copy)]
pub(super) struct Size {
    pub columns: usize,
    pub rows: usize,
}

impl Size {
    /// The bytes of one set of rows.
    #[inline]
    fn stride(self) -> usize {
        self.rows.div_ceil(8).next_power_of_two()
    }

    #[inline]
    fn start(self, column: usize, code: Code) -> usize {
        (column * CODE_END + usize::from(code.0)) * self.stride()
    }

    fn sets(self) -> usize {
        self.columns * CODE_END
    }
}

impl Sieve {
    /// Keeps those of `rows` that admit `code` in a column.
    #[inline]
    pub fn sift(&self, size: Size, column: usize, code: Code, rows: &mut [u64]) {
        let start = size.start(column, code);
        for (rows, admitting) in rows.iter_mut().zip(self.0[start..].as_chunks().0) {
            *rows &= u64::from_le_bytes(*admitting);
        }
    }

    /// Asks for the memory that [`sift`](Self::sift) reads.
    #[inline]
    pub fn prefetch(&self, size: Size, column: usize, code: Code) {
        kernel::prefetch(&self.0[size.start(column, code)..][..size.rows.div_ceil(8)]);
    }

    /// Lays it out for another size. A new column admits every code for the rows that there are.
    pub fn resize(&mut self, from: Size, to: Size) {
        if to.columns == 0 || (from.columns, from.stride()) == (to.columns, to.stride()) {
            return;
        }
        let mut bytes = vec![0; to.sets() * to.stride() + PADDING_BYTES];
        let full = |at: usize| !u8::MAX.unbounded_shl(from.rows.saturating_sub(8 * at) as u32);
        for (set, rows) in bytes.chunks_exact_mut(to.stride()).take(to.sets()).enumerate() {
            for (at, byte) in rows.iter_mut().take(from.stride()).enumerate() {
                *byte = if set < from.sets() { self.0[set * from.stride() + at] } else { full(at) };
            }
        }
        self.0 = bytes.into();
    }

    /// Fills in the last row, given the codes that it admits in each column.
    pub fn set_last(&mut self, size: Size, admitted: impl Iterator<Item = u64>) {
        let (row, stride) = (size.rows - 1, size.stride());
        for (column, codes) in admitted.enumerate() {
            for code in ones(codes) {
                self.0[(column * CODE_END + code) * stride + row / 8] |= 1 << (row % 8);
            }
        }
    }

    /// Moves the last row to the place of `row`, and leaves its own empty.
    pub fn swap_remove(&mut self, size: Size, row: usize) {
        let last = size.rows - 1;
        for rows in self.0.chunks_exact_mut(size.stride()).take(size.sets()) {
            let moved = rows[last / 8] >> (last % 8) & 1;
            rows[row / 8] = rows[row / 8] & !(1 << (row % 8)) | moved << (row % 8);
            rows[last / 8] &= !(1 << (last % 8));
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn size_bytes(&self) -> usize {
        self.0.len()
    }
}
