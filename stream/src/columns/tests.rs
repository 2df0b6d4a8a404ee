use std::hash::BuildHasher;

use bfsiena_model::{Event, EventError, Writer};

use super::*;
use crate::aggregate::tests::{split, state_of};

/// One row a second for each of the JSON values, as `x`, with its position as `n`.
fn rows(values: &str) -> Vec<(Time, Row)> {
    let row = |(n, x)| {
        let event = Event::from_json(&format!(r#"{{"n":{n},"x":{x}}}"#)).unwrap();
        (Time::from_secs(n), event.into())
    };
    (0..).zip(values.split_whitespace()).map(row).collect()
}

fn json(value: &Scalar) -> Result<String, EventError> {
    let mut writer = Writer::default();
    writer.name("v");
    value.write(&mut writer)?;
    let text = writer.finish()?.to_string();
    Ok(text[r#"{"v":"#.len()..text.len() - 1].replace('"', ""))
}

fn run(calls: &[&str], values: &str) -> Results {
    let calls: Vec<_> = calls.iter().map(|call| Call::parse(call).unwrap()).collect();
    let (columns, rows) = (Columns::new(&calls, &Reading::default()).unwrap(), rows(values));
    let results = columns.finish(&state_of(&columns, &rows));
    for seed in (0..5).filter(|_| columns.combines()) {
        let combined = columns.finish(&split(&columns, &rows, &mut fastrand::Rng::with_seed(seed)));
        assert_eq!((&combined.values, &combined.skipped), (&results.values, &results.skipped));
    }
    results
}

#[track_caller]
fn check(call: &str, values: &str, expected: &str) {
    assert_eq!(json(&run(&[call], values).values[0]).unwrap(), expected, "{call}");
    let nothing = json(&run(&[call], "").values[0]).unwrap();
    assert!(if call.contains("count") { nothing.starts_with('0') } else { nothing == "null" });
}

#[test]
fn plain_aggregates_follow_sql() {
    check("count(*)", "1 null", "2");
    check("count(x)", "1 null []", "2");
    check("count(DISTINCT x)", r#"1 1.0 "1" null {"a":1,"b":2} {"b":2.0,"a":1}"#, "3");
    check("count(DISTINCT x)", "9007199254740993 9007199254740992.0", "2");
    check("sum(x)", "9007199254740992 1 null", "9007199254740993");
    check("sum(x)", "1 0.5 0.5", "2.0");
    check("sum(x)", "9223372036854775807 1", "9223372036854775808");
    check("sum(DISTINCT x)", "2.0 2 3", "5");
    check("avg(DISTINCT x)", "2 2 3", "2.5");
    check("avg(x)", "1 null 2", "1.5");
    check("min(x)", "3 2.5 null", "2.5");
    check("max(x)", r#""b" "é" "a""#, "é");
    let times = r#""2001-01-01T09:00:00Z" "2001-01-01T09:00:00.5Z" "2001-01-01T10:00:00+02:00""#;
    check("max(x)", times, "2001-01-01T09:00:00.5Z");
    check("min(x)", times, "2001-01-01T10:00:00+02:00");
    check("max(CAST(x AS time))", r#""2001-01-02" "2001-01-01""#, "2001-01-02T00:00:00Z");
    check("median(x)", "9 1 2 4", "3.0");
    check("stddev(x)", "1 2.0 3", "1.0");
    check("stddev(x)", "1", "null");
    check("first(x)", "null 2 3", "2");
    check("last(x)", "1 [2] null", "[2]");
    check("collect(x)", "1 null true", "[1,true]");
    check("collect(*)", "7 null", "[{n:0,x:7},{n:1,x:null}]");
}

#[test]
fn stream_methods_give_arrays_and_objects() {
    check("approx_count_distinct(x)", "1 1.0 2", "2");
    check("approx_quantile(x, 1)", "1 5 2", "5.0");
    check("approx_median(x)", "-4 0 9", "0.0");
    check("approx_top_k(x, 1)", "1 2 2.0", "[{value:2,count:2}]");
    check("insert_only(x, n)", "5 6 5", "[{id:5,value:0},{id:6,value:1}]");
    check("insert_delete(x, n, n = 3)", "5 6 5 6", "[{id:5,value:2}]");
    check("additive(x, n)", "5 6 5 6", "[{id:5,value:2},{id:6,value:4}]");
    check("decayed_count(x, 0.5, '1s')", "[] 8", "1.5");
    check("decayed_sum(x, 0.5, '1s')", "2 8", "9.0");
    check("decayed_avg(x, 0.5, '1s')", "2 8", "6.0");
    check("reservoir(x, 3)", "1 2", "[1,2]");
    check("min_wise(x, 3)", "1 1.0", "[1]");
    check("histogram(x, 2)", "1 2 3", "[{from:null,to:2,count:1},{from:2,to:null,count:2}]");
    let cluster = "[{count:2,center:[2.0],radius:1.0,linear_sum:[4.0],square_sum:[10.0]}]";
    check("micro_clusters(1, 0, x)", "1 3", cluster);
    check("haar(x)", "2 5 8 9 7 4 -1 1", "[4.375,1.625,-2.5,2.75,-1.5,-0.5,1.5,-1.0]");
    check("haar(x, 1)", "8 4 1 3", "{length:4,coefficients:[{index:0,value:4.0}]}");
}

#[test]
fn wrong_types_are_counted_for_each_call() {
    let calls = ["sum(x)", "count(x)", "max(x)", "additive(n, x)", "sum(n + 1)"];
    let results = run(&calls, r#"1 "a" null true"#);
    assert_eq!(results.skipped, [(0, 2), (2, 1), (3, 2)]);
    let values: Vec<_> = results.values.iter().map(|value| json(value).unwrap()).collect();
    assert_eq!(values, ["1", "3", "a", "[{id:0,value:1}]", "10"]);
}

#[test]
fn overflow_is_never_a_wrong_number() {
    let wide = run(&["sum(x)"], "18446744073709551615 1");
    assert_eq!(wide.values, [Scalar::Number(bfsiena_model::Number::Float(2_f64.powi(64)))]);
    assert!(json(&run(&["sum(x)"], "1e308 1e308").values[0]).is_err());
}

#[test]
fn bad_calls_are_explained() {
    for (call, expected) in [
        ("stdev(x)", "stddev"),
        ("sum(*)", "wrong arguments: write sum(number)"),
        ("histogram(x)", "wrong arguments: write histogram(number, bound, ...)"),
        ("micro_clusters(3, 1)", "wrong arguments"),
        ("sum(lower(x))", "in sum(number), `lower(x)` is text, not a number"),
        ("min(x > 1)", "is a boolean, not a number or text or a time"),
        ("insert_delete(a, b, 1)", "`1` is a number, not a boolean"),
        ("median(DISTINCT x)", "DISTINCT is not allowed"),
        ("approx_quantile(x, 90)", "the quantile must be from 0 to 1, not 90"),
        ("approx_quantile(x, y)", "the quantile must be a constant number, not `y`"),
        ("reservoir(x, 0)", "k must be a whole number from 1 to 65536, not 0"),
        ("micro_clusters(257, 1, x)", "max must be a whole number from 1 to 256, not 257"),
        ("histogram(x, 2, 1)", "the bounds must be finite and rising"),
        ("decayed_sum(x, 0.5, 60)", "the period must be text such as '1m'"),
        ("decayed_sum(x, 0.5, '60')", "the period is '60': expected a duration with a unit"),
    ] {
        let message = check_call(&Call::parse(call).unwrap()).unwrap_err();
        assert!(message.contains(expected), "{call}: {message}");
    }
}

#[test]
fn scalars_order_totally_and_hash_as_they_compare() {
    let ascending = [
        "false",
        "0 -0.0",
        "12 12.0",
        "9007199254740992 9007199254740992.0",
        "9007199254740993",
        r#""Z""#,
        r#""a""#,
        "[1] [1.0]",
        "[1,2]",
        r#"{"a":1,"b":2} {"b":2,"a":1.0}"#,
        "null",
    ];
    let x = bfsiena_model::Program::parse("x").unwrap();
    let mut values = Vec::new();
    for (rank, equals) in ascending.into_iter().enumerate() {
        for (_, row) in rows(equals) {
            let key = json(&Scalar::key(x.value(row.view()))).unwrap();
            values.push((rank, Scalar::from(x.value(row.view())), key));
        }
    }
    let hasher = foldhash::fast::FixedState::default();
    for (i, a, a_key) in &values {
        for (j, b, b_key) in &values {
            assert_eq!(a.cmp(b), i.cmp(j), "{a:?} against {b:?}");
            assert_eq!([a == b, a_key == b_key], [i == j; 2], "{a:?} against {b:?}");
            assert!(a != b || hasher.hash_one(a) == hasher.hash_one(b), "{a:?} against {b:?}");
        }
    }
}
