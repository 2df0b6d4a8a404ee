//! The indexes, and the jobs that read them.
//!
//! A job shares the indexes with the node, and runs on any thread under no lock. The indexes change
//! only while no job has them and every verdict has been taken. A change is therefore a barrier
//! between two ranges of each journal: all before it were matched without it, and all after with it.

mod budget;
mod costly;
mod filters;
mod picks;
mod search;
mod tracks;

use std::sync::Arc;
use std::time::Duration;

use bfsiena_routing::FilterId;
use bfsiena_routing::router::Router;
use bfsiena_wire::Excerpt;

use self::budget::Budget;
pub use self::budget::Effort;
pub use self::costly::Inquiry;
pub use self::filters::{Filters, Key, User};
pub use self::picks::Pick;
use self::search::Outcome;
pub use self::search::{Hits, Indexes, Question, Verdict};
pub use self::tracks::{Cargo, Track};
use self::tracks::{Queue, Ticket};
use crate::Allowance;

/// So many jobs may begin between two changes, so that a stream of changes does not stop events.
const JOBS_BETWEEN_CHANGES: u32 = 2;
/// So many filters are moved at a time. An outline takes longer, since it is parsed.
const SET_APART_AT_ONCE: usize = 4096;
const SIMPLIFIED_AT_ONCE: usize = 512;

pub struct Matcher<T> {
    indexes: Arc<Indexes>,
    queues: [Queue<T>; Track::ALL.len()],
    /// The jobs that have the indexes.
    running: usize,
    /// How many jobs may still begin although a change waits.
    grace: u32,
    /// The track that is asked first for a job. The journal and the links take turns.
    turn: Track,
    own_budget: Budget,
    router_budget: Budget,
    /// The filters that have been found too costly, and are yet to be moved.
    own_blamed: Vec<FilterId>,
    router_blamed: Vec<FilterId>,
}

/// The matching of one batch.
pub struct Job {
    track: Track,
    ticket: Ticket,
    question: Question,
    events: Excerpt,
    indexes: Arc<Indexes>,
}

pub struct Done {
    track: Track,
    ticket: Ticket,
    outcome: Outcome,
}

impl Job {
    pub fn run(self) -> Done {
        let outcome = self.indexes.answer(self.question, self.events.select());
        Done { track: self.track, ticket: self.ticket, outcome }
    }
}

impl<T: Cargo> Matcher<T> {
    pub fn new(router: Router, allowance: Allowance) -> Self {
        Self {
            indexes: Arc::new(Indexes {
                router,
                own: Filters::default(),
                is_transit: false,
                allowance,
            }),
            queues: Default::default(),
            running: 0,
            grace: 0,
            turn: Track::Journal,
            own_budget: Budget::default(),
            router_budget: Budget::default(),
            own_blamed: Vec::new(),
            router_blamed: Vec::new(),
        }
    }

    pub fn indexes(&self) -> &Indexes {
        &self.indexes
    }

    pub fn push(&mut self, track: Track, cargo: T) {
        self.queues[track as usize].push(cargo);
    }

    pub fn is_empty(&self, track: Track) -> bool {
        self.queues[track as usize].is_empty()
    }

    /// The size of the events that no job has taken yet.
    pub fn waiting_bytes(&self) -> usize {
        self.queues.iter().map(Queue::waiting_bytes).sum()
    }

    /// The next batch whose turn it is, with its verdict.
    pub fn pop(&mut self) -> Option<(T, Verdict)> {
        let [replays, journal, links] = &mut self.queues;
        (replays.pop())
            .or_else(|| if replays.is_empty() { journal.pop() } else { None })
            .or_else(|| links.pop())
    }
}

/// Jobs. While a change waits, `is_barred` is true.
impl<T: Cargo> Matcher<T> {
    pub fn has_job(&self, is_barred: bool) -> bool {
        self.next_track(is_barred).is_some()
    }

    pub fn take_job(&mut self, is_barred: bool) -> Option<Job> {
        let track = self.next_track(is_barred)?;
        let (ticket, question, events) = self.queues[track as usize].begin()?;
        self.turn = if track == Track::Journal { Track::Links } else { Track::Journal };
        Some(Job { track, ticket, question, events, indexes: self.lend() })
    }

    pub fn complete(&mut self, Done { track, ticket, mut outcome }: Done, uptime: Duration) {
        self.take_back();
        let Indexes { own, allowance, .. } = &*self.indexes;
        let own_effort = std::mem::take(&mut outcome.own_effort);
        let sample = self.own_budget.charge(allowance, own_effort, uptime);
        if let Some(sample) = sample.filter(|_| self.own_blamed.is_empty()) {
            self.own_blamed =
                sample.blame(|id| own.users(id.index()).iter().map(|user| user.key()));
        }
        self.charge_router(std::mem::take(&mut outcome.router_effort), uptime);
        self.queues[track as usize].finish(ticket, outcome);
    }

    /// Counts work that has gone into other homes' filters.
    pub fn charge_router(&mut self, effort: Effort, uptime: Duration) {
        let Indexes { router, allowance, .. } = &*self.indexes;
        let sample = self.router_budget.charge(allowance, effort, uptime);
        if let Some(sample) = sample.filter(|_| self.router_blamed.is_empty()) {
            self.router_blamed = sample.blame(|id| router.announcers(id).iter().copied());
        }
    }

    pub fn may_inquire(&self, is_barred: bool) -> bool {
        !is_barred || self.grace > 0
    }

    /// Begins the exact matching of some events. Say when its first step is [over](Self::take_back).
    pub fn inquire(&mut self, events: Excerpt) -> Inquiry {
        Inquiry::new(self.lend(), events)
    }

    /// A job has let go of the indexes.
    pub fn take_back(&mut self) {
        self.running = self.running.checked_sub(1).expect("each job ends once");
    }

    fn lend(&mut self) -> Arc<Indexes> {
        self.running += 1;
        self.grace = self.grace.saturating_sub(1);
        self.indexes.clone()
    }

    fn next_track(&self, is_barred: bool) -> Option<Track> {
        let has_job = |track: &Track| self.queues[*track as usize].has_job();
        // Verdicts on the journal's batches may be waiting for these, and a change for those.
        let is_needed = self.queues[Track::Journal as usize].is_under_way();
        let replays = Some(Track::Replays).filter(has_job);
        if !self.may_inquire(is_barred) {
            return replays.filter(|_| is_needed);
        }
        replays.or([self.turn, Track::Journal, Track::Links].into_iter().find(has_job))
    }
}

/// Changes.
impl<T: Cargo> Matcher<T> {
    /// Whether it is a change's turn.
    pub fn may_change(&self) -> bool {
        self.is_at_rest() && !self.has_job(true)
    }

    /// The indexes, for a change whose turn it is.
    pub fn change(&mut self) -> &mut Indexes {
        assert!(self.is_at_rest(), "the indexes change only between two batches");
        // Until costly filters are out of the way, a job would take long and move hardly any events.
        self.grace = if self.is_strained() { 0 } else { JOBS_BETWEEN_CHANGES };
        Arc::get_mut(&mut self.indexes).expect("no job has the indexes")
    }

    /// Whether [`relieve`](Self::relieve) has anything to do.
    pub fn is_strained(&self) -> bool {
        !self.own_blamed.is_empty() || !self.router_blamed.is_empty()
    }

    /// Takes a slice of the filters that cost too much out of the shared indexes, and returns the
    /// home's own among them. One that has gone meanwhile may have left its id to another,
    /// which is then only matched more slowly.
    pub fn relieve(&mut self) -> Vec<FilterId> {
        let last =
            |blamed: &mut Vec<_>, count| blamed.split_off(blamed.len().saturating_sub(count));
        let mut own = last(&mut self.own_blamed, SET_APART_AT_ONCE);
        let others = last(&mut self.router_blamed, SIMPLIFIED_AT_ONCE);
        let indexes = self.change();
        own.retain(|&filter| indexes.own.set_apart(filter));
        others.iter().for_each(|&filter| indexes.router.simplify(filter));
        tracing::debug!(own = own.len(), others = others.len(), "filters cost too much");
        own
    }

    fn is_at_rest(&self) -> bool {
        self.running == 0 && !self.queues.iter().any(Queue::is_under_way)
    }
}
