//! Time windows of an aggregate that combines. Any worker sums a bundle up by slice and key; the
//! sums are then merged in order, and a window's result is made of its slices. A sum for a window
//! that has closed brings the result again, as a correction.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bfsiena_model::Marks;
use bytesize::ByteSize;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::closed::Closed;
use super::open::{Open, Sums, add_to};
use super::ring::Ring;
use super::stale::Stale;
use super::{Grid, Span, Windowed};
use crate::engine::{Epoch, Meta, Progress, Via};
use crate::source::{Corrections, Deadline};
use crate::{BoxError, Chain, Combine, Key, Keyed, ReportKind, State, Stream, Time};

/// Windows that are due wait for the next epoch once this one has so many results. At the end of
/// the input nothing new is queuing up behind them, so the bundles can be small.
const MAX_RESULTS: usize = 1 << 17;
const MAX_RESULTS_AT_END: usize = 1 << 13;
/// Closed windows may take this part of the state limit, and no more than that.
const STATE_PER_CLOSED: u64 = 4;
const MAX_CLOSED_BYTES: u64 = 256 << 20;

/// The state, as it is stored.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "K: Key, S: State")]
struct Slices<K, S> {
    open: BTreeMap<i64, Sums<K, S>>,
    rings: BTreeMap<K, Ring<S>>,
    next_window: i64,
    via: Via,
    progress: Progress,
    /// `None` in a checkpoint that has no record of them.
    #[serde(default = "Option::default")]
    closed: Option<Closed<K, S>>,
    /// The first window that has given results while events were held up.
    #[serde(default)]
    first_held_up: Option<i64>,
    /// When the last window that has a value ends.
    #[serde(default = "Time::start")]
    last_end: Time,
    /// Of the grid whose slices these are. A plan does not know it of a window in Rust.
    #[serde(default)]
    size_and_advance: Option<[i64; 2]>,
    #[serde(default = "Stale::default")]
    stale: Stale<K>,
}

/// What a worker makes of a bundle.
struct Summed<K, S> {
    sums: HashMap<(i64, K), S>,
    /// Of values that are corrections themselves.
    replacements: BTreeMap<i64, Sums<K, S>>,
    via: Via,
    progress: Progress,
}

/// The operator at work on one bundle.
struct Turn<'a, K, T, A: Combine<T>> {
    grid: &'a Grid,
    aggregate: &'a A,
    corrections: &'a Corrections,
    open: Open<K, A::State>,
    closed: &'a mut Closed<K, A::State>,
    stale: &'a mut Stale<K>,
    first_held_up: &'a mut Option<i64>,
    /// The first window that had not closed before this bundle.
    first_open: i64,
    via: Via,
    input: Progress,
    output: &'a mut Progress,
    results: Vec<(Meta, Windowed<K, A::Output>)>,
}

/// With a `default_key`, a whole input has a result for it even if it is empty. Corrections may
/// reach it only where those of each slice come together, and stand for all its values.
pub fn aggregate<K: Key, T: Send + 'static, A: Combine<T>>(
    Keyed(mut stream): Keyed<K, T, impl Chain<(K, T)>>,
    grid: Grid,
    aggregate: A,
    default_key: Option<K>,
) -> Stream<Windowed<K, A::Output>> {
    let corrections = Arc::<Corrections>::default();
    stream.site.relies_on(&Deadline::Windows(grid.clone(), corrections.clone()));
    let Stream { mut site, tap } = stream;
    (site.is_in_time_order, site.lag_us) = (true, site.lag_us.saturating_add(grid.longest_us()));
    let is_corrected = !site.corrections.is_empty();
    site.corrections.push(corrections.clone());
    let (results, outlet) = site.summary_outlet();
    site.holds_back();
    let (mut graph, node) = (site.graph.lock(), site.port.node);
    let (slot, shared) = (graph.slot(), Arc::new((grid, aggregate)));

    let for_workers = shared.clone();
    graph.parallel(node, move |epoch| {
        let (grid, aggregate) = &*for_workers;
        let (mut sums, mut via) = (HashMap::default(), 0);
        let mut replacements = BTreeMap::<_, Sums<_, _>>::new();
        let progress = tap.each(epoch.take(tap.slot), |meta, (key, value)| {
            let Some(slice) = grid.slice_of(grid.position(meta.time)) else { return };
            let start = || aggregate.start();
            let sum = match is_corrected && meta.is_correction {
                false => sums.entry((slice, key)).or_insert_with(start),
                true => replacements.entry(slice).or_default().entry(key).or_insert_with(start),
            };
            aggregate.add(sum, &value, meta.time);
            via |= meta.via;
        });
        epoch.put(slot, Summed { sums, replacements, via, progress });
        Ok(())
    });

    let (grid, aggregate) = &*shared;
    let default = default_key.filter(|_| grid.is_whole()).map(|key| (key, aggregate.start()));
    let slices = Slices {
        open: default.map(|default| (0, HashMap::from_iter([default]))).into_iter().collect(),
        rings: BTreeMap::new(),
        next_window: i64::MIN,
        via: 0,
        progress: Progress::START,
        closed: Some(Closed::from(i64::MIN)),
        first_held_up: None,
        last_end: Time::START,
        size_and_advance: Some(grid.size_and_advance()),
        stale: Stale::default(),
    };
    let mut has_warned = false;
    graph.stateful(node, slices, move |slices, epoch| {
        let (grid, aggregate) = &*shared;
        let summed: Summed<_, _> = epoch.take(slot);
        let (taken, settled_until) = (summed.sums.len(), summed.progress.settled_until);
        let results = slices.take(grid, aggregate, &corrections, summed, epoch)?;
        if let Some(closed) = slices.closed.as_mut().filter(|_| slices.stale.is_empty()) {
            let room = MAX_CLOSED_BYTES.min(epoch.state_limit / STATE_PER_CLOSED);
            if closed.trim(grid, settled_until, room) && !std::mem::replace(&mut has_warned, true) {
                let message = "so late events correct only the newest";
                let message = format!("closed windows fill {}, {message}", ByteSize(room));
                epoch.report(ReportKind::Warning, message);
            }
            corrections.set_floor(closed.floor);
        }
        let records = taken.max(results.len());
        outlet.put(epoch, slices.progress.after(results));
        Ok(records)
    });
    results
}

type Results<K, V> = Vec<(Meta, Windowed<K, V>)>;

impl<K: Key, S: State> Slices<K, S> {
    fn take<T, A: Combine<T, State = S>>(
        &mut self,
        grid: &Grid,
        aggregate: &A,
        corrections: &Corrections,
        Summed { sums, replacements, via, progress: input }: Summed<K, S>,
        epoch: &mut Epoch,
    ) -> Result<Results<K, A::Output>, BoxError> {
        if *self.size_and_advance.get_or_insert(grid.size_and_advance()) != grid.size_and_advance()
        {
            return Err("its checkpoint is of windows of another size; use a new folder".into());
        }
        let closed_until = self.progress.watermark;
        let first_open = grid.first_open(closed_until);
        self.via |= via;
        // Behind it, late events come only as corrections.
        self.progress.follow(Progress { settled_until: Time::END, ..input });
        let (slices, rings) = (std::mem::take(&mut self.open), std::mem::take(&mut self.rings));
        let mut turn = Turn {
            grid,
            aggregate,
            corrections,
            open: Open { slices, rings, next_window: self.next_window },
            closed: self.closed.get_or_insert(Closed::from(grid.positions(first_open - 1).end)),
            stale: &mut self.stale,
            first_held_up: &mut self.first_held_up,
            first_open,
            via: self.via,
            input,
            output: &mut self.progress,
            results: Vec::new(),
        };
        turn.replace(replacements);
        turn.merge(sums, epoch)?;
        turn.correct();
        if let Some((&newest, _)) = turn.open.slices.last_key_value() {
            self.last_end = self.last_end.max(grid.last_end(newest));
        }
        if turn.stale.is_empty() {
            turn.close(epoch)?;
        } else {
            turn.output.watermark = closed_until;
            epoch.has_backlog = true;
        }
        let Turn { open, results, .. } = turn;
        if let Some(first) = open.first(grid) {
            epoch.wait_until(self.last_end.max(grid.times(first).end));
        }
        (self.open, self.rings, self.next_window) = (open.slices, open.rings, open.next_window);
        self.progress.watermark = self.progress.watermark.max(closed_until);
        Ok(results)
    }
}

impl<K: Key, T, A: Combine<T>> Turn<'_, K, T, A> {
    /// Gives results for values that replace all that their slices had.
    fn replace(&mut self, slices: BTreeMap<i64, Sums<K, A::State>>) {
        let mut again = Open { slices, rings: BTreeMap::new(), next_window: i64::MIN };
        while let Some(window) = again.first(self.grid) {
            self.give(&mut again, window, true, |_| true);
        }
    }

    /// Adds the sums to their slices, and notes which results of closed windows they change.
    fn merge(
        &mut self,
        sums: HashMap<(i64, K), A::State>,
        epoch: &mut Epoch,
    ) -> Result<(), BoxError> {
        let Self { grid, aggregate, .. } = *self;
        let passed = grid.positions(self.first_open - 1).end;
        let mut late = BTreeMap::<_, Sums<_, _>>::new();
        for ((slice, key), sum) in sums {
            let slices = if slice < passed { &mut late } else { &mut self.open.slices };
            add_to(slices.entry(slice).or_default(), aggregate, key, sum);
        }
        let mut in_rings = BTreeSet::new();
        for (slice, sums) in late {
            let first = grid.windows_at(slice).start;
            if grid.positions(first).start < self.closed.floor {
                // The clock let them pass before it had heard that the window was forgotten.
                let span = Span::Time(grid.times(first));
                let message = || format!("events for {span} came too late to correct it");
                epoch.tally(ReportKind::Late, sums.len() as u64, message);
                continue;
            }
            self.stale.change(grid, slice, sums.keys().cloned());
            if grid.windows_at(slice).end > self.first_open {
                in_rings.extend(sums.keys().cloned());
            }
            self.closed.add(aggregate, slice, sums)?;
        }
        for key in in_rings {
            let ring = self.closed.ring(aggregate, grid.positions(self.first_open).start, &key);
            self.open.rings.extend(ring.map(|ring| (key, ring)));
            self.open.next_window = self.first_open;
        }
        Ok(())
    }

    /// Gives again the results that have changed, and those that have turned out to be whole, as
    /// far as they fit into a bundle.
    fn correct(&mut self) {
        let Self { grid, input, .. } = *self;
        if let Some(first) = self.first_held_up.take_if(|_| !input.is_held_up) {
            self.stale.heal(first);
        }
        if self.stale.is_empty() {
            return;
        }
        let stale = std::mem::take(self.stale);
        let has_all_keys = self.corrections.needs_all_keys();
        let mut again = self.closed.reopen(grid, &stale, has_all_keys);
        let end = stale.end(grid).min(self.first_open);
        while let Some(window) = again.first(grid).filter(|&window| window < end) {
            if self.results.len() >= MAX_RESULTS {
                *self.stale = Stale { next_window: window, ..stale };
                return;
            }
            let positions = grid.positions(window);
            let is_healed = stale.first_healed.is_some_and(|first| window >= first)
                && positions.start >= self.closed.floor
                && !input.lacks(grid.times(window));
            let changed: Vec<_> = stale.changes.range(positions).map(|(_, keys)| keys).collect();
            let is_wanted = |key: &K| {
                is_healed || changed.iter().any(|keys| has_all_keys || keys.contains(key))
            };
            self.give(&mut again, window, true, is_wanted);
        }
    }

    /// Gives the results that are due.
    fn close(&mut self, epoch: &mut Epoch) -> Result<(), BoxError> {
        let Self { grid, aggregate, input, .. } = *self;
        let limit = if input.has_ended() { MAX_RESULTS_AT_END } else { MAX_RESULTS };
        let empty = Open { slices: BTreeMap::new(), rings: BTreeMap::new(), next_window: 0 };
        let mut open = std::mem::replace(&mut self.open, empty);
        open.warm_rings(grid, input.watermark);
        while let Some(window) = open.first(grid)
            && let end = grid.times(window).end
            && end <= input.watermark
        {
            if self.results.len() >= limit {
                self.output.watermark = end.shifted(-1);
                epoch.has_backlog = true;
                break;
            }
            for (&start, sums) in open.new_in(grid, window) {
                if !input.has_ended() && grid.last_end(start) > input.settled_until {
                    self.closed.add(aggregate, start, sums.clone())?;
                } else {
                    self.closed.floor = self.closed.floor.max(start + 1);
                }
            }
            self.give(&mut open, window, false, |_| true);
        }
        self.open = open;
        Ok(())
    }

    /// Closes the first window of `slices`, and gives the results of the keys that are wanted.
    fn give(
        &mut self,
        slices: &mut Open<K, A::State>,
        window: i64,
        is_correction: bool,
        is_wanted: impl Fn(&K) -> bool,
    ) {
        let times = self.grid.times(window);
        let is_lacking = self.input.lacks(times.clone());
        let is_partial = is_lacking || self.input.is_held_up;
        let meta = Meta::new(times.end.shifted(-1), self.via, Marks { is_partial, is_correction });
        let span = if self.grid.is_whole() { Span::Whole } else { Span::Time(times) };
        let count = self.results.len();
        slices.close(self.grid, self.aggregate, window, is_wanted, |key, value| {
            let span = span.clone();
            self.results.push((meta, Windowed { key, span, value, is_partial, is_correction }));
        });
        if is_lacking {
            self.output.note(meta);
        } else if is_partial && self.results.len() > count && self.input.settled_until < Time::END {
            *self.first_held_up =
                Some(self.first_held_up.map_or(window, |first| first.min(window)));
        }
    }
}
