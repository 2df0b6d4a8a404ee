//! A query gives the same rows from a file as when it is hosted at c and the file is published at a.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{folder_with, ready};
use crate::chain::shared_data;
use crate::network::{Broker, link};
use crate::process::run;

const QUERY: &str = "
    SELECT origin, window_start, window_end, count(*) AS n, avg(delay) AS mean
    FROM events WHERE distance > 500
    GROUP BY origin, TUMBLE(date, '1d')
    HAVING n > 3 ORDER BY mean DESC LIMIT 5";

#[test]
fn generated_flights_give_the_same_rows_everywhere() {
    let mut random = fastrand::Rng::with_seed(5);
    let flight = |n: u32| {
        let (day, hour, minute) = (1 + n / 288, n / 12 % 24, n % 12 * 5);
        json!({
            "date": format!("2001/01/{day:02} {hour:02}:{minute:02}"),
            "delay": random.i32(-20..120),
            "distance": random.u32(100..1200),
            "origin": format!("A{}", random.u8(..30)),
        })
    };
    let flights: Value = (0..5000).map(flight).collect();
    let folder = folder_with(&[("flights.json", &flights.to_string())]);
    check(&folder.path().join("flights.json"));
}

#[test]
#[ignore = "reads $BFSIENA_SHARED/data"]
fn real_data_of_flights_gives_the_same_rows_everywhere() {
    let file = shared_data("bts-flights-20k.json");
    check(&file);
}

fn check(file: &Path) {
    let flights: Vec<Value> = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let long = flights.iter().filter(|flight| flight["distance"].as_i64() > Some(500)).count();
    let file = file.to_str().unwrap();
    let from_file = run(".", &["query", QUERY, file], "");
    let rows: Vec<_> = from_file.stdout.lines().collect();
    from_file.check(0, &rows, &[]);
    assert!(rows.len() > 50, "{rows:?}");

    let [a, _b, c] = Broker::chain(["a", "b", "c"], &[]);
    let results = c.subscribe(&["$topic = 'worst'"]);
    let deploy = ["pipeline", "deploy", "-b", &c.url, "--sql", QUERY, "--topic", "worst"];
    run(".", &[&deploy[..], &["--idle", "1s"]].concat(), "").check(0, &[], &["ready"]);
    let query = ready(&c, &["query", QUERY, "--idle", "1s"]);
    a.publish(&["--time", "date", file], "").check(0, &[], &[]);

    assert_eq!(results.printed(rows.len()), rows);
    query.printed(rows.len());
    query.stop().check(0, &rows, &["ready"]);
    assert_eq!(link(&a.status(), "b")["events_out"], long);
}
