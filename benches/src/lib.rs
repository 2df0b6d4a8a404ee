//! Workloads and load generation for bfsiena (internal).
