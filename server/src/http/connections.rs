//! Accepts connections, and speaks HTTP/1.1 on each.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderValue, Request, header};
use axum::response::{IntoResponse, Response};
use bfsiena_transport::{Listener, Stream};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::sleep;

use super::origin::{self, Allowed, Entrance};
use super::{AppState, until_shut_down};
use crate::doorway::{Arrival, Door};

const MAX_CONNECTIONS: usize = 16_384;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// What hyper may hold in each direction.
const BUFFER_BYTES: usize = 128 << 10;
const FIRST_HEAD_WITHIN: Duration = Duration::from_secs(5);
/// Longer than the minute after which proxies usually close, so that they never race with us.
const NEXT_HEAD_WITHIN: Duration = Duration::from_secs(75);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The other end of a connection, in the extensions of each of its requests.
pub struct Peer {
    pub arrival: Arrival,
    /// Here, so that a WebSocket goes on counting after hyper has let go of it.
    _seat: OwnedSemaphorePermit,
}

/// What all listeners serve.
pub struct Site {
    router: TowerToHyperService<Router>,
    allowed: Allowed,
    seats: Arc<Semaphore>,
    state: AppState,
}

impl Site {
    pub(super) fn new(router: Router, allowed: Allowed, state: AppState) -> Arc<Self> {
        let seats = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        Arc::new(Self { router: TowerToHyperService::new(router), allowed, seats, state })
    }

    /// Serves a listener until the shutdown.
    pub async fn accept(self: Arc<Self>, listener: Listener) {
        let entrance = Entrance::of(listener.local_address());
        let accepting = async {
            while let Ok(seat) = self.seats.clone().acquire_owned().await {
                match listener.accept().await {
                    Ok((stream, _)) => {
                        let (site, entrance) = (self.clone(), entrance.clone());
                        let arrival = Arrival::new(listener.local_address(), &stream);
                        let peer = Arc::new(Peer { arrival, _seat: seat });
                        self.state.tasks.spawn(site.converse(stream, entrance, peer));
                    }
                    Err(error) => {
                        tracing::warn!(%error, "the HTTP gateway missed a connection");
                        sleep(ACCEPT_PAUSE).await;
                    }
                }
            }
        };
        self.state.stop.run_until_cancelled(accepting).await;
    }

    async fn converse(self: Arc<Self>, stream: Stream, entrance: Entrance, peer: Arc<Peer>) {
        let _open = self.state.doorway.counters().opened(Door::Http);
        let has_asked = AtomicBool::new(false);
        let service = service_fn(|mut request: Request<Incoming>| {
            has_asked.store(true, Relaxed);
            request.extensions_mut().insert(peer.clone());
            self.respond(request, &entrance)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(NEXT_HEAD_WITHIN)
            .max_header_size(MAX_HEAD_BYTES)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(stream.into_io()), service)
            .with_upgrades();
        let mut connection = pin!(connection);
        let silence = async {
            sleep(FIRST_HEAD_WITHIN).await;
            if has_asked.load(Relaxed) {
                std::future::pending().await
            }
        };
        tokio::select! {
            outcome = &mut connection => if let Err(error) = outcome {
                tracing::debug!(%error, "an HTTP connection failed");
            },
            () = silence => tracing::debug!("an HTTP connection sent no request in time"),
            () = self.state.stop.cancelled() => {
                connection.as_mut().graceful_shutdown();
                until_shut_down(&self.state.stop, async { drop(connection.await) }).await;
            }
        }
    }

    async fn respond(
        &self,
        request: Request<Incoming>,
        entrance: &Entrance,
    ) -> Result<Response, Infallible> {
        let mut response = match self.allowed.admit(&request, entrance) {
            Err(failure) => failure.into_response(),
            Ok(None) => self.router.call(request).await?,
            Ok(Some(other)) if origin::is_preflight(&request) => origin::preflight(other),
            Ok(Some(other)) => origin::share(self.router.call(request).await?, other),
        };
        let headers = response.headers_mut();
        headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
        Ok(response)
    }
}
