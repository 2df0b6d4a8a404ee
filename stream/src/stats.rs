//! What each operator counts.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{ReportKind, Time};

/// The counters of a pipeline, from its start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stats {
    /// Its operators, each after those that it reads.
    pub operators: Vec<OperatorStats>,
    /// One for each pair of an operator and a reader of it.
    #[serde(default)]
    pub edges: Vec<EdgeStats>,
}

/// The counters of one operator.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OperatorStats {
    /// Its name in the plan.
    pub name: String,
    /// What it is, such as `filter` or `window`.
    pub kind: String,
    /// The events that it was given, or as a source has read.
    pub events_in: u64,
    /// The events that it has passed on, or as a sink has written.
    pub events_out: u64,
    /// The time that threads have spent in it. Fused closures count for the operator after them.
    #[serde(rename = "busy_seconds", with = "seconds")]
    pub busy: Duration,
    /// About the memory that its state holds, when that was last measured.
    pub state_bytes: u64,
    /// How far its results are complete. `None` before the first watermark, and after the end.
    pub watermark: Option<Time>,
    /// How far that is behind the wall clock.
    #[serde(rename = "watermark_lag_seconds", with = "optional_seconds")]
    pub watermark_lag: Option<Duration>,
    /// How often it has had something to [report](crate::Report).
    pub reports: BTreeMap<ReportKind, u64>,
    /// Its working time for each event: that for a bundle, divided by the bundle's events.
    pub latency: Option<Latency>,
}

/// The counters of the way from one operator to another, by any of its ports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EdgeStats {
    /// The operator that gives.
    pub from: String,
    /// The operator that reads.
    pub to: String,
    /// The events that have been put on it.
    pub events: u64,
    /// Those of them whose bundle has not yet passed all operators.
    pub under_way: u64,
    /// The time from when events are put on it until the reader is done with them, less the time
    /// that the reader worked on them.
    pub latency: Option<Latency>,
}

/// How long the events of the last ten seconds or so took, to within 1%.
///
/// There is none without such events, and none for fused closures or for what directly follows a
/// fused `filter` or `flat_map`, since those are not timed apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Latency {
    /// The number of those events.
    pub count: u64,
    pub min_ns: u64,
    pub mean_ns: f64,
    pub max_ns: u64,
    pub stddev_ns: f64,
    pub p50_ns: u64,
    pub p75_ns: u64,
    pub p95_ns: u64,
    pub p98_ns: u64,
    pub p99_ns: u64,
    pub p999_ns: u64,
}

impl Stats {
    /// The operator of this name.
    pub fn operator(&self, name: &str) -> Option<&OperatorStats> {
        self.operators.iter().find(|operator| operator.name == name)
    }

    /// The cases of each kind that all operators together have reported.
    pub fn reports(&self) -> BTreeMap<ReportKind, u64> {
        let mut totals = BTreeMap::new();
        for (&kind, count) in self.operators.iter().flat_map(|operator| &operator.reports) {
            *totals.entry(kind).or_default() += count;
        }
        totals
    }
}

/// A duration as a number of seconds.
mod seconds {
    use serde::de::Error;
    use serde::{Deserializer, Serializer};

    use super::{Deserialize, Duration};

    pub fn serialize<S: Serializer>(duration: &Duration, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_f64(duration.as_secs_f64())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        Duration::try_from_secs_f64(f64::deserialize(from)?).map_err(D::Error::custom)
    }
}

mod optional_seconds {
    use serde::de::Error;
    use serde::{Deserializer, Serializer};

    use super::{Deserialize, Duration, Serialize};

    pub fn serialize<S: Serializer>(duration: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
        duration.map(|duration| duration.as_secs_f64()).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
        let seconds = Option::deserialize(from)?;
        seconds.map(Duration::try_from_secs_f64).transpose().map_err(D::Error::custom)
    }
}
