//! Turns a text into the few hashes under which a needle of it may be listed.

use bfsiena_model::ast::Place;

use super::directory::Directory;
use super::grams::{CASE_BIT, Grams, fingerprint};
use crate::normal::MAX_NEEDLE_BYTES;

/// The bits of the Bloom filter for each needle that there is room for.
const BITS_PER_NEEDLE: usize = 16;

/// What is known of the needles that have been added. None can be taken out.
pub(super) struct Screen {
    /// For needles that may be anywhere.
    grams: Grams,
    /// For those at the start and those at the end of a text: by length, whether there is one.
    anchored: [Vec<bool>; 2],
    /// A Bloom filter of the hashes, which spares most look-ups a miss of the cache.
    hashes: Box<[u64]>,
    len: usize,
}

/// The part of a needle by which it is found: any of its windows if it may be anywhere, and
/// otherwise all of it.
#[derive(Clone, Copy)]
pub(super) struct Window<'a> {
    pub bytes: &'a [u8],
    pub place: Place,
}

impl Window<'_> {
    pub fn hash(self, directory: &Directory) -> u32 {
        let bytes = self.bytes.iter().copied();
        match self.place {
            Place::Anywhere => directory.hash(fingerprint(self.bytes, self.bytes.len())),
            Place::Start | Place::Whole => directory.hash(bytes.fold(SEEDS[0], extended)),
            Place::End => directory.hash(bytes.rfold(SEEDS[1], extended)),
        }
    }
}

impl Screen {
    pub fn with_room_for(needles: usize) -> Self {
        let room = needles.max(16).next_power_of_two();
        let hashes = vec![0; room * BITS_PER_NEEDLE / 64].into();
        Self { grams: Grams::with_room_for(room), anchored: Default::default(), hashes, len: 0 }
    }

    /// The needles that have been added.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_overfull(&self) -> bool {
        self.len * BITS_PER_NEEDLE > 64 * self.hashes.len()
    }

    pub fn blocks(&self) -> [usize; 2] {
        [self.grams.size_bytes(), size_of_val(&*self.hashes)]
    }

    pub fn add(&mut self, window: Window<'_>, hash: u32) {
        debug_assert!((1..=MAX_NEEDLE_BYTES).contains(&window.bytes.len()));
        let (word, bits) = self.bits(hash);
        self.hashes[word] |= bits;
        self.len += 1;
        if window.place == Place::Anywhere {
            return self.grams.add(window.bytes);
        }
        let lengths = &mut self.anchored[usize::from(window.place == Place::End)];
        lengths.resize(lengths.len().max(window.bytes.len()), false);
        lengths[window.bytes.len() - 1] = true;
    }

    /// Calls `each` with the hash and the start of every window in `text`, and of a few others.
    #[inline]
    pub fn scan(&self, text: &[u8], directory: &Directory, mut each: impl FnMut(u32, usize)) {
        let mut offer = |hash: u32, start: usize| {
            let (word, bits) = self.bits(hash);
            if self.hashes[word] & bits == bits {
                each(hash, start);
            }
        };
        self.grams.scan(text, |start, len| {
            offer(directory.hash(fingerprint(&text[start..], len)), start)
        });
        let [mut head, mut tail] = SEEDS;
        for (&is_used, &byte) in self.anchored[0].iter().zip(text) {
            head = extended(head, byte);
            if is_used {
                offer(directory.hash(head), 0);
            }
        }
        for (&is_used, (start, &byte)) in self.anchored[1].iter().zip(text.iter().enumerate().rev())
        {
            tail = extended(tail, byte);
            if is_used {
                offer(directory.hash(tail), start);
            }
        }
    }

    #[inline(always)]
    fn bits(&self, hash: u32) -> (usize, u64) {
        (hash as usize & (self.hashes.len() - 1), 1 << (hash >> 26) | 1 << (hash >> 20 & 63))
    }
}

/// The hashes of nothing, read from the start and from the end.
const SEEDS: [u64; 2] = [0x243f_6a88_85a3_08d3, 0x1319_8a2e_0370_7344];

#[inline(always)]
fn extended(hash: u64, byte: u8) -> u64 {
    (hash.rotate_left(23) ^ u64::from(byte | CASE_BIT)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
