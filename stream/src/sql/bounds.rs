//! Finds the conditions that bound the times of a join.

use bfsiena_model::FilterError;
use bfsiena_model::ast::{Comparison, Expr, Literal, Operator, Spanned};

use super::{Lowering, Result, Span, duration, tree};
use crate::time::micros;

/// How far apart the events of a pair can be.
pub struct Bounds {
    /// The time of each side, in terms of a pair.
    pub times: [Expr; 2],
    /// The least and the most microseconds from the left time to the right one.
    pub within_us: [i64; 2],
}

/// `right_time comparison left_time + offset_us`.
struct Bound {
    times: [Expr; 2],
    comparison: Comparison,
    offset_us: i64,
    has_duration: bool,
}

impl Lowering<'_> {
    /// Takes the bounds out of `conditions`. The times are the first two values that are compared
    /// across the sides with a duration between them.
    pub(super) fn bounds(&self, conditions: &mut Vec<Spanned>, span: &Span) -> Result<Bounds> {
        *conditions = conditions.drain(..).flat_map(|it| self.split_between(it)).collect();
        let found: Vec<_> = conditions.iter().map(|it| self.bound(it)).collect::<Result<_>>()?;
        let Some(first) = found.iter().flatten().find(|bound| bound.has_duration) else {
            return Err(self.unbounded(conditions, span, "needs bounds on the times of its sides"));
        };
        let times = first.times.clone();
        let (mut least, mut most) = (None::<i64>, None::<i64>);
        let mut found = found.iter();
        conditions.retain(|_| {
            let bound = found.next().and_then(Option::as_ref).filter(|it| it.times == times);
            let Some(&Bound { comparison, offset_us, .. }) = bound else { return true };
            if !matches!(comparison, Comparison::Lt | Comparison::Le) {
                least = least.max(Some(offset_us + i64::from(comparison == Comparison::Gt)));
            }
            if !matches!(comparison, Comparison::Gt | Comparison::Ge) {
                let limit = offset_us - i64::from(comparison == Comparison::Lt);
                most = Some(most.map_or(limit, |most| most.min(limit)));
            }
            false
        });
        match (least, most) {
            (Some(least), Some(most)) if least <= most => {
                Ok(Bounds { times, within_us: [least, most] })
            }
            (Some(_), Some(_)) => Err(self.error(span, "no time lies within the join's bounds")),
            (None, _) => Err(self.unbounded(conditions, span, "needs a lower bound on time too")),
            (_, None) => Err(self.unbounded(conditions, span, "needs an upper bound on time too")),
        }
    }

    fn split_between(&self, condition: Spanned) -> Vec<Spanned> {
        let Expr::Between(operands) = &condition.expr else { return vec![condition] };
        if self.scope.side_of(&condition.expr).is_some() {
            return vec![condition];
        }
        let [value, low, high] = &**operands;
        let compare = |(comparison, limit): (_, &Expr)| {
            let sides = Box::new([value.clone(), limit.clone()]);
            tree::at(&condition.span, Expr::Compare(comparison, sides))
        };
        [(Comparison::Ge, low), (Comparison::Le, high)].map(compare).into()
    }

    fn bound(&self, condition: &Spanned) -> Result<Option<Bound>> {
        let Some((comparison, [left, right])) = self.across(&condition.expr) else {
            return Ok(None);
        };
        let (left, left_us) = self.shifted(left, &condition.span)?;
        let (right, right_us) = self.shifted(right, &condition.span)?;
        Ok((comparison != Comparison::Ne).then(|| Bound {
            times: [left.clone(), right.clone()],
            comparison: comparison.mirrored(),
            offset_us: left_us.unwrap_or(0) - right_us.unwrap_or(0),
            has_duration: left_us.or(right_us).is_some(),
        }))
    }

    /// A comparison of a value of the left side with one of the right, turned that way round.
    pub(super) fn across<'e>(&self, condition: &'e Expr) -> Option<(Comparison, [&'e Expr; 2])> {
        let Expr::Compare(comparison, operands) = condition else { return None };
        let [first, second] = &**operands;
        match (self.scope.side_of(first)?, self.scope.side_of(second)?) {
            (0, 1) => Some((*comparison, [first, second])),
            (1, 0) => Some((comparison.mirrored(), [second, first])),
            _ => None,
        }
    }

    /// A time, and the sum of the durations that are added to it. The sum cannot overflow: the
    /// depth of a tree and the length of a duration are both bounded.
    fn shifted<'e>(&self, expr: &'e Expr, span: &Span) -> Result<(&'e Expr, Option<i64>)> {
        let expr = tree::without_time_cast(expr);
        let readings = match expr {
            Expr::Arithmetic(Operator::Add, both) | Expr::Shift(Operator::Add, both) => {
                vec![(&both[0], 1, &both[1]), (&both[1], 1, &both[0])]
            }
            Expr::Arithmetic(Operator::Subtract, both) | Expr::Shift(Operator::Subtract, both) => {
                vec![(&both[0], -1, &both[1])]
            }
            _ => Vec::new(),
        };
        for (time, sign, shift) in readings {
            if let Some(shift) = self.duration(shift, span)? {
                let (time, shift_us) = self.shifted(time, span)?;
                return Ok((time, Some(shift_us.unwrap_or(0) + sign * micros(shift))));
            }
        }
        Ok((expr, None))
    }

    fn unbounded(&self, conditions: &[Spanned], span: &Span, complaint: &str) -> FilterError {
        let adds_number = |expr: &Expr| {
            matches!(tree::without_time_cast(expr), Expr::Arithmetic(Operator::Add | Operator::Subtract, both)
                if matches!(both[1], Expr::Literal(Literal::Number(_))))
        };
        let has_number = |condition: &&Spanned| {
            self.across(&condition.expr).is_some_and(|(_, both)| both.into_iter().any(adds_number))
        };
        if let Some(condition) = conditions.iter().find(has_number) {
            let error = self.error(&condition.span, "a bound of the join is a number with no unit");
            return error.with_hint(duration::HINT);
        }
        let (a, b) = (&self.scope.aliases[0], &self.scope.aliases[1]);
        self.error(span, format!("the join {complaint}")).with_hint(format!(
            "without both it would keep events for ever; write `ON .. AND {b}.t BETWEEN {a}.t AND \
             {a}.t + INTERVAL 5 MINUTE`"
        ))
    }
}
