//! Checkpoints: every state of a pipeline, and its place in its subscriptions, as of one epoch.
//!
//! Each epoch passes every ordered step in order, so one that collects the states on its way has
//! them all as of itself, without stopping those behind it. Once they are on disk, the sinks
//! release the results that they held back for it.

mod legacy;
mod schedule;
mod storage;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::Serialize;
use serde_bytes::ByteBuf;

pub use self::legacy::Legacy;
pub(crate) use self::legacy::{Owner, Role};
pub(crate) use self::schedule::Schedule;
pub(crate) use self::storage::Storage;
use crate::trail::Trails;
use crate::{BoxError, Plan};

/// A step's share in checkpoints.
pub(crate) trait Kept {
    fn role(&self) -> Role {
        Role::State
    }

    /// Called once, before any epoch, with what was saved last if anything was.
    fn restore(&mut self, saved: Option<&[u8]>) -> Result<(), BoxError>;

    /// For the steps of a source: an operator behind it lacks the events from before.
    fn note_lost_state(&mut self) {}

    /// Every step has been restored.
    fn resume(&mut self) {}

    /// Waits for whatever must precede saving. `is_last` says that no epoch will follow.
    fn settle(&mut self, _is_last: bool) -> Result<(), BoxError> {
        Ok(())
    }

    fn save(&mut self) -> Result<Vec<u8>, BoxError>;

    /// What was saved is on disk. Nothing else has been saved since.
    fn release(&mut self) -> Result<(), BoxError> {
        Ok(())
    }
}

/// What one pipeline's checkpoints say besides the states.
pub(crate) struct Testament {
    shape: String,
    trails: Arc<Trails>,
    pub owners: Vec<Owner>,
}

impl Testament {
    pub fn new(plan: &Plan, trails: Arc<Trails>, owners: Vec<Owner>) -> Self {
        Self { shape: legacy::shape(plan), trails, owners }
    }

    pub fn with(&self, parts: Vec<ByteBuf>) -> Legacy {
        // Names are only ever added, so those of a later epoch do no harm.
        let trails = self.trails.others();
        Legacy { shape: self.shape.clone(), trails, parts, owners: self.owners.clone() }
    }
}

/// A struct is stored as an array, so it can gain fields at its end that have a `serde(default)`.
pub(crate) fn encode(state: &impl Serialize) -> Result<Vec<u8>, BoxError> {
    Ok(rmp_serde::to_vec(state).map_err(|e| format!("its state cannot be serialized: {e}"))?)
}

pub(crate) fn decode<T: serde::de::DeserializeOwned>(saved: &[u8]) -> Result<T, BoxError> {
    Ok(rmp_serde::from_slice(saved).map_err(|e| format!("its checkpoint does not fit it: {e}"))?)
}
