//! Waiting, with a deadline that only a failure reaches.

use std::panic::Location;
use std::time::Duration;

use bfsiena_client::status::Status;
use bfsiena_client::{Client, ConnectionState};
use tokio::time::{Instant, sleep, timeout};

const PATIENCE: Duration = Duration::from_secs(30);
const POLL_PERIOD: Duration = Duration::from_millis(5);

/// The outcome of a future that must not hang.
#[track_caller]
pub fn soon<T>(future: impl IntoFuture<Output = T>) -> impl Future<Output = T> {
    let caller = Location::caller();
    async move { timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("{caller} timed out")) }
}

/// The first status of the client's broker that meets the condition.
pub async fn status_when(client: &Client, mut is_met: impl FnMut(&Status) -> bool) -> Status {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let status = soon(client.status()).await.unwrap();
        if is_met(&status) {
            return status;
        }
        assert!(Instant::now() < deadline, "the condition was never met: {status:#?}");
        sleep(POLL_PERIOD).await;
    }
}

pub async fn until_reconnecting(client: &Client) {
    let mut changes = client.state_changes();
    while !matches!(client.state(), ConnectionState::Reconnecting { .. }) {
        soon(changes.next()).await.expect("the client has closed");
    }
}
