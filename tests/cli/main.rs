//! Tests of the real binary. They share one test binary, because linking is what takes the time.
//!
//! `process`, `running` and `network` are the harness.

mod bench;
mod broker;
mod chain;
mod demo;
mod encryption;
mod faults;
mod groups;
mod inspecting;
mod matching;
mod network;
mod process;
mod publishing;
mod requesting;
mod running;
mod subscribing;
