//! Reads the stored states of sessions. A read goes through the whole table of every broker, so
//! the sessions that wait at one time share a read.

use bfsiena_client::{Client, Error, Gap, GapCause, Message, Value};
use tokio::sync::{mpsc, oneshot};

use super::state::{State, Stored};

/// Each row is compared with each of them, while its broker holds its lock.
const MAX_TOPICS_PER_READ: usize = 64;

/// The state of a session, or `None` if it is known to have none.
pub type Found = Result<Option<State>, Unread>;

/// Why it is not known whether a session has a state, or which.
#[derive(Debug, thiserror::Error)]
pub enum Unread {
    #[error("the session may be stored at `{0}`, which does not answer; try again")]
    Unanswered(String),
    #[error("the stored session is unreadable ({0}); a clean start discards it")]
    Malformed(serde_json::Error),
    #[error(transparent)]
    Client(#[from] Error),
}

pub struct Lookup(mpsc::Sender<Request>);

struct Request {
    topic: String,
    answer: oneshot::Sender<Found>,
}

impl Lookup {
    /// Its task ends when it is dropped.
    pub fn start(own: Client) -> Self {
        let (requests, waiting) = mpsc::channel(MAX_TOPICS_PER_READ);
        tokio::spawn(serve(own, waiting));
        Self(requests)
    }

    /// `topic` is that of a session, which has no quotes.
    pub async fn find(&self, topic: &str) -> Found {
        let (answer, answered) = oneshot::channel();
        self.0.send(Request { topic: topic.into(), answer }).await.map_err(|_| Error::Closed)?;
        answered.await.map_err(|_| Error::Closed)?
    }
}

async fn serve(own: Client, mut waiting: mpsc::Receiver<Request>) {
    let mut requests = Vec::new();
    while waiting.recv_many(&mut requests, MAX_TOPICS_PER_READ).await > 0 {
        let topics: Vec<&str> = requests.iter().map(|request| request.topic.as_str()).collect();
        let read = own.latest(format!("$topic IN ('{}')", topics.join("', '")).as_str()).await;
        for Request { topic, answer } in requests.drain(..) {
            let found = match &read {
                Ok((rows, gaps)) => pick(&topic, rows, gaps),
                Err(error) => Err(error.clone().into()),
            };
            // Its connection may have ended meanwhile.
            let _ = answer.send(found);
        }
    }
}

fn pick(topic: &str, rows: &[Message], gaps: &[Gap]) -> Found {
    let row = rows.iter().rfind(|row| row.topic() == Some(topic));
    if let Some(Value::Bytes(json)) = row.and_then(|row| row.get("state")) {
        let Stored::V1(state) = serde_json::from_slice(json).map_err(Unread::Malformed)?;
        return Ok(Some(state));
    }
    // Other gaps tell of rows that are gone for good, so waiting would not bring the session back.
    match gaps.iter().find(|gap| gap.cause == GapCause::Unanswered) {
        Some(gap) => Err(Unread::Unanswered(gap.broker.clone().unwrap_or_default())),
        None => Ok(None),
    }
}
