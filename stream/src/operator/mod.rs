//! Keyed streams, and operators with a state and timers for each key.

mod join;
mod order;
mod partitions;
mod simple;

use std::collections::BTreeSet;
use std::fmt;

use crate::engine::{Meta, Progress};
use crate::{BoxError, Chain, Key, Plain, Span, State, Stream, Time, Windowed};

/// A [`Stream`] whose values have keys.
#[must_use = "a stream does nothing until it ends in a sink"]
pub struct Keyed<K, T, C: Chain<(K, T)> = Plain>(pub(crate) Stream<(K, T), C>);

/// An operator of the application's own, for [`Keyed::process`].
///
/// Each key has a state, which is `None` at first and is forgotten when it is set to `None` again.
/// Calls for one key come one at a time, in order of event time; different keys are served on
/// different cores.
///
/// ```
/// use bfsiena_stream::{BoxError, Context, Operator, Pipeline};
///
/// /// How far a meter has moved since its last reading.
/// struct Usage;
///
/// impl Operator<char, (char, u32)> for Usage {
///     type State = u32;
///     type Output = (char, u32);
///
///     fn event(
///         &self,
///         cx: &mut Context<'_, char, (char, u32)>,
///         last: &mut Option<u32>,
///         (meter, reading): (char, u32),
///     ) -> Result<(), BoxError> {
///         if let Some(last) = last.replace(reading) {
///             cx.emit((meter, reading - last));
///         }
///         Ok(())
///     }
/// }
///
/// let pipeline = Pipeline::new("usage");
/// let readings = pipeline.iter([('a', 10), ('b', 50), ('a', 14)]).stream();
/// let usage = readings.key_by(|&(meter, _): &(char, u32)| meter).process(Usage).collect();
/// pipeline.run()?;
/// assert_eq!(usage.take(), [('a', 4)]);
/// # Ok::<(), bfsiena_stream::Error>(())
/// ```
pub trait Operator<K, T>: Send + Sync + 'static {
    /// What is kept for one key.
    type State: State;
    /// What it emits.
    type Output: Send + 'static;

    /// Takes one value.
    fn event(
        &self,
        cx: &mut Context<'_, K, Self::Output>,
        state: &mut Option<Self::State>,
        value: T,
    ) -> Result<(), BoxError>;

    /// A [timer](Context::set_timer) is due.
    #[expect(unused_variables, reason = "the names are for the documentation")]
    fn timer(
        &self,
        cx: &mut Context<'_, K, Self::Output>,
        state: &mut Option<Self::State>,
    ) -> Result<(), BoxError> {
        Ok(())
    }
}

/// What an [`Operator`] knows and can do during one call.
pub struct Context<'a, K, O> {
    key: &'a K,
    time: Time,
    /// For what it emits.
    meta: Meta,
    input: Progress,
    timers: &'a mut BTreeSet<(Time, K)>,
    /// A timer that is no later than this is not set.
    timers_after: Time,
    emitted: &'a mut Vec<(Meta, O)>,
    shed: &'a mut u64,
    /// The size of what an operator that multiplies its input has emitted in this epoch.
    made_bytes: &'a mut usize,
}

impl<K: Key, O> Context<'_, K, O> {
    /// The key.
    pub fn key(&self) -> &K {
        self.key
    }

    /// The time of the value, or the one for which the timer was set.
    pub fn time(&self) -> Time {
        self.time
    }

    /// Passes a result on.
    pub fn emit(&mut self, output: O) {
        self.emitted.push((self.meta, output));
    }

    /// Asks for [`Operator::timer`] to be called for this key when event time reaches `time`, and
    /// so before any value of that time. A key has at most one timer for each time.
    ///
    /// A timer can set only later ones. At the end of the input all that are pending are called,
    /// and can set none.
    pub fn set_timer(&mut self, time: Time) {
        if time > self.timers_after {
            self.timers.insert((time, self.key.clone()));
        }
    }

    /// Takes a timer back.
    pub fn cancel_timer(&mut self, time: Time) {
        self.timers.remove(&(time, self.key.clone()));
    }

    /// Emits what would be different if an event from `since` on had been lost.
    pub(crate) fn emit_summary(&mut self, since: Time, output: impl FnOnce(bool) -> O) {
        let is_partial = self.input.lacks(since..self.time);
        self.emitted.push((Meta { is_partial, ..self.meta }, output(is_partial)));
    }
}

impl<K: Key, V> Context<'_, K, Windowed<K, V>> {
    pub(crate) fn emit_window(&mut self, span: Span, since: Time, value: V) {
        let key = self.key.clone();
        self.emit_summary(since, |is_partial| Windowed {
            key,
            span,
            value,
            is_partial,
            is_correction: false,
        });
    }
}

impl<K: Key, T: State, C: Chain<(K, T)>> Keyed<K, T, C> {
    /// Runs an operator of the application's own. Values with times of their own wait for the
    /// watermark, so that it gets them in order.
    pub fn process<O: Operator<K, T>>(self, operator: O) -> Stream<O::Output> {
        Keyed(self.0.enter("process")).in_time_order().operate(operator)
    }
}

impl<K, T, C: Chain<(K, T)>> fmt::Debug for Keyed<K, T, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Keyed").field(&self.0).finish()
    }
}

impl<K: fmt::Debug, O> fmt::Debug for Context<'_, K, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, time, .. } = self;
        f.debug_struct("Context").field("key", key).field("time", time).finish_non_exhaustive()
    }
}
