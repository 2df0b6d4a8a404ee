//! Normal forms, their limits and keys, and covering against plain evaluation.

use fastrand::Rng;

use super::*;

fn normal(text: &str) -> Normal {
    Normal::new(&Filter::parse(text).unwrap())
}

fn chain(len: usize, by: &str, term: impl Fn(usize) -> String) -> String {
    (0..len).map(term).collect::<Vec<_>>().join(by)
}

#[test]
fn spellings_of_one_filter_have_one_form() {
    let check = |a, b| {
        assert_eq!(normal(a), normal(b), "{a}");
        assert_eq!(normal(a).predicate_keys(), normal(b).predicate_keys(), "{a}");
    };
    check("x = 12 AND y < 2", "2 > y AND x = 12.0");
    check("x BETWEEN 1 AND 2", "x > 0 AND x <= 2 AND x >= 1");
    check("x IN (1, 2, 3)", "x = 3 OR x IN (2, 1)");
    check("x NOT IN (1, 2)", "NOT (x = 1 OR x = 2)");
    check("x = 1 AND x = 2", "FALSE");
    check("x LIKE 'a'", "x = 'a'");
    check("NOT x", "x = FALSE");
    check("x > 60 * 60", "x > 3600");
    check("t >= '2026-01-01 00:00'", "CAST(t AS time) >= TIMESTAMP '2026-01-01T00:00:00Z'");
    check("t < TIMESTAMP '2026-01-01' + INTERVAL 1 DAY", "t < '2026-01-02T00:00:00Z'");
    check("x LIKE '%' || 'a' || '%'", "x LIKE '%a%'");
    check("has_words(x, 'Red fox')", "has_words(x, 'fox') AND has_phrase(x, 'RED')");
    check("x = 'a' AND (x IS NULL OR x NOT LIKE 'b%')", "x = 'a'");
    assert_ne!(normal("NOT (x > 5)"), normal("x <= 5"));
}

#[test]
fn what_would_explode_is_evaluated_whole() {
    let check = |text: String, conjunctions, is_evaluated| {
        let Normal(form) = normal(&text);
        let found = (
            form.conjunctions.len(),
            form.predicates().any(|it| matches!(it.attribute, Attribute::Derived(_))),
        );
        assert_eq!(found, (conjunctions, is_evaluated), "{text:.60}");
    };
    let list = chain(10_000, ", ", |n| n.to_string());
    check(format!("x IN ({list})"), 1, false);
    check(format!("x IN ({list}) AND (a > 1 OR b > 1)"), 1, true);
    check(chain(10_000, " OR ", |n| format!("x = {n}")), 1, false);
    check(chain(10_000, " AND ", |n| format!("x <> {n}")), 1, false);
    check(chain(65_535, " OR ", |n| format!("x{n}>0")), 65_535, false);
    check(chain(65_536, " OR ", |n| format!("x{n}>0")), 1, true);
    check(chain(32, " AND ", |n| format!("x{n} > 0")), 1, false);
    check(chain(33, " AND ", |n| format!("x{n} > 0")), 1, true);
    check(chain(6, " AND ", |n| format!("(a{n} = 1 OR b{n} = 1)")), 64, false);
    check(chain(5000, " AND ", |n| format!("(a{n} = 1 OR b{n} = 1)")), 64, true);
}

#[test]
fn predicate_keys_are_pinned() {
    let check = |text, keys: &[u64]| assert_eq!(normal(text).predicate_keys(), keys, "{text}");
    check("TRUE", &[0x7603_3e85_f0ac_f92d]);
    check("FALSE", &[0x33c1_5590_9ff3_ba9a]);
    check("a.b[2] IN ('x', -1, 0.5, TRUE)", &[0x4bcd_9697_63e7_7f10]);
    check("$topic LIKE 'a%' AND NOT x > 5", &[0x26ca_15c9_2c31_91d6, 0x3ebe_495b_8b5b_3482]);
    check("a < b", &[0xf0f2_0e18_ef08_8833]);
    assert_eq!(normal(&chain(99, " OR ", |n| format!("x{n} > 0"))).predicate_keys().len(), 16);
}

#[test]
fn covers_the_plain_cases() {
    let check = |wide, narrow| {
        assert!(normal(wide).covers(&normal(narrow)), "{wide} over {narrow}");
        assert!(!normal(narrow).covers(&normal(wide)), "{narrow} over {wide}");
    };
    check("TRUE", "a + b > 1");
    check("x > 0", "x > 5");
    check("x >= 5", "x > 5");
    check("x > 0", "x IN (1, 2) AND y REGEXP 'a'");
    check("x < 0 OR y < 0", "y BETWEEN -2 AND -1");
    check("x IN (1, 2, 3)", "x = 1 OR x = 3");
    check("x <> 1", "x NOT IN (1, 2)");
    check("NOT (x > 5)", "x <= 5");
    check("x IS NOT NULL", "x LIKE 'a%'");
    check("x LIKE 'a%'", "x LIKE 'ab%c'");
    check("a < b", "a < b AND c");
    check("lower(x) LIKE 'a%'", "lower(x) = 'ab'");
    check("x ILIKE '%err%'", "x LIKE '%ERROR%'");
    check("has_words(x, 'fox')", "has_phrase(x, 'red fox')");
    check("in_cidr(x, '2001:db8::/32')", "in_cidr(x, '2001:db8:1::/64')");
    check("lat > 50", "distance(lat, lon, 55, 13) < 1000");
    check("$topic = '$dead'", "$topic = '$dead' AND x = 1");
    assert!(!normal("TRUE").covers(&normal("$topic = '$dead'")));
}

#[test]
fn tells_the_plain_cases_apart() {
    let check = |a, b| assert!(!normal(a).overlaps(&normal(b)), "{a} and {b}");
    check("x > 5", "x <= 5");
    check("x > 5", "x > 'a'");
    check("x IN (1, 2) AND y > 0", "x IN (3, 4) OR y < 0");
    check("x = 1", "x <> 1");
    check("x LIKE 'a%'", "x LIKE 'b%'");
    check("x IS NULL", "x > 0");
    check("x = 'a'", "x LIKE '%b%'");
    check("a - b > 5", "a - b < 5");
    check("in_cidr(x, '10.0.0.0/8')", "in_cidr(x, '11.0.0.0/8')");
    check("lat < 0", "in_polygon(lat, lon, 'POLYGON((0 1, 1 1, 1 2, 0 1))')");
    check("TRUE", "FALSE");
}

#[test]
fn covering_and_overlap_are_never_wrong() {
    for seed in 0..10 {
        let mut rng = Rng::with_seed(seed);
        let events: Vec<_> = (0..400).map(|_| generate::event(&mut rng)).collect();
        let draw = |at: usize| {
            let text = [generate::filter, generate::conjunction][at % 2](&mut rng);
            let filter = Filter::parse(&text).unwrap();
            let matches: Vec<_> = events.iter().map(|it| filter.matches_ref(it.view())).collect();
            (text, Normal::new(&filter), matches)
        };
        let filters: Vec<_> = (0..300).map(draw).collect();
        for (a_text, a, a_matches) in &filters {
            assert!(a.covers(a), "seed {seed}: {a_text}");
            for (b_text, b, b_matches) in &filters {
                let occurs = |pair| a_matches.iter().zip(b_matches).any(|it| it == pair);
                let wrong = (a.covers(b) && occurs((&false, &true)))
                    || (!a.overlaps(b) && occurs((&true, &true)));
                assert!(!wrong, "seed {seed}: {a_text} against {b_text}");
            }
        }
    }
}
