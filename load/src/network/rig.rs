//! Publishers and their subscribers, on a thread for each side and one clock.

use std::sync::Arc;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use tokio::task::JoinSet;

use super::ends::{Publishers, Subscriber};
use super::lane::Lane;
use super::nats;
use super::source::{self, Source};
use super::tally::{Checker, Tally};
use super::{Error, Latency, Load, Report, Route, Traffic};

const PROGRESS_EVERY: Duration = Duration::from_millis(250);
const MOST_WARM_UP: Duration = Duration::from_millis(500);
/// How many connections of one subscriber are opened together. A server's backlog has room for them.
const CONNECTING_AT_ONCE: usize = 100;

/// How many there are at each end, each with a connection of its own. Neither is 0.
#[derive(Clone, Copy, Debug)]
pub struct Clients {
    /// They share the events among them.
    pub publishers: usize,
    /// Each has all the filters.
    pub subscribers: usize,
}

impl Clients {
    /// One at each end.
    pub const PAIR: Self = Self { publishers: 1, subscribers: 1 };
}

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
    /// Connects the subscribers, and then the publishers.
    pub fn connect(route: &Route, traffic: &Traffic, clients: Clients) -> Result<Self, Error> {
        if route.from.system() != route.to.system() {
            return Err(Error::Unsuitable("both ends must be of the same system".into()));
        }
        let sending = Lane::start("send")?;
        let receiving = Lane::start("receive")?;
        let tally = Tally::new(clients.subscribers, route.datagrams);
        let subjects = nats::subjects(&route.subject, traffic.parts);
        let start = Instant::now();
        for place in 0..clients.subscribers {
            let parts = subjects.iter().enumerate().map(|(part, subject)| Part {
                filters: traffic.filters_of(part),
                subject: subject.clone(),
                checker: Checker::new(
                    tally.clone(),
                    place,
                    source::sequences(part, clients.publishers),
                ),
            });
            receiving.run(subscribe(route.clone(), parts.collect()))?;
        }
        let subscribe_seconds = start.elapsed().as_secs_f64();
        let publishers = sending.run({
            let route = route.clone();
            async move { Publishers::connect(&route, clients.publishers, subjects.len()).await }
        })?;
        let blank = Report {
            system: route.to.system(),
            version: publishers.version().map(str::to_owned),
            filters: if publishers.has_filters() { traffic.filters.len() } else { 0 },
            publishers: clients.publishers,
            subscribers: clients.subscribers,
            size_bytes: traffic.size_bytes(),
            subscribe_seconds,
            ..Report::default()
        };
        let source = Source::new(publishers, tally.clone(), traffic, clients);
        let source = Arc::new(Mutex::new(source));
        Ok(Self { source, tally, blank, sending, _receiving: receiving })
    }

    /// Lets about so many events be on their way, and never more than usual. A run ends only when
    /// they have arrived, so this keeps one short on a network that is very slow.
    pub fn set_window(&mut self, events: u64) {
        self.source.blocking_lock().set_window(events);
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

/// What one connection of a subscriber asks for.
struct Part {
    filters: Arc<[String]>,
    subject: String,
    checker: Checker,
}

/// Opens one subscriber's connections, which then receive for as long as the lane lives.
async fn subscribe(route: Route, parts: Vec<Part>) -> Result<(), Error> {
    let mut connecting = JoinSet::new();
    for Part { filters, subject, checker } in parts {
        if connecting.len() == CONNECTING_AT_ONCE
            && let Some(connected) = connecting.join_next().await
        {
            connected.map_err(|_| Lane::died())??;
        }
        let route = route.clone();
        connecting.spawn(async move {
            let subscriber = Subscriber::connect(&route, &filters, &subject).await?;
            tokio::spawn(subscriber.keep_receiving(checker));
            Ok::<(), Error>(())
        });
    }
    connecting.join_all().await.into_iter().collect()
}
