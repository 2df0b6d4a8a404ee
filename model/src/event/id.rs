//! The id by which a broker knows an event that is published again.
//!
//! An id names one publication. A subscriber that passes an event on makes another, which would be
//! dropped as a repeat of the first if the id went with it. So the id of an event that has been
//! through a broker can be read, but is neither copied nor published.

use super::{Event, EventError, EventRef, Value, Writer};

pub(super) const ID: &str = "id";

impl Event {
    /// A copy with an id. A broker confirms and drops it if the same user has published that id
    /// there lately: by default, within 10 minutes.
    ///
    /// An event that was received loses its id when it is copied or published again, so that
    /// passing it on is not taken for a repeat. Call this on it to keep the id.
    ///
    /// It fails if the id is empty, or takes the event past
    /// [`MAX_EVENT_BYTES`](super::MAX_EVENT_BYTES).
    pub fn with_id(&self, id: &str) -> Result<Self, EventError> {
        if id.is_empty() {
            return Err(EventError::EmptyId);
        }
        self.with_field(ID, Value::String(id))
    }

    /// The id that its publisher gave it.
    pub fn id(&self) -> Option<&str> {
        self.view().id()
    }
}

impl<'a> EventRef<'a> {
    /// See [`Event::id`].
    #[inline]
    pub fn id(self) -> Option<&'a str> {
        self.envelope().get(ID)?.as_str().filter(|id| !id.is_empty())
    }

    /// Whether it has an id under which it has been published already.
    #[inline]
    pub(super) fn has_spent_id(self) -> bool {
        self.origin.is_some() && self.id().is_some()
    }

    pub(super) fn without_id(self) -> Result<Event, EventError> {
        let mut writer = Writer::default();
        for (name, value) in self.envelope().iter().filter(|&(name, _)| name != ID) {
            writer.name(name);
            writer.value(value)?;
        }
        writer.finish_as_envelope(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Origin, PublisherId, ToEvent};

    fn published_id(event: &Event) -> Option<String> {
        event.with_record(|record| EventRef::new(record, None).id().map(String::from)).unwrap()
    }

    #[test]
    fn an_id_lasts_until_the_event_has_been_through_a_broker() {
        let fresh = Event::from_json(r#"{"id":1}"#).unwrap().with_id("a").unwrap();
        let origin = Origin { publisher: PublisherId(1), time_us: 1, user: None };
        let received = fresh.clone().with_origin(origin);
        assert_eq!(received.id(), Some("a"));
        for (event, expected) in [
            (fresh.clone(), Some("a")),
            (fresh.with_topic("t").unwrap(), Some("a")),
            (fresh.with_id("b").unwrap(), Some("b")),
            (fresh.to_dead_letter("jobs", "rejected", 1).unwrap(), None),
            (received.clone(), None),
            (received.with_topic("t").unwrap(), None),
            (received.to_deletion().unwrap(), None),
            (received.with_id("a").unwrap().with_topic("t").unwrap(), Some("a")),
        ] {
            assert_eq!(published_id(&event).as_deref(), expected);
            assert_eq!(event, fresh);
        }
    }

    #[test]
    fn an_empty_id_is_refused() {
        assert_eq!(Event::from_json("{}").unwrap().with_id(""), Err(EventError::EmptyId));
    }
}
