//! HTTP requests as a sink.

mod signature;

use std::path::PathBuf;
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use bfsiena_model::ast::abridge;
use bfsiena_stream::{BoxError, Monitor, ReportKind, Sink};
use serde::Serialize;
use serde_json::json;
use ureq::Agent;
use ureq::http::header::{AUTHORIZATION, CONTENT_TYPE, DATE, RETRY_AFTER};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use self::signature::Signer;
use crate::builtin::RowSink;
use crate::dead_letter::DeadLetters;
use crate::ids::Ids;
use crate::keys::Keys;
use crate::outage::{NOT_OPEN, Outage, sleep};
use crate::{Secret, Tls, cleartext, message, tls};

const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// A `Retry-After` beyond this is more likely a mistake than a plan.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_hours(1);
/// An answer up to this size is read, so that its connection can be used again.
const MAX_ANSWER_BYTES: u64 = 64 << 10;
const ID: &str = "webhook-id";
const TIMESTAMP: &str = "webhook-timestamp";
const SIGNATURE: &str = "webhook-signature";
/// These say where a request goes, where it ends, and which it is.
const OWN_HEADERS: [&str; 7] =
    ["host", "content-length", "transfer-encoding", "connection", ID, TIMESTAMP, SIGNATURE];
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
    open: Option<Open>,
}

struct Open {
    agent: Agent,
    url: Uri,
    headers: HeaderMap,
    ids: Ids,
    signer: Option<Signer>,
    dead_letters: Option<DeadLetters>,
    outage: Outage,
}

/// Why a request did not count.
struct Miss {
    reason: String,
    /// If another may do better: the least wait for it that the server asks for.
    retry_after: Option<Duration>,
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
            open: None,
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

    fn agent(&self, url: &Uri) -> Result<Agent, BoxError> {
        let mut config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(self.timeout))
            .user_agent(concat!("bfsiena/", env!("CARGO_PKG_VERSION")));
        if url.scheme_str() == Some("https") {
            config = config.tls_config(tls_config(&self.tls)?);
        } else if self.tls != Tls::default() {
            return Err("certificates are of no use unless the URL begins with https://".into());
        }
        Ok(config.build().into())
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

    fn deliver(&mut self, body: &[u8], left: usize) -> Result<(), BoxError> {
        let open = self.open.as_mut().ok_or(NOT_OPEN)?;
        let id = open.ids.issue();
        let mut attempts = 1_u64;
        let mut pause = self.backoff;
        loop {
            let Err(Miss { reason, retry_after }) = open.post(&id, body) else {
                open.outage.end();
                return Ok(());
            };
            let may_retry = self.retries.is_none_or(|retries| attempts <= u64::from(retries));
            let Some(asked) = retry_after.filter(|_| may_retry) else {
                return open.give_up(body, &format!("{reason} (attempt {attempts})"));
            };
            open.outage.note(&reason);
            if !sleep(&open.outage.monitor, pause.min(LONGEST_PAUSE).max(asked)) {
                return Err(open.outage.abandoned(left).into());
            }
            attempts += 1;
            pause = pause.saturating_mul(2);
        }
    }
}

impl<T: Serialize + 'static> Sink<T> for Webhook {
    fn open(&mut self, monitor: Monitor) -> Result<(), BoxError> {
        let url = self.address(&self.url.reveal()?)?;
        let signing_secret = self.signing_secret.as_ref().map(Secret::reveal).transpose()?;
        let system = format!("the webhook at {}", url.authority().map_or("", |it| it.as_str()));
        self.open = Some(Open {
            agent: self.agent(&url)?,
            url,
            headers: self.headers()?,
            ids: Ids::new(),
            signer: signing_secret.as_deref().map(Signer::new).transpose()?,
            dead_letters: self.dead_letter.as_deref().map(DeadLetters::open).transpose()?,
            outage: Outage::new(monitor, system),
        });
        Ok(())
    }

    fn write(&mut self, values: Vec<T>) -> Result<(), BoxError> {
        let bodies = message::bodies(&values)?;
        bodies.iter().enumerate().try_for_each(|(at, body)| self.deliver(body, bodies.len() - at))
    }
}

impl fmt::Debug for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Webhook").field("url", &self.url).finish_non_exhaustive()
    }
}

impl Open {
    fn post(&self, id: &str, body: &[u8]) -> Result<(), Miss> {
        let now_secs = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let mut request = self.agent.post(&self.url).header(ID, id).header(TIMESTAMP, now_secs);
        if let Some(signer) = &self.signer {
            request = request.header(SIGNATURE, signer.sign(id, now_secs, body));
        }
        let request = self.headers.iter().fold(request, |it, (name, value)| it.header(name, value));
        let mut response = request
            .send(body)
            .map_err(|error| Miss { reason: describe(error), retry_after: Some(Duration::ZERO) })?;
        let mut answer = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).reader();
        // The status decides, whatever becomes of the rest.
        let _ = io::copy(&mut answer, &mut io::sink());
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let may_pass = status.is_server_error()
            || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
        let retry_after = may_pass.then(|| asked_pause(response.headers()).unwrap_or_default());
        let note = if status.is_redirection() { ", and redirects are not followed" } else { "" };
        Err(Miss { reason: format!("it answered {status}{note}"), retry_after })
    }

    fn give_up(&mut self, body: &[u8], reason: &str) -> Result<(), BoxError> {
        let Outage { system, monitor, .. } = &self.outage;
        let Some(file) = &mut self.dead_letters else {
            return Err(format!("{system}: {reason}; name a `dead_letter` file to go on").into());
        };
        file.keep(&[format!(
            r#"{{"reason":{},"event":{}}}"#,
            json!(reason),
            str::from_utf8(body)?
        )])?;
        let message = format!("{system}: {reason}; the event is in {}", file.path().display());
        monitor.report(ReportKind::Rejected, message);
        Ok(())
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

/// `Retry-After` is seconds or a date. A date is on the server's clock, which `Date` shows.
fn asked_pause(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    let pause = match text(RETRY_AFTER)?.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            date(RETRY_AFTER)?.duration_since(date(DATE).unwrap_or_else(SystemTime::now)).ok()?
        }
    };
    Some(pause.min(LONGEST_ASKED_PAUSE))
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

fn tls_config(settings: &Tls) -> Result<TlsConfig, String> {
    let tls::Loaded { roots, chain, .. } = tls::load(settings)?;
    let [roots, chain] = [roots, chain]
        .map(|all| Vec::from_iter(all.iter().map(|der| Certificate::from_der(der).to_owned())));
    let identity = settings.key_file.as_deref().filter(|_| !chain.is_empty()).map(|path| {
        let key = tls::read_key(path, |pem| PrivateKey::from_pem(pem))?;
        Ok::<_, String>(ClientCert::new_with_certs(&chain, key))
    });
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(bfsiena_transport::provider())
        .root_certs(RootCerts::new_with_certs(&roots))
        .client_cert(identity.transpose()?)
        .build())
}

/// Some of ureq's errors quote the URL, whose path may be a token.
fn describe(error: ureq::Error) -> String {
    match error {
        ureq::Error::Io(error) => error.to_string(),
        ureq::Error::Rustls(error) => error.to_string(),
        ureq::Error::Timeout(_) => "it did not answer in time".into(),
        ureq::Error::HostNotFound => "the host is unknown".into(),
        ureq::Error::Protocol(_) => "its answer is not HTTP".into(),
        _ => "the request failed".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_in_any_of_its_forms() {
        for (value, seconds) in [
            ("120", Some(120)),
            ("Sun, 06 Nov 1994 08:51:07 GMT", Some(90)),
            ("Sunday, 06-Nov-94 08:51:07 GMT", Some(90)),
            ("Sun Nov  6 08:51:07 1994", Some(90)),
            ("Sun, 06 Nov 1994 08:00:00 GMT", None),
            ("86400", Some(3600)),
            ("soon", None),
        ] {
            let headers = [(DATE, "Sun, 06 Nov 1994 08:49:37 GMT"), (RETRY_AFTER, value)];
            let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
            let pause = asked_pause(&HeaderMap::from_iter(headers));
            assert_eq!(pause, seconds.map(Duration::from_secs), "{value}");
        }
    }

    #[test]
    fn a_secret_url_is_a_credential() {
        let hook = Webhook::to(Secret::env("URL"));
        let refusal = hook.address("http://hooks.example/hunter2").unwrap_err();
        assert!(refusal.contains("in the clear") && !refusal.contains("hunter2"), "{refusal}");
        hook.address("https://hooks.example/hunter2").unwrap();
        hook.allow_cleartext().address("http://hooks.example/hunter2").unwrap();
    }
}
