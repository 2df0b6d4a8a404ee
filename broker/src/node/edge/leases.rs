//! Leases: how homes with slow subscribers keep publishers from evicting what they need.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use bfsiena_wire::{BrokerId, Report, Text};

use crate::node::log::Journal;

/// A lease lapses when its home has been asked for a report and stays silent this long.
const PATIENCE: Duration = Duration::from_millis(1500);

#[derive(Default)]
pub struct Leases {
    by_home: BTreeMap<BrokerId, Lease>,
    lowest: Option<u64>,
    /// A position and its offset in the journal, so that not every batch has to search for it.
    located: Cell<(u64, u64)>,
}

pub struct Lease {
    /// The home still needs what lies beyond this.
    pub position: u64,
    pub holder: Option<Text>,
    /// When the home was first asked for a report that it has not given. An idle journal asks
    /// for none, so its leases cost nothing and are there when a burst comes.
    asked_at: Option<Duration>,
}

impl Leases {
    /// The lowest position of any lease.
    pub fn lowest(&self) -> Option<u64> {
        self.lowest
    }

    /// How far the journal has run ahead of the lowest lease.
    pub fn bytes_ahead(&self, journal: &Journal) -> u64 {
        let Some(position) = self.lowest.filter(|&position| position < journal.head()) else {
            return 0;
        };
        if self.located.get().0 != position {
            self.located
                .set((position, journal.end_offset().wrapping_sub(journal.bytes_after(position))));
        }
        journal.end_offset().wrapping_sub(self.located.get().1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (BrokerId, &Lease)> {
        self.by_home.iter().map(|(&home, lease)| (home, lease))
    }

    /// Starts a lease for a home that has none, so that no burst outruns its first report.
    pub fn grant(&mut self, home: BrokerId, position: u64) {
        self.by_home.entry(home).or_insert(Lease { position, holder: None, asked_at: None });
        self.lowest.get_or_insert(position);
    }

    pub fn renew(&mut self, home: BrokerId, report: &Report) {
        let lease = |position| Lease { position, holder: report.holder.clone(), asked_at: None };
        match report.lease {
            Some(position) => self.by_home.insert(home, lease(position)),
            None => self.by_home.remove(&home),
        };
        self.find_lowest();
    }

    pub fn asked(&mut self, uptime: Duration) {
        for lease in self.by_home.values_mut() {
            lease.asked_at.get_or_insert(uptime);
        }
    }

    /// Ends the leases of homes that are silent, or no longer have a reason to hold.
    pub fn expire(&mut self, uptime: Duration, holds: impl Fn(BrokerId) -> bool) {
        let is_patient = |lease: &Lease| lease.asked_at.is_none_or(|at| uptime < at + PATIENCE);
        for (home, _) in self.by_home.extract_if(.., |&home, l| !is_patient(l) || !holds(home)) {
            tracing::debug!(?home, "a lease has ended");
        }
        self.find_lowest();
    }

    fn find_lowest(&mut self) {
        self.lowest = self.by_home.values().map(|lease| lease.position).min();
    }
}
