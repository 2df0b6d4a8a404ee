//! Computes on streams of events: windows, joins, sketches and SQL.
//!
//! ```
//! use std::time::Duration;
//! use bfsiena_stream::{Pipeline, Time, Window, aggregate};
//!
//! let readings = [("Lund", 5, 20), ("Oslo", 8, 9), ("Lund", 61, 25), ("Lund", 30, 22)];
//!
//! let pipeline = Pipeline::new("warmest");
//! let results = pipeline
//!     .iter(readings.map(|(city, second, temp)| (city.to_owned(), second, temp)))
//!     .time(|&(_, second, _)| Time::from_secs(second))
//!     .stream()
//!     .filter(|&(_, _, temp)| temp > 10)
//!     .key_by(|(city, _, _)| city.clone())
//!     .aggregate(Window::tumbling(Duration::from_secs(60)), aggregate::count())
//!     .map(|minute| (minute.key, minute.value))
//!     .collect();
//! pipeline.run()?;
//!
//! assert_eq!(results.take(), [("Lund".into(), 2), ("Lund".into(), 1)]);
//! # Ok::<(), bfsiena_stream::Error>(())
//! ```
//!
//! Begin at [`Pipeline`]. For SQL see [`Input::sql`], and for pipeline files [`Plan`].

pub mod aggregate;
#[doc(hidden)]
pub mod checkpoint;
mod columns;
mod compile;
mod connector;
mod data;
mod engine;
mod error;
mod format;
mod graph;
mod operator;
mod pipeline;
#[doc(hidden)]
pub mod plan;
mod report;
mod row;
mod scalar;
mod sink;
mod source;
mod sql;
mod stats;
mod stream;
mod time;
mod trail;
#[doc(hidden)]
pub mod units;
mod window;

pub use aggregate::{Aggregate, Combine};
#[doc(hidden)]
pub use compile::{OnRows, Supply};
pub use connector::{Connector, Connectors, Settings};
pub use data::{Key, State};
pub use engine::Monitor;
pub use error::{BoxError, Error};
pub use operator::{Context, Keyed, Operator};
#[doc(hidden)]
pub use pipeline::DEFAULT_STATE_LIMIT;
pub use pipeline::{Pipeline, Running};
pub use plan::{Format, Plan, PlanError, Problem};
pub use report::{Report, ReportKind};
pub use row::Row;
pub use sink::{Collected, Publish, Sink};
pub use source::{Input, Source};
#[doc(hidden)]
pub use sql::Binding;
pub use stats::{EdgeStats, Latency, OperatorStats, Stats};
pub use stream::{Chain, Plain, Stream};
pub use time::Time;
pub use window::{Span, Window, Windowed};
