//! The index against a linear scan, on one thread.

use std::hint::black_box;
use std::time::{Duration, Instant};

use bfsiena_model::{EventRef, Filter, Records};
use bfsiena_routing::{FilterId, Index, Normal, Scratch};

use crate::workload::Workload;

/// The contenders take turns so many times, and each is given its median.
const ROUNDS: usize = 7;

/// Events are left out if one pass over all would take longer, as with filters that no index takes.
const LONGEST_PASS: Duration = Duration::from_secs(1);

/// What [`measure`] found. Times are in nanoseconds.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Report {
    /// The workload's name.
    pub workload: String,
    /// The number of filters.
    pub filters: usize,
    /// The mean number of filters that an event matched.
    pub matches_per_event: f64,
    /// For an event in a batch, which is how a broker matches. It includes reading the event.
    pub index_ns: f64,
    /// For an event that is matched alone.
    pub index_single_ns: f64,
    /// For an event, by linear scan.
    pub scan_ns: f64,
    /// `scan_ns` over `index_ns`.
    pub speedup: f64,
    /// For adding a filter that has been parsed and normalised.
    pub insert_ns: f64,
    /// For removing a filter.
    pub remove_ns: f64,
    /// The index's memory for a filter.
    pub bytes_per_filter: f64,
    /// The events on which index and scan were compared, and agreed.
    pub events_verified: usize,
}

/// Why there is no report.
#[derive(Debug, thiserror::Error)]
pub enum MeasureError {
    /// There is nothing to measure.
    #[error("a workload needs at least one filter and one event")]
    Empty,
    /// A filter of the workload does not parse.
    #[error(transparent)]
    Filter(#[from] bfsiena_model::FilterError),
    /// The index is wrong.
    #[error("the index and the scan disagree on event {0}, counted from 0")]
    Disagreement(usize),
}

/// Builds an index, checks it against the workload's scan, and times both. Beyond building, this
/// takes about `duration`.
pub fn measure(workload: &Workload, duration: Duration) -> Result<Report, MeasureError> {
    let (filters, events) = (workload.filters.len(), workload.events.len());
    if filters == 0 || events == 0 {
        return Err(MeasureError::Empty);
    }
    let (mut index, ids, inserting) = build(&workload.filters)?;
    let bytes = index.size_bytes();
    let events = events_in_a_pass(workload, &index);
    let records = Workload::records(&workload.events[..events]);

    let (matches, events_verified) = verify(workload, &index, &ids, &records, duration / 4)?;
    let [index_ns, index_single_ns, scan_ns] =
        race(workload, events, &index, &records, duration * 3 / 4);

    let start = Instant::now();
    ids.iter().for_each(|&id| _ = index.remove(id));
    let removing = start.elapsed();

    Ok(Report {
        workload: workload.name.clone(),
        filters,
        matches_per_event: matches as f64 / events as f64,
        index_ns,
        index_single_ns,
        scan_ns,
        speedup: scan_ns / index_ns,
        insert_ns: inserting.as_nanos() as f64 / filters as f64,
        remove_ns: removing.as_nanos() as f64 / filters as f64,
        bytes_per_filter: bytes as f64 / filters as f64,
        events_verified,
    })
}

/// An index of `filters`, the id of each, and the time spent inside the index.
pub fn build(filters: &[String]) -> Result<(Index, Vec<FilterId>, Duration), MeasureError> {
    let (mut index, mut ids, mut inserting) = (Index::new(), Vec::new(), Duration::ZERO);
    for texts in filters.chunks(256) {
        let normals = texts.iter().map(|text| Ok(Normal::new(&Filter::parse(text)?)));
        let normals = normals.collect::<Result<Vec<_>, MeasureError>>()?;
        let start = Instant::now();
        ids.extend(normals.into_iter().map(|normal| index.insert_normal(normal)));
        inserting += start.elapsed();
    }
    Ok((index, ids, inserting))
}

fn events_in_a_pass(workload: &Workload, index: &Index) -> usize {
    let (start, mut scratch, mut events) = (Instant::now(), Scratch::default(), 0);
    for batch in workload.events.chunks(16) {
        index.match_records(&Workload::records(batch), None, &mut scratch, |_, _| events += 1);
        if start.elapsed() > LONGEST_PASS {
            break;
        }
    }
    events
}

/// Counts the matches of all events, and the events that there was time to compare with the scan.
fn verify(
    workload: &Workload,
    index: &Index,
    ids: &[FilterId],
    records: &[u8],
    duration: Duration,
) -> Result<(usize, usize), MeasureError> {
    let (mut matches, mut verified, mut wrong) = (0, 0, None);
    let (start, mut places) = (Instant::now(), Vec::new());
    index.match_records(records, None, &mut Scratch::default(), |event, found| {
        matches += found.len();
        if event > 0 && start.elapsed() > duration {
            return;
        }
        workload.scan(event, &mut places);
        let mut expected: Vec<FilterId> = places.iter().map(|&place| ids[place]).collect();
        expected.sort_unstable();
        expected.dedup();
        let mut found = found.to_vec();
        found.sort_unstable();
        wrong = wrong.or((found != expected).then_some(event));
        verified += 1;
    });
    wrong.map_or(Ok((matches, verified)), |event| Err(MeasureError::Disagreement(event)))
}

/// The time for an event in a batch, alone, and by scan.
fn race(
    workload: &Workload,
    events: usize,
    index: &Index,
    records: &[u8],
    duration: Duration,
) -> [f64; 3] {
    let turn = duration / (3 * ROUNDS as u32);
    let (mut scratch, mut places, mut scanned) = (Scratch::default(), Vec::new(), 0);
    // Enough scans between two readings of the clock that those cost nothing.
    let scans_at_once = 100_000usize.div_ceil(workload.filters.len());
    let rounds = [(); ROUNDS].map(|()| {
        let batched = time_ns(turn, events, || {
            index.match_records(records, None, &mut scratch, |_, ids| _ = black_box(ids));
        });
        let single = time_ns(turn, events, || {
            for record in Records(records) {
                black_box(index.match_event(EventRef::new(record, None), &mut scratch));
            }
        });
        let scan = time_ns(turn, scans_at_once, || {
            for _ in 0..scans_at_once {
                workload.scan(scanned, &mut places);
                black_box(&places);
                scanned = if scanned + 1 == events { 0 } else { scanned + 1 };
            }
        });
        [batched, single, scan]
    });
    [0, 1, 2].map(|contender| {
        let mut times = rounds.map(|round| round[contender]);
        times.sort_unstable_by(f64::total_cmp);
        times[ROUNDS / 2]
    })
}

/// Repeats `work`, which handles so many events, for `duration` but at least once.
pub fn time_ns(duration: Duration, events: usize, mut work: impl FnMut()) -> f64 {
    let (start, mut done) = (Instant::now(), 0);
    loop {
        work();
        done += events;
        let elapsed = start.elapsed();
        if elapsed >= duration {
            return elapsed.as_nanos() as f64 / done as f64;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::{Kind, Rule};

    #[test]
    fn every_workload_is_distinct_tuned_and_matched_exactly() {
        for kind in Kind::ALL {
            let workload = Workload::generate(kind, 3000, 1000, 1);
            assert!(workload.events.iter().all(|event| event.attributes().iter().count() == 10));
            let (index, ids, _) = build(&workload.filters).unwrap();
            assert_eq!(index.len(), 3000, "{kind}");

            let records = Workload::records(&workload.events);
            let (matches, verified) =
                verify(&workload, &index, &ids, &records, Duration::MAX).unwrap();
            assert_eq!(verified, 1000, "{kind}");
            assert!((4000..6000).contains(&matches), "{kind}: {matches} matches");
        }
    }

    #[test]
    fn every_kind_of_rule_is_tuned_and_matched_exactly() {
        let alone = Rule::all().map(|rule| (rule.name(), vec![rule]));
        for (name, rules) in alone.chain([("mixed", Rule::indexed())]) {
            let workload = Workload::of_rules(name, &rules, 1000, 200, 1);
            let (index, ids, _) = build(&workload.filters).unwrap();
            assert!(index.len() >= 990, "{name}: {} filters", index.len());
            let records = Workload::records(&workload.events);
            let (matches, _) = verify(&workload, &index, &ids, &records, Duration::MAX).unwrap();
            assert!((500..1400).contains(&matches), "{name}: {matches} matches");
        }
    }

    #[test]
    fn the_smallest_workloads_can_be_measured() {
        for kind in Kind::ALL {
            let measure =
                |filters| measure(&Workload::generate(kind, filters, 1, 1), Duration::ZERO);
            assert!(matches!(measure(0), Err(MeasureError::Empty)));
            assert_eq!(measure(1).unwrap().events_verified, 1);
        }
    }
}
