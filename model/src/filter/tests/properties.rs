use fastrand::Rng;

use super::*;
use crate::{attr, params};

const EVENT: &str =
    r#"{"a": 1, "b": "x", "end": true, "any": [1, null, {"a": 2.5}], "odd name": {}}"#;

/// In a form, `?` stands for any expression.
#[rustfmt::skip]
const FORMS: &[&str] = &[
    "(?)", "(?)", "(?)", "? AND ?", "? OR ?", "NOT ?", "? = ?", "? < ?", "? <> ?", "? IS NULL",
    "? IS NOT TRUE", "a IS NOT MISSING", "? NOT BETWEEN ? AND ?", "? IN (?, ?)", "? NOT IN any",
    "? LIKE ?", "? NOT ILIKE ? ESCAPE ''''", "? REGEXP ?", "? + ?", "? - ?", "? * ?", "? / ?",
    "? % ?", "-?", "+?", "? || ?", "CAST(? AS time)", "CAST(? AS int)", "CAST(? AS string)",
    "? + INTERVAL 1 DAY", "INTERVAL '1.5s' * ?", "CAST(? AS time FORMAT 'ms' AT TIME ZONE '-01:00')",
    "round(?, ?)", "length(?)", "coalesce(?, ?)", "in_cidr(?, b)", "has_words(?, ?)",
    "has_phrase(?, 'x y')", "distance(?, ?, a, 0)", "in_polygon(?, ?, ?)",
    "in_polygon(?, ?, 'POLYGON((0 0, 2 0, 2 2, 0 0))')", "CASE ? WHEN ? THEN ? END",
    "CASE WHEN ? THEN ? ELSE ? END", "ANY a IN any SATISFIES ? END",
    "EVERY \"end\" IN ? SATISFIES ? END",
];

#[rustfmt::skip]
const LEAVES: &[&str] = &[
    "a", "a", "b", "end", "any", "\"when\"", "\"odd name\"", "any[2].a", "a.\"in\"", "$topic", "0",
    "-1", "2.5", "1e300", "5e-324", "18446744073709551615", "-9223372036854775808", "'x'", "'é''%_'",
    "TRUE", "NULL", "TIMESTAMP '2026-01-01 00:00:00.5'", "'2026-01-01T00:00Z'", "$time",
];

fn expression(rng: &mut Rng, depth: usize) -> String {
    if depth == 0 || rng.u8(..4) == 0 {
        return rng.choice(LEAVES).unwrap().to_string();
    }
    let mut pieces = rng.choice(FORMS).unwrap().split('?');
    let first = pieces.next().unwrap().to_string();
    pieces.fold(first, |text, piece| text + &expression(rng, depth - 1) + piece)
}

/// Returns whether `text` is a filter.
fn check_survives(seed: u64, text: &str, event: &Event) -> bool {
    let filter = match Filter::parse(text) {
        Ok(filter) => filter,
        Err(error) => {
            assert!(text.get(error.span()).is_some() && !error.render().is_empty(), "seed {seed}");
            return false;
        }
    };
    assert_eq!(Filter::parse(filter.text()).as_ref(), Ok(&filter), "seed {seed}");
    assert_eq!(Filter::parse(&filter.expr().to_string()).as_ref(), Ok(&filter), "seed {seed}");
    let explanation = filter.explain(event).to_string();
    assert_eq!(explanation.starts_with("true"), filter.matches(event), "seed {seed}");
    filter.warnings().iter().for_each(|warning| drop(warning.render()));
    true
}

#[test]
fn filters_print_and_parse_back() {
    let event = event(EVENT);
    let is_valid =
        |&seed: &u64| check_survives(seed, &expression(&mut Rng::with_seed(seed), 4), &event);
    assert!((0..20_000).filter(is_valid).count() > 3_000);
}

#[test]
fn damaged_filters_never_panic() {
    let event = event(EVENT);
    let damage: Vec<char> = "'\"$.[(),-0ex \t\r\n\0é\u{301}\u{202e}界😀".chars().collect();
    for seed in 0..20_000 {
        let mut rng = Rng::with_seed(seed);
        let mut text: Vec<char> = expression(&mut rng, 4).chars().collect();
        for _ in 0..rng.u8(1..4) {
            let start = rng.usize(..=text.len());
            let end = text.len().min(start + rng.usize(..3));
            text.splice(start..end, rng.choice(&damage).copied());
        }
        check_survives(seed, &String::from_iter(text), &event);
    }
}

#[test]
fn any_name_and_value_can_be_put_in_a_filter() {
    let pieces = ["'", "\"", "\\", "%", "_", "!", "$1", "-- ", "\n", "a", "é", ".", "or", "1"];
    for seed in 0..2_000 {
        let mut rng = Rng::with_seed(seed);
        let mut text =
            || -> String { (0..rng.u8(..4)).map(|_| rng.choice(pieces).unwrap()).collect() };
        let (name, value) = (text(), text());
        let number = Some(f64::from_bits(rng.u64(..))).filter(|n| n.is_finite()).unwrap_or(0.0);
        let json = serde_json::json!({ "s": value, "n": number, "o": { &name: value } });
        let inner = attr("o").field(&name);
        let built = inner.clone().eq(&value).and(inner.ends_with(&value)).build().unwrap();
        let bound = Filter::with_params("s = $1 AND 0-$2 = -n", params![&value, number]).unwrap();
        check(&event(&json.to_string()), TRUE, &[built.text(), bound.text()]);
    }
}
