//! One publisher and its subscribers, on a thread for each side and one clock.

use std::sync::Arc;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::ends::{self, Publisher, Subscriber};
use super::lane::Lane;
use super::source::Source;
use super::tally::{Checker, Tally};
use super::{Endpoint, Error, Latency, Load, Report, Route, Traffic};

const PROGRESS_EVERY: Duration = Duration::from_millis(250);
const MOST_WARM_UP: Duration = Duration::from_millis(500);

/// Connected and subscribed, for any number of runs.
pub struct Rig {
    source: Arc<Mutex<Source>>,
    tally: Arc<Tally>,
    /// What is the same in the report of every run.
    blank: Report,
    sending: Lane,
    _receiving: Lane,
}

impl Rig {
    /// Gives each subscriber a connection of its own, and all the filters.
    pub fn connect(route: &Route, traffic: &Traffic, subscribers: usize) -> Result<Self, Error> {
        if route.from.system() != route.to.system() {
            return Err(Error::Unsuitable("both ends must be of the same system".into()));
        }
        let (sending, receiving) = (Lane::start("send")?, Lane::start("receive")?);
        let (tally, start) = (Tally::new(subscribers, route.datagrams), Instant::now());
        for place in 0..subscribers {
            let (route, filters) = (route.clone(), traffic.filters.clone());
            let subject = ends::subject(traffic);
            let subscriber = receiving
                .run(async move { Subscriber::connect(&route, &filters, &subject).await })?;
            receiving.spawn(receive(subscriber, tally.clone(), place));
        }
        let has_filters = matches!(route.to, Endpoint::Bfsiena(_));
        let blank = Report {
            system: route.to.system(),
            filters: if has_filters { traffic.filters.len() } else { 0 },
            subscribers,
            size_bytes: traffic.size_bytes(),
            subscribe_seconds: start.elapsed().as_secs_f64(),
            ..Report::default()
        };
        let (route, subject) = (route.clone(), ends::subject(traffic));
        let publisher = sending.run(async move { Publisher::connect(&route, &subject).await })?;
        let source =
            Arc::new(Mutex::new(Source::new(publisher, tally.clone(), traffic, subscribers)));
        Ok(Self { source, tally, blank, sending, _receiving: receiving })
    }

    /// Runs briefly, so that the next run does not pay for growing buffers and cold caches.
    pub fn warm_up(&mut self, load: Load) -> Result<(), Error> {
        self.run(Load { duration: (load.duration / 3).min(MOST_WARM_UP), ..load }).map(drop)
    }

    /// Sends, and fails unless every subscriber gets exactly what it should, in order.
    pub fn run(&mut self, load: Load) -> Result<Report, Error> {
        self.run_watched(load, |_, _| {})
    }

    /// Like [`run`](Self::run), and tells now and then of the time and the deliveries so far.
    pub fn run_watched(
        &mut self,
        load: Load,
        mut progress: impl FnMut(Duration, u64),
    ) -> Result<Report, Error> {
        let (source, before, start) = (self.source.clone(), self.tally.delivered(), Instant::now());
        let result = self.sending.spawn(async move { source.lock().await.run(load).await });
        let sent = loop {
            match result.recv_timeout(PROGRESS_EVERY) {
                Ok(sent) => break sent?,
                Err(RecvTimeoutError::Disconnected) => return Err(Lane::died()),
                Err(_) => progress(start.elapsed(), self.tally.delivered() - before),
            }
        };
        let delivered = self.tally.delivered() - before;
        Ok(Report {
            rate: load.rate,
            seconds: sent.elapsed.as_secs_f64(),
            published: sent.events,
            delivered,
            lost: (sent.wanted * self.blank.subscribers as u64).saturating_sub(delivered),
            events_per_second: sent.events as f64 / sent.elapsed.as_secs_f64(),
            latency: Latency::of(&self.tally.take_latencies_ns()),
            ..self.blank.clone()
        })
    }
}

/// Checks a subscriber's events for as long as it lives.
pub(super) async fn receive(mut subscriber: Subscriber, tally: Arc<Tally>, place: usize) {
    let mut checker = Checker::new(tally.clone(), place);
    loop {
        if let Err(error) = subscriber.receive(&mut checker).await {
            return tally.fail(error);
        }
        // Our subscriptions never yield while they have events, and the others need their turn.
        tokio::task::coop::consume_budget().await;
    }
}
