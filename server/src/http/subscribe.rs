//! `GET /v1/events`: a subscription as JSON Lines or server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use bfsiena_client::{Notice, Received};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::options::{BATCH_BYTES, Feed, Options};
use super::{AppState, Code, Failure, Params, Visitor};
use crate::doorway::Door;
use crate::json_form::write_notice;

/// Proxies close what is silent for long, and only a write finds a reader that has vanished.
const HEARTBEAT: Duration = Duration::from_secs(15);

pub async fn stream(
    State(state): State<AppState>,
    Params(mut options): Params<Options>,
    headers: HeaderMap,
    visitor: Visitor,
) -> Result<Response, Failure> {
    let framing = super::accept::best(&headers, Framing::of_range).ok_or_else(|| {
        let message = "events come as application/x-ndjson or text/event-stream";
        Failure::new(Code::NotAcceptable, message)
    })?;
    if let Some(name) = options.for_socket_alone() {
        return Err(Failure::bad_request(format!("`{name}` needs the WebSocket at /v1/ws")));
    }
    // A browser reconnects to the URL that it began with, so the header is the later word.
    if let Some(id) = headers.get("last-event-id").filter(|id| !id.is_empty()) {
        options.resume = Some(String::from_utf8_lossy(id.as_bytes()).into());
    }
    let feed = options.open(&visitor.into_client(), framing == Framing::Lines).await?;
    let mut outlet = Outlet { feed, framing, state, text: Vec::new(), has_ended: false };
    let opening = outlet.opening();
    // Nothing is read from the subscription until the socket has taken what came before.
    let rest = stream::unfold(outlet, async |mut outlet| Some((outlet.next().await?, outlet)));
    let body = stream::iter([opening]).chain(rest).map(Ok::<_, Infallible>);
    // The second keeps nginx from holding events back.
    let headers = [("content-type", framing.media_type()), ("x-accel-buffering", "no")];
    Ok((headers, Body::from_stream(body)).into_response())
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Framing {
    Lines,
    ServerSent,
}

impl Framing {
    fn of_range(range: &str) -> Option<Self> {
        match range {
            "text/event-stream" | "text/*" => Some(Self::ServerSent),
            "application/x-ndjson" | "application/jsonl" | "application/json" => Some(Self::Lines),
            "application/*" | "*/*" => Some(Self::Lines),
            _ => None,
        }
    }

    fn media_type(self) -> &'static str {
        match self {
            Self::Lines => "application/x-ndjson",
            Self::ServerSent => "text/event-stream",
        }
    }
}

/// Makes the parts of a response.
struct Outlet {
    feed: Feed,
    framing: Framing,
    state: AppState,
    text: Vec<u8>,
    has_ended: bool,
}

impl Outlet {
    /// It gives a browser a position before the first event. Lines begin so only to warn.
    fn opening(&mut self) -> Vec<u8> {
        let unanswered = &self.feed.subscription.ready().unanswered;
        if self.framing == Framing::ServerSent || !unanswered.is_empty() {
            self.own_notice(json!({ "$notice": "ready", "unanswered": unanswered }));
        }
        std::mem::take(&mut self.text)
    }

    /// Waits for something to write, and adds whatever else has arrived.
    async fn next(&mut self) -> Option<Vec<u8>> {
        if self.has_ended {
            return None;
        }
        tokio::select! {
            biased;
            () = self.state.stop.cancelled() => {
                let failure = Failure::shutting_down();
                self.own_notice(json!({ "$notice": "failed", "reason": failure.message() }));
                self.has_ended = true;
            }
            first = self.feed.subscription.next() => {
                self.item(first?);
                while self.text.len() < BATCH_BYTES
                    && let Some(item) = self.feed.subscription.try_next()
                {
                    self.item(item);
                }
            }
            () = tokio::time::sleep(HEARTBEAT) => self.heartbeat(),
        }
        Some(std::mem::take(&mut self.text))
    }

    fn item(&mut self, item: Received) {
        match item {
            Received::Event(event) => self.frame("", |feed, json| feed.write_event(&event, json)),
            Received::Notice(notice) => {
                if matches!(notice, Notice::Gap(_)) {
                    self.state.doorway.counters().gap(Door::Http);
                }
                self.frame("event: notice\n", |_, json| write_notice(&notice, json));
            }
            _ => {}
        }
    }

    fn own_notice(&mut self, notice: Value) {
        self.frame("event: notice\n", |_, json| json.extend(notice.to_string().bytes()));
    }

    /// Compact JSON has no line break, so one `data` field holds it.
    fn frame(&mut self, kind: &str, write: impl FnOnce(&mut Feed, &mut Vec<u8>)) {
        if self.framing == Framing::ServerSent {
            self.text.extend(kind.bytes().chain(*b"data: "));
        }
        write(&mut self.feed, &mut self.text);
        self.end_frame();
    }

    /// Its id moves a browser's position past the events that did not match.
    fn heartbeat(&mut self) {
        if self.framing == Framing::ServerSent {
            self.text.push(b':');
        }
        self.end_frame();
    }

    /// Each message has an id, because a connection can break after any of them.
    fn end_frame(&mut self) {
        self.text.push(b'\n');
        if self.framing == Framing::ServerSent {
            if let Some(position) = self.feed.position() {
                self.text.extend("id: ".bytes().chain(position.bytes()).chain(*b"\n"));
            }
            self.text.push(b'\n');
        }
    }
}
