//! The deliveries that a group's member has not reported read. They are all that it can have missed
//! when it comes back on a new connection.

use std::collections::VecDeque;

use bfsiena_wire::{Excerpt, JournalId, Run, Selection};
use bytes::Bytes;

#[derive(Default)]
pub struct Unread {
    /// Each with the weight that had been sent before it.
    deliveries: VecDeque<(u64, JournalId, Excerpt)>,
}

impl Unread {
    pub fn push(&mut self, sent: u64, journal: JournalId, events: Selection<'_>) {
        let mut kept = events.share();
        // Or a few events could keep a large buffer alive.
        if 2 * events.record_bytes() < events.records.len() {
            let mut records = Vec::with_capacity(events.record_bytes());
            for Run { bytes, .. } in &mut kept.runs {
                let start = records.len();
                records.extend_from_slice(&events.records[bytes.clone()]);
                *bytes = start..records.len();
            }
            kept.records = Bytes::from(records);
        }
        self.deliveries.push_back((sent, journal, kept));
    }

    /// Forgets those that end at or before `read`, of the weight `sent` in all.
    pub fn forget(&mut self, read: u64, sent: u64) {
        while !self.deliveries.is_empty()
            && self.deliveries.get(1).map_or(sent, |next| next.0) <= read
        {
            self.deliveries.pop_front();
        }
    }

    /// Those that follow the weight `received`, if one of them starts there.
    pub fn after(&self, received: u64) -> Option<impl Iterator<Item = (JournalId, &Excerpt)>> {
        let at = self.deliveries.binary_search_by_key(&received, |delivery| delivery.0).ok()?;
        Some(self.deliveries.range(at..).map(|(_, journal, events)| (*journal, events)))
    }
}
