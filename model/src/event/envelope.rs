//! The fields of the envelope that a publisher sets.

use std::time::Duration;

use super::id::ID;
use super::{Event, EventError, EventRef, Value, Writer};
use crate::Number;

const TTL: &str = "ttl_us";
const REASON: &str = "reason";
const DELETED: &str = "deleted";

/// Each of the copies fails only if the field takes the event past
/// [`MAX_EVENT_BYTES`](super::MAX_EVENT_BYTES).
impl Event {
    /// A copy of this event with `$topic` set, to be published.
    pub fn with_topic(&self, topic: &str) -> Result<Self, EventError> {
        self.with_field("topic", Value::String(topic))
    }

    /// A copy that leaves snapshots this long after its [`time`](Self::time).
    pub fn with_ttl(&self, ttl: Duration) -> Result<Self, EventError> {
        let ttl_us = ttl.as_micros().try_into().unwrap_or(i64::MAX);
        self.with_field(TTL, Value::Number(Number::Int(ttl_us)))
    }

    /// A copy that removes its key from snapshots. Other subscribers get it like any event.
    pub fn to_deletion(&self) -> Result<Self, EventError> {
        self.with_field(DELETED, Value::Bool(true))
    }

    /// A copy with the topic `$dead/NAME`, which keeps its own as `original_topic` and says why. It
    /// has no id, since it is no repeat of the event.
    #[doc(hidden)]
    pub fn to_dead_letter(
        &self,
        name: &str,
        reason: &str,
        attempts: u32,
    ) -> Result<Self, EventError> {
        let kept = self.topic().map(|own| self.with_field("original_topic", Value::String(own)));
        let kept = kept.transpose()?;
        (kept.as_ref().unwrap_or(self).view().without_id()?)
            .with_field(REASON, Value::String(reason))?
            .with_field("attempts", Value::Number(Number::Int(attempts.into())))?
            .with_topic(&format!("$dead/{name}"))
    }

    /// `$reason`: in a dead letter, why its last attempt failed.
    pub fn reason(&self) -> Option<&str> {
        self.view().envelope().get(REASON)?.as_str()
    }

    /// How long it stays in snapshots, if not until it is replaced.
    pub fn ttl(&self) -> Option<Duration> {
        self.view().ttl_us().map(Duration::from_micros)
    }

    /// `$deleted`: whether it removes its key from snapshots.
    pub fn is_deletion(&self) -> bool {
        self.view().is_deletion()
    }

    pub(super) fn with_field(&self, field: &str, value: Value<'_>) -> Result<Self, EventError> {
        let mut writer = Writer::default();
        let has_spent_id = self.view().has_spent_id();
        let is_kept = |name| name != field && !(has_spent_id && name == ID);
        let others = self.view().envelope().iter().filter(|&(name, _)| is_kept(name));
        for (name, value) in [(field, value)].into_iter().chain(others) {
            writer.name(name);
            writer.value(value)?;
        }
        writer.finish_as_envelope(self.view())
    }
}

impl EventRef<'_> {
    /// See [`Event::ttl`].
    pub fn ttl_us(self) -> Option<u64> {
        self.envelope().get(TTL)?.as_u64()
    }

    /// See [`Event::is_deletion`].
    pub fn is_deletion(self) -> bool {
        self.envelope().get(DELETED) == Some(Value::Bool(true))
    }
}
