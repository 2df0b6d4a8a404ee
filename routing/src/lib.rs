//! The filter index and routing structures of bfsiena.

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

pub use index::{FilterId, Index, Scratch};
#[doc(hidden)]
pub use normal::Normal;
