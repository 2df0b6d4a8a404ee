//! `bfsiena bench`: measurements, one subcommand each.

mod children;
mod network;

use std::path::{Path, PathBuf};
use std::time::Duration;

use bfsiena_load::matching::{self, Report};
use bfsiena_load::workload::{Kind, Rule, Workload};
use clap::builder::PossibleValuesParser;

use self::network::Measure;
use crate::exit::{Finished, Outcome, Stopped};
use crate::input::{InputArgs, Item};
use crate::output::Output;
use crate::{filters, stderr};

/// Enough generated events that the filters they touch do not all stay in the nearest caches.
const EVENTS: usize = 20_000;

/// How long one row of the table is measured, once its index is built.
const MEASURING: Duration = Duration::from_secs(2);

const MIXED: &str = "mixed";

const KINDS_HELP: &str = "Workloads, each with distinct filters and about 5 matches an event:
  ticker     symbol = S AND price > x AND volume < y
  boxes      lat BETWEEN a AND b AND lon BETWEEN c AND d
  equality   3 to 5 of the 10 attributes, each = or IN three values
  zipf       like ticker, with symbols skewed by Zipf's law
  one-sided  3 of the 10 attributes, each > or <
  prefix     path LIKE 'prefix%'";

const MATCH_HELP: &str = "\
Columns: the time for an event in a batch, for one matched alone, and for one by linear scan; scan over batch;
matches an event; the time to insert and to remove a filter; and the index's memory for a filter.
The scan of each of the first six workloads is compiled for it and reads decoded events. Any other scan
evaluates each filter in turn. Index and scan are first checked to agree.

Examples:
  bfsiena bench match
  bfsiena bench match --workload boxes --filters 1000 --filters 1000000
  bfsiena bench match --filters-file alerts.txt --events monday.jsonl --json";

const HELP: &str = "Later releases keep the options, but may change what is printed.";

/// Measure speed on this machine
#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    #[command(subcommand)]
    benchmark: Benchmark,
}

#[derive(clap::Subcommand)]
enum Benchmark {
    /// Time events from publishers to their subscribers, at a fixed rate
    #[command(after_help = network::LATENCY_HELP)]
    Latency(network::Args),
    /// Count the events a second that reach the subscribers
    #[command(after_help = network::THROUGHPUT_HELP)]
    Throughput(network::Args),
    Match(MatchArgs),
}

/// Compare the filter index with a linear scan, on one core; no broker is needed
#[derive(clap::Args)]
#[command(after_help = match_help())]
struct MatchArgs {
    /// What to generate; may be repeated [default: the first six]
    #[arg(long = "workload", value_name = "NAME", value_parser = workload_names(), hide_possible_values = true)]
    workloads: Vec<String>,

    /// How many filters to generate; may be repeated
    #[arg(long, value_name = "N", default_value = "100000")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    filters: Vec<u32>,

    /// The same seed generates the same filters and events
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,

    /// Measure your own filters, one on each line
    #[arg(long, value_name = "FILE", requires = "events")]
    #[arg(conflicts_with_all = ["workloads", "filters", "seed"])]
    filters_file: Option<PathBuf>,

    /// The events for --filters-file, which are held in memory; may be repeated
    #[arg(long, value_name = "FILE", requires = "filters_file")]
    events: Vec<PathBuf>,

    /// Print JSON Lines, with times in nanoseconds, instead of a table
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> Outcome {
    if cfg!(debug_assertions) {
        stderr::warning("this is a debug build; for true figures build with --release");
    }
    match args.benchmark {
        Benchmark::Latency(args) => network::run(Measure::Latency, args),
        Benchmark::Throughput(args) => network::run(Measure::Throughput, args),
        Benchmark::Match(args) => bench_match(&args),
    }
}

fn bench_match(args: &MatchArgs) -> Outcome {
    let own = args.filters_file.as_ref().map(|path| read_workload(path, args)).transpose()?;
    if !args.json {
        print_line(&table_row(HEADINGS))?;
    }
    let measure = |workload: &Workload| {
        let report = matching::measure(workload, MEASURING).map_err(Stopped::failed)?;
        if args.json {
            print_line(&serde_json::to_string(&report).map_err(Stopped::failed)?)
        } else {
            print_line(&table_row(cells(&report)))
        }
    };
    if let Some((workload, finished)) = own {
        return measure(&workload).map(|()| finished);
    }
    let first_six = Kind::ALL.map(|kind| kind.name().to_owned());
    for name in if args.workloads.is_empty() { &first_six[..] } else { &args.workloads } {
        for &filters in &args.filters {
            measure(&generate(name, filters as usize, args.seed))?;
        }
    }
    Ok(Finished::Complete)
}

fn read_workload(path: &Path, args: &MatchArgs) -> Result<(Workload, Finished), Stopped> {
    let filters = filters::read_file(path)?.into_iter().map(|numbered| numbered.filter).collect();
    let mut events = Vec::new();
    let finished = args.input.read(&args.events, |item| {
        if let Item::Event(event, _) = item {
            events.push(event.to_event());
        }
        Ok(())
    })?;
    if events.is_empty() {
        return Err(Stopped::failed("there is no event to match in what --events names"));
    }
    Ok((Workload::custom("custom".into(), filters, events), finished))
}

fn generate(name: &str, filters: usize, seed: u64) -> Workload {
    if let Some(kind) = Kind::ALL.into_iter().find(|kind| kind.name() == name) {
        return Workload::generate(kind, filters, EVENTS, seed);
    }
    let rules =
        Rule::all().find(|rule| rule.name() == name).map_or_else(Rule::indexed, |it| vec![it]);
    Workload::of_rules(name, &rules, filters, EVENTS, seed)
}

fn workload_names() -> PossibleValuesParser {
    let kinds = Kind::ALL.into_iter().map(Kind::name);
    PossibleValuesParser::new(kinds.chain(Rule::all().map(Rule::name)).chain([MIXED]))
}

fn match_help() -> String {
    let rules = Rule::all().map(|rule| format!("\n  {:10} {}", rule.name(), rule.example()));
    let rules: String = rules.collect();
    format!(
        "{KINDS_HELP}\nand on events with a text of 200 bytes:{rules}\n  {MIXED:10} all of these but circle\n\n{MATCH_HELP}"
    )
}

const HEADINGS: [&str; 10] = [
    "workload", "filters", "index", "alone", "scan", "speedup", "matches", "insert", "remove",
    "memory",
];

fn cells(report: &Report) -> [String; HEADINGS.len()] {
    [
        report.workload.clone(),
        report.filters.to_string(),
        time(report.index_ns),
        time(report.index_single_ns),
        time(report.scan_ns),
        format!("{:.*}x", usize::from(report.speedup < 100.0), report.speedup),
        format!("{:.1}", report.matches_per_event),
        time(report.insert_ns),
        time(report.remove_ns),
        format!("{:.0} B", report.bytes_per_filter),
    ]
}

fn table_row([name, figures @ ..]: [impl AsRef<str>; HEADINGS.len()]) -> String {
    let figures = figures.map(|figure| format!(" {:>8}", figure.as_ref()));
    format!("{:10}{}", name.as_ref(), figures.concat())
}

fn time(ns: f64) -> String {
    match ns {
        ..1e3 => format!("{ns:.0} ns"),
        ..1e6 => format!("{:.1} µs", ns / 1e3),
        _ => format!("{:.1} ms", ns / 1e6),
    }
}

/// Flushes at once, since the next line is seconds away.
fn print_line(line: &str) -> Result<(), Stopped> {
    let mut output = Output::stdout();
    output.line(|buffer| buffer.extend_from_slice(line.as_bytes()))?;
    output.flush()
}
