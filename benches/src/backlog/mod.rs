//! Subscribers that are slow or away, and work queues, at our broker and at JetStream.

mod checklist;
mod events;
pub mod neighbours;
pub mod pull;
pub mod queues;
pub mod rules;

use std::time::{Duration, Instant};

use bfsiena_client::{Message, Notice, Received, Subscription};
use bfsiena_load::network::Error;
use tokio::time::sleep;

/// For anything that should be under way.
const PATIENCE: Duration = Duration::from_secs(60);
/// The pause between two questions. It is short, since the last is part of JetStream's time.
const ASK_EVERY: Duration = Duration::from_millis(2);

/// Waits for an event. A gap, a failure or the end is an error. Cancel-safe.
async fn next_event(subscription: &mut Subscription) -> Result<Message, Error> {
    loop {
        match subscription.next().await {
            Some(Received::Event(event)) => return Ok(event),
            Some(Received::Notice(notice @ (Notice::Gap(_) | Notice::Failed { .. }))) => {
                return Err(Error::Delivery(notice.to_string()));
            }
            Some(_) => {}
            None => return Err(Error::Delivery("a subscription has ended".into())),
        }
    }
}

/// Asks until the answer is yes. `what` is the condition, as a clause.
async fn wait_until(
    what: &str,
    mut is_so: impl AsyncFnMut() -> Result<bool, Error>,
) -> Result<(), Error> {
    let start = Instant::now();
    while !is_so().await? {
        if start.elapsed() > PATIENCE {
            return Err(Error::Delivery(format!("waited {PATIENCE:?} in vain until {what}")));
        }
        sleep(ASK_EVERY).await;
    }
    Ok(())
}
