//! What a client says on a WebSocket.

use std::time::Duration;

use axum::extract::ws::{Message, Utf8Bytes, WebSocket};
use bfsiena_wire::Login;
use futures_util::StreamExt;
use futures_util::stream::SplitStream;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::durable::Errand;
use super::query::Query;
use crate::http::json_text::Scanner;
use crate::http::options::Options;
use crate::http::{Code, Failure};

/// Four pings go unanswered in this time.
const MAX_SILENCE: Duration = Duration::from_secs(60);
/// Of a message apart from its payload. A tree of values takes many times the room of its text.
const MAX_FIELDS_BYTES: usize = 2 << 20;

/// The reading half of a socket.
pub struct Inbox(SplitStream<WebSocket>);

impl Inbox {
    pub fn new(stream: SplitStream<WebSocket>) -> Self {
        Self(stream)
    }

    /// The next message, or `None` when the client has left. Cancel-safe.
    pub async fn next(&mut self) -> Result<Option<Utf8Bytes>, Failure> {
        loop {
            let message = tokio::time::timeout(MAX_SILENCE, self.0.next()).await;
            match message.map_err(|_| Failure::new(Code::Stalled, "pings went unanswered"))? {
                Some(Ok(Message::Text(text))) => return Ok(Some(text)),
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => {}
                Some(Ok(Message::Binary(_))) => {
                    return Err(Failure::bad_request("messages must be text, not binary"));
                }
                Some(Err(error)) => return Err(Failure::bad_request(error)),
                Some(Ok(Message::Close(_))) | None => return Ok(None),
            }
        }
    }
}

/// One message.
pub struct Order<'a> {
    /// What its answer will carry. Without one, only a failure is answered.
    pub id: Option<u64>,
    pub command: Result<Command, Failure>,
    /// The text of `event`, `events` or `filters`.
    pub payload: Option<&'a str>,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "lowercase", deny_unknown_fields)]
pub enum Command {
    Hello(Hello),
    Publish {
        topic: Option<String>,
        ttl: Option<String>,
        ids: Option<Vec<String>>,
    },
    Request {
        topic: Option<String>,
        deadline: Option<String>,
    },
    Subscribe(Options),
    Stage {},
    Add {
        subscription: u64,
        #[serde(default)]
        partial: bool,
        #[serde(default)]
        stages: u64,
    },
    Remove {
        subscription: u64,
    },
    Replace {
        subscription: u64,
        filter: String,
    },
    Query(Query),
    Unsubscribe {
        subscription: u64,
    },
    Credit {
        subscription: u64,
        count: u64,
    },
    Ack {
        subscription: u64,
        numbers: Vec<u64>,
    },
    Reject {
        subscription: u64,
        numbers: Vec<u64>,
        after: Option<String>,
        reason: Option<String>,
    },
    Extend {
        subscription: u64,
        numbers: Vec<u64>,
    },
    Begin {
        subscription: u64,
        numbers: Vec<u64>,
    },
    Pull {
        subscription: u64,
    },
    Release {
        subscription: u64,
    },
    Durable(Errand),
    Reply {
        subscription: u64,
        number: u64,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hello {
    token: Option<String>,
    user: Option<String>,
    password: Option<String>,
    pub name: Option<String>,
}

impl Hello {
    /// Its login if it has one, or `None` if the fields do not go together.
    pub fn login(&self) -> Option<Option<Login>> {
        match (self.token.as_deref(), self.user.as_deref(), self.password.as_deref()) {
            (None, None, None) => Some(None),
            (Some(token), None, None) => Some(Some(Login::Token(token.into()))),
            (None, Some(user), Some(word)) => Some(Some(Login::Password(user.into(), word.into()))),
            _ => None,
        }
    }
}

impl<'a> Order<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (mut fields, mut payload) = (Map::new(), None);
        let split = split(text, &mut fields, &mut payload);
        let id = fields.remove("id");
        let command = split.and_then(|()| {
            if id.as_ref().is_some_and(|id| !id.is_u64()) {
                return Err(Failure::bad_request("`id` must be a whole number from 0"));
            }
            let command = Command::deserialize(Value::Object(fields));
            let command = command.map_err(Failure::bad_request)?;
            let wanted = match &command {
                Command::Publish { .. } => Some("events"),
                Command::Request { .. } | Command::Reply { .. } => Some("event"),
                Command::Stage {} | Command::Add { .. } | Command::Remove { .. } => Some("filters"),
                Command::Subscribe(options) if options.filter.is_none() => Some("filters"),
                _ => None,
            };
            let message = match (wanted, payload.as_ref().map(|(name, _)| name.as_str())) {
                (wanted, given) if wanted == given => return Ok(command),
                (Some(_), None) | (None, Some("filters"))
                    if matches!(command, Command::Subscribe(_)) =>
                {
                    "`subscribe` takes either `filter` or `filters`".into()
                }
                (Some(name), _) => format!("missing field `{name}`"),
                (None, given) => format!("this `op` takes no `{}`", given.unwrap_or_default()),
            };
            Err(Failure::bad_request(message))
        });
        Self { id: id.and_then(|id| id.as_u64()), command, payload: payload.map(|(_, text)| text) }
    }
}

/// Decodes the members of an object, except the one that holds events or filters.
fn split<'a>(
    text: &'a str,
    fields: &mut Map<String, Value>,
    payload: &mut Option<(String, &'a str)>,
) -> Result<(), Failure> {
    let (mut scanner, mut fields_bytes) = (Scanner::new(text), 0);
    let members = scanner.expect('{').and_then(|()| {
        scanner.items('}', |scanner| {
            let name = scanner.value()?;
            scanner.expect(':')?;
            let value = scanner.value()?;
            let name: String = serde_json::from_str(name).map_err(Failure::bad_request)?;
            if payload.is_none() && matches!(&*name, "event" | "events" | "filters") {
                *payload = Some((name, value));
                return Ok(());
            }
            fields_bytes += name.len() + value.len();
            if fields_bytes > MAX_FIELDS_BYTES {
                let message = "the fields beside the events or filters are over 2 MiB";
                return Err(Failure::bad_request(message));
            }
            fields.insert(name, serde_json::from_str(value).map_err(Failure::bad_request)?);
            Ok(())
        })
    });
    members.map_err(|failure| Failure::bad_request(failure.message()))?;
    scanner.is_at_end().then_some(()).ok_or_else(|| Failure::bad_request("more follows the object"))
}
