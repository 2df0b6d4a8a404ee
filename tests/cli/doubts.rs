//! The warnings about names that no event has, and about types that never agree.

use std::fs;
use std::time::Instant;

use tempfile::TempDir;

use crate::network::{Broker, link};
use crate::process::{Ended, bfsiena, run};
use crate::running::{PATIENCE, Running};

const TABLE: &str = "city,Temp\nLund,23\nOslo,9\n";
const EVENT: &str = r#"{"city":"Lund","Temp":23,"PRIORITY":"3","isRobot":true}"#;
const MEANT_TEMP: &str = "has `temp`; did you mean `Temp`?";

/// Runs a command in a folder that has these files.
fn with_files(files: &[(&str, &str)], args: &[&str]) -> Ended {
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    run(&folder, args, "")
}

/// Checks that the command went well, and gave one warning, which holds `part`.
#[track_caller]
fn check_warning(ended: &Ended, part: &str) {
    let warnings: Vec<_> = ended.stderr.lines().filter(|it| it.starts_with("warning")).collect();
    assert!(matches!(warnings[..], [only] if only.contains(part)), "{part:?}: {ended:?}");
    assert_eq!(ended.status, 0, "{ended:?}");
}

#[test]
fn match_and_query_give_the_same_warnings() {
    let events = format!("{EVENT}\n").repeat(3);
    for (input, filter, part) in [
        (TABLE, "temp > 0", MEANT_TEMP),
        (&events, "temp > 0", MEANT_TEMP),
        (&events, "city = 'Lund' OR temp > 0", MEANT_TEMP),
        (&events, "PRIORITY <= 3", "only text; try `CAST(PRIORITY AS float)`"),
        (&events, "isRobot = 1", "only a boolean; compare it with TRUE or FALSE"),
        (&events, r#"city = "city""#, "in double quotes is an attribute"),
    ] {
        let files = [("in", input), ("filters", filter)];
        check_warning(&with_files(&files, &["match", filter, "in"]), part);
        check_warning(&with_files(&files, &["match", "--filters", "filters", "in"]), part);
        let sql = format!("SELECT city FROM events WHERE {filter}");
        check_warning(&with_files(&files, &["query", &sql, "in"]), part);
    }
}

#[test]
fn every_part_of_a_query_is_looked_at() {
    let events = format!("{EVENT}\n").repeat(3);
    let alias = "that is an alias, which is computed only later, so";
    for (sql, part) in [
        ("SELECT round(avg(temp)) AS temp FROM events", MEANT_TEMP),
        ("SELECT temp FROM events ORDER BY temp", MEANT_TEMP),
        ("SELECT count(*) FROM events GROUP BY temp", MEANT_TEMP),
        ("SELECT PRIORITY + 1 FROM events", "has a number in `PRIORITY`, only text"),
        ("SELECT Temp * 2 AS f FROM events WHERE f > 0", &format!("{alias} write `Temp * 2`")),
        ("SELECT count(*) AS n FROM events WHERE n > 0", &format!("{alias} test it in HAVING")),
    ] {
        check_warning(&with_files(&[("in", &events)], &["query", sql, "in"]), part);
    }
    let join = "SELECT a.t FROM events a JOIN events b
        ON b.t BETWEEN a.t AND a.t + INTERVAL '1' MINUTE AND a.Temp < b.temp";
    let files = [("in", r#"{"t":"2026-01-01T00:00:00Z","Temp":1}"#)];
    check_warning(&with_files(&files, &["query", join, "in"]), MEANT_TEMP);
}

#[test]
fn a_pipeline_names_the_node() {
    let plan = r#"version = 1
        node = [
            { name = "in", op = "read", file = "in.csv", where = 'city = "city"' },
            { name = "warmer", op = "map", from = "in", set = { f = "temp + 1" } },
            { name = "known", op = "filter", from = "warmer", where = "f IS NULL" },
            { name = "out", op = "write", from = "known", file = "out.jsonl" },
        ]"#;
    let said = ["p.toml: node `in`: ", "double quotes", "warning: warmer: ", MEANT_TEMP];
    with_files(&[("in.csv", TABLE), ("p.toml", plan)], &["pipeline", "run", "p.toml"]).check(
        0,
        &[],
        &said,
    );
}

#[test]
fn what_only_the_last_of_many_events_has_raises_no_doubt() {
    let events = "{\"n\":\"none\"}\n".repeat(100_000) + r#"{"n":1,"rare":2}"#;
    let files = [("in", &*events)];
    with_files(&files, &["match", "rare > 5 AND n > 5", "in"]).check(0, &[], &[]);
    let sql = "SELECT rare FROM events WHERE rare > 5 AND n > 5";
    with_files(&files, &["query", sql, "in"]).check(0, &[], &[]);
    let sql = "SELECT max(rare) AS m FROM events";
    with_files(&files, &["query", sql, "in"]).check(0, &[r#"{"m":2}"#], &[]);

    // The name is right, though the rows that have it are not selected.
    let files = [("in", "{\"n\":1,\"why\":\"x\"}\n{\"n\":2}\n")];
    let sql = "SELECT why FROM events WHERE n = 2";
    with_files(&files, &["query", sql, "in"]).check(0, &[r#"{"why":null}"#], &[]);
}

#[test]
fn a_pipe_that_stays_open_is_warned_of_meanwhile() {
    let mut query = Running::start(&mut bfsiena(&["query", "SELECT temp FROM events", "-"]));
    let mut matching = Running::start(&mut bfsiena(&["match", "temp > 0 OR TRUE"]));
    query.write_line(EVENT);
    let start = Instant::now();
    for count in 1.. {
        matching.write_line(EVENT);
        matching.printed(count);
        if matching.times_said("warning") > 0 || start.elapsed() > PATIENCE {
            break;
        }
    }
    for mut running in [query, matching] {
        running.said("warning");
        running.close_stdin();
        check_warning(&running.ended(), &format!("so far {MEANT_TEMP}"));
    }
}

#[test]
fn a_subscriber_that_stays_empty_is_told_why_though_no_event_crosses_a_link() {
    let [a, b] = Broker::chain(["a", "b"], &[]);
    let by_name = b.subscribe(&["temp > 0"]);
    let by_type = b.subscribe(&["PRIORITY <= 3"]);
    let sound = b.subscribe(&["Temp > 100"]);
    let sql = "SELECT Temp * 2 AS f FROM events WHERE f > 0";
    let query = Running::start(&mut b.client("query", &[sql]));
    query.said("ready");
    a.publish(&[], EVENT).check(0, &[], &[]);

    by_name.said("warning");
    check_warning(&by_name.stop(), &format!("no event in a sample of 1 {MEANT_TEMP}"));
    by_type.said("warning");
    check_warning(&by_type.stop(), "has a number in `PRIORITY`, only text");
    query.said("warning");
    check_warning(&query.stop(), "no event in a sample of 1 has `f`; that is an alias");
    assert_eq!(sound.stop().stderr, "ready\n");
    assert_eq!(link(&a.status(), "b")["events_out"], 0);

    let history = |filter| b.run("sub", &[filter, "--since", "1h", "--until-idle", "100ms"]);
    check_warning(&history("temp > 0"), MEANT_TEMP);
    assert_eq!(history("Temp > 100").stderr, "ready\n");
    let query = Running::start(&mut b.client("query", &[sql, "--since", "1h"]));
    query.said("ready");
    check_warning(&query.stop(), "no event in a sample of 1 has `f`");
    // What was published before a live subscription says nothing about it.
    assert_eq!(b.run("sub", &["temp > 0", "--until-idle", "100ms"]).stderr, "ready\n");
}

#[test]
fn the_names_in_a_subscribers_options_are_looked_for() {
    let broker = Broker::start("a", &[]);
    broker.publish(&[], EVENT).check(0, &[], &[]);
    for options in [&["--select", "city,temp"][..], &["--on-slow", "latest", "--key", "temp"]] {
        let args = [&["TRUE", "--since", "1h", "--count", "1"], options].concat();
        check_warning(&broker.run("sub", &args), MEANT_TEMP);
    }
}

#[test]
fn a_sample_has_only_the_events_that_the_user_may_receive() {
    let folder = TempDir::new().unwrap();
    let config = folder.path().join("broker.toml");
    let users = r#"peer-token = "the-token-of-the-brokers"
        user = [
            { name = "admin", token = "the-token-of-the-admin", status = true },
            { name = "ann", token = "the-token-of-the-tenant", receive = "tenant = 'a'" },
        ]"#;
    fs::write(&config, users).unwrap();
    let options = ["--config", config.to_str().unwrap()];
    let a = Broker::start("a", &options);
    let b = Broker::start("b", &[options, ["--peer", &a.url]].concat());
    let admin = ["--token", "the-token-of-the-admin"];
    let sub = |filter: &str, token: &str| {
        b.run("sub", &[filter, "--since", "1h", "--until-idle", "100ms", "--token", token])
    };
    a.publish(&admin, r#"{"tenant":"b","Secret":1,"hidden":1}"#).check(0, &[], &[]);
    let is_linked = || sub("secret > 0", admin[1]).stderr.contains("did you mean `Secret`?");
    assert!((0..100).any(|_| is_linked()));

    let tenant = |filter: &str| sub(filter, "the-token-of-the-tenant");
    assert_eq!(tenant("secret > 0").stderr, "ready\n");
    a.publish(&admin, r#"{"tenant":"a","own":1}"#).check(0, &[], &[]);
    let of_another = format!("{{\"tenant\":\"b\",\"hidden\":\"{}\"}}\n", "x".repeat(100));
    a.publish(&admin, &of_another.repeat(5000)).check(0, &[], &[]);
    for name in ["secret", "hidden"] {
        let said = format!("a sample of 1 has `{name}`; the names there include `own`, `tenant`");
        check_warning(&tenant(&format!("{name} = 'x'")), &said);
    }
}
