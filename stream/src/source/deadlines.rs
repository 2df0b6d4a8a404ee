//! What the operators tell a source's clock: which events they can still take.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};

use parking_lot::Mutex;

use crate::Time;
use crate::engine::Progress;
use crate::window::Grid;

/// One source's readers.
#[derive(Default)]
pub struct Deadlines {
    all: Mutex<Vec<Deadline>>,
    /// Those of other pipelines, which the source receives.
    pub corrections: Arc<Corrections>,
    /// Whether a lookup waits for its history.
    pub is_looked_up: AtomicBool,
    /// Whether a lookup needs its events in the order in which their brokers took them.
    pub is_merged: AtomicBool,
}

/// What one operator makes of an event that is behind the watermark.
#[derive(Clone)]
pub enum Deadline {
    /// It cannot take it.
    Watermark,
    /// It takes it if the windows that cover it are open, or can still be corrected.
    Windows(Grid, Arc<Corrections>),
}

/// What a window or a subscription has agreed with the operators that its corrections would reach.
pub struct Corrections {
    is_refused: AtomicBool,
    needs_all_keys: AtomicBool,
    /// The window has no record of the positions before this.
    floor: AtomicI64,
}

impl Deadlines {
    pub fn add(&self, deadline: &Deadline) {
        self.all.lock().push(deadline.clone());
    }

    /// Whether there is an operator that waits for the watermark, and each corrects its results.
    pub fn allow_corrections(&self) -> bool {
        let all = self.all.lock();
        let corrects =
            |deadline: &Deadline| matches!(deadline, Deadline::Windows(_, it) if !it.is_refused());
        !all.is_empty() && all.iter().all(corrects)
    }

    /// Whether any operator has no use for an event that is behind the watermark.
    #[cold]
    pub fn is_missed(&self, time: Time, progress: Progress) -> bool {
        self.all.lock().iter().any(|deadline| {
            let Deadline::Windows(grid, corrections) = deadline else { return true };
            let Some(first) = grid.windows_at(grid.position(time)).next() else { return false };
            let end = grid.times(first).end;
            let is_forgotten = grid.positions(first).start < corrections.floor.load(Relaxed);
            end <= progress.watermark && (end <= progress.settled_until || is_forgotten)
        })
    }
}

impl Corrections {
    /// An operator cannot take back what it has made of the first result.
    pub fn refuse(&self) {
        self.is_refused.store(true, Relaxed);
    }

    pub fn is_refused(&self) -> bool {
        self.is_refused.load(Relaxed)
    }

    /// An operator orders each window's results, and so needs them all again when one changes.
    pub fn ask_for_all_keys(&self) {
        self.needs_all_keys.store(true, Relaxed);
    }

    pub fn needs_all_keys(&self) -> bool {
        self.needs_all_keys.load(Relaxed)
    }

    pub fn set_floor(&self, position: i64) {
        self.floor.store(position, Relaxed);
    }
}

impl Default for Corrections {
    fn default() -> Self {
        let (is_refused, needs_all_keys) = Default::default();
        Self { is_refused, needs_all_keys, floor: i64::MIN.into() }
    }
}
