//! What this process has used of its machine.

use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;

#[derive(Serialize)]
pub struct Usage {
    /// Of all threads, since the start.
    cpu_seconds: f64,
    /// Resident.
    pub memory_bytes: u64,
}

/// Pipelines may take this part of a process's memory. The rest is for a broker, for checkpoints,
/// and for the error of the estimate.
const MEMORY_PER_BUDGET: u64 = 4;

/// What the states of this process's pipelines may hold.
pub fn state_budget_bytes() -> u64 {
    memory_limit_bytes() / MEMORY_PER_BUDGET
}

/// The least of the machine's memory, its container's and this process's limits.
fn memory_limit_bytes() -> u64 {
    let number_in = |path: &str| {
        let text = std::fs::read_to_string(path).ok()?;
        text.split_whitespace().find_map(|word| word.parse::<u64>().ok())
    };
    let machine = number_in("/proc/meminfo").map(|kibibytes| kibibytes << 10);
    let own = [Resource::As, Resource::Data].map(|resource| getrlimit(resource).current);
    let limits = own.into_iter().chain([machine, number_in("/sys/fs/cgroup/memory.max")]);
    limits.flatten().min().unwrap_or(u64::MAX)
}

impl Usage {
    /// `None` on a system without Linux's `/proc`.
    pub fn now() -> Option<Self> {
        let pages = std::fs::read_to_string("/proc/self/statm").ok()?;
        let resident: u64 = pages.split(' ').nth(1)?.parse().ok()?;
        let cpu = clock_gettime(ClockId::ProcessCPUTime);
        Some(Self {
            cpu_seconds: cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9,
            memory_bytes: resident * rustix::param::page_size() as u64,
        })
    }
}
