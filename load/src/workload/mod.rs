//! Sets of filters with events to match, each with the fastest linear scan that we can write for it.
//!
//! In a generated workload the filters all differ, an event matches about five of
//! them, and the same arguments give the same data.

mod boxes;
mod equality;
mod keywords;
mod one_sided;
mod prefix;
mod prose;
mod rules;
mod ticker;

use std::collections::HashSet;
use std::{fmt, iter};

use bfsiena_model::{Event, EventError, Filter, Writer};
use fastrand::Rng;

pub use self::prose::Prose;
pub use self::rules::{Posts, Rule};

/// The mean number of filters that a generated event matches, given a thousand or more.
pub const MATCHES_PER_EVENT: f64 = 5.0;

/// The generated workloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// `symbol = S AND price > x AND volume < y`, over up to 5,000 symbols.
    Ticker,
    /// `lat BETWEEN a AND b AND lon BETWEEN c AND d`, with small boxes.
    Boxes,
    /// Three to five of the ten attributes, each `=` or, one time in four, `IN` three values.
    Equality,
    /// Like `Ticker`, with the symbols of both filters and events drawn by Zipf's law.
    Zipf,
    /// Three of the ten attributes, each `>` or `<`.
    OneSided,
    /// `path LIKE 'prefix%'`, with prefixes of several lengths.
    Prefix,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 6] =
        [Self::Ticker, Self::Boxes, Self::Equality, Self::Zipf, Self::OneSided, Self::Prefix];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ticker => "ticker",
            Self::Boxes => "boxes",
            Self::Equality => "equality",
            Self::Zipf => "zipf",
            Self::OneSided => "one-sided",
            Self::Prefix => "prefix",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Filters, events, and a scan that knows the right answers.
pub struct Workload {
    /// What reports call it.
    pub name: String,
    /// The text of each filter.
    pub filters: Vec<String>,
    /// The events.
    pub events: Vec<Event>,
    scan: Box<Scan>,
}

type Scan = dyn Fn(usize, &mut Vec<usize>) + Send + Sync;

impl Workload {
    /// Generates a workload. Its scan has every advantage: the filters are flat structs that are
    /// compiled in, and the events are decoded beforehand, with their names and symbols as numbers.
    pub fn generate(kind: Kind, filters: usize, events: usize, seed: u64) -> Self {
        let size = Size { kind, filters, events, seed };
        match kind {
            Kind::Ticker => size.generate(ticker::Ticker::uniform(filters)),
            Kind::Boxes => size.generate(boxes::Boxes::new(filters)),
            Kind::Equality => size.generate(equality::Equality::new(filters)),
            Kind::Zipf => size.generate(ticker::Ticker::zipf(filters)),
            Kind::OneSided => size.generate(one_sided::OneSided::new(filters)),
            Kind::Prefix => size.generate(prefix::Prefix::new(filters)),
        }
    }

    /// Generates posts with texts of 200 bytes, and filters of some kinds for them. Its scan
    /// evaluates each filter in turn.
    pub fn of_rules(name: &str, rules: &[Rule], filters: usize, events: usize, seed: u64) -> Self {
        let (prose, mut rng) = (&Prose::generate(seed), Rng::with_seed(seed));
        let posts = Posts { rules, filters, prose, text_bytes: 200 };
        let events = posts.events(events, &mut rng);
        let parse = |text: &String| Filter::parse(text).expect("generated filters are valid");
        Self::custom(
            name.into(),
            posts.filters(&events, &mut rng).iter().map(parse).collect(),
            events,
        )
    }

    /// The encodings of events, end to end.
    pub fn records(events: &[Event]) -> Vec<u8> {
        events.iter().flat_map(|event| event.view().record()).copied().collect()
    }

    /// A user's own workload. Its scan evaluates each filter in turn.
    pub fn custom(name: String, filters: Vec<Filter>, events: Vec<Event>) -> Self {
        let texts = filters.iter().map(|filter| filter.text().to_owned()).collect();
        let scanned = events.clone();
        let scan = move |at: usize, matches: &mut Vec<usize>| {
            let event = scanned[at].view();
            scan(&filters, |filter| filter.matches_ref(event), matches);
        };
        Self { name, filters: texts, events, scan: Box::new(scan) }
    }

    /// Replaces `matches` with the places of the filters that one of the events matches, ascending.
    pub fn scan(&self, event: usize, matches: &mut Vec<usize>) {
        (self.scan)(event, matches);
    }
}

/// A kind of workload, tuned for some number of filters.
trait Generator: 'static {
    type Filter: fmt::Display + Send + Sync;
    type Event: Send + Sync;

    fn filter(&self, rng: &mut Rng) -> Self::Filter;

    fn event(&self, rng: &mut Rng) -> Self::Event;

    /// Writes the event's attributes, and random ones that make ten.
    fn write(event: &Self::Event, writer: &mut Writer, rng: &mut Rng) -> Result<(), EventError>;

    fn matches(filter: &Self::Filter, event: &Self::Event) -> bool;
}

struct Size {
    kind: Kind,
    filters: usize,
    events: usize,
    seed: u64,
}

impl Size {
    fn generate<G: Generator>(self, generator: G) -> Workload {
        let mut rng = Rng::with_seed(self.seed);
        let mut seen = HashSet::new();
        let (filters, texts): (Vec<_>, Vec<_>) = iter::repeat_with(|| generator.filter(&mut rng))
            .map(|filter| (filter.to_string(), filter))
            .filter_map(|(text, filter)| seen.insert(text.clone()).then_some((filter, text)))
            .take(self.filters)
            .unzip();

        let natives: Vec<_> = (0..self.events).map(|_| generator.event(&mut rng)).collect();
        let mut writer = Writer::default();
        let encode = |event| G::write(event, &mut writer, &mut rng).and_then(|()| writer.finish());
        let events = natives.iter().map(encode).collect::<Result<_, _>>();
        let events = events.expect("generated events are small, flat and finite");

        let scan = move |at: usize, matches: &mut Vec<usize>| {
            let event = &natives[at];
            scan(&filters, |filter| G::matches(filter, event), matches);
        };
        Workload { name: self.kind.name().into(), filters: texts, events, scan: Box::new(scan) }
    }
}

#[inline]
fn scan<F>(filters: &[F], test: impl Fn(&F) -> bool, matches: &mut Vec<usize>) {
    matches.clear();
    let mut from = 0;
    // With the push outside it, the inner loop keeps the event in registers.
    while let Some(skipped) = filters[from..].iter().position(&test) {
        matches.push(from + skipped);
        from += skipped + 1;
    }
}

/// The share of events that each of so many filters should match.
fn selectivity(filters: usize) -> f64 {
    MATCHES_PER_EVENT / filters.max(100) as f64
}

/// A share of an attribute's range for a one-sided predicate to admit, `mean` on average.
fn admitted_share(mean: f64, rng: &mut Rng) -> f64 {
    rng.f64() * (2.0 * mean).min(1.0)
}

/// Writes attributes that no filter reads: short texts and small integers in turn.
fn write_unread(names: &[&str], writer: &mut Writer, rng: &mut Rng) -> Result<(), EventError> {
    for (at, name) in names.iter().enumerate() {
        writer.name(name);
        match at % 2 {
            0 => writer.int(rng.i64(0..100_000)),
            _ => writer.string(["north", "east", "south", "west"][rng.usize(..4)])?,
        }
    }
    Ok(())
}

/// `len` of the numbers below `end`, ascending.
fn distinct_below(end: usize, len: usize, rng: &mut Rng) -> Vec<usize> {
    let mut chosen = rng.choose_multiple(0..end, len);
    chosen.sort_unstable();
    chosen
}
