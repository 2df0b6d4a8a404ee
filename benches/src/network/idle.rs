//! The memory of connections that do nothing.

use std::thread;
use std::time::Duration;

use bfsiena_load::network::nats::Nats;
use bfsiena_load::network::{Chain, Endpoint, Error, Lane};

/// All that the first broker holds in memory, once so many clients have been admitted and have
/// then been quiet for `rest`.
pub fn resident_bytes(chain: Chain, connections: usize, rest: Duration) -> Result<u64, Error> {
    let (lane, route) = (Lane::start("idle")?, chain.route());
    let _clients = lane.run(async move {
        let mut clients = Vec::<Box<dyn Send>>::new();
        for _ in 0..connections {
            clients.push(match &route.from {
                Endpoint::Nats(address) => Box::new(Nats::connect(address, &[]).await?),
                broker => Box::new(route.client(broker).await?),
            });
        }
        Ok(clients)
    })?;
    thread::sleep(rest);
    let size_bytes = chain.process(0).resident_bytes();
    // The side that closes first keeps its port for a minute, and the broker has only one.
    drop(chain);
    drop(lane);
    size_bytes
}
