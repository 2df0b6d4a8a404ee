//! Brokers in a row on loopback, each a process.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use bfsiena_client::Tls;
use bfsiena_client::status::Status;
use bfsiena_routing::router::Strategy;
use bfsiena_transport::authority::issue_for_loopback;
use tempfile::TempDir;

use super::lane::Lane;
use super::process::Process;
use super::{Clients, Endpoint, Error, Rig, Route, Traffic};

const PATIENCE: Duration = Duration::from_secs(15);

/// The shape of a chain of our brokers. All other settings are the defaults.
#[derive(Clone, Debug)]
pub struct Layout {
    /// At least one.
    pub brokers: usize,
    /// Of clients and links alike.
    pub transport: Transport,
    /// What the first broker stamps.
    pub strategy: Strategy,
    /// Where each broker gets a data folder, which is removed with the chain. With none, the
    /// journals are in memory.
    pub data: Option<PathBuf>,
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
    /// It comes after the hops, so that they have ended when it is removed.
    folder: TempDir,
    data: Option<TempDir>,
}

impl Layout {
    /// So many brokers in memory, with the default transport and strategy.
    pub fn of(brokers: usize) -> Self {
        Self { brokers, transport: Transport::default(), strategy: Strategy::default(), data: None }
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
        if layout.brokers == 0 {
            return Err(Error::Unsuitable("a chain needs a broker".into()));
        }
        let mut chain = Self {
            hops: Vec::new(),
            tls: Tls::default(),
            datagrams: layout.transport == Transport::Datagrams,
            folder: TempDir::new()?,
            data: layout.data.map(TempDir::new_in).transpose()?,
        };
        let mut previous = None::<String>;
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
            if let Some(data) = &chain.data {
                command.arg("--data").arg(data.path().join(&name));
            }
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

    /// Servers of another kind, from the publisher's to the subscribers', with their files.
    ///
    /// # Panics
    ///
    /// If there is none.
    pub fn of_others(hops: Vec<(Process, Endpoint)>, folder: TempDir) -> Self {
        assert!(!hops.is_empty(), "a chain needs a server");
        Self { hops, tls: Tls::default(), datagrams: false, folder, data: None }
    }

    /// The resident memory of each broker.
    pub fn resident_bytes(&self) -> Result<Vec<u64>, Error> {
        self.hops.iter().map(|(process, _)| process.resident_bytes()).collect()
    }

    /// From the first broker to the last.
    pub fn route(&self) -> Route {
        self.route_to(self.hops.len() - 1)
    }

    /// From the first broker to the one that is so many hops from it.
    ///
    /// # Panics
    ///
    /// If the chain is not that long.
    pub fn route_to(&self, hop: usize) -> Route {
        Route {
            from: self.hops[0].1.clone(),
            to: self.hops[hop].1.clone(),
            tls: self.tls.clone(),
            datagrams: self.datagrams,
            // Nobody else uses these servers, so the subject can be as short as any.
            subject: "b".into(),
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
    pub fn load(&self, traffic: &Traffic, clients: Clients) -> Result<Rig, Error> {
        let rig = Rig::connect(&self.route(), traffic, clients)?;
        self.expect_filters(traffic.filters.len())?;
        Ok(rig)
    }

    /// Fails if the first broker is ours, and holds fewer filters.
    pub fn expect_filters(&self, expected: usize) -> Result<(), Error> {
        match self.status(0)?.map(|status| status.filters + status.remote_filters) {
            Some(held) if held < expected as u64 => {
                Err(Error::Setup(format!("the first broker holds {held} of {expected} filters")))
            }
            _ => Ok(()),
        }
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
}
