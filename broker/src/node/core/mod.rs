//! Joins the parts of a broker. Only this knows them all: it sends each input to the part that it
//! concerns, and what that gives back to the next.

mod admission;
mod calls;
mod chores;
mod control;
mod durables;
mod flow;
mod jobs;
mod status;
mod turns;

use std::task::Waker;
use std::time::Duration;

use bfsiena_routing::router::Router;
use bfsiena_routing::topology::MAX_BROKERS;
use bfsiena_wire::{JournalId, Now, Text};

pub use self::admission::{AdmissionError, confine};
use self::calls::Calls;
pub use self::calls::Taker;
pub use self::chores::Chores;
pub use self::control::Control;
use self::flow::Passage;
pub use self::jobs::{Done, Job, Lane};
use self::turns::Turns;
use crate::Config;
use crate::node::accounts::Accounts;
use crate::node::claims::{Claims, Context};
use crate::node::edge::Edge;
use crate::node::egress::{ConnectionId, Transmitter};
use crate::node::home::Home;
use crate::node::log::Log;
use crate::node::matcher::Matcher;
use crate::node::overlay::{Memory, Net, Tables};
use crate::store::Opened;

pub struct Core {
    pub net: Net,
    tables: Tables,
    memory: Memory,
    log: Log,
    matcher: Matcher<Passage>,
    edge: Edge,
    home: Home,
    claims: Claims,
    accounts: Accounts,
    calls: Calls,
    turns: Turns,
    clock: chores::Clock,
    life: Life,
    events_matched: u64,
    /// A replay or a held publisher may be able to go on.
    may_go_on: bool,
    /// Whether a step of an inquiry is being taken. They go one at a time.
    is_inquiring: bool,
}

#[derive(PartialEq)]
enum Life {
    Running,
    Draining { until: Duration },
    Stopped,
}

/// Borrows what claims work with, beside the claims themselves.
macro_rules! context {
    ($core:expr) => {
        &mut $crate::node::claims::Context {
            net: &mut $core.net,
            tables: &mut $core.tables,
            log: &mut $core.log,
            home: &mut $core.home,
        }
    };
}
use context;

impl Core {
    pub fn new(
        name: Text,
        config: Config,
        rng: fastrand::Rng,
        now: Now,
        data: Option<&Opened>,
    ) -> Self {
        let mut net = Net::new(name, config, rng, now);
        let store = data.map(|data| data.store.clone());
        let id = store.as_ref().map_or_else(|| JournalId(net.rng.u64(..)), |store| store.id);
        // The new id must be on disk before anyone holds a cursor under it.
        let committed = store.as_ref().map(|store| store.commit(&[], now.unix_us));
        let capacity_bytes = net.config.retention(store.is_some()).bytes;
        let mut log = Log::new(net.name.clone(), id, capacity_bytes, store);
        committed.into_iter().for_each(|outcome| log.finish_commit(outcome));

        let edge = Edge::new(&mut net, log.journal(), data);
        let memory = data.map(|data| Memory::restore(&mut net, &data.documents));
        let mut matcher =
            Matcher::new(Router::new(net.me, net.config.routing), net.config.allowance);
        let mut tables = Tables::new(net.me);
        let mut home = Home::default();
        let mut claims = Claims::default();
        if let Some(data) = data {
            let cx =
                &mut Context { net: &mut net, tables: &mut tables, log: &mut log, home: &mut home };
            claims.restore(cx, matcher.change(), data);
        }
        Self {
            net,
            tables,
            memory: memory.unwrap_or_default(),
            log,
            matcher,
            edge,
            home,
            claims,
            accounts: Accounts::default(),
            calls: Calls::default(),
            turns: Turns::default(),
            clock: chores::Clock::default(),
            life: Life::Running,
            events_matched: 0,
            may_go_on: false,
            is_inquiring: false,
        }
    }

    pub fn is_running(&self) -> bool {
        self.life == Life::Running
    }

    /// Whether it has stopped, but for connections that are taking their last bytes.
    pub fn has_finished(&self) -> bool {
        self.life == Life::Stopped
    }

    /// Strangers are few and brief, unless someone opens connections and says nothing.
    pub fn accept(&mut self, remote: String) -> (ConnectionId, Transmitter) {
        let (id, transmitter) = self.net.egress.open(remote);
        if self.net.egress.len() > self.net.config.max_connections.saturating_add(MAX_BROKERS) {
            self.net.egress.refuse(id, "the broker has too many connections");
        }
        (id, transmitter)
    }

    /// Collects the wakers of the connections that can go on writing or reading.
    pub fn take_wakers(&mut self, wakers: &mut impl Extend<Waker>) {
        self.net.egress.take_wakers(wakers);
        self.turns.take_wakers(wakers);
    }
}
