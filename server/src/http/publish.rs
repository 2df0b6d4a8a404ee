//! `POST /v1/events`, and the reading and checking of events that the WebSocket shares.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bfsiena_client::{Client, Event};
use bfsiena_model::input::is_filler;
use bfsiena_model::{Repair, Repairs, Writer};
use bfsiena_stream::units::parse_duration;
use serde::Deserialize;
use serde_json::{Value, json};

use super::body::Upload;
use super::headers::HeaderAttributes;
use super::ids::Ids;
use super::json_text::{Scanner, line_at};
use super::{Code, Failure, Params, Visitor, answer, cloud_events};

const MAX_EVENTS: usize = 250_000;
/// Longer text is parsed off the runtime's threads, which have other connections to serve.
const INLINE_BYTES: usize = 64 << 10;
const MAX_TOPIC_BYTES: usize = 65_535;
/// What a topic, a key and headers, which are copied into each event, may add to a request.
const MAX_COPIES_BYTES: usize = 64 << 20;
/// Carries a warning where the answer can have no body.
const WARNING: &str = "bfsiena-warning";

/// What a publisher may set in the envelope of its events.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Envelope {
    pub topic: Option<String>,
    pub ttl: Option<String>,
}

/// The parameters of a request that publishes.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Target {
    topic: Option<String>,
    ttl: Option<String>,
    headers: Option<String>,
    /// [`Visitor`] has logged in with it.
    access_token: Option<String>,
}

/// The events of one request or message.
#[derive(Default)]
pub struct Batch {
    pub events: Vec<Event>,
    repairs: Repairs,
    /// Each kind of repair, with the line of the first event that needed it.
    warnings: Vec<(Repair, usize)>,
}

impl Batch {
    /// The answer, once the events are confirmed.
    pub fn receipt(&self) -> Value {
        let mut receipt = json!({ "published": self.events.len() });
        if !self.warnings.is_empty() {
            let warning = |(repair, line): &(Repair, usize)| json!({ "message": repair.to_string(), "line": line });
            receipt["warnings"] = self.warnings.iter().map(warning).collect();
        }
        receipt
    }

    /// The answer to CloudEvents. Their senders take any body for an event in reply.
    fn empty_answer(&self) -> Response {
        let mut response = StatusCode::NO_CONTENT.into_response();
        for (repair, line) in &self.warnings {
            if let Ok(warning) = HeaderValue::try_from(format!("line {line}: {repair}")) {
                response.headers_mut().append(WARNING, warning);
            }
        }
        response
    }

    fn push(&mut self, event: Event, repairs: Repairs, line: impl Fn() -> usize) {
        self.events.push(event);
        if !repairs.is_empty() {
            self.warnings.extend(self.repairs.add(repairs).map(|repair| (repair, line())));
        }
    }
}

/// Makes events ready to be published, so that none is unless all can be.
pub struct Intake {
    client: Client,
    topic: Option<String>,
    ttl: Option<Duration>,
    headers: HeaderAttributes,
    ids: Ids,
}

impl Intake {
    pub fn new(client: &Client, Envelope { topic, ttl }: Envelope) -> Result<Self, Failure> {
        if topic.as_ref().is_some_and(|topic| topic.len() > MAX_TOPIC_BYTES) {
            return Err(Failure::bad_request(format!("topic: over {MAX_TOPIC_BYTES} bytes")));
        }
        let ttl = ttl.as_deref().map(parse_duration).transpose();
        let ttl = ttl.map_err(|error| Failure::bad_request(format!("ttl: {error}")))?;
        Ok(Self {
            client: client.clone(),
            topic,
            ttl,
            headers: HeaderAttributes::default(),
            ids: Ids::None,
        })
    }

    /// Adds the headers and the envelope, and checks the result against the user's rule.
    pub fn admit(&self, event: Event) -> Result<Event, Failure> {
        let mut event = self.headers.add_to(event)?;
        if let Some(topic) = &self.topic {
            event = event.with_topic(topic)?;
        }
        if let Some(ttl) = self.ttl {
            event = event.with_ttl(ttl)?;
        }
        self.client.check(&event)?;
        Ok(event)
    }

    /// Reads objects and arrays of objects, laid out in any way, and admits what `convert` makes
    /// of each.
    pub fn read(
        &self,
        text: &str,
        convert: fn(Event) -> Result<Event, Failure>,
    ) -> Result<Batch, Failure> {
        let copy_bytes = self.topic.as_ref().map_or(0, String::len)
            + self.headers.size_bytes()
            + self.ids.size_bytes();
        let most = MAX_EVENTS.min(MAX_COPIES_BYTES / copy_bytes.max(1));
        let mut batch = Batch::default();
        let mut writer = Writer::tolerating(Repairs::VALUES);
        let mut read_one = |scanner: &mut Scanner<'_>| {
            let index = batch.events.len();
            if index == most {
                let message = format!("there are more than the limit of {most} events");
                return Err(Failure::new(Code::TooLarge, message));
            }
            let start = scanner.offset();
            let line = || line_at(text, start);
            let event = convert(scanner.event(&mut writer, index)?).and_then(|it| self.admit(it));
            let event = event.and_then(|it| self.ids.assign(it, index));
            let event = event.map_err(|failure| failure.on_line(line()).of_event(index))?;
            batch.push(event, writer.repairs(), line);
            Ok(())
        };
        let mut scanner = Scanner::new(text);
        loop {
            scanner.skip_filler();
            if scanner.is_at_end() {
                return Ok(batch);
            }
            match scanner.eat('[') {
                true => scanner.items(']', &mut read_one)?,
                false => read_one(&mut scanner)?,
            }
        }
    }
}

/// Does work that takes time in proportion to `bytes`.
pub async fn parsing<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    if bytes <= INLINE_BYTES {
        return work();
    }
    tokio::task::spawn_blocking(work).await.map_err(|_| Failure::shutting_down())?
}

pub async fn post(
    Params(target): Params<Target>,
    mut visitor: Visitor,
    upload: Upload,
) -> Result<Response, Failure> {
    let wait = visitor.throttle().await?;
    if !wait.is_zero() {
        let message = "the publisher is over its rate, and nothing was published";
        return Err(Failure::new(Code::OverLimit, message).retry_after(wait));
    }
    let mut intake = Intake::new(&visitor, Envelope { topic: target.topic, ttl: target.ttl })?;
    if let Some(wanted) = &target.headers {
        intake.headers = HeaderAttributes::pick(wanted, &upload.headers)?;
    }
    let mode = Mode::of(&upload)?;
    intake.ids = Ids::of(&upload.headers, !matches!(mode, Mode::Plain))?;
    // The upload holds the request's share of memory for as long as its events are kept.
    let (batch, _upload) =
        parsing(upload.bytes.len(), move || Ok((mode.read(&upload, &intake)?, upload))).await?;

    // If this request ends early, the fate of its events must not be told to the next.
    visitor.is_reusable = false;
    for event in &batch.events {
        visitor.publish(event).await?;
    }
    visitor.flush().await?;
    visitor.is_reusable = true;
    let mut response = match mode {
        Mode::Plain => answer(StatusCode::OK, batch.receipt()),
        Mode::Structured | Mode::Binary => batch.empty_answer(),
    };
    if target.access_token.is_some() {
        let private = HeaderValue::from_static("private, no-store");
        response.headers_mut().insert(header::CACHE_CONTROL, private);
    }
    Ok(response)
}

/// Answers a webhook's sender that asks, with the login that it will use, whether it may deliver.
pub async fn consent(_: Params<Target>, visitor: Visitor, request: HeaderMap) -> Response {
    let may_publish = visitor.grant().publish.as_deref() != Some("FALSE");
    let permission = cloud_events::permission(&request).filter(|_| may_publish);
    (StatusCode::OK, [(header::ALLOW, "GET, HEAD, POST, OPTIONS")], permission, ()).into_response()
}

/// How a request holds its events.
#[derive(Clone, Copy)]
enum Mode {
    Plain,
    /// As CloudEvents in the body.
    Structured,
    /// As one CloudEvent, whose data is the body.
    Binary,
}

impl Mode {
    fn of(upload: &Upload) -> Result<Self, Failure> {
        let media_type = upload.media_type();
        Ok(match &*media_type {
            "application/cloudevents+json" | "application/cloudevents-batch+json" => {
                Self::Structured
            }
            _ if upload.headers.keys().any(|name| name.as_str().starts_with("ce-")) => Self::Binary,
            "application/x-ndjson"
            | "application/jsonl"
            | "application/x-jsonlines"
            | "application/json-seq" => Self::Plain,
            _ if upload.is_form() => {
                let message = "the body is a form (NAME=VALUE&...), which has no types or nesting; \
                               set the sender's content type to application/json";
                return Err(Failure::new(Code::UnsupportedMediaType, message));
            }
            _ if cloud_events::is_json(&media_type) || upload.is_untyped() => Self::Plain,
            _ => return Err(upload.unsupported("application/json or application/x-ndjson")),
        })
    }

    fn read(self, upload: &Upload, intake: &Intake) -> Result<Batch, Failure> {
        let convert = match self {
            Self::Plain => Ok,
            Self::Structured => cloud_events::normalize,
            Self::Binary => {
                let (event, repairs) = cloud_events::from_binary(upload)?;
                let mut batch = Batch::default();
                batch.push(intake.ids.assign(intake.admit(event)?, 0)?, repairs, || 1);
                return Ok(batch);
            }
        };
        let text = upload.text()?;
        if text.bytes().all(is_filler) {
            return Err(Failure::new(Code::BadEvent, "the body is empty; send a JSON object"));
        }
        intake.read(&text, convert)
    }
}
