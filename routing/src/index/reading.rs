//! The values that an event has for an index's paths, taken in one pass.

use std::mem;

use bfsiena_model::{EventRef, Input, Known, Number, Object, RawValue, Value};

use super::axis::{NO_RANK, Rank, number_rank};
use super::paths::{EVENT, PathId, Paths, TOPIC};
use crate::normal::Scalar;

/// The shapes remembered for each object in an event.
const MAX_PLANS: usize = 16;

/// The values of one event. It borrows nothing, so that it can be kept for the next.
#[derive(Default)]
pub(super) struct Reading {
    /// By path.
    slots: Vec<Slot>,
    /// The slots that are not absent.
    present: Vec<PathId>,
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
    steps: Vec<(usize, PathId)>,
}

/// The inputs of one program, in a reading.
#[derive(Clone, Copy)]
pub(super) struct Inputs<'a> {
    event: EventRef<'a>,
    reading: &'a Reading,
    paths: &'a [PathId],
}

impl Reading {
    /// Reads an event, and returns whether its topic is reserved.
    #[inline]
    pub fn read(&mut self, event: EventRef<'_>, paths: &Paths, plans: &mut Plans) -> bool {
        for attribute in self.present.drain(..) {
            self.slots[attribute as usize] = ABSENT;
        }
        if self.slots.len() < paths.end() {
            self.slots.resize(paths.end(), ABSENT);
            plans.0.resize_with(plans.0.len().max(paths.end()), Vec::new);
        }

        let mut reader = Reader { reading: self, record: event.record(), paths, plans };
        reader.object(EVENT, event.attributes());
        let envelope = event.envelope();
        if envelope.shape().is_empty() {
            return false;
        }
        let Some(topic) = envelope.get_raw("topic").and_then(RawValue::text) else { return false };
        reader.set(TOPIC, reader.text(topic));
        topic.starts_with(b"$")
    }

    #[inline]
    pub fn present(&self) -> &[PathId] {
        &self.present
    }

    /// `event` is the one that was read.
    #[inline]
    pub fn value<'a>(&self, event: EventRef<'a>, path: PathId) -> Scalar<'a> {
        match self.slots[path as usize].content {
            Content::Absent => Scalar::Null,
            Content::Bool(truth) => Scalar::Bool(truth),
            Content::Number(number) => Scalar::Number(number),
            Content::Text(start, end) => {
                event.record().get(start as usize..end as usize).map_or(Scalar::Null, Scalar::Text)
            }
            Content::Other => Scalar::Other,
        }
    }

    /// On the rising axis of numbers.
    #[inline(always)]
    pub fn rank(&self, path: PathId) -> Rank {
        self.slots[path as usize].rank
    }

    #[inline]
    pub fn inputs<'a>(&'a self, event: EventRef<'a>, paths: &'a [PathId]) -> Inputs<'a> {
        Inputs { event, reading: self, paths }
    }
}

struct Reader<'a> {
    reading: &'a mut Reading,
    record: &'a [u8],
    paths: &'a Paths,
    plans: &'a mut Plans,
}

impl Reader<'_> {
    #[inline(always)]
    fn object(&mut self, id: PathId, object: Object<'_>) {
        if !self.paths.has_named_children(id) {
            return;
        }
        // Taken out, since nested objects need theirs meanwhile.
        let mut plans = mem::take(&mut self.plans.0[id as usize]);
        if !plans.first().is_some_and(|plan| plan.fits(object, self.paths)) {
            bring_forward(&mut plans, id, object, self.paths);
        }
        let mut values = object.raw_values();
        for &(skip, attribute) in &plans[0].steps {
            let Some(value) = values.nth(skip) else { break };
            self.value(attribute, value);
        }
        self.plans.0[id as usize] = plans;
    }

    #[inline(always)]
    fn value(&mut self, id: PathId, value: RawValue<'_>) {
        if let Some(text) = value.text() {
            self.set(id, self.text(text));
        } else if let Some(number) = value.number() {
            self.set(id, Content::Number(number));
        } else {
            self.other_value(id, value.decode());
        }
    }

    #[inline(never)]
    fn other_value(&mut self, id: PathId, value: Value<'_>) {
        match value {
            Value::Null => return,
            Value::Bool(truth) => return self.set(id, Content::Bool(truth)),
            Value::Object(object) => self.object(id, object),
            Value::Array(array) => {
                let (mut values, mut next) = (array.raw_values(), 0);
                for (index, element) in self.paths.elements(id) {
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
    fn set(&mut self, id: PathId, content: Content) {
        let rank = if let Content::Number(n) = content { number_rank(n.as_f64()) } else { NO_RANK };
        self.reading.slots[id as usize] = Slot { content, rank };
        self.reading.present.push(id);
    }
}

impl Plan {
    #[inline]
    fn fits(&self, object: Object<'_>, paths: &Paths) -> bool {
        self.version == paths.version() && self.shape == object.shape()
    }
}

/// Puts the plan for `object` first. A new one takes the place of the one unused for longest.
#[cold]
fn bring_forward(plans: &mut Vec<Plan>, id: PathId, object: Object, paths: &Paths) {
    if let Some(at) = plans.iter().position(|plan| plan.fits(object, paths)) {
        return plans[..=at].rotate_right(1);
    }
    if plans.len() < MAX_PLANS {
        plans.push(Plan::default());
    }
    plans.rotate_right(1);
    let plan = &mut plans[0];
    plan.version = paths.version();
    object.shape().clone_into(&mut plan.shape);
    plan.steps.clear();
    let mut skip = 0;
    for name in object.raw_names() {
        match paths.child(id, name) {
            Some(attribute) => plan.steps.push((mem::take(&mut skip), attribute)),
            None => skip += 1,
        }
    }
}

impl<'a> Known<'a> for Inputs<'a> {
    #[inline]
    fn input(self, at: usize) -> Option<Input<'a>> {
        match self.reading.value(self.event, self.paths[at]) {
            Scalar::Null => Some(Input::Null),
            Scalar::Number(number) => Some(Input::Number(number)),
            Scalar::Text(text) => Some(Input::Text(text)),
            Scalar::Bool(_) | Scalar::Time(_) | Scalar::Other => None,
        }
    }
}
