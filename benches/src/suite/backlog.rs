//! What slow readers cost others, and work queues against NATS JetStream and against themselves.

use std::time::Duration;

use bfsiena_load::figure::count;
use bfsiena_load::network::{Chain, Clients, Error, Layout, Report, Traffic};

use super::finding::Target::{AtLeast, AtMost};
use super::{Finding, Plan, Row, Suite, latency_us, milliseconds, rate};
use crate::backlog::neighbours::{self, Neighbours, READERS};
use crate::backlog::queues::{self, Division};
use crate::backlog::{pull, rules};
use crate::rivals;
use crate::storage::folder::Folder;

/// What `--help` says after the options.
pub const HELP: &str = "\
Takes a few minutes: 3 rounds by default. Only neighbours has turns of a set length, 2s by default.
Needs Linux, and 3 GB of temporary files on the disk that is to be measured (set TMPDIR).

Rows:
  neighbours  a publisher's events/s and p99 beside ten slow readers and ten replays that it does
              not match, against the same without them
  jobs        the acknowledged jobs a second of four workers, against a JetStream pull consumer
  drain       draining 10,000 jobs that were among 10,000,000 events, against 10,000 alone
  durables    the broker's CPU for the same jobs, 1,500 durable subscriptions against 150
  rules       from kill -9 to delivering with a durable set of 1,000,000 rules, against subscribing

jobs needs nats-server. bfsiena's time ends when every acknowledgement is synced. JetStream's ends when
the server has taken the last, without a sync: it syncs every two minutes in the background.

Examples:
  bfsiena-benches backlog --out results
  bfsiena-benches backlog jobs drain --rounds 5";

pub const SUITE: Suite =
    Suite { name: "backlog", rows: ROWS, rounds: 3, turn: Some(Duration::from_secs(2)) };

/// Every row, in the order of the table.
const ROWS: &[Row] = &[
    Row { name: "neighbours", measure: beside_neighbours },
    Row { name: "jobs", measure: jobs },
    Row { name: "drain", measure: drain },
    Row { name: "durables", measure: many_durables },
    Row { name: "rules", measure: restart_with_rules },
];

const WORKERS: usize = 4;
/// JetStream is measured with pulls of each size, and the best counts.
const PULL_BATCHES: [usize; 2] = [500, 5000];
const LATENCY_RATE: Option<f64> = Some(10_000.0);

type Findings = Result<Vec<Finding>, Error>;

/// A flood would push the replays' history out of a journal in memory, so it has a data folder.
/// Syncs could hide a delay, so the latency is also measured without one.
fn beside_neighbours(plan: &Plan) -> Findings {
    let stored = Layout { data: Some(tempfile::env::temp_dir()), ..Layout::of(1) };
    let stored = with_and_without(plan, &stored, &[LATENCY_RATE, None])?;
    let in_memory = with_and_without(plan, &Layout::of(1), &[LATENCY_RATE])?;
    let labels = [format!("beside {READERS} slow readers and {READERS} replays"), "alone".into()];
    let p99 = |name, place, reports: &[Vec<Vec<Report>>]| {
        Finding::new(name, format!("p99 latency at 10 k events/s, {place}"), "µs")
            .with(&labels, reports, |runs| latency_us(&runs[0], |latency| latency.p99_us))
            .ratio([0, 1], AtMost(2.0))
    };
    Ok(vec![
        Finding::new("neighbours-rate", "a publisher's throughput, with a data folder", "events/s")
            .with(&labels, &stored, |runs| rate(&runs[1]))
            .ratio([0, 1], AtLeast(0.8)),
        p99("neighbours-p99", "with a data folder", &stored),
        p99("neighbours-memory-p99", "in memory", &in_memory),
    ])
}

/// Each turn has a new broker, and gives a report for each of the rates.
fn with_and_without(
    plan: &Plan,
    layout: &Layout,
    rates: &[Option<f64>],
) -> Result<Vec<Vec<Vec<Report>>>, Error> {
    let traffic = Traffic::ticker(plan.scaled(1000), 100, None)?;
    plan.in_turn(&mut [true, false], |&mut has_neighbours| {
        let chain = Chain::bfsiena(&plan.program, layout.clone())?;
        let mut rig = chain.load(&traffic, Clients::PAIR)?;
        let mut run = |rate| rig.warm_up(plan.load(rate)).and_then(|()| rig.run(plan.load(rate)));
        if has_neighbours {
            let neighbours = Neighbours::start(&chain.route())?;
            rates.iter().map(|&rate| neighbours.during(|| run(rate))).collect()
        } else {
            neighbours::write_history(&chain.route())?;
            rates.iter().map(|&rate| run(rate)).collect()
        }
    })
}

/// Each turn has a new server and folder.
fn jobs(plan: &Plan) -> Findings {
    let (jobs, peer) = (plan.scaled(500_000), rivals::nats_name()?);
    let mut contenders = Vec::from_iter([None].into_iter().chain(PULL_BATCHES.map(Some)));
    let times = plan.in_turn(&mut contenders, |&mut batch| {
        if let Some(batch) = batch {
            return pull::drain(jobs, WORKERS, batch);
        }
        let folder = Folder::new(&plan.program)?;
        let broker = folder.start()?;
        queues::fill(&broker, &["jobs"], jobs, 1)?;
        let time = queues::drain(&broker, "jobs", jobs, WORKERS)?;
        queues::expect_backlog(&broker, 0).map(|()| time)
    })?;
    let labels = contenders.iter().map(|batch| match batch {
        None => "bfsiena, synced".into(),
        Some(batch) => format!("JetStream of {peer}, pulls of {batch}, not synced"),
    });
    let title = format!("{} of 100 B, acknowledged by {WORKERS} workers", count(jobs, "job"));
    let finding = Finding::new("jobs", title, "jobs/s")
        .with(labels, &times, |time| jobs as f64 / time.as_secs_f64());
    let better = if finding.series[1].median > finding.series[2].median { 1 } else { 2 };
    Ok(vec![finding.ratio([0, better], AtLeast(5.0))])
}

/// Two subscriptions have the same jobs. The second is drained after a restart, when the broker
/// has none of them in its memory.
fn drain(plan: &Plan) -> Findings {
    let jobs = plan.scaled(10_000);
    let mut strides = [1000, 1];
    let times = plan.in_turn(&mut strides, |&mut stride| {
        let folder = Folder::new(&plan.program)?;
        let broker = folder.start()?;
        queues::fill(&broker, &["first", "second"], jobs, stride)?;
        let first = queues::drain(&broker, "first", jobs, 1)?;
        drop(broker);
        let broker = folder.start()?;
        queues::expect_backlog(&broker, jobs)?;
        let second = queues::drain(&broker, "second", jobs, 1)?;
        queues::expect_backlog(&broker, 0).map(|()| [first, second])
    })?;
    let labels = [format!("among {}", count(jobs * strides[0], "event")), "alone".into()];
    let finding = |name, when, place: usize| {
        Finding::new(name, format!("draining a backlog of {}{when}", count(jobs, "job")), "ms")
            .with(&labels, &times, |times| milliseconds(&times[place]))
            .ratio([0, 1], AtMost(2.0))
    };
    Ok(vec![finding("drain", "", 0), finding("drain-restarted", ", after kill -9", 1)])
}

fn many_durables(plan: &Plan) -> Findings {
    let (jobs, queues) = (plan.scaled(300_000), plan.scaled(1500));
    let mut divisions = [Division::ByQueue, Division::ByTens];
    let times = plan.in_turn(&mut divisions, |&mut division| {
        let folder = Folder::new(&plan.program)?;
        queues::cpu_time(&folder.start()?, jobs, queues, division)
    })?;
    let labels = divisions.map(|it| count(it.subscriptions(queues), "durable subscription"));
    let title = format!("the broker's CPU for {}, published and acknowledged", count(jobs, "job"));
    let finding = Finding::new("durables", title, "ms").with(labels, &times, milliseconds);
    Ok(vec![finding.ratio([0, 1], AtMost(1.5))])
}

fn restart_with_rules(plan: &Plan) -> Findings {
    let texts = rules::texts(plan.scaled(1_000_000));
    let kept = rules::Kept::new(&plan.program, &texts)?;
    let times = plan.in_turn(&mut [Some(kept), None], |kept| match kept {
        Some(kept) => kept.restart(&texts),
        None => rules::subscribe_afresh(&plan.program, &texts),
    })?;
    let title = format!("until a set of {} delivers", count(texts.len(), "rule"));
    let labels = ["durable, from kill -9", "subscribing afresh"];
    let finding = Finding::new("rules", title, "ms").with(labels, &times, milliseconds);
    Ok(vec![finding.ratio([0, 1], AtMost(0.5))])
}
