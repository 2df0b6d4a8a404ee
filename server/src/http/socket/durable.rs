//! The `durable` order, which looks after a durable subscription without joining it.

use bfsiena_client::{Client, DeadLetter, Durable};
use serde::Deserialize;
use serde_json::json;

use super::answers::Outcome;
use super::outbox::Outbox;

/// A list is sent in messages of about this size, since a set can be larger than clients allow one.
const PAGE_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Errand {
    name: String,
    user: Option<String>,
    action: Action,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Filters,
    Dead,
    Resend,
    Discard,
    Delete,
}

impl Errand {
    pub fn size_bytes(&self) -> usize {
        self.name.len() + self.user.as_ref().map_or(0, String::len)
    }

    pub async fn run(self, id: Option<u64>, client: &Client, outbox: &Outbox) -> Outcome {
        let durable = self.user.as_deref().into_iter();
        let durable = durable.fold(client.durable(&self.name), Durable::of_user);
        let count = match self.action {
            Action::Filters => {
                send_pages(id, durable.filters().await?, |pair| json!(pair).to_string(), outbox)
                    .await
            }
            Action::Dead => {
                send_pages(id, durable.dead_letters().await?, letter_json, outbox).await
            }
            Action::Resend => durable.resend().await?,
            Action::Discard => durable.discard().await?,
            Action::Delete => durable.delete().await?.into(),
        };
        Ok(json!({ "count": count }))
    }
}

/// Returns the number of items.
async fn send_pages<T>(
    id: Option<u64>,
    items: Vec<T>,
    to_json: fn(T) -> String,
    outbox: &Outbox,
) -> u64 {
    let count = items.len();
    let mut page = String::new();
    for (index, item) in items.into_iter().enumerate() {
        page += &to_json(item);
        if page.len() < PAGE_BYTES && index + 1 < count {
            page.push(',');
        } else {
            outbox.send(format!(r#"{{"op":"page","order":{},"items":[{page}]}}"#, json!(id))).await;
            page.clear();
        }
    }
    count as u64
}

/// The event's text is passed on as it is, which keeps its order and its digits.
fn letter_json(DeadLetter { event, topic, filters, reason, attempts, .. }: DeadLetter) -> String {
    let (topic, filters, reason) = (json!(topic), json!(filters), json!(reason));
    format!(
        r#"{{"event":{event},"topic":{topic},"filters":{filters},"reason":{reason},"attempts":{attempts}}}"#
    )
}
