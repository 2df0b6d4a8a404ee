//! The ids in a data folder. The journal has each with its event, so no commit waits for a save.
//! The documents spare a start most of the journal, and keep the ids whose events it has evicted.
//!
//! A page, `ids-N`, is written once when it is full, and removed when its ids are forgotten. `ids`
//! has those that follow the last page. So a save costs in proportion to what is new.
//!
//! `ids` is on disk before the journal has its first id. So a folder without it has none, and
//! costs neither a save nor a look at the journal.
//!
//! ```text
//! document = version:u8  journal:u64  through:u64  sighting*
//! sighting = digest:16  position:u64  time_us:u64
//! ```

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bfsiena_wire::{JournalId, Selection};
use bytes::{Buf, BufMut};

use super::Digest;
use super::table::{Sighting, Table};
use crate::node::log::Journal;
use crate::node::overlay::Net;
use crate::store::{Fetch, Opened, Piece, Start, Store, Wanted};

const TAIL: &str = "ids";
const PAGE_PREFIX: &str = "ids-";
const VERSION: u8 = 1;
const SIGHTING_BYTES: usize = 32;
const PAGE_IDS: usize = 16_384;
/// Bounds what is encoded under the lock in one tick.
const MAX_PAGES_PER_SAVE: usize = 16;
/// A save is due after this much of the journal, which is therefore about the most that a start
/// reads. Without ids it only notes the position.
const INTERVAL_BYTES: u64 = 64 << 20;
/// How much is read from the journal at a time.
const FETCH_BYTES: usize = 4 << 20;

/// A document's name and its new contents. `None` removes it.
pub type Change = (String, Option<Vec<u8>>);

#[derive(Default)]
pub struct Saver {
    /// Whether the folder has the documents, or they are on their way to it.
    pub is_in_use: bool,
    /// The number of each page on disk and the position that it reaches, oldest first.
    pages: VecDeque<(u64, u64)>,
    next_page: u64,
    /// The pages to remove: their ids are forgotten, or a start could not use them.
    unusable: Vec<u64>,
    /// The position that the documents reach, and the journal's offset and the uptime at that save.
    saved_through: u64,
    saved_offset: u64,
    saved_at: Duration,
    /// How much of the journal this run's start had to read, until the first save.
    inherited_bytes: u64,
}

/// Saving.
impl Saver {
    /// The first document, which must be on disk before the journal takes an id.
    pub fn begin(&mut self, table: &Table, net: &Net, journal: &Journal) -> Change {
        self.is_in_use = true;
        self.tail(table, net, journal)
    }

    /// What is due, in the order in which it must reach the disk.
    pub fn changes(&mut self, table: &Table, net: &Net, journal: &Journal) -> Vec<Change> {
        let is_forgotten = |page: &mut (u64, u64)| table.between(0, page.1).len() == 0;
        while let Some((number, _)) = self.pages.pop_front_if(is_forgotten) {
            self.unusable.push(number);
        }
        let mut changes: Vec<_> = self.unusable.drain(..).map(|n| (page_name(n), None)).collect();
        if !self.is_in_use || !self.is_due(table, net, journal) {
            return changes;
        }
        for _ in 0..MAX_PAGES_PER_SAVE {
            let after = self.paged_through();
            let Some(last) = table.between(after, journal.head()).nth(PAGE_IDS - 1) else {
                changes.push(self.tail(table, net, journal));
                break;
            };
            let page = encode(table, journal.id, after, last.position);
            changes.push((page_name(self.next_page), Some(page)));
            self.pages.push_back((self.next_page, last.position));
            self.next_page += 1;
        }
        changes
    }

    fn paged_through(&self) -> u64 {
        self.pages.back().map_or(0, |&(_, through)| through)
    }

    fn tail(&mut self, table: &Table, net: &Net, journal: &Journal) -> Change {
        self.saved_through = journal.head();
        self.saved_offset = journal.end_offset();
        self.saved_at = net.now.uptime;
        self.inherited_bytes = 0;
        (TAIL.into(), Some(encode(table, journal.id, self.paged_through(), journal.head())))
    }

    /// While there are ids, a save comes at the latest a quarter of the way to the journal's
    /// retention, and after a start that found some events beyond the documents.
    fn is_due(&self, table: &Table, net: &Net, journal: &Journal) -> bool {
        let grown_bytes = self.inherited_bytes + journal.end_offset() - self.saved_offset;
        let is_at_risk = self.inherited_bytes > 0
            || grown_bytes >= journal.capacity_bytes() / 4
            || net.now.since(self.saved_at) >= net.config.journal_age / 4;
        grown_bytes >= INTERVAL_BYTES
            || is_at_risk && table.len() > 0 && journal.head() > self.saved_through
    }
}

/// Starting.
impl Saver {
    /// Fills an empty table from the documents, and from the journal beyond them.
    pub fn recover(
        table: &mut Table,
        Opened { store, documents, .. }: &Opened,
        now_us: u64,
    ) -> Self {
        let Some(tail) = documents.get(TAIL) else { return Self::default() };
        let pages = documents.iter().filter_map(|(name, contents)| {
            Some((name.strip_prefix(PAGE_PREFIX)?.parse::<u32>().ok()?.into(), contents))
        });
        let mut saver = Self { is_in_use: true, ..Self::default() };
        for (number, contents) in BTreeMap::<u64, _>::from_iter(pages) {
            // The table is filled in order, so the journal stands in for all from a damaged page on.
            match saver.load(table, store, contents.as_deref(), now_us) {
                true => saver.pages.push_back((number, saver.saved_through)),
                false => saver.unusable.push(number),
            }
            saver.next_page = number + 1;
        }
        let is_intact = saver.load(table, store, tail.as_deref(), now_us);
        let is_complete = saver.read_journal(table, store, now_us);
        // Without ids in use, saves are rare, and the journal may well evict what follows the last.
        if !is_complete && (table.len() > 0 || !is_intact) {
            tracing::warn!(
                "the journal lacks events whose ids were not saved; their repeats would be published"
            );
        }
        saver
    }

    /// Adds a document's ids to the table, and says whether it could be used.
    fn load(
        &mut self,
        table: &mut Table,
        store: &Store,
        bytes: Option<&[u8]>,
        now_us: u64,
    ) -> bool {
        let decoded = bytes.filter(|_| self.unusable.is_empty()).and_then(decode);
        let Some((journal, through, sightings)) = decoded else { return false };
        // A copy of a running broker's folder may have ids whose events its journal lacks.
        let era = store.earlier.iter().find(|era| era.id == journal);
        let head = store.catalog(|disk| disk.head);
        let through = through.min(era.map_or(head, |era| era.end.min(head)));
        for sighting in sightings {
            // After a crash between two saves, the tail overlaps the last page.
            if (self.saved_through + 1..=through).contains(&sighting.position) {
                self.saved_through = sighting.position;
                restore(table, sighting, now_us);
            }
        }
        self.saved_through = self.saved_through.max(through);
        true
    }

    /// Adds the ids that the documents lack, and says whether all their events could be read.
    fn read_journal(&mut self, table: &mut Table, store: &Store, now_us: u64) -> bool {
        let horizon_us = table.horizon_us(now_us);
        let (head, too_old) = store.catalog(|disk| (disk.head, disk.position_older(horizon_us)));
        let mut position = self.saved_through.max(too_old);
        let wanted = Arc::new(Wanted::new(None, false));
        let mut is_complete = true;
        while position < head {
            let start = Start::After(position);
            let fetch =
                Fetch { start, through: head, wanted: wanted.clone(), enough_bytes: FETCH_BYTES };
            let fetched = store.fetch(&fetch).ok().filter(|fetched| fetched.through > position);
            let Some(fetched) = fetched else { return false };
            for piece in fetched.pieces {
                match piece {
                    Piece::Events(excerpt) => {
                        self.inherited_bytes += Journal::weight(&excerpt.records);
                        redo(table, excerpt.select(), now_us);
                    }
                    Piece::Lost { .. } => is_complete = false,
                }
            }
            position = fetched.through;
        }
        is_complete
    }
}

/// Does to the table what these events did when they were journalled.
fn redo(table: &mut Table, events: Selection<'_>, now_us: u64) {
    if events.watermark().is_some() {
        return;
    }
    let time_us = events.source.origin.time_us;
    for (run, event) in events.events() {
        if let Some(digest) = Digest::of(event) {
            restore(table, Sighting { digest, position: run.first, time_us }, now_us);
        }
    }
}

fn restore(table: &mut Table, sighting: Sighting, now_us: u64) {
    if sighting.time_us >= table.horizon_us(now_us) {
        table.insert(sighting, now_us);
    }
}

fn page_name(number: u64) -> String {
    format!("{PAGE_PREFIX}{number}")
}

fn encode(table: &Table, journal: JournalId, after: u64, through: u64) -> Vec<u8> {
    let mut bytes = vec![VERSION];
    bytes.put_u64_le(journal.0);
    bytes.put_u64_le(through);
    for sighting in table.between(after, through) {
        bytes.put_slice(&sighting.digest.0);
        bytes.put_u64_le(sighting.position);
        bytes.put_u64_le(sighting.time_us);
    }
    bytes
}

/// A document's journal, the position that it reaches, and its ids.
fn decode(bytes: &[u8]) -> Option<(JournalId, u64, impl Iterator<Item = Sighting>)> {
    let mut bytes = bytes.strip_prefix(&[VERSION])?;
    let journal = JournalId(bytes.try_get_u64_le().ok()?);
    let through = bytes.try_get_u64_le().ok()?;
    let (sightings, []) = bytes.as_chunks::<SIGHTING_BYTES>() else { return None };
    let sightings = sightings.iter().map(|sighting| {
        let mut fields = &sighting[..];
        let digest = Digest(fields.get_u128_le().to_le_bytes());
        Sighting { digest, position: fields.get_u64_le(), time_us: fields.get_u64_le() }
    });
    Some((journal, through, sightings))
}
