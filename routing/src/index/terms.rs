//! Predicates in the index's terms: keys to be filed under, and what a bucket keeps in its columns.

use bfsiena_model::ast::Timestamp;
use smallvec::SmallVec;

use super::attributes::{AttributeId, Attributes};
use super::axis::{Aspect, Axis, CHUNK_BYTES, Key, MAX_CHUNKS, NO_RANK, Rank, chunk_rank};
use super::codes::{CODE_END, Code};
use super::needles::NeedleId;
use crate::normal::{Constant, MAX_PREDICATES, Scalar, Sense, Test};

pub(super) type Predicate = crate::normal::Predicate<AttributeId>;

/// A bit for each of some predicates of a conjunction.
pub(super) type Predicates = u32;
const _: () = assert!(MAX_PREDICATES <= Predicates::BITS as usize);

/// A condition, or an expression with a constant in it, is likely to be one filter's own. Unless so
/// many predicates share it, it is evaluated for each row that gets that far, because an axis for it
/// would have it evaluated for every event in the region.
pub(super) const MIN_SHARING: u32 = 4;

/// Such an expression that fewer share makes only a weak key.
const WIDELY_SHARED: u32 = 16;

/// The terms of a conjunction by which it has not been filed yet.
pub(super) struct Terms<'a> {
    pub keyed: SmallVec<[Keyed<'a>; 4]>,
    pub bounds: SmallVec<[Bound; 6]>,
    pub columns: SmallVec<[(Axis, Cell, Predicates); 4]>,
    /// What is left to verify of a row whose bucket has all those bounds and columns.
    pub undecided: Predicates,
    /// Whether it has a needle to be filed by, and has not been filed by any.
    pub awaits_needle: bool,
    attributes: &'a Attributes,
    filed: Filed,
    next_bit: u32,
}

/// The keyed terms by which a row has been filed.
#[derive(Clone, Copy, Default)]
pub(super) struct Filed {
    pub bits: u32,
    /// Whether one of the keys is shared by several values.
    pub is_hashed: bool,
}

/// Whatever satisfies it has one of its keys on the axis.
#[derive(Clone, Copy)]
pub(super) struct Keyed<'a> {
    pub axis: Axis,
    /// Tells it from the conjunction's others.
    pub bit: u32,
    /// It tells few events apart, or is of use to few rows. Bounds go before it.
    pub is_weak: bool,
    predicate: &'a Predicate,
    attributes: &'a Attributes,
}

/// Whatever satisfies it has at least the rank `floor` on the axis.
#[derive(Clone, Copy)]
pub(super) struct Bound {
    pub axis: Axis,
    pub floor: Rank,
    pub predicate: Predicates,
}

/// What a row asks for in a column that is not ranked.
#[derive(Clone, Copy)]
pub(super) enum Cell {
    /// A value with one of these codes.
    Codes(u64),
    Needle(NeedleId),
}

impl<'a> Terms<'a> {
    pub fn new(conjunction: &'a [Predicate], filed: Filed, attributes: &'a Attributes) -> Self {
        let (keyed, bounds, columns) = Default::default();
        let mut terms = Self {
            keyed,
            bounds,
            columns,
            undecided: 0,
            awaits_needle: false,
            attributes,
            filed,
            next_bit: 1,
        };
        let mut has_filed_needle = false;
        for (at, predicate) in conjunction.iter().enumerate() {
            let before = (terms.keyed.len(), terms.bounds.len(), terms.columns.len());
            has_filed_needle |= matches!(predicate.test, Test::Needle(_))
                && predicate.sense < Sense::Not
                && terms.next_bit & filed.bits != 0;
            let mut is_decided = terms.add(predicate, 1 << at);
            // The terms are made even so, because their bits must not depend on other filters.
            if !is_indexed(predicate.attribute, attributes) {
                terms.keyed.truncate(before.0);
                terms.bounds.truncate(before.1);
                terms.columns.truncate(before.2);
                is_decided = false;
            }
            terms.undecided |= Predicates::from(!is_decided) << at;
        }
        terms.keep_rarest_needles();
        // A box tells far more than a few tags do, which would each get a map for an event to search.
        if terms.has_box() {
            for keyed in terms.keyed.iter_mut().filter(|it| it.axis.aspect() == Aspect::Values) {
                keyed.is_weak |= attributes.has_few_values(keyed.predicate.attribute);
            }
        }
        terms.awaits_needle =
            !has_filed_needle && terms.keyed.iter().any(|it| it.axis.aspect() == Aspect::Needle);
        terms
    }

    /// [`NO_RANK`] if there is no bound on `axis`.
    pub fn floor(&self, axis: Axis) -> Rank {
        let bounds = self.bounds.iter().filter(|bound| bound.axis == axis);
        bounds.map(|bound| bound.floor).max().unwrap_or(NO_RANK)
    }

    /// Whether two stored numbers are each bounded on both sides.
    fn has_box(&self) -> bool {
        let lower =
            self.bounds.iter().map(|bound| bound.axis).filter(|axis| {
                axis.aspect() == Aspect::Rising && axis.as_stored_number().is_some()
            });
        lower.filter(|axis| self.floor(axis.opposite()) != NO_RANK).count() >= 2
    }

    /// Returns whether the bounds, the columns and the keys filed so far decide the predicate.
    fn add(&mut self, predicate: &'a Predicate, bit: Predicates) -> bool {
        match (predicate.sense, predicate.test, predicate.constant()) {
            (Sense::Confirms, ..) => false,
            (Sense::Not, Test::In, _) => self.add_codes(predicate, bit),
            // Any other negation admits too much to be worth indexing.
            (Sense::Not, ..) => false,
            (sense, Test::In, _) => {
                let axis = Axis::new(predicate.attribute, key_aspect(predicate));
                match self.add_keyed(axis, predicate) {
                    true => !self.filed.is_hashed,
                    false => sense == Sense::Is && self.add_codes(predicate, bit),
                }
            }
            (_, Test::Needle(_), _) => self.add_needle(predicate, bit),
            (sense, Test::Prefix, Scalar::Text(prefix)) => {
                self.add_prefix(prefix, predicate, bit) && sense == Sense::Is
            }
            (_, Test::AtLeast | Test::Greater, _) => self.add_bound(Aspect::Rising, predicate, bit),
            (_, Test::AtMost | Test::Less, _) => self.add_bound(Aspect::Falling, predicate, bit),
            (_, Test::Prefix, _) => false,
        }
    }

    /// Returns whether it has been filed. Terms after the 32nd have no bit, and never are.
    fn add_keyed(&mut self, axis: Axis, predicate: &'a Predicate) -> bool {
        let (bit, attributes) = (self.next_bit, self.attributes);
        self.next_bit <<= 1;
        if bit & !self.filed.bits != 0 {
            let is_condition = matches!(predicate.constant(), Scalar::Bool(_));
            let is_weak = predicate.admits_null()
                || (attributes.derived(predicate.attribute))
                    .is_some_and(|derived| is_condition || !derived.is_shared_by(WIDELY_SHARED));
            self.keyed.push(Keyed { axis, bit, is_weak, predicate, attributes });
        }
        bit & self.filed.bits != 0
    }

    fn add_codes(&mut self, predicate: &Predicate, bit: Predicates) -> bool {
        // It would admit nearly every code, and may be here once for each value of another list.
        if predicate.constants.len() > CODE_END {
            return false;
        }
        let (mut own, mut shared) = (0, 0);
        for constant in &predicate.constants {
            let code = self.attributes.code(predicate.attribute, constant.scalar());
            *(if code.is_exact() { &mut own } else { &mut shared }) |= code.bit();
        }
        let codes =
            if predicate.sense == Sense::Not { !(own | Code::NULL.bit()) } else { own | shared };
        self.columns.push((Axis::new(predicate.attribute, Aspect::Value), Cell::Codes(codes), bit));
        shared == 0
    }

    fn add_needle(&mut self, predicate: &'a Predicate, bit: Predicates) -> bool {
        let axis = Axis::new(predicate.attribute, Aspect::Needle);
        if self.add_keyed(axis, predicate) {
            return true;
        }
        let &[Constant::Needle { id, .. }] = &*predicate.constants else { return false };
        self.columns.push((axis, Cell::Needle(id), bit));
        true
    }

    fn add_bound(&mut self, aspect: Aspect, predicate: &Predicate, bit: Predicates) -> bool {
        let attribute = predicate.attribute;
        let (axis, exact) = match predicate.constant() {
            // From 2^53 on, several integers round to one float and so share a rank.
            Scalar::Number(limit) => {
                (Axis::new(attribute, aspect), limit.as_f64().abs() < (1u64 << 53) as f64)
            }
            Scalar::Text(limit) => {
                (Axis::of_chunk(attribute, 0, aspect), limit.len() < CHUNK_BYTES)
            }
            Scalar::Time(limit) => (Axis::of_time(attribute, aspect), has_own_rank(limit)),
            Scalar::Null | Scalar::Bool(_) | Scalar::Other => return false,
        };
        let strict = matches!(predicate.test, Test::Greater | Test::Less);
        let floor = axis.rank(predicate.constant()) + Rank::from(exact && strict);
        self.bounds.push(Bound { axis, floor, predicate: bit });
        exact
    }

    /// A full chunk is both a key and a range, so that it is decided wherever the row rests.
    fn add_prefix(&mut self, prefix: &[u8], predicate: &'a Predicate, bit: Predicates) -> bool {
        let chunks = prefix.len().div_ceil(CHUNK_BYTES).max(1);
        for chunk in 0..chunks.min(MAX_CHUNKS) {
            let axis = |aspect| Axis::of_chunk(predicate.attribute, chunk, aspect);
            let free_bytes = ((chunk + 1) * CHUNK_BYTES).saturating_sub(prefix.len());
            if free_bytes == 0 && self.add_keyed(axis(key_aspect(predicate)), predicate) {
                continue;
            }
            let least = chunk_rank(prefix, chunk);
            let most = least | ((8 << (8 * free_bytes)) - 1);
            self.bounds.push(Bound { axis: axis(Aspect::Rising), floor: least, predicate: bit });
            self.bounds.push(Bound { axis: axis(Aspect::Falling), floor: -most, predicate: bit });
        }
        chunks <= MAX_CHUNKS
    }

    /// Of the needles in one attribute, only the rarest is a key. Every text that has a row's key
    /// pays for a visit to its region.
    fn keep_rarest_needles(&mut self) {
        let is_needle = |keyed: &Keyed| keyed.axis.aspect() == Aspect::Needle;
        if self.keyed.iter().filter(|keyed| is_needle(keyed)).count() < 2 {
            return;
        }
        let rated: SmallVec<[_; 4]> = self
            .keyed
            .iter()
            .filter(|it| is_needle(it))
            .map(|it| (it.axis, it.frequency(), it.bit))
            .collect();
        self.keyed.retain(|keyed| {
            let rivals = rated.iter().filter(|(axis, ..)| *axis == keyed.axis);
            rivals.min_by(|a, b| a.1.total_cmp(&b.1)).is_none_or(|&(.., bit)| bit == keyed.bit)
        });
    }
}

impl<'a> Keyed<'a> {
    pub fn keys(self) -> impl ExactSizeIterator<Item = Key> + 'a {
        self.predicate.constants.iter().map(move |constant| match constant.needle_id() {
            Some(id) => Key::numbered(id),
            None => self.attributes.key(self.axis, constant.scalar()),
        })
    }

    fn frequency(self) -> f64 {
        // The first few of a long list stand for the rest.
        let constants = &self.predicate.constants;
        let sample = &constants[..constants.len().min(8)];
        let ids = sample.iter().filter_map(Constant::needle_id);
        let needles = self.attributes.needles(self.predicate.attribute);
        let sum = needles.map_or(0.0, |needles| ids.map(|id| needles.frequency(id)).sum());
        sum * constants.len() as f64 / sample.len() as f64
    }
}

fn is_indexed(attribute: AttributeId, attributes: &Attributes) -> bool {
    Axis::exists_for(attribute)
        && attributes.derived(attribute).is_none_or(|derived| derived.is_shared_by(MIN_SHARING))
}

fn key_aspect(predicate: &Predicate) -> Aspect {
    match predicate.sense {
        Sense::Some => Aspect::Values,
        _ if predicate.admits_null() => Aspect::Nullable,
        _ => Aspect::Value,
    }
}

/// Times rank by their nanoseconds, and those beyond the years 1678 to 2261 share the last ranks.
fn has_own_rank(time: Timestamp) -> bool {
    time.as_nanosecond().abs() < i128::from(Rank::MAX - 1)
}
