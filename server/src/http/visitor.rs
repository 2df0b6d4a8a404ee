//! Who makes a request, and the client that acts for them.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use bfsiena_client::{Client, ConnectionState};
use bfsiena_wire::Login;
use parking_lot::Mutex;
use serde::Deserialize;

use super::connections::Peer;
use super::{AppState, Code, Failure};
use crate::doorway::{Arrival, Doorway};

const MAX_IDLE_CLIENTS: usize = 256;
/// An idle client counts as one of its user's connections.
const IDLE_FOR: Duration = Duration::from_secs(10);

/// What a visitor has presented. Only the broker judges it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Credentials {
    pub login: Option<Login>,
    arrival: Arrival,
}

impl Credentials {
    pub async fn connect(self, doorway: &Doorway, name: &str) -> Result<Client, Failure> {
        Ok(doorway.connect(self.login, self.arrival).name(name).await?)
    }
}

impl<S: Sync> FromRequestParts<S> for Credentials {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        let unreadable = || {
            let message = "Authorization must be `Bearer TOKEN`, or `Basic` with USER:PASSWORD";
            Failure::new(Code::Unauthorized, message)
        };
        let header = parts.headers.get(header::AUTHORIZATION);
        let login = match (header, token_in_url(parts)) {
            (Some(_), Some(_)) => {
                return Err(Failure::bad_request("send Authorization or access_token, not both"));
            }
            (Some(header), None) => Some(login(header).ok_or_else(unreadable)?),
            (None, token) => token,
        };
        let peer = parts.extensions.get::<Arc<Peer>>();
        Ok(Self { login, arrival: peer.map(|peer| peer.arrival.clone()).unwrap_or_default() })
    }
}

/// Some senders of webhooks can set no header. URLs get into logs, so only publishing takes this.
fn token_in_url(parts: &Parts) -> Option<Login> {
    #[derive(Deserialize)]
    struct Token {
        access_token: String,
    }

    if parts.uri.path() != "/v1/events" || !matches!(parts.method, Method::POST | Method::OPTIONS) {
        return None;
    }
    let Query(Token { access_token }) = Query::try_from_uri(&parts.uri).ok()?;
    Some(Login::Token(access_token.into()))
}

fn login(header: &HeaderValue) -> Option<Login> {
    let (scheme, rest) = str::from_utf8(header.as_bytes()).ok()?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(Login::Token(rest.trim().into())),
        "basic" => {
            let pair = String::from_utf8(BASE64_STANDARD.decode(rest.trim()).ok()?).ok()?;
            let (user, password) = pair.split_once(':')?;
            Some(Login::Password(user.into(), password.into()))
        }
        _ => None,
    }
}

/// A client with the rights of whoever made the request, which has it to itself.
pub struct Visitor {
    client: Client,
    credentials: Credentials,
    pool: Arc<Pool>,
    /// Whether a later request may have the client.
    pub is_reusable: bool,
}

impl Visitor {
    /// Takes the client for good.
    pub fn into_client(mut self) -> Client {
        self.is_reusable = false;
        self.client.clone()
    }
}

impl FromRequestParts<AppState> for Visitor {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &AppState) -> Result<Self, Failure> {
        let credentials = Credentials::from_request_parts(parts, state).await?;
        let pool = state.pool.clone();
        let client = match pool.take(&credentials) {
            Some(client) => client,
            None => credentials.clone().connect(&pool.doorway, "http").await?,
        };
        Ok(Self { client, credentials, pool, is_reusable: true })
    }
}

impl Deref for Visitor {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Visitor {
    fn drop(&mut self) {
        if self.is_reusable {
            self.pool.put(&self.credentials, &self.client);
        }
    }
}

/// Clients between requests. With them a series of requests costs one check of a password, and is
/// one publisher, also if each comes on a connection of its own.
pub struct Pool {
    doorway: Doorway,
    /// The most recently used last.
    idle: Mutex<HashMap<Credentials, Vec<(Client, Instant)>>>,
}

impl Pool {
    pub fn new(doorway: Doorway) -> Self {
        Self { doorway, idle: Mutex::default() }
    }

    /// Closes clients that have been idle for long. It never returns.
    pub async fn expire(&self) {
        loop {
            tokio::time::sleep(IDLE_FOR / 10).await;
            self.idle.lock().retain(|_, clients| {
                clients.retain(|(_, since)| since.elapsed() < IDLE_FOR);
                !clients.is_empty()
            });
        }
    }

    /// The broker disconnects a client whose user is changed or revoked, so that one is not reused.
    fn take(&self, credentials: &Credentials) -> Option<Client> {
        let mut idle = self.idle.lock();
        let clients = idle.get_mut(credentials)?;
        std::iter::from_fn(|| clients.pop())
            .map(|(client, _)| client)
            .find(|client| matches!(client.state(), ConnectionState::Connected { .. }))
    }

    fn put(&self, credentials: &Credentials, client: &Client) {
        let mut idle = self.idle.lock();
        if idle.values().map(Vec::len).sum::<usize>() < MAX_IDLE_CLIENTS {
            idle.entry(credentials.clone()).or_default().push((client.clone(), Instant::now()));
        }
    }
}
