//! Ten measurements, and alarms for when three of them are all too high or too low.

use std::fmt;

use bfsiena_model::{EventError, Writer};
use fastrand::Rng;

use super::{Generator, admitted_share, distinct_below, selectivity};

const ATTRIBUTES: usize = 10;

/// Measurements run from minus this to this.
const EXTENT: i32 = 1_000_000;

pub(super) struct OneSided {
    /// The mean share of events that one bound admits.
    bound_share: f64,
}

/// Each measurement and then its negative, so that the scan has only one kind of comparison.
pub(super) type Signed = [i32; 2 * ATTRIBUTES];

/// Three places in a [`Signed`], and what each must exceed.
pub(super) struct Alarm {
    places: [u8; 3],
    limits: [i32; 3],
}

impl OneSided {
    pub fn new(filters: usize) -> Self {
        Self { bound_share: selectivity(filters).cbrt() }
    }
}

impl Generator for OneSided {
    type Filter = Alarm;
    type Event = Signed;

    fn filter(&self, rng: &mut Rng) -> Alarm {
        let attributes = distinct_below(ATTRIBUTES, 3, rng);
        let places = [0, 1, 2].map(|at| 2 * attributes[at] as u8 + rng.u8(..2));
        let shares = [(); 3].map(|()| admitted_share(self.bound_share, rng));
        Alarm { places, limits: shares.map(|it| ((1.0 - 2.0 * it) * f64::from(EXTENT)) as i32) }
    }

    fn event(&self, rng: &mut Rng) -> Signed {
        let values = [(); ATTRIBUTES].map(|()| rng.i32(-EXTENT..=EXTENT));
        std::array::from_fn(|place| [1, -1][place % 2] * values[place / 2])
    }

    fn write(event: &Signed, writer: &mut Writer, _: &mut Rng) -> Result<(), EventError> {
        for (attribute, &value) in event.iter().step_by(2).enumerate() {
            writer.name(&format!("m{attribute}"));
            writer.int(value.into());
        }
        Ok(())
    }

    fn matches(Alarm { places, limits }: &Alarm, event: &Signed) -> bool {
        (0..3).all(|at| event[usize::from(places[at])] > limits[at])
    }
}

impl fmt::Display for Alarm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (and, (place, limit)) in
            ["", " AND ", " AND "].into_iter().zip(self.places.into_iter().zip(self.limits))
        {
            match place % 2 {
                0 => write!(f, "{and}m{} > {limit}", place / 2)?,
                _ => write!(f, "{and}m{} < {}", place / 2, -limit)?,
            }
        }
        Ok(())
    }
}
