//! A durable subscription's records in the spool. Numbers are varints, and a list starts with its
//! length.
//!
//! ```text
//! 0 place      = JSON: its document's name, its cursors and its gaps
//! 1 progress   = frontier  permitted  doubtful_below  unchecked_below  filter_digest  doubt_until_us
//!                [publisher subscription]  [publisher last]  [publisher number]  [publisher number failures]
//!                its members, its unpaged publishers, its early acknowledgements, what it is owed
//! 2 page       = [offset  attempts  failures  resume_us]      its jobs that are not done, of 256
//! 3 publishers = [publisher last]                             a later record outranks an earlier
//! 4 dead       = journal  number  attempts  reason:prefixed  labels:prefixed  source  record
//! 5 rule       = the text of one filter of a set, under its id
//! ```

use bfsiena_model::{Records, varint};
use bfsiena_wire::{Cursor, Excerpt, Gap, GapCause, JournalId, Position, Run, Source};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Gaps, Letter};
use crate::store::spool::Key;

pub const PLACE: u8 = 0;
pub const PROGRESS: u8 = 1;
pub const PAGE: u8 = 2;
pub const PUBLISHERS: u8 = 3;
pub const DEAD: u8 = 4;
pub const RULE: u8 = 5;

/// Where it stands in the journals. Its backlog has all that it matched up to there, and may have more.
#[derive(Serialize, Deserialize)]
pub struct Place {
    pub document: String,
    pub(super) position: StoredPosition,
    /// The job that follows each unread gap, its cause, its edge and its count.
    pub(super) gaps: Vec<(u64, Cause, Option<String>, Option<u64>)>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredPosition {
    since_us: u64,
    forgotten_us: u64,
    /// Journal, edge, through, settled and stored.
    cursors: Vec<(u64, String, Option<u64>, bool, bool)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Evicted,
    Damaged,
    BrokerLost,
}

#[derive(Default)]
pub struct Progress {
    pub frontier: u64,
    /// No job from this number on has been given out.
    pub permitted: u64,
    pub doubtful_below: u64,
    pub unchecked_below: u64,
    pub filter_digest: u64,
    pub doubt_until_us: u64,
    pub members: Vec<[u64; 2]>,
    pub publishers: Vec<[u64; 2]>,
    pub early: Vec<[u64; 2]>,
    pub owed: Vec<[u64; 3]>,
}

pub fn put_list<const N: usize>(out: &mut Vec<u8>, list: &[[u64; N]]) {
    varint::put(out, list.len() as u64);
    list.as_flattened().iter().for_each(|&number| varint::put(out, number));
}

pub fn take_list<const N: usize>(bytes: &mut &[u8]) -> Option<Vec<[u64; N]>> {
    (0..varint::take(bytes)?).map(|_| take_numbers(bytes)).collect()
}

fn take_numbers<const N: usize>(bytes: &mut &[u8]) -> Option<[u64; N]> {
    let mut numbers = [0; N];
    for number in &mut numbers {
        *number = varint::take(bytes)?;
    }
    Some(numbers)
}

impl Place {
    pub fn new(document: String, position: &Position, gaps: &Gaps) -> Self {
        let cursors = position.cursors.iter().map(|(journal, cursor)| {
            (journal.0, cursor.edge.to_string(), cursor.through, cursor.settled, cursor.is_stored)
        });
        let &Position { since_us, forgotten_us, .. } = position;
        let gaps = gaps.unread.iter().map(|unread| {
            let cause = match unread.gap.cause {
                GapCause::Evicted => Cause::Evicted,
                GapCause::Damaged => Cause::Damaged,
                _ => Cause::BrokerLost,
            };
            (unread.before, cause, unread.gap.edge.as_deref().map(str::to_owned), unread.gap.missed)
        });
        let position = StoredPosition { since_us, forgotten_us, cursors: cursors.collect() };
        Self { document, position, gaps: gaps.collect() }
    }

    /// The place in a record, if that is of this kind.
    pub fn read(key: &Key, head: &[u8]) -> Option<Self> {
        (key.kind == PLACE).then(|| serde_json::from_slice(head).ok())?
    }

    pub(super) fn position(&self) -> Position {
        let StoredPosition { since_us, forgotten_us, ref cursors } = self.position;
        let cursors = cursors.iter().map(|&(journal, ref edge, through, settled, is_stored)| {
            (JournalId(journal), Cursor { edge: edge.as_str().into(), through, settled, is_stored })
        });
        Position { since_us, forgotten_us, cursors: cursors.collect() }
    }

    pub(super) fn gaps(&self) -> impl Iterator<Item = (u64, Gap)> {
        self.gaps.iter().map(|&(before, cause, ref edge, missed)| {
            let cause = match cause {
                Cause::Evicted => GapCause::Evicted,
                Cause::Damaged => GapCause::Damaged,
                Cause::BrokerLost => GapCause::BrokerLost,
            };
            (before, Gap { cause, edge: edge.as_deref().map(Into::into), missed })
        })
    }
}

impl Progress {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(96);
        let &Self { frontier, permitted, doubtful_below, unchecked_below, .. } = self;
        let numbers = [
            frontier,
            permitted,
            doubtful_below,
            unchecked_below,
            self.filter_digest,
            self.doubt_until_us,
        ];
        numbers.into_iter().for_each(|number| varint::put(&mut out, number));
        [&self.members, &self.publishers, &self.early]
            .into_iter()
            .for_each(|l| put_list(&mut out, l));
        put_list(&mut out, &self.owed);
        out
    }

    pub fn read(mut bytes: &[u8]) -> Option<Self> {
        let [frontier, permitted, doubtful_below, unchecked_below, filter_digest, doubt_until_us] =
            take_numbers(&mut bytes)?;
        let progress = Self {
            frontier,
            permitted,
            doubtful_below,
            unchecked_below,
            filter_digest,
            doubt_until_us,
            members: take_list(&mut bytes)?,
            publishers: take_list(&mut bytes)?,
            early: take_list(&mut bytes)?,
            owed: take_list(&mut bytes)?,
        };
        (frontier < 1 << 63).then_some(progress)
    }
}

impl Letter {
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let Excerpt { source, runs, labels, records } = &self.event;
        let mut out = Vec::new();
        let numbers = [self.journal.0, runs[0].first, self.attempts.into()];
        numbers.into_iter().for_each(|number| varint::put(&mut out, number));
        varint::put_prefixed(&mut out, self.reason.as_bytes());
        varint::put_prefixed(&mut out, labels);
        source.encode(&mut out);
        out.extend_from_slice(records);
        out
    }

    pub(super) fn read(mut bytes: &[u8]) -> Option<Self> {
        let [journal, first, attempts] = take_numbers(&mut bytes)?;
        let reason = str::from_utf8(varint::take_prefixed(&mut bytes)?).ok()?.into();
        let labels = Bytes::copy_from_slice(varint::take_prefixed(&mut bytes)?);
        let (source, records) = Source::split_off(&Bytes::copy_from_slice(bytes)).ok()?;
        Records(&records)
            .next()
            .filter(|record| record.len() == records.len() && first < 1 << 63)?;
        let runs =
            [Run { first, count: 1, bytes: 0..records.len(), label: 0..labels.len() }].into();
        let event = Excerpt { source, runs, labels, records };
        Some(Self {
            journal: JournalId(journal),
            event,
            reason,
            attempts: attempts.try_into().ok()?,
        })
    }
}
