//! Which values a block's events have, as a Bloom filter, so that a replay can skip the block.
//!
//! A key is a hash of a path and a value. Text, booleans and whole numbers have one, at any depth
//! of objects, and so does `$topic`. Fractions and what lies in arrays have none: nobody asks for
//! the first by equality, and an index is no stable name. The hashes are part of the format.

use std::hash::{Hash, Hasher};

use bfsiena_model::ast::Step;
use bfsiena_model::{AttributePath, EventRef, Filter, Number, Object, Records, Value};
use bfsiena_routing::{Clue, Normal};
use bloomfilter::Bloom;
use foldhash::HashSet;
use memchr::memmem::Finder;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The share of blocks that are read in vain. Less would make the summaries the larger cost.
const FALSE_POSITIVES: f64 = 0.01;
/// Far more hash functions than that share calls for.
const MAX_HASHES: u32 = 64;
/// For a longer list of alternatives, evaluating the filter is as fast as searching for each.
const MAX_SEARCHES: usize = 8;
/// Where the paths of attributes start, and the path of the topic.
const ATTRIBUTES: u64 = 0;
const TOPIC: u64 = 1;

pub struct Summary(Bloom<Key>);

/// The keys of a block that is being written.
#[derive(Default)]
pub struct Keys {
    keys: HashSet<u64>,
    /// The last event's names, and their paths.
    shape: (Vec<u8>, Vec<u64>),
}

/// What a block must have for a filter to match any of its events.
pub enum Probe {
    /// In its summary.
    Key(u64),
    /// In its records.
    Text(Box<Finder<'static>>),
    All(Vec<Probe>),
    Any(Vec<Probe>),
}

struct Key(u64);

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(&self.0.to_le_bytes());
    }
}

impl Hash for Probe {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match self {
            Self::Key(key) => key.hash(state),
            Self::Text(text) => text.needle().hash(state),
            Self::All(probes) | Self::Any(probes) => probes.hash(state),
        }
    }
}

impl Summary {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let bloom = Bloom::from_slice(bytes).ok()?;
        let bits = bloom.len();
        // A lookup divides by the first, and repeats as often as the second says.
        (bits > 0 && bloom.number_of_hash_functions() <= MAX_HASHES).then_some(Self(bloom))
    }

    pub fn admits(&self, probe: &Probe) -> bool {
        match probe {
            Probe::Key(key) => self.0.check(&Key(*key)),
            Probe::Text(_) => true,
            Probe::All(probes) => probes.iter().all(|probe| self.admits(probe)),
            Probe::Any(probes) => probes.iter().any(|probe| self.admits(probe)),
        }
    }
}

impl Keys {
    pub fn add(&mut self, records: &[u8]) {
        for event in Records(records).map(|record| EventRef::new(record, None)) {
            let (attributes, (shape, paths)) = (event.attributes(), &mut self.shape);
            if attributes.shape() != shape {
                attributes.shape().clone_into(shape);
                *paths = attributes.raw_names().map(|name| child(ATTRIBUTES, name)).collect();
            }
            add_values(&mut self.keys, attributes, paths.iter().copied());
            self.keys.extend(event.topic().map(|topic| text_key(TOPIC, topic.as_bytes())));
        }
    }

    /// Appends the summary, and starts the next block.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        let count = self.keys.len().max(16);
        if let Ok(mut bloom) = Bloom::new_for_fp_rate_with_seed(count, FALSE_POSITIVES, &SEED) {
            self.keys.iter().for_each(|&key| bloom.set(&Key(key)));
            out.extend_from_slice(bloom.as_slice());
        }
        self.keys.clear();
    }
}

/// The filter's two hash functions must differ.
const SEED: [u8; 32] = *b"the first hash, and the second..";

impl Probe {
    pub fn of(filter: &Filter) -> Self {
        let normal = Normal::new(filter);
        Self::Any(
            normal.clues().map(|clues| Self::All(clues.map(Self::of_clue).collect())).collect(),
        )
    }

    /// Records hold text as it is, and searching them is many times faster than evaluating a filter.
    pub fn may_be_in(&self, records: &[u8]) -> bool {
        match self {
            Self::Key(_) => true,
            Self::Text(text) => text.find(records).is_some(),
            Self::All(probes) => probes.iter().all(|probe| probe.may_be_in(records)),
            Self::Any(probes) if probes.len() > MAX_SEARCHES => true,
            Self::Any(probes) => probes.iter().any(|probe| probe.may_be_in(records)),
        }
    }

    pub const ANYTHING: Self = Self::All(Vec::new());

    fn of_clue(clue: Clue<'_>) -> Self {
        match clue {
            Clue::Value(path, values) => {
                Self::Any(values.into_iter().map(|value| Self::equal(path, value)).collect())
            }
            Clue::Text(texts) if texts.len() > MAX_SEARCHES => Self::ANYTHING,
            Clue::Text(texts) => {
                let search = |text| Self::Text(Box::new(Finder::new(text).into_owned()));
                Self::Any(texts.into_iter().map(search).collect())
            }
        }
    }

    /// Without a path, it is the topic that has the value.
    fn equal(path: Option<&AttributePath>, value: Value<'_>) -> Self {
        let path = path.map_or(Some(TOPIC), |path| {
            let top = child(ATTRIBUTES, path.name.as_bytes());
            path.steps.iter().try_fold(top, |parent, step| match step {
                Step::Name(name) => Some(child(parent, name.as_bytes())),
                Step::Index(_) => None,
            })
        });
        let key = path.and_then(|path| match value {
            Value::String(text) => Some(text_key(path, text.as_bytes())),
            Value::Number(number) => number_key(path, number),
            Value::Bool(truth) => Some(truth_key(path, truth)),
            _ => None,
        });
        key.map_or(Self::ANYTHING, Self::Key)
    }
}

fn add_values(keys: &mut HashSet<u64>, object: Object<'_>, paths: impl Iterator<Item = u64>) {
    for (path, value) in paths.zip(object.raw_values()) {
        if let Some(text) = value.text() {
            keys.insert(text_key(path, text));
            continue;
        }
        match value.decode() {
            Value::Number(number) => keys.extend(number_key(path, number)),
            Value::Bool(truth) => keys.extend([truth_key(path, truth)]),
            Value::Object(inner) => add_object(keys, inner, path),
            _ => {}
        }
    }
}

fn add_object(keys: &mut HashSet<u64>, object: Object<'_>, path: u64) {
    let mut paths = object.raw_names().map(|name| child(path, name));
    add_values(keys, object, &mut paths as &mut dyn Iterator<Item = u64>);
}

fn child(parent: u64, name: &[u8]) -> u64 {
    xxh3_64_with_seed(name, parent)
}

fn text_key(path: u64, text: &[u8]) -> u64 {
    xxh3_64_with_seed(text, path)
}

/// The same for 12 and 12.0.
fn number_key(path: u64, number: Number) -> Option<u64> {
    number.as_integer().map(|whole| xxh3_64_with_seed(&(whole as u64).to_le_bytes(), !path))
}

fn truth_key(path: u64, truth: bool) -> u64 {
    xxh3_64_with_seed(&[truth.into()], !path)
}
