//! The handshakes in progress at one listener, each in a task so that none holds up another.

use std::io;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::stream::Stream;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// Further connections wait in the backlog.
const MAX_HANDSHAKES: usize = 1024;

#[derive(Debug, Default)]
pub(crate) struct Handshakes(Mutex<JoinSet<Option<(Stream, String)>>>);

impl Handshakes {
    /// Begins the handshake of each arrival, until one has succeeded. Cancel-safe if `arrive` is.
    pub(crate) async fn next<A, H>(&self, arrive: impl Fn() -> A) -> io::Result<(Stream, String)>
    where
        A: Future<Output = io::Result<(String, H)>>,
        H: Future<Output = io::Result<Stream>> + Send + 'static,
    {
        let mut running = self.0.lock().await;
        loop {
            tokio::select! {
                biased;
                Some(ended) = running.join_next() => {
                    if let Ok(Some(connection)) = ended {
                        return Ok(connection);
                    }
                }
                arrival = arrive(), if running.len() < MAX_HANDSHAKES => {
                    let (remote, handshake) = arrival?;
                    running.spawn(complete(remote, handshake));
                }
            }
        }
    }
}

async fn complete(
    remote: String,
    handshake: impl Future<Output = io::Result<Stream>>,
) -> Option<(Stream, String)> {
    let reason = match timeout(HANDSHAKE_TIMEOUT, handshake).await {
        Ok(Ok(stream)) => return Some((stream, remote)),
        // A load balancer's health check, most likely.
        Ok(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => return None,
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("it took over {HANDSHAKE_TIMEOUT:?}"),
    };
    tracing::warn!(remote, reason, "a handshake failed");
    None
}
