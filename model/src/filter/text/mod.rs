//! Searching text: `LIKE` patterns, words, and the needles to which an index reduces both.

mod fold;
mod like;
mod needle;
mod words;

pub use fold::{fold, fold_char};
pub use like::LikePattern;
pub use needle::{Need, Needle, NeedleKind, Needs, Place};
pub use words::{Words, spaced_words};
