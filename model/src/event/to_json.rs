//! Events to compact JSON text, with attributes in their published order and bytes as base64.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::from_json::unescaped_len;
use super::{Event, MAX_EVENT_DEPTH, Object, RawValue, Value};
use crate::Number;

/// Compact JSON, with attributes in their published order and bytes as base64.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Value::Object(self.attributes()).fmt(f)
    }
}

/// Compact JSON.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut json = Vec::new();
        self.write_json(&mut json);
        f.write_str(&String::from_utf8_lossy(&json))
    }
}

impl Value<'_> {
    /// Appends compact JSON.
    #[doc(hidden)]
    pub fn write_json(self, out: &mut Vec<u8>) {
        write_value(self, 1, out);
    }
}

impl Object<'_> {
    /// Appends compact JSON.
    #[doc(hidden)]
    pub fn write_json(self, out: &mut Vec<u8>) {
        write_value(Value::Object(self), 1, out);
    }
}

fn write_value(value: Value<'_>, depth: usize, out: &mut Vec<u8>) {
    match value {
        Value::Bool(true) => out.extend_from_slice(b"true"),
        Value::Bool(false) => out.extend_from_slice(b"false"),
        Value::Number(number) => write_number(number, out),
        Value::String(text) => write_string(text.as_bytes(), out),
        Value::Bytes(bytes) => write_string(BASE64_STANDARD.encode(bytes).as_bytes(), out),
        Value::Array(array) if depth <= MAX_EVENT_DEPTH => {
            write_list(*b"[]", array.raw_values(), out, |value, out| write_raw(value, depth, out));
        }
        Value::Object(object) if depth <= MAX_EVENT_DEPTH => {
            let entries = object.raw_names().zip(object.raw_values());
            write_list(*b"{}", entries, out, |(name, value), out| {
                write_string(name, out);
                out.push(b':');
                write_raw(value, depth, out);
            });
        }
        // Only a record that was never validated nests deeper.
        Value::Null | Value::Array(_) | Value::Object(_) => out.extend_from_slice(b"null"),
    }
}

#[inline]
fn write_raw(value: RawValue<'_>, parent_depth: usize, out: &mut Vec<u8>) {
    if let Some(text) = value.text() {
        write_string(text, out);
    } else if let Some(number) = value.number() {
        write_number(number, out);
    } else {
        write_value(value.decode(), parent_depth + 1, out);
    }
}

#[inline]
fn write_list<T>(
    [open, close]: [u8; 2],
    items: impl Iterator<Item = T>,
    out: &mut Vec<u8>,
    write_item: impl Fn(T, &mut Vec<u8>),
) {
    out.push(open);
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write_item(item, out);
    }
    out.push(close);
}

#[inline]
fn write_number(number: Number, out: &mut Vec<u8>) {
    match number {
        Number::Int(n) => out.extend_from_slice(itoa::Buffer::new().format(n).as_bytes()),
        Number::UInt(n) => out.extend_from_slice(itoa::Buffer::new().format(n).as_bytes()),
        Number::Float(n) => out.extend_from_slice(zmij::Buffer::new().format(n).as_bytes()),
    }
}

#[inline]
fn write_string(mut text: &[u8], out: &mut Vec<u8>) {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    out.push(b'"');
    loop {
        let (run, rest) = text.split_at(unescaped_len(text).0);
        out.extend_from_slice(run);
        let Some((&byte, rest)) = rest.split_first() else { break };
        match byte {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            _ => {
                out.extend_from_slice(b"\\u00");
                out.extend([byte >> 4, byte & 0xf].map(|digit| HEX[usize::from(digit)]));
            }
        }
        text = rest;
    }
    out.push(b'"');
}
