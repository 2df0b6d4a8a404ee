//! The crate a-tree. It is given events that are decoded beforehand, and hold only the attributes
//! that filters name.

use std::collections::BTreeSet;
use std::error::Error;

use a_tree::{ATree, AttributeDefinition};
use bfsiena_load::workload::Workload;
use bfsiena_model::Event;
use serde_json::{Map, Value};

use crate::condition::{self, Condition, Test};
use crate::contest::{Deadline, Matcher};

/// Its floats are decimals, and no workload has more places than this.
const PLACES: u32 = 5;

type Attributes = Map<String, Value>;

pub fn build(workload: &Workload, deadline: Deadline) -> Result<Matcher<'_>, Box<dyn Error>> {
    let filters = workload.filters.iter().map(|filter| condition::parse(filter));
    let filters = filters.collect::<Result<Vec<_>, _>>()?;
    let names: BTreeSet<&str> = filters.iter().flatten().map(|it| it.attribute).collect();
    let decode = |event: &Event| serde_json::from_str::<Attributes>(&event.to_string());
    let sample = decode(&workload.events[0])?;

    let definitions = names.iter().map(|&name| match &sample[name] {
        Value::String(_) => AttributeDefinition::string(name),
        number if number.is_f64() => AttributeDefinition::float(name),
        _ => AttributeDefinition::integer(name),
    });
    let mut tree = ATree::new(&Vec::from_iter(definitions)).map_err(|it| it.to_string())?;
    for (place, conditions) in filters.iter().enumerate() {
        deadline.check(place)?;
        let terms = conditions.iter().map(|it| term(it, sample[it.attribute].is_f64()));
        let expression = terms.collect::<Result<Vec<_>, _>>()?.join(" and ");
        tree.insert(&place, &expression).map_err(|it| it.to_string())?;
    }

    let mut events = Vec::new();
    for event in &workload.events {
        let (attributes, mut builder) = (decode(event)?, tree.make_event());
        for &name in &names {
            let value = &attributes[name];
            match (value.as_str(), value.as_i64(), value.as_f64()) {
                (Some(text), ..) => builder.with_string(name, text)?,
                (_, Some(integer), _) => builder.with_integer(name, integer)?,
                (.., Some(float)) => {
                    let scaled = (float * f64::from(10u32.pow(PLACES))).round();
                    builder.with_float(name, scaled as i64, PLACES)?;
                }
                _ => builder.with_undefined(name)?,
            }
        }
        events.push(builder.build()?);
    }
    Ok(Box::new(move |event, places| {
        let report = tree.search(&events[event]).expect("the tree made this event");
        places.clear();
        places.extend(report.matches().iter().copied());
    }))
}

fn term(Condition { attribute, test }: &Condition, is_float: bool) -> Result<String, &'static str> {
    Ok(match test {
        Test::OneOf(values) if values.len() == 1 => format!("{attribute} = {}", values[0]),
        Test::OneOf(values) => format!("{attribute} in [{}]", values.join(", ")),
        Test::Bounds(bounds) => {
            let comparisons = bounds.iter().map(|(operator, limit)| {
                // It will not compare a float with an integer, and decimals of one scale are fastest.
                match limit.parse::<f64>() {
                    Ok(limit) if is_float => {
                        format!("{attribute} {operator} {limit:.*}", PLACES as usize)
                    }
                    _ => format!("{attribute} {operator} {limit}"),
                }
            });
            Vec::from_iter(comparisons).join(" and ")
        }
        Test::Prefix(_) => return Err("has no test for a prefix"),
    })
}
