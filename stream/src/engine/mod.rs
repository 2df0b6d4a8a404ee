//! Runs a pipeline on all cores, as StreamBox does.
//!
//! The input is cut into *epochs*: a bundle of one source's events, and the watermark after them.
//! A pipeline is a list of *steps*, each after those that it reads, and every epoch takes every
//! step. An epoch holds its data in slots, so a step's *container* for that epoch is a slot, and
//! its output slots link it to the containers downstream.
//!
//! ```text
//!             parse, filter     clock      map, key,      merge, close     write
//!             (parallel)      (ordered)    pre-aggregate   (ordered)     (ordered)
//! epoch 7                                                                 worker A
//! epoch 8                                   worker B
//! epoch 9                                                   parked: waits for 8
//! epoch 10     worker C
//! ```
//!
//! Any number of epochs may be in a parallel step, in any order. An ordered step takes them one by
//! one, so it sees each watermark after all records of its epoch, and watermarks in order. A record
//! never leaves its epoch. Those are StreamBox's two invariants, and since neither the epochs nor
//! their order depend on the number of workers, no result does.

mod blame;
mod epoch;
mod footprint;
mod gauge;
mod inbox;
mod keeper;
mod meter;
mod monitor;
mod recent;
mod reporter;
mod trace;
mod workers;

use parking_lot::Mutex;

pub use self::blame::on_behalf_of;
pub use self::epoch::{Bundle, Epoch, Meta, Progress, Slot, Via};
pub use self::footprint::footprint;
pub use self::gauge::{Stateful, over_limit};
pub use self::inbox::{Arrival, Pace, TICK};
pub use self::keeper::Descent;
pub use self::meter::{Flow, Meter};
pub use self::monitor::{Desk, Monitor};
pub use self::reporter::{OnReport, Reporter};
pub use self::workers::{Engine, Setup};
use crate::BoxError;
use crate::checkpoint::Kept;

/// A part of an operator's work.
pub struct Step {
    /// The operator's place in the plan.
    pub node: usize,
    pub work: Work,
}

pub enum Work {
    Parallel(Box<Parallel>),
    Ordered(Mutex<Box<dyn Ordered>>),
}

/// Work that takes any epoch at any time.
type Parallel = dyn Fn(&mut Epoch) -> Result<(), BoxError> + Send + Sync;

/// Work that takes the epochs in order.
pub trait Ordered: Send {
    /// Reaches out to whatever it needs outside the pipeline, before any epoch.
    fn open(&mut self, _monitor: Monitor) -> Result<(), BoxError> {
        Ok(())
    }

    fn run(&mut self, epoch: &mut Epoch) -> Result<(), BoxError>;

    /// Its share in checkpoints, if it has one.
    fn kept(&mut self) -> Option<&mut dyn Kept> {
        None
    }

    /// No epoch will follow: the pipeline has ended, been stopped, or failed.
    fn finish(&mut self) -> Result<(), BoxError> {
        Ok(())
    }
}
