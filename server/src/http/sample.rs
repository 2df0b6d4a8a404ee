//! Events that are only tried out, and so pass no broker that would give them an envelope.

use std::time::SystemTime;

use bfsiena_client::{Event, PublisherId, Value};
use bfsiena_model::{EventRef, Origin};
use bfsiena_stream::{Row, Time};

use super::json_text::read_event;
use super::{Code, Failure};

const MAX_EVENTS: usize = 10_000;
const MAX_BYTES: usize = 4 << 20;

pub fn as_published(event: Event, topic: Option<&str>, time: Time) -> Result<Event, Failure> {
    let event = match topic {
        Some(topic) => event.with_topic(topic)?,
        None => event,
    };
    let too_early = |_| Failure::new(Code::BadEvent, "`$time` is before 1970");
    let time_us = time.as_micros().try_into().map_err(too_early)?;
    let origin = Origin { publisher: PublisherId(0), time_us, user: None };
    Ok(EventRef::new(event.view().record(), Some(&origin)).to_event())
}

/// Reads JSON Lines. The attributes `$topic` and `$time` stand for the envelope's too.
pub fn read(text: &str) -> Result<Vec<Row>, Failure> {
    let lines = || text.lines().zip(1..).filter(|(line, _)| !line.trim_ascii().is_empty());
    if text.len() > MAX_BYTES || lines().count() > MAX_EVENTS {
        let message =
            format!("a sample has at most {MAX_EVENTS} events and {} MiB", MAX_BYTES >> 20);
        return Err(Failure::new(Code::TooLarge, message));
    }
    let now = SystemTime::now().into();
    let row = |line: &str| {
        let event = read_event(line)?;
        let [topic, time] = ["$topic", "$time"].map(|name| event.get(name).and_then(Value::as_str));
        let unreadable = || Failure::new(Code::BadEvent, "`$time` is not a time");
        let time = time.map_or(Some(now), Time::parse).ok_or_else(unreadable)?;
        as_published(event.clone(), topic, time).map(Row::from)
    };
    lines().map(|(line, number)| row(line).map_err(|failure| failure.on_line(number))).collect()
}
