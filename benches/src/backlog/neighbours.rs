//! Slow readers and readers of history, while something else is measured.
//!
//! The amounts follow from the broker's default bounds, so a brief run has the same.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use bfsiena_client::inspect::{self, SubscriptionStatus};
use bfsiena_client::{Client, Subscribe, Subscription};
use bfsiena_load::network::{Error, Lane, Route, ends};
use bfsiena_model::EventRef;
use tokio::time::{MissedTickBehavior, interval};

use super::events::{self, Template};
use super::{next_event, wait_until};
use crate::storage::block_on;

/// How many there are of each kind.
pub const READERS: usize = 10;
/// These follow a publisher that sends as fast as it may.
const SLOW: Kind = Kind { name: "slow", events_per_second: 5_000 };
/// These begin with the history.
const REPLAY: Kind = Kind { name: "history", events_per_second: 10_000 };
/// More than a replay's buffer and backlog take, and less than a journal in memory.
const HISTORY_EVENTS: usize = 450_000;
/// A reader takes its events in so many portions a second.
const PORTIONS: u32 = 50;

#[derive(Clone, Copy)]
struct Kind {
    name: &'static str,
    events_per_second: u32,
}

/// Readers at the route's broker, each with a connection. They end when this is dropped.
pub struct Neighbours {
    route: Route,
    /// How many events each has read.
    counts: Vec<Arc<AtomicUsize>>,
    /// The readers and their publisher return only if they fail.
    tasks: Vec<mpsc::Receiver<Result<(), Error>>>,
    reading: Lane,
    publishing: Lane,
}

impl Neighbours {
    /// Returns when the slow readers hold their publisher back, and every replay is under way.
    pub fn start(route: &Route) -> Result<Self, Error> {
        let mut all = Self {
            route: route.clone(),
            counts: Vec::new(),
            tasks: Vec::new(),
            reading: Lane::start("neighbours")?,
            publishing: Lane::start("flood")?,
        };
        all.add(SLOW, |subscribe| subscribe)?;
        all.tasks.push(all.publishing.spawn(publish(route.clone(), SLOW, usize::MAX)));
        all.wait_until("the slow readers hold their publisher back", async |client| {
            Ok(are_pacing(&subscriptions(client).await?)
                && !client.status().await?.journal.held.is_empty())
        })?;
        // The history comes after the flood, which would push it out of a journal in memory.
        let since = SystemTime::now();
        write_history(route)?;
        all.add(REPLAY, move |subscribe| subscribe.since(since))?;
        all.wait_until("every replay has begun", async |_| Ok(!all.counts().contains(&0)))?;
        Ok(all)
    }

    /// Runs `measure`, and fails unless all were behind before and after it, and went on reading.
    pub fn during<T>(&self, measure: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        self.expect_behind()?;
        let before = self.counts();
        let measured = measure()?;
        self.expect_behind()?;
        let have_read = async |_: &Client| {
            Ok(self.counts().iter().zip(&before).all(|(now, before)| now > before))
        };
        self.wait_until("every neighbour has read on", have_read).map(|()| measured)
    }

    fn add(
        &mut self,
        kind: Kind,
        options: impl Fn(Subscribe) -> Subscribe + Copy + Send + 'static,
    ) -> Result<(), Error> {
        for _ in 0..READERS {
            let (route, count) = (self.route.clone(), Arc::new(AtomicUsize::new(0)));
            let subscription = self.reading.run(async move {
                let client = route.client(&route.to).await?;
                ends::whole(options(client.subscribe(events::filter(kind.name))).await?)
            })?;
            self.tasks.push(self.reading.spawn(read(subscription, kind, count.clone())));
            self.counts.push(count);
        }
        Ok(())
    }

    fn counts(&self) -> Vec<usize> {
        self.counts.iter().map(|count| count.load(Relaxed)).collect()
    }

    fn expect_behind(&self) -> Result<(), Error> {
        self.check_tasks()?;
        let all =
            block_on(async { subscriptions(&self.route.client(&self.route.to).await?).await })?;
        if !are_pacing(&all) {
            return Err(Error::Setup("a slow reader no longer paces its publisher".into()));
        }
        // What lies in a buffer or a backlog has already been read from the journal.
        let read = self.counts()[READERS..].iter().max().copied().unwrap_or_default();
        let is_replaying = |replay: &SubscriptionStatus| {
            replay.lag_events > 0 && read + (replay.backlog as usize) < HISTORY_EVENTS
        };
        match are_all(&all, REPLAY, is_replaying) {
            true => Ok(()),
            false => Err(Error::Setup("a replay has run out of history; shorten the turn".into())),
        }
    }

    fn check_tasks(&self) -> Result<(), Error> {
        self.tasks.iter().try_for_each(|task| match task.try_recv() {
            Err(mpsc::TryRecvError::Empty) => Ok(()),
            Ok(Err(error)) => Err(error),
            _ => Err(Lane::died()),
        })
    }

    fn wait_until(
        &self,
        what: &str,
        is_so: impl AsyncFn(&Client) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        block_on(async {
            let client = self.route.client(&self.route.to).await?;
            let is_so = async || {
                self.check_tasks()?;
                is_so(&client).await
            };
            wait_until(what, is_so).await
        })
    }
}

/// Publishes what the replays read. A broker without neighbours gets it too, to be alike otherwise.
pub fn write_history(route: &Route) -> Result<(), Error> {
    block_on(publish(route.clone(), REPLAY, HISTORY_EVENTS))
}

async fn publish(route: Route, kind: Kind, count: usize) -> Result<(), Error> {
    let (client, template) = (route.client(&route.from).await?, Template::new(kind.name, 0)?);
    for number in 1..=count {
        client.publish(&EventRef::new(&template.numbered(number), None)).await?;
    }
    Ok(client.flush().await?)
}

/// Reads at its pace, and must get every event in order.
async fn read(
    mut subscription: Subscription,
    kind: Kind,
    count: Arc<AtomicUsize>,
) -> Result<(), Error> {
    let mut portions = interval(Duration::from_secs(1) / PORTIONS);
    portions.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        portions.tick().await;
        for _ in 0..kind.events_per_second / PORTIONS {
            let number = events::number_of(next_event(&mut subscription).await?.view().record())?;
            let due = count.fetch_add(1, Relaxed) + 1;
            if number != due {
                return Err(Error::Delivery(format!("event {number} came where {due} was due")));
            }
        }
    }
}

async fn subscriptions(client: &Client) -> Result<Vec<SubscriptionStatus>, Error> {
    Ok(inspect::subscriptions(client).await?.list)
}

fn are_pacing(all: &[SubscriptionStatus]) -> bool {
    are_all(all, SLOW, |reader| reader.is_pacing && reader.backlog > 0)
}

fn are_all(
    all: &[SubscriptionStatus],
    kind: Kind,
    is_so: impl Fn(&SubscriptionStatus) -> bool,
) -> bool {
    let filter = Some(events::filter(kind.name));
    all.iter().filter(|reader| reader.filter == filter && is_so(reader)).count() == READERS
}
