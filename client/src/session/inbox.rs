//! What has arrived for one subscription, and the application's way through it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bfsiena_model::{Event, Origin, Records, varint};
use bfsiena_wire::{
    self as wire, Delivery, Excerpt, JournalId, MAX_BUFFER_BYTES, RecentPublishers, Run,
    SHARE_FROM_BYTES,
};
use bytes::Bytes;
use smallvec::SmallVec;

use super::jobs::Jobs;
use crate::position::{Bookmark, Place};
use crate::snapshot::Provenance;
use crate::{Message, Notice, Position, Watermark};

/// Notices that may wait in a row. Beyond this, those that a reader must not miss are merged, and
/// the rest dropped. Watermarks that come as deliveries are bounded by their weight instead.
const MAX_NOTICES: usize = 1024;

/// The session's side.
#[derive(Default)]
pub struct Inbox {
    items: VecDeque<Item>,
    notices_in_a_row: usize,
    publishers: RecentPublishers,
    /// Of a durable subscription, in which they tell the repeats.
    pub jobs: Option<Box<Jobs>>,
    /// The attempt that the jobs of the next delivery are, if not the first.
    pub attempt: Option<u32>,
    /// Whether jobs are read as [offers](crate::Offers), and whether the reader has yet to hear
    /// that those so far are void.
    pub makes_offers: bool,
    pub is_recalled: bool,
    /// The gaps among the items, and the epoch of the last until it has been read.
    gaps: usize,
    pub epoch: Option<u64>,
    has_watermarks: bool,
    /// The journals that are delayed, as of the last item.
    delayed: BTreeSet<JournalId>,
    /// Whether the reader keeps a position.
    keeps_places: bool,
    /// The cursors have moved without a delivery, and the reader has no copy of them.
    pub have_cursors_moved: bool,
    /// The position that it resumed from had forgotten publishers.
    has_forgotten: bool,
    /// The weight of all deliveries.
    pub received: u64,
    /// The weight of those that held only duplicates, or were lost.
    discarded: u64,
    /// The weight that the [`Reader`] has been through. It takes no lock to say so, which lets
    /// the broker see that a subscriber is alive even in the middle of a large delivery.
    read: Arc<AtomicU64>,
}

/// What the session hands to a [`Reader`].
pub enum Item {
    /// One delivery.
    Events(Events),
    /// One job of a durable subscription. The last of a delivery has the weight of that.
    Job(Message, u64),
    /// One delivery that is a watermark, and its weight.
    Watermark(Watermark, u64),
    /// The cursors after all earlier items.
    Cursors(Box<wire::Position>),
    /// Where the next item lies.
    Place(Place),
    /// One notice.
    Notice(Notice),
}

pub struct Events {
    runs: smallvec::IntoIter<[Run; 1]>,
    labels: Bytes,
    records: Bytes,
    origin: Arc<Origin>,
    journal: JournalId,
    is_redelivered: bool,
    weight: u64,
    /// As in their source.
    offset: u64,
    is_companion: bool,
}

impl Inbox {
    pub fn new(has_watermarks: bool) -> Self {
        Self { has_watermarks, ..Self::default() }
    }

    pub fn reader(&self) -> Reader {
        Reader {
            events: None,
            job: None,
            run: 0..0,
            filters: SmallVec::new(),
            read: 0,
            last_read: 0,
            source: (0, false),
            bookmark: None,
            shared: self.read.clone(),
        }
    }

    pub fn keep_places(&mut self, resumed: Option<&Bookmark>) {
        self.keeps_places = true;
        self.has_forgotten = resumed.is_some_and(|bookmark| bookmark.has_forgotten);
        for (publisher, number) in resumed.into_iter().flat_map(Bookmark::publishers) {
            self.publishers.advance(publisher, number);
        }
    }

    /// Queues a copy of the session's cursors, if the reader needs one. That is done only before a
    /// delivery or when the queue is empty, so copies never pile up.
    pub fn queue_cursors(&mut self, cursors: Option<&wire::Position>) {
        if self.keeps_places && std::mem::take(&mut self.have_cursors_moved) {
            self.items.pop_back_if(|last| matches!(last, Item::Cursors(_)));
            self.items.extend(cursors.map(|cursors| Item::Cursors(Box::new(cursors.clone()))));
        }
    }

    /// The weight that no longer takes room.
    pub fn read(&self) -> u64 {
        self.discarded + self.read.load(Relaxed)
    }

    /// Queues the events that are not repeats of a publisher that has moved to another broker.
    /// Events older than `forgotten_us` may be from a journal that the position has forgotten.
    pub fn deliver(
        &mut self,
        (journal, through): (JournalId, u64),
        excerpt: Excerpt,
        forgotten_us: u64,
    ) {
        let weight = Delivery::weight(excerpt.select());
        self.received += weight;
        if self.jobs.is_some() {
            return self.deliver_jobs(journal, excerpt, weight);
        }
        let watermark = self.has_watermarks.then(|| excerpt.select().watermark()).flatten();
        let Excerpt { source, mut runs, mut labels, mut records } = excerpt;
        let last = runs.last().map_or(0, |run| source.number(run.last()));
        let seen = self.publishers.advance(source.origin.publisher, last);
        let seen = seen.filter(|&number| number > 0 || !self.has_forgotten);
        let (first, seen_number) = (runs.first().map_or(0, |run| run.first), seen.unwrap_or(0));
        if let Some(overlap) = seen_number.checked_sub(source.number(first)) {
            runs = runs
                .iter()
                .filter_map(|run| run.after(first.saturating_add(overlap), &records))
                .collect();
        }
        if runs.is_empty() {
            self.discarded += weight;
            return;
        }
        self.notices_in_a_row = 0;
        if self.keeps_places {
            let (publisher, offset) = (source.origin.publisher, source.offset);
            self.items.push_back(Item::Place(Place { journal, through, publisher, offset, last }));
        }
        if let Some(watermark) = watermark {
            let watermark = Watermark::new(source.origin.publisher, &watermark);
            return self.items.push_back(Item::Watermark(watermark, weight));
        }
        if records.len() < SHARE_FROM_BYTES {
            // Or a few unread events could keep many whole read buffers alive.
            (labels, records) = (Bytes::copy_from_slice(&labels), Bytes::copy_from_slice(&records));
        }
        let is_redelivered =
            seen.is_none() && (source.resent || source.origin.time_us < forgotten_us);
        let origin = Arc::new(source.origin);
        let events = Events {
            offset: source.offset,
            is_companion: source.is_companion,
            runs: runs.into_iter(),
            labels,
            records,
            origin,
            journal,
            is_redelivered,
            weight,
        };
        self.items.push_back(Item::Events(events));
    }

    /// Jobs are queued one by one, since each may be taken back until it is begun.
    fn deliver_jobs(&mut self, journal: JournalId, excerpt: Excerpt, weight: u64) {
        let attempt = self.attempt.take().unwrap_or(1);
        let Excerpt { source, runs, labels, mut records } = excerpt;
        if records.len() < SHARE_FROM_BYTES {
            records = Bytes::copy_from_slice(&records);
        }
        let origin = Arc::new(source.origin.clone());
        let count = self.items.len();
        if let Some(jobs) = self.jobs.as_mut().filter(|jobs| !jobs.is_standing()) {
            for run in runs.iter().flat_map(|run| run.singles(&records)) {
                let number = source.number(run.first);
                if jobs.receive((origin.publisher, number)) {
                    let event = Event::from_record(records.slice(run.bytes), Some(origin.clone()));
                    let job = Message::new(
                        event,
                        filter_ids(&labels[run.label]),
                        (journal, number),
                        attempt,
                    );
                    self.items.push_back(Item::Job(job, 0));
                }
            }
        }
        match self.items.range_mut(count..).next_back() {
            Some(Item::Job(_, last)) => {
                *last = weight;
                self.notices_in_a_row = 0;
            }
            _ => self.discarded += weight,
        }
    }

    /// Drops the jobs that it no longer has.
    pub fn purge(&mut self) {
        let Some(jobs) = &self.jobs else { return };
        self.is_recalled = self.makes_offers;
        self.items.retain(|item| {
            let Item::Job(job, weight) = item else { return true };
            let is_kept = job.id().is_some_and(|id| jobs.is_queued(id));
            self.discarded += if is_kept { 0 } else { *weight };
            is_kept
        });
    }

    /// Counts deliveries that will never come as received and read, which frees their room.
    pub fn write_off(&mut self, weight: u64) {
        // A broker has no more in flight, and these sums must not overflow.
        let weight = weight.min(2 * MAX_BUFFER_BYTES);
        self.received += weight;
        self.discarded += weight;
    }

    /// A group's new owner may be behind the old one, and what it sends is then no repeat.
    pub fn forget_publishers(&mut self) {
        self.publishers = RecentPublishers::default();
    }

    /// Tells the reader of the differences. A broker names the whole set, so nothing is left over
    /// from an earlier connection.
    pub fn set_delayed(&mut self, journals: BTreeSet<JournalId>) {
        let before = std::mem::replace(&mut self.delayed, journals.clone());
        // The new ones first, or it might seem for a moment that nothing is held up.
        for journal in journals.difference(&before).chain(before.difference(&journals)) {
            let is_delayed = journals.contains(journal);
            self.notify(Notice::Delayed { journal: journal.0, is_delayed });
        }
    }

    pub fn notify(&mut self, notice: Notice) {
        if self.notices_in_a_row.min(self.items.len()) >= MAX_NOTICES {
            match (self.items.back_mut(), &notice) {
                (Some(Item::Notice(Notice::Gap(last))), Notice::Gap(gap)) => {
                    return last.merge(gap);
                }
                (
                    Some(Item::Notice(Notice::Assigned { slots, is_handover })),
                    Notice::Assigned { slots: newer, is_handover: is_too },
                ) => {
                    *is_handover |= is_too;
                    return slots.clone_from(newer);
                }
                (_, Notice::Gap(_) | Notice::Failed { .. } | Notice::Assigned { .. }) => {}
                (_, Notice::Watermark(_) | Notice::Delayed { .. }) => self.drop_outdated(&notice),
                _ => return,
            }
        }
        self.notices_in_a_row += 1;
        self.gaps += usize::from(matches!(notice, Notice::Gap(_)));
        self.items.push_back(Item::Notice(notice));
    }

    pub fn pop(&mut self) -> Option<Item> {
        self.acknowledge_gaps();
        loop {
            let is_withheld = |item: &Item| self.is_recalled && matches!(item, Item::Job(..));
            let item = self.items.pop_front_if(|item| !is_withheld(item));
            self.gaps -= usize::from(matches!(item, Some(Item::Notice(Notice::Gap(_)))));
            match (&item, &mut self.jobs) {
                (Some(Item::Job(job, weight)), Some(jobs)) => {
                    self.discarded += weight;
                    let take =
                        |id| if self.makes_offers { jobs.is_queued(id) } else { jobs.begin(id) };
                    if !job.id().is_some_and(take) {
                        continue;
                    }
                }
                (None, Some(jobs)) if !self.makes_offers => jobs.starve(),
                _ => {}
            }
            return item;
        }
    }

    /// Whoever has had every gap, and comes back for more or to sync, has dealt with them.
    pub fn acknowledge_gaps(&mut self) {
        if let Some(jobs) = &mut self.jobs
            && let Some(epoch) = self.epoch.take_if(|_| self.gaps == 0)
        {
            jobs.read_gaps(epoch);
        }
    }

    /// Removes from the row of notices the last one that `news` makes obsolete.
    fn drop_outdated(&mut self, news: &Notice) {
        let is_outdated = |item: &Item| match (item, news) {
            (Item::Notice(Notice::Watermark(old)), Notice::Watermark(new)) => {
                old.publisher == new.publisher
            }
            (
                Item::Notice(Notice::Delayed { journal: old, .. }),
                Notice::Delayed { journal, .. },
            ) => old == journal,
            _ => false,
        };
        if let Some(back) =
            self.items.iter().rev().take(self.notices_in_a_row).position(is_outdated)
        {
            self.items.remove(self.items.len() - 1 - back);
            self.notices_in_a_row -= 1;
        }
    }
}

/// The application's side: it goes through one delivery at a time without taking a lock.
pub struct Reader {
    events: Option<Events>,
    job: Option<Message>,
    /// The unread bytes of the present run, and the filters that it matches.
    run: std::ops::Range<usize>,
    filters: SmallVec<[u64; 2]>,
    /// The weight of the deliveries before the present one.
    read: u64,
    shared: Arc<AtomicU64>,
    /// The journal number of the last event handed out.
    last_read: u64,
    pub(crate) bookmark: Option<Box<Bookmark>>,
    /// The offset of the last delivery's source, and whether it held companions.
    source: (u64, bool),
}

impl Reader {
    /// Begins the next item. A notice is returned, and events come from [`next_message`](Self::next_message).
    pub fn begin(&mut self, item: Item) -> Option<Notice> {
        match item {
            Item::Events(events) => {
                self.source = (events.offset, events.is_companion);
                self.events = Some(events);
            }
            Item::Job(job, _) => self.job = Some(job),
            Item::Watermark(watermark, weight) => {
                self.count_as_read(weight);
                return Some(Notice::Watermark(watermark));
            }
            Item::Cursors(cursors) => self.bookmark.as_mut()?.cursors = *cursors,
            Item::Place(place) => self.bookmark.as_mut()?.begin_delivery(place),
            Item::Notice(notice) => return Some(notice),
        }
        None
    }

    /// The next event of the present delivery.
    #[inline]
    pub fn next_message(&mut self) -> Option<Message> {
        let Some(events) = &mut self.events else { return self.job.take() };
        let len = loop {
            if let Some(record) = Records(&events.records[self.run.clone()]).next() {
                break record.len();
            }
            let Some(run) = events.runs.next() else { return self.end_delivery() };
            self.filters = filter_ids(&events.labels[run.label]);
            (self.run, self.last_read) = (run.bytes, run.first.wrapping_sub(1));
        };
        let record = events.records.slice(self.run.start..self.run.start + len);
        self.run.start += len;
        self.last_read = self.last_read.wrapping_add(1);
        let event = Event::from_record(record, Some(events.origin.clone()));
        let filters = SmallVec::from_slice(&self.filters);
        let place = (events.journal, self.last_read.wrapping_add(events.offset));
        let message = Message::new(event, filters, place, 1 + u32::from(events.is_redelivered));
        if self.run.is_empty() && events.runs.len() == 0 {
            self.end_delivery();
        } else {
            self.shared.store(self.read + self.run.start as u64, Relaxed);
        }
        Some(message)
    }

    pub(crate) fn position(&self) -> Option<Position> {
        Some(self.bookmark.as_ref()?.position(self.last_read))
    }

    /// That of the last event handed out.
    pub fn provenance(&self) -> Provenance {
        let (position, (offset, is_companion)) = (self.last_read, self.source);
        Provenance { position, number: position.wrapping_add(offset), is_companion }
    }

    fn end_delivery(&mut self) -> Option<Message> {
        let weight = self.events.take()?.weight;
        self.run = 0..0;
        self.count_as_read(weight);
        None
    }

    fn count_as_read(&mut self, weight: u64) {
        self.bookmark.iter_mut().for_each(|bookmark| bookmark.end_delivery());
        self.read += weight;
        self.shared.store(self.read, Relaxed);
    }
}

/// The ids in a run's label, ascending.
#[inline]
fn filter_ids(mut label: &[u8]) -> SmallVec<[u64; 2]> {
    let mut ids: SmallVec<[u64; 2]> = std::iter::from_fn(|| varint::take(&mut label)).collect();
    ids.sort_unstable();
    ids
}
