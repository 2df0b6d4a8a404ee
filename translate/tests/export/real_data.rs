//! The five kinds of query on real files, each as a batch job and as a streaming one.

use std::env;
use std::path::PathBuf;

use bfsiena_stream::Pipeline;

use crate::cluster::Case;
use crate::plans::{in_zone, live, query};

/// The file as `bfsiena match TRUE` prints it.
fn lines_of(file: PathBuf) -> String {
    let pipeline = Pipeline::new("convert");
    let rows = pipeline.read([file]).stream().collect();
    pipeline.run().unwrap();
    rows.take().iter().map(|row| format!("{row}\n")).collect()
}

#[track_caller]
fn check(file: &str, zone: &str, sql: &str, least_rows: usize) {
    let shared = env::var_os("BFSIENA_SHARED").expect("set BFSIENA_SHARED");
    let events = lines_of(PathBuf::from(shared).join("data").join(file));
    let batch = Case::new(in_zone(zone, query(sql)), &events).in_java().compare();
    let streaming = Case::new(in_zone(zone, live(sql)), &events).compare();
    println!("{file}: {batch} rows");
    assert!(batch == streaming && batch >= least_rows, "{batch} and {streaming} rows");
}

#[test]
#[ignore = "needs Flink and the shared data"]
fn filter() {
    let sql = "SELECT id, properties.mag, properties.felt, geometry.coordinates[2] / 2 AS half,
                      CAST(properties.time AS time) AS at
               FROM events
               WHERE properties.mag >= 2 AND properties.place NOT LIKE '%, CA'
                 AND (properties.felt IS NULL OR NOT properties.felt > 3)";
    check("usgs-earthquakes.geojson", "UTC", sql, 100);
}

#[test]
#[ignore = "needs Flink and the shared data"]
fn tumbling() {
    let sql = "SELECT origin, window_start, window_end, count(*) AS n, avg(delay) AS mean
               FROM events WHERE distance > 500
               GROUP BY origin, TUMBLE(date, '1d')
               HAVING n > 3 ORDER BY n DESC LIMIT 5";
    check("bts-flights-20k.json", "UTC", sql, 400);
}

#[test]
#[ignore = "needs Flink and the shared data"]
fn sliding() {
    let sql = "SELECT window_start, window_end, count(*) AS n, min(value) AS low,
                      max(value) AS high, avg(value) AS mean, median(value) AS middle
               FROM events GROUP BY HOP(timestamp, '6h', '1h')";
    check("nab-machine-temperature.csv", "+05:30", sql, 1000);
}

#[test]
#[ignore = "needs Flink and the shared data"]
fn session() {
    // Readings are an hour apart, so many are just one gap apart.
    let sql = "SELECT origin, window_start, window_end, count(*) AS n, max(wind_gust) AS gust
               FROM events WHERE precip > 0 GROUP BY origin, SESSION(time_hour, '2h')";
    check("nyc-airport-weather.csv", "America/New_York", sql, 100);
}

#[test]
#[ignore = "needs Flink and the shared data"]
fn interval_join() {
    let sql = "SELECT a.origin, a.date AS first, b.date AS second, b.delay - a.delay AS worse
               FROM events a JOIN events b
                 ON b.origin = a.destination AND b.date BETWEEN a.date AND a.date + INTERVAL 2 HOUR
               WHERE a.delay > 30 AND b.delay > a.delay / 2";
    check("bts-flights-20k.json", "UTC", sql, 100);
}
