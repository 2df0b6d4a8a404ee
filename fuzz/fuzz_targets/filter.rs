//! Each line of any text is refused with a place, or is a filter that prints, evaluates and indexes
//! alike, among the other lines and as they are removed.

#![no_main]

use std::sync::LazyLock;

use bfsiena_model::{Event, Filter, FilterError};
use bfsiena_routing::{Index, Indexing, Normal, Scratch};

static EVENTS: LazyLock<[Event; 7]> = LazyLock::new(|| {
    let event = |json| Event::from_json(json).unwrap();
    [
        event("{}"),
        event(r#"{"a": 1, "b": "x", "c": [1, null, "x", {"a": 2.5}], "d": {"a": true}}"#),
        event(r#"{"a": -9223372036854775808, "b": "10.0.0.1", "c": [], "d": null}"#),
        event(r#"{"a": 1e308, "b": "2026-01-01", "c": "é界%", "d": 18446744073709551615}"#)
            .with_topic("a/b")
            .unwrap(),
        event(r#"{"a": 55.6, "b": "The RED fox’s ΟΔΟΣ, \u212a 3.5", "c": ["Fox", "ſ"], "d": 13}"#),
        event(r#"{"a": 90, "b": "2001:db8::1", "c": [{"a": [1, "x"]}, {"a": null}], "d": -180}"#),
        event(r#"{"a": "1", "b": 1, "c": "x", "d": [[0.5]]}"#).with_topic("$a").unwrap(),
    ]
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = str::from_utf8(bytes) else { return };
    let read = |text: &str| {
        let refusal = |error: &FilterError| {
            assert!(text.get(error.span()).is_some() && !error.render().is_empty())
        };
        Filter::parse(text).inspect_err(refusal).inspect(check).ok()
    };
    let lines = text.lines().filter(|line| line.len() < text.len());
    check_index(&Vec::from_iter([text].into_iter().chain(lines).filter_map(read)));
});

/// Each filter goes in many times, with a test that all events pass. Its expressions are then shared,
/// and its bucket is split.
fn check_index(filters: &[Filter]) {
    let copies = filters.iter().take(4).filter(|it| it.text().len() < 200).flat_map(|filter| {
        let copy = move |n| format!("({}) AND (z IS NULL OR z = {n})", filter.expr());
        (0..40).filter_map(move |n| Filter::parse(&copy(n)).ok())
    });
    let (mut index, mut scratch) = (Index::new(), Scratch::default());
    let mut stored: Vec<_> =
        filters.iter().cloned().chain(copies).map(|it| (index.insert(&it), it)).collect();
    while !stored.is_empty() {
        for event in &*EVENTS {
            let found = index.matches(event, &mut scratch);
            for (id, filter) in &stored {
                assert_eq!(found.contains(id), filter.matches(event), "{filter} on {event}");
            }
        }
        stored.drain(..stored.len().div_ceil(2)).for_each(|(id, _)| _ = index.remove(id));
    }
    assert!(index.is_empty());
}

fn check(filter: &Filter) {
    match Filter::parse(&filter.expr().to_string()) {
        Ok(again) => assert_eq!(&again, filter),
        // Printing adds parentheses, which count towards the limit.
        Err(error) => assert!(error.message().contains("nests deeper"), "{error}"),
    }
    filter.warnings().iter().for_each(|warning| drop(warning.render()));

    let normal = Normal::new(filter);
    assert!((1..=16).contains(&normal.predicate_keys().len()));
    assert!(!Indexing::of(filter).to_string().is_empty());
    for event in &*EVENTS {
        let matches = filter.matches(event);
        assert_eq!(filter.explain(event).to_string().starts_with("true"), matches, "{event}");
        assert!(!matches || normal.overlaps(&normal), "{event}");
    }
}
