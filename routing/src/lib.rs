//! The filter index of bfsiena, for use without a network. Begin at [`Index`].
//!
//! The routing structures in this crate serve the broker. They are hidden, and may change.

#[doc(hidden)]
pub mod announcer;
mod index;
#[doc(hidden)]
pub mod matches;
mod normal;
#[doc(hidden)]
pub mod rounds;
#[doc(hidden)]
pub mod router;
#[doc(hidden)]
pub mod sbstree;
#[doc(hidden)]
pub mod stamp;
#[doc(hidden)]
pub mod table;
#[doc(hidden)]
pub mod topology;
#[doc(hidden)]
pub mod tree;

#[doc(no_inline)]
pub use bfsiena_model::{Event, EventError, Filter, FilterError};

pub use index::{FilterId, Index, Indexing, Scratch};
#[doc(hidden)]
pub use index::{Found, Search};
#[doc(hidden)]
pub use normal::{Clue, Normal};
