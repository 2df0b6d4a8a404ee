//! The dead letters that a durable subscription keeps, so that they can be looked at and sent again
//! to it alone.

use std::collections::{BTreeMap, BTreeSet};

use bfsiena_model::{Filter, varint};
use bfsiena_wire::status::DeadLetter;
use bfsiena_wire::{Excerpt, JournalId, Text};

use crate::node::backlog::{Share, Stock};

/// What a letter counts for beside its event and its reason.
const LETTER_BYTES: usize = 320;
/// They may take this part of their subscription's bound. They are all in memory.
const FRACTION_OF_BOUND: u64 = 16;

#[derive(Default)]
pub struct DeadLetters {
    /// By the number that each had as a job.
    pub(super) letters: BTreeMap<u64, (Letter, Share)>,
    bytes: u64,
    /// Those that have come or gone since the last save.
    pub(super) changed: BTreeSet<u64>,
}

pub struct Letter {
    pub journal: JournalId,
    pub event: Excerpt,
    pub reason: Text,
    pub attempts: u32,
}

impl DeadLetters {
    pub fn len(&self) -> usize {
        self.letters.len()
    }

    /// Beyond their limit the oldest go. Those have been published like all others.
    pub fn keep(&mut self, stock: &Stock, number: u64, letter: Letter, bound_bytes: u64) {
        let Letter { event, reason, .. } = &letter;
        let weight =
            (LETTER_BYTES + event.records.len() + event.labels.len() + reason.len()) as u64;
        while self.bytes + weight > bound_bytes / FRACTION_OF_BOUND && self.pop().is_some() {
            tracing::debug!("forgetting the oldest dead letter");
        }
        self.bytes += weight;
        self.letters.insert(number, (letter, stock.disk_share(weight)));
        self.changed.insert(number);
    }

    /// Takes the oldest.
    pub fn pop(&mut self) -> Option<Letter> {
        let (number, (letter, share)) = self.letters.pop_first()?;
        self.bytes -= share.bytes();
        self.changed.insert(number);
        Some(letter)
    }

    /// Those that a caller with this `receive` rule may see.
    pub fn list(&self, from: u64, rule: Filter) -> impl Iterator<Item = (u64, DeadLetter)> {
        self.letters.range(from..).filter_map(move |(&number, (letter, _))| {
            let (_, event) =
                letter.event.select().events().find(|(_, event)| rule.matches_ref(*event))?;
            let event = event.to_event();
            let mut labels = &letter.event.labels[..];
            let mut listed = DeadLetter::default();
            listed.event = event.to_string();
            listed.topic = event.topic().map(str::to_owned);
            listed.filters = std::iter::from_fn(|| varint::take(&mut labels)).collect();
            listed.filters.sort_unstable();
            listed.reason = letter.reason.to_string();
            listed.attempts = letter.attempts;
            Some((number, listed))
        })
    }
}
