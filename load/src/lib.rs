//! Workloads and measurements, for `bfsiena bench` and the project's suites. Internal to bfsiena.

pub mod figure;
pub mod matching;
pub mod network;
pub mod plot;
pub mod workload;
