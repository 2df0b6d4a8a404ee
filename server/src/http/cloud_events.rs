//! CloudEvents 1.0. Both modes of its HTTP binding become the event of its JSON format.

use std::num::NonZeroU64;

use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use bfsiena_model::{Event, Repairs, Value, Writer};
use percent_encoding::percent_decode;

use super::body::Upload;
use super::{Code, Failure};

const REQUEST_ORIGIN: &str = "webhook-request-origin";
const REQUEST_RATE: &str = "webhook-request-rate";
const ALLOWED_ORIGIN: HeaderName = HeaderName::from_static("webhook-allowed-origin");
const ALLOWED_RATE: HeaderName = HeaderName::from_static("webhook-allowed-rate");

const REQUIRED: [&str; 4] = ["specversion", "id", "source", "type"];
const DATA: [&str; 2] = ["data", "data_base64"];

pub fn is_json(media_type: &str) -> bool {
    media_type.ends_with("/json") || media_type.ends_with("+json")
}

/// The headers that let a webhook's sender deliver, if the request asks for that.
pub fn permission(request: &HeaderMap) -> Option<[(HeaderName, HeaderValue); 2]> {
    let origin = request.get(REQUEST_ORIGIN)?.clone();
    let is_rate =
        |rate: &&HeaderValue| rate.to_str().is_ok_and(|it| it.parse::<NonZeroU64>().is_ok());
    let rate = request.get(REQUEST_RATE).filter(is_rate).cloned();
    Some([(ALLOWED_ORIGIN, origin), (ALLOWED_RATE, rate.unwrap_or(HeaderValue::from_static("*")))])
}

/// Makes an event of `ce-` headers and a body, and tells what it repaired in the body.
pub fn from_binary(upload: &Upload) -> Result<(Event, Repairs), Failure> {
    let mut writer = Writer::default();
    for (name, value) in &upload.headers {
        let Some(attribute) = name.as_str().strip_prefix("ce-") else { continue };
        let text = decode(value).ok_or_else(|| invalid(&format!("has no UTF-8 in `{name}`")))?;
        writer.name(attribute);
        writer.string(&text)?;
    }
    if let Some(content_type) = upload.headers.get(header::CONTENT_TYPE) {
        writer.name("datacontenttype");
        writer.string(&String::from_utf8_lossy(content_type.as_bytes()))?;
    }
    let media_type = upload.media_type();
    match str::from_utf8(&upload.bytes) {
        Ok("") => {}
        _ if is_json(&media_type) => {
            writer.name("data");
            // Only the data is repaired: an attribute that headers give twice is refused.
            writer.tolerate(Repairs::VALUES);
            writer.json_value(upload.text()?.as_bytes())?;
            writer.tolerate(Repairs::NONE);
        }
        Ok(text) if media_type != "application/octet-stream" => {
            writer.name("data");
            writer.string(text)?;
        }
        _ => {
            writer.name("data_base64");
            writer.string(&BASE64_STANDARD.encode(&upload.bytes))?;
        }
    }
    Ok((normalize(writer.finish()?)?, writer.repairs()))
}

/// Checks an event, and puts its attributes in one order, since headers have none.
pub fn normalize(event: Event) -> Result<Event, Failure> {
    let text = |name| event.get(name).and_then(|value| value.as_str());
    if let Some(name) = REQUIRED.into_iter().find(|name| text(name).is_none_or(str::is_empty)) {
        return Err(invalid(&format!("needs `{name}`, as a string")));
    } else if text("specversion") != Some("1.0") {
        return Err(invalid("must have the `specversion` 1.0"));
    }
    // Null stands for an attribute that is not set, but it is data like any other.
    let is_set = |&(name, value): &(&str, Value<'_>)| name == "data" || value != Value::Null;
    let mut attributes: Vec<_> = event.attributes().iter().filter(is_set).collect();
    if attributes.iter().filter(|(name, _)| DATA.contains(name)).count() > 1 {
        return Err(invalid("cannot have both `data` and `data_base64`"));
    }
    attributes.sort_by_key(|&(name, _)| {
        let rank = REQUIRED.iter().position(|required| *required == name);
        (DATA.contains(&name), rank.unwrap_or(REQUIRED.len()), name)
    });
    let mut writer = Writer::default();
    for (name, value) in attributes {
        writer.name(name);
        writer.value(value)?;
    }
    Ok(writer.finish()?)
}

/// A header's value is percent-encoded, and may be quoted as well.
fn decode(value: &HeaderValue) -> Option<String> {
    let mut plain = Vec::new();
    if let [b'"', quoted @ .., b'"'] = value.as_bytes() {
        let mut bytes = quoted.iter();
        while let Some(&byte) = bytes.next() {
            plain.push(if byte == b'\\' { *bytes.next()? } else { byte });
        }
    } else {
        plain.extend(value.as_bytes());
    }
    Some(percent_decode(&plain).decode_utf8().ok()?.into())
}

fn invalid(fault: &str) -> Failure {
    Failure::new(Code::BadEvent, format!("a CloudEvent {fault}"))
}
