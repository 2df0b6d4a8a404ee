//! Brokers and clients on made-up wires, in virtual time. A seed decides everything.

mod workers;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use bfsiena_broker::access::Gate;
use bfsiena_broker::node::{self, Lane, Node, Port};
use bfsiena_broker::store::Recovered;
use bfsiena_broker::{Access, Address, Config};
use bfsiena_client::session;
use bfsiena_client::status::Status;
use bfsiena_wire::Now;
use bytes::BytesMut;

use self::workers::{Worker, Workers};
use crate::app::App;
use crate::disk::{Disk, Faults};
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

/// Faults.
impl World {
    pub fn start(&mut self, host: usize) {
        self.serial += 1;
        let (now, seed) = (self.clock(host), self.rng.u64(..));
        tracing::info!(now = ?self.now, host, run = self.serial, "start");
        let this = &mut self.hosts[host];
        let name = format!("b{host}");
        let data = this.disk.clone().map(|disk| {
            this.runs.push(self.serial);
            let found = Recovered::read(Arc::new(disk)).unwrap();
            found.open(&name, self.disk_rng.u64(..), this.config.retention(true)).unwrap()
        });
        let node = this.node.insert(Node::new(&name, this.config.clone(), seed, now, data));
        node.reload(now, Gate::new(&this.config.access).unwrap());
        this.run = self.serial;
        this.frozen_until = Duration::ZERO;
        this.is_shut_down = false;
        self.run_hosts.insert(self.serial, host);
        self.plan(Duration::ZERO, Action::Tick { host, run: self.serial });
    }

    /// A killed process closes its sockets, and its writes stay. A host that loses power does
    /// neither. Either may be in the middle of a commit or a save.
    pub fn crash(&mut self, host: usize, closes_sockets: bool) {
        tracing::info!(now = ?self.now, host, closes_sockets, "crash");
        let now = self.clock(host);
        let Host { node, disk, workers, .. } = &mut self.hosts[host];
        let mut workers = std::mem::take(workers);
        if let (Some(node), Some(disk)) = (node.take(), disk) {
            let status = node.status(now);
            if status.journal.events == 0 && !node.is_stopped() {
                self.died_empty.insert(status.name);
            }
            let operations_left = Some(self.disk_rng.u32(..8));
            disk.set(Faults { operations_left, ..Faults::default() });
            workers.crash(&node, now);
            disk.set(Faults::default());
            if !closes_sockets {
                disk.lose_power(&mut self.disk_rng);
            }
        }
        for (wire, side) in std::mem::take(&mut self.hosts[host].ports).into_keys() {
            self.wires.entry(wire).and_modify(|wire| wire.is_dead |= !closes_sockets);
            self.close(wire, side);
        }
    }

    /// Gives a host new access rules, now and for its later runs.
    pub fn reload(&mut self, host: usize, access: Access) {
        let gate = Gate::new(&access).unwrap();
        self.hosts[host].config.access = access;
        self.hosts[host].node.as_ref().inspect(|node| node.reload(self.clock(host), gate));
        self.pump(Party::Host(host));
    }

    pub fn shut_down(&mut self, host: usize) {
        tracing::info!(now = ?self.now, host, "shut down");
        self.hosts[host].is_shut_down = true;
        self.hosts[host].node.as_ref().inspect(|node| node.shut_down(self.clock(host)));
        self.pump(Party::Host(host));
    }

    /// Loses what is in flight, and tells the given sides that the connection is gone.
    pub fn cut(&mut self, wire: usize, told: &[usize]) {
        let ends = self.wires.get(&wire).map(|wire| wire.ends.each_ref().map(|end| end.party));
        tracing::info!(now = ?self.now, ?ends, ?told, "cut");
        self.wires.entry(wire).and_modify(|wire| wire.is_dead = true);
        told.iter().for_each(|&side| self.close(wire, side));
    }

    /// Holds back everything between two sets of hosts, as TCP does while packets are dropped.
    pub fn split(&mut self, side: BTreeSet<usize>, duration: Duration) {
        tracing::info!(now = ?self.now, ?side, ?duration, "split");
        self.partition = (side, self.now + duration);
        for wire in self.wires.values_mut() {
            if let [Party::Host(a), Party::Host(b)] = wire.ends.each_ref().map(|end| end.party)
                && self.partition.0.contains(&a) != self.partition.0.contains(&b)
            {
                wire.stalled_until = wire.stalled_until.max(self.partition.1);
            }
        }
    }

    /// The newest sound wire between two parties.
    #[cfg(test)]
    pub fn wire_between(&self, a: Party, b: Party) -> Option<usize> {
        let joins =
            |wire: &Wire| [a, b].iter().all(|&p| wire.ends.iter().any(|end| end.party == p));
        self.wires
            .iter()
            .rfind(|(_, wire)| wire.is_sound(self.now) && joins(wire))
            .map(|(&id, _)| id)
    }
}

/// The machinery.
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

    fn dial(&mut self, host: usize, dial: usize) {
        let (peer, now) = (self.hosts[host].peers[dial], self.clock(host));
        let (side, until) = &self.partition;
        let is_apart = self.now < *until && side.contains(&host) != side.contains(&peer);
        let wire = if is_apart || self.hosts[host].node.is_none() {
            None
        } else {
            self.connect(Party::Host(host), peer)
        };
        let Host { node: Some(node), ports, .. } = &mut self.hosts[host] else { return };
        match wire {
            Some(wire) => drop(ports.insert((wire, 0), node.dialed(now, dial))),
            None => node.dial_failed(now, dial, "no route"),
        }
    }

    fn connect(&mut self, from: Party, host: usize) -> Option<usize> {
        let port = self.hosts[host].node.as_ref()?.accepted(
            self.clock(host),
            format!("{from:?}"),
            Default::default(),
        );
        let parties = [from, Party::Host(host)];
        let quality = (self.quality)(&mut self.rng, parties);
        self.serial += 1;
        let id = self.serial as usize;
        self.wires.insert(id, Wire::new(parties, quality, self.now));
        self.hosts[host].ports.insert((id, 1), port);
        Some(id)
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

    fn arrive(&mut self, id: usize, side: usize, party: Party) {
        while self.may_read(party, (id, side))
            && let Some(wire) = self.wires.get_mut(&id)
            && let Some(is_data) = wire.arrive(side, self.now)
        {
            let mut input = std::mem::take(&mut wire.ends[side].input);
            let goes_on = match party {
                _ if !is_data || !wire.ends[side].is_open => false,
                Party::App(app) => self.apps[app].receive(&mut input, self.now),
                Party::Host(host) => {
                    self.receive(host, (id, side), &mut input);
                    true
                }
            };
            self.wires.entry(id).and_modify(|wire| wire.ends[side].input = input);
            if !goes_on {
                self.close(id, side);
            }
        }
        // Its sender may have been waiting for room.
        if let Some(wire) = self.wires.get(&id) {
            self.transmit(id, 1 - side, wire.ends[1 - side].party);
        }
    }

    fn receive(&mut self, host: usize, end: (usize, usize), input: &mut BytesMut) {
        let now = self.clock(host);
        let Host { node, ports, workers, job_time, .. } = &mut self.hosts[host];
        let (node, port) = (node.as_ref().unwrap(), ports.get_mut(&end).unwrap());
        self.inputs_during_jobs += usize::from(workers.have_job());
        node.receive(now, port, input);
        self.waits += usize::from(port.is_waiting());
        // As if a worker were sometimes quicker than the thread that has read.
        if port.has_left_jobs() && job_time.is_none() && self.disk_rng.u8(..4) > 0 {
            node.match_some(|| now);
        }
    }

    /// A connection is not read while its message waits. After that, the input that is left goes first.
    fn may_read(&mut self, party: Party, end: (usize, usize)) -> bool {
        let Party::Host(host) = party else { return true };
        while let Host { node: Some(node), ports, .. } = &self.hosts[host]
            && let Some(port) = ports.get(&end).filter(|port| port.is_waiting())
        {
            if node.poll_turn(port.id(), Waker::noop()).is_pending() {
                return false;
            }
            let mut input =
                std::mem::take(&mut self.wires.get_mut(&end.0).unwrap().ends[end.1].input);
            self.receive(host, end, &mut input);
            self.wires.get_mut(&end.0).unwrap().ends[end.1].input = input;
        }
        true
    }

    /// One side drops its socket.
    fn close(&mut self, id: usize, side: usize) {
        let Some(wire) = self.wires.get_mut(&id).filter(|wire| wire.ends[side].is_open) else {
            return;
        };
        wire.ends[side].is_open = false;
        let (party, due) = (wire.ends[side].party, wire.send(side, None, self.now));
        if !wire.ends[1 - side].is_open {
            self.wires.remove(&id);
        }
        self.plan(due - self.now, Action::Arrive { wire: id, side: 1 - side });
        match party {
            Party::App(app) => {
                self.apps[app].attached = None;
                self.apps[app].session.disconnected("closed".into());
            }
            Party::Host(host) => {
                if let Some(port) = self.hosts[host].ports.remove(&(id, side)) {
                    let node = self.hosts[host].node.as_ref().unwrap();
                    node.disconnected(self.clock(host), port.id(), "closed".into());
                    self.pump(party);
                }
            }
        }
    }

    /// Writes what a party has to write, and plans its put-off work for a little later.
    fn pump(&mut self, party: Party) {
        let host = match party {
            Party::Host(host) => host,
            Party::App(app) => {
                return self.apps[app]
                    .attached
                    .map_or((), |(wire, _)| self.transmit(wire, 0, party));
            }
        };
        for (wire, side) in self.hosts[host].ports.keys().copied().collect::<Vec<_>>() {
            self.transmit(wire, side, party);
            if let Host { node: Some(node), ports, .. } = &self.hosts[host]
                && let Some(port) = ports.get(&(wire, side)).filter(|port| port.is_waiting())
                && node.poll_turn(port.id(), Waker::noop()).is_ready()
            {
                self.plan(Duration::ZERO, Action::Arrive { wire, side });
            }
        }
        self.wake_workers(host);
        let Host { node: Some(node), is_work_planned, .. } = &mut self.hosts[host] else { return };
        if !*is_work_planned && node.poll_work(Waker::noop()).is_ready() {
            *is_work_planned = true;
            let delay = Duration::from_micros(self.rng.u64(1..500));
            self.plan(delay, Action::Work { host });
        }
    }

    fn transmit(&mut self, id: usize, side: usize, party: Party) {
        if self
            .wires
            .get(&id)
            .is_none_or(|wire| !wire.ends[side].is_open || !wire.takes_writes(side))
        {
            return;
        }
        let mut chunks = VecDeque::new();
        let poll = match party {
            Party::App(app) => {
                self.apps[app].session.poll_transmit(Waker::noop(), &mut chunks).map(|()| true)
            }
            Party::Host(host) => {
                self.hosts[host].ports[&(id, side)].transmitter().poll(Waker::noop(), &mut chunks)
            }
        };
        while let Some(mut chunk) = chunks.pop_front() {
            // Frames arrive in pieces, and a break may fall between any two.
            if chunk.len() > 16 << 10 || chunk.len() > 1 && self.rng.u8(..8) == 0 {
                chunks.push_front(chunk.split_off(self.rng.usize(1..chunk.len().min(16 << 10))));
            }
            if let Some(tap) = &mut self.tap {
                tap.hear(
                    self.now,
                    (id, side),
                    [party, self.wires[&id].ends[1 - side].party],
                    &chunk,
                );
            }
            let due = self.wires.get_mut(&id).unwrap().send(side, Some(chunk), self.now);
            self.plan(due - self.now, Action::Arrive { wire: id, side: 1 - side });
        }
        if poll == Poll::Ready(false) {
            self.close(id, side);
        }
    }
}
