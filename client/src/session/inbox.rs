//! What has arrived for one subscription, and the application's way through it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bfsiena_model::{Event, Origin, Records, varint};
use bfsiena_wire::{Delivery, Excerpt, MAX_BUFFER_BYTES, RecentPublishers, Run, SHARE_FROM_BYTES};
use bytes::Bytes;
use smallvec::SmallVec;

use crate::{Message, Notice};

/// Notices that may wait in a row. Beyond this, gaps and assignments are merged, and the rest dropped.
const MAX_NOTICES: usize = 1024;

/// The session's side.
#[derive(Default)]
pub struct Inbox {
    items: VecDeque<Item>,
    notices_in_a_row: usize,
    publishers: RecentPublishers,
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
    /// One notice.
    Notice(Notice),
}

pub struct Events {
    runs: smallvec::IntoIter<[Run; 1]>,
    labels: Bytes,
    records: Bytes,
    origin: Arc<Origin>,
    is_redelivered: bool,
    weight: u64,
}

impl Inbox {
    pub fn reader(&self) -> Reader {
        Reader {
            events: None,
            run: 0..0,
            filters: SmallVec::new(),
            read: 0,
            shared: self.read.clone(),
        }
    }

    /// The weight that no longer takes room.
    pub fn read(&self) -> u64 {
        self.discarded + self.read.load(Relaxed)
    }

    /// Queues the events that are not repeats of a publisher that has moved to another broker.
    /// Events older than `forgotten_us` may be from a journal that the position has forgotten.
    pub fn deliver(&mut self, excerpt: Excerpt, forgotten_us: u64) {
        let weight = Delivery::weight(excerpt.select());
        self.received += weight;
        let Excerpt { source, mut runs, mut labels, mut records } = excerpt;
        let last = runs.last().map_or(0, |run| source.number(run.last()));
        let seen = self.publishers.advance(source.origin.publisher, last);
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
        if records.len() < SHARE_FROM_BYTES {
            // Or a few unread events could keep many whole read buffers alive.
            (labels, records) = (Bytes::copy_from_slice(&labels), Bytes::copy_from_slice(&records));
        }
        let is_redelivered =
            seen.is_none() && (source.resent || source.origin.time_us < forgotten_us);
        let origin = Arc::new(source.origin);
        let events =
            Events { runs: runs.into_iter(), labels, records, origin, is_redelivered, weight };
        self.items.push_back(Item::Events(events));
        self.notices_in_a_row = 0;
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

    pub fn notify(&mut self, notice: Notice) {
        if self.notices_in_a_row.min(self.items.len()) >= MAX_NOTICES {
            match (self.items.back_mut(), &notice) {
                (Some(Item::Notice(Notice::Gap(last))), Notice::Gap(gap)) => {
                    return last.merge(gap);
                }
                (Some(Item::Notice(last @ Notice::Assigned { .. })), Notice::Assigned { .. }) => {
                    return *last = notice;
                }
                (_, Notice::Gap(_) | Notice::Failed { .. } | Notice::Assigned { .. }) => {}
                _ => return,
            }
        }
        self.notices_in_a_row += 1;
        self.items.push_back(Item::Notice(notice));
    }

    pub fn pop(&mut self) -> Option<Item> {
        self.items.pop_front()
    }
}

/// The application's side: it goes through one delivery at a time without taking a lock.
pub struct Reader {
    events: Option<Events>,
    /// The unread bytes of the present run, and the filters that it matches.
    run: std::ops::Range<usize>,
    filters: SmallVec<[u64; 2]>,
    /// The weight of the deliveries before the present one.
    read: u64,
    shared: Arc<AtomicU64>,
}

impl Reader {
    /// Begins the next item. A notice is returned, and events come from [`next_message`](Self::next_message).
    pub fn begin(&mut self, item: Item) -> Option<Notice> {
        match item {
            Item::Events(events) => self.events = Some(events),
            Item::Notice(notice) => return Some(notice),
        }
        None
    }

    /// The next event of the present delivery.
    #[inline]
    pub fn next_message(&mut self) -> Option<Message> {
        let events = self.events.as_mut()?;
        let len = loop {
            if let Some(record) = Records(&events.records[self.run.clone()]).next() {
                break record.len();
            }
            let Some(run) = events.runs.next() else { return self.end_delivery() };
            let mut label = &events.labels[run.label];
            self.run = run.bytes;
            self.filters.clear();
            while let Some(id) = varint::take(&mut label) {
                self.filters.push(id);
            }
            self.filters.sort_unstable();
        };
        let record = events.records.slice(self.run.start..self.run.start + len);
        self.run.start += len;
        let event = Event::from_record(record, Some(events.origin.clone()));
        let message =
            Message::new(event, SmallVec::from_slice(&self.filters), events.is_redelivered);
        if self.run.is_empty() && events.runs.len() == 0 {
            self.end_delivery();
        } else {
            self.shared.store(self.read + self.run.start as u64, Relaxed);
        }
        Some(message)
    }

    fn end_delivery(&mut self) -> Option<Message> {
        self.read += self.events.take()?.weight;
        self.run = 0..0;
        self.shared.store(self.read, Relaxed);
        None
    }
}
