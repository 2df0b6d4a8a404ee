//! Takes a webhook's events through their retries, in order.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bfsiena_stream::{BoxError, ReportKind};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::client::{Client, Miss};
use crate::dead_letter::DeadLetters;
use crate::ids::Ids;
use crate::outage::{GRACE, Outage, sleep};

const LONGEST_PAUSE: Duration = Duration::from_mins(1);

pub struct Courier {
    pub client: Client,
    pub retries: Option<u16>,
    pub backoff: Duration,
    pub dead_letters: Option<DeadLetters>,
    pub outage: Outage,
    /// Once the pipeline is stopping: from when on no request is begun.
    pub gives_up_at: Option<Instant>,
}

/// What has yet to be posted. Only a stop leaves anything here for a checkpoint.
#[derive(Serialize, Deserialize)]
pub struct Outbox {
    ids: Ids,
    unsent: VecDeque<Message>,
    /// Whether the pipeline has checkpoints.
    #[serde(skip)]
    pub is_kept: bool,
}

#[derive(Serialize, Deserialize)]
struct Message {
    id: String,
    body: String,
}

impl Outbox {
    pub fn new() -> Self {
        Self { ids: Ids::new(), unsent: VecDeque::new(), is_kept: false }
    }

    pub fn push(&mut self, body: String) {
        self.unsent.push_back(Message { id: self.ids.issue(body.as_bytes()), body });
    }
}

impl Courier {
    /// Empties the outbox, unless the pipeline is stopping. What is left then is an error at once
    /// if no checkpoint will hold it, since its source must not take it for delivered.
    pub fn deliver(&mut self, outbox: &mut Outbox) -> Result<(), BoxError> {
        while let Some(message) = outbox.unsent.front() {
            if outbox.is_kept && self.is_out_of_time() {
                break;
            }
            if !self.send(message)? {
                self.gives_up_at = Some(Instant::now());
                break;
            }
            outbox.unsent.pop_front();
        }
        if outbox.is_kept { Ok(()) } else { self.check_delivered(outbox) }
    }

    pub fn check_delivered(&self, outbox: &Outbox) -> Result<(), BoxError> {
        match outbox.unsent.len() {
            0 => Ok(()),
            count => Err(self.outage.abandoned(count).into()),
        }
    }

    fn is_out_of_time(&mut self) -> bool {
        let now = Instant::now();
        self.outage.monitor.is_stopping() && now >= *self.gives_up_at.get_or_insert(now + GRACE)
    }

    /// False means that a stop has ended its retries.
    fn send(&mut self, Message { id, body }: &Message) -> Result<bool, BoxError> {
        let mut attempts = 1_u64;
        let mut pause = self.backoff;
        while let Err(Miss { reason, retry_after }) = self.client.post(id, body.as_bytes()) {
            let may_retry = self.retries.is_none_or(|retries| attempts <= u64::from(retries));
            let Some(asked) = retry_after.filter(|_| may_retry) else {
                self.set_aside(body, &format!("{reason} (attempt {attempts})"))?;
                return Ok(true);
            };
            self.outage.note(&reason);
            if !sleep(&self.outage.monitor, pause.min(LONGEST_PAUSE).max(asked)) {
                return Ok(false);
            }
            attempts += 1;
            pause = pause.saturating_mul(2);
        }
        self.outage.end();
        Ok(true)
    }

    fn set_aside(&mut self, body: &str, reason: &str) -> Result<(), BoxError> {
        let Outage { system, monitor, .. } = &self.outage;
        let Some(file) = &mut self.dead_letters else {
            return Err(format!("{system}: {reason}; name a `dead_letter` file to go on").into());
        };
        file.keep(&[format!(r#"{{"reason":{},"event":{body}}}"#, json!(reason))])?;
        let message = format!("{system}: {reason}; the event is in {}", file.path().display());
        monitor.report(ReportKind::Rejected, message);
        Ok(())
    }
}
