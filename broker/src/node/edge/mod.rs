//! The broker as an edge: it numbers its publishers' events, keeps them, and serves them again.

mod ids;
mod intake;
mod pacing;
mod publishers;
mod publishing;
mod queue;
mod replays;
mod sample;
mod snapshots;

use std::collections::BTreeSet;
use std::time::Duration;

use bfsiena_model::PublisherId;
use bfsiena_wire::{
    BatchHeader, BrokerId, JournalId, JournalRecord, Live, RecentPublishers, ReplayRequest, Report,
    Stamps, Text, Way,
};

use self::ids::Ids;
pub use self::intake::{Intake, IntakeError, Offer};
use self::pacing::{MAX_IN_FLIGHT_BYTES, Pacing};
use self::publishers::Publishers;
use self::queue::Queue;
pub use self::queue::Taken;
use self::replays::Replays;
pub use self::replays::{ReplayId, Sources};
pub use self::sample::Sampler;
use self::snapshots::Snapshots;
pub use self::snapshots::{PageError, PageReader, ReadPage};
use crate::node::egress::ConnectionId;
use crate::node::log::{Journal, Log};
use crate::node::overlay::{Net, Tables};
use crate::store::Opened;

/// How soon after an event every link hears of it, if only as a range.
const MARK_DELAY: Duration = Duration::from_millis(200);
/// How often an idle journal is marked, in case the last batch was lost.
const IDLE_MARK_PERIOD: Duration = Duration::from_secs(2);

pub struct Edge {
    phase: Phase,
    queue: Queue,
    pub publishers: Publishers,
    pub pacing: Pacing,
    pub replays: Replays,
    pub ids: Ids,
    /// `None` if no rule is configured.
    snapshots: Option<Snapshots>,
    /// How many events it has journalled, watermarks aside.
    events_published: u64,
    recent: RecentPublishers,
    /// The broker as a publisher in this run, and its last number.
    own: (PublisherId, u64),
    /// The head at the last mark, and the uptime then.
    marked: (u64, Duration),
    is_mark_in_doubt: bool,
    unmarked_bytes: u64,
}

/// The life of a journal.
#[derive(PartialEq)]
enum Phase {
    /// No publisher yet, so this broker's death would cost nobody an event.
    Unused,
    /// The network is being told that this has changed.
    Announcing,
    Open,
    /// The broker is shutting down, and these homes have everything.
    Ended(BTreeSet<BrokerId>),
}

/// The journal's life.
impl Edge {
    pub fn new(net: &mut Net, journal: &Journal, data: Option<&Opened>) -> Self {
        let mut snapshots = Snapshots::new(&net.config);
        if let Some((snapshots, data)) = snapshots.as_mut().zip(data) {
            snapshots.recover(data);
        }
        let mut edge = Self {
            phase: Phase::Unused,
            queue: Queue::default(),
            publishers: Publishers::default(),
            pacing: Pacing::default(),
            replays: Replays::default(),
            ids: Ids::new(net, data),
            snapshots,
            events_published: 0,
            recent: RecentPublishers::default(),
            own: (PublisherId(net.me.0), 0),
            marked: (journal.head(), Duration::ZERO),
            is_mark_in_doubt: false,
            unmarked_bytes: 0,
        };
        if journal.head() > 0 {
            // A broker of this name without its journal would be taken for the journal's death.
            edge.announce(net, journal);
            edge.open();
        }
        edge
    }

    pub fn events_published(&self) -> u64 {
        self.events_published
    }

    /// The journal and its head, once it has been announced.
    pub fn head(&self, journal: &Journal) -> Option<(JournalId, u64)> {
        (self.phase != Phase::Unused).then(|| (journal.id, journal.head()))
    }

    /// Whether its first publisher waits for it to be [announced](Self::announce).
    pub fn is_wanted(&self) -> bool {
        self.phase == Phase::Unused && self.publishers.held().len() > 0
    }

    pub fn announce(&mut self, net: &mut Net, journal: &Journal) {
        assert!(self.phase == Phase::Unused, "a journal is announced once");
        tracing::debug!(head = journal.head(), "announcing the journal");
        self.phase = Phase::Announcing;
        let journal = JournalRecord {
            id: journal.id,
            opened_us: if journal.head() == 0 { net.now.unix_us } else { 0 },
            end: None,
            is_stored: journal.is_stored(),
            earlier: journal.earlier().to_vec(),
        };
        net.revise(|record| record.journal = Some(journal));
    }

    /// The network knows of the journal, so it may take events.
    pub fn open(&mut self) {
        if self.phase == Phase::Announcing {
            self.phase = Phase::Open;
        }
    }

    /// Whether every offer that has been taken has been concluded.
    pub fn is_idle(&self) -> bool {
        self.queue.pending_bytes() == 0 && !self.ids.is_holding()
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended(_))
    }

    /// Takes no more events, and tells the network where the journal ends.
    pub fn end(&mut self, net: &mut Net, journal: &Journal) {
        assert!(self.is_idle(), "a journal ends after its last event");
        if matches!(self.phase, Phase::Announcing | Phase::Open) {
            tracing::debug!(head = journal.head(), "ending the journal");
            self.phase = Phase::Ended(BTreeSet::new());
            self.publishers.confirm_all(net, journal);
            let end = Some(journal.head());
            net.revise(|record| record.journal.iter_mut().for_each(|journal| journal.end = end));
        }
    }

    /// Ends the journal if a copy of its folder runs as its successor, since homes then follow
    /// that one alone. They learn from this end whether they have missed anything.
    pub fn yield_to_copy(&mut self, net: &mut Net, journal: &Journal) {
        let journals = || net.topology.iter().filter_map(|known| known.record.journal.as_ref());
        if self.queue.veto.is_none()
            && journal.is_stored()
            && journals().any(|other| other.earlier.iter().any(|era| era.id == journal.id))
        {
            let reason = format!(
                "a copy of the data folder of `{}` has been started under the same name; \
                 start one of the two again under another",
                net.name
            );
            tracing::error!("refusing publishers: {reason}");
            self.queue.veto = Some(reason.into());
        }
        let end = Some(journal.head());
        let own = net.topology.get(net.me).and_then(|known| known.record.journal.as_ref());
        if self.queue.veto.is_some() && own.is_some_and(|journal| journal.end != end) {
            net.revise(|record| record.journal.iter_mut().for_each(|journal| journal.end = end));
        }
    }

    /// Why it takes no events at present.
    pub fn failure<'a>(&'a self, log: &'a Log) -> Option<&'a Text> {
        self.queue.failure(log)
    }

    /// Whether every home within reach that wants events has had all of an ended journal.
    pub fn is_delivered(&self, net: &Net, tables: &Tables) -> bool {
        let Phase::Ended(served) = &self.phase else { return true };
        let mut homes = net.tree.routes().iter().map(|&(home, _)| home).chain([net.me]);
        homes
            .all(|home| served.contains(&home) || tables.get(home).is_none_or(|t| !t.has_filters()))
    }

    pub fn disconnect(&mut self, client: ConnectionId) {
        self.publishers.disconnect(client);
        self.queue.disconnect(client);
    }
}

/// What homes ask of it.
impl Edge {
    /// Whether it takes events at all just now.
    pub fn has_room(&self) -> bool {
        self.phase == Phase::Open && !self.queue.is_full() && !self.ids.is_holding()
    }

    /// Heeds a home from now on, if it has subscribers that publishers should wait for.
    pub fn watch(&mut self, tables: &Tables, home: BrokerId) {
        if let Some(slot) = tables.slot_at(home, 0).filter(|_| tables.holds(home)) {
            self.pacing.watch(home, slot);
        }
    }

    pub fn take_request(
        &mut self,
        net: &mut Net,
        journal: &Journal,
        home: BrokerId,
        request: ReplayRequest,
    ) {
        if request.journal == journal.id {
            self.replays.request(net, journal, home, request);
        }
    }

    pub fn take_report(&mut self, net: &Net, journal: &Journal, home: BrokerId, report: &Report) {
        if report.journal != journal.id {
            return;
        }
        self.pacing.take_report(home, report);
        if let Some(repair) = report.repair {
            self.replays.raise_budget(net.now.uptime, home, repair);
        }
        if let Phase::Ended(served) = &mut self.phase
            && report.through >= journal.head()
        {
            served.insert(home);
        }
    }
}

/// Progress marks.
impl Edge {
    /// Whether a publisher depends on the homes' next reports, or the journal has moved so far that
    /// they must hear of it before it laps them.
    pub fn needs_mark(&self, journal: &Journal) -> bool {
        self.unmarked_bytes >= (journal.capacity_bytes() / 16).min(MAX_IN_FLIGHT_BYTES / 8)
            || self.pacing.needs_mark(journal.head())
    }

    /// The last mark may have met brokers that were still on the old tree.
    pub fn doubt_mark(&mut self) {
        self.is_mark_in_doubt = true;
    }

    /// Whether the time has come for a mark.
    pub fn is_mark_due(&self, net: &Net, journal: &Journal) -> bool {
        let is_urgent = self.is_unmarked(journal) || self.is_mark_in_doubt;
        let period = if is_urgent { MARK_DELAY } else { IDLE_MARK_PERIOD };
        self.is_waiting() || net.now.since(self.marked.1) >= period
    }

    /// A mark that asks for no reports, and does not stand in for the next that does. There is none
    /// if every link has heard of every event.
    pub fn quiet_mark(&self, net: &Net, journal: &Journal) -> Option<BatchHeader> {
        let mark = || self.header(net, journal, journal.head(), Stamps::None, false);
        self.is_unmarked(journal).then(mark)
    }

    /// The next progress mark, if the journal is in use.
    pub fn mark(&mut self, net: &Net, journal: &Journal) -> Option<BatchHeader> {
        let (_, head) = self.head(journal)?;
        let report = self.is_unmarked(journal) || self.is_waiting() || self.pacing.needs_mark(head);
        if report {
            self.pacing.asked(head, net.now.uptime);
        }
        self.marked = (head, net.now.uptime);
        self.unmarked_bytes = 0;
        self.is_mark_in_doubt = false;
        Some(self.header(net, journal, head, Stamps::None, report))
    }

    /// The header for a live batch that takes the journal from `after` to its head.
    fn header(
        &self,
        net: &Net,
        journal: &Journal,
        after: u64,
        stamps: Stamps,
        report: bool,
    ) -> BatchHeader {
        let except = self.replays.under_repair().to_vec();
        let way = Way::Live(Live { tree: net.tree.id(), report, stamps, except });
        BatchHeader { journal: journal.id, after, through: journal.head(), way }
    }

    fn is_unmarked(&self, journal: &Journal) -> bool {
        journal.head() > self.marked.0
    }

    /// Whether something here depends on the homes' next reports.
    fn is_waiting(&self) -> bool {
        self.has_ended() || self.publishers.held().len() > 0
    }
}
