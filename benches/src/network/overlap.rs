//! Many subscribers in the broker's own process, whose interests overlap more or less.

use std::f64::consts::TAU;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bfsiena_broker::{Broker, Config};
use bfsiena_load::network::ends::Subscriber;
use bfsiena_load::network::tally::{Checker, Tally};
use bfsiena_load::network::traffic::{self, Alert};
use bfsiena_load::network::{Endpoint, Error, Probe, Route, Traffic};
use bfsiena_model::EventRef;
use fastrand::Rng;

const SUBSCRIBERS: usize = 200;
/// The ticker filters that subscribers and events are drawn from.
const SYMBOLS: usize = 200;
const POOL_EVENTS: usize = 50_000;
/// At most two bursts are on their way.
const BURST_EVENTS: usize = 2500;

/// The distribution of both the subscribers' symbols and the events'.
#[derive(Clone, Copy, Debug)]
pub enum Overlap {
    /// An event has about one subscriber.
    Uniform,
    /// About two.
    Normal,
    /// About three.
    Pareto,
}

/// What went through the broker.
pub struct Flow {
    /// Published.
    pub events_per_second: f64,
    /// Received, by all subscribers together.
    pub deliveries_per_second: f64,
}

impl Overlap {
    /// From the least overlap to the most.
    pub const ALL: [Self; 3] = [Self::Uniform, Self::Normal, Self::Pareto];

    /// Its name in tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Normal => "normal",
            Self::Pareto => "Pareto",
        }
    }

    fn symbol(self, rng: &mut Rng) -> usize {
        loop {
            let (u, v) = (1.0 - rng.f64(), rng.f64());
            let share = match self {
                Self::Uniform => v,
                Self::Normal => 0.5 + (-2.0 * u.ln()).sqrt() * (TAU * v).cos() / 7.0,
                Self::Pareto => 0.3 * (u.powf(-0.5) - 1.0),
            };
            if (0.0..1.0).contains(&share) {
                return (share * SYMBOLS as f64) as usize;
            }
        }
    }
}

/// Publishes for `duration`, and checks that each subscriber gets its events once and in order.
pub fn measure(overlap: Overlap, size_bytes: usize, duration: Duration) -> Result<Flow, Error> {
    let (mut rng, note) = (Rng::with_seed(1), traffic::padding(size_bytes, None)?);
    let (mut pool, mut writer) = (Vec::new(), Default::default());
    for _ in 0..POOL_EVENTS {
        let (symbol, record) = pool.push_mut((overlap.symbol(&mut rng), Vec::new()));
        Alert::new(*symbol).write_quote(&note, None, &mut writer, &mut rng)?;
        writer.finish_into(record)?;
    }
    let symbols = (0..SUBSCRIBERS).map(|_| overlap.symbol(&mut rng)).collect();
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    runtime.block_on(publish(pool, symbols, duration))
}

async fn publish(
    mut pool: Vec<(usize, Vec<u8>)>,
    symbols: Vec<usize>,
    duration: Duration,
) -> Result<Flow, Error> {
    let broker = Broker::start(Config::default()).await;
    let broker = broker.map_err(|error| Error::Setup(error.to_string()))?;
    let endpoint = Endpoint::Bfsiena(broker.in_process());
    let (route, mut audience) = (Route::new(endpoint.clone(), endpoint), Vec::new());
    for symbol in symbols {
        let subscriber = Subscriber::connect(&route, &[Traffic::ticker_filter(symbol)], "").await?;
        let (_, tally) = audience.push_mut((symbol, Tally::new(1, false)));
        tokio::spawn(subscriber.keep_receiving(Checker::new(tally.clone(), 0, 0..1)));
    }
    let (client, start) = (route.client(&route.from).await?, Instant::now());
    let mut numbers = [0; SYMBOLS];
    for burst in (0..POOL_EVENTS).step_by(BURST_EVENTS).cycle() {
        let before = numbers;
        for (symbol, record) in &mut pool[burst..][..BURST_EVENTS] {
            numbers[*symbol] += 1;
            Probe { number: numbers[*symbol], ..Probe::default() }.write(record);
            client.publish(&EventRef::new(record, None)).await?;
        }
        if start.elapsed() >= duration {
            break;
        }
        arrival(&audience, &before).await?;
    }
    client.flush().await?;
    arrival(&audience, &numbers).await?;
    let per_second = |count: u64| count as f64 / start.elapsed().as_secs_f64();
    Ok(Flow {
        events_per_second: per_second(numbers.iter().sum()),
        deliveries_per_second: per_second(
            audience.iter().map(|(_, tally)| tally.delivered()).sum(),
        ),
    })
}

/// Waits until each subscriber has reached the number of its symbol.
async fn arrival(audience: &[(usize, Arc<Tally>)], numbers: &[u64]) -> Result<(), Error> {
    for (symbol, tally) in audience {
        tally.wait_for(numbers[*symbol]).await?;
    }
    Ok(())
}
