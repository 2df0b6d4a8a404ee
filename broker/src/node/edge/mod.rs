//! The broker as an edge: it numbers its publishers' events, keeps them, and serves them again.

mod intake;
mod journal;
mod leases;
mod publishers;
mod replays;

use std::collections::BTreeSet;
use std::time::Duration;

use bfsiena_wire::{
    BatchHeader, BrokerId, JournalId, JournalRecord, Live, RecentPublishers, Report, Stamps, Way,
};

pub use intake::{Intake, Offer};
pub use journal::Journal;
pub use replays::Sources;

use super::net::Net;
use super::tables::Tables;

/// How soon after an event every link hears of it, if only as a range.
const MARK_DELAY: Duration = Duration::from_millis(200);
/// How often an idle journal is marked, in case the last batch was lost.
const IDLE_MARK_PERIOD: Duration = Duration::from_secs(2);

pub struct Edge {
    pub journal: Journal,
    pub phase: Phase,
    pub publishers: publishers::Publishers,
    pub leases: leases::Leases,
    pub replays: replays::Replays,
    recent: RecentPublishers,
    /// The head at the last mark, and the uptime then.
    marked: (u64, Duration),
    is_mark_in_doubt: bool,
    unmarked_bytes: u64,
}

/// The life of a journal.
#[derive(PartialEq)]
pub enum Phase {
    /// No publisher yet, so this broker's death would cost nobody an event.
    Unused,
    /// The network is being told that this has changed.
    Announcing,
    Open,
    /// The broker is shutting down, and these homes have everything.
    Ended(BTreeSet<BrokerId>),
}

/// How far a publisher may run ahead of the slowest lease.
#[derive(Clone, Copy)]
pub enum Lead {
    /// Half the journal.
    Usual,
    /// Nearly all of it: the publisher is itself behind, and may be the one that must go on.
    Long,
    Unlimited,
}

impl Edge {
    pub fn new(net: &mut Net) -> Self {
        Self {
            journal: Journal::new(JournalId(net.rng.u64(..)), net.config.journal_bytes),
            phase: Phase::Unused,
            publishers: publishers::Publishers::default(),
            leases: leases::Leases::default(),
            replays: replays::Replays::default(),
            recent: RecentPublishers::default(),
            marked: (0, Duration::ZERO),
            is_mark_in_doubt: false,
            unmarked_bytes: 0,
        }
    }

    /// The journal and its head, once it has been announced.
    pub fn head(&self) -> Option<(JournalId, u64)> {
        (self.phase != Phase::Unused).then(|| (self.journal.id, self.journal.head()))
    }

    pub fn announce(&mut self, net: &mut Net) {
        self.phase = Phase::Announcing;
        let journal = JournalRecord { id: self.journal.id, opened_us: net.now.unix_us, end: None };
        net.revise(|record| record.journal = Some(journal));
    }

    /// Takes no more events, and tells the network where the journal ends.
    pub fn end(&mut self, net: &mut Net) {
        if self.phase != Phase::Unused {
            self.phase = Phase::Ended(BTreeSet::new());
            self.publishers.confirm_all(net, &self.journal);
            let end = Some(self.journal.head());
            net.revise(|record| {
                record.journal = record.journal.map(|j| JournalRecord { end, ..j })
            });
        }
    }

    /// Whether every home within reach that wants events has had all of an ended journal.
    pub fn is_delivered(&self, net: &Net, tables: &Tables) -> bool {
        let Phase::Ended(served) = &self.phase else { return true };
        let mut homes = net.tree.routes().iter().map(|&(home, _)| home).chain([net.me]);
        homes
            .all(|home| served.contains(&home) || tables.get(home).is_none_or(|t| !t.has_filters()))
    }

    /// The bytes that a publisher with this lead may add now.
    pub fn room(&self, lead: Lead) -> u64 {
        if self.phase != Phase::Open {
            return 0;
        }
        let ahead = self.leases.bytes_ahead(&self.journal);
        let capacity = self.journal.capacity_bytes();
        match lead {
            // Or an event larger than the lead would wait for ever.
            _ if ahead == 0 => u64::MAX,
            Lead::Usual => (capacity / 2).saturating_sub(ahead),
            Lead::Long => (capacity - capacity / 8).saturating_sub(ahead),
            Lead::Unlimited => u64::MAX,
        }
    }

    /// Journals an offer, unless it is empty or the journal has it already, and says which.
    pub fn append(&mut self, net: &Net, offer: Offer) -> bool {
        let Offer { mut source, run, records, .. } = offer;
        let last = source.number(run.count.into());
        let known = self.recent.advance(source.origin.publisher, last).unwrap_or(0);
        if run.count == 0 || known >= last {
            return false;
        }
        source.handovers.retain(|handover| handover.journal != self.journal.id);
        source.offset = source.offset.wrapping_sub(self.journal.head());
        self.unmarked_bytes += Journal::weight(&records);
        self.journal.append(source, run.count, records, net.now.unix_us);
        true
    }

    /// The header for a live batch that takes the journal from `after` to its head.
    pub fn header(&self, net: &Net, after: u64, stamps: Stamps, report: bool) -> BatchHeader {
        let except = self.replays.under_repair().to_vec();
        let way = Way::Live(Live { tree: net.tree.id(), report, stamps, except });
        BatchHeader { journal: self.journal.id, after, through: self.journal.head(), way }
    }

    /// Whether the journal has moved so far that homes must hear of it before it laps them.
    pub fn needs_mark(&self) -> bool {
        self.unmarked_bytes >= self.journal.capacity_bytes() / 16
    }

    /// Whether there are events that some link may not have heard of.
    pub fn is_unmarked(&self) -> bool {
        self.journal.head() > self.marked.0
    }

    /// The last mark may have met brokers that were still on the old tree.
    pub fn doubt_mark(&mut self) {
        self.is_mark_in_doubt = true;
    }

    /// Whether the time has come for a mark.
    pub fn is_mark_due(&self, net: &Net) -> bool {
        let period =
            if self.is_unmarked() || self.is_mark_in_doubt { MARK_DELAY } else { IDLE_MARK_PERIOD };
        self.is_waiting() || net.now.since(self.marked.1) >= period
    }

    /// A mark that asks for no reports, and does not stand in for the next that does.
    pub fn quiet_mark(&self, net: &Net) -> BatchHeader {
        self.header(net, self.journal.head(), Stamps::None, false)
    }

    /// The next progress mark, if the journal is in use.
    pub fn mark(&mut self, net: &Net) -> Option<BatchHeader> {
        let (_, head) = self.head()?;
        let report = self.is_unmarked() || self.is_waiting();
        if report {
            self.leases.asked(net.now.uptime);
        }
        (self.marked, self.unmarked_bytes) = ((head, net.now.uptime), 0);
        self.is_mark_in_doubt = false;
        Some(self.header(net, head, Stamps::None, report))
    }

    pub fn take_report(&mut self, net: &Net, home: BrokerId, report: &Report) {
        if report.journal != self.journal.id {
            return;
        }
        self.leases.renew(home, report);
        if let Some(repair) = report.repair {
            self.replays.raise_budget(net.now.uptime, home, repair);
        }
        if let Phase::Ended(served) = &mut self.phase
            && report.lease.unwrap_or(report.through) >= self.journal.head()
        {
            served.insert(home);
        }
    }

    /// Whether something here depends on the homes' next reports.
    fn is_waiting(&self) -> bool {
        matches!(self.phase, Phase::Ended(_)) || self.publishers.held().len() > 0
    }
}
