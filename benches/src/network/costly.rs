//! A subscriber whose filters no index takes, while something else is measured.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::TryRecvError;
use std::time::Instant;

use bfsiena_client::{Notice, OnSlow, Received, Subscription};
use bfsiena_load::network::ends::{self, SUBSCRIBE_DEADLINE};
use bfsiena_load::network::{Error, Lane, Route};
use bfsiena_model::Filter;
use bfsiena_routing::Indexing;
use fastrand::Rng;

/// With this, 10,000 circles cover a hundredth of the quotes' bids and asks.
const RADIUS_SQUARED: u32 = 268;

/// Circles around a quote's bid and ask, written in arithmetic. Fails if the index takes one, since
/// the measurement would then be of something else.
pub fn filters(count: usize) -> Result<Vec<Filter>, Error> {
    let mut rng = Rng::with_seed(1);
    let circle = |_| {
        let [bid, ask] = [(); 2].map(|()| rng.u32(1000..30_000));
        let filter = Filter::parse(&format!(
            "(bid - {bid}) * (bid - {bid}) + (ask - {ask}) * (ask - {ask}) < {RADIUS_SQUARED}"
        ))?;
        match Indexing::of(&filter).is_indexed() {
            true => Err(Error::Unsuitable(format!("the index takes {}", filter.text()))),
            false => Ok(filter),
        }
    };
    (0..count).map(circle).collect()
}

/// Runs `measure` while a `drop` subscriber at the route's last broker has the filters, and reads
/// all that it is sent. Also returns the events a second that it got. When this returns, no broker
/// has the filters any longer.
pub fn during<T>(
    route: &Route,
    filters: &[Filter],
    measure: impl FnOnce() -> Result<T, Error>,
) -> Result<(T, f64), Error> {
    let lane = Lane::start("costly")?;
    let subscription = lane.run(subscribe(route.clone(), filters.to_vec()))?;
    let held = subscription.filters();
    let events = Arc::new(AtomicU64::new(0));
    let reading = lane.spawn(read(subscription, events.clone()));

    let start = Instant::now();
    let measured = measure()?;
    let rate = events.load(Relaxed) as f64 / start.elapsed().as_secs_f64();
    match reading.try_recv() {
        Ok(failure) => return Err(failure),
        Err(TryRecvError::Disconnected) => return Err(Lane::died()),
        Err(TryRecvError::Empty) => {}
    }
    let ids = 0..filters.len() as u64;
    let removed = lane.run(async move { Ok(held.remove(ids).await?) })?;
    match removed.unanswered.first() {
        Some(broker) => Err(Error::Setup(format!("{broker} did not let go of the filters"))),
        None => Ok((measured, rate)),
    }
}

async fn subscribe(route: Route, filters: Vec<Filter>) -> Result<Subscription, Error> {
    let set = route.client(&route.to).await?.subscribe_set((0..).zip(filters));
    ends::whole(set.on_slow(OnSlow::Drop).deadline(SUBSCRIBE_DEADLINE).await?)
}

/// Counts the events, and returns only if the subscription fails. Gaps are what it has asked for.
async fn read(mut subscription: Subscription, events: Arc<AtomicU64>) -> Error {
    loop {
        match subscription.next().await {
            Some(Received::Event(_)) => _ = events.fetch_add(1, Relaxed),
            Some(Received::Notice(notice @ Notice::Failed { .. })) => {
                return Error::Delivery(notice.to_string());
            }
            Some(_) => {}
            None => return Error::Delivery("the costly subscription ended".into()),
        }
        tokio::task::coop::consume_budget().await;
    }
}
