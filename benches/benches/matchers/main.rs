//! The index against other matchers: the crates a-tree and quamina, and a tight linear scan.
//!
//! `cargo bench -p bfsiena-benches --bench matchers -- --help` lists the options. Under
//! `cargo test` every row runs with few filters, to check that the matchers agree.

mod a_tree;
mod child;
mod condition;
mod contest;
mod plot;
mod quamina;
mod report;
mod rows;

use std::error::Error;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;

use contest::Settings;
use report::{Failure, Report};
use rows::Row;

/// The allocator of the `bfsiena` binary. The peers, which allocate as they match, gain most by it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures the index in turn with other matchers, and prints a Markdown table.
#[derive(Parser)]
struct Options {
    /// Run only the rows whose names, such as `a-tree/boxes/100000`, contain one of these; `/`
    /// selects all. Without any, the peers run only on ticker
    rows: Vec<String>,
    /// How many turns each side takes
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The length of a turn
    #[arg(long, default_value_t = 100)]
    turn_ms: u64,
    /// How long a peer may take to load the filters
    #[arg(long, default_value_t = 120)]
    build_limit_s: u64,
    /// How much memory the process of one row may map
    #[arg(long, default_value_t = 8)]
    memory_limit_gib: u64,
    /// Also write the results as JSON; a relative path starts in `benches/`
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also plot them as SVG, likewise
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Cargo passes this under `cargo bench`, and not under `cargo test`.
    #[arg(long, hide = true)]
    bench: bool,
    #[arg(long, hide = true)]
    child: Option<String>,
}

const EVENTS: usize = 10_000;

/// The number of filters, and of events, under `cargo test`.
const BRIEF_SIZE: usize = 200;

fn main() -> Result<(), Box<dyn Error>> {
    let options = Options::parse();
    if let Some(job) = &options.child {
        return child::serve(job);
    }
    let settings = Settings {
        events: if options.bench { EVENTS } else { BRIEF_SIZE },
        rounds: options.rounds,
        turn: Duration::from_millis(if options.bench { options.turn_ms } else { 0 }),
        build_limit: Duration::from_secs(options.build_limit_s),
        memory_limit_gib: options.memory_limit_gib,
    };
    let mut rows = Row::all();
    if !options.bench {
        rows.iter_mut().for_each(|row| row.filters = BRIEF_SIZE);
        rows.dedup();
    }
    if !options.rows.is_empty() {
        rows.retain(|row| options.rows.iter().any(|part| row.to_string().contains(part)));
    } else if options.bench {
        rows.retain(|row| row.is_default());
    }
    if rows.is_empty() {
        return Err(format!("no row's name contains {}", options.rows.join(" or ")).into());
    }

    let mut report = Report::new(settings);
    for row in rows {
        eprintln!("{row}");
        report.add(row, child::run(row, settings)?);
    }
    if !options.bench {
        for Failure { row, reason } in &report.failed {
            eprintln!("{row} was not compared: {reason}");
        }
        eprintln!("Only the agreement of the matchers was checked: `cargo bench` measures them.");
        return plot::svg(&report).map(drop);
    }
    print!("{report}");
    if let Some(path) = options.json {
        fs::write(path, serde_json::to_string_pretty(&report)? + "\n")?;
    }
    if let Some(path) = options.plot {
        fs::write(path, plot::svg(&report)?)?;
    }
    Ok(())
}
