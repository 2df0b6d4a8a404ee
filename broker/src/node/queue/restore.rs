//! Brings a durable subscription back from the spool.

use std::collections::BTreeMap;

use bfsiena_wire::{Gap, GapCause, Position, PublisherId, SubscriptionId};

use super::ledger::PAGE_JOBS;
use super::records::{self, DEAD, PAGE, PROGRESS, PUBLISHERS, Progress, RULE};
use super::{Document, Letter, Place, Queue, Released, Tries, file_name};
use crate::node::backlog::{Chunk, Stock, unpack};
use crate::node::overlay::Net;
use crate::store::Opened;
use crate::store::spool::Key;

/// What an earlier run has left of one.
pub struct Remains<'a> {
    pub data: &'a Opened,
    pub document: &'a Document,
    pub released: Option<Released>,
    pub chunks: Vec<Chunk>,
}

impl Queue {
    /// Returns it with the position from which it goes on in the journals.
    pub fn restore(net: &mut Net, stock: &Stock, remains: Remains<'_>) -> (Self, Position) {
        let Remains { data, document, released, chunks } = remains;
        let mut queue = Self::new(net, stock, document.owner());
        queue.max_failures = document.definition.max_failures;
        let mut place = None;
        let mut progress = Progress::default();
        let mut open = BTreeMap::new();
        let mut is_damaged = data.is_spool_damaged;
        for (key, head) in data.spooled.range(Key::all_of(queue.owner)) {
            let read = match key.kind {
                PROGRESS => Progress::read(head).map(|read| progress = read),
                PAGE => queue.read_page(key.number, head, &mut open),
                PUBLISHERS => queue.read_publishers(key.number, head),
                DEAD => Letter::read(head)
                    .map(|letter| queue.dead.keep(stock, key.number, letter, u64::MAX)),
                RULE => str::from_utf8(head)
                    .ok()
                    .map(|text| _ = queue.rules.insert(key.number, text.into())),
                _ => Place::read(key, head).map(|read| place = Some(read)),
            };
            is_damaged |= read.is_none();
        }
        queue.dead.changed.clear();
        queue.saving.is_placed = place.is_some();
        queue.take_progress(&progress);
        queue.take_chunks(stock, data, chunks, &progress, &open);
        if queue.ledger.len() == 0 {
            // No member can hold anything, so none is waited for.
            queue.absent.0.clear();
        }

        let now_us = net.now.unix_us;
        let name = file_name(&document.id());
        let place = place.or_else(|| Some(released?.migrate(name, &mut queue.intake, now_us)));
        for (before, gap) in place.iter().flat_map(Place::gaps) {
            queue.gaps.note(before.min(queue.end), gap);
        }
        if is_damaged || place.is_none() {
            tracing::error!(
                "{} may have lost jobs or filters, since the spool is damaged",
                document.id()
            );
            queue.doubtful_below = queue.end;
            queue.intake.doubt_until_us = now_us;
            queue.gaps.note(0, Gap { cause: GapCause::Damaged, edge: None, missed: None });
        }
        let now = Position { since_us: now_us, ..Position::default() };
        (queue, place.map_or(now, |place| place.position()))
    }

    fn read_page(
        &mut self,
        page: u64,
        mut head: &[u8],
        open: &mut BTreeMap<u64, Tries>,
    ) -> Option<()> {
        self.saving.pages.insert(page);
        self.ledger.changed_pages.insert(page.min(u64::MAX / PAGE_JOBS - 1));
        for [offset, attempts, failures, resume_us] in records::take_list(&mut head)? {
            let tries = Tries {
                attempts: attempts.try_into().ok()?,
                failures: failures.try_into().ok()?,
                resume_us,
            };
            open.insert(page.checked_mul(PAGE_JOBS)?.checked_add(offset)?, tries);
        }
        Some(())
    }

    fn read_publishers(&mut self, page: u64, mut head: &[u8]) -> Option<()> {
        let pages = &mut self.saving.publisher_pages;
        // After damage there may be holes among them, which need not be walked through.
        *pages = if pages.end == page { pages.start } else { page }..page.checked_add(1)?;
        for [publisher, last] in records::take_list(&mut head)? {
            self.intake.publishers.advance(PublisherId(publisher), last);
            self.saving.paged += 1;
        }
        Some(())
    }

    fn take_progress(&mut self, progress: &Progress) {
        self.frontier = progress.frontier;
        self.end = progress.frontier;
        self.saving.saved_frontier = progress.frontier;
        self.doubtful_below = progress.doubtful_below;
        self.unchecked_below = progress.unchecked_below;
        self.filter.1 = progress.filter_digest;
        let members = progress.members.iter();
        self.absent.0 =
            members.map(|&[client, id]| (PublisherId(client), SubscriptionId(id))).collect();

        let intake = &mut self.intake;
        intake.doubt_until_us = progress.doubt_until_us;
        progress.publishers.iter().for_each(|&[id, last]| _ = intake.note(PublisherId(id), last));
        intake.early.extend(progress.early.iter().map(|&[id, number]| (PublisherId(id), number)));
        let owed = progress.owed.iter();
        intake.owed.extend(owed.map(|&[id, n, failures]| ((PublisherId(id), n), failures as u32)));
    }

    /// Admits at once whatever a member may hold, since it will name those jobs when it returns.
    fn take_chunks(
        &mut self,
        stock: &Stock,
        data: &Opened,
        chunks: Vec<Chunk>,
        progress: &Progress,
        open: &BTreeMap<u64, Tries>,
    ) {
        let mut near = Vec::new();
        let mut last_end = 0;
        for chunk in chunks {
            let label = chunk.label;
            let numbers = label.first..label.first + u64::from(label.count);
            self.intake.note(label.publisher, label.last);
            self.end = self.end.max(numbers.end);
            // Damage may bring back a parcel whose numbers have been used again.
            if numbers.start < last_end {
                continue;
            }
            last_end = numbers.end;
            if numbers.start >= progress.permitted.max(progress.frontier) {
                self.chunks.push(chunk, None, self.moved_at);
            } else if numbers.end > progress.frontier || open.range(numbers).next().is_some() {
                near.push(chunk);
            }
        }
        let keys: Vec<Key> = near.iter().map(Chunk::key).collect();
        let records = data.store.unspool(&keys).unwrap_or_else(|error| {
            tracing::error!(%error, "cannot read the spool");
            vec![None; keys.len()]
        });
        for (mut chunk, record) in near.into_iter().zip(records) {
            let events = record.and_then(|record| unpack(&record, self.owner));
            chunk.load(events.map(|(journal, events)| stock.loaded(&chunk, journal, events)));
            let tries = |n| open.get(&n).copied().or((n >= progress.frontier).then(Tries::default));
            self.admit_chunk(&chunk, tries);
        }
    }
}
