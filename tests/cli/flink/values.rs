//! How attributes become columns, and columns attributes.

use serde_json::{Value, json};

use super::driver::Flink;
use super::{HISTORY, broker_with, parse, table};
use crate::process::run;

const LENIENT: &str = ", 'since' = '1h', 'on-bad-event' = 'warn'";

fn lines(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|event| format!("{event}\n")).collect()
}

#[test]
#[ignore = "needs Flink"]
fn every_type_comes_back_as_it_was_published() {
    let columns = "b BOOLEAN, t TINYINT, n BIGINT, f FLOAT, x DOUBLE, d DECIMAL(5, 2), \
        `it's \"s\"` STRING, y BYTES, `day` DATE, `at` TIMESTAMP_LTZ(9), `local` TIMESTAMP(3), \
        a ARRAY<INT>, m MAP<STRING, DOUBLE>, r ROW<s STRING, r ROW<n INT>>";
    let event = json!({
        "b": true, "t": -128, "n": i64::MIN, "f": 0.1, "x": 2e23, "d": 123.45,
        "it's \"s\"": "a\n\"b\"\\\u{2028}\0😀", "y": "AAH/", "day": "1969-12-31",
        "at": "2026-01-31T12:00:00.123456789Z", "local": "2026-07-01T00:00:00.5",
        "a": [1, null], "m": { "k": 0.5, "none": null }, "r": { "s": null, "r": { "n": 1 } },
    });
    let nulls = event.as_object().unwrap().keys().map(|name| (name.clone(), Value::Null)).collect();
    let input = broker_with(&lines([event.clone(), json!({ "other": [{}] })]));
    let (mut flink, output) = (Flink::take(), broker_with(""));
    let reader = output.subscribe(&["TRUE"]);
    let options = ", 'since' = '1h', 'time-zone' = 'Europe/Berlin'";
    let events = table("events", columns, &input.gateway("http"), options);
    let copies = table("copies", columns, &output.gateway("http"), "");
    flink.run(&[], &[&events, &copies, "INSERT INTO copies SELECT * FROM events"]);
    assert_eq!(Vec::from_iter(reader.printed(2).iter().map(parse)), [event, Value::Object(nulls)]);

    flink.run(&[], &[&copies, "INSERT INTO copies (x) VALUES (CAST('NaN' AS DOUBLE))"]);
    flink.fails("column x is NaN");
}

#[test]
#[ignore = "needs Flink"]
fn nothing_is_coerced() {
    let columns = "id INT NOT NULL, n BIGINT, t TINYINT, x DOUBLE, f FLOAT, d DECIMAL(3, 1), \
        s STRING, b BOOLEAN, `day` DATE, a ARRAY<INT>, r ROW<n INT>";
    let events = r#"{"id":1,"r":{"n":"7"}} {"id":2,"n":1.5} {"id":3,"n":9223372036854775808}
        {"id":4,"t":128} {"id":5,"x":"1"} {"id":6,"f":1e39} {"id":7,"d":0.25} {"id":8,"d":100}
        {"id":9,"s":1} {"id":10,"b":1} {"id":11,"day":"2026-01-31T12:00Z"} {"id":12,"a":1}
        {"id":13,"a":[true]} {"id":14,"r":[]} {"id":null} {} {"id":15.0,"n":1e3,"x":1,"d":10}"#;
    let events = events.split_whitespace().collect::<Vec<_>>().join("\n");
    let (mut flink, broker) = (Flink::take(), broker_with(&events));
    let url = broker.gateway("http");
    flink.run(&[], &[&table("events", columns, &url, HISTORY), "SELECT id FROM events"]);
    flink.fails("column r.n is INT, and the event has \"7\"");
    flink.run(&[], &[&table("events", columns, &url, LENIENT), "SELECT id FROM events"]);
    assert_eq!(flink.rows(1), ["15"]);
}

#[test]
#[ignore = "needs Flink"]
fn times_are_read_as_filters_read_them() {
    let texts = "2001-01-31T00:47:09.25Z|2001-01-31 00:47:09,1234567891 UTC|2001/1/31 1:47|\
        2001-01-31T00:47:09-05:30|2001-01-31 00:47:09 +0200|2001.01.31t00:47z| 2001-01-31 |\
        2016-12-31T23:59:60Z|20010131T004709Z|2001-01-31T00:47:09+01:00[Europe/Berlin]|\
        Wed, 31 Jan 2001 00:47:09 GMT|31 Jan 2001 00:47 PDT|31/Jan/2001:00:47:09 -0100|\
        January 31, 2001|jan 1 2001|Jan 31 2001 10:47:09|31-Jan-2001|31 January 2001|\
        1700000000123|1700000000.5||01/02/2001|31-Jan-26|2001-02-30|2001-01/31|2026|20260131|\
        2001-01-31 1:47 PM|20260131120000|2001-01-31T24:00|100000000e999|\
        Thu, 31 Jan 2001 00:47 GMT|Sat, 31 Jan 2026 09:05:00 CET|Sat, 31 Jan 2026 09:05:00 CST|\
        Sat, 31 Jan 2026 09:05:00 IST|Mon Mar  2 04:47:44 2026|Mon Mar 02 04:47:44 JST 2026|\
        Mon Mar 02 04:47:44 CST 2026|Monday, March 2, 2026 12:15am UTC|2001-01-31 13:47 PM|\
        Mon Mar 02 2026 04:47:44 GMT-0500 (Eastern Time)|2026-03-02 09:15:01.5 +0000 UTC|\
        2026-03-02 09:15:01 +0800 CST m=+0.25|2026-03-02 09:15 GMT+01|20260231";
    let counts = "12|-0.5|1700000000.1|99999999999|100000000000|1700000000000001|1e25|true|\
        -1700000000001|1700000000000000001|18446744073709551615|1700000000001.0|20260301|\
        20260301120506007|20260231|0";
    let times = texts.split('|').map(Value::from).chain(counts.split('|').map(parse));
    let events = lines(times.enumerate().map(|(id, time)| json!({ "id": id, "t": time })));
    let query = "SELECT id, CAST(t AS time) AS t FROM events WHERE CAST(t AS time) IS NOT NULL";
    let expected = run(".", &["query", query, "-"], &events).stdout;
    let expected: Vec<_> = expected.lines().collect();
    assert!(expected.len() > 30, "{expected:?}");

    let (mut flink, input, output) = (Flink::take(), broker_with(&events), broker_with(""));
    let (reader, columns) = (output.subscribe(&["TRUE"]), "id INT, t TIMESTAMP_LTZ(9)");
    let events = table("events", columns, &input.gateway("http"), LENIENT);
    let copies = table("copies", columns, &output.gateway("http"), "");
    flink.run(&[], &[&events, &copies, "INSERT INTO copies SELECT * FROM events"]);
    reader.printed_last(expected[expected.len() - 1]);
    assert_eq!(reader.printed(reader.lines_printed()), expected);
}
