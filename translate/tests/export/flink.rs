//! Where Flink's own rules differ from the engine's.

use bfsiena_stream::Plan;
use bfsiena_stream::plan::Op;
use bfsiena_translate::export::ColumnType;
use serde_json::json;

use crate::cluster::Case;
use crate::plans::{AWKWARD, in_zone, live, pipeline, query, quoted};

const VALUES: &str = r#"{"id":"1","i":7,"j":2,"f":2.5,"s":"25","b":true,"l":[1,null,3],"o":{"x":1}}
{"id":"2","i":-7,"j":0,"f":-0.0,"s":"a%b\nc\\","b":false,"l":[],"o":{"x":null}}
{"id":"3","i":9223372036854775807,"j":3,"f":1e200,"s":" 1e2 ","b":null}
{"id":"4","i":0,"j":-2,"f":-2.675,"s":"Ünï😀","l":[5]}
{"id":"5","i":1,"j":1,"f":0.0,"s":""}
{"id":"6","i":25,"j":null,"f":7,"s":"1d"}
{"id":"7"}"#;

/// In no order, with times on the bounds of windows, and some that are none.
const TIMED: &str = r#"{"k":"a","v":1,"t":"2026-03-29 00:00:20"}
{"k":"a","v":2,"t":"2026-03-29T00:00:00"}
{"k":"a","v":4,"t":"2026/3/29 0:00:10"}
{"k":"a","v":8,"t":"2026-03-29 00:00:29.999"}
{"k":"b","v":3,"t":"2026-03-29T02:30:00.5000"}
{"k":"b","v":3,"t":"2026-03-29T01:30:05.25+01:00"}
{"k":null,"v":5,"t":"2026-03-29 00:00:15"}
{"v":6,"t":"2026-03-29 00:00:16"}
{"k":"b","t":"2026-03-29T22:00:00Z"}
{"k":"c","v":1,"t":"2025-10-26 02:30"}
{"k":"c","v":2,"t":"2025-10-26T01:30:00 UTC"}
{"k":"c","v":3,"t":"2025-10-26T22:59:59-0000"}
{"k":"c","v":4,"t":"2025.10.27"}
{"k":"c","v":5,"t":"soon"}
{"k":"c","v":6}"#;

fn columns(expressions: &[&str]) -> String {
    expressions.iter().map(|it| format!(", {it} AS {}", quoted(it, '"'))).collect()
}

#[test]
#[ignore = "needs Flink"]
fn nulls_and_mixed_types() {
    let columns = columns(&[
        "s = 25",
        "s <> 25",
        "NOT s > 5",
        "b < TRUE",
        "b = (i > 0)",
        "i = f",
        "i > 0.5",
        "s = '25 '",
        "s < 'b'",
        "i IN (7, 'x', 1.5, 25)",
        "s IN ('', '25', 25)",
        "s NOT IN (1, 2)",
        "i IN (j, s, NULL)",
        "f BETWEEN j AND i",
        "i BETWEEN 'a' AND 9",
        "b OR i > 0",
        "i AND b",
        "(i > j) IS NULL",
        "s + 1",
        "s || i",
        "s || '!'",
        "l[0]",
        "l[2]",
        "o.x",
        "s.x",
        "l = 1",
        "coalesce(j, f, 1)",
        "CASE j WHEN 2 THEN 'two' WHEN 'x' THEN 'x' WHEN 0 THEN '' ELSE 'others' END",
        "CASE WHEN b THEN i END",
        "$topic",
    ]);
    let sql = format!("SELECT id, l, o{columns} FROM events");
    assert_eq!(Case::new(query(&sql), VALUES).compare(), 7);
}

#[test]
#[ignore = "needs Flink"]
fn numbers_and_text() {
    let columns = columns(&[
        "i / j",
        "7 / 2",
        "i / 0",
        "i / (1 - 1)",
        "5 % (1 - 1)",
        "1 / f",
        "i % j",
        "i + j",
        "i * 4 - -1",
        "-i",
        "f * f",
        "1 / (f * f)",
        "2147483647 + 1",
        "i < 18446744073709551615",
        "abs(i)",
        "round(f)",
        "round(f, 2)",
        "round(i, -1)",
        "CAST(f AS int)",
        "CAST(s AS int)",
        "CAST(s AS float)",
        "CAST(b AS float)",
        "CAST(i AS bool)",
        "CAST(i + 1 AS string)",
        "CAST(b AS string)",
        "length(s)",
        "length(l)",
        "upper(s)",
        "s LIKE 'a_b_c\\'",
        "s LIKE '%!%%c%' ESCAPE '!'",
        "s LIKE '2.'",
        "s LIKE '%'",
        "s ILIKE 'üN__'",
        "i LIKE '7'",
    ]);
    let sql = format!("SELECT id{columns} FROM events");
    assert_eq!(Case::new(query(&sql), VALUES).compare(), 7);
}

#[test]
#[ignore = "needs Flink"]
fn operators_of_a_pipeline_file() {
    let nodes = r#"
        { name = 'sign', op = 'branch', from = 'in', cases = { up = 'i > 0', odd = 'i % 2 <> 0' } },
        { name = 'up', op = 'map', from = 'sign.up', select = { id = 'id', n = 'f', a = "'x'" } },
        { name = 'rest', op = 'map', from = 'sign.else', select = { n = 'i', id = 'id' } },
        { name = 'all', op = 'union', from = ['up', 'rest', 'sign.odd'] },
        { name = 'o1', op = 'write', from = 'all', file = 'union' },
        { name = 'each', op = 'flat_map', from = 'in', value = 'l', into = 'i' },
        { name = 'o2', op = 'write', from = 'each', file = 'elements' },
        { name = 'word', op = 'flat_map', from = 'in', value = 's', split = ' ', into = 'w' },
        { name = 'o3', op = 'write', from = 'word', file = 'words' },
        { name = 'zero', op = 'map', from = 'in', select = { big = 'i > 0', f = 'f * 0' } },
        { name = 'once', op = 'distinct', from = 'zero' },
        { name = 'o4', op = 'write', from = 'once', file = 'distinct' },
        { name = 'by', op = 'window', from = 'in', key = 'f', window = 'whole', aggregates = { n = 'count(j)' } },
        { name = 'top', op = 'sort', from = 'by', by = 'n DESC', limit = 3 },
        { name = 'o5', op = 'write', from = 'top', file = 'top' },
        { name = 'sum', op = 'window', from = 'in', window = 'whole', aggregates = { s = 'sum(i)', a = 'avg(j)', d = 'count(DISTINCT f)', m = 'max(s)', x = 'sum(s)', e = 'median(j)' } },
        { name = 'o6', op = 'write', from = 'sum', file = 'sums' }"#;
    assert_eq!(Case::new(pipeline("", nodes), VALUES).compare(), 7 + 4 + 8 + 3 + 3 + 1);
}

#[test]
#[ignore = "needs Flink"]
fn windows_in_a_zone() {
    let select = "SELECT k, window_start, window_end, sum(v) AS v FROM events GROUP BY k";
    let (days, hours) =
        (format!("{select}, TUMBLE(t, '1d')"), format!("{select}, HOP(t, '90m', '1h')"));
    assert_eq!(Case::new(in_zone("Europe/Berlin", live(&days)), TIMED).compare(), 6);
    assert!(Case::new(in_zone("Europe/Berlin", query(&hours)), TIMED).compare() > 10);
}

#[test]
#[ignore = "needs Flink"]
fn sessions_end_at_one_gap() {
    let sql =
        "SELECT k, window_start, window_end, sum(v) AS v FROM events GROUP BY k, SESSION(t, '10s')";
    assert_eq!(Case::new(query(sql), TIMED).compare(), 11);
    assert_eq!(Case::new(live(sql), TIMED).compare(), 11);
}

#[test]
#[ignore = "needs Flink"]
fn joins_keep_their_bounds_and_pair_no_nulls() {
    let left = "SELECT * FROM events a LEFT JOIN events b ON a.k = b.k AND a.v < b.v
                AND b.t > a.t - INTERVAL 20 SECOND AND b.t <= a.t + INTERVAL 10 SECOND";
    assert_eq!(Case::new(live(left), TIMED).compare(), 14);
    let windowed = "SELECT window_end, count(*) AS n FROM events a JOIN events b
                    ON b.t BETWEEN a.t AND a.t + INTERVAL 10 SECOND GROUP BY TUMBLE(b.t, '1m')";
    assert!(Case::new(live(windowed), TIMED).compare() > 5);
}

#[test]
#[ignore = "needs Flink"]
fn times_of_every_kind() {
    let events = r#"{"n":1700000000,"f":1700000000.25,"t":"2026-01-01T00:00:00.5Z","u":1700000005}
{"n":1700000000123,"f":-0.5,"t":"1969-12-31T23:59:59Z","u":1700000001123}
{"n":1700000000123000,"f":1700000000123.0,"t":"2026-01-01T00:00:10Z"}
{"n":1700000000123000000,"u":1600000000}"#;
    let columns = columns(&[
        "CAST(n AS time)",
        "CAST(f AS time)",
        "CAST(t AS time) > TIMESTAMP '2026-01-01T01:00:00.5+01:00'",
        "t < '2026-01-01T00:00:00Z'",
    ]);
    let mut case = Case::new(query(&format!("SELECT t{columns} FROM events")), events);
    case.options.types.push(("t".into(), ColumnType::Time));
    assert_eq!(case.compare(), 4);
    let later = "SELECT t FROM events WHERE CAST(t AS time) > TIMESTAMP '2026-03-29T00:00:20Z'";
    assert_eq!(Case::new(query(later), TIMED).compare(), 4);
    let two = "SELECT a.n, b.u FROM events a JOIN events b ON b.u BETWEEN a.n AND a.n + INTERVAL 2 SECOND";
    assert_eq!(Case::new(query(two), events).compare(), 4);
}

#[test]
#[ignore = "needs Flink"]
fn times_are_compared_subtracted_and_ranked_in_the_zone() {
    let events = r#"{"t":"2026-01-01T09:00:00Z","local":"2026-01-01 10:10:00.25","n":1}
{"t":"2026-01-01T09:00:00.5Z","local":"1950-07-01 10:00","n":2}
{"n":3}"#;
    let columns = columns(&[
        "local > '2026-01-01T09:30:00Z'",
        "t BETWEEN '2026-01-01 10:00' AND '2026-01-01 10:00:00.2'",
        "CAST(local AS time) - t",
        "local - t > INTERVAL 10 MINUTE",
        "t - 3 * INTERVAL '1.5s'",
        "CAST(local AS time AT TIME ZONE '-05:00')",
        "local || ':' || n",
    ]);
    for (sql, rows) in [
        (&*format!("SELECT n{columns} FROM events"), 3),
        ("SELECT min(t) AS first, max(t) AS last FROM events", 1),
        ("SELECT n, max(t) AS last FROM events GROUP BY n ORDER BY last DESC LIMIT 1", 1),
    ] {
        let mut case = Case::new(in_zone("Europe/Berlin", query(sql)), events);
        case.options.types.push(("t".into(), ColumnType::Time));
        assert_eq!(case.compare(), rows);
    }
}

#[test]
#[ignore = "needs Flink"]
fn operators_on_a_stream() {
    let plan = Plan::from_toml(
        r#"version = 1
        node = [
        { name = 'in', op = 'subscribe', time = 't', where = "k REGEXP '^[ab]'" },
        { name = 'sign', op = 'branch', from = 'in', cases = { up = 'v > 0' } },
        { name = 'down', op = 'map', from = 'sign.else', set = { v = '-v' } },
        { name = 'all', op = 'union', from = ['sign.up', 'down'] },
        { name = 'each', op = 'flat_map', from = 'all', value = 'k', split = '-', into = 'k' },
        { name = 'second', op = 'window', from = 'each', key = 'k', window = { size = '1s' }, aggregates = { v = 'sum(v)' } },
        { name = 'minute', op = 'window', from = 'second', window = { size = '1m' }, aggregates = { v = 'max(v)', at = 'min(window_end)' } },
        { name = 'o1', op = 'write', from = 'minute', file = 'minutes' },
        { name = 'runs', op = 'window', from = 'in', key = { k = 'upper(k)', up = 'v > 0' }, window = { gap = '2s' }, aggregates = { n = 'count(DISTINCT v)' } },
        { name = 'o2', op = 'write', from = 'runs', file = 'runs' },
        { name = 'o3', op = 'write', from = 'all', file = 'events' }]"#,
    );
    let events = r#"{"k":"a-b","v":1,"t":"2026-01-01T00:00:59.5Z"}
{"k":"a","v":-2,"t":"2026-01-01T00:00:59Z"}
{"k":"a","v":9,"t":"2999-01-01T00:00:00Z"}
{"k":"c","v":4,"t":"2026-01-01T00:00:00Z"}
{"k":"a","v":-3,"t":"2026-01-01T00:01:00Z"}
{"k":"b","v":5}"#;
    let mut case = Case::new(plan.unwrap(), events);
    case.options.types.push(("t".into(), ColumnType::Time));
    assert_eq!(case.compare(), 2 + 2 + 3);
}

#[test]
#[ignore = "needs Flink"]
fn a_time_that_flink_would_misread_stops_the_job() {
    let sql = "SELECT count(*) AS n FROM events GROUP BY SESSION(t, '1s')";
    for time in ["Jan 31, 2026", "2026-01-31T00:00:00.0001Z"] {
        let failure = Case::new(query(sql), &json!({ "t": time }).to_string()).failure();
        assert!(failure.contains(&format!("this job cannot read the time {time}")), "{failure}");
    }
    let failure = Case::new(query(sql), r#"{"t":20260301}"#).failure();
    assert!(failure.contains("this job cannot read the time 20260301"), "{failure}");
}

#[test]
#[ignore = "needs Flink"]
fn awkward_names_and_strings_stay_data() {
    let member = AWKWARD.replace(['\n', '\r'], "");
    let event = |text: &str| json!({ AWKWARD: text, "o": { &member: 1 }, "t": 1 }).to_string();
    let events = [AWKWARD, AWKWARD, "other"].map(event).join("\n");
    let (name, text) = (quoted(AWKWARD, '"'), quoted(AWKWARD, '\''));
    let sql = format!(
        "SELECT {name}, {name} || {text} AS {}, sum(o.{}) AS \"window_time\" FROM events
         WHERE {name} = {text} AND {name} LIKE {text} GROUP BY {name}, TUMBLE(t, '1s')",
        quoted(&member, '"'),
        quoted(&member, '"'),
    );
    let mut plan = query(&sql);
    plan.name = AWKWARD.replace(char::is_control, "");
    if let Op::Write { file, .. } = &mut plan.nodes.last_mut().unwrap().op {
        *file = "it's \"* -- %41 #?\n;".into();
    }
    assert_eq!(Case::new(plan.clone(), &events).compare(), 1);
    assert_eq!(Case::new(plan, &events).in_java().compare(), 1);
}
