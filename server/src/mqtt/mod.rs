//! The MQTT gateway. Each connection is one task with a client of its own, so the broker applies
//! its user's rules as it does to any other.
//!
//! ```text
//!            packet ──> inbound ──> payload ──> Client::publish
//! socket <─>                                                          sessions: state, takeover
//!            packet <── outbound <── payload <── subscriptions <── topic
//! ```

mod absentees;
mod connection;
mod control;
mod fault;
mod handshake;
mod inbound;
mod lookup;
mod notice;
mod outbound;
mod packet;
mod payload;
mod retained;
mod sessions;
mod state;
mod subscriptions;
#[cfg(test)]
mod tests;
mod topic;
mod will;

use std::sync::Arc;
use std::time::Duration;

use bfsiena_transport::{Listener, Stream};
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::doorway::{Arrival, Door, Doorway};
use sessions::Sessions;

const MAX_CONNECTIONS: usize = 16_384;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const STOP_WITHIN: Duration = Duration::from_millis(1_800);

/// What all connections have in common.
struct Gateway {
    doorway: Doorway,
    sessions: Sessions,
    stop: CancellationToken,
}

/// Serves until `stop`, and then lets the connections save their sessions.
pub async fn serve(listeners: Vec<Listener>, doorway: Doorway, stop: CancellationToken) {
    if listeners.is_empty() {
        return;
    }
    let (sessions, claims) = match stop.run_until_cancelled(Sessions::open(&doorway)).await {
        Some(Ok(opened)) => opened,
        Some(Err(error)) => return tracing::error!(%error, "the MQTT gateway cannot start"),
        None => return,
    };
    let (gateway, tasks) = (Arc::new(Gateway { doorway, sessions, stop }), TaskTracker::new());
    let accepting = join_all(listeners.iter().map(|listener| accept(listener, &gateway, &tasks)));
    let serving = async { tokio::join!(accepting, gateway.sessions.follow(claims)) };
    gateway.stop.run_until_cancelled(serving).await;
    drop(listeners);
    tasks.close();
    if timeout(STOP_WITHIN, tasks.wait()).await.is_err() {
        tracing::warn!(connections = tasks.len(), "MQTT connections did not end in time");
    }
}

async fn accept(listener: &Listener, gateway: &Arc<Gateway>, tasks: &TaskTracker) {
    loop {
        match listener.accept().await {
            Ok((_, remote)) if tasks.len() >= MAX_CONNECTIONS => {
                tracing::warn!(remote, "refused: the limit is {MAX_CONNECTIONS} MQTT connections");
            }
            Ok((stream, remote)) => {
                let arrival = Arrival::new(listener.local_address(), &stream);
                tasks.spawn(attend(gateway.clone(), stream, arrival, remote));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept an MQTT connection");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

/// One visitor, from its first byte to its will.
async fn attend(gateway: Arc<Gateway>, stream: Stream, arrival: Arrival, remote: String) {
    let counted = gateway.doorway.counters().opened(Door::Mqtt);
    let admitting = Box::pin(handshake::admit(&gateway, stream, arrival));
    let connection = match gateway.stop.run_until_cancelled(admitting).await {
        Some(Ok(connection)) => connection,
        Some(Err(reason)) => return tracing::info!(remote, reason, "MQTT client not admitted"),
        None => return,
    };
    let delayed = connection.run(&remote).await;
    drop(counted);
    if let Some((will, tenure)) = delayed {
        will.publish_when_due(&gateway, tenure).await;
    }
}
