//! What a member may say about a job that has failed.

use std::time::Duration;

use bfsiena_wire::{self as wire, EventId, MAX_REASON_BYTES};

/// The options of [`Subscription::reject_with`](crate::Subscription::reject_with).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Rejection {
    pause: Option<Duration>,
    reason: Option<String>,
}

impl Rejection {
    /// A rejection with the growing pause, and no reason.
    pub fn new() -> Self {
        Self::default()
    }

    /// Has the job come again after this pause.
    pub fn after(mut self, pause: Duration) -> Self {
        self.pause = Some(pause);
        self
    }

    /// Says why it has failed. If it becomes a dead letter, that has the first 1,024 bytes of this.
    pub fn because(mut self, reason: impl ToString) -> Self {
        let mut reason = reason.to_string();
        reason.truncate(reason.floor_char_boundary(MAX_REASON_BYTES));
        self.reason = Some(reason);
        self
    }

    pub(crate) fn of(self, event: EventId) -> wire::Rejection {
        let pause_ms = self.pause.map(|pause| pause.as_millis().try_into().unwrap_or(u64::MAX));
        wire::Rejection { event, pause_ms, reason: self.reason.map(Into::into) }
    }
}
