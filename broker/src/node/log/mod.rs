//! All that a broker keeps: the journal's entries, the spool's records, and named documents.
//!
//! An entry is [submitted](Log::submit), which numbers it, and is [completed](Log::completed) once
//! it is as safe as this log can make it: in memory at once, and in a data folder after a sync.
//! Nothing above may show an entry to anyone before that, and nothing above knows how it came about.

mod documents;
mod journal;
mod spool;

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use bfsiena_wire::{JournalId, Run, Source, Text};
use bytes::Bytes;

pub use self::documents::{Documents, Save, Ticket};
pub use self::journal::Journal;
pub use self::spool::{Errand, Spooling};
use crate::store::{Entry, Store};

pub struct Log {
    /// The entries that have been completed and then [released](Self::release).
    journal: Journal,
    pub documents: Documents,
    pub spool: Spooling,
    /// The broker's name, for the messages that its clients get.
    broker: Text,
    /// The last number given out, and the time that it was given. That never goes back.
    submitted: u64,
    submitted_us: u64,
    completed: u64,
    /// The entries beyond `completed`, and how many of them are being written.
    uncommitted: VecDeque<Entry>,
    writing: Option<usize>,
    /// Why the last commit failed.
    failure: Option<Text>,
    /// A commit is due even without entries: it applies the retention, or ends a failure.
    is_upkeep_due: bool,
}

impl Log {
    pub fn new(
        broker: Text,
        id: JournalId,
        capacity_bytes: u64,
        store: Option<Arc<Store>>,
    ) -> Self {
        let journal = Journal::new(id, capacity_bytes, store);
        Self {
            submitted: journal.head(),
            submitted_us: journal.latest_us(),
            completed: journal.head(),
            journal,
            documents: Documents::default(),
            spool: Spooling::default(),
            broker,
            uncommitted: VecDeque::new(),
            writing: None,
            failure: None,
            is_upkeep_due: false,
        }
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// Gives the next numbers to `count` events, which `source` numbers from 1.
    pub fn submit(&mut self, mut source: Source, count: u32, records: Bytes, now_us: u64) -> Entry {
        assert!(count > 0 && self.failure.is_none(), "only what can be stored is numbered");
        source.offset = source.offset.wrapping_sub(self.submitted);
        let run = Run { first: self.submitted + 1, count, bytes: 0..records.len(), label: 0..0 };
        self.submitted = run.last();
        self.submitted_us = self.submitted_us.max(now_us);
        let entry = Entry { source, run, records, time_us: self.submitted_us };
        if self.journal.is_stored() {
            self.uncommitted.push_back(entry.clone());
        } else {
            self.completed = self.submitted;
        }
        entry
    }

    /// The last number that has been given out.
    pub fn submitted(&self) -> u64 {
        self.submitted
    }

    /// The last number that is safe.
    pub fn completed(&self) -> u64 {
        self.completed
    }

    /// Makes the next entry, or the next part of one, the head of the journal.
    pub fn release(&mut self, entry: Entry) {
        assert!(entry.run.last() <= self.completed, "an entry is completed before it is released");
        self.journal.append(entry);
    }

    /// Why no entry can be submitted at present.
    pub fn failure(&self) -> Option<&Text> {
        self.failure.as_ref()
    }

    /// Has the retention applied, and what has failed tried again.
    pub fn keep_up(&mut self) {
        self.is_upkeep_due = self.journal.is_stored();
        self.documents.resume();
        self.spool.resume();
    }
}

/// Jobs for the disk.
impl Log {
    pub fn has_commit(&self) -> bool {
        self.writing.is_none() && (self.is_upkeep_due || !self.uncommitted.is_empty())
    }

    /// The entries for the next commit: all that came during the last, up to about a segment.
    pub fn begin_commit(&mut self) -> Option<Vec<Entry>> {
        let store = self.journal.store().filter(|_| self.has_commit())?;
        let mut room_bytes = store.catalog(|disk| disk.retention.segment_bytes());
        let fits = |entry: &&Entry| {
            // Companions share the fate of the events that caused them.
            let fits = room_bytes > 0 || entry.source.is_companion;
            room_bytes = room_bytes.saturating_sub(Journal::weight(&entry.records));
            fits
        };
        let entries: Vec<_> = self.uncommitted.iter().take_while(fits).cloned().collect();
        self.writing = Some(entries.len());
        self.is_upkeep_due = false;
        Some(entries)
    }

    /// After a failure every number beyond [`completed`](Self::completed) is taken back, since the
    /// journal can have no hole.
    pub fn finish_commit(&mut self, outcome: io::Result<()>) {
        let count = self.writing.take().unwrap_or(0);
        match outcome {
            Ok(()) => {
                let last = self.uncommitted.drain(..count).next_back();
                self.completed = last.map_or(self.completed, |entry| entry.run.last());
                tracing::trace!(entries = count, through = self.completed, "committed");
                if self.failure.take().is_some() {
                    tracing::info!("the data folder takes events again");
                }
            }
            Err(error) => {
                self.uncommitted.clear();
                self.submitted = self.completed;
                let reason = self.blame(&error);
                if self.failure.replace(reason.clone()).is_none() {
                    tracing::error!("refusing publishers: {reason}");
                }
            }
        }
    }

    pub fn finish_save(&mut self, outcome: io::Result<()>) {
        let outcome = outcome.map_err(|error| self.blame(&error));
        self.documents.finish(outcome);
    }

    pub fn finish_spooling(&mut self, outcome: io::Result<bool>) {
        let outcome = outcome.map_err(|error| self.blame(&error));
        self.spool.finish(outcome);
    }

    fn blame(&self, error: &io::Error) -> Text {
        format!("`{}` cannot write to its data folder: {error}", self.broker).into()
    }
}
