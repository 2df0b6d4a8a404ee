//! Reads a subscription until something says that it is time to stop.

use std::collections::BTreeSet;
use std::future::pending;
use std::time::Duration;

use bfsiena_client::{
    Client, ConnectionState, Event, Notice, Received, StateChanges, Subscription,
};
use bfsiena_server::Signals;
use bfsiena_server::units::parse_duration;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until};

use super::jobs::Jobs;
use super::print::Printer;
use super::room::Room;
use super::silence::Silence;
use crate::connect;
use crate::exit::{Finished, Outcome, Stopped};
use crate::lookout::Lookout;
use crate::plain::plain;
use crate::runtime::first_signal;

/// How many items are printed between two looks at signals and timers.
const ITEMS_PER_TURN: usize = 1024;
/// In a drain: how long events that were already published may take to arrive.
const DRAIN_FOR: Duration = Duration::from_secs(1);
/// How long the last acknowledgements may take to be saved.
const SYNC_WITHIN: Duration = Duration::from_secs(30);
/// The same after a signal. With the drain, it leaves time to say so before the process is ended.
const SYNC_AFTER_SIGNAL: Duration = Duration::from_millis(3_500);

#[derive(Clone, Copy, clap::Args)]
pub struct Until {
    /// End after this many events
    #[arg(long, value_name = "N")]
    count: Option<u64>,

    /// End after this long without an event, such as 500ms or 10s
    #[arg(long = "until-idle", value_name = "DURATION", value_parser = parse_duration)]
    idle: Option<Duration>,

    /// End with the snapshot, before any live event
    #[arg(long = "until-live", requires = "snapshot")]
    live: bool,
}

pub struct Follower {
    client: Client,
    subscription: Subscription,
    printer: Printer,
    lookout: Lookout,
    until: Until,
    is_member: bool,
    has_history: bool,
    reply: Option<Event>,
    /// Only a durable subscription has them.
    jobs: Option<Jobs>,
    silence: Silence,
    events: u64,
    has_gap: bool,
    is_past_snapshot: bool,
    unreachable: BTreeSet<String>,
}

impl Follower {
    pub fn new(
        client: Client,
        subscription: Subscription,
        until: Until,
        printer: Printer,
        lookout: Lookout,
    ) -> Self {
        Self {
            client,
            subscription,
            printer,
            lookout,
            until,
            is_member: false,
            has_history: false,
            reply: None,
            jobs: None,
            silence: Silence::default(),
            events: 0,
            has_gap: false,
            is_past_snapshot: false,
            unreachable: BTreeSet::new(),
        }
    }

    /// Drains before it ends on silence, since an event still on its way would be lost to the group.
    pub fn in_group(self) -> Self {
        Self { is_member: true, ..self }
    }

    /// Drains to the end before it ends on silence, which may be that of a long search for a match.
    pub fn with_history(self) -> Self {
        Self { has_history: true, ..self }
    }

    /// Acknowledges each event once stdout has taken it.
    pub fn acknowledging(self, jobs: Jobs) -> Self {
        Self { jobs: Some(jobs), ..self }
    }

    /// Answers each request with `reply`.
    pub fn replying(self, reply: Event) -> Self {
        Self { reply: Some(reply), ..self }
    }

    /// Says why nothing comes, if the brokers can tell.
    pub fn explaining(self, silence: Silence) -> Self {
        Self { silence, ..self }
    }

    /// Prints until it is time to stop, and unsubscribes.
    pub async fn follow(mut self, changes: StateChanges, signals: Signals) -> Outcome {
        let mut signal = first_signal(signals);
        let ran = self.run(changes, &mut signal).await;
        if let (Err(cause), Some(jobs)) = (&ran, &mut self.jobs) {
            jobs.abandon(cause, &self.subscription);
        }
        self.lookout.finish();
        if ran.is_ok() && !signal.is_terminated() {
            std::mem::take(&mut self.silence).explain_at_end().await;
        }
        let patience = if ran.is_ok() { SYNC_WITHIN } else { DRAIN_FOR };
        let synced = tokio::select! {
            synced = self.subscription.sync() => Some(synced),
            () = sleep(patience) => None,
            () = after(signal, SYNC_AFTER_SIGNAL) => None,
        };
        drop(self.subscription);
        // A broker that does not answer would not hear a goodbye.
        if synced.is_some() && (self.is_member || self.reply.is_some()) {
            connect::leave(&self.client).await;
        }
        ran?;
        synced.ok_or_else(|| {
            Stopped::failed(
                "the last acknowledgements were not saved, so their events will come again",
            )
        })??;
        Ok(if self.has_gap { Finished::WithLoss } else { Finished::Complete })
    }

    async fn run(
        &mut self,
        mut changes: StateChanges,
        signal: &mut oneshot::Receiver<()>,
    ) -> Result<(), Stopped> {
        let (mut idle_at, mut stop_at, mut is_connected) = (self.next_idle(), None, true);
        while !self.has_enough() && stop_at.is_none_or(|at| Instant::now() < at) {
            let blocked = self.jobs.as_ref().map(|jobs| &jobs.room).filter(|it| it.is_blocked());
            tokio::select! {
                biased;
                _ = &mut *signal, if stop_at.is_none() => stop_at = Some(self.drain()),
                Some(state) = changes.next() => {
                    connect::report(&state);
                    is_connected = matches!(state, ConnectionState::Connected { .. });
                    // What was published meanwhile is history, and may take a while to find.
                    self.has_history |= !self.is_member;
                }
                // A member that asks for nothing cannot tell whether the subscription is idle.
                () = unblocked(blocked) => idle_at = self.next_idle(),
                item = self.subscription.next(), if blocked.is_none() => {
                    let Some(item) = item else { break };
                    let before = self.events;
                    self.take_turn(item).await?;
                    if self.events > before {
                        idle_at = self.next_idle();
                        self.silence = Silence::default();
                    }
                }
                () = self.silence.explain() => {}
                () = at(stop_at) => break,
                () = at(idle_at), if stop_at.is_none() && blocked.is_none() => {
                    if !is_connected {
                        // Silence is no sign that nothing was published.
                        return Err(Stopped::failed("--until-idle ran out without a broker"));
                    }
                    if let Some(broker) = self.unreachable.first().filter(|_| self.jobs.is_some()) {
                        let broker = plain(broker);
                        return Err(Stopped::failed(format_args!(
                            "--until-idle ran out while {broker} is out of reach; its events will wait"
                        )));
                    }
                    if self.subscription.is_resuming() {
                        idle_at = self.next_idle();
                        continue;
                    }
                    if self.has_history {
                        idle_at = Some(self.drain());
                        continue;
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
    async fn take_turn(&mut self, first: Received) -> Result<(), Stopped> {
        let mut next = Some(first);
        let mut taken = 0;
        while let Some(item) = next.take() {
            // A notice flushes stdout, which may have no room after that.
            let is_event = matches!(item, Received::Event(_));
            self.take(item)?;
            taken += 1;
            let has_room = |jobs: &Jobs| is_event && jobs.wants_more(&self.printer.output);
            if taken < ITEMS_PER_TURN
                && !self.has_enough()
                && self.jobs.as_ref().is_none_or(has_room)
            {
                next = self.subscription.try_next();
            }
        }
        match &mut self.jobs {
            Some(jobs) => jobs.finish(&mut self.printer.output, &self.subscription).await?,
            None => self.printer.output.flush()?,
        }
        self.lookout.pause();
        Ok(())
    }

    fn take(&mut self, item: Received) -> Result<(), Stopped> {
        match item {
            Received::Event(message) => {
                self.events += 1;
                self.lookout.observe(message.view());
                self.printer.event(&message)?;
                if let Some(reply) = self.reply.as_ref().filter(|_| message.is_request()) {
                    self.client.reply(&message, reply)?;
                }
                if let Some(jobs) = &mut self.jobs {
                    jobs.begin(message);
                }
                Ok(())
            }
            Received::Notice(notice) => {
                match &notice {
                    Notice::Unreachable { broker, .. } => {
                        _ = self.unreachable.insert(broker.clone())
                    }
                    Notice::Reachable { broker, .. } => _ = self.unreachable.remove(broker),
                    Notice::SnapshotEnd { .. } => self.is_past_snapshot = true,
                    Notice::Gap(gap) => {
                        self.has_gap = true;
                        self.unreachable.retain(|broker| gap.broker.as_ref() != Some(broker));
                    }
                    _ => {}
                }
                self.printer.notice(&notice)?;
                // That has flushed the jobs before it, which are done even if the command ends here.
                self.jobs.iter_mut().for_each(|jobs| jobs.acknowledge(0, &self.subscription));
                match notice {
                    Notice::Failed { .. } => Err(Stopped::failed("the subscription has ended")),
                    _ => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }

    fn has_enough(&self) -> bool {
        self.until.count == Some(self.events) || self.until.live && self.is_past_snapshot
    }

    fn next_idle(&self) -> Option<Instant> {
        self.until.idle.map(|idle| Instant::now() + idle)
    }
}

async fn unblocked(room: Option<&Room>) {
    match room {
        Some(room) => room.wait().await,
        None => pending().await,
    }
}

async fn at(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => pending().await,
    }
}

/// Ends `delay` after the signal, or after now if that has been taken already.
async fn after(signal: oneshot::Receiver<()>, delay: Duration) {
    if !signal.is_terminated() {
        let _ = signal.await;
    }
    sleep(delay).await;
}
