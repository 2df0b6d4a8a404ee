//! The acknowledgements behind "ready": which brokers have which version of this home's table.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bfsiena_wire::BrokerId;

use crate::tree::Tree;

/// Waits, each for every reachable broker to acknowledge some version. `W` says who is waiting.
pub struct Rounds<W> {
    /// The highest version that each reachable broker has acknowledged.
    acknowledged: BTreeMap<BrokerId, u64>,
    /// How many brokers stand at each version, so that the lowest is found at once.
    counts: BTreeMap<u64, usize>,
    /// In order of version.
    open: VecDeque<Round<W>>,
}

/// One wait.
pub struct Round<W> {
    /// Who is waiting.
    pub waiter: W,
    /// The version that everyone should have.
    pub version: u64,
    /// The brokers that went out of reach, or were still silent at the deadline.
    pub unanswered: Vec<BrokerId>,
    deadline: Duration,
}

impl<W> Default for Rounds<W> {
    fn default() -> Self {
        Self { acknowledged: BTreeMap::new(), counts: BTreeMap::new(), open: VecDeque::new() }
    }
}

impl<W> Rounds<W> {
    /// Starts to wait for `version`, the newest, until the uptime `deadline`.
    pub fn open(&mut self, waiter: W, version: u64, deadline: Duration) {
        self.open.push_back(Round { waiter, version, unanswered: Vec::new(), deadline });
    }

    /// The number of waits.
    pub fn count(&self) -> usize {
        self.open.len()
    }

    /// Notes that `broker` has installed `version`.
    pub fn acknowledge(&mut self, broker: BrokerId, version: u64) {
        let Some(held) = self.acknowledged.get_mut(&broker).filter(|held| **held < version) else {
            return;
        };
        let before = std::mem::replace(held, version);
        *self.counts.entry(version).or_default() += 1;
        match self.counts.get_mut(&before) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.counts.remove(&before)),
        }
    }

    /// Waits from now on for the brokers of this tree.
    pub fn follow(&mut self, tree: &Tree) {
        for (broker, held) in self.acknowledged.extract_if(.., |&id, _| !tree.contains(id)) {
            let waiting = self.open.iter_mut().filter(|round| round.version > held);
            waiting.for_each(|round| round.unanswered.push(broker));
        }
        self.counts.clear();
        for &(broker, _) in tree.routes() {
            let held = *self.acknowledged.entry(broker).or_default();
            *self.counts.entry(held).or_default() += 1;
        }
    }

    /// The brokers that some round is waiting for.
    pub fn awaited(&self) -> Vec<BrokerId> {
        self.open.back().map_or(Vec::new(), |round| self.below(round.version).collect())
    }

    /// Takes the rounds that every reachable broker has acknowledged.
    pub fn take_complete(&mut self) -> Vec<Round<W>> {
        let lowest = self.counts.keys().next().copied().unwrap_or(u64::MAX);
        self.open.drain(..self.open.partition_point(|round| round.version <= lowest)).collect()
    }

    /// Takes the rounds whose deadline has passed.
    pub fn take_expired(&mut self, uptime: Duration) -> Vec<Round<W>> {
        let mut expired: VecDeque<_>;
        (expired, self.open) =
            std::mem::take(&mut self.open).into_iter().partition(|round| round.deadline <= uptime);
        expired.iter_mut().for_each(|round| round.unanswered.extend(self.below(round.version)));
        expired.into()
    }

    fn below(&self, version: u64) -> impl Iterator<Item = BrokerId> {
        self.acknowledged.iter().filter(move |&(_, &held)| held < version).map(|(&id, _)| id)
    }
}
