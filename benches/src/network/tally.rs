//! What the subscribers have received, checked event by event.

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
    /// For each subscriber, the number of its last event.
    reached: Vec<AtomicU64>,
    delivered: AtomicU64,
    /// The number that the sender waits for. It is woken for no other.
    awaited: AtomicU64,
    wake: Notify,
    latencies_ns: Mutex<Histogram<u64>>,
    failure: Mutex<Option<Error>>,
}

/// One subscriber's part, which it adds to the tally after each batch.
pub struct Checker {
    tally: Arc<Tally>,
    subscriber: usize,
    reached: u64,
    delivered: u64,
    latencies_ns: Vec<u64>,
}

impl Tally {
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

    pub fn take_latencies_ns(&self) -> Histogram<u64> {
        std::mem::replace(&mut self.latencies_ns.lock(), histogram())
    }

    pub fn fail(&self, error: Error) {
        self.failure.lock().get_or_insert(error);
        self.wake.notify_one();
    }

    pub fn check(&self) -> Result<(), Error> {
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
    pub fn new(tally: Arc<Tally>, subscriber: usize) -> Self {
        Self { tally, subscriber, reached: 0, delivered: 0, latencies_ns: Vec::new() }
    }

    pub fn may_lose(&self) -> bool {
        self.tally.may_lose
    }

    #[inline]
    pub fn take(&mut self, record: &[u8]) -> Result<(), Error> {
        let Probe { number, due_ns } =
            Probe::read(record).unwrap_or(Probe { number: 0, due_ns: 0 });
        if number != self.reached + 1 && !(self.may_lose() && number > self.reached) {
            return Err(self.fault(number));
        }
        (self.reached, self.delivered) = (number, self.delivered + 1);
        if due_ns != 0 {
            self.latencies_ns.push(self.tally.now_ns().saturating_sub(due_ns));
        }
        Ok(())
    }

    pub fn end_batch(&mut self) {
        let tally = &self.tally;
        if !self.latencies_ns.is_empty() {
            let mut histogram = tally.latencies_ns.lock();
            self.latencies_ns.drain(..).for_each(|ns| histogram.saturating_record(ns));
        }
        tally.delivered.fetch_add(std::mem::take(&mut self.delivered), SeqCst);
        let before = tally.reached[self.subscriber].swap(self.reached, SeqCst);
        let awaited = tally.awaited.load(SeqCst);
        if before < awaited && awaited <= self.reached && tally.reached() >= awaited {
            tally.wake.notify_one();
        }
    }

    #[cold]
    fn fault(&self, number: u64) -> Error {
        let last = self.reached;
        Error::Delivery(match number {
            0 => "an event arrived that no filter asks for".into(),
            _ if number <= last => format!("event {number} arrived again, after event {last}"),
            _ => format!("event {number} arrived where event {} was due", last + 1),
        })
    }
}

/// Three significant digits, up to an hour.
fn histogram() -> Histogram<u64> {
    Histogram::new_with_max(3_600_000_000_000, 3).expect("these bounds are valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_right_sequence_passes() {
        let passes = |numbers: &[u64], may_lose| {
            let mut checker = Checker::new(Tally::new(1, may_lose), 0);
            numbers.iter().all(|&number| {
                let mut record = [0; 20];
                Probe { number, due_ns: 0 }.write(&mut record);
                checker.take(&record).is_ok()
            })
        };
        assert!(passes(&[1, 2, 3], false) && passes(&[1, 3], true));
        assert!(!passes(&[1, 3], false));
        for wrong in [&[1, 1][..], &[2, 1], &[1, 0]] {
            assert!(!passes(wrong, false) && !passes(wrong, true), "{wrong:?}");
        }
    }
}
