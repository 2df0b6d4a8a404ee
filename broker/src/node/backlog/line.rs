//! The backlog of a subscription that ends with its connection. Notices and positions wait in it
//! with the events, so that the client never holds a position beyond what it has been sent.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bfsiena_model::Filter;
use bfsiena_wire::{Excerpt, JournalId, PublisherId, Update};

use super::{Level, Share, parcel};

/// What an update counts for, beside the cursors in it.
const UPDATE_BYTES: u64 = 256;
const CURSOR_BYTES: u64 = 64;

pub struct Line {
    pub level: Level,
    items: VecDeque<Item>,
    /// How many items have left it.
    taken: u64,
    events: u64,
}

pub enum Item {
    Events { journal: JournalId, events: Excerpt, _parcel: Arc<Share> },
    Update(Update),
}

impl Line {
    pub(super) fn new(level: Level) -> Self {
        Self { level, items: VecDeque::new(), taken: 0, events: 0 }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn events(&self) -> u64 {
        self.events
    }

    /// The `$time` of the first event.
    pub fn oldest_us(&self) -> Option<u64> {
        self.items.iter().find_map(|item| Some(item.excerpt()?.source.origin.time_us))
    }

    /// Names the place after its last item, for [`has_passed`](Self::has_passed).
    pub fn end(&self) -> u64 {
        self.taken + self.items.len() as u64
    }

    pub fn has_passed(&self, end: u64) -> bool {
        self.taken >= end
    }

    pub fn push(&mut self, item: Item, payer: Option<(JournalId, PublisherId)>, uptime: Duration) {
        // Only the last of several positions in a row matters.
        if matches!(item, Item::Update(Update::Moved(_)))
            && let Some(old) =
                self.items.pop_back_if(|i| matches!(i, Item::Update(Update::Moved(_))))
        {
            self.level.remove(old.weight());
        }
        self.level.add(item.weight(), payer, uptime);
        self.events += item.count();
        self.items.push_back(item);
    }

    pub fn front(&self) -> Option<&Item> {
        self.items.front()
    }

    pub fn pop(&mut self) {
        let item = self.items.pop_front().expect("the front has been looked at");
        self.level.remove(item.weight());
        self.events -= item.count();
        self.taken += 1;
    }

    /// Drops the events that a new filter does not match.
    pub fn narrow(&mut self, filter: &Filter, has_watermarks: bool) {
        for item in &mut self.items {
            let (weight, count) = (item.weight(), item.count());
            if let Item::Events { events, .. } = item
                && !(has_watermarks && events.select().watermark().is_some())
            {
                let kept = events.select().events().filter(|(_, event)| filter.matches_ref(*event));
                events.runs = parcel::merged(kept.map(|(run, _)| run)).into();
            }
            // Cutting runs up may make them weigh more.
            self.level.add(item.weight(), None, Duration::ZERO);
            self.level.remove(weight);
            self.events -= count - item.count();
        }
    }
}

impl Item {
    fn excerpt(&self) -> Option<&Excerpt> {
        if let Self::Events { events, .. } = self { Some(events) } else { None }
    }

    fn count(&self) -> u64 {
        self.excerpt().map_or(0, |events| events.select().count_events())
    }

    fn weight(&self) -> u64 {
        match self {
            Self::Events { events, .. } => parcel::weight(&events.runs),
            Self::Update(Update::Moved(position)) => {
                UPDATE_BYTES + CURSOR_BYTES * position.cursors.len() as u64
            }
            Self::Update(_) => UPDATE_BYTES,
        }
    }
}
