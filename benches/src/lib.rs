//! Workloads and measurements, which `bfsiena bench` runs. Internal to bfsiena.

pub mod figure;
pub mod matching;
pub mod network;
pub mod plot;
pub mod stamps;
pub mod suite;
pub mod workload;
