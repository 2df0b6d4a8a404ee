//! The promises hold while processes are killed, frozen and cut off.
//!
//! `feed` and `proxy` are the harness.

mod failover;
mod feed;
#[cfg(target_os = "linux")]
mod fleet;
mod frozen;
mod kills;
mod learning;
mod outages;
mod proxy;
#[cfg(target_os = "linux")]
mod soak;
