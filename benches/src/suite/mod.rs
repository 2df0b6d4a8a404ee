//! Sets of measurements, each of which one command runs.

pub mod backlog;
pub mod filters;
mod finding;
#[cfg(feature = "gateways")]
pub mod gateways;
#[cfg(feature = "paper")]
pub mod paper;
pub mod peers;
pub mod storage;
#[cfg(feature = "streams")]
pub mod streams;

use std::path::PathBuf;
use std::time::Duration;

use bfsiena_load::network::{Error, Latency, Load, Report, Rig};

pub use self::finding::Finding;

/// How thoroughly to measure.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The `bfsiena` binary.
    pub program: PathBuf,
    /// How many turns each contender gets. At least one.
    pub rounds: usize,
    /// The length of a turn.
    pub turn: Duration,
    /// Divides the numbers of filters, connections and events, to check the measurements quickly.
    pub shrink: usize,
}

/// Measurements that belong together, and how thoroughly they are made by default.
pub struct Suite {
    /// Its name on the command line, and that of its files.
    pub name: &'static str,
    /// In the order of the table.
    pub rows: &'static [Row],
    /// How many turns each contender gets.
    pub rounds: u8,
    /// The length of a turn, unless each is a fixed amount of work.
    pub turn: Option<Duration>,
}

/// A named part of a suite.
pub struct Row {
    /// Its name on the command line.
    pub name: &'static str,
    /// Starts what it needs, measures, and ends what it started.
    pub measure: fn(&Plan) -> Result<Vec<Finding>, Error>,
}

impl Plan {
    fn scaled(&self, count: usize) -> usize {
        count.div_ceil(self.shrink)
    }

    fn load(&self, rate: Option<f64>) -> Load {
        Load { rate, duration: self.turn }
    }

    /// The results of each contender. They take turns, so that the machine's moods reach all alike.
    fn in_turn<C, T>(
        &self,
        contenders: &mut [C],
        mut measure: impl FnMut(&mut C) -> Result<T, Error>,
    ) -> Result<Vec<Vec<T>>, Error> {
        let mut results: Vec<_> = contenders.iter().map(|_| Vec::new()).collect();
        for _ in 0..self.rounds {
            for (contender, results) in contenders.iter_mut().zip(&mut results) {
                results.push(measure(contender)?);
            }
        }
        Ok(results)
    }

    /// Warms the rigs up, and runs them in turn.
    fn race(&self, rigs: &mut [Rig], rate: Option<f64>) -> Result<Vec<Vec<Report>>, Error> {
        rigs.iter_mut().try_for_each(|rig| rig.warm_up(self.load(rate)))?;
        self.in_turn(rigs, |rig| rig.run(self.load(rate)))
    }
}

fn rate(report: &Report) -> f64 {
    report.events_per_second
}

fn milliseconds(time: &Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// One figure of a paced run.
fn latency_us(report: &Report, figure: fn(&Latency) -> f64) -> f64 {
    report.latency.as_ref().map_or(f64::NAN, figure)
}

/// The latency curve of the round with the median 99th percentile.
fn typical_curve(reports: &[Report]) -> Vec<(f64, f64)> {
    let mut rounds: Vec<_> = reports.iter().filter_map(|report| report.latency.as_ref()).collect();
    rounds.sort_by(|a, b| a.p99_us.total_cmp(&b.p99_us));
    rounds.get(rounds.len() / 2).map(|round| round.curve.clone()).unwrap_or_default()
}
