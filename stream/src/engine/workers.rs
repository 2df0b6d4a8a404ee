//! The threads that carry epochs through the steps.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use tokio::sync::{Notify, watch};

use super::blame::take_culprit;
use super::inbox::Inbox;
use super::keeper::{Collection, Keeping};
use super::{Arrival, Epoch, Meter, Ordered, Pace, Step, TICK, Work};
use crate::checkpoint::{Legacy, Schedule};
use crate::error::catching;
use crate::{BoxError, Error, Time};

/// An epoch that leaves a backlog makes a pause of the one this much later. More are seldom under
/// way, so for files the pauses fall in the same places whatever the number of threads.
const PAUSE_LAG: u64 = 32;

/// What an engine runs.
pub struct Setup {
    pub nodes: Vec<(String, Arc<Meter>)>,
    pub steps: Vec<Step>,
    pub slots: usize,
    pub sources: Vec<Pace>,
    pub threads: usize,
    pub state_limit: u64,
    pub keeping: Mutex<Option<Keeping>>,
}

pub struct Engine {
    setup: Setup,
    /// One for each step, of which the ordered ones use theirs.
    gates: Vec<Mutex<Gate>>,
    board: Mutex<Board>,
    has_work: Condvar,
    has_room: Condvar,
    /// Tells sources that are waiting for the network that no more epochs will open.
    is_closing: watch::Sender<bool>,
    has_checkpointed: Notify,
    has_passed: Notify,
    /// What it has left, if it was asked to and keeps no checkpoints.
    pub legacy: Mutex<Option<Legacy>>,
    outcome: watch::Sender<Option<Result<(), Error>>>,
}

/// Lets epochs into an ordered step. One that is early is parked, and its worker moves on.
#[derive(Default)]
struct Gate {
    next: u64,
    parked: BTreeMap<u64, Epoch>,
}

/// The work that nobody has taken.
struct Board {
    inbox: Inbox,
    /// Epochs whose turn at a gate has come. The oldest goes first, since it is nearest to a sink.
    ready: BTreeMap<u64, Epoch>,
    opened: u64,
    retired: u64,
    last_opened: (Instant, Time),
    schedule: Option<Schedule>,
    /// What the latest epoch to retire has found.
    has_backlog: bool,
    pending_until: Time,
    /// The epochs that take nothing from a file.
    pauses: BTreeSet<u64>,
    workers: usize,
    busy_workers: usize,
    is_closing: bool,
    /// The epoch after which no sink expects more, once that is known.
    last_needed: u64,
    /// The error of the earliest epoch that failed.
    failure: Option<(u64, Error)>,
}

impl Engine {
    pub fn start(setup: Setup) -> Result<Arc<Self>, Error> {
        let board = Board {
            inbox: Inbox::new(setup.sources.iter().copied()),
            ready: BTreeMap::new(),
            opened: 0,
            retired: 0,
            last_opened: (Instant::now(), Time::START),
            schedule: setup.has_checkpoints().then(|| Schedule::new(Instant::now())),
            has_backlog: false,
            pending_until: Time::START,
            pauses: BTreeSet::new(),
            workers: setup.threads,
            busy_workers: 0,
            is_closing: false,
            last_needed: u64::MAX,
            failure: None,
        };
        let engine = Arc::new(Self {
            gates: setup.steps.iter().map(|_| Mutex::default()).collect(),
            setup,
            board: Mutex::new(board),
            has_work: Condvar::new(),
            has_room: Condvar::new(),
            is_closing: watch::Sender::new(false),
            has_checkpointed: Notify::new(),
            has_passed: Notify::new(),
            legacy: Mutex::new(None),
            outcome: watch::Sender::new(None),
        });
        for _ in 0..engine.setup.threads {
            engine.spawn("pipeline", |engine| engine.work())?;
        }
        Ok(engine)
    }

    /// Starts a thread, or else stops the pipeline.
    pub fn spawn(
        self: &Arc<Self>,
        name: &str,
        run: impl FnOnce(Arc<Self>) + Send + 'static,
    ) -> Result<(), Error> {
        let engine = self.clone();
        let spawned = thread::Builder::new().name(name.into()).spawn(move || run(engine));
        spawned.map(drop).map_err(|error| Error::Thread(error.into())).inspect_err(|_| self.stop())
    }

    /// Takes what a source has read, once there is room. False means that it is not wanted.
    pub fn feed(&self, source: usize, mut arrival: Arrival) -> bool {
        let mut board = self.board.lock();
        while !board.is_closing {
            match board.inbox.offer(source, arrival) {
                Ok(()) => {
                    self.has_work.notify_one();
                    return true;
                }
                Err(refused) => arrival = refused,
            }
            self.has_room.wait(&mut board);
        }
        false
    }

    /// Opens no more epochs. Those under way are seen through.
    pub fn stop(&self) {
        self.close(&mut self.board.lock());
    }

    pub fn is_closing(&self) -> bool {
        *self.is_closing.borrow()
    }

    pub fn has_finished(&self) -> bool {
        self.board.lock().last_needed < u64::MAX
    }

    pub async fn closing(&self) {
        let _ = self.is_closing.subscribe().wait_for(|&is_closing| is_closing).await;
    }

    /// Waits for the end of the next checkpoint.
    pub async fn checkpointed(&self) {
        self.has_checkpointed.notified().await;
    }

    /// Waits until the next epoch has passed all steps. With a live source, one does each tick.
    pub async fn passed(&self) {
        self.has_passed.notified().await;
    }

    pub async fn outcome(&self) -> Result<(), Error> {
        let mut outcome = self.outcome.subscribe();
        let outcome = outcome.wait_for(Option::is_some).await;
        outcome.ok().and_then(|outcome| outcome.clone()).unwrap_or(Ok(()))
    }

    fn work(&self) {
        let mut board = self.board.lock();
        loop {
            if let Some(epoch) = self.next_epoch(&mut board) {
                board.busy_workers += 1;
                // There may be more where this came from.
                self.has_work.notify_one();
                drop(board);
                let number = epoch.number;
                let carried = self.carry(epoch);
                board = self.board.lock();
                board.busy_workers -= 1;
                self.account(&mut board, number, carried);
            } else if board.is_closing && board.busy_workers == 0 {
                break;
            } else if board.inbox.is_live() {
                let now = Instant::now();
                let due = board.schedule.as_ref().and_then(Schedule::due).filter(|&due| due > now);
                self.has_work.wait_for(&mut board, due.map_or(TICK, |due| TICK.min(due - now)));
            } else {
                self.has_work.wait(&mut board);
            }
        }
        self.has_work.notify_all();
        board.workers -= 1;
        if board.workers == 0 {
            let failure = board.failure.take();
            drop(board);
            let finished = self.finish(failure.is_none());
            self.outcome.send_replace(Some(failure.map_or(finished, |(_, error)| Err(error))));
        }
    }

    fn next_epoch(&self, board: &mut Board) -> Option<Epoch> {
        if let Some((_, epoch)) = board.ready.pop_first() {
            return Some(epoch);
        }
        let Setup { threads, slots, state_limit, .. } = self.setup;
        if board.is_closing || board.opened - board.retired > 2 * threads as u64 {
            return None;
        }
        if board.schedule.as_ref().is_some_and(Schedule::is_full) {
            return None;
        }
        let due = board.schedule.as_ref().and_then(Schedule::due);
        let is_checkpoint = due.is_some_and(|due| due <= Instant::now());
        let is_live = board.inbox.is_live();
        let is_pause = if is_live { board.has_backlog } else { board.pauses.remove(&board.opened) };
        let arrival = if is_pause { None } else { board.inbox.take() };
        let is_tick = is_pause || is_live && board.last_opened.0.elapsed() >= TICK;
        // After the end, empty epochs carry away what the operators still hold.
        if arrival.is_none() && !is_tick && !is_checkpoint && !board.inbox.has_ended() {
            return None;
        }
        self.has_room.notify_all();
        let now = Time::now().max(board.last_opened.1);
        let mut epoch = Epoch::new(board.opened, slots, now, state_limit);
        epoch.arrival = arrival;
        epoch.is_pause = is_pause;
        epoch.was_pending_until = board.pending_until;
        if let Some(schedule) = board.schedule.as_mut().filter(|_| is_checkpoint) {
            schedule.begin(epoch.number);
            epoch.checkpoint = Some(Collection::default());
        }
        (board.opened, board.last_opened) = (board.opened + 1, (epoch.opened, now));
        Some(epoch)
    }

    /// Takes an epoch as far as it can go. It is returned if that is to the end.
    fn carry(&self, mut epoch: Epoch) -> Result<Option<Epoch>, Error> {
        let mut start = Instant::now();
        while let Some(Step { node, work }) = self.setup.steps.get(epoch.step) {
            epoch.node = *node;
            let done = match work {
                Work::Parallel(run) => catching(|| run(&mut epoch)),
                Work::Ordered(step) => {
                    let mut gate = self.gates[epoch.step].lock();
                    if gate.next != epoch.number {
                        gate.parked.insert(epoch.number, epoch);
                        return Ok(None);
                    }
                    drop(gate);
                    catching(|| pass(&mut **step.lock(), &mut epoch))
                        .map(|()| self.admit_next(epoch.step))
                }
            };
            let end = Instant::now();
            let busy = end - std::mem::replace(&mut start, end);
            self.setup.nodes[*node].1.busy_ns.fetch_add(busy.as_nanos() as u64, Relaxed);
            epoch.trace.visit(*node, busy, end);
            done.map_err(|cause| self.blame(*node, cause))?;
            epoch.step += 1;
        }
        if let Some(collection) = &mut epoch.checkpoint {
            self.setup.commit(collection)?;
            self.has_checkpointed.notify_waiters();
        }
        self.has_passed.notify_waiters();
        Ok(Some(epoch))
    }

    fn admit_next(&self, step: usize) {
        let mut gate = self.gates[step].lock();
        gate.next += 1;
        let next = gate.next;
        if let Some(epoch) = gate.parked.remove(&next) {
            drop(gate);
            self.board.lock().ready.insert(next, epoch);
            self.has_work.notify_one();
        }
    }

    /// After a failure, earlier epochs still reach the sinks, and later ones stay at their gates.
    fn account(&self, board: &mut Board, number: u64, carried: Result<Option<Epoch>, Error>) {
        match carried {
            Ok(None) => {}
            Ok(Some(epoch)) => {
                board.retired += 1;
                board.has_backlog = epoch.has_backlog;
                board.pending_until = epoch.pending_until;
                if epoch.has_backlog && !board.inbox.is_live() {
                    board.pauses.insert(board.opened.max(number + PAUSE_LAG));
                }
                if let Some(schedule) = &mut board.schedule {
                    schedule.note_held(number, epoch.held_bytes);
                    epoch.checkpoint.iter().for_each(|c| schedule.end(Instant::now(), c.cost));
                }
                if !epoch.is_awaited {
                    // It was read ahead, and the sinks turn out not to need it.
                    board.failure.take_if(|(failed, _)| *failed > number);
                    board.last_needed = board.last_needed.min(number);
                    self.close(board);
                }
            }
            Err(error) => {
                let first = board.failure.as_ref().map_or(board.last_needed, |(first, _)| *first);
                if number <= first {
                    board.failure = Some((number, error));
                }
                self.close(board);
            }
        }
    }

    fn close(&self, board: &mut Board) {
        board.is_closing = true;
        self.is_closing.send_replace(true);
        self.has_work.notify_all();
        self.has_room.notify_all();
    }

    /// Finishes every step, and returns the first error.
    fn finish(&self, is_sound: bool) -> Result<(), Error> {
        // After a failure the steps are at different epochs, and the last checkpoint stands. The
        // second one here lets go of the results in the first, so that no restart sends them again.
        let checkpoint = || self.setup.checkpoint_at_rest(true);
        let mut outcome = if is_sound { checkpoint().and_then(|()| checkpoint()) } else { Ok(()) };
        for Step { node, work } in &self.setup.steps {
            if let Work::Ordered(step) = work {
                let finished = catching(|| step.lock().finish());
                outcome = outcome.and(finished.map_err(|cause| self.blame(*node, cause)));
            }
        }
        if is_sound && outcome.is_ok() {
            outcome = self.setup.legacy().map(|legacy| *self.legacy.lock() = legacy);
        }
        // Whoever waits for the outcome may open the folder again.
        self.setup.keeping.lock().take();
        outcome
    }

    fn blame(&self, node: usize, cause: BoxError) -> Error {
        Error::operator(&self.setup.nodes[take_culprit().unwrap_or(node)].0, cause)
    }
}

/// Takes an epoch through an ordered step, whose state it collects if it is a checkpoint's.
fn pass(step: &mut dyn Ordered, epoch: &mut Epoch) -> Result<(), BoxError> {
    step.run(epoch)?;
    match (&mut epoch.checkpoint, step.kept()) {
        (Some(collection), Some(kept)) => collection.add(kept, false),
        _ => Ok(()),
    }
}
