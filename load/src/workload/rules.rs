//! Posts with a text, a quote and whatever else a rule reads, and the rules that people write.

use std::collections::HashSet;
use std::f64::consts::{PI, TAU};
use std::net::{Ipv4Addr, Ipv6Addr};

use bfsiena_model::ast::Timestamp;
use bfsiena_model::{Event, EventError, Writer};
use fastrand::Rng;

use super::prose::Prose;
use super::ticker::Ticker;
use super::{Generator, keywords, selectivity};

/// Times and quantities run from 0 to this.
const SPAN: f64 = 30_000_000.0;
const FIRST_SECOND: i64 = 1_767_225_600;

/// Places lie in a square of so many degrees, north and east of latitude and longitude 0.
const MAP_DEGREES: f64 = 20.0;
const METRES_PER_DEGREE: f64 = 111_195.0;

const METRICS: [&str; 4] = ["temp", "humidity", "battery", "door"];

/// A kind of filter on posts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "`example` shows each")]
pub enum Rule {
    Ticker,
    Like,
    Ilike,
    Suffix,
    Regexp,
    Words,
    Phrase,
    Email,
    Topic,
    Ipv4,
    Ipv6,
    Any,
    Cast,
    Time,
    Difference,
    Lower,
    Distance,
    Polygon,
    Circle,
}

/// What to generate.
#[derive(Clone, Copy)]
pub struct Posts<'a> {
    /// The events have what these read, and the filters are of these in equal shares.
    pub rules: &'a [Rule],
    /// The number of filters for which the events are tuned.
    pub filters: usize,
    /// Where texts come from.
    pub prose: &'a Prose,
    /// The length of each text.
    pub text_bytes: usize,
}

impl Rule {
    /// Each kind with its name and its form. No index takes the last.
    const TABLE: [(Self, &str, &str); 19] = [
        (Self::Ticker, "quote", "symbol = S AND price > x AND volume < y"),
        (Self::Like, "like", "text LIKE '%word%'"),
        (Self::Ilike, "ilike", "text ILIKE '%word%'"),
        (Self::Suffix, "suffix", "text LIKE '%the last words'"),
        (Self::Regexp, "regexp", r"text REGEXP '(?i)\bwords?\b', 'one.*other' or 'word\W+\w+'"),
        (Self::Words, "words", "has_words(text, 'one to three')"),
        (Self::Phrase, "phrase", "has_phrase(text, 'two or three')"),
        (Self::Email, "email", r"user REGEXP '^\w{3,32}@corp7\.com$'"),
        (Self::Topic, "topic", "what MQTT's site7/+/temp, +/device7/# and the like become"),
        (Self::Ipv4, "ipv4", "in_cidr(ip, N), with networks of seven sizes"),
        (Self::Ipv6, "ipv6", "the same for IPv6"),
        (Self::Any, "any", "ANY i IN items SATISFIES i.sku = S AND i.n > x END"),
        (Self::Cast, "cast", "CAST(qty AS float) BETWEEN x AND y"),
        (Self::Time, "time", "CAST(at AS time) BETWEEN TIMESTAMP x AND TIMESTAMP y"),
        (Self::Difference, "difference", "a - b = k AND volume < y"),
        (Self::Lower, "lower", "lower(login) = k AND volume < y"),
        (Self::Distance, "distance", "distance(lat, lon, a, b) < r"),
        (Self::Polygon, "polygon", "in_polygon(lat, lon, P), with eight corners"),
        (Self::Circle, "circle", "(lat - a) * (lat - a) + (lon - b) * (lon - b) < r"),
    ];

    /// Every kind.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::TABLE.into_iter().map(|(rule, ..)| rule)
    }

    /// Those that the index takes.
    pub fn indexed() -> Vec<Self> {
        Self::all().filter(|&rule| rule != Self::Circle).collect()
    }

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        Self::TABLE[self as usize].1
    }

    /// The form of its filters.
    pub fn example(self) -> &'static str {
        Self::TABLE[self as usize].2
    }

    fn reads_text(self) -> bool {
        use Rule::{Ilike, Like, Phrase, Regexp, Suffix, Words};
        matches!(self, Like | Ilike | Suffix | Regexp | Words | Phrase)
    }
}

impl Posts<'_> {
    /// So many events.
    pub fn events(self, count: usize, rng: &mut Rng) -> Vec<Event> {
        let (mut writer, ticker) = (Writer::default(), Ticker::uniform(self.filters));
        let event = |_| self.write(&ticker, &mut writer, rng).and_then(|()| writer.finish());
        (0..count).map(event).collect::<Result<_, _>>().expect("posts are small and finite")
    }

    /// Distinct filters, in random order, of which one of `events` matches about five.
    pub fn filters(self, events: &[Event], rng: &mut Rng) -> Vec<String> {
        let (mut filters, ticker) = (Vec::new(), Ticker::uniform(self.filters));
        for (at, &rule) in self.rules.iter().enumerate() {
            let count = (self.filters - filters.len()) / (self.rules.len() - at);
            if rule.reads_text() {
                let wanted = (count, selectivity(self.filters));
                filters.extend(keywords::choose(rule, wanted, events, self.prose, rng));
                continue;
            }
            let (mut numbers, mut seen) = (Vec::from_iter(0..self.filters), HashSet::new());
            rng.shuffle(&mut numbers);
            let drawn = numbers.into_iter().cycle().map(|it| self.filter(rule, it, &ticker, rng));
            filters.extend(drawn.filter(|text| seen.insert(text.clone())).take(count));
        }
        rng.shuffle(&mut filters);
        filters
    }

    /// The number of values with which each of so many filters shares its own.
    fn domain(self, filters_each: usize) -> usize {
        self.filters.div_ceil(filters_each)
    }

    fn write(self, ticker: &Ticker, writer: &mut Writer, rng: &mut Rng) -> Result<(), EventError> {
        let has = |rule| self.rules.contains(&rule);
        let text = |writer: &mut Writer, name: &str, value: String| {
            writer.name(name);
            writer.string(&value)
        };
        if has(Rule::Topic) {
            let (site, metric) = (rng.usize(..self.domain(5)), METRICS[rng.usize(..METRICS.len())]);
            text(writer, "topic", format!("site{site}/device{site}/{metric}"))?;
            writer.end_envelope()?;
        }
        ticker.event(rng).write_own(writer)?;
        text(writer, "text", self.prose.passage(self.text_bytes, rng))?;
        if has(Rule::Email) {
            let name = self.prose.rare_word(rng);
            text(writer, "user", format!("{name}@corp{}.com", rng.usize(..self.domain(5))))?;
        }
        if has(Rule::Ipv4) {
            text(writer, "ip", Ipv4Addr::from_bits(rng.u32(..)).to_string())?;
        }
        if has(Rule::Ipv6) {
            text(writer, "ip6", ipv6(rng.u32(..), rng.u16(..)).to_string())?;
        }
        if has(Rule::Cast) {
            text(writer, "qty", format!("{:.1}", rng.f64() * SPAN))?;
        }
        if has(Rule::Time) {
            text(writer, "at", time(rng.f64() * SPAN))?;
        }
        if has(Rule::Lower) {
            text(writer, "login", format!("User{}", rng.usize(..self.domain(10))))?;
        }
        if has(Rule::Difference) {
            let b = rng.u64(..1000);
            for (name, value) in [("a", b + rng.usize(..self.domain(10)) as u64), ("b", b)] {
                writer.name(name);
                writer.uint(value);
            }
        }
        if has(Rule::Distance) || has(Rule::Polygon) || has(Rule::Circle) {
            for name in ["lat", "lon"] {
                writer.name(name);
                writer.float(degrees(rng))?;
            }
        }
        if has(Rule::Any) {
            writer.name("items");
            writer.begin_array()?;
            for _ in 0..2 {
                writer.begin_object()?;
                text(writer, "sku", format!("K{}", rng.usize(..self.domain(5))))?;
                writer.name("n");
                writer.int(rng.i64(0..100));
                writer.end()?;
            }
            writer.end()?;
        }
        Ok(())
    }

    /// Different numbers give different filters, wherever chance alone would not.
    fn filter(self, rule: Rule, number: usize, ticker: &Ticker, rng: &mut Rng) -> String {
        let (share, fifth) = (selectivity(self.filters), number / 5);
        let (low, volume) = (rng.f64() * SPAN, rng.u32(..1_000_000));
        let high = low + 2.0 * rng.f64() * share * SPAN;
        // Networks from an eighth of the mean size to eight times it are 2.27 times as large.
        let bits = ((2.27 / share).log2().round() as u32 + rng.u32(..7)).saturating_sub(3);
        let network = rng.u32(..) & !u32::MAX.unbounded_shr(bits);
        let (lat, lon) = (degrees(rng), degrees(rng));
        let radius = MAP_DEGREES * (2.0 * rng.f64() * share / PI).sqrt();
        match rule {
            Rule::Email => format!(r"user REGEXP '^\w{{{},32}}@corp{fifth}\.com$'", 1 + number % 5),
            Rule::Topic => topic_filter(fifth, number % 5, METRICS[fifth % METRICS.len()]),
            Rule::Ipv4 => format!("in_cidr(ip, '{}/{bits}')", Ipv4Addr::from_bits(network)),
            Rule::Ipv6 => format!("in_cidr(ip6, '{}/{}')", ipv6(network, 0), 32 + bits),
            Rule::Any => format!(
                "ANY i IN items SATISFIES i.sku = 'K{fifth}' AND i.n > {} END",
                rng.u8(..100)
            ),
            Rule::Cast => format!("CAST(qty AS float) BETWEEN {low:.1} AND {high:.1}"),
            Rule::Time => format!(
                "CAST(at AS time) BETWEEN TIMESTAMP '{}' AND TIMESTAMP '{}'",
                time(low),
                time(high)
            ),
            Rule::Difference => format!("a - b = {} AND volume < {volume}", number / 10),
            Rule::Lower => format!("lower(login) = 'user{}' AND volume < {volume}", number / 10),
            Rule::Distance => {
                format!("distance(lat, lon, {lat}, {lon}) < {:.0}", radius * METRES_PER_DEGREE)
            }
            Rule::Polygon => {
                let corners = [0, 1, 2, 3, 4, 5, 6, 7].map(|corner| {
                    let (angle, reach) =
                        (TAU * f64::from(corner) / 8.0, radius * (0.7 + 0.7 * rng.f64()));
                    format!("{:.5} {:.5}", lon + reach * angle.cos(), lat + reach * angle.sin())
                });
                format!("in_polygon(lat, lon, 'POLYGON(({}, {}))')", corners.join(", "), corners[0])
            }
            Rule::Circle => format!(
                "(lat - {lat}) * (lat - {lat}) + (lon - {lon}) * (lon - {lon}) < {:.9}",
                radius * radius
            ),
            _ => ticker.filter(rng).to_string(),
        }
    }
}

/// As the MQTT gateway writes five topic filters with wildcards.
fn topic_filter(site: usize, form: usize, metric: &str) -> String {
    let of_site =
        |rest: &str| format!("$topic LIKE 'site{site}/%' AND $topic REGEXP '^site{site}/{rest}'");
    match form {
        0 => of_site(&format!("[^/]*/{metric}$")),
        1 => of_site("[^/]*/[^/]*$"),
        2 => of_site(&format!("device{site}/[^/]*$")),
        3 => format!("$topic REGEXP '^[^/]*/device{site}(?:/|$)'"),
        _ => format!("$topic REGEXP '^[^/]*/device{site}/[^/]*$'"),
    }
}

fn ipv6(network: u32, host: u16) -> Ipv6Addr {
    Ipv6Addr::from_bits(0x2001_0db8 << 96 | u128::from(network) << 64 | u128::from(host))
}

fn time(seconds: f64) -> String {
    Timestamp::from_second(FIRST_SECOND + seconds as i64).unwrap_or_default().to_string()
}

fn degrees(rng: &mut Rng) -> f64 {
    (rng.f64() * MAP_DEGREES * 1e5).round() / 1e5
}
