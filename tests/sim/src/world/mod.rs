//! Brokers and clients on made-up wires, in virtual time. A seed decides everything.

mod connections;
mod faults;
mod workers;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::time::Duration;

use bfsiena_broker::node::{self, Lane, Node, Port};
use bfsiena_broker::{Address, Config};
use bfsiena_client::session;
use bfsiena_client::status::Status;
use bfsiena_wire::Now;

use self::workers::{Worker, Workers};
use crate::app::App;
use crate::disk::Disk;
use crate::tap::Tap;
use crate::wire::{Party, Quality, Wire};

/// The wall clock at the start.
const EPOCH_US: u64 = 1_800_000_000_000_000;

pub struct World {
    pub rng: fastrand::Rng,
    /// For all that concerns disks.
    pub disk_rng: fastrand::Rng,
    pub now: Duration,
    pub hosts: Vec<Host>,
    pub apps: Vec<App>,
    pub wires: BTreeMap<usize, Wire>,
    /// Connections between these hosts and the rest get nowhere until the time has come.
    pub partition: (BTreeSet<usize>, Duration),
    /// Chooses the quality of each new wire.
    pub quality: fn(&mut fastrand::Rng, [Party; 2]) -> Quality,
    pub tap: Option<Tap>,
    /// Since when the network has been whole and quiet, with no fault to come.
    pub peace_since: Option<Duration>,
    /// The longest time for which some broker was down or could not reach all others.
    pub longest_outage: Duration,
    /// When all brokers had first met.
    pub first_whole_at: Duration,
    /// Whether a file is beyond repair that held the durable subscription, or named its home.
    pub has_lost_durable: bool,
    /// The brokers that have been killed with a journal on disk that had no event. If it had been
    /// announced, nobody can know that it had none.
    pub died_empty: BTreeSet<String>,
    /// How often bytes have come to a broker while its disk had a job.
    pub inputs_during_jobs: usize,
    /// How often a connection has waited for its turn.
    pub waits: usize,
    /// How many jobs the workers of each lane have run.
    pub jobs: BTreeMap<Lane, usize>,
    /// The host of every run that there has been.
    run_hosts: BTreeMap<u64, usize>,
    agenda: BinaryHeap<Reverse<(Duration, u64, Action)>>,
    serial: u64,
}

pub struct Host {
    pub config: Config,
    /// The hosts that `config.peers` stand for.
    pub peers: Vec<usize>,
    pub node: Option<Node>,
    /// Tells the runs of brokers apart, over all hosts.
    pub run: u64,
    pub disk: Option<Disk>,
    /// The runs whose events its disk should have.
    pub runs: Vec<u64>,
    /// Whether its disk has ever been put back to a backup.
    pub was_restored: bool,
    /// Whether its disk has ever been made full, or set to fail a sync.
    pub has_had_bad_disk: bool,
    /// Whether its latest run was asked to shut down.
    pub is_shut_down: bool,
    pub frozen_until: Duration,
    pub clock_error_us: i64,
    /// How long each job takes that is not the disk's, if not next to no time.
    pub job_time: Option<Duration>,
    ports: BTreeMap<(usize, usize), Port>,
    is_work_planned: bool,
    workers: Workers,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Action {
    Tick { host: usize, run: u64 },
    Work { host: usize },
    Step { host: usize, run: u64, worker: Worker },
    Dial { host: usize, run: u64, dial: usize },
    Arrive { wire: usize, side: usize },
    AppTick { app: usize },
}

pub fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Setting up, and looking.
impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: fastrand::Rng::with_seed(seed),
            disk_rng: fastrand::Rng::with_seed(!seed),
            now: Duration::ZERO,
            hosts: Vec::new(),
            apps: Vec::new(),
            wires: BTreeMap::new(),
            partition: Default::default(),
            quality: |_, _| Quality { delay: ms(1), bytes_per_second: 1 << 30 },
            tap: None,
            peace_since: None,
            longest_outage: Duration::ZERO,
            first_whole_at: Duration::MAX,
            has_lost_durable: false,
            died_empty: BTreeSet::new(),
            inputs_during_jobs: 0,
            waits: 0,
            jobs: BTreeMap::new(),
            run_hosts: BTreeMap::new(),
            agenda: BinaryHeap::new(),
            serial: 0,
        }
    }

    /// Adds a host that dials `peers`, each with a cost. It is not started.
    pub fn add_host(&mut self, mut config: Config, peers: &[(usize, u32)]) -> usize {
        for &(peer, cost) in peers {
            let address: Address = format!("b{peer}:1").parse().unwrap();
            config.peers.push_mut(address.into()).cost = cost;
        }
        self.hosts.push(Host {
            config,
            peers: peers.iter().map(|&(peer, _)| peer).collect(),
            node: None,
            run: 0,
            disk: None,
            runs: Vec::new(),
            was_restored: false,
            has_had_bad_disk: false,
            is_shut_down: false,
            frozen_until: Duration::ZERO,
            clock_error_us: 0,
            job_time: None,
            ports: BTreeMap::new(),
            is_work_planned: false,
            workers: Workers::default(),
        });
        self.hosts.len() - 1
    }

    /// Adds a client that connects to one of `hosts`, and fails over among them.
    pub fn add_app(&mut self, hosts: Vec<usize>) -> usize {
        self.add_app_as(None, hosts)
    }

    /// The same, for a client that logs in as a user.
    pub fn add_app_as(&mut self, user: Option<String>, hosts: Vec<usize>) -> usize {
        let app = self.apps.len();
        self.apps.push(App::new(app, hosts, user));
        let delay = ms(self.rng.u64(..50));
        self.plan(delay, Action::AppTick { app });
        app
    }

    pub fn status(&self, host: usize) -> Option<Status> {
        Some(self.hosts[host].node.as_ref()?.status(self.clock(host)))
    }

    pub fn host_of(&self, run: u64) -> usize {
        self.run_hosts[&run]
    }

    pub fn has_restarted(&self, host: usize) -> bool {
        self.run_hosts.values().filter(|&&other| other == host).count() > 1
    }

    /// Whether a running broker is that run, or has its events on its disk.
    pub fn has_journal_of(&self, run: u64) -> bool {
        let host = &self.hosts[self.host_of(run)];
        host.node.is_some() && (host.run == run || host.runs.contains(&run))
    }

    /// Lets a client act.
    pub fn with_app<T>(&mut self, app: usize, act: impl FnOnce(&mut App, Duration) -> T) -> T {
        self.apps[app].now = self.now;
        let result = act(&mut self.apps[app], self.now);
        self.pump(Party::App(app));
        result
    }

    pub fn run_for(&mut self, duration: Duration) {
        let end = self.now + duration;
        while let Some(&Reverse((due, _, action))) =
            self.agenda.peek().filter(|next| next.0.0 <= end)
        {
            self.agenda.pop();
            self.now = due;
            self.perform(action);
        }
        self.now = end;
    }

    /// Runs until the condition holds, and returns how long that took.
    pub fn run_until(
        &mut self,
        limit: Duration,
        mut done: impl FnMut(&mut Self) -> bool,
    ) -> Option<Duration> {
        let start = self.now;
        while !done(self) {
            if self.now - start >= limit {
                return None;
            }
            self.run_for(ms(20));
        }
        Some(self.now - start)
    }

    /// Whether any connection has more on its way than its socket takes.
    pub fn is_congested(&self) -> bool {
        let mut sound = self.wires.values().filter(|wire| wire.is_sound(self.now));
        sound.any(|wire| !wire.takes_writes(0) || !wire.takes_writes(1))
    }

    /// Whether every running broker can reach every other.
    pub fn is_whole(&self) -> bool {
        let running = self.hosts.iter().filter(|host| host.node.is_some()).count();
        (0..self.hosts.len())
            .filter_map(|host| self.status(host))
            .all(|s| s.brokers.len() == running)
    }
}

/// The agenda.
impl World {
    fn clock(&self, host: usize) -> Now {
        let unix_us = EPOCH_US + self.now.as_micros() as u64;
        Now {
            uptime: self.now,
            unix_us: unix_us.saturating_add_signed(self.hosts[host].clock_error_us),
        }
    }

    fn plan(&mut self, delay: Duration, action: Action) {
        self.serial += 1;
        self.agenda.push(Reverse((self.now + delay, self.serial, action)));
    }

    fn perform(&mut self, action: Action) {
        let (party, stalled_until) = match action {
            Action::Tick { host, run }
            | Action::Dial { host, run, .. }
            | Action::Step { host, run, .. }
                if run != self.hosts[host].run =>
            {
                return;
            }
            Action::Tick { host, .. }
            | Action::Dial { host, .. }
            | Action::Work { host }
            | Action::Step { host, .. } => (Party::Host(host), self.now),
            Action::AppTick { app } => (Party::App(app), self.now),
            Action::Arrive { wire, side } => match self.wires.get(&wire) {
                Some(wire) => (wire.ends[side].party, wire.stalled_until),
                None => return,
            },
        };
        let frozen_until = match party {
            Party::Host(host) => self.hosts[host].frozen_until,
            Party::App(app) => self.apps[app].frozen_until,
        };
        if let Some(wait) =
            stalled_until.max(frozen_until).checked_sub(self.now).filter(|w| !w.is_zero())
        {
            return self.plan(wait, action);
        }
        let _span = tracing::debug_span!("at", now = ?self.now, ?party).entered();
        match action {
            Action::Tick { host, .. } => self.tick(host, action),
            Action::Work { host } => {
                self.hosts[host].is_work_planned = false;
                self.hosts[host].node.as_ref().inspect(|node| node.work(self.clock(host)));
            }
            Action::Step { host, worker, .. } => self.step(host, worker),
            Action::Dial { host, dial, .. } => self.dial(host, dial),
            Action::Arrive { wire, side } => self.arrive(wire, side, party),
            Action::AppTick { app } => self.tick_app(app, action),
        }
        self.pump(party);
    }

    fn tick(&mut self, host: usize, again: Action) {
        let Some(node) = &self.hosts[host].node else { return };
        if node.is_stopped() && self.hosts[host].workers.are_idle() {
            return self.crash(host, true);
        }
        // As in the runtime, a node that has stopped only waits for the jobs under way.
        if node.is_stopped() {
            return self.plan(node::TICK, again);
        }
        let chores = node.tick(self.clock(host));
        let ports = self.hosts[host].ports.iter();
        let abandoned = ports.filter(|(_, port)| chores.abandon.contains(&port.id()));
        for (wire, side) in abandoned.map(|(&end, _)| end).collect::<Vec<_>>() {
            self.close(wire, side);
        }
        for dial in chores.dial {
            let delay = ms(self.rng.u64(..5));
            self.plan(delay, Action::Dial { host, run: self.hosts[host].run, dial });
        }
        self.plan(node::TICK, again);
    }

    fn tick_app(&mut self, app: usize, again: Action) {
        self.plan(session::TICK, again);
        if self.apps[app].session.tick().is_err()
            && let Some((wire, _)) = self.apps[app].attached
        {
            self.close(wire, 0);
        }
        if self.apps[app].attached.is_none() {
            let host = self.apps[app].hosts[self.rng.usize(..self.apps[app].hosts.len())];
            if let Some(wire) = self.connect(Party::App(app), host) {
                self.apps[app].attached = Some((wire, self.hosts[host].run));
                self.apps[app].attached_at = self.now;
                self.apps[app].session.connected();
            }
        }
    }
}
