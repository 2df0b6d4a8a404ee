//! Takes the steps of a pipeline through opening, restoring and checkpointing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_bytes::ByteBuf;

use super::{Desk, Setup, Step, Work};
use crate::checkpoint::{Kept, Legacy, Storage, Testament};
use crate::error::catching;
use crate::trail::Trails;
use crate::{BoxError, Error, Plan};

/// A checkpoint that is being collected.
#[derive(Default)]
pub struct Collection {
    parts: Vec<ByteBuf>,
    /// The time spent on it, apart from waiting for a broker.
    pub cost: Duration,
}

/// Where a pipeline's state outlives it.
pub struct Keeping {
    testament: Testament,
    /// Without one, it is collected once, at the end, and no result waits for that.
    storage: Option<Storage>,
}

/// What a pipeline goes on from.
pub struct Descent {
    pub plan: Plan,
    pub trails: Arc<Trails>,
    pub storage: Option<Storage>,
    /// In place of a checkpoint in the storage.
    pub legacy: Option<Legacy>,
    pub may_differ: bool,
}

impl Collection {
    pub fn add(&mut self, step: &mut dyn Kept, is_last: bool) -> Result<(), BoxError> {
        step.settle(is_last)?;
        let start = Instant::now();
        self.parts.push(step.save()?.into());
        self.cost += start.elapsed();
        Ok(())
    }
}

impl Setup {
    /// Gives each step its part of what the last run left, and keeps the state from now on. Returns
    /// the operators whose state did not fit.
    pub fn restore(&mut self, descent: Descent) -> Result<Vec<String>, Error> {
        let Descent { plan, trails, storage, legacy, may_differ } = descent;
        let takes_part = |step: &dyn Kept| storage.is_some() || !step.role().needs_folder();
        let mut owners = Vec::new();
        self.each_kept(|name, step| {
            owners.extend(takes_part(step).then(|| (name.into(), step.role())));
            Ok(())
        })?;
        let legacy = storage.as_ref().map_or(Ok(legacy), Storage::read)?;
        legacy.iter().for_each(|legacy| trails.restore(legacy.trails.clone()));
        let shares = legacy.map(|legacy| legacy.divide(&plan, &owners, may_differ)).transpose();
        let blame = |cause| match &storage {
            Some(storage) => storage.blame(cause),
            None => Error::operator(&plan.name, cause),
        };
        let mut shares = shares.map_err(blame)?.unwrap_or_default();
        self.each_kept(|name, step| {
            if takes_part(step) {
                let part = shares.take(&(name.into(), step.role()));
                step.restore(part.as_deref().map(Vec::as_slice))?;
            }
            if shares.disturbed.contains(name) {
                step.note_lost_state();
            }
            Ok(())
        })?;
        self.each_kept(|_, step| {
            step.resume();
            Ok(())
        })?;
        let testament = Testament::new(&plan, trails, owners);
        *self.keeping.get_mut() = Some(Keeping { testament, storage });
        Ok(shares.dropped)
    }

    pub fn open(&self, desk: &Arc<Desk>) -> Result<(), Error> {
        for Step { node, work } in &self.steps {
            if let Work::Ordered(step) = work {
                let opened = catching(|| step.lock().open(desk.monitor(*node)));
                opened.map_err(|cause| Error::operator(&self.nodes[*node].0, cause))?;
            }
        }
        Ok(())
    }

    pub fn has_checkpoints(&self) -> bool {
        self.keeping.lock().as_ref().is_some_and(|keeping| keeping.storage.is_some())
    }

    /// Takes a checkpoint while no epoch is under way, if the pipeline keeps any.
    pub fn checkpoint_at_rest(&self, is_last: bool) -> Result<(), Error> {
        if !self.has_checkpoints() {
            return Ok(());
        }
        let mut collection = Collection::default();
        self.each_kept(|_, step| collection.add(step, is_last))?;
        self.commit(&mut collection)
    }

    /// The state of a pipeline that has ended, if it is wanted and no storage has it.
    pub fn legacy(&self) -> Result<Option<Legacy>, Error> {
        let keeping = self.keeping.lock();
        let Some(Keeping { testament, storage: None }) = &*keeping else { return Ok(None) };
        let mut collection = Collection::default();
        self.each_kept(|_, step| {
            if step.role().needs_folder() { Ok(()) } else { collection.add(step, true) }
        })?;
        Ok(Some(testament.with(collection.parts)))
    }

    /// Writes a complete collection, and releases the results that waited for it.
    pub(super) fn commit(&self, collection: &mut Collection) -> Result<(), Error> {
        let (start, parts) = (Instant::now(), std::mem::take(&mut collection.parts));
        if let Some(Keeping { testament, storage: Some(storage) }) = &mut *self.keeping.lock() {
            storage.write(&testament.with(parts))?;
        }
        collection.cost += start.elapsed();
        self.each_kept(|_, step| step.release())
    }

    fn each_kept(
        &self,
        mut act: impl FnMut(&str, &mut dyn Kept) -> Result<(), BoxError>,
    ) -> Result<(), Error> {
        for Step { node, work } in &self.steps {
            if let Work::Ordered(step) = work
                && let Some(kept) = step.lock().kept()
            {
                let name = &self.nodes[*node].0;
                catching(|| act(name, kept)).map_err(|cause| Error::operator(name, cause))?;
            }
        }
        Ok(())
    }
}
