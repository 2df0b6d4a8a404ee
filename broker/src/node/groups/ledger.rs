//! The events that a durable subscription has taken from the journals and is not yet done with.
//!
//! Its cursors move as any subscription's do. What is saved is lowered to before the oldest event
//! in here, and after a restart the publishers' numbers tell which of the replayed ones are done.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bfsiena_model::{EventRef, Filter};
use bfsiena_wire::{
    EventId, Gap, JournalId, MAX_UNACKNOWLEDGED, RecentPublishers, Selection, Source,
};

use super::Identity;

const MAX_BYTES: usize = 64 << 20;
/// The last unread gap stands for those beyond this many.
const MAX_GAPS: usize = 64;

#[derive(Default)]
pub struct Ledger {
    pub(super) entries: BTreeMap<EventId, Entry>,
    /// The entries that are to be given out, by their turn.
    waiting: BTreeMap<u64, EventId>,
    /// Those that have failed too often, and are to be published as dead letters.
    dead: VecDeque<EventId>,
    loads: BTreeMap<Identity, Load>,
    last_turn: u64,
    bytes: usize,
    /// The last number taken from each publisher. Those below it are done, unless they are here.
    pub(super) publishers: RecentPublishers,
    /// The entries of an earlier run, with their failures, until a replay brings them back.
    pub(super) owed: BTreeMap<EventId, u32>,
    /// What was acknowledged before this run had taken it.
    pub(super) early: BTreeSet<EventId>,
    /// The gaps that no member has read, each with its epoch.
    pub gaps: Vec<(u64, Gap)>,
    /// An earlier run may have given out events up to this time without saving that it had.
    pub(super) doubt_until_us: u64,
    pub max_failures: Option<u32>,
    /// Nothing is given out before the disk says that there are members, which explains the doubt.
    pub is_open: bool,
    /// When it last lost an entry, or last had none.
    moved_at: Duration,
}

pub struct Entry {
    pub source: Arc<Source>,
    pub journal: JournalId,
    /// Its number in that journal.
    pub position: u64,
    pub record: Box<[u8]>,
    pub is_redelivered: bool,
    pub(super) failures: u32,
    turn: u64,
    holder: Option<Identity>,
}

impl Entry {
    pub fn view(&self) -> EventRef<'_> {
        EventRef::new(&self.record, Some(&self.source.origin))
    }
}

/// What one member holds.
#[derive(Default)]
struct Load {
    events: usize,
    is_exclusive: bool,
}

/// How an event comes back from the member that held it.
#[derive(Clone, Copy, PartialEq)]
pub enum Return {
    /// The member has left in good order.
    Unread,
    Rejected,
    /// The member was cut off. This event may have crashed it, or have waited behind one that did.
    Lost,
}

impl Ledger {
    pub fn len(&self) -> usize {
        self.entries.len() + self.owed.len()
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn has_dead(&self) -> bool {
        !self.dead.is_empty()
    }

    pub fn has_room(&self) -> bool {
        self.is_open
            && !self.has_waiting()
            && self.entries.len() < MAX_UNACKNOWLEDGED
            && self.bytes < MAX_BYTES
    }

    /// For how long it has had no room and no acknowledgement.
    pub fn stuck_for(&self, uptime: Duration) -> Duration {
        if self.has_room() { Duration::ZERO } else { uptime.saturating_sub(self.moved_at) }
    }

    /// Takes the events that are not done, and not copies of others.
    pub fn take(&mut self, journal: JournalId, events: Selection<'_>, uptime: Duration) {
        if self.entries.is_empty() {
            self.moved_at = uptime;
        }
        let source = Arc::new(events.source.clone());
        let publisher = events.source.origin.publisher;
        let last = events.runs.last().map_or(0, |run| source.number(run.last()));
        let seen = self.publishers.advance(publisher, last);
        // A copy bears the time at which it was sent again, whenever the first was given out.
        let may_be_copy = source.resent && (seen.is_none() || self.doubt_until_us > 0);
        let is_in_doubt = source.origin.time_us <= self.doubt_until_us || may_be_copy;
        for (run, event) in events.events() {
            let id = (publisher, source.number(run.first));
            let owed = self.owed.remove(&id);
            let is_done = self.early.remove(&id) || owed.is_none() && Some(id.1) <= seen;
            if is_done || self.entries.contains_key(&id) {
                continue;
            }
            self.last_turn += 1;
            self.bytes += run.bytes.len();
            let entry = Entry {
                source: source.clone(),
                journal,
                position: run.first,
                record: event.record().into(),
                is_redelivered: is_in_doubt || owed.is_some(),
                failures: owed.unwrap_or(0),
                turn: self.last_turn,
                holder: None,
            };
            self.waiting.insert(entry.turn, id);
            self.entries.insert(id, entry);
        }
    }

    /// The entry whose turn it is.
    pub fn next(&self) -> Option<&Entry> {
        self.entries.get(self.waiting.first_key_value()?.1)
    }

    /// An event on its last try is the only one that its member holds, so that a crash is blamed on
    /// the right one.
    pub fn may_give(&self, entry: &Entry, member: Identity) -> bool {
        self.loads.get(&member).is_none_or(|load| !load.is_exclusive && !self.is_last_try(entry))
    }

    /// Notes that the [next](Self::next) entry has been sent to a member.
    pub fn give(&mut self, member: Identity) {
        let is_exclusive = self.next().is_some_and(|entry| self.is_last_try(entry));
        if let Some(entry) = self.waiting.pop_first().and_then(|(_, id)| self.entries.get_mut(&id))
        {
            assert!(entry.holder.is_none(), "one member at a time holds an event");
            entry.holder = Some(member);
            entry.is_redelivered = true;
            let load = self.loads.entry(member).or_default();
            load.events += 1;
            load.is_exclusive = is_exclusive;
        }
    }

    /// An event is done with, whoever holds it.
    pub fn acknowledge(&mut self, id: EventId, uptime: Duration) {
        if let Some(entry) = self.entries.remove(&id) {
            self.bytes -= entry.record.len();
            self.moved_at = uptime;
            match entry.holder {
                Some(member) => self.unload(member),
                None => drop(self.waiting.remove(&entry.turn)),
            }
        } else if self.owed.remove(&id).is_none()
            && self.publishers.last(id.0) < Some(id.1)
            && self.early.len() < 2 * MAX_UNACKNOWLEDGED
        {
            self.early.insert(id);
        }
    }

    /// The place of each entry in its journal.
    pub fn positions(&self) -> impl Iterator<Item = (JournalId, u64)> {
        self.entries.values().map(|entry| (entry.journal, entry.position))
    }

    /// Drops the entries that a new filter does not match, as a replay after a restart would.
    pub fn narrow(&mut self, filter: &Filter, uptime: Duration) {
        let others = self.entries.iter().filter(|(_, entry)| !filter.matches_ref(entry.view()));
        for id in others.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.acknowledge(id, uptime);
        }
    }

    /// Takes an event back, if this member holds it.
    pub fn take_back(&mut self, id: EventId, member: Identity, how: Return) {
        let Some(entry) = self.entries.get_mut(&id).filter(|e| e.holder == Some(member)) else {
            return;
        };
        let was_alone = self.loads.get(&member).is_some_and(|load| load.is_exclusive);
        let is_to_blame = how == Return::Rejected || how == Return::Lost && was_alone;
        entry.failures = entry.failures.saturating_add((how != Return::Unread).into());
        entry.holder = None;
        if is_to_blame && self.max_failures.is_some_and(|max| entry.failures >= max) {
            tracing::debug!(?id, entry.failures, "an event has failed too often");
            self.dead.push_back(id);
        } else {
            self.waiting.insert(entry.turn, id);
        }
        self.unload(member);
    }

    /// Takes back all that a member holds.
    pub fn take_all_back(&mut self, member: Identity, how: Return) {
        let held = self.entries.iter().filter(|(_, entry)| entry.holder == Some(member));
        for id in held.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.take_back(id, member, how);
        }
    }

    /// The next dead letter. It stays an entry until it is acknowledged.
    pub fn pop_dead(&mut self) -> Option<(EventId, &Entry)> {
        let mut dead = std::iter::from_fn(|| self.dead.pop_front());
        dead.find_map(|id| Some((id, self.entries.get(&id)?)))
    }

    /// A dead letter could not be published.
    pub fn push_dead(&mut self, id: EventId) {
        self.dead.push_back(id);
    }

    pub fn note_gap(&mut self, epoch: u64, mut gap: Gap) {
        if self.gaps.len() >= MAX_GAPS {
            self.gaps.pop();
            gap.edge = None;
            gap.missed = None;
        }
        self.gaps.push((epoch, gap));
    }

    /// A member has read the gaps up to the one of this epoch.
    pub fn acknowledge_gaps(&mut self, epoch: u64) {
        let count = self.gaps.iter().position(|gap| gap.0 == epoch).map_or(0, |at| at + 1);
        self.gaps.drain(..count);
    }

    /// Every known journal has been read to its head, so what an earlier run knew of will not come.
    /// An early acknowledgement may be for a journal that this run has yet to meet.
    pub fn caught_up(&mut self) {
        self.owed.clear();
        self.early.retain(|&(publisher, number)| self.publishers.last(publisher) < Some(number));
    }

    fn is_last_try(&self, entry: &Entry) -> bool {
        entry.failures > 0 && self.max_failures.is_some_and(|max| entry.failures >= max - 1)
    }

    fn unload(&mut self, member: Identity) {
        if let Some(load) = self.loads.get_mut(&member) {
            load.events -= 1;
            if load.events == 0 {
                self.loads.remove(&member);
            }
        }
    }
}
