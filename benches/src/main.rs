//! The project's own measurements: against rivals, and against its targets.

mod backlog;
#[cfg(feature = "gateways")]
mod gateways;
mod network;
#[cfg(feature = "streams")]
mod query;
mod relay;
mod rivals;
mod run;
#[cfg(feature = "paper")]
mod stamps;
mod storage;
mod suite;

use std::net::SocketAddr;
use std::process::ExitCode;

use clap::Parser;

use crate::run::{Args, Failure};

/// That of the `bfsiena` binary, so that a load costs the same here as in `bfsiena bench`.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measure a bfsiena binary against rivals, and against the project's targets
#[derive(Parser)]
#[command(after_help = "paper, streams and gateways each need the cargo feature of their name.")]
enum Command {
    /// Compare with NATS and a bare relay, and check the broker's targets
    #[command(after_help = suite::peers::HELP)]
    Peers(Args),
    /// Time every kind of filter against plain ones, and check the targets
    #[command(after_help = suite::filters::HELP)]
    Filters(Args),
    /// Compare the data folder with NATS JetStream and RabbitMQ, and check its targets
    #[command(after_help = suite::storage::HELP)]
    Storage(Args),
    /// Compare work queues with NATS JetStream, and check the targets of backlogs
    #[command(after_help = suite::backlog::HELP)]
    Backlog(Args),
    /// Repeat the evaluation of the paper on BFSiena
    #[cfg(feature = "paper")]
    #[command(after_help = suite::paper::HELP)]
    Paper(Args),
    /// Compare the stream engine with DuckDB and Flink, and check its targets
    #[cfg(feature = "streams")]
    #[command(after_help = suite::streams::HELP)]
    Streams(Args),
    /// Compare the MQTT gateway with Mosquitto, and measure what bad neighbours and a console cost
    #[cfg(feature = "gateways")]
    #[command(after_help = suite::gateways::HELP)]
    Gateways(Args),
    /// Copy bytes and nothing else, as the floor that brokers are compared with
    #[command(hide = true)]
    Relay { next: Option<SocketAddr> },
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Peers(args) => args.run(&suite::peers::SUITE),
        Command::Filters(args) => args.run(&suite::filters::SUITE),
        Command::Storage(args) => args.run(&suite::storage::SUITE),
        Command::Backlog(args) => args.run(&suite::backlog::SUITE),
        #[cfg(feature = "paper")]
        Command::Paper(args) => args.run(&suite::paper::SUITE),
        #[cfg(feature = "streams")]
        Command::Streams(args) => args.run(&suite::streams::SUITE),
        #[cfg(feature = "gateways")]
        Command::Gateways(args) => args.run(&suite::gateways::SUITE),
        Command::Relay { next } => {
            let ready = |address| eprintln!("ready: a relay listens on {address}");
            relay::serve(next, ready).map_err(Failure::Io)
        }
    };
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {failure}");
    ExitCode::from(if matches!(failure, Failure::UnknownRow { .. }) { 2 } else { 1 })
}
