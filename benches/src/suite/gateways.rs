//! The MQTT gateway against Mosquitto, a healthy client among bad neighbours, and what an open
//! console costs.

use std::process::Command;
use std::time::Duration;

use bfsiena_load::figure::{count, short};
use bfsiena_load::network::{Clients, Endpoint, Error, Latency, Process, Rig, Route, Traffic};
use rmqtt_codec::v3::QoS;

use super::finding::Target::{AtLeast, AtMost};
use super::{Finding, Plan, Row, Suite};
use crate::gateways::console::Console;
use crate::gateways::crowd::{Crowd, Pace};
use crate::gateways::flow::Flow;
use crate::gateways::server::{LimitedUser, Server, address};

/// What `--help` says after the options.
pub const HELP: &str = "\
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
  bfsiena-benches gateways --out results
  bfsiena-benches gateways stalled --rounds 3 --duration 5s";

pub const SUITE: Suite =
    Suite { name: "gateways", rows: ROWS, rounds: 5, turn: Some(Duration::from_millis(600)) };

/// Every row, in the order of the table.
const ROWS: &[Row] = &[
    Row { name: "mqtt", measure: mqtt },
    Row { name: "stalled", measure: stalled },
    Row { name: "console", measure: console },
];

/// How many messages may be on their way. Servers differ in which they do best with.
const WINDOWS: [u64; 2] = [256, 8192];
const STALLED_CONNECTIONS: usize = 1000;
/// Events a second.
const HEALTHY_RATE: u32 = 2000;
const PERMITTED_RATE: u32 = 1000;
/// A 99th percentile needs longer than a throughput.
const TURNS_FOR_LATENCY: u32 = 4;
/// A difference of 3% shows through a machine's noise only in many short turns.
const CONSOLE_TURNS_PER_ROUND: usize = 12;
const CONSOLE_FILTERS: usize = 1000;

type Findings = Result<Vec<Finding>, Error>;

/// Each turn has a new server. Each server is judged by its better window.
fn mqtt(plan: &Plan) -> Findings {
    let peer = Server::mosquitto_version()?;
    let mut contenders =
        [true, false].map(|is_ours| WINDOWS.map(|window| (is_ours, window))).concat();
    let labels = contenders.iter().map(|&(is_ours, window)| {
        format!("{}, window {window}", if is_ours { "bfsiena" } else { &peer })
    });
    let labels: Vec<_> = labels.collect();
    let mut findings = Vec::new();
    for (level, qos) in [QoS::AtMostOnce, QoS::AtLeastOnce].into_iter().enumerate() {
        let rates = plan.in_turn(&mut contenders, |&mut (is_ours, window)| {
            let server =
                if is_ours { Server::bfsiena(&plan.program, None)? } else { Server::mosquitto()? };
            Flow::connect(server.mqtt, qos)?.throughput(window, plan.turn)
        })?;
        let title =
            format!("MQTT throughput at QoS {level}, JSON of 100 B, publisher to subscriber");
        let finding = Finding::new(format!("mqtt-qos{level}"), title, "messages/s");
        let finding = finding.with(&labels, &rates, |&rate| rate);
        let better = |first: usize| {
            first + usize::from(finding.series[first + 1].median > finding.series[first].median)
        };
        let places = [0, WINDOWS.len()].map(better);
        findings.push(finding.ratio(places, AtLeast(2.0)));
    }
    Ok(findings)
}

fn stalled(plan: &Plan) -> Findings {
    let connections = plan.scaled(STALLED_CONNECTIONS);
    let turns = plan.in_turn(
        &mut [(connections, Pace::Flood), (0, Pace::Permitted)],
        |&mut (stalled, pace)| among_neighbours(plan, stalled, pace),
    )?;
    let labels = [
        format!("beside {} and a flood", count(connections, "stalled connection")),
        "beside the permitted rate".into(),
    ];
    let title =
        format!("p99 latency of a healthy MQTT client at {} events/s", short(HEALTHY_RATE.into()));
    let passed =
        format!("what gets through of the user who is permitted {}", short(PERMITTED_RATE.into()));
    Ok(vec![
        Finding::new("stalled", title, "µs")
            .with(&labels, &turns, |(latency, _)| latency.p99_us)
            .ratio([0, 1], AtMost(2.0)),
        Finding::new("stalled-flood", passed, "events/s").with(
            ["flooding", "keeping to it"],
            &turns,
            |&(_, rate)| rate,
        ),
    ])
}

/// The healthy client's latency on a new broker, and the rate that the limited user attained.
fn among_neighbours(plan: &Plan, stalled: usize, pace: Pace) -> Result<(Latency, f64), Error> {
    let password = format!("{:032x}", fastrand::u128(..));
    let user = LimitedUser { name: "neighbour", password, rate: PERMITTED_RATE };
    let (server, mut crowd) = (Server::bfsiena(&plan.program, Some(&user))?, Crowd::new()?);
    crowd.add_deaf(&server, stalled / 2)?;
    crowd.add_silent(&server, stalled.div_ceil(2))?;
    let meter = crowd.add_user(&server, &user, pace)?;
    let flow = Flow::connect(server.mqtt, QoS::AtMostOnce)?;
    let measured = meter.during(|| flow.latency(HEALTHY_RATE, plan.turn * TURNS_FOR_LATENCY))?;
    crowd.check().map(|()| measured)
}

/// One broker and one load serve all turns.
fn console(plan: &Plan) -> Findings {
    let mut command = Command::new(&plan.program);
    command.args(["broker", "--name", "b1", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]);
    let broker = Process::start(&mut command)?;
    let mut console = Console::new(address(&broker.word_after("http: ")?)?);
    let native = Endpoint::Bfsiena(address(&broker.word_after("ready: b1 listens on ")?)?.into());
    let traffic = Traffic::ticker(plan.scaled(CONSOLE_FILTERS), 100, None)?;
    let mut rig = Rig::connect(&Route::new(native.clone(), native), &traffic, Clients::PAIR)?;
    rig.warm_up(plan.load(None))?;

    let rounds = plan.rounds * CONSOLE_TURNS_PER_ROUND;
    let plan = Plan { rounds, turn: plan.turn / 2, ..plan.clone() };
    let reports = plan.in_turn(&mut [true, false], |&mut is_open| {
        let mut run = || rig.run(plan.load(None));
        if is_open { console.during(run) } else { run() }
    })?;
    let title = "throughput, 100 B, publisher to subscriber, while a console shows the network";
    let finding = Finding::new("console", title, "events/s").with(
        ["with a console", "without"],
        &reports,
        |report| report.events_per_second,
    );
    Ok(vec![finding.ratio([0, 1], AtLeast(0.97))])
}
