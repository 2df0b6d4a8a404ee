//! A key that moves between edges. The edge that meets a key anew tells the others, and of two
//! that have it the one with the earlier event gives it up.

use std::sync::Arc;

use bfsiena_wire::{Blob, BrokerId, JournalId, Letter, Row, Rule};

use super::Snapshots;
use super::table::Change;
use crate::node::edge::Edge;
use crate::node::log::{Journal, Log};
use crate::node::overlay::Net;

/// A letter ends once it is this large.
const LETTER_BYTES: usize = 256 << 10;

impl Edge {
    /// Takes the rows of another edge. Once the broker `is_ending`, it gives up no key.
    pub fn take_rows(
        &mut self,
        net: &mut Net,
        log: &mut Log,
        (from, journal): (BrokerId, JournalId),
        mut rows: &[u8],
        is_ending: bool,
    ) {
        let may_journal = !is_ending && self.failure(log).is_none();
        let Some(snapshots) = &mut self.snapshots else { return };
        let position = log.submitted() + 1;
        let name = net.topology.name(from);
        let mut later = Vec::new();
        while let Some(theirs) = Row::take(&mut rows) {
            let Some((key, _)) = Rule::key_of(&snapshots.rules, theirs.view()) else { continue };
            let Some(ours) = snapshots.table.latest(key).cloned() else { continue };
            let is_one_publisher = ours.origin.publisher == theirs.origin.publisher;
            let order = |row: &Row| (is_one_publisher.then_some(row.number), row.origin.time_us);
            if (order(&ours), &net.name) > (order(&theirs), &name) {
                later.push(ours);
            } else if may_journal {
                tracing::trace!(key, edge = %name, "a key has moved to another edge");
                snapshots.replace(ours, journal, &theirs);
                snapshots.table.stage(Change { position, key, row: None });
            }
        }
        post(net, &[from], log.journal().id, &later);
        if may_journal {
            self.journal_companions(net, log);
        }
    }
}

impl Snapshots {
    pub(super) fn tell_newcomers(&mut self, net: &mut Net, journal: &Journal) {
        let count = self.newcomers.partition_point(|row| row.position <= journal.head());
        if count > 0 {
            let records = net.topology.iter().map(|known| &known.record);
            let edges = records.filter(|record| record.journal.is_some() && record.id != net.me);
            let edges: Vec<_> = edges.map(|record| record.id).collect();
            post(net, &edges, journal.id, &self.newcomers.drain(..count).collect::<Vec<_>>());
        }
    }
}

fn post(net: &mut Net, edges: &[BrokerId], journal: JournalId, rows: &[Arc<Row>]) {
    let mut rows = rows.iter();
    while rows.len() > 0 && !edges.is_empty() {
        let mut bytes = Vec::new();
        while bytes.len() < LETTER_BYTES
            && let Some(row) = rows.next()
        {
            row.encode(&mut bytes);
        }
        let letter = Letter::Rows(journal, Blob(bytes.into()));
        for &edge in edges {
            if !net.post_if_room(edge, letter.clone()) {
                let edge = net.topology.name(edge);
                tracing::warn!(%edge, "it takes no letters, and may keep keys that have moved here");
            }
        }
    }
}
