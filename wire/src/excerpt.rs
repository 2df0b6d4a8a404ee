//! Some of the events of one journal entry: the payload of batches and deliveries.
//!
//! ```text
//! excerpt  = runs:varint  [ source  run*  labels  records ]         nothing more if runs is 0
//! source   = publisher:u64  time_us:varint  user:prefixed  offset:u64  flags:u8  handovers
//! flags    = 1 resent + 2 companions
//! run      = skip:varint  count:varint  bytes:varint  label_len:varint
//! ```
//!
//! `skip` counts from the end of the run before, or from 0. The labels lie end to end, and so do
//! the records. A broker forwards a run without looking at its events.

use std::ops::Range;

use bfsiena_model::{EventRef, Origin, Records, varint};
use bytes::{BufMut, Bytes};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::fields::Fields;
use crate::{JournalId, Outbox, PublisherId, WireError};

/// The most journals that a publisher names as its earlier ones.
pub const MAX_HANDOVERS: usize = 8;

/// Events from one source, in runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Excerpt {
    /// Where they came from.
    pub source: Source,
    /// Ascending, and never empty.
    pub runs: SmallVec<[Run; 1]>,
    /// What [`Run::label`] points into.
    pub labels: Bytes,
    /// What [`Run::bytes`] points into.
    pub records: Bytes,
}

/// An excerpt to be written, whose runs pick from buffers that hold more.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    /// Where the events came from.
    pub source: &'a Source,
    /// Ascending.
    pub runs: &'a [Run],
    /// What [`Run::label`] points into.
    pub labels: &'a [u8],
    /// What [`Run::bytes`] points into.
    pub records: &'a Bytes,
}

/// What the events of one journal entry have in common.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// The edge's part of their envelope.
    pub origin: Origin,
    /// Added to a journal number, wrapping, it gives the publisher's number.
    pub offset: u64,
    /// The publisher may have given the same events to another journal.
    pub resent: bool,
    /// They are the edge's own [`Companion`](crate::Companion)s, for snapshot subscriptions only.
    pub is_companion: bool,
    /// The publisher's earlier events lie in these journals, and must be delivered first.
    pub handovers: Vec<Handover>,
}

impl Source {
    /// The publisher's number for the event with this journal number.
    pub fn number(&self, journal_number: u64) -> u64 {
        journal_number.wrapping_add(self.offset)
    }
}

/// How far a publisher's confirmed events reach in a journal.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Handover {
    /// The journal.
    pub journal: JournalId,
    /// None of them lies beyond this number.
    pub through: u64,
    /// None of them is later than this, in Unix microseconds.
    pub time_us: u64,
}

/// Consecutive events that are treated alike.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// The journal number of the first.
    pub first: u64,
    /// How many; at least one.
    pub count: u32,
    /// Their records.
    pub bytes: Range<usize>,
    /// Their stamp in a batch; in a delivery, the ids of the filters that they match, as varints.
    pub label: Range<usize>,
}

impl Run {
    /// The journal number of the last event.
    #[inline]
    pub fn last(&self) -> u64 {
        self.first + u64::from(self.count) - 1
    }

    /// Whether `next` starts where this run ends.
    #[inline]
    pub fn adjoins(&self, next: &Self) -> bool {
        self.last() + 1 == next.first && self.bytes.end == next.bytes.start
    }

    /// Grows by a run that [adjoins](Self::adjoins) it.
    #[inline]
    pub fn absorb(&mut self, next: &Self) {
        self.count += next.count;
        self.bytes.end = next.bytes.end;
    }

    /// Adds the run to a list, as part of the last one if nothing tells them apart.
    #[inline]
    pub fn append_to(&self, runs: &mut Vec<Self>) {
        match runs.last_mut() {
            Some(last) if last.adjoins(self) && last.label == self.label => last.absorb(self),
            _ => runs.push(self.clone()),
        }
    }

    /// A run for each event.
    #[inline]
    pub fn singles<'a>(&self, records: &'a [u8]) -> impl Iterator<Item = Self> + use<'a> {
        let (mut at, label) = (self.bytes.start, self.label.clone());
        let numbers = self.first..self.first + u64::from(self.count);
        numbers.zip(Records(&records[self.bytes.clone()])).map(move |(first, record)| {
            at += record.len();
            Self { first, count: 1, bytes: at - record.len()..at, label: label.clone() }
        })
    }

    /// The part of the run whose numbers are above `number`.
    #[inline]
    pub fn after(&self, number: u64, records: &[u8]) -> Option<Self> {
        if self.first > number {
            return Some(self.clone());
        }
        if self.last() <= number {
            return None;
        }
        let mut rest = self.singles(records).find(|single| single.first > number)?;
        rest.count = (self.last() - number) as u32;
        rest.bytes.end = self.bytes.end;
        Some(rest)
    }

    /// Ends the run at `number`, which is not before its first, and returns the rest if there is any.
    pub fn split_off(&mut self, number: u64, records: &[u8]) -> Option<Self> {
        assert!(self.first <= number, "a run is never empty");
        let rest = self.after(number, records)?;
        self.count -= rest.count;
        self.bytes.end = rest.bytes.start;
        Some(rest)
    }
}

impl Excerpt {
    /// All of it.
    pub fn select(&self) -> Selection<'_> {
        let Self { source, runs, labels, records } = self;
        Selection { source, runs, labels, records }
    }

    /// Takes off the events up to `number`. There are some on both sides of it.
    pub fn split_to(&mut self, number: u64) -> Self {
        let count = self.runs.partition_point(|run| run.first <= number);
        let mut runs: SmallVec<[Run; 1]> = self.runs.drain(..count).collect();
        self.runs.insert_many(0, runs[count - 1].split_off(number, &self.records));
        assert!(!self.runs.is_empty(), "an excerpt is never empty");
        let Self { source, labels, records, .. } = self;
        Self { source: source.clone(), runs, labels: labels.clone(), records: records.clone() }
    }

    pub(crate) fn decode(fields: &mut Fields<'_>) -> Result<Option<Self>, WireError> {
        let run_count = fields.varint()?;
        if run_count == 0 {
            return Ok(None);
        }
        let source = Source::decode(fields)?;
        let mut runs = SmallVec::with_capacity(fields.at_most(run_count, 4));
        let (mut next, mut bytes, mut label) = (0_u64, 0..0, 0..0);
        for _ in 0..run_count {
            let first = next.checked_add(fields.varint()?).filter(|&n| n > 0 && n < 1 << 63);
            let first = first.ok_or(WireError::Malformed("an event's number is out of range"))?;
            let count = fields.length()? as u32;
            bytes = bytes.end..bytes.end + fields.length()?;
            label = label.end..label.end + fields.length()?;
            if count == 0 || count as usize > bytes.len() {
                return Err(WireError::Malformed("a run's count does not fit its bytes"));
            }
            next = first + u64::from(count);
            runs.push(Run { first, count, bytes: bytes.clone(), label: label.clone() });
        }
        let (labels, records) = (fields.shared(label.end)?, fields.shared(bytes.end)?);
        Ok(Some(Self { source, runs, labels, records }))
    }
}

impl<'a> Selection<'a> {
    /// Other runs of the same events.
    pub fn with(self, runs: &'a [Run], labels: &'a [u8]) -> Self {
        Self { runs, labels, ..self }
    }

    /// An excerpt that shares the records, and has no labels.
    pub fn share(self) -> Excerpt {
        let runs = self.runs.iter().map(|run| Run { label: 0..0, ..run.clone() }).collect();
        let (source, records) = (self.source.clone(), self.records.clone());
        Excerpt { source, runs, labels: Bytes::new(), records }
    }

    /// A copy of one of the runs, which keeps no other bytes alive.
    pub fn copy(self, run: &Run) -> Excerpt {
        let labels = Bytes::copy_from_slice(&self.labels[run.label.clone()]);
        let records = Bytes::copy_from_slice(&self.records[run.bytes.clone()]);
        let runs = [Run { bytes: 0..records.len(), label: 0..labels.len(), ..*run }].into();
        Excerpt { source: self.source.clone(), runs, labels, records }
    }

    /// The number of events.
    pub fn count(self) -> u64 {
        self.runs.iter().map(|run| u64::from(run.count)).sum()
    }

    /// The bytes of the events.
    pub fn record_bytes(self) -> usize {
        self.runs.iter().map(|run| run.bytes.len()).sum()
    }

    /// Each event, with a run of its own.
    pub fn events(self) -> impl Iterator<Item = (Run, EventRef<'a>)> {
        self.runs.iter().flat_map(|run| run.singles(self.records)).map(move |run| {
            let event = EventRef::new(&self.records[run.bytes.clone()], Some(&self.source.origin));
            (run, event)
        })
    }

    /// Writes the selection as the end of the frame that starts at `frame`.
    pub(crate) fn end_frame(selection: Option<Self>, out: &mut Outbox, frame: usize) {
        let Some(this) = selection.filter(|selection| !selection.runs.is_empty()) else {
            out.tail().push(0);
            return out.end_frame(frame, 0);
        };
        let head = out.tail();
        varint::put(head, this.runs.len() as u64);
        this.source.encode(head);
        let mut next = 0;
        for run in this.runs {
            varint::put(head, run.first - next);
            varint::put(head, run.count.into());
            varint::put(head, run.bytes.len() as u64);
            varint::put(head, run.label.len() as u64);
            next = run.last() + 1;
        }
        for label in joined(this.runs.iter().map(|run| run.label.clone())) {
            head.extend_from_slice(&this.labels[label]);
        }
        out.end_frame(frame, this.record_bytes());
        for bytes in joined(this.runs.iter().map(|run| run.bytes.clone())) {
            out.put(this.records, bytes);
        }
    }
}

/// Joins ranges that touch, so that they are copied or shared as one.
fn joined(ranges: impl Iterator<Item = Range<usize>>) -> impl Iterator<Item = Range<usize>> {
    let mut ranges = ranges.peekable();
    std::iter::from_fn(move || {
        let mut range = ranges.next()?;
        while let Some(next) = ranges.next_if(|next| next.start == range.end) {
            range.end = next.end;
        }
        Some(range)
    })
}

impl Source {
    /// Reads a source that [`encode`](Self::encode) has written, and returns what follows it.
    pub fn split_off(bytes: &Bytes) -> Result<(Self, Bytes), WireError> {
        let mut fields = Fields::new(bytes);
        Ok((Self::decode(&mut fields)?, fields.shared_rest()?))
    }

    /// Appends it. Journals on disk hold these bytes too.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_u64_le(self.origin.publisher.0);
        varint::put(out, self.origin.time_us);
        varint::put_prefixed(out, self.origin.user.as_deref().unwrap_or_default().as_bytes());
        out.put_u64_le(self.offset);
        out.put_u8(u8::from(self.resent) | u8::from(self.is_companion) << 1);
        Handover::encode_all(&self.handovers, out);
    }

    fn decode(fields: &mut Fields<'_>) -> Result<Self, WireError> {
        let (publisher, time_us) = (PublisherId(fields.u64()?), fields.varint()?);
        let user = Some(fields.text()?).filter(|user| !user.is_empty()).map(str::to_owned);
        let (offset, flags) = (fields.u64()?, fields.u8()?);
        Ok(Self {
            origin: Origin { publisher, time_us, user },
            offset,
            resent: flags & 1 != 0,
            is_companion: flags & 2 != 0,
            handovers: Handover::decode_all(fields)?,
        })
    }
}

/// ```text
/// handovers = count:u8  (journal:u64  through:varint  time_us:varint)*
/// ```
impl Handover {
    pub(crate) fn encode_all(handovers: &[Self], out: &mut Vec<u8>) {
        out.put_u8(handovers.len() as u8);
        for handover in handovers {
            out.put_u64_le(handover.journal.0);
            varint::put(out, handover.through);
            varint::put(out, handover.time_us);
        }
    }

    pub(crate) fn decode_all(fields: &mut Fields<'_>) -> Result<Vec<Self>, WireError> {
        let count = usize::from(fields.u8()?);
        if count > MAX_HANDOVERS {
            return Err(WireError::Malformed("too many handovers"));
        }
        let decode = |_| {
            let journal = JournalId(fields.u64()?);
            Ok(Self { journal, through: fields.varint()?, time_us: fields.varint()? })
        };
        (0..count).map(decode).collect()
    }
}
