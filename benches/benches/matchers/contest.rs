//! One row: the index and its rival load the same filters, are shown to agree, and take turns.

use std::any::Any;
use std::error::Error;
use std::hint::black_box;
use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant};

use bfsiena_load::matching::{build, time_ns};
use bfsiena_load::workload::Workload;
use bfsiena_model::{Event, Writer};
use bfsiena_routing::{FilterId, Index, Scratch};
use serde::{Deserialize, Serialize};

use crate::rows::{Rival, Row};
use crate::{a_tree, quamina};

const SEED: u64 = 1;

/// The events that the index is given together, as a broker would find them in one frame.
const BATCH: usize = 64;

/// A slow rival is compared with the index on as many events as it can match in this time.
const VERIFYING: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Settings {
    pub events: usize,
    pub rounds: u32,
    pub turn: Duration,
    pub build_limit: Duration,
    pub memory_limit_gib: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Outcome {
    Measured(Measured),
    /// What stopped the rival.
    Failed(String),
}

/// Times are for one event, in each round.
#[derive(Default, Serialize, Deserialize)]
pub struct Measured {
    pub index_ns: Vec<f64>,
    /// Without batches, which is how the rivals match.
    pub index_single_ns: Vec<f64>,
    pub rival_ns: Vec<f64>,
    pub events_verified: usize,
    pub matches_per_event: f64,
    pub bytes_per_filter: f64,
}

/// Given the number of an event, replaces a list with the places of the filters that it matches.
pub type Matcher<'a> = Box<dyn FnMut(usize, &mut Vec<usize>) + 'a>;

/// The end of a rival's time for loading filters.
#[derive(Clone, Copy)]
pub struct Deadline {
    start: Instant,
    limit: Duration,
}

impl Deadline {
    pub fn check(self, loaded: usize) -> Result<(), String> {
        if self.start.elapsed() < self.limit {
            return Ok(());
        }
        Err(format!("not built in {} s, with {loaded} filters loaded", self.limit.as_secs()))
    }
}

pub fn run(row: Row, settings: Settings) -> Result<Outcome, Box<dyn Error>> {
    let workload = Workload::generate(row.workload, row.filters, settings.events, SEED);
    let mut ours = Ours::new(&workload, row.rival == Rival::Quamina)?;
    let mut expected = Vec::new();
    ours.match_all(BATCH, |ids| expected.push(sorted(ids.iter().copied())));

    // The index has now matched every event, so a panic from here on is the rival's.
    let contest = AssertUnwindSafe(|| {
        let deadline = Deadline { start: Instant::now(), limit: settings.build_limit };
        let rival = match row.rival {
            Rival::Scan => Ok(Box::new(|event, places: &mut _| workload.scan(event, places)) as _),
            Rival::ATree => a_tree::build(&workload, deadline),
            Rival::Quamina => quamina::build(&workload, deadline),
        };
        let mut rival = match rival {
            Ok(rival) => rival,
            Err(reason) => return Ok(Outcome::Failed(reason.to_string())),
        };
        let matches: usize = expected.iter().map(Vec::len).sum();
        Ok(Outcome::Measured(Measured {
            events_verified: verify(&mut rival, &ours.ids, &expected)?,
            matches_per_event: matches as f64 / settings.events as f64,
            bytes_per_filter: ours.index.size_bytes() as f64 / row.filters as f64,
            ..race(&mut ours, &mut rival, settings)
        }))
    });
    panic::catch_unwind(contest).unwrap_or_else(|payload| Ok(Outcome::Failed(describe(&*payload))))
}

/// Returns the number of events that were compared.
fn verify(
    rival: &mut Matcher,
    ids: &[FilterId],
    expected: &[Vec<FilterId>],
) -> Result<usize, String> {
    let (start, mut places) = (Instant::now(), Vec::new());
    for (event, expected) in expected.iter().enumerate() {
        rival(event, &mut places);
        let found = sorted(places.iter().map(|&place| ids[place]));
        if found != *expected {
            return Err(format!("event {event}: the index has {expected:?}, its rival {found:?}"));
        }
        if start.elapsed() > VERIFYING {
            return Ok(event + 1);
        }
    }
    Ok(expected.len())
}

fn race(ours: &mut Ours, rival: &mut Matcher, settings: Settings) -> Measured {
    // Enough events between two readings of the clock that those cost nothing.
    const AT_ONCE: usize = 8;
    let Settings { events, turn, .. } = settings;
    let (mut times, mut next, mut places) = (Measured::default(), (0..events).cycle(), Vec::new());
    for _ in 0..settings.rounds {
        for (batch, times) in [(BATCH, &mut times.index_ns), (1, &mut times.index_single_ns)] {
            times.push(time_ns(turn, events, || ours.match_all(batch, |ids| _ = black_box(ids))));
        }
        times.rival_ns.push(time_ns(turn, AT_ONCE, || {
            next.by_ref().take(AT_ONCE).for_each(|event| rival(event, black_box(&mut places)));
        }));
    }
    times
}

/// The index, with the events in the form that its rival starts from.
struct Ours {
    index: Index,
    ids: Vec<FilterId>,
    scratch: Scratch,
    input: Input,
}

enum Input {
    /// Encoded events end to end, and the offset of each and of the end.
    Records(Vec<u8>, Vec<usize>),
    Json(Vec<String>),
}

impl Ours {
    fn new(workload: &Workload, from_json: bool) -> Result<Self, Box<dyn Error>> {
        let (index, ids, _) = build(&workload.filters)?;
        let input = if from_json {
            Input::Json(workload.events.iter().map(Event::to_string).collect())
        } else {
            let (mut records, mut offsets) = (Vec::new(), vec![0]);
            for event in &workload.events {
                records.extend_from_slice(event.view().record());
                offsets.push(records.len());
            }
            Input::Records(records, offsets)
        };
        Ok(Self { index, ids, scratch: Scratch::default(), input })
    }

    fn match_all(&mut self, batch: usize, mut each: impl FnMut(&[FilterId])) {
        let mut match_records = |records: &[u8]| {
            self.index.match_records(records, None, &mut self.scratch, |_, ids| each(ids));
        };
        match &self.input {
            Input::Records(records, offsets) => {
                let len = offsets.len() - 1;
                for first in (0..len).step_by(batch) {
                    match_records(&records[offsets[first]..offsets[len.min(first + batch)]]);
                }
            }
            Input::Json(events) => {
                let (mut writer, mut records) = (Writer::default(), Vec::new());
                for events in events.chunks(batch) {
                    records.clear();
                    for json in events {
                        let parsed = writer.json(json.as_bytes());
                        parsed.and_then(|()| writer.finish_into(&mut records)).expect("valid JSON");
                    }
                    match_records(&records);
                }
            }
        }
    }
}

fn sorted(ids: impl Iterator<Item = FilterId>) -> Vec<FilterId> {
    let mut ids = Vec::from_iter(ids);
    ids.sort_unstable();
    ids
}

fn describe(panic: &(dyn Any + Send)) -> String {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let message = formatted.or(panic.downcast_ref::<&str>().copied());
    format!("panics: {}", message.and_then(|it| it.lines().next()).unwrap_or("no message"))
}
