//! Ordered steps with a state, and the bound on it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use serde::Serialize;

use super::{Epoch, Meter, Ordered, footprint};
use crate::checkpoint::{self, Kept, Role};
use crate::{BoxError, State};

/// A state that changes is measured this often, unless that would be much of the work.
const PERIOD: Duration = Duration::from_millis(250);
const WORK_PER_MEASUREMENT: u32 = 50;

/// `run` takes an epoch, and returns the number of records that it took in or gave out.
pub struct Stateful<S, F> {
    state: S,
    run: F,
    gauge: Gauge,
    exchange: Option<Exchange<S>>,
    role: Role,
}

type Exchange<S> = Box<dyn FnMut(&mut S) + Send>;

/// Measures a state by walking it. That takes time, so it is
/// done when the growth so far says that the limit may be near, and otherwise now and then.
struct Gauge {
    meter: Arc<Meter>,
    bytes: u64,
    /// Records since the last measurement, and how many there may be before the next.
    records: u64,
    records_allowed: u64,
    due: Instant,
}

impl<S, F> Stateful<S, F> {
    pub fn new(meter: Arc<Meter>, state: S, run: F) -> Self {
        let gauge = Gauge { meter, bytes: 0, records: 0, records_allowed: 0, due: Instant::now() };
        Self { state, run, gauge, exchange: None, role: Role::State }
    }

    pub fn in_role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    /// Lets restored states trade with each other: `exchange` is called when this one has been
    /// restored, and again when all have.
    pub fn exchanging(self, exchange: impl FnMut(&mut S) + Send + 'static) -> Self {
        Self { exchange: Some(Box::new(exchange)), ..self }
    }
}

impl<S, F> Ordered for Stateful<S, F>
where
    S: State,
    F: FnMut(&mut S, &mut Epoch) -> Result<usize, BoxError> + Send,
{
    fn run(&mut self, epoch: &mut Epoch) -> Result<(), BoxError> {
        let Self { state, run, gauge, .. } = self;
        gauge.records += run(state, epoch)? as u64;
        if gauge.records > gauge.records_allowed || gauge.records > 0 && epoch.opened >= gauge.due {
            gauge.measure(state, epoch.state_limit)?;
        }
        Ok(())
    }

    fn kept(&mut self) -> Option<&mut dyn Kept> {
        Some(self)
    }
}

impl<S: State, F> Kept for Stateful<S, F> {
    fn role(&self) -> Role {
        self.role
    }

    fn restore(&mut self, saved: Option<&[u8]>) -> Result<(), BoxError> {
        if let Some(saved) = saved {
            // One record has it measured in the first epoch.
            (self.state, self.gauge.records) = (checkpoint::decode(saved)?, 1);
            self.resume();
        }
        Ok(())
    }

    fn resume(&mut self) {
        self.exchange.iter_mut().for_each(|exchange| exchange(&mut self.state));
    }

    fn save(&mut self) -> Result<Vec<u8>, BoxError> {
        checkpoint::encode(&self.state)
    }
}

impl Gauge {
    fn measure(&mut self, state: &impl Serialize, limit: u64) -> Result<(), BoxError> {
        let start = Instant::now();
        let bytes = footprint(state)?;
        self.due = Instant::now() + PERIOD.max(start.elapsed() * WORK_PER_MEASUREMENT);

        let before = std::mem::replace(&mut self.bytes, bytes);
        // The partitions of an operator share its meter.
        let change = self.bytes.wrapping_sub(before);
        let total = self.meter.state_bytes.fetch_add(change, Relaxed).wrapping_add(change);
        let room = limit.checked_sub(total).ok_or_else(|| over_limit(limit))?;
        let records = std::mem::take(&mut self.records);
        let bytes_per_record = (self.bytes.saturating_sub(before) / records).max(1);
        self.records_allowed = (4 * records).min((room.max(limit / 8) / 8) / bytes_per_record);
        Ok(())
    }
}

pub fn over_limit(limit: u64) -> BoxError {
    let advice = "use fewer keys, shorter windows or a lateness, or raise the state limit";
    format!("its state has passed the limit of {}; {advice}", ByteSize(limit)).into()
}
