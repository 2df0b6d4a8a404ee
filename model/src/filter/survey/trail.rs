//! Paths that can lead through every element of an array.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::RawValue;
use crate::filter::ast::{AttributePath, Step};
use crate::filter::print;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Trail {
    pub name: SmolStr,
    pub legs: Vec<Leg>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Leg {
    Name(SmolStr),
    Index(usize),
    /// Every element, as the variable of `ANY` or `EVERY` stands for.
    Each,
}

impl Trail {
    pub fn of(path: &AttributePath) -> Self {
        Self { name: path.name.clone(), legs: Vec::new() }.along(&path.steps)
    }

    /// The trail whose legs, from the top of an event, are these.
    pub fn from_legs(legs: &[Leg]) -> Option<Self> {
        let [Leg::Name(name), rest @ ..] = legs else { return None };
        Some(Self { name: name.clone(), legs: rest.to_vec() })
    }

    pub fn along(mut self, steps: &[Step]) -> Self {
        self.legs.extend(steps.iter().map(|step| match step {
            Step::Name(name) => Leg::Name(name.clone()),
            Step::Index(index) => Leg::Index(*index),
        }));
        self
    }

    pub fn into_elements(mut self) -> Self {
        self.legs.push(Leg::Each);
        self
    }

    /// Calls `each` with the values at its end, given the value of its first name.
    pub fn values<'a>(&self, top: RawValue<'a>, each: &mut impl FnMut(RawValue<'a>)) {
        follow(&self.legs, top, each);
    }
}

fn follow<'a>(legs: &[Leg], value: RawValue<'a>, each: &mut impl FnMut(RawValue<'a>)) {
    let Some((leg, rest)) = legs.split_first() else { return each(value) };
    let mut elements = value.as_array().into_iter().flat_map(|array| array.raw_values());
    let child = match leg {
        Leg::Name(name) => value.as_object().and_then(|object| object.get_raw(name)),
        Leg::Index(index) => elements.nth(*index),
        Leg::Each => return elements.for_each(|element| follow(rest, element, each)),
    };
    if let Some(child) = child {
        follow(rest, child, each);
    }
}

impl fmt::Display for Trail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print::name(&self.name).fmt(f)?;
        self.legs.iter().try_for_each(|leg| match leg {
            Leg::Name(name) => write!(f, ".{}", print::name(name)),
            Leg::Index(index) => write!(f, "[{index}]"),
            Leg::Each => f.write_str("[*]"),
        })
    }
}
