//! The memory of connections that do nothing.

use std::thread;
use std::time::Duration;

use super::ends::Publisher;
use super::lane::Lane;
use super::nats::Nats;
use super::{Chain, Endpoint, Error};

/// All that the first broker holds in memory, once so many clients have been admitted and have
/// then been quiet for `rest`.
pub fn resident_bytes(chain: Chain, connections: usize, rest: Duration) -> Result<u64, Error> {
    let (lane, route) = (Lane::start("idle")?, chain.route());
    let _clients = lane.run(async move {
        let mut clients = Vec::new();
        for _ in 0..connections {
            clients.push(match &route.from {
                Endpoint::Nats(address) => {
                    let mut nats = Nats::connect(address, "").await?;
                    nats.socket.input.shrink_to_fit();
                    Publisher::Nats(nats)
                }
                broker => Publisher::Bfsiena(route.client(broker).await?),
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
