//! Decides which links an event takes, under each of the three strategies.

mod demand;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;

use bfsiena_model::EventRef;
use bfsiena_wire::{BrokerId, Entry, Run, Selection, Stamps, Text};

use self::demand::Demand;
use crate::matches::Matches;
use crate::normal::KEYS_VERSION;
use crate::sbstree::SbsTree;
use crate::stamp::{self, Kind};
use crate::table::{self, Installer};
use crate::{FilterId, Found, Index, Normal, Scratch, Search};

/// What an edge stamps on events, and so how the brokers after it forward them. Brokers with
/// different strategies can share a network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// The brokers that want the event. Forwarding costs the same for any number of filters.
    #[default]
    Edge,
    /// The predicates of the filters that matched.
    EdgePredicates,
    /// Nothing: every broker matches again.
    Content,
}

impl Strategy {
    const NAMES: [(Self, &str); 3] = [
        (Self::Edge, "edge"),
        (Self::EdgePredicates, "edge-predicates"),
        (Self::Content, "content"),
    ];
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize].1)
    }
}

impl Strategy {
    /// The strategy that is shown as `text`.
    #[doc(hidden)]
    pub fn from_name(text: &str) -> Result<Self, String> {
        let known = Self::NAMES.iter().find(|(_, name)| *name == text);
        known.map(|&(strategy, _)| strategy).ok_or_else(|| {
            format!("unknown routing strategy `{text}`; use edge, edge-predicates or content")
        })
    }
}

/// A small number that stands for a home inside one router.
pub type Slot = u32;

/// The slot of the router's own broker.
pub const HERE: Slot = 0;

/// The filters of all other homes, and the links that lead to them.
pub struct Router {
    strategy: Strategy,
    index: Index,
    demand: Demand,
    /// By [`FilterId`]. They are shared with the tables.
    texts: Vec<Option<Text>>,
    /// The filters that are too costly to match here, each with the outline that stands in for it.
    outlines: BTreeMap<FilterId, FilterId>,
    /// The filters that have been found too costly once, and have no outline but themselves.
    suspects: BTreeSet<FilterId>,
    /// By [`FilterId`], under [`Strategy::EdgePredicates`] only.
    predicate_keys: Vec<Box<[u64]>>,
    by_home: SbsTree,
    by_predicates: SbsTree,
    /// By [`Slot`].
    homes: Vec<Home>,
    homes_with_filters: BTreeSet<Slot>,
    /// The filters in the index that are more than the outline of another.
    announced_count: usize,
    free_slots: Vec<Slot>,
    /// Homes whose table is known to be out of date here. They are taken to want everything.
    stale: BTreeSet<Slot>,
    /// What has left but is still in the index; `None` stands for the home itself.
    retired: VecDeque<(Slot, Option<FilterId>)>,
    digest: u64,
}

struct Home {
    id: BrokerId,
    /// The tree link that leads to it, as an index among the tree's neighbours.
    neighbour: Option<usize>,
    /// How many of its filters are in the index.
    filters: usize,
    /// Its share of the router's digest.
    digest: u64,
}

/// Working memory for one thread.
#[derive(Default)]
pub struct Workspace {
    scratch: Scratch,
    filters: Vec<FilterId>,
    homes: Vec<Slot>,
    keys: Vec<u64>,
}

/// What becomes of the labels of the events that are matched.
#[derive(Clone, Copy, PartialEq)]
pub enum Labelling {
    /// Each gets its stamp, as at the edge.
    Stamp,
    /// They stay as they are.
    Keep,
}

/// Reading: what happens to a batch.
impl Router {
    /// The kind of the stamps that [`find_homes`](Self::find_homes) makes.
    pub fn stamps(&self) -> Stamps {
        match self.strategy {
            Strategy::Edge => Stamps::Homes,
            Strategy::EdgePredicates => Stamps::Predicates { digest: self.digest },
            Strategy::Content => Stamps::None,
        }
    }

    /// Finds the homes that want some events, each of which has a run. A filter that `fuel` does
    /// not suffice to verify counts as a match, since its home matches exactly.
    #[inline]
    pub fn find_homes<'a>(
        &'a self,
        (runs, events): (&[Run], &[EventRef<'_>]),
        labelling: Labelling,
        fuel: u64,
        space: &'a mut Workspace,
        out: &mut Matches,
    ) -> Found<'a> {
        let Workspace { scratch, filters: with_doubts, homes, keys } = space;
        // If all filters are one home's, the first that matches tells where an event goes.
        let sole_home =
            self.homes_with_filters.first().filter(|_| self.homes_with_filters.len() == 1);
        let enough = if sole_home.is_some() { 1 } else { Search::WHOLE.enough };
        let search = Search { enough, with_apart: false, fuel };
        let found = self.index.search(events, search, scratch);
        for (at, run) in runs.iter().enumerate() {
            let mut filters = found.matches(at);
            if !found.doubts().is_empty() {
                let doubts = found.doubts().iter().filter(|doubt| doubt.0 as usize == at);
                filters.clone_into(with_doubts);
                with_doubts.extend(doubts.map(|doubt| doubt.1));
                filters = with_doubts;
            }
            if filters.is_empty() {
                continue;
            }
            let homes = sole_home
                .map_or_else(|| self.demand.homes_of(filters, homes), std::slice::from_ref);
            let known = match labelling {
                Labelling::Keep => Some(run.label.clone()),
                Labelling::Stamp => out.label_of(homes).filter(|_| self.strategy == Strategy::Edge),
            };
            let label = known.unwrap_or_else(|| {
                let start = out.labels.len();
                self.write_stamp(filters, homes, keys, &mut out.labels);
                start..out.labels.len()
            });
            out.push(Run { label, ..run.clone() }, homes.iter().copied());
        }
        found
    }

    /// How many events [`find_homes`](Self::find_homes) is best given at once.
    pub fn batch_len(&self) -> usize {
        self.index.batch_len()
    }

    /// The homes that announce a filter.
    pub fn announcers(&self, filter: FilterId) -> &[Slot] {
        self.demand.homes(filter)
    }

    /// In transit: finds the homes that may want each event by its stamp, [`HERE`] among them.
    /// False means that a stamp is missing or of no use to this broker.
    pub fn read_stamps(
        &self,
        events: Selection<'_>,
        stamps: Stamps,
        space: &mut Workspace,
        out: &mut Matches,
    ) -> bool {
        let (tree, always) = match stamps {
            Stamps::Homes if self.strategy != Strategy::Content => (&self.by_home, None),
            // This broker's own filters are not in that tree.
            Stamps::Predicates { .. } if stamps == self.stamps() => {
                (&self.by_predicates, Some(HERE))
            }
            _ => return false,
        };
        let homes = &mut space.homes;
        let mut last_read = None;
        for run in events.runs {
            let stamp = &events.labels[run.label.clone()];
            if last_read.replace(stamp) != Some(stamp) {
                homes.clear();
                homes.extend(always);
                if stamp.is_empty() || !tree.route(stamp, |home| homes.push(home)) {
                    return false;
                }
            }
            out.push(run.clone(), homes.iter().copied());
        }
        true
    }

    /// The tree link that leads to a home, unless it is one of `except`.
    #[inline]
    pub fn neighbour(&self, home: Slot, except: &[BrokerId]) -> Option<usize> {
        let home = &self.homes[home as usize];
        home.neighbour.filter(|_| !except.contains(&home.id))
    }

    /// The homes within reach whose filters match one event.
    pub fn homes_wanting(&self, event: EventRef<'_>) -> Vec<BrokerId> {
        let Workspace { scratch, homes, .. } = &mut Workspace::default();
        let search = Search { with_apart: false, ..Search::WHOLE };
        let filters = self.index.search(&[event], search, scratch).matches(0);
        (self.demand.homes_of(filters, homes).iter())
            .map(|&slot| &self.homes[slot as usize])
            .filter(|h| h.neighbour.is_some())
            .map(|h| h.id)
            .collect()
    }

    /// The homes that must be sent whatever was matched by content.
    pub fn stale(&self) -> impl Iterator<Item = Slot> {
        self.stale.iter().copied()
    }

    /// The number of distinct filters.
    pub fn filter_count(&self) -> usize {
        self.announced_count
    }

    /// An event whose stamp would be too large gets none.
    fn write_stamp(
        &self,
        filters: &[FilterId],
        homes: &[Slot],
        keys: &mut Vec<u64>,
        out: &mut Vec<u8>,
    ) {
        keys.clear();
        let kind = match self.strategy {
            Strategy::Edge => {
                keys.extend(homes.iter().map(|&home| self.homes[home as usize].id.0));
                Kind::Dense
            }
            // Other brokers know nothing of this one's outlines, so they must match for themselves.
            Strategy::EdgePredicates if !self.outlines.is_empty() => return,
            Strategy::EdgePredicates => {
                keys.extend(filters.iter().flat_map(|filter| &self.predicate_keys[filter.index()]));
                Kind::Sparse
            }
            Strategy::Content => return,
        };
        let _fits = stamp::write(kind, keys, out);
    }
}

/// Writing: homes and filters come and go.
impl Router {
    /// A router that knows only its own broker.
    pub fn new(me: BrokerId, strategy: Strategy) -> Self {
        let mut router = Self {
            strategy,
            index: Index::default(),
            demand: Demand::default(),
            texts: Vec::new(),
            outlines: BTreeMap::new(),
            suspects: BTreeSet::new(),
            predicate_keys: Vec::new(),
            by_home: SbsTree::new(Kind::Dense),
            by_predicates: SbsTree::new(Kind::Sparse),
            homes: Vec::new(),
            homes_with_filters: BTreeSet::new(),
            announced_count: 0,
            free_slots: Vec::new(),
            stale: BTreeSet::new(),
            retired: VecDeque::new(),
            // Another release may split a filter into other predicates.
            digest: xxhash_rust::xxh3::xxh3_64_with_seed(
                env!("CARGO_PKG_VERSION").as_bytes(),
                KEYS_VERSION,
            ),
        };
        router.add_home(me);
        router
    }

    /// Makes room for a home.
    pub fn add_home(&mut self, id: BrokerId) -> Slot {
        let home = Home { id, neighbour: None, filters: 0, digest: 0 };
        let slot = self.free_slots.pop().unwrap_or(self.homes.len() as Slot);
        match self.homes.get_mut(slot as usize) {
            Some(vacant) => *vacant = home,
            None => self.homes.push(home),
        }
        self.by_home.insert(&[id.0], slot);
        slot
    }

    /// Frees the slot of a home whose filters have all been retired.
    pub fn remove_home(&mut self, slot: Slot) {
        self.update_home(slot, None, 0, false);
        self.retired.push_back((slot, None));
    }

    /// Notes the link that leads to a home, the version of its table, and whether a newer one is
    /// known to be needed.
    pub fn update_home(&mut self, slot: Slot, neighbour: Option<usize>, version: u64, stale: bool) {
        let home = &mut self.homes[slot as usize];
        let in_use = version > 0 && (neighbour.is_some() || slot == HERE);
        let hash = xxhash_rust::xxh3::xxh3_64_with_seed(&version.to_le_bytes(), home.id.0);
        let digest = if in_use { hash } else { 0 };
        self.digest ^= std::mem::replace(&mut home.digest, digest) ^ digest;
        home.neighbour = neighbour;
        if stale {
            self.stale.insert(slot);
        } else {
            self.stale.remove(&slot);
        }
    }

    /// Where the table of the home in `slot` puts its filters.
    pub fn installer(&mut self, slot: Slot) -> impl Installer {
        HomeInstaller { router: self, slot }
    }

    /// Matches a filter by its outline from now on, which sends its homes more and takes less time.
    ///
    /// One that is its own outline can only give way to everything. It does so at the second call,
    /// since it may merely have been tried beside costly ones.
    pub fn simplify(&mut self, filter: FilterId) {
        if self.demand.homes(filter).is_empty() || self.outlines.contains_key(&filter) {
            return;
        }
        let outline = match self.suspects.remove(&filter) {
            true => self.index.insert_widest(filter),
            false => self.insert_outline(filter),
        };
        if outline == filter {
            self.suspects.insert(filter);
        } else {
            self.index.set_apart(filter);
            self.outlines.insert(filter, outline);
            for slot in self.demand.homes(filter).to_vec() {
                self.index.retain(outline);
                self.list(slot, outline);
            }
        }
        self.index.remove(outline);
    }

    /// A filter without a text is an outline already.
    fn insert_outline(&mut self, filter: FilterId) -> FilterId {
        let text = self.texts.get(filter.index()).cloned().flatten();
        let Some(normal) = text.and_then(|text| table::normalise(&Entry::Filter(text))) else {
            self.index.retain(filter);
            return filter;
        };
        self.index.insert_normal(normal.outline())
    }

    /// Whether [`sweep`](Self::sweep) has anything to do.
    pub fn needs_sweep(&self) -> bool {
        !self.retired.is_empty()
    }

    /// Removes a slice of what has been retired.
    pub fn sweep(&mut self) {
        for _ in 0..256 {
            match self.retired.pop_front() {
                Some((slot, Some(filter))) => self.uninstall(slot, filter),
                Some((slot, None)) => {
                    self.by_home.remove(&[self.homes[slot as usize].id.0], slot);
                    self.free_slots.push(slot);
                }
                None => return,
            }
        }
    }

    fn uninstall(&mut self, slot: Slot, filter: FilterId) {
        if let Some(keys) = self.predicate_keys.get(filter.index()) {
            self.by_predicates.remove(keys, slot);
        }
        self.unlist(slot, filter);
        self.homes[slot as usize].filters -= 1;
        if self.homes[slot as usize].filters == 0 {
            self.homes_with_filters.remove(&slot);
        }
    }

    /// Notes that a home wants a filter to which it has just got a reference, and so its outline.
    fn list(&mut self, slot: Slot, filter: FilterId) {
        if self.demand.add(slot, filter)
            && let Some(&outline) = self.outlines.get(&filter)
        {
            self.index.retain(outline);
            self.list(slot, outline);
        }
    }

    /// Undoes that, and gives up the references.
    fn unlist(&mut self, slot: Slot, filter: FilterId) {
        if self.demand.remove(slot, filter)
            && let Some(&outline) = self.outlines.get(&filter)
        {
            self.unlist(slot, outline);
        }
        if self.index.remove(filter) {
            self.outlines.remove(&filter);
            self.suspects.remove(&filter);
            self.announced_count -= usize::from(grown(&mut self.texts, filter).take().is_some());
        }
    }
}

struct HomeInstaller<'a> {
    router: &'a mut Router,
    slot: Slot,
}

impl Installer for HomeInstaller<'_> {
    fn install(&mut self, text: &Text, filter: Normal) -> FilterId {
        let Self { router, slot } = self;
        let keys = (router.strategy == Strategy::EdgePredicates).then(|| filter.predicate_keys());
        let id = router.index.insert_normal(filter);
        router.homes_with_filters.insert(*slot);
        router.homes[*slot as usize].filters += 1;
        let known = grown(&mut router.texts, id).replace(text.clone());
        router.announced_count += usize::from(known.is_none());
        router.list(*slot, id);
        if let Some(keys) = keys {
            router.by_predicates.insert(&keys, *slot);
            *grown(&mut router.predicate_keys, id) = keys.into();
        }
        id
    }

    fn retire(&mut self, filter: FilterId) {
        self.router.retired.push_back((self.slot, Some(filter)));
    }
}

fn grown<T: Default>(by_filter: &mut Vec<T>, id: FilterId) -> &mut T {
    if by_filter.len() <= id.index() {
        by_filter.resize_with(id.index() + 1, T::default);
    }
    &mut by_filter[id.index()]
}
