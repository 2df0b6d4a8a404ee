//! From a syntax tree to conjunctions.
//!
//! Whatever has no predicate, or would pass a limit, is widened to true and the expansion marked
//! inexact. That is sound because negations are pushed down to the predicates first.

use std::collections::BTreeMap;
use std::mem;

use bfsiena_model::MAX_EVENT_DEPTH;
use bfsiena_model::ast::{Comparison, EnvelopeName, Expr, LikePattern, LikeShape, Literal};

use super::constant::Constant;
use super::{Attribute, Test};

/// The most conjunctions in a filter. Equalities on one attribute that are joined by `OR` are one.
pub(super) const MAX_CONJUNCTIONS: usize = 1024;

/// The most predicates in a conjunction. Inequalities on one attribute are one.
const MAX_PREDICATES: usize = 32;

/// The most bytes of predicates that multiplying out one `AND` may add.
const MAX_COPIED_BYTES: usize = 16 << 10;

/// Conjunctions of which an event satisfies one if it makes an expression true.
pub(super) struct Expansion {
    pub conjunctions: Vec<Vec<Predicate>>,
    /// Whether the converse holds too.
    pub exact: bool,
}

pub(super) fn expand(expr: &Expr) -> Expansion {
    expand_signed(expr, false)
}

type Predicate = super::Predicate<Attribute>;

/// With `negated`, the events that make `expr` false; those that make it unknown are in neither.
fn expand_signed(expr: &Expr, negated: bool) -> Expansion {
    let expansion = match expr {
        Expr::Literal(literal) => Some(truth(*literal == Literal::Bool(!negated))),
        Expr::Not(operand) => Some(expand_signed(operand, !negated)),
        Expr::And(operands) | Expr::Or(operands) => {
            let conjoined = matches!(expr, Expr::And(_)) != negated;
            let operands = operands.iter().map(|operand| expand_signed(operand, negated));
            Some(if conjoined { all(operands) } else { any(operands) })
        }
        Expr::Path(_) => predicate(expr, Test::In, [Constant::Bool(!negated)], false),
        Expr::Compare(comparison, operands) => {
            let [left, right] = &**operands;
            compare(left, *comparison, right, negated)
                .or_else(|| compare(right, comparison.mirrored(), left, negated))
        }
        Expr::Between(operands) => {
            let [value, low, high] = &**operands;
            let sides = [(Comparison::Ge, low), (Comparison::Le, high)]
                .map(|(side, bound)| compare(value, side, bound, negated).unwrap_or_else(widened));
            Some(if negated { any(sides) } else { all(sides) })
        }
        Expr::InSet(value, list) => {
            predicate(value, Test::In, list.iter().filter_map(Constant::of), negated)
                .filter(|_| list.iter().all(|item| !matches!(item, Literal::Time(_))))
        }
        Expr::InArray(operands) if !negated => {
            let [element, array] = &**operands;
            constant_of(element).and_then(|it| predicate(array, Test::Contains, [it], false))
        }
        Expr::Like(value, pattern) => like(value, pattern, negated),
        Expr::IsNull(value) if negated => predicate(value, Test::In, [], true),
        _ => None,
    };
    expansion.unwrap_or_else(widened)
}

fn compare(value: &Expr, comparison: Comparison, to: &Expr, negated: bool) -> Option<Expansion> {
    let constant = constant_of(to)?;
    let test = match comparison {
        Comparison::Eq | Comparison::Ne => Test::In,
        _ if matches!(constant, Constant::Bool(_)) => return None,
        Comparison::Ge => Test::AtLeast,
        Comparison::Gt => Test::Greater,
        Comparison::Le => Test::AtMost,
        Comparison::Lt => Test::Less,
    };
    predicate(value, test, [constant], negated != (comparison == Comparison::Ne))
}

fn like(value: &Expr, pattern: &LikePattern, negated: bool) -> Option<Expansion> {
    let prefix = [Constant::text(pattern.prefix())];
    match pattern.shape() {
        LikeShape::Exact => predicate(value, Test::In, prefix, negated),
        LikeShape::Prefix => predicate(value, Test::Prefix, prefix, negated),
        LikeShape::General if negated => None,
        LikeShape::General => {
            Some(Expansion { exact: false, ..predicate(value, Test::Prefix, prefix, false)? })
        }
    }
}

fn constant_of(expr: &Expr) -> Option<Constant> {
    if let Expr::Literal(literal) = expr { Constant::of(literal) } else { None }
}

/// One predicate, if `value` is an attribute.
fn predicate(
    value: &Expr,
    test: Test,
    constants: impl IntoIterator<Item = Constant>,
    negated: bool,
) -> Option<Expansion> {
    let attribute = match value {
        Expr::Path(path) if path.steps.len() < MAX_EVENT_DEPTH => Attribute::Path(path.clone()),
        Expr::Envelope(EnvelopeName::Topic) => Attribute::Topic,
        _ => return None,
    };
    let constants = constants.into_iter().collect();
    let mut predicate = Predicate { negated, attribute, test, constants };
    sort_constants(&mut predicate);
    Some(Expansion { conjunctions: vec![vec![predicate]], exact: true })
}

fn truth(always: bool) -> Expansion {
    Expansion { conjunctions: Vec::from_iter(always.then(Vec::new)), exact: true }
}

fn widened() -> Expansion {
    Expansion { exact: false, ..truth(true) }
}

fn any(operands: impl IntoIterator<Item = Expansion>) -> Expansion {
    let mut union = truth(false);
    let mut lists = BTreeMap::<Attribute, Vec<Constant>>::new();
    for operand in operands {
        union.exact &= operand.exact;
        for mut conjunction in operand.conjunctions {
            let alone = conjunction.len() == 1;
            match conjunction.pop_if(|it| alone && it.test == Test::In && !it.negated) {
                Some(list) => lists.entry(list.attribute).or_default().extend(list.constants),
                None => union.conjunctions.push(conjunction),
            }
        }
    }
    for (attribute, list) in lists {
        let mut list =
            Predicate { negated: false, attribute, test: Test::In, constants: list.into() };
        sort_constants(&mut list);
        union.conjunctions.push(vec![list]);
    }
    union.conjunctions.sort_unstable();
    union.conjunctions.dedup();
    if union.conjunctions.first().is_some_and(Vec::is_empty) {
        union.conjunctions.truncate(1);
    }
    if union.conjunctions.len() > MAX_CONJUNCTIONS { widened() } else { union }
}

fn all(operands: impl IntoIterator<Item = Expansion>) -> Expansion {
    let (mut shared, mut choices, mut exact) = (Vec::new(), Vec::new(), true);
    for mut operand in operands {
        exact &= operand.exact;
        match operand.conjunctions.as_mut_slice() {
            [] => return truth(false),
            [only] => shared.append(only),
            _ => choices.push(operand.conjunctions),
        }
    }
    let mut product = vec![shared];
    let (mut product_bytes, mut copied_bytes) = (size_bytes(&product), 0);
    for choice in choices {
        let choice_bytes = size_bytes(&choice);
        let copies = product_bytes * (choice.len() - 1) + choice_bytes * (product.len() - 1);
        if copied_bytes + copies > MAX_COPIED_BYTES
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
        let satisfiable = conjunction.iter().all(|it| it.negated || !it.constants.is_empty());
        exact &= conjunction.len() <= MAX_PREDICATES;
        conjunction.truncate(MAX_PREDICATES);
        satisfiable
    });
    product.sort_unstable();
    product.dedup();
    Expansion { exact: exact || product.is_empty(), conjunctions: product }
}

/// Sorts a conjunction, and makes one of any neighbours that one predicate can express.
fn merge_predicates(conjunction: &mut Vec<Predicate>) {
    conjunction.sort_unstable();
    conjunction.dedup_by(|next, kept| {
        if (next.negated, &next.attribute) != (kept.negated, &kept.attribute) {
            return false;
        }
        match (kept.negated, kept.test, next.test) {
            (false, Test::In, Test::In) => kept.constants.retain(|it| next.admits(it.scalar())),
            (true, Test::In, Test::In) => kept.constants.append(&mut next.constants),
            (false, ..) if next.implies(kept) => mem::swap(kept, next),
            (false, ..) => return kept.implies(next),
            (true, ..) => return kept == next,
        }
        true
    });
    conjunction.iter_mut().for_each(sort_constants);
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
