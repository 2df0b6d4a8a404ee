//! Workers that share a pull consumer of NATS JetStream.
//!
//! The stream keeps what has been acknowledged, which spares the server the removals of its
//! work-queue policy.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bfsiena_load::network::nats::Nats;
use bfsiena_load::network::{Error, Lane};
use serde_json::json;

use super::checklist::Checklist;
use super::events::Template;
use super::queues::{JOB, finish};
use super::wait_until;
use crate::storage::{block_on, jetstream};

/// A worker has asked for so many batches ahead, so that it never waits for a round trip.
const BATCHES_AHEAD: usize = 2;
/// The same as our default, so that no job comes twice.
const ACK_WAIT: Duration = Duration::from_mins(5);

/// The time from the first pull until a new server has taken the acknowledgement of each job of a
/// stream that was filled before. Each worker has a thread and a connection.
pub fn drain(jobs: usize, workers: usize, batch: usize) -> Result<Duration, Error> {
    let (_server, address) = jetstream::start()?;
    let (job, checklist) = (Template::new(JOB, 0)?, Checklist::new(jobs));
    let (mut lanes, mut connections) = (Vec::new(), Vec::new());
    for number in 0..workers {
        let (lane, address, inbox) = (Lane::start("worker")?, address.clone(), number.to_string());
        connections.push(lane.run(async move {
            let mut nats = Nats::subscribe(&address, &inbox).await?;
            nats.address("$JS.API.CONSUMER.MSG.NEXT.s.c", &inbox);
            Ok(nats)
        })?);
        lanes.push(lane);
    }
    block_on(async {
        let mut nats = jetstream::create_stream(&address).await?;
        jetstream::send(&mut nats, (1..=jobs).map(|number| job.numbered(number))).await?;
        let config = json!({
            "durable_name": "c",
            "ack_policy": "explicit",
            "ack_wait": ACK_WAIT.as_nanos() as u64,
            // There is room for all that is asked for, and for as many acknowledgements on their way.
            "max_ack_pending": 2 * workers * BATCHES_AHEAD * batch,
        });
        let consumer = json!({ "stream_name": "s", "config": config });
        jetstream::call(&mut nats, "CONSUMER.DURABLE.CREATE.s.c", &consumer).await?;

        let start = Instant::now();
        let working = lanes.iter().zip(connections);
        let working = working.map(|(lane, nats)| lane.spawn(work(nats, batch, checklist.clone())));
        let _connections = finish(working.collect())?;
        let is_settled = async || {
            let info = jetstream::call(&mut nats, "CONSUMER.INFO.s.c", &json!({})).await?;
            Ok(info["num_ack_pending"] == 0 && info["num_pending"] == 0)
        };
        wait_until("JetStream has every acknowledgement", is_settled).await?;
        Ok(start.elapsed())
    })
}

async fn work(mut nats: Nats, batch: usize, checklist: Arc<Checklist>) -> Result<Nats, Error> {
    let request = json!({ "batch": batch }).to_string();
    let mut owed = 0;
    let working = async {
        loop {
            while owed <= (BATCHES_AHEAD - 1) * batch {
                nats.queue(request.as_bytes());
                owed += batch;
            }
            nats.write().await?;
            let take = |job: &[u8]| {
                owed -= 1;
                checklist.tick_off(job)
            };
            nats.receive_and_acknowledge(take).await?;
        }
    };
    checklist.supervise(working).await?;
    // The end may have come in the middle of a write.
    nats.write().await.map(|()| nats)
}
