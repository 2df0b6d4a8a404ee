//! Filters, and a pool of encoded events to send past them.

use std::sync::Arc;

use bfsiena_model::{Event, EventError, EventRef, Filter, Records, Writer};
use bfsiena_routing::{Index, Normal, Scratch};
use fastrand::Rng;

use super::Error;
use super::probe::Probe;

const SYMBOLS: usize = 5000;
/// The distance between the bounds of one symbol's filters, in cents and in shares.
const STEP: u64 = 1000;
/// Volumes start here so that all are encoded in four bytes.
const LEAST_VOLUME: u64 = 100_000;
const LEAST_POOL_EVENTS: usize = 100_000;
const MOST_POOL_BYTES: usize = 256 << 20;

/// What a [`Rig`](super::Rig) subscribes to and sends.
#[derive(Clone)]
pub struct Traffic {
    /// What each subscriber asks for.
    pub filters: Arc<[String]>,
    /// Over how many connections a subscriber spreads the filters: one, or one for each.
    pub(super) parts: usize,
    /// The events, end to end. They are sent in turn, over and over.
    pub(super) records: Vec<u8>,
    /// For each event, the part that has a filter for it.
    pub(super) wanted_by: Vec<Option<u32>>,
}

impl Traffic {
    /// Ticker filters of which none covers another, and events of 10 attributes that each match
    /// exactly one, in random order. An event has `size_bytes`, or up to four fewer where the
    /// encoding has no such size.
    pub fn ticker(filters: usize, size_bytes: usize, topic: Option<&str>) -> Result<Self, Error> {
        Self::ticker_in_parts(filters.max(1), 1, size_bytes, topic)
    }

    /// The same, with a connection for each filter. On NATS each has a subject of its own.
    pub fn ticker_apart(filters: usize, size_bytes: usize) -> Result<Self, Error> {
        Self::ticker_in_parts(filters.max(1), filters.max(1), size_bytes, None)
    }

    fn ticker_in_parts(
        filters: usize,
        parts: usize,
        size_bytes: usize,
        topic: Option<&str>,
    ) -> Result<Self, Error> {
        let mut rng = Rng::with_seed(1);
        let mut writer = Writer::default();
        let note = padding(size_bytes, topic)?;
        let mut order: Vec<usize> =
            (0..filters).cycle().take(filters.max(LEAST_POOL_EVENTS)).collect();
        rng.shuffle(&mut order);
        order.truncate(MOST_POOL_BYTES.div_ceil(size_bytes));
        let mut records = Vec::with_capacity(order.len() * size_bytes);
        for &filter in &order {
            Alert::new(filter).write_quote(&note, topic, &mut writer, &mut rng)?;
            writer.finish_into(&mut records)?;
        }
        Ok(Self {
            filters: (0..filters).map(|n| confine(Self::ticker_filter(n), topic)).collect(),
            parts,
            records,
            wanted_by: order.iter().map(|&filter| Some((filter % parts) as u32)).collect(),
        })
    }

    /// The ticker filter of this number. It matches no event made for fewer filters.
    pub fn ticker_filter(number: usize) -> String {
        let Alert { symbol, above_cents, below_volume } = Alert::new(number);
        let price = above_cents as f64 / 100.0;
        format!("symbol = 'S{symbol:04}' AND price > {price} AND volume < {below_volume}")
    }

    /// A user's own events, each with two more attributes. Without filters, all are wanted.
    pub fn own(filters: &[Filter], events: &[Event], topic: Option<&str>) -> Result<Self, Error> {
        let (mut writer, mut records) = (Writer::default(), Vec::new());
        for event in events {
            write_envelope(topic.or(event.topic()), &mut writer)?;
            writer.entries(event.attributes())?;
            Probe::reserve(&mut writer, ["bench_seq", "bench_at"]);
            writer.finish_into(&mut records)?;
        }
        let texts = filters.iter().map(Filter::text).chain(filters.is_empty().then_some("TRUE"));
        let filters: Arc<[String]> = texts.map(|text| confine(text.to_owned(), topic)).collect();
        let counts = count_matches(&filters, &records)?;
        let wanted_by = counts.iter().map(|&count| (count > 0).then_some(0)).collect();
        let traffic = Self { filters, parts: 1, records, wanted_by };
        match traffic.wanted_by.contains(&Some(0)) {
            true => Ok(traffic),
            false => {
                Err(Error::Unsuitable("no event matches a filter, so none would arrive".into()))
            }
        }
    }

    /// The same ticker traffic, with some more texts at the start of each event.
    pub fn with_attributes(&self, attributes: &[(&str, &str)]) -> Result<Self, Error> {
        let (mut writer, mut records) = (Writer::default(), Vec::new());
        for event in self.records().map(|record| EventRef::new(record, None)) {
            write_envelope(event.topic(), &mut writer)?;
            for (name, text) in attributes {
                writer.name(name);
                writer.string(text)?;
            }
            // The probe is the last two, and has to keep its width.
            for (name, value) in event.attributes().iter().take(8) {
                writer.name(name);
                writer.value(value)?;
            }
            Probe::reserve(&mut writer, ["seq", "at"]);
            writer.finish_into(&mut records)?;
        }
        Ok(Self { records, ..self.clone() })
    }

    /// A reserved topic that no other run has.
    pub fn private_topic() -> String {
        format!("$bench{:08x}", fastrand::u32(..))
    }

    /// The mean size of an encoded event.
    pub fn size_bytes(&self) -> usize {
        self.records.len() / self.wanted_by.len()
    }

    /// The encoded events.
    pub fn records(&self) -> Records<'_> {
        Records(&self.records)
    }

    pub(super) fn filters_of(&self, part: usize) -> Arc<[String]> {
        match self.parts {
            1 => self.filters.clone(),
            _ => self.filters[part..=part].into(),
        }
    }
}

/// One symbol's alerts form a staircase: each asks for a higher price than the last and admits a
/// higher volume. So none covers another, and the corner of each step belongs to it alone.
pub struct Alert {
    symbol: usize,
    above_cents: u64,
    below_volume: u64,
}

impl Alert {
    /// That of the ticker filter of this number.
    pub fn new(number: usize) -> Self {
        let (step, mut rng) = ((number / SYMBOLS) as u64, Rng::with_seed(number as u64));
        let mut bound = || (step + 1) * STEP + rng.u64(..STEP / 2);
        Self {
            symbol: number % SYMBOLS,
            above_cents: bound(),
            below_volume: LEAST_VOLUME + bound(),
        }
    }

    /// An alert whose quotes have too high a volume for this step and too low a price for the next.
    pub fn just_beyond(self) -> Self {
        Self { below_volume: self.below_volume + STEP / 2, ..self }
    }

    /// Writes a quote that matches this alert and no other.
    pub fn write_quote(
        &self,
        note: &str,
        topic: Option<&str>,
        writer: &mut Writer,
        rng: &mut Rng,
    ) -> Result<(), EventError> {
        write_envelope(topic, writer)?;
        writer.name("bid");
        writer.int(rng.i64(1000..30_000));
        writer.name("symbol");
        writer.string(&format!("S{:04}", self.symbol))?;
        writer.name("ask");
        writer.int(rng.i64(1000..30_000));
        writer.name("price");
        writer.float((self.above_cents + rng.u64(1..STEP / 2)) as f64 / 100.0)?;
        writer.name("lot");
        writer.int(rng.i64(1..100));
        writer.name("note");
        writer.string(note)?;
        writer.name("buy");
        writer.bool(rng.bool());
        writer.name("volume");
        writer.uint(self.below_volume - rng.u64(1..STEP / 2));
        Probe::reserve(writer, ["seq", "at"]);
        Ok(())
    }
}

/// The longest note with which a quote fits in `size_bytes`.
pub fn padding(size_bytes: usize, topic: Option<&str>) -> Result<String, Error> {
    let size_with = |note: &str| {
        let mut writer = Writer::default();
        Alert::new(0).write_quote(note, topic, &mut writer, &mut Rng::with_seed(0))?;
        writer.finish().map(|event| event.view().record().len())
    };
    let least = size_with("")?;
    let too_small = || Error::Unsuitable(format!("these events need at least {least} bytes"));
    let mut note = "x".repeat(size_bytes.checked_sub(least).ok_or_else(too_small)?);
    while size_with(&note)? > size_bytes {
        note.pop();
    }
    Ok(note)
}

fn write_envelope(topic: Option<&str>, writer: &mut Writer) -> Result<(), EventError> {
    let Some(topic) = topic else { return Ok(()) };
    writer.name("topic");
    writer.string(topic)?;
    writer.end_envelope()
}

fn confine(filter: String, topic: Option<&str>) -> String {
    match topic {
        Some(topic) => format!("$topic = '{topic}' AND ({filter})"),
        None => filter,
    }
}

/// For each event, how many of the filters match it.
fn count_matches(filters: &[String], records: &[u8]) -> Result<Vec<usize>, Error> {
    let (mut index, mut counts) = (Index::new(), vec![0; Records(records).count()]);
    for text in filters {
        index.insert_normal(Normal::new(&Filter::parse(text)?));
    }
    index.match_records(records, None, &mut Scratch::default(), |event, found| {
        counts[event] = found.len();
    });
    Ok(counts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_quote_has_its_size_and_matches_one_filter() {
        for (filters, size, topic) in [(1, 100, None), (17_000, 740, Some("$bench"))] {
            let traffic = Traffic::ticker(filters, size, topic).unwrap();
            for record in traffic.records() {
                let attributes = EventRef::new(record, None).attributes().iter().count();
                assert_eq!((record.len(), attributes), (size, 10));
            }
            let counts = count_matches(&traffic.filters, &traffic.records).unwrap();
            assert!(counts.iter().all(|&count| count == 1));
        }
    }
}
