//! Runs a plan in this process, until its input ends or a signal comes.

use std::future::pending;
use std::io;
use std::path::PathBuf;

use bfsiena_client::{Client, StateChanges};
use bfsiena_model::input::{ErrorKind, InputError};
use bfsiena_stream::plan::Op;
use bfsiena_stream::{DEFAULT_STATE_LIMIT, Error, Pipeline, Plan, ReportKind, Running, Stats};
use tokio::sync::oneshot;

use super::counters;
use super::recording::Recording;
use crate::connect::{self, ConnectArgs};
use crate::exit::{Finished, Outcome, Stopped};
use crate::plain::plain;
use crate::runtime::{self, Workers};
use crate::stderr;

#[derive(clap::Args)]
pub struct LocalArgs {
    /// The threads that run operators; results do not depend on it [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,

    /// Keep checkpoints in this folder, and go on from the one that is there
    #[arg(long, value_name = "DIR")]
    checkpoint: Option<PathBuf>,

    /// At the end, print each operator's counters on stderr
    #[arg(long)]
    counters: bool,

    /// Each second, add each operator's and edge's rate and latency to CSV files in this folder
    #[arg(long, value_name = "DIR")]
    stats: Option<PathBuf>,

    #[command(flatten)]
    connect: ConnectArgs,
}

impl LocalArgs {
    pub fn run(self, plan: &Plan) -> Outcome {
        bfsiena_connectors::all().check(plan).map_err(Stopped::usage)?;
        // Writing to stderr may block for ever, and the client must still send its heartbeats.
        runtime::block_on(Workers::One, async {
            let client = match plan.uses_network() {
                true => Some(self.connect.client().await?),
                false => None,
            };
            let changes = client.as_ref().map(Client::state_changes);
            let mut recording = self.stats.as_deref().map(Recording::prepare).transpose()?;
            let running = self.start(plan, client.as_ref()).await?;
            recording.iter().try_for_each(|recording| recording.begin(&running.stats()))?;
            let signal = runtime::first_signal(runtime::catch_signals()?);
            if plan
                .nodes
                .iter()
                .any(|node| matches!(node.op, Op::Subscribe { .. } | Op::Consume { .. }))
            {
                stderr::line(connect::ready(&running.unanswered()));
            }
            let following = follow(&running, changes, signal, self.checkpoint.is_some());
            let outcome = async { following.await.map(drop).map_err(|error| blame(plan, &error)) };
            let outcome = match &mut recording {
                Some(recording) => recorded(outcome, recording, &running).await,
                None => outcome.await,
            };
            if let Some(client) = client {
                connect::leave(&client).await;
            }
            match outcome {
                Err(Stopped::StdoutClosed) => Err(Stopped::StdoutClosed),
                outcome => outcome.and(Ok(self.sum_up(&running.stats()))),
            }
        })
    }

    async fn start(&self, plan: &Plan, client: Option<&Client>) -> Result<Running, Stopped> {
        let pipeline = Pipeline::from_plan_with(plan, client, &bfsiena_connectors::all());
        let mut pipeline = pipeline.map_err(Stopped::usage)?;
        let by_default = DEFAULT_STATE_LIMIT.min(bfsiena_server::state_budget_bytes());
        pipeline = pipeline.state_limit(plan.state_limit.unwrap_or(by_default));
        if let Some(threads) = self.threads {
            pipeline = pipeline.threads(threads.into());
        }
        pipeline = self.checkpoint.iter().fold(pipeline, Pipeline::checkpoint);
        let pipeline = pipeline.on_report(|report| stderr::line(plain(&report.to_string())));
        pipeline.start().await.map_err(|error| blame(plan, &error))
    }

    fn sum_up(&self, stats: &Stats) -> Finished {
        if self.counters {
            counters::lines(stats).into_iter().for_each(stderr::line);
        }
        let mut reports = stats.reports();
        reports.retain(|kind, _| !matches!(kind, ReportKind::Warning | ReportKind::Peek));
        if !reports.is_empty() {
            stderr::line(format_args!("in all: {}", counters::reports(&reports)));
        }
        let has_loss = reports.keys().any(|kind| kind.is_loss());
        if has_loss { Finished::WithLoss } else { Finished::Complete }
    }
}

/// A recording that fails stops the pipeline, as a sink's file does.
async fn recorded(
    outcome: impl Future<Output = Result<(), Stopped>>,
    recording: &mut Recording,
    running: &Running,
) -> Result<(), Stopped> {
    tokio::select! {
        outcome = outcome => outcome.and(recording.add(running.stats())),
        Err(failure) = recording.follow(running) => {
            running.stop();
            let _ = running.wait().await;
            Err(failure)
        }
    }
}

async fn follow(
    running: &Running,
    changes: Option<StateChanges>,
    signal: oneshot::Receiver<()>,
    has_checkpoints: bool,
) -> Result<Stats, Error> {
    let report_changes = async {
        if let Some(mut changes) = changes {
            while let Some(state) = changes.next().await {
                connect::report(&state);
            }
        }
        pending().await
    };
    tokio::select! {
        outcome = running.wait() => return outcome,
        outcome = report_changes => return outcome,
        _ = signal => running.stop(),
    }
    let fate = if has_checkpoints { "stay in the checkpoint" } else { "give no rows" };
    stderr::line(format_args!("stopping; windows that are still open {fate}"));
    running.wait().await
}

/// Tells the user's mistakes, and a reader that has had enough, from failures.
fn blame(plan: &Plan, error: &Error) -> Stopped {
    let message = plain(&error.to_string());
    let (name, cause) = match error {
        Error::Plan(error) => return Stopped::usage(error),
        Error::Operator { name, cause, .. } => (name, cause),
        _ => return Stopped::Failed(message),
    };
    let writes_stdout = plan.nodes.iter().any(|node| {
        node.name == *name && matches!(&node.op, Op::Write { file, .. } if file.as_os_str() == "-")
    });
    let first: &(dyn std::error::Error + 'static) = &**cause;
    for cause in std::iter::successors(Some(first), |&cause| cause.source()) {
        let is_closed =
            cause.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe);
        if is_closed && writes_stdout {
            return Stopped::StdoutClosed;
        } else if cause.downcast_ref().map(InputError::kind) == Some(ErrorKind::BadOption)
            || matches!(cause.downcast_ref(), Some(bfsiena_client::Error::Refused { .. }))
        {
            return Stopped::Usage(message);
        }
    }
    Stopped::Failed(message)
}
