//! The node's work on its data folder. Each job is taken under the lock, done without it, and
//! handed back under it.

use std::io;
use std::sync::Arc;
use std::task::{Poll, Waker};

use bfsiena_wire::{BrokerId, Now};

use super::Node;
use super::documents::Save;
use super::state::{Life, State};
use crate::store::{Entry, Fetch, Fetched, Start, Store};

/// A kind of work on the disk. Each lane does one job at a time, and none waits for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// Appends to the journal.
    Commit,
    /// Reads it for replays.
    Fetch,
    /// Replaces documents.
    Save,
}

impl Lane {
    /// Every lane.
    pub const ALL: [Self; 3] = [Self::Commit, Self::Fetch, Self::Save];
}

/// One piece of work on the disk. What it yields must be given to [`Node::complete`].
pub struct Job {
    store: Arc<Store>,
    task: Task,
}

enum Task {
    Commit(Vec<Entry>),
    Fetch((BrokerId, u64), Fetch),
    Save(Save),
}

/// How a [`Job`] went.
pub struct Done(Outcome);

enum Outcome {
    Commit(io::Result<()>),
    Fetch((BrokerId, u64), Start, io::Result<Fetched>),
    Save(io::Result<()>),
}

impl Job {
    /// Blocks on I/O, and touches no state of the node.
    pub fn run(self, now: Now) -> Done {
        let Self { store, task } = self;
        Done(match task {
            Task::Commit(entries) => Outcome::Commit(store.commit(&entries, now.unix_us)),
            Task::Fetch(replay, fetch) => Outcome::Fetch(replay, fetch.start, store.fetch(&fetch)),
            Task::Save(save) => Outcome::Save(store.save(&save.name, save.contents.as_deref())),
        })
    }
}

impl Node {
    /// Whether [`take_job`](Self::take_job) has a job. `Ready(false)` means that it never will.
    pub fn poll_disk(&self, lane: Lane, waker: &Waker) -> Poll<bool> {
        let mut guarded = self.guarded.lock();
        if self.store.is_none() || guarded.state.life == Life::Stopped {
            return Poll::Ready(false);
        } else if guarded.state.has_job(lane) {
            return Poll::Ready(true);
        }
        guarded.lanes[lane as usize] = Some(waker.clone());
        Poll::Pending
    }

    /// The lane's next job. The one before it must have been completed.
    pub fn take_job(&self, lane: Lane) -> Option<Job> {
        let store = self.store.clone()?;
        let max_bytes = store.catalog(|disk| disk.retention.segment_bytes());
        let state = &mut self.guarded.lock().state;
        let task = match lane {
            _ if !state.has_job(lane) => return None,
            Lane::Commit => Task::Commit(state.edge.commits.begin(max_bytes)),
            Lane::Fetch => {
                let (replay, fetch) = state.edge.replays.next_fetch()?;
                Task::Fetch(replay, fetch)
            }
            Lane::Save => Task::Save(state.documents.begin()?),
        };
        Some(Job { store, task })
    }

    /// Takes the outcome of a job.
    pub fn complete(&self, now: Now, done: Done) {
        self.read(now, |state, _| match done.0 {
            Outcome::Commit(committed) => {
                let is_refused = committed.is_err();
                state.edge.committed(&state.net, committed);
                if let Some(snapshots) = state.snapshots.as_mut().filter(|_| is_refused) {
                    snapshots.retract(state.edge.journal.last_numbered());
                }
                state.may_go_on = true;
            }
            Outcome::Fetch(replay, start, fetched) => {
                let fetched =
                    fetched.inspect_err(|error| tracing::error!(%error, "cannot read the journal"));
                // After an error it is asked for again at the next tick.
                state.may_go_on |= fetched.is_ok();
                state.edge.replays.take_fetched(replay, start, fetched.ok());
            }
            Outcome::Save(saved) => {
                let blame = |error| super::edge::unwritable(&state.net.name, &error);
                state.documents.finish(saved.map_err(blame));
            }
        });
    }
}

impl State {
    pub fn has_job(&self, lane: Lane) -> bool {
        match lane {
            Lane::Commit => self.edge.commits.is_due(),
            Lane::Fetch => self.edge.replays.has_fetch(),
            Lane::Save => self.documents.is_due(),
        }
    }
}
