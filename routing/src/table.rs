//! A home's versioned table, and how it is copied from one broker to the next.
//!
//! A follower that is a little behind gets the deltas that it missed. One that is further behind
//! gets a snapshot, whose entries it adds as they come and whose end removes the rest, so a copy
//! always holds at least the entries of the version that it claims.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use bfsiena_model::Filter;
use bfsiena_wire::{Delta, Entry, TablePart, Text, Want};

use crate::{FilterId, Normal};

/// The weight at which a delta or a part of a snapshot is cut.
pub const PART_WEIGHT: usize = 16 << 10;

/// One home's announcements, at one version.
#[derive(Default)]
pub struct Table {
    version: u64,
    filters: BTreeMap<u64, (Text, Option<FilterId>)>,
    declarations: BTreeMap<u64, (Entry, Option<Normal>)>,
    /// The deltas that lead up to `version`. They are kept while they are less than a snapshot.
    log: VecDeque<Arc<Delta>>,
    log_size: usize,
    /// The ids that an unfinished snapshot has brought.
    arriving: Option<Vec<u64>>,
}

/// Where a table's filters are put to use.
pub trait Installer {
    /// A filter has come.
    fn install(&mut self, text: &Text, filter: Normal) -> FilterId;
    /// An installed filter has left.
    fn retire(&mut self, filter: FilterId);
}

/// Parses the entries of a part, which is best done before any lock is taken.
pub fn prepare(part: &TablePart) -> Vec<Option<Normal>> {
    part.entries().iter().map(|(_, entry)| normalise(entry)).collect()
}

/// The normal form of an entry's filter. One from a newer release may not parse: it wants all.
pub fn normalise(entry: &Entry) -> Option<Normal> {
    let (Entry::Filter(text) | Entry::Advertisement(text)) = entry else { return None };
    let everything = |_| Filter::parse("TRUE OR $topic LIKE '$%'");
    Filter::parse(text).or_else(everything).ok().as_ref().map(Normal::new)
}

impl Table {
    /// The version whose entries are all here.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// What to ask of a new upstream neighbour.
    pub fn want(&self, request: u64) -> Want {
        Want { request, version: self.version, exact: self.arriving.is_none() }
    }

    /// Whether the home wants any event.
    pub fn has_filters(&self) -> bool {
        !self.filters.is_empty()
    }

    /// The entries that are not filters, with the normal form of those that have one.
    pub fn declarations(&self) -> impl Iterator<Item = &(Entry, Option<Normal>)> {
        self.declarations.values()
    }

    /// Applies a part, given the normal forms of the entries that should be installed. Returns
    /// false, and changes nothing, if the part does not follow on what is here.
    pub fn apply(
        &mut self,
        part: &TablePart,
        normals: Vec<Option<Normal>>,
        installer: &mut impl Installer,
    ) -> bool {
        match *part {
            TablePart::Delta(ref delta) => {
                if self.arriving.is_some() || self.version.checked_add(1) != Some(delta.version) {
                    return false;
                }
                self.add(&delta.added, normals, installer);
                delta.removed.iter().for_each(|&id| self.remove(id, installer));
                self.version = delta.version;
                self.remember(delta.clone());
            }
            TablePart::Snapshot { version, first, last, ref entries } => {
                if version < self.version || !first && self.arriving.is_none() {
                    return false;
                }
                let mut ids = self.arriving.take().filter(|_| !first).unwrap_or_default();
                ids.extend(entries.iter().map(|&(id, _)| id));
                self.add(entries, normals, installer);
                if last {
                    self.keep_only(ids, installer);
                    (self.version, self.log, self.log_size) = (version, VecDeque::new(), 0);
                } else {
                    self.arriving = Some(ids);
                }
            }
        }
        true
    }

    /// Retires every filter.
    pub fn dissolve(mut self, installer: &mut impl Installer) {
        self.keep_only(Vec::new(), installer);
    }

    fn add(
        &mut self,
        entries: &[(u64, Entry)],
        normals: Vec<Option<Normal>>,
        installer: &mut impl Installer,
    ) {
        for ((id, entry), normal) in entries.iter().zip(normals) {
            if let Entry::Filter(text) = entry {
                let install =
                    || (text.clone(), normal.map(|normal| installer.install(text, normal)));
                self.filters.entry(*id).or_insert_with(install);
            } else {
                self.declarations.insert(*id, (entry.clone(), normal));
            }
        }
    }

    fn remove(&mut self, id: u64, installer: &mut impl Installer) {
        self.declarations.remove(&id);
        if let Some((_, Some(filter))) = self.filters.remove(&id) {
            installer.retire(filter);
        }
    }

    fn keep_only(&mut self, mut ids: Vec<u64>, installer: &mut impl Installer) {
        ids.sort_unstable();
        let held = self.filters.keys().chain(self.declarations.keys());
        let gone: Vec<u64> = held.filter(|id| ids.binary_search(id).is_err()).copied().collect();
        gone.into_iter().for_each(|id| self.remove(id, installer));
    }

    fn remember(&mut self, delta: Arc<Delta>) {
        let size = |delta: &Delta| 1 + delta.added.len() + delta.removed.len();
        self.log_size += size(&delta);
        self.log.push_back(delta);
        let limit = 256 + self.filters.len() + self.filters.len() / 4;
        while self.log_size > limit && self.log.len() > 1 {
            self.log_size -= self.log.pop_front().map_or(0, |oldest| size(&oldest));
        }
    }

    /// The delta that follows `version`, if it is still in the log.
    fn delta_after(&self, version: u64) -> Option<&Arc<Delta>> {
        let behind = usize::try_from(self.version.checked_sub(version)?).ok()?;
        self.log.get(self.log.len().checked_sub(behind)?)
    }

    fn entries(&self) -> Vec<(u64, Entry)> {
        let filters = self.filters.iter().map(|(&id, (text, _))| (id, Entry::Filter(text.clone())));
        let others = self.declarations.iter().map(|(&id, (entry, _))| (id, entry.clone()));
        filters.chain(others).collect()
    }
}

/// A neighbour that copies a table from here.
pub struct Follower {
    has: Want,
    /// The rest of the snapshot that it is being sent, which is of the version in `has`.
    snapshot: Option<std::vec::IntoIter<(u64, Entry)>>,
}

impl Follower {
    /// Starts from what the neighbour says that it has.
    pub fn new(want: Want) -> Self {
        Self { has: want, snapshot: None }
    }

    /// The request that is being answered.
    pub fn request(&self) -> u64 {
        self.has.request
    }

    /// The next part to send, or `None` until the table moves on.
    pub fn next(&mut self, table: &Table) -> Option<TablePart> {
        let first = self.snapshot.is_none();
        if first {
            if let Some(delta) = table.delta_after(self.has.version).filter(|_| self.has.exact) {
                self.has.version = delta.version;
                return Some(TablePart::Delta(delta.clone()));
            }
            let in_step = table.version == self.has.version && self.has.exact;
            if in_step || table.version < self.has.version || table.arriving.is_some() {
                return None;
            }
            (self.has.version, self.has.exact) = (table.version, true);
        }
        let mut rest = self.snapshot.take().unwrap_or_else(|| table.entries().into_iter());
        let (mut entries, mut weight) = (Vec::new(), 0);
        while weight < PART_WEIGHT
            && let Some(entry) = rest.next()
        {
            weight += entry.1.weight();
            entries.push(entry);
        }
        self.snapshot = Some(rest).filter(|rest| rest.len() > 0);
        let last = self.snapshot.is_none();
        Some(TablePart::Snapshot { version: self.has.version, first, last, entries })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Index;

    impl Installer for Index {
        fn install(&mut self, _: &Text, filter: Normal) -> FilterId {
            self.insert_normal(filter)
        }

        fn retire(&mut self, filter: FilterId) {
            self.remove(filter);
        }
    }

    /// A home and two copies in a row, with transfers that lag and break off at random.
    #[test]
    fn copies_hold_the_version_that_they_claim_and_converge() {
        let mut snapshots = 0;
        for seed in 0..30 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut tables: [(Table, Index); 3] = Default::default();
            let mut followers = [1, 2].map(|at| Follower::new(tables[at].0.want(0)));
            let mut history = vec![Vec::new()];
            for step in 0..700_u64 {
                if step < 400 {
                    let text = format!("x = {step} OR y = '{}'", "y".repeat(rng.usize(..900)));
                    let mut removed: Vec<u64> = tables[0].0.filters.keys().copied().collect();
                    removed.retain(|_| rng.u8(..50) == 0);
                    let added = vec![(step, Entry::Filter(text.into()))];
                    let delta = Delta { version: step + 1, added, removed, acknowledge: false };
                    let (home, index) = &mut tables[0];
                    assert!(home.apply(&TablePart::Delta(delta.into()), vec![None], index));
                    history.push(home.filters.keys().copied().collect());
                }
                for at in [1, 2] {
                    if step < 400 && rng.u8(..4) == 0 {
                        followers[at - 1] = Follower::new(tables[at].0.want(step));
                    }
                    let is_its_turn = step >= 400 || rng.u8(..8) == 0;
                    let part = is_its_turn.then(|| followers[at - 1].next(&tables[at - 1].0));
                    let Some(part) = part.flatten() else { continue };
                    snapshots += u32::from(matches!(part, TablePart::Snapshot { last: false, .. }));
                    let (copy, index) = &mut tables[at];
                    assert!(copy.apply(&part, prepare(&part), index), "seed {seed}");
                    let claimed = &history[copy.version as usize];
                    assert!(claimed.iter().all(|id| copy.filters.contains_key(id)), "seed {seed}");
                }
            }
            for (copy, index) in &tables[1..] {
                assert_eq!((copy.version, copy.entries()), (400, tables[0].0.entries()));
                assert_eq!(index.len(), copy.filters.len());
            }
        }
        assert!(snapshots > 30);
    }

    #[test]
    fn a_filter_that_does_not_parse_wants_everything() {
        let unknown = normalise(&Entry::Filter("x FROM THE FUTURE".into())).unwrap();
        for text in ["x = 1", "$topic = '$bench'"] {
            assert!(unknown.covers(&Normal::new(&Filter::parse(text).unwrap())), "{text}");
        }
    }
}
