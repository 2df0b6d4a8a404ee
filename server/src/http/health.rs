//! The routes for monitoring. The two probes need no credentials, so each tells only yes or no.

use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bfsiena_client::Error;
use bfsiena_wire::status::{ONLY_DURABLE, SUBSCRIPTIONS};

use super::inspect::in_time;
use super::{AppState, Code, Failure, NoParams, Params, Visitor, accept};
use crate::doorway::Doorway;
use crate::metrics::{self, Format};

/// A broker that takes longer to give its status is not ready.
const READY_WITHIN: Duration = Duration::from_secs(5);

pub async fn alive() -> &'static str {
    "alive\n"
}

pub async fn ready(State(state): State<AppState>) -> (StatusCode, &'static str) {
    match tokio::time::timeout(READY_WITHIN, is_ready(&state.doorway)).await {
        Ok(Ok(true)) => (StatusCode::OK, "ready\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
    }
}

/// The broker refuses the status to a visitor without the right to it.
pub async fn metrics(
    State(state): State<AppState>,
    _: Params<NoParams>,
    headers: HeaderMap,
    visitor: Visitor,
) -> Result<Response, Failure> {
    let format = accept::best(&headers, Format::of_range).unwrap_or(Format::Prometheus);
    let status = in_time(visitor.status()).await?;
    let durables = in_time(visitor.call(None, SUBSCRIPTIONS, ONLY_DURABLE)).await?;
    let text = metrics::render(&status, durables, state.doorway.counters(), format)
        .map_err(|error| Failure::new(Code::Unavailable, error))?;
    let headers = [(header::CONTENT_TYPE, format.content_type()), (header::VARY, "accept")];
    Ok((headers, text).into_response())
}

/// It connects anew each time, so a broker that can take no more clients is not ready either.
async fn is_ready(doorway: &Doorway) -> Result<bool, Error> {
    let status = doorway.own().name("readyz").await?.status().await?;
    Ok(status.in_step && status.journal.failure.is_none())
}
