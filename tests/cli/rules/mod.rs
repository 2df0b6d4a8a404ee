//! Many users' rules of every kind: keywords, patterns and places.

mod earthquakes;

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::network::Broker;
use crate::process::run;

#[test]
#[ignore = "needs shapely and geographiclib in $BFSIENA_PYTHON"]
fn places_agree_with_geos_and_geographiclib() {
    let folder = TempDir::new().unwrap();
    let python = std::env::var_os("BFSIENA_PYTHON").unwrap_or("python3".into());
    let oracle = Command::new(python).arg("tests/cli/rules/places.py").arg(folder.path()).output();
    let oracle = oracle.unwrap();
    assert!(oracle.status.success(), "{}", String::from_utf8_lossy(&oracle.stderr));
    let expected: Vec<&str> = str::from_utf8(&oracle.stdout).unwrap().lines().collect();
    assert!(expected.len() > 5000, "only {} matches", expected.len());

    let ended = run(&folder, &["match", "--filters", "filters", "places.jsonl"], "");
    assert_eq!((ended.status, &*ended.stderr), (0, ""));
    let found = ended.stdout.lines().map(|line| {
        let found: Value = serde_json::from_str(line).unwrap();
        format!("{} {}", found["event"]["n"], found["filter"])
    });
    assert_eq!(found.collect::<Vec<_>>(), expected);
}

#[test]
fn patterns_with_large_classes_take_little_memory_on_any_broker() {
    const PATTERNS: usize = 500;
    let folder = TempDir::new().unwrap();
    let rules = (0..PATTERNS).map(|n| format!("user REGEXP '^\\w{{3,32}}@corp{n}\\.com$'\n"));
    let file = folder.path().join("rules");
    fs::write(&file, rules.collect::<String>()).unwrap();
    let events = (0..PATTERNS).map(|n| format!("{{\"user\":\"åsa@corp{n}.com\"}}\n"));

    let brokers = Broker::chain(["a", "b"], &[]);
    let before = brokers.each_ref().map(|broker| broker.process.peak_memory_bytes());
    let subscriber = brokers[1].subscribe(&["--filters", file.to_str().unwrap()]);
    brokers[0].publish(&[], &events.collect::<String>()).check(0, &[], &[]);
    assert!(subscriber.printed(PATTERNS)[PATTERNS - 1].starts_with(r#"{"filter":500,"#));
    for (broker, before) in brokers.iter().zip(before) {
        // An automaton for each pattern would take a gigabyte.
        let grown = broker.process.peak_memory_bytes() - before;
        assert!(grown < 48 << 20, "{grown} bytes");
    }
}

#[test]
fn queries_have_the_functions_too() {
    let query = "SELECT round(distance(lat, lon, 0, 1)) AS m FROM events
        WHERE has_phrase(t, 'red fox') AND in_polygon(lat, lon, 'POLYGON((0 0, 1 0, 1 1, 0 0))')";
    let folder = TempDir::new().unwrap();
    let events = [("Red, fox", 0), ("fox red", 0), ("red fox", 2)]
        .map(|(text, lat)| format!("{{\"t\": \"{text}\", \"lat\": {lat}, \"lon\": 0}}\n"));
    fs::write(folder.path().join("events.jsonl"), events.concat()).unwrap();
    run(&folder, &["query", query, "events.jsonl"], "").check(0, &[r#"{"m":111195.0}"#], &[]);
}
