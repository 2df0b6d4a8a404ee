//! Messages as events, and events as messages.
//!
//! | in the envelope | when |
//! |---|---|
//! | `topic`, `qos` | always; `qos` tells an event that came by MQTT |
//! | `retain`, `deleted`, `ttl_us` | as snapshots read them |
//! | `properties` | those of MQTT 5 that reach subscribers, in its encoding |
//! | `sender` | the session has a subscription with No Local |
//! | `payload` | it is JSON, or nearly; otherwise the attribute `value` is the payload |

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use bfsiena_model::{Event, EventError, EventRef, RawValue, Repairs, Value, Writer};

use super::packet::{self, Publish, QoS};
use super::topic;

const VALUE: &str = "value";
const SENDER: &str = "sender";

/// Makes events of messages. After the first few it allocates nothing.
pub struct Encoder {
    has_rules: Arc<AtomicBool>,
    writer: Writer,
    record: Vec<u8>,
}

/// Why an event is no message.
#[derive(Debug, PartialEq)]
pub enum Withheld {
    Expired,
    /// It is the state of a session.
    Private,
}

impl Encoder {
    pub fn new(has_rules: Arc<AtomicBool>) -> Self {
        Self { has_rules, writer: Writer::default(), record: Vec::new() }
    }

    pub fn encode(
        &mut self,
        publish: &Publish<'_>,
        sender: Option<u64>,
    ) -> Result<EventRef<'_>, EventError> {
        self.write(publish, sender)?;
        Ok(EventRef::new(&self.record, None))
    }

    fn write(&mut self, publish: &Publish<'_>, sender: Option<u64>) -> Result<(), EventError> {
        self.record.clear();
        let json = without_padding(publish.payload);
        // Only an object is surely meant as JSON. `[on]`, `nan` and `007` may be meant as text.
        self.writer.tolerate(match json.first() {
            Some(b'{') => Repairs::ALL,
            Some(b'[') => Repairs::VALUES,
            Some(b'"' | b'-' | b'0'..=b'9' | b't' | b'f' | b'n') => Repairs::NONE,
            _ => return self.write_opaque(publish, sender),
        });
        let is_object = json[0] == b'{';
        if self.write_json(publish, sender, json, is_object).is_err() {
            return self.write_opaque(publish, sender);
        }
        if self.writer.repairs().leave_names_in_doubt() && self.has_rules.load(Relaxed) {
            return self.reprint(publish, sender, is_object);
        }
        Ok(())
    }

    /// Replaces the payload with the JSON of the attributes. Access rules judge the attributes, so
    /// a subscriber's parser must not be able to find other values in the payload.
    #[cold]
    fn reprint(
        &mut self,
        publish: &Publish<'_>,
        sender: Option<u64>,
        is_object: bool,
    ) -> Result<(), EventError> {
        let attributes = EventRef::new(&self.record, None).attributes();
        let mut payload = Vec::new();
        match attributes.get(VALUE) {
            Some(value) if !is_object => value.write_json(&mut payload),
            _ => attributes.write_json(&mut payload),
        }
        self.record.clear();
        self.write_json(&Publish { payload: &payload, ..*publish }, sender, &payload, is_object)
    }

    fn write_json(
        &mut self,
        publish: &Publish<'_>,
        sender: Option<u64>,
        json: &[u8],
        is_object: bool,
    ) -> Result<(), EventError> {
        let writer = begin(&mut self.writer, publish, sender)?;
        // Copying it once costs less than printing it for every subscriber.
        writer.name("payload");
        writer.bytes(publish.payload)?;
        writer.end_envelope()?;
        if is_object {
            writer.json(json)?;
        } else {
            writer.name(VALUE);
            writer.json_value(json)?;
        }
        writer.finish_into(&mut self.record)
    }

    fn write_opaque(
        &mut self,
        publish: &Publish<'_>,
        sender: Option<u64>,
    ) -> Result<(), EventError> {
        let writer = begin(&mut self.writer, publish, sender)?;
        writer.end_envelope()?;
        writer.name(VALUE);
        match str::from_utf8(publish.payload) {
            Ok(text) => writer.string(text)?,
            Err(_) => writer.bytes(publish.payload)?,
        }
        writer.finish_into(&mut self.record)
    }
}

/// The message that an event is, and whether it has a topic of its own. One that did not come by
/// MQTT has QoS 2, which leaves the choice to the subscription, and is printed into `json`.
#[inline]
pub fn decode<'a>(
    event: &'a Event,
    json: &'a mut Vec<u8>,
) -> Result<(Publish<'a>, bool), Withheld> {
    let envelope = event.view().envelope();
    let (mut name, mut qos, mut payload, mut ttl_us) = (None, None, None, None);
    let (mut retain, mut properties) = (false, &[][..]);
    for (field, value) in envelope.raw_names().zip(envelope.raw_values()) {
        match field {
            b"topic" => name = value.decode().as_str(),
            b"qos" => qos = value.decode().as_u64().and_then(|n| QoS::try_from(n as u8).ok()),
            b"payload" => payload = bytes_of(value),
            b"retain" => retain = value.decode() == Value::Bool(true),
            b"ttl_us" => ttl_us = value.decode().as_u64(),
            b"properties" => {
                properties =
                    bytes_of(value).filter(|p| packet::are_passable(p)).unwrap_or_default();
            }
            _ => {}
        }
    }
    if name.is_some_and(|name| name.starts_with("$sys/")) {
        return Err(Withheld::Private);
    }
    let name = name.filter(|name| topic::is_name(name));
    let original =
        qos.and_then(|_| payload.or_else(|| bytes_of(event.attributes().get_raw(VALUE)?)));
    let publish = Publish {
        topic: name.unwrap_or(topic::UNNAMED),
        qos: qos.unwrap_or(QoS::ExactlyOnce),
        retain,
        expiry_s: qos.and(ttl_us).map(|ttl_us| seconds_left(event, ttl_us)).transpose()?,
        properties,
        payload: original.unwrap_or_else(|| {
            json.clear();
            event.view().write_marked_json(json);
            json
        }),
    };
    Ok((publish, name.is_some()))
}

/// The session that published it, if that matters to No Local.
pub fn sender(event: &Event) -> Option<u64> {
    event.view().envelope().get(SENDER)?.as_u64()
}

pub fn is_retained(event: &Event) -> bool {
    event.view().envelope().get("retain") == Some(Value::Bool(true))
}

/// Devices send the NUL that ends a string in C, or the whole buffer, or a byte order mark.
#[inline]
fn without_padding(payload: &[u8]) -> &[u8] {
    let mut text = payload.strip_prefix("\u{feff}".as_bytes()).unwrap_or(payload);
    while let [before @ .., 0] = text {
        text = before;
    }
    text.trim_ascii_start()
}

/// Starts an event, and leaves its envelope open.
fn begin<'a>(
    writer: &'a mut Writer,
    publish: &Publish<'_>,
    sender: Option<u64>,
) -> Result<&'a mut Writer, EventError> {
    writer.clear();
    writer.name("topic");
    writer.string(publish.topic)?;
    writer.name("qos");
    writer.int(publish.qos.value().into());
    if publish.retain {
        writer.name("retain");
        writer.bool(true);
        if publish.payload.is_empty() {
            writer.name("deleted");
            writer.bool(true);
        }
    }
    if let Some(expiry_s) = publish.expiry_s {
        writer.name("ttl_us");
        writer.uint(u64::from(expiry_s) * 1_000_000);
    }
    if !publish.properties.is_empty() {
        writer.name("properties");
        writer.bytes(publish.properties)?;
    }
    if let Some(sender) = sender {
        writer.name(SENDER);
        writer.uint(sender);
    }
    Ok(writer)
}

#[inline]
fn bytes_of(value: RawValue<'_>) -> Option<&[u8]> {
    value
        .text()
        .or_else(|| if let Value::Bytes(bytes) = value.decode() { Some(bytes) } else { None })
}

fn seconds_left(event: &Event, ttl_us: u64) -> Result<u32, Withheld> {
    let age = event.time().and_then(|time| SystemTime::now().duration_since(time).ok());
    let left = Duration::from_micros(ttl_us).saturating_sub(age.unwrap_or_default());
    match left.as_micros().div_ceil(1_000_000) {
        0 => Err(Withheld::Expired),
        seconds => Ok(seconds.try_into().unwrap_or(u32::MAX)),
    }
}
