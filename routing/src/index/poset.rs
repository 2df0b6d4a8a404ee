//! Regions of the space of events, each covering those below it, and the way down through them.
//!
//! A region holds rows in its bucket, and has children in partitions, at most one for each axis.
//! An event that is outside a region satisfies no row in it or below it.

use super::FilterId;
use super::arena::{Arena, NONE, block};
use super::attributes::AttributeId;
use super::axis::{Aspect, Axis, Key, Rank, Subject};
use super::bucket::Bucket;
use super::directory::Directory;
use super::kernel::{self, mask, ones};
use super::terms::{Filed, Predicates};

pub(super) type RegionId = u32;

/// The first regions are the tops of the tiers. Each tier has one for the filters that never see an
/// event with a reserved topic, and one for those that do.
pub(super) const TOPS: RegionId = 4;

/// A part of the poset that is searched by itself.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Tier {
    #[default]
    Shared,
    /// The filters that have been [set apart](super::Index::set_apart).
    Apart,
}

impl Tier {
    #[inline]
    pub fn top(self, sees_reserved: bool) -> RegionId {
        2 * self as RegionId + RegionId::from(sees_reserved)
    }
}

pub(super) struct Poset {
    pub regions: Arena<Region>,
    pub rows: Arena<Row>,
    /// The children of all keyed partitions.
    by_label: Directory,
}

/// Only those at the top are ever without both rows and children.
#[derive(Default)]
pub(super) struct Region {
    pub label: Label,
    pub bucket: Bucket,
    /// Sorted by axis, and none of them empty.
    pub partitions: Vec<Partition>,
}

/// Where a region hangs. The key is the default one on a ranked axis.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Label {
    pub key: Key,
    pub parent: RegionId,
    pub axis: Axis,
}

pub(super) struct Partition {
    pub axis: Axis,
    pub children: Children,
}

/// Each kind has a summary, which turns most events away without a cache miss. Removals leave it
/// as it is.
pub(super) enum Children {
    /// One for each key, found by its label. `marks` has the [`mark`] of each, and `first` is the
    /// oldest for as long as it lasts.
    Keyed { count: usize, marks: u64, first: Option<RegionId> },
    /// Sorted by floor, and none below `floor`.
    Slabs { slabs: Vec<Slab>, floor: Rank },
}

/// The rows whose floor on the axis lies from this slab's up to the next one's.
#[derive(Clone, Copy)]
pub(super) struct Slab {
    pub floor: Rank,
    /// At most the floor that any of the rows has on the opposite axis.
    pub opposite_floor: Rank,
    pub region: RegionId,
}

/// A conjunction in one place. One filed under a list has a row for each value.
#[derive(Clone, Copy, Default)]
pub(super) struct Row {
    pub filter: u32,
    pub conjunction: u16,
    /// Whether an event can reach other rows of the filter too.
    pub may_repeat: bool,
    /// Whether a key on the way here is shared by several values.
    pub hashed: bool,
    /// The bits of the keyed terms by which the row has been filed.
    pub filed: u32,
    /// What neither the way here nor the bucket decides.
    pub undecided: Predicates,
    /// The attribute of the last of those predicates, which is the one that confirms if any does.
    pub last_attribute: AttributeId,
    /// Whether all that is left is that this attribute is true. The filter need then not be read.
    pub only_confirms: bool,
    /// How many plain verifications that is worth.
    pub weight: u16,
    /// The product of the lengths of those terms' lists.
    pub copies: u32,
    pub region: RegionId,
    /// The filter's next row.
    pub next: u32,
}

/// A label that a subject answers to, and the region that most likely has it. Comparing the two is
/// put off until the region has had time to reach the cache.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Visit {
    pub region: RegionId,
    /// The caller's number for the subject.
    pub subject: u32,
    label: Label,
}

/// Where some subjects have been, and where they go next.
#[derive(Default)]
pub(super) struct Way {
    pub visits: Vec<Visit>,
    /// Visits that have yet to be looked up. Each has its hash in place of a region.
    probes: Vec<Visit>,
    /// The partitions by needles that subjects have come to. Their texts are best searched together.
    pub searches: Vec<Fork>,
}

/// A keyed partition that a subject has come to.
#[derive(Clone, Copy)]
pub(super) struct Fork {
    pub subject: u32,
    pub axis: Axis,
    parent: RegionId,
    marks: u64,
}

impl Default for Poset {
    fn default() -> Self {
        let mut regions = Arena::default();
        for _ in 0..TOPS {
            regions.insert(Region::default());
        }
        Self { regions, rows: Arena::default(), by_label: Directory::default() }
    }
}

impl Poset {
    /// Queues the top regions that a subject is in, or the first below them that offer a choice.
    #[inline]
    pub fn start(
        &self,
        tier: Tier,
        number: u32,
        reserved: bool,
        subject: &mut impl Subject,
        way: &mut Way,
    ) {
        for sees_reserved in [false, true] {
            let top = tier.top(sees_reserved);
            if (sees_reserved || !reserved)
                && !self.regions[top].is_empty()
                && let Some(region) = self.past_shared_keys(top, subject)
            {
                way.visits.push(Visit {
                    region,
                    subject: number,
                    label: self.regions[region].label,
                });
            }
        }
    }

    /// Follows the keys that all filters have, such as a tenant's. `None` if the subject lacks one.
    #[inline(always)]
    fn past_shared_keys(&self, mut id: RegionId, subject: &mut impl Subject) -> Option<RegionId> {
        while let Region { bucket, partitions, .. } = &self.regions[id]
            && let [
                Partition { axis, children: Children::Keyed { count: 1, first: Some(only), .. } },
            ] = partitions[..]
            && bucket.is_empty()
            && !axis.has_many_keys()
        {
            id = (subject.key(axis)? == self.regions[only].label.key).then_some(only)?;
        }
        Some(id)
    }

    /// The region with a visit's label. If a collision of hashes led elsewhere, this corrects it.
    #[inline]
    pub fn enter(&self, visit: &mut Visit) -> Option<&Region> {
        let region = &self.regions[visit.region];
        if region.label == visit.label {
            return Some(region);
        }
        std::hint::cold_path();
        visit.region = self.find(visit.label)?;
        Some(&self.regions[visit.region])
    }

    /// Queues the children that `subject` is in, each once, or the probes and searches for them.
    #[inline]
    pub fn descend(
        &self,
        from: &Visit,
        region: &Region,
        subject: &mut impl Subject,
        way: &mut Way,
    ) {
        let (partitions, paths) = (&region.partitions[..], subject.paths().len());
        if partitions.len() <= 8 * (paths + 1) {
            return self.follow(from, partitions, subject, way);
        }
        // The filters name far more paths than the subject has.
        for at in 0..=paths {
            let path = subject.paths().get(at).copied().unwrap_or(Axis::BLANK.listed_path());
            let start = partitions.partition_point(|it| it.axis.listed_path() < path);
            let end = partitions.partition_point(|it| it.axis.listed_path() <= path);
            self.follow(from, &partitions[start..end], subject, way);
        }
        let listed = partitions.partition_point(|it| !it.axis.is_unlisted());
        self.follow(from, &partitions[listed..], subject, way);
    }

    /// Probes a partition for each of a subject's many keys.
    pub fn probe_all(&self, fork: Fork, subject: &mut impl Subject, way: &mut Way) {
        let first = way.probes.len();
        subject.keys(fork.axis, |key| self.probe(fork, key, way));
        if fork.axis.aspect() == Aspect::Values {
            dedup_from(&mut way.probes, first);
        }
    }

    /// Turns the probes into visits, and asks for the regions of all visits from `first` on.
    #[inline]
    pub fn resolve(&self, Way { visits, probes, .. }: &mut Way, first: usize) {
        probes.iter().for_each(|probe| self.by_label.prefetch(probe.region));
        for probe in probes.drain(..) {
            if let Some(region) = self.by_label.candidates(probe.region).next() {
                visits.push(Visit { region, ..probe });
            }
        }
        visits[first..].iter().for_each(|visit| kernel::prefetch_item(&self.regions[visit.region]));
    }

    /// The child with this label in a keyed partition, made if need be.
    pub fn keyed_child(&mut self, label: Label) -> RegionId {
        self.find(label).unwrap_or_else(|| {
            let hash = self.by_label.hash(label);
            let id = self.regions.insert(Region { label, ..Region::default() });
            self.by_label.insert(hash, id);
            if let Children::Keyed { count, marks, first } =
                self.regions[label.parent].children(label.axis)
            {
                *first = first.or((*count == 0).then_some(id));
                *count += 1;
                *marks |= mark(hash);
            }
            id
        })
    }

    /// Adds an empty slab, after any others with the same floor.
    pub fn add_slab(&mut self, parent: RegionId, axis: Axis, floor: Rank) {
        let label = Label { parent, axis, key: Key::default() };
        let region = self.regions.insert(Region { label, ..Region::default() });
        let (slabs, _) = self.regions[parent].slabs(axis);
        let at = slabs.partition_point(|slab| slab.floor <= floor);
        slabs.insert(at, Slab { floor, opposite_floor: Rank::MAX, region });
    }

    /// Removes a filter's rows, given the first, and the regions that this leaves empty.
    pub fn remove(&mut self, mut row: u32) {
        while row != NONE {
            let Row { mut region, next, .. } = self.rows.remove(row);
            self.regions[region].bucket.remove(row);
            while region >= TOPS && self.regions[region].is_empty() {
                region = self.remove_region(region);
            }
            row = next;
        }
    }

    /// The sizes of its main blocks.
    pub fn blocks(&self) -> impl Iterator<Item = usize> {
        let owned = self.regions.iter().flat_map(|region| {
            let slabs = region.partitions.iter().map(|partition| match &partition.children {
                Children::Slabs { slabs, .. } => block(slabs),
                Children::Keyed { .. } => 0,
            });
            slabs.chain(region.bucket.blocks()).chain([block(&region.partitions)])
        });
        owned.chain(self.regions.blocks()).chain(self.rows.blocks()).chain(self.by_label.blocks())
    }

    #[inline(always)]
    fn follow(
        &self,
        from: &Visit,
        partitions: &[Partition],
        subject: &mut impl Subject,
        way: &mut Way,
    ) {
        if let [only] = partitions {
            return self.follow_one(from, only, subject, way);
        }
        for partitions in partitions.chunks(u64::BITS as usize) {
            let open = mask(partitions, |partition| match partition.children {
                Children::Slabs { floor, .. } => floor <= subject.rank(partition.axis),
                Children::Keyed { .. } => true,
            });
            for at in ones(open) {
                self.follow_one(from, &partitions[at], subject, way);
            }
        }
    }

    #[inline(always)]
    fn follow_one(
        &self,
        from: &Visit,
        &Partition { axis, ref children }: &Partition,
        subject: &mut impl Subject,
        way: &mut Way,
    ) {
        let (parent, number) = (from.region, from.subject);
        match *children {
            Children::Slabs { ref slabs, .. } => {
                let (rank, opposite_rank) = (subject.rank(axis), subject.rank(axis.opposite()));
                let label = Label { parent, axis, key: Key::default() };
                for slab in slabs.iter().take_while(|slab| slab.floor <= rank) {
                    if slab.opposite_floor <= opposite_rank {
                        way.visits.push(Visit { region: slab.region, subject: number, label });
                    }
                }
            }
            Children::Keyed { marks, .. } => {
                let fork = Fork { subject: number, axis, parent, marks };
                match axis.aspect() {
                    Aspect::Needle => way.searches.push(fork),
                    Aspect::Values => self.probe_all(fork, subject, way),
                    _ => subject.key(axis).into_iter().for_each(|key| self.probe(fork, key, way)),
                }
            }
        }
    }

    #[inline(always)]
    fn probe(&self, Fork { subject, axis, parent, marks }: Fork, key: Key, way: &mut Way) {
        let label = Label { parent, axis, key };
        let hash = self.by_label.hash(label);
        if marks & mark(hash) != 0 {
            way.probes.push(Visit { region: hash, subject, label });
        }
    }

    fn find(&self, label: Label) -> Option<RegionId> {
        let mut candidates = self.by_label.candidates(self.by_label.hash(label));
        candidates.find(|&id| self.regions[id].label == label)
    }

    /// Returns the parent.
    fn remove_region(&mut self, id: RegionId) -> RegionId {
        let Label { parent, axis, .. } = self.regions.remove(id).label;
        let children = self.regions[parent].children(axis);
        match children {
            Children::Slabs { slabs, .. } => slabs.retain(|slab| slab.region != id),
            Children::Keyed { count, first, .. } => {
                self.by_label.remove(id);
                first.take_if(|first| *first == id);
                *count -= 1;
            }
        }
        if children.len() == 0 {
            self.regions[parent].partitions.retain(|partition| partition.axis != axis);
        }
        parent
    }
}

impl Region {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bucket.is_empty() && self.partitions.is_empty()
    }

    pub fn partition(&self, axis: Axis) -> Option<&Children> {
        let at = self.partitions.binary_search_by_key(&axis, |it| it.axis).ok()?;
        Some(&self.partitions[at].children)
    }

    /// The slab for a row with these floors on `axis` and its opposite, stretched to cover it.
    pub fn stretch_slab(&mut self, axis: Axis, [floor, opposite_floor]: [Rank; 2]) -> RegionId {
        let (slabs, lowest) = self.slabs(axis);
        *lowest = floor.min(*lowest);
        let at = slabs.partition_point(|slab| slab.floor <= floor).saturating_sub(1);
        let slab = &mut slabs[at];
        slab.floor = slab.floor.min(floor);
        slab.opposite_floor = slab.opposite_floor.min(opposite_floor);
        slab.region
    }

    /// Makes the slab that holds `floor` start there and cover nothing, for its rows to stretch.
    pub fn reset_slab(&mut self, axis: Axis, floor: Rank) {
        let (slabs, _) = self.slabs(axis);
        let at = slabs.partition_point(|slab| slab.floor <= floor) - 1;
        (slabs[at].floor, slabs[at].opposite_floor) = (floor, Rank::MAX);
    }

    fn slabs(&mut self, axis: Axis) -> (&mut Vec<Slab>, &mut Rank) {
        match self.children(axis) {
            Children::Slabs { slabs, floor } => (slabs, floor),
            Children::Keyed { .. } => unreachable!("a ranked axis is partitioned into slabs"),
        }
    }

    /// The partition on `axis`, made if need be.
    fn children(&mut self, axis: Axis) -> &mut Children {
        let at = self.partitions.binary_search_by_key(&axis, |it| it.axis).unwrap_or_else(|at| {
            let children = if axis.is_ranked() {
                Children::Slabs { slabs: Vec::new(), floor: Rank::MAX }
            } else {
                Children::Keyed { count: 0, marks: 0, first: None }
            };
            self.partitions.reserve_exact(1);
            self.partitions.insert(at, Partition { axis, children });
            at
        });
        &mut self.partitions[at].children
    }
}

impl Children {
    pub fn len(&self) -> usize {
        match self {
            Self::Keyed { count, .. } => *count,
            Self::Slabs { slabs, .. } => slabs.len(),
        }
    }
}

impl Row {
    pub fn new(filter: FilterId, conjunction: usize, may_repeat: bool, next: u32) -> Self {
        let conjunction = conjunction as u16;
        Self { filter: filter.0, conjunction, may_repeat, copies: 1, next, ..Self::default() }
    }

    pub fn filed(&self) -> Filed {
        Filed { bits: self.filed, is_hashed: self.hashed }
    }
}

/// One bit, chosen by a part of a label's hash that does not choose its chain.
#[inline]
fn mark(hash: u32) -> u64 {
    1 << (hash >> 26)
}

/// An array may hold a value many times.
fn dedup_from(visits: &mut Vec<Visit>, first: usize) {
    visits[first..].sort_unstable();
    let mut last = None;
    visits.extract_if(first.., |visit| last.replace(*visit) == Some(*visit)).for_each(drop);
}
