//! Brokers in a row on loopback, each a process.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use bfsiena_broker::Strategy;
use bfsiena_client::Tls;
use bfsiena_client::status::Status;
use bfsiena_transport::authority::issue_for_loopback;
use tempfile::TempDir;

use super::lane::Lane;
use super::process::Process;
use super::{Endpoint, Error, Rig, Route, Traffic};

const PATIENCE: Duration = Duration::from_secs(15);

/// The shape of a chain of our brokers. All other settings are the defaults.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// At least one.
    pub brokers: usize,
    /// Of clients and links alike.
    pub transport: Transport,
    /// What the first broker stamps.
    pub strategy: Strategy,
}

/// What carries the events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Transport {
    /// TCP.
    #[default]
    Tcp,
    /// Unix domain sockets.
    Unix,
    /// TLS over TCP, with certificates on both sides.
    Tls,
    /// QUIC's streams.
    Quic,
    /// QUIC's streams, and its datagrams from the last broker to the subscribers.
    Datagrams,
}

/// Running brokers, which end when this is dropped.
pub struct Chain {
    /// From the publisher's to the subscribers'.
    hops: Vec<(Process, Endpoint)>,
    /// What its clients trust and present.
    tls: Tls,
    datagrams: bool,
    folder: TempDir,
}

impl Layout {
    /// So many brokers, with the default transport and strategy.
    pub fn of(brokers: usize) -> Self {
        Self { brokers, transport: Transport::default(), strategy: Strategy::default() }
    }
}

impl Transport {
    /// Every transport.
    pub const ALL: [Self; 5] = [Self::Tcp, Self::Unix, Self::Tls, Self::Quic, Self::Datagrams];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Unix => "unix",
            Self::Tls => "tls",
            Self::Quic => "quic",
            Self::Datagrams => "datagrams",
        }
    }
}

impl Chain {
    /// Starts our brokers with the `bfsiena` binary at `program`, and waits until they are linked.
    pub fn bfsiena(program: &Path, layout: Layout) -> Result<Self, Error> {
        let (mut chain, mut previous) = (Self::new(layout.brokers)?, None::<String>);
        chain.datagrams = layout.transport == Transport::Datagrams;
        let mut host = Tls::default();
        if !matches!(layout.transport, Transport::Tcp | Transport::Unix) {
            let issued = issue_for_loopback(chain.folder.path());
            (host, chain.tls) = issued.map_err(|error| Error::Setup(error.to_string()))?;
        }
        for number in 1..=layout.brokers {
            let name = format!("b{number}");
            let listen = match layout.transport {
                Transport::Tcp => "127.0.0.1:0".into(),
                Transport::Tls => "tls://127.0.0.1:0".into(),
                Transport::Quic | Transport::Datagrams => "quic://127.0.0.1:0".into(),
                Transport::Unix => format!("unix://{}", chain.folder.path().join(&name).display()),
            };
            let mut command = Command::new(program);
            command.args(["broker", "--name", &name, "--listen", &listen]);
            command.args(["--routing", &layout.strategy.to_string()]);
            command.args(previous.iter().flat_map(|url| ["--peer", url]));
            command.args(host.ca.iter().flat_map(|_| ["--admit-peer", "localhost"]));
            for (flag, file) in
                [("--ca", &host.ca), ("--cert", &host.cert), ("--key-file", &host.key_file)]
            {
                command.args(file.iter().flat_map(|file| [Path::new(flag), file]));
            }
            let process = Process::start(&mut command)?;
            let url = process.word_after(" listens on ")?;
            let endpoint = url.parse().map_err(|error| Error::Setup(format!("{error}")))?;
            chain.hops.push((process, endpoint));
            previous = Some(url);
        }
        (0..layout.brokers).try_for_each(|hop| chain.await_tree(hop))?;
        Ok(chain)
    }

    /// Starts `nats-server` alone, or as a hub with a leaf node at either end.
    pub fn nats(servers: usize) -> Result<Self, Error> {
        let mut chain = Self::new(servers)?;
        if servers == 1 {
            return chain.with_lone_nats("");
        }
        if servers != 3 {
            return Err(Error::Unsuitable("a chain of NATS has one server or three".into()));
        }
        let hub = chain.start_nats("hub", "leafnodes { host: 127.0.0.1, port: -1 }")?;
        let url = hub.word_after("Listening for leafnode connections on ")?;
        let remote = format!("leafnodes {{ remotes: [{{ url: \"nats-leaf://{url}\" }}] }}");
        for server in [chain.start_nats("first", &remote)?, hub, chain.start_nats("last", &remote)?]
        {
            let endpoint = nats_endpoint(&server)?;
            chain.hops.push((server, endpoint));
        }
        Ok(chain)
    }

    /// Starts `nats-server` alone, with JetStream in a temporary folder.
    pub(crate) fn jetstream() -> Result<Self, Error> {
        let chain = Self::new(1)?;
        let settings = format!("jetstream {{ store_dir: {:?} }}", chain.folder.path());
        chain.with_lone_nats(&settings)
    }

    /// Starts [relays](super::relay), which serve one [`Rig`] with one subscriber.
    pub fn relays(program: &Path, relays: usize) -> Result<Self, Error> {
        let (mut chain, mut next) = (Self::new(relays)?, None);
        for _ in 0..relays {
            let process =
                Process::start(Command::new(program).args(["bench", "relay"]).args(&next))?;
            let address = process.word_after(" listens on ")?;
            chain.hops.insert(0, (process, Endpoint::Relay(address.clone())));
            next = Some(address);
        }
        Ok(chain)
    }

    /// What `nats-server` says of its version.
    pub fn nats_version() -> Result<String, Error> {
        let missing = |error| Error::Setup(format!("cannot start nats-server: {error}"));
        let output = nats_server().arg("--version").output().map_err(missing)?;
        Ok(String::from_utf8_lossy(&output.stdout).trim().replace(':', ""))
    }

    /// The resident memory of each broker.
    pub(super) fn resident_bytes(&self) -> Result<Vec<u64>, Error> {
        self.hops.iter().map(|(process, _)| process.resident_bytes()).collect()
    }

    /// From the first broker to the last.
    pub fn route(&self) -> Route {
        Route {
            from: self.hops[0].1.clone(),
            to: self.hops[self.hops.len() - 1].1.clone(),
            tls: self.tls.clone(),
            datagrams: self.datagrams,
        }
    }

    /// The process at this place, counted from 0 at the publisher's end.
    ///
    /// # Panics
    ///
    /// If the chain is not that long.
    pub fn process(&self, hop: usize) -> &Process {
        &self.hops[hop].0
    }

    /// Connects a rig, and makes sure that covering has not spared the first broker any filter.
    pub fn load(&self, traffic: &Traffic, subscribers: usize) -> Result<Rig, Error> {
        let rig = Rig::connect(&self.route(), traffic, subscribers)?;
        self.expect_filters(traffic.filters.len())?;
        Ok(rig)
    }

    pub(crate) fn expect_filters(&self, expected: usize) -> Result<(), Error> {
        match self.status(0)?.map(|status| status.filters + status.remote_filters) {
            Some(held) if held < expected as u64 => {
                Err(Error::Setup(format!("the first broker holds {held} of {expected} filters")))
            }
            _ => Ok(()),
        }
    }

    fn new(hops: usize) -> Result<Self, Error> {
        if hops == 0 {
            return Err(Error::Unsuitable("a chain needs a broker".into()));
        }
        Ok(Self {
            hops: Vec::new(),
            tls: Tls::default(),
            datagrams: false,
            folder: TempDir::new()?,
        })
    }

    /// Only our brokers have one.
    fn status(&self, hop: usize) -> Result<Option<Status>, Error> {
        let broker @ Endpoint::Bfsiena(_) = self.hops[hop].1.clone() else { return Ok(None) };
        let route = self.route();
        let ask = async move { Ok(Some(route.client(&broker).await?.status().await?)) };
        Lane::start("status")?.run(ask)
    }

    fn await_tree(&self, hop: usize) -> Result<(), Error> {
        let start = Instant::now();
        while self.status(hop)?.is_some_and(|status| status.tree.len() + 1 < self.hops.len()) {
            if start.elapsed() > PATIENCE {
                return Err(Error::Setup("the brokers did not link up".into()));
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    fn with_lone_nats(mut self, settings: &str) -> Result<Self, Error> {
        let server = self.start_nats("alone", settings)?;
        let endpoint = nats_endpoint(&server)?;
        self.hops.push((server, endpoint));
        Ok(self)
    }

    /// Its limits stay at their defaults, which the rig's window keeps well clear of.
    fn start_nats(&self, name: &str, settings: &str) -> Result<Process, Error> {
        let file = self.folder.path().join(name);
        fs::write(&file, format!("host: 127.0.0.1\nport: -1\n{settings}\n"))?;
        Process::start(nats_server().arg("--config").arg(file))
    }
}

fn nats_server() -> Command {
    // Debian installs it outside an ordinary user's path.
    let mut path = std::env::var_os("PATH").unwrap_or_default();
    path.push(":/usr/sbin");
    let mut command = Command::new("nats-server");
    command.env("PATH", path);
    command
}

fn nats_endpoint(server: &Process) -> Result<Endpoint, Error> {
    server.word_after("Listening for client connections on ").map(Endpoint::Nats)
}
