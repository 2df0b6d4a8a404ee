//! Polygons from WKT and GeoJSON.

use geojson::{GeoJson, Geometry, GeometryValue};
use wkt::Wkt;

use super::Point;
use crate::filter::limits::MAX_POLYGON_VERTICES;

/// An outline, and then its holes. Nothing is checked yet.
type Polygon = Vec<Vec<Point>>;

/// Why some text is not an area.
#[derive(Debug, thiserror::Error)]
pub enum AreaError {
    #[error("the polygon is not valid WKT: {0}")]
    Wkt(&'static str),
    #[error("the polygon is not valid GeoJSON: {0}")]
    GeoJson(serde_json::Error),
    #[error("this is not a polygon or a multipolygon")]
    OtherShape,
    /// It is counted from 1.
    #[error("member {0} of the collection is not a polygon or a multipolygon")]
    OtherMember(usize),
    #[error("the polygon must be in degrees of longitude and latitude, which is SRID 4326")]
    OtherSystem,
    #[error("the polygon is empty")]
    Empty,
    #[error("the polygon has more than the limit of {MAX_POLYGON_VERTICES} vertices")]
    TooLarge,
    /// The ring is counted from 1, through all polygons.
    #[error("ring {ring} of the polygon {fault}")]
    Ring { ring: usize, fault: Fault },
}

/// What is wrong with a ring.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("has no place on earth as vertex {vertex}: longitude {lon}, latitude {lat}")]
    Coordinates { vertex: usize, lon: f64, lat: f64 },
    #[error("has fewer than three corners and the first again")]
    TooShort,
    #[error("does not end where it starts")]
    Open,
    #[error("winds round the earth more than once")]
    Winding,
    #[error("could go east or west from vertex {vertex}; give that side a vertex in between")]
    Wide { vertex: usize },
    #[error("is a hole, but reaches outside its outline; write several areas as a MULTIPOLYGON")]
    StrayHole,
}

pub(super) fn polygons(text: &str) -> Result<Vec<Polygon>, AreaError> {
    // A file that is pasted whole may bring its byte order mark.
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.starts_with('{') { from_geojson(text) } else { from_wkt(text) }
}

fn from_wkt(text: &str) -> Result<Vec<Polygon>, AreaError> {
    // PostGIS names the system of coordinates first.
    let text = match text.split_once(';') {
        Some((system, shape)) if system.eq_ignore_ascii_case("SRID=4326") => shape.trim_start(),
        Some((system, _)) if system.to_ascii_uppercase().starts_with("SRID=") => {
            return Err(AreaError::OtherSystem);
        }
        _ => text,
    };
    // The reader recurses through collections without a limit.
    let is = |word: &str| text.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word));
    if !is("POLYGON") && !is("MULTIPOLYGON") {
        return Err(AreaError::OtherShape);
    }
    let vertex = text.rsplit_once('(').and_then(|(_, ring)| ring.split(',').next());
    let has_height = vertex.is_some_and(|it| it.split_whitespace().count() > 2);
    let is_marked = text.split('(').next().is_some_and(|it| it[1..].contains(['Z', 'z', 'M', 'm']));
    if has_height && !is_marked {
        return Err(AreaError::Wkt("a third coordinate needs a Z, as in POLYGON Z((...))"));
    }
    let polygons = match text.parse().map_err(AreaError::Wkt)? {
        Wkt::Polygon(polygon) => vec![polygon],
        Wkt::MultiPolygon(several) => several.into_inner().0,
        _ => return Err(AreaError::OtherShape),
    };
    // It also ignores whatever follows the shape, such as a hole after a parenthesis too many.
    let mut depth = 0;
    let is_end = |byte| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth == 0 && byte == b')'
    };
    if text.bytes().position(is_end).is_some_and(|end| end + 1 < text.len()) {
        return Err(AreaError::Wkt("there is more after its last parenthesis"));
    }
    let ring = |ring: &wkt::types::LineString<f64>| {
        ring.coords().iter().map(|it| Point { lat: it.y, lon: it.x }).collect()
    };
    Ok(polygons.iter().map(|polygon| polygon.rings().iter().map(ring).collect()).collect())
}

fn from_geojson(text: &str) -> Result<Vec<Polygon>, AreaError> {
    let geometries: Vec<Option<Geometry>> =
        match serde_json::from_str(text).map_err(AreaError::GeoJson)? {
            GeoJson::Geometry(Geometry {
                value: GeometryValue::GeometryCollection { geometries },
                ..
            }) => geometries.into_iter().map(Some).collect(),
            GeoJson::Geometry(geometry) => vec![Some(geometry)],
            GeoJson::Feature(feature) => vec![feature.geometry],
            GeoJson::FeatureCollection(all) => all.into_iter().map(|it| it.geometry).collect(),
        };
    let (mut polygons, count) = (Vec::new(), geometries.len());
    for (geometry, member) in geometries.into_iter().zip(1..) {
        match geometry.map(|geometry| geometry.value) {
            Some(GeometryValue::Polygon { coordinates }) => polygons.push(coordinates),
            Some(GeometryValue::MultiPolygon { coordinates }) => polygons.extend(coordinates),
            _ if count > 1 => return Err(AreaError::OtherMember(member)),
            _ => return Err(AreaError::OtherShape),
        }
    }
    let point = |position: &geojson::Position| {
        let [lon, lat] = [0, 1].map(|at| position.as_slice().get(at).copied().unwrap_or(f64::NAN));
        Point { lat, lon }
    };
    let ring = |ring: &Vec<geojson::Position>| ring.iter().map(point).collect();
    Ok(polygons.iter().map(|polygon| polygon.iter().map(ring).collect()).collect())
}
