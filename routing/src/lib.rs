//! The filter index and routing structures of bfsiena.

#[doc(hidden)]
pub mod sbstree;
#[doc(hidden)]
pub mod stamp;
