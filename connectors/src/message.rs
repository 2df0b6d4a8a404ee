//! An event as the body of a message: one JSON object.

use std::any::Any;

use bfsiena_model::{Event, EventError, Repairs, Writer};
use bfsiena_stream::{Monitor, ReportKind, Row};
use serde::Serialize;

pub const MEDIA_TYPE: &str = "application/json";

const MAX_BUNDLE_ROWS: usize = 4096;
const MAX_BUNDLE_BYTES: usize = 1 << 20;

/// Reads bodies as files are read, and warns once of each kind of repair.
#[derive(Default)]
pub struct Decoder {
    warned: Repairs,
}

impl Decoder {
    pub fn decode(&mut self, body: &[u8], monitor: &Monitor) -> Result<Row, String> {
        str::from_utf8(body).map_err(|error| format!("it is not UTF-8: {error}"))?;
        let mut writer = Writer::tolerating(Repairs::VALUES);
        let event = writer.json(body).and_then(|()| writer.finish());
        let event = event.map_err(|error| error.to_string())?;
        for repair in self.warned.add(writer.repairs()) {
            monitor.report(ReportKind::Warning, format!("in a message, {repair}"));
        }
        Ok(event.into())
    }
}

/// Of a row, or of any other map or struct.
pub fn event<T: Serialize + 'static>(value: &T) -> Result<Event, EventError> {
    match (value as &dyn Any).downcast_ref::<Row>() {
        Some(row) => Ok(row.clone().into()),
        None => Event::from_serialize(value),
    }
}

pub fn body(event: &Event) -> Vec<u8> {
    let mut body = Vec::new();
    event.view().write_marked_json(&mut body);
    body
}

pub fn bodies<T: Serialize + 'static>(values: &[T]) -> Result<Vec<Vec<u8>>, EventError> {
    values.iter().map(|value| event(value).map(|event| body(&event))).collect()
}

/// How much one read has taken, unreadable messages included.
#[derive(Default)]
pub struct Intake {
    messages: usize,
    bytes: usize,
}

impl Intake {
    pub fn add(&mut self, body: &[u8]) {
        self.messages += 1;
        self.bytes += body.len();
    }

    pub fn is_full(&self) -> bool {
        self.messages >= MAX_BUNDLE_ROWS || self.bytes >= MAX_BUNDLE_BYTES
    }
}
