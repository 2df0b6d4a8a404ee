//! Loads on a network that only the suites need.

pub mod churn;
pub mod costly;
pub mod file;
pub mod idle;
#[cfg(feature = "paper")]
pub mod overlap;
pub mod requests;
pub mod subscribing;
