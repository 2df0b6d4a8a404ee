use super::*;
use crate::AttributePath;
use crate::time::{self, Reading};

const EVENT: &str = r#"{"ts": "2026-05-01T11:00:00Z", "later": "2026-05-01 13:10:00.5+02:00",
    "ms": 1777633200000, "local": "01.05.2026 13:00", "all": ["2026-05-01 11:00"], "ttl": 60}"#;

#[test]
fn a_comparison_with_a_time_reads_the_other_side_as_one() {
    let e = event(EVENT);
    check(
        &e,
        TRUE,
        &[
            "ts >= TIMESTAMP '2026-01-01'",
            "TIMESTAMP '2026-05-01 11:00' = ms",
            "CAST(ts AS time) = '2026-05-01 11:00' AND CAST(ts AS time) = 1777633200",
            "ts IN (TIMESTAMP '2026-05-01T11:00Z', '2026-05-02')",
            "CAST(ms AS time) IN all",
            "CASE ms WHEN TIMESTAMP '2026-05-01 11:00' THEN TRUE END",
            "coalesce(CAST(ts AS time), ms) < later",
        ],
    );
    check(&e, UNKNOWN, &["local > TIMESTAMP '2026-01-01'", "NOT local > '2026-01-01 10:00'"]);
}

#[test]
fn text_with_a_time_of_day_is_a_time_where_order_counts() {
    let e = event(EVENT);
    check(
        &e,
        TRUE,
        &[
            "ts BETWEEN '2026-05-01 10:00:00' AND '2026-05-01 12:00:00'",
            "ms BETWEEN '2026-05-01' AND '2026-05-01 12:00'",
            "later < '2026-05-01T12:00:00Z'",
            "ts > '2026-05' AND ts LIKE '2026-05-01T%' AND ts <> '2026-05-01 11:00:00'",
        ],
    );
}

#[test]
fn times_are_subtracted_and_intervals_added() {
    let e = event(EVENT);
    check(
        &e,
        TRUE,
        &[
            "CAST(later AS time) - CAST(ts AS time) = 600.5",
            "ms - CAST(later AS time) = -600.5",
            "later - ms > INTERVAL 10 MINUTE AND abs(ms - later) < INTERVAL '601' SECOND",
            "(later - ms) / INTERVAL '500ms' = 1201",
            "ts + INTERVAL '10m 500ms' = later AND INTERVAL 1 DAY + ms = '2026-05-02 11:00'",
            "later - 10 * ttl * INTERVAL 1 SECOND - INTERVAL '0.5s' = ts",
            "CAST(later AS time) - ts - INTERVAL 10 MINUTE = 0.5",
        ],
    );
    check(&e, UNKNOWN, &["CAST(ts AS time) + 60 > 0", "ts + 1e9 * INTERVAL 9 DAY > ts"]);
}

#[test]
fn a_cast_can_name_a_format_and_a_zone() {
    let cast = "CAST(local AS time FORMAT '%d.%m.%Y %H:%M' AT TIME ZONE 'Europe/Berlin')";
    check(&event(EVENT), TRUE, &[&format!("{cast} = ts")]);
}

#[test]
fn a_command_writes_its_reading_into_a_filter() {
    let reading = Reading { zone: time::zone("+01:00").ok(), format: "excel".parse().ok() };
    let times = [AttributePath::parse("t").unwrap()];
    let check = |text, expected: &str| {
        let expected = expected.replace('#', "AS time FORMAT 'excel' AT TIME ZONE '+01:00'");
        let filter = parse(text).reading_times(&reading, &times).unwrap();
        assert_eq!(filter.text(), expected);
        assert_eq!(filter.reading_times(&reading, &times).unwrap(), filter);
    };
    check("a > '2026-01-01 01:00'", "CAST(a #) > TIMESTAMP '2026-01-01T00:00:00Z'");
    check("t - a > 5", "CAST(t #) - CAST(a #) > 5");
    check("t > '2026-03'  AND a < b", "t > '2026-03'  AND a < b");
    check(
        "CAST(a AS time AT TIME ZONE 'UTC') < $time",
        "CAST(a AS time FORMAT 'excel' AT TIME ZONE 'UTC') < $time",
    );
}

#[test]
fn text_that_nearly_spells_a_time_draws_a_warning() {
    for near in
        ["2026-10-22 10:00 Europe/Berlin", "2026-10-22 25:00", "2026-10-32 10:00", "2026/2/30"]
    {
        assert_eq!(parse(&format!("t >= '{near}'")).warnings().len(), 1, "{near}");
    }
    for sound in ["t > '2026-10-22'", "t > '2026-10'", "t = '2026-10-32'", "v > '2026.1.2.3'"] {
        assert_eq!(parse(sound).warnings().len(), 0, "{sound}");
    }
}
