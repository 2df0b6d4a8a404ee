//! Events and notices as JSON, the same from the command line and over HTTP.

use bfsiena_client::{Event, Message, Notice, Value};
use jiff::Timestamp;
use serde_json::json;

const ENVELOPE_NAMES: [&str; 14] = [
    "$time",
    "$publisher",
    "$user",
    "$topic",
    "$original_topic",
    "$via",
    "$partial",
    "$correction",
    "$reason",
    "$attempts",
    "$deleted",
    "$entered",
    "$redelivered",
    "$attempt",
];

const NOTICE: &str = "$notice";

/// How events are written. An attribute that could pass for what the broker says is left out.
#[derive(Clone, Copy, Debug)]
pub struct Form {
    /// Whether the `$` names of the envelope follow the attributes.
    pub has_envelope: bool,
    /// Whether only the name `$notice` tells notices from the events.
    pub is_among_notices: bool,
}

impl Form {
    /// Appends an event.
    pub fn write(self, event: &Message, json: &mut Vec<u8>) {
        if self.has_envelope || self.is_among_notices && event.get(NOTICE).is_some() {
            self.write_part(event.attributes().iter(), event, json);
        } else {
            event.view().write_marked_json(json);
        }
    }

    /// Appends an event, with these in place of its attributes.
    pub fn write_part<'a>(
        self,
        attributes: impl Iterator<Item = (&'a str, Value<'a>)>,
        event: &Message,
        json: &mut Vec<u8>,
    ) {
        let attributes = attributes.filter(|(name, _)| {
            !(self.is_among_notices && *name == NOTICE
                || self.has_envelope && ENVELOPE_NAMES.contains(name))
        });
        match self.has_envelope {
            true => write_with_envelope(attributes, event, json),
            false => {
                let marks = event.view().marks().names().map(|name| (name, Value::Bool(true)));
                write_object(
                    attributes.chain(marks.map(|(name, value)| (name as &str, value))),
                    json,
                )
            }
        }
    }
}

fn write_with_envelope<'a>(
    attributes: impl Iterator<Item = (&'a str, Value<'a>)>,
    event: &Message,
    json: &mut Vec<u8>,
) {
    let time = event.time().and_then(|time| Timestamp::try_from(time).ok());
    let time = time.map(|time| format!("{time:.6}"));
    let publisher = event.publisher().map(|id| id.to_string());
    let texts = [time.as_deref(), publisher.as_deref(), event.user(), event.topic()];
    let fields = ["original_topic", "via", "partial", "correction", "reason", "attempts"];
    let fields = fields.map(|name| event.view().envelope().get(name));
    let values = texts.into_iter().map(|text| text.map(Value::String)).chain(fields);
    let marks = [event.is_deletion(), event.has_entered(), event.is_redelivered()];
    let values = values.chain(marks.map(|is_set| is_set.then_some(Value::Bool(true))));
    let attempt = Value::Number(u64::from(event.attempt()).into());
    let values = values.chain([event.is_redelivered().then_some(attempt)]);
    let envelope =
        (ENVELOPE_NAMES.into_iter().zip(values)).filter_map(|(name, value)| Some((name, value?)));
    // Rebuilding each pair shortens its lifetime to that of the envelope's.
    #[expect(clippy::map_identity)]
    write_object(attributes.map(|(name, value)| (name, value)).chain(envelope), json);
}

fn write_object<'a>(entries: impl Iterator<Item = (&'a str, Value<'a>)>, json: &mut Vec<u8>) {
    json.push(b'{');
    for (index, (name, value)) in entries.enumerate() {
        if index > 0 {
            json.push(b',');
        }
        Value::String(name).write_json(json);
        json.push(b':');
        value.write_json(json);
    }
    json.push(b'}');
}

/// Appends `{"$notice": KIND, ...}`.
pub fn write_notice(notice: &Notice, json: &mut Vec<u8>) {
    let text = match notice {
        // By hand, so that the update is written just as events are.
        Notice::Left { key, reason, update, .. } => {
            let update = update.as_ref().map_or("null".into(), Event::to_string);
            format!(r#"{{"$notice":"left","key":{key},"reason":"{reason}","update":{update}}}"#)
        }
        other => to_json(other).to_string(),
    };
    json.extend(text.bytes());
}

fn to_json(notice: &Notice) -> serde_json::Value {
    match notice {
        Notice::Gap(gap) => {
            json!({ "$notice": "gap", "cause": gap.cause, "broker": gap.broker, "missed": gap.missed })
        }
        Notice::Unreachable { broker, .. } => json!({ "$notice": "unreachable", "broker": broker }),
        Notice::Reachable { broker, .. } => json!({ "$notice": "reachable", "broker": broker }),
        Notice::SnapshotEnd { events, .. } => json!({ "$notice": "snapshot", "events": events }),
        Notice::Unoffered => json!({ "$notice": "unoffered" }),
        Notice::Assigned { slots, is_handover, .. } => {
            json!({ "$notice": "assigned", "slots": slots, "is_handover": is_handover })
        }
        Notice::Replaced { filter, .. } => json!({ "$notice": "replaced", "filter": filter }),
        Notice::Failed { reason, .. } => json!({ "$notice": "failed", "reason": reason }),
        other => json!({ "$notice": "other", "message": other.to_string() }),
    }
}
