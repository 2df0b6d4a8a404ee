//! The figures of one run.

use hdrhistogram::Histogram;
use serde::Serialize;

/// The points of a latency curve for each further nine in the percentile.
const POINTS_PER_NINE: u32 = 20;

/// The figures of one run, all of whose deliveries were checked.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// What was measured.
    pub system: &'static str,
    /// The version that a NATS server gave.
    pub version: Option<String>,
    /// The filters of each subscriber.
    pub filters: usize,
    /// Each has its own connection.
    pub publishers: usize,
    /// Each has its own connection.
    pub subscribers: usize,
    /// The mean size of an encoded event.
    pub size_bytes: usize,
    /// How long it took until every broker had every subscriber's filters.
    pub subscribe_seconds: f64,
    /// The events a second that were scheduled, if any were.
    pub rate: Option<f64>,
    /// From the first event sent to the last one received.
    pub seconds: f64,
    /// The events sent.
    pub published: u64,
    /// The events received, by all subscribers together.
    pub delivered: u64,
    /// The deliveries that did not happen. Only datagrams may lose any.
    pub lost: u64,
    /// `published` over `seconds`.
    pub events_per_second: f64,
    /// Present if there was a schedule.
    pub latency: Option<Latency>,
}

impl Report {
    /// `delivered` over `seconds`.
    pub fn deliveries_per_second(&self) -> f64 {
        self.delivered as f64 / self.seconds
    }
}

/// The time from when an event was due to be sent until a subscriber had it.
#[derive(Clone, Debug, Serialize)]
pub struct Latency {
    /// The median.
    pub p50_us: f64,
    /// The 90th percentile.
    pub p90_us: f64,
    /// The 99th percentile.
    pub p99_us: f64,
    /// The 99.9th percentile.
    pub p999_us: f64,
    /// The worst.
    pub max_us: f64,
    /// Microseconds by the nines of the percentile (2 is 99%), as far as there are samples.
    #[serde(skip)]
    pub curve: Vec<(f64, f64)>,
}

impl Latency {
    /// The figures of these times, if there are any.
    pub fn of(histogram_ns: &Histogram<u64>) -> Option<Self> {
        let at = |quantile| histogram_ns.value_at_quantile(quantile) as f64 / 1e3;
        let most_nines = histogram_ns.len().checked_ilog10()?.max(1);
        let nines = (0..=most_nines * POINTS_PER_NINE).map(|n| n as f64 / POINTS_PER_NINE as f64);
        Some(Self {
            p50_us: at(0.5),
            p90_us: at(0.9),
            p99_us: at(0.99),
            p999_us: at(0.999),
            max_us: at(1.0),
            curve: nines.map(|nines| (nines, at(1.0 - 0.1f64.powf(nines)))).collect(),
        })
    }
}
