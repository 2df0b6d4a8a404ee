//! Runs a keyed operator on several cores.
//!
//! Keys are divided among partitions, each an ordered step of its own. An epoch passes them one
//! after another with the next epoch close behind, so they all work at once. What they emit is
//! then put back in the order that a single partition would have given.

use std::collections::{BTreeSet, VecDeque};
use std::hash::BuildHasher;
use std::sync::Arc;

use bfsiena_model::Marks;
use foldhash::HashMap;
use foldhash::quality::FixedState;
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Context, Keyed, Operator};
use crate::engine::{Bundle, Epoch, Meta, Progress, Stateful, Via, over_limit};
use crate::{BoxError, Chain, Key, ReportKind, State, Stream, Time};

const PARTITIONS: usize = 8;
/// A partition of a join that has made this much in one epoch leaves the rest for the next.
const MAX_MADE_BYTES: usize = 2 << 20;

/// One epoch's work for all partitions.
struct Round<K, T, O> {
    /// For each partition, its records with their places in the bundle.
    shares: [Vec<(usize, Meta, K, T)>; PARTITIONS],
    /// The times of all records, if they are in order. Timers then fall due between them.
    times: Option<Vec<Time>>,
    count: usize,
    input: Progress,
    /// How far all partitions have come.
    watermark: Time,
    emitted: Vec<(Cause<K>, Meta, O)>,
}

/// What made a result, at a place in the bundle.
type Cause<K> = (usize, Call<K>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Call<K> {
    /// It fell due before the record at that place.
    Timer(Time, K),
    Event,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "K: Key, T: State, S: State")]
struct Partition<K, T, S> {
    /// Never `None` between calls.
    #[serde(deserialize_with = "all_some")]
    states: HashMap<K, Option<S>>,
    timers: BTreeSet<(Time, K)>,
    via: Via,
    /// No result may be earlier than this.
    reached: Time,
    /// The records that it has not got to.
    #[serde(default = "VecDeque::new")]
    backlog: VecDeque<(Meta, K, T)>,
}

/// One partition at work on one round.
struct Turn<'a, K, T, O: Operator<K, T>> {
    operator: &'a O,
    partition: &'a mut Partition<K, T, O::State>,
    round: &'a mut Round<K, T, O::Output>,
    /// The place after the last record that it has taken.
    place: usize,
    emitted: Vec<(Meta, O::Output)>,
    state_limit: u64,
    calls: usize,
    shed: u64,
    made_bytes: usize,
}

impl<K: Key, T: State, C: Chain<(K, T)>> Keyed<K, T, C> {
    /// Gives an operator the values as they come. Timers fall due by the watermark, and if the
    /// values are in order, by their times too.
    pub(crate) fn operate<O: Operator<K, T>>(mut self, operator: O) -> Stream<O::Output> {
        self.0.site.holds_back();
        self.0.site.refuses_corrections();
        self.0.site.is_summary = true;
        self.operate_at_once(operator)
    }

    /// The same for an operator that passes each value on or drops it, and so loses none with its
    /// state.
    pub(super) fn operate_at_once<O: Operator<K, T>>(self, operator: O) -> Stream<O::Output> {
        let Self(Stream { site, tap }) = self;
        let ((results, outlet), operator) = (site.outlet(), Arc::new(operator));
        let (mut graph, node, is_in_order) =
            (site.graph.lock(), site.port.node, site.is_in_time_order);
        let slot = graph.slot::<Round<K, T, O::Output>>();

        graph.parallel(node, move |epoch| {
            let mut shares: [Vec<_>; PARTITIONS] = Default::default();
            let (mut times, mut count) = (is_in_order.then(Vec::new), 0);
            let input = tap.each(epoch.take(tap.slot), |meta, (key, value)| {
                shares[partition_of(&key)].push((count, meta, key, value));
                times.iter_mut().for_each(|times| times.push(meta.time));
                count += 1;
            });
            let watermark = input.watermark;
            epoch.put(slot, Round { shares, times, count, input, watermark, emitted: Vec::new() });
            Ok(())
        });
        let strays = Arc::new(Mutex::new(std::array::from_fn(|_| Partition::new())));
        for number in 0..PARTITIONS {
            let (operator, strays) = (operator.clone(), strays.clone());
            let run = move |partition: &mut Partition<K, T, O::State>, epoch: &mut Epoch| {
                let mut round = epoch.take(slot);
                let calls = partition.take_turn(&*operator, &mut round, number, epoch)?;
                epoch.put(slot, round);
                Ok(calls)
            };
            let step = Stateful::new(graph.vertices[node].meter.clone(), Partition::new(), run);
            graph.ordered(node, step.exchanging(move |own| own.trade(number, &mut strays.lock())));
        }
        let (is_by_arrival, mut latest) = (is_in_order && !site.is_timed, Time::START);
        // Doubt never recedes, so what passes it on is a step with a state.
        graph.stateful(node, Progress::START, move |progress, epoch| {
            let Round { mut emitted, input, watermark, .. } = epoch.take(slot);
            emitted.sort_by(|(a, ..), (b, ..)| a.cmp(b));
            progress.follow(Progress { watermark, ..input });
            for (_, meta, _) in &mut emitted {
                // What comes of a backlog arrives now, so that times of arrival stay in order.
                if is_by_arrival {
                    latest = latest.max(meta.time);
                    meta.time = latest;
                }
                progress.note(*meta);
            }
            let records = emitted.into_iter().map(|(_, meta, value)| (meta, value)).collect();
            outlet.put(epoch, Bundle { records, progress: *progress });
            Ok(0)
        });
        results
    }
}

impl<K: Key, T, S> Partition<K, T, S> {
    fn new() -> Self {
        let (states, timers, backlog) = Default::default();
        Self { states, timers, via: 0, reached: Time::START, backlog }
    }

    /// Gives up the keys that belong elsewhere, and takes those that others have given up. A
    /// checkpoint may be from a build with another hash.
    fn trade(&mut self, number: usize, strays: &mut [Self; PARTITIONS]) {
        for (key, state) in self.states.extract_if(|key, _| partition_of(key) != number) {
            let home = &mut strays[partition_of(&key)];
            home.via |= self.via;
            home.states.insert(key, state);
        }
        for timer in self.timers.extract_if(.., |(_, key)| partition_of(key) != number) {
            strays[partition_of(&timer.1)].timers.insert(timer);
        }
        for record in std::mem::take(&mut self.backlog) {
            strays[partition_of(&record.1)].backlog.push_back(record);
        }
        let Self { states, timers, via, backlog, .. } =
            std::mem::replace(&mut strays[number], Self::new());
        self.backlog = backlog;
        self.states.extend(states);
        self.timers.extend(timers);
        self.via |= via;
    }

    /// Returns the number of calls.
    fn take_turn<O: Operator<K, T, State = S>>(
        &mut self,
        operator: &O,
        round: &mut Round<K, T, O::Output>,
        number: usize,
        epoch: &mut Epoch,
    ) -> Result<usize, BoxError> {
        let mut share = std::mem::take(&mut round.shares[number]).into_iter();
        let (is_in_order, input) = (round.times.is_some(), round.input);
        let last_time = round.times.as_ref().and_then(|times| times.last().copied());
        let mut turn = Turn {
            operator,
            partition: self,
            round,
            place: 0,
            emitted: Vec::new(),
            state_limit: epoch.state_limit,
            calls: 0,
            shed: 0,
            made_bytes: 0,
        };
        while turn.made_bytes < MAX_MADE_BYTES {
            let waiting = turn.partition.backlog.pop_front();
            let waiting = waiting.map(|(meta, key, value)| (0, meta, key, value));
            let Some((place, meta, key, value)) = waiting.or_else(|| share.next()) else { break };
            if is_in_order {
                turn.fire(meta.time, false)?;
                turn.partition.reached = meta.time;
            }
            (turn.place, turn.partition.via) = (place + 1, turn.partition.via | meta.via);
            turn.call((place, Call::Event), key, meta, Time::START, |cx, state| {
                operator.event(cx, state, value)
            })?;
        }
        turn.partition.backlog.extend(share.map(|(_, meta, key, value)| (meta, key, value)));
        if turn.partition.backlog.is_empty() {
            last_time.map_or(Ok(()), |time| turn.fire(time, false))?;
            turn.fire(input.watermark, input.has_ended())?;
            turn.partition.reached = turn.partition.reached.max(input.watermark);
        } else {
            turn.round.watermark = turn.round.watermark.min(turn.partition.reached);
            epoch.has_backlog = true;
        }
        let Turn { calls, shed, .. } = turn;
        // The last timer may be one for the end of the input.
        let pending = self.timers.first().into_iter().chain(self.timers.last());
        pending.for_each(|&(time, _)| epoch.wait_until(time));
        if shed > 0 {
            epoch.tally(ReportKind::Shed, shed, || "an event was over the rate".into());
        }
        Ok(calls)
    }
}

impl<K: Key, T, O: Operator<K, T>> Turn<'_, K, T, O> {
    /// Calls the timers through this time.
    fn fire(&mut self, through: Time, is_last: bool) -> Result<(), BoxError> {
        while self.partition.timers.first().is_some_and(|(time, _)| *time <= through)
            && let Some((time, key)) = self.partition.timers.pop_first()
        {
            let Round { times, count, .. } = &*self.round;
            let place = times.as_ref().map_or(*count, |times| times.partition_point(|&t| t < time));
            // A window's result belongs to the window, which ends just before its timer.
            let Partition { via, reached, .. } = *self.partition;
            let meta = Meta::new(time.shifted(-1).max(reached), via, Marks::default());
            let (cause, operator) =
                ((place.max(self.place), Call::Timer(time, key.clone())), self.operator);
            let timers_after = if is_last { Time::END } else { time };
            self.call(cause, key, meta, timers_after, |cx, state| operator.timer(cx, state))?;
        }
        Ok(())
    }

    fn call(
        &mut self,
        cause: Cause<K>,
        key: K,
        meta: Meta,
        timers_after: Time,
        call: impl FnOnce(&mut Context<'_, K, O::Output>, &mut Option<O::State>) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        let Self { partition: Partition { states, timers, .. }, round, emitted, .. } = self;
        let (shed, made_bytes) = (&mut self.shed, &mut self.made_bytes);
        let time = if let Call::Timer(time, _) = cause.1 { time } else { meta.time };
        let input = round.input;
        let cx = &mut Context {
            key: &key,
            time,
            meta,
            input,
            timers,
            timers_after,
            emitted,
            shed,
            made_bytes,
        };
        if let Some(state) = states.get_mut(&key) {
            call(cx, state)?;
            if state.is_none() {
                states.remove(&key);
            }
        } else {
            let mut state = None;
            call(cx, &mut state)?;
            if state.is_some() {
                states.insert(key, state);
            }
        }
        self.calls += 1;
        round.emitted.extend(emitted.drain(..).map(|(meta, value)| (cause.clone(), meta, value)));
        // What an operator makes beyond its input has to be held like any state.
        let excess = round.emitted.len().saturating_sub(round.count + self.calls);
        match (excess * size_of::<(Cause<K>, Meta, O::Output)>()) as u64 {
            bytes if bytes > self.state_limit && !input.has_ended() => {
                Err(over_limit(self.state_limit))
            }
            _ => Ok(()),
        }
    }
}

#[inline]
fn partition_of(key: &impl Key) -> usize {
    FixedState::default().hash_one(key) as usize % PARTITIONS
}

/// MessagePack writes `Some(state)` as the state, and would read `Some(())` back as `None`.
fn all_some<'de, K: Key, S: State, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<HashMap<K, Option<S>>, D::Error> {
    let states = HashMap::<K, S>::deserialize(deserializer)?;
    Ok(states.into_iter().map(|(key, state)| (key, Some(state))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_of_another_hash_find_their_partitions() {
        let empty = || std::array::from_fn(|_| Partition::<usize, (), ()>::new());
        let (mut partitions, mut strays): ([_; PARTITIONS], _) = (empty(), empty());
        for key in 0..100 {
            partitions[key % PARTITIONS].states.insert(key, Some(()));
            partitions[key % PARTITIONS].timers.insert((Time::START, key));
        }
        for number in (0..PARTITIONS).chain(0..PARTITIONS) {
            partitions[number].trade(number, &mut strays);
        }
        for key in 0..100 {
            let Partition { states, timers, .. } = &partitions[partition_of(&key)];
            assert!(states.contains_key(&key) && timers.contains(&(Time::START, key)), "{key}");
        }
    }
}
