//! A publisher for RabbitMQ's stream protocol, which is its fastest way in.

use bfsiena_load::network::Error;

use super::{Connection, GUEST, MOST_FRAME_BYTES, STREAM, amqp, unexpected};
use crate::storage::tape::Tape;

/// RabbitMQ writes what has arrived together as a chunk, which is what its Bloom filter skips.
/// Smaller chunks would mean many more headers to read, and larger ones more messages for each match.
const BATCH_EVENTS: usize = 1000;

const DECLARE_PUBLISHER: u8 = 0x01;
const PUBLISH: u8 = 0x02;
const PUBLISH_CONFIRM: u8 = 0x03;
const CREATE: u8 = 0x0d;
const PEER_PROPERTIES: u8 = 0x11;
const SASL_HANDSHAKE: u8 = 0x12;
const SASL_AUTHENTICATE: u8 = 0x13;
const TUNE: u8 = 0x14;
const OPEN: u8 = 0x15;

const PUBLISHER: u8 = 0;
const EMPTY_MAP: &[u8] = &[0; 4];

pub fn load(connection: Connection, tape: Tape) -> Result<(), Error> {
    let mut loader = Loader(connection);
    loader.open()?;
    loader.call(CREATE, &[&string(STREAM), EMPTY_MAP])?;
    loader.call(DECLARE_PUBLISHER, &[&[PUBLISHER], &string(""), &string(STREAM)])?;
    let mut confirmed = 0;
    for first in (0..tape.events).step_by(BATCH_EVENTS) {
        let numbers = first..tape.events.min(first + BATCH_EVENTS);
        let mut batch = [&[PUBLISHER][..], &(numbers.len() as u32).to_be_bytes()].concat();
        for number in numbers {
            let trade = tape.trade(number);
            batch.extend((number as u64).to_be_bytes());
            batch.extend(string(trade.kind));
            batch.extend(bytes(&amqp::message(&trade)));
        }
        // The second version has each message's value for the Bloom filter.
        loader.send(PUBLISH, 2, &batch)?;
        while confirmed < first {
            confirmed += loader.confirmations()?;
        }
    }
    while confirmed < tape.events {
        confirmed += loader.confirmations()?;
    }
    Ok(())
}

struct Loader(Connection);

impl Loader {
    fn open(&mut self) -> Result<(), Error> {
        self.call(PEER_PROPERTIES, &[EMPTY_MAP])?;
        self.call(SASL_HANDSHAKE, &[])?;
        self.call(SASL_AUTHENTICATE, &[&string("PLAIN"), &bytes(GUEST)])?;
        let _offered_limits = self.receive()?;
        let limits = [MOST_FRAME_BYTES as u32, 0].map(u32::to_be_bytes);
        self.send(TUNE, 1, limits.as_flattened())?;
        self.call(OPEN, &[&string("/")])
    }

    /// One request is open at a time, so its correlation id is always 0.
    fn call(&mut self, key: u8, fields: &[&[u8]]) -> Result<(), Error> {
        self.send(key, 1, &[&[0; 4], &fields.concat()[..]].concat())?;
        let (answer, success) = (self.receive()?, [0x80, key, 0, 1, 0, 0, 0, 0, 0, 1]);
        if answer.starts_with(&success) { Ok(()) } else { Err(unexpected(&answer)) }
    }

    fn confirmations(&mut self) -> Result<usize, Error> {
        match &self.receive()?[..] {
            [0, PUBLISH_CONFIRM, 0, 1, PUBLISHER, _, _, _, _, ids @ ..] => Ok(ids.len() / 8),
            other => Err(unexpected(other)),
        }
    }

    fn send(&mut self, key: u8, version: u8, body: &[u8]) -> Result<(), Error> {
        let size = (body.len() as u32 + 4).to_be_bytes();
        Ok(self.0.write(&[&size, &[0, key, 0, version], body])?)
    }

    fn receive(&mut self) -> Result<Vec<u8>, Error> {
        let size = self.0.read_size()?;
        self.0.read(size)
    }
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

fn bytes(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}
