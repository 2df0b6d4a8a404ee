//! The other brokers that have journals. A data folder remembers them, so that a broker which
//! starts while they are out of reach says so, and does not take its own events for all there are.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bfsiena_routing::topology::Known;
use bfsiena_wire::{BrokerId, Era, JournalId, JournalRecord, Record};
use serde::{Deserialize, Serialize};

use super::Net;
use crate::node::log::{Log, Ticket};

const NAME: &str = "edges";

#[derive(Default)]
pub struct Memory {
    saved: Vec<Row>,
    ticket: Ticket,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Row {
    broker: u64,
    name: String,
    journal: u64,
    opened_us: u64,
    end: Option<u64>,
    is_stored: bool,
    /// The id and the end of each earlier run.
    earlier: Vec<(u64, u64)>,
    /// Since when it is out of reach, so that restarts do not keep a dead broker known for ever.
    lost_us: Option<u64>,
}

impl Memory {
    /// Makes them known as out of reach. Any record that they send replaces what is remembered.
    pub fn restore(net: &mut Net, documents: &BTreeMap<String, Option<Vec<u8>>>) -> Self {
        let bytes = documents.get(NAME).and_then(Option::as_deref);
        let saved: Vec<Row> =
            bytes.and_then(|bytes| serde_json::from_slice(bytes).ok()).unwrap_or_default();
        for row in &saved {
            let lost_us = row.lost_us.map_or(0, |since| net.now.unix_us.saturating_sub(since));
            let lost_for = Duration::from_micros(lost_us);
            if lost_for < net.memory() && row.name != *net.name {
                net.topology.learn(&Arc::new(row.record()), Some(lost_for), net.now);
            }
        }
        Self { saved, ticket: 0 }
    }

    pub fn save_if_changed(&mut self, net: &Net, log: &mut Log) {
        if !log.journal().is_stored() {
            return;
        }
        let documents = &mut log.documents;
        let is_other = |Known { record, lost }: &&Known| {
            record.name != net.name
                && (lost.is_none() || !net.topology.is_replaced(&record.name, Some(record.id)))
        };
        let rows: Vec<_> = net.topology.iter().filter(is_other).filter_map(Row::of).collect();
        if rows != self.saved && documents.is_saved(self.ticket) {
            let bytes = serde_json::to_vec(&rows).expect("it is only text and integers");
            self.saved = rows;
            self.ticket = documents.save(NAME.into(), Some(bytes));
        }
    }
}

impl Row {
    fn of(Known { record, lost }: &Known) -> Option<Self> {
        let journal = record.journal.as_ref()?;
        Some(Self {
            broker: record.id.0,
            name: record.name.to_string(),
            journal: journal.id.0,
            opened_us: journal.opened_us,
            end: journal.end,
            is_stored: journal.is_stored,
            earlier: journal.earlier.iter().map(|era| (era.id.0, era.end)).collect(),
            lost_us: lost.map(|lost| lost.unix_us()),
        })
    }

    fn record(&self) -> Record {
        let earlier = self.earlier.iter().map(|&(id, end)| Era { id: JournalId(id), end });
        let journal = JournalRecord {
            id: JournalId(self.journal),
            opened_us: self.opened_us,
            end: self.end,
            is_stored: self.is_stored,
            earlier: earlier.collect(),
        };
        let id = BrokerId(self.broker);
        let name = self.name.as_str().into();
        Record { id, name, revision: 0, links: Vec::new(), journal: Some(journal) }
    }
}
