//! An event as the poset and its buckets see it. What has to be derived from its values is derived
//! when it is first asked for, and kept until the next event.

use std::ops::Range;

use bfsiena_model::EventRef;
use foldhash::{HashMap, HashSet};

use super::attributes::{AttributeId, Attributes, DERIVED, Derived};
use super::axis::{Aspect, Axis, Key, NO_RANK, Rank, Subject};
use super::codes::Code;
use super::needles::NeedleId;
use super::reading::Reading;
use super::terms::Predicate;
use crate::normal::{Constant, Scalar, Sense, Test};

/// Past this much derived text for one event, earlier values are forgotten.
const MAX_TEXT_BYTES: usize = 16 << 20;

/// Emptying a table takes time for all its room, so one that a large event has grown is cut back.
const MAX_KEPT_ENTRIES: usize = 1 << 10;

/// The codes that are remembered at once.
const CODE_PLACES: usize = 16;

/// An event with its reading.
pub(super) struct ReadEvent<'a> {
    pub event: EventRef<'a>,
    pub reading: &'a Reading,
    pub memo: &'a mut Memo,
    pub attributes: &'a Attributes,
}

/// What has been worked out for one event. It borrows nothing, so that it can be kept for the next.
#[derive(Default)]
pub(super) struct Memo {
    is_used: bool,
    /// No attribute is numbered 0 but the event itself, so that marks an empty place.
    codes: [(AttributeId, Code); CODE_PLACES],
    values: HashMap<AttributeId, Value>,
    text: Vec<u8>,
    /// For an attribute with many values, the highest rank on an axis.
    ranks: HashMap<Axis, Rank>,
    /// The attributes that have been searched, and the places of their needles in `needles`.
    searched: HashMap<AttributeId, Range<usize>>,
    /// The last one that was asked about.
    last_searched: AttributeId,
    needles: Vec<NeedleId>,
    found: HashSet<(AttributeId, NeedleId)>,
}

#[derive(Clone, Copy)]
enum Value {
    Plain(Scalar<'static>),
    /// A range of the memo's text.
    Text(usize, usize),
}

impl Memo {
    #[inline]
    pub fn clear(&mut self) {
        if self.is_used {
            self.clear_all();
        }
    }

    fn clear_all(&mut self) {
        self.is_used = false;
        self.codes = Default::default();
        self.values.clear();
        self.text.clear();
        self.ranks.clear();
        self.searched.clear();
        self.last_searched = 0;
        self.needles.clear();
        self.found.clear();
        if self.values.capacity().max(self.found.capacity()) > 4 * MAX_KEPT_ENTRIES {
            self.values.shrink_to(MAX_KEPT_ENTRIES);
            self.found.shrink_to(MAX_KEPT_ENTRIES);
        }
        self.text.shrink_to(64 * MAX_KEPT_ENTRIES);
    }

    fn keep(&mut self, value: Scalar<'_>) -> Value {
        Value::Plain(match value {
            Scalar::Text(text) => {
                if self.text.len() > MAX_TEXT_BYTES {
                    self.values.clear();
                    self.text.clear();
                }
                self.text.extend_from_slice(text);
                return Value::Text(self.text.len() - text.len(), self.text.len());
            }
            Scalar::Null => Scalar::Null,
            Scalar::Bool(truth) => Scalar::Bool(truth),
            Scalar::Number(number) => Scalar::Number(number),
            Scalar::Time(time) => Scalar::Time(time),
            Scalar::Other => Scalar::Other,
        })
    }
}

impl ReadEvent<'_> {
    #[inline]
    pub fn satisfies(&mut self, predicate: &Predicate) -> bool {
        let attribute = predicate.attribute;
        match (predicate.test, predicate.sense, self.attributes.derived(attribute)) {
            (Test::Needle(_), sense, _) => {
                let mut ids = predicate.constants.iter().filter_map(Constant::needle_id);
                match (ids.any(|id| self.has_needle(attribute, id)), sense) {
                    (false, Sense::Not) => self.value(attribute) != Scalar::Null,
                    (is_found, _) => is_found && sense != Sense::Not,
                }
            }
            (_, Sense::Some, Some(derived)) => {
                let mut is_admitted = false;
                derived.derivation.each_value(self.event, &mut |value| {
                    is_admitted = is_admitted || predicate.admits(Scalar::of(value));
                });
                is_admitted
            }
            // Nothing else will ask for it.
            (_, _, Some(Derived { uses: 1, derivation, inputs, .. })) => {
                let value = derivation.value(self.event, self.reading.inputs(self.event, inputs));
                predicate.holds(Scalar::of(&value))
            }
            _ => predicate.holds(self.value(attribute)),
        }
    }

    /// The value of an attribute that has only one.
    #[inline]
    fn value(&mut self, attribute: AttributeId) -> Scalar<'_> {
        if attribute & DERIVED == 0 {
            self.reading.value(self.event, attribute)
        } else {
            self.derive(attribute)
        }
    }

    #[inline(never)]
    fn derive(&mut self, attribute: AttributeId) -> Scalar<'_> {
        let known = self.memo.values.get(&attribute).copied();
        let value = known.or_else(|| {
            // A bucket keeps a column after its last row has gone, and the attribute with it.
            let Derived { derivation, inputs, .. } =
                self.attributes.derived(attribute).filter(|it| it.uses > 0)?;
            let value = derivation.value(self.event, self.reading.inputs(self.event, inputs));
            let value = self.memo.keep(Scalar::of(&value));
            self.memo.is_used = true;
            self.memo.values.insert(attribute, value);
            Some(value)
        });
        match value {
            Some(Value::Plain(value)) => value,
            Some(Value::Text(start, end)) => Scalar::Text(&self.memo.text[start..end]),
            None => Scalar::Null,
        }
    }

    /// Calls `each` with the one value of an attribute, or with each of many.
    fn each_value(&mut self, attribute: AttributeId, mut each: impl FnMut(Scalar<'_>)) {
        match self.attributes.derived(attribute).filter(|it| it.derivation.has_many()) {
            Some(many) => {
                many.derivation.each_value(self.event, &mut |value| each(Scalar::of(value)))
            }
            None => each(self.value(attribute)),
        }
    }

    /// Out of line, so that the loops over numeric axes stay small.
    #[inline(never)]
    fn other_rank(&mut self, axis: Axis) -> Rank {
        let attribute = axis.attribute();
        if !self.attributes.derived(attribute).is_some_and(|it| it.derivation.has_many()) {
            return axis.rank(self.value(attribute));
        }
        self.memo.ranks.get(&axis).copied().unwrap_or_else(|| {
            let mut highest = NO_RANK;
            self.each_value(attribute, |value| highest = highest.max(axis.rank(value)));
            self.memo.is_used = true;
            self.memo.ranks.insert(axis, highest);
            highest
        })
    }

    /// The places in the memo of the needles that an attribute has.
    fn search(&mut self, attribute: AttributeId) -> Range<usize> {
        self.memo.is_used = true;
        self.memo.last_searched = attribute;
        if let Some(known) = self.memo.searched.get(&attribute) {
            return known.clone();
        }
        let Some(sought) = self.attributes.needles(attribute) else { return 0..0 };
        // They are taken out, since the text may lie in the memo too.
        let mut needles = std::mem::take(&mut self.memo.needles);
        let mut found = std::mem::take(&mut self.memo.found);
        let first = needles.len();
        self.each_value(attribute, |value| {
            let Scalar::Text(text) = value else { return };
            sought
                .find(text, &mut |id| needles.extend(found.insert((attribute, id)).then_some(id)));
        });
        self.memo.searched.insert(attribute, first..needles.len());
        self.memo.needles = needles;
        self.memo.found = found;
        first..self.memo.needles.len()
    }
}

impl Subject for ReadEvent<'_> {
    #[inline]
    fn paths(&self) -> &[AttributeId] {
        self.reading.present()
    }

    #[inline(always)]
    fn key(&mut self, axis: Axis) -> Option<Key> {
        let attributes = self.attributes;
        match self.value(axis.attribute()) {
            Scalar::Null if axis.aspect() == Aspect::Value => None,
            value => Some(attributes.key(axis, value)),
        }
    }

    fn keys(&mut self, axis: Axis, mut each: impl FnMut(Key)) {
        let attributes = self.attributes;
        if axis.aspect() == Aspect::Needle {
            let found = self.search(axis.attribute());
            self.memo.needles[found].iter().for_each(|&id| each(Key::numbered(id)));
        } else {
            self.each_value(axis.attribute(), |value| each(attributes.key(axis, value)));
        }
    }

    #[inline(always)]
    fn rank(&mut self, axis: Axis) -> Rank {
        match axis.as_stored_number() {
            Some(path) => axis.orient(self.reading.rank(path)),
            None => self.other_rank(axis),
        }
    }

    #[inline]
    fn code(&mut self, attribute: AttributeId) -> Option<Code> {
        let place = (attribute ^ attribute >> 28) as usize % CODE_PLACES;
        if self.memo.codes[place].0 != attribute {
            let attributes = self.attributes;
            self.memo.codes[place] = (attribute, attributes.code(attribute, self.value(attribute)));
            self.memo.is_used = true;
        }
        Some(self.memo.codes[place].1)
    }

    #[inline]
    fn has_needle(&mut self, attribute: AttributeId, id: NeedleId) -> bool {
        if self.memo.last_searched != attribute {
            self.search(attribute);
        }
        self.memo.found.contains(&(attribute, id))
    }
}
