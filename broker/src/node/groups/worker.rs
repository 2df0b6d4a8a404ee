//! A member of a durable subscription: what it has asked for, what it holds, and for how long it may.

use std::collections::BTreeSet;
use std::time::Duration;

use bfsiena_wire::WORK_VERSION;

/// The pause after a job's first failure, for a member that names none.
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// A pause doubles with each failure up to this, unless the first is longer.
const MAX_PAUSE: Duration = Duration::from_mins(5);
/// Longer deadlines and pauses are cut to this, so that no sum of times overflows.
const FOR_EVER: Duration = Duration::from_hours(100 * 365 * 24);

pub struct Worker {
    pub standing: Standing,
    /// How many more jobs it has asked for.
    pub wanted: u64,
    /// It has asked for jobs, and has not hung since. Only such a member is given keys.
    pub is_active: bool,
    pub deadline: Duration,
    retry_after: Duration,
    pub holds: BTreeSet<u64>,
    /// It holds a job on its last try, and so gets no other.
    pub is_exclusive: bool,
    pub heard_at: Duration,
    /// None of its jobs is due before this.
    pub due: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    /// It has joined, and has yet to say what it holds.
    Joined,
    Stood,
    /// What it says of beginning or wanting jobs was said before it heard of that.
    Recalled,
    /// It speaks version 1: it takes all that its buffer holds, and has no deadline.
    Unasking,
}

impl Worker {
    pub fn new(version: Option<u8>, uptime: Duration) -> Self {
        let asks = version >= Some(WORK_VERSION);
        Self {
            standing: if asks { Standing::Joined } else { Standing::Unasking },
            wanted: if asks { 0 } else { u64::MAX },
            is_active: !asks,
            deadline: FOR_EVER,
            retry_after: RETRY_AFTER,
            holds: BTreeSet::new(),
            is_exclusive: false,
            heard_at: uptime,
            due: Duration::MAX,
        }
    }

    pub fn set_terms(&mut self, deadline_ms: u64, retry_after_ms: u64) {
        self.deadline = duration(deadline_ms);
        self.retry_after = duration(retry_after_ms);
    }

    /// The pause after so many failures, unless the member has named one.
    pub fn pause(&self, failures: u32, named_ms: Option<u64>) -> Duration {
        let grown =
            self.retry_after.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1)));
        named_ms.map_or(grown.min(MAX_PAUSE.max(self.retry_after)), duration)
    }

    pub fn let_go(&mut self, number: u64) {
        self.holds.remove(&number);
        self.is_exclusive &= !self.holds.is_empty();
    }
}

fn duration(ms: u64) -> Duration {
    Duration::from_millis(ms).min(FOR_EVER)
}
