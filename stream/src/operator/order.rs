//! Puts a stream in order of time, by holding each value until the watermark has reached it.

use std::collections::BTreeMap;

use crate::checkpoint::Role;
use crate::engine::{Bundle, Meta};
use crate::source::Deadline;
use crate::{Chain, Key, Keyed, Row, State, Stream, Time};

/// What is due goes in bundles of this many. At the end of the input nothing new is queuing up
/// behind them, so they can be smaller.
const BUNDLE: usize = 1 << 16;
const BUNDLE_AT_END: usize = 1 << 13;

/// The number of values so far, and those that wait, by their time, whether they yield, and their
/// number.
type Waiting<T> = (u64, BTreeMap<(Time, bool, u64), (Meta, T)>);

impl<K: Key, T: State, C: Chain<(K, T)>> Keyed<K, T, C> {
    /// Values of equal time stay in their order of arrival.
    pub(crate) fn in_time_order(self) -> Keyed<K, T> {
        // Checkpoints from before connectors had times of their own have no part for this step.
        let is_by_default = self.0.site.is_timed && !self.0.site.has_chosen_time;
        self.in_time_order_with(if is_by_default { Role::Merge } else { Role::State }, |_| false)
    }

    /// The same, except that a value that `yields` comes after the others of its time.
    pub(crate) fn in_time_order_with(self, role: Role, yields: fn(&T) -> bool) -> Keyed<K, T> {
        let Self(mut stream) = self;
        stream.site.refuses_corrections();
        if std::mem::replace(&mut stream.site.is_in_time_order, true) {
            return Keyed(stream.boxed());
        }
        stream.site.relies_on(&Deadline::Watermark);
        stream.site.holds_back();
        let detached: Stream<_, _> = stream.fuse(|(key, value)| (key, Row::detach(value)));
        Keyed(detached.ordered(role, Waiting::default(), move |(count, waiting), input, epoch| {
            let Bundle { mut records, mut progress } = input;
            for (meta, (key, value)) in records.drain(..) {
                *count += 1;
                waiting.insert((meta.time, yields(&value), *count), (meta, (key, value)));
            }
            let limit = if progress.has_ended() { BUNDLE_AT_END } else { BUNDLE };
            // More values may come at the very time of the watermark.
            let last_due = (progress.watermark, progress.has_ended(), u64::MAX);
            let due = waiting.extract_if(..=last_due, |_, _| true);
            records.extend(due.take(limit).map(|(_, record)| record));
            epoch.has_backlog |= records.len() == limit;
            if let Some((&(next, ..), _)) = waiting.first_key_value() {
                progress.watermark = progress.watermark.min(next).min(Time::END.shifted(-1));
            }
            if let Some((&(last, ..), _)) = waiting.last_key_value() {
                epoch.wait_until(last.shifted(1));
            }
            Ok(Bundle { records, progress })
        }))
    }
}
