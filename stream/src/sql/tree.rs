//! Takes trees apart and puts them together.

use std::collections::HashSet;

use bfsiena_model::ast::{AttributePath, CastType, Expr, Literal, SmolStr, Spanned, Step};

use super::{Result, Span, unused};

pub fn at(span: &Span, expr: Expr) -> Spanned {
    Spanned { expr, span: span.clone() }
}

pub fn path(name: &str, steps: &[Step]) -> Expr {
    Expr::Path(AttributePath { name: name.into(), steps: steps.into() })
}

/// The name of a path that has no steps.
pub fn bare_name(expr: &Expr) -> Option<&SmolStr> {
    match expr {
        Expr::Path(path) if path.steps.is_empty() => Some(&path.name),
        _ => None,
    }
}

/// The name with which a path ends.
pub fn last_name(expr: &Expr) -> Option<&SmolStr> {
    let Expr::Path(path) = expr else { return None };
    match path.steps.last() {
        None => Some(&path.name),
        Some(Step::Name(name)) => Some(name),
        Some(Step::Index(_)) => None,
    }
}

/// What `steps` reach from `parent`, if a path can say so.
pub fn descend(parent: &Expr, steps: &[Step]) -> Option<Expr> {
    match parent {
        _ if steps.is_empty() => Some(parent.clone()),
        Expr::Path(parent) => Some(path(&parent.name, &[&parent.steps, steps].concat())),
        _ => None,
    }
}

/// Whether some path starts with `name`.
pub fn mentions(expr: &Expr, name: &str) -> bool {
    expr.contains(|node| matches!(node, Expr::Path(path) if path.name == name))
}

pub fn whole_number(expr: &Expr) -> Option<u64> {
    let Expr::Literal(Literal::Number(number)) = expr else { return None };
    number.as_integer()?.try_into().ok()
}

pub fn without_time_cast(mut expr: &Expr) -> &Expr {
    while let Expr::Cast(value, CastType::Time) = expr {
        expr = value;
    }
    expr
}

/// Puts what `replacement` gives in place of each outermost node for which it gives something.
pub fn replace(
    expr: &mut Expr,
    replacement: &mut impl FnMut(&Expr) -> Result<Option<Expr>>,
) -> Result<()> {
    if let Some(new) = replacement(expr)? {
        *expr = new;
        return Ok(());
    }
    expr.operands_mut().into_iter().try_for_each(|operand| replace(operand, replacement))
}

/// Calls `change` with every node, each after its operands.
pub fn edit(expr: &mut Expr, change: &mut impl FnMut(&mut Expr)) {
    expr.operands_mut().into_iter().for_each(|operand| edit(operand, change));
    change(expr);
}

/// The operands of `AND`. Each has the place of the whole.
pub fn conjuncts(condition: Spanned) -> Vec<Spanned> {
    match condition.expr {
        Expr::And(all) => all.into_iter().map(|expr| at(&condition.span, expr)).collect(),
        _ => vec![condition],
    }
}

pub fn conjunction(conditions: &[Spanned]) -> Option<Spanned> {
    match conditions {
        [] => None,
        [only] => Some(only.clone()),
        [first, ..] => {
            let all = conditions.iter().map(|condition| condition.expr.clone());
            Some(at(&first.span, Expr::And(all.collect())))
        }
    }
}

/// Renames the variables that would hide an attribute in print, as `i` does in
/// `ANY i IN e.items SATISFIES i = e.i END` once the alias is gone.
pub fn without_capture(mut expr: Expr) -> Expr {
    edit(&mut expr, &mut |node| {
        let Expr::Quantified(quantified) = node else { return };
        let old = quantified.variable.clone();
        if !mentions(&quantified.condition, &old) {
            return;
        }
        let mut taken = HashSet::new();
        quantified.condition.visit(&mut |node| match node {
            Expr::Path(path) => taken.extend([path.name.clone()]),
            Expr::Variable(path) => taken.extend([path.name.clone()]),
            Expr::Quantified(inner) => taken.extend([inner.variable.clone()]),
            _ => {}
        });
        let new = SmolStr::from(unused(&old, |name| taken.contains(name)));
        edit(node, &mut |node| match node {
            Expr::Variable(path) if path.name == old => path.name = new.clone(),
            Expr::Quantified(inner) if inner.variable == old => inner.variable = new.clone(),
            _ => {}
        });
    });
    expr
}
