//! A durable subscription as it is kept on disk, in JSON. These types are apart from the wire's,
//! which are free to change.

use std::collections::BTreeMap;

use bfsiena_wire::{
    Cursor, EventId, Gap, GapCause, GroupId, JournalId, Position, PublisherId, Span,
};
use serde::{Deserialize, Serialize};

use super::Ledger;

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Document {
    pub definition: Definition,
    /// The age of its claim.
    pub born: u64,
    pub has_members: bool,
    since_us: u64,
    forgotten_us: u64,
    /// Journal, edge, through, settled and stored.
    cursors: Vec<(u64, String, Option<u64>, bool, bool)>,
    /// The last number taken from each, the more recent last.
    publishers: Vec<(u64, u64)>,
    /// The events that are not done, by their number of failures.
    unacknowledged: BTreeMap<u32, Vec<Stretch>>,
    acknowledged_early: Vec<Stretch>,
    /// The cause and the edge of each unread gap.
    gaps: Vec<(Cause, Option<String>)>,
    doubt_until_us: u64,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub scope: String,
    pub name: String,
    pub filter: String,
    pub key: Option<String>,
    pub max_failures: Option<u32>,
}

/// A publisher, its first number and a count.
type Stretch = (u64, u64, u32);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Cause {
    Evicted,
    Damaged,
    BrokerLost,
}

impl Document {
    pub fn new(
        definition: Definition,
        (born, has_members): (u64, bool),
        position: &Position,
        ledger: &Ledger,
    ) -> Self {
        let cursors = position.cursors.iter().map(|(journal, cursor)| {
            (journal.0, cursor.edge.to_string(), cursor.through, cursor.settled, cursor.is_stored)
        });
        let mut by_failures: BTreeMap<u32, Vec<EventId>> = BTreeMap::new();
        let entries = ledger.entries.iter().map(|(id, entry)| (id, &entry.failures));
        for (&id, &failures) in entries.chain(&ledger.owed) {
            by_failures.entry(failures).or_default().push(id);
        }
        let gaps = ledger.gaps.iter().map(|(_, gap)| {
            let cause = match gap.cause {
                GapCause::Evicted => Cause::Evicted,
                GapCause::Damaged => Cause::Damaged,
                _ => Cause::BrokerLost,
            };
            (cause, gap.edge.as_deref().map(str::to_owned))
        });
        Self {
            definition,
            born,
            has_members,
            since_us: position.since_us,
            forgotten_us: position.forgotten_us,
            cursors: cursors.collect(),
            publishers: ledger.publishers.by_age().map(|(id, last)| (id.0, last)).collect(),
            unacknowledged: by_failures.into_iter().map(|(n, ids)| (n, stretches(ids))).collect(),
            acknowledged_early: stretches(ledger.early.iter().copied()),
            gaps: gaps.collect(),
            doubt_until_us: ledger.doubt_until_us,
        }
    }

    pub fn id(&self) -> GroupId {
        let Definition { scope, name, .. } = &self.definition;
        GroupId { scope: scope.as_str().into(), name: name.as_str().into(), is_durable: true }
    }

    pub fn position(&self) -> Position {
        let cursors =
            self.cursors.iter().map(|&(journal, ref edge, through, settled, is_stored)| {
                (
                    JournalId(journal),
                    Cursor { edge: edge.as_str().into(), through, settled, is_stored },
                )
            });
        let &Self { since_us, forgotten_us, .. } = self;
        Position { since_us, forgotten_us, cursors: cursors.collect() }
    }

    /// Its ledger at the start of a run, without the [`gaps`](Self::gaps).
    pub fn ledger(&self, now_us: u64) -> Ledger {
        let mut ledger = Ledger::default();
        for &(publisher, last) in &self.publishers {
            ledger.publishers.advance(PublisherId(publisher), last);
        }
        for (&failures, stretches) in &self.unacknowledged {
            ledger.owed.extend(events(stretches).map(|id| (id, failures)));
        }
        ledger.early.extend(events(&self.acknowledged_early));
        ledger.doubt_until_us = self.doubt_until_us.max(if self.has_members { now_us } else { 0 });
        ledger.max_failures = self.definition.max_failures;
        ledger
    }

    pub fn gaps(&self) -> impl Iterator<Item = Gap> {
        self.gaps.iter().map(|(cause, edge)| {
            let cause = match cause {
                Cause::Evicted => GapCause::Evicted,
                Cause::Damaged => GapCause::Damaged,
                Cause::BrokerLost => GapCause::BrokerLost,
            };
            Gap { cause, edge: edge.as_deref().map(Into::into), missed: None }
        })
    }
}

fn stretches(events: impl IntoIterator<Item = EventId>) -> Vec<Stretch> {
    let spans = Span::covering(events).into_iter();
    spans.map(|Span { first: (publisher, first), count }| (publisher.0, first, count)).collect()
}

fn events(stretches: &[Stretch]) -> impl Iterator<Item = EventId> {
    stretches.iter().flat_map(|&(publisher, first, count)| {
        Span { first: (PublisherId(publisher), first), count }.events()
    })
}
