//! Queries over real data agree with DuckDB. `BFSIENA_PYTHON` names a Python that has it.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::chain::shared_data;
use crate::process::run;

/// A file, and how DuckDB reads it, with each event's time as `ts`.
type Data = (&'static str, &'static str);

const FLIGHTS: Data = (
    "bts-flights-20k.json",
    "SELECT *, strptime(date, '%Y/%m/%d %H:%M') AS ts FROM read_json(FILE,
     columns = {date: 'TEXT', delay: 'INT', distance: 'INT', origin: 'TEXT', destination: 'TEXT'})",
);
const MACHINE: Data =
    ("nab-machine-temperature.csv", "SELECT *, timestamp AS ts FROM read_csv(FILE)");
const WEATHER: Data = (
    "nyc-airport-weather.csv",
    "SELECT *, time_hour::TIMESTAMP AS ts FROM read_csv(FILE, nullstr = 'NA', sample_size = -1)",
);
const QUAKES: Data = (
    "usgs-earthquakes.geojson",
    r#"SELECT *, make_timestamp(properties.time * 1000) AS ts
     FROM (SELECT unnest(from_json(content, '{"features": [{
         "properties": {"net": "TEXT", "mag": "DOUBLE", "time": "BIGINT", "place": "TEXT"},
         "geometry": {"coordinates": ["DOUBLE"]}}]}').features, max_depth := 2) FROM read_text(FILE))"#,
);

#[test]
#[ignore = "needs $BFSIENA_SHARED/data and DuckDB"]
fn tumbling_windows_with_every_exact_aggregate_on_real_data() {
    let aggregates = "count(*) AS n, count(wind_gust) AS gusts, count(DISTINCT wind_dir) AS ways,
        sum(precip) AS rain, min(temp) AS low, max(temp) AS high, avg(humid) AS mean,
        median(pressure) AS middle, stddev(dewp) AS spread";
    let ours = format!(
        "SELECT origin, window_start, {aggregates}, first(wind_gust) AS a, last(wind_gust) AS z
         FROM events GROUP BY origin, TUMBLE(time_hour, '1d')"
    );
    let theirs = format!(
        "SELECT origin, rfc(date_trunc('day', ts)) AS window_start, {aggregates},
         arg_min(wind_gust, ts) AS a, arg_max(wind_gust, ts) AS z
         FROM events GROUP BY 1, 2 ORDER BY 2, 1"
    );
    check(WEATHER, &[&ours], &theirs);
}

#[test]
#[ignore = "needs $BFSIENA_SHARED/data and DuckDB"]
fn the_top_of_each_window_on_real_data() {
    let ours = "SELECT origin, window_start, count(*) AS n, avg(delay) AS mean
        FROM events WHERE distance > 500 GROUP BY origin, TUMBLE(date, '1d')
        HAVING n > 3 ORDER BY mean DESC LIMIT 5";
    let theirs = "FROM (
            SELECT origin, rfc(date_trunc('day', ts)) AS window_start, count(*) AS n,
            avg(delay) AS mean FROM events WHERE distance > 500 GROUP BY 1, 2 HAVING n > 3)
        QUALIFY row_number() OVER (PARTITION BY window_start ORDER BY mean DESC, origin) <= 5
        ORDER BY window_start, mean DESC, origin";
    check(FLIGHTS, &[ours], theirs);
}

#[test]
#[ignore = "needs $BFSIENA_SHARED/data and DuckDB"]
fn hopping_windows_on_real_data() {
    let aggregates = "count(*) AS n, avg(value) AS mean, max(value) AS high, median(value) AS m";
    let ours = format!(
        "SELECT window_start, {aggregates} FROM events GROUP BY HOP(timestamp, '6h', '1h')"
    );
    let theirs = format!(
        "SELECT rfc(date_trunc('hour', ts) - to_hours(back)) AS window_start, {aggregates}
         FROM events, range(6) AS hops(back) GROUP BY 1 ORDER BY 1"
    );
    check(MACHINE, &[&ours], &theirs);
}

#[test]
#[ignore = "needs $BFSIENA_SHARED/data and DuckDB"]
fn sessions_of_unsorted_events_on_real_data() {
    let ours = "SELECT properties.net, count(*) AS n, max(properties.mag) AS mag
        FROM events GROUP BY properties.net, SESSION(properties.time, '30m')";
    let theirs = "WITH marked AS (
            SELECT properties.net AS net, properties.mag AS mag, ts,
            ts - lag(ts) OVER (PARTITION BY properties.net ORDER BY ts) >= INTERVAL 30 MINUTE AS is_new
            FROM events),
        numbered AS (
            SELECT *, sum(coalesce(is_new::INT, 0)) OVER (PARTITION BY net ORDER BY ts) AS run
            FROM marked)
        SELECT net, count(*) AS n, max(mag) AS mag FROM numbered
        GROUP BY net, run ORDER BY max(ts), net";
    check(QUAKES, &[ours], theirs);
}

#[test]
#[ignore = "needs $BFSIENA_SHARED/data and DuckDB"]
fn interval_joins_on_real_data() {
    for join in ["JOIN", "LEFT JOIN"] {
        let sql = |time| {
            format!(
                "SELECT a.origin, count(*) AS n, count(b.delay) AS pairs, sum(b.delay) AS delay
                 FROM events a {join} events b ON b.origin = a.destination
                 AND b.{time} BETWEEN a.{time} + INTERVAL 1 HOUR AND a.{time} + INTERVAL 3 HOUR
                 WHERE a.delay > 10 GROUP BY a.origin ORDER BY 1"
            )
        };
        check(FLIGHTS, &[&sql("date")], &sql("ts"));
    }
}

#[test]
#[ignore = "needs $BFSIENA_SHARED/data and DuckDB"]
fn unnested_words_and_arrays_on_real_data() {
    for array in ["split(properties.place, ' ')", "geometry.coordinates"] {
        let sql = format!(
            "SELECT x, count(*) AS n FROM events, UNNEST({array}) AS t(x) GROUP BY x ORDER BY x"
        );
        check(QUAKES, &[&sql], &sql);
    }
}

#[test]
#[ignore = "needs $BFSIENA_SHARED/data and DuckDB"]
fn local_days_across_changes_of_the_clock_on_real_data() {
    let select = "SELECT origin, count(*) AS n, avg(temp) AS mean FROM events GROUP BY origin";
    let ours = format!("{select}, TUMBLE(time_hour, '1d')");
    let day = "timezone('America/New_York', timezone('UTC', ts))::DATE";
    let theirs = format!("{select}, {day} ORDER BY {day}, origin");
    check(WEATHER, &[&ours, "--time-zone", "America/New_York"], &theirs);
}

#[track_caller]
fn check((name, reading): Data, ours: &[&str], theirs: &str) {
    let file = shared_data(name);
    let file = file.to_str().unwrap();
    let script = format!(
        "SET TimeZone = 'UTC';
         CREATE MACRO rfc(t) AS strftime(t, '%Y-%m-%dT%H:%M:%SZ');
         CREATE TABLE events AS {}; {theirs}",
        reading.replace("FILE", &format!("'{}'", file.replace('\'', "''")))
    );
    let expected = duckdb(&script);

    let ended = run(".", &[&["query"], ours, &[file]].concat(), "");
    assert_eq!((ended.status, ended.stderr.as_str()), (0, ""));
    let found = rows(&ended.stdout);
    for (found, expected) in found.iter().zip(&expected) {
        assert!(agree(found, expected), "found {found}, expected {expected}");
    }
    assert!(
        found.len() == expected.len() && found.len() > 50,
        "{}, {}",
        found.len(),
        expected.len()
    );
}

/// The rows of a script's last statement.
pub fn duckdb(script: &str) -> Vec<Value> {
    let python = std::env::var_os("BFSIENA_PYTHON").expect("BFSIENA_PYTHON is not set");
    let mut duckdb = Command::new(python);
    duckdb.args(["-c", include_str!("duckdb_rows.py")]).stdin(Stdio::piped());
    let mut duckdb = duckdb.stdout(Stdio::piped()).spawn().unwrap();
    duckdb.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    rows(&String::from_utf8(duckdb.wait_with_output().unwrap().stdout).unwrap())
}

fn rows(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| line.parse().unwrap()).collect()
}

fn agree(found: &Value, expected: &Value) -> bool {
    match (found, expected, found.as_f64().zip(expected.as_f64())) {
        (Value::Object(a), Value::Object(b), _) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| agree(a, b))
        }
        (_, _, Some((a, b))) => (a - b).abs() <= 1e-9,
        _ => found == expected,
    }
}
