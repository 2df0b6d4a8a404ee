//! The results against their targets, as Markdown and as JSON.

use std::fmt;

use bfsiena_load::figure::short;
use serde::Serialize;

use crate::contest::{Outcome, Settings};
use crate::rows::{Row, TARGET_BYTES_PER_FILTER};

#[derive(Serialize)]
pub struct Report {
    settings: Settings,
    pub measured: Vec<Comparison>,
    pub failed: Vec<Failure>,
}

#[derive(Serialize)]
pub struct Comparison {
    #[serde(flatten)]
    pub row: Row,
    index_ns: Spread,
    index_single_ns: Spread,
    rival_ns: Spread,
    /// Taken within each round, so that a slow spell of the machine falls on both sides.
    pub ratio: Spread,
    target: Option<f64>,
    pub met: Option<bool>,
    events_verified: usize,
    matches_per_event: f64,
    bytes_per_filter: f64,
}

#[derive(Serialize)]
pub struct Failure {
    #[serde(flatten)]
    pub row: Row,
    pub reason: String,
}

/// A figure over the rounds.
#[derive(Clone, Copy, Serialize)]
pub struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Report {
    pub fn new(settings: Settings) -> Self {
        Self { settings, measured: Vec::new(), failed: Vec::new() }
    }

    pub fn add(&mut self, row: Row, outcome: Outcome) {
        let it = match outcome {
            Outcome::Measured(measured) => measured,
            Outcome::Failed(reason) => return self.failed.push(Failure { row, reason }),
        };
        let ratios = it.rival_ns.iter().zip(&it.index_ns).map(|(rival, index)| rival / index);
        let ratio = Spread::of(ratios.collect());
        self.measured.push(Comparison {
            row,
            index_ns: Spread::of(it.index_ns),
            index_single_ns: Spread::of(it.index_single_ns),
            rival_ns: Spread::of(it.rival_ns),
            ratio,
            target: row.target(),
            met: row.target().map(|target| ratio.median >= target),
            events_verified: it.events_verified,
            matches_per_event: it.matches_per_event,
            bytes_per_filter: it.bytes_per_filter,
        });
    }

    fn write_times(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "| against | workload | filters | index, µs | unbatched, µs | rival, µs ")?;
        writeln!(f, "| ratio | target |\n|---|---|--:|--:|--:|--:|--:|---|")?;
        for it in &self.measured {
            let Row { rival, workload, filters } = it.row;
            let [index, single, theirs] =
                [it.index_ns, it.index_single_ns, it.rival_ns].map(Spread::in_thousands);
            let single = short(single.median);
            write!(f, "| {rival} | {workload} | {filters} | {index} | {single} | {theirs} ")?;
            match it.target.zip(it.met) {
                Some((target, met)) => {
                    writeln!(f, "| {} | {target}x: {} |", it.ratio, verdict(met))?
                }
                None => writeln!(f, "| {} | none |", it.ratio)?,
            }
        }
        self.failed.iter().try_for_each(|Failure { row, reason }| {
            let Row { rival, workload, filters } = row;
            writeln!(f, "| {rival} | {workload} | {filters} | | | {reason} | | |")
        })
    }

    fn write_memory(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| workload | filters | matches an event | index, bytes a filter | target |")?;
        writeln!(f, "|---|--:|--:|--:|---|")?;
        let mut seen = Vec::new();
        for it in &self.measured {
            let (Row { workload, filters, .. }, bytes) = (it.row, it.bytes_per_filter);
            if !seen.contains(&(workload, filters)) {
                seen.push((workload, filters));
                let verdict = verdict(bytes <= TARGET_BYTES_PER_FILTER);
                write!(f, "| {workload} | {filters} | {:.1} | {bytes:.0} ", it.matches_per_event)?;
                writeln!(f, "| {TARGET_BYTES_PER_FILTER}: {verdict} |")?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rounds = self.settings.rounds;
        writeln!(f, "Time for an event: the median of {rounds} rounds, and their range.")?;
        writeln!(f, "Against quamina, both sides start from JSON text.\n")?;
        self.write_times(f)?;
        writeln!(f)?;
        self.write_memory(f)
    }
}

impl Spread {
    fn of(mut values: Vec<f64>) -> Self {
        values.sort_unstable_by(f64::total_cmp);
        let last = values.len() - 1;
        let median = values[last / 2].midpoint(values[last.div_ceil(2)]);
        Self { median, min: values[0], max: values[last] }
    }

    fn in_thousands(self) -> Self {
        Self { median: self.median / 1e3, min: self.min / 1e3, max: self.max / 1e3 }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}–{})", short(self.median), short(self.min), short(self.max))
    }
}

fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "**missed**" }
}
