//! The crate quamina, which matches JSON text.

use std::error::Error;

use bfsiena_load::workload::Workload;
use quamina::QuaminaBuilder;

use crate::condition::{self, Condition, Test};
use crate::contest::{Deadline, Matcher};

pub fn build(workload: &Workload, deadline: Deadline) -> Result<Matcher<'_>, Box<dyn Error>> {
    // The limit on the process's memory stands in for quamina's own, which is far lower.
    let mut matcher = QuaminaBuilder::<usize>::new().with_arena_byte_budget(usize::MAX).build()?;
    for (place, filter) in workload.filters.iter().enumerate() {
        deadline.check(place)?;
        let fields = Vec::from_iter(condition::parse(filter)?.iter().map(field));
        matcher.add_pattern(place, &symbol_first(&format!("{{{}}}", fields.join(","))))?;
    }
    let events = Vec::from_iter(workload.events.iter().map(|it| symbol_first(&it.to_string())));
    // The first match finishes the automaton.
    matcher.matches_for_event(events[0].as_bytes())?;
    Ok(Box::new(move |event, places| {
        *places = matcher.matches_for_event(events[event].as_bytes()).expect("the JSON is valid");
    }))
}

fn field(Condition { attribute, test }: &Condition) -> String {
    let allowed = match test {
        Test::OneOf(values) => values.join(",").replace('\'', "\""),
        Test::Bounds(bounds) => {
            let bounds = bounds.iter().map(|(operator, limit)| format!(r#""{operator}",{limit}"#));
            format!(r#"{{"numeric":[{}]}}"#, Vec::from_iter(bounds).join(","))
        }
        Test::Prefix(prefix) => format!(r#"{{"prefix":"{prefix}"}}"#),
    };
    format!(r#""{attribute}":[{allowed}]"#)
}

/// It tests fields in the order of their names, and cannot hold many ranges in one state. A capital
/// letter lets it divide the filters by symbol before it comes to their ranges.
fn symbol_first(json: &str) -> String {
    json.replace(r#""symbol":"#, r#""Symbol":"#)
}
