//! A subscription's filters, and the changes of them that somebody waits for.

use std::collections::{BTreeMap, HashMap, VecDeque};

use bfsiena_wire::{Amendment, Change, Outbox, Round, SubscriptionId, Text, ToBroker};

use crate::{Error, Ready};

/// A change is sent in slices of about this many bytes, so that no broker pauses for long.
const SLICE_BYTES: usize = 16 << 10;
/// So many slices may be on their way to a durable set, whose home may be another broker.
const MAX_UNANSWERED: usize = 64;

/// Filters by their ids. `None` removes one.
pub type Edits = Vec<(u64, Option<Text>)>;

#[derive(Default)]
pub struct Changes {
    /// What a new connection is given. It stays empty for a durable set, which its home keeps.
    pub filters: BTreeMap<u64, Text>,
    pub last_round: u64,
    /// The rounds that the broker has not ended, each with what it has replaced.
    open: BTreeMap<u64, Edits>,
    /// The rounds that someone waits for, and their outcomes once they have ended.
    awaited: BTreeMap<u64, Option<Result<Ready, Error>>>,
    /// The refusals of the open rounds, in their order.
    refused: Vec<(u64, Error)>,
}

/// The slices for a durable set that are not known to be on disk.
#[derive(Default)]
pub struct Amendments {
    /// Each with its round.
    slices: VecDeque<(u64, Change)>,
    /// How many of them this membership has been sent, and how many of those have had no answer.
    sent: usize,
    unanswered: usize,
}

impl Changes {
    /// Begins a round, and notes the new filters if they are kept here.
    pub fn begin(&mut self, edits: &Edits, is_kept_here: bool) -> u64 {
        let replaced = edits.iter().map(|(id, text)| match text {
            _ if !is_kept_here => (*id, None),
            Some(text) => (*id, self.filters.insert(*id, text.clone())),
            None => (*id, self.filters.remove(id)),
        });
        let replaced = replaced.collect();
        self.last_round += 1;
        self.open.insert(self.last_round, replaced);
        self.awaited.insert(self.last_round, None);
        self.last_round
    }

    pub fn refuse(&mut self, id: u64, error: Error) {
        self.refused.push((id, error));
    }

    /// A new connection is told everything again, and refuses again what it will not take.
    pub fn forget_refusals(&mut self) {
        self.refused.clear();
    }

    /// Ends the rounds through `last`. Each gets the refusals of its own filters, and those that it had
    /// replaced stay in force. Returns the refusals that belong to no round.
    pub fn end(&mut self, last: u64, unanswered: &[String]) -> Vec<(u64, Error)> {
        while let Some(entry) = self.open.first_entry().filter(|entry| *entry.key() <= last) {
            let (round, replaced) = entry.remove_entry();
            let mut rejected = Vec::new();
            if !self.refused.is_empty() {
                let mut replaced: HashMap<_, _> = replaced.into_iter().collect();
                rejected.extend(self.refused.extract_if(.., |(id, _)| {
                    let Some(before) = replaced.remove(id) else { return false };
                    self.filters.remove(id);
                    self.filters.extend(before.map(|text| (*id, text)));
                    true
                }));
            }
            if let Some(outcome @ None) = self.awaited.get_mut(&round) {
                *outcome = Some(Ok(Ready { unanswered: unanswered.to_vec(), rejected }));
            }
        }
        if self.open.is_empty() { std::mem::take(&mut self.refused) } else { Vec::new() }
    }

    /// Fails the rounds that someone waits for, and says whether there were any.
    pub fn fail(&mut self, error: &Error) -> bool {
        let waiting = self.awaited.values_mut().filter(|outcome| outcome.is_none());
        waiting.map(|outcome| *outcome = Some(Err(error.clone()))).count() > 0
    }

    /// The outcome of a round, once.
    pub fn take_outcome(&mut self, round: u64) -> Option<Result<Ready, Error>> {
        let outcome = self.awaited.get_mut(&round)?.take()?;
        self.awaited.remove(&round);
        Some(outcome)
    }

    pub fn abandon(&mut self, round: u64) {
        self.awaited.remove(&round);
    }
}

impl Amendments {
    pub fn push(&mut self, subscription: SubscriptionId, edits: Edits, round: Round) {
        self.slices.extend(slices(subscription, edits, round).map(|slice| (round.number, slice)));
    }

    /// The member has joined anew. It is ready after a round, even if it has nothing to change.
    pub fn repeat(&mut self, subscription: SubscriptionId, round: Round) {
        self.sent = 0;
        self.unanswered = 0;
        if self.slices.is_empty() {
            self.push(subscription, Vec::new(), round);
        }
    }

    pub fn transmit(&mut self, out: &mut Outbox) {
        while let Some((_, slice)) =
            self.slices.get(self.sent).filter(|_| self.unanswered < MAX_UNANSWERED)
        {
            out.push(&ToBroker::Amend(Box::new(Amendment { change: slice.clone(), limit: None })));
            self.sent += 1;
            self.unanswered += 1;
        }
    }

    pub fn answered(&mut self) {
        self.unanswered = self.unanswered.saturating_sub(1);
    }

    pub fn saved(&mut self, round: u64) {
        while self.sent > 0 && self.slices.pop_front_if(|slice| slice.0 <= round).is_some() {
            self.sent -= 1;
        }
    }
}

/// The last slice asks for the round.
pub fn slices(
    subscription: SubscriptionId,
    edits: impl IntoIterator<Item = (u64, Option<Text>)>,
    round: Round,
) -> impl Iterator<Item = Change> {
    let mut edits = edits.into_iter().peekable();
    let mut round = Some(round);
    std::iter::from_fn(move || {
        round?;
        let mut filters = Vec::new();
        let mut bytes = 0;
        while let Some(edit) = edits.next_if(|_| bytes < SLICE_BYTES) {
            bytes += 32 + edit.1.as_ref().map_or(0, |text| text.len());
            filters.push(edit);
        }
        Some(Change { subscription, filters, round: round.take_if(|_| edits.peek().is_none()) })
    })
}
