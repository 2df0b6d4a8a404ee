//! The retained messages that new subscriptions are owed, and their place before the live ones.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bfsiena_client::{Event, Message};
use foldhash::HashMap;

const MAX_QUEUED_BYTES: usize = 64 << 20;
const ROW_OVERHEAD_BYTES: usize = 128;
/// A row older than this was published before its subscription began, and cannot come live too.
const RECENT: Duration = Duration::from_secs(30);

/// Subscriptions are named by their ids.
#[derive(Default)]
pub struct Retained {
    queue: VecDeque<(u64, Event)>,
    queued_bytes: usize,
    /// By topic, the rows that live messages may yet repeat or precede.
    recent: HashMap<String, Vec<(u64, Message)>>,
    recent_bytes: usize,
    /// When the last row left the queue.
    emptied: Option<Instant>,
}

impl Retained {
    /// False means that there is no room. Only for a subscription that `is_new` may the row stand
    /// in for earlier messages: one that existed is owed all that it has matched.
    pub fn push(&mut self, id: u64, row: Message, is_new: bool) -> bool {
        let bytes = weight(&row);
        if self.queued_bytes + bytes > MAX_QUEUED_BYTES {
            return false;
        }
        self.queued_bytes += bytes;
        self.queue.push_back((id, Event::clone(&row)));
        let is_recent = row.time().is_some_and(|time| time.elapsed().unwrap_or_default() < RECENT);
        if is_new
            && is_recent
            && self.recent_bytes < MAX_QUEUED_BYTES
            && let Some(topic) = row.topic()
        {
            self.recent_bytes += bytes;
            self.recent.entry(topic.into()).or_default().push((id, row));
        }
        true
    }

    #[inline]
    pub fn pop(&mut self) -> Option<(u64, Event)> {
        let (id, event) = self.queue.pop_front()?;
        self.queued_bytes -= weight(&event);
        self.emptied = self.queue.is_empty().then(Instant::now);
        Some((id, event))
    }

    /// The subscriptions that have rows waiting, with repeats.
    pub fn waiting(&self) -> impl Iterator<Item = u64> {
        self.queue.iter().map(|&(id, _)| id)
    }

    /// Whether a live message is no newer than the row that this subscription was sent for its
    /// topic. It was then published before the SUBACK, and would take the client backwards.
    #[inline]
    pub fn has_overtaken(&self, id: u64, live: &Message) -> bool {
        let is_later = |(owner, row): &(u64, Message)| {
            let has_same_clock =
                row.journal() == live.journal() || row.publisher() == live.publisher();
            *owner == id && has_same_clock && row.time() >= live.time()
        };
        !self.recent.is_empty()
            && live
                .topic()
                .and_then(|topic| self.recent.get(topic))
                .is_some_and(|rows| rows.iter().any(is_later))
    }

    /// Call when no live message is waiting.
    pub fn caught_up(&mut self) {
        if self.emptied.take_if(|emptied| emptied.elapsed() > RECENT).is_some() {
            (self.recent, self.recent_bytes) = (HashMap::default(), 0);
        }
    }
}

fn weight(event: &Event) -> usize {
    event.view().record().len() + ROW_OVERHEAD_BYTES
}
