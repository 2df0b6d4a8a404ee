//! The language as its users meet it: text and events in, results and messages out.

mod building;
mod limits;
mod messages;
mod places;
mod properties;
mod semantics;
mod times;
mod words;

use crate::{Event, Filter, Program};

const TRUE: Option<bool> = Some(true);
const FALSE: Option<bool> = Some(false);
const UNKNOWN: Option<bool> = None;

#[track_caller]
fn parse(text: &str) -> Filter {
    Filter::parse(text).unwrap_or_else(|error| panic!("{}", error.render()))
}

#[track_caller]
fn event(json: &str) -> Event {
    Event::from_json(json).unwrap()
}

/// Checks that each filter has the `expected` result, and keeps it when printed and read again.
#[track_caller]
fn check(event: &Event, expected: Option<bool>, filters: &[&str]) {
    for text in filters {
        let filter = parse(text);
        assert_eq!(Program::new(filter.expr()).test(event.view()), expected, "{text:.200}");
        assert_eq!(filter.matches(event), expected == TRUE, "{text:.200}");
        assert!(parse(&filter.expr().to_string()) == filter, "{text:.200}");
    }
}
