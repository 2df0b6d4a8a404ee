use super::*;

#[test]
fn refusals_mark_the_place_and_give_the_cause() {
    // `words` may be in the message or in the hint.
    let check = |text: &str, marked: &str, words: &str| {
        let error = Filter::parse(text).unwrap_err();
        assert_eq!(&text[error.span()], marked, "{}", error.render());
        assert!(error.render().contains(words), "{}", error.render());
        assert!(!error.to_string().contains('\n'), "{error}");
    };
    check("", "", "write `TRUE`");
    check(" \n-- nothing", "", "the filter is empty");
    check("*", "*", "write `TRUE`");
    check("rooms/lab", "rooms/lab", "`$topic = 'a/b'`");
    check("rooms/#", "#", "`$topic LIKE 'a/%'`");
    check("price / 2", "price / 2", "compare it with something");
    check("x >", "", "expected a value, but the filter ends");
    check("x = NULL", "= NULL", "IS NULL");
    check("NULL <> x", "NULL", "IS NULL");
    check("CASE x WHEN NULL THEN a END", "NULL", "IS NULL");
    check("x = 010", "010", "octal");
    check("x = 1e999", "1e999", "too large");
    check("x = 1.5L", "1.5L", "not a number");
    check("x = 0x", "0x", "not a number");
    check("5", "5", "a number, not a condition");
    check("NULL", "NULL", "not a condition");
    check("$topic", "$topic", "text, not a condition");
    check("a AND x + 1", "x + 1", "not a condition");
    check("zone = 'eu' OR 'us'", "'us'", "zone IN ('eu', 'us')");
    check("CASE WHEN a THEN 1 ELSE 'x' END", "CASE WHEN a THEN 1 ELSE 'x' END", "not a condition");
    check("a = 1 AMD b = 2", "AMD", "expected `AND`");
    check("a = 1 && b", "&", "write `AND`");
    check("a = 1 || b = 2", "=", "write `OR`");
    check("1 < x < 5", "<", "cannot be chained");
    check("x => 1", ">", "`>=`");
    check("s = 'a\nb", "'a\nb", "never closed");
    check("s = 'O'Neil", "Neil", "written twice");
    check("s = ‘a’", "‘", "plain single quotes");
    check("(a OR b", "(", "never closed");
    check("x IN ()", ")", "expected a value");
    check("x IN [1]", "[", "parentheses");
    check("x IN 'a'", "'a'", "not an array");
    check("a[-1] = 1", "-", "index from 0");
    check("a.0 = 1", ".0", "a[0]");
    check("case = 1", "case", "write \"case\"");
    check("x > like", "like", "write \"like\"");
    check("x IS 1", "1", "`=`");
    check("x + 1 IS MISSING", "x + 1", "IS NULL");
    check("$tpoic = 'a'", "$tpoic", "$topic");
    check("x = $1", "$1", "has no value");
    check("t > now()", "now", "replay");
    check("trim(s) = ''", "trim", "lower, upper");
    check("round() = 1", "round()", "round(number [, digits])");
    check("in_cidr(a, '10.0.0.0/33')", "'10.0.0.0/33'", "not a network");
    check("has_words(a, ' - ')", "' - '", "no word");
    check("has_phrase(a, 5)", "5", "a number, not text");
    check("distance(a, b, 91, 0) < 5", "91", "not a latitude");
    check("distance(a, b, 0, -180.5) < 5", "-180.5", "not a longitude");
    check("distance(a, b, '1', 0) < 5", "'1'", "text, not a number");
    check("distance(a, b) < 5", "distance(a, b)", "lat, lon, lat2, lon2");
    for (polygon, words) in [
        ("POLYGON((0 0, 1 0, 1 1, 0 1))", "ring 1 of the polygon does not end where it starts"),
        ("POLYGON((0 0, 1 0, 0 0))", "fewer than three corners"),
        ("POLYGON((0 0, 9 0, 9 9, 0 0), (1 1, 2 91, 2 2, 1 1))", "ring 2 of the polygon has no"),
        ("POLYGON((0 0, 35 139, 1 1, 0 0))", "vertex 2: longitude 35, latitude 139"),
        ("POLYGON((0 0, 9 0, 9 9, 0 0)), (1 1, 2 1, 2 2, 1 1)", "more after"),
        ("POLYGON((0 0, 1 0, 1 1, 0 0)", "not valid WKT"),
        ("POLYGON((0 0, 1 x, 1 1, 0 0))", "not valid WKT"),
        ("SRID=3857;POLYGON((0 0, 1 0, 1 1, 0 0))", "SRID 4326"),
        ("POLYGON((0 0 5, 1 0 5, 1 1 5, 0 0 5))", "needs a Z"),
        ("POLYGON((-130 0, 130 0, 130 9, -130 9, -130 0))", "east or west from vertex 1"),
        ("POLYGON((0 50, -130 0, 130 0, 0 50))", "east or west from vertex 2"),
        ("POLYGON((-179 -85, 179 -85, 179 85, -179 85, -179 -85))", "east or west from vertex 1"),
        (
            "POLYGON((0 0, 9 0, 9 9, 0 0), (20 1, 22 1, 22 2, 20 1))",
            "ring 2 of the polygon is a hole",
        ),
        ("POLYGON((-130 0, 60 0, 60 9, -130 9, -130 0))", "east or west from vertex 1"),
        (
            r#"{"type": "GeometryCollection", "geometries": [{"type": "Polygon", "coordinates": []},
            {"type": "Point", "coordinates": [1, 2]}]}"#,
            "member 2 of the collection",
        ),
        ("POLYGON EMPTY", "is empty"),
        ("POINT(1 2)", "not a polygon"),
        (r#"{"type": "Point", "coordinates": [1, 2]}"#, "not a polygon"),
        (r#"{"type": "Polygon", "coordinates": [[[0, 0]"#, "not valid GeoJSON"),
    ] {
        check(&format!("in_polygon(a, b, '{polygon}')"), &format!("'{polygon}'"), words);
    }
    check("CAST(a AS blob) = 1", "blob", "string, int");
    check("t + INTERVAL 1 MONTH > u", "INTERVAL 1 MONTH", "vary in length");
    check("CAST(t AS time FORMAT '%H') > u", "'%H'", "a year, a month and a day");
    check("CAST(t AS time AT TIME ZONE 'Mars') > u", "'Mars'", "unknown time zone");
    check("$time > TIMESTAMP '01/02/2026'", "'01/02/2026'", "year first");
    check("s LIKE 5", "5", "not text");
    check("s LIKE 'a!' ESCAPE '!'", "'a!'", "escape character");
    check("s LIKE 'a' ESCAPE 'ab'", "'ab'", "one character");
    check("s REGEXP '(a'", "'(a'", "invalid regular expression: unclosed group");
    check("ANY i IN a SATISFIES i > 1", "", "expected `END`");
}

#[test]
fn reports_show_the_line() {
    let error = Filter::parse("größe > 1\n  AND zone = NULL").unwrap_err();
    assert_eq!(error.to_string(), "a comparison with NULL is never true (line 2, column 12)");
    let expected = "\
error: a comparison with NULL is never true
  |
2 |   AND zone = NULL
  |            ^^^^^^
  |
  = help: write `IS NULL` or `IS NOT NULL`";
    assert_eq!(error.render(), expected);

    let long = format!("{0}x = 010 OR {0}y", "é = 1 OR ".repeat(10_000));
    let report = Filter::parse(&long).unwrap_err().render();
    assert!(report.len() < 500 && report.contains("x = 010 OR"), "{report}");
}

#[test]
fn warns_of_likely_mistakes() {
    let check = |text: &str, expected: &[&str]| {
        let filter = parse(text);
        let hints: Vec<_> = filter.warnings().iter().filter_map(|warning| warning.hint()).collect();
        assert_eq!(hints, expected, "{text}");
    };
    check(r#"city = "London""#, &["write 'London' for the text"]);
    check(r#"a IN ("x", "y's")"#, &["write 'x' for the text", "write 'y''s' for the text"]);
    check(r#"a LIKE "x%" OR "x" IN tags"#, &["write 'x%' for the text", "write 'x' for the text"]);
    check(r#"has_words(t, "fox")"#, &["write 'fox' for the text"]);
    check("distance(at.lng, at.lat, 55, 13) < 5", &["put the latitude first"]);
    check("distance(lat, lon, from.Longitude, from.Latitude) < 5", &["put the latitude first"]);
    check("distance(lat, lon, 55, 13) < 5", &[]);
    check("content-type = 'json'", &["put a name that contains `-` in double quotes"]);
    check("$time > '2026-01-01' AND t > TIMESTAMP '2026-01-01'", &[]);
    let year_first = "write the year first, as in '2026-01-31' or '2026-01-31T12:00:00Z'";
    check("$time > '01/02/2026'", &[year_first]);
    check("t BETWEEN '2026-01-01 10:00' AND '2026-01-01 25:00'", &[year_first]);
    check("a--b > 5 --3", &["put a space after it for a comment, or between the signs"; 2]);
    check("$time - 60 > t", &["add or subtract an interval, as in `t + INTERVAL 5 MINUTE`"]);
    check("x NOT IN (1, NULL)", &["test for it with `IS NULL`"]);
    check(r#""odd name" = 'x' AND 5 < "odd name" AND a = b AND a = ("odd name")"#, &[]);
}

#[test]
fn explains_as_a_tree() {
    let filter = parse("qty > 10 AND (city = 'lund' OR NOT Temp < 30) AND 'a' NOT IN tags");
    let event = event(r#"{"qty": "25", "city": "Lund", "temp": 4, "tags": ["b"]}"#);
    let expected = "\
false    AND
false      qty > 10
             qty is '25'
             hint: qty is text, not a number; try CAST(qty AS float)
unknown    OR
false        city = 'lund'
               city is 'Lund'
               hint: only the case differs; try ILIKE or lower()
unknown      NOT
unknown        Temp < 30
                 Temp is absent
                 hint: the event has temp
true       'a' NOT IN tags
             tags is an array of 1";
    assert_eq!(filter.explain(&event).to_string(), expected);
}

#[test]
fn explanations_name_the_obstacle() {
    let event =
        event(r#"{"a.b": 1, "o": {"k": 1}, "s": "Ab ", "n": 0, "xs": [1, 7], "t": "2026-01-01"}"#);
    let check = |text: &str, words: &str| {
        let explanation = parse(text).explain(&event).to_string();
        assert!(explanation.contains(words), "{explanation}");
    };
    check("a.b = 1", r#"the event has "a.b""#);
    check(r#""o.k" = 1"#, "the event has o.k");
    check("o.K = 1", "the event has o.k");
    check("s = Ab", "for text, write 'Ab'");
    check("s IN ('x', 'Ab')", "only spaces");
    check("s LIKE 'ab%'", "try ILIKE");
    check("s + 1 > 0", "s is text, not a number");
    check("1 / n > 0", "1 / n is unknown");
    check("xs = 7", "IN xs");
    check("'25.03.' || t > TIMESTAMP '2025-01-01'", "CAST(t AS time FORMAT");
    check("EVERY x IN xs SATISFIES x < 5 END", "with x as element 1");
    check(&format!("{}n = 0", "n = 1 OR ".repeat(100)), "true       n = 0");
    check(&format!("{}n = 0", "n = 1 OR ".repeat(100)), "and 80 more");
}
