//! Random filters and events for tests, drawn from so few values that they often meet.

use bfsiena_model::{Event, Writer};
use fastrand::Rng;

const PATHS: &[&str] =
    &["a", "a", "a", "b", "b", "c", "o", "o.a", "o.l[1]", "l", "l[0]", "l[2].a", "$topic"];

/// As both filters and JSON spell them.
const NUMBERS: &[&str] = &[
    "-1e300",
    "-9007199254740993",
    "-9007199254740992.0",
    "-1",
    "-0.0",
    "0",
    "5e-324",
    "0.5",
    "1",
    "1.0",
    "1.0000000000000002",
    "2",
    "3",
    "9007199254740991",
    "9007199254740992",
    "9007199254740992.0",
    "9007199254740993",
    "18446744073709551615",
    "18446744073709551616.0",
];

/// They straddle the lengths at which ranks, keys and constants change their form.
const TEXTS: &[&str] = &[
    "",
    "1",
    "a",
    "ab",
    "abcd",
    "abcdef",
    "abcdefg",
    "abcdefh",
    "abcdefghijklmn",
    "abcdefghijklmno",
    "abcdefghijklmnop",
    "abcdefghijklmnopqrstuvwxyz",
    "B",
    "é",
    "$dead",
];

/// Any filter.
pub(crate) fn filter(rng: &mut Rng) -> String {
    let depth = rng.u8(..4);
    nested(rng, depth)
}

/// A filter of the kind that is filed deep in an index.
pub(crate) fn conjunction(rng: &mut Rng) -> String {
    let len = rng.usize(1..4);
    joined(rng, len, " AND ", indexed)
}

pub(crate) fn event(rng: &mut Rng) -> Event {
    let mut writer = Writer::default();
    if rng.u8(..3) == 0 {
        writer.name("topic");
        writer.string(if rng.u8(..4) == 0 { "$dead" } else { pick(rng, TEXTS) }).unwrap();
        writer.end_envelope().unwrap();
    }
    writer.entries(Event::from_json(&object(rng, 2)).unwrap().attributes()).unwrap();
    writer.finish().unwrap()
}

fn nested(rng: &mut Rng, depth: u8) -> String {
    let (len, operand) = (rng.usize(2..4), |rng: &mut Rng| nested(rng, depth - 1));
    match (depth, rng.u8(..5)) {
        (0, 0) => unusual(rng),
        (0, _) => indexed(rng),
        (_, 0) => format!("NOT ({})", operand(rng)),
        (_, 1 | 2) => format!("({})", joined(rng, len, " AND ", operand)),
        _ => format!("({})", joined(rng, len, " OR ", operand)),
    }
}

fn indexed(rng: &mut Rng) -> String {
    let (path, comparison) = (pick(rng, PATHS), pick(rng, &["<", "<=", ">", ">=", "<>"]));
    let (constant, len) = (literal(rng), [2, 3, 14][rng.usize(..3)]);
    match rng.u8(..10) {
        0 | 1 => format!("{path} = {constant}"),
        2..=4 => format!("{path} {comparison} {constant}"),
        5 => format!("{constant} {comparison} {path}"),
        6 => format!("{path} BETWEEN {constant} AND {}", literal(rng)),
        7 => format!("{path} IN ({})", joined(rng, len, ", ", literal)),
        8 => format!("{path} LIKE '{}%'", pick(rng, TEXTS)),
        _ => format!("{constant} IN {}", pick(rng, &["l", "o.l", "a"])),
    }
}

fn unusual(rng: &mut Rng) -> String {
    let (path, not, text) = (pick(rng, PATHS), pick(rng, &["", "NOT"]), pick(rng, TEXTS));
    match rng.u8(..13) {
        0 => pick(rng, &["TRUE", "FALSE", "a", "o.a"]).into(),
        1 => format!("{path} IS {not} NULL"),
        2 => format!("{path} IS {not} MISSING"),
        3 => format!("{path} {not} LIKE '{text}{}'", pick(rng, &["", "%", "_", "%b%"])),
        4 => format!("{path} {not} ILIKE '{text}%'"),
        5 => format!("{path} {not} IN ({}, {})", literal(rng), pick(rng, &["1", "b"])),
        6 => format!("{path} {not} BETWEEN {} AND {}", literal(rng), pick(rng, &["2", "b"])),
        7 => format!("{path} < {}", pick(rng, PATHS)),
        8 => format!("a + 1 > {}", pick(rng, NUMBERS)),
        9 => format!("ANY i IN l SATISFIES i = {} END", literal(rng)),
        10 => format!("{path} {not} IN (TIMESTAMP '2026-01-01T00:00:00Z')"),
        _ => pick(rng, &["$user = 'a'", "$topic = '$dead'"]).into(),
    }
}

fn literal(rng: &mut Rng) -> String {
    match rng.u8(..10) {
        0 => pick(rng, &["true", "false"]).into(),
        1..=3 => format!("'{}'", pick(rng, TEXTS)),
        _ => pick(rng, NUMBERS).into(),
    }
}

fn object(rng: &mut Rng, depth: u8) -> String {
    let mut names = ["a", "b", "c", "l", "o", "unread"];
    rng.shuffle(&mut names);
    let fields: Vec<String> = names[rng.usize(..3)..]
        .iter()
        .map(|&name| format!("\"{name}\": {}", value(rng, name, depth)))
        .collect();
    format!("{{{}}}", fields.join(", "))
}

fn value(rng: &mut Rng, name: &str, depth: u8) -> String {
    let len = rng.usize(..5);
    match (name, rng.u8(..16)) {
        ("o", ..13) | (_, 13) if depth > 0 => object(rng, depth - 1),
        ("l", ..13) | (_, 14) if depth > 0 => {
            format!("[{}]", joined(rng, len, ", ", |rng| value(rng, "", depth - 1)))
        }
        (_, 15) => "null".into(),
        _ => literal(rng).replace('\'', "\""),
    }
}

fn joined(rng: &mut Rng, len: usize, by: &str, item: impl Fn(&mut Rng) -> String) -> String {
    (0..len).map(|_| item(rng)).collect::<Vec<_>>().join(by)
}

fn pick<'a>(rng: &mut Rng, from: &[&'a str]) -> &'a str {
    from[rng.usize(..from.len())]
}
