//! `bfsiena bench latency` and `throughput`: events through a network.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bfsiena_load::figure::{count, short};
use bfsiena_load::network::{
    Chain, Clients, Endpoint, Layout, Load, Report, Rig, Route, Traffic, Transport,
};
use bfsiena_load::plot::{self, Bar};
use bfsiena_server::Strategy;
use bfsiena_server::units::{parse_duration, parse_size};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use indicatif::ProgressBar;
use tempfile::TempDir;

use super::children::{self, stopped};
use super::print_line;
use crate::exit::{Finished, Outcome, Stopped};
use crate::input::{InputArgs, Item};
use crate::tls::TlsArgs;
use crate::{filters, stderr};

pub const LATENCY_HELP: &str = "\
Events are sent on a fixed schedule, and each is timed from when it was due until a subscriber has it.
The run fails unless every subscriber gets exactly the events that it should, in order.

Examples:
  bfsiena bench latency
  bfsiena bench latency --brokers 1,2,3 --filters 100000 --size 740 --plot latency.svg
  bfsiena bench latency --pub-at paris:4050 --sub-at oslo:4050 --rate 1000 --duration 1m
  bfsiena bench latency --pub-at nats://127.0.0.1:4222 --json";

pub const THROUGHPUT_HELP: &str = "\
Events are sent as fast as they arrive, with at most 4 MiB on the way to a subscriber.
The run fails unless every subscriber gets exactly the events that it should, in order.

Examples:
  bfsiena bench throughput --brokers 3 --filters 100000
  bfsiena bench throughput --subscribers 100 --transport unix
  bfsiena bench throughput --publishers 4 --data /var/tmp
  bfsiena bench throughput --events monday.jsonl --filters-file alerts.txt
  bfsiena bench throughput --pub-at paris:4050 --sub-at oslo:4050";

const LATENCY_RATE: f64 = 10_000.0;

/// What a run is after.
#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    Latency,
    Throughput,
}

#[derive(clap::Args)]
pub struct Args {
    /// Start a chain of so many brokers; a list measures each length
    #[arg(long, value_name = "N,...", default_value = "1", value_delimiter = ',')]
    #[arg(value_parser = value_parser!(u8).range(1..=32))]
    brokers: Vec<u8>,

    /// What the chain's clients and links use
    #[arg(long, value_name = "NAME", default_value = "tcp", value_parser = transport_parser())]
    transport: Transport,

    /// What the chain stamps on events: edge, edge-predicates or content
    #[arg(long, value_name = "NAME", default_value = "edge", value_parser = Strategy::from_name)]
    routing: Strategy,

    /// Give the chain's brokers data folders inside this existing folder; they are removed afterwards
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,

    /// Publish at this broker of a running network, or at nats://HOST:PORT, and start none
    #[arg(long, value_name = "URL", conflicts_with_all = ["brokers", "transport", "routing", "data"])]
    pub_at: Option<Endpoint>,

    /// Subscribe at this broker [default: that of --pub-at]
    #[arg(long, value_name = "URL", requires = "pub_at")]
    sub_at: Option<Endpoint>,

    /// The encoded size of an event of 10 attributes [default: 100, or 128 at a running bfsiena network]
    #[arg(long, value_name = "SIZE", value_parser = parse_event_size)]
    size: Option<usize>,

    /// Events a second, of all publishers together [default: 10000 for latency, no limit for throughput]
    #[arg(long, value_name = "N", value_parser = parse_rate)]
    rate: Option<f64>,

    /// How long to measure, after a short warm-up
    #[arg(long, default_value = "3s", value_parser = parse_duration)]
    duration: Duration,

    /// Ticker filters for each subscriber; none covers another, and each event matches one
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u32).range(1..=10_000_000))]
    filters: u32,

    /// Publishers at the first broker, each with its own connection; they share the events
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u16).range(1..=1000))]
    publishers: u16,

    /// Subscribers at the last broker, each with its own connection and all the filters
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u16).range(1..=10_000))]
    subscribers: u16,

    /// Send your own events, over and over; they are held in memory; may be repeated
    #[arg(long, value_name = "FILE", conflicts_with_all = ["size", "filters"])]
    events: Vec<PathBuf>,

    /// Your own filters for --events, one on each line [default: every event is wanted]
    #[arg(long, value_name = "FILE", requires = "events")]
    filters_file: Option<PathBuf>,

    /// Print JSON Lines instead of a table
    #[arg(long)]
    json: bool,

    /// Also draw the result
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,

    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    tls: TlsArgs,
}

pub fn run(measure: Measure, args: Args) -> Outcome {
    // This thread owns the folder, so that it is removed after a signal too.
    let scratch = args.data.as_deref().map(scratch_in).transpose()?;
    let data = scratch.as_ref().map(|scratch| scratch.path().to_owned());
    children::supervise(move |progress| {
        progress.set_message("preparing events");
        let (traffic, finished) = args.traffic()?;
        let mut reports = Vec::new();
        let lengths = args.brokers.iter().map(|&brokers| usize::from(brokers));
        for brokers in lengths.map(|brokers| args.pub_at.is_none().then_some(brokers)) {
            let report = args.measure(measure, brokers, data.clone(), &traffic, progress)?;
            let name = match (brokers, &report.version) {
                (Some(brokers), _) => count(brokers, "broker"),
                (None, Some(version)) => format!("{} {version}", report.system),
                (None, None) => report.system.into(),
            };
            if args.json {
                print_line(&json(brokers, &report)?)?;
            } else {
                print_row(measure, &name, &report, reports.is_empty())?;
            }
            reports.push((name, report));
        }
        if let Some(path) = &args.plot {
            draw(measure, reports).and_then(|svg| fs::write(path, svg)).map_err(|error| {
                Stopped::failed(format_args!("cannot write {}: {error}", path.display()))
            })?;
        }
        Ok(finished)
    })
}

fn scratch_in(folder: &Path) -> Result<TempDir, Stopped> {
    TempDir::with_prefix_in("bfsiena-bench-", folder).map_err(|error| {
        Stopped::failed(format_args!("cannot make a folder in {}: {error}", folder.display()))
    })
}

impl Args {
    fn traffic(&self) -> Result<(Traffic, Finished), Stopped> {
        // On NATS the subject keeps a run apart, and a topic would only make its events larger.
        let topic = matches!(self.pub_at, Some(Endpoint::Bfsiena(_))).then(Traffic::private_topic);
        if self.events.is_empty() {
            // Ten attributes and a topic do not fit in 100 bytes.
            let size = self.size.unwrap_or(if topic.is_some() { 128 } else { 100 });
            let traffic = Traffic::ticker(self.filters as usize, size, topic.as_deref());
            return Ok((traffic.map_err(stopped)?, Finished::Complete));
        }
        let filters = self.filters_file.as_deref().map(filters::read_file).transpose()?;
        let filters: Vec<_> = filters.into_iter().flatten().map(|line| line.filter).collect();
        let mut events = Vec::new();
        let finished = self.input.read(&self.events, |item| {
            if let Item::Event(event, _) = item {
                events.push(event.to_event());
            }
            Ok(())
        })?;
        Ok((Traffic::own(&filters, &events, topic.as_deref()).map_err(stopped)?, finished))
    }

    /// Measures a new chain of so many brokers, or else the user's network.
    fn measure(
        &self,
        measure: Measure,
        brokers: Option<usize>,
        data: Option<PathBuf>,
        traffic: &Traffic,
        progress: &ProgressBar,
    ) -> Result<Report, Stopped> {
        progress.set_message("connecting and subscribing");
        let clients =
            Clients { publishers: self.publishers.into(), subscribers: self.subscribers.into() };
        let chain = std::cell::OnceCell::new();
        let rig = match &self.pub_at {
            Some(from) => {
                let to = self.sub_at.as_ref().unwrap_or(from).clone();
                let mut route = Route::new(from.clone(), to);
                route.tls = self.tls.over(route.tls);
                Rig::connect(&route, traffic, clients)
            }
            None => {
                let Self { transport, routing: strategy, .. } = *self;
                let layout = Layout { brokers: brokers.unwrap_or(1), transport, strategy, data };
                let started = Chain::bfsiena(&children::program()?, layout).map_err(stopped)?;
                let chain = chain.get_or_init(|| started);
                // A user's own filters may cover each other.
                match self.events.is_empty() {
                    true => chain.load(traffic, clients),
                    false => Rig::connect(&chain.route(), traffic, clients),
                }
            }
        };
        let mut rig = rig.map_err(stopped)?;
        let rate = self.rate.or((measure == Measure::Latency).then_some(LATENCY_RATE));
        let load = Load { rate, duration: self.duration };
        progress.set_message("warming up");
        rig.warm_up(load).map_err(stopped)?;
        let report = rig.run_watched(load, |elapsed, delivered| {
            let (delivered, total) = (short(delivered as f64), self.duration);
            progress.set_message(format!("{elapsed:.1?} of {total:.1?}: {delivered} delivered"));
        });
        let report = report.map_err(stopped)?;
        if rate.is_some_and(|rate| {
            (report.published as f64) < 0.95 * rate * self.duration.as_secs_f64()
        }) {
            stderr::warning("the network did not keep up with --rate");
        }
        Ok(report)
    }
}

fn json(brokers: Option<usize>, report: &Report) -> Result<String, Stopped> {
    let mut json = serde_json::to_value(report).map_err(Stopped::failed)?;
    json["brokers"] = brokers.into();
    Ok(json.to_string())
}

fn print_row(measure: Measure, name: &str, report: &Report, is_first: bool) -> Result<(), Stopped> {
    let mut cells = vec![
        ("filters", report.filters.to_string()),
        ("size", format!("{} B", report.size_bytes)),
        ("events/s", short(report.events_per_second)),
        ("delivered", report.delivered.to_string()),
        ("lost", report.lost.to_string()),
    ];
    if measure == Measure::Latency {
        let times =
            report.latency.as_ref().map(|t| [t.p50_us, t.p90_us, t.p99_us, t.p999_us, t.max_us]);
        let time = |place: usize| times.map_or("-".into(), |us| super::time(us[place] * 1e3));
        cells.extend(["p50", "p90", "p99", "p99.9", "max"].into_iter().zip((0..).map(time)));
    } else {
        let megabytes = report.events_per_second * report.size_bytes as f64 / 1e6;
        cells.extend([
            ("MB/s", short(megabytes)),
            ("arrivals/s", short(report.deliveries_per_second())),
        ]);
    }
    let name_width = name.len().max(10);
    let mut headings = format!("{:name_width$}", "through");
    let mut row = format!("{name:name_width$}");
    for (heading, cell) in cells {
        let width = heading.len().max(8);
        headings += &format!(" {heading:>width$}");
        row += &format!(" {cell:>width$}");
    }
    print_line(&if is_first { format!("{headings}\n{row}") } else { row })
}

fn draw(measure: Measure, reports: Vec<(String, Report)>) -> std::io::Result<String> {
    let reports = reports.into_iter();
    if measure == Measure::Latency {
        let curves = reports.filter_map(|(name, report)| Some((name, report.latency?.curve)));
        return plot::latencies("Latency", &curves.collect::<Vec<_>>());
    }
    let bar = |(label, report): (String, Report)| Bar {
        label,
        value: report.events_per_second,
        spread: None,
        group: 0,
    };
    plot::bars("Throughput", "events/s", &reports.map(bar).collect::<Vec<_>>())
}

fn transport_parser() -> impl TypedValueParser<Value = Transport> {
    PossibleValuesParser::new(Transport::ALL.map(Transport::name)).try_map(|name| {
        Transport::ALL.into_iter().find(|transport| transport.name() == name).ok_or("unknown")
    })
}

fn parse_event_size(text: &str) -> Result<usize, String> {
    match parse_size(text)? {
        size @ ..=0x40_0000 => Ok(size as usize),
        _ => Err("the most is 4MiB".into()),
    }
}

fn parse_rate(text: &str) -> Result<f64, String> {
    let rate = text.parse().ok().filter(|rate| (1e-3..=1e9).contains(rate));
    rate.ok_or_else(|| "expected a number from 0.001 to 1000000000".into())
}
