//! The filter index and routing structures of bfsiena.

mod index;
mod normal;
#[doc(hidden)]
pub mod sbstree;
#[doc(hidden)]
pub mod stamp;

pub use index::{FilterId, Index, Scratch};
#[doc(hidden)]
pub use normal::Normal;
