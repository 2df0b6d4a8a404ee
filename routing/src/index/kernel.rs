//! The scan of a bucket's columns, and prefetching: all of the index that depends on the processor.

#![allow(unsafe_code, reason = "SIMD instructions are chosen at run time")]

use std::ops::Range;

/// One column of four rows.
pub(super) type Lane = [i64; 4];

/// The most rows of one scan.
pub(super) const SCANNED_ROWS: usize = 32;

/// What a row must admit. A block is four rows: a lane for each rank, and then others that the scan
/// passes over.
#[derive(Clone, Copy)]
pub(super) struct Query<'a> {
    /// A row's cells may be at most these.
    pub ranks: &'a [i64],
    /// The lanes of a block.
    pub block_len: usize,
}

/// Bit `i` says whether row `i` admits the query, for up to eight blocks.
#[inline]
pub(super) fn scan(blocks: &[Lane], query: Query<'_>) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the function is safe but for its use of AVX2, which this processor has.
        return unsafe { scan_avx2(blocks, query) };
    }
    scan_portable(blocks, query)
}

/// Bit `i` says whether item `i` of at most 64 passes. Which will cannot be predicted, so this and
/// [`ones`] cost less than a branch for each.
#[inline(always)]
pub(super) fn mask<T>(items: &[T], mut passes: impl FnMut(&T) -> bool) -> u64 {
    items.iter().rfold(0, |bits, item| bits << 1 | u64::from(passes(item)))
}

/// The places of the bits that are set, ascending.
#[inline(always)]
pub(super) fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let at = bits.trailing_zeros() as usize;
        bits &= bits.checked_sub(1)?;
        Some(at)
    })
}

/// Starts to load `items` into the cache. A prefetch waits for its page to be looked up, so many
/// are best made in one short loop, where those waits overlap.
#[inline]
pub(super) fn prefetch<T>(items: &[T]) {
    let items = items.as_ptr_range();
    prefetch_memory(items.start.cast()..items.end.cast());
}

/// The same for any addresses.
#[inline]
pub(super) fn prefetch_memory(bytes: Range<*const u8>) {
    let mut line = bytes.start.cast::<i8>().map_addr(|address| address & !(LINE_BYTES - 1));
    while line < bytes.end.cast() {
        prefetch_line(line);
        line = line.wrapping_add(LINE_BYTES);
    }
}

/// The same for one item, without a branch on where it lies.
#[inline]
pub(super) fn prefetch_item<T>(item: &T) {
    let start = std::ptr::from_ref(item).cast::<i8>();
    for line in 0..size_of::<T>().div_ceil(LINE_BYTES) {
        prefetch_line(start.wrapping_add(line * LINE_BYTES));
    }
    if size_of::<T>() > align_of::<T>() {
        prefetch_line(start.wrapping_add(size_of::<T>()).wrapping_sub(1));
    }
}

const LINE_BYTES: usize = 64;

#[cfg(target_arch = "x86_64")]
#[inline]
fn prefetch_line(address: *const i8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has SSE, and a prefetch is a hint that cannot fault.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address) }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch_line(_: *const i8) {}

fn scan_portable(blocks: &[Lane], query: Query<'_>) -> u32 {
    let mut admitted = 0;
    for (index, block) in blocks.chunks_exact(query.block_len).enumerate() {
        let mut passes = [true; 4];
        for (lane, &rank) in block.iter().zip(query.ranks) {
            passes = std::array::from_fn(|row| passes[row] & (lane[row] <= rank));
        }
        let bits = passes.iter().rfold(0, |bits, &pass| bits << 1 | u32::from(pass));
        admitted |= bits << (4 * index);
    }
    admitted
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn scan_avx2(blocks: &[Lane], query: Query<'_>) -> u32 {
    // The usual layouts each get a loop of their own, with the ranks in registers.
    match (query.ranks.len(), query.block_len) {
        (1, 2) => scan_layout::<1>(blocks, query),
        (2, 3) => scan_layout::<2>(blocks, query),
        (3, 4) => scan_layout::<3>(blocks, query),
        (4, 5) => scan_layout::<4>(blocks, query),
        _ => scan_layout::<ANY_LAYOUT>(blocks, query),
    }
}

#[cfg(target_arch = "x86_64")]
const ANY_LAYOUT: usize = 0;

/// Unless it is [`ANY_LAYOUT`], `RANKS` is the number of the query's ranks, and a block has
/// just one more lane.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
#[inline]
fn scan_layout<const RANKS: usize>(mut blocks: &[Lane], mut query: Query<'_>) -> u32 {
    use std::arch::x86_64::*;

    if RANKS != ANY_LAYOUT {
        query = Query { ranks: &query.ranks[..RANKS], block_len: RANKS + 1 };
    }
    // This compiles to one unaligned load.
    let load = |lane: &Lane| _mm256_setr_epi64x(lane[0], lane[1], lane[2], lane[3]);
    let (mut admitted, mut shift) = (0, 0);
    while let Some(block) = blocks.split_off(..query.block_len) {
        let mut passes = _mm256_set1_epi64x(-1);
        for (lane, &rank) in block.iter().zip(query.ranks) {
            let fails = _mm256_cmpgt_epi64(load(lane), _mm256_set1_epi64x(rank));
            passes = _mm256_andnot_si256(fails, passes);
        }
        admitted |= (_mm256_movemask_pd(_mm256_castsi256_pd(passes)) as u32) << shift;
        shift += 4;
    }
    admitted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chosen_scan_equals_the_portable_one() {
        for seed in 0..5000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let cell = |rng: &mut fastrand::Rng| {
                [i64::MIN, i64::MIN, -1, 0, 1, 6, i64::MAX, rng.i64(..)][rng.usize(..8)]
            };
            let ranks: Vec<i64> = (0..rng.usize(..5)).map(|_| cell(&mut rng)).collect();
            let query = Query { ranks: &ranks, block_len: ranks.len() + rng.usize(1..3) };
            let lanes = 0..rng.usize(..=8) * query.block_len;
            let blocks: Vec<Lane> = lanes.map(|_| [(); 4].map(|()| cell(&mut rng))).collect();
            assert_eq!(scan(&blocks, query), scan_portable(&blocks, query), "seed {seed}");
        }
    }
}
