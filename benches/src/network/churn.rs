//! Subscriptions that come and go while something else is measured.

use std::time::Duration;

use bfsiena_load::network::{Error, Lane, Route, Traffic, ends};
use tokio::task::JoinSet;
use tokio::time::{interval, sleep};

const EVERY: Duration = Duration::from_millis(1);
const LIFETIME: Duration = Duration::from_millis(100);

/// Runs `measure` while, for `duration`, a thousand subscriptions a second begin and end at the
/// route's last broker. Their ticker filters start at `first`, past those in use, so none is
/// covered and each changes the tables of every broker.
pub fn during<T>(
    route: &Route,
    first: usize,
    duration: Duration,
    measure: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    let (lane, route) = (Lane::start("churn")?, route.clone());
    let client = lane.run(async move { route.client(&route.to).await })?;
    let churning = lane.spawn(async move {
        let (mut ticks, mut lives) = (interval(EVERY), JoinSet::new());
        for number in (first..).take(duration.div_duration_f64(EVERY) as usize) {
            ticks.tick().await;
            let client = client.clone();
            lives.spawn(async move {
                let _held =
                    ends::subscribe(&client, &[Traffic::ticker_filter(number)], false).await?;
                sleep(LIFETIME).await;
                Ok::<(), Error>(())
            });
        }
        lives.join_all().await.into_iter().collect::<Result<(), Error>>()
    });
    let measured = measure()?;
    churning.recv().map_err(|_| Lane::died())??;
    Ok(measured)
}
