//! The node's coarse clock.

use std::time::Duration;

/// How often [`Node::tick`](super::Node::tick) must be called.
pub const TICK: Duration = Duration::from_millis(100);

/// The number of ticks in a duration.
pub fn ticks(duration: Duration) -> u32 {
    (duration.as_millis() / TICK.as_millis()).try_into().unwrap_or(u32::MAX)
}
