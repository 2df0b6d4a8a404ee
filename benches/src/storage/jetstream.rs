//! A NATS JetStream stream with file storage and the default settings.

use std::time::{Duration, Instant};

use bfsiena_load::network::nats::Nats;
use bfsiena_load::network::{Chain, Endpoint, Error};
use serde_json::{Value, json};

use super::{Expected, block_on};
use crate::rivals;

/// How many events may be unacknowledged: at 740 bytes, three times what our own client allows.
const WINDOW_EVENTS: usize = 16 << 10;
/// Where the server answers. Like the stream's subject, it is as short as can be.
const INBOX: &str = "a";

/// The time from the first event until a new server has acknowledged the last. Then all are read
/// back and compared.
pub fn publish<'a>(records: impl Iterator<Item = &'a [u8]> + Clone) -> Result<Duration, Error> {
    let (_server, address) = start()?;
    block_on(async {
        let mut nats = create_stream(&address).await?;
        let start = Instant::now();
        let sent = send(&mut nats, records.clone()).await?;
        let time = start.elapsed();
        let held = &call(&mut nats, "STREAM.INFO.s", &json!({})).await?["state"]["messages"];
        if *held != sent {
            return Err(Error::Delivery(format!("JetStream holds {held} of {sent} events")));
        }
        read_back(&mut nats, records, sent).await.map(|()| time)
    })
}

/// A new server, and its address.
pub fn start() -> Result<(Chain, String), Error> {
    let chain = rivals::jetstream()?;
    let Endpoint::Nats(address) = chain.route().from else { unreachable!("the chain is of NATS") };
    Ok((chain, address))
}

/// Creates the stream `s`, and returns a connection for [`send`] and [`call`].
pub async fn create_stream(address: &str) -> Result<Nats, Error> {
    let mut nats = Nats::subscribe(address, INBOX).await?;
    let stream = json!({ "name": "s", "subjects": ["b"], "storage": "file" });
    call(&mut nats, "STREAM.CREATE.s", &stream).await.map(|_| nats)
}

/// Adds the records to the stream, and returns their number once all are acknowledged.
pub async fn send(
    nats: &mut Nats,
    records: impl Iterator<Item: AsRef<[u8]>>,
) -> Result<usize, Error> {
    let (mut sent, mut acknowledged) = (0, 0);
    nats.address("b", INBOX);
    for record in records {
        nats.queue(record.as_ref());
        sent += 1;
        if nats.has_batch() {
            nats.write().await?;
            let excess = usize::saturating_sub(sent, acknowledged + WINDOW_EVENTS);
            acknowledged += nats.receive_at_least(excess, check_acknowledgement).await?;
        }
    }
    nats.receive_at_least(sent - acknowledged, check_acknowledgement).await?;
    Ok(sent)
}

fn check_acknowledgement(answer: &[u8]) -> Result<(), Error> {
    match answer.starts_with(br#"{"stream":"#) {
        true => Ok(()),
        false => Err(Error::Server("NATS", String::from_utf8_lossy(answer).into())),
    }
}

async fn read_back(
    nats: &mut Nats,
    records: impl Iterator<Item = &[u8]>,
    count: usize,
) -> Result<(), Error> {
    let config = json!({ "durable_name": "c", "ack_policy": "none" });
    let consumer = json!({ "stream_name": "s", "config": config });
    call(nats, "CONSUMER.DURABLE.CREATE.s.c", &consumer).await?;
    nats.address("$JS.API.CONSUMER.MSG.NEXT.s.c", INBOX);
    let mut expected = Expected::new(records);
    while expected.seen < count {
        let batch = WINDOW_EVENTS.min(count - expected.seen);
        nats.queue(json!({ "batch": batch }).to_string().as_bytes());
        nats.receive_at_least(batch, |record| expected.take(record)).await?;
    }
    expected.finish()
}

/// Calls the API of JetStream.
pub async fn call(nats: &mut Nats, operation: &str, argument: &Value) -> Result<Value, Error> {
    nats.address(&format!("$JS.API.{operation}"), INBOX);
    nats.queue(argument.to_string().as_bytes());
    let mut answer = Value::Null;
    let parse = |payload: &[u8]| {
        answer = serde_json::from_slice(payload)
            .map_err(|error| Error::Server("NATS", error.to_string()))?;
        Ok(())
    };
    nats.receive_at_least(1, parse).await?;
    match answer.get("error") {
        Some(error) => Err(Error::Server("NATS", format!("{operation}: {error}"))),
        None => Ok(answer),
    }
}
