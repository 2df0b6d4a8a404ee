//! Whether a place lies in a polygon.
//!
//! An edge is straight in longitude and latitude, as in GeoJSON, and takes the short way round the
//! earth. A ring's longitudes are stored so that they run on past the date line, and a place is
//! tried at each of its longitudes that fall among them.

use std::ops::RangeInclusive;

use robust::{Coord, orient2d};

use super::read::{self, AreaError, Fault};
use super::{Bounds, Coordinate, Point};
use crate::filter::limits::MAX_POLYGON_VERTICES;
use crate::filter::memory::{Memory, memory};

/// A long ring notes the longitudes of each run of so many edges, and skips the runs beside a place.
const RUN_EDGES: usize = 32;

/// A side can only be meant to cross the date line if both its ends lie beyond this longitude.
const DATE_LINE_DEGREES: f64 = 150.0;
/// A ring beyond this latitude that goes round the earth can only be meant to.
const POLAR_DEGREES: f64 = 45.0;
/// The most pairs of a hole's vertex and an outline's edge that are tried for one area.
const MAX_HOLE_STEPS: usize = 1 << 24;

/// One or more polygons, with their holes.
#[derive(Clone, Debug)]
pub struct Area {
    /// Each outline is followed by its holes.
    rings: Box<[Ring]>,
}

#[derive(Clone, Debug)]
struct Ring {
    /// The last is the first again, or a turn of the earth from it.
    vertices: Box<[Point]>,
    /// The longitudes of each run of edges, if there are several runs.
    runs: Box<[RangeInclusive<f64>]>,
    lon: RangeInclusive<f64>,
    is_hole: bool,
    /// A ring that goes round the earth holds the nearer pole.
    pole: Option<Pole>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Pole {
    North,
    South,
}

#[derive(PartialEq)]
enum Side {
    Inside,
    Border,
    Outside,
}

impl Area {
    /// Reads WKT or GeoJSON.
    pub fn parse(text: &str) -> Result<Self, AreaError> {
        let polygons = read::polygons(text)?;
        if polygons.iter().flatten().map(Vec::len).sum::<usize>() > MAX_POLYGON_VERTICES {
            return Err(AreaError::TooLarge);
        }
        let mut rings = Vec::new();
        for (at, vertices) in polygons.into_iter().flat_map(|it| it.into_iter().enumerate()) {
            let ring = Ring::new(vertices, at > 0);
            rings.push(ring.map_err(|fault| AreaError::Ring { ring: rings.len() + 1, fault })?);
        }
        check_holes(&rings)?;
        if rings.is_empty() { Err(AreaError::Empty) } else { Ok(Self { rings: rings.into() }) }
    }

    /// Whether `point` is inside or on the border.
    pub fn contains(&self, point: Point) -> bool {
        self.rings.chunk_by(|_, next| next.is_hole).any(|polygon| {
            polygon[0].side(point) != Side::Outside
                && polygon[1..].iter().all(|hole| hole.side(point) != Side::Inside)
        })
    }

    /// Boxes that hold all of it.
    pub fn bounds(&self) -> Vec<Bounds> {
        let outlines = self.rings.iter().filter(|ring| !ring.is_hole);
        let boxes = outlines.map(|ring| {
            let (south, north) = span(ring.vertices.iter().map(|it| it.lat)).into_inner();
            let lat = match ring.pole {
                Some(Pole::North) => south..=90.0,
                Some(Pole::South) => -90.0..=north,
                None => south..=north,
            };
            Bounds::wrapped(lat, ring.lon.clone())
        });
        boxes.flatten().collect()
    }

    /// The memory that a test reads first, or else next.
    pub(crate) fn memory(&self, is_first: bool) -> Memory {
        if is_first { memory(&self.rings) } else { memory(&self.rings[0].vertices) }
    }

    pub(crate) fn vertex_count(&self) -> usize {
        self.rings.iter().map(|ring| ring.vertices.len()).sum()
    }
}

impl Ring {
    fn new(mut vertices: Vec<Point>, is_hole: bool) -> Result<Self, Fault> {
        // Maps that scroll sideways write longitudes beyond the date line.
        let is_valid = |it: &Point| Coordinate::Latitude.admits(it.lat) && it.lon.abs() <= 360.0;
        if let Some(at) = vertices.iter().position(|vertex| !is_valid(vertex)) {
            let Point { lat, lon } = vertices[at];
            return Err(Fault::Coordinates { vertex: at + 1, lon, lat });
        } else if vertices.len() < 4 {
            return Err(Fault::TooShort);
        } else if vertices.first() != vertices.last() {
            return Err(Fault::Open);
        }
        let doubtful = doubtful_side(&vertices);
        let turns = unwrap_longitudes(&mut vertices);
        let circles_pole = turns != 0.0 && vertices.iter().all(|it| it.lat.abs() >= POLAR_DEGREES);
        if let Some(at) = doubtful.filter(|_| !circles_pole) {
            return Err(Fault::Wide { vertex: at + 1 });
        }
        let lon = span(vertices.iter().map(|vertex| vertex.lon));
        if turns.abs() > 1.0 || *lon.start() < -540.0 || *lon.end() > 540.0 {
            return Err(Fault::Winding);
        }
        let pole = (turns != 0.0).then(|| {
            let edges = vertices.array_windows();
            let north_of_equator: f64 = edges.map(|[a, b]| (a.lat + b.lat) * (b.lon - a.lon)).sum();
            if north_of_equator * turns >= 0.0 { Pole::North } else { Pole::South }
        });
        let runs = runs(&vertices).map(|run| span(run.iter().map(|vertex| vertex.lon)));
        let runs = runs.filter(|_| vertices.len() > RUN_EDGES + 1).collect();
        Ok(Self { vertices: vertices.into(), runs, lon, is_hole, pole })
    }

    /// Counts the edges between `point` and the north pole.
    fn side(&self, point: Point) -> Side {
        let coord = |point: Point| Coord { x: point.lon, y: point.lat };
        let mut is_inside = self.pole == Some(Pole::North);
        for lon in [point.lon, point.lon - 360.0, point.lon + 360.0] {
            if !self.lon.contains(&lon) {
                continue;
            }
            let is_near = |at: usize| self.runs.get(at).is_none_or(|run| run.contains(&lon));
            let near = runs(&self.vertices).enumerate().filter(|&(at, _)| is_near(at));
            for &[a, b] in near.flat_map(|(_, run)| run.array_windows()) {
                let (west, east) = if a.lon <= b.lon { (a, b) } else { (b, a) };
                if lon < west.lon || lon > east.lon {
                    continue;
                }
                let north_of_edge =
                    orient2d(coord(west), coord(east), coord(Point { lon, ..point }));
                if north_of_edge == 0.0 && span([a.lat, b.lat].into_iter()).contains(&point.lat) {
                    return Side::Border;
                }
                // A vertex counts for the edge to its east alone.
                is_inside ^= north_of_edge < 0.0 && lon < east.lon;
            }
        }
        if is_inside { Side::Inside } else { Side::Outside }
    }
}

/// Finds a side of more than 180° as written that may not be meant to cross the date line.
fn doubtful_side(vertices: &[Point]) -> Option<usize> {
    let (south, north) = span(vertices.iter().map(|vertex| vertex.lat)).into_inner();
    vertices.array_windows().position(|[a, b]| {
        let ends = [a.lon.abs(), b.lon.abs()];
        // A tall ring, such as from -179 to 179 and -85 to 85, is likely most of the earth.
        let crosses =
            north - south <= 90.0 && ends.iter().all(|it| (DATE_LINE_DEGREES..=180.0).contains(it));
        (b.lon - a.lon).abs() > 180.0 && !crosses && ends != [180.0; 2]
    })
}

/// A second ring outside the first is nearly always meant as a second polygon. Where trying every
/// vertex would hold up a broker, evenly spaced ones are tried.
fn check_holes(rings: &[Ring]) -> Result<(), AreaError> {
    let size = |rings: &[Ring]| rings.iter().map(|ring| ring.vertices.len()).sum::<usize>();
    let polygons = rings.chunk_by(|_, next| next.is_hole);
    let steps = polygons.clone().map(|it| size(&it[..1]).saturating_mul(size(&it[1..])));
    let stride = steps.fold(0, usize::saturating_add).div_ceil(MAX_HOLE_STEPS).max(1);
    let mut first = 1;
    for polygon in polygons {
        let holes = polygon.iter().zip(first..).skip(1);
        let vertices =
            holes.flat_map(|(hole, ring)| hole.vertices.iter().map(move |&it| (it, ring)));
        let mut tried = vertices.step_by(stride);
        if let Some((_, ring)) = tried.find(|&(it, _)| polygon[0].side(it) == Side::Outside) {
            return Err(AreaError::Ring { ring, fault: Fault::StrayHole });
        }
        first += polygon.len();
    }
    Ok(())
}

/// Moves vertices by whole turns so that each edge takes the short way, and returns the turns that
/// the ring then makes round the earth.
fn unwrap_longitudes(vertices: &mut [Point]) -> f64 {
    // A ring whose only long edges run from -180 to 180 was drawn on a flat map of the whole earth.
    let is_flat = |[a, b]: &[Point; 2]| {
        (b.lon - a.lon).abs() <= 180.0 || a.lon.abs() == 180.0 && b.lon.abs() == 180.0
    };
    if vertices.array_windows().all(is_flat) {
        return 0.0;
    }
    let (mut turns, mut last_lon) = (0.0, vertices[0].lon);
    for vertex in vertices {
        let step = vertex.lon - last_lon;
        if step.abs() > 180.0 {
            turns -= (step / 360.0).round();
        }
        last_lon = vertex.lon;
        vertex.lon += 360.0 * turns;
    }
    turns
}

/// The vertices of each run of edges.
fn runs(vertices: &[Point]) -> impl Iterator<Item = &[Point]> {
    let last = vertices.len() - 1;
    (0..last).step_by(RUN_EDGES).map(move |first| &vertices[first..=last.min(first + RUN_EDGES)])
}

fn span(values: impl Iterator<Item = f64> + Clone) -> RangeInclusive<f64> {
    values.clone().fold(f64::INFINITY, f64::min)..=values.fold(f64::NEG_INFINITY, f64::max)
}
