//! The small keyed operators.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Context, Keyed, Operator};
use crate::time::micros;
use crate::{Aggregate, BoxError, Chain, Key, Row, State, Stream, Time};

impl<K: Key, T: State, C: Chain<(K, T)>> Keyed<K, T, C> {
    /// For each value, its key and the combination of that key's values so far.
    pub fn reduce<F>(self, combine: F) -> Stream<(K, T)>
    where
        F: Fn(T, T) -> T + Send + Sync + 'static,
    {
        self.begin("reduce").operate(Reduce(combine))
    }

    /// Each value, with an aggregate of its key's values so far.
    pub fn running<A: Aggregate<T>>(self, aggregate: A) -> Stream<(T, A::Output)> {
        self.begin("reduce").operate(Running(aggregate))
    }

    /// The first value of each key. With `within`, a key is forgotten that long after it passed.
    pub fn distinct(self, within: Option<Duration>) -> Stream<T> {
        self.begin("distinct").operate_at_once(Distinct(within))
    }

    /// The first value of each key, and those in which something differs from that key's last.
    pub fn changes<V, F>(self, watched: F) -> Stream<T>
    where
        V: State + PartialEq,
        F: Fn(&T) -> V + Send + Sync + 'static,
    {
        self.begin("changes").operate_at_once(Changes(watched))
    }

    /// Sheds load: passes the first `rate` values of each key in each period of event time, and
    /// [reports](crate::ReportKind::Shed) how many it dropped. It holds no value back.
    pub fn shed(self, rate: u64, per: Duration) -> Stream<T> {
        let mut stream = self.0.enter("shed");
        stream.site.refuses_corrections();
        if micros(per) == 0 {
            stream.site.refuse("the period must be above zero");
        }
        Keyed(stream).operate_at_once(Shed { rate, per_us: micros(per).max(1) })
    }

    fn begin(self, kind: &str) -> Keyed<K, T> {
        Keyed(self.0.enter(kind)).in_time_order()
    }
}

struct Reduce<F>(F);

impl<K: Key, T: State, F: Fn(T, T) -> T + Send + Sync + 'static> Operator<K, T> for Reduce<F> {
    type State = T;
    type Output = (K, T);

    fn event(
        &self,
        cx: &mut Context<'_, K, (K, T)>,
        state: &mut Option<T>,
        value: T,
    ) -> Result<(), BoxError> {
        let total = state.take().into_iter().fold(value, |value, total| self.0(total, value));
        let output = (cx.key().clone(), state.insert(Row::detach(total)).clone());
        cx.emit_summary(Time::START, |_| output);
        Ok(())
    }
}

struct Running<A>(A);

impl<K: Key, T: State, A: Aggregate<T>> Operator<K, T> for Running<A> {
    type State = A::State;
    type Output = (T, A::Output);

    fn event(
        &self,
        cx: &mut Context<'_, K, Self::Output>,
        state: &mut Option<A::State>,
        value: T,
    ) -> Result<(), BoxError> {
        let state = state.get_or_insert_with(|| self.0.start());
        self.0.add(state, &value, cx.time());
        cx.emit_summary(Time::START, |_| (value, self.0.finish(state)));
        Ok(())
    }
}

struct Distinct(Option<Duration>);

impl<K: Key, T: State> Operator<K, T> for Distinct {
    type State = ();
    type Output = T;

    fn event(
        &self,
        cx: &mut Context<'_, K, T>,
        seen: &mut Option<()>,
        value: T,
    ) -> Result<(), BoxError> {
        if seen.replace(()).is_none() {
            self.0.inspect(|&within| cx.set_timer(cx.time() + within));
            cx.emit(value);
        }
        Ok(())
    }

    fn timer(&self, _: &mut Context<'_, K, T>, seen: &mut Option<()>) -> Result<(), BoxError> {
        *seen = None;
        Ok(())
    }
}

struct Changes<F>(F);

impl<K: Key, T: State, V, F> Operator<K, T> for Changes<F>
where
    V: State + PartialEq,
    F: Fn(&T) -> V + Send + Sync + 'static,
{
    type State = V;
    type Output = T;

    fn event(
        &self,
        cx: &mut Context<'_, K, T>,
        last: &mut Option<V>,
        value: T,
    ) -> Result<(), BoxError> {
        let watched = Some(self.0(&value));
        if watched != *last {
            *last = watched;
            cx.emit(value);
        }
        Ok(())
    }
}

struct Shed {
    rate: u64,
    per_us: i64,
}

impl<K: Key, T: State> Operator<K, T> for Shed {
    /// By the end of each open period, the values that it has had.
    type State = BTreeMap<Time, u64>;
    type Output = T;

    fn event(
        &self,
        cx: &mut Context<'_, K, T>,
        periods: &mut Option<Self::State>,
        value: T,
    ) -> Result<(), BoxError> {
        let end = cx.time().shifted(self.per_us - cx.time().as_micros().rem_euclid(self.per_us));
        let count = periods.get_or_insert_default().entry(end).or_insert_with(|| {
            cx.set_timer(end);
            0
        });
        *count += 1;
        if *count <= self.rate {
            cx.emit(value)
        } else {
            *cx.shed += 1
        }
        Ok(())
    }

    fn timer(
        &self,
        cx: &mut Context<'_, K, T>,
        periods: &mut Option<Self::State>,
    ) -> Result<(), BoxError> {
        periods.take_if(|periods| periods.remove(&cx.time()).is_some() && periods.is_empty());
        Ok(())
    }
}
