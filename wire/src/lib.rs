//! The messages of bfsiena and their encoding. No I/O.
//!
//! This crate is internal: it serves the other bfsiena crates, and any release may change it.

mod call;
mod control;
mod datagram;
mod digest;
mod events;
mod excerpt;
mod fields;
mod frame;
mod greeting;
mod group;
mod identity;
mod ids;
mod letter;
mod link;
mod outbox;
mod position;
mod session;
mod snapshot;
pub mod status;
#[cfg(test)]
mod tests;
mod time;
mod watermark;
mod work;

pub use bfsiena_model::PublisherId;

pub use call::*;
pub use control::{Blob, Text};
pub use datagram::*;
pub use digest::digest;
pub use events::*;
pub use excerpt::*;
pub use frame::{Decoder, Frame, MAX_FRAME_BYTES, MAX_GREETING_BYTES, Message, VERSION, WireError};
pub use greeting::*;
pub use group::*;
pub use identity::*;
pub use ids::*;
pub use letter::*;
pub use link::*;
pub use outbox::{Outbox, SHARE_FROM_BYTES};
pub use position::*;
pub use session::*;
pub use snapshot::*;
pub use time::Now;
pub use watermark::*;
pub use work::*;
