//! Positions as text. It is that of the HTTP gateway, so each can resume from the other's.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bfsiena_client::Position;
use bincode::config::{self, Config};
use bincode::serde::{decode_from_slice, encode_to_vec};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::Error;

pub fn to_text(position: &Position) -> PyResult<String> {
    let bytes = encode_to_vec(position, format()).map_err(|e| Error::new_err(e.to_string()))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

/// It also reads the JSON in which a Rust program stores one, and forgives a file's last newline.
pub fn from_text(text: &str) -> PyResult<Position> {
    let position = decode(text.trim()).or_else(|| serde_json::from_str(text).ok());
    position.ok_or_else(|| PyValueError::new_err("resume is no position that a subscription gave"))
}

fn decode(text: &str) -> Option<Position> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
    let (position, length) = decode_from_slice(&bytes, format()).ok()?;
    (length == bytes.len()).then_some(position)
}

/// The limit keeps a damaged length from asking for any amount of memory.
fn format() -> impl Config {
    config::standard().with_limit::<{ 4 << 20 }>()
}
