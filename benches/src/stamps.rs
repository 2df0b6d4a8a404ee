//! The stamp of homes against fastbloom, with the same numbers of bits and of hashes.
//!
//! The two answer one question, "which of the homes that I know are in this event's set?", each in
//! its own way: the stamp through the sbstree, and fastbloom by testing every home in turn.

use std::fmt;
use std::hint::black_box;
use std::time::Duration;

use bfsiena_load::matching::time_ns;
use bfsiena_routing::sbstree::SbsTree;
use bfsiena_routing::stamp::{self, DENSE_HASHES, Kind};
use fastbloom::BloomFilter;
use fastrand::Rng;
use foldhash::fast::FixedState;

/// The numbers of homes in the stamps that are measured.
pub const HOMES: [usize; 3] = [10, 200, 2000];

/// The contenders take turns so many times, and each is given its median.
const ROUNDS: usize = 5;

/// So many different stamps are tested in rotation, lest the processor learn one by heart.
const STAMPS: usize = 64;

/// The homes that are in no stamp, and are each sought in all of them to count false positives.
const STRANGERS: usize = 100_000;

/// What [`measure`] found. It displays as a Markdown table.
#[derive(Clone, Debug, serde::Serialize)]
#[serde(transparent)]
pub struct Report {
    /// Two for each of [`HOMES`]: the stamp, then fastbloom.
    pub rows: Vec<Row>,
}

/// One kind of Bloom filter at one size.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Row {
    /// `stamp` or `fastbloom`.
    pub filter: &'static str,
    /// The homes in the filter. The broker that tests it knows twice as many.
    pub homes: usize,
    /// The size of its bit array.
    pub size_bytes: usize,
    /// For making it, in memory that is reused.
    pub make_ns: f64,
    /// For finding which of the known homes are in it.
    pub test_ns: f64,
    /// The share of tests for an absent home that succeed.
    pub false_positive_rate: f64,
}

/// Measures both filters at each size, timing them for about `duration` in all.
///
/// # Panics
///
/// If either filter misses a home that was put into it.
pub fn measure(duration: Duration) -> Report {
    let turn = duration / (HOMES.len() * ROUNDS * 4) as u32;
    Report { rows: HOMES.into_iter().flat_map(|homes| compare(homes, turn)).collect() }
}

fn compare(homes: usize, turn: Duration) -> [Row; 2] {
    let mut rng = Rng::with_seed(homes as u64);
    let [known, strangers] =
        [2 * homes, STRANGERS].map(|len| (0..len).map(|_| rng.u64(..)).collect::<Vec<_>>());
    let sets = [(); STAMPS].map(|()| rng.choose_multiple(known.iter().copied(), homes));

    let mut ours = Trial::new(Stamp::default(), &sets, &known);
    let bits = 8 * ours.filters[0].size_bytes();
    // Foldhash is much faster than fastbloom's default, SipHash.
    let empty = BloomFilter::with_num_bits(bits).hasher(FixedState::default());
    let mut theirs = Trial::new(empty.hashes(DENSE_HASHES as u32), &sets, &known);
    for _ in 0..ROUNDS {
        ours.round(turn);
        theirs.round(turn);
    }
    [ours.finish(&strangers), theirs.finish(&strangers)]
}

trait Contender: Clone {
    const NAME: &str;

    /// The homes that a broker knows, prepared for testing.
    type Known;

    fn prepare(&self, homes: &[u64]) -> Self::Known;

    fn make(&mut self, homes: &[u64]);

    /// Calls `each` with the place of every known home that seems to be in the filter.
    fn test(&self, known: &Self::Known, each: impl FnMut(u32));

    fn size_bytes(&self) -> usize;
}

#[derive(Clone, Default)]
struct Stamp(Vec<u8>);

impl Contender for Stamp {
    const NAME: &str = "stamp";

    type Known = SbsTree;

    fn prepare(&self, homes: &[u64]) -> SbsTree {
        let mut tree = SbsTree::new(Kind::Dense);
        homes.iter().zip(0..).for_each(|(&home, place)| tree.insert(&[home], place));
        tree
    }

    fn make(&mut self, homes: &[u64]) {
        self.0.clear();
        assert!(stamp::write(Kind::Dense, homes, &mut self.0), "too many homes for a stamp");
    }

    fn test(&self, known: &SbsTree, each: impl FnMut(u32)) {
        assert!(known.route(&self.0, each), "a stamp is malformed");
    }

    fn size_bytes(&self) -> usize {
        self.0.len()
    }
}

impl Contender for BloomFilter<FixedState> {
    const NAME: &str = "fastbloom";

    /// Hashed beforehand, as they are in the sbstree.
    type Known = Vec<u64>;

    fn prepare(&self, homes: &[u64]) -> Vec<u64> {
        homes.iter().map(|home| self.source_hash(home)).collect()
    }

    fn make(&mut self, homes: &[u64]) {
        self.clear();
        self.insert_all(homes);
    }

    fn test(&self, known: &Vec<u64>, each: impl FnMut(u32)) {
        let found = known.iter().zip(0..).filter(|&(&hash, _)| self.contains_hash(hash));
        found.map(|(_, place)| place).for_each(each);
    }

    fn size_bytes(&self) -> usize {
        self.num_bits() / 8
    }
}

/// A contender's filter for each set of homes, and its times so far.
struct Trial<'a, C: Contender> {
    sets: &'a [Vec<u64>],
    filters: Vec<C>,
    known: C::Known,
    make_ns: Vec<f64>,
    test_ns: Vec<f64>,
}

impl<'a, C: Contender> Trial<'a, C> {
    fn new(empty: C, sets: &'a [Vec<u64>], homes: &[u64]) -> Self {
        let known = empty.prepare(homes);
        let mut filters = vec![empty; sets.len()];
        for (filter, set) in filters.iter_mut().zip(sets) {
            filter.make(set);
            let mut found = Vec::new();
            filter.test(&known, |place| found.push(homes[place as usize]));
            found.sort_unstable();
            assert!(set.iter().all(|it| found.binary_search(it).is_ok()), "{} misses", C::NAME);
        }
        Self { sets, filters, known, make_ns: Vec::new(), test_ns: Vec::new() }
    }

    fn round(&mut self, turn: Duration) {
        let mut reused = self.filters[0].clone();
        self.make_ns.push(time_ns(turn, STAMPS, || {
            self.sets.iter().for_each(|set| black_box(&mut reused).make(set));
        }));
        self.test_ns.push(time_ns(turn, STAMPS, || {
            self.filters.iter().for_each(|it| it.test(&self.known, |place| _ = black_box(place)));
        }));
    }

    fn finish(self, strangers: &[u64]) -> Row {
        let (known, mut false_positives) = (self.filters[0].prepare(strangers), 0);
        self.filters.iter().for_each(|filter| filter.test(&known, |_| false_positives += 1));
        let [make_ns, test_ns] = [self.make_ns, self.test_ns].map(|mut times| {
            times.sort_unstable_by(f64::total_cmp);
            times[ROUNDS / 2]
        });
        Row {
            filter: C::NAME,
            homes: self.sets[0].len(),
            size_bytes: self.filters[0].size_bytes(),
            make_ns,
            test_ns,
            false_positive_rate: f64::from(false_positives) / (STAMPS * STRANGERS) as f64,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| homes | filter    | bytes | make, ns | test, ns | false in a million |")?;
        writeln!(f, "|------:|-----------|------:|---------:|---------:|-------------------:|")?;
        self.rows.iter().try_for_each(|row| {
            let Row { filter, homes, size_bytes, make_ns, test_ns, false_positive_rate } = row;
            write!(f, "| {homes:5} | {filter:9} | {size_bytes:5} | {make_ns:8.0} ")?;
            writeln!(f, "| {test_ns:8.0} | {:18.1} |", false_positive_rate * 1e6)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_filters_have_one_size_and_few_false_positives() {
        let report = measure(Duration::ZERO);
        assert_eq!(report.to_string().lines().count(), 2 + 2 * HOMES.len());
        for [ours, theirs] in report.rows.as_chunks().0 {
            assert_eq!(ours.size_bytes, theirs.size_bytes);
            assert!(ours.false_positive_rate < 1e-4, "{ours:?}");
            assert!(theirs.false_positive_rate < 1e-3, "{theirs:?}");
        }
    }
}
