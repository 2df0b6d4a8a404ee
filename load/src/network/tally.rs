//! What the subscribers have received, checked event by event.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Error;
use super::probe::Probe;

/// A subscriber that gets nothing for this long has lost what it waits for.
const PATIENCE: Duration = Duration::from_secs(15);
/// The same, where losing events is allowed.
const LOSSY_PATIENCE: Duration = Duration::from_millis(100);

/// Shared by the sending thread and the receiving one.
pub struct Tally {
    epoch: Instant,
    may_lose: bool,
    /// For each subscriber, the sum of the last numbers of its sequences.
    reached: Vec<AtomicU64>,
    delivered: AtomicU64,
    /// The number that the sender waits for. It is woken for no other.
    awaited: AtomicU64,
    wake: Notify,
    latencies_ns: Mutex<Histogram<u64>>,
    failure: Mutex<Option<Error>>,
}

/// One connection's part, which it adds to the tally after each batch.
pub struct Checker {
    tally: Arc<Tally>,
    subscriber: usize,
    first_sequence: u32,
    /// For each of its sequences, the number of the last event.
    last_numbers: Vec<u64>,
    /// By how much those have grown in this batch.
    advance: u64,
    delivered: u64,
    latencies_ns: Vec<u64>,
}

impl Tally {
    /// For so many subscribers, each of which should get every numbered event.
    pub fn new(subscribers: usize, may_lose: bool) -> Arc<Self> {
        Arc::new(Self {
            epoch: Instant::now(),
            may_lose,
            reached: (0..subscribers).map(|_| AtomicU64::new(0)).collect(),
            delivered: AtomicU64::new(0),
            awaited: AtomicU64::new(0),
            wake: Notify::new(),
            latencies_ns: Mutex::new(histogram()),
            failure: Mutex::new(None),
        })
    }

    /// The one clock of both ends.
    #[inline]
    pub fn now_ns(&self) -> u64 {
        self.epoch.elapsed().as_nanos() as u64
    }

    /// The number that the slowest subscriber has reached.
    pub fn reached(&self) -> u64 {
        self.reached.iter().map(|reached| reached.load(SeqCst)).min().unwrap_or(u64::MAX)
    }

    /// The events that have arrived, at all subscribers together.
    pub fn delivered(&self) -> u64 {
        self.delivered.load(SeqCst)
    }

    pub(super) fn take_latencies_ns(&self) -> Histogram<u64> {
        std::mem::replace(&mut self.latencies_ns.lock(), histogram())
    }

    /// Ends the run. The first error is the one that is reported.
    pub fn fail(&self, error: Error) {
        self.failure.lock().get_or_insert(error);
        self.wake.notify_one();
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        self.failure.lock().take().map_or(Ok(()), Err)
    }

    /// Waits until every subscriber has reached `number`, or has lost it where that is allowed.
    pub async fn wait_for(&self, number: u64) -> Result<(), Error> {
        self.awaited.store(number, SeqCst);
        let patience = if self.may_lose { LOSSY_PATIENCE } else { PATIENCE };
        loop {
            self.check()?;
            let reached = self.reached();
            if reached >= number {
                return Ok(());
            }
            let is_woken = tokio::time::timeout(patience, self.wake.notified()).await.is_ok();
            if !is_woken && self.reached() == reached {
                let silence = format!("event {} did not arrive within {patience:?}", reached + 1);
                return if self.may_lose { Ok(()) } else { Err(Error::Delivery(silence)) };
            }
        }
    }
}

impl Checker {
    /// For a connection that should get these sequences of a subscriber, and no others.
    pub fn new(tally: Arc<Tally>, subscriber: usize, sequences: Range<u32>) -> Self {
        Self {
            tally,
            subscriber,
            first_sequence: sequences.start,
            last_numbers: vec![0; sequences.len()],
            advance: 0,
            delivered: 0,
            latencies_ns: Vec::new(),
        }
    }

    pub(super) fn fail(&self, error: Error) {
        self.tally.fail(error);
    }

    pub(super) fn may_lose(&self) -> bool {
        self.tally.may_lose
    }

    #[inline]
    pub(super) fn take(&mut self, record: &[u8]) -> Result<(), Error> {
        let Probe { sequence, number, due_ns } = Probe::read(record).unwrap_or_default();
        let place = sequence.wrapping_sub(self.first_sequence) as usize;
        let Some(last) = self.last_numbers.get_mut(place) else { return Err(unasked()) };
        if number != *last + 1 && !(self.tally.may_lose && number > *last) {
            return Err(fault(number, *last));
        }
        self.advance += number - *last;
        self.delivered += 1;
        *last = number;
        if due_ns != 0 {
            self.latencies_ns.push(self.tally.now_ns().saturating_sub(due_ns));
        }
        Ok(())
    }

    pub(super) fn end_batch(&mut self) {
        let tally = &self.tally;
        if !self.latencies_ns.is_empty() {
            let mut histogram = tally.latencies_ns.lock();
            self.latencies_ns.drain(..).for_each(|ns| histogram.saturating_record(ns));
        }
        tally.delivered.fetch_add(std::mem::take(&mut self.delivered), SeqCst);
        let advance = std::mem::take(&mut self.advance);
        let before = tally.reached[self.subscriber].fetch_add(advance, SeqCst);
        let awaited = tally.awaited.load(SeqCst);
        if before < awaited && awaited <= before + advance && tally.reached() >= awaited {
            tally.wake.notify_one();
        }
    }
}

#[cold]
fn fault(number: u64, last: u64) -> Error {
    Error::Delivery(match number {
        0 => return unasked(),
        _ if number <= last => format!("event {number} arrived again, after event {last}"),
        _ => format!("event {number} arrived where event {} was due", last + 1),
    })
}

#[cold]
fn unasked() -> Error {
    Error::Delivery("an event arrived that no filter asks for".into())
}

/// Three significant digits, up to an hour.
fn histogram() -> Histogram<u64> {
    Histogram::new_with_max(3_600_000_000_000, 3).expect("these bounds are valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the tally has reached after these sequences and numbers, unless one is refused.
    fn reached(events: &[(u32, u64)], may_lose: bool) -> Option<u64> {
        let tally = Tally::new(1, may_lose);
        let mut checker = Checker::new(tally.clone(), 0, 4..6);
        for &(sequence, number) in events {
            let mut record = [0; 20];
            Probe { sequence, number, due_ns: 0 }.write(&mut record);
            checker.take(&record).ok()?;
            checker.end_batch();
        }
        Some(tally.reached())
    }

    #[test]
    fn each_sequence_must_be_whole_and_in_order() {
        assert_eq!(reached(&[(4, 1), (5, 1), (5, 2), (4, 2)], false), Some(4));
        assert_eq!(reached(&[(4, 1), (5, 1), (4, 3)], true), Some(4));
        assert_eq!(reached(&[(4, 1), (4, 3)], false), None);
        assert_eq!(reached(&[(4, 1), (5, 2)], false), None);
        for second in [(4, 1), (4, 0), (3, 1), (6, 1)] {
            for may_lose in [false, true] {
                assert_eq!(reached(&[(4, 1), second], may_lose), None, "{second:?}");
            }
        }
    }
}
