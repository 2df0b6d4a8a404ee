//! Reads the body of a request, within limits of size, time and memory.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderMap, header};
use bfsiena_model::input::Compression;
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::{AppState, Code, Failure};

pub const MAX_BODY_BYTES: usize = 16 << 20;
const BUDGET_BYTES: usize = 256 << 20;
/// How much of a compressed body is expanded before it is counted.
const EXPANSION_STEP_BYTES: u64 = 256 << 10;
const NEXT_PART_WITHIN: Duration = Duration::from_secs(10);
const WHOLE_WITHIN: Duration = Duration::from_secs(120);

/// The memory that the bodies of all requests share.
#[derive(Clone)]
pub struct Budget(Arc<Semaphore>);

impl Default for Budget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BUDGET_BYTES)))
    }
}

impl Budget {
    /// It does not wait, or bodies that are half read could wait for each other.
    fn take(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Failure> {
        let share = self.0.clone().try_acquire_many_owned(bytes as u32);
        share.map_err(|_| Failure::new(Code::Unavailable, "too many large requests are under way"))
    }
}

/// A whole body, and the headers that say how to read it.
pub struct Upload {
    pub headers: HeaderMap,
    pub bytes: Bytes,
    _share: OwnedSemaphorePermit,
}

impl Upload {
    /// The content type in lower case and without parameters; empty if there is none.
    pub fn media_type(&self) -> String {
        let value = self.headers.get(header::CONTENT_TYPE).map_or(&[][..], |v| v.as_bytes());
        let value = String::from_utf8_lossy(value);
        value.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
    }

    /// Whether the content type is one that tools send when they are told none.
    pub fn is_untyped(&self) -> bool {
        matches!(&*self.media_type(), "" | "text/plain" | "application/x-www-form-urlencoded")
    }

    /// Whether it is a form. Its content type alone does not tell, since curl gives that to JSON.
    pub fn is_form(&self) -> bool {
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"%+-._[]".contains(byte);
        self.media_type() == "application/x-www-form-urlencoded"
            && self.bytes.iter().find(|byte| !is_in_name(byte)) == Some(&b'=')
    }

    pub fn unsupported(&self, instead: &str) -> Failure {
        let message = format!("cannot read `{}`; send {instead}", self.media_type());
        Failure::new(Code::UnsupportedMediaType, message)
    }

    /// The text, unless it is said to be something other than JSON.
    pub fn json_text(&self) -> Result<std::borrow::Cow<'_, str>, Failure> {
        let is_json = self.media_type() == "application/json" || self.is_untyped();
        if is_json { self.text() } else { Err(self.unsupported("application/json")) }
    }

    /// The body as UTF-8, or as what its byte order mark says.
    pub fn text(&self) -> Result<std::borrow::Cow<'_, str>, Failure> {
        match encoding_rs::UTF_8.decode(&self.bytes) {
            (text, _, false) => Ok(text),
            _ if Compression::of(&self.bytes).is_some() => {
                let message = "the body is compressed; name its compression in Content-Encoding";
                Err(Failure::new(Code::UnsupportedMediaType, message))
            }
            (text, encoding, true) => {
                let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
                let failure = Failure::bad_request(format!("the text is not {}", encoding.name()));
                Err(failure.on_line(before.matches('\n').count() + 1))
            }
        }
    }
}

impl FromRequest<AppState> for Upload {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &AppState) -> Result<Self, Failure> {
        let (head, body) = request.into_parts();
        let compression = compression(&head.headers)?;
        check_size(body.size_hint().lower(), "the body")?;
        let (mut parts, end) = (body.into_data_stream(), Instant::now() + WHOLE_WITHIN);
        let (mut bytes, mut share) = (Vec::new(), state.bodies.take(0)?);
        loop {
            let part = timeout_at(end.min(Instant::now() + NEXT_PART_WITHIN), parts.next()).await;
            let part = part.map_err(|_| Failure::new(Code::Stalled, "the body came too slowly"))?;
            let Some(part) = part else { break };
            let part =
                part.map_err(|e| Failure::bad_request(format!("the body broke off: {e}")))?;
            check_size((bytes.len() + part.len()) as u64, "the body")?;
            share.merge(state.bodies.take(part.len())?);
            bytes.extend_from_slice(&part);
        }
        if let Some(compression) = compression {
            let budget = state.bodies.clone();
            let expanding =
                tokio::task::spawn_blocking(move || expand(compression, &bytes, &budget));
            (bytes, share) = expanding.await.map_err(|_| Failure::shutting_down())??;
        }
        Ok(Self { headers: head.headers, bytes: bytes.into(), _share: share })
    }
}

fn compression(headers: &HeaderMap) -> Result<Option<Compression>, Failure> {
    let Some(coding) = headers.get(header::CONTENT_ENCODING) else { return Ok(None) };
    match &*String::from_utf8_lossy(coding.as_bytes()).to_ascii_lowercase() {
        "" | "identity" => Ok(None),
        "gzip" | "x-gzip" => Ok(Some(Compression::Gzip)),
        "zstd" => Ok(Some(Compression::Zstd)),
        other => {
            let message = format!("cannot read the Content-Encoding `{other}`; send gzip or zstd");
            Err(Failure::new(Code::UnsupportedMediaType, message))
        }
    }
}

/// Undoes a compression, within the limits of a body that had none.
fn expand(
    compression: Compression,
    compressed: &[u8],
    budget: &Budget,
) -> Result<(Vec<u8>, OwnedSemaphorePermit), Failure> {
    let broken = |error: io::Error| {
        Failure::bad_request(format!("the body is not what its Content-Encoding says: {error}"))
    };
    let mut source = compression.undo(compressed).map_err(broken)?;
    let mut bytes = Vec::new();
    let mut share = budget.take(0)?;
    loop {
        let len =
            source.by_ref().take(EXPANSION_STEP_BYTES).read_to_end(&mut bytes).map_err(broken)?;
        if len == 0 {
            return Ok((bytes, share));
        }
        check_size(bytes.len() as u64, "after decompression, the body")?;
        share.merge(budget.take(len)?);
    }
}

fn check_size(bytes: u64, what: &str) -> Result<(), Failure> {
    if bytes > MAX_BODY_BYTES as u64 {
        let message = format!("{what} is larger than the limit of {} MiB", MAX_BODY_BYTES >> 20);
        return Err(Failure::new(Code::TooLarge, message));
    }
    Ok(())
}
