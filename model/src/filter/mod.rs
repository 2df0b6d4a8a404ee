//! The filter language.

pub mod ast;
mod like;
mod limits;
mod path;
#[expect(dead_code, reason = "the parser comes next")]
mod regexp;

pub use limits::*;
