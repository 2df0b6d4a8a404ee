//! Our brokers against NATS and a bare relay, and against themselves under a greater load.
//!
//! The peers carry the same bytes on one subject and match nothing.

use std::thread;
use std::time::Duration;

use bfsiena_load::figure::count;
use bfsiena_load::network::{Chain, Clients, Error, Latency, Layout, Load, Report, Rig, Traffic};

use super::finding::Target::{AtLeast, AtMost};
use super::{Finding, Plan, Row, Suite, latency_us, rate, typical_curve};
use crate::network::requests::Exchange;
use crate::network::{churn, costly, file, idle, subscribing};
use crate::rivals;

/// What `--help` says after the options.
pub const HELP: &str = "\
Needs Linux and nats-server, and takes about eight minutes: 5 rounds of 1s by default.
A missed target is shown in the table; the status is 1 only if a measurement fails.

Rows:
  throughput-B-S  through B brokers (3 or 1) with 100,000 filters, events of S bytes (100 or 740)
  publishers      16 publishers at one broker
  connections     10,000 connections, each with one filter or subject; needs as many open files
  requests-N      requests a second with N open at once (1 or 100)
  fan-out         one publisher to 100 subscribers
  latency-B       p50 and p99 at 10,000 events/s, also against a bare TCP relay
  data            four publishers with a data folder in TMPDIR, against the same in memory
  costly-WHERE    throughput beside a drop subscriber with 10,000 filters that no index takes, which
                  is near (at the same broker), far (two hops away) or between (at the middle broker
                  of three), against the same without it
  transit         a transit broker's CPU for an event, 1,000,000 filters against 1,000
  churn           throughput while 1,000 subscriptions a second come and go
  idle            the memory of 10,000 idle connections
  subscribe       the time to subscribe to 100,000 and 1,000,000 filters
  pub             pub of a file, 100,000 selective filters against 100

Examples:
  bfsiena-benches peers --out results
  bfsiena-benches peers throughput-3 latency --rounds 9 --bfsiena /usr/bin/bfsiena";

pub const SUITE: Suite =
    Suite { name: "peers", rows: ROWS, rounds: 5, turn: Some(Duration::from_secs(1)) };

/// Every row, in the order of the table.
const ROWS: &[Row] = &[
    Row { name: "throughput-3-100", measure: |plan| throughput(plan, 3, 100, 4.0) },
    Row { name: "throughput-3-740", measure: |plan| throughput(plan, 3, 740, 3.0) },
    Row { name: "throughput-1-100", measure: |plan| throughput(plan, 1, 100, 2.0) },
    Row { name: "throughput-1-740", measure: |plan| throughput(plan, 1, 740, 1.2) },
    Row { name: "publishers", measure: many_publishers },
    Row { name: "connections", measure: many_connections },
    Row { name: "requests-1", measure: |plan| requests(plan, 1) },
    Row { name: "requests-100", measure: |plan| requests(plan, 100) },
    Row { name: "fan-out", measure: fan_out },
    Row { name: "latency-1", measure: |plan| latency(plan, 1, 1.5) },
    Row { name: "latency-3", measure: |plan| latency(plan, 3, 1.3) },
    Row { name: "data", measure: with_data },
    Row { name: "costly-near", measure: |plan| beside_costly(plan, "near", 0, 0) },
    Row { name: "costly-far", measure: |plan| beside_costly(plan, "far", 2, 0) },
    Row { name: "costly-between", measure: |plan| beside_costly(plan, "between", 1, 2) },
    Row { name: "transit", measure: transit },
    Row { name: "churn", measure: with_churn },
    Row { name: "idle", measure: idle_memory },
    Row { name: "subscribe", measure: subscribe },
    Row { name: "pub", measure: publish_file },
];

/// The filters of a loaded network.
const LOADED: usize = 100_000;
const SIZE_BYTES: usize = 100;
/// What may be on its way beside a costly subscriber takes so long to arrive. From 170,000 events a
/// second on, that is the usual window.
const COSTLY_WINDOW_SECONDS: f64 = 0.25;
const COSTLY_TRIALS: usize = 3;
/// NATS pings each connection once, about so long after it opens, which is no part of its load.
const NATS_FIRST_PING: Duration = Duration::from_millis(2200);

type Findings = Result<Vec<Finding>, Error>;

fn throughput(plan: &Plan, brokers: usize, size_bytes: usize, target: f64) -> Findings {
    let traffic = Traffic::ticker(plan.scaled(LOADED), size_bytes, None)?;
    let chains = [ours(plan, brokers)?, rivals::nats(brokers)?];
    let reports = race(plan, &chains, &traffic, Clients::PAIR, None)?;
    let title = format!("throughput, {}, {size_bytes} B", loaded(brokers, &traffic));
    let finding = Finding::new(format!("throughput-{brokers}-{size_bytes}"), title, "events/s")
        .with(us_and_nats()?, &reports, rate);
    Ok(vec![finding.ratio([0, 1], AtLeast(target))])
}

fn many_publishers(plan: &Plan) -> Findings {
    let traffic = Traffic::ticker(plan.scaled(LOADED), SIZE_BYTES, None)?;
    let clients = Clients { publishers: 16, ..Clients::PAIR };
    let reports = race(plan, &[ours(plan, 1)?, rivals::nats(1)?], &traffic, clients, None)?;
    let title = format!("throughput of 16 publishers, {}, 100 B", loaded(1, &traffic));
    let finding = Finding::new("publishers", title, "events/s");
    Ok(vec![finding.with(us_and_nats()?, &reports, rate).ratio([0, 1], AtLeast(2.0))])
}

/// Each turn has a new server and new connections, so that neither side's heartbeats run in the
/// other's turn.
fn many_connections(plan: &Plan) -> Findings {
    let traffic = Traffic::ticker_apart(plan.scaled(10_000), SIZE_BYTES)?;
    let reports = plan.in_turn(&mut [true, false], |&mut is_ours| {
        let chain = if is_ours { ours(plan, 1)? } else { rivals::nats(1)? };
        let mut rig = chain.load(&traffic, Clients::PAIR)?;
        if !is_ours {
            thread::sleep(NATS_FIRST_PING / plan.shrink as u32);
        }
        rig.warm_up(plan.load(None))?;
        let report = rig.run(plan.load(None));
        // The side that closes first keeps its port for a minute, and the server has only one.
        drop(chain);
        report
    })?;
    let connections = count(traffic.filters.len(), "connection");
    let title = format!("throughput to {connections} with a filter or a subject each, 100 B");
    let finding = Finding::new("connections", title, "events/s");
    Ok(vec![finding.with(us_and_nats()?, &reports, rate).ratio([0, 1], AtLeast(2.0))])
}

fn requests(plan: &Plan, at_once: usize) -> Findings {
    let traffic = Traffic::ticker(plan.scaled(LOADED), SIZE_BYTES, None)?;
    let chains = [ours(plan, 1)?, rivals::nats(1)?];
    let mut exchanges = Vec::new();
    for chain in &chains {
        exchanges.push_mut(Exchange::connect(chain, &traffic)?).run(at_once, plan.turn / 3)?;
    }
    let rates = plan.in_turn(&mut exchanges, |exchange| exchange.run(at_once, plan.turn))?;
    let title = format!("requests, {at_once} at a time, {}, 100 B", loaded(1, &traffic));
    let finding = Finding::new(format!("requests-{at_once}"), title, "requests/s");
    Ok(vec![finding.with(us_and_nats()?, &rates, |&rate| rate).ratio([0, 1], AtLeast(1.5))])
}

fn fan_out(plan: &Plan) -> Findings {
    let chains = [ours(plan, 1)?, rivals::nats(1)?];
    let clients = Clients { subscribers: 100, ..Clients::PAIR };
    let reports = race(plan, &chains, &Traffic::ticker(1, SIZE_BYTES, None)?, clients, None)?;
    let finding = Finding::new(
        "fan-out",
        "one publisher to 100 subscribers, 100 B",
        "deliveries/s",
    )
    .with(us_and_nats()?, &reports, Report::deliveries_per_second);
    Ok(vec![finding.ratio([0, 1], AtLeast(1.5))])
}

fn latency(plan: &Plan, brokers: usize, most_to_relay: f64) -> Findings {
    let traffic = Traffic::ticker(plan.scaled(LOADED), SIZE_BYTES, None)?;
    let chains = [ours(plan, brokers)?, rivals::nats(brokers)?, rivals::relays(brokers)?];
    let labels = ["bfsiena", &rivals::nats_name()?, "relay"];
    let reports = race(plan, &chains, &traffic, Clients::PAIR, Some(10_000.0))?;
    let finding = |name: &str, figure: fn(&Latency) -> f64| {
        let title = format!("{name} latency at 10 k events/s, {}", loaded(brokers, &traffic));
        Finding::new(format!("latency-{brokers}-{name}"), title, "µs")
            .with(labels, &reports, |report| latency_us(report, figure))
            .ratio([0, 1], AtMost(1.0))
    };
    let curves =
        labels.iter().zip(&reports).map(|(&label, all)| (label.into(), typical_curve(all)));
    Ok(vec![
        finding("p50", |latency| latency.p50_us).ratio([0, 2], AtMost(most_to_relay)),
        Finding { curves: curves.collect(), ..finding("p99", |latency| latency.p99_us) },
    ])
}

fn with_data(plan: &Plan) -> Findings {
    let traffic = Traffic::ticker(plan.scaled(LOADED), SIZE_BYTES, None)?;
    let stored = Layout { data: Some(tempfile::env::temp_dir()), ..Layout::of(1) };
    let chains = [Chain::bfsiena(&plan.program, stored)?, ours(plan, 1)?];
    let reports = race(plan, &chains, &traffic, Clients { publishers: 4, ..Clients::PAIR }, None)?;
    let title = format!("throughput of 4 publishers, {}, 100 B", loaded(1, &traffic));
    let finding = Finding::new("data", title, "events/s");
    let finding = finding.with(["with --data", "in memory"], &reports, rate);
    Ok(vec![finding.ratio([0, 1], AtLeast(0.8))])
}

/// The costly subscriber and the other are each so many hops from the publisher. The former leaves
/// after each of its turns, so that no work for it falls into the others'.
fn beside_costly(plan: &Plan, place: &str, hops: usize, other_hops: usize) -> Findings {
    let traffic = Traffic::ticker(plan.scaled(LOADED), SIZE_BYTES, None)?;
    let filters = costly::filters(plan.scaled(10_000))?;
    let chain = ours(plan, hops.max(other_hops) + 1)?;
    let route = chain.route_to(hops);
    let mut rig = Rig::connect(&chain.route_to(other_hops), &traffic, Clients::PAIR)?;
    chain.expect_filters(traffic.filters.len())?;
    let mut run = || {
        rig.set_window(0);
        // The first trial may fall wholly into the time in which the brokers find the costly filters.
        for _ in 0..COSTLY_TRIALS {
            let trial = rig.run(Load { rate: None, duration: plan.turn / 10 })?;
            rig.set_window((trial.events_per_second * COSTLY_WINDOW_SECONDS) as u64);
        }
        rig.warm_up(plan.load(None))?;
        rig.run(plan.load(None))
    };
    let turns = plan.in_turn(&mut [true, false], |&mut is_there| match is_there {
        true => costly::during(&route, &filters, &mut run),
        false => Ok((run()?, 0.0)),
    })?;
    let costly = format!("{} that no index takes", count(filters.len(), "filter"));
    let title = format!("others' throughput beside {costly}, {} away", count(hops, "hop"));
    let others = Finding::new(format!("costly-{place}"), title, "events/s");
    let others = others.with(["with", "without"], &turns, |(report, _)| rate(report));
    let own = Finding::new(format!("costly-{place}-own"), "what those filters get", "events/s");
    let own = own.with(["their subscriber"], &turns, |&(_, rate)| rate);
    Ok(vec![others.ratio([0, 1], AtLeast(0.5)), own])
}

/// At the low rate waking up is most of the cost, and could hide that of routing. The high rate
/// makes batches, which show it.
fn transit(plan: &Plan) -> Findings {
    let (sizes, mut networks) = ([1_000_000, 1000].map(|size| plan.scaled(size)), Vec::new());
    for filters in sizes {
        let chain = ours(plan, 3)?;
        networks.push((
            chain.load(&Traffic::ticker(filters, SIZE_BYTES, None)?, Clients::PAIR)?,
            chain,
        ));
    }
    let at_rate = |thousands: u32| {
        let load = plan.load(Some(f64::from(thousands) * 1e3));
        networks.iter_mut().try_for_each(|(rig, _)| rig.warm_up(load))?;
        let costs_ns = plan.in_turn(&mut networks, |(rig, chain)| {
            let (report, spent) = chain.process(1).cpu_time_during(|| rig.run(load))?;
            Ok(spent.as_nanos() as f64 / report?.published as f64)
        })?;
        let title = format!("a transit broker's CPU for an event, at {thousands} k events/s");
        Ok(Finding::new(format!("transit-{thousands}k"), title, "ns")
            .with(sizes.map(|size| count(size, "filter")), &costs_ns, |&ns| ns)
            .ratio([0, 1], AtMost(1.2)))
    };
    [10, 200].into_iter().map(at_rate).collect()
}

fn with_churn(plan: &Plan) -> Findings {
    let (traffic, chain) =
        (Traffic::ticker(plan.scaled(LOADED), SIZE_BYTES, None)?, ours(plan, 3)?);
    let (mut rig, load) = (chain.load(&traffic, Clients::PAIR)?, plan.load(None));
    rig.warm_up(load)?;
    let reports = plan.in_turn(&mut [true, false], |&mut churns| match churns {
        true => {
            churn::during(&chain.route(), traffic.filters.len(), load.duration, || rig.run(load))
        }
        false => rig.run(load),
    })?;
    let title = format!("throughput as 1000 subscriptions/s come and go, {}", loaded(3, &traffic));
    let finding =
        Finding::new("churn", title, "events/s").with(["with", "without"], &reports, rate);
    Ok(vec![finding.ratio([0, 1], AtLeast(0.8))])
}

fn idle_memory(plan: &Plan) -> Findings {
    let connections = plan.scaled(10_000);
    let sizes = plan.in_turn(&mut [true, false], |&mut is_ours| {
        let chain = if is_ours { ours(plan, 1) } else { rivals::nats(1) };
        idle::resident_bytes(chain?, connections, plan.turn)
    })?;
    let title =
        format!("a broker's resident memory with {}", count(connections, "idle connection"));
    let finding =
        Finding::new("idle", title, "MB").with(us_and_nats()?, &sizes, |&size| size as f64 / 1e6);
    Ok(vec![finding.ratio([0, 1], AtMost(0.5))])
}

fn subscribe(plan: &Plan) -> Findings {
    let mut sizes = [LOADED, 10 * LOADED].map(|size| plan.scaled(size));
    let times = plan.in_turn(&mut sizes, |&mut size| {
        let (chain, filters) =
            (ours(plan, 3)?, Vec::from_iter((0..size).map(Traffic::ticker_filter)));
        subscribing::cost(&chain, &filters, size).map(|cost| cost.time)
    })?;
    let finding = Finding::new("subscribe", "subscribing across 3 brokers", "s").with(
        sizes.map(|size| count(size, "filter")),
        &times,
        |time| time.as_secs_f64(),
    );
    Ok(vec![finding.bound(AtMost(5.0)).ratio([1, 0], AtMost(15.0))])
}

fn publish_file(plan: &Plan) -> Findings {
    let (sizes, events) = ([plan.scaled(LOADED).max(100), 100], plan.scaled(1_000_000));
    let quotes = file::Quotes::write(events, sizes[1], sizes[0])?;
    let mut networks = Vec::new();
    for filters in sizes {
        networks.push(file::Audience::gather(ours(plan, 3)?, filters)?);
    }
    let times =
        plan.in_turn(&mut networks, |audience| audience.time_pub(&plan.program, &quotes))?;
    let title = format!("pub of {} through 3 brokers, 1% wanted", count(events, "JSON line"));
    let finding = Finding::new("pub", title, "s").with(
        sizes.map(|size| count(size, "filter")),
        &times,
        |time| time.as_secs_f64(),
    );
    Ok(vec![finding.ratio([0, 1], AtMost(2.0))])
}

fn ours(plan: &Plan, brokers: usize) -> Result<Chain, Error> {
    Chain::bfsiena(&plan.program, Layout::of(brokers))
}

fn race(
    plan: &Plan,
    chains: &[Chain],
    traffic: &Traffic,
    clients: Clients,
    schedule: Option<f64>,
) -> Result<Vec<Vec<Report>>, Error> {
    let rigs = chains.iter().map(|chain| chain.load(traffic, clients));
    plan.race(&mut rigs.collect::<Result<Vec<_>, _>>()?, schedule)
}

fn us_and_nats() -> Result<[String; 2], Error> {
    Ok(["bfsiena".into(), rivals::nats_name()?])
}

fn loaded(brokers: usize, traffic: &Traffic) -> String {
    format!("{}, {}", count(brokers, "broker"), count(traffic.filters.len(), "filter"))
}
