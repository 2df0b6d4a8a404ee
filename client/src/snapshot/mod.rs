//! A subscription that begins with the latest event for each key.
//!
//! It subscribes first, and then reads each edge's table as of one place in its journal. Live
//! events wait meanwhile like those of any slow reader, and count from that place on.

mod fetch;
mod share;
mod view;

pub(crate) use self::fetch::{fetch, latest};
pub use self::share::Share;
pub use self::view::{Provenance, View};
