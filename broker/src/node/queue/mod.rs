//! All that a durable subscription has matched and is not done with.
//!
//! ```text
//! home ─> intake ─> chunks ─> ledger ─> members
//!                                └────> dead letters
//! ```
//!
//! Its jobs are numbered from 0. Those below the *frontier* have been admitted to the ledger, and
//! are done unless they are still there. The disk always says how far jobs may have been given out,
//! and to whom, so that a restart can tell which may come for the second time.

mod dead;
mod document;
mod gaps;
mod intake;
mod ledger;
mod numbers;
mod records;
mod restore;
mod row;
mod saving;

use std::collections::BTreeMap;
use std::time::Duration;

use bfsiena_model::Filter;
use bfsiena_wire::{Gap, GapCause, JournalId, PublisherId, SubscriptionId, Text};
use xxhash_rust::xxh3::xxh3_64;

pub use self::dead::{DeadLetters, Letter};
pub use self::document::{Definition, Document, Released, file_name};
pub use self::gaps::Gaps;
pub use self::intake::Intake;
pub use self::ledger::{Hold, Job, Lane, Ledger, State, Tries};
pub use self::records::Place;
pub use self::restore::Remains;
pub use self::saving::{Promise, Saving};
use crate::node::backlog::{Chunk, Chunks, Label, Packed, Portion, Stock};
use crate::node::overlay::Net;

/// What stays the same when a member reconnects.
pub type Identity = (PublisherId, SubscriptionId);

/// How long a restart waits for the members that may hold jobs. A client tries every second.
const RETURN_PATIENCE: Duration = Duration::from_secs(3);

pub struct Queue {
    /// Names its records in the spool.
    pub owner: u64,
    pub intake: Intake,
    pub chunks: Chunks,
    pub ledger: Ledger,
    pub gaps: Gaps,
    pub dead: DeadLetters,
    pub saving: Saving,
    pub max_failures: Option<u32>,
    /// The filters of a set, as they were given.
    rules: BTreeMap<u64, Text>,
    frontier: u64,
    /// The number that the next job gets.
    end: u64,
    /// The jobs below this may have been given out by an earlier release, or as copies.
    doubtful_below: u64,
    /// The jobs below this were matched by an earlier filter than the one whose digest this is.
    unchecked_below: u64,
    filter: (Option<Filter>, u64),
    /// The members of the last run that have yet to say what they hold, and since when.
    absent: (Vec<Identity>, Duration),
    /// When a job was last done.
    pub moved_at: Duration,
    /// The broker is shutting down, and gives out no more.
    pub is_closing: bool,
}

impl Queue {
    pub fn new(net: &mut Net, stock: &Stock, owner: u64) -> Self {
        Self {
            owner,
            intake: Intake::default(),
            chunks: stock.chunks(&net.config),
            ledger: Ledger::default(),
            gaps: Gaps::new(net.rng.u64(..)),
            dead: DeadLetters::default(),
            saving: Saving::default(),
            max_failures: None,
            rules: BTreeMap::new(),
            frontier: 0,
            end: 0,
            doubtful_below: 0,
            unchecked_below: 0,
            filter: (None, 0),
            absent: (Vec::new(), net.now.uptime),
            moved_at: net.now.uptime,
            is_closing: false,
        }
    }

    /// The jobs that are not done.
    pub fn len(&self) -> u64 {
        self.chunks.events() + self.ledger.len() as u64
    }

    pub fn bytes(&self) -> u64 {
        self.chunks.level.bytes() + self.ledger.bytes() as u64
    }

    /// The `$time` of the first of them.
    pub fn oldest_us(&self) -> Option<u64> {
        let admitted =
            self.ledger.all().next().map(|(_, job)| job.chunk.events.source.origin.time_us);
        admitted.or(self.chunks.front().map(|chunk| chunk.time_us))
    }

    /// Whether no job before this number is still in a chunk.
    pub fn has_admitted(&self, end: u64) -> bool {
        self.chunks.front().is_none_or(|chunk| chunk.label.first >= end)
    }

    /// Whether a member may have had jobs that are still in chunks, and finish them at any time. That
    /// takes a last run whose disk had failed, or one of an earlier release.
    pub fn may_have_given_more(&self) -> bool {
        !self.has_admitted(self.end)
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    /// Numbers its share of a parcel, which must then be [pushed](Self::push).
    pub fn label(&mut self, packed: &Packed, portion: &Portion) -> Label {
        let label = packed.label(portion, self.owner, self.end);
        self.end += u64::from(label.count);
        if self.intake.is_doubtful() {
            self.doubtful_below = self.end;
        }
        label
    }

    pub fn push(
        &mut self,
        chunk: Chunk,
        payer: Option<(JournalId, PublisherId)>,
        uptime: Duration,
    ) {
        if self.len() == 0 {
            self.moved_at = uptime;
        }
        self.chunks.push(chunk, payer, uptime);
    }

    /// Moves the next chunk to the ledger, and says whether it could.
    pub fn admit(&mut self) -> bool {
        let is_next_due =
            self.chunks.front().is_some_and(|chunk| self.saving.permits(chunk.label.first));
        let chunk = (is_next_due && self.ledger.has_room()).then(|| self.chunks.pop()).flatten();
        chunk.map(|chunk| self.admit_chunk(&chunk, |_| Some(Tries::default()))).is_some()
    }

    /// `tries` is `None` for a job that is done.
    fn admit_chunk(&mut self, chunk: &Chunk, tries: impl Fn(u64) -> Option<Tries>) {
        let numbers = chunk.label.first..chunk.label.first + u64::from(chunk.label.count);
        self.frontier = self.frontier.max(numbers.end);
        let Some(loaded) = chunk.loaded() else {
            let missed = numbers.clone().filter_map(tries).count() as u64;
            tracing::error!(missed, "jobs of a durable subscription are damaged on disk");
            let gap = Gap { cause: GapCause::Damaged, edge: None, missed: Some(missed) };
            return self.gaps.note(numbers.start, gap);
        };
        let events = loaded.events.select();
        for (number, (run, event)) in numbers.zip(events.events()) {
            let id = (events.source.origin.publisher, events.source.number(run.first));
            let filter = self.filter.0.as_ref().filter(|_| number < self.unchecked_below);
            if let Some(mut tries) = tries(number)
                && let Some(failures) = self.intake.admit(id)
                && filter.is_none_or(|filter| filter.matches_ref(event))
            {
                tries.failures = tries.failures.max(failures);
                tries.attempts =
                    tries.attempts.max(failures).max((number < self.doubtful_below).into());
                self.ledger.admit(number, loaded, run, tries);
            }
        }
    }

    /// Holds its jobs to a filter from now on, and returns those in the ledger that do not match.
    pub fn narrow(&mut self, filter: Filter) -> Vec<u64> {
        let digest = xxh3_64(filter.text().as_bytes());
        if digest != self.filter.1 {
            self.check_all();
        }
        // A restart admits some before it knows the filter.
        let others = self.ledger.all().filter(|(_, job)| !filter.matches_ref(job.view()));
        let others = others.map(|(number, _)| number).collect();
        self.filter = (Some(filter), digest);
        others
    }

    /// Holds the jobs that it has now to its filter, as they are admitted.
    pub fn check_all(&mut self) {
        self.unchecked_below = self.end;
    }

    pub fn note_gap(&mut self, gap: Gap) {
        self.gaps.note(self.end, gap);
    }

    pub fn rules(&self) -> &BTreeMap<u64, Text> {
        &self.rules
    }

    /// Sets or removes a filter of its set.
    pub fn set_rule(&mut self, id: u64, text: Option<Text>) {
        self.saving.note_rule(self.owner, id, text.as_ref());
        match text {
            Some(text) => self.rules.insert(id, text),
            None => self.rules.remove(&id),
        };
    }

    /// Nothing is given out while a member of the last run may come back and hold it.
    pub fn awaits_members(&self) -> bool {
        !self.absent.0.is_empty()
    }

    /// A member has said what it holds.
    pub fn note_return(&mut self, member: Identity) {
        self.absent.0.retain(|&absent| absent != member);
    }

    /// Stops waiting for the members of the last run if it is time, and says whether it has. Any job
    /// that is not accounted for may have been begun by one of them.
    pub fn give_up_members(&mut self, uptime: Duration) -> bool {
        let is_time = self.awaits_members() && uptime >= self.absent.1 + RETURN_PATIENCE;
        if is_time {
            tracing::debug!(members = self.absent.0.len(), "members have not come back");
            self.absent.0.clear();
            let waiting = self.ledger.all().filter(|(_, job)| matches!(job.state, State::Waiting));
            for (number, tries) in waiting.map(|(n, job)| (n, job.tries)).collect::<Vec<_>>() {
                let attempts = tries.attempts.saturating_add(1);
                self.ledger.set(number, State::Waiting, Tries { attempts, ..tries });
            }
        }
        is_time
    }
}
