//! Walks over trees.

use super::ast::{Case, Expr, Quantified};

/// One list of every node's operands, for both kinds of reference.
macro_rules! operands {
    ($expr:expr, $iter:ident $(, $mut:tt)?) => {
        match $expr {
            Expr::Literal(_)
            | Expr::Interval(_)
            | Expr::Path(_)
            | Expr::Envelope(_)
            | Expr::Variable(_) => Vec::new(),
            Expr::And(all) | Expr::Or(all) | Expr::Call(_, all) => all.$iter().collect(),
            Expr::Not(one)
            | Expr::InSet(one, _)
            | Expr::Like(one, _)
            | Expr::Regexp(one, _)
            | Expr::IsNull(one)
            | Expr::IsMissing(one)
            | Expr::Negate(one)
            | Expr::TimeCast(one, _)
            | Expr::Cast(one, _) => vec![&$($mut)? **one],
            Expr::Compare(_, two)
            | Expr::InArray(two)
            | Expr::ComputedPattern(_, two)
            | Expr::Arithmetic(_, two)
            | Expr::Shift(_, two)
            | Expr::Concat(two) => two.$iter().collect(),
            Expr::Between(three) => three.$iter().collect(),
            Expr::InList(value, items) => {
                [&$($mut)? **value].into_iter().chain(items.$iter()).collect()
            }
            Expr::Quantified(quantified) => {
                let Quantified { array, condition, .. } = &$($mut)? **quantified;
                vec![array, condition]
            }
            Expr::Case(case) => {
                let Case { subject, branches, otherwise } = &$($mut)? **case;
                subject.$iter().chain(branches.$iter().flatten()).chain([otherwise]).collect()
            }
        }
    };
}

impl Expr {
    /// Calls `visitor` with every node, each before its operands.
    pub fn visit(&self, visitor: &mut impl FnMut(&Expr)) {
        visitor(self);
        self.operands().into_iter().for_each(|operand| operand.visit(visitor));
    }

    /// Whether `test` holds for some node.
    pub fn contains(&self, mut test: impl FnMut(&Expr) -> bool) -> bool {
        let mut found = false;
        self.visit(&mut |node| found = found || test(node));
        found
    }

    /// The nodes directly below this one, as they are written.
    pub(super) fn operands(&self) -> Vec<&Expr> {
        operands!(self, iter)
    }

    /// The nodes directly below this one, to be changed. A changed tree may break the rules of
    /// parsed ones, so print it and parse it again before use.
    pub fn operands_mut(&mut self) -> Vec<&mut Expr> {
        operands!(self, iter_mut, mut)
    }
}
