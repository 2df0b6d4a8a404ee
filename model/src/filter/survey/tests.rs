use super::*;
use crate::{Event, Filter};

fn survey(filter: &str, events: &[&str]) -> Survey {
    let mut expectations = Expectations::default();
    expectations.add_condition(Filter::parse(filter).unwrap().expr());
    let mut survey = Survey::new(&expectations);
    events.iter().for_each(|json| survey.observe(Event::from_json(json).unwrap().view()));
    survey
}

/// Each doubt without its "no event has ".
fn lacks(survey: &Survey) -> Vec<String> {
    let doubts = survey.doubts(Wording { events: "event", ..Wording::default() });
    doubts.iter().map(|doubt| doubt.to_string().replacen("no event has ", "", 1)).collect()
}

#[test]
fn a_name_that_no_event_has_is_told_with_the_nearest() {
    for (filter, event, expected) in [
        ("temp > 0", r#"{"Temp":1}"#, "`temp`; did you mean `Temp`?"),
        ("temp > 0", r#"{" temp":1}"#, r#"`temp`; did you mean `" temp"`?"#),
        ("tmep > 0 AND tmep < 'x'", r#"{"temp":1}"#, "`tmep`; did you mean `temp`?"),
        ("temp > 0", r#"{"temperature":1}"#, "`temp`; did you mean `temperature`?"),
        ("a.b = 1", r#"{"a.b":1}"#, r#"`a.b`; did you mean `"a.b"`?"#),
        ("mag > 4", r#"{"about":{"mag":1}}"#, "`mag`; did you mean `about.mag`?"),
        ("about.mug > 4", r#"{"about":{"mag":1}}"#, "`about.mug`; did you mean `about.mag`?"),
        ("x", r#"{"left":1,"right":2}"#, "`x`; the names there include `left`, `right`"),
        ("a[2] = 1", r#"{"a":[1]}"#, "`a[2]`"),
        ("x IS NOT NULL", "{}", "`x`"),
        ("gone IS NULL", r#"{"Gone":1}"#, "`gone`; did you mean `Gone`?"),
        ("'x' IN tag", r#"{"tags":["x"]}"#, "`tag`; did you mean `tags`?"),
        (
            "ANY v IN items SATISFIES v.prize > 1 END",
            r#"{"items":[{"price":2}]}"#,
            "`items[*].prize`; did you mean `items[*].price`?",
        ),
    ] {
        assert_eq!(lacks(&survey(filter, &[event])), [expected], "{filter}");
    }
}

#[test]
fn a_type_that_never_agrees_is_told_with_the_cure() {
    for (filter, event, expected) in [
        ("p <= 3", r#"{"p":"3"}"#, "a number in `p`, only text; try `CAST(p AS float)`"),
        ("3 >= p", r#"{"p":"high"}"#, "a number in `p`, only text"),
        ("p + 1 > 3", r#"{"p":"x"}"#, "a number in `p`, only text"),
        ("p IN (1, 2)", r#"{"p":"x"}"#, "a number in `p`, only text"),
        ("p BETWEEN 1 AND 2", r#"{"p":"x"}"#, "a number in `p`, only text"),
        (
            "r = 1",
            r#"{"r":true}"#,
            "a number in `r`, only a boolean; compare it with TRUE or FALSE",
        ),
        ("NOT r", r#"{"r":0}"#, "a boolean in `r`, only a number; try `CAST(r AS bool)`"),
        ("z LIKE '1%'", r#"{"z":12}"#, "text in `z`, only a number; try `CAST(z AS string)`"),
        ("t = 'a'", r#"{"t":["a"]}"#, "text in `t`, only an array; look into it with IN or ANY"),
        ("1 IN t", r#"{"t":["1"]}"#, "a number in `t[*]`, only text"),
        ("n > 1", r#"{"n":null}"#, "anything but null in `n`"),
        ("CAST(n AS int) > 1", r#"{"n":"x"}"#, "a value in `n` that can be read as a number"),
        (
            "t > TIMESTAMP '2026-01-01'",
            r#"{"t":"soon"}"#,
            "a value in `t` that can be read as a time",
        ),
        (
            "CAST(t AS time FORMAT '%d.%m.%Y') > $time",
            r#"{"t":"03/25/2026"}"#,
            "a time in `t` that is spelt `%d.%m.%Y`",
        ),
        (
            "a < b",
            r#"{"a":1,"b":"2"}"#,
            "the same type in `a` and `b`, only a number against text; try CAST",
        ),
    ] {
        assert_eq!(lacks(&survey(filter, &[event])), [expected], "{filter}");
    }
}

#[test]
fn a_filter_that_could_match_raises_no_doubt() {
    for (filter, event) in [
        ("n > 5 AND s = 'x' AND NOT b", r#"{"s":"a","b":true,"n":1}"#),
        ("gone IS NULL AND coalesce(other, n) = 1", r#"{"n":1}"#),
        ("'x' IN tags", r#"{"tags":[]}"#),
        ("n IN (1, 'a')", r#"{"n":"b"}"#),
        ("t > TIMESTAMP '2026-01-01'", r#"{"t":"2020-01-01T00:00:00Z"}"#),
        ("t > '2026-01-01 10:00:00'", r#"{"t":1767225600}"#),
        ("CAST(t AS time FORMAT '%d.%m.%Y') > $time", r#"{"t":"25.03.2026"}"#),
        ("b - a > INTERVAL 1 HOUR", r#"{"a":"2026-01-01","b":"2026-01-01"}"#),
        ("a < b AND $topic = 't'", r#"{"a":2,"b":1}"#),
    ] {
        assert_eq!(lacks(&survey(filter, &[event])), [""; 0], "{filter}");
    }
    assert_eq!(lacks(&survey("n > 1", &[])), [""; 0]);
}

#[test]
fn one_late_event_settles_it_and_no_further_one_is_looked_at() {
    let mut events = [r#"{"a":{"n":"x"}}"#, r#"{"b":1}"#].repeat(20_000);
    assert_eq!(lacks(&survey("a.n > 5", &events)).len(), 1);
    events.extend([r#"{"a":{"n":1}}"#, "{}"]);
    let survey = survey("a.n > 5", &events);
    assert_eq!((survey.is_settled(), survey.events(), lacks(&survey).len()), (true, 40_001, 0));
}

#[test]
fn findings_from_elsewhere_count_as_its_own() {
    let filter = "n > 1 AND temp > 1";
    let mut whole = survey(filter, &[]);
    for event in [r#"{"n":1}"#, r#"{"n":"1","Temp":1}"#] {
        let sent = serde_json::to_string(&survey(filter, &[event]).into_findings()).unwrap();
        whole.merge(serde_json::from_str(&sent).unwrap());
    }
    assert_eq!((whole.events(), lacks(&whole)), (2, vec!["`temp`; did you mean `Temp`?".into()]));
}

/// The warnings about events with these values of `v`, for a filter or else for ranking by `v`.
fn hazards(filter: &str, zone: &str, values: &[&str]) -> String {
    let reading = Reading { zone: crate::time::zone(zone).ok(), format: None };
    let mut expectations = Expectations::default().reading_times(reading);
    let expr = crate::ast::Expr::parse(filter).unwrap();
    match filter {
        "v" => expectations.add_ranked(&expr),
        _ => expectations.add_condition(&expr),
    }
    let mut survey = Survey::new(&expectations);
    for value in values {
        let json = format!(r#"{{"v":{},"w":"2026-05-01T10:00:00Z"}}"#, value.replace('\'', "\""));
        survey.observe(Event::from_json(&json).unwrap().view());
    }
    lacks(&survey).join("\n")
}

#[test]
fn text_whose_order_may_be_wrong_is_told_with_the_cure() {
    let (day, stamp) = ("v >= '2026-05-01'", "write `TIMESTAMP '2026-05-01'`");
    for (filter, zone, values, cure) in [
        (day, "UTC", &["'2026/01/01 00:47'"][..], stamp),
        (day, "UTC", &["'2026-1-1'"], stamp),
        (day, "UTC", &["'1792627203482721'"], stamp),
        (day, "UTC", &["'01/Nov/2026:10:00:00 +0100'"], stamp),
        (day, "UTC", &["'27.03.2026 01:00'"], "'`, and give --time-format"),
        (day, "Europe/Berlin", &["'2026-04-30T23:00:00Z'"], stamp),
        (day, "UTC", &["1517966773840"], stamp),
        ("'2026-05' <= v", "UTC", &["'2026/01/01'"], stamp),
        ("v BETWEEN '01.04.2026' AND '02.04.2026'", "UTC", &["'27.03.2026'"], "the year first"),
        ("v < w", "UTC", &["'2026-05-01T11:00:00+02:00'"], "`CAST(w AS time)`"),
        ("v < w", "UTC", &["'2026-05-01 11:00:00Z'"], "`CAST(v AS time)`"),
        ("v - w > 60", "UTC", &["'2026-05-01 11:00'"], "try `CAST(v AS time)`"),
        ("v > 1000", "UTC", &["'1577'", "5"], "try `CAST(v AS float)`"),
        ("v IN (1, 2)", "UTC", &["5", "'n/a'", "'n/a'", "'1'"], "try `CAST(v AS float)`"),
        ("v", "UTC", &["'999'", "'1999'"], "`CAST(v AS float)` or `--type v=float`"),
        ("v", "UTC", &["'-1'", "'-2'"], "`--type v=float`"),
        ("v", "UTC", &["'27.03.2026'"], "`--type v=time`, and give --time-format"),
    ] {
        let said = hazards(filter, zone, values);
        assert!(said.contains(cure), "{filter} on {values:?}: {said}");
    }
}

#[test]
fn text_whose_order_is_right_raises_no_doubt() {
    let day = "v >= '2026-05-01'";
    for (filter, zone, values) in [
        (day, "UTC", &["'2026-01-01'", "'2026-01-01 10:00'", "'2026-01-01T10:00:00.5Z'"][..]),
        (day, "Europe/Berlin", &["'2026-01-01 10:00'", "'2026-07-01T10:00:00+02:00'"]),
        ("v >= '20260501'", "UTC", &["'20260101'"]),
        ("v = '2026-05-01' OR v > 'm'", "UTC", &["'2026/01/01'"]),
        ("v < w", "UTC", &["'2026-06-01T11:00:00Z'"]),
        ("v > 1000", "UTC", &["'n/a'", "5"]),
        ("v = 5 OR v = '5'", "UTC", &["'5'", "5"]),
        ("v", "UTC", &["'01234'", "'99999'"]),
        ("v", "UTC", &["'a'", "'b'", "'1'", "'22'", "'1.2.3'"]),
        ("v", "UTC", &["'01/Nov/2026:10:00:00 +0100'", "'2026/1/1'"]),
    ] {
        assert_eq!(hazards(filter, zone, values), "", "{filter} on {values:?}");
    }
}

#[test]
fn text_is_watched_over_the_first_events_only() {
    let mut events = vec![r#"{"n":1}"#; WATCHED_EVENTS as usize - 1];
    assert!(!survey("n > 5", &events).is_settled());
    events.push(r#"{"n":"7"}"#);
    let survey = survey("n > 5", &events);
    assert_eq!((survey.is_settled(), lacks(&survey).len()), (true, 1));
}
