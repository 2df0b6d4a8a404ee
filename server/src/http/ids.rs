//! The ids by which the broker knows the events of a request that is sent again.

use axum::http::HeaderMap;
use bfsiena_model::Event;
use serde_json::json;

use super::Failure;

const HEADER: &str = "idempotency-key";
const MAX_KEY_BYTES: usize = 255;

/// Where the events of one request get their ids from.
pub enum Ids {
    None,
    /// The request's `Idempotency-Key`.
    Key(String),
    /// Each event's `source` and `id`.
    CloudEvents,
}

impl Ids {
    /// A key outranks a CloudEvent's attributes, since its sender has asked for it.
    pub fn of(headers: &HeaderMap, has_cloud_events: bool) -> Result<Self, Failure> {
        let refusal = |problem: &str| Failure::bad_request(format!("Idempotency-Key: {problem}"));
        let mut values = headers.get_all(HEADER).iter();
        let Some(value) = values.next() else {
            return Ok(if has_cloud_events { Self::CloudEvents } else { Self::None });
        };
        if values.next().is_some() {
            return Err(refusal("it is given more than once"));
        }
        let text = str::from_utf8(value.as_bytes()).map_err(|_| refusal("it is not UTF-8"))?;
        // The header's specification has quotes around the key, and most senders have none.
        let key = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text);
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
            return Err(refusal(&format!("it must have 1 to {MAX_KEY_BYTES} bytes")));
        }
        Ok(Self::Key(key.into()))
    }

    /// About what they add to each event, beyond what the body has.
    pub fn size_bytes(&self) -> usize {
        if let Self::Key(key) = self { key.len() } else { 0 }
    }

    /// Gives the event at `index` of the request its id. Each has its own, so a request that was
    /// published in part is completed by sending it again.
    pub fn assign(&self, event: Event, index: usize) -> Result<Event, Failure> {
        let text = |name| event.get(name).and_then(|value| value.as_str());
        let id = match self {
            Self::None => return Ok(event),
            Self::Key(key) if index == 0 => key.clone(),
            // No header holds a line break, so this is no other request's key.
            Self::Key(key) => format!("{key}\n{index}"),
            Self::CloudEvents => json!([text("source"), text("id")]).to_string(),
        };
        Ok(event.with_id(&id)?)
    }
}
