//! One run of a deployed pipeline, and why it can fail.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bfsiena_client::Client;
use bfsiena_stream::{Error, Running};
use tokio::time::timeout;

use super::shelf::Shelf;
use super::strain;

/// How long a stopped pipeline's last results may take. A slow subscriber can hold them for ever.
const STOP_WITHIN: Duration = Duration::from_secs(5);
pub const HELD_BACK: &str = "it takes no more events, but its last results are still held back";

pub struct Run {
    pub running: Running,
    pub client: Client,
    pub shelf: Option<Shelf>,
}

pub struct Fault {
    pub reason: String,
    /// Whether it may be over by the next try, as a full disk may.
    pub is_passing: bool,
}

/// Why a stop has not seen all results delivered.
pub enum Unclean {
    /// The run has yet to end.
    HeldBack,
    /// It has ended with this error, which counts what a sink had left.
    Failed(String),
}

impl Run {
    /// Waits for its end, and watches the broker's memory meanwhile.
    pub async fn follow(&self) -> Result<(), Fault> {
        if let Some(shelf) = &self.shelf {
            tokio::select! {
                _ = self.running.wait() => {}
                () = strain::watch(&self.running, shelf) => {}
            }
        }
        self.end().await
    }

    /// A fault goes to the log as well, even one that comes after the wait is over.
    pub async fn stop(self: &Arc<Self>, name: &str) -> Result<(), Unclean> {
        self.running.stop();
        let run = self.clone();
        let own_name = name.to_owned();
        let ending = tokio::spawn(async move {
            let log = |fault: &Fault| tracing::warn!(pipeline = own_name, "{}", fault.reason);
            run.end().await.inspect_err(log)
        });
        match timeout(STOP_WITHIN, ending).await {
            Ok(Ok(outcome)) => outcome.map_err(|fault| Unclean::Failed(fault.reason)),
            Ok(Err(panic)) => Err(Unclean::Failed(panic.to_string())),
            Err(_) => {
                tracing::warn!(pipeline = name, "{HELD_BACK}");
                Err(Unclean::HeldBack)
            }
        }
    }

    async fn end(&self) -> Result<(), Fault> {
        let outcome = self.running.wait().await;
        if let Some(shelf) = &self.shelf {
            strain::note(shelf, 0).await;
        }
        // A group takes a member that just vanishes for lost.
        let _ = timeout(STOP_WITHIN, self.client.drain()).await;
        Ok(outcome.map(drop)?)
    }
}

impl From<String> for Fault {
    fn from(reason: String) -> Self {
        Self { reason, is_passing: false }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let is_passing = match &error {
            Error::Operator { cause, .. } | Error::Checkpoint { cause, .. } => {
                let first: &(dyn std::error::Error + 'static) = &**cause;
                std::iter::successors(Some(first), |&cause| cause.source()).any(is_passing)
            }
            Error::Thread(_) => true,
            _ => false,
        };
        Self { reason: error.to_string(), is_passing }
    }
}

fn is_passing(cause: &(dyn std::error::Error + 'static)) -> bool {
    use bfsiena_client::Error::NotStored;
    cause.is::<io::Error>() || matches!(cause.downcast_ref(), Some(NotStored { .. }))
}
