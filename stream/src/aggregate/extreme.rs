//! The least and the greatest value.

use std::cmp::Ordering;

use super::input::Of;
use super::{Aggregate, Combine, Nullable};
use crate::{State, Time};

/// The least value, or NaN if there was one.
pub fn min<T, V: State + PartialOrd, R: Nullable<Value = V>>(
    value: impl Fn(&T) -> R + Send + Sync + 'static,
) -> impl Combine<T, Output = Option<V>> {
    Of(Extreme(Ordering::Less), value)
}

/// The greatest value, or NaN if there was one.
pub fn max<T, V: State + PartialOrd, R: Nullable<Value = V>>(
    value: impl Fn(&T) -> R + Send + Sync + 'static,
) -> impl Combine<T, Output = Option<V>> {
    Of(Extreme(Ordering::Greater), value)
}

/// Keeps the value that stands in this order to the others.
struct Extreme(Ordering);

impl<V: State + PartialOrd> Aggregate<V> for Extreme {
    type State = Option<V>;
    type Output = Option<V>;

    fn start(&self) -> Option<V> {
        None
    }

    #[inline]
    fn add(&self, best: &mut Option<V>, value: &V, _: Time) {
        let wins = best.as_ref().is_none_or(|best| match value.partial_cmp(best) {
            Some(order) => order == self.0,
            // One of the two is NaN, which must win wherever it comes in the stream.
            None => value.partial_cmp(value).is_none(),
        });
        if wins {
            *best = Some(value.clone());
        }
    }

    fn finish(&self, best: &Option<V>) -> Option<V> {
        best.clone()
    }
}

impl<V: State + PartialOrd> Combine<V> for Extreme {
    fn combine(&self, best: &mut Option<V>, later: &Option<V>) {
        if let Some(value) = later {
            self.add(best, value, Time::START);
        }
    }
}
