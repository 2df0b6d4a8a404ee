use fastrand::Rng;

use super::*;
use crate::ast::{Area, Bounds, Point};
use crate::{MAX_POLYGON_VERTICES, attr, location};

/// Places are longitude and latitude, as in the polygon.
#[track_caller]
fn check_polygon(polygon: &str, inside: &[(f64, f64)], outside: &[(f64, f64)]) {
    let filter = location(attr("lat"), attr("lon")).in_polygon(polygon).build().unwrap();
    let at = |&(lon, lat): &(f64, f64)| event(&format!(r#"{{"lat": {lat}, "lon": {lon}}}"#));
    for place in inside {
        assert!(filter.matches(&at(place)), "{place:?} is inside");
        assert!(holds(&Area::parse(polygon).unwrap().bounds(), place.1, place.0), "{place:?}");
    }
    outside.iter().for_each(|place| check(&at(place), FALSE, &[filter.text()]));
}

fn holds(boxes: &[Bounds], lat: f64, lon: f64) -> bool {
    boxes.iter().any(|it| it.lat.contains(&lat) && it.lon.contains(&lon))
}

#[test]
fn the_border_is_inside_and_holes_are_not() {
    let inside = [(1., 1.), (0., 0.), (5., 0.), (0., 7.), (10., 10.), (4., 5.), (21., 0.5)];
    let outside = [(5., 5.), (-1., 5.), (0., 11.), (10., -1.), (15., 0.), (20.5, 1.)];
    let wkt = "MULTIPOLYGON(((0 0, 10 0, 10 10, 0 10, 0 0), (4 4, 6 4, 6 6, 4 6, 4 4)),
        ((20 0, 22 0, 22 2, 20 0)))";
    let geometry = r#"{"type": "MultiPolygon", "coordinates": [
        [[[0, 0], [0, 10], [10, 10], [10, 0], [0, 0]], [[4, 4], [6, 4], [6, 6], [4, 6], [4, 4]]],
        [[[20, 0, 5], [22, 0, 5], [22, 2, 5], [20, 0, 5]]]]}"#;
    let feature = format!(r#"{{"type": "Feature", "properties": null, "geometry": {geometry}}}"#);
    let collection = format!(r#"{{"type": "FeatureCollection", "features": [{feature}]}}"#);
    for polygon in [
        wkt,
        &wkt.to_lowercase(),
        &format!("SRID=4326;{wkt}"),
        geometry,
        &feature,
        &format!("\u{feff}{collection}\r\n"),
    ] {
        check_polygon(polygon, &inside, &outside);
    }
}

#[test]
fn polygons_cross_the_date_line_however_they_are_written() {
    let inside = [(175., 0.), (180., 0.), (-180., 0.), (-175., 0.), (-170., 10.)];
    let outside = [(0., 0.), (169., 0.), (-169., 0.), (180., 11.)];
    for polygon in [
        "POLYGON((170 -10, -170 -10, -170 10, 170 10, 170 -10))",
        "POLYGON((-170 -10, -170 10, 170 10, 170 -10, -170 -10))",
        "POLYGON((170 -10, 190 -10, 190 10, 170 10, 170 -10))",
        "MULTIPOLYGON(((170 -10, 180 -10, 180 10, 170 10, 170 -10)),
            ((-180 -10, -170 -10, -170 10, -180 10, -180 -10)))",
    ] {
        check_polygon(polygon, &inside, &outside);
    }
    let holed = "POLYGON((170 -9, -170 -9, -170 9, 170 9, 170 -9), (-179 -1, 179 -1, 179 1, -179 1, -179 -1))";
    check_polygon(holed, &[(178., 0.), (-179., 0.)], &[(180., 0.), (-179.5, 0.)]);
}

#[test]
fn polygons_hold_a_pole_or_a_belt() {
    let arctic = "POLYGON((0 70, 120 70, -120 70, 0 70))";
    check_polygon(
        arctic,
        &[(0., 80.), (180., 71.), (-60., 90.), (50., 70.)],
        &[(0., 69.), (9., -80.)],
    );
    let antarctic =
        "POLYGON((0 -70, 120 -70, -120 -70, 0 -70), (10 -85, 130 -85, -110 -85, 10 -85))";
    check_polygon(antarctic, &[(0., -80.), (-180., -80.)], &[(10., -86.), (0., -90.), (0., 80.)]);
    let tropics = "POLYGON((-180 -23, 180 -23, 180 23, -180 23, -180 -23))";
    check_polygon(tropics, &[(0., 0.), (180., 0.), (-179., 22.)], &[(0., 24.), (180., -24.)]);
}

#[test]
fn a_long_ring_is_searched_in_runs_and_limited() {
    let saw = |teeth: usize| {
        let edge = (0..teeth).map(|n| format!("{} {},", n % 100, 1 + n % 2));
        format!("POLYGON((0 0,{}99 0,0 0))", edge.collect::<String>())
    };
    let tips = Vec::from_iter((0..100).map(|n| (f64::from(n), f64::from(1 + n % 2))));
    let above = Vec::from_iter(tips.iter().map(|&(lon, lat)| (lon, lat + 0.01)));
    check_polygon(&saw(100), &tips, &above);
    let error = Area::parse(&saw(MAX_POLYGON_VERTICES)).unwrap_err();
    assert!(error.to_string().contains("more than the limit"), "{error}");
}

#[test]
fn distances() {
    let e = event(r#"{"lat": 0, "lon": 179.5, "far": 200, "text": "0"}"#);
    // A degree of a great circle is 111,195.08 m.
    check(&e, TRUE, &["round(distance(lat, lon, 0, -179.5)) = 111195"]);
    check(&e, TRUE, &["round(distance(89.5, 0, 89.5, 180)) = 111195"]);
    check(&e, TRUE, &["round(distance(lat, lon, 0, -0.5) / 180) = 111195"]);
    check(&e, TRUE, &["distance(lat, lon, lat, lon) = 0"]);
    check(&e, UNKNOWN, &["distance(lat, far, 0, 0) > 0", "distance(text, lon, 0, 0) > 0"]);
    let explanation = parse("distance(lon, lat, 0, 0) > 0").explain(&e).to_string();
    assert!(explanation.contains("lon is not a latitude"), "{explanation}");
    assert!(location(attr("a"), attr("b")).distance_to(f64::NAN, 0.0).lt(1).build().is_err());
}

#[test]
fn the_bounds_of_a_circle_hold_all_of_it() {
    for seed in 0..50_000 {
        let mut rng = Rng::with_seed(seed);
        let mut degrees = |most: f64| match rng.u8(..4) {
            0 => [-most, most][rng.usize(..2)] * (1.0 - rng.f64().powi(20)),
            _ => most * (2.0 * rng.f64() - 1.0),
        };
        let [centre, (lat, lon)] = [(); 2].map(|()| (degrees(90.0), degrees(180.0)));
        let centre = Point::new(centre.0, centre.1).unwrap();
        let metres = Point::new(lat, lon).unwrap().metres_to(centre);
        assert!(holds(&centre.bounds_within(metres), lat, lon), "seed {seed}");
    }
}
