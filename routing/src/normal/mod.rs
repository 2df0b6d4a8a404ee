//! Filters as disjunctions of conjunctions of simple predicates: the form in which they are
//! indexed and compared.

mod attribute;
mod clues;
mod combine;
mod constant;
mod cover;
mod expand;
#[cfg(test)]
pub(crate) mod generate;
mod keys;
mod needles;
mod predicate;
#[cfg(test)]
mod tests;

use bfsiena_model::Filter;
use smallvec::SmallVec;

pub use clues::Clue;

pub(crate) use attribute::{Attribute, Derivation};
pub(crate) use combine::MAX_PREDICATES;
pub(crate) use constant::{Constant, Scalar};
pub(crate) use keys::KEYS_VERSION;
pub(crate) use needles::MAX_NEEDLE_BYTES;
pub(crate) use predicate::{Predicate, Sense, Test};

/// A filter in normal form. Making one is the costly half of an insert, and needs no index.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Normal(pub(crate) Form<Attribute>);

impl Normal {
    /// Normalises a filter, in time and space about linear in its length.
    pub fn new(filter: &Filter) -> Self {
        let expansion = expand::expand(filter.expr());
        Self(Form {
            conjunctions: expansion.conjunctions.into_iter().map(Box::from).collect(),
            sees_reserved: filter.names_reserved_topic(),
        })
    }

    /// Portable hashes of the filter's predicates: sorted, distinct, and from 1 to 16 in number.
    /// Filters that an index stores as one have the same.
    pub fn predicate_keys(&self) -> Vec<u64> {
        keys::of(&self.0)
    }

    /// True only if every event that matches `other` matches this filter.
    pub fn covers(&self, other: &Self) -> bool {
        self.0.covers(&other.0)
    }

    /// False only if no event matches both filters.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.overlaps(&other.0)
    }
}

/// A normal form that names attributes by `A`: in full, or by an index's own numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Form<A> {
    /// An event matches just when it satisfies all the predicates of at least one of these.
    pub conjunctions: SmallVec<[Box<[Predicate<A>]>; 1]>,
    /// Whether events with a reserved topic can match.
    pub sees_reserved: bool,
}

impl<A> Form<A> {
    pub fn predicates(&self) -> impl Iterator<Item = &Predicate<A>> {
        self.conjunctions.iter().flatten()
    }

    pub fn rename<B>(self, mut rename: impl FnMut(A) -> B) -> Form<B> {
        let conjunctions = self.conjunctions.into_iter().map(|conjunction| {
            // Collecting would shrink the old block in place, and leave a hole beside it.
            let mut renamed = Vec::with_capacity(conjunction.len());
            for Predicate { sense, attribute, test, constants } in conjunction {
                renamed.push(Predicate { sense, attribute: rename(attribute), test, constants });
            }
            renamed.into_boxed_slice()
        });
        let conjunctions = conjunctions.collect();
        Form { conjunctions, sees_reserved: self.sees_reserved }
    }
}
