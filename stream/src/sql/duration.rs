//! Durations: `'5s'`, `INTERVAL 5 SECOND` and the like.

use std::time::Duration;

use bfsiena_model::ast::{Expr, Literal, abridge};
use bfsiena_model::time::{self, DurationError};

use super::{Lowering, Result, Span};

pub const HINT: &str = DurationError::HINT;

impl Lowering<'_> {
    /// The duration that `expr` spells, unless it is neither text nor an interval.
    pub(super) fn duration(&self, expr: &Expr, within: &Span) -> Result<Option<Duration>> {
        match expr {
            Expr::Interval(length) => Ok(Some(*length)),
            Expr::Literal(Literal::String(text)) => {
                time::duration(text).map(Some).map_err(|cause| {
                    let message = format!("'{}' is not a duration: {cause}", abridge(text));
                    self.error(within, message).with_hint(HINT)
                })
            }
            _ => Ok(None),
        }
    }
}
