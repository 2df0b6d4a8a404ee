//! The index against plain evaluation.

use std::iter;

use bfsiena_model::ast::Timestamp;
use bfsiena_model::{Event, Filter, Writer};
use fastrand::Rng;

use super::*;
use crate::normal::generate;

fn parse(text: &str) -> Filter {
    Filter::parse(text).unwrap_or_else(|error| panic!("{text}: {error}"))
}

/// An index, and a plain list of what it should hold.
#[derive(Default)]
struct Checked {
    index: Index,
    filters: Vec<(FilterId, Filter)>,
}

impl Checked {
    fn insert(&mut self, text: &str) -> FilterId {
        let filter = parse(text);
        let id = self.index.insert(&filter);
        self.filters.push((id, filter));
        id
    }

    fn remove(&mut self, at: usize) {
        let (id, _) = self.filters.swap_remove(at);
        assert_eq!(self.index.remove(id), self.filters.iter().all(|(other, _)| *other != id));
    }

    fn check(&self, events: &[Event], scratch: &mut Scratch, seed: u64) {
        let records: Vec<u8> = events.iter().flat_map(|it| it.view().record()).copied().collect();
        // A batch has one origin.
        let (origin, mut batched) = (events.first().and_then(Event::shared_origin), Vec::new());
        let with_origin =
            |it: &Event| Event::from_record(it.view().record().to_vec().into(), origin.clone());
        let events: &[Event] = &Vec::from_iter(events.iter().map(with_origin));
        self.index.match_records(&records, origin.as_deref(), scratch, |at, ids| {
            assert_eq!(at, batched.len());
            batched.push(ids.to_vec());
        });
        assert_eq!(batched.len(), events.len());
        for (events, all) in
            events.chunks(Search::MAX_EVENTS).zip(batched.chunks(Search::MAX_EVENTS))
        {
            let events = Vec::from_iter(events.iter().map(Event::view));
            let first = self.index.search(&events, Search { enough: 1, ..Search::WHOLE }, scratch);
            for (at, all) in all.iter().enumerate() {
                assert_eq!(first.matches(at).is_empty(), all.is_empty(), "seed {seed}");
                assert!(first.matches(at).iter().all(|id| all.contains(id)), "seed {seed}");
            }
            let shared = Search { with_apart: false, ..Search::WHOLE };
            let shared = self.index.search(&events, shared, scratch);
            for (at, all) in all.iter().enumerate() {
                let is_right = |id| shared.matches(at).contains(id) != self.index.is_apart(*id);
                assert!(all.iter().all(is_right), "seed {seed}");
            }
            // Whatever the fuel, each match is either found or in doubt, and never both.
            let bounded = Search { fuel: seed % 4, ..Search::WHOLE };
            let found = self.index.search(&events, bounded, scratch);
            for (at, all) in all.iter().enumerate() {
                let is_doubted = |id: &FilterId| found.doubts().contains(&(at as u32, *id));
                assert!(found.matches(at).iter().all(|id| all.contains(id)), "seed {seed}");
                let is_known = |id| found.matches(at).contains(id) != is_doubted(id);
                assert!(all.iter().all(is_known), "seed {seed}");
            }
        }
        for (event, mut found) in events.iter().zip(batched) {
            let mut alone = self.index.matches(event, scratch).to_vec();
            alone.sort_unstable();
            found.sort_unstable();
            assert_eq!(alone, found, "seed {seed}");
            assert!(found.is_sorted_by(|a, b| a < b), "seed {seed}: a match is repeated");
            for (id, filter) in &self.filters {
                let (text, topic) = (filter.text(), event.topic());
                assert_eq!(
                    found.binary_search(id).is_ok(),
                    filter.matches_ref(event.view()),
                    "seed {seed}: {text} on {event:?} with the topic {topic:?}"
                );
            }
            assert!(found.iter().all(|&id| self.index.stored(id).is_some()), "seed {seed}");
        }
    }

    fn check_that_removal_leaves_nothing(mut self) {
        self.filters.iter().for_each(|&(id, _)| _ = self.index.remove(id));
        assert!(self.index.is_empty());
        assert_eq!((self.index.poset.regions.len(), self.index.poset.rows.len()), (4, 0));
        assert!(self.index.attributes.is_empty());
    }
}

/// Grows and shrinks two indexes, which share one scratch.
fn churn(seed: u64, filter: impl Fn(&mut Rng) -> String, event: impl Fn(&mut Rng) -> Event) {
    let mut rng = Rng::with_seed(seed);
    let mut pair = [Checked::default(), Checked::default()];
    let mut scratch = Scratch::default();
    for round in 0..12 {
        let checked = &mut pair[round % 2];
        let most = [5, 60, 1200][rng.usize(..3)];
        (0..rng.usize(..most)).for_each(|_| _ = checked.insert(&filter(&mut rng)));
        for _ in 0..rng.usize(..=checked.filters.len() / 2) {
            checked.remove(rng.usize(..checked.filters.len()));
        }
        for &(id, _) in checked.filters.iter().filter(|_| seed % 3 == 1 && rng.u8(..8) == 0) {
            checked.index.set_apart(id);
        }
        let events: Vec<Event> = (0..rng.usize(..40)).map(|_| event(&mut rng)).collect();
        checked.check(&events, &mut scratch, seed);
    }
    pair.into_iter().for_each(Checked::check_that_removal_leaves_nothing);
}

#[test]
fn equals_plain_evaluation_over_the_whole_language() {
    (0..40).for_each(|seed| churn(seed, generate::filter, generate::event));
}

#[test]
fn an_outline_matches_whatever_its_filter_does() {
    let (mut rng, mut scratch) = (Rng::with_seed(0), Scratch::default());
    for _ in 0..2_000 {
        let filter = parse(&generate::filter(&mut rng));
        let mut index = Index::new();
        index.insert_normal(Normal::new(&filter).outline());
        for event in (0..10).map(|_| generate::event(&mut rng)).filter(|it| filter.matches(it)) {
            assert_eq!(index.matches(&event, &mut scratch).len(), 1, "{filter} on {event:?}");
        }
    }
    let outline = |text| Normal::new(&parse(text)).outline();
    assert_eq!(outline("tenant = 'a' AND x > y * 1.05"), Normal::new(&parse("tenant = 'a'")));
}

#[test]
fn equals_plain_evaluation_on_conjunctions() {
    (0..20).for_each(|seed| churn(seed, generate::conjunction, generate::event));
}

/// Few attributes nest slabs deeply; many run a bucket out of columns and a region into hundreds
/// of partitions.
#[test]
fn equals_plain_evaluation_on_ranges() {
    for (seed, attributes) in (0..).zip([1, 2, 2, 3, 30, 400]) {
        let range = |rng: &mut Rng| {
            let (name, low) = (rng.usize(..attributes), rng.i32(-200..200));
            match rng.u8(..4) {
                0 => format!("a{name} > {low}"),
                1 => format!("a{name} <= {low}"),
                _ => format!("a{name} BETWEEN {low} AND {}", low + rng.i32(0..40)),
            }
        };
        let filter = |rng: &mut Rng| format!("{} AND {}", range(rng), range(rng));
        let event = |rng: &mut Rng| {
            let first = rng.usize(..attributes).saturating_sub(7);
            let fields: Vec<String> =
                (first..first + 8).map(|at| format!("\"a{at}\": {}", rng.i32(-210..210))).collect();
            Event::from_json(format!("{{{}}}", fields.join(",")).as_str()).unwrap()
        };
        churn(seed, filter, event);
    }
}

/// Texts with common stems that end at, around and beyond the chunks, and with the zeros that
/// chunks are padded with.
#[test]
fn equals_plain_evaluation_on_text() {
    for (seed, stem) in (0..).zip([0, 5, 12, 70, 215]) {
        let text = |rng: &mut Rng| -> String {
            let tail = (0..rng.usize(..12)).map(|_| ['\0', 'a', 'a', 'é'][rng.usize(..4)]);
            iter::repeat_n('s', stem).chain(tail).collect()
        };
        let predicate = |rng: &mut Rng| {
            let name = ["a", "b"][rng.usize(..2)];
            match ["=", "<", ">=", ">"].get(rng.usize(..10)) {
                Some(comparison) => format!("{name} {comparison} '{}'", text(rng)),
                None => format!("{name} LIKE '{}%'", text(rng)),
            }
        };
        let filter = |rng: &mut Rng| match rng.bool() {
            true => predicate(rng),
            false => format!("{} AND {}", predicate(rng), predicate(rng)),
        };
        let event = |rng: &mut Rng| {
            let mut writer = Writer::default();
            for name in ["a", "b"] {
                writer.name(name);
                writer.string(&text(rng)).unwrap();
            }
            writer.finish().unwrap()
        };
        churn(seed, filter, event);
    }
}

/// Needles of every length share their windows, and texts are longer than a block of the scan.
#[test]
fn equals_plain_evaluation_on_needles() {
    let alphabets: [&[&str]; 4] = [
        &["a", "b", "B"],
        &["abcd", "x", "y", "Z", " ", "."],
        &["é", "É", "ſ", "s", "\u{212a}", "k", " ", "’"],
        &["customer-000000", "1", "2", "@", "`", " "],
    ];
    for (seed, alphabet) in (0..12).zip(alphabets.iter().cycle()) {
        let text = |rng: &mut Rng, most: usize| -> String {
            (0..rng.usize(1..=most)).map(|_| *rng.choice(*alphabet).unwrap()).collect()
        };
        let predicate = |rng: &mut Rng| {
            let (name, needle) = (["a", "a", "b", "lower(a)"][rng.usize(..4)], text(rng, 24));
            let (like, short) = (["LIKE", "ILIKE"][rng.usize(..2)], text(rng, 3));
            // Every third index has only needles that are tied to an end.
            match rng.u8(if seed % 3 == 0 { 0..2 } else { 0..8 }) {
                0 => format!("{name} {like} '%{needle}'"),
                1 => format!("{name} ILIKE '{needle}%'"),
                2 => format!("has_words({name}, 'k{short}')"),
                3 => format!("has_phrase({name}, '{short} 1 {}')", text(rng, 2)),
                4 => format!("{name} NOT {like} '%{needle}%'"),
                5 => format!("({name} {like} '%{short}%' OR {name} {like} '%{needle}%')"),
                _ => format!("{name} {like} '%{needle}%'"),
            }
        };
        let filter =
            |rng: &mut Rng| Vec::from_iter((0..rng.u8(1..5)).map(|_| predicate(rng))).join(" AND ");
        let event = |rng: &mut Rng| {
            let [a, b] = [700, 10].map(|most| text(rng, most));
            Event::from_json(&format!(r#"{{"a": "{a}", "b": "{b}"}}"#)).unwrap()
        };
        churn(seed, filter, event);
    }
}

/// With few values all have codes and buckets grow large. With many, some share a code.
#[test]
fn equals_plain_evaluation_on_weak_equalities() {
    for (seed, values) in (0..).zip([2, 3, 5, 5, 12, 44, 46, 60, 60, 200]) {
        let value = |rng: &mut Rng| match rng.u32(..values).min(rng.u32(..values)) {
            n if n % 2 == 0 => n.to_string(),
            n => format!("'a text too long for a key {n}'"),
        };
        let predicate = |rng: &mut Rng| {
            let (name, first, second) = (rng.u8(..8), value(rng), value(rng));
            match rng.u8(..if seed % 2 == 0 { 200 } else { 199 }) {
                0..100 => format!("a{name} = {first}"),
                100..160 => format!("a{name} IN ({first}, {second})"),
                160..180 => format!("a{name} NOT IN ({first}, {second})"),
                180..199 => format!("(a{name} IS NULL OR a{name} = {first})"),
                _ => format!("a{name} > 1"),
            }
        };
        let filter =
            |rng: &mut Rng| Vec::from_iter((0..rng.u8(1..5)).map(|_| predicate(rng))).join(" AND ");
        let event = |rng: &mut Rng| {
            let names = rng.choose_multiple(0..8, 7).into_iter();
            let fields = Vec::from_iter(names.map(|name| format!(r#""a{name}": {}"#, value(rng))));
            Event::from_json(&format!("{{{}}}", fields.join(",").replace('\'', "\""))).unwrap()
        };
        churn(seed, filter, event);
    }
}

/// Counts work, and not time: the regions that an event enters, and the rows that it verifies.
#[test]
fn the_work_for_an_event_does_not_grow_with_the_filters() {
    let json = r#"{"t": "A word1234 of note", "u": "Al@corp1234.com", "ip": "10.4.210.7", "a": 1240,
        "ip6": "2001:db8:4d2::1", "b": 6, "at": "1970-01-01T00:20:34Z", "lat": 12.34, "lon": 5,
        "items": [{"sku": 1234}], "tenant": "a tenant with a very long name"}"#;
    let event = Event::from_json(json).unwrap().with_topic("site1234/x/temp").unwrap();
    let check = |filter: fn(u32) -> String, most_verified: usize| {
        let (mut index, mut scratch) = (Index::new(), Scratch::default());
        let mut order = Vec::from_iter(1000..6000);
        Rng::with_seed(1).shuffle(&mut order);
        order.into_iter().for_each(|n| _ = index.insert(&parse(&filter(n))));
        assert_eq!(index.matches(&event, &mut scratch).len(), 1, "{}", filter(1234));
        let (regions, verified) = scratch.work();
        assert!(
            regions <= 16 && verified <= most_verified,
            "{}: {regions}, {verified}",
            filter(1234)
        );
    };
    check(|n| format!("t LIKE '%word{n}%'"), 0);
    check(|n| format!("t ILIKE '%WORD{n}%' OR u ILIKE '%@other{n}.com'"), 0);
    check(|n| format!("NOT (t NOT LIKE '%' || 'word{n}' || '%' OR x IS NOT NULL)"), 0);
    check(|n| format!("has_words(t, 'note word{n}')"), 0);
    check(|n| format!("has_phrase(t, 'word{n} of note')"), 0);
    check(|n| format!(r"u REGEXP '^\w{{2,32}}@corp{n}\.com$'"), 1);
    check(|n| format!("$topic REGEXP '^site{n}/[^/]*/temp$'"), 1);
    check(|n| format!("in_cidr(ip, '10.{}.{}.0/24')", n / 256, n % 256), 4);
    check(|n| format!("in_cidr(ip6, '2001:db8:{n:x}::/48')"), 4);
    check(|n| format!("ANY i IN items SATISFIES i.sku = {n} END"), 4);
    check(|n| format!("lower(u) = 'al@corp{n}.com' AND b > 1"), 4);
    check(|n| format!("a - b = {n}"), 4);
    check(|n| format!("abs(a - {n}) < 0.5"), 1);
    check(
        |n| {
            format!(
                "at BETWEEN '{0}' AND '{0}.5'",
                Timestamp::constant(n.into(), 0).strftime("%F %T")
            )
        },
        4,
    );
    check(|n| format!("CAST(at AS time) BETWEEN CAST({n} AS time) AND CAST({n}.5 AS time)"), 4);
    check(|n| format!("distance(lat, lon, {n} / 100, 5) < 500"), 1);
    check(
        |n| format!("in_polygon(lat, lon, 'POLYGON((4 {n}e-2, 6 {n}e-2, 5 {n}.5e-2, 4 {n}e-2))')"),
        1,
    );
    check(|n| format!("tenant = 'a tenant with a very long name' AND a > b AND a = {}", n + 6), 0);
}

#[test]
fn a_visit_that_a_collision_misleads_is_corrected() {
    let mut index = Index::new();
    index.insert(&parse("x IN (1, 2, 3, 4, 5, 6, 7, 8, 9)"));
    let (poset, mut reading, mut way) =
        (&index.poset, reading::Reading::default(), poset::Way::default());
    let (event, attributes) = (Event::from_json(r#"{"x": 5}"#).unwrap(), &index.attributes);
    reading.read(event.view(), &attributes.paths, &mut reading::Plans::default());
    let memo = &mut subject::Memo::default();
    let mut event = subject::ReadEvent { event: event.view(), reading: &reading, memo, attributes };
    poset.start(super::poset::Tier::Shared, 0, false, &mut event, &mut way);
    let top = way.visits.remove(0);
    poset.descend(&top, &poset.regions[top.region], &mut event, &mut way);
    poset.resolve(&mut way, 0);

    let mut misled = way.visits[0];
    misled.region += 1;
    assert!(poset.enter(&mut misled).is_some() && misled == way.visits[0]);
}

#[test]
fn bounds_that_arrive_in_order_do_not_nest() {
    for sign in [1, -1] {
        let mut checked = Checked::default();
        for n in (0..3000).map(|n| n * sign) {
            checked.insert(&format!("x > {n} AND y < {}", n + 5));
        }
        let regions = &checked.index.poset.regions;
        let depth =
            |id| iter::successors(Some(id), |&id| (id > 1).then(|| regions[id].label.parent));
        assert!((0..regions.end() as u32).all(|id| depth(id).count() <= 5));
        let event = Event::from_json(&format!(r#"{{"x": {0}, "y": {0}}}"#, 77 * sign)).unwrap();
        checked.check(&[event], &mut Scratch::default(), 0);
    }
}

#[test]
fn long_lists_are_filed_by_value_without_multiplying() {
    let list = (0..10_000).map(|n| n.to_string()).collect::<Vec<_>>().join(",");
    let mut checked = Checked::default();
    checked.insert(&format!("x IN ({list}) AND y IN ({list})"));
    assert_eq!(checked.index.poset.rows.len(), 10_000);
    let events = [r#"{"x": 9999, "y": 0}"#, r#"{"x": 1, "y": -1}"#, r#"{"x": -1, "y": 1}"#];
    checked.check(&events.map(|it| Event::from_json(it).unwrap()), &mut Scratch::default(), 0);
    checked.check_that_removal_leaves_nothing();
}

#[test]
fn identical_filters_share_an_id_until_the_last_goes() {
    let mut index = Index::new();
    let id = index.insert(&parse("x = 1 AND (y = 'a' OR y = 'b')"));
    assert_eq!(index.insert(&parse("y IN ('b', 'a') and 1.0 = x")), id);
    assert_eq!(index.len(), 1);
    assert_eq!([(); 3].map(|()| index.remove(id)), [false, true, false]);
    assert!(!index.remove(FilterId(99)));
    assert_eq!(index.insert(&parse("z")), id);
}

#[test]
fn finds_the_plain_covers_in_a_crowd() {
    let check = |wide: &str, narrow: &str, other: fn(u32) -> String| {
        let mut rng = Rng::with_seed(1);
        let mut index = Index::new();
        let mut crowd = |index: &mut Index| {
            (0..2000).for_each(|_| _ = index.insert(&parse(&other(rng.u32(1..100_000)))));
        };
        crowd(&mut index);
        let [wide_id, narrow_id] = [wide, narrow].map(|text| index.insert(&parse(text)));
        crowd(&mut index);
        assert_eq!(index.find_cover(narrow_id, |id| id == wide_id), Some(wide_id), "{wide}");
        assert_eq!(index.find_cover(wide_id, |id| id == narrow_id), None, "{wide}");
        assert_eq!(index.find_cover(narrow_id, |_| false), None, "{wide}");
    };
    check("x > 0", "x > 50000", |n| format!("x > {n}"));
    check("x > 0", "x = 5", |n| format!("x = {n}"));
    check("TRUE", "x + y > 0", |n| format!("x + y > {n}"));
    check("s = 'A'", "s = 'A' AND p > 3", |n| format!("s = 'A' AND p > {n}"));
    check("s IN ('A', 'B')", "s = 'B' AND p > 3", |n| format!("s = 'S{n}'"));
    check("s LIKE 'ab%'", "s LIKE 'abc%'", |n| format!("s LIKE 'a{n}%'"));
    check("s LIKE '%err%'", "s LIKE '%error%'", |n| format!("s LIKE '%e{n}%'"));
    check("has_words(s, 'a')", "has_phrase(s, 'a b')", |n| format!("has_words(s, 'e{n}')"));
    check("in_cidr(s, '10.0.0.0/8')", "in_cidr(s, '10.1.0.0/16')", |n| {
        format!("in_cidr(s, '11.{}.{}.0/24')", n % 256, n / 256 % 256)
    });
    check("'a' IN tags", "'a' IN tags AND 'b' IN tags", |n| format!("{n} IN tags"));
}

#[test]
fn a_cover_that_is_found_is_never_wrong() {
    let mut rng = Rng::with_seed(7);
    let mut checked = Checked::default();
    (0..1500).for_each(|_| {
        _ = checked.insert(&[generate::conjunction, generate::filter][rng.usize(..2)](&mut rng))
    });
    let events: Vec<Event> = (0..300).map(|_| generate::event(&mut rng)).collect();
    let mut covered = 0;
    for (id, narrow) in &checked.filters {
        let Some(cover) = checked.index.find_cover(*id, |_| true) else { continue };
        let (_, wide) = checked.filters.iter().find(|(id, _)| *id == cover).unwrap();
        assert_ne!(cover, *id);
        let mut matching = events.iter().filter(|event| narrow.matches_ref(event.view()));
        assert!(matching.all(|it| wide.matches_ref(it.view())), "{wide:?} over {narrow:?}");
        covered += 1;
    }
    assert!(covered > 300, "only {covered} were covered");
}

#[test]
fn malformed_records_do_not_panic() {
    let mut rng = Rng::with_seed(3);
    let (mut index, mut scratch) = (Index::new(), Scratch::default());
    (0..300).for_each(|_| _ = index.insert(&parse(&generate::filter(&mut rng))));
    for _ in 0..3000 {
        let mut record = generate::event(&mut rng).view().record().to_vec();
        let at = rng.usize(..record.len());
        record[at] = rng.u8(..);
        index.match_records(&record, None, &mut scratch, |_, _| {});
    }
}
