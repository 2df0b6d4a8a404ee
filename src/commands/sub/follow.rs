//! Reads a subscription until something says that it is time to stop.

use std::future::pending;
use std::process;
use std::time::Duration;

use bfsiena_client::{
    Client, ConnectionState, Event, Notice, Received, StateChanges, Subscription,
};
use bfsiena_server::Signals;
use bfsiena_server::units::parse_duration;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout};

use super::print::Printer;
use crate::connect;
use crate::exit::{Finished, Outcome, Stopped};

/// How many items are printed between two looks at signals and timers.
const ITEMS_PER_TURN: usize = 1024;
/// In a drain: how long events that were already published may take to arrive.
const DRAIN_FOR: Duration = Duration::from_secs(1);
/// After a signal: how long stdout may stay blocked.
const EXIT_WITHIN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, clap::Args)]
pub struct Until {
    /// End after this many events
    #[arg(long, value_name = "N")]
    count: Option<u64>,

    /// End after this long without an event, such as 500ms or 10s
    #[arg(long = "until-idle", value_name = "DURATION", value_parser = parse_duration)]
    idle: Option<Duration>,
}

pub struct Follower {
    subscription: Subscription,
    printer: Printer,
    until: Until,
    is_member: bool,
    reply: Option<(Client, Event)>,
    events: u64,
    has_gap: bool,
}

impl Follower {
    pub fn new(subscription: Subscription, until: Until, printer: Printer) -> Self {
        Self {
            subscription,
            printer,
            until,
            is_member: false,
            reply: None,
            events: 0,
            has_gap: false,
        }
    }

    /// Drains before it ends on silence, since an event still on its way would be lost to the group.
    pub fn in_group(self) -> Self {
        Self { is_member: true, ..self }
    }

    /// Answers each request with `reply`.
    pub fn replying(self, client: Client, reply: Event) -> Self {
        Self { reply: Some((client, reply)), ..self }
    }

    /// Prints until it is time to stop, and unsubscribes.
    pub async fn follow(mut self, changes: StateChanges, signals: Signals) -> Outcome {
        self.run(changes, first_signal(signals)).await?;
        Ok(if self.has_gap { Finished::WithLoss } else { Finished::Complete })
    }

    async fn run(
        &mut self,
        mut changes: StateChanges,
        mut signal: oneshot::Receiver<()>,
    ) -> Result<(), Stopped> {
        let (mut idle_at, mut stop_at, mut is_connected) = (self.next_idle(), None, true);
        while !self.has_enough() && stop_at.is_none_or(|at| Instant::now() < at) {
            tokio::select! {
                biased;
                _ = &mut signal, if stop_at.is_none() => stop_at = Some(self.drain()),
                Some(state) = changes.next() => {
                    connect::report(&state);
                    is_connected = matches!(state, ConnectionState::Connected { .. });
                }
                item = self.subscription.next() => {
                    let Some(item) = item else { break };
                    let before = self.events;
                    self.take_turn(item)?;
                    if self.events > before {
                        idle_at = self.next_idle();
                    }
                }
                () = at(stop_at) => break,
                () = at(idle_at), if stop_at.is_none() => {
                    if !is_connected {
                        // Silence is no sign that nothing was published.
                        return Err(Stopped::failed("--until-idle ran out without a broker"));
                    }
                    if !self.is_member {
                        break;
                    }
                    stop_at = Some(self.drain());
                }
            }
        }
        Ok(())
    }

    /// Asks for the stream to end, and returns when to stop waiting for that.
    fn drain(&self) -> Instant {
        self.subscription.drain();
        Instant::now() + DRAIN_FOR
    }

    /// Prints `first` and what has arrived behind it.
    fn take_turn(&mut self, first: Received) -> Result<(), Stopped> {
        self.take(first)?;
        for _ in 1..ITEMS_PER_TURN {
            let next = if self.has_enough() { None } else { self.subscription.try_next() };
            let Some(item) = next else { break };
            self.take(item)?;
        }
        self.printer.flush()
    }

    fn take(&mut self, item: Received) -> Result<(), Stopped> {
        match item {
            Received::Event(message) => {
                self.events += 1;
                self.printer.event(&message)?;
                match &self.reply {
                    Some((client, reply)) if message.is_request() => {
                        Ok(client.reply(&message, reply)?)
                    }
                    _ => Ok(()),
                }
            }
            Received::Notice(notice) => {
                self.has_gap |= matches!(notice, Notice::Gap(_));
                self.printer.notice(&notice)?;
                match notice {
                    Notice::Failed { .. } => Err(Stopped::failed("the subscription has ended")),
                    _ => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }

    fn has_enough(&self) -> bool {
        self.until.count == Some(self.events)
    }

    fn next_idle(&self) -> Option<Instant> {
        self.until.idle.map(|idle| Instant::now() + idle)
    }
}

/// Waits on a worker thread, so that it can end a process whose main thread is stuck in a write.
fn first_signal(mut signals: Signals) -> oneshot::Receiver<()> {
    let (sender, receiver) = oneshot::channel();
    tokio::spawn(async move {
        signals.next().await;
        let _ = sender.send(());
        let _ = timeout(EXIT_WITHIN, signals.next()).await;
        // Nothing is said, since stderr may be the same blocked pipe.
        process::exit(1)
    });
    receiver
}

async fn at(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => pending().await,
    }
}
