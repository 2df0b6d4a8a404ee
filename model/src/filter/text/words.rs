//! `has_words` and `has_phrase`. Words are those of Unicode's UAX #29, in the folded text.

use smol_str::SmolStr;
use unicode_segmentation::UnicodeSegmentation;

use super::fold;
use super::needle::{Need, Needs, Place, is_word, occurrences};
use crate::filter::limits::MAX_WORDS_BYTES;

/// The words that a filter asks for.
#[derive(Clone, Debug)]
pub struct Words {
    /// Folded, and at least one.
    words: Box<[SmolStr]>,
    is_phrase: bool,
}

/// Why some text is not a list of words.
#[derive(Debug, thiserror::Error)]
pub enum WordsError {
    #[error("there is no word in this text")]
    Empty,
    #[error("the words are longer than the limit of {} KiB", MAX_WORDS_BYTES >> 10)]
    TooLong,
}

impl Words {
    /// The words of `text`, which as a phrase must follow one another.
    pub fn new(text: &str, is_phrase: bool) -> Result<Self, WordsError> {
        if text.len() > MAX_WORDS_BYTES {
            return Err(WordsError::TooLong);
        }
        let words: Box<[SmolStr]> = words_of(&fold(text)).map(SmolStr::new).collect();
        if words.is_empty() {
            return Err(WordsError::Empty);
        }
        Ok(Self { is_phrase: is_phrase && words.len() > 1, words })
    }

    /// Whether `text` has them.
    pub fn matches(&self, text: &str) -> bool {
        if !self.is_phrase {
            return self.first_missing(text).is_none();
        }
        let text = fold(text);
        // The longest word has the fewest places to try.
        let lengths = self.words.iter().map(|word| word.len()).enumerate();
        let longest = lengths.max_by_key(|&(_, len)| len).map_or(0, |(at, _)| at);
        let (before, after) = (&self.words[..longest], &self.words[longest + 1..]);
        occurrences(self.words[longest].as_bytes(), text.as_bytes()).any(|span| {
            let (earlier, later) = (words_of(&text[..span.start]), words_of(&text[span.end..]));
            is_word(text.as_bytes(), span)
                && later.take(after.len()).eq(after)
                && earlier.rev().take(before.len()).eq(before.iter().rev())
        })
    }

    /// What a text must have to match.
    pub fn needs(&self) -> Needs {
        let needles = self.words.iter().map(|word| Need::needle(word.clone(), Place::Word, true));
        Needs { need: Need::all(needles.collect()), is_enough: !self.is_phrase }
    }

    pub(crate) fn first_missing(&self, text: &str) -> Option<&str> {
        let (text, mut words) = (fold(text), self.words.iter().map(SmolStr::as_str));
        words.find(|word| !Place::Word.finds(word.as_bytes(), text.as_bytes()))
    }

    pub(crate) fn len(&self) -> usize {
        self.words.len()
    }
}

/// The crate's own `unicode_words` reads the whole text first, however few words are taken.
fn words_of(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split_word_bounds().filter(|segment| segment.chars().any(char::is_alphanumeric))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn searching_agrees_with_cutting_the_whole_text_into_words() {
        let pieces = [
            "a", "A", "b", "ab", "1", " ", " ", " ", ".", ",", ":", ";", "'", "’", "\"", "_", "-",
            "\n", "é", "É", "\u{301}", "界", "カ", "א", "😀", "\u{200d}",
        ];
        let mut matched = 0;
        for seed in 0..60_000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (len, from) = (rng.usize(..40), rng.usize(..40));
            let text: Vec<&str> = (0..len).map(|_| rng.choice(pieces).unwrap()).collect();
            let query = text.iter().skip(from).take(rng.usize(1..6)).copied().collect::<String>();
            let (text, is_phrase) = (text.concat(), rng.bool());
            let Ok(words) = Words::new(&query, is_phrase) else { continue };

            let (folded, query) = (fold(&text), fold(&query));
            let [all, wanted] = [&folded, &query].map(|it| Vec::from_iter(it.unicode_words()));
            let expected = match is_phrase {
                true => all.windows(wanted.len()).any(|window| window == wanted),
                false => wanted.iter().all(|word| all.contains(word)),
            };
            assert_eq!(words.matches(&text), expected, "seed {seed}: {query:?} in {text:?}");
            matched += usize::from(expected);
        }
        assert!(matched > 5000, "only {matched} matched");
    }
}
