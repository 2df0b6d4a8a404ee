//! The latest event for each key among this edge's own, and the companions that tell snapshot
//! subscriptions when one no longer is. `docs/snapshots.md` has the rules.

mod cuts;
mod document;
mod flow;
mod moves;
mod table;

use std::collections::VecDeque;
use std::sync::Arc;

use bfsiena_wire::{
    Companion, Departure, GapCause, JournalId, MAX_ROW_BYTES, Row, Rule, Selection,
};
use bytes::Bytes;

pub use self::cuts::{PageError, PageReader, ReadPage};
use self::table::{Change, Table};
use crate::Config;
use crate::node::log::Journal;
use crate::node::overlay::Net;

pub struct Snapshots {
    rules: Vec<Rule>,
    table: Table,
    capacity_bytes: u64,
    /// Why the table may lack keys.
    loss: Option<GapCause>,
    /// The companions that are yet to be journalled, each with the row that it is about.
    owed: Vec<(Arc<Row>, Companion)>,
    /// The number of the last one that was.
    companions: u64,
    /// Events whose keys another edge may have. It is told when the journal has reached them.
    newcomers: VecDeque<Arc<Row>>,
    cuts: cuts::Cuts,
    saver: document::Saver,
}

impl Snapshots {
    /// `None` if no rule is configured.
    pub fn new(config: &Config) -> Option<Self> {
        let rules: Vec<_> = config.snapshots.iter().filter_map(|rule| rule.parse().ok()).collect();
        (!rules.is_empty()).then(|| Self {
            rules,
            table: Table::default(),
            capacity_bytes: config.snapshot_bytes,
            loss: None,
            owed: Vec::new(),
            companions: 0,
            newcomers: VecDeque::new(),
            cuts: cuts::Cuts::default(),
            saver: document::Saver::default(),
        })
    }

    /// Brings the table up to the journal's head.
    pub fn advance(&mut self, net: &mut Net, journal: &Journal) {
        self.table.advance(journal.head());
        self.tell_newcomers(net, journal);
    }

    /// Forgets the events beyond a position, which the disk has refused.
    pub fn retract(&mut self, position: u64) {
        self.table.retract(position);
        self.newcomers.retain(|row| row.position <= position);
    }

    /// The key of each event, if it has one.
    fn keys(&self, events: Selection<'_>) -> Vec<Option<u128>> {
        let rules = if events.watermark().is_some() { &[] } else { &self.rules[..] };
        events.events().map(|(_, event)| Some(Rule::key_of(rules, event)?.0)).collect()
    }

    /// Takes events that have just been numbered.
    fn note(&mut self, journal: JournalId, events: Selection<'_>, keys: &[Option<u128>]) {
        let origin = Arc::new(events.source.origin.clone());
        for ((run, event), key) in events.events().zip(keys) {
            let Some(key) = *key else { continue };
            let position = run.first;
            let number = events.source.number(run.first);
            // A copy, or one row would keep its whole batch alive.
            let record = Bytes::copy_from_slice(event.record());
            self.put(journal, key, Row { position, number, origin: origin.clone(), record }.into());
        }
    }

    fn put(&mut self, journal: JournalId, key: u128, row: Arc<Row>) {
        match self.table.latest(key).cloned() {
            // It is sent again, to an edge that has restarted and forgotten its publisher.
            Some(kept) if kept.identity().covers(row.identity()) => {
                // A view that has begun since takes it for news, and must hear that it is outdated.
                if kept.number > row.number {
                    self.replace(row, journal, &kept);
                }
                return;
            }
            Some(old) => self.replace(old, journal, &row),
            None => self.newcomers.push_back(row.clone()),
        }
        let position = row.position;
        let mut row = Some(row).filter(|row| !row.view().is_deletion());
        let is_full = self.table.bytes_with(key, row.as_ref()) > self.capacity_bytes;
        if let Some(row) = row.take_if(|row| is_full || row.record.len() > MAX_ROW_BYTES) {
            if self.loss.is_none() {
                tracing::warn!("an event does not fit the snapshots, which now come with a gap");
            }
            self.loss.get_or_insert(GapCause::NotKept);
            self.depart(row, Departure::NotKept, None);
        }
        self.table.stage(Change { position, key, row });
    }

    fn replace(&mut self, old: Arc<Row>, journal: JournalId, new: &Row) {
        let reason = if new.view().is_deletion() { Departure::Deleted } else { Departure::Updated };
        self.depart(old, reason, Some((journal, new.clone())));
    }

    fn depart(&mut self, old: Arc<Row>, reason: Departure, update: Option<(JournalId, Row)>) {
        let companion = Companion { reason, old: old.identity(), update };
        self.owed.push((old, companion));
    }
}
