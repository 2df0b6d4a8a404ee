//! `min` and `max` of values of any type.

use std::cmp::Ordering;

use bfsiena_model::time::Reading;

use crate::scalar::Scalar;
use crate::{Aggregate, Combine, Time};

/// Keeps the value that ranks in this order to the others, as it was spelt.
pub(super) struct Extreme {
    pub order: Ordering,
    pub times: Reading,
}

impl Extreme {
    pub fn new(order: Ordering) -> Self {
        Self { order, times: Reading::default() }
    }
}

impl Aggregate<Scalar> for Extreme {
    type State = Option<Scalar>;
    type Output = Option<Scalar>;

    fn start(&self) -> Option<Scalar> {
        None
    }

    #[inline]
    fn add(&self, best: &mut Option<Scalar>, value: &Scalar, _: Time) {
        let wins = |best: &Scalar| match (value, best) {
            (Scalar::Number(_), Scalar::Number(_)) => value.cmp(best) == self.order,
            // Of two spellings of one time, the same wins whichever comes first.
            _ => value.cmp_ranked(best, &self.times).then_with(|| value.cmp(best)) == self.order,
        };
        if best.as_ref().is_none_or(wins) {
            *best = Some(value.clone());
        }
    }

    fn finish(&self, best: &Option<Scalar>) -> Option<Scalar> {
        best.clone()
    }
}

impl Combine<Scalar> for Extreme {
    fn combine(&self, best: &mut Option<Scalar>, later: &Option<Scalar>) {
        later.iter().for_each(|value| self.add(best, value, Time::START));
    }
}
