//! `bfsiena bench peers`, `paper` and the other suites: many measurements, as one Markdown table.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bfsiena_benches::figure::count;
use bfsiena_benches::network::Chain;
use bfsiena_benches::suite::{
    Finding, Plan, Row, filters, gateways, paper, peers, storage, streams,
};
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

pub const FILTERS_HELP: &str = "\
Needs Linux and nats-server, and takes about a quarter of an hour: 3 rounds of 500ms by default.
Texts are cut from the plain text file that BFSIENA_TEXT names, or else are generated.
`bfsiena bench match --help` shows the kinds. There are 100,000 filters, and about 5 matches an event.

Rows:
  match-L     the command match, each kind against ticker filters, on short, medium or long texts:
              20, 200 or 2,000 bytes
  growth      the index alone, each kind against 1,000 filters of it
  substrings  LIKE '%word%' against the crate aho-corasick with the same words
  mixed       all kinds through three brokers, 740 bytes, against NATS with no filters
  shared      ticker filters that all begin with one rule or topic, against the same without
  subscribe   the time and memory for keywords and patterns across three brokers

Examples:
  BFSIENA_TEXT=novel.txt bfsiena bench filters --out results
  bfsiena bench filters growth substrings";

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

pub const STREAMS_HELP: &str = "\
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
  bfsiena bench streams file --rounds 9
  pip install --no-deps --target flink apache-flink-libraries==2.3.0
  BFSIENA_FLINK=flink/pyflink bfsiena bench streams flink --rounds 3";

pub const STORAGE_HELP: &str = "\
Takes a few minutes: 3 rounds by default, each of a fixed amount of work. Needs Linux, and 3 GB of
temporary files on the disk that is to be measured (set TMPDIR). Replays read from the page cache.

Rows:
  synced    one publisher's confirmed events of 740 bytes, pipelined, against NATS JetStream
  replay    finding 10 of 10,000,000 events by an equality, against a range, which reads them all
  restart   the time until ready and the memory then, 10,000,000 events against 1,000,000
  rabbitmq  both replays against a RabbitMQ stream with an SQL filter, with and without its Bloom filter

synced needs nats-server. bfsiena confirms an event after two syncs, of its segment and of the mark.
JetStream acknowledges after a write and no sync: version 2.9 syncs once a minute in the background.

rabbitmq needs RabbitMQ 4.2, in the conda-forge prefix that BFSIENA_RABBITMQ names. Its messages have
the ten attributes as properties, and the one that the equality tests as their Bloom filter value.

Examples:
  bfsiena bench storage synced replay restart
  micromamba create -y -p ./rabbitmq -c conda-forge rabbitmq-server=4.2
  BFSIENA_RABBITMQ=./rabbitmq bfsiena bench storage --out results";

pub const GATEWAYS_HELP: &str = "\
Takes about two minutes: 5 rounds of 600ms by default. The turns of stalled are four times as long,
and console has twelve times as many of half the length.

Rows:
  mqtt     QoS 0 and QoS 1 from one publisher to one subscriber, against Mosquitto
  stalled  a healthy client's p99 beside 1,000 stalled connections and a user who floods, against
           its p99 beside that user at its permitted 1,000 events/s
  console  a broker's throughput with and without the requests of a console that shows the network

mqtt needs mosquitto. Both servers get the same MQTT 3.1.1 client, which writes in batches and checks
every payload that arrives. Neither writes to disk. Each is judged by the better of two windows.

In stalled, half of the connections never speak, and are opened again when the broker closes them.
The others subscribe to the healthy client's topic and never read; their sockets are filled first.

Examples:
  bfsiena bench gateways --out results
  bfsiena bench gateways stalled --rounds 3 --duration 5s";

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

pub fn run_filters(args: Args) -> Outcome {
    let against = format!(", against {}", Chain::nats_version().map_err(stopped)?);
    let plan = args.plan(3, Duration::from_millis(500))?;
    args.run("filters", filters::ROWS, plan, against)
}

pub fn run_paper(args: Args) -> Outcome {
    let plan = args.plan(3, Duration::from_millis(400))?;
    args.run("paper", paper::ROWS, plan, String::new())
}

pub fn run_streams(args: Args) -> Outcome {
    let plan = Plan { turn: Duration::ZERO, ..args.plan(5, Duration::ZERO)? };
    args.run("streams", streams::ROWS, plan, String::new())
}

pub fn run_storage(args: Args) -> Outcome {
    let plan = Plan { turn: Duration::ZERO, ..args.plan(3, Duration::ZERO)? };
    args.run("storage", storage::ROWS, plan, String::new())
}

pub fn run_gateways(args: Args) -> Outcome {
    let plan = args.plan(5, Duration::from_millis(600))?;
    args.run("gateways", gateways::ROWS, plan, String::new())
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
            let mut about = format!("bfsiena {version}{against}, on {cores}: {rounds}");
            if !plan.turn.is_zero() {
                about += &format!(" of {:?}", plan.turn);
            }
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
