//! Some of the names that events have had, from which to tell what a mistaken one was meant to be.

use std::collections::BTreeSet;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::trail::{Leg, Trail};
use crate::{Object, RawValue};

/// Events that are read whatever their top-level names, since nested ones may differ.
const FIRST_EVENTS: u32 = 64;
/// How many values are looked at in all, and so the most names.
const MAX_VISITS: u32 = 16_384;
const MAX_NAMES: usize = 2048;
const MAX_DEPTH: usize = 8;
const FIRST_ELEMENTS: usize = 4;
/// Comparing two names takes quadratic time.
const MAX_NAME_BYTES: usize = 64;

/// A bounded collection of the paths in events. A path that is not here may still have occurred.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Names {
    /// Each leads from the top of an event, and through arrays by [`Leg::Each`].
    paths: BTreeSet<Vec<Leg>>,
    #[serde(skip)]
    effort: Effort,
}

#[derive(Clone, Default)]
struct Effort {
    events: u32,
    visits: u32,
    last_shape: Vec<u8>,
    shapes: HashSet<Box<[u8]>>,
}

/// The choice that `name` is most likely a misspelling of, if any is near enough.
pub fn nearest<'a>(name: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let lowercase = name.to_lowercase();
    let (distance, choice) = choices
        .into_iter()
        .filter(|choice| name.len().max(choice.len()) <= MAX_NAME_BYTES)
        .map(|choice| (strsim::osa_distance(&lowercase, &choice.to_lowercase()), choice))
        .min_by_key(|&(distance, _)| distance)?;
    (distance <= (name.len() + 1) / 3).then_some(choice)
}

impl Names {
    /// Notes the paths of one of the first events, or of one whose top-level names are new.
    pub fn learn(&mut self, attributes: Object<'_>) {
        let (effort, shape) = (&mut self.effort, attributes.shape());
        let is_early = effort.events < FIRST_EVENTS && effort.visits < MAX_VISITS / 2;
        if effort.visits >= MAX_VISITS || !is_early && effort.last_shape == shape {
            return;
        }
        shape.clone_into(&mut effort.last_shape);
        if is_early || !effort.shapes.contains(shape) {
            effort.events += 1;
            // Charging for its size bounds the memory of the shapes that are kept.
            effort.visits += (shape.len() / MAX_NAME_BYTES) as u32;
            effort.shapes.insert(shape.into());
            self.object(attributes, &mut Vec::new());
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        let room = MAX_NAMES.saturating_sub(self.paths.len());
        self.paths.extend(other.paths.into_iter().take(room));
    }

    pub(super) fn has(&self, trail: &Trail) -> bool {
        self.paths.contains(&general(trail))
    }

    /// A path that differs only in case, in spaces at its ends, or in whether its dots are steps.
    pub(super) fn respelt(&self, trail: &Trail) -> Option<Trail> {
        let wanted = general(trail);
        let flat = flatten(&wanted);
        let found = self.paths.iter().find(|path| **path != wanted && flatten(path) == flat)?;
        Trail::from_legs(found)
    }

    /// The trail with its first unknown name corrected, or else one with its last name elsewhere.
    pub(super) fn near(&self, trail: &Trail) -> Option<Trail> {
        let mut path = general(trail);
        let last = flatten(&path[path.len() - 1..]);
        let is_moved = |other: &&Vec<Leg>| {
            matches!(other.last(), Some(Leg::Name(_))) && flatten(&other[other.len() - 1..]) == last
        };
        let depth = self.known_depth(&path);
        let Some(Leg::Name(name)) = path.get(depth) else { return None };
        if let Some(moved) = self.paths.iter().filter(is_moved).min_by_key(|other| other.len()) {
            return Trail::from_legs(moved);
        }
        let choices = self.children(&path[..depth]);
        let abridged = || choices.iter().copied().find(|choice| begins_alike(name, choice));
        path[depth] = Leg::Name(nearest(name, choices.iter().copied()).or_else(abridged)?.into());
        Trail::from_legs(&path)
    }

    /// The names that stand where the trail's first unknown one would.
    pub(super) fn beside(&self, trail: &Trail) -> Vec<&str> {
        let path = general(trail);
        self.children(&path[..self.known_depth(&path)])
    }

    fn known_depth(&self, path: &[Leg]) -> usize {
        (1..=path.len()).take_while(|&depth| self.paths.contains(&path[..depth])).count()
    }

    fn children(&self, parent: &[Leg]) -> Vec<&str> {
        let names = self.paths.iter().filter_map(|path| match path.strip_prefix(parent)? {
            [Leg::Name(name)] => Some(name.as_str()),
            _ => None,
        });
        names.collect()
    }

    fn object(&mut self, object: Object<'_>, path: &mut Vec<Leg>) {
        for (name, value) in object.raw_names().zip(object.raw_values()) {
            if self.effort.visits >= MAX_VISITS {
                return;
            }
            self.effort.visits += 1;
            if let Some(name) = str::from_utf8(name).ok().filter(|it| it.len() <= MAX_NAME_BYTES) {
                self.value(Leg::Name(name.into()), value, path);
            }
        }
    }

    fn value(&mut self, leg: Leg, value: RawValue<'_>, path: &mut Vec<Leg>) {
        if path.len() == MAX_DEPTH || self.effort.visits > MAX_VISITS {
            return;
        }
        path.push(leg);
        if self.paths.len() < MAX_NAMES && !self.paths.contains(path) {
            self.paths.insert(path.clone());
        }
        if let Some(object) = value.as_object() {
            self.object(object, path);
        } else if let Some(array) = value.as_array() {
            for element in array.raw_values().take(FIRST_ELEMENTS) {
                self.effort.visits += 1;
                self.value(Leg::Each, element, path);
            }
        }
        path.pop();
    }
}

/// The trail as [`Names`] would hold it.
fn general(trail: &Trail) -> Vec<Leg> {
    let legs = trail.legs.iter().map(|leg| match leg {
        Leg::Index(_) => Leg::Each,
        _ => leg.clone(),
    });
    [Leg::Name(trail.name.clone())].into_iter().chain(legs).collect()
}

/// Whether one name is the start of the other, as `temp` is of `temperature`.
fn begins_alike(a: &str, b: &str) -> bool {
    let (a, b) = (a.to_lowercase(), b.to_lowercase());
    a.len().min(b.len()) >= 3 && (a.starts_with(&b) || b.starts_with(&a))
}

fn flatten(path: &[Leg]) -> String {
    let parts = path.iter().map(|leg| match leg {
        Leg::Name(name) => name.trim().to_lowercase(),
        _ => "[]".into(),
    });
    parts.collect::<Vec<_>>().join(".")
}
