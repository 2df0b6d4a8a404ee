//! What is refused, and what a job says about the network. Neither needs Flink.

use bfsiena_stream::Plan;
use bfsiena_stream::plan::Op;
use bfsiena_translate::export::{ColumnType, Format, Options, export};

use crate::plans::{in_zone, live, pipeline, query, sampled};

const EVENTS: &str = r#"{"t":1,"s":"a","f":0.5,"l":[1],"mixed":1,"none":null,"big":18446744073709551615}
{"t":2,"u":3,"mixed":"1"}"#;

#[track_caller]
fn check_with(plan: &Plan, options: &Options, expected: &str) {
    let error = export(plan, Format::FlinkSql, options).unwrap_err().to_string();
    assert!(error.contains(expected), "{error}");
}

#[track_caller]
fn check(plan: &Plan, expected: &str) {
    check_with(plan, &sampled(EVENTS), expected);
}

#[test]
fn expressions_are_refused_by_name() {
    for value in [
        "s REGEXP 'a'",
        "s LIKE s",
        "s IS MISSING",
        "1 IN l",
        "l = l",
        "ANY x IN l SATISFIES x > 0 END",
        "in_cidr(s, '10.0.0.0/8')",
        "has_words(s, 'a')",
        "has_phrase(s, 'a b')",
        "distance(f, f, 0, 0)",
        "in_polygon(f, f, s)",
        "f % 2",
        "round(f, t)",
        "CAST(f AS string)",
        "coalesce(s, t)",
        "stddev(f)",
        "first(f)",
        "approx_median(f)",
    ] {
        check(&query(&format!("SELECT {value} AS v FROM events")), &format!("`{value}` cannot go"));
    }
}

#[test]
fn operators_are_refused_by_name() {
    let count = |window| format!("SELECT count(*) AS n FROM events GROUP BY {window}");
    check(&query("SELECT t FROM events LIMIT 1"), "node `limit`: `limit` cannot go to Flink");
    check(&query("SELECT t FROM events ORDER BY t"), "keep no order");
    check(&query("SELECT s FROM events ORDER BY t LIMIT 1"), "ties");
    check(&query(&count("ROWS(2)")), "`rows`");
    check(&query(&count("TUMBLE(t, '1500us')")), "milliseconds");
    check(&live(&count("HOP(t, '3s', '2s')")), "`advance`");
    check(&live(&count("SESSION('2s')")), "`$time`");
    check(&in_zone("Europe/Berlin", query(&count("TUMBLE(t, '6h')"))), "whole days");
    check(&live("SELECT DISTINCT t FROM events"), "`distinct`");
    let write = |from| format!("{{ name = 'out', op = 'write', from = '{from}' }}");
    check(&pipeline(", time = 't', lateness = '1s'", &write("in")), "`lateness`");
    check(
        &pipeline(
            ", time = 't'",
            &format!("{}, {}", write("in.late"), write("in").replace("out", "o")),
        ),
        "`in.late`",
    );
    check(&pipeline("", r"{ name = 'o', op = 'write', from = 'in', file = 'a\b' }"), "backslash");
    check(&pipeline(", format = 'csv'", &write("in")), "bfsiena match TRUE");
    check(
        &pipeline("", &format!("{{ name = 'p', op = 'peek', from = 'in' }}, {}", write("p"))),
        "`peek`",
    );
}

#[test]
fn a_column_needs_one_known_type_only_if_it_is_read() {
    check(&query("SELECT mixed FROM events"), "it holds integers and text");
    check(&query("SELECT none FROM events"), "--type none=");
    check(&query("SELECT t FROM events WHERE absent > 1"), "--type absent=");
    check(&query("SELECT big FROM events"), "integers from 2^63");
    check(&query("SELECT * FROM events"), "`mixed`");
    check_with(&query("SELECT * FROM events"), &Options::default(), "no attribute is known");

    let mut options = sampled(EVENTS);
    options.types = vec![("none".into(), ColumnType::Bool), ("a.b".into(), ColumnType::Int)];
    let plan = query("SELECT none, a.b, t FROM events");
    let script = export(&plan, Format::FlinkSql, &options).unwrap();
    assert!(
        script.contains("(\n  `t` BIGINT,\n  `none` BOOLEAN,\n  `a` ROW<`b` BIGINT>\n)"),
        "{script}"
    );
    options.types.push(("f".into(), ColumnType::Int));
    check_with(&plan, &options, "`f` cannot go to Flink: it holds floats");
}

#[test]
fn text_that_would_double_at_each_level_is_refused() {
    let value = (0..40).fold("f".to_owned(), |inner, _| format!("abs({inner} * f)"));
    check(&query(&format!("SELECT {value} AS v FROM events")), "over 4 MiB");
}

#[test]
fn a_long_chain_of_wide_views_is_refused() {
    let wide = (0..4000).map(|n| format!("\"column{n}\":1")).collect::<Vec<_>>().join(",");
    let link = |n| format!("{{ name = 'n{}', op = 'union', from = ['n{n}', 'in'] }},\n", n + 1);
    let nodes = format!(
        "{{ name = 'n0', op = 'filter', from = 'in', where = 'TRUE' }},\n{}
         {{ name = 'out', op = 'write', from = 'n200' }}",
        (0..200).map(link).collect::<String>()
    );
    check_with(&pipeline("", &nodes), &sampled(&format!("{{{wide}}}")), "over 16 MiB");
}

#[test]
fn the_broker_gets_the_whole_filter_and_keeps_the_jobs_own_output_back() {
    let mut plan = live("SELECT t, $user FROM events WHERE host REGEXP '^db'");
    let mut publish = |topic: Option<&str>| {
        plan.nodes.last_mut().unwrap().op =
            Op::Publish { topic: topic.map(Into::into), set: Vec::new() };
        plan.clone()
    };
    check(&publish(None), "would read its own output");
    let mut options = sampled(EVENTS);
    (options.url, options.token) = (Some("http://127.0.0.1:1".into()), Some("it's".into()));
    let script = export(&publish(Some("out")), Format::FlinkSql, &options).unwrap();
    for part in [
        "'url' = 'http://127.0.0.1:1',\n  'token' = 'it''s',\n  'topic' = 'out'",
        "host REGEXP ''^db''",
        "$topic IS NULL OR $topic NOT IN (''out'')",
        "`$user` STRING METADATA FROM 'user' VIRTUAL",
    ] {
        assert!(script.contains(part), "{part} is not in {script}");
    }
}
