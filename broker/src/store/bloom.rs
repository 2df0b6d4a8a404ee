//! Builds the Bloom filter of a summary, bit for bit as the crate `bloomfilter` would.
//!
//! That crate sizes the filter, writes its header and reads it back. But it sets one key at a time,
//! with a division for each bit, which made it the largest cost of a commit. Here keys are hashed
//! side by side, and nothing is divided.

#![allow(unsafe_code, reason = "SIMD instructions are chosen at run time")]

use std::hash::{Hash, Hasher};

use bloomfilter::Bloom;

/// The share of blocks that are read in vain. Less would make the summaries the larger cost.
const FALSE_POSITIVES: f64 = 0.01;
/// The keys of the filter's two hash functions, which must differ.
const SEED: [u8; 32] = *b"the first hash, and the second..";
/// The modulus by which the crate derives further hashes from those two.
const PRIME: u64 = u64::MAX - 58;
const BATCH_KEYS: usize = 64;

/// What the filter holds. Its bytes are the same on every machine.
pub struct Key(pub u64);

type Batch = [u64; BATCH_KEYS];

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(&self.0.to_le_bytes());
    }
}

/// Appends a filter of these keys.
pub fn put(out: &mut Vec<u8>, keys: impl ExactSizeIterator<Item = u64>) {
    let Some(empty) = empty_for(keys.len()) else { return };
    out.extend_from_slice(empty.as_slice());
    let header_end = out.len() - (empty.len() / 8) as usize;
    fill(&mut out[header_end..], empty.number_of_hash_functions(), keys);
}

fn empty_for(keys: usize) -> Option<Bloom<Key>> {
    Bloom::new_for_fp_rate_with_seed(keys.max(16), FALSE_POSITIVES, &SEED).ok()
}

fn fill(bits: &mut [u8], hash_functions: u32, mut keys: impl Iterator<Item = u64>) {
    assert!(hash_functions >= 2, "a key sets the bits of both its hashes");
    let size = 8 * bits.len() as u64;
    let reciprocal = u64::MAX / size;
    let mut set = |hash: u64| {
        // This is Barrett's reduction: the quotient is exact, or one too small.
        let quotient = ((u128::from(hash) * u128::from(reciprocal)) >> 64) as u64;
        let rest = hash - quotient * size;
        let bit = rest.min(rest.wrapping_sub(size)) as usize;
        bits[bit / 8] |= 1 << (bit % 8);
    };
    let mut batch = [0; BATCH_KEYS];
    loop {
        let count = batch.iter_mut().zip(&mut keys).map(|(slot, key)| *slot = key).count();
        let [firsts, seconds] = hashes(&batch);
        for (&first, &second) in firsts.iter().zip(&seconds).take(count) {
            set(first);
            set(second);
            let mut sum = first.wrapping_add(second);
            for _ in 2..hash_functions {
                sum = sum.wrapping_add(second);
                set(if sum < PRIME { sum } else { reduce(sum) });
            }
        }
        if count < BATCH_KEYS {
            return;
        }
    }
}

#[cold]
fn reduce(sum: u64) -> u64 {
    sum % PRIME
}

/// The first and the second hash of each key.
fn hashes(keys: &Batch) -> [Batch; 2] {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the function is safe but for its use of AVX2, which this processor has.
        return unsafe { hashes_avx2(keys) };
    }
    hashes_portable(keys)
}

/// The compiler turns the same code into one that hashes four keys at a time.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn hashes_avx2(keys: &Batch) -> [Batch; 2] {
    hashes_portable(keys)
}

#[inline(always)]
fn hashes_portable(keys: &Batch) -> [Batch; 2] {
    let seed = |at: usize| u64::from_le_bytes(SEED.as_chunks().0[at]);
    let mut hashes = [[0; BATCH_KEYS]; 2];
    for (function, hashes) in hashes.iter_mut().enumerate() {
        let seed = [seed(2 * function), seed(2 * function + 1)];
        for (hash, &key) in hashes.iter_mut().zip(keys) {
            *hash = sip_hash(seed, key);
        }
    }
    hashes
}

/// SipHash-1-3 of a key's eight bytes.
#[inline(always)]
fn sip_hash([low, high]: [u64; 2], key: u64) -> u64 {
    let [a, b, c, d] = [b"somepseu", b"dorandom", b"lygenera", b"tedbytes"];
    let word = |text: &[u8; 8]| u64::from_be_bytes(*text);
    let mut state = [low ^ word(a), high ^ word(b), low ^ word(c), high ^ word(d)];
    // The second word holds only the length of the input, in its top byte.
    for word in [key, 8 << 56] {
        state[3] ^= word;
        state = sip_round(state);
        state[0] ^= word;
    }
    state[2] ^= 0xff;
    let [a, b, c, d] = sip_round(sip_round(sip_round(state)));
    a ^ b ^ c ^ d
}

#[inline(always)]
fn sip_round([mut a, mut b, mut c, mut d]: [u64; 4]) -> [u64; 4] {
    a = a.wrapping_add(b);
    c = c.wrapping_add(d);
    b = b.rotate_left(13) ^ a;
    d = d.rotate_left(16) ^ c;
    a = a.rotate_left(32).wrapping_add(d);
    c = c.wrapping_add(b);
    b = b.rotate_left(17) ^ c;
    d = d.rotate_left(21) ^ a;
    [a, b, c.rotate_left(32), d]
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    #[test]
    fn a_filter_has_the_bytes_that_the_crate_would_give_it() {
        let mut rng = Rng::with_seed(0);
        for count in (0..300).chain([4096, 50_001]) {
            let keys = Vec::from_iter((0..count).map(|_| rng.u64(..) >> rng.u32(..64)));
            let mut expected = empty_for(count).unwrap();
            keys.iter().for_each(|&key| expected.set(&Key(key)));
            let mut out = vec![7];
            put(&mut out, keys.into_iter());
            assert!(out == [&[7], expected.as_slice()].concat(), "{count} keys");
        }
    }

    #[test]
    fn the_kernel_of_this_processor_agrees_with_the_portable_one() {
        let mut rng = Rng::with_seed(0);
        let keys = std::array::from_fn(|_| rng.u64(..));
        assert_eq!(hashes(&keys), hashes_portable(&keys));
    }
}
