//! Load on a network of brokers, ours or a peer's.
//!
//! A [`Chain`] is the brokers, [`Traffic`] is what goes through them, and a [`Rig`] sends it at one
//! end and checks it at the other.

mod chain;
pub mod ends;
mod error;
mod lane;
pub mod nats;
mod probe;
pub mod process;
mod report;
mod rig;
mod socket;
mod source;
pub mod tally;
pub mod traffic;

pub use chain::{Chain, Layout, Transport};
pub use ends::{Endpoint, Route};
pub use error::Error;
pub use lane::Lane;
pub use probe::Probe;
pub use process::Process;
pub use report::{Latency, Report};
pub use rig::{Clients, Rig};
pub use source::Load;
pub use traffic::Traffic;
