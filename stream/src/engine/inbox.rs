//! What the sources have read, and whose turn it is.

use std::any::Any;
use std::collections::VecDeque;
use std::time::Duration;

/// While a live source is silent, time passes in empty epochs this far apart.
pub const TICK: Duration = Duration::from_millis(100);
/// How many bundles a source may read ahead.
const AHEAD: usize = 3;

/// From a source's thread.
pub enum Arrival {
    Parcel(Box<dyn Any + Send>),
    /// A live source has given what was waiting for it, and need no longer go first.
    CaughtUp,
    End,
}

/// How a source is waited for.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// Before any other, until it ends or has caught up: it fills a table.
    First,
    /// In its turn, so that the order of epochs is the same in every run.
    InTurn,
    /// Not at all: it may be silent for long.
    Live,
}

pub struct Inbox {
    /// A queue is gone once its end has been taken.
    queues: VecDeque<Queue>,
}

struct Queue {
    source: usize,
    pace: Pace,
    arrivals: VecDeque<Arrival>,
}

impl Inbox {
    pub fn new(paces: impl IntoIterator<Item = Pace>) -> Self {
        let queue = |(source, pace)| Queue { source, pace, arrivals: VecDeque::new() };
        Self { queues: paces.into_iter().enumerate().map(queue).collect() }
    }

    /// Queues an arrival, or gives it back if its source is too far ahead.
    pub fn offer(&mut self, source: usize, arrival: Arrival) -> Result<(), Arrival> {
        let queue = self.queues.iter_mut().find(|queue| queue.source == source);
        let Some(queue) = queue.filter(|queue| queue.arrivals.len() < AHEAD) else {
            return Err(arrival);
        };
        queue.arrivals.push_back(arrival);
        Ok(())
    }

    pub fn take(&mut self) -> Option<(usize, Arrival)> {
        let at = match self.queues.iter().position(|queue| queue.pace == Pace::First) {
            Some(first) => first,
            None if self.is_live() => self.queues.iter().position(|q| !q.arrivals.is_empty())?,
            None => 0,
        };
        let arrival = self.queues.get_mut(at)?.arrivals.pop_front()?;
        let queue = self.queues.remove(at)?;
        let source = queue.source;
        match (&arrival, queue.pace) {
            (Arrival::End, _) => {}
            (Arrival::CaughtUp, _) => self.queues.push_back(Queue { pace: Pace::Live, ..queue }),
            (_, Pace::First) => self.queues.push_front(queue),
            _ => self.queues.push_back(queue),
        }
        Some((source, arrival))
    }

    /// Whether time must pass although nothing arrives.
    pub fn is_live(&self) -> bool {
        let has = |pace| self.queues.iter().any(|queue| queue.pace == pace);
        has(Pace::Live) && !has(Pace::First)
    }

    pub fn has_ended(&self) -> bool {
        self.queues.is_empty()
    }
}
