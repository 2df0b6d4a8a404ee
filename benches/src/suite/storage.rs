//! A broker with a data folder against NATS JetStream and RabbitMQ's streams, and against itself.

use bfsiena_load::figure::{count, short};
use bfsiena_load::network::{Error, Traffic};

use super::finding::Target::{AtLeast, AtMost};
use super::{Finding, Plan, Row, Suite, milliseconds};
use crate::rivals;
use crate::storage::folder::Folder;
use crate::storage::jetstream;
use crate::storage::rabbitmq::{RabbitMq, Search};
use crate::storage::tape::{EQUALITY, MATCHES, RANGE, SOUGHT_KIND, Tape};

/// What `--help` says after the options.
pub const HELP: &str = "\
Takes a few minutes: 3 rounds by default, each of a fixed amount of work. Needs Linux, and 3 GB of
temporary files on the disk that is to be measured (set TMPDIR). Replays read from the page cache.

Rows:
  synced    one publisher's confirmed events of 740 bytes, pipelined, against NATS JetStream
  replay    finding 10 of 10,000,000 events by an equality, against a range, which reads them all
  restart   the time until ready and the memory then, 10,000,000 events against 1,000,000
  rabbitmq  both replays against a RabbitMQ stream with an SQL filter, with and without its Bloom filter

synced needs nats-server. bfsiena confirms an event after two syncs, of its segment and of the mark.
JetStream acknowledges after a write and no sync: it syncs every two minutes in the background.

rabbitmq needs RabbitMQ 4.2, in the conda-forge prefix that BFSIENA_RABBITMQ names. Its messages have
the ten attributes as properties, and the one that the equality tests as their Bloom filter value.

Examples:
  bfsiena-benches storage synced replay restart
  micromamba create -y -p ./rabbitmq -c conda-forge rabbitmq-server=4.2
  BFSIENA_RABBITMQ=./rabbitmq bfsiena-benches storage --out results";

pub const SUITE: Suite = Suite { name: "storage", rows: ROWS, rounds: 3, turn: None };

/// Every row, in the order of the table. RabbitMQ is last, as it leaves the disk with writing to do.
const ROWS: &[Row] = &[
    Row { name: "synced", measure: synced },
    Row { name: "replay", measure: replay },
    Row { name: "restart", measure: restart },
    Row { name: "rabbitmq", measure: rabbitmq },
];

const TAPE_EVENTS: usize = 10_000_000;

type Findings = Result<Vec<Finding>, Error>;

/// Each turn has a new server and folder, so that no side's unwritten pages slow the next.
fn synced(plan: &Plan) -> Findings {
    let (events, peer) = (plan.scaled(500_000), rivals::nats_name()?);
    let traffic = Traffic::ticker(events.min(100_000), 740, None)?;
    let pool: Vec<_> = traffic.records().collect();
    let records = pool.iter().copied().cycle().take(events);
    let times = plan.in_turn(&mut [true, false], |&mut is_ours| {
        if !is_ours {
            return jetstream::publish(records.clone());
        }
        let folder = Folder::new(&plan.program)?;
        let time = folder.start()?.publish(records.clone().map(Ok))?;
        folder.start()?.replay("TRUE", records.clone()).map(|_| time)
    })?;
    let title = format!("confirmed throughput to disk, {} of 740 B", count(events, "event"));
    let labels = ["bfsiena, synced".into(), format!("JetStream of {peer}, not synced")];
    let finding = Finding::new("synced", title, "events/s")
        .with(labels, &times, |time| events as f64 / time.as_secs_f64());
    Ok(vec![finding.ratio([0, 1], AtLeast(3.0))])
}

/// Each turn has a new broker, so that none has any of the journal in its memory.
fn replay(plan: &Plan) -> Findings {
    let tape = Tape::of(plan.scaled(TAPE_EVENTS));
    let folder = Folder::holding(&plan.program, tape)?;
    let times =
        plan.in_turn(&mut [RANGE, EQUALITY], |filter| folder.start()?.search(tape, filter))?;
    let title = format!("replay of {} of 100 B, to find {MATCHES}", count(tape.events, "event"));
    let finding =
        Finding::new("replay", title, "ms").with(["full scan", "equality"], &times, milliseconds);
    Ok(vec![finding.ratio([0, 1], AtLeast(20.0))])
}

fn restart(plan: &Plan) -> Findings {
    let tapes = [TAPE_EVENTS, TAPE_EVENTS / 10].map(|events| Tape::of(plan.scaled(events)));
    let mut folders = Vec::new();
    for tape in tapes {
        folders.push((Folder::holding(&plan.program, tape)?, tape));
    }
    let starts = plan.in_turn(&mut folders, |(folder, tape)| {
        let broker = folder.start()?;
        let start = (broker.start_time, broker.process.resident_bytes()?);
        broker.search(*tape, EQUALITY).map(|_| start)
    })?;
    let labels = tapes.map(|tape| count(tape.events, "event"));
    Ok(vec![
        Finding::new("restart", "from start to ready, after kill -9", "ms")
            .with(&labels, &starts, |(time, _)| milliseconds(time))
            .ratio([0, 1], AtMost(2.0)),
        Finding::new("restart-memory", "its resident memory then", "MB")
            .with(&labels, &starts, |&(_, bytes)| bytes as f64 / 1e6)
            .ratio([0, 1], AtMost(2.0)),
    ])
}

/// Both hold the whole tape. Without its Bloom filter RabbitMQ would take minutes for that, so it
/// then reads the last tenth. A range cannot use that filter.
fn rabbitmq(plan: &Plan) -> Findings {
    let (tape, peer) = (Tape::of(plan.scaled(TAPE_EVENTS)), RabbitMq::start()?);
    peer.load(tape)?;
    let folder = Folder::holding(&plan.program, tape)?;
    let rates = |sql, blooms: &[Option<&'static str>]| {
        let searches = blooms.iter().map(|&bloom| {
            let first = if bloom.is_some() { 0 } else { tape.events - tape.stride() };
            Some(Search { first, sql, bloom })
        });
        let mut contenders: Vec<_> = [None].into_iter().chain(searches).collect();
        plan.in_turn(&mut contenders, |&mut search| {
            let (events, time) = match search {
                None => (tape.events, folder.start()?.search(tape, sql)?),
                Some(search) => (tape.events - search.first, peer.search(tape, search)?),
            };
            Ok(events as f64 / time.as_secs_f64())
        })
    };
    let title = |filter| {
        let (all, tenth) = (count(tape.events, "event"), short(tape.stride() as f64));
        format!("replay of {all} for {filter}; with SQL alone, of the last {tenth}")
    };
    let labels = [
        "bfsiena".into(),
        format!("RabbitMQ {}, SQL alone", peer.version),
        format!("RabbitMQ {}, Bloom and SQL", peer.version),
    ];
    let equality = Finding::new("rabbitmq-equality", title("an equality"), "events/s");
    let equality = equality.with(&labels, &rates(EQUALITY, &[None, Some(SOUGHT_KIND)])?, |&r| r);
    let better = if equality.series[1].median > equality.series[2].median { 1 } else { 2 };
    let range = Finding::new("rabbitmq-range", title("a range"), "events/s");
    let range = range.with(&labels, &rates(RANGE, &[None])?, |&rate| rate);
    Ok(vec![equality.ratio([0, better], AtLeast(10.0)), range.ratio([0, 1], AtLeast(10.0))])
}
