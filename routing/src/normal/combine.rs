//! Conjunctions, and how `AND` and `OR` combine them.
//!
//! Whatever would pass a limit is widened to true and the expansion marked inexact. That is sound
//! because negations are pushed down to the predicates first.

use std::mem;

use bfsiena_model::Number;
use bfsiena_model::ast::Expr;

use super::attribute::View;
use super::constant::Constant;
use super::{Attribute, Sense, Test};

/// The most conjunctions in a filter. Equalities on one attribute that are joined by `OR` are one.
const MAX_CONJUNCTIONS: usize = u16::MAX as usize;

/// The most predicates in a conjunction. Inequalities on one attribute are one.
pub(crate) const MAX_PREDICATES: usize = 32;

/// The most bytes of predicates that multiplying out one `AND` may add, unless it only repeats a
/// few for each alternative of one `OR`.
const MAX_COPIED_BYTES: usize = 16 << 10;

/// Conjunctions may always grow to this size, which leaves a long `OR` indexed under a user's
/// `receive` rule.
const FEW_BYTES: usize = 384;

type Predicate = super::Predicate<Attribute>;

/// Conjunctions of which an event satisfies one if it makes an expression true.
pub(super) struct Expansion {
    pub conjunctions: Vec<Vec<Predicate>>,
    /// Whether the converse holds too.
    exact: bool,
}

impl Expansion {
    pub fn truth(always: bool) -> Self {
        Self { conjunctions: Vec::from_iter(always.then(Vec::new)), exact: true }
    }

    pub fn widened() -> Self {
        Self::truth(true).inexact()
    }

    /// One predicate.
    pub fn of(
        attribute: Attribute,
        test: Test,
        constants: impl IntoIterator<Item = Constant>,
        negated: bool,
    ) -> Self {
        let sense = match (attribute.has_many(), negated) {
            (true, true) => return Self::widened(),
            (true, false) => Sense::Some,
            (false, true) => Sense::Not,
            (false, false) => Sense::Is,
        };
        let mut predicate =
            Predicate { sense, attribute, test, constants: constants.into_iter().collect() };
        sort_constants(&mut predicate);
        if predicate.constants.is_empty() && !negated {
            return Self::truth(false);
        }
        Self { conjunctions: vec![vec![predicate]], exact: true }
    }

    /// From one number to another, both included.
    pub fn range(attribute: Attribute, [low, high]: [Number; 2]) -> Self {
        let bounds = [(Test::AtLeast, low), (Test::AtMost, high)];
        all(bounds
            .map(|(test, it)| Self::of(attribute.clone(), test, [Constant::number(it)], false)))
    }

    pub fn inexact(self) -> Self {
        Self { exact: self.conjunctions.is_empty(), ..self }
    }

    /// Makes the expansion of a condition exact, if need be by asking for that condition too.
    pub fn confirmed_by(mut self, condition: &Expr, negated: bool) -> Self {
        if self.exact {
            return self;
        }
        let attribute = Attribute::of(condition, View::Value, &[]);
        let attribute = attribute.expect("outside quantifiers every expression is an attribute");
        let constants = [Constant::Bool(!negated)];
        if self.conjunctions.iter().any(Vec::is_empty) {
            return Self::of(attribute, Test::In, constants, false);
        }
        let confirmation = Predicate {
            sense: Sense::Confirms,
            attribute,
            test: Test::In,
            constants: constants.into(),
        };
        let (last, others) = self.conjunctions.split_last_mut().expect("false is exact");
        for conjunction in others.iter_mut().chain([&mut *last]) {
            conjunction.truncate(MAX_PREDICATES - 1);
        }
        others.iter_mut().for_each(|conjunction| conjunction.push(confirmation.clone()));
        last.push(confirmation);
        Self { exact: true, ..self }
    }
}

pub(super) fn any(operands: impl IntoIterator<Item = Expansion>) -> Expansion {
    let mut union = Expansion::truth(false);
    let mut lists = Vec::new();
    for operand in operands {
        union.exact &= operand.exact;
        for mut conjunction in operand.conjunctions {
            let alone = conjunction.len() == 1;
            match conjunction.pop_if(|it| alone && it.test.takes_list() && it.sense != Sense::Not) {
                Some(list) => lists.push(list),
                None => union.conjunctions.push(conjunction),
            }
        }
    }
    lists.sort();
    lists.dedup_by(|next, kept| {
        let is_alike =
            (next.sense, &next.attribute, next.test) == (kept.sense, &kept.attribute, kept.test);
        if is_alike {
            kept.constants.append(&mut next.constants);
        }
        is_alike
    });
    for mut list in lists {
        sort_constants(&mut list);
        union.conjunctions.push(vec![list]);
    }
    // This sort is quick on the long runs that nested `OR`s bring.
    union.conjunctions.sort();
    union.conjunctions.dedup();
    if union.conjunctions.first().is_some_and(Vec::is_empty) {
        union.conjunctions.truncate(1);
    }
    if union.conjunctions.len() > MAX_CONJUNCTIONS { Expansion::widened() } else { union }
}

pub(super) fn all(operands: impl IntoIterator<Item = Expansion>) -> Expansion {
    let (mut shared, mut choices, mut exact) = (Vec::new(), Vec::new(), true);
    for mut operand in operands {
        exact &= operand.exact;
        match operand.conjunctions.as_mut_slice() {
            [] => return Expansion::truth(false),
            [only] => shared.append(only),
            _ => choices.push(operand.conjunctions),
        }
    }
    if let ([], [only]) = (&*shared, &mut *choices) {
        return Expansion { conjunctions: mem::take(only), exact };
    }
    let mut product = vec![shared];
    let (mut product_bytes, mut copied_bytes) = (size_bytes(&product), 0);
    // The longest first, since it tells most and is the dearest to evaluate.
    choices.sort_by_key(|choice| std::cmp::Reverse(choice.len()));
    for choice in choices {
        let choice_bytes = size_bytes(&choice);
        let copies = product_bytes * (choice.len() - 1) + choice_bytes * (product.len() - 1);
        let is_linear =
            product.len() == 1 && product_bytes + choice_bytes / choice.len() <= FEW_BYTES;
        if copied_bytes + copies > MAX_COPIED_BYTES && !is_linear
            || product.len() * choice.len() > MAX_CONJUNCTIONS
        {
            exact = false;
            continue;
        }
        copied_bytes += copies;
        product_bytes += choice_bytes + copies;
        let pairs = product.iter().flat_map(|left| choice.iter().map(move |right| (left, right)));
        product = pairs.map(|(left, right)| [&left[..], right].concat()).collect();
    }
    product.retain_mut(|conjunction| {
        merge_predicates(conjunction);
        exact &= conjunction.len() <= MAX_PREDICATES;
        conjunction.truncate(MAX_PREDICATES);
        drop_implied(conjunction);
        is_satisfiable(conjunction)
    });
    product.sort_unstable();
    product.dedup();
    Expansion { exact: exact || product.is_empty(), conjunctions: product }
}

/// Sorts a conjunction, and makes one of any neighbours that one predicate can express.
fn merge_predicates(conjunction: &mut Vec<Predicate>) {
    conjunction.sort_unstable();
    conjunction.dedup_by(|next, kept| {
        if (next.sense, &next.attribute) != (kept.sense, &kept.attribute) {
            return false;
        }
        match (kept.sense, kept.test, next.test) {
            (Sense::Is, Test::In, Test::In) => kept.constants.retain(|it| next.admits(it.scalar())),
            (Sense::Not, a, b) if a == b && a.takes_list() => {
                kept.constants.append(&mut next.constants);
            }
            (Sense::Not, ..) => return kept == next,
            _ if next.implies(kept) => mem::swap(kept, next),
            _ => return kept.implies(next),
        }
        true
    });
    conjunction.iter_mut().for_each(sort_constants);
}

/// A negation is often implied, as `$topic NOT LIKE '$sys/%'` is by `$topic = 'a'`.
fn drop_implied(conjunction: &mut Vec<Predicate>) {
    let mut negations =
        conjunction.split_off(conjunction.partition_point(|it| it.sense < Sense::Not));
    negations.retain(|negation| !conjunction.iter().any(|given| given.implies(negation)));
    conjunction.append(&mut negations);
}

fn is_satisfiable(conjunction: &[Predicate]) -> bool {
    conjunction.iter().enumerate().all(|(at, predicate)| {
        (predicate.sense == Sense::Not || !predicate.constants.is_empty())
            && !conjunction[..at].iter().any(|earlier| earlier.excludes(predicate))
    })
}

fn sort_constants(predicate: &mut Predicate) {
    predicate.constants.sort_unstable();
    predicate.constants.dedup();
    predicate.constants.shrink_to_fit();
}

fn size_bytes(conjunctions: &[Vec<Predicate>]) -> usize {
    // A fixed figure, so that machines of any word size arrive at the same normal form.
    const PREDICATE_BYTES: usize = 16;
    let constants = conjunctions.iter().flatten().flat_map(|it| &it.constants);
    let predicates: usize = conjunctions.iter().map(Vec::len).sum();
    predicates * PREDICATE_BYTES + constants.map(Constant::size_bytes).sum::<usize>()
}
