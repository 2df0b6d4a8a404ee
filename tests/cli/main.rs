//! Tests of the real binary. They share one test binary, because linking is what takes the time.
//!
//! `process`, `running` and `network` are the harness.

mod access;
mod bench;
mod broker;
mod chain;
mod connectors;
mod data;
mod demo;
mod doubts;
mod durable;
mod encryption;
mod export;
mod faults;
mod flink;
mod formats;
mod generating;
mod groups;
mod health;
mod http;
mod ids;
#[cfg(feature = "import")]
mod importing;
mod inspecting;
mod manual;
mod matching;
mod mqtt;
mod network;
#[path = "../../connectors/tests/connectors/ports.rs"]
mod ports;
mod process;
mod publishing;
mod queries;
mod requesting;
mod rules;
mod running;
mod service;
mod snapshots;
mod subscribing;
mod watermarks;
