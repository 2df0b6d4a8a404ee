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

/// Setting this bit makes ASCII letters of either case alike.
pub(super) const CASE_BIT: u8 = 0x20;
const CASE_BITS: u64 = u64::from_le_bytes([CASE_BIT; 8]);

/// The places of so many grams are noted without a branch, as the bits of a word.
const BLOCK: usize = u64::BITS as usize;

/// Up to this size a table is made far sparser than it has to be, since it stays in the cache.
const CACHED_PLACES: usize = 1 << 16;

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

/// For the window of `len` at the start of `text`. It ignores the case of ASCII letters.
#[inline(always)]
pub(super) fn fingerprint(text: &[u8], len: usize) -> (u64, u64) {
    let head = super::axis::first_word(text) & u64::MAX >> (64 - 8 * len.min(8));
    let tail = text[..len].last_chunk().map_or(0, |&tail| u32::from_le_bytes(tail));
    (head | CASE_BITS, (u64::from(tail) | CASE_BITS) << 8 | len as u64)
}

impl Grams {
    /// A table that stays sparse with so many windows.
    pub fn with_room_for(windows: usize) -> Self {
        let len = (8 * windows).min(CACHED_PLACES).max(windows).next_power_of_two();
        Self { table: vec![0; len].into(), has_short: [false; GRAM_BYTES], has_long: false }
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

    /// Calls `each` with the start and the length of every window in `text`, and of some others.
    #[inline]
    pub fn scan(&self, text: &[u8], mut each: impl FnMut(usize, usize)) {
        if self.has_long {
            let mut states = [0; BLOCK];
            for first in (0..text.len()).step_by(BLOCK) {
                let block = &text[first..text.len().min(first + BLOCK + GRAM_BYTES - 1)];
                for at in ones(self.scan_long(block, &mut states)) {
                    for bit in ones((states[at % BLOCK] & RUNS.1).into()) {
                        let len = usize::from(RUNS.2[bit % 32]);
                        each(first + at + GRAM_BYTES - len, len);
                    }
                }
            }
        }
        for len in (1..GRAM_BYTES).filter(|&len| self.has_short[len]) {
            let mut gram = 0;
            for (first, block) in (0..).step_by(BLOCK).zip(text.chunks(BLOCK)) {
                let ends = ones(self.scan_short(block, len, &mut gram)).map(|at| first + at + 1);
                ends.filter_map(|end| end.checked_sub(len)).for_each(|start| each(start, len));
            }
        }
    }

    /// Goes on from the last of `states`, notes the state after each gram, and returns the places
    /// of those that end a run.
    #[inline(never)]
    fn scan_long(&self, block: &[u8], states: &mut [u32; BLOCK]) -> u64 {
        let (table, mut runs) = (&*self.table, states[BLOCK - 1]);
        assert!(!table.is_empty());
        for (state, &gram) in states.iter_mut().zip(block.array_windows()) {
            let gram = u32::from_le_bytes(gram) | CASE_BITS as u32;
            runs = (runs << 1 | RUNS.0) & table[place(gram, table.len())];
            *state = runs;
        }
        // Multiplying gathers the low bit of each byte in the highest.
        let ends = states.map(|state| u8::from(state & RUNS.1 != 0));
        let bytes = ends.as_chunks().0.iter().map(|&eight| u64::from_le_bytes(eight));
        let ends =
            bytes.rfold(0, |all, eight| all << 8 | eight.wrapping_mul(0x0102_0408_1020_4080) >> 56);
        let grams = block.len().saturating_sub(GRAM_BYTES - 1);
        ends & !u64::MAX.unbounded_shl(grams as u32)
    }

    /// Returns the places of the bytes that end a window of `len`.
    #[inline(never)]
    fn scan_short(&self, block: &[u8], len: usize, state: &mut u32) -> u64 {
        let (table, mut ends, mut gram) = (&*self.table, 0, *state);
        assert!(!table.is_empty());
        let last_bytes = u32::MAX << (8 * (GRAM_BYTES - len));
        for &byte in block {
            gram = shifted_in(gram, byte);
            ends =
                ends >> 1 | u64::from(table[place(gram & last_bytes, table.len())] & SHORT) << 32;
        }
        *state = gram;
        ends >> (BLOCK - block.len())
    }
}

/// The gram that ends one byte later.
#[inline(always)]
fn shifted_in(gram: u32, byte: u8) -> u32 {
    gram >> 8 | u32::from(byte | CASE_BIT) << 24
}

/// `len` is a power of two.
#[inline(always)]
fn place(gram: u32, len: usize) -> usize {
    (u64::from(gram).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 38) as usize & (len - 1)
}
