//! The jobs that members have come to and that are not done: which wait, which are held, and in
//! what order they may go.
//!
//! Jobs of one key go in their order, and to one member at a time. Only the first that is not held
//! can be *ready*, so a job that pauses holds back its key and no other.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bfsiena_model::{AttributePath, EventRef};
use bfsiena_wire::{EventId, MAX_UNACKNOWLEDGED, Run, Selection, Text};
use foldhash::fast::FixedState;

use super::Identity;
use super::numbers::Numbers;
use super::row::Row;
use crate::node::backlog::Loaded;
use crate::node::outlet::Digest;

const MAX_BYTES: usize = 64 << 20;
/// So many consecutive jobs are saved in one record.
pub const PAGE_JOBS: u64 = 256;

/// Without a key all members draw from one lane. With one, each has its own.
pub type Lane = u16;

#[derive(Default)]
pub struct Ledger {
    jobs: Row<Job>,
    numbers: Numbers,
    bytes: usize,
    key: Option<AttributePath>,
    /// For each slot: its lane, and the member that draws from that. Empty if there is none.
    lanes: Vec<(Lane, Identity)>,
    keys: HashMap<Digest, KeyLine, FixedState>,
    ready: BTreeSet<(Lane, u64)>,
    /// By the time at which they go on.
    paused: BTreeSet<(u64, u64)>,
    /// Those that have failed too often, and are yet to be published as dead letters.
    dying: VecDeque<u64>,
    /// The pages that have changed since they were last saved.
    pub(super) changed_pages: BTreeSet<u64>,
}

pub struct Job {
    pub chunk: Arc<Loaded>,
    pub run: Run,
    pub tries: Tries,
    pub state: State,
    key: Option<Digest>,
}

/// What has become of a job so far.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Tries {
    /// How often a member may have begun it, apart from one that holds it now.
    pub attempts: u32,
    pub failures: u32,
    /// When its last pause ends, in Unix microseconds.
    pub resume_us: u64,
}

pub enum State {
    Waiting,
    Paused,
    Held(Hold),
    /// With the reason for its last failure.
    Dying(Text),
}

#[derive(Clone, Copy)]
pub struct Hold {
    pub member: Identity,
    pub since: Duration,
    pub due: Duration,
    pub is_begun: bool,
}

/// The jobs of one key.
#[derive(Default)]
struct KeyLine {
    /// Those that nobody holds, ascending.
    unheld: VecDeque<u64>,
    /// Who holds the others, and how many.
    holder: Option<(Identity, u32)>,
    /// The entry that it has among the ready jobs.
    ready: Option<(Lane, u64)>,
}

impl Job {
    pub fn id(&self) -> EventId {
        let source = &self.chunk.events.source;
        (source.origin.publisher, source.number(self.run.first))
    }

    pub fn view(&self) -> EventRef<'_> {
        let events = &self.chunk.events;
        EventRef::new(&events.records[self.run.bytes.clone()], Some(&events.source.origin))
    }

    pub fn events(&self) -> Selection<'_> {
        let events = &self.chunk.events;
        events.select().with(std::slice::from_ref(&self.run), &events.labels)
    }

    pub fn hold(&self) -> Option<Hold> {
        if let State::Held(hold) = self.state { Some(hold) } else { None }
    }
}

impl Ledger {
    pub fn len(&self) -> usize {
        self.jobs.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn paused(&self) -> usize {
        self.paused.len()
    }

    pub fn has_room(&self) -> bool {
        self.jobs.len() < MAX_UNACKNOWLEDGED && self.bytes < MAX_BYTES
    }

    pub fn has_dying(&self) -> bool {
        !self.dying.is_empty()
    }

    pub fn contains(&self, number: u64) -> bool {
        self.jobs.get(number).is_some()
    }

    pub fn get(&self, number: u64) -> &Job {
        &self.jobs[number]
    }

    pub fn find(&self, id: EventId) -> Option<(u64, &Job)> {
        self.numbers.get(id).map(|number| (number, &self.jobs[number]))
    }

    pub fn range(&self, numbers: std::ops::Range<u64>) -> impl Iterator<Item = (u64, &Job)> {
        self.jobs.range(numbers)
    }

    pub fn all(&self) -> impl Iterator<Item = (u64, &Job)> {
        self.range(0..u64::MAX)
    }

    /// The job whose turn it is in a lane.
    pub fn next(&self, lane: Lane) -> Option<u64> {
        self.ready.range((lane, 0)..=(lane, u64::MAX)).next().map(|&(_, number)| number)
    }

    pub fn has_ready_before(&self, end: u64) -> bool {
        self.ready.iter().any(|&(_, number)| number < end)
    }

    /// Whether a job before `end` has yet to be sent to a lane. One that pauses does not count, and
    /// nor do those behind it, since that may take hours.
    pub fn owes(&self, lane: Lane, end: u64) -> bool {
        let is_waiting = |job: &Job| matches!(job.state, State::Waiting);
        let first_of = |key: Digest| &self.jobs[self.keys[&key].unheld[0]];
        let is_owed = |job: &Job| is_waiting(job) && job.key.map(first_of).is_none_or(is_waiting);
        self.range(0..end).any(|(_, job)| is_owed(job) && self.lane_of(job.key) == Some(lane))
    }

    /// Adds a job, unless it is a copy of one that is here.
    pub fn admit(&mut self, number: u64, chunk: &Arc<Loaded>, run: Run, tries: Tries) {
        let mut job = Job { chunk: chunk.clone(), run, tries, state: State::Waiting, key: None };
        if !self.numbers.add(job.id(), number) {
            return;
        }
        job.key = self.key.as_ref().and_then(|path| Digest::of(path, job.view()));
        if tries.resume_us > 0 {
            job.state = State::Paused;
        }
        self.bytes += job.run.bytes.len();
        self.changed_pages.insert(number / PAGE_JOBS);
        self.jobs.insert(number, job);
        self.enter(number);
    }

    /// A job is done with.
    pub fn remove(&mut self, number: u64) -> Job {
        self.leave(number);
        let job = self.jobs.remove(number).expect("it has just left the lists");
        self.numbers.remove(job.id());
        self.bytes -= job.run.bytes.len();
        self.changed_pages.insert(number / PAGE_JOBS);
        self.review(job.key);
        job
    }

    /// Moves a job to another state.
    pub fn set(&mut self, number: u64, state: State, tries: Tries) {
        self.leave(number);
        let job = self.jobs.get_mut(number).expect("it has just left the lists");
        job.state = state;
        if std::mem::replace(&mut job.tries, tries) != tries {
            self.changed_pages.insert(number / PAGE_JOBS);
        }
        self.enter(number);
    }

    /// The hold on a job, to be renewed.
    pub fn hold_mut(&mut self, id: EventId) -> Option<&mut Hold> {
        let job = self.jobs.get_mut(self.numbers.get(id)?)?;
        if let State::Held(hold) = &mut job.state { Some(hold) } else { None }
    }

    /// Whether a member may hold a job beside those of its key that are held.
    pub fn may_hold(&self, job: &Job, member: Identity) -> bool {
        let holder = job.key.and_then(|key| self.keys[&key].holder);
        holder.is_none_or(|(holder, _)| holder == member)
    }

    /// Ends the pauses that are over.
    pub fn resume(&mut self, now_us: u64) {
        while let Some(&(_, number)) = self.paused.first().filter(|first| first.0 <= now_us) {
            self.set(number, State::Waiting, Tries { resume_us: 0, ..self.jobs[number].tries });
        }
    }

    /// The next job to be published as a dead letter. It stays until it is [removed](Self::remove).
    pub fn pop_dying(&mut self) -> Option<u64> {
        let is_dying = |job: &Job| matches!(job.state, State::Dying(_));
        std::iter::from_fn(|| self.dying.pop_front())
            .find(|&n| self.jobs.get(n).is_some_and(is_dying))
    }

    /// A dead letter could not be published.
    pub fn push_dying(&mut self, number: u64) {
        self.dying.push_back(number);
    }

    /// Divides the jobs by another key. Nobody may hold any.
    pub fn set_key(&mut self, key: Option<AttributePath>) {
        self.key = key;
        self.keys.clear();
        self.ready.clear();
        self.dying.clear();
        for number in self.all().map(|(number, _)| number).collect::<Vec<_>>() {
            let job = self.jobs.get_mut(number).expect("it has just been listed");
            job.key = self.key.as_ref().and_then(|path| Digest::of(path, job.view()));
            self.enter(number);
        }
    }

    /// The slots have other members.
    pub fn set_lanes(&mut self, lanes: Vec<(Lane, Identity)>) {
        if self.key.is_none() || self.lanes == lanes {
            return self.lanes = lanes;
        }
        self.lanes = lanes;
        self.ready.clear();
        let is_keyless = |job: &Job| job.key.is_none() && matches!(job.state, State::Waiting);
        if let Some(lane) = self.lane_of(None) {
            let keyless = self.jobs.range(0..u64::MAX).filter(|(_, job)| is_keyless(job));
            self.ready.extend(keyless.map(|(number, _)| (lane, number)));
        }
        for key in self.keys.keys().copied().collect::<Vec<_>>() {
            self.review(Some(key));
        }
    }

    fn lane_of(&self, key: Option<Digest>) -> Option<Lane> {
        match self.key {
            Some(_) => self.lanes.get(key.map_or(0, Digest::slot)).map(|&(lane, _)| lane),
            None => Some(0),
        }
    }

    /// Lists a job wherever its state says.
    fn enter(&mut self, number: u64) {
        let job = &self.jobs[number];
        match job.state {
            State::Waiting if job.key.is_none() => {
                self.ready.extend(self.lane_of(None).map(|lane| (lane, number)));
            }
            State::Paused => _ = self.paused.insert((job.tries.resume_us, number)),
            State::Dying(_) => self.dying.push_back(number),
            State::Waiting | State::Held(_) => {}
        }
        let key = job.key;
        if let Some(line) = key.map(|key| self.keys.entry(key).or_default()) {
            match job.hold() {
                Some(hold) => {
                    let (holder, count) = line.holder.get_or_insert((hold.member, 0));
                    assert_eq!(*holder, hold.member, "one member at a time holds a key");
                    *count += 1;
                }
                None => line.unheld.insert(line.unheld.partition_point(|&n| n < number), number),
            }
        }
        self.review(key);
    }

    /// Undoes that. Its key must then be [reviewed](Self::review).
    fn leave(&mut self, number: u64) {
        let job = &self.jobs[number];
        match job.state {
            State::Waiting if job.key.is_none() => {
                self.lane_of(None).inspect(|&lane| _ = self.ready.remove(&(lane, number)));
            }
            State::Paused => _ = self.paused.remove(&(job.tries.resume_us, number)),
            State::Waiting | State::Held(_) | State::Dying(_) => {}
        }
        if let Some(line) = job.key.and_then(|key| self.keys.get_mut(&key)) {
            match job.hold() {
                Some(_) => {
                    line.holder = line.holder.map(|(who, n)| (who, n - 1)).filter(|h| h.1 > 0)
                }
                None => _ = line.unheld.remove(line.unheld.partition_point(|&n| n < number)),
            }
        }
    }

    /// Makes the next job of a key ready, if it may go.
    fn review(&mut self, key: Option<Digest>) {
        let Some((key, line)) = key.and_then(|key| Some((key, self.keys.get_mut(&key)?))) else {
            return;
        };
        line.ready.take().inspect(|entry| _ = self.ready.remove(entry));
        if let Some(&first) = line.unheld.front()
            && let Some(&(lane, member)) = self.lanes.get(key.slot())
            && line.holder.is_none_or(|(holder, _)| holder == member)
            && matches!(self.jobs[first].state, State::Waiting)
        {
            self.ready.insert(*line.ready.insert((lane, first)));
        } else if line.unheld.is_empty() && line.holder.is_none() {
            self.keys.remove(&key);
        }
    }
}
