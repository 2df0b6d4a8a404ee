//! A broker without sockets, tasks or a clock: bytes and time go in, bytes come out. The runtime
//! drives it over real connections, and the simulator drives the same code over made-up ones.
//!
//! There are two locks, always taken in this order. Batches read the indexes, so connections match
//! side by side, and hold them until they are numbered and queued under the state's lock. Whatever
//! changes an index therefore falls cleanly between two batches, at a known place in the journal.

mod accounts;
mod admission;
mod calls;
mod chores;
mod documents;
mod durables;
mod edge;
mod edges;
mod flow;
mod groups;
mod home;
mod lanes;
mod matching;
mod net;
mod port;
mod sample;
mod snapshots;
mod state;
mod status;
mod tables;

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use bfsiena_routing::announcer::Announcer;
use bfsiena_routing::router::Router;
use bfsiena_wire::status::Status;
use bfsiena_wire::{BrokerId, Now, ReplyAddress};
use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard, RwLock};
use smallvec::SmallVec;

pub use self::calls::Taker;
pub use self::lanes::{Done, Job, Lane};
use self::matching::Indexes;
pub use self::net::ConnectionId;
pub use self::port::{Errand, Port};
use self::state::{Life, State};
use crate::Config;
use crate::access::{Entrance, Gate};
use crate::store::{Opened, Store};

/// How often [`Node::tick`] must be called.
pub const TICK: Duration = Duration::from_millis(100);

/// One broker.
pub struct Node {
    me: BrokerId,
    indexes: RwLock<Indexes>,
    guarded: Mutex<Guarded>,
    store: Option<Arc<Store>>,
}

struct Guarded {
    state: State,
    worker: Option<Waker>,
    lanes: [Option<Waker>; Lane::ALL.len()],
}

/// What the driver must do after a tick.
#[derive(Default)]
pub struct Chores {
    /// Connect to these of the configured peers, and report with [`Node::dialed`].
    pub dial: Vec<usize>,
    /// Drop these connections, whatever is unwritten, and report with [`Node::disconnected`].
    pub abandon: Vec<ConnectionId>,
}

impl Node {
    /// `seed` is the source of the broker's identity, and must differ from every other's.
    pub fn new(name: &str, config: Config, seed: u64, now: Now, data: Option<Opened>) -> Self {
        let strategy = config.routing;
        let store = data.as_ref().map(|data| data.store.clone());
        let rng = fastrand::Rng::with_seed(seed);
        let mut state = State::new(name.into(), config, rng, now, data.as_ref());
        let me = state.net.me;
        let (router, own) = (Router::new(me, strategy), Announcer::default());
        let mut indexes = Indexes { router, own, is_transit: false };
        data.iter().for_each(|data| state.restore_durables(&mut indexes, &data.documents));
        let guarded = Mutex::new(Guarded { state, worker: None, lanes: Default::default() });
        Self { me, indexes: RwLock::new(indexes), guarded, store }
    }

    /// Someone has connected.
    pub fn accepted(&self, now: Now, remote: String, entrance: Entrance) -> Port {
        Port::new(self.read(now, |state, _| state.accept(remote)), entrance)
    }

    /// An attempt to connect to a peer has succeeded.
    pub fn dialed(&self, now: Now, dial: usize) -> Port {
        Port::new(self.read(now, |state, _| state.net.dialed(dial)), Entrance::default())
    }

    /// An attempt to connect to a peer has failed.
    pub fn dial_failed(&self, now: Now, dial: usize, reason: &str) {
        self.read(now, |State { net, .. }, _| {
            net.dials[dial].failed(reason, now.uptime, &mut net.rng)
        });
    }

    /// A connection is gone.
    pub fn disconnected(&self, now: Now, id: ConnectionId, reason: String) {
        self.read(now, |state, _| state.net.connections.remove(id, reason));
    }

    /// Moves what should be written to a connection into `chunks`. `Ready(false)` means that
    /// nothing will follow.
    pub fn poll_transmit(
        &self,
        id: ConnectionId,
        waker: &Waker,
        chunks: &mut VecDeque<Bytes>,
    ) -> Poll<bool> {
        self.guarded.lock().state.net.connections.poll_transmit(id, waker, chunks)
    }

    /// A connection can carry datagrams. Its driver must then [take](Self::take_datagrams) them
    /// whenever [`poll_transmit`](Self::poll_transmit) is ready, and send them first.
    pub fn allow_datagrams(&self, id: ConnectionId) {
        self.guarded.lock().state.net.connections.allow_datagrams(id);
    }

    /// The datagrams that should be sent on a connection.
    pub fn take_datagrams(&self, id: ConnectionId) -> Vec<Bytes> {
        self.guarded.lock().state.net.connections.take_datagrams(id)
    }

    /// Whether [`work`](Self::work) has anything to do. If not, `waker` is woken when it has.
    pub fn poll_work(&self, waker: &Waker) -> Poll<()> {
        let (indexes, mut guarded) = (self.indexes.read(), self.guarded.lock());
        if guarded.state.has_work(&indexes) {
            return Poll::Ready(());
        }
        guarded.worker = Some(waker.clone());
        Poll::Pending
    }

    /// Does a short slice of the work that was put off: replays, clean-ups, acknowledgements.
    pub fn work(&self, now: Now) {
        self.write(now, State::work);
    }

    /// Lets a [`TICK`] pass.
    pub fn tick(&self, now: Now) -> Chores {
        self.write(now, State::tick)
    }

    /// Judges clients and peers by this from now on, also those that are connected.
    pub fn reload(&self, now: Now, gate: Gate) {
        self.read(now, |state, _| state.reload(Arc::new(gate)));
    }

    /// Begins a clean shutdown. Keep driving the node until it [is stopped](Self::is_stopped).
    pub fn shut_down(&self, now: Now) {
        self.read(now, State::shut_down);
    }

    /// Whether a shutdown is complete.
    pub fn is_stopped(&self) -> bool {
        self.guarded.lock().state.is_stopped()
    }

    /// Says who gets the calls whose method the broker does not know. Without one they are refused.
    pub fn refer_calls(&self, taker: Option<Taker>) {
        let state = &mut self.guarded.lock().state;
        state.taker = taker.filter(|_| !state.is_stopped());
    }

    /// Answers a call that was referred, with JSON or with the reason for a refusal.
    pub fn answer(&self, now: Now, to: ReplyAddress, answer: Result<String, String>) {
        self.read(now, |state, _| state.answer(to, answer));
    }

    /// Lets another process have the data folder, once the node has stopped and its lanes ended.
    pub fn release_folder(&self) {
        self.store.iter().for_each(|store| store.close());
    }

    /// The broker's view of itself.
    pub fn status(&self, now: Now) -> Status {
        self.read(now, |state, indexes| state.status(indexes))
    }
}

/// Locks.
impl Node {
    fn read<T>(&self, now: Now, act: impl FnOnce(&mut State, &Indexes) -> T) -> T {
        let (indexes, mut guarded) = (self.indexes.read(), self.lock(now));
        let result = act(&mut guarded.state, &indexes);
        unlock(guarded, &indexes);
        result
    }

    fn write<T>(&self, now: Now, act: impl FnOnce(&mut State, &mut Indexes) -> T) -> T {
        let (mut indexes, mut guarded) = (self.indexes.write(), self.lock(now));
        let result = act(&mut guarded.state, &mut indexes);
        unlock(guarded, &indexes);
        result
    }

    fn lock(&self, now: Now) -> MutexGuard<'_, Guarded> {
        let mut guarded = self.guarded.lock();
        // Threads read the clock before they queue for the lock, so not in order.
        if now.uptime >= guarded.state.net.now.uptime {
            guarded.state.net.now = now;
        }
        guarded
    }
}

/// Ends an input: wakes those who have something to do, once they can have the lock.
fn unlock(mut guarded: MutexGuard<'_, Guarded>, indexes: &Indexes) {
    let mut wakers = SmallVec::<[Waker; 4]>::new();
    guarded.state.settle(indexes);
    guarded.state.net.connections.take_wakers(&mut wakers);
    if guarded.state.has_work(indexes) {
        wakers.extend(guarded.worker.take());
    }
    if guarded.state.edge.journal.store.is_some() {
        let Guarded { state, lanes, .. } = &mut *guarded;
        let due =
            Lane::ALL.into_iter().filter(|&l| state.has_job(l) || state.life == Life::Stopped);
        wakers.extend(due.filter_map(|lane| lanes[lane as usize].take()));
    }
    drop(guarded);
    wakers.into_iter().for_each(Waker::wake);
}

/// The number of ticks in a duration.
fn ticks(duration: Duration) -> u32 {
    (duration.as_millis() / TICK.as_millis()).try_into().unwrap_or(u32::MAX)
}
