//! A subscription's part of a checkpoint.

use std::sync::Arc;

use bfsiena_client::Position;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::batch::Batch;
use super::outages::Outages;
use crate::BoxError;
use crate::checkpoint::{self, Kept, Role};
use crate::engine::{Epoch, Ordered, Slot};

/// Where a subscription starts, and then how far its pipeline has taken it.
#[derive(Default)]
pub struct Place {
    pub is_kept: bool,
    pub is_restored: bool,
    /// A group's member has none.
    pub position: Option<Position>,
    pub outages: Outages,
}

/// The first format has a position alone.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Whole(Option<Position>, Outages),
    Position(Option<Position>),
}

/// The step that notes each batch's position as its epoch passes.
pub struct Bookmark<T> {
    pub slot: Slot<Batch<T>>,
    pub place: Arc<Mutex<Place>>,
}

impl<T: Send + 'static> Ordered for Bookmark<T> {
    fn run(&mut self, epoch: &mut Epoch) -> Result<(), BoxError> {
        let mut batch = epoch.take(self.slot);
        if let Some((position, outages)) = batch.position.take() {
            let mut place = self.place.lock();
            place.position = Some(position);
            place.outages = outages;
        }
        epoch.put(self.slot, batch);
        Ok(())
    }

    fn kept(&mut self) -> Option<&mut dyn Kept> {
        Some(self)
    }
}

impl<T> Kept for Bookmark<T> {
    fn role(&self) -> Role {
        Role::Position
    }

    fn restore(&mut self, saved: Option<&[u8]>) -> Result<(), BoxError> {
        let (position, outages) = match saved.map(checkpoint::decode).transpose()? {
            Some(Stored::Whole(position, outages)) => (position, outages),
            Some(Stored::Position(position)) => (position, Outages::default()),
            None => Default::default(),
        };
        *self.place.lock() =
            Place { is_kept: true, is_restored: saved.is_some(), position, outages };
        Ok(())
    }

    fn save(&mut self) -> Result<Vec<u8>, BoxError> {
        let Place { position, outages, .. } = &*self.place.lock();
        checkpoint::encode(&Stored::Whole(position.clone(), outages.clone()))
    }
}
