//! The one form of every error, over HTTP and on a WebSocket.

use std::fmt::Display;
use std::time::Duration;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bfsiena_client::{Error, EventError, FilterError};
use serde::Serialize;
use serde_json::{Map, Value, json};

/// What a program can tell errors apart by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    BadRequest,
    BadEvent,
    BadFilter,
    BadPipeline,
    Unauthorized,
    Forbidden,
    ForbiddenHost,
    ForbiddenOrigin,
    NotFound,
    NoResponders,
    MethodNotAllowed,
    NotAcceptable,
    Stalled,
    Conflict,
    TooLarge,
    UnsupportedMediaType,
    OverLimit,
    Unavailable,
    Timeout,
}

/// Why a request was not granted.
#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    code: Code,
    message: String,
    /// The place of the fault, and what to do about it.
    #[serde(flatten)]
    details: Box<Map<String, Value>>,
}

const RETRY_AFTER: &str = "retry_after_seconds";

impl Failure {
    pub fn new(code: Code, message: impl Display) -> Self {
        Self { code, message: message.to_string(), details: Box::default() }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(Code::BadRequest, message)
    }

    pub fn shutting_down() -> Self {
        Self::new(Code::Unavailable, "the broker is shutting down")
    }

    pub fn with(mut self, name: &str, detail: impl Into<Value>) -> Self {
        self.details.insert(name.into(), detail.into());
        self
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        self.with(RETRY_AFTER, wait.as_secs_f64().ceil() as u64)
    }

    /// Names the line of the input, counted from 1.
    pub fn on_line(self, line: usize) -> Self {
        Self { message: format!("line {line}: {}", self.message), ..self }.with("line", line)
    }

    /// Says first what it was part of.
    pub fn within(self, context: impl Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }

    /// Names an event of the input, counted from 0.
    pub fn of_event(self, index: usize) -> Self {
        self.with("index", index)
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    fn status(&self) -> StatusCode {
        match self.code {
            Code::BadRequest | Code::BadEvent | Code::BadFilter | Code::BadPipeline => {
                StatusCode::BAD_REQUEST
            }
            Code::Unauthorized => StatusCode::UNAUTHORIZED,
            Code::Forbidden | Code::ForbiddenHost | Code::ForbiddenOrigin => StatusCode::FORBIDDEN,
            Code::NotFound | Code::NoResponders => StatusCode::NOT_FOUND,
            Code::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Code::NotAcceptable => StatusCode::NOT_ACCEPTABLE,
            Code::Stalled => StatusCode::REQUEST_TIMEOUT,
            Code::Conflict => StatusCode::CONFLICT,
            Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Code::UnsupportedMediaType => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Code::OverLimit => StatusCode::TOO_MANY_REQUESTS,
            Code::Unavailable | Code::Timeout => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = super::answer(self.status(), json!({ "error": self }));
        let headers = response.headers_mut();
        if self.code == Code::Unauthorized {
            // Offering Basic as well would make browsers ask for a password, and remember it.
            let challenge = HeaderValue::from_static(r#"Bearer realm="bfsiena""#);
            headers.insert(header::WWW_AUTHENTICATE, challenge);
        }
        if matches!(self.code, Code::OverLimit | Code::Unavailable | Code::Timeout) {
            let seconds = self.details.get(RETRY_AFTER).and_then(Value::as_u64).unwrap_or(1);
            headers.insert(header::RETRY_AFTER, seconds.into());
        }
        response
    }
}

impl From<FilterError> for Failure {
    fn from(error: FilterError) -> Self {
        let span = json!({ "start": error.span().start, "end": error.span().end });
        let failure = Self::new(Code::BadFilter, &error).with("span", span);
        error.hint().into_iter().fold(failure, |failure, hint| failure.with("hint", hint))
    }
}

impl From<EventError> for Failure {
    fn from(error: EventError) -> Self {
        Self::new(
            if error == EventError::TooLarge { Code::TooLarge } else { Code::BadEvent },
            error,
        )
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Filter(error) => return error.into(),
            Error::Event(error) => return error.into(),
            Error::Denied { .. } => Code::Unauthorized,
            Error::Forbidden { .. } | Error::Rejected { .. } => Code::Forbidden,
            Error::NoResponders => Code::NoResponders,
            Error::Timeout => Code::Timeout,
            Error::Refused { ref reason, .. } => code_of(reason).unwrap_or(Code::BadRequest),
            Error::Connect { ref reason, .. } => code_of(reason).unwrap_or(Code::Unavailable),
            _ => Code::Unavailable,
        };
        Self::new(code, error)
    }
}

/// A broker refuses in words alone. The first phrase that its reason has decides.
fn code_of(reason: &str) -> Option<Code> {
    const PHRASES: [(&str, Code); 10] = [
        ("another user has a pipeline", Code::Conflict),
        ("there is no pipeline", Code::NotFound),
        ("there is already a pipeline", Code::Conflict),
        ("still starting", Code::Conflict),
        ("or ask to replace it", Code::Conflict),
        (", which stays", Code::Conflict),
        ("out of reach", Code::Unavailable),
        ("the broker has its limit", Code::Unavailable),
        ("a broker holds at most", Code::OverLimit),
        ("limit of", Code::OverLimit),
    ];
    PHRASES.iter().find(|(phrase, _)| reason.contains(phrase)).map(|&(_, code)| code)
}
