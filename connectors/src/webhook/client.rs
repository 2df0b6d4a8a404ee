//! One request to a webhook, and what its answer means.

use std::io;
use std::time::{Duration, SystemTime};

use bfsiena_stream::BoxError;
use ureq::Agent;
use ureq::http::header::{DATE, RETRY_AFTER};
use ureq::http::{HeaderMap, StatusCode, Uri};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use super::signature::Signer;
use crate::{Tls, tls};

/// These say where a request goes, where it ends, and which it is.
pub const OWN_HEADERS: [&str; 7] =
    ["host", "content-length", "transfer-encoding", "connection", ID, TIMESTAMP, SIGNATURE];
const ID: &str = "webhook-id";
const TIMESTAMP: &str = "webhook-timestamp";
const SIGNATURE: &str = "webhook-signature";
/// A `Retry-After` beyond this is more likely a mistake than a plan.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_hours(1);
/// An answer up to this size is read, so that its connection can be used again.
const MAX_ANSWER_BYTES: u64 = 64 << 10;

pub struct Client {
    pub agent: Agent,
    pub url: Uri,
    pub headers: HeaderMap,
    pub signer: Option<Signer>,
}

/// Why a request did not count.
pub struct Miss {
    pub reason: String,
    /// If another may do better: the least wait for it that the server asks for.
    pub retry_after: Option<Duration>,
}

impl Client {
    pub fn post(&self, id: &str, body: &[u8]) -> Result<(), Miss> {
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
}

pub fn agent(url: &Uri, tls: &Tls, timeout: Duration) -> Result<Agent, BoxError> {
    let mut config = Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_global(Some(timeout))
        .user_agent(concat!("bfsiena/", env!("CARGO_PKG_VERSION")));
    if url.scheme_str() == Some("https") {
        config = config.tls_config(tls_config(tls)?);
    } else if *tls != Tls::default() {
        return Err("certificates are of no use unless the URL begins with https://".into());
    }
    Ok(config.build().into())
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
    use ureq::http::HeaderValue;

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
}
