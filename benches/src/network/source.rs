//! The sending loop, which is the same for every system.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::ends::Publisher;
use super::probe::Probe;
use super::tally::Tally;
use super::{Error, Traffic};

/// What may be on its way to all subscribers together. It is below the point at which any system
/// takes a subscriber for slow.
const WINDOW_BYTES: usize = 4 << 20;
/// Each of many subscribers may still have this much on its way, so that batches stay large.
const LEAST_WINDOW_BYTES: usize = 512 << 10;
/// What is sent between two looks at the clock and the window.
const BURST_BYTES: usize = 32 << 10;
/// Tokio's timer may be this late, so the end of a wait is left to the thread.
const TIMER_ERROR: Duration = Duration::from_millis(2);

/// How hard and how long to send.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// Events a second, each timed from when it was due. With none, as many as will go, untimed.
    pub rate: Option<f64>,
    /// When to stop sending.
    pub duration: Duration,
}

/// What one run sent.
pub struct Sent {
    pub events: u64,
    /// Those that each subscriber should get.
    pub wanted: u64,
    /// Until the last of them had arrived.
    pub elapsed: Duration,
}

pub struct Source {
    publisher: Publisher,
    tally: Arc<Tally>,
    records: Vec<u8>,
    /// For each event, where it ends and whether it should arrive.
    pool: Vec<(usize, bool)>,
    /// The place in the pool of the next event, and where that starts.
    next: (usize, usize),
    /// The number of the last event that should arrive.
    numbered: u64,
    /// What is known to have left the window.
    settled: u64,
    window_events: u64,
    burst_events: u64,
}

impl Source {
    pub fn new(publisher: Publisher, tally: Arc<Tally>, traffic: &Traffic, fan_out: usize) -> Self {
        let events_in = |bytes: usize| bytes.div_ceil(traffic.size_bytes()) as u64;
        let (has_filters, mut end) = (publisher.has_filters(), 0);
        let pool = traffic.records().zip(&traffic.matches).map(|(record, &matches)| {
            end += record.len();
            (end, matches || !has_filters)
        });
        Self {
            pool: pool.collect(),
            publisher,
            tally,
            records: traffic.records.clone(),
            next: (0, 0),
            numbered: 0,
            settled: 0,
            window_events: events_in((WINDOW_BYTES / fan_out.max(1)).max(LEAST_WINDOW_BYTES)),
            burst_events: events_in(BURST_BYTES),
        }
    }

    /// Sends, and waits until everything has arrived.
    pub async fn run(&mut self, Load { rate, duration }: Load) -> Result<Sent, Error> {
        let (start_ns, numbered_before) = (self.tally.now_ns(), self.numbered);
        let end_ns = start_ns.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX));
        let events = match rate {
            Some(rate) => self.keep_schedule(start_ns, end_ns, 1e9 / rate).await?,
            None => self.flood(end_ns).await?,
        };
        self.publisher.confirm().await?;
        self.tally.wait_for(self.numbered).await?;
        let elapsed = Duration::from_nanos(self.tally.now_ns() - start_ns);
        Ok(Sent { events, wanted: self.numbered - numbered_before, elapsed })
    }

    async fn flood(&mut self, end_ns: u64) -> Result<u64, Error> {
        let mut sent = 0;
        while sent == 0 || self.tally.now_ns() < end_ns {
            for _ in 0..self.burst_events {
                self.send(0).await?;
            }
            sent += self.burst_events;
            self.respect_window().await?;
        }
        Ok(sent)
    }

    /// The schedule never yields to the system: an event that is sent late counts as late.
    async fn keep_schedule(
        &mut self,
        start_ns: u64,
        end_ns: u64,
        gap_ns: f64,
    ) -> Result<u64, Error> {
        let due_ns = |event: u64| start_ns.saturating_add((event as f64 * gap_ns) as u64);
        let mut sent = 0;
        loop {
            let (now_ns, burst_end) = (self.tally.now_ns(), sent + self.burst_events);
            while sent < burst_end && due_ns(sent) <= now_ns {
                self.send(due_ns(sent)).await?;
                sent += 1;
            }
            if now_ns >= end_ns {
                return Ok(sent);
            }
            if due_ns(sent) > now_ns {
                self.publisher.push().await?;
                self.sleep_until(due_ns(sent).min(end_ns)).await;
            }
            self.respect_window().await?;
        }
    }

    #[inline]
    async fn send(&mut self, due_ns: u64) -> Result<(), Error> {
        let (place, start) = self.next;
        let (end, is_wanted) = self.pool[place];
        self.next = if place + 1 == self.pool.len() { (0, 0) } else { (place + 1, end) };
        self.numbered += u64::from(is_wanted);
        let record = &mut self.records[start..end];
        Probe { number: if is_wanted { self.numbered } else { 0 }, due_ns }.write(record);
        self.publisher.send(record).await
    }

    async fn respect_window(&mut self) -> Result<(), Error> {
        self.tally.check()?;
        self.settled = self.settled.max(self.tally.reached());
        if self.numbered.saturating_sub(self.settled) >= self.window_events {
            // Waiting for a quarter of the window spares a wake-up for every burst.
            self.settled = self.numbered - self.window_events * 3 / 4;
            self.publisher.push().await?;
            self.tally.wait_for(self.settled).await?;
        }
        Ok(())
    }

    /// Spinning would be more precise still, but would take a core from the brokers.
    async fn sleep_until(&self, time_ns: u64) {
        let left = || Duration::from_nanos(time_ns.saturating_sub(self.tally.now_ns()));
        if let Some(coarse) = left().checked_sub(TIMER_ERROR) {
            tokio::time::sleep(coarse).await;
        }
        thread::sleep(left());
    }
}
