//! Finds the few places in a text at which a needle may be, at a cost for each byte that does not
//! depend on the number of needles.
//!
//! A needle is known by a *window* of its bytes, whose length is one of [`WINDOWS`]. Each length
//! has a run of bits in a word, one for each 4-gram of such a window, and a table says at which of
//! those places a gram occurs in any needle. Shifting and masking that word along the text leaves
//! the last bit of a run set wherever all grams of some window have come in their order. This is
//! the shift-and of Baeza-Yates and Gonnet, on hashed grams as in Hyperscan's FDR.

use super::kernel::ones;

/// The lengths of windows. Those below 4 are one gram each, and take a pass of their own.
const WINDOWS: [usize; 10] = [1, 2, 3, 4, 5, 6, 7, 8, 10, 12];
const GRAM_BYTES: usize = 4;

/// By the length of a window, the first bit of its run.
const FIRST_BITS: [u32; 13] = [0, 31, 31, 31, 0, 1, 3, 6, 10, 0, 15, 0, 22];
const SHORT: u32 = 1 << 31;

/// The first and the last bits of the runs, and by each last bit the length of its window.
const RUNS: (u32, u32, [u8; 32]) = {
    let (mut firsts, mut lasts, mut lengths, mut at) = (0, 0, [0; 32], GRAM_BYTES - 1);
    while at < WINDOWS.len() {
        let (len, first) = (WINDOWS[at], FIRST_BITS[WINDOWS[at]]);
        let last = first + (len - GRAM_BYTES) as u32;
        firsts |= 1 << first;
        lasts |= 1 << last;
        lengths[last as usize] = len as u8;
        at += 1;
    }
    (firsts, lasts, lengths)
};

/// Setting this bit in each byte makes ASCII letters of either case alike.
const CASE_BITS: u64 = u64::from_le_bytes([0x20; 8]);

/// Places are noted without a branch, for so many at a time.
const BLOCK: usize = 256;

/// The windows that have been added. None can be taken out.
pub(super) struct Grams {
    table: Box<[u32]>,
    /// By length: whether there is a short window.
    has_short: [bool; GRAM_BYTES],
    has_long: bool,
}

/// The length of the window for a needle of this length.
pub(super) fn window_len(needle_len: usize) -> usize {
    WINDOWS.into_iter().rfind(|&len| len <= needle_len).unwrap_or(0)
}

/// Equal for windows that differ at most in the case of ASCII letters.
#[inline]
pub(super) fn fingerprint(window: &[u8]) -> (u64, u64) {
    let tail = window.last_chunk().map_or(0, |&tail| u32::from_le_bytes(tail));
    let head = super::axis::first_word(window);
    (head | CASE_BITS, (u64::from(tail) | CASE_BITS) << 8 ^ window.len() as u64)
}

impl Grams {
    /// A table that stays sparse with so many windows.
    pub fn with_room_for(windows: usize) -> Self {
        let len = (2 * windows).next_power_of_two().max(1 << 8);
        Self { table: vec![0; len].into(), has_short: [false; GRAM_BYTES], has_long: false }
    }

    pub fn room(&self) -> usize {
        self.table.len() / 2
    }

    pub fn size_bytes(&self) -> usize {
        size_of_val(&*self.table)
    }

    pub fn add(&mut self, window: &[u8]) {
        let grams = window.windows(GRAM_BYTES.min(window.len()));
        for (bit, gram) in (FIRST_BITS[window.len()]..).zip(grams) {
            let gram = gram.iter().fold(0, |gram, &byte| shifted_in(gram, byte));
            self.table[place(gram, self.table.len())] |= 1 << bit;
        }
        *self.has_short.get_mut(window.len()).unwrap_or(&mut self.has_long) = true;
    }

    /// Calls `each` with the start and the length of every window in `text`, and of a few others.
    #[inline]
    pub fn scan(&self, text: &[u8], mut each: impl FnMut(usize, usize)) {
        let mut hits = [(0, 0); BLOCK];
        if self.has_long {
            let mut state = 0;
            for first in (0..text.len()).step_by(BLOCK) {
                let block = &text[first..text.len().min(first + BLOCK + GRAM_BYTES - 1)];
                let count = self.scan_long(block, &mut state, &mut hits);
                for &(at, lasts) in &hits[..count] {
                    let end = first + at as usize + GRAM_BYTES;
                    let lengths = ones(lasts.into()).map(|bit| usize::from(RUNS.2[bit]));
                    lengths.for_each(|len| each(end - len, len));
                }
            }
        }
        for len in (1..GRAM_BYTES).filter(|&len| self.has_short[len]) {
            let mut gram = 0;
            for (first, block) in (0..).step_by(BLOCK).zip(text.chunks(BLOCK)) {
                let count = self.scan_short(block, len, &mut gram, &mut hits);
                let ends = hits[..count].iter().map(|&(at, _)| first + at as usize + 1);
                ends.filter_map(|end| end.checked_sub(len)).for_each(|start| each(start, len));
            }
        }
    }

    /// Notes the grams that end a run, with the last bits of those runs, and returns their number.
    #[inline(never)]
    fn scan_long(&self, block: &[u8], state: &mut u32, hits: &mut [(u32, u32); BLOCK]) -> usize {
        let (table, mut count, mut runs) = (&*self.table, 0, *state);
        assert!(!table.is_empty());
        for (at, &gram) in block.array_windows().enumerate() {
            let gram = u32::from_le_bytes(gram) | CASE_BITS as u32;
            runs = (runs << 1 | RUNS.0) & table[place(gram, table.len())];
            hits[count % BLOCK] = (at as u32, runs & RUNS.1);
            count += usize::from(runs & RUNS.1 != 0);
        }
        *state = runs;
        count
    }

    /// Notes the bytes that end a window of `len`, and returns their number.
    #[inline(never)]
    fn scan_short(
        &self,
        block: &[u8],
        len: usize,
        state: &mut u32,
        hits: &mut [(u32, u32); BLOCK],
    ) -> usize {
        let (table, mut count, mut gram) = (&*self.table, 0, *state);
        assert!(!table.is_empty());
        let last_bytes = u32::MAX << (8 * (GRAM_BYTES - len));
        for (at, &byte) in block.iter().enumerate() {
            gram = shifted_in(gram, byte);
            hits[count % BLOCK].0 = at as u32;
            count += usize::from(table[place(gram & last_bytes, table.len())] & SHORT != 0);
        }
        *state = gram;
        count
    }
}

/// The gram that ends one byte later.
#[inline(always)]
fn shifted_in(gram: u32, byte: u8) -> u32 {
    gram >> 8 | u32::from(byte | CASE_BITS as u8) << 24
}

/// `len` is a power of two.
#[inline(always)]
fn place(gram: u32, len: usize) -> usize {
    (u64::from(gram).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 38) as usize & (len - 1)
}
