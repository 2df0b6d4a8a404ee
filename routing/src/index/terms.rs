//! Predicates in the index's terms: keys to be filed under, and bounds to be kept in columns.

use smallvec::SmallVec;

use super::attributes::AttributeId;
use super::axis::{Aspect, Axis, CHUNK_BYTES, Key, MAX_CHUNKS, NO_RANK, Rank, chunk_rank};
use crate::normal::{Scalar, Test};

pub(super) type Predicate = crate::normal::Predicate<AttributeId>;

/// The terms of a conjunction by which it has not been filed yet.
pub(super) struct Terms<'a> {
    pub keyed: SmallVec<[Keyed<'a>; 4]>,
    pub bounds: SmallVec<[Bound; 6]>,
    /// Whether the bounds alone decide what is left of the conjunction.
    pub bounds_suffice: bool,
    filed: u32,
    next_bit: u32,
}

/// Whatever satisfies it has one of its keys on the axis.
#[derive(Clone, Copy)]
pub(super) struct Keyed<'a> {
    pub axis: Axis,
    /// Tells it from the conjunction's others.
    pub bit: u32,
    predicate: &'a Predicate,
}

/// Whatever satisfies it has at least the rank `floor` on the axis.
#[derive(Clone, Copy)]
pub(super) struct Bound {
    pub axis: Axis,
    pub floor: Rank,
}

impl<'a> Terms<'a> {
    /// `filed` has the bits of the keyed terms to leave out.
    pub fn new(conjunction: &'a [Predicate], filed: u32) -> Self {
        let (keyed, bounds) = Default::default();
        let mut terms = Self { keyed, bounds, bounds_suffice: true, filed, next_bit: 1 };
        for predicate in conjunction {
            // A negated predicate admits too much to be worth indexing.
            let indexed = !predicate.negated && predicate.attribute < Axis::ATTRIBUTE_END;
            let decided = indexed && terms.add(predicate);
            terms.bounds_suffice &= decided;
        }
        terms
    }

    /// [`NO_RANK`] if there is no bound on `axis`.
    pub fn floor(&self, axis: Axis) -> Rank {
        let bounds = self.bounds.iter().filter(|bound| bound.axis == axis);
        bounds.map(|bound| bound.floor).max().unwrap_or(NO_RANK)
    }

    /// The sieve bits of the equalities.
    pub fn sieve(&self) -> u64 {
        let equalities = self.keyed.iter().map(|keyed| keyed.predicate);
        let equalities = equalities.filter(|it| it.test == Test::In && it.constants.len() == 1);
        equalities.fold(0, |bits, it| bits | Key::of(it.constant()).sieve_bits(it.attribute))
    }

    /// Returns whether the bounds and the keys filed so far decide the predicate.
    fn add(&mut self, predicate: &'a Predicate) -> bool {
        let axis = |aspect| Axis::new(predicate.attribute, aspect);
        match (predicate.test, predicate.constant()) {
            (Test::In, _) => self.add_keyed(axis(Aspect::Value), predicate),
            (Test::Contains, _) => self.add_keyed(axis(Aspect::Element), predicate),
            (Test::Prefix, Scalar::Text(prefix)) => self.add_prefix(prefix, predicate),
            (Test::AtLeast | Test::Greater, _) => self.add_bound(Aspect::Rising, predicate),
            (Test::AtMost | Test::Less, _) => self.add_bound(Aspect::Falling, predicate),
            (Test::Prefix, _) => false,
        }
    }

    /// Returns whether it has been filed. Terms after the 32nd have no bit, and never are.
    fn add_keyed(&mut self, axis: Axis, predicate: &'a Predicate) -> bool {
        let bit = self.next_bit;
        self.next_bit <<= 1;
        if bit & !self.filed != 0 {
            self.keyed.push(Keyed { axis, bit, predicate });
        }
        bit & self.filed != 0
    }

    fn add_bound(&mut self, aspect: Aspect, predicate: &Predicate) -> bool {
        let (axis, exact) = match predicate.constant() {
            // From 2^53 on, several integers round to one float and so share a rank.
            Scalar::Number(limit) => {
                (Axis::new(predicate.attribute, aspect), limit.as_f64().abs() < (1u64 << 53) as f64)
            }
            Scalar::Text(limit) => {
                (Axis::of_chunk(predicate.attribute, 0, aspect), limit.len() < CHUNK_BYTES)
            }
            Scalar::Bool(_) | Scalar::Other => return false,
        };
        let strict = matches!(predicate.test, Test::Greater | Test::Less);
        let floor = axis.rank(predicate.constant()) + Rank::from(exact && strict);
        self.bounds.push(Bound { axis, floor });
        exact
    }

    /// A full chunk is both a key and a range, so that it is decided wherever the row rests.
    fn add_prefix(&mut self, prefix: &[u8], predicate: &'a Predicate) -> bool {
        let chunks = prefix.len().div_ceil(CHUNK_BYTES).max(1);
        for chunk in 0..chunks.min(MAX_CHUNKS) {
            let axis = |aspect| Axis::of_chunk(predicate.attribute, chunk, aspect);
            let free_bytes = ((chunk + 1) * CHUNK_BYTES).saturating_sub(prefix.len());
            if free_bytes == 0 && self.add_keyed(axis(Aspect::Value), predicate) {
                continue;
            }
            let least = chunk_rank(prefix, chunk);
            let most = least | ((8 << (8 * free_bytes)) - 1);
            self.bounds.push(Bound { axis: axis(Aspect::Rising), floor: least });
            self.bounds.push(Bound { axis: axis(Aspect::Falling), floor: -most });
        }
        chunks <= MAX_CHUNKS
    }
}

impl<'a> Keyed<'a> {
    pub fn keys(self) -> impl ExactSizeIterator<Item = Key> + 'a {
        self.predicate.constants.iter().map(move |constant| self.axis.key(constant.scalar()))
    }
}
