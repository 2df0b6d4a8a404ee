//! Windows: how a stream is divided, and the results of each part.

mod array;
mod closed;
mod grid;
mod open;
mod ring;
mod rows;
mod sessions;
mod slices;
mod sort;
mod stale;

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::array::ByTime;
pub use self::grid::Grid;
use self::rows::{ByCount, InArray, InRing};
use self::sessions::Sessions;
use crate::plan::Window as Shape;
use crate::source::Deadline;
use crate::stream::Site;
use crate::{Aggregate, Chain, Combine, Key, Keyed, State, Stream, Time};

/// How a stream is divided.
///
/// Windows in time include their start and not their end. They align to the Unix epoch, or to
/// midnight in the pipeline's [time zone](crate::Pipeline::time_zone), and close when the watermark
/// reaches their end. Windows of rows count each key's values in order of time. All close at the
/// end of the input, and one without values gives no result.
///
/// ```
/// use std::time::Duration;
/// use bfsiena_stream::{Pipeline, Time, Window, aggregate};
///
/// let pipeline = Pipeline::new("visits");
/// let clicks_per_visit = pipeline
///     .iter([0, 10, 20, 300, 310])
///     .time(|&second: &i64| Time::from_secs(second))
///     .stream()
///     .aggregate(Window::session(Duration::from_secs(60)), aggregate::count())
///     .map(|visit| visit.value)
///     .collect();
/// pipeline.run()?;
/// assert_eq!(clicks_per_visit.take(), [3, 2]);
/// # Ok::<(), bfsiena_stream::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window(pub(crate) Shape);

/// The result of one window for one key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Windowed<K, V> {
    /// The key.
    pub key: K,
    /// What the window covered.
    pub span: Span,
    /// The aggregate's result.
    pub value: V,
    /// Whether it may lack values: some were lost or are held up, or the window began before the
    /// pipeline's subscription.
    pub is_partial: bool,
    /// Whether the window has given results before, so that this replaces any of the same key. See
    /// [`Input::correct_for`](crate::Input::correct_for).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_correction: bool,
}

/// What a window covered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Span {
    /// These times.
    Time(Range<Time>),
    /// These rows, counted from 0.
    Rows(Range<u64>),
    /// All of the input.
    Whole,
}

impl Window {
    /// Windows of this size, one after another.
    pub fn tumbling(size: Duration) -> Self {
        Self::hopping(size, size)
    }

    /// A window of this size starts after each `advance`. They slide if that is less than the
    /// size. If it is more they jump, and values between them are in none.
    pub fn hopping(size: Duration, advance: Duration) -> Self {
        Self(Shape::Time { size, advance })
    }

    /// A key's window ends when it has had no value for this long.
    pub fn session(gap: Duration) -> Self {
        Self(Shape::Session { gap })
    }

    /// Like [`hopping`](Self::hopping), by count. With `advance` equal to `size` they tumble.
    pub fn rows(size: u64, advance: u64) -> Self {
        Self(Shape::Rows { size, advance })
    }

    /// A key's window ends when this many values in a row have had other keys.
    pub fn row_session(gap: u64) -> Self {
        Self(Shape::RowSession { gap })
    }

    /// One window for all of the input.
    pub fn whole() -> Self {
        Self(Shape::Whole)
    }

    fn layout(self, site: &Site) -> Layout {
        let layout = match self.0 {
            Shape::Time { size, advance } => {
                Grid::of_time(size, advance, &site.graph.lock().zone).map(Layout::Time)
            }
            Shape::Rows { size, advance } => Grid::of_rows(size, advance).map(Layout::Rows),
            Shape::Session { gap } if gap.as_micros() > 0 => Ok(Layout::Session(gap)),
            Shape::RowSession { gap: gap @ 1.. } => Ok(Layout::RowSession(gap)),
            Shape::Whole => Ok(Layout::Time(Grid::whole())),
            _ => Err("a session's gap must be above zero".into()),
        };
        layout.inspect_err(|mistake| site.refuse(mistake)).unwrap_or(Layout::Time(Grid::whole()))
    }
}

enum Layout {
    Time(Grid),
    Rows(Grid),
    Session(Duration),
    RowSession(u64),
}

impl<K: Key, T: State, C: Chain<(K, T)>> Keyed<K, T, C> {
    /// A result for each window and key, in order of the window's end and then of the key. Its
    /// event time is just before that end.
    ///
    /// Each value is added once, to a slice, so overlapping windows cost no more than others.
    pub fn aggregate<A: Combine<T>>(
        self,
        window: Window,
        aggregate: A,
    ) -> Stream<Windowed<K, A::Output>> {
        Keyed(self.0.enter("window")).windows(window, aggregate, None)
    }

    /// Like [`aggregate`](Self::aggregate), for one that does not [`Combine`]. Values wait for the
    /// watermark, and are then added in order of time to each window that covers them.
    pub fn fold<A: Aggregate<T>>(
        self,
        window: Window,
        aggregate: A,
    ) -> Stream<Windowed<K, A::Output>> {
        let stream = self.0.enter("window");
        let layout = window.layout(&stream.site);
        let mut ordered = Keyed(stream).in_time_order();
        match layout {
            Layout::Time(grid) => {
                ordered.0.site.lag_us = ordered.0.site.lag_us.saturating_add(grid.longest_us());
                ordered.operate(ByTime(grid, aggregate))
            }
            Layout::Rows(grid) => ordered.operate(ByCount(grid, InArray(aggregate))),
            Layout::Session(gap) => ordered.operate(Sessions { gap, aggregate, combine: None }),
            Layout::RowSession(gap) => rows::sessions(ordered.0, gap, aggregate),
        }
    }

    /// With a `default_key`, a whole input has a result for it even if it is empty.
    pub(crate) fn windows<A: Combine<T>>(
        mut self,
        window: Window,
        aggregate: A,
        default_key: Option<K>,
    ) -> Stream<Windowed<K, A::Output>> {
        self.0.site.refuses_corrections();
        match window.layout(&self.0.site) {
            Layout::Time(grid) => slices::aggregate(self, grid, aggregate, default_key),
            Layout::Rows(grid) => self.in_time_order().operate(ByCount(grid, InRing(aggregate))),
            Layout::Session(gap) => {
                self.0.site.relies_on(&Deadline::Watermark);
                let mut results =
                    self.operate(Sessions { gap, aggregate, combine: Some(A::combine) });
                results.site.is_in_time_order = true;
                results
            }
            Layout::RowSession(gap) => rows::sessions(self.in_time_order().0, gap, aggregate),
        }
    }
}

impl<T: State, C: Chain<T>> Stream<T, C> {
    /// [`Keyed::aggregate`] with all values under one key.
    pub fn aggregate<A: Combine<T>>(
        self,
        window: Window,
        aggregate: A,
    ) -> Stream<Windowed<(), A::Output>> {
        Keyed(self.enter("window").fuse(|value| ((), value))).windows(window, aggregate, Some(()))
    }

    /// [`Keyed::fold`] with all values under one key.
    pub fn fold<A: Aggregate<T>>(
        self,
        window: Window,
        aggregate: A,
    ) -> Stream<Windowed<(), A::Output>> {
        Keyed(self.fuse(|value| ((), value))).fold(window, aggregate)
    }
}

/// As an interval, such as `[0, 100)`.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Time(Range { start, end }) => write!(f, "[{start}, {end})"),
            Self::Rows(Range { start, end }) => write!(f, "[{start}, {end})"),
            Self::Whole => f.write_str("all"),
        }
    }
}
