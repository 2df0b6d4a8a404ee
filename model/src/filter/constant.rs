//! Works out the parts of an expression that do not depend on the event.

use super::ast::{Expr, LikePattern, Literal, PatternSyntax};
use super::datum::Datum;
use super::program::Program;
use super::regexp::RegexpReader;
use crate::EventRef;

impl Expr {
    /// The same with `60 * 60`, `'%' || 'fox' || '%'` and the like replaced by their values, or
    /// `None` if there is nothing to replace. A part whose value is unknown stays.
    pub fn with_constants_folded(&self) -> Option<Self> {
        let mut folded = self.contains(has_only_constants).then(|| self.clone())?;
        fold(&mut folded).then_some(folded)
    }
}

fn has_only_constants(expr: &Expr) -> bool {
    let operands = expr.operands();
    let computes = !operands.is_empty() || matches!(expr, Expr::Interval(_));
    computes && operands.iter().all(|operand| matches!(operand, Expr::Literal(_)))
}

/// Returns whether anything changed.
fn fold(expr: &mut Expr) -> bool {
    let mut has_changed = false;
    expr.operands_mut().into_iter().for_each(|operand| has_changed |= fold(operand));
    let simpler = if has_only_constants(expr) { value(expr) } else { constant_pattern(expr) };
    simpler.map(|simpler| *expr = simpler).is_some() || has_changed
}

fn value(expr: &Expr) -> Option<Expr> {
    Some(Expr::Literal(match Program::new(expr).value(EventRef::new(&[], None)) {
        Datum::Bool(truth) => Literal::Bool(truth),
        Datum::Number(number) => Literal::Number(number),
        Datum::String(text) => Literal::String(text.into()),
        Datum::Time(time) => Literal::Time(time),
        Datum::Null | Datum::Bytes(_) | Datum::Array(_) | Datum::Object(_) => return None,
    }))
}

fn constant_pattern(expr: &Expr) -> Option<Expr> {
    let Expr::ComputedPattern(syntax, operands) = expr else { return None };
    let [value, Expr::Literal(Literal::String(source))] = &**operands else { return None };
    let value = Box::new(value.clone());
    Some(match *syntax {
        PatternSyntax::Like { ignore_case, escape } => {
            Expr::Like(value, LikePattern::new(source, escape, ignore_case).ok()?.into())
        }
        PatternSyntax::Regexp => {
            Expr::Regexp(value, RegexpReader::default().read(source).ok()?.into())
        }
    })
}
