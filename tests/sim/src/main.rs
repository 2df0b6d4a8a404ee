//! The simulator: the real broker and client state machines on made-up wires, in virtual time.

mod app;
mod chaos;
mod disk;
#[cfg(test)]
mod fairness;
#[cfg(test)]
mod ids;
mod oracle;
mod scale;
#[cfg(test)]
mod scenes;
#[cfg(test)]
mod spool;
#[cfg(test)]
mod storage;
mod tally;
mod tap;
mod wire;
mod world;

use std::ops::Range;
use std::panic::catch_unwind;

use clap::{Parser, ValueEnum};
use rayon::prelude::*;

use crate::chaos::Feature;
use crate::tally::Tally;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs bfsiena networks in virtual time
#[derive(Parser)]
enum Command {
    /// Check the promises through random faults, for one seed or for FIRST up to END
    Seeds {
        first: u64,
        end: Option<u64>,
        /// Leave out all features but these
        #[arg(long, num_args = 0.., value_delimiter = ',')]
        only: Option<Vec<Feature>>,
        /// Print every frame, fault and decision
        #[arg(long)]
        trace: bool,
    },
    /// Measure the overlay's costs in a network of this many brokers
    Scale { brokers: usize },
}

fn main() {
    match Command::parse() {
        Command::Seeds { first, end, only, trace } => {
            if trace {
                let printer = tracing_subscriber::fmt().without_time().with_target(false);
                printer.with_max_level(tracing::Level::DEBUG).init();
            }
            let tally = run_seeds(first..end.unwrap_or(first + 1), only.as_deref(), trace);
            print!("the promises held:\n{tally}");
        }
        Command::Scale { brokers } => println!("{:#?}", scale::measure(brokers)),
    }
}

fn run_seeds(seeds: Range<u64>, only: Option<&[Feature]>, trace: bool) -> Tally {
    let option = only.map_or(String::new(), |features| {
        features.iter().fold(" --only".into(), |all, f| {
            format!("{all} {}", f.to_possible_value().unwrap().get_name())
        })
    });
    let run = |seed| {
        catch_unwind(|| chaos::run(seed, only, trace)).map_err(|_| {
            eprintln!("replay with: cargo run -p bfsiena-sim -- seeds {seed}{option}");
            seed
        })
    };
    let outcomes: Vec<_> = seeds.into_par_iter().map(run).collect();
    let failed: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    assert!(failed.is_empty(), "{} of {} seeds failed: {failed:?}", failed.len(), outcomes.len());
    let mut sum = Tally::default();
    outcomes.into_iter().flatten().for_each(|tally| sum.merge(tally));
    sum
}

#[test]
fn the_promises_hold_through_random_faults() {
    use crate::tally::Count;

    let tally = run_seeds(0..300, None, false);
    for count in Count::ALL {
        let least = match count {
            Count::Events => 300_000,
            Count::Gaps => 300,
            _ => 1,
        };
        assert!(tally.counts.get(&count) >= Some(&least), "too few {count:?} in:\n{tally}");
    }
    let manual = include_str!("../../../docs/simulator.md");
    for exemption in tally.exemptions.keys() {
        assert!(manual.contains(&format!("`{exemption:?}`")), "{exemption:?} is not documented");
    }
}

/// Each of these once showed a fault, in the protocol or in the checks.
#[test]
fn the_promises_hold_in_runs_that_once_failed() {
    for seed in [
        66, 89, 139, 155, 427, 868, 2_892, 3_861, 5_859, 5_920, 6_244, 7_341, 8_632, 9_241, 9_383,
        9_727, 14_513,
    ] {
        let tally = run_seeds(seed..seed + 1, Some(&[]), false);
        assert!(tally.counts[&tally::Count::Events] > 0);
    }
}

/// The same, for runs with features.
#[test]
fn the_features_hold_in_runs_that_once_failed() {
    for seed in [
        401, 477, 800, 1_305, 1_589, 2_201, 2_608, 2_864, 3_626, 3_656, 4_042, 5_504, 6_905,
        11_192, 13_137,
    ] {
        assert!(run_seeds(seed..seed + 1, None, false).counts[&tally::Count::Events] > 0);
    }
}
