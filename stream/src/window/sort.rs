//! Sorting and top-N within windows.

use std::cmp::Ordering;

use super::{Grid, Window, Windowed, slices};
use crate::{Aggregate, Chain, Combine, Keyed, Row, State, Stream, Time};

impl<T: State, C: Chain<T>> Stream<T, C> {
    /// Gives each window's values in order when it closes: all, or the first `limit`. Values that
    /// compare equal keep their order.
    pub fn sort<F>(self, window: Window, limit: Option<usize>, compare: F) -> Stream<T>
    where
        F: Fn(&T, &T) -> Ordering + Send + Sync + 'static,
    {
        let all = Keyed(self.enter("sort").fuse(|value| ((), value)));
        flatten(all.windows(window, Sorting { limit, compare }, None))
    }

    /// The same for values of equal time, such as the results that one window gave for its keys.
    pub fn rank<F>(self, limit: Option<usize>, compare: F) -> Stream<T>
    where
        F: Fn(&T, &T) -> Ordering + Send + Sync + 'static,
    {
        let mut all = Keyed(self.enter("sort").fuse(|value| ((), value)));
        let site = &mut all.0.site;
        // Only a window of this pipeline can give all its results again.
        if site.deadlines.is_empty() && site.corrections.len() == 1 {
            site.corrections[0].ask_for_all_keys();
        } else {
            site.refuses_corrections();
        }
        flatten(slices::aggregate(all, Grid::instants(), Sorting { limit, compare }, None))
    }
}

fn flatten<T: State>(sorted: Stream<Windowed<(), Vec<T>>>) -> Stream<T> {
    sorted.fuse_flat(|window| window.value).boxed()
}

struct Sorting<F> {
    limit: Option<usize>,
    compare: F,
}

impl<F> Sorting<F> {
    fn sort<T>(&self, values: &mut Vec<T>)
    where
        F: Fn(&T, &T) -> Ordering,
    {
        values.sort_by(&self.compare);
        values.truncate(self.limit.unwrap_or(usize::MAX));
    }

    /// Sorting when there are twice too many costs each value a logarithm of the limit.
    fn prune<T>(&self, values: &mut Vec<T>)
    where
        F: Fn(&T, &T) -> Ordering,
    {
        if self.limit.is_some_and(|limit| values.len() / 2 > limit) {
            self.sort(values);
        }
    }
}

impl<T: State, F: Fn(&T, &T) -> Ordering + Send + Sync + 'static> Aggregate<T> for Sorting<F> {
    type State = Vec<T>;
    type Output = Vec<T>;

    fn start(&self) -> Vec<T> {
        Vec::new()
    }

    fn add(&self, values: &mut Vec<T>, value: &T, _: Time) {
        values.push(Row::detach(value.clone()));
        self.prune(values);
    }

    fn finish(&self, values: &Vec<T>) -> Vec<T> {
        let mut values = values.clone();
        self.sort(&mut values);
        values
    }
}

impl<T: State, F: Fn(&T, &T) -> Ordering + Send + Sync + 'static> Combine<T> for Sorting<F> {
    fn combine(&self, values: &mut Vec<T>, later: &Vec<T>) {
        values.extend_from_slice(later);
        self.prune(values);
    }

    fn is_large(&self) -> bool {
        true
    }
}
