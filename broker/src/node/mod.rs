//! A broker without sockets, tasks or a clock: bytes and time go in, bytes come out. The runtime
//! drives it over real connections, and the simulator drives the same code over made-up ones.
//!
//! There are two locks, always taken in this order. Batches read the indexes, so connections match
//! side by side, and hold them until they are numbered and queued under the state's lock. Whatever
//! changes an index therefore falls cleanly between two batches, at a known place in the journal.

mod calls;
mod chores;
mod edge;
mod flow;
mod groups;
mod home;
mod matching;
mod net;
mod state;
mod status;
mod tables;

use std::collections::VecDeque;
use std::task::{Poll, Waker};
use std::time::Duration;

use bfsiena_model::{Filter, MAX_FILTER_BYTES};
use bfsiena_routing::announcer::Announcer;
use bfsiena_routing::router::Router;
use bfsiena_routing::{Normal, table};
use bfsiena_wire::status::Status;
use bfsiena_wire::{
    Answer, Batch, BrokerId, Decoder, Frame, Greeting, LinkMessage, MAX_CHANGE_FILTERS, Now,
    Publish, ToBroker, ToClient, Way,
};
use bytes::{Bytes, BytesMut};
use parking_lot::{Mutex, MutexGuard, RwLock};
use smallvec::SmallVec;

use self::edge::Intake;
use self::matching::{Indexes, Verdict};
pub use self::net::ConnectionId;
use self::net::Role;
use self::state::State;
use crate::Config;

/// How often [`Node::tick`] must be called.
pub const TICK: Duration = Duration::from_millis(100);

/// One broker.
pub struct Node {
    me: BrokerId,
    indexes: RwLock<Indexes>,
    guarded: Mutex<Guarded>,
}

struct Guarded {
    state: State,
    worker: Option<Waker>,
}

/// The reading side of one connection.
pub struct Port {
    id: ConnectionId,
    decoder: Decoder,
    other: Other,
}

enum Other {
    Stranger,
    Client {
        intake: Intake,
        is_held: bool,
    },
    Peer(BrokerId),
    /// The connection is closed, and what still comes is ignored.
    Dismissed,
}

/// What the driver must do after a tick.
#[derive(Default)]
pub struct Chores {
    /// Connect to these of the configured peers, and report with [`Node::dialed`].
    pub dial: Vec<usize>,
    /// Drop these connections, whatever is unwritten, and report with [`Node::disconnected`].
    pub abandon: Vec<ConnectionId>,
}

impl Port {
    /// The connection.
    pub fn id(&self) -> ConnectionId {
        self.id
    }

    fn new(id: ConnectionId) -> Self {
        Self { id, decoder: Decoder::default(), other: Other::Stranger }
    }
}

impl Node {
    /// `seed` is the source of the broker's identity, and must differ from every other's.
    pub fn new(name: &str, config: Config, seed: u64, now: Now) -> Self {
        let strategy = config.routing;
        let state = State::new(name.into(), config, fastrand::Rng::with_seed(seed), now);
        let me = state.net.me;
        let (router, own) = (Router::new(me, strategy), Announcer::default());
        let indexes = RwLock::new(Indexes { router, own, is_transit: false });
        Self { me, indexes, guarded: Mutex::new(Guarded { state, worker: None }) }
    }

    /// Someone has connected.
    pub fn accepted(&self, now: Now, remote: String) -> Port {
        Port::new(self.read(now, |state, _| state.accept(remote)))
    }

    /// An attempt to connect to a peer has succeeded.
    pub fn dialed(&self, now: Now, dial: usize) -> Port {
        Port::new(self.read(now, |state, _| state.net.dialed(dial)))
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

    /// Takes the whole frames off the front of `input`. A bad one closes this connection only.
    pub fn receive(&self, now: Now, port: &mut Port, input: &mut BytesMut) {
        let mut is_heard = false;
        while !matches!(port.other, Other::Dismissed) {
            let outcome = match port.decoder.next(input) {
                Ok(Some(frame)) => self.handle(now, port, frame),
                Ok(None) if is_heard => return,
                // Part of a large frame is a sign of life too.
                Ok(None) => {
                    self.guarded.lock().state.net.connections.hear(port.id);
                    return;
                }
                Err(error) => Err(error.to_string()),
            };
            is_heard = true;
            if let Err(reason) = outcome {
                port.other = Other::Dismissed;
                self.read(now, |state, _| state.net.connections.refuse(port.id, reason));
            }
        }
        input.clear();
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

    /// Begins a clean shutdown. Keep driving the node until it [is stopped](Self::is_stopped).
    pub fn shut_down(&self, now: Now) {
        self.read(now, State::shut_down);
    }

    /// Whether a shutdown is complete.
    pub fn is_stopped(&self) -> bool {
        self.guarded.lock().state.is_stopped()
    }

    /// The broker's view of itself.
    pub fn status(&self, now: Now) -> Status {
        self.read(now, |state, indexes| state.status(indexes))
    }
}

/// Frames. Parsing and matching come before the locks that they do not need.
impl Node {
    fn handle(&self, now: Now, port: &mut Port, frame: Frame) -> Result<(), String> {
        let id = port.id;
        match (&mut port.other, frame) {
            (Other::Client { intake, is_held }, Frame::Publish(publish)) => {
                self.publish(now, id, intake, is_held, publish)
            }
            (&mut Other::Peer(peer), Frame::Batch(batch)) => {
                self.transit(now, (peer, id), batch);
                Ok(())
            }
            (Other::Client { intake, .. }, Frame::ToBroker(message)) => {
                self.serve_client(now, id, intake, message)
            }
            (&mut Other::Peer(peer), Frame::Link(message)) => {
                let normals = match &message {
                    LinkMessage::Table { part, .. } => table::prepare(part),
                    _ => Vec::new(),
                };
                self.write(now, |state, indexes| match state.net.connections.hear(id) {
                    Role::Closed => Ok(()),
                    _ => state.serve_peer(indexes, (peer, id), message, normals),
                })
            }
            (other, Frame::Greeting(greeting)) => self.greet(now, id, other, greeting),
            _ => Err("a frame is out of place on this connection".into()),
        }
    }

    fn greet(
        &self,
        now: Now,
        id: ConnectionId,
        other: &mut Other,
        greeting: Greeting,
    ) -> Result<(), String> {
        *other = match &greeting {
            Greeting::Client(hello) => {
                Other::Client { intake: Intake::new(hello.publisher()), is_held: false }
            }
            Greeting::Broker(hello) => Other::Peer(hello.id),
            _ => Other::Dismissed,
        };
        self.read(now, |state, _| state.greet(id, greeting))
    }

    fn publish(
        &self,
        now: Now,
        id: ConnectionId,
        intake: &mut Intake,
        is_held: &mut bool,
        publish: Publish,
    ) -> Result<(), String> {
        for offer in intake.check(publish, now)? {
            let indexes = self.indexes.read();
            // What is held back must be matched when it is taken, so matching now may be in vain.
            let verdict = (!*is_held).then(|| indexes.at_edge(offer.events()));
            let mut guarded = self.lock(now);
            if guarded.state.net.connections.hear(id) == Role::Client {
                *is_held = !guarded.state.offer(&indexes, id, offer, verdict);
            }
            unlock(guarded, &indexes);
        }
        Ok(())
    }

    fn transit(&self, now: Now, (peer, id): (BrokerId, ConnectionId), batch: Batch) {
        let indexes = self.indexes.read();
        let verdict = match (&batch.excerpt, &batch.header.way) {
            (Some(excerpt), Way::Live(live)) => indexes.in_transit(excerpt.select(), live.stamps),
            (Some(excerpt), Way::Replay(way)) if way.home == self.me => {
                indexes.at_home(excerpt.select())
            }
            _ => Verdict::default(),
        };
        let mut guarded = self.lock(now);
        if guarded.state.net.connections.hear(id) != Role::Closed {
            guarded.state.transit(&indexes, peer, batch, verdict);
        }
        unlock(guarded, &indexes);
    }

    fn serve_client(
        &self,
        now: Now,
        id: ConnectionId,
        intake: &mut Intake,
        message: ToBroker,
    ) -> Result<(), String> {
        let mut parsed = Vec::new();
        match &message {
            ToBroker::Change(change) => {
                let parse = |text: &str| Filter::parse(text).map(|filter| Normal::new(&filter));
                let texts = change.filters.iter().filter_map(|(_, text)| text.as_deref());
                let bytes: usize = texts.clone().map(str::len).sum();
                if change.filters.len() > MAX_CHANGE_FILTERS || bytes > 2 * MAX_FILTER_BYTES {
                    return Err("a change of filters is too large for one frame".into());
                }
                parsed.extend(texts.map(|text| parse(text).map_err(|error| error.to_string())));
            }
            &ToBroker::Advertise { call, ref filter, from } => {
                if let Err(reason) = intake.advertise(filter, from) {
                    let refusal = ToClient::Answer { call, answer: Answer::Refused(reason.into()) };
                    self.read(now, |state, _| state.net.tell(id, &refusal));
                    return Ok(());
                }
            }
            // These may be passed on in a letter, which must fit a frame with room to spare.
            ToBroker::Join(join) if !join.is_within_limits() => {
                return Err("a request to join a group is too large".into());
            }
            ToBroker::Call(call) if !call.is_within_limits() => {
                return Err("a call is too large".into());
            }
            ToBroker::Reply { event, .. } => intake.check_reply(&event.0)?,
            _ => {}
        }
        self.write(now, |state, indexes| {
            if state.net.connections.hear(id) == Role::Client {
                state.serve_client(indexes, id, message, parsed);
            }
        });
        Ok(())
    }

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
    drop(guarded);
    wakers.into_iter().for_each(Waker::wake);
}

/// The number of ticks in a duration.
fn ticks(duration: Duration) -> u32 {
    (duration.as_millis() / TICK.as_millis()).try_into().unwrap_or(u32::MAX)
}
