//! Time, as the state machines are given it.

use std::time::{Duration, Instant, SystemTime};

/// One reading of both clocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    /// Time since an arbitrary start; it never steps. Every timeout uses this.
    pub uptime: Duration,
    /// The wall clock, in microseconds since the Unix epoch. Hosts may disagree on it.
    pub unix_us: u64,
}

impl Now {
    /// Reads the host's clocks, with uptime counted from `start`.
    pub fn read(start: Instant) -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { uptime: start.elapsed(), unix_us: since_epoch.as_micros() as u64 }
    }

    /// The time that has passed since the uptime `earlier`.
    pub fn since(self, earlier: Duration) -> Duration {
        self.uptime.saturating_sub(earlier)
    }
}
