//! Parcels: a few kilobytes of one batch, with each subscription's share of them.
//!
//! ```text
//! head  = weight  time_us  label*                      all numbers are varints
//! label = owner:u64  first  count  weight  publisher:u64  last
//! body  = journal:u64  share:prefixed*  source  records          a share for each label
//! share = labels:prefixed  ( first  count  start  bytes  label_len )*
//! ```

use std::ops::Range;

use bfsiena_model::{Records, varint};
use bfsiena_wire::{Excerpt, JournalId, PublisherId, Run, Selection, Source};
use bytes::{Buf, BufMut, Bytes};

use crate::node::matcher::Key;
use crate::store::spool::Record;

/// A parcel ends at this size. It is what a subscription may have to read for one event, and the
/// step in which publishers are paced.
const PARCEL_BYTES: usize = 8 << 10;
/// What a share and each run count for beside their bytes: about the memory that they take.
const SHARE_BYTES: u64 = 192;
const RUN_BYTES: u64 = 48;

/// A subscription that has to wait for some events of a batch.
pub struct Taker<'a> {
    pub key: Key,
    pub runs: Vec<Run>,
    pub labels: &'a [u8],
}

pub struct Packed {
    pub journal: JournalId,
    pub source: Source,
    records: Bytes,
    pub portions: Vec<Portion>,
}

/// One subscription's share of a parcel.
pub struct Portion {
    pub key: Key,
    pub runs: Vec<Run>,
    labels: Vec<u8>,
}

/// What a start has to know of a durable subscription's share.
#[derive(Clone, Copy)]
pub struct Label {
    pub owner: u64,
    /// The subscription numbers its jobs from 0.
    pub first: u64,
    pub count: u32,
    pub weight: u64,
    /// Their publisher, and its number for the last of them.
    pub publisher: PublisherId,
    pub last: u64,
}

/// Copies the events that anyone takes into parcels, each event once.
pub fn pack(journal: JournalId, events: Selection<'_>, takers: &[&Taker<'_>]) -> Vec<Packed> {
    let mut singles: Vec<(Run, usize)> = Vec::new();
    for (at, taker) in takers.iter().enumerate() {
        let runs = taker.runs.iter().flat_map(|run| run.singles(events.records));
        singles.extend(runs.map(|run| (run, at)));
    }
    singles.sort_by_key(|(run, _)| run.first);

    let mut parcels = Vec::new();
    // For each taker: the parcel in which it last had a share, and the place of that.
    let mut places = vec![(usize::MAX, 0); takers.len()];
    let mut by_event = singles.chunk_by(|a, b| a.0.first == b.0.first).peekable();
    while by_event.peek().is_some() {
        let mut records = Vec::new();
        let mut portions: Vec<Portion> = Vec::new();
        let mut label_bytes = 0;
        while let Some(wanted) = by_event.next_if(|_| records.len().max(label_bytes) < PARCEL_BYTES)
        {
            let start = records.len();
            records.extend_from_slice(&events.records[wanted[0].0.bytes.clone()]);
            for (run, at) in wanted {
                let taker = &takers[*at];
                if places[*at].0 != parcels.len() {
                    places[*at] = (parcels.len(), portions.len());
                    portions.push(Portion { key: taker.key, runs: Vec::new(), labels: Vec::new() });
                }
                let portion = &mut portions[places[*at].1];
                portion.add(run.first, start..records.len(), &taker.labels[run.label.clone()]);
                label_bytes = label_bytes.max(portion.labels.len());
            }
        }
        let records = records.into_boxed_slice().into();
        parcels.push(Packed { journal, source: events.source.clone(), records, portions });
    }
    parcels
}

/// The share of one subscription in a parcel that has been read back.
pub fn unpack(record: &Record, owner: u64) -> Option<(JournalId, Excerpt)> {
    let (.., labels) = read_head(&record.head)?;
    let mut rest = &record.body[..];
    let journal = JournalId(rest.try_get_u64_le().ok()?);
    let shares: Option<Vec<_>> = labels.iter().map(|_| varint::take_prefixed(&mut rest)).collect();
    let (source, records) = Source::split_off(&record.body.slice_ref(rest)).ok()?;

    let at = labels.iter().position(|label| label.owner == owner)?;
    let mut share = shares?[at];
    let run_labels = record.body.slice_ref(varint::take_prefixed(&mut share)?);
    let mut runs = smallvec::SmallVec::new();
    let mut label = 0..0_usize;
    while !share.is_empty() {
        let [first, count, start, size, label_len] = [(); 5].map(|()| varint::take(&mut share));
        let bytes = start? as usize..start?.checked_add(size?)? as usize;
        label = label.end..label.end.checked_add(label_len? as usize)?;
        let is_whole = Records(records.get(bytes.clone())?).count() as u64 == count?;
        (is_whole && count? > 0 && first? < 1 << 63 && label.end <= run_labels.len())
            .then_some(())?;
        runs.push(Run { first: first?, count: count? as u32, bytes, label: label.clone() });
    }
    let events = Excerpt { source, runs, labels: run_labels, records };
    (events.select().count() == u64::from(labels[at].count)).then_some((journal, events))
}

/// A parcel's weight, the time of its events, and its labels.
pub fn read_head(mut head: &[u8]) -> Option<(u64, u64, Vec<Label>)> {
    let weight = |head: &mut &[u8]| varint::take(head).filter(|&weight| weight < 1 << 40);
    let (total, time_us) = (weight(&mut head)?, varint::take(&mut head)?);
    let mut labels = Vec::new();
    while !head.is_empty() {
        labels.push(Label {
            owner: head.try_get_u64_le().ok()?,
            first: varint::take(&mut head).filter(|&first| first < 1 << 63)?,
            count: varint::take(&mut head)?.try_into().ok()?,
            weight: weight(&mut head)?,
            publisher: PublisherId(head.try_get_u64_le().ok()?),
            last: varint::take(&mut head)?,
        });
    }
    Some((total, time_us, labels))
}

/// What a share with these runs counts for in its subscription's backlog.
pub fn weight(runs: &[Run]) -> u64 {
    let runs = runs.iter().map(|run| RUN_BYTES + (run.bytes.len() + run.label.len()) as u64);
    SHARE_BYTES + runs.sum::<u64>()
}

/// The fewest runs that hold these.
pub fn merged(runs: impl Iterator<Item = Run>) -> Vec<Run> {
    let mut merged = Vec::new();
    runs.for_each(|run| run.append_to(&mut merged));
    merged
}

impl Packed {
    /// What it counts for in its pool.
    pub fn weight(&self) -> u64 {
        let portions = self.portions.iter().map(|portion| {
            SHARE_BYTES + RUN_BYTES * portion.runs.len() as u64 + portion.labels.len() as u64
        });
        self.records.len() as u64 + portions.sum::<u64>()
    }

    /// The events of one of its shares.
    pub fn excerpt(&self, portion: &Portion) -> Excerpt {
        Excerpt {
            source: self.source.clone(),
            runs: portion.runs.as_slice().into(),
            labels: Bytes::copy_from_slice(&portion.labels),
            records: self.records.clone(),
        }
    }

    /// The label for one of its shares, whose first job gets the number `first`.
    pub fn label(&self, portion: &Portion, owner: u64, first: u64) -> Label {
        let count = portion.runs.iter().map(|run| run.count).sum();
        let last = portion.runs.last().map_or(0, |run| self.source.number(run.last()));
        let publisher = self.source.origin.publisher;
        Label { owner, first, count, weight: weight(&portion.runs), publisher, last }
    }

    pub(super) fn to_record(&self, labels: &[Label]) -> Record {
        assert_eq!(labels.len(), self.portions.len(), "each share has a label");
        let mut head = Vec::with_capacity(16 + 32 * labels.len());
        [self.weight(), self.source.origin.time_us]
            .into_iter()
            .for_each(|n| varint::put(&mut head, n));
        let mut body = Vec::with_capacity(64 + 16 * labels.len() + self.records.len());
        body.put_u64_le(self.journal.0);
        let mut share = Vec::new();
        for (label, portion) in labels.iter().zip(&self.portions) {
            head.put_u64_le(label.owner);
            [label.first, label.count.into(), label.weight]
                .into_iter()
                .for_each(|n| varint::put(&mut head, n));
            head.put_u64_le(label.publisher.0);
            varint::put(&mut head, label.last);

            share.clear();
            varint::put_prefixed(&mut share, &portion.labels);
            for Run { first, count, bytes, label } in &portion.runs {
                let sizes = [bytes.start, bytes.len(), label.len()].map(|size| size as u64);
                [*first, (*count).into()]
                    .into_iter()
                    .chain(sizes)
                    .for_each(|n| varint::put(&mut share, n));
            }
            varint::put_prefixed(&mut body, &share);
        }
        self.source.encode(&mut body);
        body.extend_from_slice(&self.records);
        Record { head: head.into(), body: body.into() }
    }
}

impl Portion {
    fn add(&mut self, number: u64, bytes: Range<usize>, label: &[u8]) {
        let run = Run { first: number, count: 1, bytes, label: 0..0 };
        match self.runs.last_mut() {
            Some(last) if last.adjoins(&run) && self.labels[last.label.clone()] == *label => {
                last.absorb(&run)
            }
            _ => {
                let start = self.labels.len();
                self.labels.extend_from_slice(label);
                self.runs.push(Run { label: start..self.labels.len(), ..run });
            }
        }
    }
}
