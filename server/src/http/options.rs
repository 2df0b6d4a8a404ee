//! The options of a subscription, which are the same in a URL and on a WebSocket.

use std::time::Duration;

use bfsiena_client::{Client, Filter, Message, OnSlow, Subscribe, Subscription};
use bfsiena_stream::plan::Since;
use bfsiena_stream::units::parse_duration;
use serde::Deserialize;

use super::Failure;
use super::resume::Marker;
use crate::json_form::Form;

/// Events are gathered up to this size for one write.
pub const BATCH_BYTES: usize = 64 << 10;
/// What the gateway holds for a reader that has fallen behind. The rest stays in the journals.
const BUFFER_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// A set has `filters` in its place, which the socket reads apart.
    pub filter: Option<String>,
    since: Option<String>,
    pub resume: Option<String>,
    #[serde(default)]
    snapshot: bool,
    group: Option<String>,
    key: Option<String>,
    #[serde(default)]
    replace: bool,
    #[serde(default)]
    on_slow: Policy,
    #[serde(default)]
    no_hold: bool,
    #[serde(default)]
    envelope: bool,
    pub durable: Option<String>,
    max_failures: Option<u32>,
    prefetch: Option<u32>,
    pub ack_deadline: Option<String>,
    retry_after: Option<String>,
    /// Whether jobs are sent ahead, and the client says when it wants and begins them.
    #[serde(default)]
    pub pull: bool,
    pub credit: Option<u64>,
    /// Whether each event comes with the position after it.
    #[serde(default)]
    pub with_position: bool,
    /// Whether a set may begin without its rejected filters.
    #[serde(default)]
    pub partial: bool,
    /// How many `stage` orders have brought a part of the set.
    #[serde(default)]
    pub stages: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Policy {
    #[default]
    Wait,
    Drop,
    Latest,
}

/// A subscription that is ready, and how its items are written.
pub struct Feed {
    pub subscription: Subscription,
    marker: Marker,
    form: Form,
}

impl Options {
    /// Subscribes. With `is_mixed`, events and notices will be told apart only by their names.
    pub async fn open(self, client: &Client, is_mixed: bool) -> Result<Feed, Failure> {
        let filter = self.filter.as_deref();
        let filter = filter.ok_or_else(|| Failure::bad_request("missing field `filter`"))?;
        let subscribe = client.subscribe(Filter::parse(filter)?);
        self.open_with(subscribe, is_mixed).await
    }

    /// The name of an option that has been given, and that a plain response cannot serve.
    pub fn for_socket_alone(&self) -> Option<&'static str> {
        let options = [
            (self.durable.is_some(), "durable"),
            (self.credit.is_some(), "credit"),
            (self.with_position, "with_position"),
            (self.partial, "partial"),
            (self.stages > 0, "stages"),
        ];
        options.into_iter().find_map(|(is_given, name)| is_given.then_some(name))
    }

    /// As [`open`](Self::open), where the caller has chosen the filters.
    pub async fn open_with(self, subscribe: Subscribe, is_mixed: bool) -> Result<Feed, Failure> {
        let is_member = self.group.is_some() || self.durable.is_some();
        self.check(is_member)?;
        let on_slow = match self.on_slow {
            Policy::Wait => OnSlow::Wait,
            Policy::Drop => OnSlow::Drop,
            Policy::Latest => OnSlow::Latest,
        };
        let mut subscribe = subscribe.on_slow(on_slow).buffer_bytes(BUFFER_BYTES);
        let mut marker = Marker::default();
        if let Some(since) = &self.since {
            let since = since.parse::<Since>();
            subscribe = subscribe.since(
                since.map_err(|error| Failure::bad_request(format!("since: {error}")))?.time(),
            );
        }
        if let Some(text) = &self.resume {
            let position;
            (marker, position) = Marker::resume(text)?;
            subscribe = subscribe.resume(position);
        }
        subscribe = self.key.iter().fold(subscribe, |subscribe, key| subscribe.key(key));
        subscribe = self.group.iter().fold(subscribe, |subscribe, name| subscribe.group(name));
        subscribe = self.durable.iter().fold(subscribe, |subscribe, name| subscribe.durable(name));
        if let Some(failures) = self.max_failures {
            subscribe = subscribe.max_failures(failures);
        }
        subscribe = self.prefetch.into_iter().fold(subscribe, Subscribe::prefetch);
        let deadline = duration("ack_deadline", self.ack_deadline.as_deref())?;
        subscribe = deadline.into_iter().fold(subscribe, Subscribe::ack_deadline);
        let pause = duration("retry_after", self.retry_after.as_deref())?;
        subscribe = pause.into_iter().fold(subscribe, Subscribe::retry_after);
        if self.replace {
            subscribe = subscribe.replace();
        }
        if self.no_hold {
            subscribe = subscribe.no_hold();
        }
        if self.snapshot {
            subscribe = subscribe.snapshot();
        } else if !is_member && !is_mixed {
            subscribe = subscribe.with_position();
        }
        let form = Form { has_envelope: self.envelope, is_among_notices: is_mixed };
        Ok(Feed { subscription: subscribe.await?, marker, form })
    }

    fn check(&self, is_member: bool) -> Result<(), Failure> {
        let for_jobs = [
            (self.max_failures.is_some(), "max_failures"),
            (self.prefetch.is_some(), "prefetch"),
            (self.ack_deadline.is_some(), "ack_deadline"),
            (self.retry_after.is_some(), "retry_after"),
            (self.pull, "pull"),
        ];
        if let Some((_, name)) = for_jobs.iter().find(|(is_given, _)| *is_given)
            && self.durable.is_none()
        {
            return Err(Failure::bad_request(format!("`{name}` needs `durable`")));
        }
        let is_keyed = is_member || self.on_slow == Policy::Latest;
        let idle = [
            (self.key.is_some() && !is_keyed, "`key` needs a group, or `on_slow` to be `latest`"),
            (self.replace && !is_member, "`replace` needs `group` or `durable`"),
            (self.pull && self.credit.is_some(), "`pull` takes the place of `credit`"),
            (
                self.with_position && (is_member || self.snapshot),
                "groups, durable subscriptions and snapshots have no positions",
            ),
            (
                self.filter.is_some() && (self.partial || self.stages > 0),
                "`partial` and `stages` need `filters`",
            ),
        ];
        let fault = idle.into_iter().find(|(is_idle, _)| *is_idle);
        fault.map_or(Ok(()), |(_, message)| Err(Failure::bad_request(message)))
    }
}

/// Reads the field of this name, if it is given.
pub fn duration(name: &str, text: Option<&str>) -> Result<Option<Duration>, Failure> {
    let duration = text.map(parse_duration).transpose();
    duration.map_err(|error| Failure::bad_request(format!("{name}: {error}")))
}

impl Feed {
    pub fn write_event(&mut self, message: &Message, json: &mut Vec<u8>) {
        self.marker.note(message);
        self.form.write(message, json);
    }

    /// The place after the last item written. Groups and snapshots have none.
    pub fn position(&self) -> Option<String> {
        Some(self.marker.text(&self.subscription.position()?))
    }
}
