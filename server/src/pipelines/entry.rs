//! One deployment in a broker's list, and what it leaves to the next.

use std::sync::Arc;

use bfsiena_stream::Stats;
use bfsiena_stream::checkpoint::Legacy;
use bfsiena_wire::{Caller, Sight};

use super::run::{Fault, Run, Unclean};
use super::shelf::Shelf;

pub struct Entry {
    /// The pipeline file.
    pub plan: String,
    /// The user who deployed it; empty if anonymous.
    pub owner: String,
    pub shelf: Option<Shelf>,
    pub stage: Stage,
    /// Tells this deployment from later ones of its name.
    pub token: Token,
}

pub type Token = Arc<()>;

pub enum Stage {
    /// A deployment holds the name, and nothing else may change the entry.
    Starting,
    Running(Arc<Run>),
    /// Its threads, state and connection have been given back.
    Ended {
        stats: Stats,
        error: Option<String>,
    },
}

/// What is left of a pipeline that is being replaced.
#[derive(Default)]
pub struct Estate {
    pub shelf: Option<Shelf>,
    /// Whether its successor goes on from it.
    pub is_whole: bool,
    /// Its state, if it had no shelf.
    pub legacy: Option<Legacy>,
    pub warnings: Vec<String>,
    /// Whether it has yet to write its last checkpoint.
    pub is_stopping: bool,
}

impl Entry {
    pub fn new(plan: String, owner: String) -> Self {
        Self { plan, owner, shelf: None, stage: Stage::Starting, token: Token::default() }
    }

    pub fn state_bytes(&self) -> u64 {
        if let Stage::Running(run) = &self.stage { run.running.state_bytes() } else { 0 }
    }

    /// Its errors may quote events, so others reach it only if they may look, and see any event.
    pub fn is_open_to(&self, caller: &Caller) -> bool {
        self.owner == *caller.user || caller.status && !matches!(caller.sight, Sight::Only(_))
    }

    /// Notes the end of a run, and returns the shelf if it is to be tried again from there.
    pub fn end(&mut self, name: &str, stats: Stats, fault: Option<Fault>) -> Option<Shelf> {
        // Without a checkpoint, a new run would miss events and not know.
        let shelf = self.shelf.clone().filter(|_| fault.as_ref().is_some_and(|it| it.is_passing));
        let outlook = if shelf.is_some() { "; it goes on by itself once that is over" } else { "" };
        let error = fault.map(|fault| format!("{}{outlook}", fault.reason));
        match &error {
            Some(error) => tracing::error!(pipeline = name, "failed: {error}"),
            None => tracing::info!(pipeline = name, "ended"),
        }
        self.stage = Stage::Ended { stats, error };
        shelf
    }

    /// Stops it, and says what a deployment by `heir` can go on from.
    pub async fn bequeath(self, name: &str, heir: &str) -> Estate {
        let stopped = self.stop(name).await;
        let legacy =
            if let Stage::Running(run) = &self.stage { run.running.legacy() } else { None };
        let (has_finished, is_stopping) = match &self.stage {
            Stage::Running(run) => (
                run.running.has_finished() && !matches!(stopped, Err(Unclean::Failed(_))),
                matches!(stopped, Err(Unclean::HeldBack)),
            ),
            stage => (matches!(stage, Stage::Ended { error: None, .. }), false),
        };
        if has_finished {
            return Estate { shelf: self.shelf, ..Estate::default() };
        }
        let loss = match &self.shelf {
            // Its state may hold what the new owner must not see.
            _ if self.owner != heir => Some("was another user's"),
            None if is_stopping => Some("did not stop in time"),
            None if legacy.is_none() => Some("had failed"),
            _ => None,
        };
        let warning = loss.map(|loss| {
            format!("the pipeline that it replaces {loss}, so its state and position are dropped")
        });
        let is_whole = loss.is_none();
        let mut warnings = Vec::from_iter(warning);
        if let Err(Unclean::Failed(reason)) = stopped {
            let fate = match is_whole {
                true => "goes on to a sink of the same name and connector, if there is one",
                false => "is dropped",
            };
            warnings.push(format!("what the old pipeline had not delivered {fate}: {reason}"));
        }
        let legacy = legacy.filter(|_| is_whole);
        Estate { shelf: self.shelf, is_whole, legacy, warnings, is_stopping }
    }

    pub async fn stop(&self, name: &str) -> Result<(), Unclean> {
        if let Stage::Running(run) = &self.stage { run.stop(name).await } else { Ok(()) }
    }
}
