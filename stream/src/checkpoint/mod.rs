//! Checkpoints: every state of a pipeline, and its place in its subscriptions, as of one epoch.
//!
//! Each epoch passes every ordered step in order, so one that collects the states on its way has
//! them all as of itself, without stopping those behind it. Once they are on disk, the sinks
//! release the results that they held back for it.

pub mod disk;
mod folder;
mod schedule;

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use serde_bytes::ByteBuf;

use self::folder::{Body, Folder};
pub(crate) use self::schedule::Schedule;
use crate::plan::Op;
use crate::trail::Trails;
use crate::{BoxError, Error, Plan};

/// A step's share in checkpoints.
pub(crate) trait Kept {
    /// Called once, before any epoch, with what was saved last if anything was.
    fn restore(&mut self, saved: Option<&[u8]>) -> Result<(), BoxError>;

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

/// Where one pipeline's checkpoints go.
pub(crate) struct Checkpoints {
    path: PathBuf,
    folder: Folder,
    shape: String,
    trails: Arc<Trails>,
}

impl Checkpoints {
    /// Locks the folder, and returns the parts of the checkpoint in it.
    pub fn open(
        path: PathBuf,
        plan: Plan,
        trails: Arc<Trails>,
    ) -> Result<(Self, Option<Vec<ByteBuf>>), Error> {
        let blame = |cause| Error::Checkpoint { folder: path.clone(), cause: Arc::from(cause) };
        let (folder, shape) = (Folder::open(&path).map_err(blame)?, shape(plan));
        let body = folder.read().map_err(blame)?;
        if let Some(body) = &body {
            // Another version may have spelt the same plan differently.
            let respelt = || Plan::from_toml_unchecked(&body.shape).ok().map(self::shape);
            if body.shape != shape && respelt().as_ref() != Some(&shape) {
                return Err(blame(OF_ANOTHER.into()));
            }
            trails.restore(body.trails.clone());
        }
        Ok((Self { path, folder, shape, trails }, body.map(|body| body.parts)))
    }

    pub fn write(&mut self, parts: Vec<ByteBuf>) -> Result<(), Error> {
        // Names are only ever added, so those of a later epoch do no harm.
        let body = Body { shape: self.shape.clone(), trails: self.trails.others(), parts };
        self.folder.write(&body).map_err(|cause| self.blame(cause))
    }

    pub fn blame(&self, cause: BoxError) -> Error {
        Error::Checkpoint { folder: self.path.clone(), cause: cause.into() }
    }
}

pub(crate) const OF_ANOTHER: &str =
    "it belongs to a different pipeline; use another folder, or remove this one to start afresh";

/// What must be the same for one pipeline to go on from another's checkpoint.
pub fn shape(plan: Plan) -> String {
    let mut plan = plan.with_times_spelt_out();
    plan.state_limit = None;
    for node in &mut plan.nodes {
        match &mut node.op {
            Op::Subscribe { since, .. } => *since = None,
            // A new address or password must not cost the windows what has been acknowledged.
            Op::Consume { endpoint, .. } | Op::Produce { endpoint } => endpoint.settings.clear(),
            _ => {}
        }
    }
    plan.to_toml()
}

/// A struct is stored as an array, so it can gain fields at its end that have a `serde(default)`.
pub(crate) fn encode(state: &impl Serialize) -> Result<Vec<u8>, BoxError> {
    Ok(rmp_serde::to_vec(state).map_err(|e| format!("its state cannot be serialized: {e}"))?)
}

pub(crate) fn decode<T: serde::de::DeserializeOwned>(saved: &[u8]) -> Result<T, BoxError> {
    Ok(rmp_serde::from_slice(saved).map_err(|e| format!("its checkpoint does not fit it: {e}"))?)
}
