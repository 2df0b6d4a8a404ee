//! Sessions in time. Each event opens a window of one gap, and windows that overlap are one.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Span, Windowed};
use crate::{Aggregate, BoxError, Context, Key, Operator, Time};

pub struct Sessions<A, S> {
    pub gap: Duration,
    pub aggregate: A,
    /// Joins two sessions that an event has bridged. Events that come in order bridge none.
    pub combine: Option<fn(&A, &mut S, &S)>,
}

impl<K: Key, T, A: Aggregate<T>> Operator<K, T> for Sessions<A, A::State> {
    /// By its end, each session's start and state.
    type State = BTreeMap<Time, (Time, A::State)>;
    type Output = Windowed<K, A::Output>;

    fn event(
        &self,
        cx: &mut Context<'_, K, Self::Output>,
        state: &mut Option<Self::State>,
        value: T,
    ) -> Result<(), BoxError> {
        let (sessions, time) = (state.get_or_insert_default(), cx.time());
        let (reach, mut joined) = (time + self.gap, None);
        let (mut start, mut end) = (time, reach);
        while let Some((&its_end, &(its_start, _))) = sessions.range(time.shifted(1)..).next()
            && its_start < reach
            && let Some((_, its_state)) = sessions.remove(&its_end)
        {
            cx.cancel_timer(its_end);
            (start, end) = (start.min(its_start), end.max(its_end));
            match (&mut joined, self.combine) {
                (Some(earlier), Some(combine)) => combine(&self.aggregate, earlier, &its_state),
                _ => joined = Some(its_state),
            }
        }
        let mut joined = joined.unwrap_or_else(|| self.aggregate.start());
        self.aggregate.add(&mut joined, &value, time);
        sessions.insert(end, (start, joined));
        cx.set_timer(end);
        Ok(())
    }

    fn timer(
        &self,
        cx: &mut Context<'_, K, Self::Output>,
        state: &mut Option<Self::State>,
    ) -> Result<(), BoxError> {
        let end = cx.time();
        if let Some((start, sum)) = state.as_mut().and_then(|sessions| sessions.remove(&end)) {
            cx.emit_window(Span::Time(start..end), start - self.gap, self.aggregate.finish(&sum));
        }
        state.take_if(|sessions| sessions.is_empty());
        Ok(())
    }
}
