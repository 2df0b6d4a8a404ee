//! Running text, from which the texts of events and the words of filters are taken.

use fastrand::Rng;

const VOCABULARY: usize = 200_000;
const GENERATED_WORDS: usize = 500_000;

/// The words of a long text, with their punctuation.
pub struct Prose(Vec<String>);

impl Prose {
    /// Any real text. `None` if it has no word.
    pub fn of(text: &str) -> Option<Self> {
        let words: Vec<String> = text.split_whitespace().map(str::to_owned).collect();
        words.iter().any(|word| keyword(word).is_some()).then_some(Self(words))
    }

    /// Sentences of made-up words, drawn by Zipf's law, of which the commoner are the shorter.
    pub fn generate(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut is_first = true;
        let words = (0..GENERATED_WORDS).map(|_| {
            let mut word = made_up((VOCABULARY as f64).powf(rng.f64()) as u64);
            if is_first {
                word[..1].make_ascii_uppercase();
            }
            is_first = rng.u8(..14) == 0;
            word + if is_first { "." } else { ["", ","][usize::from(rng.u8(..12) == 0)] }
        });
        Self(words.collect())
    }

    /// Words from some place on, as many as fit in so many bytes, and at least one.
    pub fn passage(&self, bytes: usize, rng: &mut Rng) -> String {
        let mut words = self.0[rng.usize(..self.0.len())..].iter().chain(self.0.iter().cycle());
        let mut passage = words.next().cloned().unwrap_or_default();
        while let Some(word) = words.next().filter(|word| passage.len() + word.len() < bytes) {
            passage.extend([" ", word]);
        }
        passage
    }

    /// The start of one word and the end of another. It looks like a word, but few texts have it.
    pub fn rare_word(&self, rng: &mut Rng) -> String {
        let mut keywords = std::iter::repeat_with(|| rng.choice(&self.0)).flatten();
        let [first, second] =
            [(); 2].map(|()| keywords.find_map(|word| keyword(word)).unwrap_or(""));
        [&first[..first.len() / 2 + 1], &second[second.len() / 2 - 1..]].concat()
    }
}

/// The word without its punctuation, if someone might ask for it.
pub fn keyword(word: &str) -> Option<&str> {
    let word = word.trim_matches(|c: char| c.is_ascii_punctuation());
    (word.len() >= 4 && word.bytes().all(|byte| byte.is_ascii_alphabetic())).then_some(word)
}

/// The word of this rank.
fn made_up(rank: u64) -> String {
    const LETTERS: [&[u8]; 2] = [b"tttnnnsssrrrhhllddccmmpfgwbvky", b"eeeeaaaooiiu"];
    let mut rng = Rng::with_seed(rank);
    let len = 2 + rank.ilog2() as usize / 3 + rng.usize(..=rank.ilog2() as usize / 3);
    let first = rng.usize(..2);
    (first..first + len)
        .map(|at| char::from(*rng.choice(LETTERS[at % 2]).unwrap_or(&b'e')))
        .collect()
}
