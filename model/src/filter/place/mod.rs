//! Places on the earth: `distance`, `in_polygon`, and the boxes by which an index finds them.
//!
//! The sines come from `libm` and not from the platform, so that all brokers agree to the last bit.

mod polygon;
mod read;

use std::ops::RangeInclusive;

use libm::{asin, atan2, cos, sin};

pub use polygon::Area;

/// The mean radius, as the IUGG defines it.
const EARTH_RADIUS_M: f64 = 6_371_008.8;

/// Boxes are wider by this than they should need to be, which is far more than rounding takes.
const MARGIN_DEGREES: f64 = 1e-6;

/// A place, in degrees.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    lat: f64,
    lon: f64,
}

/// The places between two parallels and two meridians. It does not cross the date line.
#[derive(Clone, Debug, PartialEq)]
pub struct Bounds {
    /// In degrees north.
    pub lat: RangeInclusive<f64>,
    /// In degrees east.
    pub lon: RangeInclusive<f64>,
}

/// One of the two numbers of a [`Point`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coordinate {
    Latitude,
    Longitude,
}

impl Coordinate {
    /// In the order of the functions' arguments.
    pub const BOTH: [Self; 2] = [Self::Latitude, Self::Longitude];

    pub fn admits(self, degrees: f64) -> bool {
        degrees.abs() <= if self == Self::Latitude { 90.0 } else { 180.0 }
    }

    /// Completes "x is not ...".
    pub fn description(self) -> &'static str {
        match self {
            Self::Latitude => "a latitude, which is from -90 to 90",
            Self::Longitude => "a longitude, which is from -180 to 180",
        }
    }
}

impl Point {
    /// `None` if there is no such place.
    pub fn new(lat: f64, lon: f64) -> Option<Self> {
        (Coordinate::Latitude.admits(lat) && Coordinate::Longitude.admits(lon))
            .then_some(Self { lat, lon })
    }

    /// The length of the shortest way on the sphere, by the haversine.
    pub fn metres_to(self, other: Self) -> f64 {
        let haversine = |degrees: f64| {
            let sine = sin(degrees.to_radians() / 2.0);
            sine * sine
        };
        let parallels = cos(self.lat.to_radians()) * cos(other.lat.to_radians());
        let share = haversine(other.lat - self.lat) + parallels * haversine(other.lon - self.lon);
        let share = share.min(1.0);
        2.0 * EARTH_RADIUS_M * atan2(share.sqrt(), (1.0 - share).sqrt())
    }

    /// Boxes that hold every place within `metres`.
    pub fn bounds_within(self, metres: f64) -> Vec<Bounds> {
        let radius = (metres.max(0.0) / EARTH_RADIUS_M).to_degrees() + MARGIN_DEGREES;
        // A circle over a pole reaches every meridian.
        let reach = match self.lat.abs() + radius < 90.0 {
            true => asin((sin(radius.to_radians()) / cos(self.lat.to_radians())).min(1.0)),
            false => std::f64::consts::PI,
        };
        let (lat, reach) = (self.lat - radius..=self.lat + radius, reach.to_degrees());
        Bounds::wrapped(lat, self.lon - reach..=self.lon + reach)
    }
}

impl Bounds {
    /// One box, or two if the longitudes run over the date line.
    fn wrapped(lat: RangeInclusive<f64>, lon: RangeInclusive<f64>) -> Vec<Self> {
        let (west, east) = (lon.start() - MARGIN_DEGREES, lon.end() + MARGIN_DEGREES);
        if east - west >= 360.0 {
            return vec![Self { lat, lon: -180.0..=180.0 }];
        }
        let turned =
            [-360.0, 0.0, 360.0].map(|by| (west + by).max(-180.0)..=(east + by).min(180.0));
        let within = turned.into_iter().filter(|lon| !lon.is_empty());
        within.map(|lon| Self { lat: lat.clone(), lon }).collect()
    }
}
