//! The joins of a plan.

use bfsiena_model::Program;
use bfsiena_model::{EventError, Value, Writer};

use super::rows::amend;
use super::{ByKey, RowKey, by_key};
use crate::plan::{Join, Side};
use crate::row::Rows;
use crate::scalar::Scalar;
use crate::{BoxError, Chain, Keyed, ReportKind, Row, Stream, Time};

pub fn interval([left, right]: [Stream<Row>; 2], join: &Join) -> Result<Stream<Row>, BoxError> {
    let Join { sides: [left_side, right_side], within_us: [least, most], .. } = join;
    let left = by_key(retime(left, left_side)?, &left_side.key)?;
    let right = without_null_keys(by_key(retime(right, right_side)?, &right_side.key)?);
    let names = [left_side.name.clone(), right_side.name.clone()];
    let (condition, keeps_left) =
        (join.condition.as_deref().map(Program::parse).transpose()?, join.left);
    let its_names = names.clone();
    let is_pair = move |left: &Row, right: &Row| {
        condition.as_ref().is_none_or(|condition| {
            let mut writer = Writer::default();
            let pair = write_pair(&mut writer, &its_names, left, Some(right));
            // One that is too large to be an event is reported when it is written again.
            let pair = pair.and_then(|()| writer.finish());
            pair.map_or(true, |pair| condition.test(pair.view()) == Some(true))
        })
    };
    let pairs = left.interval_join(right, *least..=*most, keeps_left, is_pair);
    Ok(pairs.parallel(move |bundle, epoch| {
        let mut rows = Rows::default();
        for (meta, (left, right)) in bundle.records {
            rows.push(meta, epoch, |writer| write_pair(writer, &names, &left, right.as_ref()))?;
        }
        Ok(rows.finish(bundle.progress))
    }))
}

pub fn lookup(
    input: ByKey<impl Chain<(RowKey, Row)>>,
    table: ByKey<impl Chain<(RowKey, Row)>>,
    into: &str,
    keeps_left: bool,
) -> Stream<Row> {
    let into = [into.to_owned()];
    input.lookup(without_null_keys(table)).parallel(move |bundle, epoch| {
        let mut rows = Rows::default();
        for (meta, (row, entry)) in bundle.records {
            let (record, write) =
                ((meta, row), |_, writer: &mut Writer| nest(writer, entry.as_ref()));
            if keeps_left || entry.is_some() {
                rows.push_for(&record, epoch, |w| amend(w, &record.1, |_| true, &into, write))?;
            }
        }
        Ok(rows.finish(bundle.progress))
    })
}

/// Null equals nothing, not even null.
fn without_null_keys(
    Keyed(stream): ByKey<impl Chain<(RowKey, Row)>>,
) -> ByKey<impl Chain<(RowKey, Row)>> {
    Keyed(stream.fuse_flat(|(key, row)| (!key.iter().any(Scalar::is_null)).then_some((key, row))))
}

fn retime(input: Stream<Row>, side: &Side) -> Result<Stream<Row>, BoxError> {
    let Some(text) = side.time.clone() else { return Ok(input) };
    let (time, zone) = (Program::parse(&text)?, input.site.graph.lock().zone.clone());
    let mut timed = input.parallel(move |mut bundle, epoch| {
        bundle.records.retain_mut(|(meta, row)| {
            let time = Time::read(&time.value(row.view()), &zone).filter(|&time| time >= meta.time);
            let problem = "is not a time, or is before the one that the source gave the event";
            match time {
                Some(time) => meta.time = time,
                None => epoch.tally(ReportKind::Rejected, 1, || {
                    format!("`{text}` {problem}: {}", row.brief())
                }),
            }
            time.is_some()
        });
        Ok(bundle)
    });
    timed.site.is_in_time_order = false;
    timed.site.has_chosen_time = true;
    Ok(timed)
}

fn write_pair(
    writer: &mut Writer,
    names: &[String; 2],
    left: &Row,
    right: Option<&Row>,
) -> Result<(), EventError> {
    names.iter().zip([Some(left), right]).try_for_each(|(name, row)| {
        writer.name(name);
        nest(writer, row)
    })
}

fn nest(writer: &mut Writer, row: Option<&Row>) -> Result<(), EventError> {
    writer.value(row.map_or(Value::Null, |row| Value::Object(row.attributes())))
}
