//! An event as the poset and its buckets see it. What has to be derived from its values is derived
//! when it is first asked for, and kept until the next event.

use std::mem;

use bfsiena_model::EventRef;
use foldhash::{HashMap, HashSet};

use super::attributes::{AttributeId, Attributes, DERIVED, Derived};
use super::axis::{Aspect, Axis, Key, NO_RANK, Rank, Subject};
use super::codes::Code;
use super::needles::{NeedleId, Search};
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
    /// The attributes whose search has begun, and their places in `searches`.
    searched: HashMap<AttributeId, usize>,
    /// The last one whose search was known to be over.
    last_searched: AttributeId,
    /// Those beyond the number of `searched` are spare.
    searches: Vec<Searched>,
    found: HashSet<(AttributeId, NeedleId)>,
}

#[derive(Default)]
struct Searched {
    search: Search,
    needles: Vec<NeedleId>,
    is_over: bool,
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
            (_, _, Some(derived)) => {
                self.test_derived(attribute, derived, |it| predicate.holds(it))
            }
            (_, _, None) => predicate.holds(self.reading.value(self.event, attribute)),
        }
    }

    /// Tests the one value of a derived attribute.
    #[inline]
    pub fn test_derived(
        &mut self,
        attribute: AttributeId,
        Derived { uses, derivation, inputs, .. }: &Derived,
        test: impl FnOnce(Scalar<'_>) -> bool,
    ) -> bool {
        // With one use, nothing else will ask for it.
        match uses {
            1 => derivation.with_value(self.event, self.reading.inputs(self.event, inputs), test),
            _ => test(self.derive(attribute)),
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
            let inputs = self.reading.inputs(self.event, inputs);
            let value = derivation.with_value(self.event, inputs, |value| self.memo.keep(value));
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
        if !self.attributes.has_many(attribute) {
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

    #[inline(never)]
    fn look_up_code(&mut self, attribute: AttributeId, place: usize) {
        let attributes = self.attributes;
        self.memo.codes[place] = (attribute, attributes.code(attribute, self.value(attribute)));
        self.memo.is_used = true;
    }

    /// Takes the first step of a search for the needles of an attribute, unless it has been taken.
    /// Returns its place in the memo.
    pub fn start_search(&mut self, attribute: AttributeId) -> usize {
        let next = self.memo.searched.len();
        let at = *self.memo.searched.entry(attribute).or_insert(next);
        if at == next {
            self.memo.is_used = true;
            self.memo.searches.resize_with(self.memo.searches.len().max(at + 1), Searched::default);
            let searched = &mut self.memo.searches[at];
            searched.search.abandon();
            searched.needles.clear();
            searched.is_over = self.attributes.has_many(attribute);
            self.search_texts(attribute, at, false);
        }
        at
    }

    /// Takes the second.
    pub fn continue_search(&mut self, attribute: AttributeId) {
        let at = self.start_search(attribute);
        if let Some(sought) = self.attributes.needles(attribute) {
            sought.look_up(&mut self.memo.searches[at].search);
        }
    }

    /// The needles that an attribute has.
    fn search(&mut self, attribute: AttributeId) -> &[NeedleId] {
        let at = self.start_search(attribute);
        if !mem::replace(&mut self.memo.searches[at].is_over, true) {
            self.search_texts(attribute, at, true);
        }
        self.memo.last_searched = attribute;
        &self.memo.searches[at].needles
    }

    /// Starts or finishes the search of one text. Of many, each is searched to the end.
    fn search_texts(&mut self, attribute: AttributeId, at: usize, finishes: bool) {
        let Some(sought) = self.attributes.needles(attribute) else { return };
        // They are taken out, since the text may lie in the memo too.
        let Searched { mut search, mut needles, is_over } = mem::take(&mut self.memo.searches[at]);
        let mut found = mem::take(&mut self.memo.found);
        let note = &mut |id| needles.extend(found.insert((attribute, id)).then_some(id));
        self.each_value(attribute, |value| match value {
            Scalar::Text(text) if finishes => sought.finish(text, &mut search, note),
            Scalar::Text(text) if is_over => sought.find(text, &mut search, note),
            Scalar::Text(text) => sought.start(text, &mut search, note),
            _ => {}
        });
        self.memo.searches[at] = Searched { search, needles, is_over };
        self.memo.found = found;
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
            self.search(axis.attribute()).iter().for_each(|&id| each(Key::numbered(id)));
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

    #[inline(always)]
    fn code(&mut self, attribute: AttributeId) -> Option<Code> {
        let place = (attribute ^ attribute >> 28) as usize % CODE_PLACES;
        if self.memo.codes[place].0 != attribute {
            self.look_up_code(attribute, place);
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
