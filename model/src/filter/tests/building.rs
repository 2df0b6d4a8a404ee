use std::time::{Duration, UNIX_EPOCH};

use super::*;
use crate::{Attribute, Condition, FilterError, Param, attr, params};

#[track_caller]
fn check_text(made: Result<Filter, FilterError>, expected: &str) {
    assert_eq!(
        made.map_or_else(|error| error.message().into(), |filter| filter.to_string()),
        expected
    );
}

#[test]
fn parameters_become_literals() {
    let check =
        |text, params: &[Param], expected| check_text(Filter::with_params(text, params), expected);
    check("name = $1", &params!["O'Neil"], "name = 'O''Neil'");
    check(
        "a = $2 OR b = $1 OR c = '$1'",
        &params![true, 0.1_f32],
        "a = 0.1 OR b = TRUE OR c = '$1'",
    );
    check("a-$1 > $2", &params![-1, u64::MAX], "a- -1 > 18446744073709551615");
    check("a IN $1 OR a IN $2", &params![vec!["x", "y"], 1], "a IN ('x', 'y') OR a IN (1)");
    check("a = coalesce($1, 0)", &params![None::<i32>], "a = coalesce(NULL, 0)");
    let time = UNIX_EPOCH + Duration::from_millis(1500);
    check("$time > $1", &params![time], "$time > TIMESTAMP '1970-01-01T00:00:01.5Z'");
    check("TRUE", &params![], "TRUE");

    check("a = $2", &params![1], "`$2` has no value");
    check("a = $0", &params![1], "`$0` has no value");
    check("a = '$1'", &params![1], "a value was given for `$1`, which the filter does not use");
    check("a = $1", &params![f64::NAN], "the value is not a finite number");
    check(
        "a = $1",
        &params![[1]],
        "the value is a list, which can only follow `IN`, without parentheses",
    );
    check("a IN $1", &params![[0; 0]], "the value is an empty list");
    check("a = $1'b'", &params!["a"], "expected `AND`, `OR` or the end of the filter, found `'b'`");

    let filter = Filter::with_params("name = $1", ["O'Neil"]).unwrap();
    assert!(filter.matches(&event(r#"{"name": "O'Neil"}"#)));
}

#[test]
fn the_builder_quotes_and_groups() {
    let check = |condition: Condition, expected| check_text(condition.build(), expected);
    let is = |name| attr(name).eq(1);
    check(attr("a.b").field("in").at(2).le(1.5), r#""a.b"."in"[2] <= 1.5"#);
    check(is("a").or(is("b")).and(is("c")).or(is("d")), "(a = 1 OR b = 1) AND c = 1 OR d = 1");
    check(!is("a").and(!is("b")), "NOT (a = 1 AND NOT b = 1)");
    check(is("a").and(parse("b OR c -- note")).and(is("d")), "a = 1 AND (b OR c) AND d = 1");
    check(attr("a").between(1, 2).and(attr("b").is_in(["x"])), "a BETWEEN 1 AND 2 AND b IN ('x')");
    check(attr("a").ne(1).and(attr("b").ge(2)), "a <> 1 AND b >= 2");
    check(attr("t").to_time().is_not_null(), "CAST(t AS time) IS NOT NULL");
    check(attr("a").is_in([0; 0]), "FALSE");
    check(attr("tags").has("x").and(attr("a").is_not_null()), "'x' IN tags AND a IS NOT NULL");
    check(Attribute::topic().starts_with("a/"), "$topic LIKE 'a/%'");
    check(attr("s").contains("5%_!'"), "s LIKE '%5!%!_!!''%' ESCAPE '!'");
    check(
        is("a").or(attr("b").gt(f64::INFINITY)),
        "the value for this attribute is not a finite number",
    );
}

#[test]
fn converts_from_all_that_a_client_may_pass() {
    fn take<F: Send + Sync + TryInto<Filter, Error: Into<FilterError>>>(filter: F) {
        assert_eq!(filter.try_into().map_err(Into::into), Ok(parse("(a=1)")));
    }
    let (text, filter) = (String::from("a = 1"), parse("a == 1.0"));
    take("a = 1");
    take(&text);
    take(text);
    take(&filter);
    take(filter);
    take(attr("a").eq(1));
}
