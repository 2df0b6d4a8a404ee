//! One reading of a time, in filters, windows, `--type` and `--since`.

use super::{folder_with, ready};
use crate::network::Broker;
use crate::process::run;

const DAYS: &str = "SELECT window_start AS day FROM events GROUP BY TUMBLE(t, '1d')";
const BERLIN: [&str; 2] = ["--time-zone", "Europe/Berlin"];
const GERMAN: [&str; 2] = ["--time-format", "%d.%m.%Y %H:%M"];

/// Runs a query over a file with this text.
#[track_caller]
fn check(sql: &str, options: &[&str], input: &str, rows: &[&str], said: &[&str]) {
    let folder = folder_with(&[("in", input)]);
    run(&folder, &[&["query", sql, "in"], options].concat(), "").check(0, rows, said);
}

#[test]
fn comparisons_with_times_match_and_are_indexed() {
    let event = r#"{"ts":"2026-05-01T11:00:00Z"}"#;
    for filter in [
        "ts >= TIMESTAMP '2026-01-01'",
        "ts BETWEEN '2026-05-01 10:00:00' AND '2026-05-01 12:00:00'",
        "ts < TIMESTAMP '2026-05-01' + INTERVAL 12 HOUR",
    ] {
        let said = ["the filter is indexed", "CAST(ts AS time)"];
        run(".", &["match", "--explain", filter], event).check(0, &[event], &said);
    }
    let filter = "ts BETWEEN '2026-05-01 12:30' AND '2026-05-01 13:30'";
    let said = ["the filter is indexed", "AT TIME ZONE 'Europe/Berlin'"];
    run(".", &["match", "--explain", filter, BERLIN[0], BERLIN[1]], event).check(
        0,
        &[event],
        &said,
    );
}

#[test]
fn a_query_has_one_zone() {
    let sql =
        "SELECT window_start AS day, min(CAST(t AS time)) AS first, window_end - window_start AS s
        FROM events WHERE t >= TIMESTAMP '2026-03-29' GROUP BY TUMBLE(t, '1d')";
    let input = "t\n2026-03-28 23:30\n2026-03-29 00:30\n2026-03-28T23:10:00Z\n";
    let row = r#"{"day":"2026-03-29T00:00:00+01:00","first":"2026-03-28T23:10:00Z","s":82800}"#;
    check(sql, &BERLIN, input, &[row], &[]);
}

#[test]
fn the_zone_and_the_format_hold_at_the_broker_and_for_history() {
    let broker = Broker::start("a", &[]);
    broker.publish(&[], r#"{"n":0,"t":"25.03.2026 14:15"}"#).check(0, &[], &[]);
    // In UTC this start would lie in the future.
    let berlin = bfsiena_model::time::zone(BERLIN[1]).unwrap();
    let since = berlin.to_datetime(jiff::Timestamp::now() - jiff::SignedDuration::from_mins(10));
    let sql = "SELECT n FROM events WHERE t BETWEEN '2026-03-25T13:00:00Z' AND '2026-03-25 14:30'";
    let since = since.to_string();
    let query =
        ready(&broker, &[&["query", sql, "--since", &since][..], &BERLIN, &GERMAN].concat());
    let events = "n,t\n1,25.03.2026 13:15\n2,25.03.2026 14:45\n3,25.03.2026 14:20\n";
    broker.publish(&[], events).check(0, &[], &[]);
    assert_eq!(query.printed(2), [r#"{"n":0}"#, r#"{"n":3}"#]);
}

#[test]
fn numbers_are_dates_or_counts_and_early_counts_are_doubted() {
    check(DAYS, &[], "t\n20260301\n", &[r#"{"day":"2026-03-01T00:00:00Z"}"#], &[]);
    let doubt = ["warning", "46083 is read as 1970-01-01", "--time-format"];
    check(DAYS, &[], "t\n46083\n", &[r#"{"day":"1970-01-01T00:00:00Z"}"#], &doubt);
    check(DAYS, &["--time-format", "s"], "t\n46083\n", &[r#"{"day":"1970-01-01T00:00:00Z"}"#], &[]);
    let excel = ["--time-format", "excel"];
    check(DAYS, &excel, "t\n46083\n", &[r#"{"day":"2026-03-02T00:00:00Z"}"#], &[]);
    check(DAYS, &[], "t\n1975-01-01\n", &[r#"{"day":"1975-01-01T00:00:00Z"}"#], &[]);

    let typed = ["match", "TRUE", "--type", "t=time"];
    run(".", &typed, r#"{"t":46083}"#).check(0, &[r#"{"t":"1970-01-01T12:48:03Z"}"#], &doubt);
    let typed = [&typed[..], &excel].concat();
    run(".", &typed, r#"{"t":46083.5}"#).check(0, &[r#"{"t":"2026-03-02T12:00:00Z"}"#], &[]);
}

#[test]
fn a_format_reaches_types_windows_joins_and_pipeline_files() {
    let input = "k,t\na,25.03.2026 14:15\nb,25.03.2026 14:18\n";
    run(".", &["query", DAYS, "-"], input).check(3, &[], &["rejected", "--time-format"]);
    let day = [r#"{"day":"2026-03-25T00:00:00Z"}"#];
    check(DAYS, &GERMAN, input, &day, &[]);
    check(DAYS, &[&GERMAN[..], &["--type", "t=time"]].concat(), input, &day, &[]);
    let join = "SELECT CAST(b.t AS time) - a.t AS s FROM events a JOIN events b
        ON b.t > a.t AND b.t < a.t + INTERVAL 5 MINUTE";
    check(join, &GERMAN, input, &[r#"{"s":180}"#], &[]);

    let plan = r#"version = 1
        time_zone = "+01:00"
        node = [
            { name = "in", op = "read", file = "in", time_format = "%d.%m.%Y %H:%M" },
            { name = "late", op = "filter", from = "in", where = "t > '2026-03-25 14:16'" },
            { name = "due", op = "map", from = "late", select = { due = "t + INTERVAL 1 HOUR" } },
            { name = "out", op = "write", from = "due" },
        ]"#;
    let folder = folder_with(&[("in", input), ("plan.toml", plan)]);
    run(&folder, &["pipeline", "run", "plan.toml"], "").check(
        0,
        &[r#"{"due":"2026-03-25T14:18:00Z"}"#],
        &[],
    );
    run(".", &["match", "TRUE", "--time-format", "dd.MM"], "").check(2, &[], &["%d.%m.%Y"]);
}

#[test]
fn times_rank_by_their_instants() {
    let input = "n,t,u\n1,2026-01-01T09:00:00.5Z,2026-01-01T09:00:00Z\n\
        2,2026-01-01T09:00:00Z,2026-01-01T09:00:00.5Z\n";
    let typed = ["--type", "t=time", "--type", "u=time"];
    for options in [&typed[..], &[]] {
        let last = [r#"{"last":"2026-01-01T09:00:00.5Z"}"#];
        check("SELECT max(t) AS last FROM events", options, input, &last, &[]);
        check("SELECT n FROM events ORDER BY t LIMIT 1", options, input, &[r#"{"n":2}"#], &[]);
    }
    check("SELECT n FROM events WHERE t < u", &typed, input, &[r#"{"n":2}"#], &[]);
    check("SELECT max(t) - min(t) AS s FROM events", &typed, input, &[r#"{"s":0.5}"#], &[]);
}

#[test]
fn numbers_are_joined_as_text_and_comments_need_no_space() {
    let sql = "SELECT name || ':' || n AS id, n --x\nFROM events";
    check(sql, &[], "name,n,x\na,1,5\n", &[r#"{"id":"a:1","n":1}"#], &[]);
}

#[test]
fn a_hop_in_flinks_order_is_warned_of() {
    let sql =
        "SELECT count(*) AS n FROM events GROUP BY HOP(t, INTERVAL '10' MINUTE, INTERVAL '1' HOUR)";
    let said = ["warning", "HOP(time, size, advance)"];
    check(sql, &[], "t\n2026-01-01 00:05\n2026-01-01 00:15\n", &[r#"{"n":1}"#], &said);
    check(sql, &[], "t\n2026-01-01 00:15\n", &[], &said);
}

#[test]
fn times_with_the_year_last_rank_by_their_instants() {
    let apache = ["22/Oct/2026:02:00:00 +0200", "01/Nov/2026:10:00:00 +0100"];
    let mail = ["Thu, 22 Oct 2026 02:00:00 GMT", "Sun, 01 Nov 2026 10:00:00 GMT"];
    let german = ["27.03.2026 01:00", "01.04.2026 00:00"];
    for ([early, late], options) in [(apache, &[][..]), (mail, &[]), (german, &GERMAN)] {
        let rows = [early, late].map(|time| format!(r#"{{"t":"{time}"}}"#));
        let input = format!("{}\n{}\n", rows[1], rows[0]);
        check("SELECT t FROM events ORDER BY t", options, &input, &[&rows[0], &rows[1]], &[]);
        let ends = format!(r#"{{"a":"{early}","z":"{late}"}}"#);
        check("SELECT min(t) AS a, max(t) AS z FROM events", options, &input, &[&ends], &[]);
    }
}

#[test]
fn text_in_the_format_is_compared_as_a_time() {
    let (input, row) = ("t,n\n27.03.2026 01:00,1\n02.04.2026 00:00,2\n", r#"{"n":2}"#);
    let typed = [GERMAN[0], GERMAN[1], "--type", "t=time"];
    for (condition, options) in [
        ("t >= '01.04.2026 00:00'", &GERMAN[..]),
        ("t BETWEEN '28.03.2026 00:00' AND '03.04.2026 00:00'", &GERMAN),
        ("t = '02.04.2026 00:00'", &typed),
        ("t IN ('02.04.2026 00:00', '01.04.2026 00:00')", &typed),
    ] {
        check(&format!("SELECT n FROM events WHERE {condition}"), options, input, &[row], &[]);
    }
    let late = r#"{"t":"02.04.2026 00:00","n":2}"#;
    let filter = "t >= '01.04.2026 00:00'";
    run(".", &["match", filter, GERMAN[0], GERMAN[1]], input).check(0, &[late], &[]);
    let said = [r#""x" in "t" is not a time in the format '%d.%m.%Y %H:%M'"#];
    run(".", &[&["match", filter, "--format", "csv"][..], &typed].concat(), "t,n\nx,1\n").check(
        3,
        &[],
        &said,
    );
}

#[test]
fn text_that_holds_numbers_or_times_draws_a_warning() {
    let input = "{\"d\":\"999\"}\n{\"d\":\"1999\"}\n".repeat(6000);
    let said = ["`d` holds numbers as text", "--type d=float"];
    check("SELECT max(d) AS d FROM events", &[], &input, &[r#"{"d":"999"}"#], &said);
    check("SELECT d FROM events ORDER BY d DESC LIMIT 1", &[], &input, &[r#"{"d":"999"}"#], &said);
    let (filter, event) = ("t >= '2026-05-01'", r#"{"t":"2026-04-30T23:00:00Z"}"#);
    let (sql, said) = (format!("SELECT t FROM events WHERE {filter}"), ["TIMESTAMP '2026-05-01'"]);
    check(&sql, &BERLIN, event, &[], &said);
    check(&sql, &[], event, &[], &[]);
    run(".", &["match", filter, BERLIN[0], BERLIN[1]], event).check(0, &[], &said);
    run(".", &["match", "$time > TIMESTAMP '2026-01-01'"], event).check(0, &[], &["no `$time`"]);
}
