use super::*;
use crate::ast::Expr;
use crate::{MAX_FILTER_BYTES, MAX_FILTER_DEPTH, MAX_LIKE_PART_CHARS, MAX_QUANTIFIER_DEPTH, attr};

#[track_caller]
fn check_refused(text: &str, words: &str) {
    let error = Filter::parse(text).map(drop).unwrap_err();
    assert!(error.message().contains(words) && error.render().len() < 600, "{error}");
}

#[test]
fn long_chains_and_lists_are_flat() {
    let chain = (1..10_000).fold(attr("x").eq(0), |chain, n| chain.or(attr("x").eq(n)));
    let (chain, list) =
        (chain.build().unwrap(), attr("x").is_in((0..10_000).rev()).build().unwrap());
    assert!(matches!(chain.expr(), Expr::Or(operands) if operands.len() == 10_000));
    assert!(matches!(list.expr(), Expr::InSet(_, set) if set.is_sorted()));
    check(&event(r#"{"x": 9999}"#), TRUE, &[chain.text(), list.text()]);
    check(&event(r#"{"x": 0.5}"#), FALSE, &[chain.text(), list.text()]);
    assert_eq!(parse("(a AND b) AND (c AND d)"), parse("a AND b AND c AND d"));
}

#[test]
fn nodes_stay_small() {
    assert!(size_of::<Expr>() <= 40);
}

#[test]
fn every_kind_of_nesting_is_bounded_and_fits_a_small_stack() {
    let shapes = [
        ("(", ")"),
        ("NOT ", ""),
        ("- ", ""),
        ("", " + 1"),
        ("", " || 'a'"),
        ("", " IS NOT TRUE"),
        ("a AND (b OR ", ")"),
        ("abs(", ")"),
        ("x NOT IN (", ")"),
        ("CAST(", " AS int)"),
        ("CASE WHEN b THEN 1 ELSE ", " END"),
        ("(", " * 1 + 1)"),
    ];
    let run = move || {
        let event = event(r#"{"x": 1, "a": true, "b": false}"#);
        let core = format!("coalesce(x REGEXP '{}a{}')", "(".repeat(30), ")*".repeat(30));
        for (open, close) in shapes {
            let nest = |n| format!("{}{core}{} IS NULL", open.repeat(n), close.repeat(n));
            check_refused(&nest(MAX_FILTER_DEPTH), "nests deeper");
            check_refused(&nest(30_000), "nests deeper");
            let deepest = (30..MAX_FILTER_DEPTH).rev().find_map(|n| Filter::parse(&nest(n)).ok());
            deepest.unwrap().explain(&event);
        }
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(run).unwrap().join().unwrap();
}

#[test]
fn the_parentheses_that_printing_adds_count_as_nesting() {
    for sign in ["- ", "+"] {
        let signs = |count| parse(&format!("{}x > 0", sign.repeat(count)));
        let half = signs(MAX_FILTER_DEPTH / 2 - 1);
        assert_eq!(parse(&half.expr().to_string()), half);
        check_refused(&signs(MAX_FILTER_DEPTH - 2).expr().to_string(), "nests deeper");
    }
}

#[test]
fn large_filters_are_refused() {
    let of_length = |bytes: usize| format!("s = '{}'", "a".repeat(bytes - 6));
    parse(&of_length(MAX_FILTER_BYTES));
    check_refused(&of_length(MAX_FILTER_BYTES + 1), "longer than the limit of 1 MiB");
    let error = Filter::with_params(&"$1 = s OR ".repeat(50_000), ["a".repeat(500_000)]);
    assert!(error.unwrap_err().message().contains("1 MiB"));

    let quantifiers = |n| format!("{}TRUE{}", "ANY i IN a SATISFIES ".repeat(n), " END".repeat(n));
    parse(&quantifiers(MAX_QUANTIFIER_DEPTH));
    check_refused(&quantifiers(MAX_QUANTIFIER_DEPTH + 1), "ANY and EVERY nest");

    let like = |n| format!("s LIKE '%{}%'", "_".repeat(n));
    check(&event(&format!(r#"{{"s": "{:128}"}}"#, "")), TRUE, &[&like(MAX_LIKE_PART_CHARS)]);
    check_refused(&like(MAX_LIKE_PART_CHARS + 1), "between two `%`");

    parse(r"s REGEXP '^\w{3,32}@\w+\.\w+$'");
    check_refused("s REGEXP '((a{999}){999}){999}'", "compile to more");
    check_refused(&format!("{}TRUE", r"s REGEXP '\w{32}' OR ".repeat(100)), "compile to more");
    check_refused(&format!("s REGEXP '{}'", r"\w".repeat(100_000)), "longer than the limit");
}

#[test]
fn patterns_do_not_backtrack() {
    let event = event(&format!(r#"{{"s": "{}"}}"#, "a".repeat(1 << 20)));
    let many_parts = format!("s LIKE '{}%b%'", "%a_".repeat(1_000));
    let long_part = format!("s ILIKE '%{}b%'", "a".repeat(100_000));
    check(&event, FALSE, &[&many_parts, &long_part, "s REGEXP '(a*)*b'"]);
    check(&event, TRUE, &["length(s || s) = 0x200000"]);
    check(&event, UNKNOWN, &[&format!("length(s{}) > 0", " || s".repeat(100))]);
}

#[test]
fn a_quantifier_gives_up_at_its_limit() {
    let event = event(&format!(r#"{{"xs": [{}1]}}"#, "0,".repeat(500_000)));
    check(&event, TRUE, &["ANY x IN xs SATISFIES x > 0 AND x < 2 END"]);
    check(&event, FALSE, &["ANY x IN xs SATISFIES xs[499999] = 2 END"]);
    for quadratic in ["ANY y IN xs SATISFIES y = 2 END", "2 IN xs", "xs <> xs"] {
        let filter = parse(&format!("ANY x IN xs SATISFIES {quadratic} END"));
        assert_eq!(Program::new(filter.expr()).test(event.view()), UNKNOWN, "{quadratic}");
    }
    let explanation = parse("ANY x IN xs SATISFIES length(xs) = 0 END").explain(&event);
    assert!(explanation.to_string().contains("more than the limit"), "{explanation}");
}
