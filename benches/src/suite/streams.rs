//! The stream engine against DuckDB and Flink, and against itself on harder work.

use std::hint::black_box;
use std::time::{Duration, Instant};

use bfsiena_load::network::Error;
use bfsiena_stream::{Pipeline, Stream, Time, Window, Windowed, aggregate};

use super::finding::Target::{AtLeast, AtMost};
use super::{Finding, Plan, Row, Suite};
use crate::query;

/// What `--help` says after the options.
pub const HELP: &str = "\
Takes about two minutes, and flink about two more for each round: 5 by default, each of a fixed
amount of work.
The first row needs Linux, 1 GB of temporary files, and the package duckdb in python3 or in the
Python that BFSIENA_PYTHON names.

Rows:
  file      a keyed hourly aggregate of a JSON Lines file, whole process, against DuckDB
  flink     the same against Flink: as exported, and written by hand for each runtime mode
  maps      20 trivial maps against 1
  sliding   windows of 900 slices against 3, with the same number of results
  threads   a costly pipeline on 1 thread against 2
  disorder  40% of the events out of order against none

flink needs a JDK 17, 2 GB of temporary files, and Flink's lib folder in the one that BFSIENA_FLINK
names. Flink gets the lines as one file for each core, two-phase aggregation, object reuse and 512 MB
of heap. It is timed on a cluster that has run the job once, from when its first task runs.

Examples:
  bfsiena-benches streams file --rounds 9
  pip install --no-deps --target flink apache-flink-libraries==2.3.0
  BFSIENA_FLINK=flink/pyflink bfsiena-benches streams flink --rounds 3";

pub const SUITE: Suite = Suite { name: "streams", rows: ROWS, rounds: 5, turn: None };

/// Every row, in the order of the table.
const ROWS: &[Row] = &[
    Row { name: "file", measure: file },
    Row { name: "flink", measure: flink },
    Row { name: "maps", measure: maps },
    Row { name: "sliding", measure: sliding },
    Row { name: "threads", measure: threads },
    Row { name: "disorder", measure: disorder },
];

const FILE_BYTES: usize = 1_000_000_000;
const KEYS: u64 = 100;
const SECOND: Duration = Duration::from_secs(1);

type Findings = Result<Vec<Finding>, Error>;

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Reading {
    time: Time,
    key: u64,
    value: i64,
}

fn file(plan: &Plan) -> Findings {
    let (input, peer) = (query::Input::generate(plan.scaled(FILE_BYTES))?, query::DuckDb::find()?);
    let runs = plan.in_turn(&mut [None, Some(&peer)], |peer| match peer {
        None => input.query(&plan.program),
        Some(peer) => input.query_duckdb(peer),
    })?;
    check_alike(&runs)?;
    let labels = ["bfsiena".into(), format!("DuckDB {}", peer.version)];
    let title = format!("keyed hourly aggregate of {} MB of JSON Lines", input.bytes / 1_000_000);
    Ok(vec![
        Finding::new("file", title, "s")
            .with(&labels, &runs, |run| run.time.as_secs_f64())
            .ratio([0, 1], AtMost(1.0)),
        Finding::new("file-memory", "its peak memory", "MB")
            .with(&labels, &runs, |run| run.peak_bytes as f64 / 1e6)
            .bound(AtMost(200.0)),
    ])
}

/// Each target is held against the script that is best for it.
fn flink(plan: &Plan) -> Findings {
    let (home, input) = (query::Flink::home()?, query::Input::generate(plan.scaled(FILE_BYTES))?);
    let peer = query::Flink::prepare(&home, &input)?;
    let scripts = [peer.exported(&plan.program)?, peer.by_hand("batch"), peer.by_hand("streaming")];
    let mut contenders: Vec<_> = [None].into_iter().chain(scripts.iter().map(Some)).collect();
    let runs = plan.in_turn(&mut contenders, |script| {
        let mut run = match script {
            None => input.query(&plan.program)?,
            Some(script) => peer.run(script)?,
        };
        run.rows.sort_by_cached_key(ToString::to_string);
        Ok(run)
    })?;
    check_alike(&runs)?;
    let ways = ["exported", "by hand, batch", "by hand, streaming"];
    let ways = ways.map(|way| format!("Flink {}, {way}", peer.version));
    let labels = [&["bfsiena".to_owned()][..], &ways].concat();
    let title = format!("keyed hourly aggregate of {} MB, against Flink", input.bytes / 1_000_000);
    let speed = Finding::new("flink", title, "events/s")
        .with(&labels, &runs, |run| input.events as f64 / run.time.as_secs_f64());
    let memory =
        Finding::new("flink-memory", "its peak memory", "MB")
            .with(&labels, &runs, |run| run.peak_bytes as f64 / 1e6);
    let best = |finding: &Finding, sign: f64| {
        let merit = |place: usize| sign * finding.series[place].median;
        (2..labels.len()).fold(1, |best, next| if merit(next) > merit(best) { next } else { best })
    };
    let (fastest, smallest) = (best(&speed, 1.0), best(&memory, -1.0));
    Ok(vec![speed.ratio([0, fastest], AtLeast(5.0)), memory.ratio([0, smallest], AtMost(0.1))])
}

fn check_alike(runs: &[Vec<query::Run>]) -> Result<(), Error> {
    let Some(other) = runs.iter().flatten().find(|run| run.rows != runs[0][0].rows) else {
        return Ok(());
    };
    let counts = [&runs[0][0], other].map(|run| run.rows.len());
    Err(Error::Delivery(format!("the results differ, with {counts:?} rows")))
}

fn maps(plan: &Plan) -> Findings {
    macro_rules! mapped {
        ($stream:expr, $($step:literal)*) => {{
            // Neither the compiler nor the processor can skip or merge a step.
            let salt = black_box(1_u64);
            $stream$(.map(move |n: u64| n.rotate_left($step) ^ salt))*.boxed()
        }};
    }
    let count = plan.scaled(50_000_000) as u64;
    let times = plan.in_turn(&mut [20, 1], |&mut maps| {
        time(Pipeline::new("maps"), count, |pipeline| {
            let numbers = pipeline.iter(0..count).stream();
            match maps {
                1 => mapped!(numbers, 1),
                _ => mapped!(numbers, 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20),
            }
        })
    })?;
    let finding = Finding::new("maps", "a chain of trivial maps", "ns/event");
    Ok(vec![finding.with(["20 maps", "1 map"], &times, per(count)).ratio([0, 1], AtMost(1.3))])
}

/// Each key has about two readings a second. A longer window outlasts the input by more results,
/// so its input is shorter by as many seconds.
fn sliding(plan: &Plan) -> Findings {
    let windows = plan.scaled(100_000).max(1_000) as u64;
    let times = plan.in_turn(&mut [900, 3], |&mut size| {
        let seconds = windows + 1 - size;
        // The same number of readings is spread over those seconds.
        let count = windows * KEYS * 2;
        let step_us = seconds as f64 * 1e6 / count as f64;
        time(Pipeline::new("sliding"), windows * KEYS, |pipeline| {
            let readings = (0..count).map(move |n| reading(n, (n as f64 * step_us) as i64));
            mean(pipeline, readings, Window::hopping(SECOND * size as u32, SECOND))
        })
    })?;
    let finding = Finding::new("sliding", "a sliding mean for each of 100 keys", "ns/result");
    let finding = finding.with(["900 slices", "3 slices"], &times, per(windows * KEYS));
    Ok(vec![finding.ratio([0, 1], AtMost(1.5))])
}

fn threads(plan: &Plan) -> Findings {
    let count = (plan.scaled(2_000_000) as u64).next_multiple_of(1_000);
    let times = plan.in_turn(&mut [1, 2], |&mut threads| {
        time(Pipeline::new("threads").threads(threads), count / 10, |pipeline| {
            let readings = pipeline.iter((0..count).map(|n| reading(n, n as i64 * 1_000)));
            let scored = readings.time(|r| r.time).lateness(SECOND).stream().map(|mut reading| {
                let mut rng = fastrand::Rng::with_seed(reading.value as u64);
                reading.value = (0..1_000).map(|_| rng.i64(0..1_000)).sum();
                reading
            });
            let sum = aggregate::sum(|reading: &Reading| reading.value);
            scored.key_by(|reading| reading.key).aggregate(Window::tumbling(SECOND), sum)
        })
    })?;
    let finding = Finding::new("threads", "a costly map before a keyed window", "ns/event");
    let finding = finding.with(["1 thread", "2 threads"], &times, per(count));
    Ok(vec![finding.ratio([0, 1], AtLeast(1.7))])
}

/// Windows of a second hold 100,000 readings, and those out of order are up to a second behind.
fn disorder(plan: &Plan) -> Findings {
    const PER_SECOND: u64 = 100_000;
    let count = plan.scaled(30_000_000) as u64;
    let times = plan.in_turn(&mut [40, 0], |&mut percent| {
        let mut rng = fastrand::Rng::with_seed(1);
        let readings = (0..count).map(move |n| {
            let delay_us = rng.i64(0..1_000_000) * i64::from(rng.u8(0..100) < percent);
            reading(n, (n as i64 * 10 - delay_us).max(0))
        });
        time(Pipeline::new("disorder"), count.div_ceil(PER_SECOND) * KEYS, |pipeline| {
            mean(pipeline, readings, Window::tumbling(SECOND))
        })
    })?;
    let finding = Finding::new("disorder", "a tumbling mean for each of 100 keys", "ns/event");
    let finding = finding.with(["40% out of order", "in order"], &times, per(count));
    Ok(vec![finding.ratio([0, 1], AtMost(1.2))])
}

fn reading(number: u64, time_us: i64) -> Reading {
    Reading { time: Time::from_micros(time_us), key: number % KEYS, value: number as i64 % 997 }
}

fn mean(
    pipeline: &Pipeline,
    readings: impl Iterator<Item = Reading> + Send + 'static,
    window: Window,
) -> Stream<Windowed<u64, Option<f64>>> {
    let readings = pipeline.iter(readings).time(|reading| reading.time).lateness(SECOND).stream();
    let mean = aggregate::avg(|reading: &Reading| reading.value);
    readings.key_by(|reading| reading.key).aggregate(window, mean)
}

/// Runs a pipeline, which must give this many results.
fn time<T: Send + 'static>(
    pipeline: Pipeline,
    results: u64,
    build: impl FnOnce(&Pipeline) -> Stream<T>,
) -> Result<Duration, Error> {
    build(&pipeline).for_each(|result| drop(black_box(result)));
    let start = Instant::now();
    let stats = pipeline.run().map_err(|error| Error::Setup(error.to_string()))?;
    let (time, written) = (start.elapsed(), stats.operators.last().map(|sink| sink.events_out));
    if written != Some(results) || !stats.reports().is_empty() {
        return Err(Error::Delivery(format!("expected {results} results, but got {stats:?}")));
    }
    Ok(time)
}

fn per(count: u64) -> impl Fn(&Duration) -> f64 {
    move |time| time.as_nanos() as f64 / count as f64
}
