//! `bfsiena bench peers` and `paper`: many measurements, as one Markdown table.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bfsiena_benches::figure::count;
use bfsiena_benches::network::Chain;
use bfsiena_benches::suite::{Finding, Plan, Row, paper, peers};
use bfsiena_server::units::parse_duration;

use super::children::{self, stopped};
use super::print_line;
use crate::exit::{Finished, Outcome, Stopped};
use crate::stderr;

pub const PEERS_HELP: &str = "\
Needs Linux and nats-server, and takes about five minutes: 5 rounds of 1s by default.
A missed target is shown in the table; the status is 1 only if a measurement fails.

Rows:
  throughput-B-S  through B brokers (3 or 1) with 100,000 filters, events of S bytes (100 or 740)
  fan-out         one publisher to 100 subscribers
  latency-B       p50 and p99 at 10,000 events/s, also against a bare TCP relay
  transit         a transit broker's CPU for an event, 1,000,000 filters against 1,000
  churn           throughput while 1,000 subscriptions a second come and go
  idle            the memory of 10,000 idle connections
  subscribe       the time to subscribe to 100,000 and 1,000,000 filters
  pub             pub of a file, 100,000 selective filters against 100

Examples:
  bfsiena bench peers --out results
  bfsiena bench peers throughput-3 latency --rounds 9 --duration 2s";

pub const PAPER_HELP: &str = "\
Takes about a minute: 3 rounds of 400ms by default.

Rows:
  latency     through 1, 2 and 3 brokers with events of 740 bytes, by streams and by datagrams
  throughput  the same, as fast as events arrive
  overlap     200 subscribers in the broker's process, with uniform, normal and Pareto interests
  strategies  the three routing strategies, by the number of filters
  stamps      the stamp against the Bloom filter of the crate fastbloom

Examples:
  bfsiena bench paper --out results
  bfsiena bench paper strategies --rounds 5 --duration 1s";

/// By how much `--brief` divides the numbers of filters, connections and events.
const BRIEF: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// Measure only the rows whose names start like this [default: all]
    #[arg(value_name = "ROW")]
    rows: Vec<String>,

    /// How many turns each contender gets
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    rounds: Option<u8>,

    /// The length of a turn
    #[arg(long, value_parser = parse_duration)]
    duration: Option<Duration>,

    /// Only check that it works: one short round, with a hundredth of the filters
    #[arg(long)]
    brief: bool,

    /// Also write the table, the figures as JSON and SVG plots into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run_peers(args: Args) -> Outcome {
    let against = format!(", against {}", Chain::nats_version().map_err(stopped)?);
    let plan = args.plan(5, Duration::from_secs(1))?;
    args.run("peers", peers::ROWS, plan, against)
}

pub fn run_paper(args: Args) -> Outcome {
    let plan = args.plan(3, Duration::from_millis(400))?;
    args.run("paper", paper::ROWS, plan, String::new())
}

impl Args {
    fn plan(&self, rounds: u8, turn: Duration) -> Result<Plan, Stopped> {
        let (rounds, turn, shrink) =
            if self.brief { (1, Duration::from_millis(50), BRIEF) } else { (rounds, turn, 1) };
        let (rounds, turn) = (self.rounds.unwrap_or(rounds).into(), self.duration.unwrap_or(turn));
        Ok(Plan { program: children::program()?, rounds, turn, shrink })
    }

    /// A row that fails does not cost the others their figures.
    fn run(self, suite: &'static str, all: &'static [Row], plan: Plan, against: String) -> Outcome {
        let rows = self.select(all)?;
        self.save(|folder| fs::create_dir_all(folder))?;
        children::supervise(move |progress| {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let (cores, rounds) = (count(cores, "core"), count(plan.rounds, "round"));
            let version = env!("CARGO_PKG_VERSION");
            let about =
                format!("bfsiena {version}{against}, on {cores}: {rounds} of {:?}", plan.turn);
            let mut table = format!("{about}\n\n{}", Finding::TABLE_HEAD);
            print_line(&table)?;
            let (mut findings, mut failures) = (Vec::new(), 0);
            for (place, row) in rows.iter().enumerate() {
                progress.set_message(format!("{} of {}: {}", place + 1, rows.len(), row.name));
                let found = (row.measure)(&plan).unwrap_or_else(|error| {
                    stderr::error(format_args!("{}: {error}", row.name));
                    failures += 1;
                    Vec::new()
                });
                for finding in found {
                    let lines = finding.table_rows();
                    print_line(&lines)?;
                    table += &format!("\n{lines}");
                    self.save(|folder| save_charts(folder, &finding))?;
                    findings.push(finding);
                }
                let json = serde_json::json!({ "about": about, "findings": findings });
                self.save(|folder| {
                    fs::write(folder.join(format!("{suite}.json")), format!("{json:#}\n"))
                })?;
                self.save(|folder| {
                    fs::write(folder.join(format!("{suite}.md")), format!("{table}\n"))
                })?;
            }
            match failures {
                0 => Ok(Finished::Complete),
                _ => Err(Stopped::failed(format_args!("{} failed", count(failures, "row")))),
            }
        })
    }

    fn select(&self, all: &'static [Row]) -> Result<Vec<&'static Row>, Stopped> {
        let is_known = |start: &&String| all.iter().any(|row| row.name.starts_with(*start));
        if let Some(unknown) = self.rows.iter().find(|start| !is_known(start)) {
            let names = all.iter().map(|row| row.name).collect::<Vec<_>>().join(", ");
            return Err(Stopped::usage(format_args!(
                "no row is named {unknown}; there are {names}"
            )));
        }
        let is_named = |row: &Row| self.rows.iter().any(|start| row.name.starts_with(start));
        Ok(all.iter().filter(|row| self.rows.is_empty() || is_named(row)).collect())
    }

    fn save(&self, write: impl FnOnce(&Path) -> io::Result<()>) -> Result<(), Stopped> {
        let Some(folder) = &self.out else { return Ok(()) };
        write(folder).map_err(|error| {
            Stopped::failed(format_args!("cannot write into {}: {error}", folder.display()))
        })
    }
}

fn save_charts(folder: &Path, finding: &Finding) -> io::Result<()> {
    finding.charts()?.into_iter().try_for_each(|(name, svg)| fs::write(folder.join(name), svg))
}
