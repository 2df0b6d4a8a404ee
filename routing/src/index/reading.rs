//! The values that an event has for an index's attributes, taken in one pass.

use std::cell::Cell;
use std::mem;

use bfsiena_model::{EventRef, Number, Object, RawValue, Value};

use super::attributes::{AttributeId, Attributes, EVENT, TOPIC};
use super::axis::{Axis, Key, NO_RANK, Rank, Subject, number_rank};
use super::terms::Predicate;
use crate::normal::{Scalar, Test};

/// The shapes remembered for each object in an event.
const MAX_PLANS: usize = 16;

/// The values of one event. It borrows nothing, so that it can be kept for the next.
#[derive(Default)]
pub(super) struct Reading {
    /// By attribute.
    slots: Vec<Slot>,
    /// The slots that are not absent.
    present: Vec<AttributeId>,
    /// Zero until a bucket asks for it.
    sieve: Cell<u64>,
}

#[derive(Clone, Copy)]
struct Slot {
    content: Content,
    /// On the rising axis of numbers.
    rank: Rank,
}

const ABSENT: Slot = Slot { content: Content::Absent, rank: NO_RANK };

#[derive(Clone, Copy)]
enum Content {
    Absent,
    Bool(bool),
    Number(Number),
    /// A range of the record.
    Text(u32, u32),
    Other,
}

/// Where attributes lie in the shapes seen lately: by the object's attribute, the latest first.
#[derive(Default)]
pub(super) struct Plans(Vec<Vec<Plan>>);

#[derive(Default)]
struct Plan {
    /// The version of the attributes that it was made for.
    version: u64,
    shape: Vec<u8>,
    /// Each attribute, after the number of values to skip before it.
    steps: Vec<(usize, AttributeId)>,
}

/// An event with its reading.
pub(super) struct ReadEvent<'a> {
    pub event: EventRef<'a>,
    pub reading: &'a Reading,
    pub attributes: &'a Attributes,
}

impl Reading {
    /// Reads an event, and returns whether its topic is reserved.
    #[inline]
    pub fn read(
        &mut self,
        event: EventRef<'_>,
        attributes: &Attributes,
        plans: &mut Plans,
    ) -> bool {
        for attribute in self.present.drain(..) {
            self.slots[attribute as usize] = ABSENT;
        }
        if self.slots.len() < attributes.end() {
            self.slots.resize(attributes.end(), ABSENT);
            plans.0.resize_with(plans.0.len().max(attributes.end()), Vec::new);
        }
        self.sieve.set(0);

        let mut reader = Reader { reading: self, record: event.record(), attributes, plans };
        reader.object(EVENT, event.attributes());
        let envelope = event.envelope();
        if envelope.shape().is_empty() {
            return false;
        }
        let Some(topic) = envelope.get_raw("topic").and_then(RawValue::text) else { return false };
        reader.set(TOPIC, reader.text(topic));
        topic.starts_with(b"$")
    }
}

struct Reader<'a> {
    reading: &'a mut Reading,
    record: &'a [u8],
    attributes: &'a Attributes,
    plans: &'a mut Plans,
}

impl Reader<'_> {
    #[inline(always)]
    fn object(&mut self, id: AttributeId, object: Object<'_>) {
        if !self.attributes.has_named_children(id) {
            return;
        }
        // Taken out, since nested objects need theirs meanwhile.
        let mut plans = mem::take(&mut self.plans.0[id as usize]);
        if !plans.first().is_some_and(|plan| plan.fits(object, self.attributes)) {
            bring_forward(&mut plans, id, object, self.attributes);
        }
        let mut values = object.raw_values();
        for &(skip, attribute) in &plans[0].steps {
            let Some(value) = values.nth(skip) else { break };
            self.value(attribute, value);
        }
        self.plans.0[id as usize] = plans;
    }

    #[inline(always)]
    fn value(&mut self, id: AttributeId, value: RawValue<'_>) {
        if let Some(text) = value.text() {
            self.set(id, self.text(text));
        } else if let Some(number) = value.number() {
            self.set(id, Content::Number(number));
        } else {
            self.other_value(id, value.decode());
        }
    }

    #[inline(never)]
    fn other_value(&mut self, id: AttributeId, value: Value<'_>) {
        match value {
            Value::Null => return,
            Value::Bool(truth) => return self.set(id, Content::Bool(truth)),
            Value::Object(object) => self.object(id, object),
            Value::Array(array) => {
                let (mut values, mut next) = (array.raw_values(), 0);
                for (index, element) in self.attributes.elements(id) {
                    let Some(value) = values.nth(index - next) else { break };
                    self.value(element, value);
                    next = index + 1;
                }
            }
            _ => {}
        }
        self.set(id, Content::Other);
    }

    #[inline]
    fn text(&self, text: &[u8]) -> Content {
        let start = text.as_ptr().addr() - self.record.as_ptr().addr();
        Content::Text(start as u32, (start + text.len()) as u32)
    }

    #[inline(always)]
    fn set(&mut self, id: AttributeId, content: Content) {
        let rank = if let Content::Number(n) = content { number_rank(n.as_f64()) } else { NO_RANK };
        self.reading.slots[id as usize] = Slot { content, rank };
        self.reading.present.push(id);
    }
}

impl Plan {
    #[inline]
    fn fits(&self, object: Object<'_>, attributes: &Attributes) -> bool {
        self.version == attributes.version() && self.shape == object.shape()
    }
}

/// Puts the plan for `object` first. A new one takes the place of the one unused for longest.
#[cold]
fn bring_forward(plans: &mut Vec<Plan>, id: AttributeId, object: Object, attributes: &Attributes) {
    if let Some(at) = plans.iter().position(|plan| plan.fits(object, attributes)) {
        return plans[..=at].rotate_right(1);
    }
    if plans.len() < MAX_PLANS {
        plans.push(Plan::default());
    }
    plans.rotate_right(1);
    let plan = &mut plans[0];
    plan.version = attributes.version();
    object.shape().clone_into(&mut plan.shape);
    plan.steps.clear();
    let mut skip = 0;
    for name in object.raw_names() {
        match attributes.child(id, name) {
            Some(attribute) => plan.steps.push((mem::take(&mut skip), attribute)),
            None => skip += 1,
        }
    }
}

impl ReadEvent<'_> {
    #[inline]
    pub fn satisfies(&self, predicate: &Predicate) -> bool {
        if predicate.test == Test::Contains {
            return self.elements(predicate.attribute).any(|it| it == predicate.constant());
        }
        self.value(predicate.attribute).is_some_and(|it| predicate.admits(it) != predicate.negated)
    }

    /// Out of line, so that the loops over numeric axes stay small.
    #[inline(never)]
    fn text_rank(&self, axis: Axis) -> Rank {
        self.value(axis.attribute()).map_or(NO_RANK, |value| axis.rank(value))
    }
}

impl Subject for ReadEvent<'_> {
    #[inline]
    fn attributes(&self) -> &[AttributeId] {
        &self.reading.present
    }

    #[inline]
    fn value(&self, attribute: AttributeId) -> Option<Scalar<'_>> {
        Some(match self.reading.slots[attribute as usize].content {
            Content::Absent => return None,
            Content::Bool(truth) => Scalar::Bool(truth),
            Content::Number(number) => Scalar::Number(number),
            Content::Text(start, end) => {
                Scalar::Text(self.event.record().get(start as usize..end as usize)?)
            }
            Content::Other => Scalar::Other,
        })
    }

    fn elements(&self, attribute: AttributeId) -> impl Iterator<Item = Scalar<'_>> {
        let array = match self.attributes.get(attribute, self.event) {
            Some(Value::Array(array)) => Some(array),
            _ => None,
        };
        array.into_iter().flat_map(|array| array.raw_values()).filter_map(Scalar::of)
    }

    #[inline(always)]
    fn rank(&self, axis: Axis) -> Rank {
        match axis.chunk() {
            None => axis.orient(self.reading.slots[axis.attribute() as usize].rank),
            Some(_) => self.text_rank(axis),
        }
    }

    #[inline]
    fn sieve(&self) -> u64 {
        if self.reading.sieve.get() == 0 {
            let bits = |&id: &AttributeId| Some(Key::of(self.value(id)?).sieve_bits(id));
            let sieve = self.attributes().iter().filter_map(bits).fold(0, |all, bits| all | bits);
            self.reading.sieve.set(sieve);
        }
        self.reading.sieve.get()
    }
}
