//! The records that are on their way to the spool, and those that are wanted back from it.

use std::sync::Arc;

use bfsiena_wire::Text;

use super::Ticket;
use crate::store::spool::{Change, Key};

/// One job for the disk: all that has come since the last. It reads after it has written.
pub struct Errand {
    /// `None` if nothing is to be written.
    pub changes: Option<Arc<Vec<Change>>>,
    pub reads: Vec<Key>,
}

#[derive(Default)]
pub struct Spooling {
    changes: Vec<Change>,
    reads: Vec<Key>,
    /// The changes that are being written.
    writing: Option<Arc<Vec<Change>>>,
    is_busy: bool,
    /// The spool has room to free, which takes a commit even without changes.
    is_cleaning: bool,
    /// Why the last commit failed. Its changes are tried again at each heartbeat.
    failure: Option<Text>,
    is_pausing: bool,
    /// How many errands have ended, and the last one that somebody waits for.
    ended: Ticket,
    awaited: Ticket,
}

impl Spooling {
    pub fn submit(&mut self, change: Change) {
        self.changes.push(change);
    }

    pub fn read(&mut self, key: Key) {
        self.reads.push(key);
    }

    pub fn failure(&self) -> Option<&Text> {
        self.failure.as_ref()
    }

    /// Whether an errand may begin.
    pub fn is_free(&self) -> bool {
        !self.is_busy
    }

    pub fn has_errand(&self) -> bool {
        self.has_commit() || !self.reads.is_empty() || self.awaited > self.ended
    }

    /// Names the next errand to begin, which then does so even if it has nothing to do.
    pub fn ask_for_errand(&mut self) -> Ticket {
        self.awaited = self.ended + 1 + u64::from(self.is_busy);
        self.awaited
    }

    pub fn outcome(&self, errand: Ticket) -> Option<Result<(), Text>> {
        (self.ended >= errand).then(|| self.failure.clone().map_or(Ok(()), Err))
    }

    pub fn is_idle(&self) -> bool {
        self.is_free() && self.changes.is_empty()
    }

    pub fn begin(&mut self) -> Errand {
        assert!(!std::mem::replace(&mut self.is_busy, true), "errands go one at a time");
        self.writing = self.has_commit().then(|| Arc::new(std::mem::take(&mut self.changes)));
        Errand { changes: self.writing.clone(), reads: std::mem::take(&mut self.reads) }
    }

    /// Takes the outcome of the errand's commit, which says whether there is more to clean.
    pub(super) fn finish(&mut self, outcome: Result<bool, Text>) {
        assert!(std::mem::take(&mut self.is_busy), "only an errand that has begun can end");
        self.ended += 1;
        let Some(written) = self.writing.take() else { return };
        self.is_pausing = outcome.is_err();
        match &outcome {
            Ok(needs_cleaning) => self.is_cleaning = *needs_cleaning,
            Err(reason) => {
                self.changes.splice(..0, Arc::unwrap_or_clone(written));
                if self.failure.is_none() {
                    tracing::error!("backlogs are not being saved: {reason}");
                }
            }
        }
        self.failure = outcome.err();
    }

    pub(super) fn resume(&mut self) {
        self.is_pausing = false;
    }

    fn has_commit(&self) -> bool {
        !self.is_pausing && (self.is_cleaning || !self.changes.is_empty())
    }
}
