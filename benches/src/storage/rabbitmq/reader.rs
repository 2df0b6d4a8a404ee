//! A receiver for AMQP 1.0, the one protocol in which RabbitMQ takes an SQL filter.

use std::time::{Duration, Instant};

use bfsiena_load::network::Error;

use super::amqp::Value::{
    self, Binary, Bool, Composite, Described, Map, Null, Symbol, Text, Ubyte, Uint, Ulong,
};
use super::{Connection, GUEST, STREAM, amqp, unexpected};
use crate::storage::tape::Tape;

const OPEN: u8 = 0x10;
const BEGIN: u8 = 0x11;
const ATTACH: u8 = 0x12;
const FLOW: u8 = 0x13;
const TRANSFER: u8 = 0x14;
const SOURCE: u8 = 0x28;
const TARGET: u8 = 0x29;
const SASL_MECHANISMS: u8 = 0x40;
const SASL_INIT: u8 = 0x41;
const SASL_OUTCOME: u8 = 0x44;

/// Of transfers and of credit: far more than a search needs.
const WINDOW: Value = Uint(10_000);
const BLOOM_FILTER: &str = "rabbitmq:stream-filter";
const OFFSET: &str = "rabbitmq:stream-offset-spec";

/// What to ask of the stream.
#[derive(Clone, Copy)]
pub struct Search {
    /// The number of the first event to look at.
    pub first: usize,
    pub sql: &'static str,
    /// The value by which chunks are skipped, if they are.
    pub bloom: Option<&'static str>,
}

/// The tape ends with a match, so the last message marks the end of the scan.
pub fn search(connection: Connection, tape: Tape, search: Search) -> Result<Duration, Error> {
    let mut reader = Reader(connection);
    reader.begin()?;
    let start = Instant::now();
    reader.attach(search)?;
    for number in tape.sought().filter(|&number| number >= search.first) {
        if !reader.expect(TRANSFER)?.ends_with(&amqp::message(&tape.trade(number))) {
            return Err(Error::Delivery(format!("RabbitMQ sent another event than {number}")));
        }
    }
    Ok(start.elapsed())
}

struct Reader(Connection);

impl Reader {
    fn begin(&mut self) -> Result<(), Error> {
        self.exchange_headers(b"AMQP\x03\x01\0\0")?;
        self.expect(SASL_MECHANISMS)?;
        self.send(SASL_INIT, &[Symbol("PLAIN"), Binary(GUEST)])?;
        self.expect(SASL_OUTCOME)?;
        self.exchange_headers(b"AMQP\0\x01\0\0")?;
        self.send(OPEN, &[Text("bench")])?;
        self.expect(OPEN)?;
        self.send(BEGIN, &[Null, Uint(0), WINDOW, WINDOW])?;
        self.expect(BEGIN).map(drop)
    }

    fn attach(&mut self, Search { first, sql, bloom }: Search) -> Result<(), Error> {
        let (first, sql, bloom) = (Ulong(first as u64), Text(sql), bloom.map(Text));
        let mut filters = vec![Symbol(OFFSET), Described(OFFSET, &first)];
        filters.extend([Symbol("sql-filter"), Described("amqp:sql-filter", &sql)]);
        if let Some(value) = &bloom {
            filters.extend([Symbol(BLOOM_FILTER), Described(BLOOM_FILTER, value)]);
        }
        let address = format!("/queues/{STREAM}");
        let source = [Text(&address), Null, Null, Null, Null, Null, Null, Map(&filters)];
        let (source, target) = (Composite(SOURCE, &source), Composite(TARGET, &[]));
        let (handle, receiver, settled) = (Uint(0), Bool(true), Ubyte(1));
        self.send(ATTACH, &[Text("bench"), handle, receiver, settled, Null, source, target])?;
        self.expect(ATTACH)?;
        self.send(FLOW, &[Null, WINDOW, Uint(0), WINDOW, handle, Null, WINDOW])
    }

    fn exchange_headers(&mut self, header: &[u8]) -> Result<(), Error> {
        self.0.write(&[header])?;
        let answer = self.0.read(header.len())?;
        if answer == header { Ok(()) } else { Err(unexpected(&answer)) }
    }

    fn send(&mut self, code: u8, fields: &[Value<'_>]) -> Result<(), Error> {
        // The body's offset in words, the kind of frame, and the channel.
        let mut frame = vec![2, u8::from(code == SASL_INIT), 0, 0];
        Composite(code, fields).write(&mut frame);
        Ok(self.0.write(&[&(frame.len() as u32 + 4).to_be_bytes(), &frame])?)
    }

    /// The next frame, apart from heartbeats and flow control.
    fn expect(&mut self, code: u8) -> Result<Vec<u8>, Error> {
        loop {
            let size = self.0.read_size()?;
            let frame = self.0.read(size.saturating_sub(4))?;
            match frame.get(4..7) {
                Some(start) if start == amqp::descriptor(code) => return Ok(frame),
                Some(start) if start != amqp::descriptor(FLOW) => return Err(unexpected(&frame)),
                _ => {}
            }
        }
    }
}
