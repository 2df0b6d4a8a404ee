//! Keeps out the pages of other sites, which a browser would let reach a broker on its own host.

use std::net::IpAddr;

use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bfsiena_transport::Address;

use super::{Code, Failure};

/// Who may use the gateway beside those that always may.
#[derive(Clone, Debug, Default)]
pub struct Allowed {
    /// Names for `Host`, beside `localhost`, IP addresses and the listener's own.
    pub hosts: Vec<String>,
    /// Values of `Origin`, such as `https://app.example.org`, beside the gateway's own.
    pub origins: Vec<String>,
}

/// The listener by which a request came.
#[derive(Clone)]
pub struct Entrance {
    host: Option<Authority>,
    is_encrypted: bool,
}

impl Entrance {
    pub fn of(address: &Address) -> Self {
        let host = address.to_string().rsplit("://").next().and_then(|rest| rest.parse().ok());
        Self { host, is_encrypted: address.is_encrypted() }
    }

    /// Whether `origin` is that of the gateway's own pages. A proxy may have taken TLS off.
    fn is_own(&self, origin: &str, host: &Authority) -> bool {
        origin.split_once("://").is_some_and(|(scheme, authority)| {
            host == authority && (scheme == "https" || scheme == "http" && !self.is_encrypted)
        })
    }
}

impl Allowed {
    /// Returns the origin of an admitted request, if it is another site's.
    pub(super) fn admit<B>(
        &self,
        request: &Request<B>,
        entrance: &Entrance,
    ) -> Result<Option<HeaderValue>, Failure> {
        let headers = request.headers();
        let host = headers.get(header::HOST).map(|host| Authority::try_from(host.as_bytes()));
        let Some(Ok(host)) = host else {
            return Err(Failure::bad_request("the request needs a valid Host header"));
        };
        if !self.knows(host.host(), entrance) {
            let message = format!("the host `{}` is not in the broker's http-hosts", host.host());
            return Err(Failure::new(Code::ForbiddenHost, message));
        }
        let Some(value) = headers.get(header::ORIGIN).filter(|origin| !is_dns_name(origin)) else {
            // Images, scripts and links come without an origin. A link may lead to the front page.
            let site = headers.get("sec-fetch-site");
            let is_foreign = site.is_some_and(|site| site == "cross-site" || site == "same-site");
            if is_foreign && request.uri().path() != "/" {
                let message = "a page of another site must send an Origin that is in http-origins";
                return Err(Failure::new(Code::ForbiddenOrigin, message));
            }
            return Ok(None);
        };
        let origin = String::from_utf8_lossy(value.as_bytes());
        let is_it = |allowed: &String| allowed.trim_end_matches('/').eq_ignore_ascii_case(&origin);
        if entrance.is_own(&origin, &host) {
            Ok(None)
        } else if self.origins.iter().any(is_it) {
            Ok(Some(value.clone()))
        } else {
            let message = format!("the origin `{origin}` is not in the broker's http-origins");
            Err(Failure::new(Code::ForbiddenOrigin, message))
        }
    }

    /// Any other name may be one that a stranger's DNS has pointed at this machine.
    fn knows(&self, host: &str, entrance: &Entrance) -> bool {
        let own = entrance.host.iter().map(Authority::host);
        let mut names = self.hosts.iter().map(String::as_str).chain(own).chain(["localhost"]);
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || names.any(|name| name.eq_ignore_ascii_case(host))
    }
}

/// Senders of webhooks give their own name as the origin. A browser gives a scheme too, or `null`.
fn is_dns_name(origin: &HeaderValue) -> bool {
    let name = origin.as_bytes();
    name.contains(&b'.')
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(byte))
}

pub fn is_preflight<B>(request: &Request<B>) -> bool {
    request.method() == Method::OPTIONS
        && request.headers().contains_key(header::ACCESS_CONTROL_REQUEST_METHOD)
}

/// Tells a browser that pages of `origin` may make any request.
pub fn preflight(origin: HeaderValue) -> Response {
    let headers = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, PUT, DELETE"),
        // The wildcard, which CloudEvents' extensions need, does not cover Authorization.
        (header::ACCESS_CONTROL_ALLOW_HEADERS, "authorization, *"),
        (header::ACCESS_CONTROL_MAX_AGE, "600"),
    ];
    share((StatusCode::NO_CONTENT, headers).into_response(), origin)
}

/// Lets pages of `origin` read the response.
pub fn share(mut response: Response, origin: HeaderValue) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("retry-after"));
    headers.append(header::VARY, HeaderValue::from_static("origin"));
    response
}
