//! Pipelines as an application builds and runs them.
//!
//! Results are compared with a plain computation over the whole input. A failure names its seed.

mod cases;
mod live;

mod checkpoints;
mod corrections;
mod epochs;
mod joins;
mod lifecycle;
mod network;
mod operators;
mod plans;
mod time;
mod windows;
