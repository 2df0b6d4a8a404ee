//! All that may take long. A job is taken under the node's lock, done without it, and handed back
//! under it.

use std::io;
use std::sync::Arc;

use bfsiena_wire::Now;

use super::Core;
use super::calls::{Query, Reply};
use crate::node::edge::ReplayId;
use crate::node::home::Inquirer;
use crate::node::log::{Errand, Save};
use crate::node::matcher::{self, Hits, Inquiry};
use crate::store::spool::Record;
use crate::store::{Entry, Fetch, Fetched, Start, Store};

/// A kind of job. No lane waits for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// Matches a batch. Any number of these may run at once, and one of each other kind.
    Match,
    /// Matches for subscriptions whose filters cost too much. It should get a bounded share of time.
    Costly,
    /// Reads a page of a snapshot, or a sample of the journal.
    Query,
    /// Appends to the journal on disk.
    Commit,
    /// Reads it for replays.
    Fetch,
    /// Replaces documents.
    Save,
    /// Writes and reads the spool, for durable subscriptions.
    Spool,
}

impl Lane {
    /// Every lane.
    pub const ALL: [Self; 7] = [
        Self::Match,
        Self::Costly,
        Self::Query,
        Self::Commit,
        Self::Fetch,
        Self::Save,
        Self::Spool,
    ];
}

/// Work that needs nothing of the node.
pub struct Job(Work);

enum Work {
    Match(matcher::Job),
    Costly(Inquirer, Box<Inquiry>),
    Query(Box<Query>),
    Commit(Arc<Store>, Vec<Entry>),
    Fetch(Arc<Store>, ReplayId, Fetch),
    Save(Arc<Store>, Save),
    Spool(Arc<Store>, Errand),
}

/// What a [`Job`] has come to.
pub struct Done(Outcome);

enum Outcome {
    Match(Box<matcher::Done>),
    Costly(Box<Step>),
    Query(Box<Reply>),
    Commit(io::Result<()>),
    Fetch(ReplayId, Start, io::Result<Fetched>),
    Save(io::Result<()>),
    Spool(io::Result<bool>, io::Result<Vec<Option<Record>>>),
}

struct Step {
    inquirer: Inquirer,
    inquiry: Inquiry,
    had_indexes: bool,
    outcome: Option<(Hits, Option<u64>)>,
}

impl Job {
    /// Does it. Those for the disk block on I/O.
    pub fn run(self, now: Now) -> Done {
        Done(match self.0 {
            Work::Match(job) => Outcome::Match(Box::new(job.run())),
            Work::Costly(inquirer, mut inquiry) => {
                let had_indexes = inquiry.holds_indexes();
                let outcome = inquiry.step();
                Outcome::Costly(Box::new(Step {
                    inquirer,
                    inquiry: *inquiry,
                    had_indexes,
                    outcome,
                }))
            }
            Work::Query(query) => Outcome::Query(Box::new(query.run())),
            Work::Commit(store, entries) => Outcome::Commit(store.commit(&entries, now.unix_us)),
            Work::Fetch(store, id, fetch) => Outcome::Fetch(id, fetch.start, store.fetch(&fetch)),
            Work::Save(store, save) => {
                Outcome::Save(store.save(&save.name, save.contents.as_deref()))
            }
            Work::Spool(store, Errand { changes, reads }) => {
                let committed = changes.map_or(Ok(false), |changes| store.spool(&changes));
                Outcome::Spool(committed, store.unspool(&reads))
            }
        })
    }
}

impl Core {
    pub fn has_job(&self, lane: Lane) -> bool {
        let is_barred = self.turns.is_barred();
        let has_job = match lane {
            Lane::Match => self.matcher.has_job(is_barred),
            Lane::Costly => {
                self.home.has_inquiry() && !self.is_inquiring && self.matcher.may_inquire(is_barred)
            }
            Lane::Query => self.calls.has_query(),
            Lane::Commit => self.log.has_commit(),
            Lane::Fetch => self.edge.replays.has_fetch(),
            Lane::Save => self.log.documents.is_due(),
            Lane::Spool => {
                let spool = &self.log.spool;
                spool.is_free() && (spool.has_errand() || self.home.needs_errand(spool))
            }
        };
        has_job && !self.has_finished()
    }

    /// The size of the events that wait for a job of [`Lane::Match`].
    pub fn unmatched_bytes(&self) -> usize {
        self.matcher.waiting_bytes()
    }

    pub fn take_job(&mut self, lane: Lane) -> Option<Job> {
        // What was waiting may have lost its purpose meanwhile.
        while self.has_job(lane) {
            if let Some(work) = self.next_work(lane) {
                return Some(Job(work));
            }
        }
        None
    }

    pub fn complete(&mut self, Done(outcome): Done) {
        match outcome {
            Outcome::Match(done) => self.matcher.complete(*done, self.net.now.uptime),
            Outcome::Costly(step) => {
                let Step { inquirer, inquiry, had_indexes, outcome } = *step;
                self.is_inquiring = false;
                if had_indexes {
                    self.matcher.take_back();
                }
                self.home.take_inquiry(&mut self.net, inquirer, inquiry, outcome);
            }
            Outcome::Query(reply) => self.end_query(*reply),
            Outcome::Commit(outcome) => {
                self.log.finish_commit(outcome);
                self.edge.retract(&self.net, &self.log);
            }
            Outcome::Fetch(id, start, fetched) => {
                let fetched =
                    fetched.inspect_err(|error| tracing::error!(%error, "cannot read the journal"));
                // After an error it is asked for again at the next tick.
                self.may_go_on |= fetched.is_ok();
                self.edge.replays.take_fetched(id, start, fetched.ok());
            }
            Outcome::Save(outcome) => self.log.finish_save(outcome),
            Outcome::Spool(committed, records) => {
                self.log.finish_spooling(committed);
                for (id, promise) in self.home.end_errand(&mut self.net, &self.log.spool, records) {
                    self.claims.durables.promise(id, promise);
                }
            }
        }
    }

    fn next_work(&mut self, lane: Lane) -> Option<Work> {
        let store =
            |core: &Self| core.log.journal().store().cloned().expect("only a disk has such jobs");
        Some(match lane {
            Lane::Match => Work::Match(self.matcher.take_job(self.turns.is_barred())?),
            Lane::Costly => {
                let (inquirer, inquiry) =
                    self.home.next_inquiry(|events| self.matcher.inquire(events))?;
                self.is_inquiring = true;
                Work::Costly(inquirer, Box::new(inquiry))
            }
            Lane::Query => Work::Query(Box::new(self.begin_query()?)),
            Lane::Commit => Work::Commit(store(self), self.log.begin_commit()?),
            Lane::Fetch => {
                let (id, fetch) = self.edge.replays.next_fetch()?;
                Work::Fetch(store(self), id, fetch)
            }
            Lane::Save => Work::Save(store(self), self.log.documents.begin()?),
            Lane::Spool => {
                self.home.begin_errand(&mut self.log.spool);
                Work::Spool(store(self), self.log.spool.begin())
            }
        })
    }
}
