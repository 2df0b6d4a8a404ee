//! `bfsiena broker`: one broker, until a signal.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use bfsiena_server::units::{parse_duration, parse_size};
use bfsiena_server::{
    Address, Config, Hangups, LogFormat, Secret, Server, SnapshotRule, Strategy, parse_age,
    parse_gateway, parse_log_level,
};
use tracing::level_filters::LevelFilter;

use crate::connect::secret;
use crate::exit::{Finished, Outcome, Stopped};
use crate::runtime::{self, Workers};
use crate::stderr;
use crate::tls::TlsArgs;

const EXAMPLES: &str = "Examples:
  bfsiena broker
  bfsiena broker --name b --listen 127.0.0.1:4060 --peer 127.0.0.1:4050
  bfsiena broker --listen unix:///tmp/bfsiena.sock --journal-size 1GiB
  bfsiena broker --listen quic://localhost:4050 --cert certs/localhost.pem --key-file certs/localhost.key
  bfsiena broker --http 127.0.0.1:4051 --mqtt 127.0.0.1:1883
  bfsiena broker --config broker.toml --check

Once it listens, it prints `ready: NAME listens on URL...` on stderr. SIGINT or SIGTERM begins a
clean shutdown, and a second signal ends it at once. SIGHUP reloads users, limits and certificates.

Exit status: 0 shut down cleanly; 1 failed; 2 bad option or configuration.";

/// Run a broker
#[derive(Clone, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Unique in the network [default: the data folder's last, or the host's name and the port]
    #[arg(long)]
    name: Option<String>,

    /// [tls://|quic://]HOST:PORT (port 0 picks one) or unix:///PATH; may be repeated
    /// [default: 127.0.0.1:4050]
    #[arg(long, value_name = "URL")]
    listen: Vec<Address>,

    /// A broker to link to, which need not be running yet; may be repeated
    #[arg(long = "peer", value_name = "URL")]
    peers: Vec<Address>,

    /// Serve HTTP at [tls://]HOST:PORT; may be repeated [default, without --listen: 127.0.0.1:4051]
    #[arg(long, value_name = "URL", value_parser = parse_gateway)]
    http: Vec<Address>,

    /// Serve MQTT at [tls://]HOST:PORT; may be repeated
    #[arg(long, value_name = "URL", value_parser = parse_gateway)]
    mqtt: Vec<Address>,

    /// Admit only clients that have this token; other users of the machine can see a flag
    #[arg(long, value_name = "T", value_parser = secret)]
    token: Option<Secret>,

    /// Drop an event whose id its user has published here within this time [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    id_age: Option<Duration>,

    /// How many ids are remembered; beyond that the oldest are forgotten early [default: 1000000]
    #[arg(long, value_name = "N")]
    max_ids: Option<usize>,

    /// Link only to brokers that have this token
    #[arg(long, value_name = "T", value_parser = secret)]
    peer_token: Option<Secret>,

    /// Let a broker dial this one if its certificate has this common name; may be repeated
    #[arg(long = "admit-peer", value_name = "NAME")]
    admitted_peers: Option<Vec<String>>,

    /// Admit clients without credentials, also from other machines
    #[arg(long)]
    allow_anonymous: bool,

    /// What is stamped on events: edge, edge-predicates, or content for nothing [default: edge]
    #[arg(long, value_name = "STRATEGY", value_parser = Strategy::from_name)]
    routing: Option<Strategy>,

    /// Keep the journal, durable subscriptions, snapshots and pipelines in this folder, and confirm
    /// events only once they are synced
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,

    /// How much is kept for repair and history [default: 64MiB; with --data 4GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    journal_size: Option<u64>,

    /// With --data: how long events are kept, or `never` to go by size alone [default: 7d]
    #[arg(long, value_name = "DURATION", value_parser = parse_age)]
    journal_age: Option<Duration>,

    /// With --data: how much the backlogs of all durable subscriptions may take [default: 4GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    backlog_disk: Option<u64>,

    /// How much memory the backlogs of all other subscriptions may take [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    backlog_memory: Option<u64>,

    /// How much of either one subscription's backlog may take [default: a quarter]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    backlog_size: Option<u64>,

    /// Keep the latest event for each value of this attribute, or of $topic, for `sub --snapshot`
    #[arg(long, value_name = "ATTR")]
    snapshot_key: Option<String>,

    /// Keep only the events that match this filter [default: TRUE]
    #[arg(long, value_name = "FILTER", requires = "snapshot_key")]
    snapshot_where: Option<String>,

    /// How much memory the events kept for snapshots may take [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    snapshot_size: Option<u64>,

    /// Link only to brokers of this network [default: default]
    #[arg(long, value_name = "NAME")]
    network: Option<String>,

    /// off, error, warn, info, debug or trace [default: info]
    #[arg(long, value_name = "LEVEL", value_parser = parse_log_level)]
    log_level: Option<LevelFilter>,

    /// text or json [default: text]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<LogFormat>,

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
    let config = args.clone().into_config().map_err(Stopped::usage)?;
    config.warnings().for_each(stderr::warning);
    if args.check {
        stderr::line("the configuration is valid");
        return Ok(Finished::Complete);
    }
    let log = tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_max_level(config.log_level)
        .with_target(false)
        // It would report a closed stderr on stderr, and panic.
        .log_internal_errors(false);
    match config.log_format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    runtime::block_on(Workers::PerCore, serve(config, args))
}

async fn serve(config: Config, args: Args) -> Outcome {
    let signals = (runtime::catch_signals()?, Hangups::catch().map_err(Stopped::failed)?);
    let server = Server::start(config).await.map_err(Stopped::failed)?;
    announce(&server);
    server.run(signals, || args.clone().into_config()).await.map_err(Stopped::failed)?;
    Ok(Finished::Complete)
}

/// Prints the line that scripts wait for.
pub fn announce(server: &Server) {
    server.gateways().for_each(|(kind, url)| stderr::line(format_args!("{kind}: {url}")));
    let addresses: Vec<_> = server.addresses().iter().map(Address::to_string).collect();
    stderr::line(format_args!("ready: {} listens on {}", server.name(), addresses.join(" ")));
}

impl Args {
    fn into_config(self) -> Result<Config, String> {
        let file = match &self.config {
            None => Config::default(),
            Some(path) => {
                Config::read(path).map_err(|error| format!("{}: {error}", path.display()))?
            }
        };
        let mut broker = file.broker;
        broker.name = self.name.or(broker.name);
        broker.network = self.network.unwrap_or(broker.network);
        broker.routing = self.routing.unwrap_or(broker.routing);
        broker.journal_bytes = self.journal_size.or(broker.journal_bytes);
        broker.journal_age = self.journal_age.unwrap_or(broker.journal_age);
        broker.backlog_disk_bytes = self.backlog_disk.unwrap_or(broker.backlog_disk_bytes);
        broker.backlog_memory_bytes = self.backlog_memory.unwrap_or(broker.backlog_memory_bytes);
        broker.backlog_bytes = self.backlog_size.or(broker.backlog_bytes);
        broker.data = self.data.or(broker.data);
        broker.tls = self.tls.over(broker.tls);
        broker.snapshot_bytes = self.snapshot_size.unwrap_or(broker.snapshot_bytes);
        broker.id_age = self.id_age.unwrap_or(broker.id_age);
        broker.max_ids = self.max_ids.unwrap_or(broker.max_ids);
        if let Some(key) = self.snapshot_key {
            let filter = self.snapshot_where.unwrap_or("TRUE".into());
            broker.snapshots = vec![SnapshotRule::new(filter, key)];
        }
        if !self.listen.is_empty() {
            broker.listen = self.listen;
        }
        if !self.peers.is_empty() {
            broker.peers = self.peers.into_iter().map(Into::into).collect();
        }
        let access = &mut broker.access;
        access.token = self.token.or(access.token.take());
        access.peer_token = self.peer_token.or(access.peer_token.take());
        access.admitted_peers = self.admitted_peers.or(access.admitted_peers.take());
        access.allow_anonymous |= self.allow_anonymous;
        let or_file = |flags: Vec<Address>, file| if flags.is_empty() { file } else { flags };
        let mut config = Config {
            broker,
            http: or_file(self.http, file.http),
            mqtt: or_file(self.mqtt, file.mqtt),
            log_level: self.log_level.unwrap_or(file.log_level),
            log_format: self.log_format.unwrap_or(file.log_format),
            console: crate::console::FILES,
            ..file
        };
        config.listen_by_default();
        config.check().map(|()| config).map_err(|error| error.to_string())
    }
}
