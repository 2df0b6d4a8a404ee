//! Printing as the work of a durable subscription's member.
//!
//! A job is begun only when stdout has room, and acknowledged when stdout has taken it. So a member
//! whose reader is slow holds no job that another could have done, and none runs out of time here,
//! to be printed both here and by another.

use std::time::Duration;

use bfsiena_client::{Message, Rejection, Subscribe, Subscription};
use bfsiena_server::units::parse_duration;
use tokio::time::timeout;

use super::room::Room;
use crate::exit::Stopped;
use crate::output::Output;

/// No further job is begun once so much waits to be written.
const MAX_BATCH_BYTES: usize = 64 << 10;
/// The longest time between two extensions of a deadline.
const EXTEND_EVERY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, clap::Args)]
pub struct JobArgs {
    /// Hold at most this many jobs [default: as many as are printed in half a second]
    #[arg(long, value_name = "N", requires = "durable")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    prefetch: Option<u32>,

    /// If this member hangs, its jobs go to another after this long [default: 5m]
    #[arg(long, value_name = "DURATION", requires = "durable", value_parser = parse_duration)]
    ack_deadline: Option<Duration>,

    /// If stdout fails or is closed, reject the jobs in hand: they come again after this pause,
    /// which doubles with each failure [default: they are given back, and come at once]
    #[arg(long, value_name = "DURATION", requires = "durable", value_parser = parse_duration)]
    retry_after: Option<Duration>,
}

pub struct Jobs {
    pub room: Room,
    args: JobArgs,
    /// Those that are begun, and that stdout has not taken whole.
    in_hand: Vec<Message>,
}

impl JobArgs {
    pub fn apply(self, subscribe: Subscribe) -> Subscribe {
        let subscribe = self.prefetch.into_iter().fold(subscribe, Subscribe::prefetch);
        let subscribe = self.ack_deadline.into_iter().fold(subscribe, Subscribe::ack_deadline);
        self.retry_after.into_iter().fold(subscribe, Subscribe::retry_after)
    }
}

impl Jobs {
    pub fn new(args: JobArgs) -> Self {
        Self { room: Room::of_stdout(), args, in_hand: Vec::new() }
    }

    /// Notes a job whose lines are the last in the output.
    pub fn begin(&mut self, job: Message) {
        self.in_hand.push(job);
    }

    /// Whether to begin another before writing. Half of the room is left for its lines.
    pub fn wants_more(&self, output: &Output) -> bool {
        output.pending_bytes() < MAX_BATCH_BYTES.min(self.room.bytes() / 2)
    }

    /// Writes the jobs in hand, and acknowledges them.
    pub async fn finish(
        &mut self,
        output: &mut Output,
        subscription: &Subscription,
    ) -> Result<(), Stopped> {
        let extend_every = self.args.ack_deadline.map_or(EXTEND_EVERY, |d| EXTEND_EVERY.min(d / 4));
        loop {
            output.flush_part(self.room.bytes())?;
            // Only the last job can have reached beyond the room.
            self.acknowledge(usize::from(output.pending_bytes() > 0), subscription);
            let Some(long) = self.in_hand.last() else { return Ok(()) };
            // Its start cannot be taken back, so it must stay this member's.
            subscription.extend(long);
            while timeout(extend_every, self.room.wait()).await.is_err() {
                subscription.extend(long);
            }
        }
    }

    /// Acknowledges the jobs in hand, but for the last `unfinished`.
    pub fn acknowledge(&mut self, unfinished: usize, subscription: &Subscription) {
        for job in self.in_hand.drain(..self.in_hand.len().saturating_sub(unfinished)) {
            subscription.acknowledge(&job);
        }
    }

    /// Settles what is in hand when the command cannot go on.
    pub fn abandon(&mut self, cause: &Stopped, subscription: &Subscription) {
        let reason = match cause {
            Stopped::Failed(reason) | Stopped::Usage(reason) => reason,
            Stopped::StdoutClosed => "stdout was closed",
        };
        for job in self.in_hand.drain(..).filter(|_| self.args.retry_after.is_some()) {
            subscription.reject_with(&job, Rejection::new().because(reason));
        }
    }
}
