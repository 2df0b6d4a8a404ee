//! Our brokers against NATS and a bare relay, and against themselves under a greater load.
//!
//! The peers carry the same bytes on one subject and match nothing.

use super::finding::Target::{AtLeast, AtMost};
use super::{Finding, Plan, Row, latency_us, typical_curve};
use crate::figure::count;
use crate::network::{
    Chain, Error, Latency, Layout, Report, Traffic, churn, file, idle, subscribing,
};

/// Every row, in the order of the table.
pub const ROWS: &[Row] = &[
    Row { name: "throughput-3-100", measure: |plan| throughput(plan, 3, 100, 2.0) },
    Row { name: "throughput-3-740", measure: |plan| throughput(plan, 3, 740, 2.0) },
    Row { name: "throughput-1-100", measure: |plan| throughput(plan, 1, 100, 1.5) },
    Row { name: "throughput-1-740", measure: |plan| throughput(plan, 1, 740, 1.5) },
    Row { name: "fan-out", measure: fan_out },
    Row { name: "latency-1", measure: |plan| latency(plan, 1) },
    Row { name: "latency-3", measure: |plan| latency(plan, 3) },
    Row { name: "transit", measure: transit },
    Row { name: "churn", measure: with_churn },
    Row { name: "idle", measure: idle_memory },
    Row { name: "subscribe", measure: subscribe },
    Row { name: "pub", measure: publish_file },
];

/// The filters of a loaded network.
const LOADED: usize = 100_000;
const SIZE_BYTES: usize = 100;

type Findings = Result<Vec<Finding>, Error>;

fn throughput(plan: &Plan, brokers: usize, size_bytes: usize, target: f64) -> Findings {
    let traffic = Traffic::ticker(plan.scaled(LOADED), size_bytes, None)?;
    let chains = [ours(plan, brokers)?, Chain::nats(brokers)?];
    let reports = race(plan, &chains, &traffic, 1, None)?;
    let title = format!("throughput, {}, {size_bytes} B", loaded(brokers, &traffic));
    let finding = Finding::new(format!("throughput-{brokers}-{size_bytes}"), title, "events/s")
        .with(["bfsiena", "NATS"], &reports, |report| report.events_per_second);
    Ok(vec![finding.ratio([0, 1], AtLeast(target))])
}

fn fan_out(plan: &Plan) -> Findings {
    let chains = [ours(plan, 1)?, Chain::nats(1)?];
    let reports = race(plan, &chains, &Traffic::ticker(1, SIZE_BYTES, None)?, 100, None)?;
    let finding = Finding::new(
        "fan-out",
        "one publisher to 100 subscribers, 100 B",
        "deliveries/s",
    )
    .with(["bfsiena", "NATS"], &reports, Report::deliveries_per_second);
    Ok(vec![finding.ratio([0, 1], AtLeast(1.5))])
}

fn latency(plan: &Plan, brokers: usize) -> Findings {
    let traffic = Traffic::ticker(plan.scaled(LOADED), SIZE_BYTES, None)?;
    let chains =
        [ours(plan, brokers)?, Chain::nats(brokers)?, Chain::relays(&plan.program, brokers)?];
    let labels = ["bfsiena", "NATS", "relay"];
    let reports = race(plan, &chains, &traffic, 1, Some(10_000.0))?;
    let finding = |name: &str, figure: fn(&Latency) -> f64| {
        let title = format!("{name} latency at 10 k events/s, {}", loaded(brokers, &traffic));
        Finding::new(format!("latency-{brokers}-{name}"), title, "µs")
            .with(labels, &reports, |report| latency_us(report, figure))
            .ratio([0, 1], AtMost(1.0))
    };
    let curves =
        labels.iter().zip(&reports).map(|(&label, all)| (label.into(), typical_curve(all)));
    Ok(vec![
        finding("p50", |latency| latency.p50_us).ratio([0, 2], AtMost(1.5)),
        Finding { curves: curves.collect(), ..finding("p99", |latency| latency.p99_us) },
    ])
}

/// At the low rate waking up is most of the cost, and could hide that of routing. The high rate
/// makes batches, which show it.
fn transit(plan: &Plan) -> Findings {
    let (sizes, mut networks) = ([1_000_000, 1000].map(|size| plan.scaled(size)), Vec::new());
    for filters in sizes {
        let chain = ours(plan, 3)?;
        networks.push((chain.load(&Traffic::ticker(filters, SIZE_BYTES, None)?, 1)?, chain));
    }
    let at_rate = |thousands: u32| {
        let load = plan.load(Some(f64::from(thousands) * 1e3));
        networks.iter_mut().try_for_each(|(rig, _)| rig.warm_up(load))?;
        let costs_ns = plan.in_turn(&mut networks, |(rig, chain)| {
            let before = chain.process(1).cpu_time()?;
            let events = rig.run(load)?.published;
            let spent = chain.process(1).cpu_time()?.saturating_sub(before);
            Ok(spent.as_nanos() as f64 / events as f64)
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
    let (mut rig, load) = (chain.load(&traffic, 1)?, plan.load(None));
    rig.warm_up(load)?;
    let reports = plan.in_turn(&mut [true, false], |&mut churns| match churns {
        true => {
            churn::during(&chain.route(), traffic.filters.len(), load.duration, || rig.run(load))
        }
        false => rig.run(load),
    })?;
    let title = format!("throughput as 1000 subscriptions/s come and go, {}", loaded(3, &traffic));
    let finding =
        Finding::new("churn", title, "events/s")
            .with(["with", "without"], &reports, |report| report.events_per_second);
    Ok(vec![finding.ratio([0, 1], AtLeast(0.8))])
}

fn idle_memory(plan: &Plan) -> Findings {
    let connections = plan.scaled(10_000);
    let sizes = plan.in_turn(&mut [true, false], |&mut is_ours| {
        let chain = if is_ours { ours(plan, 1) } else { Chain::nats(1) };
        idle::resident_bytes(chain?, connections, plan.turn)
    })?;
    let title =
        format!("a broker's resident memory with {}", count(connections, "idle connection"));
    let finding = Finding::new("idle", title, "MB")
        .with(["bfsiena", "NATS"], &sizes, |&size| size as f64 / 1e6);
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
    subscribers: usize,
    rate: Option<f64>,
) -> Result<Vec<Vec<Report>>, Error> {
    let rigs = chains.iter().map(|chain| chain.load(traffic, subscribers));
    plan.race(&mut rigs.collect::<Result<Vec<_>, _>>()?, rate)
}

fn loaded(brokers: usize, traffic: &Traffic) -> String {
    format!("{}, {}", count(brokers, "broker"), count(traffic.filters.len(), "filter"))
}
