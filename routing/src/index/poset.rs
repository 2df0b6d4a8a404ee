//! Regions of the space of events, each covering those below it, and the way down through them.
//!
//! A region holds rows in its bucket, and has children in partitions, at most one for each axis.
//! An event that is outside a region satisfies no row in it or below it.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use super::FilterId;
use super::arena::{Arena, NONE, block};
use super::axis::{Aspect, Axis, Key, Rank, Subject};
use super::bucket::Bucket;
use super::directory::Directory;
use super::kernel;
use crate::normal::Scalar;

pub(super) type RegionId = u32;

/// The top of the filters that never see an event with a reserved topic.
pub(super) const ORDINARY: RegionId = 0;
/// The top of those that do.
pub(super) const RESERVED: RegionId = 1;

pub(super) struct Poset {
    pub regions: Arena<Region>,
    pub rows: Arena<Row>,
    /// The children of all keyed partitions.
    by_label: Directory,
}

/// Only the two at the top are ever without both rows and children.
#[derive(Default)]
pub(super) struct Region {
    pub label: Label,
    pub bucket: Bucket,
    /// Sorted by axis, and none of them empty.
    pub partitions: Vec<Partition>,
}

/// Where a region hangs. The key is the default one on a ranked axis.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Label {
    pub parent: RegionId,
    pub axis: Axis,
    pub key: Key,
}

impl Hash for Label {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.key, self.parent, self.axis).hash(state);
    }
}

pub(super) struct Partition {
    pub axis: Axis,
    pub children: Children,
}

pub(super) enum Children {
    /// One for each key, found by its label.
    Keyed {
        count: usize,
        /// On an axis of prefixes, how many there are of each length.
        lens: BTreeMap<usize, usize>,
    },
    /// Sorted by floor.
    Slabs(Vec<Slab>),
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
    /// Whether a key on the way here is shared by several values.
    pub hashed: bool,
    /// A bit for each predicate by which the row has been filed.
    pub filed: u32,
    /// The product of the lengths of those predicates' lists.
    pub copies: u32,
    pub region: RegionId,
    /// The filter's next row.
    pub next: u32,
}

/// A region that a subject is in, provided that it has this label. Comparing the two is put off
/// until the region has had time to reach the cache.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Visit {
    pub region: RegionId,
    /// The caller's number for the subject.
    pub subject: u32,
    label: Label,
}

impl Default for Poset {
    fn default() -> Self {
        let mut regions = Arena::default();
        for _ in [ORDINARY, RESERVED] {
            regions.insert(Region::default());
        }
        Self { regions, rows: Arena::default(), by_label: Directory::default() }
    }
}

impl Poset {
    /// Queues the top regions that a subject is in.
    #[inline]
    pub fn start(&self, subject: u32, reserved: bool, visits: &mut Vec<Visit>) {
        for region in [ORDINARY, RESERVED] {
            if (region == RESERVED || !reserved) && !self.regions[region].is_empty() {
                visits.push(Visit { region, subject, label: Label::default() });
            }
        }
    }

    /// The region of a visit, unless a collision of hashes led there.
    #[inline]
    pub fn enter(&self, visit: &Visit) -> Option<&Region> {
        Some(&self.regions[visit.region]).filter(|region| region.label == visit.label)
    }

    /// Queues the children that `subject` is in, each once.
    #[inline]
    pub fn descend(
        &self,
        from: &Visit,
        region: &Region,
        subject: &impl Subject,
        visits: &mut Vec<Visit>,
    ) {
        let (partitions, attributes) = (&region.partitions[..], subject.attributes());
        let mut follow = |partition| self.follow(from, partition, subject, visits);
        if partitions.len() <= 8 * (attributes.len() + 1) {
            return partitions.iter().for_each(follow);
        }
        // The filters name far more attributes than the subject has.
        for attribute in attributes.iter().copied().chain([Axis::BLANK.attribute()]) {
            let first = partitions.partition_point(|it| it.axis.attribute() < attribute);
            let own = partitions[first..].iter().take_while(|it| it.axis.attribute() == attribute);
            own.for_each(&mut follow);
        }
    }

    /// The child with this label in a keyed partition, made if need be.
    pub fn keyed_child(&mut self, label: Label) -> RegionId {
        let hash = self.by_label.hash(label);
        let known = self.by_label.candidates(hash).find(|&id| self.regions[id].label == label);
        known.unwrap_or_else(|| {
            let id = self.regions.insert(Region { label, ..Region::default() });
            self.by_label.insert(hash, id);
            if let Children::Keyed { count, lens } = self.regions[label.parent].children(label.axis)
            {
                *count += 1;
                if label.axis.aspect() == Aspect::Prefix {
                    *lens.entry(label.key.text_len()).or_default() += 1;
                }
            }
            id
        })
    }

    /// Adds an empty slab, after any others with the same floor.
    pub fn add_slab(&mut self, parent: RegionId, axis: Axis, floor: Rank) -> &mut Slab {
        let label = Label { parent, axis, key: Key::default() };
        let region = self.regions.insert(Region { label, ..Region::default() });
        let slabs = self.regions[parent].slabs(axis);
        let at = slabs.partition_point(|slab| slab.floor <= floor);
        slabs.insert_mut(at, Slab { floor, opposite_floor: Rank::MAX, region })
    }

    /// Removes a filter's rows, given the first, and the regions that this leaves empty.
    pub fn remove(&mut self, mut row: u32) {
        while row != NONE {
            let Row { mut region, next, .. } = self.rows.remove(row);
            self.regions[region].bucket.remove(row);
            while region > RESERVED && self.regions[region].is_empty() {
                region = self.remove_region(region);
            }
            row = next;
        }
    }

    /// The sizes of its main blocks.
    pub fn blocks(&self) -> impl Iterator<Item = usize> {
        let owned = self.regions.iter().flat_map(|region| {
            let slabs = region.partitions.iter().map(|partition| match &partition.children {
                Children::Slabs(slabs) => block(slabs),
                Children::Keyed { .. } => 0,
            });
            slabs.chain(region.bucket.blocks()).chain([block(&region.partitions)])
        });
        owned.chain(self.regions.blocks()).chain(self.rows.blocks()).chain(self.by_label.blocks())
    }

    #[inline]
    fn follow(
        &self,
        from: &Visit,
        &Partition { axis, ref children }: &Partition,
        subject: &impl Subject,
        visits: &mut Vec<Visit>,
    ) {
        let visit = |visits: &mut Vec<Visit>, region, label| {
            kernel::prefetch(std::slice::from_ref(&self.regions[region]));
            visits.push(Visit { region, subject: from.subject, label });
        };
        let probe = |visits: &mut Vec<Visit>, key| {
            let label = Label { parent: from.region, axis, key };
            for region in self.by_label.candidates(self.by_label.hash(label)) {
                visit(visits, region, label);
            }
        };
        match (children, axis.aspect()) {
            (Children::Slabs(slabs), _) => {
                let (rank, opposite_rank) = (subject.rank(axis), subject.rank(axis.opposite()));
                let label = Label { parent: from.region, axis, key: Key::default() };
                for slab in slabs.iter().take_while(|slab| slab.floor <= rank) {
                    if slab.opposite_floor <= opposite_rank {
                        visit(visits, slab.region, label);
                    }
                }
            }
            (Children::Keyed { lens, .. }, Aspect::Prefix) => {
                let Some(Scalar::Text(text)) = subject.value(axis.attribute()) else { return };
                for prefix in lens.keys().map_while(|&len| text.get(..len)) {
                    probe(visits, Key::of_text(prefix));
                }
            }
            (Children::Keyed { .. }, Aspect::Element) => {
                let first = visits.len();
                subject.elements(axis.attribute()).for_each(|it| probe(visits, Key::of(it)));
                visits[first..].sort_unstable();
                let mut last = None;
                visits.extract_if(first.., |it| last.replace(*it) == Some(*it)).for_each(drop);
            }
            (Children::Keyed { .. }, _) => {
                if let Some(value) = subject.value(axis.attribute()) {
                    probe(visits, Key::of(value));
                }
            }
        }
    }

    /// Returns the parent.
    fn remove_region(&mut self, id: RegionId) -> RegionId {
        let Label { parent, axis, key } = self.regions.remove(id).label;
        let children = self.regions[parent].children(axis);
        match children {
            Children::Slabs(slabs) => slabs.retain(|slab| slab.region != id),
            Children::Keyed { count, lens } => {
                self.by_label.remove(id);
                *count -= 1;
                match lens.get_mut(&key.text_len()) {
                    Some(1) => _ = lens.remove(&key.text_len()),
                    Some(of_len) => *of_len -= 1,
                    None => {}
                }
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

    /// The partition on a ranked axis, made if need be.
    pub fn slabs(&mut self, axis: Axis) -> &mut Vec<Slab> {
        match self.children(axis) {
            Children::Slabs(slabs) => slabs,
            Children::Keyed { .. } => unreachable!("a ranked axis is partitioned into slabs"),
        }
    }

    /// The partition on `axis`, made if need be.
    fn children(&mut self, axis: Axis) -> &mut Children {
        let at = self.partitions.binary_search_by_key(&axis, |it| it.axis).unwrap_or_else(|at| {
            let children = if axis.is_ranked() {
                Children::Slabs(Vec::new())
            } else {
                Children::Keyed { count: 0, lens: BTreeMap::new() }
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
            Self::Slabs(slabs) => slabs.len(),
        }
    }
}

impl Row {
    pub fn new(filter: FilterId, conjunction: usize, next: u32) -> Self {
        let conjunction = conjunction as u16;
        Self { filter: filter.0, conjunction, copies: 1, next, ..Self::default() }
    }
}
