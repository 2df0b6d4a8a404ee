//! The time that many filters take to cross a network.

use std::time::{Duration, Instant};

use super::lane::Lane;
use super::{Chain, Error, Traffic, ends};

/// From the texts of so many ticker filters at a client of the last broker, until every broker has
/// acknowledged them.
pub fn time(chain: &Chain, filters: usize) -> Result<Duration, Error> {
    let texts: Vec<_> = (0..filters).map(Traffic::ticker_filter).collect();
    let (lane, route) = (Lane::start("subscribe")?, chain.route());
    let (elapsed, _subscription) = lane.run(async move {
        let (client, start) = (route.client(&route.to).await?, Instant::now());
        let subscription = ends::subscribe(&client, &texts, false).await?;
        Ok((start.elapsed(), subscription))
    })?;
    chain.expect_filters(filters).map(|()| elapsed)
}
