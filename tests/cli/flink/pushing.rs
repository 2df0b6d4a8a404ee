//! Conditions reach the broker, and cost no row that Flink keeps when it reads a file.

use std::fs;

use serde_json::json;
use tempfile::NamedTempFile;

use super::driver::Flink;
use super::{HISTORY, broker_with, subscribed, table};

const COLUMNS: &str = "id INT, s STRING, n BIGINT, i INT, x DOUBLE, f FLOAT, b BOOLEAN, \
    r ROW<`a.b` STRING, c ROW<d INT>>, `odd\" -- name` INT";

const TEXTS: [&str; 16] = [
    "",
    "a",
    "a ",
    "it's",
    "' OR TRUE -- ",
    "two\nlines",
    "a&filter=TRUE#+%20",
    "back\\slash",
    "a_c",
    "abc",
    "a😀c",
    "😀",
    "\u{ff5e}",
    "größe",
    "nul\0",
    "$topic",
];

/// Each of Flink's conditions, and the filter that it becomes.
const CASES: &[(&str, &str)] = &[
    ("s = 'it''s'", r#""s" = 'it''s'"#),
    ("s = ''' OR TRUE -- '", r#""s" = ''' OR TRUE -- '"#),
    ("s = 'two\nlines'", "\"s\" = 'two\nlines'"),
    ("s = 'a&filter=TRUE#+%20'", r#""s" = 'a&filter=TRUE#+%20'"#),
    ("s IN ('a ', 'größe', '😀')", r#"("s" = 'a ' OR "s" = 'größe' OR "s" = '😀')"#),
    ("s = 'nul\0'", "\"s\" = 'nul\0'"),
    ("s <> 'back\\slash'", r#""s" <> 'back\slash'"#),
    ("s > '2026-01-31 09:05'", "TRUE"),
    ("s > 'b'", r#""s" > 'b'"#),
    ("s < '\u{ff5e}'", "TRUE"),
    ("s LIKE 'a_c'", r#""s" LIKE 'a%c'"#),
    ("s NOT LIKE '%a%'", r#""s" NOT LIKE '%a%'"#),
    ("s NOT LIKE 'a_c'", "TRUE"),
    ("s LIKE 'a\\_c'", "TRUE"),
    ("s IS NULL", r#""s" IS NULL"#),
    ("n = 9007199254740993", r#""n" = 9007199254740993"#),
    ("n BETWEEN -5 AND 2", r#""n" >= -5 AND "n" <= 2"#),
    ("n >= 9007199254740993e0", "TRUE"),
    ("2.5 < i", r#""i" > 2.5"#),
    ("i / 2 = 1", "TRUE"),
    ("x = 0.1", r#""x" = 0.1"#),
    ("x < 0.0", r#""x" <= 0.0"#),
    ("x = 9007199254740992", "TRUE"),
    ("f > 0.1", "TRUE"),
    ("NOT b", r#""b" = FALSE"#),
    ("b IS NOT TRUE", "TRUE"),
    ("r.`a.b` = 'abc' OR r.c.d < 1", r#"("r"."a.b" = 'abc' OR "r"."c"."d" < 1)"#),
    ("`odd\" -- name` = 3", r#""odd"" -- name" = 3"#),
    ("i > 1 AND UPPER(s) = 'ABC'", r#""i" > 1"#),
    ("i = 0 OR UPPER(s) = 'ABC'", "TRUE"),
    ("NOT (i > 1 AND UPPER(s) = 'ABC')", "TRUE"),
    ("NOT (i > 3 OR UPPER(s) = 'ABC')", r#""i" <= 3"#),
];

fn events() -> String {
    let big = 9_007_199_254_740_993_i64;
    let wholes = [0, -5, 2, big, big - 1, i64::MIN, i64::MAX];
    let reals = [json!(0.1), json!(-0.0), json!(0), json!(-2.5), json!(big)];
    let full = TEXTS.iter().enumerate().map(|(id, text)| {
        let (n, x) = (wholes[id % wholes.len()], &reals[id % reals.len()]);
        json!({ "id": id, "s": text, "n": n, "i": id % 5, "x": x, "f": 0.1, "b": id % 2 == 0,
                "r": { "a.b": text, "c": { "d": id % 3 } }, "odd\" -- name": id })
    });
    let empty = [json!({ "id": 100 }), json!({ "id": 101, "s": null, "b": null, "r": null })];
    full.chain(empty).map(|event| format!("{event}\n")).collect()
}

#[test]
#[ignore = "needs Flink"]
fn the_rows_are_those_that_flink_keeps_of_a_file() {
    let (mut flink, file) = (Flink::take(), NamedTempFile::with_prefix("events").unwrap());
    fs::write(&file, events()).unwrap();
    let queries = CASES.iter().enumerate().map(|(case, (condition, _))| {
        format!("SELECT '{case} ' || CAST(id AS STRING) FROM events WHERE {condition}")
    });
    let query = queries.collect::<Vec<_>>().join(" UNION ALL ");
    let stored = format!(
        "CREATE TABLE events ({COLUMNS}) \
         WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = '{}')",
        file.path().display()
    );
    flink.run(&[("parallelism.default", "1")], &[&stored, &query]);
    let mut expected = flink.all_rows();
    assert!(expected.len() > 4 * CASES.len(), "{expected:?}");

    let broker = broker_with(&events());
    flink.run(&[], &[&table("events", COLUMNS, &broker.gateway("http"), HISTORY), &query]);
    let mut rows = flink.rows(expected.len());
    rows.sort();
    expected.sort();
    assert_eq!(rows, expected);

    // The scans that have no filter are one.
    let mut expected: Vec<_> = CASES.iter().map(|&(_, filter)| filter).collect();
    expected.sort_unstable();
    expected.dedup();
    let mut filters = subscribed(&broker, expected.len());
    filters.sort();
    assert_eq!(filters, expected);
}

#[test]
#[ignore = "needs Flink"]
fn the_tables_filter_and_topic_are_added_and_metadata_is_read() {
    let (mut flink, broker) = (Flink::take(), broker_with(""));
    let columns = "n INT, `time` TIMESTAMP_LTZ(3) METADATA, kind STRING METADATA FROM 'topic', \
        publisher STRING METADATA, `user` STRING METADATA, WATERMARK FOR `time` AS `time`";
    let options = ", 'filter' = 'n = 1 OR n > 2 -- a note', 'topic' = 'it''s'";
    let query = "SELECT CONCAT_WS(' ', CAST(n AS STRING), kind, `user`) FROM events \
        WHERE n < 4 AND kind LIKE 'it%' AND publisher IS NOT NULL \
        AND `time` > TO_TIMESTAMP_LTZ(1700000000, 0)";
    flink.run(&[], &[&table("events", columns, &broker.gateway("http"), options), query]);
    let expected = "(n = 1 OR n > 2 -- a note\n) AND $topic = 'it''s' AND \"n\" < 4 \
        AND $topic LIKE 'it%' AND $publisher IS NOT NULL";
    assert_eq!(subscribed(&broker, 1), [expected]);

    broker.publish(&["--topic", "its"], "{\"n\":1}").check(0, &[], &[]);
    broker.publish(&["--topic", "it's"], "n\n1\n2\n4\n3\n").check(0, &[], &[]);
    assert_eq!(flink.rows(2), ["1 it's", "3 it's"]);
}

#[test]
#[ignore = "needs Flink"]
fn a_condition_too_long_for_a_url_stays_with_flink() {
    let long = "ä".repeat(20_000);
    let events = format!("{}\n{}", json!({ "n": 1, "s": "a" }), json!({ "n": 2, "s": long }));
    let (mut flink, broker) = (Flink::take(), broker_with(&events));
    let events = table("events", "n INT, s STRING", &broker.gateway("http"), HISTORY);
    flink.run(&[], &[&events, &format!("SELECT n FROM events WHERE s = '{long}' AND n > 0")]);
    assert_eq!(flink.rows(1), ["2"]);
    assert_eq!(subscribed(&broker, 1), [r#""n" > 0"#]);
}
