//! The outcome of one comparison, as a table and as charts.

use std::io;

use bfsiena_load::figure::short;
use bfsiena_load::plot::{self, Bar};
use serde::Serialize;

/// One quantity, measured for several contenders.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// Unique in its suite, and fit to name a file.
    pub name: String,
    /// What was measured.
    pub title: String,
    /// Of every figure.
    pub unit: &'static str,
    /// One for each contender.
    pub series: Vec<Series>,
    /// One for each target.
    pub verdicts: Vec<Verdict>,
    /// Latency by percentile, for each contender that has it.
    #[serde(skip)]
    pub curves: Vec<(String, Vec<(f64, f64)>)>,
}

/// One contender's figures.
#[derive(Debug, Serialize)]
pub struct Series {
    /// The contender.
    pub label: String,
    /// Of the rounds.
    pub median: f64,
    /// The least of the rounds.
    pub min: f64,
    /// The greatest of the rounds.
    pub max: f64,
    /// In the order in which they were measured.
    pub rounds: Vec<f64>,
}

/// A target, and how the medians stand to it.
#[derive(Debug, Serialize)]
pub struct Verdict {
    /// The figure or the ratio that has a target.
    pub of: String,
    /// Its value.
    pub value: f64,
    /// Such as `at least 2`.
    pub target: String,
    /// Whether the value meets it.
    pub met: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Finding {
    /// What goes above the [`table_rows`](Self::table_rows).
    pub const TABLE_HEAD: &str =
        "| measure | of | median | spread | target |\n|---|---|--:|--:|---|";

    /// Rows of a Markdown table, without a last line end.
    pub fn table_rows(&self) -> String {
        let figures = self.series.iter().map(|Series { label, median, min, max, .. }| {
            let [median, min, max] = [*median, *min, *max].map(short);
            format!("{label} | {median} | {min} to {max} |")
        });
        let verdicts = self.verdicts.iter().map(|Verdict { of, value, target, met }| {
            let decimals = if *value < 0.1 { 4 } else { 2 };
            let outcome = if *met { "met" } else { "**missed**" };
            format!("{of} | **{value:.decimals$}** | | {target}: {outcome}")
        });
        let mut title = format!("{} ({})", self.title, self.unit);
        let rows = figures
            .chain(verdicts)
            .map(|cells| format!("| {} | {cells} |", std::mem::take(&mut title)));
        rows.collect::<Vec<_>>().join("\n")
    }

    /// File names, each with its SVG.
    pub fn charts(&self) -> io::Result<Vec<(String, String)>> {
        let bars = self.series.iter().enumerate().map(|(place, series)| Bar {
            label: series.label.clone(),
            value: series.median,
            spread: Some((series.min, series.max)),
            group: place,
        });
        let bars = plot::bars(&self.title, self.unit, &bars.collect::<Vec<_>>())?;
        let mut charts = vec![(format!("{}.svg", self.name), bars)];
        if !self.curves.is_empty() {
            let title = self.title.trim_start_matches("p99 ");
            let name = self.name.trim_end_matches("-p99");
            charts.push((format!("{name}.svg"), plot::latencies(title, &self.curves)?));
        }
        Ok(charts)
    }

    pub(super) fn new(
        name: impl Into<String>,
        title: impl Into<String>,
        unit: &'static str,
    ) -> Self {
        let (name, title) = (name.into(), title.into());
        Self { name, title, unit, series: Vec::new(), verdicts: Vec::new(), curves: Vec::new() }
    }

    /// Adds a series for each contender, with a figure from each of its results.
    pub(super) fn with<T>(
        mut self,
        labels: impl IntoIterator<Item: ToString>,
        results: &[Vec<T>],
        figure: impl Fn(&T) -> f64,
    ) -> Self {
        for (label, results) in labels.into_iter().zip(results) {
            self.series.push(Series::new(label.to_string(), results.iter().map(&figure).collect()));
        }
        self
    }

    /// Holds the ratio of two series, given by their places, against a target.
    pub(super) fn ratio(mut self, [over, under]: [usize; 2], target: Target) -> Self {
        let (over, under) = (&self.series[over], &self.series[under]);
        let of = format!("{} / {}", over.label, under.label);
        self.verdicts.push(target.judge(of, over.median / under.median));
        self
    }

    /// Holds the first series against a target.
    pub(super) fn bound(mut self, target: Target) -> Self {
        let first = &self.series[0];
        self.verdicts.push(target.judge(first.label.clone(), first.median));
        self
    }
}

impl Series {
    fn new(label: String, rounds: Vec<f64>) -> Self {
        let mut sorted = rounds.clone();
        sorted.sort_by(f64::total_cmp);
        let at = |place: usize| sorted.get(place).copied().unwrap_or(f64::NAN);
        let last = sorted.len().saturating_sub(1);
        let median = at(last / 2).midpoint(at(last.div_ceil(2)));
        Self { label, median, min: at(0), max: at(last), rounds }
    }
}

impl Target {
    fn judge(self, of: String, value: f64) -> Verdict {
        let (target, met) = match self {
            Self::AtLeast(limit) => (format!("at least {limit}"), value >= limit),
            Self::AtMost(limit) => (format!("at most {limit}"), value <= limit),
        };
        Verdict { of, value, target, met }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn medians_decide_and_a_miss_is_shown() {
        let finding = Finding::new("n", "speed", "m/s")
            .with(["we", "they"], &[vec![9.0, 1.0, 3.0], vec![1.0, 3.0]], |&value| value)
            .ratio([0, 1], Target::AtLeast(2.0))
            .bound(Target::AtMost(3.0));
        let expected = "| speed (m/s) | we | 3 | 1 to 9 | |\n\
                        |  | they | 2 | 1 to 3 | |\n\
                        |  | we / they | **1.50** | | at least 2: **missed** |\n\
                        |  | we | **3.00** | | at most 3: met |";
        assert_eq!(finding.table_rows(), expected);
    }
}
