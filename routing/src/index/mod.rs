//! The poset index: which of many filters an event matches. `docs/index.md` explains it.

mod arena;
mod attributes;
mod axis;
mod bucket;
mod codes;
mod covering;
mod directory;
mod explain;
mod filing;
mod grams;
mod kernel;
mod matching;
mod needles;
mod paths;
mod poset;
mod reading;
mod screen;
mod sieve;
mod split;
mod subject;
mod terms;
#[cfg(test)]
mod tests;

use std::fmt;

use bfsiena_model::Filter;

pub use explain::Indexing;
pub use matching::{Found, Scratch, Search};

use crate::normal::{Form, Normal};
use arena::Arena;
use attributes::{AttributeId, Attributes};
use directory::Directory;
use poset::{Poset, Tier};

/// A set of filters that finds those that an event matches, without trying each.
///
/// Comparisons with constants are indexed, on attributes and on expressions that filters share, and
/// so are patterns, words, networks and places. Anything else in a filter is evaluated for each
/// event that passes its indexed part.
///
/// ```
/// use bfsiena_routing::{Event, Filter, Index, Scratch};
///
/// let mut index = Index::new();
/// let cheap = index.insert(&Filter::parse("symbol = 'ACME' AND price < 10")?);
/// let large = index.insert(&Filter::parse("volume >= 1000")?);
///
/// let mut scratch = Scratch::default();
/// let event = Event::from_json(r#"{"symbol": "ACME", "price": 9.5, "volume": 200}"#)?;
/// assert_eq!(index.matches(&event, &mut scratch), [cheap]);
///
/// index.remove(cheap);
/// assert!(index.matches(&event, &mut scratch).is_empty());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Default)]
pub struct Index {
    filters: Filters,
    by_form: Directory,
    attributes: Attributes,
    poset: Poset,
    /// `TRUE`, which a bounded search for a cover must not miss.
    everything: Option<FilterId>,
    /// How many filters have been set apart.
    apart: usize,
}

/// Names a filter in one [`Index`]. After the filter's removal it may name another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FilterId(u32);

impl FilterId {
    /// A number below the most filters that the index has held at once: a place in a vector of
    /// your own.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Index {
    /// An empty index.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a filter, in time that depends on its size and hardly on the index's.
    ///
    /// Filters that differ only in spelling or in the order of their terms are usually stored once.
    /// They then have the same id, which stays until it has been removed as often as inserted.
    pub fn insert(&mut self, filter: &Filter) -> FilterId {
        self.insert_normal(Normal::new(filter))
    }

    /// The half of [`insert`](Self::insert) that needs the index.
    #[doc(hidden)]
    pub fn insert_normal(&mut self, normal: Normal) -> FilterId {
        let form = self.attributes.acquire(normal.0);
        let hash = self.by_form.hash(&form);
        let known = self.by_form.candidates(hash).find(|&id| self.filters[id].form == form);
        if let Some(id) = known {
            self.attributes.release(&form);
            self.filters[id].references += 1;
            return FilterId(id);
        }
        let is_true =
            !form.sees_reserved && matches!(&*form.conjunctions, [only] if only.is_empty());
        let id = FilterId(self.filters.insert(Stored { form, references: 1, ..Stored::default() }));
        self.by_form.insert(hash, id.0);
        self.filters[id.0].first_row =
            filing::file(&mut self.poset, &self.filters, &self.attributes, id);
        if is_true {
            self.everything = Some(id);
        }
        id
    }

    /// Adds the filter that takes every event which a stored one gets to see.
    pub(crate) fn insert_widest(&mut self, id: FilterId) -> FilterId {
        let sees_reserved = self.filters[id.0].form.sees_reserved;
        self.insert_normal(Normal(Form { conjunctions: [Box::default()].into(), sees_reserved }))
    }

    /// Does what inserting a stored filter once more would.
    pub(crate) fn retain(&mut self, id: FilterId) {
        self.filters[id.0].references += 1;
    }

    /// Undoes one insert, and returns whether that took the filter out. An id that is not in the
    /// index is ignored.
    pub fn remove(&mut self, id: FilterId) -> bool {
        if self.stored(id).is_none() {
            return false;
        }
        self.filters[id.0].references -= 1;
        if self.filters[id.0].references > 0 {
            return false;
        }
        let Stored { form, first_row, tier, .. } = self.filters.remove(id.0);
        self.apart -= usize::from(tier == Tier::Apart);
        self.by_form.remove(id.0);
        self.poset.remove(first_row);
        self.attributes.release(&form);
        self.everything.take_if(|everything| *everything == id);
        true
    }

    /// Moves a filter to where it costs a [`Search`] nothing, unless that asks for such filters.
    /// Says whether it has moved.
    #[doc(hidden)]
    pub fn set_apart(&mut self, id: FilterId) -> bool {
        if self.stored(id).is_none_or(|stored| stored.tier == Tier::Apart) {
            return false;
        }
        self.poset.remove(self.filters[id.0].first_row);
        self.filters[id.0].tier = Tier::Apart;
        self.filters[id.0].first_row =
            filing::file(&mut self.poset, &self.filters, &self.attributes, id);
        self.apart += 1;
        true
    }

    /// Whether a filter has been set apart.
    #[doc(hidden)]
    pub fn is_apart(&self, id: FilterId) -> bool {
        self.stored(id).is_some_and(|stored| stored.tier == Tier::Apart)
    }

    /// Whether any has.
    #[doc(hidden)]
    pub fn has_apart(&self) -> bool {
        self.apart > 0
    }

    /// Whether any has not.
    #[doc(hidden)]
    pub fn has_shared(&self) -> bool {
        self.apart < self.len()
    }

    /// The number of distinct filters.
    pub fn len(&self) -> usize {
        self.filters.len()
    }

    /// Whether there are no filters.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The memory in use, as an allocator with 8-byte headers and 16-byte steps would count it,
    /// but without what patterns and polygons hold. It walks the whole index.
    #[doc(hidden)]
    pub fn size_bytes(&self) -> usize {
        let forms = self.filters.iter().flat_map(|Stored { form, .. }| {
            let list = form.conjunctions.spilled().then(|| size_of_val(&*form.conjunctions));
            let conjunctions = form.conjunctions.iter().map(|it| size_of_val(&**it));
            conjunctions.chain(list).chain(form.predicates().flat_map(|it| it.blocks()))
        });
        let blocks = forms.chain(self.filters.blocks()).chain(self.by_form.blocks());
        let blocks = blocks.chain(self.attributes.blocks()).chain(self.poset.blocks());
        blocks.filter(|&size| size > 0).map(|size| (size + 8).next_multiple_of(16)).sum()
    }

    fn stored(&self, id: FilterId) -> Option<&Stored> {
        self.filters.get(id.0).filter(|stored| stored.references > 0)
    }
}

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Index").field("len", &self.len()).finish_non_exhaustive()
    }
}

type Filters = Arena<Stored>;

#[derive(Default)]
struct Stored {
    form: Form<AttributeId>,
    references: u32,
    first_row: u32,
    tier: Tier,
}
