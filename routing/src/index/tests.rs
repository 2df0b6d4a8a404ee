//! The index against plain evaluation.

use std::iter;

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
        let mut batched = Vec::new();
        self.index.match_records(&records, None, scratch, |at, ids| {
            assert_eq!(at, batched.len());
            batched.push(ids.to_vec());
        });
        assert_eq!(batched.len(), events.len());
        for (event, mut found) in events.iter().zip(batched) {
            assert_eq!(self.index.matches(event, scratch), found, "seed {seed}");
            found.sort_unstable();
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
        assert_eq!((self.index.poset.regions.len(), self.index.poset.rows.len()), (2, 0));
        assert!(!self.index.attributes.has_named_children(attributes::EVENT));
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
        let events: Vec<Event> = (0..rng.usize(..40)).map(|_| event(&mut rng)).collect();
        checked.check(&events, &mut scratch, seed);
    }
    pair.into_iter().for_each(Checked::check_that_removal_leaves_nothing);
}

#[test]
fn equals_plain_evaluation_over_the_whole_language() {
    (0..20).for_each(|seed| churn(seed, generate::filter, generate::event));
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

#[test]
fn a_visit_that_a_collision_misleads_is_corrected() {
    let mut index = Index::new();
    index.insert(&parse("x IN (1, 2, 3, 4, 5, 6, 7, 8, 9)"));
    let (poset, mut reading, mut visits) = (&index.poset, reading::Reading::default(), Vec::new());
    let (event, attributes) = (Event::from_json(r#"{"x": 5}"#).unwrap(), &index.attributes);
    reading.read(event.view(), attributes, &mut reading::Plans::default());
    let event = reading::ReadEvent { event: event.view(), reading: &reading, attributes };
    poset.start(0, false, &mut visits);
    let top = visits.remove(0);
    poset.descend(&top, &poset.regions[top.region], &event, &mut visits);

    let mut misled = visits[0];
    misled.region += 1;
    assert!(poset.enter(&mut misled).is_some() && misled == visits[0]);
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
    check("'a' IN tags", "'a' IN tags AND 'b' IN tags", |n| format!("{n} IN tags"));
}

#[test]
fn a_cover_that_is_found_is_never_wrong() {
    let mut rng = Rng::with_seed(7);
    let mut checked = Checked::default();
    (0..1500).for_each(|_| _ = checked.insert(&generate::conjunction(&mut rng)));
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
    (0..300).for_each(|_| _ = index.insert(&parse(&generate::conjunction(&mut rng))));
    for _ in 0..3000 {
        let mut record = generate::event(&mut rng).view().record().to_vec();
        let at = rng.usize(..record.len());
        record[at] = rng.u8(..);
        index.match_records(&record, None, &mut scratch, |_, _| {});
    }
}
