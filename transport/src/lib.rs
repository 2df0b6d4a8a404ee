//! The connections that bfsiena runs over (internal).
//!
//! A [`Stream`] carries bytes over TCP, a Unix socket or an in-process [`pair`], and knows nothing
//! of frames. Each transport is a variant of a few enums rather than a trait object, so a read or
//! a write involves no boxed future.

mod address;
mod capacity;
mod door;
mod error;
mod listener;
mod pipe;
mod reader;
mod stream;
mod tcp;
mod unix;
mod writer;

pub use address::{Address, AddressError, Endpoint};
pub use door::Door;
pub use listener::Listener;
pub use reader::Reader;
pub use stream::{Stream, connect, pair};
pub use writer::Writer;
