//! HTTP requests as a sink, and its settings.

mod client;
mod courier;
mod signature;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use bfsiena_model::ast::abridge;
use bfsiena_stream::{BoxError, Monitor, Sink};
use serde::Serialize;
use ureq::http::header::{AUTHORIZATION, CONTENT_TYPE};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri};

use self::client::{Client, OWN_HEADERS};
use self::courier::{Courier, Outbox};
use self::signature::Signer;
use crate::builtin::RowSink;
use crate::dead_letter::DeadLetters;
use crate::keys::Keys;
use crate::outage::{NOT_OPEN, Outage};
use crate::{Secret, Tls, cleartext, message};

const CREDENTIAL_HEADERS: [&str; 3] = ["Authorization", "Cookie", "Proxy-Authorization"];

/// A sink that posts each value as JSON, in order, and waits for a status of 2xx.
///
/// It tries again after a network error, a timeout, 408, 429 or 5xx, under the same `webhook-id`.
/// Any other status is final. It follows no redirect, and uses no proxy.
///
/// ```
/// use bfsiena_connectors::{Secret, Webhook};
/// use bfsiena_stream::Pipeline;
///
/// let hook = Webhook::to("https://alerts.example/heat")
///     .token(Secret::env("ALERTS_TOKEN"))
///     .dead_letter("undelivered.jsonl");
/// let pipeline = Pipeline::new("heat");
/// pipeline.read(["readings.csv"]).matching("temp > 30").stream().sink(hook);
/// ```
pub struct Webhook {
    url: Secret,
    token: Option<Secret>,
    headers: Vec<(String, Secret)>,
    signing_secret: Option<Secret>,
    tls: Tls,
    allows_cleartext: bool,
    timeout: Duration,
    retries: Option<u16>,
    backoff: Duration,
    dead_letter: Option<PathBuf>,
    outbox: Outbox,
    courier: Option<Courier>,
}

impl Webhook {
    /// An `http://` or `https://` URL. Messages show only its host and port.
    pub fn to(url: impl Into<Secret>) -> Self {
        Self {
            url: url.into(),
            token: None,
            headers: Vec::new(),
            signing_secret: None,
            tls: Tls::default(),
            allows_cleartext: false,
            timeout: Duration::from_secs(10),
            retries: None,
            backoff: Duration::from_millis(500),
            dead_letter: None,
            outbox: Outbox::new(),
            courier: None,
        }
    }

    /// Sends `Authorization: Bearer` with this token.
    #[must_use]
    pub fn token(self, token: impl Into<Secret>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Sets a header of every request.
    #[must_use]
    pub fn header(mut self, name: &str, value: impl Into<Secret>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Signs each request as Standard Webhooks has it. The secret is `whsec_` and a key in base64.
    /// While a key is being replaced it can be several, with white space between them.
    #[must_use]
    pub fn signing_secret(self, secret: impl Into<Secret>) -> Self {
        Self { signing_secret: Some(secret.into()), ..self }
    }

    /// Lets credentials go to another machine over `http://`, which is otherwise refused.
    #[must_use]
    pub fn allow_cleartext(self) -> Self {
        Self { allows_cleartext: true, ..self }
    }

    /// Sets whom to trust and what to present, for `https://`.
    #[must_use]
    pub fn tls(self, tls: Tls) -> Self {
        Self { tls, ..self }
    }

    /// Sets how long one request may take: 10 s by default.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets how many requests may follow a value's first. By default there is no limit.
    #[must_use]
    pub fn retries(self, retries: u16) -> Self {
        Self { retries: Some(retries), ..self }
    }

    /// Sets the first pause between them: 500 ms by default. It doubles, up to a minute.
    #[must_use]
    pub fn backoff(self, backoff: Duration) -> Self {
        Self { backoff, ..self }
    }

    /// Adds what cannot be delivered to this file, and goes on. Without one, the pipeline fails.
    #[must_use]
    pub fn dead_letter(self, file: impl Into<PathBuf>) -> Self {
        Self { dead_letter: Some(file.into()), ..self }
    }

    /// Parses the URL, and makes sure that it is fit for the credentials.
    fn address(&self, url: &str) -> Result<Uri, String> {
        let url = parse(url)?;
        let is_credential = |(name, value): &(String, Secret)| {
            value.given().is_none()
                || CREDENTIAL_HEADERS.iter().any(|it| it.eq_ignore_ascii_case(name))
        };
        // A URL is kept as a secret because its path is a token.
        let has_credentials = self.token.is_some()
            || self.url.given().is_none()
            || self.headers.iter().any(is_credential);
        if has_credentials && url.scheme_str() == Some("http") && !self.allows_cleartext {
            cleartext::check(url.host().unwrap_or_default(), "use https://")?;
        }
        Ok(url)
    }

    fn headers(&self) -> Result<HeaderMap, String> {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(message::MEDIA_TYPE));
        let mut set = |name: HeaderName, value: String| {
            let value = HeaderValue::try_from(value);
            let mut value =
                value.or(Err(format!("the header `{name}` has a control character")))?;
            value.set_sensitive(true);
            headers.try_insert(name, value).map(drop).map_err(|_| "too many headers".to_owned())
        };
        for (name, value) in &self.headers {
            set(header_name(name)?, value.reveal()?)?;
        }
        if let Some(token) = &self.token {
            set(AUTHORIZATION, format!("Bearer {}", token.reveal()?))?;
        }
        Ok(headers)
    }

    fn deliver(&mut self) -> Result<(), BoxError> {
        self.courier.as_mut().ok_or(NOT_OPEN)?.deliver(&mut self.outbox)
    }
}

impl<T: Serialize + 'static> Sink<T> for Webhook {
    fn open(&mut self, monitor: Monitor) -> Result<(), BoxError> {
        let url = self.address(&self.url.reveal()?)?;
        let signing_secret = self.signing_secret.as_ref().map(Secret::reveal).transpose()?;
        let system = format!("the webhook at {}", url.authority().map_or("", |it| it.as_str()));
        let client = Client {
            agent: client::agent(&url, &self.tls, self.timeout)?,
            url,
            headers: self.headers()?,
            signer: signing_secret.as_deref().map(Signer::new).transpose()?,
        };
        self.courier = Some(Courier {
            client,
            retries: self.retries,
            backoff: self.backoff,
            dead_letters: self.dead_letter.as_deref().map(DeadLetters::open).transpose()?,
            outage: Outage::new(monitor, system),
            gives_up_at: None,
        });
        Ok(())
    }

    fn write(&mut self, values: Vec<T>) -> Result<(), BoxError> {
        for body in message::bodies(&values)? {
            self.outbox.push(String::from_utf8(body)?);
        }
        self.deliver()
    }

    fn save(&self) -> Result<Vec<u8>, BoxError> {
        Ok(serde_json::to_vec(&self.outbox)?)
    }

    fn restore(&mut self, saved: Option<&[u8]>) -> Result<(), BoxError> {
        self.outbox = saved.map_or_else(|| Ok(Outbox::new()), serde_json::from_slice)?;
        self.outbox.is_kept = true;
        Ok(())
    }

    fn resume(&mut self) -> Result<(), BoxError> {
        self.deliver()
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        self.courier.as_ref().map_or(Ok(()), |courier| courier.check_delivered(&self.outbox))
    }
}

impl fmt::Debug for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Webhook").field("url", &self.url).finish_non_exhaustive()
    }
}

pub(crate) fn sink(keys: &mut Keys<'_>) -> Result<RowSink, String> {
    let mut hook = Webhook::to(keys.need("url", Keys::url)?).tls(keys.tls()?);
    hook.token = keys.secret("token")?;
    hook.signing_secret = keys.secret("signing_secret")?;
    hook.allows_cleartext = keys.flag(cleartext::KEY)?;
    for (name, value) in keys.table("headers", &CREDENTIAL_HEADERS)?.unwrap_or_default() {
        header_name(name)?;
        hook = hook.header(name, value);
    }
    hook.timeout = keys.duration("timeout")?.unwrap_or(hook.timeout);
    hook.retries = keys.count("retries", 0)?;
    hook.backoff = keys.duration("backoff")?.unwrap_or(hook.backoff);
    hook.dead_letter = keys.dead_letter()?;
    hook.url.given().map(|url| hook.address(url)).transpose()?;
    Ok(Box::new(hook))
}

fn parse(url: &str) -> Result<Uri, &'static str> {
    let is_sound = |url: &Uri| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.authority().is_some_and(|it| !it.host().is_empty() && !it.as_str().contains('@'))
    };
    url.parse().ok().filter(is_sound).ok_or("`url`: expected http:// or https://, a host, no user")
}

fn header_name(name: &str) -> Result<HeaderName, String> {
    let parsed = HeaderName::try_from(name).ok().filter(|it| !OWN_HEADERS.contains(&it.as_str()));
    parsed.ok_or_else(|| format!("`{}` is not a header that can be set", abridge(name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_url_is_a_credential() {
        let hook = Webhook::to(Secret::env("URL"));
        let refusal = hook.address("http://hooks.example/hunter2").unwrap_err();
        assert!(refusal.contains("in the clear") && !refusal.contains("hunter2"), "{refusal}");
        hook.address("https://hooks.example/hunter2").unwrap();
        hook.allow_cleartext().address("http://hooks.example/hunter2").unwrap();
    }
}
