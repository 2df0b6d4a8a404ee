//! The operators of a plan that aggregate or sort.

use std::cmp::Ordering;

use bfsiena_model::ast::Call;
use bfsiena_model::time::Reading;
use bfsiena_model::{EventError, Writer};
use jiff::tz::TimeZone;
use parking_lot::Mutex;

use super::rows::amend;
use super::{ByKey, RowKey, by_key, parse_all};
use crate::columns::{Columns, Results};
use crate::engine::Epoch;
use crate::plan::{self, Order};
use crate::row::Rows;
use crate::scalar::Scalar;
use crate::units::format_duration;
use crate::{BoxError, Chain, ReportKind, Row, Span, Stream, Window, Windowed};

pub fn window(
    input: Stream<Row>,
    key: &plan::Columns,
    window: plan::Window,
    aggregates: &plan::Columns,
    times: &Reading,
) -> Result<Stream<Row>, BoxError> {
    let zone = input.site.graph.lock().zone.clone();
    let (key_names, key): (Vec<_>, Vec<_>) = key.iter().cloned().unzip();
    let (columns, aggregates) = (parse(aggregates, times)?, aggregates.clone());
    let keyed = by_key(input, &key)?;
    let results = match columns.combines() {
        true => keyed.windows(Window(window), columns, key.is_empty().then(RowKey::new)),
        false => keyed.fold(Window(window), columns),
    };
    let warning = Mutex::new(gaps_warning(window));
    Ok(results.parallel(move |bundle, epoch| {
        if let Some(warning) = warning.lock().take() {
            epoch.report(ReportKind::Warning, warning);
        }
        let (mut rows, mut bounds) = (Rows::default(), Bounds::new(&zone));
        for (meta, Windowed { key, span, value, is_partial, .. }) in bundle.records {
            report_skipped(&value, &aggregates, epoch);
            if is_partial && bundle.progress.has_loss() {
                epoch.tally(ReportKind::Partial, 1, || {
                    format!("a result for {span} may lack events")
                });
            }
            rows.push(meta, epoch, |writer| {
                write_all(writer, key_names.iter().zip(&key))?;
                bounds.write(writer, &span)?;
                write_all(writer, aggregates.iter().map(|(name, _)| name).zip(&value.values))
            })?;
        }
        Ok(rows.finish(bundle.progress))
    }))
}

pub fn reduce(
    input: ByKey<impl Chain<(RowKey, Row)>>,
    aggregates: &plan::Columns,
    times: &Reading,
) -> Result<Stream<Row>, BoxError> {
    let (columns, aggregates) = (parse(aggregates, times)?, aggregates.clone());
    let names: Vec<_> = aggregates.iter().map(|(name, _)| name.clone()).collect();
    Ok(input.running(columns).parallel(move |bundle, epoch| {
        let mut rows = Rows::default();
        for (meta, (row, results)) in bundle.records {
            report_skipped(&results, &aggregates, epoch);
            let (record, values) = ((meta, row), results.values);
            let write = |at: usize, writer: &mut Writer| values[at].write(writer);
            rows.push_for(&record, epoch, |writer| {
                amend(writer, &record.1, |_| true, &names, write)
            })?;
        }
        Ok(rows.finish(bundle.progress))
    }))
}

pub fn sort(
    input: Stream<Row>,
    by: &[Order],
    limit: Option<u64>,
    window: Option<plan::Window>,
    times: Reading,
) -> Result<Stream<Row>, BoxError> {
    let (terms, by) = (parse_all(by.iter().map(|order| &order.value))?, by.to_vec());
    let limit = limit.map(|limit| limit.try_into().unwrap_or(usize::MAX));
    let ranked = input.fuse(move |row| {
        let rank: RowKey =
            terms.iter().map(|term| Scalar::ranked(term.value(row.view()), &times)).collect();
        (rank, Row::detach(row))
    });
    let compare = move |(a, _): &(RowKey, Row), (b, _): &(RowKey, Row)| {
        let mut terms = by.iter().zip(a.iter().zip(b)).map(|(order, (a, b))| compare(order, a, b));
        terms.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    };
    let sorted = match window {
        Some(window) => ranked.sort(Window(window), limit, compare),
        None => ranked.rank(limit, compare),
    };
    Ok(sorted.fuse(|(_, row)| row).boxed())
}

/// Windows with gaps between them are seldom meant, and Flink takes the two lengths the other way.
fn gaps_warning(window: plan::Window) -> Option<String> {
    let plan::Window::Time { size, advance } = window else { return None };
    (advance > size).then(|| {
        let [size, advance] = [size, advance].map(format_duration);
        format!(
            "windows of {size} that start every {advance} leave out the events between them; \
             the order is HOP(time, size, advance), where Flink has the advance first"
        )
    })
}

fn compare(order: &Order, a: &Scalar, b: &Scalar) -> Ordering {
    // By itself, null is the greatest.
    let is_reversed = if a.is_null() || b.is_null() { order.nulls_first } else { order.descending };
    if is_reversed { b.cmp(a) } else { a.cmp(b) }
}

fn parse(aggregates: &plan::Columns, times: &Reading) -> Result<Columns, BoxError> {
    let calls: Result<Vec<_>, _> = aggregates.iter().map(|(_, call)| Call::parse(call)).collect();
    Ok(Columns::new(&calls?, times)?)
}

fn report_skipped(results: &Results, aggregates: &plan::Columns, epoch: &mut Epoch) {
    for &(at, count) in &results.skipped {
        let (_, call) = &aggregates[at];
        let message = || format!("`{call}` left out a value of the wrong type; CAST may help");
        epoch.tally(ReportKind::Rejected, count, message);
    }
}

fn write_all<'a>(
    writer: &mut Writer,
    mut columns: impl Iterator<Item = (&'a String, &'a Scalar)>,
) -> Result<(), EventError> {
    columns.try_for_each(|(name, value)| {
        writer.name(name);
        value.write(writer)
    })
}

/// Writes `window_start` and `window_end`, which are the same for many rows on end.
struct Bounds<'a> {
    zone: &'a TimeZone,
    span: Span,
    values: Vec<Scalar>,
}

impl<'a> Bounds<'a> {
    fn new(zone: &'a TimeZone) -> Self {
        Self { zone, span: Span::Whole, values: Vec::new() }
    }

    fn write(&mut self, writer: &mut Writer, span: &Span) -> Result<(), EventError> {
        if self.span != *span {
            self.span = span.clone();
            self.values = match span {
                Span::Time(times) => [times.start, times.end].map(|time| self.text(time)).into(),
                Span::Rows(rows) => [rows.start, rows.end].map(|n| Scalar::Number(n.into())).into(),
                Span::Whole => Vec::new(),
            };
        }
        ["window_start", "window_end"].iter().zip(&self.values).try_for_each(|(name, value)| {
            writer.name(name);
            value.write(writer)
        })
    }

    /// In the pipeline's zone, so that a day reads as starting at midnight.
    fn text(&self, time: crate::Time) -> Scalar {
        let time = time.timestamp();
        Scalar::String(match self.zone.to_offset(time) {
            // RFC 3339 has no seconds in an offset.
            offset if offset.is_zero() || offset.seconds() % 60 != 0 => time.to_string().into(),
            offset => time.display_with_offset(offset).to_string().into(),
        })
    }
}
