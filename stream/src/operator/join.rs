//! Joins: of two streams within an interval of time, and of a stream with a table.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Context, Keyed, Operator};
use crate::checkpoint::Role;
use crate::engine::{Bundle, Pace, Progress};
use crate::source::Deadline;
use crate::stream::Site;
use crate::time::micros;
use crate::{BoxError, Chain, Key, Row, State, Stream, Time};

#[derive(Clone, Serialize, Deserialize)]
enum Side<L, R> {
    Left(L),
    Right(R),
}

impl<K: Key, L: State, C: Chain<(K, L)>> Keyed<K, L, C> {
    /// Pairs each value with those of `right` that have its key and lie from `before` it to `after`
    /// it, both included. A pair comes as soon as both have, and has the later of their times.
    pub fn join<R: State>(
        self,
        right: Keyed<K, R, impl Chain<(K, R)>>,
        before: Duration,
        after: Duration,
    ) -> Stream<(L, R)> {
        let pairs = self.interval_join(right, -micros(before)..=micros(after), false, |_, _| true);
        pairs.fuse_flat(|(left, right)| Some((left, right?))).boxed()
    }

    /// Like [`join`](Self::join), but a value that found no partner comes with `None` once the
    /// watermark has passed the last time at which one could lie.
    pub fn left_join<R: State>(
        self,
        right: Keyed<K, R, impl Chain<(K, R)>>,
        before: Duration,
        after: Duration,
    ) -> Stream<(L, Option<R>)> {
        self.interval_join(right, -micros(before)..=micros(after), true, |_, _| true)
    }

    /// Each value, with the latest one of `table` that has its key.
    ///
    /// If both have event times, that is the latest at the value's time. If neither has and both
    /// are subscriptions, it is the latest by `$time`. Otherwise it is the latest to have arrived,
    /// and a table's files or history are read first.
    pub fn lookup<R: State>(
        mut self,
        Keyed(mut table): Keyed<K, R, impl Chain<(K, R)>>,
    ) -> Stream<(L, Option<R>)> {
        let sources = table.site.sources.clone();
        Site::enter_all("lookup", &mut [&mut self.0.site, &mut table.site]);
        table.site.holds_back();
        // That of an older window would take the place of a newer result.
        table.site.refuses_corrections();
        let is_temporal =
            [&self.0.site, &table.site].iter().all(|it| it.is_timed && it.has_chosen_time);
        let values = self.0.fuse(|(key, value)| (key, Side::Left(value))).boxed();
        let table = table.fuse(|(key, entry)| (key, Side::Right(Row::detach(entry))));
        let is_merged = !is_temporal && merge_subscriptions(&values.site, &table.site);
        if is_temporal || is_merged {
            let mut both = table.boxed().merge(vec![values]);
            both.site.is_in_time_order = false;
            let role = if is_merged { Role::Merge } else { Role::State };
            let ordered =
                Keyed(both).in_time_order_with(role, |side| matches!(side, Side::Left(_)));
            return ordered.operate_at_once(Lookup);
        }
        let mut graph = values.site.graph.lock();
        for source in sources.difference(&values.site.sources) {
            if let Some(inlet) = graph.inlets.get_mut(*source)
                && (inlet.pace == Pace::InTurn || inlet.subscription.is_some())
            {
                inlet.pace = Pace::First;
                inlet.subscription.iter().for_each(|it| it.is_looked_up.store(true, Relaxed));
            }
        }
        drop(graph);
        // Its times are not those of the values, so neither they nor its watermark play a part.
        let mut table = table
            .parallel(|Bundle { records, .. }, _| Ok(Bundle { records, progress: Progress::END }));
        let site = values.site.clone();
        table.site = Site { is_in_time_order: false, ..site.clone() };
        let mut results = Keyed(table.merge(vec![values])).operate_at_once(Lookup);
        results.site.is_in_time_order = site.is_in_time_order;
        results
    }

    /// `within_us` bounds the time from a left value to its partner.
    pub(crate) fn interval_join<R: State>(
        mut self,
        Keyed(mut right): Keyed<K, R, impl Chain<(K, R)>>,
        within_us: RangeInclusive<i64>,
        keeps_left: bool,
        is_pair: impl Fn(&L, &R) -> bool + Send + Sync + 'static,
    ) -> Stream<(L, Option<R>)> {
        Site::enter_all("join", &mut [&mut self.0.site, &mut right.site]);
        let left = self.0.fuse(|(key, value)| (key, Side::Left(Row::detach(value)))).boxed();
        let right = right.fuse(|(key, value)| (key, Side::Right(Row::detach(value)))).boxed();
        let mut both = left.merge(vec![right]);
        let (least_us, most_us) = within_us.into_inner();
        let reach_us = least_us.saturating_neg().max(most_us);
        both.site.relies_on(&Deadline::Watermark);
        both.site.lag_us = both.site.lag_us.saturating_add(reach_us);
        Keyed(both).operate(Interval { least_us, most_us, keeps_left, is_pair })
    }
}

/// Has different subscriptions without event times ordered by `$time`, if that is what these are.
fn merge_subscriptions(values: &Site, table: &Site) -> bool {
    let graph = values.graph.lock();
    let sources = values.sources.union(&table.sources);
    let all: Option<Vec<_>> =
        sources.map(|&source| graph.inlets.get(source)?.subscription.as_ref()).collect();
    let all = all.filter(|all| all.len() > 1 && !values.is_timed && !table.is_timed);
    for deadlines in all.iter().flatten() {
        deadlines.is_looked_up.store(true, Relaxed);
        deadlines.is_merged.store(true, Relaxed);
    }
    all.is_some()
}

struct Interval<F> {
    least_us: i64,
    most_us: i64,
    keeps_left: bool,
    is_pair: F,
}

/// One key's values that may yet find a partner, by their time. A left one has a mark once it has.
#[derive(Clone, Serialize, Deserialize)]
struct Waiting<L, R> {
    left: BTreeMap<Time, Vec<(L, bool)>>,
    right: BTreeMap<Time, Vec<R>>,
}

impl<F> Interval<F> {
    /// When a left value can have no more partners.
    fn left_expiry(&self, time: Time) -> Time {
        time.shifted(self.most_us.max(0)).shifted(1)
    }

    fn right_expiry(&self, time: Time) -> Time {
        time.shifted(self.least_us.saturating_neg().max(0)).shifted(1)
    }
}

impl<K: Key, L: State, R: State, F> Operator<K, Side<L, R>> for Interval<F>
where
    F: Fn(&L, &R) -> bool + Send + Sync + 'static,
{
    type State = Waiting<L, R>;
    type Output = (L, Option<R>);

    fn event(
        &self,
        cx: &mut Context<'_, K, Self::Output>,
        state: &mut Option<Self::State>,
        value: Side<L, R>,
    ) -> Result<(), BoxError> {
        let empty = || Waiting { left: BTreeMap::new(), right: BTreeMap::new() };
        let (waiting, time) = (state.get_or_insert_with(empty), cx.time());
        let mut emit = |other: Time, left: &L, right: &R| {
            let is_pair = (self.is_pair)(left, right);
            if is_pair {
                cx.meta.time = time.max(other);
                *cx.made_bytes += Row::size_of(left) + Row::size_of(right);
                cx.emit((left.clone(), Some(right.clone())));
            }
            is_pair
        };
        match value {
            Side::Left(left) => {
                let mut is_paired = false;
                let times = time.shifted(self.least_us)..=time.shifted(self.most_us);
                for (&other, values) in waiting.right.range(times) {
                    values.iter().for_each(|right| is_paired |= emit(other, &left, right));
                }
                waiting.left.entry(time).or_default().push((left, is_paired));
                cx.set_timer(self.left_expiry(time));
            }
            Side::Right(right) => {
                let [from, to] = [self.most_us, self.least_us].map(i64::saturating_neg);
                for (&other, values) in
                    waiting.left.range_mut(time.shifted(from)..=time.shifted(to))
                {
                    values.iter_mut().for_each(|(left, mark)| *mark |= emit(other, left, &right));
                }
                waiting.right.entry(time).or_default().push(right);
                cx.set_timer(self.right_expiry(time));
            }
        }
        Ok(())
    }

    fn timer(
        &self,
        cx: &mut Context<'_, K, Self::Output>,
        state: &mut Option<Self::State>,
    ) -> Result<(), BoxError> {
        let (Some(Waiting { left, right }), now) = (&mut *state, cx.time()) else { return Ok(()) };
        while let Some(first) = left.first_entry().filter(|e| self.left_expiry(*e.key()) <= now) {
            let (time, values) = first.remove_entry();
            for (value, _) in values.into_iter().filter(|(_, mark)| self.keeps_left && !mark) {
                cx.emit_summary(time.shifted(self.least_us), |_| (value, None));
            }
        }
        while let Some(first) = right.first_entry().filter(|e| self.right_expiry(*e.key()) <= now) {
            first.remove();
        }
        state.take_if(|waiting| waiting.left.is_empty() && waiting.right.is_empty());
        Ok(())
    }
}

struct Lookup;

impl<K: Key, L: State, R: State> Operator<K, Side<L, R>> for Lookup {
    type State = R;
    type Output = (L, Option<R>);

    fn event(
        &self,
        cx: &mut Context<'_, K, Self::Output>,
        latest: &mut Option<R>,
        value: Side<L, R>,
    ) -> Result<(), BoxError> {
        match value {
            Side::Left(value) => cx.emit((value, latest.clone())),
            Side::Right(entry) => *latest = Some(entry),
        }
        Ok(())
    }
}
