//! Workloads and measurements, which `bfsiena bench` runs. Internal to bfsiena.

pub mod matching;
pub mod workload;
