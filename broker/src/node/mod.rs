//! A broker without sockets, tasks or a clock: bytes and time go in, and bytes and jobs come out.
//! The runtime drives it over real connections, and the simulator drives the same code over made-up
//! ones. `docs/architecture.md` has a map of its parts.
//!
//! It has one lock, which is held only to keep books. Whatever may take long is a [`Job`], and each
//! connection's [`Transmitter`] has a lock of its own.

mod accounts;
mod backlog;
mod claims;
mod core;
mod edge;
mod egress;
mod groups;
mod home;
mod log;
mod matcher;
mod outlet;
mod overlay;
mod port;
mod queue;
mod ticks;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Poll, Waker};

use bfsiena_wire::status::Status;
use bfsiena_wire::{Answer, Now, ReplyAddress};
use parking_lot::Mutex;
use smallvec::SmallVec;

use self::core::Core;
pub use self::core::{Chores, Done, Job, Lane, Taker};
pub use self::egress::{ConnectionId, Transmitter};
pub use self::port::{Errand, Port};
pub use self::ticks::TICK;
use crate::Config;
use crate::access::{Entrance, Gate};
use crate::store::{Opened, Store};

/// A thread that has read batches matches so many before it leaves the rest to workers.
const INLINE_JOBS: usize = 16;
/// Less than this is matched sooner than another thread is woken.
const WORTH_SHARING_BYTES: usize = 96 << 10;

/// One broker.
pub struct Node {
    shared: Mutex<Shared>,
    store: Option<Arc<Store>>,
    /// Whether an invariant has failed. Nothing that the node says could then be trusted.
    is_broken: AtomicBool,
}

struct Shared {
    core: Core,
    /// Whoever waits for work, and for a job in each lane.
    worker: Option<Waker>,
    lanes: [Vec<Waker>; Lane::ALL.len()],
}

/// Whether the thread of an input goes on to match what that leaves.
#[derive(Clone, Copy, PartialEq)]
enum Attendance {
    Attended,
    Unattended,
}

impl Node {
    /// `seed` is the source of the broker's identity, and must differ from every other's.
    pub fn new(name: &str, config: Config, seed: u64, now: Now, data: Option<Opened>) -> Self {
        let core =
            Core::new(name.into(), config, fastrand::Rng::with_seed(seed), now, data.as_ref());
        Self {
            shared: Mutex::new(Shared { core, worker: None, lanes: Default::default() }),
            store: data.map(|data| data.store),
            is_broken: AtomicBool::new(false),
        }
    }

    /// Someone has connected.
    pub fn accepted(&self, now: Now, remote: String, entrance: Entrance) -> Port {
        Port::new(self.input(now, |core| core.accept(remote)), entrance)
    }

    /// An attempt to connect to a peer has succeeded.
    pub fn dialed(&self, now: Now, dial: usize) -> Port {
        Port::new(self.input(now, |core| core.net.dialed(dial)), Entrance::default())
    }

    /// An attempt to connect to a peer has failed.
    pub fn dial_failed(&self, now: Now, dial: usize, reason: &str) {
        self.input(now, |Core { net, .. }| {
            net.dials[dial].failed(reason, now.uptime, &mut net.rng)
        });
    }

    /// A connection is gone.
    pub fn disconnected(&self, now: Now, id: ConnectionId, reason: String) {
        self.input(now, |core| core.net.egress.remove(id, reason));
    }

    /// Whether [`work`](Self::work) has anything to do. If not, `waker` is woken when it has.
    pub fn poll_work(&self, waker: &Waker) -> Poll<()> {
        let mut shared = self.shared.lock();
        if shared.core.has_work() {
            return Poll::Ready(());
        }
        shared.worker = Some(waker.clone());
        Poll::Pending
    }

    /// Does a short slice of the work that was put off: replays, clean-ups, acknowledgements.
    pub fn work(&self, now: Now) {
        self.input(now, Core::work);
    }

    /// Lets a [`TICK`] pass.
    pub fn tick(&self, now: Now) -> Chores {
        self.input(now, Core::tick)
    }

    /// Judges clients and peers by this from now on, also those that are connected.
    pub fn reload(&self, now: Now, gate: Gate) {
        self.input(now, |core| core.reload(Arc::new(gate)));
    }

    /// Begins a clean shutdown. Keep driving the node until it [is stopped](Self::is_stopped).
    pub fn shut_down(&self, now: Now) {
        self.input(now, Core::shut_down);
    }

    /// Whether a shutdown is complete.
    pub fn is_stopped(&self) -> bool {
        let core = &self.shared.lock().core;
        core.has_finished() && core.net.egress.len() == 0
    }

    /// Says who gets the calls whose method the broker does not know. Without one they are refused.
    pub fn refer_calls(&self, taker: Option<Taker>) {
        self.shared.lock().core.refer_calls(taker);
    }

    /// Answers a call that was referred.
    pub fn answer(&self, now: Now, to: ReplyAddress, answer: Answer) {
        self.input(now, |core| core.answer(to, answer));
    }

    /// Lets another process have the data folder, once the node has stopped and its jobs ended.
    pub fn release_folder(&self) {
        self.store.iter().for_each(|store| store.close());
    }

    /// The broker's view of itself.
    pub fn status(&self, now: Now) -> Status {
        self.input(now, |core| core.view().status())
    }
}

/// Jobs.
impl Node {
    /// Whether a lane has a job.
    pub fn has_job(&self, lane: Lane) -> bool {
        self.shared.lock().core.has_job(lane)
    }

    /// The next job of a lane. It must be [completed](Self::complete).
    pub fn take_job(&self, lane: Lane) -> Option<Job> {
        let mut shared = self.shared.lock();
        let job = self.guard(|| shared.core.take_job(lane));
        self.unlock(shared, Attendance::Attended);
        job
    }

    /// The same, but if there is none, `waker` is woken when there is. `Ready(None)` means that
    /// there never will be.
    pub fn poll_job(&self, lane: Lane, waker: &Waker) -> Poll<Option<Job>> {
        let mut shared = self.shared.lock();
        let job = self.guard(|| shared.core.take_job(lane));
        let is_ready = job.is_some() || shared.core.has_finished();
        if !is_ready {
            shared.lanes[lane as usize].push(waker.clone());
        }
        self.unlock(shared, Attendance::Attended);
        if is_ready { Poll::Ready(job) } else { Poll::Pending }
    }

    /// Takes what a job has come to.
    pub fn complete(&self, now: Now, done: Done) {
        self.input(now, |core| core.complete(done));
    }

    /// Runs and completes a job.
    pub fn run(&self, job: Job, clock: impl Fn() -> Now) {
        let done = self.guard(|| job.run(clock()));
        self.complete(clock(), done);
    }

    /// Matches a few of the batches that wait, on the thread that has just read them.
    pub fn match_some(&self, clock: impl Fn() -> Now) {
        let mut next = self.take_job(Lane::Match);
        for left in (0..INLINE_JOBS).rev() {
            let Some(job) = next.take() else { return };
            let now = clock();
            let done = self.guard(|| job.run(now));
            if left == 0 {
                return self.complete(now, done);
            }
            let complete = |core: &mut Core| core.complete(done);
            self.input_then(now, Attendance::Attended, complete, |core| {
                next = core.take_job(Lane::Match);
            });
        }
    }
}

/// The lock.
impl Node {
    fn input<T>(&self, now: Now, act: impl FnOnce(&mut Core) -> T) -> T {
        self.input_then(now, Attendance::Unattended, act, |_| {})
    }

    /// Gives the core an input, lets it settle, and `then` has a last look before the lock goes.
    fn input_then<T>(
        &self,
        now: Now,
        attendance: Attendance,
        act: impl FnOnce(&mut Core) -> T,
        then: impl FnOnce(&mut Core),
    ) -> T {
        let mut shared = self.shared.lock();
        let result = self.guard(|| {
            let core = &mut shared.core;
            // Threads read the clock before they queue for the lock, so not in order.
            if now.uptime >= core.net.now.uptime {
                core.net.now = now;
            }
            let result = act(core);
            core.settle();
            then(core);
            result
        });
        self.unlock(shared, attendance);
        result
    }

    /// Wakes those who have something to do, once they can have the lock.
    fn unlock(&self, mut shared: parking_lot::MutexGuard<'_, Shared>, attendance: Attendance) {
        let mut wakers = SmallVec::<[Waker; 4]>::new();
        let Shared { core, worker, lanes } = &mut *shared;
        core.take_wakers(&mut wakers);
        wakers.extend(worker.take_if(|_| core.has_work()));
        let is_worth_sharing =
            attendance == Attendance::Unattended || core.unmatched_bytes() >= WORTH_SHARING_BYTES;
        for (lane, idle) in Lane::ALL.into_iter().zip(lanes) {
            if core.has_finished() {
                wakers.extend(idle.drain(..));
            } else if !idle.is_empty()
                && core.has_job(lane)
                && (lane != Lane::Match || is_worth_sharing)
            {
                wakers.extend(idle.pop());
            }
        }
        drop(shared);
        wakers.into_iter().for_each(Waker::wake);
    }

    /// A panic in `act` may leave the node's books half written, so every later call panics too.
    fn guard<T>(&self, act: impl FnOnce() -> T) -> T {
        struct Alarm<'a>(&'a AtomicBool);

        impl Drop for Alarm<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }

        assert!(!self.is_broken.load(Relaxed), "the broker has stopped, since an invariant failed");
        let alarm = Alarm(&self.is_broken);
        let result = act();
        std::mem::forget(alarm);
        result
    }
}
