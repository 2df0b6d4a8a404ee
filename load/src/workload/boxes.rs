//! Positions, and small boxes on the map.

use std::fmt;

use bfsiena_model::{EventError, Writer};
use fastrand::Rng;

use super::{Generator, selectivity, write_unread};

/// Latitude and longitude run from minus these to these.
const EXTENTS: [f64; 2] = [90.0, 180.0];

pub(super) struct Boxes {
    /// The mean side of a box, as a share of the map's.
    side: f64,
}

pub(super) struct Area {
    low: [f64; 2],
    high: [f64; 2],
}

impl Boxes {
    pub fn new(filters: usize) -> Self {
        Self { side: selectivity(filters).sqrt() }
    }
}

impl Generator for Boxes {
    type Filter = Area;
    type Event = [f64; 2];

    fn filter(&self, rng: &mut Rng) -> Area {
        let sides = [(); 2].map(|()| self.side * (0.5 + rng.f64()));
        let low = sides.map(|side| rng.f64() * (1.0 - side));
        Area { low: degrees(low), high: degrees([low[0] + sides[0], low[1] + sides[1]]) }
    }

    fn event(&self, rng: &mut Rng) -> [f64; 2] {
        degrees([rng.f64(), rng.f64()])
    }

    fn write(&[lat, lon]: &[f64; 2], writer: &mut Writer, rng: &mut Rng) -> Result<(), EventError> {
        write_unread(&["id", "fleet", "trip", "depot"], writer, rng)?;
        writer.name("lat");
        writer.float(lat)?;
        writer.name("lon");
        writer.float(lon)?;
        write_unread(&["load", "heading", "fuel", "zone"], writer, rng)
    }

    /// No short cuts: each comparison alone is a branch that cannot be predicted.
    fn matches(Area { low, high }: &Area, &[lat, lon]: &[f64; 2]) -> bool {
        (low[0] <= lat) & (low[1] <= lon) & (lat <= high[0]) & (lon <= high[1])
    }
}

impl fmt::Display for Area {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { low: [south, west], high: [north, east] } = self;
        write!(f, "lat BETWEEN {south} AND {north} AND lon BETWEEN {west} AND {east}")
    }
}

/// From shares of the map to degrees with five decimals.
fn degrees(shares: [f64; 2]) -> [f64; 2] {
    [0, 1].map(|axis| ((2.0 * shares[axis] - 1.0) * EXTENTS[axis] * 1e5).round() / 1e5)
}
