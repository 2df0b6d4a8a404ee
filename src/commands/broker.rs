//! `bfsiena broker`: one broker, until a signal.

use std::io;
use std::path::PathBuf;

use bfsiena_server::units::parse_size;
use bfsiena_server::{Address, Config, Server, Strategy, parse_log_level};
use tracing::level_filters::LevelFilter;

use crate::exit::{Finished, Outcome, Stopped};
use crate::runtime::{self, Workers};
use crate::stderr;
use crate::tls::TlsArgs;

const EXAMPLES: &str = "Examples:
  bfsiena broker
  bfsiena broker --name b --listen 127.0.0.1:4060 --peer 127.0.0.1:4050
  bfsiena broker --listen unix:///tmp/bfsiena.sock --journal-size 1GiB
  bfsiena broker --listen quic://localhost:4050 --cert certs/localhost.pem --key-file certs/localhost.key
  bfsiena broker --config broker.toml --check

Once it listens, it prints `ready: NAME listens on URL...` on stderr. SIGINT or SIGTERM begins a
clean shutdown, and a second signal ends it at once.

Exit status: 0 shut down cleanly; 1 failed; 2 bad option or configuration.";

/// Run a broker
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Unique in the network [default: the host's name and the port]
    #[arg(long)]
    name: Option<String>,

    /// [tls://|quic://]HOST:PORT (port 0 picks one) or unix:///PATH; may be repeated
    /// [default: 127.0.0.1:4050]
    #[arg(long, value_name = "URL")]
    listen: Vec<Address>,

    /// A broker to link to, which need not be running yet; may be repeated
    #[arg(long = "peer", value_name = "URL")]
    peers: Vec<Address>,

    /// What is stamped on events: edge, edge-predicates, or content for nothing [default: edge]
    #[arg(long, value_name = "STRATEGY")]
    routing: Option<Strategy>,

    /// How much is kept in memory for repair and for slow subscribers [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    journal_size: Option<u64>,

    /// Link only to brokers of this network [default: default]
    #[arg(long, value_name = "NAME")]
    network: Option<String>,

    /// off, error, warn, info, debug or trace [default: info]
    #[arg(long, value_name = "LEVEL", value_parser = parse_log_level)]
    log_level: Option<LevelFilter>,

    /// A TOML file with these settings and more; a flag replaces the key of its name
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Check the settings and exit, without listening
    #[arg(long)]
    check: bool,

    #[command(flatten)]
    tls: TlsArgs,
}

pub fn run(args: Args) -> Outcome {
    let only_checks = args.check;
    let config = args.into_config()?;
    config.warnings().for_each(stderr::warning);
    if only_checks {
        stderr::line("the configuration is valid");
        return Ok(Finished::Complete);
    }
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_max_level(config.log_level)
        .with_target(false)
        // It would report a closed stderr on stderr, and panic.
        .log_internal_errors(false)
        .init();
    runtime::block_on(Workers::PerCore, serve(config))
}

async fn serve(config: Config) -> Outcome {
    let signals = runtime::catch_signals()?;
    let server = Server::start(config).await.map_err(Stopped::failed)?;
    announce(&server);
    server.run(signals).await.map_err(Stopped::failed)?;
    Ok(Finished::Complete)
}

/// Prints the line that scripts wait for.
pub fn announce(server: &Server) {
    let addresses: Vec<_> = server.addresses().iter().map(Address::to_string).collect();
    stderr::line(format_args!("ready: {} listens on {}", server.name(), addresses.join(" ")));
}

impl Args {
    fn into_config(self) -> Result<Config, Stopped> {
        let Config { mut broker, log_level } = match &self.config {
            None => Config::default(),
            Some(path) => Config::read(path)
                .map_err(|error| Stopped::usage(format_args!("{}: {error}", path.display())))?,
        };
        broker.name = self.name.or(broker.name);
        broker.network = self.network.unwrap_or(broker.network);
        broker.routing = self.routing.unwrap_or(broker.routing);
        broker.journal_bytes = self.journal_size.unwrap_or(broker.journal_bytes);
        broker.tls = self.tls.over(broker.tls);
        if !self.listen.is_empty() {
            broker.listen = self.listen;
        }
        if !self.peers.is_empty() {
            broker.peers = self.peers.into_iter().map(Into::into).collect();
        }
        broker.check().map_err(Stopped::usage)?;
        Ok(Config { broker, log_level: self.log_level.unwrap_or(log_level) })
    }
}
