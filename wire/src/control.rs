//! The encoding of control messages: bincode 2 with its standard options, behind this one module.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use bincode::config::{self, Config};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::WireError;

/// A string in a message. Use it in place of `String`, for which bincode allocates the claimed
/// length before it has seen the bytes.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(Arc<str>);

/// Bytes in a message, decoded with the same care as [`Text`].
#[derive(Clone, Debug, PartialEq)]
pub struct Blob(pub Bytes);

pub(crate) fn encode(message: &impl Serialize, out: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(message, out, options())
        .expect("messages hold only types that bincode encodes, and a Vec takes every write");
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, WireError> {
    match bincode::serde::borrow_decode_from_slice(body, options()) {
        Ok((message, used)) if used == body.len() => Ok(message),
        Ok(_) => Err(WireError::Malformed("bytes follow a control message")),
        Err(error) => Err(WireError::Control(error.to_string())),
    }
}

fn options() -> impl Config {
    // The limit counts decoded bytes, and one wire byte can become an integer of eight.
    config::standard().with_limit::<{ 8 * crate::MAX_FRAME_BYTES }>()
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&str>::deserialize(deserializer).map(Self::from)
    }
}

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(|bytes| Self(Bytes::copy_from_slice(bytes)))
    }
}
