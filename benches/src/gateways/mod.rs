//! Load through MQTT, on our broker or on Mosquitto, and the load of a console.

mod connection;
pub mod console;
pub mod crowd;
pub mod flow;
mod readings;
pub mod server;

use std::time::Duration;

use bfsiena_load::network::Error;

/// For any one answer of a server.
const PATIENCE: Duration = Duration::from_secs(30);

async fn patiently<T>(
    awaited: &str,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let late = |_| Error::Server("MQTT", format!("waited {PATIENCE:?} for {awaited}"));
    tokio::time::timeout(PATIENCE, work).await.map_err(late)?
}
