use std::sync::Arc;

use super::*;
use crate::{AttributePath, Origin, PublisherId, Value, Writer};

#[test]
fn logic_has_three_values() {
    let e = event(r#"{"t": true, "f": false, "n": null, "level": 5}"#);
    check(
        &e,
        TRUE,
        &["t", "NOT f", "t OR n", "zone = 'eu' OR level > 3", "level > 3 OR zone = 'eu'"],
    );
    check(&e, TRUE, &["t OR t AND f", "NOT level = 4", "not f and t", "TRUE OR NULL"]);
    check(&e, FALSE, &["f AND n", "n AND f", "(t OR t) AND f", "NOT t OR f"]);
    check(&e, UNKNOWN, &["n", "NOT n", "t AND n", "f OR n", "level", "NOT level"]);
    check(&e, UNKNOWN, &["temp < 30", "temp >= 30", "n <> 1", "n = n", "n NOT LIKE 'a'"]);
}

#[test]
fn absence() {
    let e = event(r#"{"n": null, "x": 1, "o": {"n": null}}"#);
    check(
        &e,
        TRUE,
        &["n IS NULL", "a IS NULL", "a IS MISSING", "o.n IS NOT MISSING", "x.y IS MISSING"],
    );
    check(&e, TRUE, &["(a > 1) IS NULL", "a > 1 IS NULL", "x / 0 IS NULL", "a > 1 IS UNKNOWN"]);
    check(&e, TRUE, &["x = 1 IS TRUE", "x = 2 IS FALSE", "a = 1 IS NOT TRUE"]);
    check(&e, FALSE, &["n IS MISSING", "x IS NULL", "n IS NOT NULL", "a IS FALSE"]);
}

#[test]
fn nothing_is_coerced() {
    let e = event(r#"{"qty": "25", "t": true, "a": [1, {"x": 2}], "b": [1.0, {"x": 2}]}"#);
    check(&e, FALSE, &["qty = 25", "qty > 10", "qty <= 10", "qty IN (25)", "t = 1", "t LIKE '%'"]);
    check(&e, TRUE, &["qty <> 25", "NOT qty > 10", "qty NOT BETWEEN 1 AND 99", "t NOT REGEXP ''"]);
    check(&e, TRUE, &["a = b", "a[1] = b[1]", "t = TRUE", "t <> FALSE"]);
    check(&e, FALSE, &["t >= t", "a <= b", "FALSE < TRUE", "a <> b"]);
    check(&e, UNKNOWN, &["qty + 1 = 26", "-qty = 0", "+qty = '25'", "a || 'x' = 'x'"]);
    check(&e, TRUE, &["t || ':' || 1.5 || 7 = 'true:1.57'"]);
}

#[test]
fn numbers_compare_by_value() {
    for json in [r#"{"qty": 12}"#, r#"{"qty": 12.0}"#, r#"{"qty": 1.2e1}"#] {
        check(
            &event(json),
            TRUE,
            &["qty = 12", "qty == 12.", "qty IN (1, 12)", "qty IN (12.0, 'x')"],
        );
        check(&event(json), TRUE, &["CAST(qty AS string) = '12'"]);
    }
    let e = event(r#"{"id": 9007199254740992, "max": 18446744073709551615}"#);
    check(&e, FALSE, &["id = 9007199254740993", "id IN (9007199254740993)"]);
    check(
        &e,
        TRUE,
        &["id + 1 = 9007199254740993", "max - 1 = 0xfffffffffffffffe", "max * max > max"],
    );
    check(
        &e,
        TRUE,
        &["0x10 = 16", "0X1fL = 31", "5L = 5F", ".5D = 5e-1", "5.E2 = 500", "0 = -0.0"],
    );
    check(
        &e,
        TRUE,
        &["-9223372036854775808 + 1 = -9223372036854775807", "1e20 = 100000000000000000000"],
    );
}

#[test]
fn arithmetic() {
    let e = event(r#"{"x": 7}"#);
    check(
        &e,
        TRUE,
        &["x / 2 = 3.5", "-x % 4 = -3", "7.5 % 2 = 1.5", "1 + x * 2 = 15", "x - 2 - 1 = 4"],
    );
    check(&e, TRUE, &["x--1 = 8", "- -x = +x", "x = 7 -- a comment\n AND x > 0 --"]);
    check(&e, TRUE, &["x = 7 --x\n", "--note\nx = 7", "(--note\nx = 7)"]);
    check(&e, TRUE, &["x = 0 -- an old line end\r OR x = 7"]);
    check(
        &e,
        TRUE,
        &["abs(-x) = 7", "abs(-0.5) = 0.5", "abs(-9223372036854775808) = 0x8000000000000000"],
    );
    check(
        &e,
        TRUE,
        &["round(2.5) = 3", "round(-2.5) = -3", "round(1.256, 2) = 1.26", "round(x, 2) = 7"],
    );
    check(&e, TRUE, &["round(-150, -2) = -200", "round(149.9, -2) = 100", "round(x, -999) = 0"]);
    check(
        &e,
        UNKNOWN,
        &["x / 0 = 0", "x % 0 = 0", "0.5 / 0 > 0", "1e308 * 10 > 0", "round(x, 0.5) = 7"],
    );
}

#[test]
fn ranges_and_lists() {
    let e = event(r#"{"x": 5, "y": 5, "s": "b"}"#);
    check(&e, TRUE, &["x BETWEEN 5 AND 5", "x BETWEEN y - 1 AND y + 1 AND s BETWEEN 'a' AND 'c'"]);
    check(
        &e,
        TRUE,
        &["x IN (9, y)", "x IN (a, 5)", "s IN (TRUE, 1, 'c', 'b', TIMESTAMP '2026-01-01')"],
    );
    check(&e, FALSE, &["x BETWEEN 6 AND 4", "x BETWEEN a AND 4", "x NOT IN (NULL, 5)"]);
    check(&e, UNKNOWN, &["x BETWEEN a AND 6", "x IN (1, a)", "x NOT IN (1, NULL)", "a NOT IN (1)"]);
}

#[test]
fn text() {
    let e = event(r#"{"host": "db1", "s": "It's 50%", "city": "ΟΔΟΣ Ö", "p": "db_", "bad": "("}"#);
    check(
        &e,
        TRUE,
        &["host LIKE 'db%' AND host <> 'db9'", "s = 'It''s 50%'", "'Z' < 'a'", "'z' < 'é'"],
    );
    check(&e, TRUE, &["s LIKE '%0!%' ESCAPE '!'", "s ILIKE 'IT_S%'", "city ILIKE 'οδος _'"]);
    check(
        &e,
        TRUE,
        &[r"host REGEXP 'b\d'", "host REGEXP '(?i)^DB'", "host LIKE p", "s NOT REGEXP p"],
    );
    check(&e, TRUE, &["upper(host) || '.x' = 'DB1.x'", "lower(s) LIKE 'it%'", "length(city) = 6"]);
    check(&e, FALSE, &["host LIKE 'DB%'", "host LIKE 'db'", "host LIKE 'd.1'", "host REGEXP '^b'"]);
    check(&e, UNKNOWN, &["host LIKE a", "host REGEXP bad", "host || a = host"]);
    check(&event(r#"{"host": "db9"}"#), FALSE, &["host LIKE 'db%' AND host <> 'db9'"]);
}

#[test]
fn paths() {
    let (nested, flat) = (event(r#"{"a": {"b": 1}}"#), event(r#"{"a.b": 1}"#));
    check(&nested, TRUE, &["a.b = 1", "a['b'] = 1", r#""a"."b" = 1"#]);
    check(&nested, UNKNOWN, &[r#""a.b" = 1"#, "A.b = 1", "a[0] = 1"]);
    check(&flat, TRUE, &[r#""a.b" = 1"#]);
    check(&flat, UNKNOWN, &["a.b = 1"]);

    let e = event(r#"{"z": {"hg.x": [0, {"in": 2}]}, "q\"": 1, "$time": 1, "größe": 1, "": 1}"#);
    check(&e, TRUE, &[r#"z."hg.x"[1].in = 2"#, r#""q""" = 1"#, r#""$time" = größe"#, r#""" = 1"#]);
    let path = AttributePath::parse(r#"z."hg.x"[1].in"#).unwrap();
    assert_eq!(path.get(e.view()).and_then(Value::as_i64), Some(2));
    assert_eq!(path.to_string(), r#"z."hg.x"[1]."in""#);
    assert!(AttributePath::parse("a b").is_err());
}

#[test]
fn few_words_are_reserved() {
    let names = "date time key value user count order timestamp end when then else any every \
                 satisfies cast as missing regexp ilike length interval select from";
    for name in names.split(' ') {
        let filter = format!("{name} IN (1) AND CASE WHEN {name} = 1 THEN {name} END IN ({name})");
        check(&event(&format!(r#"{{"{name}": 1}}"#)), TRUE, &[&filter]);
    }
}

#[test]
fn arrays() {
    let e = event(
        r#"{"tags": ["x", "y"], "holes": [null, 1], "none": [], "i": 9, "s": "x",
            "items": [{"sku": "a", "n": 1, "of": [1]}, {"sku": "b", "n": 9, "of": [2, 9]}]}"#,
    );
    check(
        &e,
        TRUE,
        &["'x' IN tags", "s IN tags", "'z' NOT IN tags", "1 IN holes", "length(tags) = 2"],
    );
    check(&e, FALSE, &["'x' IN s", "'x' IN (tags)", "tags = 'x'", "1 IN none"]);
    check(&e, UNKNOWN, &["'x' IN absent", "2 IN holes", "absent IN tags"]);
    check(
        &e,
        TRUE,
        &[
            "ANY i IN items SATISFIES i.sku = 'b' AND i.n = 9 END AND i = 9",
            "EVERY t IN items SATISFIES t.n <= i AND t.x IS MISSING END",
            "EVERY i IN items SATISFIES ANY j IN i.of SATISFIES j = i.n END END",
            "ANY i IN items SATISFIES ANY i IN i.of SATISFIES i = 2 END END",
            "EVERY i IN none SATISFIES FALSE END",
        ],
    );
    check(&e, FALSE, &["ANY i IN items SATISFIES i.sku = 'a' AND i.n = 9 END"]);
    check(&e, FALSE, &["EVERY i IN s SATISFIES TRUE END", "EVERY i IN holes SATISFIES i = 2 END"]);
    check(&e, UNKNOWN, &["ANY i IN a SATISFIES TRUE END", "EVERY i IN holes SATISFIES i = 1 END"]);
}

#[test]
fn casts_and_choices() {
    let e = event(r#"{"s": " 25 ", "f": -2.7, "t": "2026-01-01 01:00+01", "ms": 1767225600000}"#);
    check(
        &e,
        TRUE,
        &[
            "CAST(s AS INTEGER) = 25",
            "CAST(f AS int) = -2",
            "cast('1e2' as double precision) = 100",
        ],
    );
    check(
        &e,
        TRUE,
        &["CAST(f AS text) = '-2.7'", "CAST('TRUE' AS bool)", "NOT CAST(0 AS boolean)"],
    );
    check(
        &e,
        TRUE,
        &["CAST(t AS time) = CAST(ms AS time)", "CAST(t AS time) > TIMESTAMP '2025-12-31'"],
    );
    check(&e, TRUE, &["CAST(CAST(t AS time) AS int) = ms / 1000"]);
    check(
        &e,
        UNKNOWN,
        &["CAST(t AS int) = 0", "CAST('inf' AS float) > 0", "CAST(1e30 AS int) > 0"],
    );
    check(
        &e,
        TRUE,
        &["coalesce(a, NULL, f) = f", "CASE WHEN a > 0 THEN 1 WHEN f < 0 THEN 2 END = 2"],
    );
    check(
        &e,
        TRUE,
        &["CASE f WHEN 1 THEN FALSE ELSE TRUE END", "CASE a WHEN a THEN 1 END IS NULL"],
    );
}

#[test]
fn networks() {
    let e = event(r#"{"v4": "10.1.2.3", "v6": "2001:db8::1", "dual": "::ffff:10.1.2.3", "n": 1}"#);
    check(
        &e,
        TRUE,
        &["in_cidr(v4, '10.0.0.0/8')", "in_cidr(dual, '10.1.2.3')", "in_cidr(v6, '::/0')"],
    );
    check(
        &e,
        TRUE,
        &["in_cidr(v6, '2001:db8::/32')", "in_cidr(v4, '0.0.0.0/0')", "in_cidr(v4, dual)"],
    );
    check(
        &e,
        FALSE,
        &["in_cidr(v4, '10.1.3.0/24')", "in_cidr(v6, '0.0.0.0/0')", "in_cidr(v4, '::/0')"],
    );
    check(&e, FALSE, &["in_cidr(n, '10.0.0.0/8')", "in_cidr('host', '10.0.0.0/8')"]);
    check(&e, UNKNOWN, &["in_cidr(a, '10.0.0.0/8')", "in_cidr(v4, n)"]);
}

fn with_topic(topic: &str) -> Event {
    let mut writer = Writer::default();
    writer.name("topic");
    writer.string(topic).unwrap();
    writer.end_envelope().unwrap();
    let record = writer.finish().unwrap().view().record().to_vec();
    let origin =
        Origin { publisher: PublisherId(255), time_us: 1_500_000, user: Some("ann".into()) };
    Event::from_record(record.into(), Some(Arc::new(origin)))
}

#[test]
fn envelope() {
    let e = with_topic("a/b");
    check(&e, TRUE, &["$topic LIKE 'a/%'", "$user = 'ann'", "$publisher = '00000000000000ff'"]);
    check(&e, TRUE, &["$time = TIMESTAMP '1970-01-01T00:00:01.5Z'", "topic IS MISSING"]);
    check(&event(r#"{"user": "ann"}"#), TRUE, &["$user IS MISSING", "$time IS NULL"]);
}

#[test]
fn reserved_topics_match_only_filters_that_ask_for_them() {
    let check = |text, expected| {
        assert_eq!(parse(text).matches(&with_topic("$dead")), expected, "{text}");
        assert_eq!(parse(text).explain(&with_topic("$dead")).matched(), expected, "{text}");
    };
    check("$topic = '$dead'", true);
    check("x = 1 OR '$dead' = $topic", true);
    check("$topic IN ('a', '$dead')", true);
    check("$topic IN (x, '$dead')", true);
    check("$topic ILIKE '$D%'", true);
    check("$topic = '$bench'", false);
    check("TRUE", false);
    check("$topic LIKE '%'", false);
    check("$topic <> '$bench'", false);
    check("$topic NOT IN ('$bench')", false);
}

#[test]
#[ignore = "reads cases from the folder that BFSIENA_SHARED names"]
fn agrees_with_the_real_data_of_jms_selectors() {
    let folder = std::env::var_os("BFSIENA_SHARED").expect("set BFSIENA_SHARED");
    let cases =
        std::fs::read_to_string(std::path::Path::new(&folder).join("cases/selectors.jsonl"));
    for line in cases.unwrap().lines() {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        let outcome = match Filter::parse(case["filter"].as_str().unwrap()) {
            Ok(filter) if filter.matches(&event(&case["event"].to_string())) => "match",
            Ok(_) => "no-match",
            Err(_) => "invalid",
        };
        assert_eq!(outcome, case["expect"], "{}", case["filter"]);
    }
}
