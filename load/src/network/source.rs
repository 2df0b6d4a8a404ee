//! The sending loop, which is the same for every system.

use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::ends::Publishers;
use super::probe::Probe;
use super::tally::Tally;
use super::{Clients, Error, Traffic};

/// What may be on its way to all subscribers together. It is below the point at which any system
/// takes a subscriber for slow.
const WINDOW_BYTES: usize = 4 << 20;
/// Each of many subscribers may still have this much on its way, so that batches stay large.
const LEAST_WINDOW_BYTES: usize = 512 << 10;
/// What is sent between two looks at the clock and the window.
const BURST_BYTES: usize = 32 << 10;
/// What one of several publishers sends before the next has its turn. It is one batch of our client,
/// and the most that a NATS server reads at once.
const TURN_BYTES: usize = 64 << 10;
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

/// One loop serves all publishers in turn, so that they take no more of the cores than one would.
pub struct Source {
    publishers: Publishers,
    publisher_count: usize,
    /// The publisher of the next event.
    turn: usize,
    tally: Arc<Tally>,
    records: Vec<u8>,
    /// For each event, where it ends and the part at which it should arrive.
    pool: Vec<(usize, Option<u32>)>,
    /// The place in the pool of the next event, and where that starts.
    next: (usize, usize),
    /// For each sequence, the number of its last event.
    last_numbers: Vec<u64>,
    /// The sum of those, which is how many events should arrive.
    numbered: u64,
    /// What is known to have left the window.
    settled: u64,
    window_events: u64,
    widest_window_events: u64,
    burst_events: u64,
}

/// The sequences of one part of the traffic, one for each publisher.
pub fn sequences(part: usize, publishers: usize) -> Range<u32> {
    (part * publishers) as u32..((part + 1) * publishers) as u32
}

impl Source {
    pub fn new(
        publishers: Publishers,
        tally: Arc<Tally>,
        traffic: &Traffic,
        clients: Clients,
    ) -> Self {
        let events_in = |bytes: usize| bytes.div_ceil(traffic.size_bytes()) as u64;
        let unmatched = if publishers.has_filters() { None } else { Some(0) };
        let mut end = 0;
        let pool = traffic.records().zip(&traffic.wanted_by).map(|(record, part)| {
            end += record.len();
            (end, part.or(unmatched))
        });
        let window_bytes = (WINDOW_BYTES / clients.subscribers).max(LEAST_WINDOW_BYTES);
        let burst_bytes = match clients.publishers {
            1 => BURST_BYTES,
            several => TURN_BYTES.min(window_bytes / several),
        };
        Self {
            pool: pool.collect(),
            publishers,
            publisher_count: clients.publishers,
            turn: 0,
            tally,
            records: traffic.records.clone(),
            next: (0, 0),
            last_numbers: vec![0; traffic.parts * clients.publishers],
            numbered: 0,
            settled: 0,
            window_events: events_in(window_bytes),
            widest_window_events: events_in(window_bytes),
            burst_events: events_in(burst_bytes),
        }
    }

    /// The window stays between one burst and its usual size.
    pub fn set_window(&mut self, events: u64) {
        self.window_events = events.clamp(self.burst_events, self.widest_window_events);
    }

    /// Sends, and waits until everything has arrived.
    pub async fn run(&mut self, Load { rate, duration }: Load) -> Result<Sent, Error> {
        let (start_ns, numbered_before) = (self.tally.now_ns(), self.numbered);
        let end_ns = start_ns.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX));
        let events = match rate {
            Some(rate) => self.keep_schedule(start_ns, end_ns, 1e9 / rate).await?,
            None => self.flood(end_ns).await?,
        };
        self.publishers.confirm().await?;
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
            if self.publisher_count > 1 {
                self.publishers.push().await?;
                self.pass_turn();
            }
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
                self.pass_turn();
                sent += 1;
            }
            if now_ns >= end_ns {
                return Ok(sent);
            }
            if due_ns(sent) > now_ns {
                self.publishers.push().await?;
                self.sleep_until(due_ns(sent).min(end_ns)).await;
            }
            self.respect_window().await?;
        }
    }

    #[inline]
    async fn send(&mut self, due_ns: u64) -> Result<(), Error> {
        let (place, start) = self.next;
        let (end, part) = self.pool[place];
        self.next = if place + 1 == self.pool.len() { (0, 0) } else { (place + 1, end) };
        let mut probe = Probe { due_ns, ..Probe::default() };
        if let Some(part) = part {
            probe.sequence =
                sequences(part as usize, self.publisher_count).start + self.turn as u32;
            let last = &mut self.last_numbers[probe.sequence as usize];
            *last += 1;
            probe.number = *last;
            self.numbered += 1;
        }
        let record = &mut self.records[start..end];
        probe.write(record);
        self.publishers.send(self.turn, part.unwrap_or(0) as usize, record).await
    }

    fn pass_turn(&mut self) {
        self.turn = (self.turn + 1) % self.publisher_count;
    }

    async fn respect_window(&mut self) -> Result<(), Error> {
        self.tally.check()?;
        self.settled = self.settled.max(self.tally.reached());
        if self.numbered.saturating_sub(self.settled) >= self.window_events {
            // Waiting for a quarter of the window spares a wake-up for every burst.
            self.settled = self.numbered - self.window_events * 3 / 4;
            self.publishers.push().await?;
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
