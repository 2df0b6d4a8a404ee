//! Random filters and events for tests, drawn from so few values that they often meet.

use std::sync::Arc;

use bfsiena_model::{Event, MAX_QUANTIFIER_DEPTH, Origin, PublisherId, Writer};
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
    "É ab",
    "ABCD, οδος",
    "ΟΔΟΣ ab.cd",
    "\u{212a} abcd",
    "ab k",
    "10.0.0.1",
    "10.1.0.0",
    "::ffff:10.0.0.1",
    "2001:db8::1",
    "2001:db8:0:1::",
    "2026-01-01",
    "2026-01-01T00:00:00.000000001Z",
    "1500-01-01",
];

/// Each `#` stands for a path.
#[rustfmt::skip]
const EXPRESSIONS: &[&str] = &[
    "lower(#)", "upper(#)", "length(#)", "abs(#)", "round(#)", "-#", "# - #", "# * 2", "# % 2",
    "# / #", "abs(# - 1)", "abs(9007199254740993 - #)", "abs(# - 1e300)",
    "# || 'b'", "coalesce(#, 0)", "coalesce(#, #)", "CAST(# AS time)", "CAST(# AS float)",
    "CAST(# AS time FORMAT 'ms' AT TIME ZONE '+01:00')", "CAST(# AS time) - INTERVAL 1 SECOND",
    "(CAST(# AS time) - #)", "CAST(# AS string)", "CASE WHEN # THEN 1 ELSE # END", "(# > 0)", "$user", "$time", "$publisher",
];

const TIMES: &[&str] = &["2026-01-01", "1970-01-01 00:00:01", "1500-01-01", "1400-01-01"];

#[rustfmt::skip]
const NETWORKS: &[&str] = &[
    "10.0.0.0/8", "10.0.0.0/16", "10.0.0.1", "0.0.0.0/0", "::/0", "2001:db8::/32", "2001:db8::/64",
    "2001:db8::1", "2001:db8::/127", "::ffff:0:0/96", "::ffff:0:0/80",
];

#[rustfmt::skip]
const REGEXP_ITEMS: &[&str] = &[
    "abc", "abcd", "def", "ab", "k", "é", "οδος", "^", "$", ".*", r"\b", "[a-d]+", "(abc|def)", "|",
];

const POLYGONS: &[&str] = &[
    "POLYGON((0 0, 2 0, 2 2, 0 0))",
    "POLYGON((-1 -1, 3 -1, 3 3, -1 3, -1 -1), (0 0, 2 0, 2 2, 0 2, 0 0))",
    "POLYGON((0 1, 160 1, -160 1, 0 1))",
];

/// Any filter.
pub(crate) fn filter(rng: &mut Rng) -> String {
    let depth = rng.u8(..4);
    let is_shallow = |text: &String| text.matches("SATISFIES").count() <= MAX_QUANTIFIER_DEPTH;
    std::iter::repeat_with(|| nested(rng, depth)).find(is_shallow).unwrap()
}

/// A filter of the kind that is filed deep in an index.
pub(crate) fn conjunction(rng: &mut Rng) -> String {
    let len = rng.usize(1..4);
    joined(rng, len, " AND ", |rng| indexed(rng, PATHS))
}

pub(crate) fn event(rng: &mut Rng) -> Event {
    let mut writer = Writer::default();
    if rng.u8(..3) == 0 {
        writer.name("topic");
        writer.string(if rng.u8(..4) == 0 { "$dead" } else { pick(rng, TEXTS) }).unwrap();
        writer.end_envelope().unwrap();
    }
    writer.entries(Event::from_json(&object(rng, 3)).unwrap().attributes()).unwrap();
    let user = rng.bool().then(|| pick(rng, TEXTS).to_owned());
    let origin = Origin { publisher: PublisherId(1), time_us: rng.u64(..3) * 1_000_000, user };
    let record = writer.finish().unwrap().view().record().to_vec();
    Event::from_record(record.into(), Some(Arc::new(origin)))
}

fn nested(rng: &mut Rng, depth: u8) -> String {
    let (len, operand) = (rng.usize(2..4), |rng: &mut Rng| nested(rng, depth - 1));
    match (depth, rng.u8(..5)) {
        (0, _) => condition(rng, PATHS),
        (_, 0) => format!("NOT ({})", operand(rng)),
        (_, 1 | 2) => format!("({})", joined(rng, len, " AND ", operand)),
        _ => format!("({})", joined(rng, len, " OR ", operand)),
    }
}

/// Any condition without `AND` or `OR` at its top.
fn condition(rng: &mut Rng, paths: &[&str]) -> String {
    match rng.u8(..6) {
        0 | 1 => indexed(rng, paths),
        2 | 3 => pattern(rng, paths),
        _ => unusual(rng, paths),
    }
}

/// Mostly a path.
fn value_in(rng: &mut Rng, paths: &[&str]) -> String {
    let form = if rng.u8(..4) == 0 { pick(rng, EXPRESSIONS) } else { "#" };
    let mut pieces = form.split('#');
    let first = pieces.next().unwrap().to_owned();
    // Few paths, so that filters share their expressions.
    let paths = if form == "#" { paths } else { &paths[..4] };
    pieces.fold(first, |text, piece| text + pick(rng, paths) + piece)
}

fn indexed(rng: &mut Rng, paths: &[&str]) -> String {
    let (value, comparison) = (value_in(rng, paths), pick(rng, &["<", "<=", ">", ">=", "<>"]));
    let constant = |rng: &mut Rng| match rng.u8(..12) {
        0..6 if value.contains("time") => format!("TIMESTAMP '{}'", pick(rng, TIMES)),
        0 => pick(rng, &["1 + 1", "lower('AB')", "1 / 0", "TIMESTAMP '2026-01-01'"]).into(),
        _ => literal(rng),
    };
    let (first, len) = (constant(rng), [2, 3, 14][rng.usize(..3)]);
    match rng.u8(..11) {
        0 | 1 => format!("{value} = {first}"),
        2..=4 => format!("{value} {comparison} {first}"),
        5 => format!("{first} {comparison} {value}"),
        6 => format!("{value} BETWEEN {first} AND {}", constant(rng)),
        7 => format!("{value} IN ({})", joined(rng, len, ", ", constant)),
        8 => format!("{value} LIKE '{}%'", pick(rng, TEXTS)),
        9 => format!("{value} IS NULL"),
        _ => format!("{first} IN {}", pick(rng, &["l", "o.l", "a"])),
    }
}

fn pattern(rng: &mut Rng, paths: &[&str]) -> String {
    let (value, not) = (value_in(rng, paths), pick(rng, &["", "", "NOT"]));
    let piece = |rng: &mut Rng| -> String {
        let text = pick(rng, TEXTS);
        text.chars().skip(rng.usize(..3)).take(rng.usize(..16)).collect()
    };
    let words = ["ab", "ABCD", "οδος abcd", "abcd ΟΔΟΣ", "k", "é ab", "ab k", "ab.cd", "2026 01"];
    let (like, wild) = (pick(rng, &["LIKE", "ILIKE"]), ["%", "%", "%", "", "_", "%_"]);
    let ([before, between, after], len) = ([(); 3].map(|()| pick(rng, &wild)), rng.usize(1..4));
    match rng.u8(..9) {
        0..3 => format!("{value} {not} {like} '{before}{}{after}'", piece(rng)),
        3 => format!("{value} {not} {like} '{before}{}{between}{}%'", piece(rng), piece(rng)),
        4 => format!("{value} {not} {like} '%' || '{}' || '%'", piece(rng)),
        5 => {
            let items = joined(rng, len, "", |rng| pick(rng, REGEXP_ITEMS).into());
            format!("{value} {not} REGEXP '{}{items}'", pick(rng, &["", "(?i)"]))
        }
        6 => format!("{not} has_words({value}, '{}')", pick(rng, &words)),
        7 => format!("{not} has_phrase({value}, '{}')", pick(rng, &words)),
        _ => format!("{not} in_cidr({value}, '{}')", pick(rng, NETWORKS)),
    }
}

fn unusual(rng: &mut Rng, paths: &[&str]) -> String {
    let (path, other, not) = (pick(rng, paths), pick(rng, paths), pick(rng, &["", "NOT"]));
    let inner = |rng: &mut Rng| condition(rng, paths);
    match rng.u8(..18) {
        0 => pick(rng, &["TRUE", "FALSE", "a", "o.a", "$topic = '$dead'"]).into(),
        1 => format!("{path} IS {not} NULL"),
        2 => format!("{path} IS {not} MISSING"),
        3 => format!("{path} {not} IN ({}, {})", literal(rng), pick(rng, &["1", "b", "NULL"])),
        4 => format!("{} {not} IN ({path}, {})", literal(rng), pick(rng, &["1", "b", "NULL"])),
        5 => format!("{path} {not} BETWEEN {} AND {}", literal(rng), pick(rng, &["2", "b"])),
        6 => format!("{} {not} BETWEEN {path} AND {other}", literal(rng)),
        7 => format!("{path} {} {other}", pick(rng, &["<", "=", "LIKE"])),
        8 => format!("({}) {}", inner(rng), pick(rng, &["IS TRUE", "IS NOT FALSE", "= FALSE"])),
        9 => format!("CASE WHEN {} THEN {} ELSE {} END", inner(rng), inner(rng), inner(rng)),
        10 => format!("CASE {path} WHEN {} THEN {} END", literal(rng), inner(rng)),
        11 => {
            let (comparison, metres) = (pick(rng, &["<", "<=", ">", "="]), rng.u32(..4) * 111_196);
            format!("distance({path}, {other}, 1, {}) {comparison} {metres}", rng.u8(..3))
        }
        12 => format!("in_polygon({path}, {other}, '{}')", pick(rng, POLYGONS)),
        _ => {
            let (quantifier, name) = (pick(rng, &["ANY", "ANY", "EVERY"]), pick(rng, &["i", "j"]));
            let array = pick(rng, &["l", "l", "l", "o.l", "i", "i.l", "coalesce(l, a)"]);
            let inside = [name, name, "i.a", "i", "j", "a"];
            let (len, by) = (rng.usize(1..3), pick(rng, &[" AND ", " OR "]));
            let conditions = joined(rng, len, by, |rng| condition(rng, &inside));
            format!("{quantifier} {name} IN {array} SATISFIES {conditions} END")
        }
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
