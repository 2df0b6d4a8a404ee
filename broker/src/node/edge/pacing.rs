//! Holds back the publishers whose events a home cannot take at their speed, and no others.
//!
//! There are two reasons. The way to the home may be slow: then only so much of what it wants may
//! be unreported. Or a backlog there is filling: then the home names the publishers, and each goes
//! on by one *quantum* at a time, whenever the home has seen the last and does not object.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use bfsiena_routing::matches::Matches;
use bfsiena_routing::router::{HERE, Slot};
use bfsiena_wire::{BrokerId, PUBLISH_WINDOW_BYTES, PublisherId, Report, Text};
use foldhash::fast::FixedState;

use crate::node::log::Journal;

/// A home holds back nobody once it has been asked for a report and stays silent this long.
const PATIENCE: Duration = Duration::from_millis(1500);
/// The most that may be on its way to one home, unless the journal is small. If a queue on the way
/// overflows all the same, the journal must still have it.
pub const MAX_IN_FLIGHT_BYTES: u64 = 16 << 20;
/// A publisher with less than this part of that on its way is not to blame.
const MODEST_FRACTION: u64 = 256;
const FIRST_QUANTUM_BYTES: u64 = 4 << 10;

#[derive(Default)]
pub struct Pacing {
    /// The homes with subscribers that publishers should wait for.
    homes: BTreeMap<BrokerId, Home>,
    /// A publisher has used up its quantum with this number, so homes should be asked about it.
    mark_at: Option<u64>,
    /// For each of the router's slots, the bytes that it wants of the entry at hand.
    wanted: Vec<u64>,
}

#[derive(Default)]
struct Home {
    slot: Slot,
    /// When it was first asked for a report that it has not given. An idle journal asks for none.
    asked_at: Option<Duration>,
    /// What it wants and has not reported: up to which number, from whom, and how many bytes.
    in_flight: VecDeque<(u64, PublisherId, u64)>,
    in_flight_bytes: u64,
    by_publisher: HashMap<PublisherId, u64, FixedState>,
    paced: BTreeMap<PublisherId, Paced>,
}

struct Paced {
    /// It doubles while the home has no objection, so events that do not match cost nothing.
    quantum_bytes: u64,
    left_bytes: u64,
    /// The journal's number for its last event.
    last: u64,
    held_by: Option<Text>,
    was_held: bool,
}

impl Pacing {
    /// How many bytes a publisher may add. Any number above 0 admits one event.
    pub fn allowance(&self, journal: &Journal, publisher: PublisherId) -> u64 {
        let allowances =
            self.homes.values().map(|home| match home.is_flooded_by(journal, publisher) {
                true => 0,
                false => home.paced.get(&publisher).map_or(u64::MAX, |paced| paced.left_bytes),
            });
        allowances.min().unwrap_or(u64::MAX)
    }

    /// The homes that a publisher waits for, each with its subscriber unless the way there is slow.
    pub fn holders(
        &self,
        journal: &Journal,
        publisher: PublisherId,
    ) -> impl Iterator<Item = (BrokerId, Option<&Text>)> {
        self.homes.iter().filter_map(move |(&id, home)| {
            let subscriber = home.paced.get(&publisher).and_then(|paced| paced.held_by.as_ref());
            (subscriber.is_some() || home.is_flooded_by(journal, publisher))
                .then_some((id, subscriber))
        })
    }

    /// Notes what a publisher has added, up to the number `last`.
    pub fn spend(&mut self, publisher: PublisherId, bytes: u64, last: u64) {
        for paced in self.homes.values_mut().filter_map(|home| home.paced.get_mut(&publisher)) {
            paced.left_bytes = paced.left_bytes.saturating_sub(bytes);
            paced.last = last;
            if paced.left_bytes == 0 {
                self.mark_at.get_or_insert(last);
            }
        }
    }

    /// Notes which other homes want the journal's newest entry.
    pub fn sent(&mut self, publisher: PublisherId, last: u64, homes: &Matches) {
        if homes.targets().is_empty() || self.homes.is_empty() {
            return;
        }
        self.wanted.fill(0);
        for (run, slots) in homes.iter() {
            for &slot in slots {
                if self.wanted.len() <= slot as usize {
                    self.wanted.resize(slot as usize + 1, 0);
                }
                self.wanted[slot as usize] += run.bytes.len() as u64;
            }
        }
        for home in self.homes.values_mut().filter(|home| home.slot != HERE) {
            if let Some(&bytes) = self.wanted.get(home.slot as usize).filter(|&&bytes| bytes > 0) {
                let bytes = bytes + Journal::weight(&[]);
                home.in_flight.push_back((last, publisher, bytes));
                home.in_flight_bytes += bytes;
                *home.by_publisher.entry(publisher).or_default() += bytes;
            }
        }
    }

    /// Starts to count for a home, so that no burst outruns its first report.
    pub fn watch(&mut self, home: BrokerId, slot: Slot) {
        self.homes.entry(home).or_default().slot = slot;
    }

    pub fn take_report(&mut self, home: BrokerId, report: &Report) {
        let Some(home) = self.homes.get_mut(&home) else { return };
        home.asked_at = None;
        while let Some((_, publisher, bytes)) =
            home.in_flight.pop_front_if(|sent| sent.0 <= report.through)
        {
            home.in_flight_bytes -= bytes;
            let left = home.by_publisher.remove(&publisher).unwrap_or(bytes) - bytes;
            home.by_publisher.extend((left > 0).then_some((publisher, left)));
        }
        let mut before = std::mem::take(&mut home.paced);
        for pace in &report.paces {
            let mut paced = before.remove(&pace.publisher).unwrap_or(Paced::NEW);
            paced.hear(pace.held_by.clone(), report.through);
            home.paced.insert(pace.publisher, paced);
        }
    }

    pub fn needs_mark(&self, head: u64) -> bool {
        self.mark_at.is_some_and(|number| number <= head)
    }

    /// A mark has asked every home for a report.
    pub fn asked(&mut self, head: u64, uptime: Duration) {
        let mut awaited = None;
        for home in self.homes.values_mut() {
            home.asked_at.get_or_insert(uptime);
            let spent = home.paced.values().filter(|p| p.left_bytes == 0 && p.last > head);
            awaited = spent.map(|paced| paced.last).chain(awaited).min();
        }
        self.mark_at = awaited;
    }

    /// The log has taken back the numbers beyond `last`.
    pub fn retract(&mut self, last: u64) {
        let paced = self.homes.values_mut().flat_map(|home| home.paced.values_mut());
        paced.for_each(|paced| paced.last = paced.last.min(last));
    }

    /// Forgets the homes that are silent, or no longer have a reason to hold anyone back.
    pub fn expire(&mut self, uptime: Duration, holds: impl Fn(BrokerId) -> bool) {
        let is_patient = |home: &Home| home.asked_at.is_none_or(|at| uptime < at + PATIENCE);
        for (home, _) in self.homes.extract_if(.., |&id, home| !is_patient(home) || !holds(id)) {
            tracing::debug!(?home, "no longer waiting for a home");
        }
    }
}

impl Home {
    fn is_flooded_by(&self, journal: &Journal, publisher: PublisherId) -> bool {
        let limit = MAX_IN_FLIGHT_BYTES.min(journal.capacity_bytes() / 2);
        // Many modest publishers together must not overflow the queues either.
        let modest = if self.in_flight_bytes < limit / 2 * 3 { limit / MODEST_FRACTION } else { 0 };
        self.in_flight_bytes >= limit
            && self.by_publisher.get(&publisher).is_some_and(|&b| b > modest)
    }
}

impl Paced {
    const NEW: Self = Self {
        quantum_bytes: FIRST_QUANTUM_BYTES,
        left_bytes: 0,
        last: 0,
        held_by: None,
        was_held: false,
    };

    fn hear(&mut self, held_by: Option<Text>, through: u64) {
        self.held_by = held_by;
        if self.held_by.is_some() {
            self.left_bytes = 0;
            self.was_held = true;
        } else if self.left_bytes == 0 && through >= self.last {
            let was_held = std::mem::take(&mut self.was_held);
            let next = if was_held { self.quantum_bytes / 2 } else { self.quantum_bytes * 2 };
            self.quantum_bytes = next.clamp(1, PUBLISH_WINDOW_BYTES as u64);
            self.left_bytes = self.quantum_bytes;
        }
    }
}
