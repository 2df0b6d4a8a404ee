//! Finds the names that no event has, and the types that never agree with a filter's.
//!
//! ```text
//! expressions -> expect -> Survey::observe, for each event -> Findings -> doubt
//! ```
//!
//! One event that meets an expectation settles it, and a survey whose expectations are all settled
//! looks at no further event. So a filter that fits its events pays only for the first few.
//! Text that may hold numbers or times is watched for longer, by `hazard`.

mod doubt;
mod expect;
pub(super) mod hazard;
mod names;
#[cfg(test)]
mod tests;
mod trail;

use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub use self::doubt::{Doubt, Wording};
pub use self::expect::Expectations;
use self::expect::{Expectation, Types, Want};
use self::hazard::{Hazards, WATCHED_EVENTS};
pub use self::names::{Names, nearest};
use super::{Datum, Type, function};
use crate::time::{Look, Reading};
use crate::{EventRef, Object, RawValue};

/// How long after the first event of a live input it is time to say what has not been seen.
pub const LIVE_PATIENCE: Duration = Duration::from_secs(3);

/// Compares events with what some expressions expect of them.
pub struct Survey {
    expectations: Vec<Expectation>,
    findings: Findings,
    hazards: Hazards,
    /// How many more events the hazards are watched for.
    watch_left: u64,
    /// The expectations that no event has met, by the top-level name that they begin with.
    open: HashMap<Box<[u8]>, Vec<usize>>,
    /// The names of the last event, which are usually those of the next.
    shape: Vec<u8>,
    /// The open expectations that events of this shape can meet, each after its name's position.
    awaited: Vec<(usize, usize)>,
}

/// What a survey has seen. It holds names and types, and never a value.
#[derive(Default, Serialize, Deserialize)]
pub struct Findings {
    events: u64,
    /// One for each expectation.
    seen: Vec<Seen>,
    names: Names,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Seen {
    is_met: bool,
    types: Types,
    /// The types of the attribute that it is compared with.
    other_types: Types,
    /// Whether `CAST` would have given some value the wanted type.
    can_cast: bool,
    /// Whether its first text was a time.
    #[serde(default)]
    is_time: bool,
}

impl Survey {
    /// A survey that has seen no event.
    pub fn new(expectations: &Expectations) -> Self {
        let hazards = expectations.hazards.clone();
        let watch_left = if hazards.is_empty() { 0 } else { WATCHED_EVENTS };
        let expectations: Vec<_> = expectations.iter().cloned().collect();
        let mut open = HashMap::<_, Vec<_>>::default();
        for (index, expectation) in expectations.iter().enumerate() {
            open.entry(expectation.trail.name.as_bytes().into()).or_default().push(index);
        }
        let seen = vec![Seen::default(); expectations.len()];
        let findings = Findings { seen, ..Findings::default() };
        Self {
            expectations,
            findings,
            hazards,
            watch_left,
            open,
            shape: Vec::new(),
            awaited: Vec::new(),
        }
    }

    /// Whether no further event can change the outcome.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.open.is_empty() && self.watch_left == 0
    }

    /// How many events it looked at before it was settled.
    pub fn events(&self) -> u64 {
        self.findings.events
    }

    /// Takes one event into account.
    #[inline]
    pub fn observe(&mut self, event: EventRef<'_>) {
        if !self.is_settled() {
            self.examine(event.attributes());
        }
    }

    /// What it has seen, for a survey of the same expectations elsewhere.
    pub fn into_findings(self) -> Findings {
        self.findings
    }

    /// Adds what a survey of the same expectations has seen of other events.
    pub fn merge(&mut self, other: Findings) {
        let Findings { events, seen, names } = &mut self.findings;
        if other.seen.len() != seen.len() {
            return;
        }
        *events = events.saturating_add(other.events);
        names.merge(other.names);
        for (seen, other) in seen.iter_mut().zip(other.seen) {
            seen.is_met |= other.is_met;
            seen.can_cast |= other.can_cast;
            seen.is_time |= other.is_time;
            seen.types.add_all(other.types);
            seen.other_types.add_all(other.other_types);
        }
    }

    fn examine(&mut self, attributes: Object<'_>) {
        self.findings.events += 1;
        if self.watch_left > 0 {
            self.watch_left -= 1;
            self.hazards.observe(attributes);
        }
        if self.open.is_empty() {
            return;
        }
        self.findings.names.learn(attributes);
        if attributes.shape() != self.shape {
            attributes.shape().clone_into(&mut self.shape);
            self.awaited.clear();
            for (position, name) in attributes.raw_names().enumerate() {
                let indexes = self.open.get(name).into_iter().flatten();
                self.awaited.extend(indexes.map(|&index| (position, index)));
            }
        }
        let Self { expectations, findings, open, awaited, .. } = self;
        let mut values = attributes.raw_values().enumerate().peekable();
        awaited.retain(|&(position, index)| {
            while values.next_if(|&(at, _)| at < position).is_some() {}
            let Some(&(_, top)) = values.peek() else { return true };
            let (expectation, seen) = (&expectations[index], &mut findings.seen[index]);
            seen.take(expectation, top, attributes);
            let name = expectation.trail.name.as_bytes();
            if seen.is_met
                && let Some(indexes) = open.get_mut(name)
            {
                indexes.retain(|&other| other != index);
                if indexes.is_empty() {
                    open.remove(name);
                }
            }
            !seen.is_met
        });
    }
}

impl Seen {
    /// `top` is the value of the name that the expectation's trail begins with.
    fn take(&mut self, expectation: &Expectation, top: RawValue<'_>, attributes: Object<'_>) {
        let Expectation { trail, want } = expectation;
        let format = if let Want::TimeIn(spelling) = want { spelling.parse().ok() } else { None };
        let reading = Reading { format, zone: None };
        trail.values(top, &mut |value| {
            let value = Datum::from_raw(value);
            if let Datum::String(text) = &value
                && !self.types.has(Type::String)
            {
                self.is_time = Look::of(text).is_some() || reading.ranked(text).is_some();
            }
            self.types.add(value.type_of());
            match want {
                Want::Nothing | Want::Presence => self.is_met = true,
                Want::OneOf(wanted) if wanted.has(value.type_of()) => self.is_met = true,
                Want::OneOf(wanted) => {
                    self.can_cast = self.can_cast || can_cast(value, wanted.first());
                }
                Want::Castable(to) => self.is_met = self.is_met || can_cast(value, *to),
                Want::TimeIn(_) => {
                    self.is_met = self.is_met || function::to_time(&value, &reading).is_some();
                }
                Want::TypeOf(_) => {}
            }
        });
        if let Want::TypeOf(other) = want
            && let Some(top) = attributes.get_raw(&other.name)
        {
            other.values(top, &mut |value| self.other_types.add(Datum::from_raw(value).type_of()));
            self.is_met = self.types.agrees_with(self.other_types);
        }
    }
}

fn can_cast(value: Datum<'_>, wanted: Type) -> bool {
    wanted.cast().is_some_and(|to| function::cast(value, to).is_some())
}
