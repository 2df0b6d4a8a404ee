//! The stateless operators of a plan. Each takes a whole bundle, so that the rows that it makes
//! share one buffer.

use bfsiena_client::FilterError;
use bfsiena_model::Program;
use bfsiena_model::{Datum, EventError, Value, Writer};

use super::parse_all;
use crate::plan::Columns;
use crate::row::Rows;
use crate::{ReportKind, Row, Stream};

pub fn filter(input: Stream<Row>, condition: Program) -> Stream<Row> {
    input.parallel(move |mut bundle, _| {
        bundle.records.retain(|(_, row)| condition.test(row.view()) == Some(true));
        Ok(bundle)
    })
}

pub fn map(input: Stream<Row>, columns: &Columns, keep: bool) -> Result<Stream<Row>, FilterError> {
    let (names, values) = split(columns)?;
    Ok(input.parallel(move |bundle, epoch| {
        let mut rows = Rows::default();
        for record @ (_, row) in &bundle.records {
            let write =
                |at: usize, writer: &mut Writer| writer.datum(&values[at].value(row.view()));
            rows.push_for(record, epoch, |writer| amend(writer, row, |_| keep, &names, write))?;
        }
        Ok(rows.finish(bundle.progress))
    }))
}

/// Only the attributes in `needs` are repeated, if that is known.
pub fn flat_map(
    input: Stream<Row>,
    value: Program,
    separator: Option<String>,
    into: &str,
    needs: Option<Vec<String>>,
) -> Stream<Row> {
    let into = [into.to_owned()];
    input.parallel(move |bundle, epoch| {
        let keeps = |name: &str| needs.as_ref().is_none_or(|needs| needs.iter().any(|n| n == name));
        let mut rows = Rows::default();
        for record @ (_, row) in &bundle.records {
            let value = value.value(row.view());
            let Some(elements) = elements(&value, separator.as_deref()) else {
                let expected = if separator.is_some() { "text" } else { "an array" };
                let message = || format!("expected {expected}, found {}", value.type_of());
                epoch.tally(ReportKind::Rejected, 1, || format!("{}: {}", message(), row.brief()));
                continue;
            };
            for element in elements {
                let write = |_, writer: &mut Writer| writer.value(element);
                rows.push_for(record, epoch, |writer| amend(writer, row, keeps, &into, write))?;
            }
        }
        Ok(rows.finish(bundle.progress))
    })
}

/// `None` if the value is of the wrong type. Null has no elements.
fn elements<'a>(
    value: &'a Datum<'a>,
    separator: Option<&'a str>,
) -> Option<Box<dyn Iterator<Item = Value<'a>> + 'a>> {
    Some(match (value, separator) {
        (Datum::Null, _) => Box::new(std::iter::empty()),
        (Datum::Array(array), None) => Box::new(array.iter()),
        (Datum::String(text), Some("")) => {
            Box::new(text.split_inclusive(|_| true).map(Value::String))
        }
        (Datum::String(text), Some(separator)) => {
            Box::new(text.split(separator).map(Value::String))
        }
        _ => return None,
    })
}

pub fn peek(input: Stream<Row>) -> Stream<Row> {
    input.parallel(|bundle, epoch| {
        bundle.records.iter().for_each(|(_, row)| epoch.report(ReportKind::Peek, row.to_string()));
        Ok(bundle)
    })
}

pub fn branch(
    input: Stream<Row>,
    cases: &Columns,
) -> Result<impl Iterator<Item = (String, Stream<Row>)>, FilterError> {
    let (mut ports, conditions) = split(cases)?;
    ports.push("else".into());
    let streams = input.route(ports.clone(), move |row| {
        conditions.iter().take_while(|condition| condition.test(row.view()) != Some(true)).count()
    });
    Ok(ports.into_iter().zip(streams))
}

pub fn whole(row: &Row) -> Datum<'_> {
    Datum::Object(row.attributes())
}

pub fn split(columns: &Columns) -> Result<(Vec<String>, Vec<Program>), FilterError> {
    let names = columns.iter().map(|(name, _)| name.clone()).collect();
    Ok((names, parse_all(columns.iter().map(|(_, text)| text))?))
}

/// Writes those of a row's attributes that are kept and not replaced, and then the new ones.
pub fn amend(
    writer: &mut Writer,
    row: &Row,
    keeps: impl Fn(&str) -> bool,
    names: &[String],
    mut write: impl FnMut(usize, &mut Writer) -> Result<(), EventError>,
) -> Result<(), EventError> {
    for (name, value) in row.attributes().iter() {
        if keeps(name) && names.iter().all(|new| new != name) {
            writer.name(name);
            writer.value(value)?;
        }
    }
    names.iter().enumerate().try_for_each(|(at, name)| {
        writer.name(name);
        write(at, writer)
    })
}
