//! The threads that run a node's jobs. A worker has a thread of tokio's blocking pool only while it
//! has jobs, and is started by being woken, so no task has to get a turn first.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Poll, Wake, Waker};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::{Runtime, Shared};
use crate::node::Lane;

/// Costly filters rest this many times as long as they work, if the [`Load`] is even a 32nd of a
/// core, and less if that is less. A broker that only forwards spends most of its time in the
/// kernel, which the load leaves out.
const COSTLY_REST: u32 = 7;
const BUSY_FRACTION: u32 = 32;
/// They rest no longer than this at a time, so that a shutdown does not wait for them.
const MAX_REST: Duration = Duration::from_secs(1);

/// The workers of one node.
pub struct Workers(mpsc::Receiver<()>);

/// The time that has gone into inputs, and into the matching that everyone waits for.
#[derive(Default)]
pub struct Load {
    nanoseconds: AtomicU64,
}

struct Worker {
    lane: Lane,
    /// It is weak since the node keeps the worker while that is idle.
    runtime: Weak<Shared>,
    handle: Handle,
    /// Nothing is sent. The channel closes when the last worker has gone.
    _alive: mpsc::Sender<()>,
}

impl Workers {
    pub fn start(runtime: &Runtime) -> Self {
        let (alive, all_gone) = mpsc::channel(1);
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        // One core is left to the threads that read, since they match too.
        let more = std::iter::repeat_n(Lane::Match, cores.saturating_sub(2));
        for lane in Lane::ALL.into_iter().chain(more) {
            let runtime = Arc::downgrade(&runtime.0);
            let worker = Worker { lane, runtime, handle: Handle::current(), _alive: alive.clone() };
            Waker::from(Arc::new(worker)).wake();
        }
        Self(all_gone)
    }

    /// Waits for the last jobs of a node that has stopped.
    pub async fn join(mut self) {
        self.0.recv().await;
    }
}

impl Load {
    pub fn add(&self, time: Duration) {
        self.nanoseconds.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    fn total(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.load(Relaxed))
    }
}

impl Wake for Worker {
    fn wake(self: Arc<Self>) {
        self.handle.clone().spawn_blocking(|| self.work());
    }
}

impl Worker {
    fn work(self: Arc<Self>) {
        let waker = Waker::from(self.clone());
        while let Some(runtime) = self.runtime.upgrade().map(Runtime)
            && let Poll::Ready(Some(job)) = runtime.node().poll_job(self.lane, &waker)
        {
            let (start, load) = (Instant::now(), runtime.0.load.total());
            runtime.node().run(job, || runtime.now());
            match self.lane {
                Lane::Match => runtime.0.load.add(start.elapsed()),
                Lane::Costly => {
                    let contested =
                        start.elapsed().min(BUSY_FRACTION * (runtime.0.load.total() - load));
                    drop(runtime);
                    std::thread::sleep(MAX_REST.min(COSTLY_REST * contested));
                }
                _ => {}
            }
        }
    }
}
