//! Windows by count. Rows are numbered for each key, from 0, in order of time.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::array::Array;
use super::ring::Ring;
use super::{Grid, Span, Windowed};
use crate::checkpoint::Role;
use crate::engine::{Bundle, Meta, Progress};
use crate::{Aggregate, BoxError, Combine, Context, Key, Operator, State, Stream, Time};

/// Tumbling, sliding and jumping windows, over one of two ways to keep their values.
pub struct ByCount<W>(pub Grid, pub W);

/// A way to keep the values of one key's open windows.
pub trait Keeper<T>: Send + Sync + 'static {
    type Kept: State + Default;
    type Output: Send + 'static;

    fn add(&self, kept: &mut Self::Kept, grid: &Grid, at: (i64, Time), value: &T);

    /// The result of the first open window.
    fn close(&self, kept: &mut Self::Kept, grid: &Grid, window: i64) -> Option<Self::Output>;
}

pub struct InArray<A>(pub A);
pub struct InRing<A>(pub A);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Counted<Kept> {
    rows: i64,
    /// The open windows: the number of each, and the time of its first row.
    open: VecDeque<(i64, Time)>,
    kept: Kept,
}

impl<K: Key, T, W: Keeper<T>> Operator<K, T> for ByCount<W> {
    type State = Counted<W::Kept>;
    type Output = Windowed<K, W::Output>;

    fn event(
        &self,
        cx: &mut Context<'_, K, Self::Output>,
        state: &mut Option<Self::State>,
        value: T,
    ) -> Result<(), BoxError> {
        let Self(grid, keeper) = self;
        let state = state.get_or_insert_with(|| {
            cx.set_timer(Time::END);
            Counted::default()
        });
        let newest = grid.windows_at(state.rows).last();
        if let Some(window) = newest.filter(|&window| grid.positions(window).start == state.rows) {
            state.open.push_back((window, cx.time()));
        }
        keeper.add(&mut state.kept, grid, (state.rows, cx.time()), &value);
        state.rows += 1;
        self.close(cx, state, state.rows);
        Ok(())
    }

    fn timer(
        &self,
        cx: &mut Context<'_, K, Self::Output>,
        state: &mut Option<Self::State>,
    ) -> Result<(), BoxError> {
        state.take().into_iter().for_each(|mut state| self.close(cx, &mut state, i64::MAX));
        Ok(())
    }
}

impl<W> ByCount<W> {
    fn close<K: Key, T>(
        &self,
        cx: &mut Context<'_, K, Windowed<K, W::Output>>,
        Counted { rows, open, kept }: &mut Counted<W::Kept>,
        through: i64,
    ) where
        W: Keeper<T>,
    {
        let Self(grid, keeper) = self;
        while let Some((window, since)) =
            open.pop_front_if(|(w, _)| grid.positions(*w).end <= through)
            && let Some(value) = keeper.close(kept, grid, window)
        {
            let positions = grid.positions(window);
            let span = Span::Rows(positions.start as u64..positions.end.min(*rows) as u64);
            cx.emit_window(span, since, value);
        }
    }
}

impl<T, A: Aggregate<T>> Keeper<T> for InArray<A> {
    type Kept = Array<A::State>;
    type Output = A::Output;

    fn add(&self, array: &mut Self::Kept, grid: &Grid, at: (i64, Time), value: &T) {
        array.add((grid, &self.0), at, value, 0, drop);
    }

    fn close(&self, array: &mut Self::Kept, _: &Grid, _: i64) -> Option<A::Output> {
        array.pop_if(|_| true).map(|(_, state)| self.0.finish(&state))
    }
}

impl<T, A: Combine<T>> Keeper<T> for InRing<A> {
    /// The slices that are full, and the one that is being filled.
    type Kept = (Ring<A::State>, Option<(i64, A::State)>);
    type Output = A::Output;

    fn add(&self, (ring, last): &mut Self::Kept, grid: &Grid, (row, time): (i64, Time), value: &T) {
        let Some(slice) = grid.slice_of(row) else { return };
        if let Some((start, full)) = last.take_if(|(start, _)| *start != slice) {
            ring.push(&self.0, start, full);
        }
        self.0.add(&mut last.get_or_insert_with(|| (slice, self.0.start())).1, value, time);
    }

    fn close(&self, (ring, last): &mut Self::Kept, grid: &Grid, window: i64) -> Option<A::Output> {
        last.take().into_iter().for_each(|(start, slice)| ring.push(&self.0, start, slice));
        let result = ring.result(&self.0);
        ring.drop_before(&self.0, grid.positions(window + 1).start);
        result
    }
}

/// Sessions by count. Here rows are numbered across all keys.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "K: Key, S: State")]
struct Sessions<K, S> {
    rows: u64,
    /// For each key: its first row and that row's time, its last row, and its state.
    open: HashMap<K, (u64, Time, u64, S)>,
    by_last_row: BTreeMap<u64, K>,
    meta: Meta,
    progress: Progress,
}

pub fn sessions<K: Key, T: Send + 'static, A: Aggregate<T>>(
    mut stream: Stream<(K, T)>,
    gap: u64,
    aggregate: A,
) -> Stream<Windowed<K, A::Output>> {
    let (open, by_last_row) = Default::default();
    let (meta, progress) = (Meta::UNTIMED, Progress::START);
    let sessions = Sessions { rows: 0, open, by_last_row, meta, progress };
    stream.site.holds_back();
    stream.site.is_summary = true;
    stream.ordered(Role::State, sessions, move |all, Bundle { records: input, progress }, _| {
        let mut records = Vec::new();
        all.progress.follow(progress);
        for (Meta { time, via, .. }, (key, value)) in input {
            let row = all.rows;
            let start = || (row, time, row, aggregate.start());
            let (_, _, last_row, state) = all.open.entry(key.clone()).or_insert_with(start);
            aggregate.add(state, &value, time);
            all.by_last_row.remove(&std::mem::replace(last_row, row));
            all.by_last_row.insert(row, key);
            (all.rows, all.meta.time, all.meta.via) = (row + 1, time, all.meta.via | via);
            all.close(&aggregate, all.rows.saturating_sub(gap), progress, &mut records);
        }
        if progress.has_ended() {
            all.meta.time = Time::END.shifted(-1);
            all.close(&aggregate, u64::MAX, progress, &mut records);
        }
        Ok(Bundle { records, progress: all.progress })
    })
}

impl<K: Key, S> Sessions<K, S> {
    fn close<T, A: Aggregate<T, State = S>>(
        &mut self,
        aggregate: &A,
        before_row: u64,
        input: Progress,
        results: &mut Vec<(Meta, Windowed<K, A::Output>)>,
    ) {
        for (_, key) in self.by_last_row.extract_if(..before_row, |_, _| true) {
            let Some((first, since, last, state)) = self.open.remove(&key) else { continue };
            let (span, is_partial) =
                (Span::Rows(first..last + 1), input.lacks(since..self.meta.time));
            let meta = Meta { is_partial, ..self.meta };
            self.progress.note(meta);
            let value = aggregate.finish(&state);
            results.push((meta, Windowed { key, span, value, is_partial, is_correction: false }));
        }
    }
}
