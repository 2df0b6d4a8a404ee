//! What it means to ignore case.

use std::borrow::Cow;
use std::sync::LazyLock;

/// The text with each character folded. It is copied only if it may change.
pub fn fold(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        // Without an early exit the compiler tests many bytes at once.
        let has_capitals = text.bytes().fold(false, |any, byte| any | byte.is_ascii_uppercase());
        return if has_capitals { text.to_ascii_lowercase().into() } else { text.into() };
    }
    let (mut folded, mut rest) = (String::with_capacity(text.len()), text);
    loop {
        let ascii_bytes = rest.bytes().position(|byte| !byte.is_ascii()).unwrap_or(rest.len());
        folded.push_str(&rest[..ascii_bytes]);
        let mut chars = rest[ascii_bytes..].chars();
        let Some(c) = chars.next() else { break };
        folded.push(fold_char(c));
        rest = chars.as_str();
    }
    folded.make_ascii_lowercase();
    folded.into()
}

/// Maps one character to one, so that `_` counts the same in either case.
#[inline]
pub fn fold_char(c: char) -> char {
    /// Latin, Greek, Cyrillic and Armenian.
    static ALPHABETS: LazyLock<Vec<char>> =
        LazyLock::new(|| ('\0'..'\u{590}').map(fold_by_tables).collect());
    match c {
        '\0'..'\u{80}' => c.to_ascii_lowercase(),
        '\u{80}'..'\u{590}' => ALPHABETS[c as usize],
        // Most scripts of Asia, which have no case, and punctuation.
        '\u{590}'..'\u{10a0}' | '\u{2000}'..'\u{2100}' | '\u{2e00}'..'\u{a640}' => c,
        _ => fold_by_tables(c),
    }
}

/// Going through upper case unites letters that have two lower cases, such as σ and ς.
fn fold_by_tables(c: char) -> char {
    fn single(mut chars: impl ExactSizeIterator<Item = char>) -> Option<char> {
        if chars.len() == 1 { chars.next() } else { None }
    }
    let upper = single(c.to_uppercase()).unwrap_or(c);
    single(upper.to_lowercase()).unwrap_or(upper)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_cuts_agree_with_the_tables_and_folding_twice_changes_nothing() {
        for c in '\0'..=char::MAX {
            assert_eq!(fold_char(c), fold_by_tables(c), "{c:?}");
            assert_eq!(fold_char(fold_char(c)), fold_char(c), "{c:?}");
        }
        assert_eq!(fold("ÅSA’s ΟΔΟΣ \u{212a}M"), "åsa’s οδοσ km");
    }
}
