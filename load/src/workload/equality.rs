//! Ten attributes with few values each, and filters that pin some of them.

use std::fmt;

use bfsiena_model::{EventError, Writer};
use fastrand::Rng;

use super::{Generator, distinct_below, selectivity};

/// Those with even numbers hold text, and the others integers.
const ATTRIBUTES: usize = 10;

pub(super) struct Equality {
    /// The number of values that an attribute has.
    domain: u8,
}

pub(super) struct Pattern {
    len: u8,
    /// An attribute and its three values, which for `=` are the same.
    tests: [(u8, [u8; 3]); 5],
}

impl Equality {
    pub fn new(filters: usize) -> Self {
        let error = |&domain: &u8| {
            // A test allows one and a half values on average.
            let share = 1.5 / f64::from(domain);
            let matched = (3..=5).map(|tests| share.powi(tests)).sum::<f64>() / 3.0;
            (matched - selectivity(filters)).abs()
        };
        Self { domain: (3..=u8::MAX).min_by(|a, b| error(a).total_cmp(&error(b))).unwrap_or(3) }
    }
}

impl Generator for Equality {
    type Filter = Pattern;
    type Event = [u8; ATTRIBUTES];

    fn filter(&self, rng: &mut Rng) -> Pattern {
        let mut pattern = Pattern { len: rng.u8(3..=5), tests: Default::default() };
        let attributes = distinct_below(ATTRIBUTES, pattern.len.into(), rng);
        for (test, attribute) in pattern.tests.iter_mut().zip(attributes) {
            let len = if rng.u8(..4) == 0 { 3 } else { 1 };
            let values = distinct_below(self.domain.into(), len, rng);
            *test = (attribute as u8, [0, 1, 2].map(|at| values[at % len] as u8));
        }
        pattern
    }

    fn event(&self, rng: &mut Rng) -> Self::Event {
        [(); ATTRIBUTES].map(|()| rng.u8(..self.domain))
    }

    fn write(event: &Self::Event, writer: &mut Writer, _: &mut Rng) -> Result<(), EventError> {
        for (attribute, &value) in event.iter().enumerate() {
            writer.name(&format!("a{attribute}"));
            match attribute % 2 {
                0 => writer.string(&format!("v{value}"))?,
                _ => writer.int(value.into()),
            }
        }
        Ok(())
    }

    fn matches(pattern: &Pattern, event: &Self::Event) -> bool {
        pattern.tests[..pattern.len.into()].iter().all(|&(attribute, [a, b, c])| {
            let value = event[usize::from(attribute)];
            (value == a) | (value == b) | (value == c)
        })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, (attribute, values)) in self.tests[..self.len.into()].iter().enumerate() {
            let and = if at == 0 { "" } else { " AND " };
            let [a, b, c] = values.map(|value| match attribute % 2 {
                0 => format!("'v{value}'"),
                _ => value.to_string(),
            });
            if a == b {
                write!(f, "{and}a{attribute} = {a}")?;
            } else {
                write!(f, "{and}a{attribute} IN ({a}, {b}, {c})")?;
            }
        }
        Ok(())
    }
}
