//! Reads the journal back for a replay. Every number is accounted for: it was passed over as not
//! wanted, is handed on, or is reported as lost.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::Arc;

use bfsiena_model::Filter;
use bfsiena_wire::{Excerpt, GapCause, Run, Selection, Watermark};
use bytes::Bytes;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::catalog::{EVENTS, Segment};
use super::index::{self, Block};
use super::remains::read_remains;
use super::summary::Probe;
use super::{Catalog, Disk, Entry};

/// The most blocks that are read side by side. A fetch begins with one, in case that is enough.
const MAX_WAVE: usize = 8;
/// How many indexes are read before a replay comes to their segments.
const INDEXES_AHEAD: usize = 7;
/// How many are remembered, at 2 KiB each at most.
const KEPT_INDEXES: usize = 2048;

/// A request for the next part of the journal.
#[derive(Clone)]
pub struct Fetch {
    pub start: Start,
    /// It goes no further than this, which may lie within an entry.
    pub through: u64,
    pub wanted: Arc<Wanted>,
    /// It ends once it has this much, and at the end of a segment.
    pub enough_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    After(u64),
    /// At the first event that was numbered at this time or later.
    Time(u64),
}

/// Which events a replay is for.
pub struct Wanted {
    filter: Option<Filter>,
    /// Watermarks pass the filter too.
    has_watermarks: bool,
    probe: Probe,
}

/// All that is wanted of the numbers in `(after, through]`.
pub struct Fetched {
    pub after: u64,
    pub through: u64,
    pub pieces: VecDeque<Piece>,
}

pub enum Piece {
    Events(Excerpt),
    /// The numbers in `(after, through]` cannot be read.
    Lost {
        after: u64,
        through: u64,
        cause: GapCause,
    },
}

#[derive(Default)]
pub struct Reader {
    /// What indexes said of probes, the oldest first. The summaries are too large to keep.
    indexes: VecDeque<(IndexKey, Arc<[Block]>)>,
    /// Its key is secret, so nobody can write a filter that passes for another's.
    hasher: RandomState,
}

/// The hash of a probe, and a segment.
type IndexKey = (u64, Segment);

/// What a block says of the numbers `first..=last`, which have this time or an earlier one.
struct Stretch {
    first: u64,
    last: u64,
    time_us: u64,
    wanted: Option<Excerpt>,
}

impl Wanted {
    /// Without a filter, all events are.
    pub fn new(filter: Option<Filter>, has_watermarks: bool) -> Self {
        let watermarks = Filter::parse(Watermark::FILTER).ok().filter(|_| has_watermarks);
        let probes = filter.iter().chain(&watermarks).map(Probe::of);
        let probe = if filter.is_some() { Probe::Any(probes.collect()) } else { Probe::ANYTHING };
        Self { filter, has_watermarks, probe }
    }

    pub fn is_everything(&self) -> bool {
        self.filter.is_none()
    }

    pub fn select(&self, events: Selection<'_>) -> Vec<Run> {
        let is_passed = self.has_watermarks && events.watermark().is_some();
        let Some(filter) = self.filter.as_ref().filter(|_| !is_passed) else {
            return events.runs.to_vec();
        };
        let mut runs = Vec::new();
        for (run, _) in events.events().filter(|&(_, event)| filter.matches_ref(event)) {
            run.append_to(&mut runs);
        }
        runs
    }
}

impl Reader {
    pub fn fetch(
        &mut self,
        disk: &dyn Disk,
        catalog: &Mutex<Catalog>,
        fetch: &Fetch,
    ) -> io::Result<Fetched> {
        let listed = catalog.lock();
        let (after, since_us) = match fetch.start {
            Start::After(position) => (position, 0),
            Start::Time(time_us) => (listed.position_before(time_us), time_us),
        };
        let (found, (evicted, _)) = (listed.segment_of(after + 1), listed.evicted());
        drop(listed);
        let mut fetched = Fetched { after, through: after, pieces: VecDeque::new() };
        let Some((segment, last)) = found else {
            fetched.lose(evicted.min(fetch.through), GapCause::Evicted);
            return Ok(fetched);
        };
        let blocks = self.blocks(disk, catalog, segment, &fetch.wanted.probe)?;
        let last = last.min(fetch.through);
        let held = last.min(segment.limit);
        let blocks = &blocks[..blocks.partition_point(|block| block.first <= held)];
        let (mut blocks, mut wave_size) =
            (&blocks[blocks.partition_point(|b| b.last <= after)..], 1);
        while fetched.bytes() < fetch.enough_bytes.max(1) && !blocks.is_empty() {
            let is_read = |block: &Block| block.last_us >= since_us && !block.is_ruled_out;
            let read = blocks.iter().enumerate().filter(|(_, block)| is_read(block));
            let last_read = read.zip(1..=wave_size).last();
            let (size, reads) = last_read.map_or((blocks.len(), 1), |((at, _), n)| (at + 1, n));
            let stretches = |block: &Block| match is_read(block) {
                true => read_block(disk, &segment, block, after, &fetch.wanted),
                false => Ok(vec![Stretch::of(block)]),
            };
            // Blocks that are skipped are not worth waking another thread for.
            let wave = blocks[..size].par_iter().with_min_len(size / reads).map(stretches);
            let wave: Vec<_> = wave.collect::<io::Result<_>>()?;
            for stretch in wave.into_iter().flatten().filter(|stretch| stretch.first <= held) {
                fetched.take(stretch.up_to(held), since_us);
            }
            (blocks, wave_size) = (&blocks[size..], (2 * wave_size).min(MAX_WAVE));
        }
        if blocks.is_empty() {
            fetched.lose(last, GapCause::Damaged);
        }
        fetched.explain(&segment, catalog.lock().evicted().0);
        Ok(fetched)
    }

    /// A selective replay does little but read indexes, so those that follow are read beside it.
    fn blocks(
        &mut self,
        disk: &dyn Disk,
        catalog: &Mutex<Catalog>,
        segment: Segment,
        probe: &Probe,
    ) -> io::Result<Arc<[Block]>> {
        let fingerprint = self.hasher.hash_one(probe);
        let known = |segment| self.indexes.iter().rfind(|(key, _)| *key == (fingerprint, segment));
        if let Some((_, blocks)) = known(segment) {
            return Ok(blocks.clone());
        }
        let mut segments = vec![segment];
        let ahead: Vec<_> =
            catalog.lock().segments_after(segment.first).take(INDEXES_AHEAD).collect();
        segments.extend(ahead.into_iter().filter(|&segment| known(segment).is_none()));
        let load = |segment| {
            let (blocks, is_intact) = index::load(disk, &segment, probe)?;
            if !is_intact {
                let file = segment.name(EVENTS);
                tracing::warn!(file, "its index is damaged or unfinished; no event is lost");
            }
            Ok(((fingerprint, segment), Arc::from(blocks)))
        };
        let loaded: Vec<_> = segments.into_par_iter().map(load).collect::<io::Result<_>>()?;
        let blocks = Arc::clone(&loaded[0].1);
        self.indexes.extend(loaded);
        self.indexes.drain(..self.indexes.len().saturating_sub(KEPT_INDEXES));
        Ok(blocks)
    }
}

impl Stretch {
    /// The part of it that ends at a number which is not before its first.
    fn up_to(self, number: u64) -> Self {
        let wanted =
            self.wanted.filter(|events| events.runs[0].first <= number).map(|mut events| {
                let is_whole = events.runs.last().is_some_and(|run| run.last() <= number);
                if is_whole { events } else { events.split_to(number) }
            });
        Self { last: self.last.min(number), wanted, ..self }
    }

    fn of(&Block { first, last, last_us, .. }: &Block) -> Self {
        Self { first, last, time_us: last_us, wanted: None }
    }
}

fn read_block(
    disk: &dyn Disk,
    segment: &Segment,
    block: &Block,
    after: u64,
    wanted: &Wanted,
) -> io::Result<Vec<Stretch>> {
    let bytes = read_remains(disk, &segment.name(EVENTS), block.bytes.clone())?.into();
    let stretch = |(_, entry): (_, Entry)| {
        let unread = entry.run.after(after, &entry.records)?;
        let runs = match wanted.probe.may_be_in(&entry.records) {
            true => wanted.select(entry.events().with(&[unread], &[])),
            false => Vec::new(),
        };
        let Entry { source, run, records, time_us } = entry;
        let excerpt = || Excerpt { source, runs: runs[..].into(), labels: Bytes::new(), records };
        let wanted = (!runs.is_empty()).then(excerpt);
        Some(Stretch { first: run.first, last: run.last(), time_us, wanted })
    };
    Ok(Entry::all(&bytes, segment.salt).filter_map(stretch).collect())
}

impl Fetched {
    fn take(&mut self, stretch: Stretch, since_us: u64) {
        if stretch.last <= self.through {
            return;
        } else if stretch.time_us < since_us {
            (self.after, self.through) = (stretch.last, stretch.last);
            return;
        }
        self.lose(stretch.first - 1, GapCause::Damaged);
        self.pieces.extend(stretch.wanted.map(Piece::Events));
        self.through = stretch.last;
    }

    fn lose(&mut self, through: u64, cause: GapCause) {
        if through > self.through {
            self.pieces.push_back(Piece::Lost { after: self.through, through, cause });
            self.through = through;
        }
    }

    /// Tells damage from a segment that retention took while it was being read.
    fn explain(&mut self, segment: &Segment, evicted: u64) {
        for piece in &mut self.pieces {
            match piece {
                Piece::Lost { through, cause, .. } if *through <= evicted => {
                    *cause = GapCause::Evicted
                }
                Piece::Lost { after, through, .. } => {
                    let (file, first) = (segment.name(EVENTS), *after + 1);
                    tracing::error!(file, "events {first} to {through} are damaged or missing");
                }
                Piece::Events(_) => {}
            }
        }
    }

    fn bytes(&self) -> usize {
        let excerpts = self.pieces.iter().filter_map(|piece| match piece {
            Piece::Events(excerpt) => Some(excerpt.select().record_bytes()),
            Piece::Lost { .. } => None,
        });
        excerpts.sum()
    }
}
