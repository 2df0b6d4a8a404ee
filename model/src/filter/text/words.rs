//! `has_words` and `has_phrase`.
//!
//! Words are those of Unicode's UAX #29, in the composed and folded text. Both functions write a text's words
//! with one space around each, so that finding a word or a phrase is finding a piece of that.

use std::borrow::Cow;

use memchr::memmem;
use smallvec::SmallVec;
use smol_str::{SmolStr, format_smolstr};
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};
use unicode_segmentation::UnicodeSegmentation;

use super::fold;
use super::needle::{Need, Needs, Place};
use crate::filter::limits::MAX_WORDS_BYTES;

/// What a filter asks for: pieces of the [`spaced_words`] of a text, at least one.
#[derive(Clone, Debug)]
pub struct Words(SmallVec<[SmolStr; 1]>);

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
        let spaced = spaced_words(text);
        let words = spaced.split(' ').filter(|word| !word.is_empty());
        Ok(Self(match is_phrase {
            _ if spaced == " " => return Err(WordsError::Empty),
            true => [SmolStr::new(&spaced)].into(),
            false => words.map(|word| format_smolstr!(" {word} ")).collect(),
        }))
    }

    /// Whether `text` has them.
    pub fn matches(&self, text: &str) -> bool {
        self.first_missing(text).is_none()
    }

    /// What the [`spaced_words`] of a text have just when it matches.
    pub fn needs(&self) -> Needs {
        let needles =
            self.0.iter().map(|piece| Need::needle(piece.clone(), Place::Anywhere, false));
        Needs { need: Need::all(needles.collect()), is_enough: true }
    }

    pub(crate) fn first_missing(&self, text: &str) -> Option<&str> {
        let spaced = spaced_words(text);
        let is_missing =
            |piece: &&SmolStr| memmem::find(spaced.as_bytes(), piece.as_bytes()).is_none();
        self.0.iter().find(is_missing).map(|piece| piece.trim_matches(' '))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

/// Marks a byte between words that follows another such.
const SURPLUS: u8 = 0;
/// Marks a byte whose word only the full rules can tell.
const DOUBTFUL: u8 = 1;

/// The folded words of `text`, with one space before, between and after them.
///
/// The full rules take tens of nanoseconds a character. So each byte is first marked by its two
/// neighbours, many at a time, and the rules get only the runs that this leaves in doubt.
pub fn spaced_words(text: &str) -> String {
    let mut padded = Vec::with_capacity(text.len() + 3);
    padded.push(b' ');
    padded.extend_from_slice(text.as_bytes());
    padded.extend_from_slice(b"  ");
    let triples = padded.iter().zip(&padded[1..]).zip(&padded[2..]);
    let marks: Vec<u8> =
        triples.map(|((&before, &byte), &after)| mark(before, byte, after)).collect();

    let (mut spaced, mut from) = (padded, 0);
    spaced.truncate(1);
    while let Some(at) = memchr::memchr2(SURPLUS, DOUBTFUL, &marks[from..]).map(|at| from + at) {
        if marks[at] == SURPLUS {
            spaced.extend_from_slice(&marks[from..at]);
            from = at + 1;
            continue;
        }
        let start = memchr::memrchr(b' ', &marks[from..at]).map_or(from, |space| from + space + 1);
        let end = memchr::memchr2(b' ', SURPLUS, &marks[at..]).map_or(text.len(), |len| at + len);
        spaced.extend_from_slice(&marks[from..start]);
        for word in fold(&composed(&text[start..end])).unicode_words() {
            spaced.extend(word.split(is_invisible).flat_map(str::bytes));
            spaced.push(b' ');
        }
        from = end + 1;
    }
    spaced.extend_from_slice(&marks[from..]);
    String::from_utf8(spaced).expect("it is ASCII and whole words")
}

/// A letter and its accent can be one character or two, which no reader can tell apart.
fn composed(text: &str) -> Cow<'_, str> {
    // No character below U+0300, whose first byte this is, has another composed form.
    let is_plain = text.bytes().all(|byte| byte < 0xcc);
    match is_plain || is_nfc_quick(text.chars()) == IsNormalized::Yes {
        true => text.into(),
        false => text.nfc().collect(),
    }
}

/// Soft hyphens and marks of direction, which the rules leave inside a word and no reader sees.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}')
        || matches!(c, '\u{2060}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// A byte as it is written in a word, or a space after a word, or a mark. There are no branches, so
/// that the compiler can use vector instructions.
#[inline(always)]
fn mark(before: u8, byte: u8, after: u8) -> u8 {
    let is_letter = |byte: u8| (byte | 0x20).wrapping_sub(b'a') < 26;
    let is_digit = |byte: u8| byte.wrapping_sub(b'0') < 10;
    let is_plain = |byte: u8| is_letter(byte) | is_digit(byte);
    let is_inside = |byte: u8| is_plain(byte) | (byte == b'_') | (byte >= 0x80);

    let joins_either = (byte == b'.') | (byte == b'\'');
    let joins_letters = joins_either | (byte == b':');
    let joins_digits = joins_either | (byte == b',') | (byte == b';');
    let joins = joins_letters & is_letter(before) & is_letter(after)
        | joins_digits & is_digit(before) & is_digit(after)
        | (byte == b'_') & (is_plain(before) | is_plain(after));
    let may_join = (joins_letters | joins_digits | (byte == b'"'))
        & is_inside(before)
        // An apostrophe may also end a Hebrew word.
        & (is_inside(after) | (byte == b'\''))
        & ((before | after) >= 0x80);

    let between = if is_inside(before) { b' ' } else { SURPLUS };
    let other = if is_inside(byte) | may_join { DOUBTFUL } else { between };
    let lowered = byte | if is_letter(byte) { 0x20 } else { 0 };
    if is_plain(byte) | joins { lowered } else { other }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn invisible_characters_hide_no_word() {
        let text = "\u{feff}The ferry\u{200e}, Bundes\u{ad}tag \u{202b}שלום\u{200f}\u{202c}";
        assert_eq!(spaced_words(text), " the ferry bundestag שלום ");
    }

    #[test]
    fn an_accent_may_be_a_character_of_its_own() {
        assert_eq!(spaced_words("CAFE\u{301} noir, \u{1112}\u{1161}\u{11ab}"), " café noir 한 ");
        assert!(Words::new("cafe\u{301} noir", true).unwrap().matches("Un café noir"));
        assert!(!Words::new("cafe", false).unwrap().matches("cafe\u{301}"));
    }

    #[test]
    fn the_quick_way_gives_the_words_of_the_full_rules() {
        let pieces = [
            "a", "A", "b", "ab", "1", "2", " ", " ", " ", ".", ",", ":", ";", "'", "’", "\"", "_",
            "-", "\n", "\0", "\u{1}", "é", "É", "\u{301}", "界", "カ", "א", "😀", "\u{a0}",
        ];
        for seed in 0..100_000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let text: String = (0..rng.usize(..24)).map(|_| rng.choice(pieces).unwrap()).collect();
            let expected = fold(&composed(&text))
                .unicode_words()
                .fold(" ".to_owned(), |all, it| all + it + " ");
            assert_eq!(spaced_words(&text), expected, "seed {seed}: {text:?}");
        }
    }
}
