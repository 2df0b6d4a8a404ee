//! The evaluation in the paper on BFSiena, on one machine, and two questions that it leaves open:
//! what each strategy costs, and what its own Bloom filter gains.

use std::time::Duration;

use bfsiena_load::figure::count;
use bfsiena_load::network::{Chain, Clients, Error, Latency, Layout, Report, Traffic, Transport};
use bfsiena_routing::router::Strategy;

use super::{Finding, Plan, Row, Suite, latency_us, typical_curve};
use crate::network::overlap::{self, Overlap};
use crate::stamps;

/// What `--help` says after the options.
pub const HELP: &str = "\
Takes about a minute: 3 rounds of 400ms by default.

Rows:
  latency     through 1, 2 and 3 brokers with events of 740 bytes, by streams and by datagrams
  throughput  the same, as fast as events arrive
  overlap     200 subscribers in the broker's process, with uniform, normal and Pareto interests
  strategies  the three routing strategies, by the number of filters
  stamps      the stamp against the Bloom filter of the crate fastbloom

Examples:
  bfsiena-benches paper --out results
  bfsiena-benches paper strategies --rounds 5 --duration 1s";

pub const SUITE: Suite =
    Suite { name: "paper", rows: ROWS, rounds: 3, turn: Some(Duration::from_millis(400)) };

/// Every row, in the order of the table.
const ROWS: &[Row] = &[
    Row { name: "latency", measure: latency },
    Row { name: "throughput", measure: throughput },
    Row { name: "overlap", measure: overlaps },
    Row { name: "strategies", measure: strategies },
    Row { name: "stamps", measure: bloom_filters },
];

/// As in the paper, where one subscription matches every event.
const SIZE_BYTES: usize = 740;
const BROKERS: [usize; 3] = [1, 2, 3];
/// The paper compares TCP with UDP. QUIC's streams tell the cost of QUIC from that of datagrams.
const TRANSPORTS: [Transport; 3] = [Transport::Tcp, Transport::Quic, Transport::Datagrams];

type Findings = Result<Vec<Finding>, Error>;

fn latency(plan: &Plan) -> Findings {
    let mut findings = Vec::new();
    for transport in TRANSPORTS {
        let (reports, over) = (by_length(plan, transport, Some(10_000.0))?, transport.name());
        let finding = |name: &str, figure: fn(&Latency) -> f64| {
            let title = format!("{name} latency over {over} at 10 k events/s, {SIZE_BYTES} B");
            Finding::new(format!("latency-{over}-{name}"), title, "µs").with(
                lengths(),
                &reports,
                |report| latency_us(report, figure),
            )
        };
        let curves = lengths().zip(reports.iter().map(|rounds| typical_curve(rounds))).collect();
        findings.push(finding("p50", |latency| latency.p50_us));
        findings.push(Finding { curves, ..finding("p99", |latency| latency.p99_us) });
    }
    Ok(findings)
}

/// Counts what arrives, since a datagram may not.
fn throughput(plan: &Plan) -> Findings {
    let mut finding =
        Finding::new("throughput", format!("throughput, {SIZE_BYTES} B"), "deliveries/s");
    for transport in TRANSPORTS {
        let labels = lengths().map(|length| format!("{}, {length}", transport.name()));
        finding =
            finding.with(labels, &by_length(plan, transport, None)?, Report::deliveries_per_second);
    }
    Ok(vec![finding])
}

fn overlaps(plan: &Plan) -> Findings {
    let mut kinds = Overlap::ALL;
    let flows =
        plan.in_turn(&mut kinds, |&mut kind| overlap::measure(kind, SIZE_BYTES, plan.turn))?;
    let (labels, title) = (kinds.map(Overlap::name), "200 subscribers in the broker's process");
    Ok(vec![
        Finding::new("overlap-events", title, "events/s")
            .with(labels, &flows, |flow| flow.events_per_second),
        Finding::new("overlap-deliveries", title, "deliveries/s")
            .with(labels, &flows, |flow| flow.deliveries_per_second),
    ])
}

/// With small events, so that matching is what differs.
fn strategies(plan: &Plan) -> Findings {
    let strategies = [Strategy::Edge, Strategy::EdgePredicates, Strategy::Content];
    let mut finding =
        Finding::new("strategies", "throughput by strategy, 3 brokers, 100 B", "events/s");
    for filters in [100, 10_000, 100_000].map(|filters| plan.scaled(filters)) {
        let layouts = strategies.map(|strategy| Layout { strategy, ..Layout::of(3) });
        let reports = race(plan, layouts, &Traffic::ticker(filters, 100, None)?, None)?;
        let labels = strategies.map(|strategy| format!("{strategy}, {}", count(filters, "filter")));
        finding = finding.with(labels, &reports, |report| report.events_per_second);
    }
    Ok(vec![finding])
}

fn bloom_filters(plan: &Plan) -> Findings {
    let mut rows: Vec<Vec<stamps::Row>> = Vec::new();
    for _ in 0..plan.rounds {
        let round = stamps::measure(plan.turn).rows;
        rows.resize_with(round.len(), Vec::new);
        rows.iter_mut().zip(round).for_each(|(rounds, row)| rounds.push(row));
    }
    let finding = |name: &str, title: &str, unit, figure: fn(&stamps::Row) -> f64| {
        let firsts = rows.iter().filter_map(|rounds| rounds.first());
        let labels = firsts.map(|row| format!("{}, {}", row.filter, count(row.homes, "home")));
        Finding::new(format!("stamps-{name}"), title, unit).with(labels, &rows, figure)
    };
    Ok(vec![
        finding("make", "making a Bloom filter of homes", "ns", |row| row.make_ns),
        finding("test", "testing it for twice as many homes", "ns", |row| row.test_ns),
        finding("size", "its size", "B", |row| row.size_bytes as f64),
        finding("errors", "its false positives", "%", |row| row.false_positive_rate * 100.0),
    ])
}

fn lengths() -> impl Iterator<Item = String> {
    BROKERS.into_iter().map(|brokers| count(brokers, "broker"))
}

fn by_length(
    plan: &Plan,
    transport: Transport,
    rate: Option<f64>,
) -> Result<Vec<Vec<Report>>, Error> {
    let layouts = BROKERS.map(|brokers| Layout { transport, ..Layout::of(brokers) });
    race(plan, layouts, &Traffic::ticker(1, SIZE_BYTES, None)?, rate)
}

fn race(
    plan: &Plan,
    layouts: [Layout; 3],
    traffic: &Traffic,
    rate: Option<f64>,
) -> Result<Vec<Vec<Report>>, Error> {
    let (mut chains, mut rigs) = (Vec::new(), Vec::new());
    for layout in layouts {
        rigs.push(
            chains.push_mut(Chain::bfsiena(&plan.program, layout)?).load(traffic, Clients::PAIR)?,
        );
    }
    plan.race(&mut rigs, rate)
}
