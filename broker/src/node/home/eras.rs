//! Which journal each earlier id has become.

use std::collections::BTreeMap;

use bfsiena_wire::{Cursor, Handover, JournalId, JournalRecord, Position};

#[derive(Default)]
pub struct Eras(BTreeMap<JournalId, Succession>);

#[derive(Clone, Copy)]
struct Succession {
    journal: JournalId,
    /// The last number under the earlier id.
    end: u64,
    /// Higher for a later id.
    rank: usize,
    /// The run is known to have gone beyond that end, so events are lost.
    is_cut_short: bool,
}

impl Eras {
    pub fn learn(&mut self, record: &JournalRecord) {
        for (rank, era) in record.earlier.iter().enumerate().filter(|(_, era)| era.id != record.id)
        {
            let is_cut_short = self.0.get(&era.id).is_some_and(|known| known.is_cut_short);
            self.0.insert(
                era.id,
                Succession { journal: record.id, end: era.end, rank, is_cut_short },
            );
        }
    }

    /// Notes that a run has reached a number, and says whether that is the first sign of a loss.
    pub fn shows_loss(&mut self, journal: JournalId, reached: u64) -> bool {
        let succession = self.0.get_mut(&journal).filter(|known| reached > known.end);
        succession.is_some_and(|known| !std::mem::replace(&mut known.is_cut_short, true))
    }

    pub fn is_earlier(&self, journal: JournalId) -> bool {
        self.0.contains_key(&journal)
    }

    pub fn retain(&mut self, is_followed: impl Fn(JournalId) -> bool) {
        self.0.retain(|_, succession| is_followed(succession.journal));
    }

    /// The id by which a number in a journal is known now. A number beyond the end of its run has
    /// been lost, and stays with the id under which it was.
    pub fn current(&self, journal: JournalId, number: u64) -> JournalId {
        self.0.get(&journal).filter(|s| number <= s.end).map_or(journal, |s| s.journal)
    }

    pub fn handover(&self, handover: Handover) -> Handover {
        Handover { journal: self.current(handover.journal, handover.through), ..handover }
    }

    /// A position in today's ids, and those of its cursors whose run has lost its end.
    pub fn position(&self, position: &Position) -> (Position, Vec<Cursor>) {
        let mut newest = BTreeMap::new();
        for (&id, cursor) in &position.cursors {
            let same =
                Succession { journal: id, end: u64::MAX, rank: usize::MAX, is_cut_short: false };
            let Succession { journal, end, rank, is_cut_short } =
                self.0.get(&id).copied().unwrap_or(same);
            let has_lost = is_cut_short || cursor.through > Some(end);
            let candidate = ((cursor.through.is_some(), rank), (id, cursor), end, has_lost);
            let best = newest.entry(journal).or_insert(candidate);
            if candidate.0 > best.0 {
                *best = candidate;
            }
        }
        let mut cursors = BTreeMap::new();
        let mut beyond = Vec::new();
        for (journal, (_, (id, cursor), end, has_lost)) in newest {
            beyond.extend(has_lost.then(|| cursor.clone()));
            let through = cursor.through.map(|through| through.min(end));
            // That one run is over says nothing of the events of the next.
            let settled = cursor.settled && id == journal;
            cursors.insert(journal, Cursor { through, settled, ..cursor.clone() });
        }
        (Position { cursors, ..position.clone() }, beyond)
    }
}
