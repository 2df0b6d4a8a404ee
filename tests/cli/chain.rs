//! Events cross the brokers a, b and c: only those that are wanted, unchanged and in order. What
//! is wanted is worked out here, without the product's readers and filters.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::network::{Broker, link};

const STRONG_AND_SHALLOW: &str = "properties.mag >= 2.5 AND geometry.coordinates[2] < 70";

#[test]
fn generated_earthquakes_are_filtered_at_the_source() {
    let mut random = fastrand::Rng::with_seed(1);
    let feature = |id| {
        let mag = (id % 50 != 0).then(|| f64::from(random.i8(-10..70)) / 10.0);
        json!({
            "type": "Feature",
            "properties": { "mag": mag, "place": format!("{id} km from Ísafjörður") },
            "geometry": { "coordinates": [random.f64(), random.f64(), random.u8(..140)] },
            "id": id,
        })
    };
    let features: Vec<_> = (0..5000).map(feature).collect();
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("quakes.geojson");
    let collection = json!({ "type": "FeatureCollection", "features": features });
    fs::write(&file, collection.to_string()).unwrap();
    check_earthquakes(&file);
}

#[test]
#[ignore = "reads $BFSIENA_SHARED/data"]
fn real_data_of_earthquakes_is_filtered_at_the_source() {
    let file = shared_data("usgs-earthquakes.geojson");
    check_earthquakes(&file);
}

#[test]
#[ignore = "reads $BFSIENA_SHARED/data"]
fn real_data_of_flights_needs_no_options() {
    let file = shared_data("bts-flights-20k.json");
    let mut flights: Vec<Value> = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    flights.retain(|flight| flight["origin"] == "SFO" && flight["delay"].as_i64() > Some(30));
    check_crossing("edge", &file, "origin = 'SFO' AND delay > 30", &flights);
}

#[test]
#[ignore = "reads $BFSIENA_SHARED/data"]
fn real_data_of_tables_needs_no_options() {
    for (name, column, least) in [
        ("nab-machine-temperature.csv", "value", 100.0),
        ("nyc-airport-weather.csv", "wind_gust", 30.0),
    ] {
        let file = shared_data(name);
        let mut rows = read_plain_csv(&file);
        rows.retain(|row| row[column].as_f64() >= Some(least));
        check_crossing("edge", &file, &format!("{column} >= {least}"), &rows);
    }
}

fn check_earthquakes(file: &Path) {
    let collection: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let mut features = collection["features"].as_array().unwrap().clone();
    features.retain(|feature| {
        let depth = feature["geometry"]["coordinates"][2].as_f64();
        feature["properties"]["mag"].as_f64() >= Some(2.5) && depth.is_some_and(|km| km < 70.0)
    });
    for routing in ["edge", "edge-predicates", "content"] {
        check_crossing(routing, file, STRONG_AND_SHALLOW, &features);
    }
}

fn check_crossing(routing: &str, file: &Path, filter: &str, wanted: &[Value]) {
    let count = wanted.len();
    assert!(count > 0);
    let [a, b, c] = Broker::chain(["a", "b", "c"], &["--routing", routing]);
    let subscriber = c.subscribe(&[filter]);
    a.publish(&[file.to_str().unwrap()], "").check(0, &[], &[]);
    subscriber.printed(count);

    let ended = subscriber.stop();
    assert_eq!((ended.status, &*ended.stderr, ended.stdout.lines().count()), (0, "ready\n", count));
    for (line, event) in ended.stdout.lines().zip(wanted) {
        // As text, because objects are equal in any order.
        assert_eq!(serde_json::from_str::<Value>(line).unwrap().to_string(), event.to_string());
    }

    let (a, b, c) = (a.status(), b.status(), c.status());
    assert_eq!(link(&a, "b")["events_out"], count, "{routing}");
    assert_eq!(link(&b, "a")["events_in"], count, "{routing}");
    assert_eq!(link(&c, "b")["events_in"], count, "{routing}");
    assert_eq!(link(&b, "a")["events_out"], 0, "{routing}");
    assert_eq!(b["events_matched"], if routing == "content" { count } else { 0 }, "{routing}");
}

/// Enough for tables without quotes, in which `NA` only stands for a number.
fn read_plain_csv(file: &Path) -> Vec<Value> {
    let text = fs::read_to_string(file).unwrap();
    let mut rows = text.lines().map(|line| line.split(','));
    let header = rows.next().unwrap();
    let value = |cell: &str| match cell {
        "NA" => Value::Null,
        _ => serde_json::from_str(cell).unwrap_or_else(|_| cell.into()),
    };
    rows.map(|cells| header.clone().zip(cells.map(value)).collect()).collect()
}

/// A test that calls this has `real_data` in its name, by which `.ci/run` can leave it out.
pub fn shared_data(name: &str) -> PathBuf {
    let shared = std::env::var_os("BFSIENA_SHARED").expect("set BFSIENA_SHARED");
    Path::new(&shared).join("data").join(name)
}
