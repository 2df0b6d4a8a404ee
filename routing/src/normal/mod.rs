//! Filters as disjunctions of conjunctions of simple predicates: the form in which they are
//! indexed and compared.

mod constant;
mod cover;
mod expand;
#[cfg(test)]
pub(crate) mod generate;
mod keys;
mod predicate;
#[cfg(test)]
mod tests;

use std::hash::{Hash, Hasher};

use bfsiena_model::{AttributePath, Filter};
use smallvec::SmallVec;

pub(crate) use constant::Scalar;
pub(crate) use predicate::{Predicate, Test};

/// A filter in normal form. Making one is the costly half of an insert, and needs no index.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Normal(pub(crate) Form<Attribute>);

impl Normal {
    /// Normalises a filter, in time and space about linear in its length.
    pub fn new(filter: &Filter) -> Self {
        let expansion = expand::expand(filter.expr());
        Self(Form {
            conjunctions: expansion.conjunctions.into_iter().map(Box::from).collect(),
            residual: (!expansion.exact).then(|| Residual(filter.clone())),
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

/// What a predicate reads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Attribute {
    Topic,
    Path(AttributePath),
}

/// A normal form that names attributes by `A`: in full, or by an index's own numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Form<A> {
    /// An event that matches satisfies all the predicates of at least one of these.
    pub conjunctions: SmallVec<[Box<[Predicate<A>]>; 1]>,
    /// Present when satisfying a conjunction is not enough.
    pub residual: Option<Residual>,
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
            for Predicate { negated, attribute, test, constants } in conjunction {
                renamed.push(Predicate { negated, attribute: rename(attribute), test, constants });
            }
            renamed.into_boxed_slice()
        });
        let conjunctions = conjunctions.collect();
        Form { conjunctions, residual: self.residual, sees_reserved: self.sees_reserved }
    }
}

/// The whole filter, kept to decide what its conjunctions leave open. It is compared by its text,
/// from which its predicate key is made.
#[derive(Clone, Debug)]
pub(crate) struct Residual(pub Filter);

impl PartialEq for Residual {
    fn eq(&self, other: &Self) -> bool {
        self.0.text() == other.0.text()
    }
}

impl Eq for Residual {}

impl Hash for Residual {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.text().hash(state);
    }
}
