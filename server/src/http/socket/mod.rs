//! `/v1/ws`: many subscriptions, publishes and requests on one WebSocket.
//!
//! ```text
//! socket --> session --> a task for each subscription, query and request
//!               |                        |
//! socket <-- writer <------ outbox <-----+
//! ```
//!
//! The outbox is short, and gives room in the order in which it was asked for. So a slow socket
//! leaves events in their subscriptions, and a busy subscription cannot starve a quiet one.

mod answers;
mod batch;
mod changes;
mod commands;
mod durable;
mod jobs;
mod outbox;
mod query;
mod relay;
mod session;
mod set;
mod staging;

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{WebSocket, WebSocketUpgrade};
use axum::response::Response;
use futures_util::StreamExt;
use serde_json::json;

use self::commands::{Command, Inbox, Order};
use self::outbox::Outbox;
use self::session::Session;
use super::body::MAX_BODY_BYTES;
use super::connections::Peer;
use super::visitor::Credentials;
use super::{AppState, Code, Failure, NoParams, Params, until_shut_down};
use crate::doorway::Door;

/// An unknown field is an error, so a client must learn what a gateway of an earlier release lacks.
const FEATURES: [&str; 4] = ["sets", "with_position", "work", "ids"];
const HELLO_WITHIN: Duration = Duration::from_secs(5);
/// How long the last messages have, once the session is over.
const CLOSE_WITHIN: Duration = Duration::from_secs(2);
/// It is allocated for each socket, and most read little.
const READ_BUFFER_BYTES: usize = 16 << 10;

pub async fn upgrade(
    State(state): State<AppState>,
    Extension(peer): Extension<Arc<Peer>>,
    _: Params<NoParams>,
    credentials: Credentials,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Failure> {
    let upgrade = upgrade.map_err(|rejection| {
        Failure::bad_request(format!("this path takes a WebSocket: {}", rejection.body_text()))
    })?;
    let upgrade = upgrade
        .max_message_size(MAX_BODY_BYTES)
        .max_frame_size(MAX_BODY_BYTES)
        .read_buffer_size(READ_BUFFER_BYTES);
    let awaited = state.tasks.token();
    Ok(upgrade.on_upgrade(move |socket| async move {
        let _held = (peer, awaited, state.doorway.counters().opened(Door::WebSocket));
        until_shut_down(&state.stop, converse(socket, credentials, &state)).await;
    }))
}

async fn converse(socket: WebSocket, credentials: Credentials, state: &AppState) {
    let (sink, stream) = socket.split();
    let (outbox, writer) = Outbox::new(sink);
    let reading = async {
        let session = attend(Inbox::new(stream), &outbox, credentials, state);
        let outcome = state.stop.run_until_cancelled(session).await;
        let failure = outcome.unwrap_or_else(|| Err(Failure::shutting_down())).err();
        // The writer ends first, unless the other side has stopped reading.
        tokio::select! {
            _ = async { outbox.close(failure).await; std::future::pending::<()>().await } => {}
            () = tokio::time::sleep(CLOSE_WITHIN) => {}
        }
    };
    tokio::select! {
        () = reading => {}
        () = writer => {}
    }
}

/// Logs the visitor in, and serves it until it leaves or something ends the connection.
async fn attend(
    mut inbox: Inbox,
    outbox: &Outbox,
    mut credentials: Credentials,
    state: &AppState,
) -> Result<(), Failure> {
    let no_hello = || {
        let message = r#"the first message must be {"op":"hello"}, within 5 s, and may have either a `token` or a `user` and `password`"#;
        Failure::new(Code::Unauthorized, message)
    };
    let first = tokio::time::timeout(HELLO_WITHIN, inbox.next()).await.map_err(|_| no_hello())?;
    let Some(first) = first? else { return Ok(()) };
    // The parser's own words are left out, since they may quote a secret.
    let Order { id, command: Ok(Command::Hello(hello)), .. } = Order::parse(&first) else {
        return Err(no_hello());
    };
    credentials.login = hello.login().ok_or_else(no_hello)?.or(credentials.login);
    let name = hello.name.as_deref().unwrap_or("websocket");
    let client = credentials.connect(&state.doorway, name).await?;
    let broker = state.doorway.broker_name();
    let welcome = json!({ "broker": broker, "grant": client.grant(), "features": FEATURES });
    outbox.answer(id, Ok(welcome)).await;
    Session::new(client, outbox.clone(), state.clone()).run(inbox).await
}
