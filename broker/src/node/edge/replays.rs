//! Sends homes the parts of the journal that they ask for, matched afresh and in slices.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bfsiena_model::{Filter, Program};
use bfsiena_wire::{
    BatchHeader, BrokerId, Delivery, GapCause, Purpose, ReplayFrom, ReplayRequest, Replayed, Run,
    Selection, Way,
};

use crate::node::log::Journal;
use crate::node::matcher::{Effort, Indexes};
use crate::node::overlay::Net;
use crate::node::overlay::Tables;
use crate::store::{Fetch, Fetched, Piece, Start, Wanted};

/// A replay looks at this much of the journal before other work gets a turn.
const SLICE_BYTES: u64 = 256 << 10;
/// A filter counts as looking at its events once more for every so many operations in it.
const FILTER_SIZE_PER_LOOK: usize = 16;
/// A filter that takes more looks than this is left to the home, which has time for costly ones.
const MAX_LOOKS: u64 = 32;
/// So is any filter on an entry that it would take longer to look at than this many bytes.
const MAX_FILTERED_BYTES: u64 = 4 << 20;
/// A replay takes this much from the disk at a time.
const FETCH_BYTES: u64 = 2 << 20;
/// The replays remembered for one home, ended ones included.
const PER_HOME: usize = 32;
/// A replay is dropped when it has stood still, and its home been silent about it, for this long.
const ABANDONED_AFTER: Duration = Duration::from_secs(10);

/// The home that has asked, and its number for the request.
pub type ReplayId = (BrokerId, u64);

#[derive(Default)]
pub struct Replays {
    /// Ended ones stay, so that a repeated request does not start them again.
    by_id: BTreeMap<ReplayId, Replay>,
    /// The homes with a repair under way, ascending.
    under_repair: Vec<BrokerId>,
    /// What replays want from the disk, one request for each at most.
    fetches: VecDeque<(ReplayId, Fetch)>,
}

struct Replay {
    home: BrokerId,
    id: u64,
    is_repair: bool,
    /// The version of the home's table that selects, unless `wanted` does.
    version: u64,
    wanted: Arc<Wanted>,
    /// How many times as long as a simple filter that takes.
    looks: u64,
    /// The time at which it starts, until the disk has turned that into a number.
    since_us: Option<u64>,
    disk: Reading,
    /// What has been claimed to the home.
    sent_through: u64,
    sent_bytes: u64,
    budget_bytes: u64,
    has_begun: bool,
    has_ended: bool,
    /// When its home last spoke of it, or it last got further.
    heard_at: Duration,
    turn: u64,
}

/// Where a replay stands with the disk.
#[derive(Default)]
enum Reading {
    #[default]
    Idle,
    Asked(Start),
    Done(Fetched),
}

/// What a replay reads.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub journal: &'a Journal,
    pub indexes: &'a Indexes,
    pub tables: &'a Tables,
    /// What all replays have taken of the indexes in this slice.
    pub effort: &'a RefCell<Effort>,
}

impl Replays {
    /// The homes that live batches must leave out.
    pub fn under_repair(&self) -> &[BrokerId] {
        &self.under_repair
    }

    pub(super) fn request(
        &mut self,
        net: &mut Net,
        journal: &Journal,
        home: BrokerId,
        request: ReplayRequest,
    ) {
        if let Some(replay) = self.by_id.get_mut(&(home, request.replay)) {
            replay.heard_at = net.now.uptime;
            // If the last batches were lost, this shows the home the hole.
            if replay.since_us.is_none() {
                replay.send(net, journal, replay.sent_through, None, None);
            }
            return;
        }
        let own = (home, 0)..=(home, u64::MAX);
        let (is_repair, filter, has_watermarks) = match &request.purpose {
            Purpose::Repair => (true, None, false),
            Purpose::CatchUp { filter, watermarks } => {
                (false, filter.as_ref().and_then(|f| f.parse().ok()), *watermarks)
            }
        };
        let looks = |filter: &Filter| {
            1 + (Program::new(filter.expr()).size() / FILTER_SIZE_PER_LOOK) as u64
        };
        let (looks, filter) = filter
            .map(|filter| (looks(&filter), filter))
            .filter(|(looks, _)| *looks <= MAX_LOOKS)
            .unzip();
        tracing::debug!(?home, is_repair, from = ?request.from, "beginning a replay");
        if is_repair {
            self.by_id.extract_if(own.clone(), |_, replay| replay.is_repair).for_each(drop);
        }
        if self.by_id.range(own.clone()).count() >= PER_HOME {
            // A home has few under way, so the others are ended or given up.
            let oldest =
                self.by_id.range(own).min_by_key(|(_, r)| (r.is_repair, !r.has_ended, r.id));
            oldest.map(|(&key, _)| key).inspect(|key| drop(self.by_id.remove(key)));
        }
        let start = match request.from {
            ReplayFrom::After(position) => Start::After(position.min(journal.head())),
            ReplayFrom::Time { unix_us, age_us } => {
                journal.start_at(unix_us.min(net.now.unix_us.saturating_sub(age_us)))
            }
        };
        let (sent_through, since_us) = match start {
            Start::After(position) => (position, None),
            Start::Time(time_us) => (0, Some(time_us)),
        };
        let replay = Replay {
            home,
            id: request.replay,
            is_repair,
            version: request.version,
            wanted: Arc::new(Wanted::new(filter, has_watermarks)),
            looks: looks.unwrap_or(1),
            since_us,
            disk: Reading::Idle,
            sent_through,
            sent_bytes: 0,
            budget_bytes: request.budget_bytes,
            has_begun: false,
            has_ended: false,
            heard_at: net.now.uptime,
            turn: 0,
        };
        self.by_id.insert((home, request.replay), replay);
        self.list_repairs();
    }

    pub fn raise_budget(
        &mut self,
        uptime: Duration,
        home: BrokerId,
        (id, budget_bytes): (u64, u64),
    ) {
        if let Some(replay) = self.by_id.get_mut(&(home, id)) {
            replay.budget_bytes = budget_bytes;
            replay.heard_at = uptime;
        }
    }

    pub fn is_idle(&self) -> bool {
        self.by_id.values().all(|replay| replay.has_ended)
    }

    /// Gives each replay a slice, and says whether any got further.
    pub fn advance(&mut self, net: &mut Net, sources: Sources<'_>) -> bool {
        let mut has_advanced = false;
        // They share links, so the one that has waited longest goes first.
        let mut running: Vec<_> =
            self.by_id.values_mut().filter(|replay| !replay.has_ended).collect();
        running.sort_by_key(|replay| replay.turn);
        for replay in running {
            if replay.advance(net, sources) {
                replay.turn = net.next_serial();
                has_advanced = true;
                replay.heard_at = net.now.uptime;
            }
            self.fetches
                .extend(replay.fetch(sources.journal).map(|f| ((replay.home, replay.id), f)));
        }
        self.list_repairs();
        has_advanced
    }

    pub fn has_fetch(&self) -> bool {
        !self.fetches.is_empty()
    }

    /// The next request of a replay that is still there.
    pub fn next_fetch(&mut self) -> Option<(ReplayId, Fetch)> {
        std::iter::from_fn(|| self.fetches.pop_front()).find(|(id, _)| self.by_id.contains_key(id))
    }

    pub fn take_fetched(&mut self, id: ReplayId, start: Start, fetched: Option<Fetched>) {
        // A replay that was dropped meanwhile may have begun again, at its first place.
        if let Some(replay) = self.by_id.get_mut(&id)
            && matches!(replay.disk, Reading::Asked(asked) if asked == start)
        {
            replay.disk = fetched.map_or(Reading::Idle, Reading::Done);
        }
    }

    pub fn expire(&mut self, net: &Net) {
        self.by_id.retain(|_, replay| net.now.since(replay.heard_at) < ABANDONED_AFTER);
        self.list_repairs();
    }

    fn list_repairs(&mut self) {
        let repairs = self.by_id.values().filter(|replay| replay.is_repair && !replay.has_ended);
        self.under_repair.clear();
        self.under_repair.extend(repairs.map(|replay| replay.home));
    }
}

impl Replay {
    fn advance(&mut self, net: &mut Net, sources: Sources<'_>) -> bool {
        let Sources { journal, tables, .. } = sources;
        if !net.has_room_for_replay(self.home) || self.is_repair && self.is_spent() {
            return false;
        }
        let start = self.sent_through;
        self.send_fetched(net, sources);
        if self.is_on_disk(journal) && journal.is_stored() {
            if !self.is_repair && self.is_spent() && self.since_us.is_none() {
                self.has_ended = true;
                self.disk = Reading::Idle;
                self.send(net, journal, self.sent_through, None, None);
            }
            return self.sent_through > start;
        } else if self.is_on_disk(journal) {
            tracing::debug!(home = ?self.home, self.sent_through, "a replay's events are gone");
            self.send(net, journal, journal.floor(), None, Some(GapCause::Evicted));
        }
        let mut scanned_through = self.sent_through;
        let mut scanned_bytes = 0;
        for entry in journal.after(self.sent_through) {
            if scanned_bytes >= SLICE_BYTES
                || self.is_spent()
                || !net.has_room_for_replay(self.home)
            {
                break;
            }
            let unsent = entry.run.after(scanned_through, &entry.records);
            let unsent = entry.events().with(unsent.as_slice(), &[]);
            let effort_bytes = Journal::weight(&entry.records) * self.looks;
            let runs = match effort_bytes <= MAX_FILTERED_BYTES {
                true => self.select(unsent, net, sources),
                false => unsent.runs.to_vec(),
            };
            scanned_through = entry.run.last();
            scanned_bytes += effort_bytes;
            if !runs.is_empty() {
                let events = entry.events().with(&runs, &[]);
                self.send(net, journal, scanned_through, Some(events), None);
            }
        }

        // Live batches can take over only once they are matched against a table that is new enough.
        let is_at_head = scanned_through == journal.head();
        self.has_ended = match self.is_repair {
            true => is_at_head && tables.slot_at(self.home, self.version).is_some(),
            false => is_at_head || self.is_spent(),
        };
        if self.has_ended || !self.has_begun || scanned_through > self.sent_through {
            self.send(net, journal, scanned_through, None, None);
        }
        self.sent_through > start
    }

    /// Whether what comes next is older than the journal's ring.
    fn is_on_disk(&self, journal: &Journal) -> bool {
        self.since_us.is_some() || self.sent_through < journal.floor()
    }

    /// What it needs of the disk, unless it has asked.
    fn fetch(&mut self, journal: &Journal) -> Option<Fetch> {
        let is_due = matches!(self.disk, Reading::Idle) && !self.has_ended;
        if !is_due || !self.is_on_disk(journal) || !journal.is_stored() {
            return None;
        }
        let start = self.since_us.map_or(Start::After(self.sent_through), Start::Time);
        self.disk = Reading::Asked(start);
        let budget = self.budget_bytes.saturating_sub(self.sent_bytes);
        Some(Fetch {
            start,
            through: journal.floor(),
            wanted: self.wanted.clone(),
            enough_bytes: budget.min(FETCH_BYTES) as usize,
        })
    }

    /// Sends as much of what the disk has given as there is room for.
    fn send_fetched(&mut self, net: &mut Net, sources: Sources<'_>) {
        let Reading::Done(fetched) = &mut self.disk else { return };
        let Fetched { after, through, .. } = *fetched;
        let mut pieces = std::mem::take(&mut fetched.pieces);
        let journal = sources.journal;
        if self.since_us.take().is_some() {
            self.sent_through = after;
        }
        while !self.is_spent()
            && net.has_room_for_replay(self.home)
            && let Some(piece) = pieces.pop_front()
        {
            match piece {
                Piece::Events(excerpt) => {
                    let runs = self.select_for_home(excerpt.select(), net, sources);
                    if let Some(last) = runs.last().map(Run::last) {
                        self.send(
                            net,
                            journal,
                            last,
                            Some(excerpt.select().with(&runs, &[])),
                            None,
                        );
                    }
                }
                Piece::Lost { after, through, cause } => {
                    self.send(net, journal, after, None, None);
                    self.send(net, journal, through, None, Some(cause));
                }
            }
        }
        self.disk = if pieces.is_empty() {
            self.send(net, journal, through, None, None);
            Reading::Idle
        } else {
            Reading::Done(Fetched { after, through, pieces })
        };
    }

    fn is_spent(&self) -> bool {
        self.sent_bytes >= self.budget_bytes
    }

    fn select(&self, events: Selection<'_>, net: &Net, sources: Sources<'_>) -> Vec<Run> {
        self.select_for_home(events.with(&self.wanted.select(events), &[]), net, sources)
    }

    /// Without a filter of its own it goes by its home's table. When in doubt it takes everything,
    /// since the home matches exactly in any case.
    fn select_for_home(&self, events: Selection<'_>, net: &Net, sources: Sources<'_>) -> Vec<Run> {
        let by_table = self.wanted.is_everything() && self.home != net.me;
        match sources.tables.slot_at(self.home, self.version).filter(|_| by_table) {
            Some(slot) => sources.indexes.wanted_by(slot, events, &mut sources.effort.borrow_mut()),
            None => events.runs.to_vec(),
        }
    }

    fn send(
        &mut self,
        net: &mut Net,
        journal: &Journal,
        through: u64,
        events: Option<Selection<'_>>,
        lost: Option<GapCause>,
    ) {
        assert!(through <= journal.head(), "only what the journal has is replayed");
        let first = !std::mem::replace(&mut self.has_begun, true);
        let home = self.home;
        let replay = self.id;
        let last = self.has_ended;
        let way = Way::Replay(Replayed { home, replay, hops: 0, first, last, lost });
        let after = std::mem::replace(&mut self.sent_through, through);
        self.sent_bytes += events.map_or(0, Delivery::weight);
        net.send_replayed(BatchHeader { journal: journal.id, after, through, way }, events);
    }
}
