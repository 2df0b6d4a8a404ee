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

use super::bloom::{self, Key};

/// Far more hash functions than any summary has.
const MAX_HASHES: u32 = 64;
/// For a longer list of alternatives, evaluating the filter is as fast as searching for each.
const MAX_SEARCHES: usize = 8;
/// Keys enter the set so many at a time, since in a short loop its cache misses overlap.
const GATHERED_KEYS: usize = 1024;
/// Where the paths of attributes start, and the path of the topic.
const ATTRIBUTES: u64 = 0;
const TOPIC: u64 = 1;

pub struct Summary(Bloom<Key>);

/// The keys of a block that is being written.
#[derive(Default)]
pub struct Keys {
    keys: HashSet<u64>,
    /// Those that have yet to enter the set.
    gathered: Vec<u64>,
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
            add_values(&mut self.gathered, attributes, paths.iter().copied());
            self.gathered.extend(event.topic().map(|topic| text_key(TOPIC, topic.as_bytes())));
            if self.gathered.len() >= GATHERED_KEYS {
                self.take_gathered();
            }
        }
    }

    /// Appends the summary, and starts the next block.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        self.take_gathered();
        bloom::put(out, self.keys.iter().copied());
        self.keys.clear();
    }

    fn take_gathered(&mut self) {
        // `extend` would make room for the repeats too.
        for key in self.gathered.drain(..) {
            self.keys.insert(key);
        }
    }
}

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

fn add_values(keys: &mut Vec<u64>, object: Object<'_>, paths: impl Iterator<Item = u64>) {
    for (path, value) in paths.zip(object.raw_values()) {
        if let Some(text) = value.text() {
            keys.push(text_key(path, text));
        } else if let Some(number) = value.number() {
            if let Some(key) = number_key(path, number) {
                keys.push(key);
            }
        } else {
            match value.decode() {
                Value::Bool(truth) => keys.push(truth_key(path, truth)),
                Value::Object(inner) => add_object(keys, inner, path),
                _ => {}
            }
        }
    }
}

fn add_object(keys: &mut Vec<u64>, object: Object<'_>, path: u64) {
    let mut paths = object.raw_names().map(|name| child(path, name));
    add_values(keys, object, &mut paths as &mut dyn Iterator<Item = u64>);
}

fn child(parent: u64, name: &[u8]) -> u64 {
    xxh3_64_with_seed(name, parent)
}

#[inline(always)]
fn text_key(path: u64, text: &[u8]) -> u64 {
    xxh3_64_with_seed(text, path)
}

/// The same for 12 and 12.0.
#[inline(always)]
fn number_key(path: u64, number: Number) -> Option<u64> {
    number.as_integer().map(|whole| xxh3_64_with_seed(&(whole as u64).to_le_bytes(), !path))
}

fn truth_key(path: u64, truth: bool) -> u64 {
    xxh3_64_with_seed(&[truth.into()], !path)
}
