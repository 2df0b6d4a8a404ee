//! The table in a data folder: saved now and then, and brought up to the journal's head at a start.
//!
//! ```text
//! document = version:u8  loss:u8  journal:u64  position:u64  rules:u64  row*
//! ```

use std::sync::Arc;
use std::time::Duration;

use bfsiena_wire::{Companion, GapCause, JournalId, Row, Rule, Selection};
use bytes::{Buf, BufMut};
use xxhash_rust::xxh3::xxh3_64;

use super::Snapshots;
use super::table::{Change, Rows};
use crate::node::log::Journal;
use crate::node::log::{Documents, Ticket};
use crate::node::overlay::Net;
use crate::store::{Fetch, Opened, Piece, Start, Store, Wanted};

const NAME: &str = "snapshots";
const VERSION: u8 = 1;
const LOSSES: [Option<GapCause>; 4] =
    [None, Some(GapCause::NotKept), Some(GapCause::Evicted), Some(GapCause::Damaged)];
/// How much is encoded under the lock, or read from the journal, at a time.
const SLICE_BYTES: usize = 1 << 20;
/// A small table is saved after this much of the journal.
const MIN_INTERVAL_BYTES: u64 = 8 << 20;

#[derive(Default)]
pub struct Saver {
    /// The position of the last save, the journal's offset then, and the uptime.
    last: (u64, u64, Duration),
    /// A save that is being encoded: its rows, the next key, and the bytes so far.
    draft: Option<(Rows, u128, Vec<u8>)>,
    ticket: Ticket,
}

impl Snapshots {
    /// Reads the table back. Whatever stands in the way becomes the gap of later snapshots.
    pub fn recover(&mut self, Opened { store, documents, .. }: &Opened) {
        let head = store.catalog(|disk| disk.head);
        let loaded = documents.get(NAME).map(|bytes| self.load(bytes.as_deref()?, store, head));
        let mut position = loaded.flatten().unwrap_or(0);
        self.table.advance(position);
        self.saver.last.0 = position;
        let wanted = Arc::new(Wanted::new(None, false));
        while position < head {
            let start = Start::After(position);
            let wanted = wanted.clone();
            let fetched =
                store.fetch(&Fetch { start, through: head, wanted, enough_bytes: SLICE_BYTES });
            let Some(fetched) = fetched.ok().filter(|fetched| fetched.through > position) else {
                self.loss = Some(GapCause::Damaged);
                break;
            };
            for piece in fetched.pieces {
                match piece {
                    Piece::Events(excerpt) => self.redo(store.id, excerpt.select()),
                    Piece::Lost { cause, .. } => self.loss = Some(cause),
                }
            }
            position = fetched.through;
        }
        if let Some(cause) = self.loss {
            tracing::warn!(?cause, "the snapshots may lack keys, and come with a gap");
        }
    }

    /// Whether the last save, which may be on its way to the disk, is as of the head.
    pub fn is_saved(&self, journal: &Journal) -> bool {
        !journal.is_stored() || !self.is_encoding() && self.saver.last.0 == journal.head()
    }

    pub fn is_encoding(&self) -> bool {
        self.saver.draft.is_some()
    }

    /// Encodes a slice of the save that is under way.
    pub fn encode(&mut self, documents: &mut Documents) {
        let Some((rows, from, mut bytes)) = self.saver.draft.take() else { return };
        let enough = bytes.len() + SLICE_BYTES;
        let next = rows.starting_at(from).find_map(|(key, row)| {
            if bytes.len() >= enough {
                return Some(key);
            }
            row.encode(&mut bytes);
            None
        });
        match next {
            Some(key) => self.saver.draft = Some((rows, key, bytes)),
            None => self.saver.ticket = documents.save(NAME.into(), Some(bytes)),
        }
    }

    /// A save is due when the journal has grown by the table's size, so that saving costs about as
    /// much as journalling, and at the latest a quarter of the way to the journal's retention.
    pub(super) fn save_if_due(
        &mut self,
        net: &Net,
        journal: &Journal,
        documents: &Documents,
        is_ending: bool,
    ) {
        if self.is_saved(journal) || self.is_encoding() || !documents.is_saved(self.saver.ticket) {
            return;
        }
        let (_, offset, uptime) = self.saver.last;
        let interval = self.table.bytes().max(MIN_INTERVAL_BYTES).min(journal.capacity_bytes() / 4);
        let is_due = is_ending
            || self.saver.ticket == 0
            || journal.end_offset() - offset >= interval
            || net.now.since(uptime) >= net.config.journal_age / 4;
        if is_due {
            let loss = LOSSES.iter().position(|&loss| loss == self.loss).unwrap_or(3);
            let mut header = vec![VERSION, loss as u8];
            for number in [journal.id.0, journal.head(), self.rules_digest()] {
                header.put_u64_le(number);
            }
            self.saver.last = (journal.head(), journal.end_offset(), net.now.uptime);
            self.saver.draft = Some((self.table.rows.clone(), 0, header));
        }
    }

    /// Stages a document's rows and returns their position. Without it the journal is all there is.
    fn load(&mut self, mut bytes: &[u8], store: &Store, head: u64) -> Option<u64> {
        let &[VERSION, loss] = bytes.split_off(..2)? else { return None };
        let mut number = || bytes.try_get_u64_le().ok();
        let journal = JournalId(number()?);
        let position = number()?;
        let rules = number()?;
        // New rules make a new start: they promise nothing about earlier events.
        self.loss = LOSSES.get(usize::from(loss))?.filter(|_| rules == self.rules_digest());
        while let Some(row) = Row::take(&mut bytes) {
            if let Some((key, _)) = Rule::key_of(&self.rules, row.view())
                && self.table.latest(key).is_none_or(|other| other.position < row.position)
            {
                self.table.stage(Change { position: 0, key, row: Some(row.into()) });
            }
        }
        let end = store.earlier.iter().find(|era| era.id == journal).map_or(head, |era| era.end);
        if position > end || !bytes.is_empty() {
            self.loss = Some(GapCause::Damaged);
        }
        Some(position.min(end))
    }

    /// Does to the table what an entry did when it was journalled. If a crash has cut the companions
    /// off the last one, they stay owed.
    fn redo(&mut self, journal: JournalId, events: Selection<'_>) {
        if events.source.is_companion {
            self.owed.drain(..self.owed.len().min(events.count() as usize));
            for (run, event) in events.events() {
                if let Some((key, _)) = Rule::key_of(&self.rules, event)
                    && let Some((row, gone)) = self.table.latest(key).zip(Companion::read(event))
                    && row.identity() == gone.old
                {
                    self.table.stage(Change { position: run.first, key, row: None });
                }
            }
        } else {
            self.owed.clear();
            self.note(journal, events, &self.keys(events));
            self.newcomers.clear();
        }
        self.table.advance(u64::MAX);
    }

    fn rules_digest(&self) -> u64 {
        let texts = self.rules.iter().flat_map(|rule| [&*rule.texts.0, &*rule.texts.1]);
        xxh3_64(texts.collect::<Vec<_>>().join("\0").as_bytes())
    }
}
