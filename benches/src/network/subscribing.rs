//! What it costs for many filters to cross a network.

use std::time::{Duration, Instant};

use bfsiena_load::network::{Chain, Error, Lane, ends};

/// What [`cost`] found.
pub struct Cost {
    /// From the filters' texts at a client of the last broker, until every broker has acknowledged.
    pub time: Duration,
    /// The most that the resident memory of any broker grew.
    pub bytes: u64,
}

/// Subscribes to `filters` in a chain that has had none. The first broker must come to hold
/// `uncovered` of them.
pub fn cost(chain: &Chain, filters: &[String], uncovered: usize) -> Result<Cost, Error> {
    let (lane, route, texts) = (Lane::start("subscribe")?, chain.route(), filters.to_vec());
    let before = chain.resident_bytes()?;
    let (time, _subscription) = lane.run(async move {
        let (client, start) = (route.client(&route.to).await?, Instant::now());
        let subscription = ends::subscribe(&client, &texts, false).await?;
        Ok((start.elapsed(), subscription))
    })?;
    chain.expect_filters(uncovered)?;
    let growth = chain
        .resident_bytes()?
        .into_iter()
        .zip(before)
        .map(|(now, before)| now.saturating_sub(before));
    Ok(Cost { time, bytes: growth.max().unwrap_or(0) })
}
